#include "shell.h"

#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

const char *read_file(const char *name, size_t *bytes) {
    struct stat about;
    FILE *file = fopen(test_path(name), "rb");
    ck_assert_msg(file && fstat(fileno(file), &about) == 0, "%s is missing", name);
    char *contents = test_allocate((size_t)about.st_size + 1);
    size_t count = fread(contents, 1, (size_t)about.st_size, file);
    fclose(file);
    if (bytes)
        *bytes = count;
    return contents;
}

outcome shell(const char *line) {
    char *script = format_string(
        "cd '%s' && PATH='%s/emulated':'%s/bin':'%s/examples':$PATH && export FERRY_BACKENDS=cpu "
        "FERRY_THREADS=1 "
        "FERRY_PLUGIN_PATH='%s/examples/plugins.d' && { %s\n} >.out 2>.err </dev/null",
        test_path(""), FERRY_BUILD_FOLDER, FERRY_BUILD_FOLDER, FERRY_BUILD_FOLDER,
        FERRY_BUILD_FOLDER, line);
    int status = system(script);
    free(script);
    ck_assert(WIFEXITED(status));
    return (outcome){WEXITSTATUS(status), read_file(".out", NULL), read_file(".err", NULL)};
}

outcome expect_outcome(const char *line, int status, const char *words, const char *file, int at) {
    outcome got = shell(line);
    /* A sanitizer also exits with 1. */
    bool is_clean = !strstr(got.err, "Sanitizer") && !strstr(got.err, "runtime error");
    if (got.status != status || !strstr(status ? got.err : got.out, words) || !is_clean)
        ck_abort_msg("%s:%d: `%s` gave %d, not %d with \"%s\":\n%.900s%.1500s", file, at, line,
                     got.status, status, words, got.out, got.err);
    return got;
}

json_t *shell_json(const char *line) {
    json_t *value = json_loads(EXPECT(line, 0, "").out, 0, NULL);
    ck_assert_msg(value, "`%s` printed no JSON", line);
    return value;
}

void write_text(const char *name, const char *text) {
    test_write_file(name, text, strlen(text));
}

void write_array(const char *name, ferry_type type, ferry_shape shape, const void *values) {
    ASSERT_OK(npy_write(test_path(name), &(ferry_tensor){.type = type, .shape = shape}, values,
                        &test_error));
}

void write_npy(const char *name, const char *dictionary, const void *data, size_t bytes) {
    size_t length = strlen(dictionary) + 1;
    char *file = test_allocate(10 + length + bytes + 1);
    sprintf(file, "\x93NUMPY\1%c%c%c%s\n", 0, (int)length, 0, dictionary);
    memcpy(file + 10 + length, data, bytes);
    test_write_file(name, file, 10 + length + bytes);
}

void write_png(const char *name, int height, int width, int channels, const uint8_t *pixels) {
    const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)width,
                       .height = (png_uint_32)height,
                       .format = formats[channels - 1]};
    ck_assert(png_image_write_to_file(&image, test_write_file(name, "", 0), 0, pixels, 0, NULL));
}

array read_array(const char *name) {
    size_t bytes;
    const char *contents = read_file(name, &bytes);
    array parsed;
    ASSERT_OK(array_parse((const uint8_t *)contents, bytes, &parsed, &test_error));
    return parsed;
}

void expect_output(ferry_type type, ferry_shape shape, const void *values) {
    array got = read_array("out/output_0.npy");
    ck_assert_int_eq(got.type, type);
    ck_assert(ferry_shape_equal(&got.shape, &shape));
    if (type == FERRY_FLOAT32)
        ASSERT_CLOSE((const float *)got.data, values, ferry_shape_elements(&shape), 0);
    else
        ck_assert_mem_eq(got.data, values, got.data_bytes);
}

void save_model(const char *name, ferry_builder *builder, int32_t output) {
    ferry_model *model = finish_model(builder, output);
    ASSERT_OK(ferry_model_save(model, test_path(name), &test_error));
    ferry_model_destroy(model);
}

void save_identity(const char *name, ferry_type type, ferry_shape shape, float scale,
                   int32_t zero_point) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", type, shape);
    if (scale > 0)
        ferry_builder_quantize(b, x, (ferry_quantization){1, 0, &scale, &zero_point});
    save_model(name, b, x);
}

static int32_t add_dense(ferry_builder *b, test_random *random, int32_t x, int32_t inputs,
                         int32_t outputs, ferry_activation activation) {
    int32_t filter = random_constant(b, random, "filter", FERRY_SHAPE(outputs, inputs), 0.5F);
    int32_t bias = random_constant(b, random, "bias", FERRY_SHAPE(outputs), 0.1F);
    return ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias),
                               FERRY_PARAMS(.activation = activation));
}

void save_classifier(const char *name, ferry_shape shape, int32_t classes) {
    test_random random = {(uint64_t)classes};
    int32_t inputs = (int32_t)ferry_shape_elements(&shape);
    shape.dims[0] = -1;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    x = add_dense(b, &random, x, inputs, 8, FERRY_ACTIVATION_RELU);
    x = add_dense(b, &random, x, 8, classes, FERRY_ACTIVATION_NONE);
    save_model(name, b, ferry_builder_apply(b, FERRY_OP_SOFTMAX, FERRY_LIST(x), NULL));
}
