/* Training a language model, which needs the text library. */
#ifndef FERRY_CLI_TRAIN_LANGUAGE_H
#define FERRY_CLI_TRAIN_LANGUAGE_H

#include "train/trainer.h"

static inline bool trains_language(const settings *given) {
    return given->texts.count || given->validation_texts.count || given->length;
}

/* Makes the session, and describes the data. Without --text, that is one batch of random tokens. */
ferry_status language_open(trainer *t, ferry_error *error);
void language_close(struct language *self);

#endif
