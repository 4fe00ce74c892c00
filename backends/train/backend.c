/* The train backend's tables. Like the cpu backend, it works in host memory, in NHWC. */
#include "train/base/train.h"

#include <string.h>

static ferry_status create(const ferry_host *host, void **context) {
    const cpu_interface *volatile cpu = &ferry_cpu_interface;
    if (!cpu || strcmp(cpu->version, CPU_INTERFACE_VERSION) != 0)
        return host->fail(host, FERRY_UNSUPPORTED,
                          "the train backend was built for version %s of the cpu backend's "
                          "interface, but libferry_backend_cpu.so has %s; install both from the "
                          "same build of Ferry",
                          CPU_INTERFACE_VERSION, cpu ? cpu->version : "none");
    return cpu->context_create(host, context);
}

static const char *describe(void *context) {
    return ferry_cpu_interface.context_describe(context);
}

static void destroy(void *context) {
    if (context)
        ferry_cpu_interface.context_destroy(context);
}

static bool claim_node(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                       ferry_claim *claim) {
    (void)context;
    switch (node->kind) {
    case FERRY_NODE_FORWARD:
        claim->refusal = ferry_cpu_interface.refusal(node->op, tensors);
        if (!claim->refusal && node->differentiated)
            train_claim_backward(node, tensors, claim);
        break;
    case FERRY_NODE_LOSS:
        if (!train_knows_loss(node->loss->type))
            claim->refusal = "does not know this loss";
        break;
    case FERRY_NODE_CHECK:
        break;
    case FERRY_NODE_APPLY:
        if (!train_optimizer_of(node->apply->optimizer))
            claim->refusal = "does not know this optimizer";
        break;
    default:
        claim->refusal = "does not know this kind of node";
    }
    return !claim->refusal;
}

static ferry_status lower(cpu_lowering *lowering, int32_t position) {
    const ferry_node *node = lowering->partition->nodes[position];
    if (node->kind == FERRY_NODE_FORWARD)
        return ferry_cpu_interface.lower(lowering, position);
    if (node->kind == FERRY_NODE_APPLY)
        FERRY_TRY(train_add_waiting_updates(lowering));
    if (lowering->done[position])
        return FERRY_OK;
    lowering->op = node->op;
    lowering->nodes[0] = position;
    lowering->node_count = 1;
    if (node->kind == FERRY_NODE_BACKWARD)
        return train_lower_backward(lowering, node);
    if (node->kind == FERRY_NODE_CHECK)
        return train_lower_check(lowering, node);
    return node->kind == FERRY_NODE_LOSS ? train_lower_loss(lowering, node)
                                         : train_lower_apply(lowering, node);
}

static ferry_status generate(void *context, ferry_partition *partition) {
    train_lowering lowering = {0};
    FERRY_TRY(ferry_cpu_interface.lowering_begin(&lowering.cpu, context, partition));
    for (int32_t position = 0; position < partition->node_count; position++)
        FERRY_TRY(lower(&lowering.cpu, position));
    return ferry_cpu_interface.lowering_end(&lowering.cpu);
}

static const ferry_kernel_generator generator = {
    .size = sizeof generator,
    .claim = claim_node,
    .generate = generate,
    .takes_rewrites = true,
};

/* It follows those of cpu. */
static const ferry_backend_option *const no_options[] = {NULL};

static const ferry_backend backend = {
    FERRY_BACKEND_HEADER,    .name = "train",       .version = "0.1.0",
    .create = create,        .destroy = destroy,    .describe = describe,
    .generator = &generator, .options = no_options, .reads_constants_late = true,
};

FERRY_BACKEND(train, backend)
