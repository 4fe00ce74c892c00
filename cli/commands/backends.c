/* ferry backends: what is installed, whether it works here, and on which devices. */
#include "commands/commands.h"
#include "text/format.h"
#include "text/json.h"
#include "workload.h"

#include <ferry/devices.h>

typedef struct listing {
    json_t *devices; /* a list for each backend's name */
    json_t *backends;
} listing;

static void note_device(void *user, const char *backend, const ferry_device *device) {
    static const char *const kinds[] = {"other", "cpu", "gpu", "npu"};
    const listing *self = user;
    const char *kind = kinds[(unsigned)device->kind <= FERRY_DEVICE_NPU ? device->kind : 0];
    if (!json_object_get(self->devices, backend))
        json_object_set_new_nocheck(self->devices, backend, json_array());
    json_array_append_new(json_object_get(self->devices, backend),
                          json_pack("{so so ss sb sI}", "id", json_of_text(device->id), "name",
                                    json_of_text(device->name), "kind", kind, "chosen",
                                    device->is_chosen, "memory_bytes",
                                    (json_int_t)device->memory_bytes));
}

static void append_json(void *user, const ferry_backend_report *backend) {
    const listing *self = user;
    json_t *devices = json_object_get(self->devices, backend->name);
    json_array_append_new(
        self->backends,
        json_pack("{so sb so so so so sb si so}", "name", json_of_text(backend->name), "available",
                  backend->available, "path", json_of_text(backend->path), "detail",
                  json_of_text(backend->detail), "version", json_of_text(backend->version),
                  "aliases", json_of_text(backend->aliases), "by_default", backend->by_default,
                  "priority", backend->priority, "devices",
                  devices ? json_incref(devices) : json_array()));
}

static void print_choice(const char *backend, json_t *device) {
    const char *id = "", *name = "", *kind = "";
    int is_chosen = 0;
    json_unpack(device, "{ss ss ss sb}", "id", &id, "name", &name, "kind", &kind, "chosen",
                &is_chosen);
    if (!*id)
        return;
    printf("\n%22s%c %s.device=", "", is_chosen ? '*' : ' ', printable(backend).text);
    print_escaped(stdout, id);
    printf("  %s  ", kind);
    print_escaped(stdout, name);
}

static void print_row(void *user, const ferry_backend_report *backend) {
    const json_t *devices = json_object_get(((const listing *)user)->devices, backend->name);
    const char *state = !backend->available   ? "unavailable"
                        : backend->by_default ? "default"
                                              : "on request";
    printf("%-10s %-12s ", printable(backend->name).text, state);
    print_escaped(stdout, backend->detail);
    if (*backend->path) {
        printf("\n%24s", "");
        print_escaped(stdout, backend->path);
    }
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_choice(backend->name, json_array_get(devices, i));
    putchar('\n');
}

ferry_status command_backends(const settings *given, ferry_error *error) {
    workload work;
    workload_begin(given, &work);
    listing found = {json_object(), json_array()};
    ferry_status status = ferry_list_devices(&work.options, note_device, &found, error);
    if (status == FERRY_OK)
        status = ferry_list_backends(&work.options, given->json ? append_json : print_row, &found,
                                     error);
    if (status == FERRY_OK && given->json)
        json_print(found.backends);
    else
        json_decref(found.backends);
    json_decref(found.devices);
    workload_close(&work);
    return status;
}
