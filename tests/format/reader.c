#include "format/files.h"
#include "trainable/prepare.h"

#include <fcntl.h>
#include <unistd.h>

static const float weights[] = {1, 2, 3, 4, 5, 6};

static raw_model *small(void) {
    return raw_begin(2, 3, weights);
}

static file_piece tflite(raw_model *raw) {
    return raw_finish(raw, "TFL3");
}

static const ferry_tensor *tensor_of(const ferry_model *model, int32_t id) {
    return ferry_model_graph(model, 0)->tensors[id];
}

static void expect_small(ferry_model *model) {
    ASSERT_CLOSE(run_once(model, (float[]){1, 10, 100}), ((float[]){321, 654}), 2, 0);
    ferry_model_destroy(model);
}

TEST(constants_stay_in_the_callers_memory) {
    file_piece bytes = tflite(small());
    ferry_model *model = open_bytes(bytes);
    ck_assert_uint_lt((uintptr_t)tensor_of(model, RAW_W)->data - (uintptr_t)bytes.data,
                      bytes.bytes);
    ck_assert_uint_eq(ferry_model_describe(model)->file_bytes, bytes.bytes);
    expect_small(model);
}

TEST(an_input_that_is_marked_as_a_variable_is_a_plain_input) {
    raw_model *raw = small();
    flat_set(&raw->tensors[RAW_X], TENSOR_IS_VARIABLE, 1, 1);
    expect_small(open_bytes(tflite(raw)));
}

TEST(a_sum_of_quantised_values_that_is_declared_as_a_float_with_a_scale_is_quantised) {
    raw_model *raw = raw_begin(2, 2, weights);
    flat_fields scale = {0};
    flat_set_ref(&scale, QUANTIZATION_SCALES,
                 flat_write_vector(&raw->out, weights, 1, sizeof(float)));
    const flat_ref quantization = flat_write_table(&raw->out, &scale);
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_QUANTIZATION, quantization);
    flat_set_ref(&raw->tensors[RAW_Y], TENSOR_QUANTIZATION, quantization);
    flat_set(&raw->tensors[RAW_X], TENSOR_TYPE, 1, FERRY_INT8);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_ADD);
    flat_set(&raw->op, OPERATOR_OPTIONS_TYPE, 1, 11);
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_X, RAW_X)));
    ferry_model *model = open_bytes(tflite(raw));
    ck_assert_mem_eq(run_once(model, (int8_t[]){3, -5}), ((int8_t[]){6, -10}), 2);
    ferry_model_destroy(model);
}

TEST(a_descriptor_is_read_from_any_offset) {
    file_piece bytes = tflite(small());
    file_piece whole =
        joined(joined((file_piece){test_allocate(5001), 5001}, bytes), text_piece("more"));
    int descriptor = open(test_write_file("app.apk", whole.data, whole.bytes), O_RDONLY);
    ferry_model *model = NULL;
    ASSERT_FAILS(
        ferry_model_from_descriptor(descriptor, 5001, whole.bytes, NULL, &model, &test_error),
        FERRY_BAD_ARGUMENT, "pass its end");
    ASSERT_OK(
        ferry_model_from_descriptor(descriptor, 5001, bytes.bytes, NULL, &model, &test_error));
    close(descriptor);
    ck_assert_uint_eq((uintptr_t)tensor_of(model, RAW_W)->data % sizeof(float), 0);
    expect_small(model);
}

TEST(foreign_and_missing_files_are_named) {
    ferry_model *model = NULL;
    ASSERT_FAILS(try_bytes(text_piece("")), FERRY_BAD_MODEL, "empty");
    ASSERT_FAILS(try_bytes(text_piece("version https://git-lfs.github.com/spec/v1")),
                 FERRY_BAD_MODEL, "Git LFS");
    ASSERT_FAILS(try_bytes(text_piece("some other words")), FERRY_BAD_MODEL, "not a tflite");
    ASSERT_FAILS(ferry_model_open(test_path("absent.tflite"), NULL, &model, &test_error),
                 FERRY_IO_ERROR, "absent.tflite");
    ASSERT_FAILS(ferry_model_open(NULL, NULL, &model, &test_error), FERRY_BAD_ARGUMENT, "no path");
}

TEST(every_truncation_is_refused) {
    file_piece bytes = tflite(small());
    for (size_t length = 0; length < bytes.bytes; length++)
        ASSERT_FAILS(try_bytes((file_piece){bytes.data, length}), FERRY_BAD_MODEL,
                     length < 8 ? "" : "truncated");
}

TEST(what_opens_with_a_changed_byte_can_be_converted) {
    file_piece bytes = tflite(small());
    int refused = 0;
    for (size_t bit = 0; bit < bytes.bytes * 8; bit++) {
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
        ferry_model *model = NULL;
        refused += ferry_model_from_memory(bytes.data, bytes.bytes, NULL, &model, NULL) != FERRY_OK;
        file_piece converted;
        if (model && try_saving(model, true, &converted) == FERRY_OK)
            ASSERT_OK(try_bytes(converted));
        ferry_model_destroy(model);
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
    }
    ck_assert_int_gt(refused, 100);
}

/* The file must open. */
static ferry_status try_session(file_piece bytes) {
    ferry_model *model = open_bytes(bytes);
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create(model, NULL, &session, &test_error);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return status;
}

TEST(unknown_values_are_refused_by_name) {
    raw_model *raw = small();
    flat_set(&raw->options, 0, 1, 5);
    ASSERT_FAILS(try_session(tflite(raw)), FERRY_UNSUPPORTED, "option activation is 5");
    raw = small();
    flat_set(&raw->root, MODEL_VERSION, 4, 4);
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_UNSUPPORTED, "version 4");
    raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_EXTERNAL_BUFFER, 4, 256);
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_BAD_MODEL, "external buffer 256");
    raw = small();
    flat_fields quantization = {0};
    flat_set(&quantization, QUANTIZATION_DETAILS_TYPE, 1, 3);
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_QUANTIZATION,
                 flat_write_table(&raw->out, &quantization));
    ASSERT_FAILS(try_session(tflite(raw)), FERRY_UNSUPPORTED, "multi-axis");
}

TEST(an_unsupported_type_is_listed_with_the_operators_behind_it) {
    raw_model *raw = small();
    flat_set(&raw->tensors[RAW_X], TENSOR_TYPE, 1, 14);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_CUSTOM);
    flat_set_ref(&raw->code, CODE_CUSTOM_NAME, flat_write_text(&raw->out, "FlexTensorListStack"));
    ASSERT_FAILS(try_session(tflite(raw)), FERRY_UNSUPPORTED, "type variant");
    ck_assert(strstr(test_error.message, "FlexTensorListStack"));
    ck_assert(strstr(test_error.message, "SELECT_TF_OPS"));
}

TEST(a_refusal_lists_all_that_is_missing) {
    raw_model *raw = small();
    flat_set(&raw->tensors[RAW_X], TENSOR_TYPE, 1, FERRY_FLOAT8_E5M2);
    flat_set(&raw->tensors[RAW_Y], TENSOR_TYPE, 1, FERRY_FLOAT8_E5M2);
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, 99);
    flat_set(&raw->options, 0, 1, 5);
    ASSERT_FAILS(try_session(tflite(raw)), FERRY_UNSUPPORTED, "and 1 more: Ferry does not support");
    ck_assert(strstr(test_error.message, "element type 99"));
    ck_assert(strstr(test_error.message, "option activation is 5"));
}

TEST(what_was_half_read_is_not_edited_for_training) {
    raw_model *raw = small();
    flat_set(&raw->options, 0, 1, 5);
    ferry_model *model = open_bytes(tflite(raw));
    trainable_model edited;
    ASSERT_FAILS(training_prepare(model, 0, &FERRY_TRAINING(.classes = 3), &edited, &test_error),
                 FERRY_UNSUPPORTED, "option activation is 5");
    ferry_model_destroy(model);
}

TEST(a_tensor_that_nothing_uses_may_have_any_type) {
    raw_model *raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, 99);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_NEG);
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_X)));
    ferry_model *model = open_bytes(tflite(raw));
    ASSERT_CLOSE(run_once(model, weights), ((float[]){-1, -2, -3}), 3, 0);
    ferry_model_destroy(model);
}

/* The second subgraph is a constant of a type that Ferry lacks. */
static file_piece with_foreign_subgraph(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(2, 3), weights);
    ferry_builder_output(b,
                         ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL));
    ferry_builder_add_subgraph(b, "other");
    ferry_builder_signature(b, "other");
    ferry_builder_output(b, ferry_builder_constant(b, "k", FERRY_UINT8, FERRY_SHAPE(6), "kept!"));
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    file_piece bytes = saved_bytes(model, false);
    ferry_model_destroy(model);
    flat_buffer file = {bytes.data, bytes.bytes};
    flat_table graph = flat_element_table(flat_tables(flat_root(&file), MODEL_SUBGRAPHS), 1);
    flat_table tensor = flat_element_table(flat_tables(graph, SUBGRAPH_TENSORS), 0);
    ((uint8_t *)bytes.data)[flat_field(tensor, TENSOR_TYPE, 1)] = FERRY_FLOAT8_E5M2;
    return bytes;
}

TEST(only_the_signature_that_needs_a_missing_type_is_refused) {
    ferry_model *model = open_bytes(with_foreign_subgraph());
    ferry_session *session = NULL;
    ASSERT_FAILS(
        ferry_session_create(model, &FERRY_OPTIONS(.signature = "other"), &session, &test_error),
        FERRY_UNSUPPORTED, "tensor 0 (\"k\"): Ferry does not support the element type");
    file_piece converted;
    ASSERT_FAILS(try_saving(model, true, &converted), FERRY_UNSUPPORTED, "only as its file has it");
    expect_small(model);
}

TEST(an_export_keeps_what_ferry_cannot_read) {
    ferry_model *model = open_bytes(with_foreign_subgraph());
    ferry_session *session = NULL;
    ASSERT_OK(ferry_session_create_for_training(
        model, NULL, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE), &session, &test_error));
    ASSERT_OK(ferry_session_export(session, test_path("out.tflite"), &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    file_piece bytes = file_bytes(test_path("out.tflite"));
    flat_buffer file = {bytes.data, bytes.bytes};
    flat_table graph = flat_element_table(flat_tables(flat_root(&file), MODEL_SUBGRAPHS), 1);
    flat_table tensor = flat_element_table(flat_tables(graph, SUBGRAPH_TENSORS), 0);
    flat_table buffer = flat_element_table(flat_tables(flat_root(&file), MODEL_BUFFERS),
                                           flat_int32(tensor, TENSOR_BUFFER));
    ck_assert_int_eq(flat_int8(tensor, TENSOR_TYPE), FERRY_FLOAT8_E5M2);
    ck_assert_str_eq(flat_elements(flat_list(buffer, BUFFER_DATA, 1)), "kept!");
    expect_small(open_bytes(bytes));
}

TEST(a_short_or_missing_buffer_is_refused) {
    raw_model *raw = small();
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(3, 3)));
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_BAD_MODEL, "takes 36 bytes, but its buffer has 24");
    raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_BUFFER, 4, 2);
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_BAD_MODEL, "uses buffer 2");
    raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_BUFFER, 4, 0);
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_BAD_MODEL, "read before it has a value");
}

TEST_LOOP(an_input_without_a_rank_takes_any_but_a_scalar_does_not, 2) {
    raw_model *raw = small();
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_SHAPE, 0);
    flat_set(&raw->tensors[RAW_X], TENSOR_HAS_RANK, 1, iteration);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_NEG);
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_X)));
    ferry_model *model = reopened(open_bytes(tflite(raw)), true);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    const ferry_shape shapes[] = {{2, {2, 3}}, {1, {6}}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ferry_status status = ferry_session_resize_input(session, 0, shapes[i], &test_error);
        ck_assert_int_eq(status, iteration ? FERRY_BAD_DATA : FERRY_OK);
        if (status != FERRY_OK)
            continue;
        ASSERT_OK(ferry_session_set_input(session, 0, weights, sizeof weights, &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert(ferry_shape_equal(&ferry_session_output(session, 0)->shape, &shapes[i]));
        ASSERT_CLOSE(ferry_session_output_data(session, 0), ((float[]){-1, -2, -3, -4, -5, -6}), 6,
                     0);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(limits_are_checked_before_anything_is_built) {
    raw_model *raw = small();
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_SHAPE,
                 raw_integers(raw, FERRY_LIST(1, 1, 1, 1, 1, 1, 1, 1, 1)));
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_OVER_LIMIT, "rank is 9");
    raw = small();
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_SHAPE,
                 raw_integers(raw, FERRY_LIST(65536, 65536, 65536, 65536)));
    ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_OVER_LIMIT, "elements");

    const size_t counts[] = {FERRY_MAX_OPERATORS + 1, 1000};
    for (int i = 0; i < 2; i++) {
        raw = small();
        flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, NULL, 100000));
        flat_ref *operators = test_allocate(counts[i] * sizeof *operators);
        for (size_t k = 0; k < counts[i]; k++)
            operators[k] = k ? operators[0] : flat_write_table(&raw->out, &raw->op);
        flat_set_ref(&raw->graph, SUBGRAPH_OPERATORS,
                     flat_write_refs(&raw->out, operators, counts[i]));
        ASSERT_FAILS(try_bytes(tflite(raw)), FERRY_OVER_LIMIT,
                     i ? "shared parts" : "1000000 operators");
    }
}

TEST(old_converters_habits_are_accepted) {
    raw_model *raw = small();
    flat_fields quantization = {0};
    flat_set_ref(&quantization, QUANTIZATION_SCALES,
                 flat_write_vector(&raw->out, (float[]){0.5F, 2}, 2, 4));
    flat_set(&quantization, QUANTIZATION_AXIS, 4, 3);
    flat_set_ref(&raw->tensors[RAW_Y], TENSOR_QUANTIZATION,
                 flat_write_table(&raw->out, &quantization));
    flat_set(&raw->tensors[RAW_Y], TENSOR_BUFFER, 4, 1);
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(-1, 3)));
    flat_set(&raw->op, OPERATOR_OPTIONS_TYPE, 1, 0);
    ferry_model *model = open_bytes(tflite(raw));
    ck_assert_uint_eq(tensor_of(model, RAW_X)->open_axes, 1);
    expect_small(model);

    raw = small();
    flat_set_ref(&quantization, QUANTIZATION_SCALES,
                 flat_write_vector(&raw->out, (float[]){0.5F, 2}, 2, 4));
    flat_set_ref(&quantization, QUANTIZATION_ZERO_POINTS,
                 flat_write_vector(&raw->out, &(int64_t){7}, 1, 8));
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_QUANTIZATION,
                 flat_write_table(&raw->out, &quantization));
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(2)));
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, FERRY_INT32);
    model = open_bytes(tflite(raw));
    ck_assert_int_eq(tensor_of(model, RAW_W)->quantization.axis, 0);
    ck_assert_int_eq(tensor_of(model, RAW_W)->quantization.zero_points[1], 7);
    ferry_model_destroy(model);
}

TEST(circles_own_codes_and_default_epsilons_are_read) {
    const struct {
        ferry_operator_type type;
        uint8_t tag;
        float stored, expected;
    } cases[] = {{FERRY_OP_INSTANCE_NORM, 254, 0, 1e-5F},
                 {FERRY_OP_INSTANCE_NORM, 254, 0.25F, 0.25F},
                 {FERRY_OP_RMS_NORM, 250, 0, 1e-6F}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        raw_model *raw = small();
        uint32_t bits = 0;
        memcpy(&bits, &cases[i].stored, sizeof bits);
        flat_set(&raw->root, MODEL_VERSION, 0, 0);
        flat_set(&raw->code, CODE_BYTE, 1, (uint8_t)cases[i].type);
        flat_set(&raw->op, OPERATOR_OPTIONS_TYPE, 1, cases[i].tag);
        flat_set(&raw->options, 0, 4, bits);
        ferry_model *model = open_bytes(raw_finish(raw, "CIR0"));
        ck_assert_str_eq(ferry_model_describe(model)->format, "circle");
        ck_assert_int_eq(model->graphs[0]->operators[0]->type, cases[i].type);
        ck_assert_float_eq(model->graphs[0]->operators[0]->params.epsilon, cases[i].expected);
        ferry_model_destroy(model);
    }
}

TEST(slots_that_differ_between_the_formats_are_told_apart) {
    raw_model *raw = small();
    flat_set(&raw->graph, SUBGRAPH_DEBUG_INDEX, 4, 1);
    ASSERT_OK(try_bytes(tflite(raw)));
    raw = small();
    flat_set(&raw->graph, SUBGRAPH_CIRCLE_DATA_FORMAT, 1, 1);
    ASSERT_FAILS(try_session(raw_finish(raw, "CIR0")), FERRY_UNSUPPORTED, "channels first");
    raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_CIRCLE_COMPRESSION, 1, 1);
    ASSERT_FAILS(try_session(raw_finish(raw, "CIR0")), FERRY_UNSUPPORTED, "compression_type");
    raw = small();
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, (uint8_t)-6);
    ASSERT_FAILS(try_session(raw_finish(raw, "CIR0")), FERRY_UNSUPPORTED, "mxfp4");
}

TEST(shuffled_weights_are_put_in_order) {
    enum { ROWS = 32, COLUMNS = 3 };
    float stored[ROWS * COLUMNS];
    float plain[ROWS * COLUMNS];
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            stored[(row / 16 * COLUMNS + column) * 16 + row % 16] = plain[row * COLUMNS + column] =
                (float)(10 * row + column);
    raw_model *raw = raw_begin(ROWS, COLUMNS, stored);
    flat_set(&raw->options, FULLY_CONNECTED_WEIGHTS_FORMAT, 1, 127);
    ferry_model *model = open_bytes(raw_finish(raw, "CIR0"));
    ck_assert_mem_eq(tensor_of(model, RAW_W)->data, plain, sizeof plain);
    model = reopened(model, false);
    ck_assert_mem_eq(tensor_of(model, RAW_W)->data, plain, sizeof plain);
    ferry_model_destroy(model);

    raw = small();
    flat_set(&raw->options, FULLY_CONNECTED_WEIGHTS_FORMAT, 1, 127);
    ASSERT_FAILS(try_bytes(raw_finish(raw, "CIR0")), FERRY_BAD_MODEL, "whole shuffled tiles");
}

TEST(shuffled_bytes_are_put_in_order_and_made_unsigned) {
    uint8_t stored[4 * 32];
    uint8_t plain[4 * 32];
    for (int row = 0; row < 4; row++) {
        for (int column = 0; column < 32; column++) {
            plain[row * 32 + column] = (uint8_t)(50 * row + column);
            stored[column / 16 * 64 + row * 16 + column % 16] = (uint8_t)(50 * row + column - 128);
        }
    }
    raw_model *raw = raw_begin(4, 32, NULL);
    flat_set_ref(&raw->buffer, BUFFER_DATA, flat_write_vector(&raw->out, stored, sizeof stored, 1));
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, FERRY_UINT8);
    flat_set(&raw->options, FULLY_CONNECTED_WEIGHTS_FORMAT, 1, 1);
    ferry_model *model = open_bytes(tflite(raw));
    ck_assert_mem_eq(tensor_of(model, RAW_W)->data, plain, sizeof plain);
    ferry_model_destroy(model);
}

static flat_ref dense_level(raw_model *raw, uint32_t length) {
    flat_fields level = {0};
    flat_set(&level, 1, 4, length);
    return flat_write_table(&raw->out, &level);
}

/* Its segments are int32, and its indices bytes. */
static flat_ref listed_level(raw_model *raw, const int32_t *segments, int32_t count,
                             const uint8_t *indices) {
    flat_fields level = {0};
    flat_fields vector = {0};
    flat_set(&level, 0, 1, 1);
    flat_set(&level, 2, 1, 1);
    flat_set_ref(&vector, 0, raw_integers(raw, segments, count));
    flat_set_ref(&level, 3, flat_write_table(&raw->out, &vector));
    flat_set(&level, 4, 1, 3);
    flat_set_ref(&vector, 0, flat_write_vector(&raw->out, indices, (size_t)segments[count - 1], 1));
    flat_set_ref(&level, 5, flat_write_table(&raw->out, &vector));
    return flat_write_table(&raw->out, &level);
}

/* y = DENSIFY(w), with the six values as three blocks of one row and two columns. */
static file_piece sparse_file(int32_t columns, uint8_t last_index) {
    raw_model *raw = small();
    flat_ref levels[3] = {dense_level(raw, 3)};
    levels[1] = listed_level(raw, FERRY_LIST(0, 2, 2, 3), (uint8_t[]){0, 1, last_index});
    levels[2] = dense_level(raw, 2);
    flat_fields sparsity = {0};
    flat_set_ref(&sparsity, 0, raw_integers(raw, FERRY_LIST(0, 1, 2)));
    flat_set_ref(&sparsity, 1, raw_integers(raw, FERRY_LIST(1)));
    flat_set_ref(&sparsity, 2, flat_write_refs(&raw->out, levels, 3));
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_SPARSITY, flat_write_table(&raw->out, &sparsity));
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(3, columns)));
    flat_set_ref(&raw->tensors[RAW_Y], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(3, columns)));
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_W)));
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_DENSIFY);
    return tflite(raw);
}

TEST(sparse_constants_become_dense) {
    const float expected[] = {1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 5, 6};
    ferry_model *model = open_bytes(sparse_file(4, 1));
    ASSERT_CLOSE(run_once(model, weights), expected, 12, 0);
    model = reopened(model, true);
    ck_assert_int_eq(model->graphs[0]->operators[0]->type, FERRY_OP_RESHAPE);
    ASSERT_CLOSE(run_once(model, weights), expected, 12, 0);
    ferry_model_destroy(model);

    ASSERT_FAILS(try_bytes(sparse_file(4, 2)), FERRY_BAD_MODEL, "index out of range");
    ASSERT_FAILS(try_bytes(sparse_file(5, 1)), FERRY_BAD_MODEL, "do not fit its shape");
    ASSERT_FAILS(try_bytes(sparse_file(1 << 28, 1)), FERRY_OVER_LIMIT, "sparse constants");
}

TEST(hundreds_of_signatures_on_one_buffer_open) {
    enum { SIDE = 1024, GRAPHS = 200 };
    raw_model *raw = raw_begin(SIDE, SIDE, test_allocate(sizeof(float) * SIDE * SIDE));
    raw->graph_count = GRAPHS;
    file_piece bytes = tflite(raw);
    /* At an odd address the weights must be copied, and once is enough. */
    file_piece shifted = joined(text_piece("x"), bytes);
    int descriptor = open(test_write_file("app.apk", shifted.data, shifted.bytes), O_RDONLY);
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_from_descriptor(descriptor, 1, 0, NULL, &model, &test_error));
    close(descriptor);
    ck_assert_int_eq(ferry_model_graph_count(model), GRAPHS);
    ck_assert_ptr_eq(ferry_model_graph(model, GRAPHS - 1)->tensors[RAW_W]->data,
                     tensor_of(model, RAW_W)->data);
    ferry_model_destroy(model);
}
