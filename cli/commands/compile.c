/* ferry compile: stores what the backends compile in a copy of the model. */
#include "clashes.h"
#include "commands/commands.h"
#include "data/write.h"
#include "ferry/tune.h"
#include "text/format.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

static ferry_status read_shapes(const settings *given, workload *work, ferry_shape **shapes,
                                ferry_error *error) {
    work->options.prepares_later = true;
    FERRY_TRY(workload_start_session(work, NULL, error));
    FERRY_TRY(workload_load_inputs(given, work, true, error));
    *shapes = allocate((size_t)work->input_count, sizeof **shapes);
    for (int32_t i = 0; i < work->input_count; i++)
        (*shapes)[i] = ferry_session_input(work->session, i)->shape;
    return FERRY_OK;
}

static ferry_status compile_signature(workload *work, const ferry_shape *shapes,
                                      ferry_error *error) {
    ferry_model *compiled = NULL;
    FERRY_TRY(ferry_model_compile(work->model, &work->options, shapes, &compiled, error));
    ferry_model_destroy(work->model);
    work->model = compiled;
    return FERRY_OK;
}

/* Shapes belong to one signature's inputs. Without them, or a name, all are compiled. */
static ferry_status compile_all(const settings *given, workload *work, ferry_error *error) {
    ferry_shape *shapes = NULL;
    ferry_status status = given->shapes.count ? read_shapes(given, work, &shapes, error) : FERRY_OK;
    if (status == FERRY_OK)
        status = compile_signature(work, shapes, error);
    free(shapes);
    const bool is_one = given->signature || given->shapes.count;
    for (int32_t i = 0;
         status == FERRY_OK && !is_one && i < ferry_model_signature_count(work->model); i++) {
        const ferry_signature *signature = ferry_model_signature(work->model, i);
        work->options.signature = signature->key;
        if (signature->subgraph != 0)
            status = within(compile_signature(work, NULL, error), error, signature->key);
    }
    return status;
}

static size_t count_forms(const ferry_model *model, size_t *bytes) {
    const ferry_model_info *info = ferry_model_describe(model);
    size_t count = 0;
    for (int32_t i = 0; i < info->metadata_count; i++) {
        const ferry_metadata *entry = info->metadata[i];
        if (strncmp(entry->name, FERRY_COMPILED_PREFIX, strlen(FERRY_COMPILED_PREFIX)) != 0)
            continue;
        count++;
        *bytes += entry->bytes;
    }
    return count;
}

static ferry_status compile_into(const settings *given, workload *work, const char *path,
                                 ferry_error *error) {
    FERRY_TRY(check_writable(path, error));
    FERRY_TRY(workload_open_model(given, work, error));
    size_t old_bytes = 0, bytes = 0;
    const size_t old_count = count_forms(work->model, &old_bytes);
    FERRY_TRY(compile_all(given, work, error));
    const size_t count = count_forms(work->model, &bytes);
    if (count == 0)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "no backend has a compiled form of any part of this model; name one that "
                    "compiles with --backends, and see what it takes with `ferry plan`");
    FERRY_TRY(ferry_model_save(work->model, path, error));
    printf("Wrote %s, with %zu compiled partition%s (%zu new) in %s.\n", printable(path).text,
           count, plural(count), count - old_count, bytes_text(bytes).text);
    return FERRY_OK;
}

ferry_status command_compile(const settings *given, ferry_error *error) {
    char *path = compiled_path(given);
    workload work = {0};
    ferry_status status = compile_into(given, &work, path, error);
    workload_close(&work);
    free(path);
    return status;
}
