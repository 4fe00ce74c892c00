#include "train/destinations.h"

#include "data/path.h"
#include "data/write.h"
#include "text/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct destination {
    const char *option, *path;
    const char *may_replace; /* the one file that training reads which this may be */
} destination;

static ferry_status check_spares(const destination *written, const char *path, const char *role,
                                 ferry_error *error) {
    if (path && path != written->may_replace && is_same_file(written->path, path))
        return FAIL(error, FERRY_BAD_ARGUMENT, "%s %s would overwrite %s", written->option,
                    written->path, role);
    return FERRY_OK;
}

static ferry_status check_spares_sources(const trainer *t, const destination *written,
                                         ferry_error *error) {
    const dataset *sets[] = {&t->data, &t->validation_data};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        for (int32_t k = 0; sets[i]->inputs && k < t->work.input_count + t->output_count; k++)
            FERRY_TRY(check_spares(written, sets[i]->inputs[k].path, "the data", error));
    FERRY_TRY(check_spares(written, t->given->labels, "the labels", error));
    FERRY_TRY(check_spares(written, t->given->resume, "the checkpoint to resume", error));
    return check_spares(written, t->given->operand, "the model", error);
}

ferry_status check_destinations(const trainer *t, ferry_error *error) {
    const settings *given = t->given;
    const destination all[] = {{"--export", given->export_file, given->operand},
                               {"--export-labels", given->export_labels, given->labels},
                               {"--checkpoint", given->checkpoint, given->resume},
                               {"--log", given->log, NULL}};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (!all[i].path)
            continue;
        FERRY_TRY(check_spares_sources(t, &all[i], error));
        for (size_t k = 0; k < i; k++)
            if (all[k].path && is_same_file(all[i].path, all[k].path))
                return FAIL(error, FERRY_BAD_ARGUMENT, "%s and %s are the same file, %s",
                            all[k].option, all[i].option, all[i].path);
        if (all[i].path != given->log) /* which may be a pipe, and is opened at once anyway */
            FERRY_TRY(check_writable(all[i].path, error));
    }
    if (given->export_labels && !t->class_names.count)
        return FAIL(error, USAGE_ERROR, "--export-labels needs folders of pictures, or --labels");
    return FERRY_OK;
}

static off_t bytes_of_first_steps(const char *path, uint64_t steps) {
    FILE *old = fopen(path, "r");
    off_t kept = 0;
    char line[512];
    while (old && fgets(line, sizeof line, old) && strchr(line, '\n')) {
        json_t *entry = json_loads(line, 0, NULL);
        json_int_t step = json_integer_value(json_object_get(entry, "step"));
        json_decref(entry);
        if (step < 1 || (uint64_t)step > steps)
            break;
        kept += (off_t)strlen(line);
    }
    if (old)
        fclose(old);
    return kept;
}

ferry_status open_log(const char *path, uint64_t steps, FILE **log, ferry_error *error) {
    struct stat about;
    bool continues = steps && stat(path, &about) == 0 && S_ISREG(about.st_mode) &&
                     truncate(path, bytes_of_first_steps(path, steps)) == 0;
    *log = fopen(path, continues ? "a" : "w");
    if (!*log)
        return FAIL(error, FERRY_IO_ERROR, "%s: cannot write it: %s", path, strerror(errno));
    setvbuf(*log, NULL, _IOLBF, 0);
    return FERRY_OK;
}

static ferry_status export_labels(const labels *names, const char *path, ferry_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < names->count; i++)
        bytes += strlen(names->names[i]) + 1;
    char *text = allocate(bytes + 1, 1), *end = text;
    for (size_t i = 0; i < names->count; i++)
        end = stpcpy(stpcpy(end, names->names[i]), "\n");
    ferry_status status = replace_file(path, NULL, 0, text, bytes, error);
    free(text);
    return status;
}

ferry_status export_results(const trainer *t, ferry_error *error) {
    if (t->given->export_file)
        FERRY_TRY(ferry_session_export(t->work.session, t->given->export_file, error));
    if (t->given->export_labels)
        FERRY_TRY(export_labels(&t->class_names, t->given->export_labels, error));
    return FERRY_OK;
}

static char *unused_checkpoint_path(const char *stem) {
    char *path = format_string("%s.checkpoint", stem);
    for (int number = 2; access(path, F_OK) == 0; number++) {
        free(path);
        path = format_string("%s.%d.checkpoint", stem, number);
    }
    return path;
}

void rescue_checkpoint(const trainer *t, const ferry_progress *place, ferry_error *cause) {
    const settings *given = t->given;
    char *path = given->checkpoint
                     ? format_string("%s", given->checkpoint)
                     : unused_checkpoint_path(given->export_file ? given->export_file : "ferry");
    const ferry_error earlier = *cause;
    ferry_error error;
    if (ferry_session_save_checkpoint(t->work.session, path, place, &error) == FERRY_OK)
        set_error(cause, earlier.status,
                  "%s. Saved a checkpoint after step %llu. To go on, add --resume %s",
                  earlier.message, (unsigned long long)place->step, path);
    else
        set_error(cause, earlier.status, "%s. No checkpoint could be saved: %s", earlier.message,
                  error.message);
    free(path);
}
