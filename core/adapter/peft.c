#include "adapter/peft.h"

#include "base/draft.h"
#include "base/error.h"
#include "ferry/adapter.h"
#include "format/safetensors.h"
#include "format/sources.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#if FERRY_HAS_JANSSON
#include <jansson.h>

#define KEY_PREFIX "base_model.model."
/* PEFT skips the layers that it does not find, but refuses a type that it does not know. */
#define OWN_TYPE "FERRY_LORA"
#define WEIGHTS_FILE "adapter_model.safetensors"
#define CONFIG_FILE "adapter_config.json"

enum { MOST_CONFIG_BYTES = 4 << 20 };

/* PyTorch has a filter's input channels before its taps, and Ferry behind them. */
static const float *swap_inner_axes(const float *from, size_t count, size_t rows, size_t columns,
                                    pool *memory) {
    float *to = POOL_NEW(memory, float, count *rows *columns);
    for (size_t i = 0; to && i < count; i++)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                to[(i * columns + column) * rows + row] = from[(i * rows + row) * columns + column];
    return to;
}

static ferry_shape channels_first(ferry_shape shape) {
    const int32_t *dims = shape.dims;
    return shape.rank == 4 ? FERRY_SHAPE(dims[0], dims[3], dims[1], dims[2]) : shape;
}

static size_t channels_of(const ferry_shape *filter) {
    return (size_t)filter->dims[filter->rank - 1];
}

static size_t taps_of(const ferry_shape *filter) {
    return filter->rank == 4 ? (size_t)filter->dims[1] * (size_t)filter->dims[2] : 1;
}

typedef struct peft_paths {
    const char *weights, *config;
    bool is_folder, is_paired; /* paired: PEFT itself would read the two together */
} peft_paths;

static ferry_status find_paths(const char *path, pool *memory, peft_paths *paths,
                               ferry_error *error) {
    struct stat file;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    paths->is_folder = (slash && !*name) || (stat(path, &file) == 0 && S_ISDIR(file.st_mode));
    paths->is_paired = paths->is_folder || strcmp(name, WEIGHTS_FILE) == 0;
    const char *joint = paths->is_folder && *name ? "/" : "";
    int folder = (int)(paths->is_folder ? strlen(path) : (size_t)(name - path));
    paths->weights =
        paths->is_folder ? pool_format(memory, "%s%s" WEIGHTS_FILE, path, joint) : path;
    paths->config = pool_format(memory, "%.*s%s" CONFIG_FILE, folder, path, joint);
    return paths->weights && paths->config ? FERRY_OK : FAIL_NO_MEMORY(error);
}

/* ---- Loading ---- */

typedef struct scaling {
    double alpha;
    bool by_root; /* of the rank, as in rsLoRA */
} scaling;

static bool is_set(const json_t *value) {
    return json_is_true(value) || json_array_size(value) || json_object_size(value);
}

/* Each of these changes the arithmetic, or the weights that the adapter was trained against. */
static const char *unsupported_setting(const json_t *config) {
    static const char *const keys[] = {"use_dora",         "use_qalora",
                                       "alpha_pattern",    "layer_replication",
                                       "arrow_config",     "alora_invocation_tokens",
                                       "target_parameters"};
    static const char *const starts[] = {"pissa", "olora", "corda", "loftq", "lora_ga"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (is_set(json_object_get(config, keys[i])))
            return keys[i];
    const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
    for (size_t i = 0; start && i < COUNT_OF(starts); i++)
        if (strncmp(start, starts[i], strlen(starts[i])) == 0)
            return "init_lora_weights";
    const char *type = json_string_value(json_object_get(config, "peft_type"));
    bool is_lora = !type || strcasecmp(type, "LORA") == 0 || strcasecmp(type, OWN_TYPE) == 0;
    return is_lora ? NULL : "peft_type";
}

static ferry_status read_config(const char *text, scaling *scale, ferry_error *error) {
    if (!text)
        return FAIL(error, FERRY_BAD_DATA,
                    "it does not say its alpha; put PEFT's " CONFIG_FILE " beside it");
    json_error_t fault;
    json_t *config = json_loads(text + (strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3), 0, &fault);
    if (!config)
        return FAIL(error, FERRY_BAD_DATA, CONFIG_FILE " is not JSON in UTF-8, at line %d: %s",
                    fault.line, fault.text);
    const char *unsupported = unsupported_setting(config);
    scale->alpha = json_number_value(json_object_get(config, "lora_alpha"));
    scale->by_root = json_is_true(json_object_get(config, "use_rslora"));
    json_decref(config);
    if (unsupported)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "it is not a plain LoRA: \"%s\" in " CONFIG_FILE " is not supported",
                    unsupported);
    if (!(scale->alpha > 0 && scale->alpha < 1e30))
        return FAIL(error, FERRY_BAD_DATA, CONFIG_FILE " needs a \"lora_alpha\" above 0");
    return FERRY_OK;
}

/* A state_dict() has the adapter's own name too, as in "lora_A.default.weight". */
static ferry_status read_key(const char *key, pool *memory, const char **module, bool *is_down,
                             ferry_error *error) {
    if (strstr(key, ".base_layer.weight"))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "\"%.200s\" is a whole weight; if it is still the model's, save the adapter "
                    "with save_embedding_layers=False",
                    key);
    const char *part = strstr(key, ".lora_"), *end = strrchr(key, '.');
    *is_down = part && strncmp(part, ".lora_A.", 8) == 0;
    if (!part || (!*is_down && strncmp(part, ".lora_B.", 8) != 0) || strcmp(end, ".weight") != 0)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "\"%.200s\" is not the lora_A or lora_B of a linear layer or a convolution",
                    key);
    size_t prefix = strlen(KEY_PREFIX);
    if ((size_t)(part - key) > prefix && strncmp(key, KEY_PREFIX, prefix) == 0)
        key += prefix;
    *module = pool_text(memory, key, (size_t)(part - key));
    return *module ? FERRY_OK : FAIL_NO_MEMORY(error);
}

/* A Conv1d is converted with one more axis of length 1. */
static bool fits(const ferry_shape *given, ferry_shape wanted) {
    wanted = channels_first(wanted);
    return ferry_shape_equal(given, &wanted) ||
           (given->rank == 3 && wanted.rank == 4 && given->dims[0] == wanted.dims[0] &&
            given->dims[1] == wanted.dims[1] && (wanted.dims[2] == 1 || wanted.dims[3] == 1) &&
            ferry_shape_elements(given) == ferry_shape_elements(&wanted));
}

static ferry_status take_array(const named_array *array, bool is_down, pool *memory, adapter *into,
                               ferry_error *error) {
    const float **values = is_down ? &into->down : &into->up;
    if (*values)
        return FAIL(error, FERRY_BAD_DATA, "\"%.200s\" is the second for its layer", array->name);
    if (!into->rank && array->shape.rank >= 2)
        into->rank = array->shape.dims[is_down ? 0 : 1];
    const ferry_shape shape = is_down ? adapter_down_shape(into) : adapter_up_shape(into);
    const ferry_shape *filter = &into->site->filter->shape;
    if (!fits(&array->shape, shape))
        return FAIL(error, FERRY_BAD_DATA,
                    "\"%.200s\" does not fit the model's layer, with %zu inputs and %d outputs",
                    array->name, channels_of(filter), filter->dims[0]);
    for (size_t i = 0; i < ferry_shape_elements(&shape); i++)
        if (!isfinite(array->values[i]))
            return FAIL(error, FERRY_NOT_FINITE, "\"%.200s\" holds %g", array->name,
                        array->values[i]);
    *values = swap_inner_axes(array->values, (size_t)shape.dims[0], channels_of(&shape),
                              taps_of(&shape), memory);
    return *values ? FERRY_OK : FAIL_NO_MEMORY(error);
}

static ferry_status pair_arrays(const array_file *file, const site_list *sites, scaling scale,
                                pool *memory, adapter *adapters, ferry_error *error) {
    if (!file->arrays.count)
        return FAIL(error, FERRY_BAD_DATA, "it holds no adapter");
    for (int32_t i = 0; i < file->arrays.count; i++) {
        const named_array *array = &file->arrays.items[i];
        const char *module = NULL;
        bool is_down = false;
        int32_t site = 0;
        FERRY_TRY(read_key(array->name, memory, &module, &is_down, error));
        FERRY_TRY(site_of_module(sites, module, &site, error));
        adapter *each = &adapters[site];
        each->site = &sites->items[site];
        FERRY_TRY(take_array(array, is_down, memory, each, error));
        each->scale = (float)(scale.alpha / (scale.by_root ? sqrt(each->rank) : each->rank));
    }
    for (const adapter *each = adapters; each < adapters + sites->count; each++)
        if (each->rank && !(each->down && each->up))
            return FAIL(error, FERRY_BAD_DATA, "\"%.200s\" has only one of lora_A and lora_B",
                        each->site->name);
    return FERRY_OK;
}

static ferry_status adapt_with(const ferry_model *base, const array_file *file, const char *config,
                               pool *scratch, ferry_model **adapted, ferry_error *error) {
    scaling scale;
    site_list sites;
    FERRY_TRY(read_config(config, &scale, error));
    FERRY_TRY(sites_find(base, scratch, &sites, error));
    adapter *adapters = POOL_NEW(scratch, adapter, sites.count);
    FERRY_TRY(adapters ? pair_arrays(file, &sites, scale, scratch, adapters, error)
                       : FAIL_NO_MEMORY(error));
    ferry_builder *builder = builder_edit(base);
    adapters_attach_all(builder, &sites, adapters);
    return ferry_builder_finish(builder, adapted, error);
}

static ferry_status load(const ferry_model *base, const char *path, pool *scratch,
                         ferry_model **adapted, ferry_error *error) {
    peft_paths paths;
    struct stat found;
    file_mapping weights = {0};
    FERRY_TRY(find_paths(path, scratch, &paths, error));
    FERRY_TRY(file_load(paths.weights, &weights, error));
    array_file file;
    ferry_status status =
        safetensors_read((file_piece){weights.data, weights.bytes}, scratch, &file, error);
    file_unmap(&weights);
    /* The config beside a file with a name of its own may be that of another adapter. */
    char *config = NULL;
    if (status == FERRY_OK && (paths.is_paired || !file.config) && stat(paths.config, &found) == 0)
        FERRY_TRY(file_read(scratch, paths.config, MOST_CONFIG_BYTES, &config, NULL, error));
    if (status == FERRY_OK)
        status = adapt_with(base, &file, config ? config : file.config, scratch, adapted, error);
    if (status != FERRY_OK)
        error_prefix(error, "%s: ", paths.weights);
    return status;
}

ferry_status ferry_model_adapt(const ferry_model *base, const char *path, ferry_model **adapted,
                               ferry_error *error) {
    if (adapted)
        *adapted = NULL;
    if (!base || !path || !adapted)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "adapting needs a model, a path and a place for the result");
    pool scratch = {.allocator = base->memory.allocator};
    ferry_status status = load(base, path, &scratch, adapted, error);
    pool_release(&scratch);
    return status;
}

/* ---- Saving ---- */

static bool add_array(array_file *file, const char *module, const char *suffix, ferry_shape shape,
                      const float *values, pool *memory) {
    named_array array = {pool_format(memory, KEY_PREFIX "%s%s", module, suffix),
                         channels_first(shape),
                         swap_inner_axes(values, (size_t)shape.dims[0], taps_of(&shape),
                                         channels_of(&shape), memory)};
    return array.name && array.values && LIST_PUSH(memory, file->arrays, array);
}

static ferry_status describe(const adapter *adapters, int32_t count, double alpha, pool *memory,
                             array_file *file, ferry_error *error) {
    json_t *modules = json_array();
    int32_t rank = 0;
    bool ok = true, fits_peft = true;
    for (const adapter *each = adapters; ok && each < adapters + count; each++) {
        if (!each->rank)
            continue;
        const char *name = each->site->name;
        rank = each->rank;
        fits_peft &= each->site->is_module;
        ok = add_array(file, name, DOWN_SUFFIX, adapter_down_shape(each), each->down, memory) &&
             add_array(file, name, UP_SUFFIX, adapter_up_shape(each), each->up, memory) &&
             json_array_append_new(modules, json_string(name)) == 0;
    }
    json_t *stored_alpha = alpha == floor(alpha) && alpha <= INT32_MAX
                               ? json_integer((json_int_t)alpha)
                               : json_real(alpha);
    json_t *config = json_pack("{ss si so so}", "peft_type", fits_peft ? "LORA" : OWN_TYPE, "r",
                               rank, "lora_alpha", stored_alpha, "target_modules", modules);
    char *text = ok ? json_dumps(config, JSON_INDENT(2)) : NULL;
    json_decref(config);
    file->config = text ? pool_format(memory, "%s\n", text) : NULL;
    free(text);
    return file->config ? FERRY_OK : FAIL_NO_MEMORY(error);
}

ferry_status peft_save(const ferry_model *model, const adapter *adapters, int32_t count,
                       double alpha, const char *path, pool *scratch, ferry_error *error) {
    peft_paths paths;
    array_file file = {0};
    FERRY_TRY(find_paths(path, scratch, &paths, error));
    FERRY_TRY(sources_check(model, paths.weights, OUTPUT_ADAPTER, error));
    FERRY_TRY(describe(adapters, count, alpha, scratch, &file, error));
    if (paths.is_folder && mkdir(path, 0777) != 0 && errno != EEXIST)
        return FAIL(error, FERRY_IO_ERROR, "cannot make %s: %s", path, strerror(errno));
    FERRY_TRY(safetensors_write(&file, paths.weights, error));
    file_piece config = {file.config, strlen(file.config)};
    return paths.is_paired ? file_replace(paths.config, &config, 1, error) : FERRY_OK;
}

#else

static ferry_status refuse(ferry_error *error) {
    return FAIL(error, FERRY_UNSUPPORTED, "this build has no jansson, which adapter files need");
}

ferry_status ferry_model_adapt(const ferry_model *base, const char *path, ferry_model **adapted,
                               ferry_error *error) {
    (void)base, (void)path;
    if (adapted)
        *adapted = NULL;
    return refuse(error);
}

ferry_status peft_save(const ferry_model *model, const adapter *adapters, int32_t count,
                       double alpha, const char *path, pool *scratch, ferry_error *error) {
    (void)model, (void)adapters, (void)count, (void)alpha, (void)path, (void)scratch;
    return refuse(error);
}
#endif
