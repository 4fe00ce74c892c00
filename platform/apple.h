/* What Apple's C library lacks of the others'. The build puts this before every file there. */
#ifndef FERRY_PLATFORM_APPLE_H
#define FERRY_PLATFORM_APPLE_H

#include <crt_externs.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define environ (*_NSGetEnviron())
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define CLOCK_REALTIME_COARSE CLOCK_REALTIME

static inline void *mempcpy(void *to, const void *from, size_t bytes) {
    return (char *)memcpy(to, from, bytes) + bytes;
}

static inline void *memrchr(const void *start, int byte, size_t bytes) {
    for (const char *at = (const char *)start + bytes; at != start;)
        if (*--at == (char)byte)
            return (void *)at;
    return NULL;
}

#endif
