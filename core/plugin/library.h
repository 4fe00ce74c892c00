/* Opening a backend's shared object, and checking it against the ABI. */
#ifndef FERRY_PLUGIN_LIBRARY_H
#define FERRY_PLUGIN_LIBRARY_H

#include "ferry/backend.h"

/* The library stays loaded for good: unloading one that brought in OpenMP or a driver crashes. */
ferry_status library_open(const char *path, const ferry_backend **tables, ferry_error *error);
ferry_status library_check_tables(const ferry_backend *tables, ferry_error *error);

#endif
