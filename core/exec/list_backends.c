/* Tells an app which backends there are to choose from. */
#include "base/error.h"
#include "builtin/builtin.h"
#include "plugin/backend.h"

static ferry_status report_backend(backend_set *set, const manifest *entry,
                                   ferry_backend_report *report, ferry_error *cause) {
    backend *loaded = NULL;
    ferry_status status = backend_load(set, entry, false, &loaded, cause);
    report->by_default = status == FERRY_OK && !backend_needs_naming(entry);
    if (status == FERRY_UNSUPPORTED)
        status = backend_load(set, entry, true, &loaded, cause);
    report->available = status == FERRY_OK;
    report->detail = loaded ? backend_description(loaded) : cause->message;
    report->version = loaded && loaded->tables.version ? loaded->tables.version : "";
    return status;
}

ferry_status ferry_list_backends(const ferry_options *options,
                                 void (*visit)(void *user, const ferry_backend_report *),
                                 void *user, ferry_error *error) {
    if (!visit)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the function to call for each backend is NULL");
    backend_set set;
    ferry_status status = backend_set_open(&set, &builtin_backend, options, NULL, error);
    for (int32_t i = 0; status == FERRY_OK && i <= set.catalog.entries.count; i++) {
        bool is_builtin = i == set.catalog.entries.count;
        const manifest *entry = is_builtin ? set.builtin->manifest : &set.catalog.entries.items[i];
        ferry_backend_report report = {.size = sizeof report,
                                       .name = entry->name,
                                       .path = entry->library,
                                       .aliases = entry->aliases,
                                       .priority = entry->priority};
        ferry_error cause;
        if (report_backend(&set, entry, &report, &cause) == FERRY_NO_MEMORY)
            status = FAIL_NO_MEMORY(error);
        report.by_default &= !is_builtin;
        if (status == FERRY_OK)
            visit(user, &report);
    }
    backend_set_close(&set);
    return status;
}
