/* Micro-kernels for the derivative of a large dynamic-range layer's input: dX = dY W, in integers.
 *
 * The sum runs over the channels, so each channel's scale goes into dY before that is rounded, by
 * groups. Blockwise weights have no such scale, and are restated as bytes with one for each
 * channel. The weights are staged a panel at a time, from where the file has them. */
#ifndef FERRY_CPU_QUANT_DERIVATIVE_H
#define FERRY_CPU_QUANT_DERIVATIVE_H

#include "cpu/quant/streamed.h"

enum { DERIVATIVE_CHANNELS = 256, DERIVATIVE_TILE_ROWS = 6 };

/* Adds the terms of up to DERIVATIVE_CHANNELS channels to some rows and columns of dX. */
typedef struct derivative_terms {
    streamed_strip weights;
    const float *scales; /* by channel, unless the weights are blockwise */
    size_t scale_step;
    const float *derivative; /* from the first of these channels */
    size_t derivative_step, rows;
    float *result;     /* from column 0 */
    cpu_range columns; /* at multiples of STREAMED_GROUP */
    bool accumulate;   /* or else these terms are the first */
} derivative_terms;

typedef struct quant_derivative_kernels {
    size_t (*scratch_bytes)(streamed_form form, size_t rows);
    /* The scratch memory is aligned to 64 bytes. */
    void (*add_terms)(const derivative_terms *terms, void *scratch);
} quant_derivative_kernels;

#endif
