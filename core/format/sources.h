/* Keeps the library from writing over what it reads, through any path or link. */
#ifndef FERRY_FORMAT_SOURCES_H
#define FERRY_FORMAT_SOURCES_H

#include "graph/model.h"

#include <sys/stat.h>

#define CHECKPOINT_MAGIC "FERRYCKP"

typedef enum output_kind {
    OUTPUT_MODEL,
    OUTPUT_CHECKPOINT,
    OUTPUT_ADAPTER,
    OUTPUT_TRACE,
    OUTPUT_PLACEMENT
} output_kind;

/* Remembers a file that the model came from. A model may be saved over one that `is_whole`. */
ferry_status sources_add(ferry_model *model, const struct stat *file, bool is_whole,
                         ferry_error *error);
/* Refuses a path that leads to one of those files, or to a file that plainly is something else than
 * what would replace it. */
ferry_status sources_check(const ferry_model *model, const char *path, output_kind kind,
                           ferry_error *error);
/* Refuses a path that leads to the same file as `other`, which may be NULL. */
ferry_status check_other_file(const char *path, const char *other, const char *role,
                              ferry_error *error);

#endif
