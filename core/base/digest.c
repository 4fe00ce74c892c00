#include "base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_PIECES = 64, SHORTEST_PIECE = 128 << 10 };

typedef struct pieces {
    const char *data;
    size_t bytes, piece_bytes;
    digest digests[1 + MOST_PIECES];
} pieces;

__attribute__((noinline)) static digest digest_of(const void *data, size_t bytes) {
    XXH128_hash_t hash = XXH3_128bits(data, bytes);
    return (digest){{hash.low64, hash.high64}};
}

static void digest_pieces(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    pieces *self = user;
    for (size_t i = begin; i < end; i++) {
        const size_t first = i * self->piece_bytes, left = self->bytes - first;
        self->digests[1 + i] =
            digest_of(self->data + first, left < self->piece_bytes ? left : self->piece_bytes);
    }
}

digest digest_after(digest earlier, const void *data, size_t bytes, thread_pool *threads) {
    const size_t even = bytes / MOST_PIECES + 1;
    pieces self = {data, bytes, even > SHORTEST_PIECE ? even : SHORTEST_PIECE, {earlier}};
    const size_t count = (bytes + self.piece_bytes - 1) / self.piece_bytes;
    if (threads && count > 1)
        thread_pool_for(threads, count, 1, digest_pieces, &self);
    else
        digest_pieces(&self, 0, count, 0);
    return digest_of(self.digests, (1 + count) * sizeof(digest));
}
