#include "support/literal.h"

#include <math.h>

literal constant(literal values) {
    values.role = LITERAL_CONSTANT;
    return values;
}

literal scaled(literal values, float scale, int32_t zero_point) {
    float *scales = test_allocate(sizeof *scales);
    int32_t *zero_points = test_allocate(sizeof *zero_points);
    *scales = scale;
    *zero_points = zero_point;
    values.quantization = (ferry_quantization){1, 0, scales, zero_points};
    return values;
}

literal sine_wave(ferry_shape shape, double step) {
    size_t count = ferry_shape_elements(&shape);
    float *values = test_allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)sin(1 + (double)i * step);
    return (literal){LITERAL_INPUT, FERRY_FLOAT32, shape, values};
}

static int32_t add_literal(ferry_builder *builder, literal from, bool is_output) {
    if (from.role == LITERAL_ABSENT)
        return FERRY_NO_TENSOR;
    ferry_tensor tensor = {.size = sizeof tensor,
                           .name = "",
                           .type = from.type,
                           .shape = is_output ? FERRY_SCALAR : from.shape,
                           .is_variable = from.role == LITERAL_STATE,
                           .data = from.role == LITERAL_CONSTANT ? from.values : NULL};
    int32_t id = is_output || from.role != LITERAL_INPUT
                     ? ferry_builder_tensor(builder, &tensor)
                     : ferry_builder_input(builder, "", from.type, from.shape);
    if (from.quantization.count)
        ferry_builder_quantize(builder, id, from.quantization);
    return id;
}

static ferry_status build(ferry_operator op, literals inputs, literals outputs,
                          ferry_model **model) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t *ids = test_allocate((size_t)(inputs.count + outputs.count) * sizeof *ids);
    for (int32_t i = 0; i < inputs.count; i++)
        ids[i] = add_literal(builder, inputs.items[i], false);
    for (int32_t i = 0; i < outputs.count; i++) {
        ids[inputs.count + i] = add_literal(builder, outputs.items[i], true);
        ferry_builder_output(builder, ids[inputs.count + i]);
    }
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.inputs = ids;
    op.input_count = inputs.count;
    op.outputs = ids + inputs.count;
    op.output_count = outputs.count;
    ferry_builder_operator(builder, &op);
    return ferry_builder_finish(builder, model, &test_error);
}

ferry_status open_operator(ferry_operator op, literals inputs, literals outputs,
                           ferry_session **session) {
    ferry_model *model = NULL;
    ferry_options options = test_options("builtin");
    FERRY_TRY(build(op, inputs, outputs, &model));
    ferry_status status = ferry_session_create(model, &options, session, &test_error);
    ferry_model_destroy(model);
    for (int32_t i = 0, index = 0; status == FERRY_OK && i < inputs.count; i++) {
        if (inputs.items[i].role != LITERAL_INPUT)
            continue;
        size_t bytes = ferry_tensor_bytes(ferry_session_input(*session, index));
        status =
            ferry_session_set_input(*session, index++, inputs.items[i].values, bytes, &test_error);
    }
    return status;
}

static void expect_strings(const ferry_string *got, const ferry_string *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ck_assert_uint_eq(got[i].bytes, expected[i].bytes);
        ck_assert_mem_eq(got[i].data, expected[i].data, got[i].bytes);
    }
}

void expect_run(ferry_session *session, literals expected) {
    ASSERT_OK(ferry_session_run(session, &test_error));
    for (int32_t i = 0; i < expected.count; i++) {
        const literal *answer = &expected.items[i];
        const ferry_tensor *output = ferry_session_output(session, i);
        const void *values = ferry_session_output_data(session, i);
        ck_assert_msg(ferry_shape_equal(&output->shape, &answer->shape), "output %d's shape", i);
        if (output->type == FERRY_FLOAT32 || output->type == FERRY_COMPLEX64)
            ASSERT_CLOSE(values, answer->values, ferry_tensor_bytes(output) / sizeof(float), 1e-5);
        else if (output->type == FERRY_STRING)
            expect_strings(values, answer->values, ferry_tensor_elements(output));
        else if (ferry_tensor_elements(output) > 0)
            ck_assert_mem_eq(values, answer->values, ferry_tensor_bytes(output));
    }
}

void expect_operator(ferry_operator op, literals inputs, literals expected) {
    ferry_session *session = NULL;
    ASSERT_OK(open_operator(op, inputs, expected, &session));
    expect_run(session, expected);
    ferry_session_destroy(session);
}

ferry_status try_operator(ferry_operator op, literals inputs, literals outputs) {
    ferry_session *session = NULL;
    ferry_status status = open_operator(op, inputs, outputs, &session);
    if (status == FERRY_OK)
        status = ferry_session_run(session, &test_error);
    ferry_session_destroy(session);
    return status;
}
