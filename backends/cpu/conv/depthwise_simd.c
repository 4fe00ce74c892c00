/* A tile is a few pixels of one vector of channels. Each input pixel is loaded once and goes into
 * every sum that it belongs to; one that lies in the padding is skipped. */
#include "cpu/conv/depthwise.h"
#include "cpu/simd/simd.h"

enum { TILE = 8, WIDEST_FILTER = 5 };

SIMD_INLINE vec load(bool partial, const float *from, size_t lanes) {
    return partial ? vec_load_partial(from, lanes) : vec_load(from);
}

/* Bit i is set if first + i * step is a column of the input, for i below `count`. */
static inline uint32_t columns_inside(ptrdiff_t first, size_t step, size_t count, size_t width) {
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
    vec weights[WIDEST_FILTER];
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
SIMD_INLINE void convolve_tile(int taps, int stride, bool partial, const cpu_depthwise_line *line,
                               size_t x, size_t pixels, uint32_t inside, size_t channel) {
    const size_t lanes = cpu_min(line->channels - channel, VEC_LANES);
    const size_t pixel_bytes = line->input_step * sizeof(float), filter_step = line->filter_step;
    const ptrdiff_t first = (ptrdiff_t)(x * line->stride - line->padding);
    const size_t offset = (size_t)first * pixel_bytes + channel * sizeof(float);
    vec sums[TILE], bias = line->bias ? load(partial, line->bias + channel, lanes) : vec_zero();
    SIMD_UNROLL
    for (int i = 0; i < TILE; i++)
        sums[i] = bias;
    const float *filter = line->filter + channel;
    for (size_t row = 0; row < line->row_count; row++) {
        uintptr_t pixel = (uintptr_t)line->rows[row] + offset;
        if (taps) {
            SIMD_KEEP_SCALAR(inside);
            add_taps(taps, stride, partial, lanes, pixel, pixel_bytes, inside, filter, filter_step,
                     sums);
            filter += (size_t)taps * filter_step;
            continue;
        }
        for (size_t tap = 0; tap < line->filter_width; tap++, filter += filter_step) {
            size_t shift = tap * line->dilation;
            add_taps(
                1, 1, partial, lanes, pixel + shift * pixel_bytes, line->stride * pixel_bytes,
                columns_inside(first + (ptrdiff_t)shift, line->stride, pixels, line->input_width),
                filter, 0, sums);
        }
    }
    const vec low = vec_splat(line->low), high = vec_splat(line->high);
    const size_t output_step = line->output_step;
    float *to = line->output + x * output_step + channel;
    SIMD_UNROLL
    for (size_t i = 0; i < TILE; i++, to += output_step) {
        if (i >= pixels)
            break;
        if (partial)
            vec_store_partial(to, vec_clamp(sums[i], low, high), lanes);
        else
            vec_store(to, vec_clamp(sums[i], low, high));
    }
}

SIMD_INLINE void convolve(int taps, int stride, bool partial, const cpu_depthwise_line *line) {
    for (size_t x = 0; x < line->output_width; x += TILE) {
        size_t pixels = cpu_min(TILE, line->output_width - x);
        uint32_t inside = 0;
        if (taps) {
            ptrdiff_t first = (ptrdiff_t)(x * (size_t)stride - line->padding);
            ptrdiff_t span = (ptrdiff_t)(pixels - 1) * stride + taps;
            ptrdiff_t end = (ptrdiff_t)line->input_width - first;
            if (end > 0 && -first < span)
                inside = ((1U << (end < span ? end : span)) - 1) & ~0U << (first < 0 ? -first : 0);
        }
        for (size_t channel = 0; channel < line->channels; channel += VEC_LANES) {
            /* Without masks, the last vector overlaps the one before it. */
            size_t start = partial ? channel : cpu_min(channel, line->channels - VEC_LANES);
            convolve_tile(taps, stride, partial, line, x, pixels, inside, start);
        }
    }
}

static void convolve_any(const cpu_depthwise_line *line) {
    if (VEC_FREE_MASKS || line->channels < VEC_LANES)
        convolve(0, 0, true, line);
    else
        convolve(0, 0, false, line);
}

#define DEFINE_SLIDING(taps, stride)                                                               \
    static void convolve_##taps##_by_##stride(const cpu_depthwise_line *line) {                    \
        if (VEC_FREE_MASKS || line->channels >= VEC_LANES)                                         \
            convolve(taps, stride, VEC_FREE_MASKS, line);                                          \
        else                                                                                       \
            convolve_any(line);                                                                    \
    }
DEFINE_SLIDING(3, 1)
DEFINE_SLIDING(3, 2)
DEFINE_SLIDING(5, 1)
DEFINE_SLIDING(5, 2)

CPU_TABLE(cpu_depthwise_kernels) = {
    .any = convolve_any,
    .sliding = {{convolve_3_by_1, convolve_3_by_2}, {convolve_5_by_1, convolve_5_by_2}},
};
