/* Runs the built programs as a user does, in the test's own folder, on files made there. */
#ifndef FERRY_TESTS_CLI_SHELL_H
#define FERRY_TESTS_CLI_SHELL_H

#include "data/array.h"
#include "support/run.h"

#include <jansson.h>

typedef struct outcome {
    int status;
    const char *out, *err;
} outcome;

/* A line for sh, with ferry and the examples on its PATH. */
outcome shell(const char *line);
/* Asserts the exit status, and words on standard output if that is 0, or else on standard error. */
#define EXPECT(line, status, words) expect_outcome(line, status, words, __FILE__, __LINE__)
outcome expect_outcome(const char *line, int status, const char *words, const char *file, int at);
/* What a successful line printed. The caller releases it. */
json_t *shell_json(const char *line);

const char *read_file(const char *name, size_t *bytes);
void write_text(const char *name, const char *text);
void write_array(const char *name, ferry_type type, ferry_shape shape, const void *values);
/* A .npy file with this dictionary for a header. */
void write_npy(const char *name, const char *dictionary, const void *data, size_t bytes);
void write_png(const char *name, int height, int width, int channels, const uint8_t *pixels);
array read_array(const char *name);
/* Asserts that out/output_0.npy is exactly this. */
void expect_output(ferry_type type, ferry_shape shape, const void *values);

/* Finishes the builder with `output` as its last output, and saves the model. */
void save_model(const char *name, ferry_builder *builder, int32_t output);
/* A model whose output is its input "x". With a scale, that is quantised. */
void save_identity(const char *name, ferry_type type, ferry_shape shape, float scale,
                   int32_t zero_point);
/* Fully connected layers from `shape`, with an open batch, through 8 units to a softmax. */
void save_classifier(const char *name, ferry_shape shape, int32_t classes);

#endif
