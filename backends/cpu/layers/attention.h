/* Attention: softmax(Q K * scale + mask) V, on the keys that the mask lets through.
 *
 * The heads that share keys and values are a group, and their queries are taken together. Many
 * queries lie along the vectors (attention_blocks.c), and few are taken as rows
 * (attention_rows.c). Either way, keys and values are read where they lie. */
#ifndef FERRY_CPU_LAYERS_ATTENTION_H
#define FERRY_CPU_LAYERS_ATTENTION_H

#include "cpu/interface/attention.h"
#include "cpu/layers/attention_kernels.h"
#include "cpu/layers/tile.h"

/* Some queries of one group. */
typedef struct cpu_queries {
    size_t count;
    const float *keys, *values;
    cpu_spans spans;
    const float *rows[CPU_WIDEST_BLOCK];
    const void *masks[CPU_WIDEST_BLOCK];
    float *outputs[CPU_WIDEST_BLOCK];
} cpu_queries;

/* Of the operator that the lowering stands at. It may add a step that surveys the mask. */
ferry_status cpu_describe_attention(cpu_lowering *lowering, cpu_attention *a);
/* A group's queries are numbered by position, and then by head. */
void cpu_find_queries(const cpu_attention *a, const ferry_call *call, size_t group,
                      cpu_range numbers, cpu_queries *found);

/* Some keys or values, and of each some columns. They lie as rows if `column_step` is 1. */
static inline cpu_lines cpu_stack_lines(const cpu_stack *stack, const float *matrix, cpu_range keys,
                                        cpu_range columns) {
    const float *first = matrix + keys.begin * stack->row_step + columns.begin * stack->column_step;
    size_t down = keys.end - keys.begin, across = columns.end - columns.begin;
    return stack->column_step == 1 ? (cpu_lines){first, down, across, stack->row_step}
                                   : (cpu_lines){first, across, down, stack->column_step};
}

/* ---- attention_mask.c ---- */

/* Sets `spans`. A mask is surveyed by one step, however many layers read it. */
ferry_status cpu_survey_mask(cpu_lowering *lowering, cpu_attention *a);
/* The parts of `keys` before and after `inner`. Either may be empty. */
void cpu_keys_around(cpu_range keys, cpu_range inner, cpu_range parts[2]);
/* A row of the mask for some keys, as floats. It may be made in `room`. */
const float *cpu_mask_floats(const cpu_attention *a, const void *row, cpu_range keys, float *room);
void cpu_apply_mask(const cpu_attention *a, float *scores, const float *mask, size_t count);
/* Does nothing unless the scores are capped. */
void cpu_cap_scores(const cpu_attention *a, float *scores, size_t count);

/* ---- These complete a step ---- */

ferry_step cpu_attention_by_blocks(const cpu_lowering *lowering, cpu_attention *a);
ferry_step cpu_attention_by_rows(const cpu_lowering *lowering, cpu_attention *a);

#endif
