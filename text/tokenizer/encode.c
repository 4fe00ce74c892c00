/* Text to tokens: added tokens, the normalizer, added tokens again, the splitter, and the model. */
#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/parts.h"

typedef struct encoding {
    const tokenizer *tokenizer;
    marked_text normalized[2];
    splitting splitting;
    word_encoder words;
} encoding;

typedef ferry_status stage(encoding *self, marked_view text, ferry_error *error);

/* Adds the set's tokens, and gives what lies between them to the next stage. */
static ferry_status find_added(encoding *self, const added_set *set, marked_view text, stage *next,
                               ferry_error *error) {
    for (added_match found = {0};;) {
        const size_t done = found.end;
        const bool more = added_set_next(set, &self->tokenizer->vocabulary, text, &found);
        if (found.start > done)
            FERRY_TRY(next(self, marked_part(text, done, found.start), error));
        if (!more)
            return FERRY_OK;
        FERRY_TRY(word_encoder_add(&self->words, found.token,
                                   marks_between(text, found.name_start, found.name_end), error));
    }
}

static ferry_status take_word(void *user, marked_view word, ferry_error *error) {
    word_encoder *words = user;
    if (word.count > INT32_MAX)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the text has a word of over 2 GiB");
    return words->model->encode(words, word, error);
}

static ferry_status split(encoding *self, marked_view text, ferry_error *error) {
    return splitting_run(&self->splitting, text, error);
}

static ferry_status normalize(encoding *self, marked_view text, ferry_error *error) {
    const tokenizer *parts = self->tokenizer;
    if (parts->pieces)
        return pieces_encode(parts, &self->words, text, error);
    FERRY_TRY(normalizer_apply(&parts->normalizer, &self->splitting.memory, self->normalized, &text,
                               error));
    return find_added(self, &parts->added_normalized, text, split, error);
}

static ferry_status check_length(size_t bytes, ferry_error *error) {
    if (bytes <= TOKENIZER_MAX_TEXT_BYTES)
        return FERRY_OK;
    return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the text is longer than %u MiB; give it in parts",
                     TOKENIZER_MAX_TEXT_BYTES >> 20U);
}

static ferry_status encode_valid(const tokenizer *self, marked_text *text, token_list *tokens,
                                 byte_list *marks, ferry_error *error) {
    FERRY_TRY(check_length(text->bytes.count, error));
    int32_t code;
    for (size_t i = utf8_read(text->bytes.data, text->bytes.count, &code); i--;)
        text->marks.data[i] |= MARK_FIRST;
    encoding state = {self, .splitting = {&self->splitter, take_word, &state.words},
                      .words = {&self->model, &self->vocabulary, tokens, marks}};
    const ferry_status status =
        find_added(&state, &self->added, marked_all(text), normalize, error);
    marked_release(&state.normalized[0]);
    marked_release(&state.normalized[1]);
    splitting_release(&state.splitting);
    word_encoder_release(&state.words);
    return status;
}

ferry_status tokenizer_encode_marked(const tokenizer *self, marked_view text, token_list *tokens,
                                     byte_list *marks, ferry_error *error) {
    FERRY_TRY(check_length(text.count, error));
    if (!text.count)
        return FERRY_OK;
    const size_t token_count = tokens->count, mark_count = marks ? marks->count : 0;
    marked_text valid = {0};
    const ferry_status status = marked_append_valid(&valid, text)
                                    ? encode_valid(self, &valid, tokens, marks, error)
                                    : TEXT_NO_MEMORY(error);
    marked_release(&valid);
    if (status != FERRY_OK)
        tokens->count = token_count;
    if (status != FERRY_OK && marks)
        marks->count = mark_count;
    return status;
}

ferry_status tokenizer_encode(const tokenizer *self, const char *text, size_t bytes,
                              bool read_controls, token_list *tokens, ferry_error *error) {
    FERRY_TRY(check_length(bytes, error));
    marked_text marked = {0};
    const ferry_status status =
        marked_append(&marked, text, bytes, read_controls ? 0 : MARK_TYPED)
            ? tokenizer_encode_marked(self, marked_all(&marked), tokens, NULL, error)
            : TEXT_NO_MEMORY(error);
    marked_release(&marked);
    return status;
}
