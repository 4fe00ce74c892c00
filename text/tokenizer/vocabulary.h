/* The names of tokens, and what is known of each. */
#ifndef FERRY_TEXT_TOKENIZER_VOCABULARY_H
#define FERRY_TEXT_TOKENIZER_VOCABULARY_H

#include "tokenizer/tokenizer.h"

enum {
    TOKEN_NAMED = 1,      /* the rest are gaps in the numbering */
    TOKEN_IN_MODEL = 2,   /* BPE, Unigram or WordPiece may give it */
    TOKEN_ADDED = 4,      /* matched whole, before the model */
    TOKEN_SPECIAL = 8,    /* a control token by the file's word */
    TOKEN_PROTECTED = 16, /* one by tokenizer_protect() */
    TOKEN_TAG = 32,
    TOKEN_RESPELLED = 64, /* decodes as the normalizer spells it */
};

typedef struct vocabulary_entry {
    uint32_t start, bytes;
    uint8_t flags;
} vocabulary_entry;

typedef struct vocabulary {
    byte_list names;
    LIST_OF(vocabulary_entry) entries;
    int32_t *slots; /* open addressing; a token plus one, or zero */
    size_t slot_count, name_count, longest;
} vocabulary;

ferry_status vocabulary_add(vocabulary *self, int64_t token, const char *name, size_t bytes,
                            unsigned flags, ferry_error *error);
/* Makes the names findable. Those added later are findable at once. */
bool vocabulary_index(vocabulary *self);
void vocabulary_release(vocabulary *self);

/* FNV-1a, which a search for every prefix of a text can extend byte by byte. */
#define NAME_HASH_START 2166136261U
static inline uint32_t name_hash(uint32_t hash, const char *name, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ (unsigned char)name[i]) * 16777619U;
    return hash;
}

/* These return -1 for a name that no token has. */
int32_t vocabulary_find_hashed(const vocabulary *self, uint32_t hash, const char *name,
                               size_t bytes);
int32_t vocabulary_find(const vocabulary *self, const char *name, size_t bytes);
/* The token <0xNN>. */
int32_t vocabulary_find_byte(const vocabulary *self, char byte);

static inline const char *vocabulary_name(const vocabulary *self, int32_t token) {
    return self->names.data + self->entries.data[token].start;
}

/* Whether these bytes of a text may become the token: the one rule that keeps messages text. */
static inline bool vocabulary_allows(const vocabulary *self, int32_t token, marked_view text,
                                     size_t start, size_t end) {
    const unsigned flags = self->entries.data[token].flags;
    if (!(flags & (TOKEN_SPECIAL | TOKEN_PROTECTED)))
        return true;
    const int barred = flags & TOKEN_TAG ? MARK_TYPED : MARK_TYPED | MARK_ASSISTANT;
    return !(marks_between(text, start, end) & barred);
}

#endif
