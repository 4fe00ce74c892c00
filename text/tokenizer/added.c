#include "tokenizer/added.h"

#include "basics/fail.h"
#include "basics/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

ferry_status added_set_add(added_set *self, const char *text, added_token token,
                           ferry_error *error) {
    if (!token.bytes)
        return FERRY_OK;
    if (token.bytes > ADDED_MAX_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the name of token %d is longer than %d bytes",
                         token.token, ADDED_MAX_BYTES);
    if (!LIST_RESERVE(&self->tokens, 1) || !(token.text = malloc(token.bytes)))
        return TEXT_NO_MEMORY(error);
    memcpy(token.text, text, token.bytes);
    self->tokens.data[self->tokens.count++] = token;
    self->starts[(unsigned char)*text] = true;
    return FERRY_OK;
}

static int compare_tokens(const void *left, const void *right) {
    const added_token *a = left, *b = right;
    const int order = memcmp(a->text, b->text, a->bytes < b->bytes ? a->bytes : b->bytes);
    return order                  ? order
           : a->bytes != b->bytes ? (int)a->bytes - (int)b->bytes
                                  : a->token - b->token;
}

void added_set_sort(added_set *self) {
    if (self->tokens.count)
        qsort(self->tokens.data, self->tokens.count, sizeof(added_token), compare_tokens);
}

void added_set_release(added_set *self) {
    for (size_t i = 0; i < self->tokens.count; i++)
        free(self->tokens.data[i].text);
    free(self->tokens.data);
}

/* Among tokens that agree before `depth`: the first whose byte there is at least `byte`. */
static size_t first_from(const added_token *tokens, size_t low, size_t high, size_t depth,
                         int byte) {
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (tokens[middle].bytes <= depth || (unsigned char)tokens[middle].text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const added_token *longest_at(const added_set *self, const vocabulary *names,
                                     marked_view text, size_t start) {
    const added_token *tokens = self->tokens.data, *longest = NULL;
    size_t low = 0, high = self->tokens.count;
    for (size_t depth = 0; low < high && start + depth < text.count; depth++) {
        const int byte = (unsigned char)text.data[start + depth];
        low = first_from(tokens, low, high, depth, byte);
        high = first_from(tokens, low, high, depth, byte + 1);
        if (low < high && tokens[low].bytes == depth + 1 &&
            vocabulary_allows(names, tokens[low].token, text, start, start + depth + 1))
            longest = &tokens[low];
    }
    return longest;
}

static bool word_is_at(marked_view text, size_t at) {
    int32_t code;
    utf8_read(text.data + at, text.count - at, &code);
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D ||
           utf8proc_isupper(code) || utf8proc_islower(code);
}

bool added_set_next(const added_set *self, const vocabulary *names, marked_view text,
                    added_match *last) {
    for (size_t at = last->name_end; at < text.count;) {
        const added_token *found =
            self->starts[(unsigned char)text.data[at]] ? longest_at(self, names, text, at) : NULL;
        const size_t end = at + (found ? found->bytes : 1);
        if (!found ||
            (found->single_word && ((at && word_is_at(text, utf8_before(text.data, at))) ||
                                    (end < text.count && word_is_at(text, end))))) {
            at = end;
            continue;
        }
        const size_t done = last->end;
        *last = (added_match){at > done ? at : done, end, at, end, found->token};
        if (found->lstrip)
            last->start = utf8_before_spaces(text.data, done, last->start);
        if (found->rstrip)
            last->end = utf8_after_spaces(text.data, end > done ? end : done, text.count);
        return true;
    }
    *last = (added_match){text.count, text.count, text.count, text.count, -1};
    return false;
}
