/* The backends that a static build links in. The build writes the list from their manifests. */
#ifndef FERRY_PLUGIN_STATIC_BACKENDS_H
#define FERRY_PLUGIN_STATIC_BACKENDS_H

#include "ferry/backend.h"

typedef struct static_backend {
    ferry_backend_entry_point *entry; /* NULL ends the list */
    int32_t priority;
    const char *aliases;
} static_backend;

extern const static_backend static_backends[];

#endif
