#ifndef FERRY_PLATFORM_SYSCTL_H
#define FERRY_PLATFORM_SYSCTL_H

#include <stdint.h>
#include <sys/sysctl.h>

/* One of the numbers of an Apple system, of 4 or 8 bytes; 0 if it has no such name. */
static inline int64_t platform_sysctl(const char *name) {
    int64_t value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 ? value : 0;
}

#endif
