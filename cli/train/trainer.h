/* A training session with its data. */
#ifndef FERRY_CLI_TRAIN_TRAINER_H
#define FERRY_CLI_TRAIN_TRAINER_H

#include "ferry/fit.h"
#include "train/source.h"
#include "workload.h"

typedef struct dataset {
    size_t count;
    source *inputs, *targets; /* one for each of the session's inputs, and outputs */
    int32_t input_count, output_count;
    ferry_column *columns;
    ferry_dataset described; /* as the library reads it */
} dataset;

typedef struct trainer {
    const settings *given;
    ferry_training training;
    workload work;
    int32_t output_count;
    int32_t batch;     /* of a trial */
    void **targets;    /* by output: of a trial too */
    scaling *scalings; /* by input */
    labels class_names;
    bool follows_model;     /* the names are those attached to it */
    bool has_named_targets; /* a CSV file's column has given or used them */
    int32_t named_output;   /* whose targets those are */
    labels input_columns;   /* of the training data's CSV file, if it has a header */
    ferry_progress resumed; /* from --resume */
    dataset data, validation_data;
    uint32_t *training_samples; /* those that --val-split leaves */
    size_t training_count;
    struct language *language; /* for a language model; or NULL */
    int32_t length;            /* of its samples, in tokens */
} trainer;

/* Call trainer_close() whatever the result. */
ferry_status trainer_open(const settings *given, trainer *made, ferry_error *error);
/* Gets a session ready to be planned or timed: for inference, or with --train for training. It has
 * the first batch of the files that are given, and random values for the rest. */
ferry_status trainer_open_for_trial(const settings *given, trainer *made, ferry_error *error);
void trainer_close(trainer *t);

static inline bool trainer_validates(const trainer *t) {
    return t->given->validation_split > 0 || t->validation_data.count;
}

/* Opens and checks the files of -i and --target, or of --val-input and --val-target. */
ferry_status dataset_open(trainer *t, dataset *made, bool is_validation, ferry_error *error);
void dataset_close(dataset *data);
/* Fills `training_samples`. */
ferry_status select_samples(trainer *t, ferry_error *error);

#endif
