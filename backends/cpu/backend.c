/* The cpu backend's tables. It works in host memory, in NHWC. */
#include "cpu/base/cpu.h"
#include "cpu/base/kept.h"
#include "cpu/conv/weight_only.h"

const char *cpu_refusal(const ferry_operator *op, const ferry_tensor *const *tensors) {
    static const struct {
        ferry_operator_type type;
        const char *why;
    } refused[] = {
        {FERRY_OP_CUSTOM, "has no custom operators"},
        {FERRY_OP_IF, "has no control flow"},
        {FERRY_OP_WHILE, "has no control flow"},
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (op->type == refused[i].type)
            return refused[i].why;
    if (!FERRY_KEEPS(op->type))
        return "was built without this operator";
    if (op->params.weight_only && !cpu_takes_stored_weights(op, tensors))
        return "cannot read its weights as they are stored";
    return NULL;
}

static bool claim_node(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                       ferry_claim *claim) {
    (void)context;
    bool trains = node->kind != FERRY_NODE_FORWARD || node->differentiated;
    claim->refusal = trains ? "does not train" : cpu_refusal(node->op, tensors);
    return !claim->refusal;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    cpu_lowering lowering;
    FERRY_TRY(cpu_lowering_begin(&lowering, context, partition));
    for (int32_t position = 0; position < partition->node_count; position++)
        FERRY_TRY(cpu_lower(&lowering, position));
    return cpu_lowering_end(&lowering);
}

static const ferry_kernel_generator generator = {
    .size = sizeof generator,
    .claim = claim_node,
    .generate = generate,
    .takes_rewrites = true,
};

#define OPTION(key, values)                                                                        \
    &(const ferry_backend_option) {                                                                \
        sizeof(ferry_backend_option), key, values                                                  \
    }

/* The train backend follows these too. */
static const ferry_backend_option *const options[] = {
    OPTION("isa", "auto, portable, avx2, avxvnni, avx512, avx512vnni, amx, neon, neondot, i8mm"),
    OPTION("provider", "auto, ferry, onednn, openblas"),
    OPTION("precision", "auto, f32, float32, bf16, bfloat16, f16, float16"),
    OPTION("onednn", NULL),
    OPTION("openblas", NULL),
    NULL,
};

static const ferry_backend backend = {
    FERRY_BACKEND_HEADER,
    .name = "cpu",
    .version = "0.1.0",
    .create = cpu_inference_context_create,
    .destroy = cpu_context_destroy,
    .describe = cpu_context_describe,
    .generator = &generator,
    .options = options,
    .reads_constants_late = true,
    .takes_shares = true,
    .priority = 10,
    .aliases = "acl_neon, ruy, xnnpack",
};

FERRY_BACKEND(cpu, backend)
