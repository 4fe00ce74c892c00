#include "common/simd/simd.h"
#include "common/targets.h"
#include "cpu/interface/winograd.h"

#include <math.h>

enum { MOST_OUTPUTS = 4, MOST_INPUTS = 6 };

static float magnitude(const float *values, size_t count) {
    ivec largest = {0};
    for (size_t i = 0; i < count; i += VEC_LANES)
        largest = ivec_max(largest, vec_bits(vec_abs(vec_load_up_to(values + i, count - i))));
    return vec_largest(vec_from_bits(ivec_min(largest, vec_bits(vec_splat(INFINITY)))));
}

static float larger(float a, float b) {
    return a > b ? a : b;
}

/* With tiles of 2, each sum that reaches an output holds only inputs of its window. Those are
 * inexact only by values that are not finite, or that overflow in a transform. */
static __attribute__((noinline)) cpu_tile_outliers find_outliers(size_t side,
                                                                 const cpu_tile_source *tile) {
    const float huge = 1e30F;
    cpu_tile_outliers outliers = {0};
    float sizes[MOST_INPUTS][MOST_INPUTS] = {{0}}, largest = 0;
    for (size_t y = 0; y < side + 2; y++) {
        for (size_t x = 0; x < side + 2; x++) {
            const float *pixel = cpu_tile_pixel(tile, y, x);
            sizes[y][x] = pixel ? magnitude(pixel, tile->channels) : 0;
            largest = larger(largest, sizes[y][x]);
            outliers.filled |= (uint64_t)(sizes[y][x] > 0) << (y * (side + 2) + x);
        }
    }
    uint64_t in_scale = 0;
    for (size_t y = 0; y < side + 2; y++)
        for (size_t x = 0; x < side + 2; x++)
            in_scale |= (uint64_t)(side == 2 || sizes[y][x] * CPU_OUT_OF_SCALE >= largest)
                        << (y * (side + 2) + x);
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++)
            outliers.inexact |=
                (uint64_t)(largest > huge || !(in_scale & cpu_tile_window(side, y, x)))
                << (y * side + x);
    return outliers;
}

/* The sum of the squares of a few points: a column of them, and the ends of a line. Every input but
 * the corners, which reach only their own outputs, goes into one, and equal markers cannot cancel
 * in all. */
SIMD_INLINE vec point_energy(size_t m, size_t channels, const float *points, size_t point_step) {
    const size_t n = m + 2;
    vec sums[2] = {0};
    for (const float *at = points; at < points + channels; at += VEC_LANES) {
        SIMD_UNROLL
        for (size_t i = 0; i < n + 2; i++) {
            vec point = vec_load(at + (i < n ? n + i : i == n ? 1 : (n - 1) * n + 1) * point_step);
            sums[i % 2] = vec_fma(point, point, sums[i % 2]);
        }
    }
    return sums[0] + sums[1];
}

/* A window that holds a place in the padding also holds the nearest one in the image, or none. */
SIMD_INLINE size_t nearest_inside(size_t place, size_t length) {
    if (__builtin_expect(place < length, 1))
        return place;
    return (ptrdiff_t)place < 0 ? 0 : length - 1;
}

/* Each window of a tile of 4 holds one of the four squares of `reach` pixels that meet at its
 * middle. Whether the squares of the values in each of those add up to at least the lanes of
 * `least`. */
SIMD_INLINE bool windows_reach(size_t reach, const cpu_tile_source *t, vec least) {
    const float *lines[4];
    size_t columns[4];
    SIMD_UNROLL
    for (size_t i = 0; i < 2 * reach; i++) {
        lines[i] =
            t->image + nearest_inside(t->top + 3 - reach + i, t->height) * t->width * t->channels;
        columns[i] = nearest_inside(t->left + 3 - reach + i, t->width) * t->channels;
    }
    vec sums[4] = {-least, -least, -least, -least};
    for (size_t channel = 0; channel < t->channels; channel += VEC_LANES) {
        SIMD_UNROLL
        for (size_t i = 0; i < 4 * reach * reach; i++) {
            size_t y = i / (2 * reach), x = i % (2 * reach), square = y / reach * 2 + x / reach;
            const float *from = lines[y] + columns[x] + channel;
            vec value = VEC_FREE_MASKS
                            ? vec_load_partial(from, cpu_min(t->channels - channel, VEC_LANES))
                            : vec_load(from);
            sums[square] = vec_fma(value, value, sums[square]);
        }
    }
    return vec_sums_reach_zero(sums);
}

/* Apart from the common case, so that it saves no registers for this one. */
static __attribute__((noinline)) cpu_tile_outliers look_wider(const cpu_tile_source *tile,
                                                              vec least) {
    return windows_reach(2, tile, least * 4) ? (cpu_tile_outliers){0} : find_outliers(4, tile);
}

/* The rounding that reaches an output is in proportion to the points, so a tile whose points are
 * about as large as each of its windows would make them needs no closer look. */
static cpu_tile_outliers inspect(size_t side, const cpu_tile_source *tile, const float *points,
                                 size_t point_step) {
    /* Of the points of an even tile, over that of one pixel; and how much more is let pass. */
    const float usual_energy = 8700, slack = 8 * 8;
    if (side == 2)
        return isfinite(vec_sum(point_energy(2, tile->channels, points, point_step)))
                   ? (cpu_tile_outliers){0}
                   : find_outliers(2, tile);
    vec least = point_energy(4, tile->channels, points, point_step) * (1 / usual_energy / slack);
    return windows_reach(1, tile, least) ? (cpu_tile_outliers){0} : look_wider(tile, least);
}

/* Along one axis, a tap is scale * (one point - share * another), which undoes filter_points(). */
typedef struct tap_recipe {
    size_t first, second;
    float share, scale;
} tap_recipe;

static tap_recipe recipe_of(size_t side, size_t tap) {
    if (tap == 1)
        return (tap_recipe){1, 2, 1, side == 2 ? 1 : -3};
    size_t point = tap == 0 ? 0 : side + 1;
    return (tap_recipe){point, point, 0, tap == 0 && side == 4 ? 4 : 1};
}

/* Adds one tap's products to the inexact pixels of a line. */
static void add_tap(const cpu_inexact_tile *t, size_t line, size_t tap, size_t column,
                    vec sums[MOST_OUTPUTS]) {
    const size_t n = t->side + 2, y = line + tap / 3, shift = tap % 3;
    const uint64_t wanted = t->outliers.inexact >> line * t->side &
                            t->outliers.filled >> (y * n + shift) & ((1U << t->side) - 1);
    if (!wanted)
        return;
    const float *pixels[MOST_OUTPUTS];
    for (size_t x = 0; x < MOST_OUTPUTS; x++)
        pixels[x] = cpu_tile_pixel(
            &t->source, y, shift + (wanted >> x & 1U ? x : (size_t)__builtin_ctzll(wanted)));
    const tap_recipe down =
        t->has_taps ? (tap_recipe){tap, tap, 0, 1} : recipe_of(t->side, tap / 3);
    const tap_recipe across = t->has_taps ? (tap_recipe){0, 0, 0, 1} : recipe_of(t->side, shift);
    const float *near = t->weights + column + across.first * n * t->weight_plane;
    const float *far = t->weights + column + across.second * n * t->weight_plane;
    const size_t first = down.first * t->weight_plane, second = down.second * t->weight_plane;
    vec products[MOST_OUTPUTS] = {0};
    for (size_t k = 0; k < t->source.channels; k++, near += t->weight_row, far += t->weight_row) {
        vec weight = vec_load(near + first) - vec_load(near + second) * down.share -
                     (vec_load(far + first) - vec_load(far + second) * down.share) * across.share;
        SIMD_UNROLL
        for (size_t x = 0; x < MOST_OUTPUTS; x++)
            products[x] = vec_fma(vec_splat(pixels[x][k]), weight, products[x]);
    }
    for (size_t x = 0; x < t->side; x++)
        if (wanted >> x & 1U)
            sums[x] += products[x] * (down.scale * across.scale);
}

/* The addend may be the output itself, so each pixel is stored only once. */
static void recompute(const cpu_inexact_tile *tile, const float *points, size_t point_step,
                      const cpu_sink *sink, size_t width, size_t lines, size_t pixels) {
    for (size_t column = 0; column < sink->columns; column += VEC_LANES) {
        const size_t lanes = cpu_min(sink->columns - column, VEC_LANES);
        vec sums[MOST_OUTPUTS][MOST_OUTPUTS] = {0};
        cpu_sink held = cpu_sink_rows((float *)sums, VEC_LANES, VEC_LANES);
        tile->transforms->output(points + column, point_step, &held, MOST_OUTPUTS, lines, pixels);
        vec bias = sink->bias ? vec_load_up_to(sink->bias + column, lanes) : vec_zero();
        for (size_t y = 0; y < lines; y++) {
            for (size_t x = 0; x < pixels; x++)
                if (tile->outliers.inexact >> (y * tile->side + x) & 1U)
                    sums[y][x] = vec_zero();
            for (size_t tap = 0; tap < 9; tap++)
                add_tap(tile, y, tap, column, sums[y]);
            for (size_t x = 0, at = y * width; x < pixels; x++, at++) {
                vec sum = sums[y][x] + bias;
                if (sink->addend)
                    sum += vec_load_up_to(sink->addend + at * sink->addend_step + column, lanes);
                vec_store_up_to(sink->data + at * sink->row_step + column,
                                vec_clamp(sum, vec_splat(sink->low), vec_splat(sink->high)), lanes);
            }
        }
    }
}

CPU_TABLE(cpu_outlier_kernels) = {inspect, recompute, magnitude};
