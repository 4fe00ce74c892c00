#include "common/lookahead.h"
#include "common/simd/math.h"
#include "cpu/layers/attention_kernels.h"

/* Where masks are free, a branch would only cost. */
SIMD_INLINE vec load_lanes(const float *from, size_t lanes) {
    return VEC_FREE_MASKS ? vec_load_partial(from, lanes) : vec_load_up_to(from, lanes);
}

/* ---- Panels of queries ---- */

static void gather(float *panel, const float *const *rows, size_t columns, size_t length,
                   float factor, bool adds) {
    for (size_t column = 0; column < columns; column += VEC_LANES) {
        for (size_t at = 0; at < length; at += VEC_LANES) {
            vec square[VEC_LANES];
            const size_t lanes = cpu_min(length - at, VEC_LANES);
            float *to = panel + at * columns + column;
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                square[i] = load_lanes(rows[column + i] + at, lanes) * factor;
            vec_transpose(square);
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++, to += columns) {
                if (i >= lanes)
                    break;
                vec_store(to, adds ? square[i] + vec_load(to) : square[i]);
            }
        }
    }
}

static void scatter(float *const *rows, size_t count, const float *panel, size_t columns,
                    size_t length, const float *totals) {
    for (size_t column = 0; column < count; column += VEC_LANES) {
        vec factors = 1 / vec_load(totals + column);
        for (size_t at = 0; at < length; at += VEC_LANES) {
            vec square[VEC_LANES];
            const size_t lanes = cpu_min(length - at, VEC_LANES);
            const float *from = panel + at * columns + column;
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                square[i] = i < lanes ? vec_load(from + i * columns) * factors : vec_zero();
            vec_transpose(square);
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++) {
                if (column + i >= count)
                    break;
                if (VEC_FREE_MASKS)
                    vec_store_partial(rows[column + i] + at, square[i], lanes);
                else
                    vec_store_up_to(rows[column + i] + at, square[i], lanes);
            }
        }
    }
}

/* ---- Few queries ---- */

static float weigh_row(float *scores, size_t keys, float beta, float *largest) {
    const size_t whole = keys - keys % VEC_LANES;
    static const float places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vec rest =
        vec_select(vec_less(vec_load(places), vec_splat((float)(keys - whole))),
                   vec_load_partial(scores + whole, keys - whole), vec_splat(-INFINITY));
    vec most = vec_max(vec_splat(-FLT_MAX), rest);
    for (size_t key = 0; key < whole; key += VEC_LANES)
        most = vec_max(most, vec_load(scores + key));
    const float shift = *largest = vec_largest(most);
    beta *= LOG2_E;
    vec total = vec_exp2((rest - shift) * beta);
    vec_store_partial(scores + whole, total, keys - whole);
    for (size_t key = 0; key < whole; key += VEC_LANES) {
        vec weight = vec_exp2((vec_load(scores + key) - shift) * beta);
        vec_store(scores + key, weight);
        total += weight;
    }
    return vec_sum(total);
}

/* A tile has so many queries, and so many lines or vectors of one line. */
enum { MOST_QUERIES = VEC_REGISTERS == 32 ? 4 : 3, SIDE = 4, FETCH_BYTES = 4096 };

#if VEC_LANES == 16
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif VEC_LANES == 8
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#else
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#endif

SIMD_INLINE vec add_neighbours(vec a, vec b) {
    return __builtin_shufflevector(a, b, EVEN_LANES) + __builtin_shufflevector(a, b, ODD_LANES);
}

/* Leaves the sum of each vector's lanes in as many floats at the front. */
SIMD_INLINE void sum_each(vec *sums, const size_t count) {
    SIMD_UNROLL
    for (size_t joined = 1; joined < VEC_LANES; joined *= 2) {
        const size_t left = (count + joined - 1) / joined;
        SIMD_UNROLL
        for (size_t i = 0; i < count; i += 2)
            if (i < left)
                sums[i / 2] = add_neighbours(sums[i], sums[i + (i + 1 < left)]);
    }
}

SIMD_INLINE void add_dots(vec *sums, const float *const *from, const size_t queries,
                          const float *const lines[SIDE], size_t at, size_t lanes) {
    SIMD_UNROLL
    for (size_t i = 0; i < SIDE; i++) {
        vec part = vec_load_up_to(lines[i] + at, lanes);
        SIMD_UNROLL
        for (size_t q = 0; q < queries; q++)
            sums[q * SIDE + i] =
                vec_fma(part, vec_load_up_to(from[q] + at, lanes), sums[q * SIDE + i]);
    }
}

/* In bytes: to the same place in a line that is some way on, and in another tile. */
static inline size_t fetch_distance(cpu_lines m) {
    return cpu_max(FETCH_BYTES / sizeof(float) / m.length, SIDE) * m.step * sizeof(float);
}

SIMD_INLINE void dot_tile(float *const *to, const float *const *from, const size_t queries,
                          cpu_lines m, size_t first, size_t distance) {
    const size_t count = cpu_min(m.count - first, SIDE);
    const float *lines[SIDE];
    vec sums[MOST_QUERIES * SIDE];
    SIMD_UNROLL
    for (size_t i = 0; i < SIDE; i++)
        lines[i] = m.data + (first + cpu_min(i, count - 1)) * m.step;
    SIMD_UNROLL
    for (size_t i = 0; i < queries * SIDE; i++)
        sums[i] = vec_zero();
    size_t at = 0;
    for (; at + VEC_LANES <= m.length; at += VEC_LANES) {
        if (distance && at * sizeof(float) % CPU_LINE_BYTES == 0) {
            SIMD_UNROLL
            for (size_t i = 0; i < SIDE; i++)
                cpu_fetch_near((uintptr_t)(lines[i] + at) + distance);
        }
        add_dots(sums, from, queries, lines, at, VEC_LANES);
    }
    if (at < m.length)
        add_dots(sums, from, queries, lines, at, (m.length - at) % VEC_LANES);
    sum_each(sums, queries * SIDE);
    float results[MOST_QUERIES * SIDE + VEC_LANES];
    SIMD_UNROLL
    for (size_t i = 0; i < queries * SIDE; i += VEC_LANES)
        vec_store(results + i, sums[i / VEC_LANES]);
    SIMD_UNROLL
    for (size_t q = 0; q < queries; q++) {
        if (count == SIDE)
            memcpy(to[q] + first, results + q * SIDE, SIDE * sizeof(float));
        else
            for (size_t i = 0; i < SIDE - 1; i++)
                to[q][first + cpu_min(i, count - 1)] = results[q * SIDE + i];
    }
}

/* Calls a tile for each few of the queries, with their number as a constant. */
#define FOR_QUERIES(tile, ...)                                                                     \
    for (size_t q = 0; q < count; q += MOST_QUERIES) {                                             \
        if (count - q >= MOST_QUERIES)                                                             \
            tile(to + q, from + q, MOST_QUERIES, __VA_ARGS__);                                     \
        else if (count - q == 1)                                                                   \
            tile(to + q, from + q, 1, __VA_ARGS__);                                                \
        else if (count - q == 2 || MOST_QUERIES == 3)                                              \
            tile(to + q, from + q, 2, __VA_ARGS__);                                                \
        else                                                                                       \
            tile(to + q, from + q, 3, __VA_ARGS__);                                                \
    }

static void dot_lines(float *const *to, const float *const *from, size_t count, cpu_lines matrix,
                      bool fetches_ahead) {
    const size_t distance = fetches_ahead ? fetch_distance(matrix) : 0;
    for (size_t first = 0; first < matrix.count; first += SIDE)
        FOR_QUERIES(dot_tile, matrix, first, distance)
}

/* `vectors` of the result from `at` on, each of `lanes` floats. */
SIMD_INLINE void add_tile(float *const *to, const float *const *from, const size_t queries,
                          cpu_lines m, size_t at, const size_t vectors, size_t lanes,
                          size_t distance) {
    vec sums[MOST_QUERIES * SIDE];
    SIMD_UNROLL
    for (size_t i = 0; i < queries * vectors; i++)
        sums[i] = vec_zero();
    for (size_t line = 0; line < m.count; line++) {
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const float *place = m.data + line * m.step + at + v * VEC_LANES;
            if (distance && v * sizeof(vec) % CPU_LINE_BYTES == 0)
                cpu_fetch_near((uintptr_t)place + distance);
            vec part = vec_load_up_to(place, lanes);
            SIMD_UNROLL
            for (size_t q = 0; q < queries; q++)
                sums[q * vectors + v] =
                    vec_fma(part, vec_splat(from[q][line]), sums[q * vectors + v]);
        }
    }
    SIMD_UNROLL
    for (size_t i = 0; i < queries * vectors; i++)
        vec_store_up_to(to[i / vectors] + at + i % vectors * VEC_LANES, sums[i], lanes);
}

static void add_lines(float *const *to, const float *const *from, size_t count, cpu_lines matrix,
                      bool fetches_ahead) {
    const size_t widest = (size_t)SIDE * VEC_LANES;
    const size_t distance = fetches_ahead ? fetch_distance(matrix) : 0;
    size_t at = 0;
    for (; at + widest <= matrix.length; at += widest)
        FOR_QUERIES(add_tile, matrix, at, SIDE, VEC_LANES, distance)
    for (; at < matrix.length; at += VEC_LANES)
        FOR_QUERIES(add_tile, matrix, at, 1, matrix.length - at, distance)
}

static float largest_magnitude(cpu_lines lines) {
    vec largest = vec_zero();
    for (size_t line = 0; line < lines.count; line++)
        for (size_t at = 0; at < lines.length; at += VEC_LANES) {
            vec part =
                vec_abs(vec_load_up_to(lines.data + line * lines.step + at, lines.length - at));
            largest = vec_select(vec_less(largest, part), part, largest);
        }
    return vec_largest(largest);
}

static void rotate(float *to, const float *from, const float *sines, const float *cosines,
                   size_t half) {
    for (size_t i = 0, j = half; i < half; i += VEC_LANES, j += VEC_LANES) {
        size_t lanes = cpu_min(half - i, VEC_LANES);
        vec first = vec_load_up_to(from + i, lanes), second = vec_load_up_to(from + j, lanes);
        vec_store_up_to(to + i,
                        first * vec_load_up_to(cosines + i, lanes) -
                            second * vec_load_up_to(sines + i, lanes),
                        lanes);
        vec_store_up_to(to + j,
                        first * vec_load_up_to(sines + j, lanes) +
                            second * vec_load_up_to(cosines + j, lanes),
                        lanes);
    }
}

CPU_TABLE(cpu_attention_kernels) = {
    .lanes = VEC_LANES,
    .gather = gather,
    .scatter = scatter,
    .weigh_row = weigh_row,
    .dot_lines = dot_lines,
    .add_lines = add_lines,
    .largest_magnitude = largest_magnitude,
    .rotate = rotate,
};
