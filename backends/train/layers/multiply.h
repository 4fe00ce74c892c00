/* Matrix products of any size and strides, cut into blocks for the micro-kernels. */
#ifndef FERRY_TRAIN_LAYERS_MULTIPLY_H
#define FERRY_TRAIN_LAYERS_MULTIPLY_H

#include "common/matrix.h"
#include "train/base/train.h"
#include "train/kernels/sparse.h"

enum { TRAIN_PANEL_FLOATS = 256 * 64 };
/* A matrix of this size does not stay in the second-level cache beside its fellows. */
enum { TRAIN_LARGE_FLOATS = 1 << 17 };

/* c = a * b, where one of each operand's steps is 1. */
typedef struct train_gemm {
    size_t rows, columns, depth;
    cpu_matrix a, b;
    float *c;
    size_t c_row;
    bool accumulate;
    cpu_lookahead *lookahead;
    train_input_clamp input_clamp; /* not with a library */
} train_gemm;

typedef struct train_multiplier {
    const train_product_kernels *kernels;
    const cpu_library *library;         /* or NULL */
    const train_sparse_kernels *sparse; /* NULL if zeros are not skipped */
    const ferry_cancel_flag *cancel;
} train_multiplier;

/* Whole vectors of half the width are faster than half-empty ones. */
static inline train_kernels train_kernels_for_columns(const cpu_context *context, size_t columns) {
    bool halves = columns == 8 && context->features & CPU_AVX2;
    return ferry_train_kernels_for(context->features & ~(halves ? CPU_AVX512 : 0U));
}

/* For products of so many multiplications. */
ferry_status train_choose_library(cpu_context *context, double work, train_multiplier *multiplier);

static inline const char *train_product_kernel(const train_multiplier *multiplier,
                                               const char *own) {
    return multiplier->library ? multiplier->library->product_kernel : own;
}

/* Computes one of `parts` shares. `panel` has room for TRAIN_PANEL_FLOATS. */
void train_multiply(const train_multiplier *multiplier, train_gemm gemm, size_t part, size_t parts,
                    float *panel);

static inline cpu_matrix train_rows(const float *data, size_t row_step) {
    return (cpu_matrix){data, row_step, 1};
}

static inline cpu_matrix train_transposed(cpu_matrix matrix) {
    return (cpu_matrix){matrix.data, matrix.column_step, matrix.row_step};
}

/* A product whose terms are given one by one, and multiplied a few dozen at a time. */
typedef struct train_sum_of_products {
    const train_product_kernels *kernels;
    train_product product;
    train_term terms[64];
} train_sum_of_products;

static inline void train_finish_sum(train_sum_of_products *sum) {
    sum->product.terms = sum->terms;
    if (sum->product.term_count > 0 || !sum->product.accumulate)
        sum->kernels->multiply(&sum->product);
    sum->product.term_count = 0;
    sum->product.accumulate = true;
}

static inline void train_add_term(train_sum_of_products *sum, int64_t a, int64_t b) {
    if (sum->product.term_count == sizeof sum->terms / sizeof *sum->terms)
        train_finish_sum(sum);
    sum->terms[sum->product.term_count++] = (train_term){a, b};
}

#endif
