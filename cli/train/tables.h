/* CSV files as the samples of inputs, and as targets. */
#ifndef FERRY_CLI_TRAIN_TABLES_H
#define FERRY_CLI_TRAIN_TABLES_H

#include "train/trainer.h"

/* By its name: .csv or .tsv. */
bool is_table(const char *path);
/* Gives `cells` to the source of input `index`, whose `path` is a table. Without files of targets,
 * the first table also gives them those of --target-column. A column of names gives only the
 * `count`, and int32 classes that follow `class_names`. */
ferry_status table_read_input(trainer *t, dataset *data, int32_t index, ferry_error *error);
/* The same for a table that is a target's own file. */
ferry_status table_read_target(trainer *t, dataset *data, int32_t index, ferry_error *error);

#endif
