/* How the operands of DOT_PRODUCT_ATTENTION lie, and what its mask hides. The heads that share keys
 * and values are a group. */
#ifndef FERRY_CPU_INTERFACE_ATTENTION_H
#define FERRY_CPU_INTERFACE_ATTENTION_H

#include "common/view.h"
#include "cpu/interface/interface.h"

/* A matrix for each head. Steps count elements. */
typedef struct cpu_stack {
    int32_t tensor;
    cpu_view heads;
    size_t head_step; /* within a group */
    size_t row_step;  /* from one query or key to the next */
    size_t column_step;
} cpu_stack;

/* A key whose mask is this low is taken to score less than half of it, and is not read. */
#define CPU_HIDDEN_MASK (-1e30F)
/* One whose mask is only this low, such as -10000, is read to prove that it has no weight. */
#define CPU_FAINT_MASK (-8192.0F)

/* Ranges of keys, for some rows of a mask. Each lies within the one before. */
typedef struct cpu_spans {
    cpu_range reach;  /* all others are hidden */
    cpu_range strong; /* all others are faint, or hidden */
    cpu_range clear;  /* the mask leaves these scores as they are; may be empty */
} cpu_spans;

typedef struct cpu_attention {
    const struct cpu_attention_kernels *kernels;
    const struct cpu_tile_kernels *tiles;
    const struct cpu_panel_kernels *panels;
    const struct cpu_gemm_kernels *narrower; /* NULL if the panels' factors are float32 */
    const ferry_params *params;
    float scale; /* of the scores */
    cpu_stack q, k, v, mask, output;
    int32_t spans; /* holds those of each row of the mask; or FERRY_NO_TENSOR */
    bool selects;  /* the mask holds truth values */
    size_t groups, group_heads, queries, depth, keys, width;
    size_t worker_floats;
    size_t parts; /* into which each group's few queries are cut, so that workers get even shares */
} cpu_attention;

static inline size_t cpu_head_offset(const cpu_stack *stack, size_t head) {
    return (size_t)cpu_access_at(&stack->heads.space, &stack->heads.access, head);
}

static inline float *cpu_matrix_at(const ferry_call *call, const cpu_stack *stack, size_t head) {
    return (float *)ferry_call_data(call, stack->tensor) + cpu_head_offset(stack, head);
}

static inline size_t cpu_mask_row_bytes(const cpu_attention *a) {
    return (a->mask.column_step ? a->keys : 1) * (a->selects ? 1 : sizeof(float));
}

/* Whether a score up to `bound` gets a weight of exactly zero beside one of `largest`. */
static inline bool cpu_has_no_weight(const cpu_attention *a, float bound, float largest) {
    const float below_every_float = -110;
    return (bound - largest) * a->params->beta < below_every_float;
}

static inline float cpu_hidden_score(const cpu_attention *a) {
    return a->selects ? a->params->bias : CPU_HIDDEN_MASK / 2;
}

#endif
