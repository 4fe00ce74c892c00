#include "cpu/quant/dynamic.h"
#include "cpu/quant/simd/integer.h"

#include <float.h>
#include <math.h>

/* How far values reach above and below zero, as the bits of floats. Those are in the same order as
 * the magnitudes, with NaN beyond infinity. */
typedef struct reach {
    ivec above, below;
} reach;

SIMD_INLINE reach join(reach a, reach b) {
    return (reach){ivec_max(a.above, b.above), ivec_max(a.below, b.below)};
}

SIMD_INLINE reach extend(reach so_far, vec values) {
    return join(so_far, (reach){vec_bits(values), vec_bits(values) ^ INT32_MIN});
}

SIMD_INLINE reach reach_of_row(const float *from, size_t length) {
    reach even = {{0}, {0}}, odd = even;
    for (; length >= 2 * VEC_LANES; length -= 2 * VEC_LANES, from += 2 * VEC_LANES) {
        even = extend(even, vec_load(from));
        odd = extend(odd, vec_load(from + VEC_LANES));
    }
    if (length > 0)
        even = extend(even, vec_load_up_to(from, length));
    if (length > VEC_LANES)
        odd = extend(odd, vec_load_partial(from + VEC_LANES, length - VEC_LANES));
    return join(even, odd);
}

SIMD_INLINE ivec largest_lane(ivec bits) {
    return vec_bits(
        vec_splat(vec_largest(vec_from_bits(ivec_min(bits, vec_bits(vec_splat(INFINITY)))))));
}

/* The largest lane of each vector, in a lane of its own. */
SIMD_INLINE ivec largest_lanes(vec rows[VEC_LANES]) {
    vec_transpose(rows);
    ivec largest = vec_bits(rows[0]);
    SIMD_UNROLL
    for (int i = 1; i < VEC_LANES; i++)
        largest = ivec_max(largest, vec_bits(rows[i]));
    return largest;
}

/* A lane for each row. */
SIMD_INLINE reach reach_of_rows(const float *from, size_t rows, size_t length) {
    if (rows == 1) {
        reach lanes = reach_of_row(from, length);
        return (reach){largest_lane(lanes.above), largest_lane(lanes.below)};
    }
    vec above[VEC_LANES], below[VEC_LANES];
    for (size_t row = 0; row < VEC_LANES; row++) {
        reach lanes = row < rows ? reach_of_row(from + row * length, length) : (reach){{0}, {0}};
        above[row] = vec_from_bits(lanes.above), below[row] = vec_from_bits(lanes.below);
    }
    return (reach){largest_lanes(above), largest_lanes(below)};
}

/* Rounds `count` values, but may store up to `room` bytes. */
SIMD_INLINE void round_bytes(int8_t *to, const float *from, size_t count, size_t room,
                             float inverse, ivec zero) {
    ivec steps[4] = {{0}};
    SIMD_UNROLL
    for (size_t i = 0; i < 4; i++)
        if (count > i * VEC_LANES)
            steps[i] = vec_round_to_int(
                vec_load_up_to(from + i * VEC_LANES, count - i * VEC_LANES) * inverse);
    bytes_store(to, bytes_narrow(steps, zero), room);
}

SIMD_INLINE void round_row(int8_t *to, const float *from, size_t length, size_t room, float inverse,
                           int32_t zero) {
    const ivec zeros = words_splat(zero);
    size_t i = 0;
    for (; i + VEC_BYTES <= length; i += VEC_BYTES)
        round_bytes(to + i, from + i, VEC_BYTES, VEC_BYTES, inverse, zeros);
    if (i < length)
        round_bytes(to + i, from + i, length - i, room - i, inverse, zeros);
}

/* Of up to a vector of rows. An inverse is 0 where the row is to become zeros. */
SIMD_INLINE void find_grids(const float *from, size_t rows, size_t length, float *scales,
                            float *inverses, int32_t *zeros) {
    reach found = reach_of_rows(from, rows, length);
    vec below = vec_from_bits(found.below);
    vec scale = (vec_from_bits(found.above) * 0.5F + below * 0.5F) / 127.5F;
    scale = vec_select(vec_less(scale, vec_splat(INFINITY)), scale, vec_splat(NAN));
    vmask usable = vec_less_equal(vec_splat(FLT_MIN), scale);
    vec inverse = vec_select(usable, 1 / scale, vec_zero());
    vec_store(scales, scale);
    vec_store(inverses, inverse);
    ivec_store(zeros, vec_round_to_int(vec_select(usable, below * inverse - 128, vec_zero())));
}

/* Takes as many rows at a time as stay in the first-level cache, so that their latencies overlap.
 */
SIMD_INLINE void round_rows_of(int8_t *to, quant_grid *grids, const float *from, size_t rows,
                               size_t length) {
    enum { MOST_ROWS = 64, CACHED_FLOATS = 6144 };
    const size_t most = cpu_max(1, cpu_min(CACHED_FLOATS / length, MOST_ROWS));
    const size_t batch = most < VEC_LANES ? most : most - most % VEC_LANES;
    while (rows > 0) {
        const size_t count = cpu_min(rows, batch);
        float scales[MOST_ROWS], inverses[MOST_ROWS];
        int32_t zeros[MOST_ROWS];
        for (size_t i = 0; i < count; i += VEC_LANES)
            find_grids(from + i * length, cpu_min(count - i, VEC_LANES), length, scales + i,
                       inverses + i, zeros + i);
        for (size_t i = 0; i < count; i++, rows--, to += length, from += length) {
            *grids++ = (quant_grid){scales[i], zeros[i]};
            if (inverses[i] > 0)
                round_row(to, from, length, rows * length, inverses[i], zeros[i]);
            else
                memset(to, 0, length);
        }
    }
}

/* In the shortest of the common rows, the loops would cost more than the work. */
static void round_rows(int8_t *to, quant_grid *grids, const float *from, size_t rows,
                       size_t length) {
    if (VEC_LANES > 4 && length == 32)
        round_rows_of(to, grids, from, rows, 32);
    else if (VEC_LANES > 4 && length == 64)
        round_rows_of(to, grids, from, rows, 64);
    else
        round_rows_of(to, grids, from, rows, length);
}

CPU_TABLE(quant_dynamic_kernels) = {round_rows};
