/* The accuracy for each class, from a session's last validation. */
#ifndef FERRY_CLI_TRAIN_SCORES_H
#define FERRY_CLI_TRAIN_SCORES_H

#include "text/json.h"
#include "train/trainer.h"

/* Of many classes, only the worst. */
void print_class_scores(const trainer *t);
/* A list for each output, with null for a class without samples; or NULL if none has classes. */
json_t *class_scores_as_json(const trainer *t);

#endif
