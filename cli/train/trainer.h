/* A training session with its data, from which it loads batches. */
#ifndef FERRY_CLI_TRAIN_TRAINER_H
#define FERRY_CLI_TRAIN_TRAINER_H

#include "train/source.h"
#include "workload.h"

typedef struct dataset {
    size_t count;
    source *inputs, *targets; /* one for each of the session's inputs, and outputs */
    mapped_file features;     /* of every sample, once they are cached */
} dataset;

/* Some samples of a dataset, in order. */
typedef struct selection {
    dataset *data;
    size_t count;
    uint32_t *samples;
} selection;

typedef struct trainer {
    const settings *given;
    ferry_training training;
    workload work;
    int32_t output_count;
    int32_t batch;     /* the session's, now */
    int32_t max_batch; /* what the buffers have room for */
    void **targets;    /* by output */
    void *features;
    scaling *scalings; /* by input */
    labels class_names;
    bool follows_model;     /* the names are those attached to it */
    ferry_progress resumed; /* from --resume */
    dataset data, validation_data;
    selection training_set, validation_set;
} trainer;

/* Call trainer_close() whatever the result. */
ferry_status trainer_open(const settings *given, trainer *made, ferry_error *error);
/* Gets a session ready to be planned or timed: for inference, or with --train for training. It has
 * the first batch of the files that are given, and random values for the rest. */
ferry_status trainer_open_for_trial(const settings *given, trainer *made, ferry_error *error);
void trainer_close(trainer *t);

/* Gives the session `count` samples, from place `first` of `from`, with their targets. */
ferry_status trainer_load_batch(trainer *t, const selection *from, size_t first, size_t count,
                                ferry_error *error);

/* Opens and checks the files of -i and --target, or of --val-input and --val-target. */
ferry_status dataset_open(trainer *t, dataset *made, bool is_validation, ferry_error *error);
void dataset_close(const trainer *t, dataset *data);

/* Fills `training_set` and `validation_set`. Which samples --val-split takes depends only on their
 * number, so that runs with different seeds can be compared. */
ferry_status select_samples(trainer *t, ferry_error *error);
/* The caller frees `samples`. */
selection select_all(dataset *data);
void shuffle_samples(uint32_t *samples, size_t count, uint64_t seed);

#endif
