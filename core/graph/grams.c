#include "graph/grams.h"

#include <string.h>

typedef struct search {
    grams *found;
    const ferry_params *params;
    const char *end;
    ferry_string words[MOST_GRAM_WORDS];
    size_t work;
} search;

/* Whatever the locale. */
static bool is_space(char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

static ferry_string word_after(search *self, ferry_string word) {
    const char *from = word.data + word.bytes, *at = from;
    while (at < self->end && is_space(*at))
        at++;
    word.data = at;
    while (at < self->end && !is_space(*at))
        at++;
    word.bytes = (size_t)(at - word.data);
    self->work += (size_t)(at - from);
    return word;
}

static void add_gram(search *self, int32_t length) {
    grams *found = self->found;
    size_t start = found->bytes;
    for (int32_t i = 0; i < length; i++) {
        if (found->list) {
            memcpy(found->text + found->bytes, self->words[i].data, self->words[i].bytes);
            found->text[found->bytes + self->words[i].bytes] = ' ';
        }
        found->bytes += self->words[i].bytes + 1;
    }
    if (found->list)
        found->list[found->count] = (ferry_string){found->text + start, found->bytes - start - 1};
    found->count++;
}

/* Longer grams come before their beginnings. `left` words follow `word`. */
static bool extend(search *self, int32_t length, ferry_string word, size_t left) {
    const ferry_params *params = self->params;
    size_t needed = params->all_ngrams ? 1 : (size_t)(params->count - length);
    for (int64_t skipped = 0;
         length < params->count && left >= needed && (!length || skipped <= params->radius);
         skipped++) {
        self->words[length] = word = word_after(self, word);
        if (!extend(self, length + 1, word, --left))
            return false;
    }
    if (length == params->count || (length && params->all_ngrams))
        add_gram(self, length);
    return self->found->bytes <= MOST_GRAM_BYTES && self->work <= MOST_GRAM_BYTES;
}

bool grams_find(grams *found, ferry_string sentence, const ferry_params *params) {
    if (sentence.bytes == 0 || sentence.bytes > MOST_GRAM_BYTES)
        return sentence.bytes == 0;
    search self = {found, params, sentence.data + sentence.bytes};
    ferry_string start = {sentence.data, 0};
    size_t words = 0;
    for (ferry_string word = word_after(&self, start); word.bytes; word = word_after(&self, word))
        words++;
    return words < (size_t)params->count || extend(&self, 0, start, words);
}
