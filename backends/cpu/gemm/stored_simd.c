#include "common/simd/widen.h"
#include "common/targets.h"
#include "cpu/gemm/stored.h"

typedef struct scaling {
    vec scale;
    ivec zero;
} scaling;

SIMD_INLINE scaling scaling_at(ferry_type type, const cpu_stored_matrix *m, size_t at) {
    if (type == FERRY_FLOAT16)
        return (scaling){0};
    return (scaling){m->half_scales ? vec_splat_half(((const uint16_t *)m->scales)[at])
                                    : vec_splat(((const float *)m->scales)[at]),
                     ivec_splat(m->zero_points ? m->zero_points[at] : 0)};
}

SIMD_INLINE vec load(ferry_type type, const char *data, size_t index, scaling by) {
    if (type == FERRY_FLOAT16)
        return vec_load_halves(data + 2 * index);
    ivec stored =
        type == FERRY_INT4 ? ivec_load_int4(data + index / 2) : ivec_load_int8(data + index);
    return vec_from_int((type == FERRY_UINT8 ? stored & 0xFF : stored) - by.zero) * by.scale;
}

/* The same, where all lanes are scaled alike. */
SIMD_INLINE vec load_run(ferry_type type, const char *data, size_t index, scaling by) {
    return type == FERRY_INT4 ? vec_load_scaled_int4(data + index / 2, by.zero, by.scale)
                              : load(type, data, index, by);
}

/* Fewer than a vector's worth. The other lanes hold what a stored 0 stands for. */
__attribute__((noinline)) static vec load_rest(const cpu_stored_matrix *m, size_t index,
                                               size_t count, scaling by) {
    uint16_t copy[VEC_LANES] = {0};
    size_t bits = ferry_type_bits(m->type);
    memcpy(copy, (const char *)m->data + index / 2 * bits / 4 + index % 2 * bits / 8,
           (count * bits + 7) / 8);
    return load(m->type, (const char *)copy, 0, by);
}

SIMD_INLINE void widen_by_runs(ferry_type type, const cpu_stored_matrix *m, size_t row,
                               cpu_range columns, size_t run, float *to) {
    const char *data = m->data;
    const size_t first = row * m->columns;
    for (size_t k = columns.begin; k < columns.end; run++) {
        const scaling by = scaling_at(type, m, row * m->row_step + run);
        const size_t end = cpu_min((run + 1) * m->run, columns.end);
        for (; k + VEC_LANES <= end; k += VEC_LANES, to += VEC_LANES)
            vec_store(to, load_run(type, data, first + k, by));
        if (k < end)
            vec_store_partial(to, load_rest(m, first + k, end - k, by), end - k);
        to += end - k;
        k = end;
    }
}

SIMD_INLINE void widen_by_columns(ferry_type type, const cpu_stored_matrix *m, size_t row,
                                  cpu_range columns, float *to) {
    const float *scales = m->scales;
    const size_t first = row * m->columns;
    size_t k = columns.begin;
    for (; k + VEC_LANES <= columns.end; k += VEC_LANES, to += VEC_LANES)
        vec_store(to, load(type, m->data, first + k,
                           (scaling){vec_load(scales + k), ivec_load(m->zero_points + k)}));
    if (k < columns.end) {
        size_t count = columns.end - k;
        scaling by = {vec_load_partial(scales + k, count),
                      ivec_load_partial(m->zero_points + k, count)};
        vec_store_partial(to, load_rest(m, first + k, count, by), count);
    }
}

SIMD_INLINE void widen_as(ferry_type type, const cpu_stored_matrix *from, cpu_range rows,
                          cpu_range columns, float *to, size_t to_step) {
    const cpu_stored_matrix m = *from;
    const size_t run = columns.begin / m.run;
    for (size_t row = rows.begin; row < rows.end; row++, to += to_step) {
        if (type != FERRY_FLOAT16 && m.run < m.columns && m.row_step == 0)
            widen_by_columns(type, from, row, columns, to);
        else
            widen_by_runs(type, &m, row, columns, run, to);
    }
}

/* The scales of one run of each lane's row. */
__attribute__((noinline)) static scaling scaling_of_lanes(const cpu_stored_matrix *m,
                                                          cpu_range rows, size_t run) {
    if (m->row_step == 0)
        return scaling_at(FERRY_INT8, m, run);
    uint16_t halves[VEC_LANES] = {0};
    float scales[VEC_LANES] = {0};
    int32_t zeros[VEC_LANES] = {0};
    for (size_t lane = 0; lane < VEC_LANES; lane++) {
        const size_t at = cpu_min(rows.begin + lane, rows.end - 1) * m->row_step + run;
        if (m->half_scales)
            halves[lane] = ((const uint16_t *)m->scales)[at];
        else
            scales[lane] = ((const float *)m->scales)[at];
        if (m->zero_points)
            zeros[lane] = m->zero_points[at];
    }
    return (scaling){m->half_scales ? vec_load_halves(halves) : vec_load(scales), ivec_load(zeros)};
}

/* Transposes `bytes` of each lane's row: halves as floats, and integers a word of them at a time,
 * which takes a fraction of the shuffles. */
SIMD_INLINE void load_square(int bits, const cpu_stored_matrix *m, cpu_range rows, size_t column,
                             size_t bytes, vec square[VEC_LANES]) {
    const size_t whole = bits == 16 ? sizeof(vec) / 2 : sizeof(vec);
    const size_t first = rows.begin * m->columns + column;
    const char *from = (const char *)m->data + (bits == 4 ? first / 2 : first * (size_t)(bits / 8));
    size_t step = bits == 4 ? m->columns / 2 : m->columns * (size_t)(bits / 8);
    vec padded[VEC_LANES];
    if (bytes < whole || rows.end - rows.begin < VEC_LANES) {
        memset(padded, 0, sizeof padded);
        for (size_t lane = 0; lane < VEC_LANES; lane++)
            memcpy(&padded[lane], from + cpu_min(lane, rows.end - 1 - rows.begin) * step, bytes);
        from = (const char *)padded, step = sizeof(vec);
    }
    SIMD_UNROLL
    for (size_t lane = 0; lane < VEC_LANES; lane++) {
        if (bits == 16)
            square[lane] = vec_load_halves(from);
        else
            memcpy(&square[lane], from, sizeof(vec));
        from += lane + 1 < VEC_LANES ? step : 0;
        SIMD_KEEP_SCALAR(from);
    }
    vec_transpose(square);
}

/* Stores `count` of the integers in some words, from the `first` on. With its sign flipped a value
 * is unsigned, which `by` allows for. */
SIMD_INLINE void unpack_words(int bits, const vec *words, int32_t signs, size_t first, size_t count,
                              scaling by, float *to, size_t step) {
    const size_t in_word = (size_t)(32 / bits), end = first + count;
    const int32_t mask = (1 << bits) - 1;
    for (size_t i = first; i < end;) {
        const ivec word = vec_bits(words[i / in_word]) ^ signs;
        if (i % in_word == 0 && i + in_word <= end) {
            SIMD_UNROLL
            for (int shift = 0; shift < 32; shift += bits, i++, to += step)
                vec_store(to, vec_from_int((word >> shift & mask) - by.zero) * by.scale);
        } else {
            const int shift = (int)(i++ % in_word) * bits;
            vec_store(to, vec_from_int((word >> shift & mask) - by.zero) * by.scale);
            to += step;
        }
    }
}

SIMD_INLINE void widen_lanes(int bits, const cpu_stored_matrix *m, cpu_range rows,
                             cpu_range columns, float *to, size_t step) {
    const size_t in_square = bits == 16 ? VEC_LANES : VEC_LANES * (size_t)(32 / bits);
    const int32_t signs =
        m->type == FERRY_UINT8 ? 0 : (int32_t)(bits == 8 ? 0x80808080 : 0x88888888);
    size_t run = columns.begin / m->run, run_end = columns.begin;
    scaling by = {0};
    for (size_t first = columns.begin; first < columns.end; first += in_square) {
        const size_t end = cpu_min(first + in_square, columns.end);
        vec square[VEC_LANES];
        load_square(bits, m, rows, first, ((end - first) * (size_t)bits + 7) / 8, square);
        for (size_t k = first, count = 1; k < end; k += count, to += count * step) {
            if (bits == 16) {
                vec_store(to, square[k - first]);
                continue;
            }
            if (k == run_end) {
                by = scaling_of_lanes(m, rows, run);
                by.zero += signs & ((1 << bits) - 1);
                run_end = ++run * m->run;
            }
            count = cpu_min(run_end, end) - k;
            unpack_words(bits, square, signs, k - first, count, by, to, step);
        }
    }
}

static void widen_to_panel(const cpu_stored_matrix *from, cpu_range rows, cpu_range columns,
                           float *panel, size_t step) {
    for (size_t top = rows.begin; top < rows.end; top += VEC_LANES, panel += VEC_LANES) {
        const cpu_range lanes = {top, cpu_min(top + VEC_LANES, rows.end)};
        if (from->type == FERRY_FLOAT16)
            widen_lanes(16, from, lanes, columns, panel, step);
        else if (from->type == FERRY_INT4)
            widen_lanes(4, from, lanes, columns, panel, step);
        else
            widen_lanes(8, from, lanes, columns, panel, step);
    }
}

enum { DOT_ROWS = 4 };

/* Rows and samples past the last repeat it. */
SIMD_INLINE void dot_tile(ferry_type type, int width, const cpu_stored_matrix *m, cpu_range rows,
                          const float *samples, size_t count, float *sums, size_t sum_step) {
    const int height = width * DOT_ROWS < VEC_REGISTERS ? DOT_ROWS : DOT_ROWS / 2;
    const size_t depth = m->columns, run_length = m->run;
    const float *x[CPU_DOT_SAMPLES];
    SIMD_UNROLL
    for (int s = 0; s < width; s++)
        x[s] = samples + cpu_min((size_t)s, count - 1) * depth;
    for (size_t top = rows.begin; top < rows.end; top += (size_t)height) {
        vec totals[DOT_ROWS][CPU_DOT_SAMPLES] = {0};
        size_t row[DOT_ROWS];
        const char *data[DOT_ROWS];
        SIMD_UNROLL
        for (int r = 0; r < height; r++) {
            row[r] = cpu_min(top + (size_t)r, rows.end - 1);
            data[r] = (const char *)m->data + (type == FERRY_INT4
                                                   ? row[r] * depth / 2
                                                   : row[r] * depth * (ferry_type_bits(type) / 8));
        }
        for (size_t k = 0, run = 0; k < depth; run++) {
            const size_t end = k + run_length;
            scaling by[DOT_ROWS];
            SIMD_UNROLL
            for (int r = 0; r < height; r++)
                by[r] = scaling_at(type, m, row[r] * m->row_step + run);
            for (; k + VEC_LANES <= end; k += VEC_LANES) {
                SIMD_UNROLL
                for (int r = 0; r < height; r++) {
                    vec weights = load_run(type, data[r], k, by[r]);
                    SIMD_UNROLL
                    for (int s = 0; s < width; s++)
                        totals[r][s] = vec_fma(weights, vec_load(x[s] + k), totals[r][s]);
                }
            }
            if (__builtin_expect(k < end, 0)) {
                SIMD_UNROLL
                for (int r = 0; r < height; r++) {
                    vec weights = load_rest(m, row[r] * depth + k, end - k, by[r]);
                    SIMD_UNROLL
                    for (int s = 0; s < width; s++)
                        totals[r][s] =
                            vec_fma(weights, vec_load_partial(x[s] + k, end - k), totals[r][s]);
                }
                k = end;
            }
        }
        SIMD_UNROLL
        for (int i = 0; i < height * width; i++)
            sums[cpu_min((size_t)(i % width), count - 1) * sum_step + row[i / width] - rows.begin] =
                vec_sum(totals[i / width][i % width]);
    }
}

SIMD_INLINE void dot_as(ferry_type type, const cpu_stored_matrix *m, cpu_range rows,
                        const float *samples, size_t count, float *sums, size_t sum_step) {
    if (count == 1)
        dot_tile(type, 1, m, rows, samples, 1, sums, sum_step);
    else
        dot_tile(type, CPU_DOT_SAMPLES, m, rows, samples, count, sums, sum_step);
}

#define BY_TYPE(function, matrix, ...)                                                             \
    ((matrix)->type == FERRY_FLOAT16 ? function(FERRY_FLOAT16, matrix, __VA_ARGS__)                \
     : (matrix)->type == FERRY_INT4  ? function(FERRY_INT4, matrix, __VA_ARGS__)                   \
     : (matrix)->type == FERRY_INT8  ? function(FERRY_INT8, matrix, __VA_ARGS__)                   \
                                     : function(FERRY_UINT8, matrix, __VA_ARGS__))

static void widen(const cpu_stored_matrix *from, cpu_range rows, cpu_range columns, float *to,
                  size_t to_step) {
    BY_TYPE(widen_as, from, rows, columns, to, to_step);
}

static void dot(const cpu_stored_matrix *matrix, cpu_range rows, const float *samples, size_t count,
                float *sums, size_t sum_step) {
    BY_TYPE(dot_as, matrix, rows, samples, count, sums, sum_step);
}

CPU_TABLE(cpu_stored_kernels) = {widen, widen_to_panel, dot};
