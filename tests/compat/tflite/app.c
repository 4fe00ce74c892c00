#include "app.h"

#include <stdio.h>
#include <stdlib.h>

char app_reports[4096];

FERRY_PRINTF(2, 0) static void note(void *user, const char *format, va_list list) {
    size_t length = strlen(user);
    vsnprintf((char *)user + length, sizeof app_reports - length, format, list);
}

tflite_options *app_options(void) {
    tflite_options *options = TfLiteInterpreterOptionsCreate();
    app_reports[0] = '\0';
    TfLiteInterpreterOptionsSetErrorReporter(options, note, app_reports);
    return options;
}

tflite_interpreter *app_open(ferry_model *model, tflite_options *options) {
    ASSERT_OK(ferry_model_save(model, test_path("model.tflite"), &test_error));
    ferry_model_destroy(model);
    ferry_model *read = TfLiteModelCreateFromFile(test_path("model.tflite"));
    tflite_options *copy = TfLiteInterpreterOptionsCopy(options);
    TfLiteInterpreterOptionsDelete(options);
    tflite_interpreter *interpreter = TfLiteInterpreterCreate(read, copy);
    TfLiteInterpreterOptionsDelete(copy);
    TfLiteModelDelete(read);
    return interpreter;
}

const tflite_tensor *app_run(tflite_interpreter *interpreter, const float *values, int count) {
    ASSERT_DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, &count, 1));
    ASSERT_DONE(TfLiteInterpreterAllocateTensors(interpreter));
    ASSERT_DONE(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(interpreter, 0), values,
                                           (size_t)count * sizeof *values));
    ASSERT_DONE(TfLiteInterpreterInvoke(interpreter));
    return TfLiteInterpreterGetOutputTensor(interpreter, 0);
}

ferry_model *doubling_model(void) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    return finish_model(builder, add_binary(builder, FERRY_OP_ADD, x, x));
}

int32_t declare_tensor(ferry_builder *builder, const char *name, ferry_type type,
                       ferry_shape shape) {
    return ferry_builder_tensor(builder,
                                &(ferry_tensor){sizeof(ferry_tensor), name, type, .shape = shape});
}

void add_plain(ferry_builder *builder, ferry_operator_type type, const char *name,
               const int32_t *inputs, int32_t input_count, int32_t output) {
    ferry_builder_operator(builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                      .type = type,
                                                      .custom_name = name,
                                                      .input_count = input_count,
                                                      .inputs = inputs,
                                                      .output_count = output >= 0,
                                                      .outputs = &output});
}
