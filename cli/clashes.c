#include "clashes.h"

#include "data/array.h"
#include "data/npz.h"
#include "data/path.h"
#include "ferry/inspect.h"
#include "pictures/picture.h"
#include "sound_input.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef enum contents {
    OTHER,
    MODEL,
    CHECKPOINT,
    ARRAY,
    PICTURE,
    BUNDLE,
    SOUND,
    WEIGHTS,
    ADAPTER
} contents;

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

char *compiled_path(const settings *given) {
    static const char *const endings[] = {".tflite", ".circle", ".litertlm", ".task"};
    const char *model = given->operand;
    if (given->output)
        return format_string("%s", given->output);
    int length = (int)strlen(model);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (has_suffix(model, endings[i]))
            return format_string("%.*s.compiled%s", length - (int)strlen(endings[i]), model,
                                 endings[i]);
    while (length > 1 && model[length - 1] == '/')
        length--;
    return format_string("%.*s.compiled.tflite", length, model);
}

static const char *or_variable(const char *option, const char *variable) {
    const char *path = option && *option ? option : getenv(variable);
    return path && *path ? path : NULL;
}

static contents contents_of(const char *path) {
    uint8_t start[1024] = {0};
    FILE *file = holds_bytes(path) ? fopen(path, "re") : NULL;
    if (!file)
        return OTHER;
    size_t count = fread(start, 1, sizeof start, file);
    fclose(file);
    if (memcmp(start + 4, "TFL3", 4) == 0 || memcmp(start + 4, "CIR0", 4) == 0)
        return MODEL;
    if (memcmp(start, "LITERTLM", 8) == 0 || has_suffix(path, ".task"))
        return BUNDLE;
    if (memcmp(start, "FERRYCKP", 8) == 0)
        return CHECKPOINT;
    if (looks_like_npy(start, count))
        return ARRAY;
    if (looks_like_sound(start, count))
        return SOUND;
    if (memcmp(start + 4, "\0\0\0\0{\"", 6) == 0) /* safetensors */
        return memmem(start, count, "lora_", strlen("lora_")) ? ADAPTER : WEIGHTS;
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

/* `path` is a folder with these files, or a file beside them. The list ends with NULL. */
static ferry_status check_spares_set(const output *written, const char *path,
                                     const char *const *names, const char *role,
                                     ferry_error *error) {
    ferry_status status = check_spares(written, path, role, error);
    for (; status == FERRY_OK && path && *names; names++) {
        const char *slash = strrchr(path, '/');
        char *other = is_folder(path) ? format_string("%s/%s", path, *names)
                                      : format_string("%.*s%s", slash ? (int)(slash + 1 - path) : 0,
                                                      path, *names);
        status = check_spares(written, other, role, error);
        free(other);
    }
    return status;
}

static ferry_status check_spares_array(const output *written, const char *argument,
                                       ferry_error *error) {
    char *path = npz_file_of(argument, &(const char *){NULL});
    ferry_status status = check_spares(written, path, "the data", error);
    free(path);
    return status;
}

/* Only a session can tell where NAME= ends, and making one writes the trace. So all are tried. */
static ferry_status check_spares_data(const output *written, const settings *given,
                                      ferry_error *error) {
    const string_list lists[] = {
        given->inputs, given->targets,         given->validation_inputs, given->validation_targets,
        given->texts,  given->validation_texts};
    for (const string_list *list = lists; list < lists + COUNT_OF(lists); list++)
        for (size_t i = 0; i < list->count; i++) {
            const char *argument = list->items[i];
            FERRY_TRY(check_spares_array(written, argument, error));
            for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '='))
                FERRY_TRY(check_spares_array(written, sign + 1, error));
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
    static const char *const words[] = {NULL,       "a model",           "a checkpoint",
                                        "an array", "a picture",         "a language model",
                                        "a sound",  "a file of weights", "an adapter"};
    static const char *const adapter_files[] = {"adapter_config.json", NULL};
    static const char *const tokenizer_files[] = {"tokenizer.json",         "tokenizer.model",
                                                  "tokenizer_config.json",  "chat_template.jinja",
                                                  "generation_config.json", NULL};
    FERRY_TRY(check_spares_data(written, given, error));
    FERRY_TRY(check_spares(written, given->labels, "the labels", error));
    FERRY_TRY(check_spares_set(written, given->adapter, adapter_files, "the adapter", error));
    FERRY_TRY(check_spares_set(written, given->tokenizer, tokenizer_files, "the tokenizer", error));
    FERRY_TRY(check_spares(written, given->resume, "the checkpoint to resume", error));
    FERRY_TRY(check_spares(written, or_variable(given->placement, "FERRY_PLACEMENT"),
                           "the placement file", error));
    FERRY_TRY(check_spares(written, given->operand, "the model", error));
    contents found = contents_of(written->path);
    bool is_own_model = (written->kind == MODEL || written->kind == BUNDLE) &&
                        ((found == written->kind && is_whole_model(written->path, model)) ||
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

/* Before the training, rather than after it. */
static ferry_status find_export_kind(const char *option, const char *path, const ferry_model *model,
                                     contents *kind, ferry_error *error) {
    const char *format = !path                           ? NULL
                         : has_suffix(path, ".litertlm") ? "litertlm"
                         : has_suffix(path, ".task")     ? "task"
                                                         : NULL;
    *kind = format ? BUNDLE : MODEL;
    if (format && strcmp(format, ferry_model_describe(model)->format) != 0)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "%s %s: only a model that was opened from a .%s can be saved as one", option,
                    path, format);
    return FERRY_OK;
}

static ferry_status check_compiled(const settings *given, const ferry_model *model, output trace,
                                   ferry_error *error) {
    char *path = compiled_path(given);
    output pair[] = {trace, {"-o", path, MODEL, given->operand}};
    ferry_status status = find_export_kind("-o", path, model, &pair[1].kind, error);
    if (status == FERRY_OK)
        status = check_outputs(pair, COUNT_OF(pair), given, model, error);
    free(path);
    return status;
}

ferry_status check_clashes(const settings *given, const ferry_model *model, ferry_error *error) {
    contents exported = MODEL;
    FERRY_TRY(find_export_kind("--export", given->export_file, model, &exported, error));
    const output trace = {"--trace", or_variable(given->trace, "FERRY_TRACE")};
    if (given->groups & FOR_COMPILE)
        return check_compiled(given, model, trace, error);
    const output training[] = {trace,
                               {"--export", given->export_file, exported, given->operand},
                               {"--export-adapter", given->export_adapter, ADAPTER},
                               {"--export-labels", given->export_labels, OTHER, given->labels},
                               {"--checkpoint", given->checkpoint, CHECKPOINT, given->resume},
                               {"--log", given->log},
                               {"--plot", given->plot}};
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
