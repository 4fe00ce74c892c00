/* Micro-kernels that rescale, convert and combine quantised values. They round to nearest, ties to
 * even, and fuse no multiplication with an addition, so every target gives the same integers. */
#ifndef FERRY_CPU_QUANT_VALUES_H
#define FERRY_CPU_QUANT_VALUES_H

#include "common/samples.h"
#include "cpu/base/cpu.h"
#include "cpu/quant/simd/rounding.h"

/* How a tensor's integers stand for reals. uint8 is described as the int8 that it becomes when its
 * top bit is flipped, so that one kernel serves both. */
typedef struct quant_format {
    float scale;
    int32_t zero;
    int32_t low, high; /* what a result is clamped to */
    int32_t flip;      /* -128 for uint8, and otherwise 0 */
    size_t bytes;      /* 1 or 2 */
} quant_format;

static inline quant_rounding quant_rounding_of(const quant_format *format) {
    return (quant_rounding){(int32_t)((uint16_t)format->zero * 0x10001U),
                            (int32_t)((uint8_t)format->low * 0x1010101U),
                            (int32_t)((uint8_t)format->high * 0x1010101U),
                            (int32_t)((uint8_t)format->flip * 0x1010101U)};
}

/* Rows of int32 sums, and where their results go. Sums and scales are readable in whole vectors. */
typedef struct quant_block {
    const int32_t *sums;
    const float *scales; /* for each column */
    void *output;
    size_t rows, columns;
    size_t sum_stride, output_stride; /* in elements */
} quant_block;

/* How one span of a dynamic-range input was rounded. */
typedef struct quant_grid {
    float scale;
    int32_t zero;
} quant_grid;

/* result = clamp((sum - (zero + offset) * column_sums[column]) * scale * scales[column] +
 * biases[column]), with the zero and the scale of the row's grid. */
typedef struct quant_to_float {
    const int32_t *column_sums;
    const float *biases; /* may be NULL */
    const quant_grid *grids;
    bool by_row; /* otherwise all rows share the first grid */
    int32_t offset;
    float low, high;
} quant_to_float;

/* A sum or a product of 8-bit tensors. The scales are relative to the output's, and at most 256; in
 * a product both are that of the product. */
typedef struct quant_arithmetic {
    quant_format first, second, output;
    bool multiplies;
} quant_arithmetic;

/* `rows` by `columns` pixels, each with `channels` values in a row. Strides are in bytes. */
typedef struct quant_window {
    const int8_t *first;
    size_t rows, columns, channels;
    size_t row_stride, column_stride;
} quant_window;

typedef enum quant_operation {
    QUANT_ADD,
    QUANT_MULTIPLY,
    QUANT_DIVIDE,
    QUANT_SQUARED_DIFFERENCE,
    QUANT_MAXIMUM,
    QUANT_MINIMUM,
    QUANT_PRELU,
} quant_operation;

enum { QUANT_WORD_COLUMNS = 32, QUANT_NIBBLE_GROUP = 64 };

typedef struct quant_value_kernels {
    /* Scales sums to 8-bit results. */
    void (*requantize)(const quant_block *block, const quant_format *format);
    /* Takes the first lane of each vector of `amounts` away from all the sums of a row. */
    void (*lower_rows)(int32_t *sums, size_t rows, size_t stride, const int32_t *amounts);
    /* 16-bit results need more than int32: sums are added to totals, and those are scaled. */
    void (*add_to_totals)(double *totals, const int32_t *sums, size_t count);
    /* A row, whose values are `step` apart, times a panel of QUANT_WORD_COLUMNS columns. */
    void (*multiply_words)(double *totals, const int16_t *row, size_t step, const double *panel,
                           size_t depth);
    void (*requantize_totals)(const quant_block *block, const double *totals, const double *biases,
                              const quant_format *format);
    void (*sums_to_floats)(const quant_block *block, const quant_to_float *how);
    void (*quantize)(void *to, const float *from, size_t count, const quant_format *format);
    void (*dequantize)(float *to, const void *from, size_t count, const quant_format *format);
    void (*add_or_multiply)(int8_t *to, const int8_t *first, const int8_t *second, size_t count,
                            const quant_arithmetic *arithmetic);
    /* In place in `first`. Both arrays are readable and writable in whole vectors. */
    void (*combine)(float *first, const float *second, size_t count, quant_operation operation);
    /* Each channel's sum plus `start`, written in whole vectors. */
    void (*sum_window)(int32_t *sums, const quant_window *window, const quant_format *format,
                       int32_t start);
    /* Uses up the sums, which are readable in whole vectors. */
    void (*scale_sums)(void *to, int32_t *sums, size_t count, float scale,
                       const quant_format *format);
    /* Each channel's greatest 8-bit value, clamped. With `invert` -1 instead of 0, its least. */
    void (*max_window)(int8_t *to, const quant_window *window, const quant_format *format,
                       int32_t invert);
    /* The sum of each of `rows` rows of 8-bit values plus `start`. A row has under 2^16 values. */
    void (*sum_rows)(int32_t *sums, const int8_t *from, size_t rows, size_t length,
                     const quant_format *format, int32_t start);
    /* Each row's greatest or least 8-bit value, as for max_window. */
    void (*max_rows)(int8_t *to, const int8_t *from, size_t rows, size_t length,
                     const quant_format *format, int32_t invert);
    /* Makes `count` pixels, each from two of those at `from`. */
    void (*blend)(const cpu_blend *blends, size_t count, size_t channels, float *to,
                  const float *from);
    void (*look_up)(int8_t *to, const int8_t *from, size_t count, const int8_t table[256]);
    /* An LSTM's parts, in whole vectors. The logistic function or tanh, of values within a limit.
     */
    void (*squash)(float *to, const float *from, size_t count, float limit, bool is_tanh);
    /* cell = kept * cell + taken * fresh, within a limit. Without `taken`, it is 1 - kept. */
    void (*blend_cell)(float *cell, const float *kept, const float *taken, const float *fresh,
                       size_t count, float limit);
    /* For each QUANT_NIBBLE_GROUP of `count` bytes, gives their low halves and then their high
     * halves. Each holds 8 more than its value. */
    void (*expand_nibbles)(int8_t *to, const uint8_t *from, size_t count);
} quant_value_kernels;

#endif
