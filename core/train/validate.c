/* The loss and the accuracy over a run's validation set. */
#include "train/fit.h"

#include "graph/elements.h"
#include "graph/losses.h"

#include <math.h>

typedef struct tally {
    size_t answers, right;
} tally;

static size_t best_class(const ferry_tensor *tensor, const void *data, size_t row, size_t classes) {
    size_t best = 0;
    double best_score = -INFINITY;
    for (size_t i = 0; i < classes; i++) {
        double score = element_real(tensor, data, row * classes + i);
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

static void count_right(const fit_run *run, int32_t index, size_t samples, tally *counts) {
    const ferry_session *session = run->session;
    const ferry_column *column = &run->validation_set.data->given.targets[index];
    const ferry_tensor *output = ferry_session_output(session, index);
    const ferry_tensor target = {.type = column->type};
    const void *scores = ferry_session_output_data(session, index);
    const void *wanted = run->buffers[session->graph->input_count + index];
    ferry_loss_kind kind = loss_kind(session->executor.program.training.loss);
    size_t units = ferry_tensor_elements(output);
    if (!column->sample_bytes || !scores || units < samples)
        return;
    if (kind == FERRY_FOR_CLASSES || column->is_one_hot) {
        const ferry_shape *shape = &output->shape;
        size_t classes = shape->rank > 1 ? (size_t)shape->dims[shape->rank - 1] : 1;
        bool has_indices = session->targets[index] == TARGET_CLASSES;
        size_t rows = has_indices ? samples * column->sample_bytes / sizeof(int32_t) : SIZE_MAX;
        for (size_t row = 0; row < rows && row < units / classes; row++, counts->answers++)
            counts->right += best_class(output, scores, row, classes) ==
                             (has_indices ? (size_t)((const int32_t *)wanted)[row]
                                          : best_class(&target, wanted, row, classes));
    } else if (kind == FERRY_FOR_YES_OR_NO) {
        /* Each unit is an answer of its own: yes above a probability of a half. */
        double threshold = ferry_session_output_is_logits(session, index) ? 0 : 0.5;
        for (size_t i = 0; i < units; i++, counts->answers++)
            counts->right += (element_real(output, scores, i) > threshold) ==
                             (element_real(&target, wanted, i) > 0.5);
    }
}

ferry_status fit_validate(fit_run *run) {
    const fit_selection *set = &run->validation_set;
    double loss_sum = 0;
    tally counts = {0};
    if (!set->count)
        return FERRY_OK;
    run->report.stage = FERRY_FIT_VALIDATION;
    for (size_t first = 0; first < set->count; first += (size_t)run->report.batch) {
        size_t count = fit_batch_length(run, set, first);
        float loss = 0;
        FERRY_TRY(fit_load_batch(run, set, first));
        ferry_status status = ferry_session_evaluate(run->session, &loss, run->error);
        if (fit_name_sample(run, set, first, status) != FERRY_OK) {
            error_prefix(run->error, "validation: ");
            return status;
        }
        loss_sum += (double)loss * (double)count;
        for (int32_t i = 0; i < set->data->given.target_count; i++)
            count_right(run, i, count, &counts);
    }
    run->report.validation_loss = loss_sum / (double)set->count;
    run->report.validation_accuracy =
        counts.answers ? (double)counts.right / (double)counts.answers : NAN;
    return fit_tell(run, FERRY_FIT_VALIDATION);
}
