/* The loss and the accuracy over a run's validation set. */
#include "train/fit.h"

#include "base/size.h"
#include "graph/elements.h"
#include "graph/losses.h"

#include <math.h>
#include <string.h>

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

static void tally(fit_tally *counts, size_t label, bool is_right) {
    ferry_class_score *scores = counts->classes ? counts->classes->data : NULL;
    counts->answers++;
    counts->right += is_right;
    if (scores && label < counts->classes->bytes / sizeof *scores) {
        scores[label].count++;
        scores[label].right += is_right;
    }
}

static size_t unit_count(const ferry_tensor *output) {
    return output->shape.rank > 1 ? (size_t)output->shape.dims[output->shape.rank - 1] : 1;
}

void fit_count_right(const fit_run *run, const fit_selection *set, const ferry_session *answerer,
                     int32_t index, size_t samples, fit_tally *counts) {
    const ferry_session *session = run->session;
    const ferry_column *column = &set->data->given.targets[index];
    const ferry_tensor *output = ferry_session_output(answerer, index);
    const ferry_tensor target = {.type = column->type};
    const void *scores = ferry_session_output_data(answerer, index);
    const void *wanted = run->buffers[session->graph->input_count + index];
    ferry_loss_kind kind = loss_kind(session_loss(session, index)->loss);
    size_t units = ferry_tensor_elements(output);
    if (!column->sample_bytes || !scores || units < samples)
        return;
    if (kind == FERRY_FOR_CLASSES || column->is_one_hot) {
        size_t classes = unit_count(output);
        bool has_indices = session->targets[index] == TARGET_CLASSES;
        size_t rows = has_indices ? samples * column->sample_bytes / sizeof(int32_t) : SIZE_MAX;
        for (size_t row = 0; row < rows && row < units / classes; row++) {
            if (has_indices && session_ignores(session, index, ((const int32_t *)wanted)[row]))
                continue;
            size_t label = has_indices ? (size_t)((const int32_t *)wanted)[row]
                                       : best_class(&target, wanted, row, classes);
            tally(counts, label, best_class(output, scores, row, classes) == label);
        }
    } else if (kind == FERRY_FOR_YES_OR_NO) {
        /* Each unit is an answer of its own: yes above a probability of a half. */
        double threshold = ferry_session_output_is_logits(session, index) ? 0 : 0.5;
        for (size_t i = 0, width = unit_count(output); i < units; i++) {
            bool is_yes = element_real(&target, wanted, i) > 0.5;
            tally(counts, width > 1 ? i % width : is_yes,
                  (element_real(output, scores, i) > threshold) == is_yes);
        }
    }
}

double fit_accuracy(fit_tally counts) {
    return counts.answers ? (double)counts.right / (double)counts.answers : NAN;
}

bool fit_has_classes(const fit_run *run, int32_t index) {
    const ferry_column *column = &run->validation_set.data->given.targets[index];
    return column->sample_bytes &&
           (column->is_one_hot || is_cross_entropy(session_loss(run->session, index)->loss));
}

/* Once the first batch has run, since only that may tell an output's shape. */
static ferry_status start_class_scores(const fit_run *run, int32_t index, value *scores) {
    const ferry_session *session = run->session;
    size_t classes = unit_count(ferry_session_output(session, index));
    if (!fit_has_classes(run, index))
        return FERRY_OK;
    size_t bytes = size_times(classes > 1 ? classes : 2, sizeof(ferry_class_score));
    FERRY_TRY(value_reserve(scores, &session->allocator, bytes, run->error));
    memset(scores->data, 0, bytes);
    return FERRY_OK;
}

const ferry_class_score *ferry_session_class_scores(const ferry_session *session, int32_t index,
                                                    int32_t *count) {
    const value *scores =
        ferry_session_loss(session, index) ? &session->given_targets[index].class_scores : NULL;
    if (count)
        *count = scores && scores->data ? (int32_t)(scores->bytes / sizeof(ferry_class_score)) : 0;
    return scores ? scores->data : NULL;
}

ferry_status fit_score(fit_run *run) {
    const fit_selection *set = &run->validation_set;
    double loss_sum = 0, weight_sum = 0;
    plan_mode mode = run->given.loss_only ? MODE_SCORE : MODE_EVALUATE;
    fit_tally counts = {0};
    if (!set->count)
        return FERRY_OK;
    run->report.stage = FERRY_FIT_VALIDATION;
    for (size_t first = 0; first < set->count; first += (size_t)run->report.batch) {
        size_t count = fit_batch_length(run, set, first);
        float loss = 0;
        FERRY_TRY(fit_load_batch(run, set, first));
        ferry_status status = session_run_with_loss(run->session, mode, &loss, run->error);
        if (fit_name_sample(run, set, first, status) != FERRY_OK) {
            error_prefix(run->error, "validation: ");
            return status;
        }
        loss_sum += (double)loss * session_batch_weight(run->session);
        weight_sum += session_batch_weight(run->session);
        for (int32_t i = 0; mode == MODE_EVALUATE && i < set->data->given.target_count; i++) {
            counts.classes = &run->session->given_targets[i].class_scores;
            if (first == 0)
                FERRY_TRY(start_class_scores(run, i, counts.classes));
            fit_count_right(run, set, run->session, i, count, &counts);
        }
    }
    run->report.validation_loss = weight_sum > 0 ? loss_sum / weight_sum : NAN;
    run->report.validation_accuracy = fit_accuracy(counts);
    return FERRY_OK;
}

ferry_status fit_validate(fit_run *run) {
    FERRY_TRY(fit_score(run));
    return run->validation_set.count ? fit_tell(run, FERRY_FIT_VALIDATION) : FERRY_OK;
}
