/* The signals that stop training. */
#ifndef FERRY_CLI_TRAIN_INTERRUPTS_H
#define FERRY_CLI_TRAIN_INTERRUPTS_H

#include "ferry/ferry.h"

/* From now on SIGINT, SIGTERM and SIGHUP cancel this session's work. NULL ends that. */
void catch_interrupts(ferry_session *session);

#endif
