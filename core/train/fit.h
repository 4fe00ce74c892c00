/* What the files behind ferry/fit.h share. */
#ifndef FERRY_TRAIN_FIT_H
#define FERRY_TRAIN_FIT_H

#include "ferry/fit.h"
#include "train/training.h"

typedef struct fit_data {
    ferry_dataset given;
    uint8_t *features; /* of every sample, once they are cached */
    size_t mapped_bytes;
} fit_data;

/* Some samples of a data set, in order. */
typedef struct fit_selection {
    fit_data *data;
    size_t count;
    uint32_t *samples;
} fit_selection;

typedef struct fit_run {
    ferry_session *session;
    ferry_fit given;
    ferry_fit_report report;
    ferry_error *error; /* not NULL */
    pool memory;
    fit_data data, validation_data;
    fit_selection training_set, validation_set;
    /* One batch. The inputs' buffers come first, and then the targets'. */
    void **buffers;
    void **unfilled; /* those of them that the data set is to read, and otherwise NULL */
    uint8_t *features;
    size_t feature_bytes; /* of a sample */
} fit_run;

static inline ferry_status fit_tell(fit_run *run, ferry_fit_stage stage) {
    run->report.stage = stage;
    if (!run->given.report)
        return FERRY_OK;
    /* The message for a callback that writes none. */
    error_write(run->error, FERRY_CANCELLED, "stopped by the app");
    return run->given.report(run->given.user, &run->report, run->error);
}

/* ---- samples.c ---- */
/* Checks the data sets, splits them, and makes room for a batch. */
ferry_status fit_open_data(fit_run *run);
/* Puts the training set in the order of the current epoch. */
void fit_order_epoch(const fit_run *run, uint32_t *order);
/* How many samples the batch that starts at place `first` has. */
size_t fit_batch_length(const fit_run *run, const fit_selection *from, size_t first);
/* Gives the session that batch, with its targets. */
ferry_status fit_load_batch(fit_run *run, const fit_selection *from, size_t first);
/* Where that batch has failed at one sample, names it as its data set numbers it. */
ferry_status fit_name_sample(const fit_run *run, const fit_selection *from, size_t first,
                             ferry_status status);

/* ---- validate.c ---- */
ferry_status fit_validate(fit_run *run);

/* ---- feature_cache.c ---- */
ferry_status fit_cache_features(fit_run *run);
void fit_release_features(fit_data *data);

#endif
