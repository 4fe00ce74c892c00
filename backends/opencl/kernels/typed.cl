/* What the kernels on tensors of other types share with attention: they work on four elements at a
 * time. */

INLINE bool is_word_aligned(const global void *address) {
    return ((size_t)address & 3) == 0;
}

/* Oclgrind 21.10 misreads a scalar among the vectors of min(), max() or clamp(). */
#define WITHIN(type, values, low, high) clamp(values, (type)(low), (type)(high))

/* 1 for what is not 0. Of a comparison and `& 1`, Oclgrind 21.10 makes 255. */
#define TRUTH(values) as_int4(min(as_uint4(values), (uint4)1))

/* Lanes from `count` on repeat the last one, so nothing past a tensor's end is read. */
#define LANES(at, stride, count) ((at) + min((int4)(0, 1, 2, 3), (int4)((count) - 1)) * (stride))
#define GATHER(type, from, at)                                                                     \
    (type)((from)[(at).x], (from)[(at).y], (from)[(at).z], (from)[(at).w])
#define SCATTER(to, at, count, values)                                                             \
    do {                                                                                           \
        (to)[(at).x] = (values).x;                                                                 \
        if ((count) > 1) (to)[(at).y] = (values).y;                                                \
        if ((count) > 2) (to)[(at).z] = (values).z;                                                \
        if ((count) > 3) (to)[(at).w] = (values).w;                                                \
    } while (0)

INLINE uchar4 load_bytes(const global uchar *from, int at, int stride, int count) {
    if (stride == 1 && count >= 4 && is_word_aligned(from + at))
        return *(const global uchar4 *)(from + at);
    const int4 lanes = LANES(at, stride, count);
    return GATHER(uchar4, from, lanes);
}

INLINE int4 widen_bytes(int type, uchar4 bytes) {
    return type == STORED_INT8 ? convert_int4(as_char4(bytes)) : convert_int4(bytes);
}

INLINE int4 gather_integers(int type, const global uchar *from, int4 lanes) {
    if (type <= STORED_BOOL)
        return widen_bytes(type, GATHER(uchar4, from, lanes));
    if (type == STORED_INT16)
        return GATHER(int4, (const global short *)from, lanes);
    return GATHER(int4, (const global int *)from, lanes);
}

INLINE int4 load_integers(int type, const global uchar *from, int at, int stride, int count) {
    return type <= STORED_BOOL ? widen_bytes(type, load_bytes(from, at, stride, count))
                               : gather_integers(type, from, LANES(at, stride, count));
}

INLINE void store_integers(int type, global uchar *to, int at, int stride, int count, int4 values) {
    const int4 lanes = LANES(at, stride, count);
    if (type == STORED_INT32)
        SCATTER((global int *)to, lanes, count, values);
    else if (type == STORED_INT16)
        SCATTER((global short *)to, lanes, count, values);
    else if (stride == 1 && count >= 4 && is_word_aligned(to + at))
        *(global uchar4 *)(to + at) = convert_uchar4(values & 255);
    else
        SCATTER(to, lanes, count, values);
}

INLINE float4 load_floats(const global element *from, int at, int stride, int count) {
    const int4 lanes = LANES(at, stride, count);
    return (float4)(LOAD(from, lanes.x), LOAD(from, lanes.y), LOAD(from, lanes.z),
                    LOAD(from, lanes.w));
}

INLINE void store_floats(global element *to, int at, int stride, int count, float4 values) {
    STORE(to, at, values.x);
    if (count > 1)
        STORE(to, at + stride, values.y);
    if (count > 2)
        STORE(to, at + 2 * stride, values.z);
    if (count > 3)
        STORE(to, at + 3 * stride, values.w);
}

INLINE float4 real_values(format from, int4 stored) {
    return convert_float4(stored - from.zero_point) * (from.scale != 0.0f ? from.scale : 1.0f);
}

/* Rounds to steps, or cuts off a plain integer's fraction. A NaN gives zero. */
INLINE int4 stored_values(format to, float4 values) {
    if (to.type == STORED_BOOL)
        return TRUTH(values != 0.0f);
    values = isnan(values) ? 0.0f : values;
    if (to.type == STORED_INT32)
        return convert_int4_sat(values);
    if (to.scale != 0.0f)
        values = round(QUOTIENT(values, (float4)to.scale)) + (float)to.zero_point;
    const float span = to.type == STORED_INT16 ? 65536.0f : 256.0f;
    const float low = to.type == STORED_UINT8 ? 0.0f : -0.5f * span;
    return convert_int4(WITHIN(float4, values, low, low + span - 1.0f));
}

/* ---- Integer layers ---- */

/* LiteRT's product with fraction * 2^(exponent - 31), which rounds twice. */
INLINE int4 rescale(int4 value, int4 fraction, int4 exponent) {
    const int4 left = max(exponent, (int4)0), right = left - exponent, most = (int4)INT_MAX >> left;
    value = as_int4(as_uint4(clamp(value, -most, most)) << as_uint4(left));
    const uint4 low = as_uint4(value) * as_uint4(fraction);
    const int4 high = mul_hi(value, fraction) * 2 + as_int4(((low >> 30) + 1) >> 1);
    const uint4 shift = as_uint4(right);
    const int4 magnitude = as_int4((abs(high) + ((uint4)1 << shift >> 1)) >> shift);
    return high < 0 ? -magnitude : magnitude;
}

INLINE int4 requantize(int4 sums, const global int4 *terms, int zero_point, float low, float high) {
    sums = rescale(add_sat(sums, terms[TERM_BIAS]), terms[TERM_FRACTION], terms[TERM_EXPONENT]);
    return WITHIN(int4, sums, (int)low - zero_point, (int)high - zero_point) + zero_point;
}

/* The sums of an int16 layer can pass 32 bits, and a float holds them well within a step. */
INLINE int4 requantize_words(float4 sums, const global int4 *terms, int zero_point, float low,
                             float high) {
    sums = (sums + as_float4(terms[TERM_BIAS])) * as_float4(terms[TERM_FRACTION]);
    return convert_int4(WITHIN(float4, floor(sums + 0.5f) + (float)zero_point, low, high));
}

/* The result of a layer whose input was rounded to a grid of this scale. */
INLINE float4 scale_back(int4 sums, const global int4 *terms, float scale, float low, float high) {
    const float4 values = convert_float4(sums) * scale * as_float4(terms[TERM_FRACTION]) +
                          as_float4(terms[TERM_BIAS]);
    return CLAMP(values, low, high);
}

/* ---- Slices of a depth ---- */

/* A group's second axis splits the depth of a product. Its first slice gets the total. */
#if SERIAL
#define SLICE 0
#define SLICES 1
#define SLICE_MEMORY(type)
#define ADD_SLICES(value)
#else
#define SLICE ((int)get_local_id(1))
#define SLICES ((int)get_local_size(1))
#define SLICE_MEMORY(type) local type slice_memory[MAX_GROUP]
#define ADD_SLICES(value)                                                                          \
    do {                                                                                           \
        slice_memory[SLICE * MEMBERS + MEMBER] = (value);                                          \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        for (int other = 1; SLICE == 0 && other < SLICES; other++)                                 \
            (value) += slice_memory[other * MEMBERS + MEMBER];                                     \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
    } while (0)
#endif

/* ---- Narrow weights, of BITS each ---- */

#ifdef BITS
#define STEP_VECTORS (BITS / 4)

/* NARROW_STEP weights for each of four units. */
typedef struct narrow_step {
    uint4 words[STEP_VECTORS];
    float4 scale, zero;
} narrow_step;

/* Under this exponent a float's low bits count ones, which spares a conversion. */
#define UNIT_EXPONENT 0x4B000000u

INLINE void load_step(narrow_step *made, const global uint4 *packed, const narrow_matrix *matrix,
                      int steps, int step, int own_quad) {
    const int panel = (own_quad / NARROW_PANEL * steps + step) * STEP_VECTORS;
    UNROLL for (int i = 0; i < STEP_VECTORS; i++)
        made->words[i] = packed[(panel + i) * NARROW_PANEL + own_quad % NARROW_PANEL];
#if BITS < 16
    const int block = divide(step, matrix->block_steps) * matrix->quads + own_quad;
    made->scale = matrix->has_half_scales
                     ? vloada_half4(block, (const global half *)(packed + matrix->scales))
                     : as_float4(packed[matrix->scales + block]);
    made->zero = matrix->zero_points ? as_float4(packed[matrix->zero_points + block])
                                   : (float4)matrix->zero_point;
    made->zero += as_float(UNIT_EXPONENT);
#endif
}

INLINE float4 step_weights(const narrow_step *step, int k) {
    const uint4 bits = step->words[k * BITS / 32] >> (k * BITS % 32) & ((1u << BITS) - 1);
#if BITS < 16
    return (as_float4(bits | UNIT_EXPONENT) - step->zero) * step->scale;
#else
    const ushort4 halves = convert_ushort4(bits);
    return vload_half4(0, (const half *)&halves);
#endif
}
#endif

/* ---- Attention ---- */

/* A score that is added to this is lost in the rounding, so it is not computed. */
#define HIDDEN -1e30f

#define EACH(i, count) for (int i = MEMBER; i < (count); i += MEMBERS)

#if SERIAL
#define MEET
#else
#define MEET barrier(CLK_LOCAL_MEM_FENCE)
#endif

/* What is added to the scores, or stands in their place where `replaces` is set. */
INLINE float4 load_mask(const global uchar *mask, int at, int stride, int count, int masking,
                        float fill, int4 *replaces) {
    *replaces = 0;
    if (masking == MASK_NONE)
        return 0.0f;
    if (masking == MASK_ADDED) {
        const float4 added = load_floats((const global element *)mask, at, stride, count);
        *replaces = added <= HIDDEN;
        return added;
    }
    const int4 is_set = convert_int4(load_bytes(mask, at, stride, count)) != 0;
    *replaces = masking == MASK_HIDES ? is_set : ~is_set;
    return *replaces ? (float4)fill : (float4)0.0f;
}
