/* The services that the host gives to a backend. */
#include "plugin/backend.h"

#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static backend_set *set_of(const ferry_host *host) {
    return ((const backend *)host)->set;
}

static void *allocate(const ferry_host *host, size_t bytes) {
    return memory_allocate(&set_of(host)->memory.allocator, bytes);
}

static void release(const ferry_host *host, void *memory) {
    memory_release(&set_of(host)->memory.allocator, memory);
}

FERRY_PRINTF(3, 4)
static ferry_status fail(const ferry_host *host, ferry_status status, const char *format, ...) {
    va_list list;
    va_start(list, format);
    error_write_list(&set_of(host)->failure, status, format, list);
    va_end(list);
    return status;
}

FERRY_PRINTF(3, 4)
static void log_message(const ferry_host *host, ferry_log_level level, const char *format, ...) {
    va_list list;
    va_start(list, format);
    log_write_list(&set_of(host)->settings, level, ((const backend *)host)->name, format, list);
    va_end(list);
}

/* The last one wins, as with repeated flags. */
static span app_option(const backend_set *set, const char *qualified_key) {
    span rest = span_of(set->settings.options.backend_options);
    span found = {0};
    for (span item, key, value; span_next(&rest, ";\n", &item);)
        if (span_split(item, "=", &key, &value) && span_is(key, qualified_key))
            found = value;
    return found;
}

static span variable_option(const backend_set *set, const char *qualified_key) {
    char name[128];
    snprintf(name, sizeof name, "FERRY_%.100s", qualified_key);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)toupper((unsigned char)*letter) : '_';
    return span_of(settings_variable(&set->settings, name));
}

static span manifest_option_value(const backend_set *set, const char *qualified_key) {
    span owner_name = {0};
    span key = {0};
    span_split(span_of(qualified_key), ".", &owner_name, &key);
    const manifest *owner = catalog_find(&set->catalog, owner_name);
    for (int32_t i = owner ? owner->options.count : 0; i-- > 0;)
        if (span_is(key, owner->options.items[i].key))
            return span_of(owner->options.items[i].value);
    return span_of(NULL);
}

/* One copy of each text, so that a backend which asks in every plan does not make the session grow.
 */
static const char *keep_text(backend_set *set, span text) {
    for (int32_t i = 0; i < set->option_values.count; i++) {
        const char *known = set->option_values.items[i];
        if (strlen(known) == text.length && memcmp(known, text.start, text.length) == 0)
            return known;
    }
    const char *copy = pool_text(&set->memory, text.start, text.length);
    return copy && LIST_PUSH(&set->memory, set->option_values, copy) ? copy : NULL;
}

static const char *option(const ferry_host *host, const char *key) {
    backend_set *set = set_of(host);
    char qualified[128];
    bool own = !strchr(key, '.');
    snprintf(qualified, sizeof qualified, "%s%s%s", own ? ((const backend *)host)->name : "",
             own ? "." : "", key);
    span value = app_option(set, qualified);
    if (!value.length)
        value = variable_option(set, qualified);
    if (!value.length)
        value = manifest_option_value(set, qualified);
    return value.length ? keep_text(set, value) : NULL;
}

static bool make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

static const char *cache_folder(const ferry_host *host) {
    backend_set *set = set_of(host);
    const char *given = set->settings.options.cache_folder;
    const char *cache_home = settings_variable(&set->settings, "XDG_CACHE_HOME");
    const char *home = settings_variable(&set->settings, "HOME");
    char *path = given        ? pool_format(&set->memory, "%s", given)
                 : cache_home ? pool_format(&set->memory, "%s/ferry", cache_home)
                 : home       ? pool_format(&set->memory, "%s/.cache/ferry", home)
                              : NULL;
    return path && make_folders(path) ? path : NULL;
}

static void parallel_for(const ferry_host *host, size_t count, size_t grain, ferry_range_task *task,
                         void *user) {
    thread_pool_for(set_of(host)->threads, count, grain, task, user);
}

static void run_on_workers(const ferry_host *host, ferry_worker_task *task, void *user) {
    thread_pool_run(set_of(host)->threads, task, user);
}

static void barrier(const ferry_host *host) {
    thread_pool_barrier(set_of(host)->threads);
}

ferry_host host_services(int32_t threads, bool named) {
    return (ferry_host){
        .size = sizeof(ferry_host),
        .abi_minor = FERRY_ABI_MINOR,
        .threads = threads,
        .named = named,
        .allocate = allocate,
        .release = release,
        .fail = fail,
        .log = log_message,
        .option = option,
        .cache_folder = cache_folder,
        .operator_name = ferry_operator_name,
        .parallel_for = parallel_for,
        .run_on_workers = run_on_workers,
        .barrier = barrier,
    };
}
