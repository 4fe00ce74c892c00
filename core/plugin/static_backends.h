/* The backends that a static build links in. The build writes the list. */
#ifndef FERRY_PLUGIN_STATIC_BACKENDS_H
#define FERRY_PLUGIN_STATIC_BACKENDS_H

#include "ferry/backend.h"

extern ferry_backend_entry_point *const static_backends[]; /* NULL ends the list */

#endif
