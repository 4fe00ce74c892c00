/* The kernels of winograd.h. They interpolate at 0, 1, -1, 2, -2 and infinity, and leave the
 * filter's divisors to the output transform. All arithmetic is unsigned, as it may wrap. */
#ifndef FERRY_CPU_QUANT_WINOGRAD_KERNELS_H
#define FERRY_CPU_QUANT_WINOGRAD_KERNELS_H

#include "cpu/quant/simd/integer.h"
#include "cpu/quant/winograd.h"

/* NEON's are not written: it would want the pairs in another order. */
#if VEC_LANES < 8
#define WINOGRAD_KERNELS NULL
#else

typedef uint16_t wvec __attribute__((vector_size(sizeof(ivec))));

enum {
    WORD_LANES = 2 * VEC_LANES,
    PANEL_COLUMNS = QUANT_WINOGRAD_VECTORS * VEC_LANES,
    MOST_TILES = VEC_REGISTERS == 32 ? 8 : 6
};

SIMD_INLINE void filter_points(wvec g0, wvec g1, wvec g2, wvec p[6]) {
    wvec ends = g0 + g2, even = g0 + (g2 << 2), odd = g1 + g1;
    p[0] = g0, p[1] = ends + g1, p[2] = ends - g1, p[3] = even + odd, p[4] = even - odd, p[5] = g2;
}

SIMD_INLINE int16_t *store_points(const wvec p[6], int16_t *to, size_t step) {
    SIMD_UNROLL
    for (int i = 0; i < 6; i++, to += step) {
        SIMD_KEEP_SCALAR(to);
        bytes_store(to, (ivec)p[i], VEC_BYTES);
    }
    return to;
}

static void transform_filter(const int8_t *taps, size_t depth, int16_t *points, size_t point_step) {
    for (size_t k = 0; k < depth; k += 2, taps += 9 * 2 * PANEL_COLUMNS) {
        for (size_t v = 0; v < QUANT_WINOGRAD_VECTORS; v++, points += WORD_LANES) {
            wvec g[9], across[3][6], down[6];
            SIMD_UNROLL
            for (size_t tap = 0; tap < 9; tap++)
                g[tap] = (wvec)bytes_to_words(taps + tap * 2 * PANEL_COLUMNS + v * WORD_LANES);
            SIMD_UNROLL
            for (size_t y = 0; y < 3; y++)
                filter_points(g[3 * y], g[3 * y + 1], g[3 * y + 2], across[y]);
            int16_t *to = points;
            SIMD_UNROLL
            for (int x = 0; x < 6; x++) {
                filter_points(across[0][x], across[1][x], across[2][x], down);
                to = store_points(down, to, point_step);
            }
        }
    }
}

SIMD_INLINE void input_points(const wvec d[6], wvec p[6]) {
    wvec even_1 = d[4] - (d[2] << 2), odd_1 = d[3] - (d[1] << 2);
    wvec even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
    p[0] = ((d[0] - d[2]) << 2) + even_2;
    p[1] = even_1 + odd_1;
    p[2] = even_1 - odd_1;
    p[3] = even_2 + odd_2 + odd_2;
    p[4] = even_2 - odd_2 - odd_2;
    p[5] = d[5] - d[3] - (odd_2 << 2);
}

static void transform_input(const int8_t *const *pixels, size_t first, size_t depth, int32_t flip,
                            int16_t *points, size_t point_step) {
    for (size_t k = 0; k < depth; k += WORD_LANES) {
        /* The last vector overlaps the one before it, so that no pixel is read past its end. */
        const size_t back = WORD_LANES - cpu_min(depth - k, WORD_LANES);
        wvec across[6][6], d[6], down[6];
        for (size_t y = 0; y < 6; y++) {
            SIMD_UNROLL
            for (size_t x = 0; x < 6; x++)
                d[x] = (wvec)(bytes_to_words(pixels[6 * y + x] + first + k - back) ^
                              words_splat(flip));
            input_points(d, across[y]);
        }
        int16_t *to = points + k - back;
        for (int x = 0; x < 6; x++) {
            SIMD_UNROLL
            for (int y = 0; y < 6; y++)
                d[y] = across[y][x];
            input_points(d, down);
            to = store_points(down, to, point_step);
        }
    }
}

SIMD_INLINE void multiply_point(int tiles, const int16_t *inputs, size_t tile_step,
                                const int16_t *weights, size_t depth, int32_t *products) {
    ivec sums[MOST_TILES][QUANT_WINOGRAD_VECTORS];
    SIMD_UNROLL
    for (int i = 0; i < tiles * QUANT_WINOGRAD_VECTORS; i++)
        sums[i / QUANT_WINOGRAD_VECTORS][i % QUANT_WINOGRAD_VECTORS] = (ivec){0};
    /* Two pointers and three distances reach eight tiles. */
    const int16_t *halves[2] = {inputs, inputs + 4 * tile_step}, *end = inputs + depth;
    do {
        ivec w[QUANT_WINOGRAD_VECTORS];
        SIMD_UNROLL
        for (int v = 0; v < QUANT_WINOGRAD_VECTORS; v++, weights += WORD_LANES) {
            w[v] = bytes_load(weights, VEC_BYTES);
            SIMD_KEEP_IN_REGISTER(w[v]);
        }
        SIMD_UNROLL
        for (int t = 0; t < tiles; t++) {
            int32_t pair;
            memcpy(&pair, halves[t / 4] + (size_t)(t % 4) * tile_step, sizeof pair);
            SIMD_UNROLL
            for (int v = 0; v < QUANT_WINOGRAD_VECTORS; v++) {
                sums[t][v] = dot_words(sums[t][v], ivec_splat(pair), w[v]);
                SIMD_KEEP_IN_REGISTER(sums[t][v]);
            }
        }
        halves[0] += 2, halves[1] += 2;
        SIMD_KEEP_SCALAR(halves[0]);
        SIMD_KEEP_SCALAR(halves[1]);
    } while (halves[0] != end);
    SIMD_UNROLL
    for (int t = 0; t < tiles; t++) {
        SIMD_UNROLL
        for (int v = 0; v < QUANT_WINOGRAD_VECTORS; v++)
            ivec_store(products + t * QUANT_POINTS * PANEL_COLUMNS + v * VEC_LANES, sums[t][v]);
    }
}

static void multiply_points(const int16_t *inputs, size_t tiles, size_t tile_step,
                            size_t input_step, const int16_t *weights, size_t weight_step,
                            size_t depth, int32_t *products) {
    for (size_t point = 0; point < QUANT_POINTS; point++) {
        SIMD_UNROLL
        for (int count = 4; count <= MOST_TILES; count++)
            if (cpu_max(tiles, 4) == (size_t)count)
                multiply_point(count, inputs, tile_step, weights, depth, products);
        inputs += input_step, weights += weight_step, products += PANEL_COLUMNS;
    }
}

/* 24 times the pixels. */
SIMD_INLINE void output_pixels(const uvec p[6], uvec y[4]) {
    uvec sum_1 = p[1] + p[2], difference_1 = p[1] - p[2];
    uvec sum_2 = p[3] + p[4], difference_2 = p[3] - p[4];
    y[0] = p[0] * 6 - (sum_1 << 2) + sum_2;
    y[1] = (difference_2 - difference_1 - difference_1) << 1;
    y[2] = (sum_2 - sum_1) << 2;
    y[3] = (difference_2 + difference_2 - difference_1 + p[5] * 6) << 2;
}

static void transform_output(const quant_tile_sums *tile) {
    const uint32_t ninth = 0x38E38E39; /* times 9, it wraps to 1 */
    const quant_tile_sums t = *tile;
    const quant_sink sink = t.sink ? *t.sink : (quant_sink){0};
    for (size_t first = 0; first < t.columns; first += VEC_LANES) {
        uvec down[6][4], p[6], line[4];
        SIMD_UNROLL
        for (size_t x = 0; x < 6; x++) {
            SIMD_UNROLL
            for (size_t y = 0; y < 6; y++)
                p[y] = (uvec)ivec_load(t.products + (6 * x + y) * PANEL_COLUMNS + first);
            output_pixels(p, down[x]);
        }
        for (size_t y = 0; y < t.lines; y++) {
            int32_t *kept = t.sums + 4 * y * PANEL_COLUMNS + first;
            vec steps[4];
            SIMD_UNROLL
            for (size_t x = 0; x < 6; x++)
                p[x] = down[x][y];
            output_pixels(p, line);
            SIMD_UNROLL
            for (size_t x = 0; x < 4; x++, kept += PANEL_COLUMNS) {
                ivec sum = ivec_add((ivec)(line[x] * ninth) >> 6,
                                    ivec_load(t.starts ? t.starts + first : kept));
                if (!t.sink)
                    ivec_store(kept, sum);
                steps[x] = t.sink ? vec_from_int(sum) * vec_load(sink.scales + first) : vec_zero();
            }
            if (!t.sink)
                continue;
            const ivec bytes = round_to_bytes(steps, &sink.rounding);
            int8_t *to = (int8_t *)sink.data + y * t.width * sink.stride + first;
            SIMD_UNROLL
            for (size_t x = 0; x < 4; x++)
                if (x < t.pixels)
                    piece_store(to + x * sink.stride, bytes, (int)x, t.columns - first);
        }
    }
}

static const quant_winograd_kernels winograd_kernels = {
    MOST_TILES, transform_filter, transform_input, multiply_points, transform_output};
#define WINOGRAD_KERNELS (&winograd_kernels)

#endif
#endif
