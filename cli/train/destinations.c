#include "train/destinations.h"

#include "data/path.h"
#include "data/write.h"
#include "ferry/adapter.h"
#include "text/format.h"
#include "text/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool may_write(const settings *given, const char *path) {
    return path && (given->epochs != 0 || !holds_bytes(path));
}

static uint64_t steps_saved_in(const char *path) {
    ferry_checkpoint_info info;
    bool is_one = holds_bytes(path) && ferry_checkpoint_describe(path, &info, NULL) == FERRY_OK;
    return is_one ? info.progress.step : 0;
}

static ferry_status check_keeps_progress(const trainer *t, ferry_error *error) {
    const char *path = t->given->checkpoint;
    if (!may_write(t->given, path) || !holds_bytes(path))
        return FERRY_OK;
    ferry_checkpoint_info info;
    ferry_status status = ferry_checkpoint_describe(path, &info, error);
    if (status != FERRY_OK) /* one from a later Ferry is worth keeping; a damaged one is not */
        return status == FERRY_BAD_DATA ? FERRY_OK : status;
    if (info.progress.step > t->resumed.step)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "%s holds training up to step %llu, which this run would replace. To go on, "
                    "give --resume %s; to start %s, remove it or choose another --checkpoint",
                    path, (unsigned long long)info.progress.step, path,
                    t->given->resume ? "from the earlier one" : "again");
    return FERRY_OK;
}

/* A run that neither trains nor validates is only there to write its files. */
static ferry_status report_kept(const trainer *t, const char *path, ferry_error *error) {
    if (!trainer_validates(t))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "%s exists, and --epochs 0 replaces no file; remove it or choose another name",
                    path);
    warning("--epochs 0 replaces no file, so %s stays as it is", printable(path).text);
    return FERRY_OK;
}

/* The library makes a folder that is missing, so then its parent must take new files. */
static ferry_status check_adapter_path(const trainer *t, ferry_error *error) {
    const settings *given = t->given;
    if (!given->lora_rank || given->classes)
        return FAIL(error, USAGE_ERROR, "--export-adapter needs --lora, and cannot hold --classes");
    struct stat found;
    bool is_folder = stat(given->export_adapter, &found) == 0 && S_ISDIR(found.st_mode);
    char *path =
        format_string(is_folder ? "%s/adapter_model.safetensors" : "%s", given->export_adapter);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    ferry_status status =
        may_write(given, path)
            ? check_writable(path, error)
            : FAIL(error, FERRY_BAD_ARGUMENT, "%s exists, and --epochs 0 replaces no file", path);
    free(path);
    return status;
}

ferry_status check_destinations(const trainer *t, ferry_error *error) {
    const settings *given = t->given;
    const char *const paths[] = {given->export_file, given->export_labels, given->checkpoint};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (may_write(given, paths[i]))
            FERRY_TRY(check_writable(paths[i], error));
    if (given->export_adapter)
        FERRY_TRY(check_adapter_path(t, error));
    if (given->export_labels && !t->class_names.count)
        return FAIL(error, USAGE_ERROR, "--export-labels needs folders of pictures, or --labels");
    if (given->export_file && !may_write(given, given->export_file))
        return report_kept(t, given->export_file, error);
    return check_keeps_progress(t, error);
}

/* ---- The log ---- */

typedef struct log_part {
    off_t bytes;
    uint64_t last_step;
} log_part;

static log_part first_steps(const char *path, uint64_t steps) {
    FILE *old = fopen(path, "r");
    log_part part = {0};
    char *line = NULL;
    size_t room = 0;
    while (old && getline(&line, &room, old) > 0 && strchr(line, '\n')) {
        json_t *entry = json_loads(line, 0, NULL);
        json_int_t step = json_integer_value(json_object_get(entry, "step"));
        json_decref(entry);
        if (step < 1 || (uint64_t)step > steps)
            break;
        part = (log_part){part.bytes + (off_t)strlen(line), (uint64_t)step};
    }
    free(line);
    if (old)
        fclose(old);
    return part;
}

/* Where stopped runs without --checkpoint were saved, from number 1. */
static char *rescue_path(const settings *given, int number) {
    const char *stem = given->export_file ? given->export_file : "ferry";
    return number == 1 ? format_string("%s.checkpoint", stem)
                       : format_string("%s.%d.checkpoint", stem, number);
}

static int rescue_count(const settings *given) {
    for (int count = 0;; count++) {
        char *path = rescue_path(given, count + 1);
        bool exists = access(path, F_OK) == 0;
        free(path);
        if (!exists)
            return count;
    }
}

static ferry_status copy_file(const char *from, const char *to, ferry_error *error) {
    mapped_file file;
    ferry_status status = within(map_file(from, &file, error), error, from);
    if (status == FERRY_OK)
        status = ferry_file_write(to, NULL, 0, file.bytes, file.count, error);
    unmap_file(&file);
    return status;
}

/* Starting again after such a stop is too common to refuse, so that run's log joins its state. */
static ferry_status keep_stopped_log(const settings *given, ferry_error *error) {
    int count = rescue_count(given);
    if (!count)
        return FERRY_OK;
    char *checkpoint = rescue_path(given, count), *copy = format_string("%s.log", checkpoint);
    uint64_t steps = steps_saved_in(checkpoint);
    ferry_status status = FERRY_OK;
    if (steps && first_steps(given->log, UINT64_MAX).last_step == steps &&
        access(copy, F_OK) != 0) {
        status = copy_file(given->log, copy, error);
        if (status == FERRY_OK)
            warning("starting again without --resume; the log of the stopped run is now %s",
                    printable(copy).text);
    }
    free(checkpoint);
    free(copy);
    return status;
}

ferry_status open_log(const settings *given, uint64_t steps, FILE **log, ferry_error *error) {
    const char *path = given->log;
    bool exists = holds_bytes(path);
    if (exists && !steps)
        FERRY_TRY(keep_stopped_log(given, error));
    bool continues = exists && steps && truncate(path, first_steps(path, steps).bytes) == 0;
    *log = fopen(path, continues ? "a" : "w");
    if (!*log)
        return FAIL(error, FERRY_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
    setvbuf(*log, NULL, _IOLBF, 0);
    return FERRY_OK;
}

/* ---- Results ---- */

static ferry_status export_labels(const labels *names, const char *path, ferry_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < names->count; i++)
        bytes += strlen(names->names[i]) + 1;
    char *text = allocate(bytes + 1, 1), *end = text;
    for (size_t i = 0; i < names->count; i++)
        end = stpcpy(stpcpy(end, names->names[i]), "\n");
    ferry_status status = ferry_file_write(path, NULL, 0, text, bytes, error);
    free(text);
    return status;
}

ferry_status export_results(const trainer *t, ferry_error *error) {
    const settings *given = t->given;
    if (given->export_adapter)
        FERRY_TRY(ferry_session_export_adapter(t->work.session, given->export_adapter, error));
    if (may_write(given, given->export_file))
        FERRY_TRY((given->export_float ? ferry_session_export_float : ferry_session_export)(
            t->work.session, given->export_file, error));
    if (!may_write(given, given->export_labels) ||
        (given->labels && is_same_file(given->export_labels, given->labels)))
        return FERRY_OK;
    return export_labels(&t->class_names, given->export_labels, error);
}

void rescue_checkpoint(const trainer *t, const ferry_progress *place, ferry_error *cause) {
    const settings *given = t->given;
    const ferry_error earlier = *cause;
    char *spare = rescue_path(given, rescue_count(given) + 1);
    /* The weights may be on their way to diverging, and must not replace a good checkpoint. */
    bool is_sound = earlier.status != FERRY_NOT_FINITE;
    const char *path = given->checkpoint && is_sound ? given->checkpoint : spare;
    ferry_error error;
    ferry_status status = ferry_session_save_checkpoint(t->work.session, path, place, &error);
    if (status != FERRY_OK && path != spare) {
        path = spare;
        status = ferry_session_save_checkpoint(t->work.session, path, place, NULL);
    }
    if (status == FERRY_OK)
        set_error(cause, earlier.status,
                  "%s. Saved a checkpoint after step %llu. To go on, add --resume %s",
                  earlier.message, (unsigned long long)place->step, path);
    else
        set_error(cause, earlier.status, "%s. No checkpoint could be saved: %s", earlier.message,
                  error.message);
    free(spare);
}
