/* A real row is transformed as a complex one of half its length, whose even and odd halves are then
 * told apart by their symmetry. */
#include "common/simd/simd.h"
#include "cpu/layers/fourier.h"

/* Models take roots and logarithms of a spectrum, which show float32's rounding in its quiet bins.
 * So the rows of a vector are transformed in double precision, as two halves. */
typedef double doubles __attribute__((vector_size(sizeof(vec))));
typedef float half_vec __attribute__((vector_size(sizeof(vec) / 2)));

typedef union halves {
    vec whole;
    half_vec half[2];
} halves;

typedef struct pair {
    doubles real, imaginary;
} pair;

SIMD_INLINE doubles widened(vec v, size_t half) {
    halves parts = {v};
    return __builtin_convertvector(parts.half[half], doubles);
}

SIMD_INLINE vec narrowed(doubles low, doubles high) {
    halves parts = {
        .half = {__builtin_convertvector(low, half_vec), __builtin_convertvector(high, half_vec)}};
    return parts.whole;
}

SIMD_INLINE pair plus(pair a, pair b) {
    return (pair){a.real + b.real, a.imaginary + b.imaginary};
}

SIMD_INLINE pair minus(pair a, pair b) {
    return (pair){a.real - b.real, a.imaginary - b.imaginary};
}

SIMD_INLINE pair times_minus_i(pair a) {
    return (pair){a.imaginary, -a.real};
}

SIMD_INLINE pair times(pair a, const double *root) {
    return (pair){a.real * root[0] - a.imaginary * root[1],
                  a.real * root[1] + a.imaginary * root[0]};
}

static void load_rows(const cpu_fourier *f, pair *low, pair *high, const float *from, size_t rows) {
    for (size_t first = 0; first < f->length; first += VEC_LANES) {
        vec block[VEC_LANES];
        SIMD_UNROLL
        for (size_t row = 0; row < VEC_LANES; row++)
            block[row] = row < rows && first < f->kept
                             ? vec_load_up_to(from + row * f->row_step + first, f->kept - first)
                             : vec_zero();
        vec_transpose(block);
        SIMD_UNROLL
        for (size_t i = 0; i < VEC_LANES; i += 2)
            if (first + i < f->length) {
                size_t place = f->mirrors[(first + i) / 2];
                low[place] = (pair){widened(block[i], 0), widened(block[i + 1], 0)};
                high[place] = (pair){widened(block[i], 1), widened(block[i + 1], 1)};
            }
    }
}

/* Joins each four neighbouring transforms of `quarter` points into one. */
static void join_fours(const cpu_fourier *f, pair *z, size_t count, size_t quarter) {
    const size_t step = f->length / (2 * quarter);
    for (pair *block = z; block < z + count; block += 4 * quarter)
        for (size_t i = 0; i < quarter; i++) {
            const double *outer = f->roots + i * step, *inner = outer + i * step;
            pair *at = block + i;
            pair a = at[0], b = times(at[quarter], inner);
            pair c = at[2 * quarter], d = times(at[3 * quarter], inner);
            pair sum = times(plus(c, d), outer);
            pair difference = times_minus_i(times(minus(c, d), outer));
            at[0] = plus(plus(a, b), sum);
            at[quarter] = plus(minus(a, b), difference);
            at[2 * quarter] = minus(plus(a, b), sum);
            at[3 * quarter] = minus(minus(a, b), difference);
        }
}

/* Pieces that fit the first cache are finished before they are joined. */
static void transform_mirrored(const cpu_fourier *f, pair *z, size_t count) {
    enum { CACHED_PAIRS = 16384 / sizeof(pair) };
    size_t piece = count;
    while (piece > CACHED_PAIRS)
        piece /= 4;
    const size_t shortest = __builtin_ctz((unsigned)count) % 2 ? 2 : 1;
    for (pair *at = z; at < z + count; at += piece) {
        for (size_t i = 0; shortest == 2 && i < piece; i += 2) {
            pair a = at[i], b = at[i + 1];
            at[i] = plus(a, b);
            at[i + 1] = minus(a, b);
        }
        for (size_t quarter = shortest; quarter < piece; quarter *= 4)
            join_fours(f, at, piece, quarter);
    }
    for (; piece < count; piece *= 4)
        join_fours(f, z, count, piece);
}

static void untangle(const cpu_fourier *f, pair *z, size_t count) {
    const double half = 0.5;
    z[count] = (pair){z[0].real - z[0].imaginary, {0}};
    z[0] = (pair){z[0].real + z[0].imaginary, {0}};
    for (size_t k = 1; 2 * k <= count; k++) {
        pair a = {z[k].real * half, z[k].imaginary * half};
        pair b = {z[count - k].real * half, -z[count - k].imaginary * half};
        pair even = plus(a, b), odd = times(times_minus_i(minus(a, b)), f->roots + 2 * k);
        z[k] = plus(even, odd);
        z[count - k] = (pair){even.real - odd.real, odd.imaginary - even.imaginary};
    }
}

static void store_rows(float *to, const pair *low, const pair *high, size_t rows, size_t floats) {
    for (size_t first = 0; first < floats; first += VEC_LANES) {
        vec block[VEC_LANES];
        SIMD_UNROLL
        for (size_t i = 0; i < VEC_LANES; i += 2) {
            size_t place = cpu_min(first + i, floats - 2) / 2;
            block[i] = narrowed(low[place].real, high[place].real);
            block[i + 1] = narrowed(low[place].imaginary, high[place].imaginary);
        }
        vec_transpose(block);
        SIMD_UNROLL
        for (size_t row = 0; row < VEC_LANES; row++)
            if (row < rows)
                vec_store_up_to(to + row * floats + first, block[row], floats - first);
    }
}

static void transform(const cpu_fourier *f, float *to, const float *from, size_t rows,
                      float *scratch) {
    const size_t count = f->length / 2;
    pair *low = (void *)scratch, *high = low + count + 1;
    load_rows(f, low, high, from, rows);
    transform_mirrored(f, low, count);
    untangle(f, low, count);
    transform_mirrored(f, high, count);
    untangle(f, high, count);
    store_rows(to, low, high, rows, f->length + 2);
}

CPU_TABLE(cpu_fourier_kernels) = {.lanes = VEC_LANES, .transform = transform};
