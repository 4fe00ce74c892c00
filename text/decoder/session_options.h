/* The app's options, kept for sessions that are made later, all in one context. */
#ifndef FERRY_TEXT_DECODER_SESSION_OPTIONS_H
#define FERRY_TEXT_DECODER_SESSION_OPTIONS_H

#include "basics/lists.h"
#include "ferry/train.h"

/* Starts as {0}. */
typedef struct session_options {
    ferry_options options;
    ferry_context *context; /* the app's, or one of its own */
    LIST_OF(void *) copies; /* what `options` point to */
} session_options;

ferry_status session_options_keep(session_options *self, const ferry_options *given,
                                  ferry_error *error);
/* Refuses a pin for any graph but these. The list ends with NULL. */
ferry_status session_options_check_pins(const session_options *self, const char *const *names,
                                        ferry_error *error);
/* Makes a session for a signature, which may be NULL. `name` is what pins call it by. A trace, a
 * placement file and pins by bare index are of one graph: that for which `is_main` is set. */
ferry_status session_options_open(const session_options *self, const ferry_model *model,
                                  const char *signature, const char *name, bool is_main,
                                  ferry_session **session, ferry_error *error);
/* The same for the main graph, to train it. */
ferry_status session_options_train(const session_options *self, const ferry_model *model,
                                   const char *signature, const ferry_training *training,
                                   ferry_session **session, ferry_error *error);
void session_options_release(session_options *self);

#endif
