/* xxHash's 128-bit XXH3, for telling large contents apart. It guards against accidents only. */
#ifndef FERRY_BASE_DIGEST_H
#define FERRY_BASE_DIGEST_H

#include "base/threads.h"

typedef struct digest {
    uint64_t words[2];
} digest;

/* Stands for both `earlier` and the bytes. The threads, which may be NULL, do not change it. */
digest digest_after(digest earlier, const void *data, size_t bytes, thread_pool *threads);

static inline bool digests_equal(digest a, digest b) {
    return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

#endif
