/* Functions of several elements, with broadcasting. Plain integers wrap when they overflow. */
#include "base/strings.h"
#include "reference/kernels.h"
#include "reference/rescale.h"
#include "reference/walk.h"

static double floor_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_function(ferry_operator_type type, double a, double b) {
    switch (type) {
    case FERRY_OP_ADD:
    case FERRY_OP_STABLEHLO_ADD:
        return a + b;
    case FERRY_OP_SUB:
        return a - b;
    case FERRY_OP_MUL:
    case FERRY_OP_STABLEHLO_MULTIPLY:
        return a * b;
    case FERRY_OP_DIV:
        return a / b;
    case FERRY_OP_FLOOR_DIV:
        return floor(a / b);
    case FERRY_OP_FLOOR_MOD:
        return floor_mod(a, b);
    case FERRY_OP_MAXIMUM:
    case FERRY_OP_STABLEHLO_MAXIMUM:
        return maximum(a, b);
    case FERRY_OP_MINIMUM:
    case FERRY_OP_STABLEHLO_MINIMUM:
        return minimum(a, b);
    case FERRY_OP_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case FERRY_OP_POW:
        return pow(a, b);
    case FERRY_OP_PRELU:
        return a < 0 ? a * b : a;
    default:
        return atan2(a, b);
    }
}

static uint64_t integer_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2)
            power *= base;
    return power;
}

static uint64_t integer_quotient(ferry_operator_type type, int64_t a, int64_t b) {
    uint64_t quotient = b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b);
    if (type == FERRY_OP_DIV)
        return quotient;
    quotient -= b != -1 && a % b != 0 && (a < 0) != (b < 0);
    return type == FERRY_OP_FLOOR_DIV ? quotient : (uint64_t)a - quotient * (uint64_t)b;
}

static uint64_t integer_function(ferry_operator_type type, int64_t a, int64_t b, bool is_uint64) {
    uint64_t left = (uint64_t)a;
    uint64_t right = (uint64_t)b;
    bool is_greater = is_uint64 ? left > right : a > b;
    switch (type) {
    case FERRY_OP_ADD:
    case FERRY_OP_STABLEHLO_ADD:
        return left + right;
    case FERRY_OP_SUB:
        return left - right;
    case FERRY_OP_MUL:
    case FERRY_OP_STABLEHLO_MULTIPLY:
        return left * right;
    case FERRY_OP_MAXIMUM:
    case FERRY_OP_STABLEHLO_MAXIMUM:
    case FERRY_OP_LOGICAL_OR:
        return is_greater ? left : right;
    case FERRY_OP_MINIMUM:
    case FERRY_OP_STABLEHLO_MINIMUM:
    case FERRY_OP_LOGICAL_AND:
        return is_greater ? right : left;
    case FERRY_OP_SQUARED_DIFFERENCE:
        return (left - right) * (left - right);
    case FERRY_OP_STABLEHLO_AND:
        return left & right;
    case FERRY_OP_STABLEHLO_SHIFT_LEFT:
        return right < 64 ? left << right : 0;
    case FERRY_OP_BITWISE_XOR:
        return left ^ right;
    case FERRY_OP_POW:
        return integer_power(left, right);
    default:
        return integer_quotient(type, a, b);
    }
}

static ferry_status run_integers(const kernel_call *call, const operand *a, const operand *b) {
    ferry_operator_type type = call->type;
    bool divides = type == FERRY_OP_DIV || type == FERRY_OP_FLOOR_DIV || type == FERRY_OP_FLOOR_MOD;
    int64_t low = to_integer(activate(-INFINITY, call->params->activation));
    int64_t high = to_integer(activate(INFINITY, call->params->activation));
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        int64_t left = get_integer(a, index_broadcast(&a->shape, &w));
        int64_t right = get_integer(b, index_broadcast(&b->shape, &w));
        if (divides && right == 0)
            return FAIL(call->error, FERRY_BAD_DATA, "an integer is divided by zero");
        if (type == FERRY_OP_POW && right < 0)
            return FAIL(call->error, FERRY_BAD_DATA, "an integer is raised to the power %lld",
                        (long long)right);
        set_integer(&call->y, w.index,
                    (int64_t)integer_function(type, left, right, a->kind == KIND_UINT64));
        set_integer(&call->y, w.index, clamp_integer(get_integer(&call->y, w.index), low, high));
    }
    return FERRY_OK;
}

/* Both terms are brought to one scale, with spare low bits, before they are added. */
static void add_quantized(const kernel_call *call, const operand *a, const operand *b) {
    double spare = a->type == FERRY_INT16 ? 0x1p15 : 0x1p20;
    double common = 2 * fmax(a->scale, b->scale);
    multiplier for_a = multiplier_of(a->scale / common);
    multiplier for_b = multiplier_of(b->scale / common);
    multiplier for_sum = multiplier_of(common / (spare * call->y.scale));
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        int64_t left = (int64_t)(get_centered(a, index_broadcast(&a->shape, &w)) * spare);
        int64_t right = (int64_t)(get_centered(b, index_broadcast(&b->shape, &w)) * spare);
        int64_t sum =
            rescale(left, for_a) + rescale(right, for_b) * (call->type == FERRY_OP_SUB ? -1 : 1);
        set_steps(&call->y, w.index, rescale(sum, for_sum), call->params->activation);
    }
}

static void multiply_quantized(const kernel_call *call, const operand *a, const operand *b) {
    multiplier by = multiplier_of((float)a->scale * (float)b->scale / (float)call->y.scale);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        double product = get_centered(a, index_broadcast(&a->shape, &w)) *
                         get_centered(b, index_broadcast(&b->shape, &w));
        set_steps(&call->y, w.index, rescale((int64_t)product, by), call->params->activation);
    }
}

static void run_reals(const kernel_call *call, const operand *a, const operand *b) {
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        double result = real_function(call->type, get_real(a, index_broadcast(&a->shape, &w)),
                                      get_real(b, index_broadcast(&b->shape, &w)));
        set_real(&call->y, w.index, activate(result, call->params->activation));
    }
}

static void multiply_complex(const kernel_call *call, const operand *a, const operand *b) {
    operand p = operand_parts(a), q = operand_parts(b), y = operand_parts(&call->y);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t i = 2 * index_broadcast(&a->shape, &w), j = 2 * index_broadcast(&b->shape, &w);
        double left[] = {get_real(&p, i), get_real(&p, i + 1)};
        double right[] = {get_real(&q, j), get_real(&q, j + 1)};
        set_real(&y, 2 * w.index, left[0] * right[0] - left[1] * right[1]);
        set_real(&y, 2 * w.index + 1, left[0] * right[1] + left[1] * right[0]);
    }
}

ferry_status reference_binary(const kernel_call *call) {
    const operand *a = &call->x;
    operand b = call_input(call, 1);
    if (is_integral(a))
        return run_integers(call, a, &b);
    if (is_quantized(a) && (call->type == FERRY_OP_ADD || call->type == FERRY_OP_SUB))
        add_quantized(call, a, &b);
    else if (is_quantized(a) && call->type == FERRY_OP_MUL)
        multiply_quantized(call, a, &b);
    else if (a->kind == KIND_COMPLEX)
        multiply_complex(call, a, &b);
    else
        run_reals(call, a, &b);
    return FERRY_OK;
}

/* A signed value keeps its sign, and a shift is cut to the type's width less one. */
ferry_status reference_right_shift(const kernel_call *call) {
    const operand *a = &call->x;
    operand b = call_input(call, 1);
    bool is_signed = type_range(a->type).low < 0;
    uint64_t widest = ferry_type_bits(a->type) - 1U;
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        int64_t value = get_integer(a, index_broadcast(&a->shape, &w));
        int64_t asked = get_integer(&b, index_broadcast(&b.shape, &w));
        uint64_t shift = is_signed && asked < 0 ? 0 : (uint64_t)asked;
        shift = shift < widest ? shift : widest;
        uint64_t sign = is_signed && value < 0 ? UINT64_MAX : 0;
        set_integer(&call->y, w.index, (int64_t)((((uint64_t)value ^ sign) >> shift) ^ sign));
    }
    return FERRY_OK;
}

static bool holds(ferry_operator_type type, bool less, bool equal, bool greater) {
    switch (type) {
    case FERRY_OP_EQUAL:
        return equal;
    case FERRY_OP_NOT_EQUAL:
        return !equal;
    case FERRY_OP_GREATER:
        return greater;
    case FERRY_OP_GREATER_EQUAL:
        return greater || equal;
    case FERRY_OP_LESS:
        return less;
    default:
        return less || equal;
    }
}

ferry_status reference_compare(const kernel_call *call) {
    const operand *a = &call->x;
    operand b = call_input(call, 1);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t i = index_broadcast(&a->shape, &w);
        size_t j = index_broadcast(&b.shape, &w);
        if (a->type == FERRY_STRING) {
            int order = string_compare(get_string(a, i), get_string(&b, j));
            set_integer(&call->y, w.index, holds(call->type, false, order == 0, false));
            continue;
        }
        bool less = is_integral(a) ? get_integer(a, i) < get_integer(&b, j)
                                   : get_real(a, i) < get_real(&b, j);
        bool greater = is_integral(a) ? get_integer(a, i) > get_integer(&b, j)
                                      : get_real(a, i) > get_real(&b, j);
        bool equal = !less && !greater && get_real(a, i) == get_real(&b, j);
        set_integer(&call->y, w.index, holds(call->type, less, equal, greater));
    }
    return FERRY_OK;
}

ferry_status reference_add_n(const kernel_call *call) {
    const ferry_operands *operands = call->operands;
    ferry_type type = call->x.type;
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        double real = 0;
        uint64_t integer = 0;
        for (int32_t term = 0; term < operands->op->input_count; term++) {
            if (is_integral(&call->x))
                integer += (uint64_t)element_integer(type, operands->input_data[term], i);
            else
                real += element_number(type, operands->input_data[term], i);
        }
        if (is_integral(&call->x))
            set_integer(&call->y, i, (int64_t)integer);
        else
            set_real(&call->y, i, real);
    }
    return FERRY_OK;
}

ferry_status reference_select(const kernel_call *call) {
    operand condition = call_input(call, 0);
    operand otherwise = call_input(call, 2);
    bool broadcasts = call->type == FERRY_OP_SELECT_V2;
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t asked = broadcasts ? index_broadcast(&condition.shape, &w)
                                  : w.index / (call->y.count / condition.count);
        const operand *chosen = get_integer(&condition, asked) ? &call->x : &otherwise;
        copy_elements(&call->y, w.index, chosen,
                      broadcasts ? index_broadcast(&chosen->shape, &w) : w.index, 1);
    }
    return FERRY_OK;
}
