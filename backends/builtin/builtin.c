#include "builtin/builtin.h"

#include "builtin/check.h"
#include "builtin/custom/list.h"
#include "builtin/permute.h"
#include "builtin/variable.h"
#include "ferry/ferry.h"
#include "graph/operator_table.h"

static ferry_status create(const ferry_host *host, void **context) {
    *context = (void *)host;
    return FERRY_OK;
}

static const char *describe(void *context) {
    (void)context;
    return "permute layers, control flow and reference kernels";
}

static bool claim_node(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                       ferry_claim *claim) {
    (void)context, (void)tensors;
    claim->refusal = "does not train";
    return node->kind == FERRY_NODE_FORWARD && !node->differentiated;
}

static ferry_status generate_forward(ferry_partition *partition, int32_t position) {
    const ferry_operator *op = partition->nodes[position]->op;
    if (accesses_variable(op))
        return variable_generate(partition, position);
    if (operator_find(op->type)->traits & OPERATOR_RESHAPES)
        return partition->add_alias(partition, position, op->outputs[0], op->inputs[0]);
    return partition->add_reference(partition, position);
}

static ferry_status generate(void *context, ferry_partition *partition) {
    (void)context;
    for (int32_t i = 0; i < partition->node_count; i++) {
        ferry_node_kind kind = partition->nodes[i]->kind;
        FERRY_TRY(kind == NODE_PERMUTE       ? permute_generate(partition, i)
                  : kind == FERRY_NODE_CHECK ? check_generate(partition, i)
                                             : generate_forward(partition, i));
    }
    return FERRY_OK;
}

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    const ferry_host *host = context;
    *memory = host->allocate(host, bytes);
    return *memory ? FERRY_OK
                   : host->fail(host, FERRY_NO_MEMORY, "out of memory for %zu bytes", bytes);
}

static void release(void *context, void *memory) {
    const ferry_host *host = context;
    host->release(host, memory);
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    (void)context, (void)tensor, (void)access;
    *data = (char *)buffer.memory + buffer.offset;
    return FERRY_OK;
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    (void)context, (void)tensor, (void)buffer, (void)access, (void)data;
    return FERRY_OK;
}

static const ferry_kernel_generator generator = {sizeof generator, claim_node, generate};
static const ferry_tensor_builder builder = {sizeof builder, 0, allocate, release};
static const ferry_tensor_registry registry = {sizeof registry, map, unmap};

static const ferry_backend_option *const no_options[] = {NULL};

const ferry_backend builtin_backend = {
    FERRY_BACKEND_HEADER,
    .name = "builtin",
    .version = FERRY_VERSION,
    .create = create,
    .describe = describe,
    .generator = &generator,
    .builder = &builder,
    .registry = &registry,
    .custom_operators = builtin_custom_operators,
    .options = no_options,
    .reads_constants_late = true,
};
