/* The services that the host gives to a backend. */
#include "plugin/backend.h"

#include "base/error.h"
#include "base/hash.h"
#include "plugin/options.h"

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

static const char *option(const ferry_host *host, const char *key) {
    return option_find(set_of(host), ((const backend *)host)->name, key);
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
    thread_pool_for(set_of(host)->threads, count, grain, task, user);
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

ferry_host host_services(const backend_set *set, bool named) {
    return (ferry_host){
        .size = sizeof(ferry_host),
        .abi_minor = FERRY_ABI_MINOR,
        .threads = set->settings.options.threads,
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
    };
}
