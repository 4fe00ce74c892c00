#include "graph/grouped_weights.h"

#include <string.h>

enum { GROUP = 64, FEWEST_WEIGHTS = 1 << 16, LEAST_DEPTH = 512, SHORTEST_BLOCK = 32 };

/* Fewer stay in the processor's caches, where packing them is faster than streaming them. */
enum { FEWEST_GRAPH_WEIGHTS = 1 << 25 };

static bool is_narrow(const ferry_tensor *weights) {
    return weights->type == FERRY_INT8 || weights->type == FERRY_INT4;
}

static bool count_layer_weights(const ferry_graph *graph, pool *scratch, uint64_t *count) {
    bool *is_counted = POOL_NEW(scratch, bool, graph->tensor_count);
    if (!is_counted)
        return false;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const int32_t id = ferry_operator_input(graph->operators[i], 1);
        if (graph->operators[i]->type != FERRY_OP_FULLY_CONNECTED || id < 0 || is_counted[id] ||
            !is_narrow(graph->tensors[id]))
            continue;
        is_counted[id] = true;
        *count += ferry_tensor_elements(graph->tensors[id]);
    }
    *count += *count == 0;
    return true;
}

static bool has_plain_blocks(const ferry_blocks *blocks) {
    const int32_t length = blocks->shape.dims[1];
    return !blocks->zero_points && blocks->shape.dims[0] == 1 && length >= SHORTEST_BLOCK &&
           (length & (length - 1)) == 0;
}

static bool is_symmetric(const ferry_quantization *q) {
    const int32_t *zeros = q->zero_points;
    return q->count > 0 && zeros[0] == 0 &&
           memcmp(zeros, zeros + 1, (size_t)(q->count - 1) * sizeof *zeros) == 0;
}

bool weights_meet_groups(const ferry_graph *graph, const ferry_tensor *weights, pool *scratch,
                         uint64_t *layer_weights, bool *meet) {
    const bool is_large = is_narrow(weights) && weights->shape.rank == 2 &&
                          weights->shape.dims[1] % GROUP == 0 &&
                          ferry_tensor_elements(weights) >= FEWEST_WEIGHTS;
    *meet = is_large && weights->blocks && has_plain_blocks(weights->blocks);
    if (!is_large || weights->blocks || weights->shape.dims[1] < LEAST_DEPTH ||
        !is_symmetric(&weights->quantization))
        return true;
    if (!*layer_weights && !count_layer_weights(graph, scratch, layer_weights))
        return false;
    *meet = *layer_weights >= FEWEST_GRAPH_WEIGHTS;
    return true;
}
