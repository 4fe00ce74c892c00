#include "train/kernels/winograd.h"

#include "common/simd/simd.h"

enum { MOST = 6 };

SIMD_INLINE void spread_line(int m, const vec y[MOST], vec p[MOST]) {
    p[0] = y[0];
    if (m == 2) {
        p[1] = y[0] + y[1], p[2] = y[0] - y[1], p[3] = -y[1];
        return;
    }
    vec even_1 = y[0] + y[2], odd_1 = y[1] + y[3];
    vec even_2 = vec_fma(vec_splat(4), y[2], y[0]), odd_2 = vec_fma(vec_splat(4), y[3], y[1]);
    p[1] = even_1 + odd_1;
    p[2] = even_1 - odd_1;
    p[3] = vec_fma(vec_splat(2), odd_2, even_2);
    p[4] = vec_fma(vec_splat(-2), odd_2, even_2);
    p[5] = y[3];
}

SIMD_INLINE void spread_tile(int m, bool whole, const train_tile *tile, float *points,
                             size_t point_step) {
    const train_tile t = *tile;
    for (size_t channel = 0; channel < t.channels; channel += VEC_LANES) {
        vec across[4][MOST], pixels[MOST], down[MOST];
        SIMD_UNROLL
        for (size_t y = 0; y < (size_t)m; y++) {
            SIMD_UNROLL
            for (size_t x = 0; x < (size_t)m; x++) {
                size_t at = y * t.line_step + x * t.pixel_step + channel;
                if (!whole &&
                    (y >= t.lines || x >= t.pixels || t.left_out >> (y * (size_t)m + x) & 1U))
                    pixels[x] = vec_zero();
                else if (VEC_FREE_MASKS)
                    pixels[x] =
                        vec_load_partial(t.corner + at, cpu_min(t.channels - channel, VEC_LANES));
                else
                    pixels[x] = vec_load(t.corner + at);
            }
            spread_line(m, pixels, across[y]);
        }
        float *to = points + channel;
        SIMD_UNROLL
        for (int x = 0; x < m + 2; x++) {
            SIMD_UNROLL
            for (int y = 0; y < m; y++)
                pixels[y] = across[y][x];
            spread_line(m, pixels, down);
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++, to += point_step) {
                SIMD_KEEP_SCALAR(to);
                vec_store(to, down[y]);
            }
        }
    }
}

SIMD_INLINE void collect_line(int m, const vec p[MOST], vec g[3]) {
    float scale = m == 2 ? 0.5F : -1.0F / 6;
    vec sum = (p[1] + p[2]) * scale;
    g[0] = p[0] * (m == 2 ? 1 : 0.25F) + sum;
    g[1] = (p[1] - p[2]) * scale;
    g[2] = p[m + 1] + sum;
    if (m == 4) {
        g[0] += (p[3] + p[4]) * (1.0F / 24);
        g[1] += (p[3] - p[4]) * (1.0F / 12);
        g[2] += (p[3] + p[4]) * (1.0F / 6);
    }
}

SIMD_INLINE void collect_taps(int m, const float *points, size_t point_step, size_t channels,
                              float *taps, size_t tap_step, bool accumulate) {
    for (size_t channel = 0; channel < channels; channel += VEC_LANES) {
        size_t lanes = VEC_FREE_MASKS ? channels - channel : VEC_LANES;
        vec down[MOST][3], p[MOST], across[3];
        const float *from = points + channel;
        SIMD_UNROLL
        for (int x = 0; x < m + 2; x++) {
            SIMD_UNROLL
            for (int y = 0; y < m + 2; y++, from += point_step) {
                SIMD_KEEP_SCALAR(from);
                p[y] = vec_load(from);
            }
            collect_line(m, p, down[x]);
        }
        SIMD_UNROLL
        for (size_t y = 0; y < 3; y++) {
            SIMD_UNROLL
            for (int x = 0; x < m + 2; x++)
                p[x] = down[x][y];
            collect_line(m, p, across);
            SIMD_UNROLL
            for (size_t x = 0; x < 3; x++) {
                float *to = taps + (8 - 3 * y - x) * tap_step + channel;
                vec_store_up_to(to, accumulate ? across[x] + vec_load_up_to(to, lanes) : across[x],
                                lanes);
            }
        }
    }
}

#define DEFINE_TRANSFORMS(m)                                                                       \
    static void spread_##m(const train_tile *tile, float *points, size_t point_step) {             \
        if (tile->lines == (m) && tile->pixels == (m) && !tile->left_out)                          \
            spread_tile(m, true, tile, points, point_step);                                        \
        else                                                                                       \
            spread_tile(m, false, tile, points, point_step);                                       \
    }                                                                                              \
    static void collect_##m(const float *points, size_t point_step, size_t channels, float *taps,  \
                            size_t tap_step, bool accumulate) {                                    \
        collect_taps(m, points, point_step, channels, taps, tap_step, accumulate);                 \
    }
DEFINE_TRANSFORMS(2)
DEFINE_TRANSFORMS(4)

CPU_TABLE(train_winograd_kernels) = {
    .by_2 = {spread_2, collect_2},
    .by_4 = {spread_4, collect_4},
};
