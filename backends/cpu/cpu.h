/* The cpu backend's context, and the means by which operators are lowered to steps.
 *
 * To add a kernel:
 * 1. Declare a struct of micro-kernels in NAME.h, followed by CPU_FAMILY (isa.h).
 * 2. Write them once in NAME_simd.c, on simd/simd.h, and end that file with CPU_TABLE.
 * 3. In NAME.c, write a rule's `lower`: put tensor ids, sizes and the family's table in a state
 *    from cpu_allocate(), and pass it with a `run` function to ferry_cpu_add_step().
 * 4. List the rule in its folder's rules.c.
 *
 * What is named ferry_cpu_ is exported, for the train backend and the tests. */
#ifndef FERRY_CPU_CPU_H
#define FERRY_CPU_CPU_H

#include "cpu/isa.h"
#include "ferry/backend.h"

typedef enum cpu_provider {
    CPU_PROVIDER_AUTO,
    CPU_PROVIDER_FERRY,
    CPU_PROVIDER_ONEDNN,
    CPU_PROVIDER_OPENBLAS,
} cpu_provider;

typedef struct cpu_context {
    const ferry_host *host;
    cpu_isa isa;
    cpu_provider provider;
    bool bf16;                 /* products may round their factors to bfloat16 */
    size_t cache_bytes;        /* of one core's second level */
    struct cpu_onednn *onednn; /* NULL until a layer uses it */
    struct cpu_openblas *openblas;
    char description[96];
} cpu_context;

/* Reads the options cpu.isa and cpu.provider. Steps may outlive neither it nor the host. */
FERRY_API ferry_status ferry_cpu_context_create(const ferry_host *host, void **context);
/* The same, and also reads cpu.precision, which training does not follow. */
ferry_status cpu_inference_context_create(const ferry_host *host, void **context);
FERRY_API const char *ferry_cpu_context_describe(void *context);
FERRY_API void ferry_cpu_context_destroy(void *context);

/* Why ferry_cpu_lower() cannot take an operator, or NULL. */
FERRY_API const char *ferry_cpu_refusal(const ferry_operator *op);

/* ---- Lowering ---- */

enum { CPU_MAX_FUSED = 48 };

/* A walk over a partition, standing at one node. */
typedef struct cpu_lowering {
    cpu_context *context;
    ferry_partition *partition;
    const ferry_operator *op;
    /* That node's position, and then those of the later nodes that the rule has absorbed. A rule
     * gives some back by lowering `node_count`. */
    int32_t nodes[CPU_MAX_FUSED];
    int32_t node_count;
    bool *done;                     /* by position: a step computes it, or it is deferred */
    struct cpu_deferral *deferrals; /* by position; NULL unless layers/defer.h is in use */
    struct cpu_attention *waiting_attention;
} cpu_lowering;

/* The rules for an operator's type are tried in turn. One declines if `accepts`, which may be
 * NULL, says no, or if `lower` returns FERRY_OK having added neither a step nor an alias. When all
 * decline, the host's reference kernel runs the operator. */
typedef struct cpu_rule {
    ferry_operator_type type;
    bool (*accepts)(const cpu_lowering *lowering);
    ferry_status (*lower)(cpu_lowering *lowering);
} cpu_rule;

/* In the order in which they are tried. Each ends with a rule without `lower`. */
extern const cpu_rule cpu_quant_rules[], cpu_conv_rules[], cpu_layer_rules[];

FERRY_API ferry_status ferry_cpu_lowering_begin(cpu_lowering *lowering, cpu_context *context,
                                                ferry_partition *partition);
/* Adds the steps for a FORWARD node, unless an earlier one absorbed it. Go in order. */
FERRY_API ferry_status ferry_cpu_lower(cpu_lowering *lowering, int32_t position);

/* Sets the step's size and nodes. Without `reads`, it reads what those nodes take from elsewhere,
 * in their order; without `writes`, it writes their outputs that some other node or the app reads.
 * Tensors from add_packed and add_temporary must be listed. */
FERRY_API ferry_status ferry_cpu_add_step(cpu_lowering *lowering, ferry_step step);
FERRY_API ferry_status ferry_cpu_add_alias(cpu_lowering *lowering, int32_t view, int32_t source);

/* Whether a tensor exists by now, or will be computed by the nodes absorbed so far. */
FERRY_API bool ferry_cpu_is_ready(const cpu_lowering *lowering, int32_t tensor);
/* The operator that alone reads `tensor`, if it could run now: it is a FORWARD node, and all its
 * inputs are ready. Otherwise NULL. */
FERRY_API const ferry_operator *ferry_cpu_next(const cpu_lowering *lowering, int32_t tensor);
/* Makes a later node, whose inputs are ready, a part of the step being built. There is always
 * room for one that ferry_cpu_next() has just returned. */
FERRY_API void ferry_cpu_absorb(cpu_lowering *lowering, int32_t position);

/* Absorbs the operator that ferry_cpu_next() gave for `tensor`, and returns its first output. */
static inline int32_t cpu_absorb_next(cpu_lowering *lowering, int32_t tensor) {
    const ferry_partition *partition = lowering->partition;
    int32_t position = partition->sole_reader(partition, tensor);
    ferry_cpu_absorb(lowering, position);
    return partition->nodes[position]->op->outputs[0];
}

/* Zeroed memory that lasts as long as the plan. On NULL, return cpu_no_memory(). */
static inline void *cpu_allocate(const cpu_lowering *lowering, size_t bytes) {
    return lowering->partition->allocate(lowering->partition, bytes);
}

static inline ferry_status cpu_no_memory(const cpu_lowering *lowering) {
    const ferry_host *host = lowering->context->host;
    return host->fail(host, FERRY_NO_MEMORY, "out of memory while preparing kernels");
}

/* These three give NULL for an absent tensor. */
static inline const ferry_tensor *cpu_tensor(const cpu_lowering *lowering, int32_t tensor) {
    return tensor < 0 ? NULL : lowering->partition->tensors[tensor];
}

static inline const ferry_tensor *cpu_input(const cpu_lowering *lowering, int32_t position) {
    return cpu_tensor(lowering, ferry_operator_input(lowering->op, position));
}

static inline const ferry_tensor *cpu_output(const cpu_lowering *lowering, int32_t position) {
    return cpu_tensor(lowering, lowering->op->outputs[position]);
}

/* What a step's task gets as its `user`. */
typedef struct cpu_job {
    const void *state;
    const ferry_call *call;
} cpu_job;

static inline size_t cpu_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t cpu_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t cpu_divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline size_t cpu_round_up(size_t value, size_t multiple) {
    return cpu_divide_up(value, multiple) * multiple;
}

#endif
