#include "format/files.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

file_piece joined(file_piece first, file_piece second) {
    char *both = test_allocate(first.bytes + second.bytes + 1);
    memcpy(both, first.data, first.bytes);
    memcpy(both + first.bytes, second.data, second.bytes);
    return (file_piece){both, first.bytes + second.bytes};
}

file_piece text_piece(const char *text) {
    return (file_piece){text, strlen(text)};
}

static file_piece copied(file_piece bytes) {
    return joined(bytes, text_piece(""));
}

ferry_status try_saving(const ferry_model *model, bool as_circle, file_piece *bytes) {
    draft file = {.descriptor = memfd_create("saved", MFD_CLOEXEC)};
    ferry_status status = model_write(model, as_circle, &file, &test_error);
    char *data = test_allocate((size_t)file.bytes + 1);
    *bytes = (file_piece){data, (size_t)file.bytes};
    ck_assert_int_eq(pread(file.descriptor, data, bytes->bytes, 0), bytes->bytes);
    ck_assert_int_eq(close(file.descriptor) | file.failure, 0);
    return status;
}

file_piece saved_bytes(const ferry_model *model, bool as_circle) {
    file_piece bytes;
    ASSERT_OK(try_saving(model, as_circle, &bytes));
    return bytes;
}

file_piece file_bytes(const char *path) {
    file_mapping mapping;
    ASSERT_OK(file_map(path, &mapping, &test_error));
    file_piece bytes = copied((file_piece){mapping.data, mapping.bytes});
    file_unmap(&mapping);
    return bytes;
}

ferry_model *open_bytes(file_piece bytes) {
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_from_memory(bytes.data, bytes.bytes, NULL, &model, &test_error));
    return model;
}

ferry_status try_bytes(file_piece bytes) {
    ferry_model *model = NULL;
    ferry_status status =
        ferry_model_from_memory(bytes.data, bytes.bytes, NULL, &model, &test_error);
    ck_assert((status == FERRY_OK) == (model != NULL));
    ferry_model_destroy(model);
    return status;
}

ferry_model *reopened(ferry_model *model, bool as_circle) {
    file_piece bytes = saved_bytes(model, as_circle);
    ferry_model_destroy(model);
    return open_bytes(bytes);
}

#if FERRY_HAS_LIBZIP
#include <zip.h>

file_piece zipped(const zip_entry *entries) {
    const char *path = test_path("made.zip");
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (; entries->name; entries++) {
        zip_source_t *source =
            zip_source_buffer(zip, entries->content.data, entries->content.bytes, 0);
        ck_assert_int_ge(zip_file_add(zip, entries->name, source, 0), 0);
    }
    ck_assert_int_eq(zip_close(zip), 0);
    return file_bytes(path);
}
#endif

const float *run_once(const ferry_model *model, const void *input) {
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_input(
        session, 0, input, ferry_tensor_bytes(ferry_session_input(session, 0)), &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    file_piece output = copied((file_piece){ferry_session_output_data(session, 0),
                                            ferry_tensor_bytes(ferry_session_output(session, 0))});
    ferry_session_destroy(session);
    return output.data;
}

flat_ref raw_integers(raw_model *raw, const int32_t *values, int32_t count) {
    return flat_write_vector(&raw->out, values, (size_t)count, sizeof *values);
}

flat_ref raw_one_table(flat_writer *out, const flat_fields *fields) {
    flat_ref table = flat_write_table(out, fields);
    return flat_write_refs(out, &table, 1);
}

raw_model *raw_begin(int32_t rows, int32_t columns, const float *weights) {
    raw_model *raw = test_allocate(sizeof *raw);
    raw->out.allocator = allocator_or_default(NULL);
    raw->graph_count = 1;
    const int32_t shapes[RAW_TENSORS][2] = {{1, columns}, {rows, columns}, {1, rows}};
    for (int32_t id = 0; id < RAW_TENSORS; id++) {
        flat_set_ref(&raw->tensors[id], TENSOR_SHAPE, raw_integers(raw, shapes[id], 2));
        flat_set_ref(&raw->tensors[id], TENSOR_NAME,
                     flat_write_text(&raw->out, (char[]){"xwy"[id], 0}));
    }
    flat_set_ref(
        &raw->buffer, BUFFER_DATA,
        flat_write_vector(&raw->out, weights, (size_t)(rows * columns) * sizeof(float), 1));
    flat_set(&raw->tensors[RAW_W], TENSOR_BUFFER, 4, 1);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_FULLY_CONNECTED);
    flat_set(&raw->op, OPERATOR_OPTIONS_TYPE, 1, 8);
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_X, RAW_W)));
    flat_set_ref(&raw->op, OPERATOR_OUTPUTS, raw_integers(raw, FERRY_LIST(RAW_Y)));
    flat_set_ref(&raw->graph, SUBGRAPH_INPUTS, raw_integers(raw, FERRY_LIST(RAW_X)));
    flat_set_ref(&raw->graph, SUBGRAPH_OUTPUTS, raw_integers(raw, FERRY_LIST(RAW_Y)));
    flat_set(&raw->root, MODEL_VERSION, 4, 3);
    return raw;
}

file_piece finish_flat(flat_writer *out, const flat_fields *root, const char *identifier) {
    file_piece bytes = flat_finish(out, flat_write_table(out, root), identifier);
    ck_assert_int_eq(out->status, FERRY_OK);
    bytes = copied(bytes);
    flat_writer_release(out);
    return bytes;
}

file_piece raw_finish(raw_model *raw, const char *identifier) {
    flat_writer *out = &raw->out;
    flat_ref tensors[RAW_TENSORS];
    for (int32_t id = 0; id < RAW_TENSORS; id++)
        tensors[id] = flat_write_table(out, &raw->tensors[id]);
    flat_ref buffers[2];
    buffers[0] = flat_write_table(out, &(flat_fields){0});
    buffers[1] = flat_write_table(out, &raw->buffer);
    flat_set_ref(&raw->op, OPERATOR_OPTIONS, flat_write_table(out, &raw->options));
    flat_set_ref(&raw->graph, SUBGRAPH_TENSORS, flat_write_refs(out, tensors, RAW_TENSORS));
    if (!raw->graph.slots[SUBGRAPH_OPERATORS].value)
        flat_set_ref(&raw->graph, SUBGRAPH_OPERATORS, raw_one_table(out, &raw->op));
    flat_ref *graphs = test_allocate(raw->graph_count * sizeof *graphs);
    for (size_t i = 0; i < raw->graph_count; i++)
        graphs[i] = flat_write_table(out, &raw->graph);
    flat_set_ref(&raw->root, MODEL_SUBGRAPHS, flat_write_refs(out, graphs, raw->graph_count));
    flat_set_ref(&raw->root, MODEL_CODES, raw_one_table(out, &raw->code));
    flat_set_ref(&raw->root, MODEL_BUFFERS, flat_write_refs(out, buffers, 2));
    return finish_flat(out, &raw->root, identifier);
}
