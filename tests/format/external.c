/* Weights in another file. */
#include "format/files.h"
#include "format/reader.h"

#include <unistd.h>

enum { COLUMNS = 1 << 14, LEAD = 16, WEIGHT_BYTES = 2 * COLUMNS * sizeof(float), ID = 7 };

/* Two graphs on one matrix, whose rows begin with 3 and 4. It is too large to be copied. */
static file_piece external_model(const char *name, uint64_t offset) {
    float *stored = test_allocate(LEAD + WEIGHT_BYTES), *weights = stored + LEAD / sizeof(float);
    weights[0] = 3;
    weights[COLUMNS] = 4;
    test_write_file("net/parts/weights.bin", stored, LEAD + WEIGHT_BYTES);
    test_write_file("outside.bin", stored, LEAD + WEIGHT_BYTES);
    raw_model *raw = raw_begin(0, 0, weights);
    const int32_t shapes[RAW_TENSORS][2] = {{1, COLUMNS}, {2, COLUMNS}, {1, 2}};
    for (int32_t id = 0; id < RAW_TENSORS; id++)
        flat_set_ref(&raw->tensors[id], TENSOR_SHAPE, raw_integers(raw, shapes[id], 2));
    flat_fields group = {0}, buffer = {0};
    flat_set_ref(&group, GROUP_NAME, flat_write_text(&raw->out, name));
    flat_set(&buffer, EXTERNAL_ID, 4, ID);
    flat_set(&buffer, EXTERNAL_OFFSET, 8, offset);
    flat_set(&buffer, EXTERNAL_LENGTH, 8, WEIGHT_BYTES);
    flat_set_ref(&raw->root, MODEL_EXTERNAL_GROUPS, raw_one_table(&raw->out, &group));
    flat_set_ref(&raw->root, MODEL_EXTERNAL_BUFFERS, raw_one_table(&raw->out, &buffer));
    flat_set(&raw->tensors[RAW_W], TENSOR_EXTERNAL_BUFFER, 4, ID);
    raw->graph_count = 2;
    return raw_finish(raw, TFLITE_IDENTIFIER);
}

static ferry_status try_opening(file_piece bytes, ferry_model **model) {
    return ferry_model_open(test_write_file("net/model.tflite", bytes.data, bytes.bytes), NULL,
                            model, &test_error);
}

static void expect_answer(const ferry_model *model) {
    float *x = test_allocate(COLUMNS * sizeof *x);
    x[0] = 2;
    ASSERT_CLOSE(run_once(model, x), ((float[]){6, 8}), 2, 0);
}

TEST(external_weights_are_mapped_and_saved_into_the_model_once) {
    ferry_model *model = NULL;
    ASSERT_OK(try_opening(external_model("parts/weights.bin", LEAD), &model));
    ck_assert(model_maps(model, model->graphs[0]->tensors[RAW_W]->data));
    expect_answer(model);
    ASSERT_FAILS(ferry_model_save(model, test_path("net/parts/weights.bin"), &test_error),
                 FERRY_BAD_ARGUMENT, "overwrite");
    file_piece whole = saved_bytes(model, false);
    ck_assert_uint_lt(whole.bytes, WEIGHT_BYTES + 4096);
    ferry_model *saved = open_bytes(whole);
    expect_answer(saved);
    ck_assert(ferry_model_fingerprint(saved) == ferry_model_fingerprint(model));
    ferry_model_destroy(saved);
    ferry_model_destroy(model);
}

TEST(external_weights_that_change_are_noticed) {
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_OK(try_opening(external_model("parts/weights.bin", LEAD), &model));
    ck_assert_int_eq(truncate(test_path("net/parts/weights.bin"), LEAD), 0);
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_IO_ERROR,
                 "weights.bin");
    ferry_model_destroy(model);
}

TEST(external_weights_must_lie_in_the_folder_of_the_model) {
    ferry_model *model = NULL;
    ASSERT_FAILS(try_opening(external_model("../outside.bin", LEAD), &model), FERRY_BAD_MODEL,
                 "leads out");
    ASSERT_FAILS(try_opening(external_model(test_path("outside.bin"), LEAD), &model),
                 FERRY_BAD_MODEL, "leads out");
    ck_assert_int_eq(symlink("..", test_path("net/up")), 0);
    ASSERT_FAILS(try_opening(external_model("up/outside.bin", LEAD), &model), FERRY_BAD_MODEL,
                 "leads out");
    ASSERT_FAILS(try_opening(external_model("absent.bin", LEAD), &model), FERRY_IO_ERROR,
                 "absent.bin");
    ASSERT_FAILS(try_opening(external_model("parts/weights.bin", LEAD + 1), &model),
                 FERRY_BAD_MODEL, "past the end");
    ASSERT_FAILS(try_opening(external_model("parts/weights.bin", UINT64_MAX), &model),
                 FERRY_BAD_MODEL, "past the end");
}

TEST(a_bundle_gives_its_model_a_section_of_weights) {
    file_piece bytes = external_model("tflite_weights", LEAD);
    ferry_model *model = model_create(NULL);
    ASSERT_OK(model_read_bundled(model, bytes.data, bytes.bytes,
                                 file_bytes(test_path("outside.bin")), &test_error));
    expect_answer(model);
    ferry_model_destroy(model);
}

TEST(a_model_in_memory_has_no_folder_for_external_weights) {
    ferry_model *model = open_bytes(external_model("parts/weights.bin", LEAD));
    ferry_session *session = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_UNSUPPORTED,
                 "open the model by its path");
    ferry_model_destroy(model);
}
