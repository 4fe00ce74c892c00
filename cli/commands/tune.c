/* ferry tune: finds the fastest split by measurement, and writes it as a placement file. */
#include "ferry/tune.h"
#include "clashes.h"
#include "commands/commands.h"
#include "data/write.h"
#include "text/format.h"
#include "workload.h"

#include <stdlib.h>

static void print_placement(void *user, const ferry_timed_placement *timed) {
    bool *has_title = user;
    if (!*has_title && timed->backend_count == 1)
        warning("only %s takes this model's operators; name others with --backends",
                timed->backends[0]);
    if (!*has_title)
        printf("%10s  %s\n", "median ms", "placement");
    *has_title = true;
    printf("%10.4g  %s:", timed->median_ms,
           printable(timed->preferred ? timed->preferred : "a split").text);
    for (int32_t b = 0; b < timed->backend_count; b++)
        if (timed->operator_counts[b])
            printf(" %d on %s", timed->operator_counts[b], printable(timed->backends[b]).text);
    puts(timed->is_chosen ? "  <- chosen" : "");
}

static ferry_status tune_into(const settings *given, workload *work, const char *path,
                              ferry_error *error) {
    bool has_title = false;
    const ferry_tuning tuning =
        FERRY_TUNING(.runs = given->runs, .visit = print_placement, .user = &has_title);
    FERRY_TRY(check_writable(path, error));
    FERRY_TRY(workload_open_model(given, work, error));
    FERRY_TRY(workload_start_session(work, NULL, error));
    FERRY_TRY(workload_load_inputs(given, work, true, error));
    FERRY_TRY(ferry_session_tune(work->session, path, &tuning, error));
    printf("Wrote %s. Use it with --placement or FERRY_PLACEMENT.\n", path);
    return FERRY_OK;
}

ferry_status command_tune(const settings *given, ferry_error *error) {
    if (given->op_backend || given->placement)
        return FAIL(error, USAGE_ERROR, "tune chooses the pins itself, so it takes none");
    char *path = placement_path(given);
    workload work = {0};
    ferry_status status = tune_into(given, &work, path, error);
    workload_close(&work);
    free(path);
    return status;
}
