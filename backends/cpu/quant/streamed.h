/* Micro-kernels for large dynamic-range layers, which read int8 or int4 weights where the file has
 * them, row by row. Nothing is packed: the input is put in the weights' order instead.
 *
 * A few rows of input meet the weights as dot products. More are turned into panels with a row in
 * each lane, against which the weights are broadcast, from a tile that is staged in the cache. */
#ifndef FERRY_CPU_QUANT_STREAMED_H
#define FERRY_CPU_QUANT_STREAMED_H

#include "common/matrix.h"

enum {
    STREAMED_BLOCK = 32,   /* the fewest weights that share a scale */
    STREAMED_GROUP = 64,   /* the inputs that share one */
    STREAMED_CHUNK = 128,  /* where weights are int4, its even inputs come before its odd ones */
    STREAMED_STRIP = 48,   /* the most channels in one call */
    STREAMED_AHEAD = 6144, /* how many bytes of weights are prefetched before a row needs them */
};

/* What the rounded input depends on. */
typedef struct streamed_form {
    size_t depth; /* a multiple of STREAMED_GROUP */
    bool nibbles, blockwise;
} streamed_form;

/* Some rows of weights. Memory after them is prefetched, but not read. */
typedef struct streamed_strip {
    streamed_form form;
    size_t channels;
    const uint8_t *data;
    const void *block_scales;
    ferry_type scale_type; /* float32, float16 or bfloat16 */
    int block_shift;       /* a block has 2 to this power of weights, and at least STREAMED_BLOCK */
} streamed_strip;

static inline size_t streamed_scale_bytes(const streamed_strip *strip) {
    return strip->scale_type == FERRY_FLOAT32 ? 4 : 2;
}

/* Up to `most` channels of a whole layer, whose weights are at `data`. */
static inline streamed_strip streamed_channels(const streamed_strip *whole, const void *data,
                                               size_t first, size_t most) {
    streamed_strip strip = *whole;
    const size_t skipped = first * strip.form.depth;
    strip.channels = cpu_min(most, strip.channels - first);
    strip.data = (const uint8_t *)data + (skipped >> strip.form.nibbles);
    if (strip.form.blockwise)
        strip.block_scales = (const char *)strip.block_scales +
                             (skipped >> strip.block_shift) * streamed_scale_bytes(&strip);
    return strip;
}

/* sink = clamp((sums + shift * weight_sum) * scale + bias + addend), times what it held before if
 * `multiplies`. */
typedef struct streamed_result {
    cpu_sink sink;
    size_t rows;
    const float *scales;      /* by channel; NULL stands for ones */
    const float *shifts;      /* by row */
    const float *weight_sums; /* STREAMED_STRIP of them; NULL if every shift is 0 */
    bool multiplies;
} streamed_result;

typedef struct streamed_sizes {
    size_t row, listed_row, panel, scratch; /* in bytes, and multiples of 64 */
} streamed_sizes;

/* Buffers are aligned to 64 bytes. `sums` has STREAMED_STRIP floats for each row, or each lane. */
typedef struct quant_streamed_kernels {
    size_t lanes;
    size_t panel_unit; /* panels are multiplied in multiples of this */
    streamed_sizes (*sizes)(streamed_form form);
    /* A value becomes its byte times its group's scale, plus the shift that is returned. Without
     * `from`, all values are 1, so that products are the sums of the weights. */
    float (*round_row)(streamed_form form, const float *from, void *row);
    /* Puts a rounded row in the form that multiply_row() takes. */
    void (*list_row)(streamed_form form, const void *row, void *listed);
    void (*multiply_row)(const streamed_strip *strip, const void *listed, float *sums,
                         void *scratch);
    void (*store_row)(const float *sums, const streamed_result *result);
    /* Of up to `lanes` rounded rows, which lie one after another. */
    void (*make_panel)(streamed_form form, const void *rows, size_t count, void *panel);
    /* Meanwhile it prefetches what the result will need. */
    void (*multiply_panels)(const streamed_strip *strip, const void *panels, size_t count,
                            const streamed_result *result, float *sums, void *scratch);
    void (*store_panels)(const float *sums, const streamed_result *result);
} quant_streamed_kernels;

#endif
