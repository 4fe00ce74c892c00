#include "basics/fail.h"
#include "tokenizer/parts.h"

#include <stdlib.h>
#include <string.h>

static bool is_json(const char *data, size_t bytes) {
    size_t at = 0;
    while (at < bytes && data[at] && strchr(" \t\r\n", data[at]))
        at++;
    return at < bytes && data[at] == '{';
}

static ferry_status read_either(tokenizer *self, const char *data, size_t bytes,
                                ferry_error *error) {
    if (bytes > TOKENIZER_MAX_FILE_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the tokenizer is larger than %u MiB",
                         TOKENIZER_MAX_FILE_BYTES >> 20U);
    if (bytes >= 2 && (memcmp(data, "\xFF\xFE", 2) == 0 || memcmp(data, "\xFE\xFF", 2) == 0))
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the tokenizer is in UTF-16; save it as UTF-8");
    const size_t mark = bytes >= 3 && memcmp(data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (bytes && is_json(data + mark, bytes - mark))
        return tokenizer_read_json(self, data + mark, bytes - mark, error);
    if (bytes && data[0] == '\n') /* the tag of its first piece */
        return tokenizer_read_pieces(self, data, bytes, error);
    return TEXT_FAIL(error, FERRY_BAD_MODEL,
                     "the tokenizer is neither a tokenizer.json nor a SentencePiece model");
}

ferry_status tokenizer_create(const void *data, size_t bytes, tokenizer **created,
                              ferry_error *error) {
    *created = NULL;
    tokenizer *self = calloc(1, sizeof *self);
    if (!self)
        return TEXT_NO_MEMORY(error);
    self->start_token = -1;
    const ferry_status status = read_either(self, data, bytes, error);
    if (status == FERRY_OK)
        *created = self;
    else
        tokenizer_destroy(self);
    return status;
}

void tokenizer_destroy(tokenizer *self) {
    if (!self)
        return;
    json_decref(self->settings);
    vocabulary_release(&self->vocabulary);
    added_set_release(&self->added);
    added_set_release(&self->added_normalized);
    normalizer_release(&self->normalizer);
    splitter_release(&self->splitter);
    word_model_release(&self->model);
    decoder_release(&self->decoder);
    pieces_release(self);
    free(self);
}

int32_t tokenizer_size(const tokenizer *self) {
    return (int32_t)self->vocabulary.entries.count;
}

static unsigned flags_of(const tokenizer *self, int32_t token) {
    return token >= 0 && token < tokenizer_size(self) ? self->vocabulary.entries.data[token].flags
                                                      : 0;
}

int32_t tokenizer_find(const tokenizer *self, const char *name, size_t bytes) {
    return vocabulary_find(&self->vocabulary, name, bytes);
}

const char *tokenizer_name(const tokenizer *self, int32_t token, size_t *bytes) {
    const bool named = flags_of(self, token);
    if (bytes)
        *bytes = named ? self->vocabulary.entries.data[token].bytes : 0;
    return named ? vocabulary_name(&self->vocabulary, token) : NULL;
}

int32_t tokenizer_start_token(const tokenizer *self) {
    return self->start_token;
}

bool tokenizer_is_control(const tokenizer *self, int32_t token) {
    return flags_of(self, token) & (TOKEN_SPECIAL | TOKEN_PROTECTED);
}

bool tokenizer_is_tag(const tokenizer *self, int32_t token) {
    return flags_of(self, token) & TOKEN_TAG;
}

enum { MAX_MARKER_BYTES = 80 };

bool name_is_marker(const char *name, size_t bytes) {
    if (bytes < 3 || bytes > MAX_MARKER_BYTES ||
        (!(name[0] == '<' && name[bytes - 1] == '>') &&
         !(name[0] == '[' && name[bytes - 1] == ']')))
        return false;
    for (size_t i = 0; i < bytes; i++)
        if ((name[i] | 0x20) >= 'a' && (name[i] | 0x20) <= 'z')
            return true;
    return false;
}

/* </think> for <think>, and the reverse. */
static int32_t partner_of(const tokenizer *self, const char *name, size_t bytes) {
    char other[MAX_MARKER_BYTES + 1] = {name[0], '/'};
    if (name[1] == '/') {
        memcpy(other + 1, name + 2, bytes - 2);
        return tokenizer_find(self, other, bytes - 1);
    }
    memcpy(other + 2, name + 1, bytes - 1);
    return tokenizer_find(self, other, bytes + 1);
}

static void protect_name(tokenizer *self, const char *name, size_t bytes) {
    const int32_t token = tokenizer_find(self, name, bytes);
    if ((flags_of(self, token) & (TOKEN_ADDED | TOKEN_SPECIAL)) != TOKEN_ADDED)
        return;
    vocabulary_entry *entries = self->vocabulary.entries.data;
    entries[token].flags |= TOKEN_PROTECTED;
    /* Pairs in square brackets, as [INST] and [/INST], hold the user's turn. */
    const int32_t partner = name[0] == '<' ? partner_of(self, name, bytes) : -1;
    if ((flags_of(self, partner) & (TOKEN_ADDED | TOKEN_SPECIAL)) == TOKEN_ADDED) {
        entries[token].flags |= TOKEN_TAG;
        entries[partner].flags |= TOKEN_PROTECTED | TOKEN_TAG;
    }
}

void tokenizer_protect(tokenizer *self, const char *text, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) {
        if (text[at] != '<' && text[at] != '[')
            continue;
        const size_t most = bytes - at < MAX_MARKER_BYTES ? bytes - at : MAX_MARKER_BYTES;
        for (size_t length = 3, ends = 0; length <= most && ends < 2; length++) { /* <<SYS>> */
            ends += text[at + length - 1] == (text[at] == '<' ? '>' : ']');
            if (name_is_marker(text + at, length))
                protect_name(self, text + at, length);
        }
    }
}
