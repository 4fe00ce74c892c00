/* A bundle's separate model that turns a token into its embedding. */
#ifndef FERRY_TEXT_DECODER_EMBEDDER_H
#define FERRY_TEXT_DECODER_EMBEDDER_H

#include "decoder/session_options.h"

/* Starts as {0}. */
typedef struct embedder {
    ferry_model *model;
    ferry_session *session;
    int32_t token; /* its input */
    size_t bytes;  /* of its output */
} embedder;

/* Does nothing if it is open. Its output must be like `wanted`, the decoder's input for a token. */
ferry_status embedder_open(embedder *self, const ferry_model *bundle, const char *section,
                           const ferry_tensor *wanted, const session_options *options,
                           ferry_error *error);
ferry_status embedder_run(embedder *self, const int32_t *tokens, int32_t count, void *embeddings,
                          ferry_error *error);
void embedder_close(embedder *self);

#endif
