/* Elementwise functions, for map and for the chains that other kernels end with. FAMILY and CHAIN
 * pick which are compiled in, so that a model builds only those it may need. */

#ifndef FAMILY
#define FAMILY -1
#endif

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
#if FAMILY == 0 || CHAIN
    case MAP_FILL: return alpha;
    case MAP_SCALE: return x * alpha;
    case MAP_ADD: return x + y;
    case MAP_SUB: return x - y;
    case MAP_MUL: return x * y;
    case MAP_DIV: return QUOTIENT(x, y);
    case MAP_MAXIMUM: return MAXIMUM(x, y);
    case MAP_MINIMUM: return MINIMUM(x, y);
    case MAP_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case MAP_PRELU: return x >= 0.0f ? x : x * y;
    case MAP_SELECT: return z != 0.0f ? x : y;
    case MAP_ABS: return fabs(x);
    case MAP_SQUARE: return x * x;
    case MAP_SQRT: return ROOT(x);
    case MAP_RSQRT: return 1.0f / sqrt(x);
    case MAP_FLOOR: return floor(x);
    case MAP_CEIL: return ceil(x);
    case MAP_ROUND: return rint(x);
    case MAP_LEAKY_RELU: return x > 0.0f ? x : x * alpha;
    case MAP_HARD_SWISH: return HARD_SWISH(x);
#endif
#if FAMILY == 1 || CHAIN == 2
    case MAP_EXP: return exp(x);
    case MAP_LOG: return log(x);
    case MAP_LOGISTIC: return logistic(x);
    case MAP_TANH: return tanh(x);
    case MAP_ELU: return x < 0.0f ? expm1(x) : x;
    case MAP_SWISH: return x * logistic(x);
    case MAP_GELU: return x * normal_cdf(x);
    case MAP_GELU_TANH: return x * logistic(gelu_argument(x));
#endif
#if FAMILY == 2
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

#if CHAIN
INLINE int channel_at(const global chain_params *chain, int at) {
    at = divide(at, chain->channel_stride);
    return take_digit(&at, chain->channels);
}

INLINE floats channel_terms(const global chain_params *chain, const global float *terms, int at,
                            int stride, int count) {
    const int first = channel_at(chain, at);
#if VECTOR == 1
    return terms[first];
#else
    const int spacing = chain->channel_stride.value;
    if (stride == spacing && first + VECTOR <= chain->channels.value)
        return JOIN(vload, VECTOR)(0, terms + first);
    if (divide(at, chain->channel_stride) == divide(at + (count - 1) * stride, chain->channel_stride))
        return terms[first];
    float values[VECTOR];
    for (int lane = 0; lane < VECTOR; lane++)
        values[lane] = terms[channel_at(chain, at + min(lane, count - 1) * stride)];
    return JOIN(vload, VECTOR)(0, values);
#endif
}

/* `value` is of `count` elements of the output, from `at` on and `stride` apart. */
INLINE floats run_chain(const global chain_params *chain, const global element *extra, floats value,
                        int at, int stride, int count) {
    const global float *terms = (const global float *)(chain + 1);
    _Pragma("nounroll") for (int i = 0; i < chain->length; i++) {
        const global chain_link *link = &chain->links[i];
        floats other = value;
        if (link->operand == OPERAND_SCALAR)
            other = terms[link->first_term];
        else if (link->operand == OPERAND_CHANNELS)
            other = channel_terms(chain, terms + link->first_term, at, stride, count);
        else if (link->operand == OPERAND_EXTRA)
            other = load_lanes(extra, at, stride, count);
        value = evaluate(link->function, link->is_second ? other : value,
                         link->is_second ? value : other, 0.0f, link->alpha, 0.0f);
        value = CLAMP(value, link->low, link->high);
    }
    return value;
}
#endif
