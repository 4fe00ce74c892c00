/* ferry backends: what is installed, and whether it works here. */
#include "commands/commands.h"
#include "text/format.h"
#include "text/json.h"
#include "workload.h"

static void append_json(void *list, const ferry_backend_report *backend) {
    json_array_append_new(
        list, json_pack("{so sb so so so so sb si}", "name", json_of_text(backend->name),
                        "available", backend->available, "path", json_of_text(backend->path),
                        "detail", json_of_text(backend->detail), "version",
                        json_of_text(backend->version), "aliases", json_of_text(backend->aliases),
                        "by_default", backend->by_default, "priority", backend->priority));
}

static void print_row(void *user, const ferry_backend_report *backend) {
    (void)user;
    const char *state = !backend->available   ? "unavailable"
                        : backend->by_default ? "default"
                                              : "on request";
    printf("%-10s %-12s ", printable(backend->name).text, state);
    print_escaped(stdout, backend->detail);
    if (*backend->path) {
        printf("\n%24s", "");
        print_escaped(stdout, backend->path);
    }
    putchar('\n');
}

ferry_status command_backends(const settings *given, ferry_error *error) {
    workload work;
    workload_begin(given, &work);
    json_t *list = json_array();
    ferry_status status =
        ferry_list_backends(&work.options, given->json ? append_json : print_row, list, error);
    if (status == FERRY_OK && given->json)
        json_print(list);
    else
        json_decref(list);
    workload_close(&work);
    return status;
}
