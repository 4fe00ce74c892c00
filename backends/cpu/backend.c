/* The cpu backend's tables. It works in host memory, in NHWC. */
#include "cpu/cpu.h"
#include "cpu/layers/defer.h"

static const char *refusal(const ferry_node *node) {
    static const struct {
        ferry_operator_type type;
        const char *why;
    } refused[] = {
        {FERRY_OP_CUSTOM, "has no custom operators"},
        {FERRY_OP_IF, "has no control flow"},
        {FERRY_OP_WHILE, "has no control flow"},
    };
    if (node->kind != FERRY_NODE_FORWARD || node->differentiated)
        return "does not train";
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (node->op->type == refused[i].type)
            return refused[i].why;
    return NULL;
}

static bool claim_node(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                       ferry_claim *claim) {
    (void)context, (void)tensors;
    claim->refusal = refusal(node);
    return !claim->refusal;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    cpu_lowering lowering;
    FERRY_TRY(ferry_cpu_lowering_begin(&lowering, context, partition));
    FERRY_TRY(ferry_cpu_defer_begin(&lowering));
    for (int32_t position = 0; position < partition->node_count; position++)
        FERRY_TRY(ferry_cpu_lower(&lowering, position));
    return ferry_cpu_defer_end(&lowering);
}

static ferry_status create(const ferry_host *host, void **context) {
    cpu_context *made;
    FERRY_TRY(ferry_cpu_context_create(host, &made));
    *context = made;
    return FERRY_OK;
}

static void destroy(void *context) {
    ferry_cpu_context_destroy(context);
}

static const char *describe(void *context) {
    return ((cpu_context *)context)->description;
}

static const ferry_kernel_generator generator = {
    .size = sizeof generator,
    .claim = claim_node,
    .generate = generate,
};

static const ferry_backend backend = {
    FERRY_BACKEND_HEADER, .name = "cpu",        .version = "0.1.0",      .create = create,
    .destroy = destroy,   .describe = describe, .generator = &generator,
};

FERRY_BACKEND(cpu, backend)
