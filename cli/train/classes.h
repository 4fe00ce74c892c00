/* Which number each class has, and what it is called. */
#ifndef FERRY_CLI_TRAIN_CLASSES_H
#define FERRY_CLI_TRAIN_CLASSES_H

#include "train/trainer.h"

/* Fills `class_names` from --labels, or else from `attached`, the model's labels or NULL. */
ferry_status classes_choose(trainer *t, const char *attached, ferry_error *error);
/* Turns `classes`, which are places in `found`, into the numbers that those names have in
 * `class_names`. If there are none yet, they become `found`. */
ferry_status classes_number(trainer *t, const labels *found, int32_t *classes, size_t count,
                            ferry_error *error);
/* Tells the session, for its exports and checkpoints. */
ferry_status classes_record(const trainer *t, ferry_error *error);

#endif
