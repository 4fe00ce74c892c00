/* F(2, 3) interpolates at 0, 1, -1 and infinity; F(4, 3) also at 2 and -2. */
#include "common/simd/simd.h"
#include "common/targets.h"
#include "cpu/interface/winograd.h"

enum { MOST = 6 };

SIMD_INLINE vec scaled_plus(float scale, vec x, vec y) {
    return vec_fma(vec_splat(scale), x, y);
}

SIMD_INLINE void filter_points(int m, vec g0, vec g1, vec g2, vec p[MOST]) {
    vec ends = g0 + g2;
    p[0] = m == 2 ? g0 : g0 * 0.25F;
    p[1] = (ends + g1) * (m == 2 ? 0.5F : -1.0F / 6);
    p[2] = (ends - g1) * (m == 2 ? 0.5F : -1.0F / 6);
    if (m == 4) {
        vec even = scaled_plus(1.0F / 24, g0, g2 * (1.0F / 6));
        p[3] = scaled_plus(1.0F / 12, g1, even);
        p[4] = scaled_plus(-1.0F / 12, g1, even);
    }
    p[m + 1] = g2;
}

SIMD_INLINE void input_points(int m, const vec d[MOST], vec p[MOST]) {
    if (m == 2) {
        p[0] = d[0] - d[2], p[1] = d[1] + d[2], p[2] = d[2] - d[1], p[3] = d[1] - d[3];
        return;
    }
    vec even_1 = scaled_plus(-4, d[2], d[4]), odd_1 = scaled_plus(-4, d[1], d[3]);
    vec even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
    p[0] = scaled_plus(4, d[0] - d[2], even_2);
    p[1] = even_1 + odd_1;
    p[2] = even_1 - odd_1;
    p[3] = scaled_plus(2, odd_2, even_2);
    p[4] = scaled_plus(-2, odd_2, even_2);
    p[5] = scaled_plus(-4, odd_2, d[5] - d[3]);
}

SIMD_INLINE void output_pixels(int m, const vec p[MOST], vec y[MOST]) {
    vec sum_1 = p[1] + p[2], difference_1 = p[1] - p[2];
    if (m == 2) {
        y[0] = p[0] + sum_1, y[1] = difference_1 - p[3];
        return;
    }
    vec sum_2 = p[3] + p[4], difference_2 = p[3] - p[4];
    y[0] = p[0] + sum_1 + sum_2;
    y[1] = scaled_plus(2, difference_2, difference_1);
    y[2] = scaled_plus(4, sum_2, sum_1);
    y[3] = scaled_plus(8, difference_2, difference_1) + p[5];
}

SIMD_INLINE vec load(const float *from, size_t lanes) {
    return VEC_FREE_MASKS ? vec_load_partial(from, lanes) : vec_load(from);
}

SIMD_INLINE void store(float *to, vec v, size_t lanes) {
    if (VEC_FREE_MASKS)
        vec_store_partial(to, v, lanes);
    else
        vec_store(to, v);
}

SIMD_INLINE void transform_filter(int m, const float *taps, size_t plane, float *points,
                                  size_t point_step, size_t count) {
    for (const float *at = taps; at < taps + count; at += VEC_LANES, points += VEC_LANES) {
        vec across[3][MOST], down[MOST];
        SIMD_UNROLL
        for (size_t y = 0; y < 3; y++)
            filter_points(m, vec_load(at + 3 * y * plane), vec_load(at + (3 * y + 1) * plane),
                          vec_load(at + (3 * y + 2) * plane), across[y]);
        float *to = points;
        SIMD_UNROLL
        for (int x = 0; x < m + 2; x++) {
            filter_points(m, across[0][x], across[1][x], across[2][x], down);
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++, to += point_step) {
                SIMD_KEEP_SCALAR(to);
                vec_store(to, down[y]);
            }
        }
    }
}

/* Points go column by column. The address of a pixel in the padding is only ever an integer. */
SIMD_INLINE void transform_input(int m, bool inside, const cpu_tile_source *tile, float *points,
                                 size_t point_step) {
    const cpu_tile_source t = *tile;
    const size_t pixel_bytes = t.channels * sizeof(float), line_bytes = t.width * pixel_bytes;
    const uintptr_t corner = (uintptr_t)t.image + t.top * line_bytes + t.left * pixel_bytes;
    for (size_t channel = 0; channel < t.channels; channel += VEC_LANES) {
        size_t lanes = cpu_min(t.channels - channel, VEC_LANES);
        vec across[MOST][MOST], d[MOST], down[MOST];
        uintptr_t line = corner + channel * sizeof(float);
        size_t column_lanes[MOST];
        SIMD_UNROLL
        for (size_t x = 0; x < (size_t)m + 2; x++)
            column_lanes[x] = inside || t.left + x < t.width ? lanes : 0;
        SIMD_UNROLL
        for (int y = 0; y < m + 2; y++, line += line_bytes) {
            SIMD_KEEP_SCALAR(line);
            if (!inside && t.top + (size_t)y >= t.height) {
                SIMD_UNROLL
                for (int x = 0; x < m + 2; x++)
                    across[y][x] = vec_zero();
                continue;
            }
            SIMD_UNROLL
            for (int x = 0; x < m + 2; x++) {
                // NOLINTNEXTLINE(performance-no-int-to-ptr)
                const float *pixel = (const float *)(line + (size_t)x * pixel_bytes);
                d[x] = inside || VEC_FREE_MASKS || column_lanes[x] ? load(pixel, column_lanes[x])
                                                                   : vec_zero();
            }
            input_points(m, d, across[y]);
        }
        float *to = points + channel;
        SIMD_UNROLL
        for (int x = 0; x < m + 2; x++) {
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++)
                d[y] = across[y][x];
            input_points(m, d, down);
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++, to += point_step) {
                SIMD_KEEP_SCALAR(to);
                vec_store(to, down[y]);
            }
        }
    }
}

SIMD_INLINE void transform_output(int m, bool adds, const float *points, size_t point_step,
                                  const cpu_sink *sink, size_t width, size_t lines, size_t pixels) {
    const cpu_sink s = *sink;
    const vec low = vec_splat(s.low), high = vec_splat(s.high);
    for (size_t channel = 0; channel < s.columns; channel += VEC_LANES) {
        size_t lanes = cpu_min(s.columns - channel, VEC_LANES);
        vec down[MOST][MOST], p[MOST], result[MOST];
        const float *from = points + channel;
        SIMD_UNROLL
        for (int x = 0; x < m + 2; x++) {
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++, from += point_step) {
                SIMD_KEEP_SCALAR(from);
                p[y] = vec_load(from);
            }
            /* Point 1 goes into every pixel with a weight of one. */
            if (x == 1 && s.bias)
                p[1] += load(s.bias + channel, lanes);
            output_pixels(m, p, down[x]);
        }
        float *to = s.data + channel;
        const float *addend = adds ? s.addend + channel : NULL;
        SIMD_UNROLL
        for (size_t y = 0; y < (size_t)m; y++) {
            if (y >= lines)
                break;
            SIMD_UNROLL
            for (int x = 0; x < m + 2; x++)
                p[x] = down[x][y];
            output_pixels(m, p, result);
            SIMD_KEEP_SCALAR(to);
            SIMD_UNROLL
            for (size_t x = 0; x < (size_t)m; x++) {
                if (x >= pixels)
                    break;
                if (adds)
                    result[x] += load(addend + x * s.addend_step, lanes);
                store(to + x * s.row_step, vec_clamp(result[x], low, high), lanes);
            }
            to += width * s.row_step;
            addend = adds ? addend + width * s.addend_step : NULL;
        }
    }
}

#define DEFINE_TRANSFORMS(m)                                                                       \
    static void filter_##m(const float *taps, size_t tap_step, float *points, size_t point_step,   \
                           size_t count) {                                                         \
        transform_filter(m, taps, tap_step, points, point_step, count);                            \
    }                                                                                              \
    static void input_##m(const cpu_tile_source *t, float *points, size_t point_step) {            \
        if (t->top < t->height && t->top + (m) + 1 < t->height && t->left < t->width &&            \
            t->left + (m) + 1 < t->width)                                                          \
            transform_input(m, true, t, points, point_step);                                       \
        else                                                                                       \
            transform_input(m, false, t, points, point_step);                                      \
    }                                                                                              \
    static void output_##m(const float *points, size_t point_step, const cpu_sink *sink,           \
                           size_t width, size_t lines, size_t pixels) {                            \
        if (sink->addend)                                                                          \
            transform_output(m, true, points, point_step, sink, width, lines, pixels);             \
        else                                                                                       \
            transform_output(m, false, points, point_step, sink, width, lines, pixels);            \
    }
DEFINE_TRANSFORMS(2)
DEFINE_TRANSFORMS(4)

CPU_TABLE(cpu_winograd_kernels) = {
    .channel_multiple = VEC_FREE_MASKS ? 1 : VEC_LANES,
    .by_2 = {filter_2, input_2, output_2},
    .by_4 = {filter_4, input_4, output_4},
};
