/* Like map, on operands of any type. Quantised ones count as their real values. LONG compiles the
 * sine, the cosine and the power of floats, whose code is long, in place of the other functions. */

#define COMPARISONS(to_number)                                                                     \
    case MAP_EQUAL: return to_number((x == y) & 1);                                                \
    case MAP_NOT_EQUAL: return to_number((x != y) & 1);                                            \
    case MAP_LESS: return to_number((x < y) & 1);                                                  \
    case MAP_LESS_EQUAL: return to_number((x <= y) & 1);                                           \
    case MAP_GREATER: return to_number((x > y) & 1);                                               \
    case MAP_GREATER_EQUAL: return to_number((x >= y) & 1)

/* Integers wrap. No divisor is 0 or -1. */
INLINE int4 evaluate_integers(int function, int4 x, int4 y, int4 z, int alpha) {
    const uint4 left = as_uint4(x), right = as_uint4(y);
    switch (function) {
    case MAP_FILL: return alpha;
    case MAP_SCALE: return as_int4(left * (uint)alpha);
    case MAP_ADD: return as_int4(left + right);
    case MAP_SUB: return as_int4(left - right);
    case MAP_MUL: return as_int4(left * right);
    case MAP_MAXIMUM: return max(x, y);
    case MAP_MINIMUM: return min(x, y);
    case MAP_SELECT: return z != 0 ? x : y;
    case MAP_NOT: return (x == 0) & 1;
    COMPARISONS(convert_int4);
    }
    const int4 quotient = x / y, rest = x - quotient * y;
    const int4 rounds_down = (rest != 0) & ((x ^ y) < 0);
    return function == MAP_DIV         ? quotient
           : function == MAP_FLOOR_DIV ? quotient + rounds_down
                                       : rest + (y & rounds_down);
}

INLINE float4 evaluate_reals(int function, float4 x, float4 y, float alpha) {
#if LONG
    return function == MAP_SIN ? sin(x) : function == MAP_COS ? cos(x) : pow(x, y);
#else
    switch (function) {
    case MAP_FILL: return alpha;
    case MAP_SCALE: return x * alpha;
    case MAP_ADD: return x + y;
    case MAP_SUB: return x - y;
    case MAP_MUL: return x * y;
    case MAP_MAXIMUM: return MAXIMUM(x, y);
    case MAP_MINIMUM: return MINIMUM(x, y);
    case MAP_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case MAP_PRELU: return x >= 0.0f ? x : x * y;
    COMPARISONS(convert_float4);
    }
    return QUOTIENT(x, y);
#endif
}

/* The bits of a float, or else the stored integers. */
INLINE int4 load_operand(int type, const global uchar *from, int at, int stride, int count) {
    if (LONG || type == STORED_FLOAT)
        return as_int4(load_floats((const global element *)from, at, stride, count));
    return load_integers(type, from, at, stride, count);
}

INLINE float4 as_reals(format from, int4 loaded) {
    return LONG || from.type == STORED_FLOAT ? as_float4(loaded) : real_values(from, loaded);
}

kernel void typed_map(BUFFER(x), BUFFER(y), BUFFER(z), BUFFER(output), const typed_map_params p) {
    OPEN(const uchar, x);
    OPEN(const uchar, y);
    OPEN(const uchar, z);
    OPEN(uchar, output);
    int index = get_global_id(0);
    if (index >= p.walk.items)
        return;
    const int first = take_digit(&index, p.walk.lengths[0]) * 4;
    const int count = min(4, p.walk.inner_length - first);
    int4 at = WALK_STARTS(p.walk) + first * WALK_STRIDES(p.walk, 0);
    for (int axis = 1; axis < p.walk.rank; axis++)
        at += take_digit(&index, p.walk.lengths[axis]) * WALK_STRIDES(p.walk, axis);
    const int4 strides = WALK_STRIDES(p.walk, 0);

    int4 a = 0, b = 0, c = 0;
    if (p.walk.inputs > 0)
        a = load_operand(p.formats[0].type, x, at.x, strides.x, count);
    if (p.walk.inputs > 1)
        b = load_operand(p.formats[1].type, y, at.y, strides.y, count);
    if (!LONG && p.walk.inputs > 2)
        c = convert_int4(load_bytes(z, at.z, strides.z, count));

    const format to = p.formats[3];
    int4 result;
    if (!LONG && p.walk.function == MAP_LOOK_UP) {
        result = gather_integers(to.type, y, a & (p.formats[0].type == STORED_INT16 ? 65535 : 255));
    } else if (!LONG && p.in_integers) {
        result = WITHIN(int4, evaluate_integers(p.walk.function, a, b, c, (int)p.walk.alpha),
                       convert_int_sat(p.walk.low), convert_int_sat(p.walk.high));
        result = to.type == STORED_BOOL ? TRUTH(result) : result;
    } else {
        float4 values = evaluate_reals(p.walk.function, as_reals(p.formats[0], a),
                                       as_reals(p.formats[1], b), p.walk.alpha);
        values = CLAMP(values, p.walk.low, p.walk.high);
        if (LONG || to.type == STORED_FLOAT) {
            store_floats((global element *)output, at.w, strides.w, count, values);
            return;
        }
        result = stored_values(to, values);
    }
    /* Oclgrind 21.10 widens a true lane to 255. */
    result &= to.type == STORED_BOOL ? 1 : -1;
    store_integers(to.type, output, at.w, strides.w, count, result);
}
