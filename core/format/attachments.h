/* The files that are attached to a model: a zip at its end, whose offsets count from the start of
 * the whole file. */
#ifndef FERRY_FORMAT_ATTACHMENTS_H
#define FERRY_FORMAT_ATTACHMENTS_H

#include "base/draft.h"
#include "graph/model.h"

typedef struct attachment {
    const char *name;
    file_piece contents;
} attachment;

typedef LIST(const char *) name_list;

/* Those of one model, and how they are to change. */
typedef struct attachments {
    size_t model_bytes; /* in front of the zip; the whole file if there is none */
    file_piece zip;     /* from where its offsets count; or empty */
    name_list removed;
    LIST(attachment) added;
    size_t alignment; /* of the files in a new zip, up to 64; or 0 */
} attachments;

/* Copies from a model to a draft, and lets go of the model's pages as they are read. */
typedef struct model_copier {
    model_pass pass;
    draft *to;
    file_piece other_draft; /* the same for one that it copies from in draft_check(); or empty */
} model_copier;

void copier_append(model_copier *copier, const void *data, size_t bytes);

/* `stored_end` is where the last of the model's buffers ends. Fails only for lack of memory. */
ferry_status attachments_find(const ferry_model *model, size_t stored_end, attachments *found,
                              ferry_error *error);
/* Appends the zip as it is to be, unless it would be empty. */
ferry_status attachments_write(const attachments *files, model_copier *copier, ferry_error *error);

#endif
