#include "builtin/permute.h"

#include "builtin/transpose.h"

static bool same_bytes(const ferry_tensor *a, const ferry_tensor *b) {
    return a->type == b->type && ferry_tensor_is_row_major(a) == ferry_tensor_is_row_major(b);
}

static void *host_address(located at) {
    return backend_in_host_memory(at.home) ? (char *)at.buffer.memory + at.buffer.offset : NULL;
}

static ferry_status move_mapped(const ferry_host *host, located from, located to, bool accumulate,
                                ferry_error *error) {
    ferry_access access = accumulate ? FERRY_READ_WRITE : FERRY_WRITE;
    void *source = NULL;
    void *destination = NULL;
    FERRY_TRY(located_map(from, FERRY_READ, &source, error));
    ferry_status status = located_map(to, access, &destination, error);
    if (status == FERRY_OK) {
        transpose_tensor(host, from.tensor, source, to.tensor, destination, accumulate);
        status = located_unmap(to, access, destination, error);
    }
    ferry_status unmapped =
        located_unmap(from, FERRY_READ, source, status == FERRY_OK ? error : NULL);
    return status == FERRY_OK ? unmapped : status;
}

ferry_status permute_move(const ferry_host *host, located from, located to, bool accumulate,
                          ferry_error *error) {
    if (accumulate || !same_bytes(from.tensor, to.tensor))
        return move_mapped(host, from, to, accumulate, error);
    backend *home = from.home;
    if (home == to.home && home->registry.copy && !home->builder.tensor_bytes)
        return device_result(
            home, home->registry.copy(home->context, to.tensor, from.buffer, to.buffer), error);
    if (host_address(from) && to.home->registry.write)
        return located_write(to, host_address(from), error);
    if (host_address(to) && home->registry.read)
        return located_read(from, host_address(to), error);
    return move_mapped(host, from, to, false, error);
}

static ferry_status move_ends(const ferry_call *call, permute_end from, permute_end to,
                              bool accumulate) {
    ferry_error cause;
    ferry_status status =
        permute_move(call->host, (located){from.home, from.tensor, call->buffers[from.id]},
                     (located){to.home, to.tensor, call->buffers[to.id]}, accumulate, &cause);
    return status == FERRY_OK ? status : call->host->fail(call->host, status, "%s", cause.message);
}

static ferry_status run_layer(void *state, const ferry_call *call) {
    const permute_layer *layer = state;
    for (int32_t i = 0; i < layer->pairs.count; i++) {
        const permute_pair *pair = &layer->pairs.items[i];
        FERRY_TRY(move_ends(call, pair->from, pair->to, pair->accumulate));
    }
    return FERRY_OK;
}

ferry_status permute_run_copy(void *state, const ferry_call *call) {
    const permute_pair *pair = state;
    ferry_buffer from = call->buffers[pair->from.id];
    ferry_buffer to = call->buffers[pair->to.id];
    if (from.memory == to.memory && from.offset == to.offset)
        return FERRY_OK;
    permute_end source = {pair->from.id, pair->from.home, pair->to.tensor};
    return move_ends(call, source, pair->to, false);
}

ferry_status permute_generate(ferry_partition *partition, int32_t position) {
    const ferry_node *node = partition->nodes[position];
    ferry_step step = {.size = sizeof step,
                       .kernel = "permute",
                       .node_count = 1,
                       .nodes = &position,
                       .read_count = node->read_count,
                       .reads = node->reads,
                       .write_count = node->write_count,
                       .writes = node->writes,
                       .state = (void *)node,
                       .run = run_layer};
    return partition->add_step(partition, &step);
}
