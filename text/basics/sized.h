/* Structs that start with their size, from a caller built against any version of them. */
#ifndef FERRY_TEXT_BASICS_SIZED_H
#define FERRY_TEXT_BASICS_SIZED_H

#include <string.h>

/* `from` may be NULL. */
static inline void sized_copy(void *to, size_t to_size, const void *from) {
    memset(to, 0, to_size);
    if (from)
        memcpy(to, from, *(const size_t *)from < to_size ? *(const size_t *)from : to_size);
    *(size_t *)to = to_size;
}

#endif
