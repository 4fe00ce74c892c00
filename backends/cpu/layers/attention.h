/* Attention: softmax(Q K * scale + mask) V, a few queries at a time, so that the scores never
 * leave the cache. Queries lie along the vectors, which spares the softmax all work across lanes
 * and lets keys and values be read where they are. Where queries are too few to fill a vector, as
 * in decoding, each is taken by itself. */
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
    /* A mask of truth values is not added: where it equals `hidden`, the score becomes `fill`. */
    bool selects;
    float hidden, fill;
} cpu_scores;

typedef struct cpu_attention_kernels {
    /* Turns scores into weights, and gives the factor by which each column sums to one. */
    void (*softmax)(const cpu_scores *scores, float *factors);
    /* A dense matrix times a vector of `columns`, and a vector of `rows` times such a matrix. */
    void (*times_vector)(float *to, const float *matrix, const float *vector, size_t rows,
                         size_t columns);
    void (*vector_times)(float *to, const float *matrix, const float *vector, size_t rows,
                         size_t columns);
    /* ROPE on one row of two halves. */
    void (*rotate)(float *to, const float *from, const float *sines, const float *cosines,
                   size_t half);
} cpu_attention_kernels;

#endif
