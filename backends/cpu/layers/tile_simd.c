#include "common/simd/extremes.h"
#include "common/simd/math.h"
#include "cpu/layers/tile.h"

/* Narrow vectors are those of phones, where code size counts for more. */
#if VEC_LANES > 4
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define TAIL_HELPER SIMD_INLINE
#else
#define UNROLL_TWICE
#define TAIL_HELPER static __attribute__((noinline))
#endif

TAIL_HELPER vec load_tail(const float *from, size_t count) {
    return vec_load_up_to(from, count);
}

TAIL_HELPER void store_tail(float *to, vec v, size_t count) {
    vec_store_up_to(to, v, count);
}

typedef vec vector_formula(vec a, vec b, vec c, vec alpha, vec low, vec high);

SIMD_INLINE vec truth(vmask mask) {
    return vec_select(mask, vec_splat(1), vec_zero());
}

SIMD_INLINE vec signum(vec x) {
    return vec_unless_nan(x, truth(vec_less(vec_zero(), x)) - truth(vec_less(x, vec_zero())));
}

/* In single precision a quotient just under a whole number, such as 1 / 0.1F, rounds up to it. */
SIMD_INLINE vec floor_quotient(vec a, vec b) {
    typedef double dvec __attribute__((vector_size(2 * sizeof(vec))));
    dvec exact = __builtin_convertvector(a, dvec) / __builtin_convertvector(b, dvec);
    vec whole = vec_floor(__builtin_convertvector(exact, vec));
    /* Only its sign matters, and the factor keeps that from underflowing. */
    dvec rest = (exact - __builtin_convertvector(whole, dvec)) * 0x1p200;
    return whole - truth(vec_less(__builtin_convertvector(rest, vec), vec_zero()));
}

static __attribute__((noinline)) vec sine_by_library(vec x, float turn) {
    for (int lane = 0; lane < VEC_LANES; lane++)
        x[lane] = turn == 0 ? sinf(x[lane]) : cosf(x[lane]);
    return x;
}

SIMD_INLINE vec sine(vec x, float turn) {
    vmask too_large = vec_less(vec_splat(VEC_LARGEST_ANGLE), vec_abs(x));
    return vec_sum(truth(too_large)) > 0 ? sine_by_library(x, turn) : vec_sine(x, turn);
}

/* A repeated value is read from a vector on the stack, so one loop serves every broadcast. */
SIMD_INLINE void map_vectors(const cpu_tile *tile, int arity, int cost, vector_formula *formula) {
    cpu_tile t;
    memcpy(&t, tile, sizeof t);
    const vec alpha = vec_splat(t.alpha);
    const vec low = vec_splat(t.bounds.low), high = vec_splat(t.bounds.high);
    const size_t last = t.columns - cpu_min(t.columns, VEC_LANES);
    float repeated[3][VEC_LANES];
    for (ptrdiff_t row = 0; row < (ptrdiff_t)t.rows; row++) {
        const float *in[3];
        vec v[3] = {{0}};
        float *out = t.out + row * t.out_stride;
        SIMD_UNROLL
        for (int i = 0; i < arity; i++) {
            in[i] = t.in[i].data + row * t.in[i].row_stride;
            if (!t.in[i].step) {
                vec_store(repeated[i], vec_splat(*in[i]));
                in[i] = repeated[i];
            }
        }
        /* The last vector overlaps the one before, so it is computed before that is written. */
        vec tail = vec_zero();
        if (t.columns % VEC_LANES != 0) {
            SIMD_UNROLL
            for (int i = 0; i < arity; i++)
                v[i] = load_tail(in[i] + t.in[i].step * last, t.columns);
            tail = formula(v[0], v[1], v[2], alpha, low, high);
        }
        size_t at = 0;
        const size_t many = (size_t)VEC_ABREAST * VEC_LANES;
        for (; VEC_ABREAST > 1 && arity == 1 && cost > 1 && t.in[0].step && at + many <= t.columns;
             at += many, in[0] += many)
            VEC_MAP_ABREAST(out + at, in[0], VEC_LANES, x, formula(x, x, x, alpha, low, high));
        UNROLL_TWICE
        for (; at < t.columns - t.columns % VEC_LANES; at += VEC_LANES) {
            SIMD_UNROLL
            for (int i = 0; i < arity; i++) {
                v[i] = vec_load(in[i]);
                in[i] += t.in[i].step * VEC_LANES;
            }
            vec_store(out + at, formula(v[0], v[1], v[2], alpha, low, high));
        }
        if (t.columns % VEC_LANES != 0)
            store_tail(out + last, tail, t.columns);
    }
}

#define DEFINE_ELEMENT_FUNCTION(name, arity, cost, formula)                                        \
    SIMD_INLINE vec formula_##name(vec a, vec b, vec c, vec alpha, vec low, vec high) {            \
        (void)b, (void)c, (void)alpha, (void)low, (void)high;                                      \
        return formula;                                                                            \
    }                                                                                              \
    static void tile_##name(const cpu_tile *tile) {                                                \
        map_vectors(tile, arity, cost, formula_##name);                                            \
    }
CPU_HELPER_FUNCTIONS(DEFINE_ELEMENT_FUNCTION)
CPU_VECTOR_OPERATORS(DEFINE_ELEMENT_FUNCTION)

static float floor_mod(float a, float b) {
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static void map_scalars(const cpu_tile *t, int arity, float (*formula)(float a, float b)) {
    const cpu_operand *a = &t->in[0], *b = &t->in[arity - 1];
    for (ptrdiff_t row = 0; row < (ptrdiff_t)t->rows; row++)
        for (size_t i = 0; i < t->columns; i++)
            (t->out + row * t->out_stride)[i] =
                formula((a->data + row * a->row_stride)[i * a->step],
                        (b->data + row * b->row_stride)[i * b->step]);
}

#define DEFINE_LIBRARY_FUNCTION(name, arity, cost, formula)                                        \
    static float formula_##name(float a, float b) {                                                \
        (void)b;                                                                                   \
        return formula;                                                                            \
    }                                                                                              \
    static void tile_##name(const cpu_tile *tile) {                                                \
        map_scalars(tile, arity, formula_##name);                                                  \
    }
CPU_LIBRARY_OPERATORS(DEFINE_LIBRARY_FUNCTION)

SIMD_INLINE vec lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* Keeps the first `count` lanes, and sets the others to `rest`. */
SIMD_INLINE vec keep_lanes(vec v, size_t count, float rest) {
    return vec_select(vec_less(lane_numbers(), vec_splat((float)count)), v, vec_splat(rest));
}

SIMD_INLINE vec combine(cpu_function function, vec a, vec b) {
    return function == CPU_ROW_PRODUCT   ? a * b
           : function == CPU_ROW_MAXIMUM ? vec_maximum(b, a)
           : function == CPU_ROW_MINIMUM ? vec_minimum(b, a)
           : function == CPU_SOFTMAX     ? vec_max(b, a)
                                         : a + b;
}

SIMD_INLINE vec accumulate(cpu_function function, vec total, vec x, float centre) {
    if (function == CPU_ROW_DEVIATIONS)
        x -= centre;
    if (function == CPU_ROW_DEVIATIONS || function == CPU_ROW_SQUARES)
        return vec_fma(x, x, total);
    return combine(function, total, x);
}

/* `neutral` is the value that changes no total; for deviations it is their centre. CPU_SOFTMAX
 * gives the maximum a little faster, by leaving it to the exponentials to spread a NaN. */
SIMD_INLINE float reduce_row(cpu_function function, const float *in, size_t count, float neutral) {
    enum { CHAINS = 4 };
    vec start = vec_splat(function == CPU_ROW_DEVIATIONS ? 0 : neutral);
    vec totals[CHAINS] = {start, start, start, start};
    for (; count >= CHAINS * VEC_LANES; count -= CHAINS * VEC_LANES) {
        SIMD_UNROLL
        for (int i = 0; i < CHAINS; i++, in += VEC_LANES)
            totals[i] = accumulate(function, totals[i], vec_load(in), neutral);
    }
    for (; count >= VEC_LANES; count -= VEC_LANES, in += VEC_LANES)
        totals[0] = accumulate(function, totals[0], vec_load(in), neutral);
    if (count > 0)
        totals[1] = accumulate(function, totals[1],
                               keep_lanes(vec_load_partial(in, count), count, neutral), neutral);
    vec total = combine(function, combine(function, totals[0], totals[1]),
                        combine(function, totals[2], totals[3]));
    if (function == CPU_ROW_PRODUCT) {
        float product = 1;
        for (int lane = 0; lane < VEC_LANES; lane++)
            product *= total[lane];
        return product;
    }
    return function == CPU_ROW_MAXIMUM   ? vec_maximum_lane(total)
           : function == CPU_ROW_MINIMUM ? vec_minimum_lane(total)
           : function == CPU_SOFTMAX     ? vec_largest(total)
                                         : vec_sum(total);
}

#define DEFINE_REDUCTION(name, neutral)                                                            \
    static void tile_##name(const cpu_tile *t) {                                                   \
        for (ptrdiff_t row = 0; row < (ptrdiff_t)t->rows; row++)                                   \
            t->out[row * t->out_stride] =                                                          \
                t->alpha * reduce_row(CPU_##name, t->in[0].data + row * t->in[0].row_stride,       \
                                      t->columns, neutral);                                        \
    }
DEFINE_REDUCTION(ROW_SUM, 0)
DEFINE_REDUCTION(ROW_SQUARES, 0)
DEFINE_REDUCTION(ROW_DEVIATIONS, t->in[1].data[row * t->in[1].row_stride])
DEFINE_REDUCTION(ROW_PRODUCT, 1)
DEFINE_REDUCTION(ROW_MAXIMUM, -INFINITY)
DEFINE_REDUCTION(ROW_MINIMUM, INFINITY)

SIMD_INLINE void standardize_row(const cpu_tile *t, ptrdiff_t row, float mean, float scale) {
    const float *in = t->in[0].data + row * t->in[0].row_stride;
    const float *gains = t->in[1].data ? t->in[1].data + row * t->in[1].row_stride : NULL;
    const float *shifts = gains ? t->in[2].data + row * t->in[2].row_stride : NULL;
    float *out = t->out + row * t->out_stride;
    const size_t rest = t->columns % VEC_LANES, whole = t->columns - rest;
    for (size_t i = 0; i < whole; i += VEC_LANES) {
        vec x = (vec_load(in + i) - mean) * scale;
        vec_store(out + i, gains ? vec_fma(x, vec_load(gains + i), vec_load(shifts + i)) : x);
    }
    if (rest) {
        vec x = (load_tail(in + whole, rest) - mean) * scale;
        if (gains)
            x = vec_fma(x, load_tail(gains + whole, rest), load_tail(shifts + whole, rest));
        store_tail(out + whole, x, rest);
    }
}

/* Works on several rows in each pass, so that their latencies overlap. */
static void tile_STANDARDIZE(const cpu_tile *tile) {
    enum { ROWS = 16 };
    float means[ROWS], scales[ROWS] = {0};
    for (ptrdiff_t first = 0; first < (ptrdiff_t)tile->rows; first += ROWS) {
        const cpu_operand in = {tile->in[0].data + first * tile->in[0].row_stride,
                                tile->in[0].row_stride, 1};
        cpu_tile sums = {cpu_min(ROWS, tile->rows - (size_t)first),
                         tile->columns,
                         means,
                         1,
                         {in, {means, 1, 0}},
                         1 / (float)tile->columns};
        tile_ROW_SUM(&sums);
        sums.out = scales;
        tile_ROW_DEVIATIONS(&sums);
        for (size_t row = 0; row < sums.rows; row += VEC_LANES)
            vec_store(scales + row, 1 / vec_sqrt(vec_load(scales + row) + tile->alpha));
        for (ptrdiff_t row = 0; row < (ptrdiff_t)sums.rows; row++)
            standardize_row(tile, first + row, means[row], scales[row]);
    }
}

/* Sums e^(scale (x - shift)), none of whose powers may be positive. `out` may be NULL. */
SIMD_INLINE float sum_exponentials(float *out, const float *in, size_t count, float shift,
                                   float scale) {
    vec sum = vec_zero();
    size_t i = 0;
    scale *= LOG2_E;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vec e = vec_exp2((vec_load(in + i) - shift) * scale);
        sum += e;
        if (out)
            vec_store(out + i, e);
    }
    if (i < count) {
        vec x = keep_lanes(vec_load_partial(in + i, count - i), count - i, shift);
        vec e = vec_exp2((x - shift) * scale);
        sum += keep_lanes(e, count - i, 0);
        if (out)
            vec_store_partial(out + i, e, count - i);
    }
    return vec_sum(sum);
}

static void find_peaks(const cpu_tile *t) {
    for (ptrdiff_t row = 0; row < (ptrdiff_t)t->rows; row++)
        t->out[row] = reduce_row(CPU_SOFTMAX, t->in[0].data + row * t->in[0].row_stride, t->columns,
                                 -INFINITY);
}

/* Works on several rows in each pass, so that their latencies overlap. */
static void normalize_rows(const cpu_tile *tile, bool logarithm) {
    enum { ROWS = 16 };
    float shifts[ROWS], totals[ROWS];
    for (ptrdiff_t first = 0; first < (ptrdiff_t)tile->rows; first += ROWS) {
        cpu_tile t = *tile;
        t.rows = cpu_min(ROWS, tile->rows - (size_t)first);
        t.in[0].data += first * t.in[0].row_stride;
        t.out += first * t.out_stride;
        t.bounds = (cpu_bounds){-INFINITY, INFINITY};
        cpu_tile extreme = t;
        extreme.out = shifts, extreme.out_stride = 1, extreme.alpha = 1;
        (t.alpha < 0 ? tile_ROW_MINIMUM : find_peaks)(&extreme);
        for (ptrdiff_t row = 0; row < (ptrdiff_t)t.rows; row++) {
            const float *in = t.in[0].data + row * t.in[0].row_stride;
            totals[row] = logarithm ? logf(sum_exponentials(NULL, in, t.columns, shifts[row], 1))
                                    : 1 / sum_exponentials(t.out + row * t.out_stride, in,
                                                           t.columns, shifts[row], t.alpha);
        }
        t.in[1] = (cpu_operand){shifts, 1, 0};
        if (logarithm)
            tile_SUB(&t);
        t.in[0] = (cpu_operand){t.out, t.out_stride, 1};
        t.in[1].data = totals;
        (logarithm ? tile_SUB : tile_MUL)(&t);
    }
}

enum { SHORT_ROW = 32 };

/* Gives each lane a row of its own. Vectors reach into the rows that follow, so this takes only
 * rows that have enough after them, all in one run of memory; it returns how many. Each row's store
 * overwrites what the one before has spilt. */
static size_t softmax_short_rows(const cpu_tile *t) {
    const size_t length = t->columns, padded = cpu_round_up(length, VEC_LANES);
    const float scale = t->alpha * LOG2_E;
    vec columns[SHORT_ROW], rows[VEC_LANES][SHORT_ROW / VEC_LANES];
    size_t row = 0;
    for (; (row + VEC_LANES - 1) * length + padded <= t->rows * length; row += VEC_LANES) {
        const float *in = t->in[0].data + row * length;
        float *out = t->out + row * length;
        for (size_t first = 0; first < length; first += VEC_LANES) {
            vec square[VEC_LANES];
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                square[i] = vec_load(in + i * length + first);
            vec_transpose(square);
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                columns[first + i] = square[i];
        }
        vec largest = columns[0], total = vec_zero();
        for (size_t i = 1; i < length; i++)
            largest = vec_max(largest, columns[i]);
        for (size_t i = 0; i < length; i++)
            total += columns[i] = vec_exp2((columns[i] - largest) * scale);
        /* The spare columns still hold the next row's input, which a result in place needs. */
        total = 1 / total;
        for (size_t i = 0; i < length; i++)
            columns[i] *= total;
        for (size_t first = 0; first < length; first += VEC_LANES) {
            vec square[VEC_LANES];
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                square[i] = columns[first + i];
            vec_transpose(square);
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                rows[i][first / VEC_LANES] = square[i];
        }
        for (size_t i = 0; i < VEC_LANES; i++)
            for (size_t first = 0; first < length; first += VEC_LANES)
                vec_store(out + i * length + first, rows[i][first / VEC_LANES]);
    }
    return row;
}

static void tile_SOFTMAX(const cpu_tile *tile) {
    cpu_tile rest = *tile;
    ptrdiff_t length = (ptrdiff_t)rest.columns;
    if (length <= SHORT_ROW && rest.in[0].row_stride == length && rest.out_stride == length &&
        rest.alpha > 0) {
        size_t done = softmax_short_rows(tile);
        rest.rows -= done;
        rest.in[0].data += done * rest.columns;
        rest.out += done * rest.columns;
    }
    normalize_rows(&rest, false);
}

static void tile_LOG_SOFTMAX(const cpu_tile *tile) {
    normalize_rows(tile, true);
}

static size_t find_largest(const float *values, size_t count, float sign) {
    vec best = vec_splat(values[0] * sign), places = vec_zero();
    for (size_t next = 0; next < count; next += VEC_LANES) {
        int32_t at = (int32_t)cpu_min(next, count - VEC_LANES);
        vec value = vec_load(values + at) * sign;
        vmask better = vec_less(best, value);
        best = vec_maximum(value, best);
        places = vec_select(better, lane_numbers() + (float)at, places);
    }
    float largest = vec_maximum_lane(best);
    for (size_t at = 0; isnan(largest) && at < count; at++)
        if (isnan(values[at]))
            return at;
    vmask lesser = vec_less(best, vec_splat(largest));
    return (size_t)(int32_t)vec_smallest(vec_select(lesser, vec_splat(INFINITY), places));
}

/* The compiler vectorises loops of this fixed length. */
enum { BLOCK = 16 };

#define DEFINE_CONVERSION(name, target, source, function)                                          \
    static void name(target to[restrict], const source *restrict from, ptrdiff_t stride,           \
                     size_t count) {                                                               \
        for (; stride == 1 && count >= BLOCK; count -= BLOCK, to += BLOCK, from += BLOCK)          \
            for (ptrdiff_t i = 0; i < BLOCK; i++)                                                  \
                to[i] = (target)function(from[i]);                                                 \
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                           \
            to[i] = (target)function(from[i * stride]);                                            \
    }
DEFINE_CONVERSION(from_truths, float, uint8_t, !!)
DEFINE_CONVERSION(from_uint8, float, uint8_t, +)
DEFINE_CONVERSION(from_int8, float, int8_t, +)
DEFINE_CONVERSION(from_int16, float, int16_t, +)
DEFINE_CONVERSION(from_int32, float, int32_t, +)
DEFINE_CONVERSION(from_floats, uint8_t, float, !!)

static void to_floats(ferry_type type, float *to, const void *from, ptrdiff_t stride,
                      size_t count) {
    if (type == FERRY_BOOL)
        from_truths(to, from, stride, count);
    else if (type == FERRY_UINT8)
        from_uint8(to, from, stride, count);
    else if (type == FERRY_INT8)
        from_int8(to, from, stride, count);
    else if (type == FERRY_INT16)
        from_int16(to, from, stride, count);
    else
        from_int32(to, from, stride, count);
}

static void to_truths(uint8_t *to, const float *from, size_t count) {
    from_floats(to, from, 1, count);
}

#define ENTRY(name, ...) [CPU_##name] = tile_##name,
CPU_TABLE(cpu_tile_kernels) = {
    .functions = {CPU_ELEMENT_FUNCTIONS(ENTRY) CPU_ROW_FUNCTIONS(ENTRY)},
    .to_floats = to_floats,
    .to_truths = to_truths,
    .find_largest = find_largest,
};
