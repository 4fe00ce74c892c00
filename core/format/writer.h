/* Turning a model into the bytes of a .tflite or .circle file.
 *
 * A model that came from a file of the same format keeps that file's bytes as its end, with new
 * tables in front for what was edited. So fields that Ferry does not know survive. */
#ifndef FERRY_FORMAT_WRITER_H
#define FERRY_FORMAT_WRITER_H

#include "base/error.h"
#include "format/attachments.h"
#include "format/external.h"
#include "format/flat_reader.h"
#include "format/flat_writer.h"
#include "format/schema.h"
#include "graph/model.h"

/* Failures to write stay in the draft. */
ferry_status model_write(const ferry_model *model, bool as_circle, draft *to, ferry_error *error);

/* ---- Shared by the parts of the writer ---- */

typedef struct written_code {
    ferry_operator_type type;
    const char *custom_name;
    int32_t version;
} written_code;

typedef LIST(flat_ref) ref_list;

/* Bytes that go into the file from where they lie. */
typedef struct placed_bytes {
    size_t position;
    const void *data;
    size_t bytes;
} placed_bytes;

typedef struct written_zeros {
    int32_t count;
    flat_ref vector;
} written_zeros;

typedef struct writer {
    flat_writer *out;
    pool memory;
    bool as_circle;
    flat_buffer file; /* the model's own, if it has one */
    flat_ref kept;    /* of that file's start; 0 if it is not kept */
    flat_table root;  /* of the kept file, or absent */
    ref_list buffers, codes;
    LIST(written_code) code_keys;
    /* Sorted, for each use of stored bytes in the kept file: their position. */
    LIST(size_t) uses;
    LIST(placed_bytes) inserts;    /* among the new tables: see flat_skip_vector() */
    LIST(placed_bytes) patches;    /* over the kept file */
    written_zeros zero_points[13]; /* recent ones, by their count modulo that */
    attachments files;
    /* Their values go into the new file, which may be saved anywhere. `embedded` has the last bytes
     * that were written for each, with their buffer as the position. */
    external_buffers external;
    placed_bytes *embedded;
} writer;

/* A failure stays in out->status. */
bool writer_had_memory(writer *w, bool succeeded);
#define WRITER_PUSH(w, list, ...) writer_had_memory(w, LIST_PUSH(&(w)->memory, list, __VA_ARGS__))

flat_ref writer_list(writer *w, ref_list list);
/* A vector of bytes, which must last until they are sent. */
flat_ref writer_bytes(writer *w, const void *data, size_t bytes);
/* Sends the new tables, then the old file if it is kept, then the attached files. */
ferry_status writer_send(writer *w, const ferry_model *model, bool keeps_file, draft *to,
                         ferry_error *error);

/* The table in the kept file; absent if there is none. */
flat_table writer_original(writer *w, model_origin origin);
flat_ref writer_kept(const writer *w, size_t position);
/* `layout` has a letter for each known slot: 'o' for an offset, or a digit for a scalar's bytes. */
flat_fields writer_kept_fields(const writer *w, flat_table table, const char *layout);

/* Where the last of a file's buffers ends. */
size_t buffers_stored_end(flat_buffer *file);
/* Lists the kept file's buffers and who uses them. */
void buffers_begin(writer *w, const ferry_model *model);
/* These return a buffer's index. */
uint32_t buffers_add(writer *w, const void *data, size_t bytes);
uint32_t buffers_store_values(writer *w, const model_tensor *tensor);
/* Corrects offsets that count from the start of the file, once its length is known. */
void buffers_end(writer *w);

flat_ref tensor_write(writer *w, const model_tensor *source);
void codes_begin(writer *w);
flat_ref operator_write(writer *w, const model_operator *source);

/* The TFLITE_METADATA entry that has the model's notes. Edits `files` to match. */
file_piece notes_write(writer *w, const ferry_model *model);

/* Gives the operators that are written anew what LiteRT insists on and Ferry does not. */
ferry_status model_make_portable(const ferry_model *model, bool keeps_file, ferry_model **portable,
                                 ferry_error *error);

#endif
