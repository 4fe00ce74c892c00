#include "compile/rewrite/widen.h"

#include "graph/elements.h"
#include "graph/operator_table.h"

/* The inputs and then the outputs. */
static int32_t operand_id(const ferry_operator *op, int32_t place) {
    return place < op->input_count ? op->inputs[place] : op->outputs[place - op->input_count];
}

static bool takes_int4_weights(ferry_operator_type type, int32_t position) {
    bool is_layer = type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL ||
                    type == FERRY_OP_CONV_2D || type == FERRY_OP_DEPTHWISE_CONV_2D;
    return is_layer ? position == 1 : type == FERRY_OP_DEQUANTIZE && position == 0;
}

static bool is_widened(const ferry_operator *op, const ferry_tensor *const *tensors,
                       int32_t place) {
    int32_t id = operand_id(op, place);
    const operator_info *info = operator_find(op->type);
    /* A recurrent layer would update the copy of its state. */
    if (id < 0 || !info || (tensors[id]->is_variable && place != info->data_input))
        return false;
    if (tensors[id]->blocks)
        return op->type == FERRY_OP_GATHER;
    if (tensors[id]->type == FERRY_INT2)
        return tensors[id]->data && takes_int4_weights(op->type, place);
    return type_is_half(tensors[id]->type) &&
           operator_widens_half(op, tensors, place >= op->input_count);
}

bool needs_widening(const ferry_operator *op, const ferry_tensor *const *tensors) {
    for (int32_t place = 0; place < op->input_count + op->output_count; place++)
        if (is_widened(op, tensors, place))
            return true;
    return false;
}

/* Reports speak of the file's tensor. Returns FERRY_NO_TENSOR without memory. */
static int32_t add_wide_twin(pool *memory, opened_graph *into, int32_t id) {
    int32_t inner = id - into->graph.tensor_count;
    file_tensor origin = inner < 0 ? (file_tensor){into->subgraph, id} : into->inner.items[inner];
    model_tensor *twin = POOL_NEW(memory, model_tensor, 1);
    if (!twin)
        return FERRY_NO_TENSOR;
    twin->tensor = *into->tensors.items[id];
    twin->tensor.data = NULL;
    twin->tensor.type =
        twin->tensor.type == FERRY_INT2 && !twin->tensor.blocks ? FERRY_INT4 : FERRY_FLOAT32;
    twin->tensor.blocks = NULL;
    return LIST_PUSH(memory, into->tensors, &twin->tensor) && LIST_PUSH(memory, into->inner, origin)
               ? into->tensors.count - 1
               : FERRY_NO_TENSOR;
}

/* Large weights stay narrow behind a DEQUANTIZE. */
static bool append_conversion(pool *memory, opened_graph *into, int32_t index, const int32_t *from,
                              const int32_t *to) {
    const ferry_tensor *source = into->tensors.items[*from];
    bool is_stored = source->blocks || (source->data && source->type == FERRY_FLOAT16);
    ferry_operator op = {
        .size = sizeof op,
        .type = is_stored ? FERRY_OP_DEQUANTIZE : FERRY_OP_CAST,
        .index = index,
        .input_count = 1,
        .output_count = 1,
        .inputs = from,
        .outputs = to,
        .params = {.size = sizeof op.params, .out_type = into->tensors.items[*to]->type}};
    const ferry_operator *kept = pool_copy(memory, &op, sizeof op);
    return kept && LIST_PUSH(memory, into->operators, kept);
}

bool append_widened(pool *memory, opened_graph *into, const ferry_operator *op) {
    int32_t count = op->input_count + op->output_count;
    ferry_operator *wide = pool_copy(memory, op, sizeof *op);
    int32_t *ids = POOL_NEW(memory, int32_t, count);
    if (!wide || !ids)
        return false;
    wide->inputs = ids;
    wide->outputs = ids + op->input_count;
    for (int32_t place = 0; place < count; place++) {
        ids[place] = operand_id(op, place);
        if (is_widened(op, into->tensors.items, place) &&
            (ids[place] = add_wide_twin(memory, into, ids[place])) < 0)
            return false;
    }
    for (int32_t i = 0; i < op->input_count; i++)
        if (ids[i] != op->inputs[i] &&
            !append_conversion(memory, into, op->index, &op->inputs[i], &ids[i]))
            return false;
    if (!LIST_PUSH(memory, into->operators, wide))
        return false;
    for (int32_t i = 0; i < op->output_count; i++)
        if (wide->outputs[i] != op->outputs[i] &&
            !append_conversion(memory, into, op->index, &wide->outputs[i], &op->outputs[i]))
            return false;
    return true;
}
