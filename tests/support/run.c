#include "support/run.h"

#include <stdlib.h>

int32_t random_constant(ferry_builder *builder, test_random *random, const char *name,
                        ferry_shape shape, float magnitude) {
    size_t count = ferry_shape_elements(&shape);
    float *values = test_allocate(count * sizeof *values);
    random_floats(random, values, count, -magnitude, magnitude);
    return ferry_builder_constant(builder, name, FERRY_FLOAT32, shape, values);
}

ferry_model *finish_model(ferry_builder *builder, int32_t output) {
    if (output != FERRY_NO_TENSOR)
        ferry_builder_output(builder, output);
    ferry_model *model = NULL;
    ASSERT_OK(ferry_builder_finish(builder, &model, &test_error));
    return model;
}

ferry_options test_options(const char *backends) {
    return FERRY_OPTIONS(.backends = backends, .threads = 1, .ignore_environment = true,
                         .plugin_path = FERRY_BUILD_FOLDER "/examples/plugins.d",
                         .cache_folder = FERRY_BUILD_FOLDER "/cache", .check_backends = true);
}

ferry_session *open_session(const ferry_model *model, const ferry_options *options) {
    ferry_session *session = NULL;
    ASSERT_OK(ferry_session_create(model, options, &session, &test_error));
    return session;
}

static void fill_randomly(const ferry_tensor *tensor, void *data, test_random *random) {
    size_t count = ferry_tensor_elements(tensor);
    size_t width = ferry_type_bits(tensor->type) / 8;
    if (tensor->type == FERRY_FLOAT32 || tensor->type == FERRY_COMPLEX64) {
        random_floats(random, data, count * width / sizeof(float), -1, 1);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = random_bits(random);
        if (tensor->type == FERRY_BOOL)
            bits %= 2;
        else if (tensor->type == FERRY_FLOAT16)
            bits &= 0xBBFFU; /* below 1 in magnitude */
        else if (!tensor->quantization.count)
            bits = 1 + bits % 4;
        memcpy((char *)data + i * width, &bits, width);
    }
}

void set_random_inputs(ferry_session *session, uint64_t seed) {
    test_random random = {seed};
    for (int32_t i = 0; i < ferry_session_input_count(session); i++) {
        const ferry_tensor *input = ferry_session_input(session, i);
        size_t bytes = ferry_tensor_bytes(input);
        void *data = test_allocate(bytes);
        fill_randomly(input, data, &random);
        ASSERT_OK(ferry_session_set_input(session, i, data, bytes, &test_error));
    }
}

static int quantised_value(const ferry_tensor *tensor, const void *data, size_t i) {
    if (tensor->type == FERRY_INT16)
        return ((const int16_t *)data)[i];
    return tensor->type == FERRY_INT8 ? ((const int8_t *)data)[i] : ((const uint8_t *)data)[i];
}

static void expect_same_values(const ferry_tensor *tensor, const void *got, const void *expected,
                               double tolerance) {
    size_t count = ferry_tensor_elements(tensor);
    if (tensor->type == FERRY_FLOAT32 || tensor->type == FERRY_COMPLEX64) {
        ASSERT_CLOSE(got, expected, ferry_tensor_bytes(tensor) / sizeof(float), tolerance);
    } else if (tensor->quantization.count && ferry_type_bits(tensor->type) <= 16) {
        for (size_t i = 0; i < count; i++) {
            int value = quantised_value(tensor, got, i);
            int right = quantised_value(tensor, expected, i);
            if (abs(value - right) > 1)
                ck_abort_msg("value %zu of %zu is %d, not %d", i, count, value, right);
        }
    } else if (count) {
        ck_assert_mem_eq(got, expected, ferry_tensor_bytes(tensor));
    }
}

void expect_same_outputs(const ferry_session *got, const ferry_session *expected,
                         double tolerance) {
    ck_assert_int_eq(ferry_session_output_count(got), ferry_session_output_count(expected));
    for (int32_t i = 0; i < ferry_session_output_count(expected); i++) {
        const ferry_tensor *output = ferry_session_output(expected, i);
        ck_assert(ferry_shape_equal(&ferry_session_output(got, i)->shape, &output->shape));
        expect_same_values(output, ferry_session_output_data(got, i),
                           ferry_session_output_data(expected, i), tolerance);
    }
}

void expect_reference_results(const ferry_model *model, const ferry_options *options, uint64_t seed,
                              double tolerance) {
    ferry_options plain = test_options("builtin");
    plain.signature = options->signature;
    ferry_session *sessions[] = {open_session(model, options), open_session(model, &plain)};
    for (int i = 0; i < 2; i++) {
        set_random_inputs(sessions[i], seed);
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    expect_same_outputs(sessions[0], sessions[1], tolerance);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
}

const ferry_plan_report *session_report(ferry_session *session) {
    const ferry_plan_report *report = NULL;
    ASSERT_OK(ferry_session_report(session, &report, &test_error));
    return report;
}
