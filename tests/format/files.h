/* Files for the tests: written by Ferry, or field by field as other converters write them. */
#ifndef FERRY_TESTS_FORMAT_FILES_H
#define FERRY_TESTS_FORMAT_FILES_H

#include "format/writer.h"
#include "support/run.h"

/* All of these last until the test ends. */
ferry_status try_saving(const ferry_model *model, bool as_circle, file_piece *bytes);
file_piece saved_bytes(const ferry_model *model, bool as_circle);
file_piece file_bytes(const char *path);
ferry_model *open_bytes(file_piece bytes);
ferry_status try_bytes(file_piece bytes);
/* Opens what the model saves, and destroys the model. */
ferry_model *reopened(ferry_model *model, bool as_circle);

typedef struct zip_entry {
    const char *name;
    file_piece content;
} zip_entry;
/* The entries end with one that has no name. */
file_piece zipped(const zip_entry *entries);
file_piece joined(file_piece first, file_piece second);
file_piece text_piece(const char *text);

/* Runs the first subgraph on one input, and copies its first output. */
const float *run_once(const ferry_model *model, const void *input);

/* y = FULLY_CONNECTED(x, w). Change any field between raw_begin() and raw_finish(). */
enum { RAW_X, RAW_W, RAW_Y, RAW_TENSORS };
typedef struct raw_model {
    flat_writer out;
    flat_fields root, graph, code, op, options, buffer, tensors[RAW_TENSORS];
    size_t graph_count; /* copies of the one graph */
} raw_model;

raw_model *raw_begin(int32_t rows, int32_t columns, const float *weights);
flat_ref raw_integers(raw_model *raw, const int32_t *values, int32_t count);
flat_ref raw_one_table(flat_writer *out, const flat_fields *fields);
file_piece raw_finish(raw_model *raw, const char *identifier);
/* Ends any FlatBuffer. */
file_piece finish_flat(flat_writer *out, const flat_fields *root, const char *identifier);

#endif
