/* Backends that lie in a flat folder, as libferry_backend_NAME.so with no manifests. */
#ifndef FERRY_PLUGIN_BESIDE_H
#define FERRY_PLUGIN_BESIDE_H

#include "base/memory.h"

typedef LIST(const char *) backend_names;

/* `folder` may be one in an APK, written APK!/FOLDER. False without memory. */
bool beside_list(pool *memory, const char *folder, backend_names *names);
/* NULL without memory. */
const char *beside_path(pool *memory, const char *folder, const char *name);

#endif
