/* Where the samples of one input, or the targets of one output, come from. */
#ifndef FERRY_CLI_TRAIN_SOURCE_H
#define FERRY_CLI_TRAIN_SOURCE_H

#include "data/file.h"
#include "data/picture.h"
#include "ferry/losses.h"
#include "ferry/train.h"
#include "train/folders.h"

typedef enum source_kind {
    SOURCE_NONE,
    SOURCE_VALUES,
    SOURCE_PICTURES,
    SOURCE_CLASSES, /* an int32 for each row of the output */
    SOURCE_ONE_HOT, /* classes in the file, and a row of float32 for each in the batch */
} source_kind;

typedef struct source {
    source_kind kind;
    const char *path;
    size_t count;
    ferry_type type;          /* of what source_read() writes */
    size_t sample_elements;   /* as stored */
    size_t sample_bytes;      /* as written */
    size_t classes;           /* the length of the output's last axis */
    ferry_shape sample_shape; /* as an input takes it */
    converter how;
    mapped_file file;
    array stored;
    void *cells; /* what `stored` holds, if it comes from a CSV file */
    picture_folders pictures;
    picture_form form;
} source;

/* These two open the file at the source's `path`, unless it has `cells`. Call source_close()
 * whatever the result. */
ferry_status source_open_input(source *made, ferry_session *session, int32_t index,
                               const scaling *pixels, ferry_error *error);
/* `pixels` is the scaling of an input that the file also feeds, as for an autoencoder; or NULL. */
ferry_status source_open_target(source *made, const ferry_session *session, int32_t index,
                                const scaling *pixels, ferry_error *error);
/* Lasting `classes`, one for each of the source's `count`, as the target of an output that has
 * `named` or more. */
ferry_status source_open_named_target(source *made, const int32_t *classes, size_t named,
                                      const ferry_session *session, int32_t index,
                                      ferry_error *error);
/* Writes those samples one after another. Fails if a file has changed since it was opened. */
ferry_status source_read(source *from, const uint32_t *samples, size_t count, void *out,
                         ferry_error *error);
void source_close(source *from);

#endif
