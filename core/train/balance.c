/* Weights that need a look at the targets beforehand: so that every class counts as much as any
 * other, and every row of a step's batches. */
#include "train/fit.h"

#include "graph/losses.h"

typedef struct census {
    size_t classes; /* 0 for an output that has none, or no target */
    uint64_t *counts;
} census;

static void count_batch(const fit_run *run, int32_t index, size_t samples, const census *found) {
    const ferry_session *session = run->session;
    const ferry_column *column = &run->data.given.targets[index];
    const ferry_loss_kind kind = loss_kind(session_loss(session, index)->loss);
    const bool has_labels = kind == FERRY_FOR_CLASSES && column->type == FERRY_INT32;
    const size_t width = kind == FERRY_FOR_CLASSES && !has_labels ? found->classes : 1;
    const size_t row_bytes = width * (ferry_type_bits(column->type) / 8);
    const void *target = run->buffers[session->graph->input_count + index];
    for (size_t row = 0; (row + 1) * row_bytes <= samples * column->sample_bytes; row++) {
        int32_t label = target_class(kind, column->type, target, row, width);
        if ((size_t)label < found->classes &&
            !(has_labels && session_ignores(session, index, label)))
            found->counts[label]++;
    }
}

static ferry_status set_weights(fit_run *run, int32_t index, const census *found) {
    ferry_output_loss loss = *session_loss(run->session, index);
    float *weights = POOL_NEW(&run->memory, float, found->classes);
    double total = 0, present = 0;
    if (!weights)
        return FAIL_NO_MEMORY(run->error);
    for (size_t i = 0; i < found->classes; i++) {
        total += (double)found->counts[i];
        present += found->counts[i] > 0;
    }
    for (size_t i = 0; i < found->classes; i++)
        weights[i] = found->counts[i] ? (float)(total / present / (double)found->counts[i]) : 1;
    loss.class_weights = weights;
    loss.class_count = (int32_t)found->classes;
    FERRY_TRY(ferry_session_set_loss(run->session, index, &loss, run->error));
    run->is_balanced[index] = true;
    return FERRY_OK;
}

static ferry_status begin_census(fit_run *run, int32_t index, census *found) {
    const ferry_output_loss *loss = session_loss(run->session, index);
    const ferry_column *column = &run->data.given.targets[index];
    const ferry_shape *shape = &ferry_session_output(run->session, index)->shape;
    if (!column->sample_bytes || !is_cross_entropy(loss->loss))
        return FERRY_OK;
    if (loss->class_count)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "output %d has class weights already, so they cannot be balanced", index);
    FERRY_TRY(target_check_type(loss_kind(loss->loss), column->type, run->error));
    bool has_rows = loss_kind(loss->loss) == FERRY_FOR_CLASSES && shape->rank;
    found->classes = has_rows ? (size_t)shape->dims[shape->rank - 1] : 2;
    found->counts = POOL_NEW(&run->memory, uint64_t, found->classes);
    return found->counts ? FERRY_OK : FAIL_NO_MEMORY(run->error);
}

ferry_status fit_balance_classes(fit_run *run) {
    const fit_selection *set = &run->training_set;
    const int32_t outputs = run->data.given.target_count;
    bool has_classes = false;
    if (!run->given.balances_classes)
        return FERRY_OK;
    census *found = POOL_NEW(&run->memory, census, outputs);
    run->is_balanced = POOL_NEW(&run->memory, bool, outputs);
    if (!found || !run->is_balanced)
        return FAIL_NO_MEMORY(run->error);
    for (int32_t i = 0; i < outputs; i++) {
        FERRY_TRY(begin_census(run, i, &found[i]));
        has_classes |= found[i].classes > 0;
    }
    if (!has_classes)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "only the losses cce and bce have classes to balance");
    for (size_t first = 0; first < set->count; first += (size_t)run->report.batch) {
        size_t count = fit_batch_length(run, set, first);
        FERRY_TRY(session_check_cancelled(run->session, run->error));
        FERRY_TRY(fit_read_batch(run, set->data, set->samples + first, count, false));
        for (int32_t i = 0; i < outputs; i++)
            if (found[i].classes)
                count_batch(run, i, count, &found[i]);
    }
    for (int32_t i = 0; i < outputs; i++)
        if (found[i].classes)
            FERRY_TRY(set_weights(run, i, &found[i]));
    return ferry_session_prepare(run->session, run->error);
}

void fit_unbalance_classes(fit_run *run) {
    for (int32_t i = 0; run->is_balanced && i < run->data.given.target_count; i++) {
        ferry_output_loss loss = *session_loss(run->session, i);
        loss.class_count = 0;
        if (run->is_balanced[i])
            ferry_session_set_loss(run->session, i, &loss, NULL);
    }
}

static bool skips_rows(const fit_run *run, int32_t index) {
    const ferry_column *column = &run->data.given.targets[index];
    return column->sample_bytes && column->type == FERRY_INT32 &&
           loss_kind(session_loss(run->session, index)->loss) == FERRY_FOR_CLASSES &&
           ignores_labels(&run->session->executor.program, index, TARGET_CLASSES);
}

/* A batch has one weight in its step. That can follow the ignored rows of only one target. */
ferry_status fit_balance_batches(fit_run *run, const fit_selection *order, size_t end) {
    ferry_session *session = run->session;
    const int32_t outputs = run->data.given.target_count;
    const size_t start = (size_t)run->report.progress.sample;
    int32_t targets = 0, skipping = 0;
    for (int32_t i = 0; i < outputs; i++) {
        session->given_targets[i].rows_per_sample = 0;
        targets += run->data.given.targets[i].sample_bytes > 0;
        skipping += skips_rows(run, i);
    }
    for (size_t first = start, count = 0; targets > 1 && skipping && first < end; first += count) {
        count = fit_batch_length(run, order, first);
        FERRY_TRY(fit_read_batch(run, order->data, order->samples + first, count, false));
        fit_augment(run, order->samples + first, count);
        for (int32_t i = 0; i < outputs; i++) {
            const int32_t *labels = run->buffers[session->graph->input_count + i];
            size_t rows = count * run->data.given.targets[i].sample_bytes / sizeof *labels;
            size_t scored = 0;
            for (size_t row = 0; skips_rows(run, i) && row < rows; row++)
                scored += !session_ignores(session, i, labels[row]);
            session->given_targets[i].rows_per_sample += (double)scored / (double)(end - start);
        }
    }
    return FERRY_OK;
}
