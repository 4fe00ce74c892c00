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

/* How a sample of an input or a target lies: planes of rows of pixels. */
typedef struct fit_picture {
    size_t planes, pixel_bytes; /* 0 if it is no picture */
} fit_picture;

typedef struct fit_point {
    double epoch, number;
} fit_point;

typedef LIST(fit_point) fit_curve;
typedef enum fit_measure {
    CURVE_STEP_LOSS,
    CURVE_LOSS,
    CURVE_VALIDATION_LOSS,
    CURVE_ACCURACY,
    CURVE_COUNT
} fit_measure;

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
    size_t feature_bytes;  /* of a sample */
    fit_picture *pictures; /* like `buffers`; NULL without flips and crops */
    int32_t height, width;
    uint8_t *spare_picture;
    bool *is_balanced; /* by output: the run has given it class weights */
    fit_curve curves[CURVE_COUNT];
} fit_run;

static inline ferry_status fit_tell(fit_run *run, ferry_fit_stage stage) {
    run->report.stage = stage;
    if (!run->given.report)
        return FERRY_OK;
    /* The message for a callback that writes none. */
    error_write(run->error, FERRY_CANCELLED, "stopped by the app");
    return run->given.report(run->given.user, &run->report, run->error);
}

static inline int32_t fit_column_count(const fit_run *run) {
    return run->session->graph->input_count + run->session->graph->output_count;
}

/* ---- samples.c ---- */
/* The inputs come first, and then the targets. */
const ferry_column *fit_column(const fit_run *run, const fit_data *data, int32_t index);
/* Fills `buffers`. */
ferry_status fit_read_batch(fit_run *run, const fit_data *data, const uint32_t *samples,
                            size_t count, bool with_inputs);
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
typedef struct fit_tally {
    size_t answers, right;
    value *classes; /* a ferry_class_score for each; or NULL */
} fit_tally;

/* Scores output `index` of `answerer` against the targets of the batch that is loaded. */
void fit_count_right(const fit_run *run, const fit_selection *set, const ferry_session *answerer,
                     int32_t index, size_t samples, fit_tally *counts);
/* Whether the validation's targets of that output give an accuracy. */
bool fit_has_classes(const fit_run *run, int32_t index);
/* NaN without answers. */
double fit_accuracy(fit_tally counts);
/* Fills the report's scores. fit_validate() also tells the app. */
ferry_status fit_score(fit_run *run);
ferry_status fit_validate(fit_run *run);

/* ---- augment.c ---- */
ferry_status fit_find_pictures(fit_run *run);
/* Flips and crops the batch that is loaded, in place. */
void fit_augment(const fit_run *run, const uint32_t *samples, size_t count);

/* ---- balance.c ---- */
ferry_status fit_balance_classes(fit_run *run);
/* For a step of several batches, up to place `end`. Undo it with an `end` of 0. */
ferry_status fit_balance_batches(fit_run *run, const fit_selection *order, size_t end);
void fit_unbalance_classes(fit_run *run);

/* ---- best_epoch.c ---- */
static inline bool fit_watches(const fit_run *run) {
    return run->given.patience || run->given.restores_best;
}

/* Takes up what an earlier run found, if this one goes on from it. */
ferry_status fit_begin_watch(fit_run *run);
/* Compares the epoch that has just been validated with the best. */
ferry_status fit_judge_epoch(fit_run *run);
ferry_status fit_end_watch(fit_run *run);

/* ---- plot.c ---- */
ferry_status fit_plot_point(fit_run *run, fit_measure measure, double number);
ferry_status fit_write_plot(fit_run *run, ferry_error *error);

/* ---- calibrate.c ---- */
ferry_status fit_calibrate(fit_run *run);

/* ---- feature_cache.c ---- */
ferry_status fit_cache_features(fit_run *run);
void fit_release_features(fit_data *data);

#endif
