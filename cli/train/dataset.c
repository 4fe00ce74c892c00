#include "data/path.h"
#include "matching.h"
#include "train/classes.h"

#include <math.h>
#include <stdlib.h>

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

static ferry_status open_sources(trainer *t, dataset *made, const char *const *input_paths,
                                 const char *const *target_paths, ferry_error *error) {
    ferry_session *session = t->work.session;
    const source *first = NULL, *pictures = NULL;
    for (int32_t i = 0; i < t->work.input_count; i++) {
        source *input = &made->inputs[i];
        if (!input_paths[i])
            continue;
        FERRY_TRY(source_open_input(input, input_paths[i], session, i, &t->scalings[i], error));
        if (input->kind == SOURCE_PICTURES)
            FERRY_TRY(classes_number(t, input, error));
        FERRY_TRY(count_samples(made, input, &first, error));
        pictures = input->kind == SOURCE_PICTURES ? input : pictures;
    }
    FERRY_TRY(workload_prepare(&t->work, error)); /* a resized input changes the outputs */
    for (int32_t i = 0; i < t->output_count; i++) {
        const char *path = target_paths[i];
        if (!path)
            continue;
        int32_t twin = input_fed_by(t, input_paths, path);
        FERRY_TRY(source_open_target(&made->targets[i], path, session, i, t->training.loss,
                                     twin >= 0 ? &t->scalings[twin] : NULL, error));
        FERRY_TRY(count_samples(made, &made->targets[i], &first, error));
        pictures = NULL;
    }
    if (pictures && t->output_count)
        return source_open_folder_target(&made->targets[0], pictures, t->class_names.count, session,
                                         t->training.loss, error);
    return FERRY_OK;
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

ferry_status dataset_open(trainer *t, dataset *made, bool is_validation, ferry_error *error) {
    const settings *given = t->given;
    const ferry_session *session = t->work.session;
    size_t inputs = (size_t)t->work.input_count, ports = inputs + (size_t)t->output_count;
    made->inputs = allocate(ports, sizeof *made->inputs);
    made->targets = made->inputs + inputs;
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
    free(paths);
    return status;
}

void dataset_close(const trainer *t, dataset *data) {
    for (int32_t i = 0; data->inputs && i < t->work.input_count + t->output_count; i++)
        source_close(&data->inputs[i]);
    free(data->inputs);
    unmap_file(&data->features);
}

void shuffle_samples(uint32_t *samples, size_t count, uint64_t seed) {
    for (size_t i = count; i > 1; i--) {
        size_t other = next_random(&seed) % i;
        uint32_t moved = samples[i - 1];
        samples[i - 1] = samples[other];
        samples[other] = moved;
    }
}

selection select_all(dataset *data) {
    selection all = {data, data->count, allocate(data->count, sizeof *all.samples)};
    for (size_t i = 0; i < data->count; i++)
        all.samples[i] = (uint32_t)i;
    return all;
}

static int ascending(const void *a, const void *b) {
    return *(const uint32_t *)a < *(const uint32_t *)b ? -1 : 1;
}

ferry_status select_samples(trainer *t, ferry_error *error) {
    float share = t->given->validation_split;
    t->training_set = select_all(&t->data);
    t->validation_set = select_all(share > 0 ? &t->data : &t->validation_data);
    if (share == 0 || !t->data.count)
        return FERRY_OK;
    size_t count = t->data.count, held = (size_t)fmax(1, round((double)share * (double)count));
    if (held >= count)
        return FAIL(error, FERRY_BAD_DATA,
                    "--val-split %g leaves none of the %zu samples to train on", share, count);
    uint32_t *mixed = t->validation_set.samples;
    shuffle_samples(mixed, count, count);
    for (size_t i = held; i < count; i++)
        t->training_set.samples[i - held] = mixed[i];
    t->validation_set.count = held;
    t->training_set.count = count - held;
    qsort(t->training_set.samples, count - held, sizeof *mixed, ascending);
    qsort(mixed, held, sizeof *mixed, ascending);
    return FERRY_OK;
}
