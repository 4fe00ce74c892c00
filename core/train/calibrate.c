/* The end of a run on a quantised model: the ranges of its trained layers, and what quantising them
 * again costs. */
#include "train/fit.h"

#include "graph/elements.h"
#include "graph/losses.h"
#include "trainable/export.h"

#include <math.h>

enum { MOST_SAMPLES = 512 };

/* Pins and placements are for the trained graph, and saving must not fail for a memory limit. */
static ferry_status open_beside(const fit_run *run, ferry_builder *builder, ferry_session **other) {
    const ferry_session *session = run->session;
    const settings *own = &session->executor.program.backends.settings;
    ferry_options options = own->options;
    options.op_backend = options.placement_file = options.trace_file = NULL;
    options.backends = own->onert_backends ? NULL : options.backends;
    options.memory_limit = options.weight_cache_bytes = 0;
    options.ignore_environment = true;
    ferry_model *model = NULL;
    FERRY_TRY(ferry_builder_finish(builder, &model, run->error));
    ferry_status status = session_open(model, &options, NULL, other, run->error);
    ferry_model_destroy(model);
    for (int32_t i = 0; status == FERRY_OK && i < session->graph->input_count; i++) {
        const ferry_shape *in_file = &(*other)->inputs[i].tensor.shape;
        ferry_shape shape = session->inputs[i].tensor.shape;
        shape.dims[0] = in_file->dims[0];
        if (!ferry_shape_equal(&shape, in_file))
            status = ferry_session_resize_input(*other, i, shape, run->error);
    }
    return status;
}

/* Runs `count` of the loaded batch's samples, from place `first`. */
static ferry_status run_beside(const fit_run *run, const fit_selection *from, ferry_session *other,
                               size_t first, size_t count) {
    FERRY_TRY(session_set_batch(other, (int32_t)count, run->error));
    for (int32_t i = 0; i < other->graph->input_count; i++) {
        size_t bytes = from->data->given.inputs[i].sample_bytes;
        FERRY_TRY(ferry_session_set_input(other, i, (char *)run->buffers[i] + first * bytes,
                                          count * bytes, run->error));
    }
    return ferry_session_run(other, run->error);
}

/* Every observed tensor is an output, so the samples go singly where the file allows. */
static ferry_status observe(fit_run *run, const fit_selection *set, ferry_session *observer,
                            id_list tensors, value_range *ranges) {
    const int32_t own_outputs = run->session->graph->output_count;
    for (size_t first = 0; first < set->count; first += (size_t)run->report.batch) {
        size_t count = fit_batch_length(run, set, first);
        size_t together = run->session->file_batch == 1 ? 1 : count;
        FERRY_TRY(fit_load_batch(run, set, first));
        for (size_t place = 0; place < count; place += together) {
            FERRY_TRY(run_beside(run, set, observer, place, together));
            for (int32_t i = 0; i < tensors.count; i++)
                range_widen(&ranges[tensors.items[i]],
                            ferry_session_output_data(observer, own_outputs + i),
                            ferry_tensor_elements(ferry_session_output(observer, own_outputs + i)));
        }
    }
    return FERRY_OK;
}

static ferry_status find_ranges(fit_run *run, const fit_selection *set,
                                const float *const *values) {
    ferry_session *session = run->session, *observer = NULL;
    const size_t count =
        (size_t)session->trainable.model->graphs[session->trainable.subgraph]->tensor_count;
    calibration *found = &session->calibration;
    if (!found->ranges)
        found->ranges = POOL_NEW(&session->note_memory, value_range, count);
    id_list tensors;
    if (!found->ranges || !list_calibrated(&session->trainable, &run->memory, &tensors))
        return FAIL_NO_MEMORY(run->error);
    found->weights_hash = 0;
    for (size_t i = 0; i < count; i++)
        found->ranges[i] = (value_range){0};
    ferry_status status = FERRY_OK;
    if (tensors.count)
        status = open_beside(run, edit_to_observe(&session->trainable, values, tensors), &observer);
    if (tensors.count && status == FERRY_OK)
        status = observe(run, set, observer, tensors, found->ranges);
    ferry_session_destroy(observer);
    if (status == FERRY_OK)
        found->weights_hash = session_hash_weights(session, values);
    return status;
}

typedef struct score {
    fit_tally answers;
    double squares, values;
} score;

static void add_score(const fit_run *run, const fit_selection *set, const ferry_session *answerer,
                      size_t samples, score *sum) {
    const ferry_session *session = run->session;
    for (int32_t index = 0; index < set->data->given.target_count; index++) {
        const ferry_column *column = &set->data->given.targets[index];
        const ferry_tensor *output = ferry_session_output(answerer, index);
        const float *wanted = run->buffers[session->graph->input_count + index];
        const void *got = ferry_session_output_data(answerer, index);
        const size_t count = ferry_tensor_elements(output);
        bool has_values = loss_kind(session_loss(session, index)->loss) == FERRY_FOR_VALUES;
        fit_count_right(run, set, answerer, index, samples, &sum->answers);
        if (!has_values || count * sizeof *wanted != samples * column->sample_bytes)
            continue;
        for (size_t i = 0; i < count; i++)
            sum->squares += pow(element_real(output, got, i) - wanted[i], 2);
        sum->values += (double)count;
    }
}

static ferry_scores scores_of(score sum) {
    return (ferry_scores){fit_accuracy(sum.answers), sum.values ? sum.squares / sum.values : NAN};
}

static ferry_status compare(fit_run *run, const fit_selection *set, ferry_session *quantized) {
    score before = {0}, after = {0};
    for (size_t first = 0; first < set->count; first += (size_t)run->report.batch) {
        size_t count = fit_batch_length(run, set, first);
        FERRY_TRY(fit_load_batch(run, set, first));
        FERRY_TRY(ferry_session_run(run->session, run->error));
        add_score(run, set, run->session, count, &before);
        FERRY_TRY(run_beside(run, set, quantized, 0, count));
        add_score(run, set, quantized, count, &after);
    }
    run->report.compared_samples = set->count;
    run->report.as_float = scores_of(before);
    run->report.as_quantized = scores_of(after);
    return FERRY_OK;
}

ferry_status fit_calibrate(fit_run *run) {
    ferry_session *session = run->session, *quantized = NULL;
    if (run->given.skips_calibration || !has_lost_quantization(&session->trainable))
        return FERRY_OK;
    run->report.stage = FERRY_FIT_CALIBRATION;
    fit_release_features(&run->data);
    fit_release_features(&run->validation_data);
    /* Data often lies sorted by class, and a fixed stride could miss some. */
    fit_selection some = run->training_set;
    uint32_t *places = POOL_NEW(&run->memory, uint32_t, some.count);
    if (!places)
        return FAIL_NO_MEMORY(run->error);
    size_t passed_over = ferry_split_samples(some.count, MOST_SAMPLES / (float)some.count, places);
    for (size_t i = passed_over; i < some.count; i++)
        places[i] = some.samples[places[i]];
    some = (fit_selection){some.data, some.count - passed_over, places + passed_over};

    const float *const *values = NULL;
    FERRY_TRY(session_read_weights(session, &run->memory, &values, run->error));
    FERRY_TRY(find_ranges(run, &some, values));
    ferry_status status = open_beside(
        run, edit_trained_model(&session->trainable, values, session->calibration.ranges),
        &quantized);
    if (status == FERRY_OK)
        status = compare(run, run->validation_set.count ? &run->validation_set : &some, quantized);
    ferry_session_destroy(quantized);
    FERRY_TRY(status);
    return fit_tell(run, FERRY_FIT_CALIBRATION);
}
