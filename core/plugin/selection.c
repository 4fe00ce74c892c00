/* Which backends a session uses. */
#include "plugin/backend.h"

#include "base/error.h"

#include <string.h>

#define TRAINING_BACKEND "train"

static ferry_status list(backend_set *set, backend *chosen, ferry_error *error) {
    for (int32_t i = 0; i < set->listed.count; i++)
        if (set->listed.items[i] == chosen)
            return FERRY_OK;
    if (set->listed.count == MAX_LISTED_BACKENDS)
        return FAIL(error, FERRY_OVER_LIMIT, "a session takes %d backends at most",
                    MAX_LISTED_BACKENDS);
    return LIST_PUSH(&set->memory, set->listed, chosen) ? FERRY_OK : FAIL_NO_MEMORY(error);
}

/* A wrong option is the user's to mend; the next backend would only hide it. */
static bool can_go_on(ferry_status status) {
    return status != FERRY_BAD_ARGUMENT && status != FERRY_NO_MEMORY;
}

static ferry_status list_named(backend_set *set, span name, bool skip_unknown, ferry_error *skipped,
                               ferry_error *error) {
    backend *chosen = NULL;
    ferry_error cause;
    ferry_status status = backend_load_named(set, name, &chosen, &cause);
    if (status == FERRY_OK)
        return list(set, chosen, error);
    bool unknown = !catalog_find(&set->catalog, name);
    if (unknown ? !skip_unknown : !can_go_on(status))
        return FAIL(error, status, "%s", cause.message);
    log_write(&set->settings, unknown ? FERRY_LOG_INFO : FERRY_LOG_WARN, "%s; skipping it",
              cause.message);
    error_append(skipped, "; %s", cause.message);
    return FERRY_OK;
}

bool backend_needs_naming(const manifest *entry) {
    return entry->priority < 0 || strcmp(entry->name, TRAINING_BACKEND) == 0;
}

static ferry_status list_by_priority(backend_set *set, ferry_error *skipped, ferry_error *error) {
    for (int32_t i = 0; i < set->catalog.entries.count; i++) {
        const manifest *entry = &set->catalog.entries.items[i];
        if (backend_needs_naming(entry))
            continue;
        backend *chosen = NULL;
        ferry_error cause;
        ferry_status status = backend_load(set, entry, false, &chosen, &cause);
        if (status == FERRY_OK) {
            FERRY_TRY(list(set, chosen, error));
            continue;
        }
        error_prefix(&cause, "backend %s is not available: ", entry->name);
        if (!can_go_on(status))
            return FAIL(error, status, "%s", cause.message);
        log_write(&set->settings, status == FERRY_UNSUPPORTED ? FERRY_LOG_INFO : FERRY_LOG_WARN,
                  "%s; skipping it", cause.message);
        error_append(skipped, "; %s", cause.message);
    }
    return FERRY_OK;
}

ferry_status backend_set_select(backend_set *set, bool training, ferry_error *error) {
    ferry_error skipped = {0};
    span names = span_of(set->settings.options.backends);
    bool has_list = false;
    for (span name; span_next(&names, ";, \t\r\n", &name); has_list = true)
        FERRY_TRY(list_named(set, name, set->settings.onert_backends, &skipped, error));
    if (!has_list)
        FERRY_TRY(list_by_priority(set, &skipped, error));
    if (training)
        FERRY_TRY(list_named(set, span_of(TRAINING_BACKEND), true, &skipped, error));
    if (set->listed.count)
        return FERRY_OK;
    return FAIL(error, FERRY_BACKEND_ERROR, "no backend is available%s",
                skipped.message[0] ? skipped.message
                                   : ": none is installed beside libferry or on FERRY_PLUGIN_PATH");
}
