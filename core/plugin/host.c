/* The services that the host gives to a backend. */
#include "plugin/backend.h"

#include "base/error.h"
#include "base/hash.h"
#include "plugin/options.h"
#include "reference/reference.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static backend_set *set_of(const ferry_host *host) {
    return ((const backend *)host)->set->shared;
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
    error_write_list(backend_failure((const backend *)host), status, format, list);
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

static const char *option(const ferry_host *host, const char *key) {
    return option_find(set_of(host), ((const backend *)host)->name, key);
}

static void *object(const ferry_host *host, const char *key) {
    const backend_set *set = set_of(host);
    void *found = NULL;
    for (const ferry_backend_object *at = set->settings.options.backend_objects; at && at->key;
         at++) {
        span name, rest;
        if (span_split(span_of(at->key), ".", &name, &rest) && span_is(rest, key) &&
            catalog_find(&set->catalog, name) == ((const backend *)host)->manifest)
            found = at->object;
    }
    return found;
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
    if (set->cache_folder)
        return set->cache_folder;
    const char *given = set->settings.options.cache_folder;
    const char *cache_home = settings_variable(&set->settings, "XDG_CACHE_HOME");
    const char *home = settings_variable(&set->settings, "HOME");
    char *path = given        ? pool_format(&set->memory, "%s", given)
                 : cache_home ? pool_format(&set->memory, "%s/ferry", cache_home)
                 : home       ? pool_format(&set->memory, "%s/.cache/ferry", home)
                              : NULL;
    return set->cache_folder = path && make_folders(path) ? path : NULL;
}

static void parallel_for(const ferry_host *host, size_t count, size_t grain, ferry_range_task *task,
                         void *user) {
    const bool takes_shares = ((const backend *)host)->tables.takes_shares;
    (takes_shares ? thread_pool_share : thread_pool_for)(set_of(host)->threads, count, grain, task,
                                                         user);
}

static void run_on_workers(const ferry_host *host, ferry_worker_task *task, void *user) {
    thread_pool_run(set_of(host)->threads, task, user);
}

static void barrier(const ferry_host *host) {
    thread_pool_barrier(set_of(host)->threads);
}

static void hold_forks(const ferry_host *host) {
    (void)host;
    forks_hold();
}

static void allow_forks(const ferry_host *host) {
    (void)host;
    forks_allow();
}

static ferry_status run_reference(const ferry_host *host, const ferry_operands *given) {
    ferry_operands operands = *given;
    ferry_error *error = &set_of(host)->failure;
    operands.scratch = allocate(host, reference_scratch_bytes(given) + 1);
    if (!operands.scratch)
        return FAIL_NO_MEMORY(error);
    ferry_status status = reference_run(&operands, error);
    release(host, operands.scratch);
    return status;
}

ferry_host host_services(const backend_set *set, bool named) {
    return (ferry_host){
        .size = sizeof(ferry_host),
        .abi_minor = FERRY_ABI_MINOR,
        .threads = thread_pool_workers(set->threads),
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
        .cancel = &set->cancel,
        .hold_forks = hold_forks,
        .allow_forks = allow_forks,
        .hash = hash_bytes,
        .load_cached = host_load_cached,
        .save_cached = host_save_cached,
        .object = object,
        .run_reference = run_reference,
        .reference_work = reference_work,
        .cache_bytes = set->settings.cores.cache_bytes,
    };
}
