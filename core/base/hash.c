#include "base/hash.h"

#include <string.h>

void hash_add(hash_state *state, const void *data, size_t bytes) {
    uint64_t lanes[HASH_LANES];
    memcpy(lanes, state->lanes, sizeof lanes);
    for (size_t done = 0; done < bytes; done += sizeof lanes) {
        uint64_t words[HASH_LANES] = {0};
        if (bytes - done >= sizeof words)
            memcpy(words, (const char *)data + done, sizeof words);
        else
            memcpy(words, (const char *)data + done, bytes - done);
        for (int lane = 0; lane < HASH_LANES; lane++)
            lanes[lane] = hash_word(lanes[lane], words[lane]);
    }
    memcpy(state->lanes, lanes, sizeof lanes);
    state->bytes += bytes;
}

uint64_t hash_finish(uint64_t hash, const hash_state *state) {
    for (int lane = 0; lane < HASH_LANES; lane++)
        hash = hash_word(hash, state->lanes[lane]);
    return hash_word(hash, state->bytes);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    hash_state state = {0};
    hash_add(&state, data, bytes);
    return hash_finish(hash, &state);
}
