/* Opening shared libraries. */
#ifndef FERRY_PLATFORM_LOADER_H
#define FERRY_PLATFORM_LOADER_H

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* As dlopen(), with RTLD_NOW or RTLD_LAZY. The library stays loaded for good: unloading one that
 * brought in OpenMP or a driver crashes. A bare name is never looked for in the working folder. */
static inline void *platform_open_library(const char *name, int binding) {
#ifdef __APPLE__
    char path[PATH_MAX];
    if (!strchr(name, '/')) {
        snprintf(path, sizeof path, "@rpath/%s", name);
        name = path;
    }
#endif
    return dlopen(name, binding | RTLD_LOCAL | RTLD_NODELETE);
}

#endif
