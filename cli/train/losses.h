/* The options that say how each output is scored. */
#ifndef FERRY_CLI_TRAIN_LOSSES_H
#define FERRY_CLI_TRAIN_LOSSES_H

#include "ferry/train.h"
#include "settings.h"

/* The one that a session is made with, and that outputs without their own get; 0 without --loss. */
ferry_status losses_choose_main(const settings *given, ferry_loss *loss, ferry_error *error);
ferry_status losses_apply(const settings *given, ferry_session *session, ferry_error *error);
bool losses_are_balanced(const settings *given);

#endif
