/* A language model, opened as the command line asks. */
#ifndef FERRY_CLI_LANGUAGE_SPEAKER_H
#define FERRY_CLI_LANGUAGE_SPEAKER_H

#include "language/text_library.h"
#include "workload.h"

typedef struct speaker {
    workload work;
    ferry_text *text;
} speaker;

/* For a model that is open. */
ferry_status speaker_create(const settings *given, workload *work, ferry_text **text,
                            ferry_error *error);

/* Call speaker_close() whatever the result. */
ferry_status speaker_open(const settings *given, speaker *self, ferry_error *error);
void speaker_close(speaker *self);

#endif
