/* Attention: softmax(Q K * scale + mask) V, a few queries at a time, so that the scores never
 * leave the cache. Queries lie along the vectors, which spares the softmax all work across lanes
 * and lets keys and values be read where they are. */
#ifndef FERRY_CPU_LAYERS_ATTENTION_H
#define FERRY_CPU_LAYERS_ATTENTION_H

#include "cpu/base/cpu.h"

/* Scores have a row for each key, and a column for each query in whole vectors. */
typedef struct cpu_scores {
    float *data;
    size_t keys, columns;
    /* NULL; or a value for each key, `mask_step` apart; or else laid out like the scores. */
    const float *mask;
    size_t mask_step;
    bool mask_per_key;
    float scale; /* before the mask is added */
    float beta;  /* a factor after that; both are positive */
} cpu_scores;

typedef struct cpu_attention_kernels {
    /* Turns scores into weights, and gives the factor by which each column sums to one. */
    void (*softmax)(const cpu_scores *scores, float *factors);
} cpu_attention_kernels;

/* The rule for BATCH_MATMUL. It takes the first product of the pattern without adding a step, as
 * the values may not exist yet, and adds one at the second. */
ferry_status cpu_lower_attention(cpu_lowering *lowering);

#endif
