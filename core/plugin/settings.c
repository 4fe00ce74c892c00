#include "plugin/settings.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "platform/environment.h"
#include "platform/log.h"

#include <string.h>

/* More seldom repay their power, and the app has work of its own. */
enum { MOST_DEFAULT_THREADS = 4 };

static const char *const level_names[] = {"error", "warn", "info", "debug"};

static const char *unless_blank(const char *text) {
    return span_of(text).length ? text : NULL;
}

const char *settings_variable(const settings *from, const char *name) {
    return from->options.ignore_environment ? NULL : unless_blank(platform_variable(name));
}

const char *settings_onert(const settings *from, const char *name) {
    const char *value = settings_variable(from, name);
    for (int32_t i = from->model ? from->model->setting_count : 0; !value && i-- > 0;)
        if (span_is(span_of(from->model->settings[i].key), name))
            value = unless_blank(from->model->settings[i].value);
    return value;
}

static bool resolve_text(settings *self, const char **member, const char *variable) {
    const char *value = unless_blank(*member);
    if (!value && variable)
        value = settings_variable(self, variable);
    span text = span_of(value);
    *member = value ? pool_text(self->memory, text.start, text.length) : NULL;
    return *member || !value;
}

static bool copy_list(pool *memory, const void *const **list) {
    if (!*list)
        return true;
    size_t count = 0;
    while ((*list)[count])
        count++;
    *list = pool_copy(memory, *list, (count + 1) * sizeof **list);
    return *list;
}

static bool copy_objects(pool *memory, const ferry_backend_object **list) {
    if (!*list)
        return true;
    size_t count = 0;
    while ((*list)[count].key)
        count++;
    ferry_backend_object *copy = pool_copy(memory, *list, (count + 1) * sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        if (!(copy[i].key = pool_format(memory, "%s", copy[i].key)))
            return false;
    *list = copy;
    return copy;
}

static bool resolve_strings(settings *self) {
    ferry_options *options = &self->options;
    if (!unless_blank(options->backends) && !settings_variable(self, "FERRY_BACKENDS")) {
        options->backends = settings_onert(self, "BACKENDS");
        self->onert_backends = options->backends != NULL;
    }
    const void *const *backends = (const void *const *)options->linked_backends;
    const void *const *operators = (const void *const *)options->custom_operators;
    if (!copy_list(self->memory, &backends) || !copy_list(self->memory, &operators) ||
        !copy_objects(self->memory, &options->backend_objects))
        return false;
    options->linked_backends = (const struct ferry_backend *const *)backends;
    options->custom_operators = (const ferry_custom_operator *const *)operators;
    return resolve_text(self, &options->backends, "FERRY_BACKENDS") &&
           resolve_text(self, &options->op_backend, "FERRY_OP_BACKEND") &&
           resolve_text(self, &options->backend_options, NULL) &&
           resolve_text(self, &options->placement_file, "FERRY_PLACEMENT") &&
           resolve_text(self, &options->plugin_path, "FERRY_PLUGIN_PATH") &&
           resolve_text(self, &options->plugin_files, NULL) &&
           resolve_text(self, &options->cache_folder, "FERRY_CACHE") &&
           resolve_text(self, &options->trace_file, "FERRY_TRACE");
}

static ferry_status resolve_threads(settings *self, ferry_error *error) {
    int32_t *threads = &self->options.threads;
    const char *source = "the number of threads";
    if (*threads == 0) {
        source = settings_variable(self, "FERRY_THREADS") ? "FERRY_THREADS" : "NUM_THREADS";
        const char *text = settings_variable(self, source);
        span value = span_of(text ? text : settings_onert(self, "NUM_THREADS"));
        if (value.length && !span_to_integer(value, threads))
            return FAIL(error, FERRY_BAD_ARGUMENT, "%s is \"%.*s\", which is not a whole number",
                        source, SPAN_ARGUMENTS(value));
    }
    if (*threads < -1 || *threads > FERRY_MAX_THREADS)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%s is %d, but must be from 1 to %d", source,
                    *threads, FERRY_MAX_THREADS);
    forks_hold(); /* a child would find the cores half counted */
    self->cores = platform_count_cores();
    forks_allow();
    if (*threads <= 0) {
        const int32_t quota = platform_core_quota("");
        const int32_t cores = self->cores.fast < quota ? self->cores.fast : quota;
        *threads = cores < MOST_DEFAULT_THREADS ? cores : MOST_DEFAULT_THREADS;
    }
    return FERRY_OK;
}

static ferry_status resolve_log_level(settings *self, ferry_error *error) {
    ferry_options *options = &self->options;
    span name = span_of(settings_variable(self, "FERRY_LOG"));
    if (!options->log_level && name.length) {
        for (size_t i = 0; i < COUNT_OF(level_names); i++)
            if (span_is(span_is(name, "warning") ? span_of("warn") : name, level_names[i]))
                options->log_level = (ferry_log_level)(FERRY_LOG_ERROR + i);
        if (!options->log_level)
            return FAIL(error, FERRY_BAD_ARGUMENT,
                        "FERRY_LOG is \"%.*s\", but must be error, warn, info or debug",
                        SPAN_ARGUMENTS(name));
    }
    if (!options->log_level && options->log)
        options->log_level = FERRY_LOG_WARN;
    return FERRY_OK;
}

ferry_status settings_resolve(settings *result, pool *memory, const ferry_options *given,
                              const ferry_model *model, ferry_error *error) {
    *result = (settings){.model = model, .memory = memory};
    if (given && given->size < sizeof given->size)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the options have no size: use FERRY_OPTIONS()");
    copy_sized(&result->options, sizeof result->options, given);
    if (!resolve_strings(result))
        return FAIL_NO_MEMORY(error);
    FERRY_TRY(resolve_log_level(result, error));
    for (int32_t i = 0; model && i < model->setting_count; i++)
        if (!model->settings[i].value)
            log_write(result, FERRY_LOG_WARN,
                      "the package's setting \"%.200s\" is not KEY=value; skipping it",
                      model->settings[i].key);
        else if (!*model->settings[i].key)
            log_write(result, FERRY_LOG_WARN,
                      "the package's config file \"%.200s\" is missing; skipping it",
                      model->settings[i].value);
    return resolve_threads(result, error);
}

void log_write_list(const settings *to, ferry_log_level level, const char *source,
                    const char *format, va_list list) {
    if (level > to->options.log_level || level < FERRY_LOG_ERROR || level > FERRY_LOG_DEBUG)
        return;
    ferry_error line;
    error_write_list(&line, FERRY_OK, format, list);
    if (source)
        error_prefix(&line, "%s: ", source);
    if (to->options.log)
        to->options.log(to->options.log_user, level, line.message);
    else
        platform_log(level, level_names[level - FERRY_LOG_ERROR], line.message);
}

void log_write(const settings *to, ferry_log_level level, const char *format, ...) {
    va_list list;
    va_start(list, format);
    log_write_list(to, level, NULL, format, list);
    va_end(list);
}
