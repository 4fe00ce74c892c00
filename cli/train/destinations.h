/* The files that training writes. */
#ifndef FERRY_CLI_TRAIN_DESTINATIONS_H
#define FERRY_CLI_TRAIN_DESTINATIONS_H

#include "train/trainer.h"

/* Each can be written, and none holds training that this run would throw away. */
ferry_status check_destinations(const trainer *t, ferry_error *error);

/* Keeps the lines of the first `steps` steps, so that a resumed run's log is an unbroken one's. */
ferry_status open_log(const settings *given, uint64_t steps, FILE **log, ferry_error *error);

/* Whether to write there. --epochs 0 trains nothing, so it replaces nothing. */
bool may_write(const settings *given, const char *path);
ferry_status export_results(const trainer *t, ferry_error *error);

/* Saves the state after `cause` has stopped training, and adds to its message where that went.
 * Failing --checkpoint it goes to a new file beside the export, or in the working folder. */
void rescue_checkpoint(const trainer *t, const ferry_progress *place, ferry_error *cause);

#endif
