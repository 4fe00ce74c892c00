/* Functions of one element. A quantised one is the real function, rounded once. */
#include "reference/kernels.h"
#include "reference/rescale.h"

static double gelu(double x, bool approximate) {
    if (approximate)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return x / 2 * erfc(-x * M_SQRT1_2);
}

static double real_function(const kernel_call *call, double x) {
    switch (call->type) {
    case FERRY_OP_ELU:
        return x < 0 ? expm1(x) : x;
    case FERRY_OP_GELU:
        return gelu(x, call->params->approximate);
    case FERRY_OP_HARD_SWISH:
        return x * clamp(x + 3, 0, 6) / 6;
    case FERRY_OP_LEAKY_RELU:
        return x < 0 ? x * call->params->alpha : x;
    case FERRY_OP_LOGISTIC:
        return logistic(x);
    case FERRY_OP_RELU:
        return clamp(x, 0, INFINITY);
    case FERRY_OP_RELU6:
        return clamp(x, 0, 6);
    case FERRY_OP_RELU_0_TO_1:
        return clamp(x, 0, 1);
    case FERRY_OP_RELU_N1_TO_1:
        return clamp(x, -1, 1);
    case FERRY_OP_TANH:
        return tanh(x);
    case FERRY_OP_ABS:
        return fabs(x);
    case FERRY_OP_CEIL:
        return ceil(x);
    case FERRY_OP_COS:
        return cos(x);
    case FERRY_OP_EXP:
        return exp(x);
    case FERRY_OP_FLOOR:
        return floor(x);
    case FERRY_OP_LOG:
        return log(x);
    case FERRY_OP_NEG:
        return -x;
    case FERRY_OP_ROUND:
        return nearbyint(x);
    case FERRY_OP_RSQRT:
        return 1 / sqrt(x);
    case FERRY_OP_SIGN:
        return isnan(x) ? x : (x > 0) - (x < 0);
    case FERRY_OP_SIN:
        return sin(x);
    case FERRY_OP_SQRT:
        return sqrt(x);
    case FERRY_OP_SQUARE:
        return x * x;
    default:
        return 0;
    }
}

static uint64_t integer_function(ferry_operator_type type, int64_t x) {
    switch (type) {
    case FERRY_OP_ABS:
        return x < 0 ? 0 - (uint64_t)x : (uint64_t)x;
    case FERRY_OP_NEG:
        return 0 - (uint64_t)x;
    case FERRY_OP_SIGN:
        return (uint64_t)((x > 0) - (x < 0));
    case FERRY_OP_SQUARE:
        return (uint64_t)x * (uint64_t)x;
    case FERRY_OP_LOGICAL_NOT:
        return !x;
    default:
        return 0;
    }
}

ferry_status reference_unary(const kernel_call *call) {
    if ((call->type == FERRY_OP_LOGISTIC || call->type == FERRY_OP_TANH) &&
        follows_int16_table(call))
        return reference_sigmoid16(call);
    const operand *x = &call->x;
    for (size_t i = 0; i < x->count && goes_on(call); i++) {
        if (is_integral(x))
            set_integer(&call->y, i, (int64_t)integer_function(call->type, get_integer(x, i)));
        else if (x->type == FERRY_FLOAT64)
            set_real(&call->y, i, real_function(call, get_real(x, i)));
        else
            set_real(&call->y, i, real_function(call, (float)get_real(x, i)));
    }
    return FERRY_OK;
}

ferry_status reference_swish(const kernel_call *call) {
    int16_t stored = 0;
    operand gate = call->y;
    gate.data = &stored;
    bool rounds = is_quantized(&gate) && call->operands->op->intermediate_count > 0;
    if (rounds) {
        gate.tensor = call->operands->intermediates[0];
        gate.scale = gate.tensor->quantization.scales[0];
        gate.zero_point = gate.tensor->quantization.zero_points[0];
    }
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        double x = get_real(&call->x, i);
        if (rounds)
            set_real(&gate, 0, logistic(x));
        set_real(&call->y, i, x * (rounds ? get_real(&gate, 0) : logistic(x)));
    }
    return FERRY_OK;
}

ferry_status reference_glu(const kernel_call *call) {
    operand linear = call_input(call, 1);
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        double x = get_real(&call->x, i);
        double gate = call->params->mode ? gelu(x, call->params->approximate) : x * logistic(x);
        set_real(&call->y, i, gate * get_real(&linear, i));
    }
    return FERRY_OK;
}

static bool holds_floats(const operand *x) {
    return x->kind & (KIND_FLOAT | KIND_RARE_FLOAT | KIND_COMPLEX);
}

/* Whole layers of weights come this way. Returns how many elements it has done. */
static size_t widen_int2(const operand *x, const operand *y) {
    const uint8_t *from = x->data;
    uint8_t *to = y->data;
    for (size_t i = 0; i < x->count / 4 * 2; i++) {
        uint32_t pair = from[i / 2] >> (i % 2 * 4), spread = (pair & 3U) | (pair & 12U) << 2U;
        to[i] = (uint8_t)(spread | (spread & 0x22U) * 6);
    }
    return x->count / 4 * 4;
}

/* Scales are ignored. A float that does not fit an integer saturates; an integer wraps. A complex
 * value gives its real part. */
ferry_status reference_cast(const kernel_call *call) {
    const operand *x = &call->x;
    operand y = call->y;
    if (y.kind & (KIND_QUANTIZED | KIND_INT4))
        y.kind = KIND_INTEGER;
    size_t first = x->type == FERRY_INT2 && y.type == FERRY_INT4 ? widen_int2(x, &y) : 0;
    if (x->kind == KIND_COMPLEX && y.kind == KIND_COMPLEX) {
        operand from = operand_parts(x), to = operand_parts(&y);
        for (size_t i = 0; i < from.count && goes_on(call); i++)
            set_real(&to, i, get_real(&from, i));
        return FERRY_OK;
    }
    for (size_t i = first; i < x->count && goes_on(call); i++) {
        if (holds_floats(x) || holds_floats(&y))
            set_real(&y, i, element_number(x->type, x->data, i));
        else
            set_integer(&y, i, get_integer(x, i));
    }
    return FERRY_OK;
}

/* Only QUANTIZE heeds the scale of an int32. */
static ferry_status requantize_int32(const kernel_call *call) {
    const ferry_quantization *from = &call->x.tensor->quantization,
                             *to = &call->y.tensor->quantization;
    multiplier by = multiplier_of((double)from->scales[0] / to->scales[0]);
    integer_range range = type_range(call->y.type);
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        int64_t steps = rescale(get_integer(&call->x, i) - from->zero_points[0], by);
        set_integer(&call->y, i, clamp_integer(steps + to->zero_points[0], range.low, range.high));
    }
    return FERRY_OK;
}

ferry_status reference_convert(const kernel_call *call) {
    if (call->type == FERRY_OP_QUANTIZE &&
        (call->x.type == FERRY_INT32 || call->y.type == FERRY_INT32))
        return requantize_int32(call);
    if (call->y.type == FERRY_FLOAT32) {
        enum { CHUNK = 1 << 16 };
        for (size_t i = 0, count = call->x.count; i < count && goes_on(call); i += CHUNK)
            elements_to_reals(call->x.tensor, call->x.data, i,
                              count - i < CHUNK ? count : i + CHUNK, call->y.data);
        return FERRY_OK;
    }
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        operand x = operand_channel(&call->x, operand_channel_of(&call->x, i));
        operand y = operand_channel(&call->y, operand_channel_of(&call->y, i));
        if (is_quantized(&x) && is_quantized(&y) && y.scale > 0)
            set_steps(&y, i,
                      rescale((int64_t)get_centered(&x, i), multiplier_of(x.scale / y.scale)),
                      FERRY_ACTIVATION_NONE);
        else
            set_real(&y, i, get_real(&x, i));
    }
    return FERRY_OK;
}
