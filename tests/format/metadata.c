#include "builder/builder.h"
#include "format/files.h"
#include "support/graphs.h"
#include "trainable/prepare.h"

static file_piece model_with(const char *name, file_piece entry, bool as_circle) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3));
    int32_t w = random_constant(b, &(test_random){1}, "w", FERRY_SHAPE(2, 3), 1);
    ferry_builder_metadata(b, name, entry.data, entry.bytes);
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL));
    file_piece bytes = saved_bytes(model, as_circle);
    ferry_model_destroy(model);
    return bytes;
}

TEST(circles_training_settings_are_read) {
    flat_writer out = {.allocator = allocator_or_default(NULL)};
    flat_fields adam = {0};
    flat_fields root = {0};
    flat_set(&adam, 0, 4, 0x3E800000); /* 0.25 */
    flat_set(&adam, 2, 4, 0x3F000000); /* 0.5 */
    flat_set(&root, 1, 1, 1);
    flat_set(&root, 2, 1, 2);
    flat_set_ref(&root, 3, flat_write_table(&out, &adam));
    flat_set(&root, 4, 1, 2);
    flat_set(&root, 7, 4, 5);
    flat_set(&root, 8, 4, 32);
    flat_set_ref(&root, 10, flat_write_vector(&out, (int32_t[]){0, 12}, 2, 4));
    file_piece entry = finish_flat(&out, &root, "CTR0");
    ferry_model *model = open_bytes(model_with("CIRCLE_TRAINING", entry, true));
    const ferry_training *stored = ferry_model_training(model);
    ck_assert(stored->optimizer == FERRY_OPTIMIZER_ADAM && stored->loss == FERRY_LOSS_MSE);
    ck_assert(stored->learning_rate == 0.25F && stored->beta1 == 0 && stored->beta2 == 0.5F);
    ck_assert(stored->epochs == 5 && stored->batch == 32);
    ck_assert_str_eq(stored->trainable, "operators:0,12");
    ferry_model_destroy(model);

    model = open_bytes(model_with("CIRCLE_TRAINING", (file_piece){entry.data, 12}, true));
    ck_assert_ptr_null(ferry_model_training(model));
    ferry_model_destroy(model);
}

/* With SGD, and then with Adam. */
TEST_LOOP(a_stored_sum_of_losses_becomes_the_mean_with_the_same_updates, 2) {
    flat_writer out = {.allocator = allocator_or_default(NULL)};
    flat_fields optimizer = {0};
    flat_fields root = {0};
    flat_set(&optimizer, 0, 4, 0x3E800000); /* the rate, 0.25 */
    flat_set(&optimizer, 3, 4, 0x3F000000); /* epsilon, 0.5 */
    flat_set(&root, 1, 1, iteration);
    flat_set_ref(&root, 3, flat_write_table(&out, &optimizer));
    flat_set(&root, 8, 4, 8);
    flat_set(&root, 9, 1, 1);
    file_piece entry = finish_flat(&out, &root, "CTR0");
    ferry_model *model = open_bytes(model_with("CIRCLE_TRAINING", entry, true));
    const ferry_training *stored = ferry_model_training(model);
    ck_assert_int_eq(stored->batch, 8);
    ck_assert(stored->was_sum);
    ck_assert_float_eq(stored->learning_rate, iteration ? 0.25F : 2);
    ck_assert_float_eq(stored->epsilon, iteration ? 0.0625F : 0);
    ferry_model_destroy(model);
}

/* Only the content of type 4 is sound. */
TEST_LOOP(an_input_of_sound_has_its_sample_rate, 2) {
    flat_writer out = {.allocator = allocator_or_default(NULL)};
    flat_fields *tables = test_allocate(5 * sizeof *tables);
    enum { AUDIO, CONTENT, INPUT, GRAPH, ROOT };
    flat_set(&tables[AUDIO], 0, 4, 16000);
    flat_set(&tables[CONTENT], 0, 1, iteration ? 4 : 2);
    flat_set_ref(&tables[CONTENT], 1, flat_write_table(&out, &tables[AUDIO]));
    flat_set_ref(&tables[INPUT], 3, flat_write_table(&out, &tables[CONTENT]));
    flat_set_ref(&tables[GRAPH], 2, raw_one_table(&out, &tables[INPUT]));
    flat_set_ref(&tables[ROOT], 3, raw_one_table(&out, &tables[GRAPH]));
    ferry_model *model =
        open_bytes(model_with("TFLITE_METADATA", finish_flat(&out, &tables[ROOT], "M001"), false));
    ferry_options options = test_options("builtin");
    ferry_session *session = open_session(model, &options);
    ck_assert_int_eq(ferry_session_sample_rate(session, 0), iteration ? 16000 : 0);
    ck_assert_int_eq(ferry_session_sample_rate(session, 1), 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

#if FERRY_HAS_LIBZIP
#include <zip.h>

static file_piece described_model(void) {
    flat_writer out = {.allocator = allocator_or_default(NULL)};
    flat_fields *tables = test_allocate(7 * sizeof *tables);
    enum { NORMALIZATION, UNIT, INPUT, LABELS, OUTPUT, GRAPH, ROOT };
    flat_set_ref(&tables[NORMALIZATION], 0, flat_write_vector(&out, (float[]){1, 2, 3}, 3, 4));
    flat_set_ref(&tables[NORMALIZATION], 1, flat_write_vector(&out, (float[]){127.5F}, 1, 4));
    flat_set(&tables[UNIT], 0, 1, 1);
    flat_set_ref(&tables[UNIT], 1, flat_write_table(&out, &tables[NORMALIZATION]));
    flat_set_ref(&tables[INPUT], 4, raw_one_table(&out, &tables[UNIT]));
    flat_set_ref(&tables[LABELS], 0, flat_write_text(&out, "labels.txt"));
    flat_set(&tables[LABELS], 2, 1, 2);
    flat_set_ref(&tables[OUTPUT], 6, raw_one_table(&out, &tables[LABELS]));
    flat_set_ref(&tables[GRAPH], 2, raw_one_table(&out, &tables[INPUT]));
    flat_set_ref(&tables[GRAPH], 3, raw_one_table(&out, &tables[OUTPUT]));
    flat_set_ref(&tables[ROOT], 3, raw_one_table(&out, &tables[GRAPH]));
    return joined(model_with("TFLITE_METADATA", finish_flat(&out, &tables[ROOT], "M001"), false),
                  zipped((zip_entry[]){{"vocab.txt", text_piece("a")},
                                       {"labels.txt", text_piece("cat\ndog\n")},
                                       {0}}));
}

TEST_LOOP(labels_and_normalisation_last_until_the_head_is_replaced, 2) {
    ferry_model *model = open_bytes(described_model());
    ck_assert_str_eq(ferry_model_describe(model)->labels, "cat\ndog\n");
    trainable_model trainable;
    ASSERT_OK(training_prepare(model, 0, &FERRY_TRAINING(.classes = 2 * iteration), &trainable,
                               &test_error));
    ferry_model_destroy(model);
    model = reopened(trainable.model, false);
    const ferry_model_info *info = ferry_model_describe(model);
    ck_assert_pstr_eq(info->labels, iteration ? NULL : "cat\ndog\n");
    ck_assert_int_eq(info->normalization_count, 3);
    ck_assert(info->mean[2] == 3 && info->std[2] == 127.5F);
    ferry_model_destroy(model);
}

/* As a strict reader sees it, which counts offsets from the file's start. */
static void expect_attached(const char *path, const char *first, const char *second) {
    zip_t *zip = zip_open(path, ZIP_RDONLY | ZIP_CHECKCONS, NULL);
    ck_assert_ptr_nonnull(zip);
    ck_assert_int_eq(zip_get_num_entries(zip, 0), second ? 2 : 1);
    for (zip_uint64_t i = 0; i < (second ? 2 : 1); i++) {
        char text[64] = "";
        zip_file_t *file = zip_fopen_index(zip, i, 0);
        ck_assert(file && zip_fread(file, text, sizeof text - 1) > 0 && zip_fclose(file) == 0);
        ck_assert_str_eq(text, i ? second : first);
    }
    zip_discard(zip);
}

static ferry_session *train_described(int32_t classes) {
    ferry_model *model = open_bytes(described_model());
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .classes = classes));
    ferry_model_destroy(model);
    return session;
}

TEST_LOOP(an_export_keeps_attached_files_but_not_a_replaced_heads_labels, 4) {
    bool has_new_head = iteration / 2;
    const char *path = test_path(iteration % 2 ? "t.circle" : "t.tflite");
    ferry_session *session = train_described(2 * has_new_head);
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ferry_session_destroy(session);
    expect_attached(path, "a", has_new_head ? NULL : "cat\ndog\n");
}

TEST_LOOP(an_export_carries_the_labels_and_scaling_that_it_was_told, 4) {
    static const char *const names[] = {"ant", "b\u00e9e", "cow", "yak"};
    bool had_metadata = iteration / 2;
    const char *path = test_path(iteration % 2 ? "t.circle" : "t.tflite");
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("cpu");
    ferry_session *session =
        had_metadata ? train_described(4)
                     : open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    ferry_model_destroy(model);
    const float mean[] = {7, 8, 9}, std[] = {2, 3, 0};
    ASSERT_FAILS(ferry_session_set_labels(session, 0, names, 3, &test_error), FERRY_BAD_DATA,
                 "4 classes");
    ASSERT_FAILS(ferry_session_set_normalization(session, 0, mean, std, 3, &test_error),
                 FERRY_BAD_ARGUMENT, "std 0");
    ASSERT_OK(ferry_session_set_labels(session, 0, names, 4, &test_error));
    ASSERT_OK(ferry_session_set_normalization(session, 0, mean, std, 1, &test_error));
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ferry_session_destroy(session);

    model = open_bytes(file_bytes(path));
    const ferry_model_info *info = ferry_model_describe(model);
    ck_assert_str_eq(info->labels, "ant\nb\u00e9e\ncow\nyak\n");
    ck_assert(info->normalization_count == 1 && info->mean[0] == 7 && info->std[0] == 2);
    expect_attached(path, had_metadata ? "a" : info->labels, had_metadata ? info->labels : NULL);
    ferry_model_destroy(model);
}

TEST(an_exported_classifiers_batch_is_open_only_on_its_input) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 3));
    int32_t y = add_dense(b, &(test_random){1}, x, 2);
    builder_change_tensor(b, y)->open_axes = 1;
    ferry_model *model = reopened(finish_model(b, y), false);
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_labels(session, 0, (const char *[]){"a", "b"}, 2, &test_error));
    ASSERT_OK(
        ferry_session_set_normalization(session, 0, &(float){0}, &(float){1}, 1, &test_error));
    ASSERT_OK(ferry_session_export(session, test_path("t.tflite"), &test_error));
    ferry_session_destroy(session);

    model = open_bytes(file_bytes(test_path("t.tflite")));
    ck_assert_uint_eq(model->graphs[0]->tensors[y]->open_axes, 0);
    session = open_session(model, &options);
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(5, 3), &test_error));
    ASSERT_OK(ferry_session_prepare(session, &test_error));
    ck_assert_int_eq(ferry_session_output(session, 0)->shape.dims[0], 5);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
#endif
