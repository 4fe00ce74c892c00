#include "base/draft.h"
#include "builder/builder.h"
#include "format/files.h"
#include "format/options.h"
#include "graph/operator_table.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

static const float weights[] = {1, 2, 3, 4, 5, 6};

static ferry_model *single_operator(ferry_operator op) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 3));
    int32_t y = ferry_builder_tensor(
        b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = "y", .type = op.params.out_type});
    op.size = sizeof op;
    op.inputs = &x;
    op.outputs = &y;
    op.input_count = op.output_count = 1;
    ferry_builder_operator(b, &op);
    ferry_builder_signature(b, "serve");
    ferry_builder_metadata(b, "note", "abc", 3);
    return finish_model(b, y);
}

TEST(every_operators_options_survive_a_file) {
    test_random random = {1};
    for (int32_t type = FERRY_OP_ROPE; type < 256; type++) {
        if (!operator_find(type) || !operator_find(type)->shape_rule)
            continue;
        ferry_operator op = {
            .type = type, .params.out_type = type == FERRY_OP_UNIQUE ? FERRY_INT64 : FERRY_FLOAT32};
        const option_table *layout = option_table_find(type);
        for (int32_t slot = 0; layout && slot < MOST_OPTIONS; slot++) {
            const option_field *field = &layout->fields[slot];
            void *member = (char *)&op.params + field->offset;
            if (field->kind == OPTION_WORD || field->kind == OPTION_FACTOR ||
                field->kind == OPTION_LONG || field->kind == OPTION_WIDE)
                *(int32_t *)member = random_between(&random, 2, 1000);
            else if (field->kind == OPTION_FLAG ||
                     (field->kind == OPTION_ENUM && field->highest < INT8_MAX))
                *(uint8_t *)member = 1;
            else if (field->kind == OPTION_DIMS || field->kind == OPTION_LONG_DIMS)
                *(ferry_shape *)member = FERRY_SHAPE(4 + slot, -1);
            else if (field->kind == OPTION_PAIRS)
                op.params.low_padding = FERRY_SHAPE(1, -2),
                op.params.high_padding = FERRY_SHAPE(3, 4);
        }
        if (operator_has_combiner(type)) {
            op.params.subgraphs[0] = 0;
            op.params.mode = FERRY_COMBINE_OTHER;
        }
        ferry_model *model = single_operator(op);
        ferry_params before = model->graphs[0]->operators[0]->params;
        uint64_t fingerprint = ferry_model_fingerprint(model);
        model = reopened(model, type < 0);
        const ferry_operator *after = model->graphs[0]->operators[0];
        ck_assert_int_eq(after->type, type == FERRY_OP_DENSIFY ? FERRY_OP_RESHAPE : type);
        if (type != FERRY_OP_DENSIFY) {
            ck_assert_mem_eq(&after->params, &before,
                             offsetof(ferry_params, asymmetric_inputs) + 1);
            ck_assert_mem_eq(&after->params.stride_d, &before.stride_d,
                             offsetof(ferry_params, all_ngrams) + 1 -
                                 offsetof(ferry_params, stride_d));
            ck_assert_uint_eq(ferry_model_fingerprint(model), fingerprint);
        }
        ferry_model_destroy(model);
    }
}

TEST(names_signatures_metadata_and_custom_options_survive_both_formats) {
    ferry_model *model =
        single_operator((ferry_operator){.type = FERRY_OP_CUSTOM,
                                         .custom_name = "Mine",
                                         .custom_options = (const uint8_t *)"\1\0\2",
                                         .custom_option_bytes = 3});
    model = reopened(reopened(reopened(model, false), true), false);
    const ferry_operator *op = model->graphs[0]->operators[0];
    ck_assert_str_eq(op->custom_name, "Mine");
    ck_assert_uint_eq(op->custom_option_bytes, 3);
    ck_assert_mem_eq(op->custom_options, "\1\0\2", 3);
    ck_assert_uint_eq(model->graphs[0]->tensors[0]->open_axes, 1);
    ck_assert_str_eq(ferry_model_signature(model, 0)->key, "serve");
    ck_assert_str_eq(ferry_model_signature(model, 0)->output_names[0], "y");
    ck_assert_ptr_null(ferry_model_signature(model, 1));
    ck_assert_mem_eq(ferry_model_describe(model)->metadata[0]->data, "abc", 3);
    ferry_model_destroy(model);
}

TEST(circles_operators_fill_both_code_fields_and_stay_out_of_tflite) {
    ferry_model *model = single_operator((ferry_operator){.type = FERRY_OP_RMS_NORM});
    ASSERT_FAILS(ferry_model_save(model, test_path("a.tflite"), &test_error), FERRY_UNSUPPORTED,
                 "save the model as .circle");
    ASSERT_OK(ferry_model_save(model, test_path("a.CIRCLE"), &test_error));
    file_piece bytes = file_bytes(test_path("a.CIRCLE"));
    flat_buffer file = {bytes.data, bytes.bytes};
    flat_table code = flat_element_table(flat_tables(flat_root(&file), MODEL_CODES), 0);
    ck_assert(flat_has_identifier(&file, "CIR0"));
    ck_assert_int_eq(flat_int8(code, CODE_BYTE), -6);
    ck_assert_int_eq(flat_int32(code, CODE_WIDE), -6);
    ferry_model_destroy(model);
}

TEST(a_transposed_convolution_without_a_shape_is_mediapipes) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, 1));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3, 1), weights);
    int32_t y = ferry_builder_apply(
        b, FERRY_OP_TRANSPOSE_CONV, FERRY_LIST(FERRY_NO_TENSOR, w, x),
        FERRY_PARAMS(.padding = FERRY_PADDING_VALID, .stride_h = 2, .stride_w = 3));
    ferry_model *model = reopened(finish_model(b, y), false);
    const ferry_operator *op = model->graphs[0]->operators[0];
    ck_assert_str_eq(op->custom_name, "Convolution2DTransposeBias");
    ck_assert_mem_eq(op->custom_options, ((int32_t[]){2, 3, 2}), 12);
    ASSERT_CLOSE(run_once(model, &(float){1}), weights, 6, 0);
    ferry_model_destroy(model);
}

/* Marks every table as edited, and doubles the weights if asked. */
static file_piece edited(file_piece bytes, bool doubles) {
    static const float doubled[] = {2, 4, 6, 8, 10, 12};
    ferry_model *model = open_bytes(bytes);
    ferry_builder *b = builder_edit(model);
    ferry_model_destroy(model);
    ferry_builder_rename(b, RAW_X, "renamed");
    builder_set_input(b, b->graph->operators.items[0], 2, FERRY_NO_TENSOR);
    if (doubles)
        builder_change_tensor(b, RAW_W)->data = doubled;
    model = finish_model(b, FERRY_NO_TENSOR);
    bytes = saved_bytes(model, false);
    ferry_model_destroy(model);
    return bytes;
}

TEST(fields_from_a_later_schema_survive_an_edit) {
    raw_model *raw = raw_begin(2, 3, weights);
    flat_fields *tables[] = {&raw->root,    &raw->graph,          &raw->op,
                             &raw->options, &raw->tensors[RAW_X], &raw->tensors[RAW_Y]};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        flat_set_ref(tables[i], 20, flat_write_text(&raw->out, "later"));
        flat_set(tables[i], 21, 4, 77);
        flat_set(tables[i], 22, 1, 9);
    }
    file_piece bytes = edited(raw_finish(raw, "TFL3"), true);
    flat_buffer file = {bytes.data, bytes.bytes};
    flat_table graph = flat_element_table(flat_tables(flat_root(&file), MODEL_SUBGRAPHS), 0);
    flat_table op = flat_element_table(flat_tables(graph, SUBGRAPH_OPERATORS), 0);
    flat_vector tensors = flat_tables(graph, SUBGRAPH_TENSORS);
    flat_table written[] = {flat_root(&file),
                            graph,
                            op,
                            flat_child(op, OPERATOR_OPTIONS),
                            flat_element_table(tensors, RAW_X),
                            flat_element_table(tensors, RAW_Y)};
    for (size_t i = 0; i < COUNT_OF(written); i++) {
        ck_assert_str_eq(flat_text(written[i], 20), "later");
        ck_assert_int_eq(flat_int32(written[i], 21), 77);
        ck_assert_int_eq(flat_int8(written[i], 22), 9);
    }
    ck_assert_str_eq(flat_text(written[4], TENSOR_NAME), "renamed");
    ck_assert_msg(!memmem(bytes.data, bytes.bytes, weights, sizeof weights),
                  "the old weights are kept");
}

TEST_LOOP(buffers_after_the_flatbuffer_are_read_and_move_with_it, 2) {
    enum { OFFSET = 1024 };
    raw_model *raw = raw_begin(2, 3, NULL);
    flat_set_ref(&raw->buffer, BUFFER_DATA, 0);
    flat_set(&raw->buffer, BUFFER_OFFSET, 8, OFFSET);
    flat_set(&raw->buffer, BUFFER_SIZE, 8, sizeof weights);
    file_piece tables = raw_finish(raw, "TFL3");
    ASSERT_FAILS(try_bytes(tables), FERRY_BAD_MODEL, "past the end");
    tables = joined(tables, (file_piece){test_allocate(OFFSET), OFFSET - tables.bytes});
    ferry_model *model =
        open_bytes(edited(joined(tables, (file_piece){weights, sizeof weights}), iteration));
    float factor = iteration ? 2 : 1;
    ASSERT_CLOSE(run_once(model, (float[]){1, 10, 100}), ((float[]){321 * factor, 654 * factor}), 2,
                 0);
    ferry_model_destroy(model);
}

TEST(an_unedited_model_is_saved_byte_for_byte_even_over_its_own_file) {
    file_piece bytes = raw_finish(raw_begin(2, 3, weights), "TFL3");
    const char *path = test_write_file("a.tflite", bytes.data, bytes.bytes);
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    ASSERT_OK(ferry_model_save(model, path, &test_error));
    ck_assert_uint_eq(file_bytes(path).bytes, bytes.bytes);
    ck_assert_mem_eq(file_bytes(path).data, bytes.data, bytes.bytes);
    ferry_model_destroy(model);
}

TEST(the_fingerprint_follows_the_weights_and_not_the_names) {
    file_piece bytes = edited(raw_finish(raw_begin(2, 3, weights), "TFL3"), false);
    ferry_model *models[] = {open_bytes(bytes), open_bytes(edited(bytes, false)),
                             open_bytes(edited(bytes, true))};
    ck_assert_uint_eq(ferry_model_fingerprint(models[0]), ferry_model_fingerprint(models[1]));
    ck_assert_uint_ne(ferry_model_fingerprint(models[0]), ferry_model_fingerprint(models[2]));
    for (size_t i = 0; i < COUNT_OF(models); i++)
        ferry_model_destroy(models[i]);
}

static int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    int count = -2;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

TEST(a_failed_write_leaves_the_old_file_and_nothing_else) {
    const char *path = test_write_file("out/kept", "old", 3);
    const file_piece pieces[] = {text_piece("new "), text_piece("words")};
    for (int32_t call = 1;; call++) {
        file_fail_write(call);
        ferry_status status = file_replace(path, pieces, 2, &test_error);
        ck_assert_int_eq(count_files(test_path("out")), 1);
        if (file_fail_write(0)) {
            ck_assert_int_gt(call, 4);
            break;
        }
        ASSERT_FAILS(status, FERRY_IO_ERROR, "No space left");
        ck_assert_str_eq(file_bytes(path).data, "old");
    }
    ck_assert_str_eq(file_bytes(path).data, "new words");
    ASSERT_FAILS(file_replace(test_path("absent/file"), pieces, 2, &test_error), FERRY_IO_ERROR,
                 "absent/file");
}

TEST(replacing_a_file_keeps_its_link_and_its_permissions) {
    const char *target = test_write_file("target", "old", 3);
    ck_assert_int_eq(chmod(target, 0600) | symlink(target, test_path("link")), 0);
    ASSERT_OK(file_replace(test_path("link"), (file_piece[]){text_piece("new")}, 1, &test_error));
    struct stat file;
    ck_assert_int_eq(stat(target, &file), 0);
    ck_assert_uint_eq(file.st_mode & 0777, 0600);
    ck_assert_str_eq(file_bytes(target).data, "new");
}
