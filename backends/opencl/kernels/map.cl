/* Applies a function to strided, broadcast operands: all arithmetic, activations and moves.
 * FAMILY picks which functions are compiled in, so that a model builds only those it may need. */

#define SQRT_2_OVER_PI 0.7978845608f
#define GELU_CUBIC 0.044715f

INLINE floats logistic(floats x) {
    return 1.0f / (1.0f + exp(-x));
}

/* Twice the argument of tanh in GELU's approximation, since (1 + tanh(u)) / 2 = logistic(2u). */
INLINE floats gelu_argument(floats x) {
    return 2.0f * SQRT_2_OVER_PI * (x + GELU_CUBIC * x * x * x);
}

INLINE floats normal_cdf(floats x) {
    return 0.5f * (1.0f + erf(x * M_SQRT1_2_F));
}

INLINE floats evaluate(int function, floats x, floats y, floats z, float alpha, float beta) {
    switch (function) {
#if FAMILY == 0
    case MAP_FILL: return alpha;
    case MAP_SCALE: return x * alpha;
    case MAP_ADD: return x + y;
    case MAP_SUB: return x - y;
    case MAP_MUL: return x * y;
    case MAP_DIV: return x / y;
    case MAP_MAXIMUM: return MAXIMUM(x, y);
    case MAP_MINIMUM: return MINIMUM(x, y);
    case MAP_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case MAP_PRELU: return x >= 0.0f ? x : x * y;
    case MAP_SELECT: return z != 0.0f ? x : y;
    case MAP_ABS: return fabs(x);
    case MAP_SQUARE: return x * x;
    case MAP_SQRT: return sqrt(x);
    case MAP_RSQRT: return 1.0f / sqrt(x);
    case MAP_FLOOR: return floor(x);
    case MAP_CEIL: return ceil(x);
    case MAP_ROUND: return rint(x);
    case MAP_LEAKY_RELU: return x > 0.0f ? x : x * alpha;
    case MAP_HARD_SWISH: return HARD_SWISH(x);
#elif FAMILY == 1
    case MAP_EXP: return exp(x);
    case MAP_LOG: return log(x);
    case MAP_LOGISTIC: return logistic(x);
    case MAP_TANH: return tanh(x);
    case MAP_ELU: return x < 0.0f ? expm1(x) : x;
    case MAP_SWISH: return x * logistic(x);
    case MAP_GELU: return x * normal_cdf(x);
    case MAP_GELU_TANH: return x * logistic(gelu_argument(x));
#else
    case MAP_CLAMP_OUTPUT_SLOPE: return y > alpha && y < beta ? x : 0.0f;
    case MAP_LOGISTIC_OUTPUT_SLOPE: return x * y * (1.0f - y);
    case MAP_TANH_OUTPUT_SLOPE: return x * (1.0f - y * y);
    case MAP_SQRT_OUTPUT_SLOPE: return 0.5f * x / y;
    case MAP_RSQRT_OUTPUT_SLOPE: return -0.5f * x * y * y * y;
    case MAP_ELU_OUTPUT_SLOPE: return y < 0.0f ? x * (y + 1.0f) : x;
    case MAP_ABS_SLOPE: return y > 0.0f ? x : y < 0.0f ? -x : 0.0f;
    case MAP_SQUARE_SLOPE: return 2.0f * x * y;
    case MAP_LEAKY_RELU_SLOPE: return y > 0.0f ? x : x * alpha;
    case MAP_HARD_SWISH_SLOPE: return y <= -3.0f ? 0.0f : y >= 3.0f ? x : x * (y / 3.0f + 0.5f);
    case MAP_SWISH_SLOPE: {
        const floats gate = logistic(y);
        return x * (gate + y * gate * (1.0f - gate));
    }
    case MAP_GELU_SLOPE:
        return x * (normal_cdf(y) + y * 0.5f * SQRT_2_OVER_PI * exp(-0.5f * y * y));
    case MAP_GELU_TANH_SLOPE: {
        const floats gate = logistic(gelu_argument(y));
        const floats inner = 2.0f * SQRT_2_OVER_PI * (1.0f + 3.0f * GELU_CUBIC * y * y);
        return x * (gate + y * gate * (1.0f - gate) * inner);
    }
    case MAP_DIVISOR_SLOPE: return -x * (y / z) / z;
    case MAP_SQUARED_DIFFERENCE_SLOPE: return alpha * x * (y - z);
    case MAP_PRELU_INPUT_SLOPE: return y > 0.0f ? x : x * z;
    case MAP_PRELU_ALPHA_SLOPE: return y > 0.0f ? 0.0f : x * y;
#endif
    }
    return x;
}

INLINE floats load_condition(const global uchar *from, int at, int stride, int count) {
    float_lanes values = {0.0f};
    for (int lane = 0; lane < count; lane++)
        values.at[lane] = from[at + lane * stride];
    return values.all;
}

kernel void map(BUFFER(x), BUFFER(y), BUFFER(z), BUFFER(output), const map_params p) {
    OPEN(const element, x);
    OPEN(const element, y);
    OPEN(const element, z);
    OPEN(element, output);
    int index = get_global_id(0);
    if (index >= p.items)
        return;
    const int first = take_digit(&index, p.lengths[0]) * VECTOR;
    const int count = VECTOR == 1 ? 1 : min(VECTOR, p.inner_length - first);
    int at[4];
    UNROLL for (int operand = 0; operand < 4; operand++)
        at[operand] = p.starts[operand] + first * p.strides[operand][0];
    UNROLL for (int axis = 1; axis < MAX_AXES; axis++) {
        if (axis >= p.rank)
            break;
        const int digit = take_digit(&index, p.lengths[axis]);
        UNROLL for (int operand = 0; operand < 4; operand++)
            at[operand] += digit * p.strides[operand][axis];
    }

    floats values[3] = {0.0f, 0.0f, 0.0f};
    if (p.inputs > 0)
        values[0] = load_lanes(x, at[0], p.strides[0][0], count);
    if (p.inputs > 1)
        values[1] = load_lanes(y, at[1], p.strides[1][0], count);
    if (p.function == MAP_SELECT)
        values[2] = load_condition((const global uchar *)z, at[2], p.strides[2][0], count);
    else if (p.inputs > 2)
        values[2] = load_lanes(z, at[2], p.strides[2][0], count);
    floats result = evaluate(p.function, values[0], values[1], values[2], p.alpha, p.beta);
    result = CLAMP(result, p.low, p.high);
    if (p.accumulate)
        result += load_lanes(output, at[3], p.strides[3][0], count);
    store_lanes(output, at[3], p.strides[3][0], count, result);
}
