#include "app.h"

#include <stdlib.h>

TEST(tensors_stay_where_they_are_and_values_until_a_resize) {
    tflite_interpreter *interpreter = app_open(doubling_model(), app_options());
    tflite_tensor *input = TfLiteInterpreterGetInputTensor(interpreter, 0);
    const tflite_tensor *output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
    ck_assert_ptr_null(input->data);
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_ERROR);
    ASSERT_REPORTED("AllocateTensors");
    ASSERT_DONE(TfLiteInterpreterAllocateTensors(interpreter));
    float *x = input->data;
    const float *y = output->data;
    ck_assert_uint_eq(((uintptr_t)x | (uintptr_t)y) % 64, 0);
    for (int turn = 1; turn < 4; turn++) {
        x[1] = (float)turn;
        ASSERT_DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){2}, 1));
        ASSERT_DONE(TfLiteInterpreterAllocateTensors(interpreter));
        ASSERT_DONE(TfLiteInterpreterInvoke(interpreter));
        ck_assert_float_eq(y[1], 2.0F * (float)turn);
    }
    ck_assert_ptr_eq(app_run(interpreter, (float[]){1, 2, 3}, 3), output);
    ASSERT_CLOSE(output->data, ((float[]){2, 4, 6}), 3, 0);
    ck_assert_int_eq(TfLiteTensorCopyToBuffer(output, (float[2]){0}, 8), TFLITE_ERROR);
    ck_assert_int_eq(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){-1}, 1),
                     TFLITE_ERROR);
    ck_assert_ptr_null(TfLiteInterpreterGetInputTensor(interpreter, 1));
    TfLiteInterpreterDelete(interpreter);
}

TEST(an_input_takes_another_rank_and_its_own_again) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t two = ferry_builder_constant(builder, "two", FERRY_FLOAT32, FERRY_SCALAR, &(float){2});
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 3));
    tflite_interpreter *interpreter =
        app_open(finish_model(builder, add_binary(builder, FERRY_OP_MUL, x, two)), app_options());
    const tflite_tensor *output = app_run(interpreter, (float[]){1, 3}, 2);
    ck_assert_int_eq(TfLiteTensorNumDims(output), 1);
    ASSERT_CLOSE(output->data, ((float[]){2, 6}), 2, 0);
    ASSERT_DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){1, 4, 3}, 3));
    ASSERT_DONE(TfLiteInterpreterAllocateTensors(interpreter));
    ck_assert(TfLiteIntArrayEqualsArray(output->shape, 3, (int[]){1, 4, 3}));
    TfLiteInterpreterDelete(interpreter);
}

TEST(large_outputs_follow_resizing_and_the_apps_own_memory) {
    enum { COUNT = 10000 };
    tflite_interpreter *interpreter = app_open(doubling_model(), app_options());
    float *x = test_allocate(COUNT * sizeof *x), *y = test_allocate(COUNT * sizeof *y);
    random_floats(&(test_random){1}, x, COUNT, -1, 1);
    for (int count = COUNT / 2; count <= COUNT; count += COUNT / 2)
        ck_assert_float_eq(((float *)app_run(interpreter, x, count)->data)[count - 1],
                           2 * x[count - 1]);
    int id = TfLiteInterpreterGetOutputTensorIndex(interpreter, 0);
    ASSERT_DONE(
        TfLiteInterpreterSetCustomAllocationForTensor(interpreter, id, &(tflite_room){y, 8}, 1));
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_ERROR);
    ck_assert_int_eq(TfLiteInterpreterAllocateTensors(interpreter), TFLITE_ERROR);
    ASSERT_REPORTED("custom allocation has 8");
    ASSERT_DONE(TfLiteInterpreterSetCustomAllocationForTensor(
        interpreter, id, &(tflite_room){y, COUNT * sizeof *y}, 1));
    ck_assert_ptr_eq(app_run(interpreter, x, COUNT)->data, y);
    ck_assert_float_eq(y[COUNT - 1], 2 * x[COUNT - 1]);
    TfLiteInterpreterDelete(interpreter);
}

/* The second time, WHERE is one of two operators in a composite. */
TEST_LOOP(an_output_grows_with_the_data_beside_a_large_one, 2) {
    enum { COUNT = 5000 };
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t places = declare_tensor(builder, "places", FERRY_INT64, FERRY_SHAPE(1, 1));
    ferry_builder_output(builder, places);
    if (iteration) {
        ferry_builder_operator(
            builder, &(ferry_operator){sizeof(ferry_operator), FERRY_OP_STABLEHLO_COMPOSITE,
                                       .input_count = 1, .output_count = 1, .inputs = &x,
                                       .outputs = &places, .custom_name = "find",
                                       .params = {sizeof(ferry_params), .subgraphs = {1}}});
        ferry_builder_output(builder, x);
        ferry_builder_add_subgraph(builder, "find");
        x = add_unary(builder, FERRY_OP_NEG,
                      ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT)));
        places = declare_tensor(builder, "places", FERRY_INT64, FERRY_SHAPE(1, 1));
    }
    add_plain(builder, FERRY_OP_WHERE, NULL, &x, 1, places);
    tflite_interpreter *interpreter =
        app_open(finish_model(builder, iteration ? places : x), app_options());
    float *values = test_allocate(COUNT * sizeof *values);
    for (int count = 1; count < COUNT; count *= 20) {
        for (int i = 0; i < count; i++)
            values[i] = 1;
        const tflite_tensor *output = app_run(interpreter, values, COUNT);
        ck_assert_int_eq(TfLiteTensorDim(output, 0), count);
        ck_assert_uint_eq(output->bytes, (size_t)count * sizeof(int64_t));
        ck_assert_int_eq(((int64_t *)output->data)[count - 1], count - 1);
    }
    TfLiteInterpreterDelete(interpreter);
}

TEST(a_tensor_shows_its_scales_and_open_axes) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(builder, "x", FERRY_INT8, FERRY_SHAPE(-1, 3));
    ferry_builder_quantize(builder, x,
                           (ferry_quantization){1, 0, (float[]){0.5F}, (int32_t[]){-3}});
    tflite_interpreter *interpreter =
        app_open(finish_model(builder, add_unary(builder, FERRY_OP_RELU, x)), app_options());
    const tflite_tensor *input = TfLiteInterpreterGetInputTensor(interpreter, 0);
    ck_assert_str_eq(TfLiteTypeGetName(TfLiteTensorType(input)), "INT8");
    ck_assert_str_eq(TfLiteTensorName(input), "x");
    ck_assert_float_eq(TfLiteTensorQuantizationParams(input).scale, 0.5F);
    ck_assert_int_eq(input->quantization.affine->zero_points->items[0], -3);
    ck_assert(TfLiteIntArrayEqualsArray(input->open_shape, 2, (int[]){-1, 3}));
    ck_assert(TfLiteIntArrayEqualsArray(input->shape, 2, (int[]){1, 3}));
    tflite_runner *runner = TfLiteInterpreterGetSignatureRunner(interpreter, NULL);
    ASSERT_DONE(TfLiteSignatureRunnerResizeInputTensor(runner, "x", (int[]){4, 3}, 2));
    ck_assert_uint_eq(input->bytes, 12);
    ck_assert_int_eq(TfLiteSignatureRunnerResizeInputTensor(runner, "x", (int[]){4, 2}, 2),
                     TFLITE_ERROR);
    TfLiteSignatureRunnerDelete(runner);
    TfLiteInterpreterDelete(interpreter);
}

TEST(signatures_share_resource_variables_and_sort_their_names) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t z = ferry_builder_input(builder, "z", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t a = ferry_builder_input(builder, "a", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t handle = declare_tensor(builder, "handle", FERRY_RESOURCE, FERRY_SCALAR);
    int32_t difference = add_binary(builder, FERRY_OP_SUB, z, a);
    add_plain(builder, FERRY_OP_VAR_HANDLE, "kept", NULL, 0, handle);
    add_plain(builder, FERRY_OP_ASSIGN_VARIABLE, NULL, FERRY_LIST(handle, difference), -1);
    ferry_builder_output(builder, difference);
    ferry_builder_signature(builder, "write");
    ferry_builder_add_subgraph(builder, "read");
    handle = declare_tensor(builder, "handle", FERRY_RESOURCE, FERRY_SCALAR);
    int32_t value = declare_tensor(builder, "value", FERRY_FLOAT32, FERRY_SHAPE(1));
    add_plain(builder, FERRY_OP_VAR_HANDLE, "kept", NULL, 0, handle);
    add_plain(builder, FERRY_OP_READ_VARIABLE, NULL, &handle, 1, value);
    ferry_builder_signature(builder, "read");
    tflite_interpreter *interpreter = app_open(finish_model(builder, value), app_options());

    tflite_runner *write = TfLiteInterpreterGetSignatureRunner(interpreter, "write");
    tflite_runner *read = TfLiteInterpreterGetSignatureRunner(interpreter, "read");
    ck_assert_ptr_null(TfLiteInterpreterGetSignatureRunner(interpreter, "other"));
    ck_assert_str_eq(TfLiteSignatureRunnerGetInputName(write, 0), "a");
    ck_assert_ptr_null(TfLiteSignatureRunnerGetInputName(write, 2));
    ck_assert_ptr_eq(TfLiteSignatureRunnerGetInputTensor(write, "z"),
                     TfLiteInterpreterGetInputTensor(interpreter, 0));
    ASSERT_DONE(TfLiteSignatureRunnerAllocateTensors(write));
    ASSERT_DONE(TfLiteSignatureRunnerAllocateTensors(read));
    *(float *)TfLiteSignatureRunnerGetInputTensor(write, "z")->data = 7;
    *(float *)TfLiteSignatureRunnerGetInputTensor(write, "a")->data = 2;
    ASSERT_DONE(TfLiteSignatureRunnerInvoke(write));
    ASSERT_DONE(TfLiteInterpreterResetVariableTensors(interpreter));
    ASSERT_DONE(TfLiteSignatureRunnerInvoke(read));
    ck_assert_float_eq(*(float *)TfLiteSignatureRunnerGetOutputTensor(read, "value")->data, 5);
    TfLiteInterpreterDelete(interpreter);
}

TEST(variable_tensors_last_until_they_are_reset) {
    ferry_builder *builder = ferry_builder_create(NULL);
    const float one = 1, zero = 0;
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t weight = ferry_builder_constant(builder, "w", FERRY_FLOAT32, FERRY_SHAPE(1, 1), &one);
    int32_t bias = ferry_builder_constant(builder, "b", FERRY_FLOAT32, FERRY_SHAPE(1), &zero);
    int32_t state = ferry_builder_tensor(builder, &(ferry_tensor){sizeof(ferry_tensor), "state",
                                                                  .shape = FERRY_SHAPE(1, 1),
                                                                  .is_variable = true});
    int32_t row = add_reshape(builder, x, FERRY_SHAPE(1, 1));
    int32_t sum = ferry_builder_apply(builder, FERRY_OP_RNN,
                                      FERRY_LIST(row, weight, weight, bias, state), NULL);
    tflite_interpreter *interpreter = app_open(finish_model(builder, sum), app_options());
    ck_assert_float_eq(*(float *)app_run(interpreter, &one, 1)->data, 1);
    ck_assert_float_eq(*(float *)app_run(interpreter, &one, 1)->data, 2);
    ck_assert_int_eq(TfLiteInterpreterGetVariableTensorCount(interpreter), 1);
    ck_assert_int_eq(TfLiteTensorCopyToBuffer(TfLiteInterpreterGetVariableTensor(interpreter, 0),
                                              (float[1]){0}, sizeof(float)),
                     TFLITE_ERROR);
    ASSERT_DONE(TfLiteInterpreterResetVariableTensors(interpreter));
    ck_assert_float_eq(*(float *)app_run(interpreter, &one, 1)->data, 1);
    TfLiteInterpreterDelete(interpreter);
}

TEST(strings_go_in_and_out_in_their_packed_form) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t words = ferry_builder_input(builder, "words", FERRY_STRING, FERRY_SHAPE(-1));
    int32_t order = ferry_builder_integers(builder, FERRY_LIST(2, 0));
    int32_t picked = ferry_builder_apply(builder, FERRY_OP_GATHER, FERRY_LIST(words, order), NULL);
    tflite_interpreter *interpreter = app_open(finish_model(builder, picked), app_options());
    tflite_tensor *input = TfLiteInterpreterGetInputTensor(interpreter, 0);
    ASSERT_DONE(TfLiteInterpreterAllocateTensors(interpreter));
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_ERROR);
    ASSERT_DONE(TfLiteOpaqueTensorWriteStrings(input, (const char *[]){"ab", "", "cde"}, 3,
                                               (int[]){2, 0, 3}));
    ASSERT_DONE(TfLiteInterpreterInvoke(interpreter));
    const tflite_tensor *output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
    ck_assert_uint_eq(output->bytes, 21);
    ck_assert_int_eq(memcmp(output->data, (int32_t[]){2, 16, 19, 21}, 16), 0);
    ck_assert_mem_eq((char *)output->data + 16, "cdeab", 5);
    ((int32_t *)input->data)[2] = 1000;
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_ERROR);
    ASSERT_REPORTED("does not hold 3 strings");
    TfLiteInterpreterDelete(interpreter);
}

TEST(what_is_not_supported_makes_no_interpreter) {
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsSetTelemetryProfiler(options, app_reports);
    ck_assert_ptr_null(app_open(doubling_model(), options));
    ASSERT_REPORTED("telemetry");
    options = app_options();
    TfLiteInterpreterOptionsAddBuiltinOp(options, FERRY_OP_ADD, &(tflite_kernel){0}, 1, 1);
    ck_assert_ptr_null(app_open(doubling_model(), options));
    ASSERT_REPORTED("builtin operator ADD");
}

TEST(ferrys_variables_choose_the_backends) {
    setenv("FERRY_BACKENDS", "absent", 1);
    tflite_interpreter *interpreter = app_open(doubling_model(), app_options());
    tflite_status status = TfLiteInterpreterAllocateTensors(interpreter);
    unsetenv("FERRY_BACKENDS");
    ck_assert_int_eq(status, TFLITE_ERROR);
    ASSERT_REPORTED("there is no backend \"absent\"");
    TfLiteInterpreterDelete(interpreter);
}
