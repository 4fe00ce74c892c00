/* Starts every program. The host defines:
 *   HALF    1 if tensors hold float16; arithmetic is float32 either way
 *   VECTOR  the elements that one work item handles at once: 1 on a GPU
 *   SERIAL  1 if a work-group is a single item, as on a CPU
 *   LANES   if at all, VECTOR for this one program
 *   CHAIN   if at all, that the kernel ends with a chain: 1 of arithmetic, 2 of any function
 * No kernel uses 64-bit integers, which OpenCL's embedded profile leaves out. */

#ifdef LANES
#undef VECTOR
#define VECTOR LANES
#endif

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define UNROLL _Pragma("unroll")
#define INLINE static inline __attribute__((always_inline))

/* A tensor arrives as a buffer and an offset in bytes. */
#define BUFFER(name) global char *name##_buffer, uint name##_offset
#define OPEN(type, name) global type *name = (global type *)(name##_buffer + name##_offset)

#if CHAIN
#define CHAIN_ARGUMENTS BUFFER(chain), BUFFER(extra),
#define CHAINED(values, at, stride, count)                                                         \
    run_chain((const global chain_params *)(chain_buffer + chain_offset),                          \
              (const global element *)(extra_buffer + extra_offset), values, at, stride, count)
#define UNROLL_UNLESS_CHAINED _Pragma("nounroll")
#else
#define CHAIN_ARGUMENTS
#define CHAINED(values, at, stride, count) (values)
#define UNROLL_UNLESS_CHAINED UNROLL
#endif

#if CHAIN && VECTOR > 1
#define CHAINED_ONE(value, at) CHAINED((floats)(value), at, 0, 1).s0
#else
#define CHAINED_ONE(value, at) CHAINED(value, at, 0, 1)
#endif

#if HALF
#define element half
#define LOAD(from, at) vload_half(at, from)
#define STORE(to, at, value) vstore_half(within_half_range(value), at, to)
#else
#define element float
#define LOAD(from, at) (from)[at]
#define STORE(to, at, value) (to)[at] = (value)
#endif

#if VECTOR == 1
typedef float floats;
typedef int ints;
#define LANE_INDICES 0
#define TO_FLOATS convert_float
#else
typedef JOIN(float, VECTOR) floats;
typedef JOIN(int, VECTOR) ints;
constant int lane_indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_INDICES JOIN(vload, VECTOR)(0, lane_indices)
#define TO_FLOATS JOIN(convert_float, VECTOR)
#endif

typedef union float_lanes {
    floats all;
    float at[VECTOR];
} float_lanes;

typedef union int_lanes {
    ints all;
    int at[VECTOR];
} int_lanes;

/* What is finite stays so: an infinity in place of a mask's -1e9 would turn into NaN. */
#define WITHIN_HALF_RANGE(x) (isfinite(x) ? clamp(x, -65504.0f, 65504.0f) : (x))

INLINE float within_half_range(float value) {
    return WITHIN_HALF_RANGE(value);
}

INLINE floats all_within_half_range(floats values) {
    return WITHIN_HALF_RANGE(values);
}

#if VECTOR == 1
#define LOAD_VECTOR LOAD
#define STORE_VECTOR STORE
#elif HALF
#define LOAD_VECTOR(from, at) JOIN(vload_half, VECTOR)(0, (from) + (at))
#define STORE_VECTOR(to, at, value) JOIN(vstore_half, VECTOR)(all_within_half_range(value), 0, (to) + (at))
#else
#define LOAD_VECTOR(from, at) JOIN(vload, VECTOR)(0, (from) + (at))
#define STORE_VECTOR(to, at, value) JOIN(vstore, VECTOR)(value, 0, (to) + (at))
#endif

/* Loads `count` elements. The other lanes are 0, unless the stride is. */
INLINE floats load_lanes(const global element *from, int at, int stride, int count) {
    if (VECTOR == 1 || stride == 0)
        return LOAD(from, at);
    if (stride == 1 && count == VECTOR)
        return LOAD_VECTOR(from, at);
#if VECTOR == 4
    /* A GPU would keep an array in memory. */
    return (float4)(LOAD(from, at), count > 1 ? LOAD(from, at + stride) : 0.0f,
                    count > 2 ? LOAD(from, at + 2 * stride) : 0.0f,
                    count > 3 ? LOAD(from, at + 3 * stride) : 0.0f);
#else
    float_lanes values = {0.0f};
    for (int lane = 0; lane < count; lane++)
        values.at[lane] = LOAD(from, at + lane * stride);
    return values.all;
#endif
}

INLINE void store_lanes(global element *to, int at, int stride, int count, floats value) {
    if (VECTOR == 1 || (stride == 1 && count == VECTOR)) {
        STORE_VECTOR(to, at, value);
        return;
    }
#if VECTOR == 4
    for (int lane = 0; lane < count; lane++, value = value.yzwx)
        STORE(to, at + lane * stride, value.x);
#else
    float_lanes values = {value};
    for (int lane = 0; lane < count; lane++)
        STORE(to, at + lane * stride, values.at[lane]);
#endif
}

INLINE int divide(int index, divisor by) {
    return (int)((mul_hi((uint)index, by.magic) + (uint)index) >> by.shift);
}

/* Removes the lowest digit from `index`, and returns it. */
INLINE int take_digit(int *index, divisor base) {
    int whole = *index;
    *index = divide(whole, base);
    return whole - *index * base.value;
}

typedef struct digits {
    int outer, middle, inner;
} digits;

INLINE digits split_index(int index, radix bases) {
    digits result;
    result.inner = take_digit(&index, bases.inner);
    result.middle = take_digit(&index, bases.middle);
    result.outer = index;
    return result;
}

/* A macro, because Mesa 25.0 loses writes to a struct that is copied whole more than once, as an
 * argument is. No kernel may copy a struct that it has computed. */
#define offset_of(index, by)                                                                       \
    ((index).outer * (by).outer + (index).middle * (by).middle + (index).inner * (by).inner)

INLINE int row_start(row_layout layout, int row) {
    int within = take_digit(&row, layout.stride);
    return row * layout.stride.value * layout.length + within;
}

/* Macros, to serve scalars and vectors alike. Unlike clamp() and fmax(), they keep a NaN. */
#define MAXIMUM(a, b) ((a) > (b) || isnan(a) ? (a) : (b))
#define MINIMUM(a, b) ((a) < (b) || isnan(a) ? (a) : (b))
#define AT_LEAST(x, low) ((x) < (low) ? (low) : (x))
#define CLAMP(x, low, high) (AT_LEAST(x, low) > (high) ? (high) : AT_LEAST(x, low))

/* A GPU's quotients and roots may be three places off, which would put 41 / 41 under 1. One step of
 * Newton's method makes those exact that a float can hold. */
#if SERIAL
#define QUOTIENT(x, y) ((x) / (y))
#define ROOT(x) sqrt(x)
#else
#define CORRECTED(value, change) \
    (isfinite(change) && (change) != 0.0f ? (value) + (change) : (value))
#define QUOTIENT(x, y) CORRECTED((x) / (y), fma(-((x) / (y)), y, x) / (y))
#define ROOT(x) CORRECTED(sqrt(x), 0.5f * fma(-sqrt(x), sqrt(x), x) / sqrt(x))
#endif

#define HARD_SWISH(x) ((x) * CLAMP((x) + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f))
#define ACTIVATE(x, after)                                                                         \
    ((after).hard_swish ? HARD_SWISH(x) : CLAMP(x, (after).low, (after).high))

#define COMBINE(function, a, b)                                                                    \
    ((function) == REDUCE_SUM       ? (a) + (b)                                                    \
     : (function) == REDUCE_PRODUCT ? (a) * (b)                                                    \
     : (function) == REDUCE_MAX     ? MAXIMUM(a, b)                                                \
                                    : MINIMUM(a, b))

/* In a kernel that gives each result a work-group, whose size is a power of two, this combines the
 * items' values and hands the total to all of them. */
#if SERIAL
#define MEMBER 0
#define MEMBERS 1
#define GROUP_MEMORY
#define ACROSS_GROUP(function, value) (value)
#else
#define MEMBER ((int)get_local_id(0))
#define MEMBERS ((int)get_local_size(0))
#define GROUP_MEMORY local float group_memory[MAX_GROUP]
#define ACROSS_GROUP(function, value) across_group(group_memory, function, value)

INLINE float across_group(local float *shared, int function, float value) {
    shared[MEMBER] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = MEMBERS / 2; reach > 0; reach /= 2) {
        if (MEMBER < reach)
            shared[MEMBER] = COMBINE(function, shared[MEMBER], shared[MEMBER + reach]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float total = shared[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    return total;
}
#endif

#define COPY_AS(type, to, at, from, source)                                                        \
    (((global type *)(to))[at] = ((const global type *)(from))[source])
#define COPY_ELEMENT(to, at, from, source, bytes)                                                  \
    ((bytes) == 4   ? COPY_AS(uint, to, at, from, source)                                          \
     : (bytes) == 2 ? COPY_AS(ushort, to, at, from, source)                                        \
                    : COPY_AS(uchar, to, at, from, source))

/* The four operands of a map_params as one vector. */
#define WALK_STARTS(walk)                                                                          \
    (int4)((walk).starts[0], (walk).starts[1], (walk).starts[2], (walk).starts[3])
#define WALK_STRIDES(walk, axis)                                                                   \
    (int4)((walk).strides[0][axis], (walk).strides[1][axis], (walk).strides[2][axis],              \
           (walk).strides[3][axis])

#define MATRIX_START(stack, place)                                                                 \
    (divide((place).outer, (stack).shares[0]) * (stack).strides[0] +                               \
     divide((place).middle, (stack).shares[1]) * (stack).strides[1] +                              \
     divide((place).inner, (stack).shares[2]) * (stack).strides[2])
