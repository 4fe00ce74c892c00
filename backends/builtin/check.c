#include "builtin/check.h"

#include <math.h>

size_t find_value_past(const float *values, size_t count, float limit) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i]) <= limit))
            return i;
    return SIZE_MAX;
}

ferry_status located_find_past(located at, float limit, size_t *place, ferry_error *error) {
    void *data = NULL;
    FERRY_TRY(located_map(at, FERRY_READ, &data, error));
    *place = find_value_past(data, ferry_tensor_elements(at.tensor), limit);
    return located_unmap(at, FERRY_READ, data, error);
}

static ferry_status run_check(void *state, const ferry_call *call) {
    const gradient_check *check = state;
    for (int32_t i = 0; i < check->node.read_count; i++) {
        permute_end gradient = check->gradients[i];
        located at = {gradient.home, gradient.tensor, call->buffers[gradient.id]};
        size_t place = SIZE_MAX;
        ferry_error cause;
        ferry_status status = located_find_past(at, call->update->gradient_limit, &place, &cause);
        if (status != FERRY_OK)
            return call->host->fail(call->host, status, "%s", cause.message);
        if (place != SIZE_MAX)
            return call->host->fail(call->host, FERRY_NOT_FINITE,
                                    "the gradient of \"%.200s\" is NaN or too large",
                                    gradient.tensor->name);
    }
    return FERRY_OK;
}

ferry_status check_generate(ferry_partition *partition, int32_t position) {
    const ferry_node *node = partition->nodes[position];
    ferry_step step = {.size = sizeof step,
                       .kernel = "check",
                       .node_count = 1,
                       .nodes = &position,
                       .read_count = node->read_count,
                       .reads = node->reads,
                       .state = (void *)node,
                       .run = run_check};
    return partition->add_step(partition, &step);
}
