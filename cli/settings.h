/* The command line, parsed. What the user did not give is zero, unless a comment says otherwise. */
#ifndef FERRY_CLI_SETTINGS_H
#define FERRY_CLI_SETTINGS_H

#include "support.h"

#include <stdio.h>

typedef struct string_list {
    size_t count;
    const char **items;
} string_list;

enum { MAX_CHANNELS = 4 };

/* One value for all channels, or one for each. */
typedef struct channel_values {
    int32_t count;
    float values[MAX_CHANNELS];
} channel_values;

typedef struct settings {
    const char *operand; /* the model's path, or a backend's name */
    unsigned groups;     /* of options that the command takes, which tell it from the others */
    bool help;

    const char *backends, *op_backend, *placement, *signature, *trace, *adapter;
    string_list backend_options;
    int32_t threads;
    size_t memory_limit;
    bool no_weight_cache;

    string_list inputs, shapes;
    channel_values mean, std;
    int32_t sample_rate;

    const char *output, *labels;
    int32_t top;
    bool json, dot, profile, train, stream;
    int32_t runs, warmup; /* warmup: -1 if not given */

    const char *prompt, *system, *tokenizer, *template_variables;
    string_list stops;
    bool raw;
    int32_t max_tokens, prefill;
    int32_t top_k, decode;    /* -1 if not given, */
    float temperature, top_p; /* like these */

    const char *operators, *types;
    int32_t cases;
    bool claims_only, save_all;

    string_list targets, validation_inputs, validation_targets;
    string_list texts, validation_texts;
    int32_t length;
    string_list target_columns, dropped_columns;
    string_list losses, loss_weights, class_weights, label_smoothings, ignored_labels, huber_deltas;
    int32_t optimizer, schedule, monitor, flip;
    int32_t accumulation, warmup_steps, patience, crop_padding;
    float clip_norm, min_delta;
    bool restore_best;
    const char *plot;
    float learning_rate, momentum, weight_decay, lora_alpha; /* -1 if not given */
    int32_t lora_rank;
    float validation_split;
    int32_t batch, epochs, classes, checkpoint_every; /* epochs: -1 if not given */
    bool no_shuffle, no_feature_cache, export_float, quiet;
    uint64_t seed;
    bool has_seed;
    const char *trainable, *export_file, *export_adapter, *export_labels, *checkpoint, *resume,
        *log;
} settings;

/* Each option belongs to some groups, and each command takes some. */
enum option_group {
    FOR_SESSION = 1 << 0,
    FOR_INPUTS = 1 << 1,
    FOR_SHAPES = 1 << 2,
    FOR_JSON = 1 << 3,
    FOR_TRAINING = 1 << 4, /* also taken by `bench --train` and `plan --train` */
    FOR_RUN = 1 << 5,
    FOR_TRAIN = 1 << 6,
    FOR_BENCH = 1 << 7,
    FOR_PLAN = 1 << 8,
    FOR_BACKENDS = 1 << 9,
    FOR_TUNE = 1 << 10,
    FOR_CONFORM = 1 << 11,
    FOR_GENERATE = 1 << 12,
    FOR_COMPILE = 1 << 13,
};

/* argv[0] is the command's name. `operand` names the one positional argument, or is NULL.
 * Call settings_release() whatever the result. */
ferry_status settings_parse(int argc, char **argv, unsigned groups, const char *operand,
                            settings *parsed, ferry_error *error);
void settings_release(settings *parsed);
void print_options(FILE *stream, unsigned groups);

#endif
