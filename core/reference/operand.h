/* A tensor with its values, read and written one element at a time whatever its type. */
#ifndef FERRY_REFERENCE_OPERAND_H
#define FERRY_REFERENCE_OPERAND_H

#include "ferry/operators.h"
#include "graph/elements.h"

#include <math.h>

typedef struct operand {
    const ferry_tensor *tensor; /* NULL for an absent input */
    void *data;
    ferry_type type;
    element_kind kind;
    ferry_shape shape;
    size_t count;
    /* Of channel 0, or 1 and 0 without quantisation. */
    double scale;
    int32_t zero_point;
} operand;

operand operand_input(const ferry_operands *operands, int32_t position);
operand operand_output(const ferry_operands *operands, int32_t position);
/* The same operand under the scale and zero point of one of its channels. */
operand operand_channel(const operand *whole, size_t channel);
/* The channel of an element; 0 if the tensor has one scale. */
size_t operand_channel_of(const operand *whole, size_t index);

/* Complex values as twice as many real ones. */
static inline operand operand_parts(const operand *x) {
    operand parts = *x;
    parts.type = type_of_parts(x->type);
    parts.count *= 2;
    return parts;
}

static inline bool is_quantized(const operand *x) {
    return x->kind == KIND_QUANTIZED;
}

static inline bool is_integral(const operand *x) {
    return x->kind & (KIND_INTEGER | KIND_BOOL | KIND_UINT64);
}

static inline size_t length_of(const operand *x, int32_t axis) {
    return (size_t)x->shape.dims[axis < 0 ? axis + x->shape.rank : axis];
}

static inline int64_t get_integer(const operand *x, size_t index) {
    return element_integer(x->type, x->data, index);
}

static inline ferry_string get_string(const operand *x, size_t index) {
    return ((const ferry_string *)x->data)[index];
}

/* The stored value less the zero point. A block's scale is applied here too. */
static inline double get_centered(const operand *x, size_t index) {
    if (x->type == FERRY_FLOAT32)
        return ((const float *)x->data)[index];
    if (x->kind == KIND_BLOCKWISE)
        return element_real(x->tensor, x->data, index);
    return element_number(x->type, x->data, index) - x->zero_point;
}

static inline double get_real(const operand *x, size_t index) {
    return get_centered(x, index) * x->scale;
}

/* Keeps the low bits. */
void set_integer(const operand *y, size_t index, int64_t value);
/* Quantises, with halves rounded away from zero; or truncates to a plain integer. Saturates. */
void set_real(const operand *y, size_t index, double value);
/* Stores a count of quantisation steps from zero, clamped to the activation's range. */
void set_steps(const operand *y, size_t index, int64_t steps, ferry_activation activation);

void copy_elements(const operand *y, size_t to, const operand *x, size_t from, size_t count);

/* NaN passes through. */
static inline double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static inline int64_t clamp_integer(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* Truncates and saturates; NaN gives 0. */
int64_t to_integer(double value);
double activate(double value, ferry_activation activation);

static inline double logistic(double value) {
    return 1 / (1 + exp(-value));
}

#endif
