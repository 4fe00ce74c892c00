/* libsentencepiece, for C. Nothing here throws or prints. */
#ifndef FERRY_TEXT_TOKENIZER_SENTENCEPIECE_H
#define FERRY_TEXT_TOKENIZER_SENTENCEPIECE_H

#include "ferry/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct piece_model piece_model;

typedef enum first_spaces {
    FIRST_SPACES_KEPT,
    FIRST_SPACE_DROPPED,
    FIRST_SPACES_DROPPED
} first_spaces;

typedef struct piece_summary {
    int32_t count, start, unknown;
    first_spaces first_spaces; /* in decoding */
    const char *unknown_text;  /* lasts as long as the model */
} piece_summary;

ferry_status piece_model_create(const char *data, size_t bytes, piece_model **created,
                                piece_summary *summary, ferry_error *error);
void piece_model_destroy(piece_model *self);
const char *piece_model_name(const piece_model *self, int32_t token, size_t *bytes, bool *control);

/* Calls `take` with each token, and the bytes of the text that it came from. */
typedef ferry_status piece_taker(void *user, int32_t token, size_t start, size_t end,
                                 ferry_error *error);
ferry_status piece_model_encode(const piece_model *self, const char *text, size_t bytes,
                                piece_taker *take, void *user, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
