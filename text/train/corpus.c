/* Gathering documents as tokens. */
#include "train/corpus.h"

#include <stdlib.h>
#include <string.h>

enum { TEXT_LENGTH = 256, CHAT_LENGTH = 2048 };

ferry_status ferry_corpus_create(ferry_text *text, ferry_corpus **corpus, ferry_error *error) {
    if (!corpus)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the corpus");
    *corpus = NULL;
    FERRY_TRY(text_check(text, false, error));
    *corpus = calloc(1, sizeof **corpus);
    if (!*corpus)
        return TEXT_NO_MEMORY(error);
    (*corpus)->text = text;
    return FERRY_OK;
}

void ferry_corpus_destroy(ferry_corpus *corpus) {
    if (!corpus)
        return;
    free(corpus->tokens.data);
    free(corpus->learned.data);
    free(corpus->documents.data);
    free(corpus->samples.data);
    free(corpus->row.data);
    free(corpus);
}

void corpus_keep(ferry_corpus *self, size_t count) {
    if (count < self->documents.count)
        self->tokens.count = self->learned.count = self->documents.data[count].first;
    self->documents.count = count;
}

ferry_status ferry_corpus_add_tokens(ferry_corpus *corpus, ferry_tokens tokens,
                                     const uint8_t *learned, ferry_error *error) {
    if (!corpus || tokens.count < 0 || (!tokens.ids && tokens.count))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "it needs a corpus and tokens");
    size_t count = (size_t)tokens.count, first = corpus->tokens.count;
    for (size_t i = 0; i < count; i++)
        if (tokens.ids[i] < 0 || tokens.ids[i] >= corpus->text->info.vocabulary)
            return TEXT_FAIL(error, FERRY_BAD_DATA,
                             "token %zu is %d, but the model knows only 0 to %d", i, tokens.ids[i],
                             corpus->text->info.vocabulary - 1);
    if (!LIST_RESERVE(&corpus->tokens, count) || !LIST_RESERVE(&corpus->learned, count) ||
        !LIST_ADD(&corpus->documents, (document){first, count, learned != NULL}))
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        corpus->tokens.data[first + i] = tokens.ids[i];
        corpus->learned.data[first + i] = (char)(!learned || learned[i]);
    }
    corpus->tokens.count = corpus->learned.count = first + count;
    return FERRY_OK;
}

ferry_status ferry_corpus_add_text(ferry_corpus *corpus, const char *utf8, size_t bytes,
                                   ferry_error *error) {
    ferry_tokens tokens;
    if (!corpus)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the corpus is NULL");
    FERRY_TRY(ferry_text_encode(corpus->text, utf8, bytes, FERRY_TEXT_START, &tokens, error));
    return ferry_corpus_add_tokens(corpus, tokens, NULL, error);
}

ferry_status ferry_corpus_add_chat(ferry_corpus *corpus, const ferry_message *messages,
                                   int32_t count, ferry_error *error) {
    ferry_tokens tokens;
    const uint8_t *learned = NULL;
    if (!corpus)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the corpus is NULL");
    FERRY_TRY(ferry_text_encode_chat(corpus->text, messages, count, &tokens, &learned, error));
    if (!tokens.count || !memchr(learned, 1, (size_t)tokens.count))
        return TEXT_FAIL(error, FERRY_BAD_DATA,
                         "the chat has no turn with the role \"assistant\", so nothing to learn");
    return ferry_corpus_add_tokens(corpus, tokens, learned, error);
}

int32_t ferry_corpus_length(const ferry_corpus *corpus, int32_t most) {
    size_t length = 1;
    for (size_t i = 0; corpus && i < corpus->documents.count; i++) {
        const document *each = &corpus->documents.data[i];
        size_t limit = most > 0 ? (size_t)most : each->is_chat ? CHAT_LENGTH : TEXT_LENGTH;
        size_t needed = each->count > limit ? limit : each->count - (each->count > 0);
        length = needed > length ? needed : length;
    }
    return (int32_t)length;
}
