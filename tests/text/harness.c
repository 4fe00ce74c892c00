#include "text/harness.h"

#include <stdlib.h>

const char *keep_file(const char *name, file_piece bytes) {
    const char *path = test_write_file(name, bytes.data, bytes.bytes);
    free((void *)bytes.data);
    return path;
}

const char *toy_path(const toy *wanted) {
    return keep_file(wanted->is_task ? "toy.task" : "toy.litertlm", toy_bundle(wanted));
}

ferry_status try_text(const char *path, const ferry_options *options,
                      const ferry_text_options *text_options, ferry_text **text) {
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    const ferry_options usual = test_options("cpu");
    ferry_status status =
        ferry_text_create(model, options ? options : &usual, text_options, text, &test_error);
    ferry_model_destroy(model);
    return status;
}

ferry_text *open_toy(const toy *wanted) {
    ferry_text *text = NULL;
    ASSERT_OK(try_text(toy_path(wanted), NULL, NULL, &text));
    return text;
}

void expect_total(ferry_text *text, toy_form form, const int32_t *tokens, int32_t count) {
    const float *logits = NULL;
    ASSERT_OK(ferry_text_prefill(text, (ferry_tokens){tokens, count}, &logits, &test_error));
    ck_assert_float_eq(logits[TOY_PAD], toy_total(form, tokens, count));
}

const char *spelled(ferry_text *text, ferry_tokens tokens) {
    ferry_string name;
    ASSERT_OK(ferry_text_decode(text, tokens, FERRY_TEXT_CONTROLS, &name, &test_error));
    return name.data;
}
