#include "conform/maker.h"

#include "conform/values.h"
#include "data/convert.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int32_t pick(maker *m, int32_t low, int32_t high) {
    return random_integer(&m->random, low, high);
}

int32_t either_way(maker *m, int32_t axis, int32_t rank) {
    return one_in(m, 2) ? axis : axis - rank;
}

int32_t pick_channels(maker *m) {
    static const int32_t counts[] = {1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 67};
    return counts[pick(m, 0, (int32_t)COUNT_OF(counts) - 1)];
}

ferry_shape pick_shape(maker *m, int32_t rank) {
    ferry_shape shape = {.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++)
        shape.dims[axis] = pick(m, 1, rank > 4 ? 4 : axis == 0 && rank > 2 ? 3 : 12);
    if (rank > 0 && rank <= 4)
        shape.dims[rank - 1] = pick_channels(m);
    return shape;
}

ferry_shape pick_broadcast(maker *m, ferry_shape shape) {
    if (one_in(m, 3))
        return shape;
    ferry_shape other = {.rank = one_in(m, 2) ? shape.rank : pick(m, 0, shape.rank)};
    for (int32_t axis = 0; axis < other.rank; axis++) {
        int32_t length = shape.dims[shape.rank - other.rank + axis];
        other.dims[axis] = one_in(m, 2) ? 1 : length > 1 ? length : pick(m, 1, 3);
    }
    return other;
}

ferry_activation pick_activation(maker *m) {
    return one_in(m, 2) ? FERRY_ACTIVATION_NONE
                        : (ferry_activation)pick(m, FERRY_ACTIVATION_RELU, FERRY_ACTIVATION_RELU6);
}

const ferry_tensor *tensor_of(const maker *m, int32_t id) {
    static const ferry_tensor after_failure = {.size = sizeof after_failure, .name = ""};
    const ferry_tensor *tensor = ferry_builder_get(m->builder, id);
    return tensor ? tensor : &after_failure;
}

static bool is_narrow(ferry_type type) {
    return type == FERRY_INT8 || type == FERRY_UINT8 || type == FERRY_INT16;
}

static value_range whole_range(ferry_type type) {
    if (type == FERRY_INT16)
        return (value_range){INT16_MIN, INT16_MAX};
    return type == FERRY_INT8 ? (value_range){INT8_MIN, INT8_MAX} : (value_range){0, UINT8_MAX};
}

static void set_scale(maker *m, int32_t id, double scale, int32_t zero_point) {
    ferry_builder_quantize(m->builder, id,
                           (ferry_quantization){1, 0, &(float){(float)scale}, &zero_point});
}

void quantize_fixed(maker *m, int32_t id, double low, double high) {
    ferry_type type = tensor_of(m, id)->type;
    double scale = (high - low) / 256;
    if (type == FERRY_INT16)
        set_scale(m, id, fmax(high, -low) / 32768, 0);
    else if (is_narrow(type))
        set_scale(m, id, scale, (int32_t)(whole_range(type).low + fmin(round(-low / scale), 255)));
}

void quantize_randomly(maker *m, int32_t id, double magnitude) {
    double low = -magnitude * random_real(&m->random, 0.6, 1.2);
    quantize_fixed(m, id, low, magnitude * random_real(&m->random, 0.6, 1.2));
}

typedef struct name {
    char text[32];
} name;

static name next_name(maker *m, const char *stem) {
    name made;
    snprintf(made.text, sizeof made.text, "%s%d", stem, m->name_count++);
    return made;
}

int32_t add_input(maker *m, ferry_type type, ferry_shape shape, value_range range) {
    if (m->input_count == MAX_CASE_INPUTS)
        return FERRY_NO_TENSOR;
    m->made->ranges[m->input_count++] = range;
    return ferry_builder_input(m->builder, next_name(m, "input").text, type, shape);
}

static int32_t add_constant(maker *m, ferry_type type, ferry_shape shape, value_range range) {
    ferry_tensor tensor = {.type = type, .shape = shape};
    void *values = allocate(ferry_tensor_bytes(&tensor) + 1, 1);
    draw_values(&m->random, &tensor, range, values);
    const char *stem = m->flavour == FLAVOUR_BACKWARD ? TRAINED_STEM : "constant";
    int32_t id = ferry_builder_constant(m->builder, next_name(m, stem).text, type, shape, values);
    free(values);
    return id;
}

int32_t add_floats(maker *m, ferry_shape shape, double low, double high) {
    return add_constant(m, is_float(m->type) ? m->type : FERRY_FLOAT32, shape,
                        (value_range){low, high});
}

/* A positive operand leaves out the lowest three quarters of a quantised range. */
static value_range activation_range(const maker *m) {
    bool positive = m->traits & POSITIVE;
    value_range whole = whole_range(m->type);
    if (is_narrow(m->type))
        return (value_range){positive ? whole.high - (whole.high - whole.low) / 4 : whole.low,
                             whole.high};
    if (is_float(m->type))
        return (value_range){positive ? 0.5 : -2, 2};
    return m->type == FERRY_BOOL ? (value_range){0, 1} : (value_range){positive ? 1 : -9, 9};
}

/* Adding a trained constant makes its gradient the derivative of the sum. */
int32_t add_activation(maker *m, ferry_shape shape) {
    int32_t id = add_input(m, m->type, shape, activation_range(m));
    quantize_randomly(m, id, 2);
    if (m->flavour != FLAVOUR_BACKWARD)
        return id;
    m->operator_count++;
    return ferry_builder_apply(m->builder, FERRY_OP_ADD,
                               FERRY_LIST(id, add_floats(m, shape, -0.1, 0.1)), NULL);
}

int32_t add_alike(maker *m, ferry_shape shape, int32_t model) {
    int32_t id = add_activation(m, shape);
    if (is_narrow(m->type))
        ferry_builder_quantize(m->builder, id, tensor_of(m, model)->quantization);
    return id;
}

int32_t add_operand(maker *m, ferry_shape shape) {
    if (!one_in(m, 3) && !m->prefers_constants)
        return add_activation(m, shape);
    int32_t id = add_constant(m, m->type, shape, activation_range(m));
    quantize_randomly(m, id, 2);
    return id;
}

int32_t add_integers(maker *m, ferry_shape shape, const int32_t *values) {
    return ferry_builder_constant(m->builder, next_name(m, "integers").text, FERRY_INT32, shape,
                                  values);
}

int32_t add_scalar(maker *m, int32_t value) {
    return add_integers(m, FERRY_SCALAR, &value);
}

int32_t add_vector(maker *m, const int32_t *values, int32_t count) {
    return add_integers(m, FERRY_SHAPE(count), values);
}

int32_t add_state(maker *m, ferry_shape shape) {
    name state = next_name(m, "state");
    return ferry_builder_tensor(m->builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                            .name = state.text,
                                                            .type = FERRY_FLOAT32,
                                                            .shape = shape,
                                                            .is_variable = true});
}

static void set_scales(maker *m, int32_t id, int32_t axis, int32_t count, const float *scales) {
    int32_t *zeros = allocate((size_t)count, sizeof *zeros);
    ferry_builder_quantize(m->builder, id,
                           (ferry_quantization){count, count > 1 ? axis : 0, scales, zeros});
    free(zeros);
}

int32_t add_weights(maker *m, ferry_shape shape, int32_t axis, int32_t terms) {
    double magnitude = 1.5 / sqrt(terms);
    if (m->flavour == FLAVOUR_FLOAT32 || m->flavour == FLAVOUR_BACKWARD ||
        m->flavour == FLAVOUR_FLOAT16 || m->flavour == FLAVOUR_BFLOAT16)
        return add_floats(m, shape, -magnitude, magnitude);
    if (m->flavour == FLAVOUR_UINT8) {
        int32_t id = add_constant(m, FERRY_UINT8, shape, whole_range(FERRY_UINT8));
        set_scale(m, id, magnitude / 128, pick(m, 110, 146));
        return id;
    }
    ferry_type type = m->flavour == FLAVOUR_INT4   ? FERRY_INT4
                      : m->flavour == FLAVOUR_INT2 ? FERRY_INT2
                                                   : FERRY_INT8;
    double top = type == FERRY_INT4 ? 7 : type == FERRY_INT2 ? 1 : 127;
    int32_t id = add_constant(m, type, shape, (value_range){type == FERRY_INT2 ? -2 : -top, top});
    int32_t count = axis < 0 || one_in(m, 3) ? 1 : shape.dims[axis];
    float *scales = allocate((size_t)count, sizeof *scales);
    for (int32_t i = 0; i < count; i++)
        scales[i] = (float)(magnitude / top * random_real(&m->random, 0.5, 1));
    set_scales(m, id, axis, count, scales);
    free(scales);
    m->made->quantizes_floats |= m->type == FERRY_FLOAT32;
    return id;
}

int32_t add_bias(maker *m, int32_t x, int32_t weights, int32_t channels) {
    const ferry_quantization *of_input = &tensor_of(m, x)->quantization;
    const ferry_quantization *of_weights = &tensor_of(m, weights)->quantization;
    if (of_input->count == 0 || of_weights->count == 0)
        return add_floats(m, FERRY_SHAPE(channels), -1, 1);
    float *scales = allocate((size_t)of_weights->count, sizeof *scales);
    for (int32_t i = 0; i < of_weights->count; i++)
        scales[i] = of_input->scales[0] * of_weights->scales[i];
    double top = fmin(0.5 / scales[0], 1e9);
    int32_t id = add_constant(m, m->type == FERRY_INT16 ? FERRY_INT64 : FERRY_INT32,
                              FERRY_SHAPE(channels), (value_range){-top, top});
    set_scales(m, id, 0, of_weights->count, scales);
    free(scales);
    return id;
}

static void count_operator(maker *m) {
    if (m->made->first_operator < 0)
        m->made->first_operator = m->operator_count;
    m->made->last_operator = m->operator_count++;
    m->made->shapes_vary |= m->op == FERRY_OP_RANGE || m->op == FERRY_OP_WHERE ||
                            m->op == FERRY_OP_UNIQUE || m->op == FERRY_OP_SKIP_GRAM;
    m->made->rescales = m->traits & RESCALES;
    m->made->rounds |= m->traits & (RESCALES | ROUNDS);
}

int32_t apply_other(maker *m, ferry_operator_type type, const int32_t *inputs, int32_t count) {
    m->operator_count++;
    return ferry_builder_apply(m->builder, type, inputs, count, NULL);
}

int32_t add_operator(maker *m, ferry_operator op, int32_t y) {
    bool is_tested =
        op.type == m->op || (op.type == FERRY_OP_CALL_ONCE && m->op == FERRY_OP_HASHTABLE_IMPORT);
    if (!m->is_in_body && is_tested && m->made->first_operator < 0)
        count_operator(m);
    else
        m->operator_count += !m->is_in_body;
    op.size = sizeof op;
    op.output_count = m->output_count = y != FERRY_NO_TENSOR;
    op.outputs = &y;
    ferry_builder_operator(m->builder, &op);
    return y;
}

int32_t apply_whole(maker *m, ferry_operator op, ferry_type type) {
    int32_t x = op.inputs[0];
    count_operator(m);
    int32_t y = ferry_builder_tensor(m->builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                                 .name = "result",
                                                                 .type = type,
                                                                 .shape = shape_of(m, x)});
    quantize_randomly(m, y, 3);
    op.size = sizeof op;
    op.type = m->op;
    op.output_count = 1;
    op.outputs = &y;
    ferry_builder_operator(m->builder, &op);
    m->output_count = 1;
    return y;
}

int32_t apply_declared(maker *m, int32_t x, ferry_type type) {
    return apply_whole(m, (ferry_operator){.input_count = 1, .inputs = &x}, type);
}

int32_t apply(maker *m, const int32_t *inputs, int32_t count, const ferry_params *params) {
    count_operator(m);
    memmove(m->inputs, inputs, (size_t)count * sizeof *inputs);
    m->arity = count;
    m->params = params ? *params : (ferry_params){.size = sizeof *params};
    int32_t y = ferry_builder_apply(m->builder, m->op, inputs, count, params);
    for (m->output_count = 0; y >= 0 && ferry_builder_get(m->builder, y + m->output_count);)
        m->output_count++;
    if (m->traits & RESCALES)
        quantize_randomly(m, y, 4);
    return y;
}
