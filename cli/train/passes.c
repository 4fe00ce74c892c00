#include "train/passes.h"

#include "text/format.h"
#include "train/progress.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CACHED_FEATURE_BYTES (2ULL << 30U)

static atomic_bool interrupted;
static _Atomic(ferry_session *) session_to_cancel;

static void on_interrupt(int number) {
    (void)number;
    interrupted = true;
    ferry_session *session = session_to_cancel;
    if (session)
        ferry_session_cancel(session);
}

void catch_interrupts(ferry_session *session) {
    session_to_cancel = session;
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* Ctrl-C also ends a `| tee`, which must not cost the checkpoint */
}

ferry_status check_interrupt(ferry_error *error) {
    return interrupted ? FAIL(error, FERRY_CANCELLED, "interrupted") : FERRY_OK;
}

size_t batch_length(const trainer *t, const selection *from, size_t first) {
    size_t left = from->count - first;
    return left < (size_t)t->max_batch ? left : (size_t)t->max_batch;
}

ferry_status name_failed_sample(const trainer *t, const selection *from, size_t first,
                                ferry_status status, ferry_error *error) {
    int32_t place = status == FERRY_OK ? -1 : ferry_session_failed_sample(t->work.session);
    if (place < 0 || t->work.input_count == 0)
        return status;
    const ferry_error cause = *error;
    const char *colon = strchr(cause.message, ':');
    return FAIL(error, status, "sample %u of %s%s", from->samples[first + (size_t)place],
                from->data->inputs[0].path, colon ? colon : "");
}

static size_t best_class(const ferry_tensor *tensor, const void *data, size_t row, size_t classes) {
    size_t best = 0;
    double best_score = -INFINITY;
    for (size_t i = 0; i < classes; i++) {
        double score = element_as_real(tensor, data, row * classes + i);
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

typedef struct tally {
    size_t rows, right;
} tally;

/* Each unit is an answer of its own: yes above a probability of a half. */
static void count_right_units(const trainer *t, int32_t index, tally *counts) {
    const ferry_tensor *output = ferry_session_output(t->work.session, index);
    const void *scores = ferry_session_output_data(t->work.session, index);
    const float *wanted = t->targets[index];
    double threshold = ferry_session_output_is_logits(t->work.session, index) ? 0 : 0.5;
    size_t units = ferry_tensor_elements(output);
    for (size_t i = 0; i < units; i++)
        counts->right += (element_as_real(output, scores, i) > threshold) == (wanted[i] > 0.5F);
    counts->rows += units;
}

static void count_right_rows(const trainer *t, int32_t index, tally *counts) {
    const source *target = &t->validation_set.data->targets[index];
    if (target->kind == SOURCE_VALUES && t->training.loss == FERRY_LOSS_BCE) {
        count_right_units(t, index, counts);
        return;
    }
    bool has_classes = target->kind == SOURCE_CLASSES || target->kind == SOURCE_ONE_HOT ||
                       (target->kind == SOURCE_VALUES && t->training.loss == FERRY_LOSS_CCE);
    const ferry_tensor *output = ferry_session_output(t->work.session, index);
    const void *scores = ferry_session_output_data(t->work.session, index);
    const ferry_tensor distributions = {.type = FERRY_FLOAT32};
    size_t rows = has_classes ? ferry_tensor_elements(output) / target->classes : 0;
    for (size_t row = 0; row < rows; row++) {
        size_t wanted = target->kind == SOURCE_CLASSES
                            ? (size_t)((const int32_t *)t->targets[index])[row]
                            : best_class(&distributions, t->targets[index], row, target->classes);
        counts->right += best_class(output, scores, row, target->classes) == wanted;
    }
    counts->rows += rows;
}

ferry_status validate(trainer *t, validation *result, ferry_error *error) {
    const selection *set = &t->validation_set;
    double loss_sum = 0;
    tally counts = {0};
    for (size_t first = 0; first < set->count; first += (size_t)t->max_batch) {
        size_t count = batch_length(t, set, first);
        float loss;
        FERRY_TRY(check_interrupt(error));
        FERRY_TRY(trainer_load_batch(t, set, first, count, error));
        ferry_status status = ferry_session_evaluate(t->work.session, &loss, error);
        FERRY_TRY(within(name_failed_sample(t, set, first, status, error), error, "validation"));
        loss_sum += (double)loss * (double)count;
        for (int32_t i = 0; i < t->output_count; i++)
            count_right_rows(t, i, &counts);
    }
    *result = (validation){loss_sum / (double)set->count,
                           counts.rows ? (double)counts.right / (double)counts.rows : NAN};
    return FERRY_OK;
}

/* In file order, so that a sample's features never depend on the shuffle or on a resume. */
static ferry_status compute_features(trainer *t, const selection *all, uint8_t *out, size_t bytes,
                                     progress_bar *bar, ferry_error *error) {
    for (size_t first = 0; first < all->count; first += (size_t)t->max_batch) {
        size_t count = batch_length(t, all, first);
        FERRY_TRY(check_interrupt(error));
        FERRY_TRY(trainer_load_batch(t, all, first, count, error));
        FERRY_TRY(ferry_session_compute_features(t->work.session, out + first * bytes,
                                                 count * bytes, error));
        if (progress_is_due(bar))
            progress_show(bar, (double)(first + count) / (double)all->count, "frozen layers");
    }
    return FERRY_OK;
}

static ferry_status cache_dataset(trainer *t, dataset *data, size_t bytes, ferry_error *error) {
    mapped_file cache;
    if (!data->count || bytes > MAX_CACHED_FEATURE_BYTES / data->count)
        return FERRY_OK;
    if (map_scratch_file(data->count * bytes, &cache, error) != FERRY_OK) {
        warning("the frozen layers will run in every epoch: %s", error->message);
        return FERRY_OK;
    }
    selection all = select_all(data);
    progress_bar bar = progress_start(t->given->quiet, 0);
    ferry_status status = compute_features(t, &all, cache.bytes, bytes, &bar, error);
    progress_clear(&bar);
    free(all.samples);
    if (status == FERRY_OK)
        data->features = cache;
    else
        unmap_file(&cache);
    return status;
}

ferry_status cache_features(trainer *t, ferry_error *error) {
    size_t bytes = ferry_session_feature_bytes(t->work.session);
    if (!bytes)
        return FERRY_OK;
    t->features = allocate((size_t)t->max_batch, bytes);
    FERRY_TRY(cache_dataset(t, &t->data, bytes, error));
    return cache_dataset(t, &t->validation_data, bytes, error);
}
