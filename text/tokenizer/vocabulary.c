#include "tokenizer/vocabulary.h"

#include "basics/fail.h"
#include "basics/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Above its token, a slot has some bits of the name's hash. Most other names differ in those, and
 * so need not be fetched. */
enum { TOKEN_BITS = 23, TOKEN_MASK = (1U << TOKEN_BITS) - 1 };
_Static_assert(TOKENIZER_MAX_TOKENS <= TOKEN_MASK, "a slot holds any token, plus one");

static int32_t mark_of(uint32_t hash) {
    return (int32_t)(hash >> (TOKEN_BITS + 1U) << TOKEN_BITS);
}

static int32_t token_in(int32_t slot) {
    return (slot & TOKEN_MASK) - 1;
}

static int32_t *slot_of(const vocabulary *self, uint32_t hash, const char *name, size_t bytes) {
    for (size_t at = hash ^ hash >> 15U;; at++) {
        int32_t *slot = &self->slots[at & (self->slot_count - 1)];
        const int32_t token = token_in(*slot);
        if (!*slot ||
            (*slot == mark_of(hash) + token + 1 && self->entries.data[token].bytes == bytes &&
             memcmp(vocabulary_name(self, token), name, bytes) == 0))
            return slot;
    }
}

static void index_token(vocabulary *self, int32_t token) {
    const char *name = vocabulary_name(self, token);
    const size_t bytes = self->entries.data[token].bytes;
    const uint32_t hash = name_hash(NAME_HASH_START, name, bytes);
    *slot_of(self, hash, name, bytes) = mark_of(hash) + token + 1;
}

bool vocabulary_index(vocabulary *self) {
    size_t count = 16;
    while (count < 2 * self->name_count)
        count *= 2;
    int32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    free(self->slots);
    self->slots = slots;
    self->slot_count = count;
    for (size_t i = 0; i < self->entries.count; i++)
        if (self->entries.data[i].flags)
            index_token(self, (int32_t)i);
    return true;
}

ferry_status vocabulary_add(vocabulary *self, int64_t token, const char *name, size_t bytes,
                            unsigned flags, ferry_error *error) {
    if (token < 0 || token >= TOKENIZER_MAX_TOKENS)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "the tokenizer has token %" PRId64 ", but tokens run from 0 to %d", token,
                         TOKENIZER_MAX_TOKENS - 1);
    if (utf8_valid_bytes(name, bytes) != bytes)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the name of token %d is not UTF-8", (int)token);
    while (self->entries.count <= (size_t)token)
        if (!LIST_ADD(&self->entries, (vocabulary_entry){0}))
            return TEXT_NO_MEMORY(error);
    if (self->entries.data[token].flags)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the tokenizer gives token %d two names",
                         (int)token);

    const size_t start = self->names.count;
    if (!byte_list_append(&self->names, name, bytes))
        return TEXT_NO_MEMORY(error);
    self->names.count++; /* keeps the NUL */
    self->entries.data[token] =
        (vocabulary_entry){(uint32_t)start, (uint32_t)bytes, (uint8_t)(flags | TOKEN_NAMED)};
    self->name_count++;
    if (bytes > self->longest)
        self->longest = bytes;

    if (!self->slots)
        return FERRY_OK;
    if (self->name_count > self->slot_count / 4 * 3)
        return vocabulary_index(self) ? FERRY_OK : TEXT_NO_MEMORY(error);
    index_token(self, (int32_t)token);
    return FERRY_OK;
}

void vocabulary_release(vocabulary *self) {
    free(self->names.data);
    free(self->entries.data);
    free(self->slots);
}

int32_t vocabulary_find_hashed(const vocabulary *self, uint32_t hash, const char *name,
                               size_t bytes) {
    return token_in(*slot_of(self, hash, name, bytes));
}

int32_t vocabulary_find(const vocabulary *self, const char *name, size_t bytes) {
    if (bytes > self->longest)
        return -1;
    return vocabulary_find_hashed(self, name_hash(NAME_HASH_START, name, bytes), name, bytes);
}

int32_t vocabulary_find_byte(const vocabulary *self, char byte) {
    static const char digits[] = "0123456789ABCDEF";
    const unsigned value = (unsigned char)byte;
    const char name[] = {'<', '0', 'x', digits[value / 16], digits[value % 16], '>'};
    return vocabulary_find(self, name, sizeof name);
}
