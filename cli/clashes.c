#include "clashes.h"

#include "data/array.h"
#include "data/path.h"
#include "ferry/inspect.h"
#include "pictures/picture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef enum contents { OTHER, MODEL, CHECKPOINT, ARRAY, PICTURE } contents;

typedef struct output {
    const char *option, *path;
    contents kind;
    const char *may_replace; /* the argument that names the one input which this may be */
} output;

char *output_path(const settings *given, int32_t index) {
    return format_string("%s/output_%d.npy", given->output, index);
}

char *placement_path(const settings *given) {
    return given->output ? format_string("%s", given->output)
                         : format_string("%s.placement", given->operand);
}

static const char *or_variable(const char *option, const char *variable) {
    const char *path = option && *option ? option : getenv(variable);
    return path && *path ? path : NULL;
}

static contents contents_of(const char *path) {
    uint8_t start[64] = {0};
    FILE *file = holds_bytes(path) ? fopen(path, "re") : NULL;
    if (!file)
        return OTHER;
    size_t count = fread(start, 1, sizeof start, file);
    fclose(file);
    if (memcmp(start + 4, "TFL3", 4) == 0 || memcmp(start + 4, "CIR0", 4) == 0)
        return MODEL;
    if (memcmp(start, "FERRYCKP", 8) == 0)
        return CHECKPOINT;
    if (looks_like_npy(start, count))
        return ARRAY;
    return looks_like_picture(start, count) ? PICTURE : OTHER;
}

static ferry_status refuse(const output *written, const char *role, ferry_error *error) {
    return FAIL(error, FERRY_BAD_ARGUMENT, "%s %s would overwrite %s", written->option,
                written->path, role);
}

static ferry_status check_spares(const output *written, const char *path, const char *role,
                                 ferry_error *error) {
    bool clashes = path && path != written->may_replace && is_same_file(written->path, path);
    return clashes ? refuse(written, role, error) : FERRY_OK;
}

/* Only a session can tell where NAME= ends, and making one writes the trace. So all are tried. */
static ferry_status check_spares_data(const output *written, const settings *given,
                                      ferry_error *error) {
    const string_list lists[] = {given->inputs, given->targets, given->validation_inputs,
                                 given->validation_targets};
    for (const string_list *list = lists; list < lists + COUNT_OF(lists); list++)
        for (size_t i = 0; i < list->count; i++) {
            const char *argument = list->items[i];
            FERRY_TRY(check_spares(written, argument, "the data", error));
            for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '='))
                FERRY_TRY(check_spares(written, sign + 1, "the data", error));
        }
    return FERRY_OK;
}

/* Not so for one of a package's joined models. */
static bool is_whole_model(const char *path, const ferry_model *model) {
    struct stat file;
    return stat(path, &file) == 0 &&
           (uint64_t)file.st_size == ferry_model_describe(model)->file_bytes;
}

static ferry_status check_output(const output *written, const settings *given,
                                 const ferry_model *model, ferry_error *error) {
    static const char *const words[] = {NULL, "a model", "a checkpoint", "an array", "a picture"};
    FERRY_TRY(check_spares_data(written, given, error));
    FERRY_TRY(check_spares(written, given->labels, "the labels", error));
    FERRY_TRY(check_spares(written, given->resume, "the checkpoint to resume", error));
    FERRY_TRY(check_spares(written, or_variable(given->placement, "FERRY_PLACEMENT"),
                           "the placement file", error));
    FERRY_TRY(check_spares(written, given->operand, "the model", error));
    contents found = contents_of(written->path);
    bool is_own_model =
        written->kind == MODEL && ((found == MODEL && is_whole_model(written->path, model)) ||
                                   is_same_file(written->path, given->operand));
    if (!is_own_model && ferry_model_uses_file(model, written->path))
        return refuse(written, "a file of the model's package", error);
    /* This is also what spares the pictures in a folder of classes. */
    return found != OTHER && found != written->kind ? refuse(written, words[found], error)
                                                    : FERRY_OK;
}

/* Those without a path are not written. */
static ferry_status check_outputs(const output *all, size_t count, const settings *given,
                                  const ferry_model *model, ferry_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!all[i].path)
            continue;
        FERRY_TRY(check_output(&all[i], given, model, error));
        for (size_t k = 0; k < i; k++)
            if (all[k].path && is_same_file(all[i].path, all[k].path))
                return FAIL(error, FERRY_BAD_ARGUMENT, "%s and %s are the same file, %s",
                            all[k].option, all[i].option, all[i].path);
    }
    return FERRY_OK;
}

static int32_t output_count(const settings *given, const ferry_model *model) {
    int32_t subgraph = 0;
    for (int32_t i = 0; given->signature && i < ferry_model_signature_count(model); i++)
        if (strcmp(ferry_model_signature(model, i)->key, given->signature) == 0)
            subgraph = ferry_model_signature(model, i)->subgraph;
    return ferry_model_graph(model, subgraph)->output_count;
}

ferry_status check_clashes(const settings *given, const ferry_model *model, ferry_error *error) {
    const output trace = {"--trace", or_variable(given->trace, "FERRY_TRACE")};
    const output training[] = {trace,
                               {"--export", given->export_file, MODEL, given->operand},
                               {"--export-labels", given->export_labels, OTHER, given->labels},
                               {"--checkpoint", given->checkpoint, CHECKPOINT, given->resume},
                               {"--log", given->log}};
    ferry_status status = check_outputs(
        training, given->groups & FOR_TRAIN ? COUNT_OF(training) : 1, given, model, error);
    bool tunes = given->groups & FOR_TUNE;
    int32_t count = tunes ? 1 : given->output ? output_count(given, model) : 0;
    for (int32_t i = 0; status == FERRY_OK && i < count; i++) {
        char *path = tunes ? placement_path(given) : output_path(given, i);
        const output pair[] = {trace, {"-o", path, tunes ? OTHER : ARRAY}};
        status = check_outputs(pair, COUNT_OF(pair), given, model, error);
        free(path);
    }
    return status;
}
