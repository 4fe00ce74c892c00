/* Both kinds of kernel here take one vector of channels at a time. They load an input pixel once,
 * add it into every sum that it belongs to, and skip it if it lies in the padding. The general kind
 * works on tiles of a few neighbouring pixels. */
#include "common/simd/simd.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/depthwise_neon.h"

enum { TILE = 8, WIDEST_FILTER = 5, RUN = 3 };

SIMD_INLINE vec load(bool partial, const float *from, size_t lanes) {
    return partial ? vec_load_partial(from, lanes) : vec_load(from);
}

SIMD_INLINE void store(bool partial, float *to, vec v, size_t lanes) {
    if (partial)
        vec_store_partial(to, v, lanes);
    else
        vec_store(to, v);
}

/* Bit i is set if first + i * step is a column of the input, for i below `count`. */
static inline uint32_t columns_inside(ptrdiff_t first, size_t step, size_t count, size_t width) {
    if (step == 1) {
        ptrdiff_t end = (ptrdiff_t)width - first;
        if (end <= 0 || -first >= (ptrdiff_t)count)
            return 0;
        return ((1U << cpu_min((size_t)end, count)) - 1) & ~0U << (first < 0 ? -first : 0);
    }
    if (first >= 0 && (size_t)first + (count - 1) * step < width)
        return (1U << count) - 1;
    uint32_t inside = 0;
    for (size_t i = 0; i < count; i++)
        inside |= (uint32_t)((size_t)first + i * step < width) << i;
    return inside;
}

/* Adds `taps` neighbouring taps of one filter row. The address of a pixel in the padding is only
 * ever an integer. */
SIMD_INLINE void add_taps(int taps, int stride, bool partial, size_t lanes, uintptr_t pixel,
                          size_t pixel_bytes, uint32_t inside, const float *filter,
                          size_t filter_step, vec sums[TILE]) {
    vec weights[CPU_WIDEST_SQUARE];
    SIMD_UNROLL
    for (int tap = 0; tap < taps; tap++)
        weights[tap] = load(partial, filter + (size_t)tap * filter_step, lanes);
    SIMD_UNROLL
    for (int i = 0; i < (TILE - 1) * stride + taps; i++, pixel += pixel_bytes) {
        if (__builtin_expect(!(inside & 1U << i), 0))
            continue;
        vec x = load(partial, (const float *)pixel, lanes); // NOLINT(performance-no-int-to-ptr)
        SIMD_KEEP_IN_REGISTER(x);
        SIMD_UNROLL
        for (int tap = 0; tap < taps; tap++)
            if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < TILE)
                sums[(i - tap) / stride] = vec_fma(x, weights[tap], sums[(i - tap) / stride]);
    }
}

/* No taps stands for any filter. */
SIMD_INLINE void convolve_tile(int taps, int stride, bool partial, const cpu_depthwise_strip *s,
                               size_t line, size_t x, uint32_t inside, size_t channel) {
    const cpu_axis *across = &s->across;
    const size_t lanes = cpu_min(s->channels - channel, VEC_LANES);
    const size_t pixels = cpu_min(TILE, across->output - x);
    const size_t pixel_bytes = s->input_step * sizeof(float), filter_step = s->filter_step;
    const ptrdiff_t first = (ptrdiff_t)(x * across->stride - across->before);
    const size_t offset = (size_t)first * pixel_bytes + channel * sizeof(float);
    vec sums[TILE], bias = s->bias ? load(partial, s->bias + channel, lanes) : vec_zero();
    SIMD_UNROLL
    for (int i = 0; i < TILE; i++)
        sums[i] = bias;
    const float *filter = s->filter + channel;
    const float *const *row = s->rows + line * s->filter_rows, *const *end = row + s->filter_rows;
    for (; row < end; row++, filter += across->taps * filter_step) {
        if (!*row)
            continue;
        uintptr_t pixel = (uintptr_t)*row + offset;
        SIMD_KEEP_SCALAR(inside);
        if (taps)
            add_taps(taps, stride, partial, lanes, pixel, pixel_bytes, inside, filter, filter_step,
                     sums);
        size_t tap = 0;
        /* Taps that are neighbours share their loads, a few at a time. */
        if (!taps && !partial && across->stride * across->dilation == 1)
            for (; tap + RUN <= across->taps; tap += RUN)
                add_taps(RUN, 1, false, lanes, pixel + tap * pixel_bytes, pixel_bytes,
                         columns_inside(first + (ptrdiff_t)tap, 1, pixels + RUN - 1, across->input),
                         filter + tap * filter_step, filter_step, sums);
        for (; !taps && tap < across->taps; tap++) {
            size_t shift = tap * across->dilation;
            add_taps(
                1, 1, partial, lanes, pixel + shift * pixel_bytes, across->stride * pixel_bytes,
                columns_inside(first + (ptrdiff_t)shift, across->stride, pixels, across->input),
                filter + tap * filter_step, 0, sums);
        }
    }
    const vec low = vec_splat(s->low), high = vec_splat(s->high);
    const size_t output_step = s->output_step;
    float *to = s->output + line * s->output_line_step + x * output_step + channel;
    SIMD_UNROLL
    for (size_t i = 0; i < TILE; i++, to += output_step) {
        if (i >= pixels)
            break;
        store(partial, to, vec_clamp(sums[i], low, high), lanes);
    }
}

/* Without partial vectors, the last one overlaps the one before it. */
SIMD_INLINE size_t vector_start(bool partial, size_t channel, size_t channels) {
    return partial ? channel : cpu_min(channel, channels - VEC_LANES);
}

SIMD_INLINE void convolve_tiles(int taps, int stride, bool partial, const cpu_depthwise_strip *s) {
    for (size_t x = 0; x < s->across.output; x += TILE) {
        if (taps == 0 && ferry_cancel_flag_is_set(s->cancel))
            return;
        size_t span = (cpu_min(TILE, s->across.output - x) - 1) * (size_t)stride + (size_t)taps;
        uint32_t inside = columns_inside((ptrdiff_t)(x * (size_t)stride - s->across.before), 1,
                                         span, s->across.input);
        for (size_t channel = 0; channel < s->channels; channel += VEC_LANES)
            for (size_t line = 0; line < s->lines; line++)
                convolve_tile(taps, stride, partial, s, line, x, inside,
                              vector_start(partial, channel, s->channels));
    }
}

static void convolve_any(const cpu_depthwise_strip *strip) {
    if (strip->channels < VEC_LANES)
        convolve_tiles(0, 0, true, strip);
    else
        convolve_tiles(0, 0, false, strip);
}

#if VEC_REGISTERS == 32

/* With registers enough, a column of all the strip's lines slides from left to right, carrying the
 * sums of the outputs that it has begun. */
enum {
    LINES = CPU_DEPTHWISE_LINES,
    SUMS = WIDEST_FILTER * LINES,
    MOST_ROWS = 2 * (LINES - 1) + WIDEST_FILTER
};

/* Arm has scalar registers enough for the rows, and no instruction that reads memory in passing. */
#define HOLDS_ROWS (VEC_LANES == 4)

/* A row in the padding is one vector of zeros, and its mask keeps every offset from moving it. */
typedef struct row_source {
    const char *start;
    size_t mask;
} row_source;

SIMD_INLINE void add_column(int side, int stride, int lines, int phase, const row_source *rows,
                            size_t offset, size_t lanes, const float *filter, vec sums[SUMS]) {
    vec column[MOST_ROWS];
    if (!HOLDS_ROWS)
        SIMD_KEEP_SCALAR(rows);
    SIMD_UNROLL
    for (int r = 0; r < (lines - 1) * stride + side; r++) {
        column[r] =
            load(VEC_FREE_MASKS, (const float *)(rows[r].start + (offset & rows[r].mask)), lanes);
        SIMD_KEEP_IN_REGISTER(column[r]);
    }
    SIMD_UNROLL
    for (int y = 0; y < side; y++) {
        SIMD_UNROLL
        for (int x = 0; x < WIDEST_FILTER; x++) {
            if (x >= side || x % stride != phase)
                continue;
            vec weight = vec_load(filter + (size_t)(y * side + x) * VEC_LANES);
            SIMD_KEEP_IN_REGISTER(weight);
            SIMD_UNROLL
            for (int line = 0; line < LINES; line++) {
                vec *sum = &sums[x / stride * LINES + line];
                if (line < lines)
                    *sum = stride == 1 ? vec_fma_in_order(column[line + y], weight, *sum)
                                       : vec_fma(column[line * stride + y], weight, *sum);
            }
        }
    }
}

SIMD_INLINE void slide_vector(int side, int stride, int lines, const cpu_depthwise_strip *s,
                              const row_source *rows, size_t channel) {
    const int begun = (side + stride - 1) / stride;
    const size_t lanes = cpu_min(s->channels - channel, VEC_LANES);
    /* Side by side, the weights are all reached from one register. */
    vec filter[WIDEST_FILTER * WIDEST_FILTER], sums[SUMS];
    const float *tap = s->filter + channel;
    SIMD_UNROLL
    for (int i = 0; i < side * side; i++, tap += s->filter_step) {
        SIMD_KEEP_SCALAR(tap);
        filter[i] = vec_load(tap);
    }
    const vec bias = s->bias ? load(VEC_FREE_MASKS, s->bias + channel, lanes) : vec_zero();
    SIMD_UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = bias;
    const size_t step = s->input_step * sizeof(float), limit = s->across.input * step;
    size_t offset = channel * sizeof(float) - s->across.before * step;
    float *to = s->output + channel;
    for (ptrdiff_t x = 1 - begun; x < (ptrdiff_t)s->across.output; x++) {
        const float *weights = (const float *)filter;
        if (side > 3)
            SIMD_KEEP_SCALAR(weights);
        SIMD_UNROLL
        for (int phase = 0; phase < 2; phase++) {
            if (phase < stride && __builtin_expect(offset < limit, 1))
                add_column(side, stride, lines, phase, rows, offset, lanes, weights, sums);
            offset += phase < stride ? step : 0;
        }
        if (__builtin_expect(x >= 0, 1)) {
            const vec low = vec_splat(s->low), high = vec_splat(s->high);
            const size_t output_step = s->output_step, line_step = s->output_line_step;
            SIMD_UNROLL
            for (int line = 0; line < LINES; line++)
                if (line < lines)
                    store(VEC_FREE_MASKS, to + (size_t)line * line_step,
                          vec_clamp(sums[(begun - 1) * LINES + line], low, high), lanes);
            to += output_step;
        }
        SIMD_UNROLL
        for (int i = SUMS - 1; i >= 0; i--)
            sums[i] = i < LINES ? bias : sums[i - LINES];
    }
}

SIMD_INLINE void slide(int side, int stride, int lines, const cpu_depthwise_strip *s) {
    static const vec zeros;
    row_source rows[MOST_ROWS];
    for (int r = 0; r < (lines - 1) * stride + side; r++) {
        int line = r / stride < lines ? r / stride : lines - 1;
        const float *row = s->rows[line * side + r - line * stride];
        rows[r] =
            row ? (row_source){(const char *)row, SIZE_MAX} : (row_source){(const char *)&zeros, 0};
    }
    for (size_t channel = 0; channel < s->channels; channel += VEC_LANES)
        slide_vector(side, stride, lines, s, rows,
                     vector_start(VEC_FREE_MASKS, channel, s->channels));
}

SIMD_INLINE void convolve_square(int side, int stride, const cpu_depthwise_strip *strip) {
#ifdef DEPTHWISE_GLIDES
    if (side == 3) {
        can_glide(stride, strip) ? glide_strip(stride, strip) : convolve_any(strip);
        return;
    }
#endif
    if (!VEC_FREE_MASKS && strip->channels < VEC_LANES)
        convolve_any(strip);
    else if (strip->lines == 4)
        slide(side, stride, 4, strip);
    else if (strip->lines == 3)
        slide(side, stride, 3, strip);
    else if (strip->lines == 2)
        slide(side, stride, 2, strip);
    else
        slide(side, stride, 1, strip);
}

#else

SIMD_INLINE void convolve_square(int side, int stride, const cpu_depthwise_strip *strip) {
    if (strip->channels < VEC_LANES)
        convolve_any(strip);
    else
        convolve_tiles(side, stride, false, strip);
}

#endif

#define DEFINE_SQUARE(side, stride)                                                                \
    static void convolve_##side##_by_##stride(const cpu_depthwise_strip *strip) {                  \
        convolve_square(side, stride, strip);                                                      \
    }
DEFINE_SQUARE(3, 1)
DEFINE_SQUARE(3, 2)
DEFINE_SQUARE(5, 1)
DEFINE_SQUARE(5, 2)

static void convolve_7_by_1(const cpu_depthwise_strip *strip) {
    if (strip->channels < VEC_LANES)
        convolve_any(strip);
    else
        convolve_tiles(7, 1, false, strip);
}

CPU_TABLE(cpu_depthwise_kernels) = {
    .any = convolve_any,
    .square = {{convolve_3_by_1, convolve_3_by_2}, {convolve_5_by_1, convolve_5_by_2}},
    .seven = convolve_7_by_1,
};
