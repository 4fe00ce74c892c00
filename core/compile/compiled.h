/* The forms that backends compile partitions into. */
#ifndef FERRY_COMPILE_COMPILED_H
#define FERRY_COMPILE_COMPILED_H

#include "graph/model.h"

/* Each is a metadata entry, as a model's file would hold it. */
typedef struct compiled_forms {
    pool memory;
    LIST(const ferry_metadata *) entries;
} compiled_forms;

#endif
