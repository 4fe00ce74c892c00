/* A tokenizer around a SentencePiece model. */
#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/parts.h"

#include <string.h>

#if FERRY_HAS_SENTENCEPIECE

#include "basics/message.h"
#include "tokenizer/charmap.h"

/* The fields of a SentencePiece model that Ferry checks before the library sees them. */
#define PIECE_NORMALIZER_FIELDS(F, m) F(m, ONE, charmap, 2, BYTES)
#define PIECE_MODEL_FIELDS(F, m)                                                                   \
    F(m, PART, normalizer, 3, stored_piece_normalizer)                                             \
    F(m, PART, denormalizer, 5, stored_piece_normalizer)
DECLARE_MESSAGE(stored_piece_normalizer, PIECE_NORMALIZER_FIELDS)
DEFINE_MESSAGE(stored_piece_normalizer, PIECE_NORMALIZER_FIELDS)
DECLARE_MESSAGE(stored_piece_model, PIECE_MODEL_FIELDS)
DEFINE_MESSAGE(stored_piece_model, PIECE_MODEL_FIELDS)

static ferry_status check_tables(const char *data, size_t bytes, ferry_error *error) {
    stored_piece_model *model = MESSAGE_READ(stored_piece_model, data, bytes);
    if (!model)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the SentencePiece model is corrupt");
    const ProtobufCBinaryData *table = model->normalizer ? &model->normalizer->charmap : NULL;
    ferry_status status = FERRY_OK;
    if (model->denormalizer && model->denormalizer->charmap.len)
        status = TEXT_FAIL(error, FERRY_UNSUPPORTED,
                           "the SentencePiece model's denormalization rules are not supported");
    else if (table && table->len)
        status = charmap_check(&(byte_list){(char *)table->data, table->len}, error);
    message_release(model);
    return status;
}

static ferry_status read_piece(tokenizer *self, int32_t token, ferry_error *error) {
    size_t bytes;
    bool control;
    const char *name = piece_model_name(self->pieces, token, &bytes, &control);
    /* The library does not say which pieces are user-defined, but no other looks like a marker. */
    const bool marker =
        token != self->model.unknown && name_is_marker(name, bytes) && strncmp(name, "<0x", 3) != 0;
    const unsigned flags = control ? TOKEN_SPECIAL : TOKEN_IN_MODEL | (marker ? TOKEN_ADDED : 0);
    FERRY_TRY(vocabulary_add(&self->vocabulary, token, name, bytes, flags, error));
    if (!control)
        return FERRY_OK;
    return added_set_add(&self->added, name, (added_token){.bytes = bytes, .token = token}, error);
}

ferry_status tokenizer_read_pieces(tokenizer *self, const char *data, size_t bytes,
                                   ferry_error *error) {
    piece_summary summary;
    FERRY_TRY(check_tables(data, bytes, error));
    FERRY_TRY(piece_model_create(data, bytes, &self->pieces, &summary, error));
    self->start_token = summary.start;
    self->first_spaces = summary.first_spaces;
    self->unknown_text = summary.unknown_text;
    if (utf8_valid_bytes(self->unknown_text, strlen(self->unknown_text)) !=
        strlen(self->unknown_text))
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the text of the unknown token is not UTF-8");
    self->model.unknown = summary.unknown;
    self->model.byte_fallback = true;
    for (int32_t token = 0; token < summary.count; token++)
        FERRY_TRY(read_piece(self, token, error));
    added_set_sort(&self->added);
    if (!vocabulary_index(&self->vocabulary))
        return TEXT_NO_MEMORY(error);
    return decoder_for_pieces(&self->decoder, error);
}

void pieces_release(tokenizer *self) {
    piece_model_destroy(self->pieces);
}

typedef struct piece_text {
    word_encoder *words;
    marked_view text;
} piece_text;

/* The library finds user-defined pieces wherever they stand, so one in a message is taken apart. */
static ferry_status spell_out(word_encoder *words, int32_t token, int marks, ferry_error *error) {
    const vocabulary *names = words->vocabulary;
    const char *name = vocabulary_name(names, token);
    const size_t bytes = names->entries.data[token].bytes;
    for (size_t at = 0, length; at < bytes; at += length) {
        int32_t code;
        length = utf8_read(name + at, bytes - at, &code);
        int32_t part = vocabulary_find(names, name + at, length);
        if (part < 0 || (names->entries.data[part].flags & TOKEN_SPECIAL)) {
            part = vocabulary_find_byte(names, name[at]);
            length = part < 0 ? length : 1;
        }
        if (part < 0 || (names->entries.data[part].flags & TOKEN_SPECIAL))
            part = words->model->unknown;
        FERRY_TRY(word_encoder_add(words, part, marks, error));
    }
    return FERRY_OK;
}

static ferry_status take_piece(void *user, int32_t token, size_t start, size_t end,
                               ferry_error *error) {
    const piece_text *self = user;
    /* A piece with no bytes of its own, such as a first byte, belongs to the character there. */
    start = start < self->text.count ? start : self->text.count - 1;
    end = end > start && end <= self->text.count ? end : start + 1;
    const int marks = marks_between(self->text, start, end);
    if (vocabulary_allows(self->words->vocabulary, token, self->text, start, end))
        return word_encoder_add(self->words, token, marks, error);
    return spell_out(self->words, token, marks, error);
}

ferry_status pieces_encode(const tokenizer *self, word_encoder *words, marked_view text,
                           ferry_error *error) {
    return piece_model_encode(self->pieces, text.data, text.count, take_piece,
                              &(piece_text){words, text}, error);
}

#else

static ferry_status refuse(ferry_error *error) {
    return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                     "this build has no SentencePiece; use the model's tokenizer.json, or build "
                     "with libsentencepiece");
}

ferry_status tokenizer_read_pieces(tokenizer *self, const char *data, size_t bytes,
                                   ferry_error *error) {
    (void)self, (void)data, (void)bytes;
    return refuse(error);
}

void pieces_release(tokenizer *self) {
    (void)self;
}

ferry_status pieces_encode(const tokenizer *self, word_encoder *words, marked_view text,
                           ferry_error *error) {
    (void)self, (void)words, (void)text;
    return refuse(error);
}

#endif
