/* What is known of a backend before its library is opened. */
#ifndef FERRY_PLUGIN_MANIFEST_H
#define FERRY_PLUGIN_MANIFEST_H

#include "base/memory.h"
#include "ferry/backend.h"

typedef struct manifest_option {
    const char *key, *value;
} manifest_option;

typedef struct manifest {
    const char *name;    /* in lower case */
    const char *library; /* "" if it is linked in */
    const char *aliases;
    int32_t priority;
    LIST(manifest_option) options;
    const ferry_backend *tables; /* if they are at hand without opening a library */
    const char *problem;         /* why the manifest cannot be used; or NULL */
} manifest;

/* Fails only without memory: a bad file gives a manifest with a problem. */
ferry_status manifest_read(pool *memory, const char *folder, const char *file, manifest *result,
                           ferry_error *error);

#endif
