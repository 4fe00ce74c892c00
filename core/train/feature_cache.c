/* Runs the frozen start of a model once over a run's data. Later batches start from the results. */
#include "train/fit.h"

#include "base/size.h"
#include "platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_CACHED_BYTES (2ULL << 30U)
enum { MOST_BYTES_IN_MEMORY = 64 << 20 };

/* Writable bytes that the system may page out. NULL, with a warning, if there are none. */
static uint8_t *map_temporary_file(const settings *chosen, size_t bytes) {
    const char *folder = settings_variable(chosen, "TMPDIR");
    if (!folder && access("/tmp", W_OK) != 0) /* as in an Android app */
        folder = chosen->options.cache_folder;
    const char *action = "make";
    char path[PATH_MAX];
    void *pages = MAP_FAILED;
    snprintf(path, sizeof path, "%s/ferry-XXXXXX", folder ? folder : "/tmp");
    int descriptor = mkostemp(path, O_CLOEXEC), failure = errno;
    if (descriptor >= 0) {
        unlink(path);
        /* Reserving the space now turns a full disk into an error, instead of a later SIGBUS. */
        failure = platform_reserve(descriptor, (off_t)bytes);
        action = failure ? "reserve" : "map";
        if (!failure) {
            pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
            failure = errno;
        }
        close(descriptor);
    }
    if (pages != MAP_FAILED)
        return pages;
    log_write(chosen, FERRY_LOG_WARN,
              "the frozen layers will run in every epoch: cannot %s a temporary file in TMPDIR or "
              "/tmp: %s",
              action, strerror(failure));
    return NULL;
}

/* In the data's order, so that a sample's features never depend on the shuffle or on a resume. */
static ferry_status compute_features(fit_run *run, fit_data *data, uint8_t *cache) {
    size_t total = data->given.count, bytes = run->feature_bytes;
    fit_selection all = {data, total, POOL_NEW(&run->memory, uint32_t, total)};
    if (!all.samples)
        return FAIL_NO_MEMORY(run->error);
    ferry_split_samples(total, 0, all.samples);
    for (size_t first = 0;;) {
        run->report.done = (double)first / (double)total;
        FERRY_TRY(fit_tell(run, FERRY_FIT_FEATURES));
        size_t count = fit_batch_length(run, &all, first);
        if (!count)
            return FERRY_OK;
        FERRY_TRY(fit_load_batch(run, &all, first));
        ferry_status status = ferry_session_compute_features(run->session, cache + first * bytes,
                                                             count * bytes, run->error);
        FERRY_TRY(fit_name_sample(run, &all, first, status));
        first += count;
    }
}

static ferry_status cache_dataset(fit_run *run, fit_data *data) {
    const settings *chosen = &run->session->executor.program.backends.settings;
    size_t bytes = size_times(data->given.count, run->feature_bytes);
    if (!bytes || bytes > MOST_CACHED_BYTES)
        return FERRY_OK;
    bool in_memory = run->given.feature_cache == FERRY_FEATURES_ANYWHERE &&
                     bytes <= MOST_BYTES_IN_MEMORY && !chosen->options.memory_limit;
    uint8_t *cache =
        in_memory ? pool_uninitialized(&run->memory, bytes) : map_temporary_file(chosen, bytes);
    if (!cache)
        return in_memory ? FAIL_NO_MEMORY(run->error) : FERRY_OK;
    ferry_status status = compute_features(run, data, cache);
    data->features = cache;
    data->mapped_bytes = in_memory ? 0 : bytes;
    return status;
}

ferry_status fit_cache_features(fit_run *run) {
    if (run->report.epochs < 2 || run->given.feature_cache == FERRY_FEATURES_NOT_CACHED)
        return FERRY_OK;
    run->features =
        pool_aligned(&run->memory, size_times((size_t)run->report.batch, run->feature_bytes));
    if (!run->features)
        return FAIL_NO_MEMORY(run->error);
    if (!run->pictures)
        FERRY_TRY(cache_dataset(run, &run->data));
    return cache_dataset(run, &run->validation_data);
}

void fit_release_features(fit_data *data) {
    if (data->mapped_bytes)
        munmap(data->features, data->mapped_bytes);
    data->features = NULL;
    data->mapped_bytes = 0;
}
