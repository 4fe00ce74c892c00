#include "builtin/variable.h"

#include <string.h>

typedef struct variable_copy {
    resource_variable *variable;
    int32_t from, to;
    size_t bytes;
} variable_copy;

/* The plan may have put both ends in one place. */
static void copy(const variable_copy *self, const ferry_call *call) {
    const void *from = ferry_call_data(call, self->from);
    void *to = ferry_call_data(call, self->to);
    if (to != from && self->bytes)
        memcpy(to, from, self->bytes);
}

static ferry_status run_read(void *state, const ferry_call *call) {
    const variable_copy *self = state;
    if (!self->variable->is_set)
        return call->host->fail(call->host, FERRY_BAD_ARGUMENT,
                                "the variable \"%.200s\" has no value yet; first run the signature "
                                "that assigns it, in the same context",
                                self->variable->tensor.name);
    copy(self, call);
    return FERRY_OK;
}

static ferry_status run_assign(void *state, const ferry_call *call) {
    const variable_copy *self = state;
    copy(self, call);
    self->variable->is_set = true;
    return FERRY_OK;
}

ferry_status variable_generate(ferry_partition *partition, int32_t position) {
    const variable_access *access = (const variable_access *)partition->nodes[position]->op;
    bool reads = access->op.type == FERRY_OP_READ_VARIABLE;
    int32_t held = access->op.inputs[0], value = accessed_value(&access->op);
    variable_copy *state = partition->allocate(partition, sizeof *state);
    if (!state)
        return partition->host->fail(partition->host, FERRY_NO_MEMORY, "out of memory");
    *state = (variable_copy){access->variable, reads ? held : value, reads ? value : held,
                             ferry_tensor_bytes(&access->variable->tensor)};
    return partition->add_step(partition, &(ferry_step){.size = sizeof(ferry_step),
                                                        .kernel = "variable",
                                                        .node_count = 1,
                                                        .nodes = &position,
                                                        .read_count = 1,
                                                        .reads = &state->from,
                                                        .write_count = 1,
                                                        .writes = &state->to,
                                                        .state = state,
                                                        .run = reads ? run_read : run_assign});
}
