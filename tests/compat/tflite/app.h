/* What the tests do as an app of TensorFlow Lite's. Any failure ends the test. */
#ifndef FERRY_TESTS_COMPAT_TFLITE_APP_H
#define FERRY_TESTS_COMPAT_TFLITE_APP_H

#include "api.h"
#include "support/graphs.h"

#define ASSERT_DONE(call) ck_assert_msg((call) == TFLITE_OK, "%s: %s", #call, app_reports)
#define ASSERT_REPORTED(words)                                                                     \
    ck_assert_msg(strstr(app_reports, words), "\"%s\" lacks \"%s\"", app_reports, words)

/* All that the error reporter of app_options() has been told. */
extern char app_reports[4096];

tflite_options *app_options(void);
/* Goes through a file, and ends the model and the options. NULL if no interpreter is made. */
tflite_interpreter *app_open(ferry_model *model, tflite_options *options);
/* Gives input 0 so many values, allocating if that is news, and returns the first output. */
const tflite_tensor *app_run(tflite_interpreter *interpreter, const float *values, int count);

/* y = x + x, for two values. */
ferry_model *doubling_model(void);
int32_t declare_tensor(ferry_builder *builder, const char *name, ferry_type type,
                       ferry_shape shape);
/* An operator with one output at most. */
void add_plain(ferry_builder *builder, ferry_operator_type type, const char *name,
               const int32_t *inputs, int32_t input_count, int32_t output);

#endif
