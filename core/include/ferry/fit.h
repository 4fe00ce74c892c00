/* The training loop, since 1.1: epochs, shuffling, schedules, validation and checkpoints. */
#ifndef FERRY_FIT_H
#define FERRY_FIT_H

#include "ferry/train.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The samples of one input, or the targets of one output. */
typedef struct ferry_column {
    const void *data;    /* all of them, one after another; NULL if the data set reads them */
    size_t sample_bytes; /* 0 for an output without a target */
    ferry_type type;     /* of a target, as for ferry_session_set_target() */
    bool is_one_hot;     /* its rows stand for classes, so any loss has an accuracy */
} ferry_column;

typedef struct ferry_dataset {
    size_t size;
    size_t count; /* of samples, below 2^32 */
    /* A column for each of the session's inputs, and for its first outputs or all of them. */
    int32_t input_count, target_count;
    const ferry_column *inputs, *targets;
    /* Needed if a column has no `data`, and called once for each batch. It writes those samples,
     * one after another, to each buffer that is not NULL. A sample must read the same every time,
     * unless the feature cache is off. A failure ends the run. */
    ferry_status (*read)(void *user, const uint32_t *samples, int32_t count, void *const *inputs,
                         void *const *targets, ferry_error *error);
    void *user;
    const char *name; /* for messages; may be NULL */
} ferry_dataset;

#define FERRY_DATASET(...) ((ferry_dataset){.size = sizeof(ferry_dataset), __VA_ARGS__})

typedef enum ferry_schedule {
    FERRY_SCHEDULE_CONSTANT = 1,
    FERRY_SCHEDULE_COSINE = 2, /* from the session's learning rate to zero, over all the epochs */
} ferry_schedule;

/* Over several epochs, the frozen start of the model runs once for each sample. Its results wait in
 * a temporary file in TMPDIR or /tmp, if they fit 2 GiB and there is room. */
typedef enum ferry_feature_cache {
    FERRY_FEATURES_ANYWHERE, /* in memory instead, up to 64 MiB and without a memory limit */
    FERRY_FEATURES_IN_FILE,
    FERRY_FEATURES_NOT_CACHED,
} ferry_feature_cache;

/* What picks the best epoch. */
typedef enum ferry_monitor {
    FERRY_MONITOR_LOSS = 1,     /* the lowest validation loss */
    FERRY_MONITOR_ACCURACY = 2, /* the highest validation accuracy */
} ferry_monitor;

typedef enum ferry_flip {
    FERRY_FLIP_HORIZONTAL = 1,
    FERRY_FLIP_VERTICAL = 2,
    FERRY_FLIP_BOTH = 3,
} ferry_flip;

/* More may be added, so ignore those that you do not know. */
typedef enum ferry_fit_stage {
    FERRY_FIT_START,      /* all is checked, and no sample has been read */
    FERRY_FIT_FEATURES,   /* caching those of one data set, with `done` from 0 to 1 for each */
    FERRY_FIT_STEP,       /* the last of an epoch leaves `progress.sample` at 0 */
    FERRY_FIT_VALIDATION, /* after an epoch's steps, or alone if no epoch is left */
    FERRY_FIT_EPOCH,      /* after its validation, and before its checkpoint */
    FERRY_FIT_CHECKPOINT,
    /* The last, for a model with quantised layers that trained: an export can quantise them again.
     * It also follows a `report` that stops the run early. */
    FERRY_FIT_CALIBRATION,
    /* Before that, in a run with `patience` or `restores_best`. The scores are those of the weights
     * that the session is left with. */
    FERRY_FIT_BEST,
} ferry_fit_stage;

/* Each is NaN where the targets do not give it. */
typedef struct ferry_scores {
    double accuracy, mean_squared_error;
} ferry_scores;

typedef struct ferry_fit_report {
    size_t size;
    ferry_fit_stage stage;
    int32_t batch;           /* the largest */
    ferry_progress progress; /* for a checkpoint; `samples` counts those that train */
    uint64_t epochs;         /* in all */
    double done;             /* the share of them, from 0 to 1 */
    double step_loss;        /* of the last step's batches, before its update */
    double loss, seconds;    /* of this epoch so far, or of its part since resuming */
    /* Of the last validation; NaN without one. The accuracy needs classes, or yes and no. */
    double validation_loss, validation_accuracy;
    /* After calibration, and otherwise 0: the model as it trained and as it is exported, on the
     * validation set or else on the training samples that gave the ranges. */
    uint64_t compared_samples;
    ferry_scores as_float, as_quantized;
    uint64_t best_epoch; /* from 1, with `patience` or `restores_best`; otherwise 0 */
    bool stopped_early;  /* the patience has run out */
} ferry_fit_report;

/* For `epochs`: trains nothing, and only validates. */
#define FERRY_NO_EPOCHS (-1)

/* Start from FERRY_FIT(). Only `data` is required. */
typedef struct ferry_fit {
    size_t size;
    const ferry_dataset *data;
    const ferry_dataset *validation; /* scored after each epoch */
    float validation_split;          /* or this share of `data`, as ferry_split_samples() picks */
    int32_t batch;                   /* by default the ferry_training's, or else 32 */
    /* In all, with those resumed. By default 1, or enough for 1000 steps if a new head trains
     * alone. */
    int32_t epochs;
    ferry_schedule schedule; /* by default constant */
    uint64_t seed;           /* of the shuffle */
    bool in_order;           /* no shuffle */
    ferry_feature_cache feature_cache;

    /* Saved after each epoch, and every `checkpoint_every` steps if that is not 0. A file that
     * holds more steps than the session has done is refused. */
    const char *checkpoint;
    int32_t checkpoint_every;
    /* Where to go on: from ferry_session_load_checkpoint(), or from the result of a run that was
     * stopped. Its order of the samples wins over `seed` and `in_order`. */
    const ferry_progress *resume;

    /* Called as each stage is done. It may run, save or export the session. Any status but FERRY_OK
     * ends the run at once, and is returned; use FERRY_CANCELLED to stop early. */
    ferry_status (*report)(void *user, const ferry_fit_report *report, ferry_error *error);
    void *user;

    /* Validation gives no accuracy. It then needs no outputs, so large logits are never whole.
     * A language model always has this, and no feature cache. */
    bool loss_only;
    bool skips_calibration; /* for a run that no quantised export follows */

    /* Batches in a step, by default 1. They count as one large batch, but take the memory of one.
     */
    int32_t accumulation;
    /* The learning rate rises from 0 over so many steps, and the schedule covers the rest. */
    int32_t warmup_steps;
    /* Gives each cross entropy the class weights samples / (classes * samples of the class), for
     * this run, over the classes that the training data has. */
    bool balances_classes;

    /* These need validation. The run ends after `patience` epochs, unless that is 0, of which none
     * was better than the best by more than `min_delta`. */
    int32_t patience;
    float min_delta;
    ferry_monitor monitor; /* by default the loss */
    /* The session is left with the best epoch's weights, also if `report` stops the run. A
     * checkpoint that is saved with the run's progress still goes on from the last. */
    bool restores_best;

    /* These change each training picture anew in each epoch, as `seed` decides, and with it a
     * target of the same height and width. Features of the training data are then not cached. */
    ferry_flip flip;      /* each way with a chance of a half */
    int32_t crop_padding; /* mirrors so many pixels at each edge, and crops to the old size */

    /* An SVG file of this call's losses and accuracies, written when it ends, however it does. */
    const char *plot;
} ferry_fit;

#define FERRY_FIT(...) ((ferry_fit){.size = sizeof(ferry_fit), __VA_ARGS__})

/* Trains until the epochs are done. ferry_session_cancel() ends it, also between two steps. A
 * sample that fails is named by its place in its data set.
 *
 * `result` may be NULL, and otherwise has its `size` set. After a failure too, it says where the
 * run stands, and `stage` is the one that failed; to keep that work, save a checkpoint with its
 * `progress`. The session gets its batch size and learning rate back, but its inputs and targets
 * must be set again. */
FERRY_API ferry_status ferry_session_fit(ferry_session *session, const ferry_fit *fit,
                                         ferry_fit_report *result, ferry_error *error);

typedef struct ferry_class_score {
    uint64_t count, right; /* of the targets that have the class */
} ferry_class_score;

/* From the last validation, for each class of output `index`: no and yes for one unit of bce, and
 * each unit for several. Valid until the next fit. NULL, and a count of 0, without an accuracy. */
FERRY_API const ferry_class_score *ferry_session_class_scores(const ferry_session *session,
                                                              int32_t index, int32_t *count);

/* Lists the samples from 0 to below `count`: first those that train, whose number it returns, and
 * then those that `share` holds back, at least one unless it is 0. Each part ascends. The choice
 * depends on nothing else, so runs with different seeds can be compared. */
FERRY_API size_t ferry_split_samples(size_t count, float share, uint32_t *samples);

#ifdef __cplusplus
}
#endif

#endif
