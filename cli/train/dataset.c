#include "data/path.h"
#include "matching.h"
#include "train/classes.h"
#include "train/tables.h"

#include <stdlib.h>
#include <string.h>

static ferry_status count_samples(dataset *data, const source *added, const source **first,
                                  ferry_error *error) {
    if (!*first)
        *first = added;
    data->count = (*first)->count;
    if (added->count != data->count)
        return FAIL(error, FERRY_BAD_DATA, "the sample counts differ: %s has %zu, and %s has %zu",
                    (*first)->path, data->count, added->path, added->count);
    return FERRY_OK;
}

/* The input that the file also feeds, as in an autoencoder; or -1. */
static int32_t input_fed_by(const trainer *t, const char *const *input_paths, const char *path) {
    for (int32_t i = 0; i < t->work.input_count; i++)
        if (input_paths[i] && is_same_file(input_paths[i], path))
            return i;
    return -1;
}

static ferry_status open_input(trainer *t, dataset *made, int32_t index, ferry_error *error) {
    source *input = &made->inputs[index];
    const picture_folders *found = &input->pictures;
    if (is_table(input->path))
        FERRY_TRY(table_read_input(t, made, index, error));
    FERRY_TRY(source_open_input(input, t->work.session, index, &t->scalings[index], error));
    if (input->kind != SOURCE_PICTURES)
        return FERRY_OK;
    return within(classes_number(t, &found->names, found->classes, found->count, error), error,
                  input->path);
}

/* One class too many is often a typing error, which the list shows. */
static ferry_status open_named_target(const trainer *t, source *target, int32_t index,
                                      ferry_error *error) {
    enum { LISTED_CLASSES = 12 };
    const labels *names = &t->class_names;
    ferry_status status = source_open_named_target(target, target->cells, names->count,
                                                   t->work.session, index, error);
    for (size_t i = 0; status != FERRY_OK && i < names->count && i < LISTED_CLASSES; i++) {
        size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used, "%s\"%.60s\"",
                 i ? ", " : ". Among them are ", names->names[i]);
    }
    return status;
}

static ferry_status open_target(trainer *t, dataset *made, int32_t index,
                                const char *const *input_paths, ferry_error *error) {
    source *target = &made->targets[index];
    int32_t twin = input_fed_by(t, input_paths, target->path);
    if (!target->cells && is_table(target->path))
        FERRY_TRY(table_read_target(t, made, index, error));
    if (target->cells && !target->stored.data)
        return open_named_target(t, target, index, error);
    return source_open_target(target, t->work.session, index, twin >= 0 ? &t->scalings[twin] : NULL,
                              error);
}

static ferry_status open_sources(trainer *t, dataset *made, const char *const *input_paths,
                                 const char *const *target_paths, ferry_error *error) {
    const source *first = NULL, *pictures = NULL;
    bool has_table = false;
    for (int32_t i = 0; i < t->output_count; i++)
        made->targets[i].path = target_paths[i];
    for (int32_t i = 0; i < t->work.input_count; i++) {
        source *input = &made->inputs[i];
        input->path = input_paths[i];
        if (!input->path)
            continue;
        FERRY_TRY(open_input(t, made, i, error));
        FERRY_TRY(count_samples(made, input, &first, error));
        pictures = input->kind == SOURCE_PICTURES ? input : pictures;
        has_table |= input->cells != NULL;
    }
    FERRY_TRY(workload_prepare(&t->work, error)); /* a resized input changes the outputs */
    for (int32_t i = 0; i < t->output_count; i++) {
        if (!made->targets[i].path)
            continue;
        FERRY_TRY(open_target(t, made, i, input_paths, error));
        FERRY_TRY(count_samples(made, &made->targets[i], &first, error));
        pictures = NULL;
        has_table |= made->targets[i].cells != NULL;
    }
    if (made == &t->data && !has_table &&
        (t->given->target_columns.count || t->given->dropped_columns.count))
        return FAIL(error, USAGE_ERROR, "only a .csv or .tsv file has columns to choose");
    if (!pictures || !t->output_count)
        return FERRY_OK;
    made->targets[0] = (source){.path = pictures->path, .count = pictures->count};
    return source_open_named_target(&made->targets[0], pictures->pictures.classes,
                                    t->class_names.count, t->work.session, 0, error);
}

static ferry_status check_like_training_data(const trainer *t, const dataset *data,
                                             ferry_error *error) {
    for (int32_t i = 0; i < t->work.input_count; i++)
        if (!ferry_shape_equal(&data->inputs[i].sample_shape, &t->data.inputs[i].sample_shape))
            return FAIL(error, FERRY_BAD_DATA,
                        "%s: its samples have another shape than those of %s", data->inputs[i].path,
                        t->data.inputs[i].path);
    for (int32_t i = 0; i < t->output_count; i++)
        if (!data->targets[i].kind != !t->data.targets[i].kind)
            return FAIL(error, FERRY_BAD_DATA,
                        "%s needs both --target and --val-target, or neither",
                        port_text(t->work.session, OUTPUTS, i).text);
    return FERRY_OK;
}

static ferry_status read_samples(void *user, const uint32_t *samples, int32_t count,
                                 void *const *inputs, void *const *targets, ferry_error *error) {
    dataset *data = user;
    for (int32_t i = 0; i < data->input_count; i++)
        if (inputs[i])
            FERRY_TRY(source_read(&data->inputs[i], samples, (size_t)count, inputs[i], error));
    for (int32_t i = 0; i < data->output_count; i++)
        if (targets[i])
            FERRY_TRY(source_read(&data->targets[i], samples, (size_t)count, targets[i], error));
    return FERRY_OK;
}

static void describe_dataset(dataset *data) {
    size_t ports = (size_t)data->input_count + (size_t)data->output_count;
    data->columns = allocate(ports, sizeof *data->columns);
    for (size_t i = 0; i < ports; i++) {
        const source *from = &data->inputs[i];
        data->columns[i] = (ferry_column){.sample_bytes = from->sample_bytes,
                                          .type = from->type,
                                          .is_one_hot = from->kind == SOURCE_ONE_HOT};
    }
    data->described =
        FERRY_DATASET(.count = data->count, .input_count = data->input_count,
                      .target_count = data->output_count, .inputs = data->columns,
                      .targets = data->columns + data->input_count, .read = read_samples,
                      .user = data, .name = data->input_count ? data->inputs[0].path : NULL);
}

ferry_status dataset_open(trainer *t, dataset *made, bool is_validation, ferry_error *error) {
    const settings *given = t->given;
    const ferry_session *session = t->work.session;
    size_t inputs = (size_t)t->work.input_count, ports = inputs + (size_t)t->output_count;
    made->inputs = allocate(ports, sizeof *made->inputs);
    made->targets = made->inputs + inputs;
    made->input_count = t->work.input_count;
    made->output_count = t->output_count;
    const char **paths = allocate(ports, sizeof *paths);
    const string_list *files = is_validation ? &given->validation_inputs : &given->inputs;
    ferry_status status = match_arguments(session, INPUTS, files, paths, error);
    if (status == FERRY_OK && files->count)
        status = require_all_inputs(session, paths, is_validation ? "--val-input" : "-i", error);
    if (status == FERRY_OK)
        status = match_arguments(session, OUTPUTS,
                                 is_validation ? &given->validation_targets : &given->targets,
                                 paths + inputs, error);
    if (status == FERRY_OK)
        status = open_sources(t, made, paths, paths + inputs, error);
    if (status == FERRY_OK && is_validation)
        status = check_like_training_data(t, made, error);
    describe_dataset(made);
    free(paths);
    return status;
}

void dataset_close(dataset *data) {
    for (int32_t i = 0; i < data->input_count + data->output_count; i++)
        source_close(&data->inputs[i]);
    free(data->inputs);
    free(data->columns);
}

ferry_status select_samples(trainer *t, ferry_error *error) {
    float share = t->given->validation_split;
    t->training_samples = allocate(t->data.count, sizeof *t->training_samples);
    t->training_count = ferry_split_samples(t->data.count, share, t->training_samples);
    if (t->data.count && !t->training_count)
        return FAIL(error, FERRY_BAD_DATA,
                    "--val-split %g leaves none of the %zu samples to train on", share,
                    t->data.count);
    return FERRY_OK;
}
