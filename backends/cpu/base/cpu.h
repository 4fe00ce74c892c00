/* The cpu backend's context, and the means by which operators are lowered to steps.
 *
 * To add a kernel:
 * 1. Declare a struct of micro-kernels in NAME.h, and give it a place in kernels.h and kernels.c.
 * 2. Write them once in NAME_simd.c, on common/simd/simd.h, and end that file with CPU_TABLE.
 * 3. In NAME.c, write a rule's `lower`: put tensor ids, sizes and the family's table in a state
 *    from cpu_allocate(), and pass it with a `run` function to cpu_add_step().
 * 4. List the rule in its folder's rules.c, and check the micro-kernels in tests/kernels.
 *
 * What is named ferry_cpu_ is exported: the interface for train, and the rest for the tests. */
#ifndef FERRY_CPU_BASE_CPU_H
#define FERRY_CPU_BASE_CPU_H

#include "cpu/base/kernels.h"
#include "cpu/interface/interface.h"

/* Reads the options cpu.isa and cpu.provider. Steps may outlive neither it nor the host. */
ferry_status cpu_context_create(const ferry_host *host, void **context);
/* The same, and also reads cpu.precision, which training does not follow. */
ferry_status cpu_inference_context_create(const ferry_host *host, void **context);
const char *cpu_context_describe(void *context);
void cpu_context_destroy(void *context);

/* Why cpu_lower() cannot take an operator, or NULL. */
const char *cpu_refusal(const ferry_operator *op, const ferry_tensor *const *tensors);

/* ---- Lowering ---- */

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

ferry_status cpu_lowering_begin(cpu_lowering *lowering, cpu_context *context,
                                ferry_partition *partition);
/* Computes whatever is still deferred, after the last node. */
ferry_status cpu_lowering_end(cpu_lowering *lowering);
/* Adds the steps for a FORWARD node, unless an earlier one absorbed it. Go in order. */
ferry_status cpu_lower(cpu_lowering *lowering, int32_t position);

/* Sets the step's size and nodes. Without `reads`, it reads what those nodes take from elsewhere,
 * in their order; without `writes`, it writes their outputs that some other node or the app reads.
 * Tensors from add_packed and add_temporary must be listed. */
ferry_status cpu_add_step(cpu_lowering *lowering, ferry_step step);
ferry_status cpu_add_alias(cpu_lowering *lowering, int32_t view, int32_t source);

/* Whether a tensor exists by now, or will be computed by the nodes absorbed so far. */
bool cpu_is_ready(const cpu_lowering *lowering, int32_t tensor);
/* The operator that alone reads `tensor`, if it could run now: it is a FORWARD node, and all its
 * inputs are ready. Otherwise NULL. */
const ferry_operator *cpu_next(const cpu_lowering *lowering, int32_t tensor);
/* Makes a later node, whose inputs are ready, a part of the step being built. There is always
 * room for one that cpu_next() has just returned. */
void cpu_absorb(cpu_lowering *lowering, int32_t position);

/* Absorbs the operator that cpu_next() gave for `tensor`, and returns its first output. */
static inline int32_t cpu_absorb_next(cpu_lowering *lowering, int32_t tensor) {
    const ferry_partition *partition = lowering->partition;
    int32_t position = partition->sole_reader(partition, tensor);
    cpu_absorb(lowering, position);
    return partition->nodes[position]->op->outputs[0];
}

/* Scratch for each worker, in floats, rounded so that workers share no cache line. */
static inline size_t cpu_worker_floats(size_t floats) {
    return cpu_round_up(floats, 16);
}

static inline size_t cpu_scratch_bytes(const cpu_lowering *lowering, size_t worker_floats) {
    return cpu_worker_floats(worker_floats) * sizeof(float) *
           (size_t)lowering->context->host->threads;
}

static inline float *cpu_worker_scratch(const ferry_call *call, size_t worker_floats,
                                        int32_t worker) {
    return (float *)ferry_call_scratch(call) + cpu_worker_floats(worker_floats) * (size_t)worker;
}

#endif
