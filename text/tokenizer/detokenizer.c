/* Each step of the decoder hands its pieces to the next as soon as no later token can change them.
 * Every piece is valid UTF-8. */
#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/parts.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct step_state {
    bool begun;
    size_t stripped;
    marked_text held, out;
} step_state;

struct detokenizer {
    const tokenizer *source;
    unsigned flags;
    bool begun;      /* past SentencePiece's first spaces */
    byte_list *text; /* where this call's pieces go */
    size_t limit;    /* of one piece */
    marked_text name;
    matcher memory;
    step_state steps[MAX_STEPS];
};

static ferry_status push(detokenizer *self, size_t index, marked_view piece, ferry_error *error);

static bool starts_with(marked_view text, const char *start, size_t bytes) {
    return text.count >= bytes && memcmp(text.data, start, bytes) == 0;
}

/* Hands on the whole characters among the held bytes, and with `all` the rest too. */
static ferry_status release_bytes(detokenizer *self, size_t index, bool all, ferry_error *error) {
    step_state *state = &self->steps[index];
    const bool singly = self->source->decoder.steps[index].kind == DECODER_BYTE_FALLBACK;
    const marked_view held = marked_all(&state->held);
    marked_clear(&state->out);
    size_t at = 0;
    for (size_t length; at < held.count; at += length) {
        int32_t code;
        length = utf8_read(held.data + at, held.count - at, &code);
        if (code == UTF8_UNFINISHED && !all)
            break;
        if (code < 0 && singly)
            length = 1;
        if (!marked_append_code(&state->out, code < 0 ? 0xFFFD : code, 0))
            return TEXT_NO_MEMORY(error);
    }
    if (!at)
        return FERRY_OK;
    memmove(state->held.bytes.data, held.data + at, held.count - at);
    state->held.bytes.count = state->held.marks.count = held.count - at;
    return push(self, index + 1, marked_all(&state->out), error);
}

/* A name with any other character, such as an added token's, stands for itself. */
static bool hold_byte_level(marked_text *held, marked_view name) {
    const size_t before = held->bytes.count;
    for (size_t at = 0; at < name.count;) {
        int32_t code;
        at += utf8_read(name.data + at, name.count - at, &code);
        const int byte = byte_of_letter(code);
        if (byte < 0) {
            held->bytes.count = held->marks.count = before;
            return marked_append_view(held, name);
        }
        if (!marked_append(held, &(char){(char)byte}, 1, 0))
            return false;
    }
    return true;
}

static ferry_status push_byte_fallback(detokenizer *self, size_t index, marked_view name,
                                       ferry_error *error) {
    const char *at = name.data;
    if (name.count != 6 || !starts_with(name, "<0x", 3) || !isxdigit((unsigned char)at[3]) ||
        !isxdigit((unsigned char)at[4]) || at[5] != '>') {
        FERRY_TRY(release_bytes(self, index, true, error));
        return push(self, index + 1, name, error);
    }
    const char byte = (char)strtol(at + 3, NULL, 16);
    if (!marked_append(&self->steps[index].held, &byte, 1, 0))
        return TEXT_NO_MEMORY(error);
    return release_bytes(self, index, false, error);
}

static marked_view strip(const decoder_step *step, step_state *state, marked_view piece) {
    if (!step->option)
        state->stripped = 0;
    for (; state->stripped < step->count &&
           starts_with(piece, step->content.data, step->content.bytes);
         state->stripped++)
        piece = marked_part(piece, step->content.bytes, piece.count);
    if (piece.count)
        state->stripped = SIZE_MAX;
    return piece;
}

/* Takes the space from before punctuation and English endings. No replacement is longer. */
static void tidy(marked_text *text) {
    static const char *const pairs[][2] = {{" .", "."},     {" ?", "?"},           {" !", "!"},
                                           {" ,", ","},     {" ' ", "'"},          {" n't", "n't"},
                                           {" 'm", "'m"},   {" do not", " don't"}, {" 's", "'s"},
                                           {" 've", "'ve"}, {" 're", "'re"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        const marked_view all = marked_all(text);
        const size_t old = strlen(pairs[i][0]), new = strlen(pairs[i][1]);
        size_t kept = 0;
        for (size_t at = 0; at < all.count;) {
            const bool found = starts_with(marked_part(all, at, all.count), pairs[i][0], old);
            memmove(text->bytes.data + kept, found ? pairs[i][1] : all.data + at, found ? new : 1);
            kept += found ? new : 1;
            at += found ? old : 1;
        }
        text->bytes.count = text->marks.count = kept;
    }
}

static bool join_wordpiece(const decoder_step *step, step_state *state, marked_view name) {
    if (state->begun && starts_with(name, step->content.data, step->content.bytes))
        name = marked_part(name, step->content.bytes, name.count);
    else if (state->begun && !marked_append(&state->out, " ", 1, 0))
        return false;
    if (!marked_append_view(&state->out, name))
        return false;
    if (step->option)
        tidy(&state->out);
    return true;
}

static ferry_status push_replaced(detokenizer *self, size_t index, marked_view piece, bool erase,
                                  ferry_error *error) {
    const decoder_step *step = &self->source->decoder.steps[index];
    marked_text *out = &self->steps[index].out;
    marked_clear(out);
    FERRY_TRY(pattern_replace(step->pattern, &self->memory, piece,
                              erase ? (setting_text){"", 0} : step->content, self->limit, out,
                              error));
    return push(self, index + 1, marked_all(out), error);
}

static ferry_status push(detokenizer *self, size_t index, marked_view piece, ferry_error *error) {
    if (index == self->source->decoder.count)
        return byte_list_append(self->text, piece.data, piece.count) ? FERRY_OK
                                                                     : TEXT_NO_MEMORY(error);
    const decoder_step *step = &self->source->decoder.steps[index];
    step_state *state = &self->steps[index];
    const bool first = !state->begun;
    switch (step->kind) {
    case DECODER_BYTE_LEVEL:
        if (!hold_byte_level(&state->held, piece))
            return TEXT_NO_MEMORY(error);
        return release_bytes(self, index, false, error);
    case DECODER_BYTE_FALLBACK:
        return push_byte_fallback(self, index, piece, error);
    case DECODER_STRIP:
        return push(self, index + 1, strip(step, state, piece), error);
    case DECODER_WORDPIECE:
        marked_clear(&state->out);
        if (!join_wordpiece(step, state, piece))
            return TEXT_NO_MEMORY(error);
        state->begun = true;
        return push(self, index + 1, marked_all(&state->out), error);
    case DECODER_SUFFIX: /* the last token's suffix gives no space, so each waits for the next */
        if (state->held.bytes.count)
            FERRY_TRY(push_replaced(self, index, marked_all(&state->held), false, error));
        marked_clear(&state->held);
        return marked_append_view(&state->held, piece) ? FERRY_OK : TEXT_NO_MEMORY(error);
    default:
        state->begun = true;
        return push_replaced(self, index, piece, first && step->option, error);
    }
}

ferry_status detokenizer_create(const tokenizer *source, unsigned flags, detokenizer **created,
                                ferry_error *error) {
    detokenizer *self = *created = calloc(1, sizeof *self);
    if (!self)
        return TEXT_NO_MEMORY(error);
    self->source = source;
    self->flags = flags;
    self->begun = flags & DECODE_CONTINUES;
    self->limit = growth_limit(source->vocabulary.longest);
    for (size_t i = 0; self->begun && i < MAX_STEPS; i++)
        self->steps[i] = (step_state){.begun = true, .stripped = SIZE_MAX};
    return FERRY_OK;
}

/* SentencePiece drops the space that it put first, or each until some text has come. */
static marked_view without_first_space(detokenizer *self, marked_view name) {
    const first_spaces rule = self->source->first_spaces;
    if (self->begun || rule == FIRST_SPACES_KEPT)
        return name;
    if (starts_with(name, METASPACE, 3))
        name = marked_part(name, 3, name.count);
    self->begun = name.count || rule == FIRST_SPACE_DROPPED;
    return name;
}

ferry_status detokenizer_add(detokenizer *self, int32_t token, byte_list *text,
                             ferry_error *error) {
    const tokenizer *source = self->source;
    size_t bytes;
    const char *name = tokenizer_name(source, token, &bytes);
    if (!name)
        return FERRY_OK;
    self->text = text;
    const unsigned flags = source->vocabulary.entries.data[token].flags;
    for (size_t i = 0; (flags & TOKEN_RESPELLED) && i < source->added_normalized.tokens.count;
         i++) {
        const added_token *added = &source->added_normalized.tokens.data[i];
        if (added->token == token) {
            name = added->text;
            bytes = added->bytes;
        }
    }
    if ((flags & TOKEN_SPECIAL) && !(self->flags & DECODE_CONTROLS))
        return source->pieces ? release_bytes(self, 1, true, error) : FERRY_OK;
    if (source->pieces && token == source->model.unknown) {
        name = source->unknown_text;
        bytes = strlen(name);
    }
    marked_clear(&self->name);
    if (!marked_append(&self->name, name, bytes, 0))
        return TEXT_NO_MEMORY(error);
    return push(self, 0, without_first_space(self, marked_all(&self->name)), error);
}

ferry_status detokenizer_finish(detokenizer *self, byte_list *text, ferry_error *error) {
    self->text = text;
    for (size_t i = 0; i < self->source->decoder.count; i++) {
        marked_text *held = &self->steps[i].held;
        if (!held->bytes.count)
            continue;
        FERRY_TRY(self->source->decoder.steps[i].kind == DECODER_SUFFIX
                      ? push_replaced(self, i, marked_all(held), true, error)
                      : release_bytes(self, i, true, error));
        marked_clear(held);
    }
    return byte_list_append(text, "", 0) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

void detokenizer_destroy(detokenizer *self) {
    if (!self)
        return;
    for (size_t i = 0; i < MAX_STEPS; i++) {
        marked_release(&self->steps[i].held);
        marked_release(&self->steps[i].out);
    }
    marked_release(&self->name);
    matcher_release(&self->memory);
    free(self);
}

ferry_status tokenizer_decode(const tokenizer *self, const int32_t *tokens, size_t count,
                              unsigned flags, byte_list *text, ferry_error *error) {
    detokenizer *stream;
    ferry_status status = detokenizer_create(self, flags, &stream, error);
    for (size_t i = 0; status == FERRY_OK && i < count; i++)
        status = detokenizer_add(stream, tokens[i], text, error);
    if (status == FERRY_OK)
        status = detokenizer_finish(stream, text, error);
    detokenizer_destroy(stream);
    return status;
}
