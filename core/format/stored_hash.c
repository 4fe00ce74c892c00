#include "format/stored_hash.h"

#include <string.h>

void stored_hash_add(stored_hash_state *state, const void *data, size_t bytes) {
    uint64_t lanes[STORED_HASH_LANES];
    memcpy(lanes, state->lanes, sizeof lanes);
    for (size_t done = 0; done < bytes; done += sizeof lanes) {
        uint64_t words[STORED_HASH_LANES] = {0};
        if (bytes - done >= sizeof words)
            memcpy(words, (const char *)data + done, sizeof words);
        else
            memcpy(words, (const char *)data + done, bytes - done);
        for (int lane = 0; lane < STORED_HASH_LANES; lane++)
            lanes[lane] = stored_hash_word(lanes[lane], words[lane]);
    }
    memcpy(state->lanes, lanes, sizeof lanes);
    state->bytes += bytes;
}

uint64_t stored_hash_finish(uint64_t hash, const stored_hash_state *state) {
    for (int lane = 0; lane < STORED_HASH_LANES; lane++)
        hash = stored_hash_word(hash, state->lanes[lane]);
    return stored_hash_word(hash, state->bytes);
}

uint64_t stored_hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    stored_hash_state state = {0};
    stored_hash_add(&state, data, bytes);
    return stored_hash_finish(hash, &state);
}
