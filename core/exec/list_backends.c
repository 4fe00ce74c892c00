/* Tells an app which backends and devices there are to choose from. */
#include "base/error.h"
#include "builtin/builtin.h"
#include "ferry/devices.h"
#include "plugin/backend.h"

static ferry_status report_backend(backend_set *set, const manifest *entry,
                                   ferry_backend_report *report, backend **result,
                                   ferry_error *cause) {
    ferry_status status = backend_load(set, entry, false, result, cause);
    report->by_default = status == FERRY_OK && !backend_needs_naming(entry);
    if (status == FERRY_UNSUPPORTED)
        status = backend_load(set, entry, true, result, cause);
    const backend *loaded = *result;
    report->available = status == FERRY_OK;
    report->detail = loaded ? backend_description(loaded) : cause->message;
    report->version = loaded && loaded->tables.version ? loaded->tables.version : "";
    return status;
}

/* `opened` is NULL for a backend that is not available. */
typedef void backend_visitor(void *user, const ferry_backend_report *report, const backend *opened);

static ferry_status visit_backends(const ferry_options *options, backend_visitor *visit, void *user,
                                   ferry_error *error) {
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
        backend *loaded = NULL;
        ferry_error cause;
        if (report_backend(&set, entry, &report, &loaded, &cause) == FERRY_NO_MEMORY)
            status = FAIL_NO_MEMORY(error);
        report.by_default &= !is_builtin;
        if (status == FERRY_OK)
            visit(user, &report, loaded);
    }
    backend_set_close(&set);
    return status;
}

typedef struct listing {
    void (*visit_backend)(void *user, const ferry_backend_report *);
    void (*visit_device)(void *user, const char *backend_name, const ferry_device *);
    void *user;
    const char *backend_name;
} listing;

static void show_backend(void *user, const ferry_backend_report *report, const backend *opened) {
    (void)opened;
    const listing *self = user;
    self->visit_backend(self->user, report);
}

ferry_status ferry_list_backends(const ferry_options *options,
                                 void (*visit)(void *user, const ferry_backend_report *),
                                 void *user, ferry_error *error) {
    if (!visit)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the function to call for each backend is NULL");
    return visit_backends(options, show_backend, &(listing){.visit_backend = visit, .user = user},
                          error);
}

static void show_device(void *user, const ferry_device *given) {
    const listing *self = user;
    ferry_device device;
    copy_sized(&device, sizeof device, given);
    device.size = sizeof device;
    device.id = device.id ? device.id : "";
    device.name = device.name ? device.name : "";
    self->visit_device(self->user, self->backend_name, &device);
}

/* One broken driver must not hide the others' devices. */
static void show_devices(void *user, const ferry_backend_report *report, const backend *opened) {
    listing *self = user;
    ferry_error cause;
    if (!opened || opened == opened->set->builtin)
        return;
    self->backend_name = report->name;
    if (!opened->tables.list_devices)
        show_device(self, &(ferry_device){sizeof(ferry_device), .name = report->detail,
                                          .kind = backend_is_device(opened) ? FERRY_DEVICE_OTHER
                                                                            : FERRY_DEVICE_CPU,
                                          .is_chosen = true});
    else if (device_result(opened, opened->tables.list_devices(opened->context, show_device, self),
                           &cause) != FERRY_OK)
        log_write(&opened->set->settings, FERRY_LOG_WARN, "cannot list devices: %s", cause.message);
}

ferry_status ferry_list_devices(const ferry_options *options,
                                void (*visit)(void *user, const char *backend_name,
                                              const ferry_device *device),
                                void *user, ferry_error *error) {
    if (!visit)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the function to call for each device is NULL");
    return visit_backends(options, show_devices, &(listing){.visit_device = visit, .user = user},
                          error);
}
