#ifndef FERRY_PLATFORM_ENVIRONMENT_H
#define FERRY_PLATFORM_ENVIRONMENT_H

#include <stdlib.h>
#ifdef __APPLE__
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

/* As getenv(), but NULL in a privileged program, which must not load what its caller names. */
static inline const char *platform_variable(const char *name) {
#ifdef __APPLE__
    return issetugid() ? NULL : getenv(name);
#else
    return getauxval(AT_SECURE) ? NULL : getenv(name);
#endif
}

#endif
