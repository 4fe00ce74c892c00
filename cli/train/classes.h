/* Which number each class has, and what it is called. */
#ifndef FERRY_CLI_TRAIN_CLASSES_H
#define FERRY_CLI_TRAIN_CLASSES_H

#include "train/trainer.h"

/* Fills `class_names` from --labels, or else from `attached`, the model's labels or NULL. */
ferry_status classes_choose(trainer *t, const char *attached, ferry_error *error);
/* Gives pictures the numbers that their folders' names have in `class_names`. If there are none
 * yet, the folders' names become them. */
ferry_status classes_number(trainer *t, source *pictures, ferry_error *error);
/* Tells the session, for its exports and checkpoints. */
ferry_status classes_record(const trainer *t, ferry_error *error);

#endif
