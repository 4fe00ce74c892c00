#include "base/hash.h"

#include <string.h>

enum { LANES = 4 };

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    uint64_t lanes[LANES] = {0};
    for (size_t done = 0; done < bytes; done += sizeof lanes) {
        uint64_t words[LANES] = {0};
        if (bytes - done >= sizeof words)
            memcpy(words, (const char *)data + done, sizeof words);
        else
            memcpy(words, (const char *)data + done, bytes - done);
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = hash_word(lanes[lane], words[lane]);
    }
    for (int lane = 0; lane < LANES; lane++)
        hash = hash_word(hash, lanes[lane]);
    return hash_word(hash, bytes);
}
