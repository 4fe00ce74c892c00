#include "trainable/signatures.h"
#include "format/files.h"
#include "trainable/export.h"

#include <string.h>

enum { WIDTH = 3, LAYERS = 3 };

static const float input[WIDTH] = {0.5F, -1, 2}, zeros[WIDTH];
static float filters[LAYERS][WIDTH * WIDTH];

static int32_t shared(ferry_builder *b, const void *values, ferry_shape shape) {
    return builder_adopt_tensor(b, &(ferry_tensor){.name = "", .shape = shape, .data = values});
}

/* The layers from `first` to `last`, whose biases a converter has merged. */
static void add_signature(ferry_builder *b, const char *key, int first, int last) {
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    int32_t bias = shared(b, zeros, FERRY_SHAPE(WIDTH));
    for (int i = first; i <= last; i++) {
        int32_t filter = shared(b, filters[i], FERRY_SHAPE(WIDTH, WIDTH));
        x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL);
    }
    ferry_builder_output(b, x);
    ferry_builder_signature(b, key);
}

static const float *run_signature(const ferry_model *model, const char *key, const float *x) {
    ferry_options options = test_options("builtin");
    options.signature = key;
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_input(session, 0, x, sizeof input, &test_error));
    float *y = test_allocate(sizeof input);
    ASSERT_OK(ferry_session_set_output(session, 0, y, sizeof input, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_session_destroy(session);
    return y;
}

/* Then with a new head, and then with a layer that only another signature has. */
TEST_LOOP(an_export_gives_trained_weights_to_the_signatures_that_share_them, 3) {
    test_random random = {5};
    for (int i = 0; i < LAYERS; i++)
        random_floats(&random, filters[i], COUNT_OF(filters[i]), -1, 1);
    ferry_builder *b = ferry_builder_create(NULL);
    add_signature(b, "whole", 0, 1);
    const char *const keys[LAYERS] = {"encode", "decode", "other"};
    for (int i = 0; i < (iteration == 2 ? LAYERS : 2); i++) {
        ferry_builder_add_subgraph(b, keys[i]);
        add_signature(b, keys[i], i == 2 ? 1 : i, i);
    }
    ferry_model *before = NULL;
    ASSERT_OK(ferry_builder_finish(b, &before, &test_error));

    trainable_model trainable;
    ferry_training settings =
        FERRY_TRAINING(.trainable = "all", .classes = iteration == 1 ? WIDTH : 0);
    ASSERT_OK(training_prepare(before, 0, &settings, &trainable, &test_error));
    ck_assert_int_eq(trainable.weight_count, 4);
    float learned[4][WIDTH * WIDTH];
    const float *values[] = {learned[0], learned[1], learned[2], learned[3]};
    for (int i = 0; i < 4; i++)
        random_floats(&random, learned[i], COUNT_OF(learned[i]), -1, 1);
    ASSERT_OK(
        training_export(&trainable, values, NULL, NULL, test_path("out.tflite"), &test_error));

    ferry_model *after = open_bytes(file_bytes(test_path("out.tflite")));
    const char *const kept[] = {NULL, "decode", "other"};
    ferry_error text;
    ASSERT_OK(describe_untrained_signatures(&trainable, &text, &test_error));
    ck_assert(iteration ? strstr(text.message, kept[iteration]) != NULL : !text.message[0]);
    ck_assert_ptr_null(strstr(text.message, "encode"));
    if (iteration)
        ASSERT_CLOSE(run_signature(after, kept[iteration], input),
                     run_signature(before, kept[iteration], input), WIDTH, 0);
    const float *encoded = run_signature(after, "encode", input);
    ck_assert_float_ne(encoded[0], run_signature(before, "encode", input)[0]);
    if (iteration != 1)
        ASSERT_CLOSE(run_signature(after, "decode", encoded), run_signature(after, "whole", input),
                     WIDTH, 1e-6);
    ferry_model_destroy(after);
    ferry_model_destroy(trainable.model);
    ferry_model_destroy(before);
}
