/* Training a language model's adapters on text and chats. This is libferry_text too.
 *
 *     ferry_corpus_create(text, &corpus, &error);
 *     ferry_corpus_add_file(corpus, "chats.jsonl", &error);
 *     ferry_text_create_trainer(text, &FERRY_TRAINING(.lora_rank = 8), ferry_corpus_length(corpus,
 * 0), &session, &error); ferry_corpus_cut(corpus, session, &data, &error);
 *     ferry_session_fit(session, &FERRY_FIT(.data = data, .epochs = 3), NULL, &error);
 *     ferry_session_export(session, "trained.litertlm", &error);
 */
#ifndef FERRY_CORPUS_H
#define FERRY_CORPUS_H

#include "ferry/fit.h"
#include "ferry/text.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The target of a token that counts for nothing. */
#define FERRY_NO_TOKEN (-100)

/* Makes an ordinary training session for sequences of `length` tokens, which may be more than the
 * model's cache holds. Its inputs are [batch, length]: the tokens, or their embeddings, and their
 * positions from 0. Its target is the int32 token that follows each. Exports are of the model that
 * `text` was made from. The session has the options of `text`, and may outlive it.
 *
 * `training` needs a `lora_rank`. Its loss is cce, and its defaults are AdamW, a batch of 1, and 96
 * MiB of `activation_bytes`. */
FERRY_API ferry_status ferry_text_create_trainer(ferry_text *text, const ferry_training *training,
                                                 int32_t length, ferry_session **session,
                                                 ferry_error *error);

/* Documents as tokens. It uses `text`, which must outlive it, and so belongs to the same thread. */
typedef struct ferry_corpus ferry_corpus;

FERRY_API ferry_status ferry_corpus_create(ferry_text *text, ferry_corpus **corpus,
                                           ferry_error *error);
FERRY_API void ferry_corpus_destroy(ferry_corpus *corpus);

/* Each of these adds a document, or after a failure nothing. With `learned`, a byte for each token,
 * only those that have a 1 are learned, as in a chat. */
FERRY_API ferry_status ferry_corpus_add_tokens(ferry_corpus *corpus, ferry_tokens tokens,
                                               const uint8_t *learned, ferry_error *error);
/* The model's start token comes first, and the names of control tokens stay text. */
FERRY_API ferry_status ferry_corpus_add_text(ferry_corpus *corpus, const char *utf8, size_t bytes,
                                             ferry_error *error);
/* Laid out by the model's template. Only the assistant's turns are learned, and it needs one. */
FERRY_API ferry_status ferry_corpus_add_chat(ferry_corpus *corpus, const ferry_message *messages,
                                             int32_t count, ferry_error *error);
/* UTF-8 of up to 1 GiB. Plain text is one document. JSON lines, or one JSON array, have an object
 * for each: {"messages": [{"role": "user", "content": "..."}, ...]} or {"text": "..."}. */
FERRY_API ferry_status ferry_corpus_add_file(ferry_corpus *corpus, const char *path,
                                             ferry_error *error);

/* What the longest document needs, up to `most`. For 0, that is 256 for text and 2048 for chats. */
FERRY_API int32_t ferry_corpus_length(const ferry_corpus *corpus, int32_t most);

/* Cuts the documents into samples for a session from ferry_text_create_trainer(). A short one is
 * padded. A long one goes on in further samples, each after the start token, so every token is a
 * target once. The data set lasts until the corpus is changed, cut again or destroyed. */
FERRY_API ferry_status ferry_corpus_cut(ferry_corpus *corpus, const ferry_session *session,
                                        const ferry_dataset **data, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
