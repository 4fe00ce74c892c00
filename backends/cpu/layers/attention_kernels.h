/* Attention's micro-kernels, and ROPE's. */
#ifndef FERRY_CPU_LAYERS_ATTENTION_KERNELS_H
#define FERRY_CPU_LAYERS_ATTENTION_KERNELS_H

#include "cpu/base/cpu.h"

enum { CPU_WIDEST_BLOCK = 64, CPU_FEW_QUERIES = 8 };

/* A part of the keys or the values, as it lies in memory: runs of floats, `step` apart. */
typedef struct cpu_lines {
    const float *data;
    size_t count, length, step;
} cpu_lines;

/* Short keys and values are most likely in the cache already. */
static inline bool cpu_repays_fetching(size_t floats) {
    return floats > 32768;
}

/* sums = matrix * panel. A panel has a column for each query, in whole vectors. */
typedef struct cpu_panel_product {
    cpu_lines matrix;
    bool transposed; /* the lines are its columns */
    const float *panel;
    float *sums;
    size_t columns;
    const float *kept; /* NULL; or for each column, how much of the old sums is added */
    cpu_lines ahead;   /* is fetched into the cache meanwhile */
} cpu_panel_product;

/* A softmax down each column, over the keys so far. */
typedef struct cpu_running_softmax {
    float largest[CPU_WIDEST_BLOCK]; /* starts at -FLT_MAX */
    float total[CPU_WIDEST_BLOCK];   /* of the weights; starts at 0 */
    float kept[CPU_WIDEST_BLOCK];    /* by how much the last keys have shrunk the earlier weights */
} cpu_running_softmax;

/* For one cpu_factor_type. The matrix and the panel of a product hold its factors. */
typedef struct cpu_panel_kernels {
    size_t widest; /* of a panel, in floats */
    void (*multiply)(const cpu_panel_product *product);
    /* Turns scores into a panel of exp(beta * (score - largest)), in place. */
    void (*weigh)(float *scores, size_t keys, size_t columns, float beta,
                  cpu_running_softmax *so_far);
} cpu_panel_kernels;

/* For each of `count` queries, to = the product of `from` and the matrix. */
typedef void cpu_rows_product(float *const *to, const float *const *from, size_t count,
                              cpu_lines matrix, bool fetches_ahead);

typedef struct cpu_attention_kernels {
    size_t lanes;
    /* Makes each row, times `factor`, a column of a panel, or adds it to one. */
    void (*gather)(float *panel, const float *const *rows, size_t columns, size_t length,
                   float factor, bool adds);
    /* Makes the first `count` columns rows again, each divided by its total. */
    void (*scatter)(float *const *rows, size_t count, const float *panel, size_t columns,
                    size_t length, const float *totals);
    /* Turns scores into exp(beta * (score - largest)), and returns their total. */
    float (*weigh_row)(float *scores, size_t keys, float beta, float *largest);
    /* A result for each line, and a sum of the lines. */
    cpu_rows_product *dot_lines, *add_lines;
    /* Passes over a NaN. */
    float (*largest_magnitude)(cpu_lines lines);
    /* ROPE on one row of two halves. */
    void (*rotate)(float *to, const float *from, const float *sines, const float *cosines,
                   size_t half);
} cpu_attention_kernels;

#endif
