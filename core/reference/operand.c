#include "reference/operand.h"

#include "base/half.h"

#include <string.h>

static operand operand_of(const ferry_tensor *tensor, void *data) {
    operand x = {.tensor = tensor,
                 .data = data,
                 .type = tensor->type,
                 .kind = tensor_kind(tensor),
                 .shape = tensor->shape,
                 .count = ferry_tensor_elements(tensor),
                 .scale = 1};
    return operand_channel(&x, 0);
}

operand operand_input(const ferry_operands *operands, int32_t position) {
    if (position >= operands->op->input_count || !operands->inputs[position])
        return (operand){0};
    return operand_of(operands->inputs[position], operands->input_data[position]);
}

operand operand_output(const ferry_operands *operands, int32_t position) {
    return operand_of(operands->outputs[position], operands->output_data[position]);
}

operand operand_channel(const operand *whole, size_t channel) {
    const ferry_quantization *quantization = &whole->tensor->quantization;
    operand x = *whole;
    if ((x.kind & (KIND_QUANTIZED | KIND_INT4)) && channel < (size_t)quantization->count) {
        x.scale = quantization->scales[channel];
        x.zero_point = quantization->zero_points[channel];
    }
    return x;
}

size_t operand_channel_of(const operand *whole, size_t index) {
    const ferry_quantization *quantization = &whole->tensor->quantization;
    if (quantization->count <= 1 || !(whole->kind & (KIND_QUANTIZED | KIND_INT4)))
        return 0;
    size_t inner = shape_span(&whole->shape, quantization->axis + 1, whole->shape.rank);
    return index / inner % (size_t)quantization->count;
}

int64_t to_integer(double value) {
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

/* The last element also clears what is left of its byte. */
static void set_packed(const operand *y, size_t index, uint32_t value, uint32_t bits) {
    uint8_t *byte = (uint8_t *)y->data + index / (8 / bits);
    uint32_t shift = (uint32_t)(index % (8 / bits)) * bits, mask = (1U << bits) - 1;
    uint32_t cleared = (index + 1 == y->count ? 0xFFU : mask) << shift;
    *byte = (uint8_t)((*byte & ~cleared) | (value & mask) << shift);
}

void set_integer(const operand *y, size_t index, int64_t value) {
    size_t bits = ferry_type_bits(y->type);
    switch (bits) {
    case 2:
    case 4:
        set_packed(y, index, (uint32_t)value, (uint32_t)bits);
        break;
    case 8:
        ((uint8_t *)y->data)[index] = y->type == FERRY_BOOL ? value != 0 : (uint8_t)value;
        break;
    case 16:
        ((uint16_t *)y->data)[index] = (uint16_t)value;
        break;
    case 32:
        ((uint32_t *)y->data)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)y->data)[index] = value;
    }
}

static void set_saturated(const operand *y, size_t index, double value) {
    integer_range range = type_range(y->type);
    set_integer(y, index, clamp_integer(to_integer(value), range.low, range.high));
}

/* LiteRT divides in single precision, which decides on which side of a half a value falls. */
static double steps_of(const operand *y, double value) {
    return isnan(value) ? 0 : roundf((float)value / (float)y->scale);
}

void set_real(const operand *y, size_t index, double value) {
    if (y->type == FERRY_FLOAT32)
        ((float *)y->data)[index] = (float)value;
    else if (y->type == FERRY_FLOAT64)
        ((double *)y->data)[index] = value;
    else if (y->type == FERRY_FLOAT16)
        ((uint16_t *)y->data)[index] = half_from_float((float)value);
    else if (y->type == FERRY_COMPLEX64)
        memcpy((float *)y->data + 2 * index, (float[]){(float)value, 0}, 2 * sizeof(float));
    else if (y->type == FERRY_COMPLEX128)
        memcpy((double *)y->data + 2 * index, (double[]){value, 0}, 2 * sizeof(double));
    else if (y->type == FERRY_BFLOAT16)
        ((uint16_t *)y->data)[index] = bfloat_from_float((float)value);
    else if (y->type == FERRY_UINT64)
        ((uint64_t *)y->data)[index] = value >= 0x1p64 ? UINT64_MAX
                                       : value > 0     ? (uint64_t)value
                                                       : 0;
    else if (y->type == FERRY_BOOL)
        set_integer(y, index, value != 0);
    else
        set_saturated(y, index,
                      y->kind & (KIND_QUANTIZED | KIND_INT4) ? steps_of(y, value) + y->zero_point
                                                             : value);
}

void set_steps(const operand *y, size_t index, int64_t steps, ferry_activation activation) {
    double value = (double)steps;
    if (activation == FERRY_ACTIVATION_TANH)
        value = steps_of(y, tanh(value * y->scale));
    else if (activation != FERRY_ACTIVATION_NONE)
        value = clamp(value, steps_of(y, activate(-INFINITY, activation)),
                      steps_of(y, activate(INFINITY, activation)));
    set_saturated(y, index, value + y->zero_point);
}

static void copy_packed(const operand *y, size_t to, const operand *x, size_t from, size_t count) {
    size_t share = x->type == FERRY_INT2 ? 4 : 2;
    size_t whole = to % share || from % share ? 0 : count / share;
    if (whole)
        memmove((char *)y->data + to / share, (const char *)x->data + from / share, whole);
    for (size_t i = whole * share; i < count; i++)
        set_integer(y, to + i, get_integer(x, from + i));
}

void copy_elements(const operand *y, size_t to, const operand *x, size_t from, size_t count) {
    size_t bytes = ferry_type_bits(x->type) / 8;
    if (bytes == 0)
        copy_packed(y, to, x, from, count);
    else if (count > 0)
        memmove((char *)y->data + to * bytes, (const char *)x->data + from * bytes, count * bytes);
}

double activate(double value, ferry_activation activation) {
    switch (activation) {
    case FERRY_ACTIVATION_RELU:
        return clamp(value, 0, INFINITY);
    case FERRY_ACTIVATION_RELU_N1_TO_1:
        return clamp(value, -1, 1);
    case FERRY_ACTIVATION_RELU6:
        return clamp(value, 0, 6);
    case FERRY_ACTIVATION_TANH:
        return tanh(value);
    default:
        return value;
    }
}
