/* What the recurrent kernels share. They work on rows of real numbers in the scratch memory. */
#ifndef FERRY_REFERENCE_SEQUENCE_H
#define FERRY_REFERENCE_SEQUENCE_H

#include "graph/recurrent.h"
#include "reference/product.h"

/* The input is [batch, width], [time, batch, width] or [batch, time, width]. */
typedef struct sequence {
    size_t batches, times, width;
    size_t batch_stride, time_stride; /* in rows */
    bool is_backward;
    size_t output_before; /* the columns of the output that the other direction fills */
} sequence;

sequence sequence_of(const kernel_call *call);

static inline size_t sequence_row(const sequence *s, size_t batch, size_t time) {
    return batch * s->batch_stride + (s->is_backward ? s->times - 1 - time : time) * s->time_stride;
}

void run_lstm(const kernel_call *call, sequence s);

/* There are SCRATCH_ROWS rows, each as long as the longest side of any matrix. */
enum { SCRATCH_ROWS = 9 };
float *scratch_row(const kernel_call *call, size_t row);

void load_row(float *to, const operand *from, size_t row, size_t width);
void store_row(const operand *to, size_t row, const float *from, size_t width);
void store_result(const kernel_call *call, const sequence *s, size_t row, const float *from,
                  size_t width);

/* The real value of a bias or of a vector of weights; 0 if the input is absent. */
double vector_value(const kernel_call *call, int32_t position, size_t index);

/* Adds the product of the matrix at input `position` and a row to `sums`. The last scratch row is
 * overwritten. */
void add_matrix_product(const kernel_call *call, int32_t position, const float *row, float *sums);

#endif
