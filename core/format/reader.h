/* Turning the bytes of a .tflite or .circle file into a model. */
#ifndef FERRY_FORMAT_READER_H
#define FERRY_FORMAT_READER_H

#include "base/error.h"
#include "format/external.h"
#include "format/flat_reader.h"
#include "format/schema.h"
#include "graph/model.h"

/* Fails, saying what they are if it can, unless the bytes start as such a file does. */
ferry_status model_check_identifier(const void *data, size_t bytes, ferry_error *error);
typedef struct model_counts {
    int64_t operators, tensors;
} model_counts;
/* Adds the file's counts to `total` without reading its graphs, and fails past the limits. */
ferry_status model_count(flat_buffer *file, model_counts *total, ferry_error *error);
/* Fills an empty model, and validates it. It keeps pointing into the bytes: only at its weights,
 * if they are one of its mappings. */
ferry_status model_read(ferry_model *model, const void *data, size_t bytes, ferry_error *error);
/* The same for a model of a bundle, which may have a section for its external `weights`. */
ferry_status model_read_bundled(ferry_model *model, const void *data, size_t bytes,
                                file_piece weights, ferry_error *error);

/* The operator that an entry of the file's list of codes stands for. */
ferry_operator_type code_read(flat_table code, bool is_circle);

/* ---- Shared by the parts of the reader ---- */

/* The latest tensor to have taken its dense values from a buffer. */
typedef struct buffer_user {
    const model_tensor *tensor;
    int32_t subgraph;
} buffer_user;

typedef struct reader {
    flat_buffer file;
    flat_vector codes, buffers;
    bool is_circle;
    bool can_change; /* it is mapped, so the model gets a copy of all but its weights */
    ferry_model *model;
    ferry_error *error; /* not NULL */
    /* Tables may share vectors, so that a small file could stand for any amount of work. */
    uint64_t work_left, unpacked_left;
    int32_t subgraph; /* the one being read */
    external_buffers external;
    buffer_user *users; /* by buffer, and then by external one */
} reader;

/* The most bytes that the sparse constants of such a file may expand to. */
uint64_t reader_unpacked_limit(size_t file_bytes);
ferry_status reader_charge(reader *in, uint64_t bytes);
/* These charge for the bytes. The second copies them if they are not aligned or can change. */
ferry_status reader_allocate(reader *in, size_t count, size_t element_bytes, void *pointer);
ferry_status reader_aligned(reader *in, flat_vector vector, void *pointer);
ferry_status reader_text(reader *in, flat_table table, int32_t slot, const char **text);
/* Points at a copy of the bytes instead, if they can change. */
ferry_status reader_settle(reader *in, const void **data, size_t bytes);
#define READER_NEW(in, pointer, count)                                                             \
    reader_allocate(in, (size_t)(count), sizeof *(pointer), &(pointer))

/* Bytes that lie in a vector of the table or, by the offset and size at `offset_slot`, after the
 * FlatBuffer. */
ferry_status reader_bytes(reader *in, flat_table table, int32_t vector_slot, int32_t offset_slot,
                          file_piece *bytes);
ferry_status reader_buffer(reader *in, uint32_t index, file_piece *bytes);
/* A tensor's bytes, from this file or another. `user` is NULL where it has no buffer. */
ferry_status reader_stored(reader *in, flat_table tensor, file_piece *bytes, buffer_user **user);

ferry_status tensor_read(reader *in, flat_table table, model_tensor *result);
/* Once all of the subgraph's tensors are read, since a block's scales are among them. */
ferry_status tensor_read_blocks(reader *in, flat_table table, const ferry_graph *graph,
                                ferry_tensor *tensor);
/* Gives a tensor of one of circle's ggml types a type of Ferry's, with the same values. */
ferry_status ggml_read(reader *in, int32_t code, file_piece stored, model_tensor *result);
/* Sets the tensor's data to the dense form of `stored`. */
ferry_status sparse_read(reader *in, flat_table sparsity, file_piece stored, ferry_tensor *tensor);
ferry_status operator_read(reader *in, flat_table table, model_tensor *tensors,
                           int32_t tensor_count, model_operator *result);

#endif
