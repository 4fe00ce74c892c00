/* Bundles: LiteRT-LM's .litertlm, and MediaPipe's .task, which is a zip. */
#ifndef FERRY_FORMAT_BUNDLE_H
#define FERRY_FORMAT_BUNDLE_H

#include "base/draft.h"
#include "ferry/bundle.h"
#include "format/archive.h"
#include "graph/model.h"

#define LITERTLM_MAGIC "LITERTLM"
#define DECODER_SECTION "tf_lite_prefill_decode"

enum { MOST_SECTIONS = 4096 };

typedef struct bundle_section {
    ferry_section section;
    const uint8_t *data; /* in the file, unless a zip had compressed it */
    /* Where a .litertlm's header holds the section's two offsets, from the start of the file. */
    size_t begin_field, end_field;
} bundle_section;

typedef struct model_bundle {
    file_piece file;
    size_t header_bytes; /* of a .litertlm; 0 for a .task */
    int32_t count;
    bundle_section *sections;
} model_bundle;

/* That of the model, or of the one that it was edited from; or NULL. */
const model_bundle *bundle_of(const ferry_model *model);

bool is_litertlm(const uint8_t *data, size_t bytes);
bool is_task(const archive *files);
/* These fill an empty model, which keeps pointing into the bytes. */
ferry_status litertlm_read(ferry_model *model, const uint8_t *data, size_t bytes,
                           ferry_error *error);
ferry_status task_read(ferry_model *model, archive *files, file_piece file, ferry_error *error);

/* "litertlm" or "task", if the path ends so; otherwise NULL. */
const char *bundle_format_of(const char *path);
ferry_status bundle_write(const ferry_model *model, const char *format, draft *to,
                          ferry_error *error);

/* For both readers: gives the model a bundle with room for the sections; and reads its main model.
 */
ferry_status bundle_begin(ferry_model *model, file_piece file, int64_t count, model_bundle **result,
                          ferry_error *error);
ferry_status bundle_finish(ferry_model *model, model_bundle *bundle, const char *format,
                           ferry_error *error);

#endif
