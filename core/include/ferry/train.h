/* Training an ordinary model. A training session is a session: ferry_session_run() gives its
 * predictions with the current weights. It trains its own copy of the weights, and never changes
 * the model. */
#ifndef FERRY_TRAIN_H
#define FERRY_TRAIN_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_training {
    size_t size;
    ferry_loss loss;             /* required */
    ferry_optimizer optimizer;   /* by default SGD */
    float learning_rate;         /* by default 0.01 for SGD and 0.001 for Adam */
    float momentum;              /* SGD */
    float beta1, beta2, epsilon; /* Adam; by default 0.9, 0.999 and 1e-7, or 1e-8 for AdamW */
    int32_t batch;               /* by default the file's */
    /* Terms split by ','. By default "all", or with `classes` only the new head.
     * - "all": filters, biases, embedding tables, PRELU's slopes, and the scale and shift of norms.
     *   Those that must stay frozen are named in a warning to the options' `log`.
     * - "last:N": the filters and biases of the last N convolutions and fully connected operators.
     * - "operators:3,5": those of the operators with these indices.
     * - A shell pattern: constants by name. A norm's epsilon or a mask needs its whole name, and
     *   another scalar is taken only by a pattern that matches no weight.
     * Quantised layers that are picked become float. */
    const char *trainable;
    /* If not 0, the last such operator is replaced by a fresh, linear one with this many outputs.
     * Of the activations behind it, only a softmax for cce or a sigmoid for bce stays. */
    int32_t classes;
    uint64_t seed;  /* for that fresh operator, and for adapters */
    int32_t epochs; /* only as stored in a file, for tools; sessions ignore it */

    /* Since 1.1. With a rank, the weights stay as they are, and low-rank adapters train beside the
     * fully connected layers and convolutions that `trainable` picks: see ferry/adapter.h. */
    double lora_alpha; /* by default twice the rank */
    int32_t lora_rank;
    float weight_decay; /* AdamW; by default 0.01 */

    /* For cce with int32 classes: rows that have this one count for nothing, and the loss is the
     * mean over the batch's others, or 0 without any. */
    bool ignores_label;
    int32_t ignored_label;
    /* A step that would keep more bytes of activations than this computes some of them twice, to
     * come down to it or as near as it can. By default only the options' `memory_limit` does so. */
    uint64_t activation_bytes;
    /* If not 0, the gradients are scaled down to this norm, taken over all the weights at once. */
    float clip_norm;
    /* Like `epochs`: the file sums the loss over a batch, so SGD's rate or Adam's epsilon has been
     * restated for the mean. */
    bool was_sum;
    bool adds_no_biases; /* by default a layer without a bias gets one, which starts at zero */
} ferry_training;

#define FERRY_TRAINING(...) ((ferry_training){.size = sizeof(ferry_training), __VA_ARGS__})

/* The settings stored in a circle file, zero where it has none; NULL if it stores none at all. */
FERRY_API const ferry_training *ferry_model_training(const ferry_model *model);

FERRY_API ferry_status ferry_session_create_for_training(const ferry_model *model,
                                                         const ferry_options *options,
                                                         const ferry_training *training,
                                                         ferry_session **session,
                                                         ferry_error *error);

/* Since 1.1. How one output is scored. What is 0 takes its default. */
typedef struct ferry_output_loss {
    size_t size;
    ferry_loss loss;       /* by default the ferry_training's */
    float weight;          /* in the sum of the outputs' losses; by default 1 */
    float huber_delta;     /* by default 1 */
    float label_smoothing; /* cce and bce: this share of a target is spread over all the classes */
    /* One for each class of cce, or for no and yes of bce. They multiply the terms of the mean, by
     * each target's likeliest class. Evaluation does not use them. */
    const float *class_weights;
    int32_t class_count;
    bool ignores_label; /* as in ferry_training, whose label stays ignored too */
    int32_t ignored_label;
} ferry_output_loss;

#define FERRY_OUTPUT_LOSS(...) ((ferry_output_loss){.size = sizeof(ferry_output_loss), __VA_ARGS__})

/* Copies `loss`. The output's target must then be set again. */
FERRY_API ferry_status ferry_session_set_loss(ferry_session *session, int32_t index,
                                              const ferry_output_loss *loss, ferry_error *error);
/* With its defaults filled in, and valid until it is set again; NULL if there is no such output. */
FERRY_API const ferry_output_loss *ferry_session_loss(const ferry_session *session, int32_t index);

/* Sets the first axis of every input, even where the file has a batch size built in. Inputs and
 * targets must then be set again. The results are those of the samples run one at a time, and an
 * output that lacks a batch axis gains one. */
FERRY_API ferry_status ferry_session_set_batch(ferry_session *session, int32_t batch,
                                               ferry_error *error);
/* What output `index` should be, read in place like an input. The loss covers the outputs that
 * have one.
 * - mse, mae and huber: float32 of the output's shape.
 * - custom: the same, holding the derivative of the app's loss by the output. Such an output adds
 *   nothing to the loss that a step gives.
 * - cce: the same, each row a distribution; or an int32 class for each row.
 * - bce: of the output's shape, 0 and 1 of any type, or probabilities. A step that finds another
 *   value fails with FERRY_BAD_DATA. */
FERRY_API ferry_status ferry_session_set_target(ferry_session *session, int32_t index,
                                                ferry_type type, const void *data, size_t bytes,
                                                ferry_error *error);
/* False if the output comes from a softmax or a sigmoid, and so holds probabilities. A cross
 * entropy scores those from that operator's input, and takes any other output as logits. It refuses
 * an output for which it means nothing: cce one unit or a sigmoid, and bce a softmax. */
FERRY_API bool ferry_session_output_is_logits(const ferry_session *session, int32_t index);
FERRY_API ferry_status ferry_session_set_learning_rate(ferry_session *session, float rate,
                                                       ferry_error *error);

/* Trains on one batch, and gives its loss before the update. It delivers no outputs. A step that
 * is cancelled changes no weight. Nor does one whose loss, gradients or update would not be finite:
 * it fails with FERRY_NOT_FINITE, and names the sample or the operator. */
FERRY_API ferry_status ferry_session_train_step(ferry_session *session, float *loss,
                                                ferry_error *error);
/* Gives one batch's loss and its outputs, and changes nothing. */
FERRY_API ferry_status ferry_session_evaluate(ferry_session *session, float *loss,
                                              ferry_error *error);
/* The place in its batch of the sample that made the last step or run fail; -1 if none is known. */
FERRY_API int32_t ferry_session_failed_sample(const ferry_session *session);

/* Features are what the frozen start of the model hands to the rest. They never change, so they
 * can be computed once for each sample. This is their size for one sample, or 0 if nothing is
 * frozen in front of the weights or the samples cannot be told apart there. */
FERRY_API size_t ferry_session_feature_bytes(const ferry_session *session);
/* Runs the frozen start on the current inputs, and writes the features sample after sample. */
FERRY_API ferry_status ferry_session_compute_features(ferry_session *session, void *features,
                                                      size_t bytes, ferry_error *error);
/* Copies one batch of features. Training steps and evaluations then start from them, until an
 * input is set again or the session runs. */
FERRY_API ferry_status ferry_session_set_features(ferry_session *session, const void *features,
                                                  size_t bytes, ferry_error *error);

/* The weights being trained, all float32. Values are in the file's order, and must be finite. */
FERRY_API int32_t ferry_session_weight_count(const ferry_session *session);
FERRY_API const ferry_tensor *ferry_session_weight(const ferry_session *session, int32_t index);
FERRY_API ferry_status ferry_session_read_weight(ferry_session *session, int32_t index,
                                                 float *values, size_t bytes, ferry_error *error);
FERRY_API ferry_status ferry_session_write_weight(ferry_session *session, int32_t index,
                                                  const float *values, size_t bytes,
                                                  ferry_error *error);

/* ---- A step in its parts, since 1.1. ----
 *
 * The session holds a gradient for each weight, at first zero. Checkpoints do not store them, and
 * ferry_session_train_step() and ferry_session_fit() clear them. */

/* Adds `scale` times the gradients of one batch's loss, and changes no weight. To take the mean of
 * n batches, give each 1 / n. A failure clears the gradients. */
FERRY_API ferry_status ferry_session_compute_gradients(ferry_session *session, float scale,
                                                       float *loss, ferry_error *error);
/* Like the weights, and before any clipping. */
FERRY_API ferry_status ferry_session_read_gradient(ferry_session *session, int32_t index,
                                                   float *values, size_t bytes, ferry_error *error);
FERRY_API ferry_status ferry_session_write_gradient(ferry_session *session, int32_t index,
                                                    const float *values, size_t bytes,
                                                    ferry_error *error);
/* Clips the gradients, takes a step of the optimizer, and clears them. A failure changes no weight,
 * and clears them too. Only weights that affect an output with a target change, or before any
 * target is set, all. */
FERRY_API ferry_status ferry_session_apply_gradients(ferry_session *session, ferry_error *error);
FERRY_API void ferry_session_clear_gradients(ferry_session *session);

/* ---- What the data means. Exports and checkpoints carry it; the session does not act on it. ----
 *
 * Until these are called, the model's own metadata holds, except that a new head has no names. */

/* Names the classes of output `index`: one line of UTF-8 for each of its units. */
FERRY_API ferry_status ferry_session_set_labels(ferry_session *session, int32_t index,
                                                const char *const *names, int32_t count,
                                                ferry_error *error);
/* Says that the app fills input `index` with (pixel - mean) / std, for pixels from 0 to 255.
 * `count` is 1, or the number of channels. MediaPipe opens a model with a float input only if it
 * has this. */
FERRY_API ferry_status ferry_session_set_normalization(ferry_session *session, int32_t index,
                                                       const float *mean, const float *std,
                                                       int32_t count, ferry_error *error);
/* Says which share of its samples the app holds back for validation. Only checkpoints carry it. */
FERRY_API ferry_status ferry_session_set_validation_split(ferry_session *session, float share,
                                                          ferry_error *error);

/* Saves the model with the current weights, as ferry_model_save() does, keeping its signatures,
 * its metadata and the fields that Ferry does not know. The labels and the normalisation go into
 * TFLITE_METADATA. New classes remove the old ones' label files, calibration and thresholds.
 *
 * What the file had quantised is quantised again. Integer activations need ranges, which
 * ferry_session_fit() finds at its end; if the weights have changed since, they are float. */
FERRY_API ferry_status ferry_session_export(ferry_session *session, const char *path,
                                            ferry_error *error);
/* Since 1.1. The same with the trained layers, and all that follows them, in float32. */
FERRY_API ferry_status ferry_session_export_float(ferry_session *session, const char *path,
                                                  ferry_error *error);

/* The caller's place in its data, which a checkpoint stores for it. */
typedef struct ferry_progress {
    uint64_t step;    /* steps done: the session's own count, ignored when saving */
    uint64_t epoch;   /* epochs done */
    uint64_t sample;  /* samples done in the current epoch */
    uint64_t samples; /* in the whole data set */
    uint64_t seed;    /* of the shuffle */
    uint64_t shuffled;
} ferry_progress;

/* Saves the weights, the optimizer's state, the loss and what the data means. The file at `path` is
 * replaced whole or not at all, and never if it is a model or a file that the session reads.
 * `progress` may be NULL in both calls. */
FERRY_API ferry_status ferry_session_save_checkpoint(ferry_session *session, const char *path,
                                                     const ferry_progress *progress,
                                                     ferry_error *error);
/* Refuses, changing nothing, a damaged file or one for another model, weights, optimizer or loss,
 * or with other labels, normalisation or split than the app has set. Those that the app has not set
 * come from the checkpoint, and cannot be changed afterwards.
 *
 * A run that began as a version 1 checkpoint goes on with the weights that it holds, which may be
 * others than `trainable` picks today. List the weights and the feature size after this call. */
FERRY_API ferry_status ferry_session_load_checkpoint(ferry_session *session, const char *path,
                                                     ferry_progress *progress, ferry_error *error);

typedef struct ferry_checkpoint_info {
    uint32_t version; /* of the file's format */
    ferry_optimizer optimizer;
    ferry_progress progress;
} ferry_checkpoint_info;

/* Reads only the header, as an app may before it makes a session or saves over the file. */
FERRY_API ferry_status ferry_checkpoint_describe(const char *path, ferry_checkpoint_info *info,
                                                 ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
