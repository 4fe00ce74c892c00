/* The passes over the data that change no weight, and the signal that stops any pass. */
#ifndef FERRY_CLI_TRAIN_PASSES_H
#define FERRY_CLI_TRAIN_PASSES_H

#include "train/trainer.h"

/* From now on SIGINT, SIGTERM and SIGHUP cancel this session's work. NULL ends that. */
void catch_interrupts(ferry_session *session);
/* FERRY_CANCELLED once such a signal has come. */
ferry_status check_interrupt(ferry_error *error);

/* How many samples the batch that starts at place `first` has. */
size_t batch_length(const trainer *t, const selection *from, size_t first);

/* Where a batch from place `first` has failed at one sample, names that as the data numbers it. */
ferry_status name_failed_sample(const trainer *t, const selection *from, size_t first,
                                ferry_status status, ferry_error *error);

typedef struct validation {
    double loss;
    double accuracy; /* NaN unless the targets are classes */
} validation;

ferry_status validate(trainer *t, validation *result, ferry_error *error);

/* Runs the frozen start of the model once over all the data, if it has one and its results fit a
 * temporary file. Later batches start from those results. */
ferry_status cache_features(trainer *t, ferry_error *error);

#endif
