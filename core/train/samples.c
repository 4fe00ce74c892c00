/* Which samples a run takes, in what order, and their way into the session. */
#include "train/fit.h"

#include "base/random.h"
#include "base/size.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BATCH = 32 };

static void shuffle(uint32_t *samples, size_t count, uint64_t seed) {
    for (size_t i = count; i > 1; i--) {
        size_t other = next_random(&seed) % i;
        uint32_t moved = samples[i - 1];
        samples[i - 1] = samples[other];
        samples[other] = moved;
    }
}

static int ascending(const void *a, const void *b) {
    return *(const uint32_t *)a < *(const uint32_t *)b ? -1 : 1;
}

size_t ferry_split_samples(size_t count, float share, uint32_t *samples) {
    for (size_t i = 0; i < count; i++)
        samples[i] = (uint32_t)i;
    if (!(share > 0) || count == 0)
        return count;
    size_t held = (size_t)fmax(1, round(fmin(share, 1) * (double)count)), kept = count - held;
    /* The shuffle's first samples are the ones held back. */
    shuffle(samples, count, count);
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t moved = samples[i];
        samples[i] = samples[count - 1 - i];
        samples[count - 1 - i] = moved;
    }
    qsort(samples, kept, sizeof *samples, ascending);
    qsort(samples + kept, held, sizeof *samples, ascending);
    return kept;
}

/* The order depends only on the seed and the epoch, so that a resumed run finds it again. */
void fit_order_epoch(const fit_run *run, uint32_t *order) {
    const ferry_progress *place = &run->report.progress;
    uint64_t state = place->seed;
    memcpy(order, run->training_set.samples, run->training_set.count * sizeof *order);
    if (place->shuffled)
        shuffle(order, run->training_set.count, next_random(&state) + place->epoch);
}

const ferry_column *fit_column(const fit_run *run, const fit_data *data, int32_t index) {
    static const ferry_column none;
    int32_t inputs = run->session->graph->input_count;
    if (index < inputs)
        return &data->given.inputs[index];
    return index - inputs < data->given.target_count ? &data->given.targets[index - inputs] : &none;
}

static ferry_status check_dataset(const fit_run *run, const fit_data *data, const char *role) {
    const ferry_dataset *given = &data->given;
    int32_t inputs = run->session->graph->input_count;
    bool has_target = false;
    if (!given->count || (uint64_t)given->count >> 32U || !given->inputs || !given->targets)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "the %s data needs inputs, targets, and from 1 to 2^32 - 1 samples", role);
    if (given->input_count != inputs || given->target_count > run->session->graph->output_count)
        return FAIL(
            run->error, FERRY_BAD_DATA,
            "the %s data has %d inputs and %d targets, but the model %d inputs and %d outputs",
            role, given->input_count, given->target_count, inputs,
            run->session->graph->output_count);
    for (int32_t i = 0; i < fit_column_count(run); i++) {
        const ferry_column *column = fit_column(run, data, i);
        const char *side = i < inputs ? "input" : "target";
        int32_t index = i < inputs ? i : i - inputs;
        if (column->sample_bytes && !column->data && !given->read)
            return FAIL(run->error, FERRY_BAD_ARGUMENT,
                        "%s %d of the %s data has no array, and there is no function to read it",
                        side, index, role);
        if (!column->sample_bytes != !fit_column(run, &run->data, i)->sample_bytes)
            return FAIL(run->error, FERRY_BAD_DATA,
                        "%s %d must be in both the training and the validation data, or in neither",
                        side, index);
        has_target |= i >= inputs && column->sample_bytes;
    }
    return has_target ? FERRY_OK
                      : FAIL(run->error, FERRY_BAD_ARGUMENT, "the %s data has no target", role);
}

static ferry_status select_samples(fit_run *run) {
    size_t count = run->data.given.count, others = run->validation_data.given.count;
    float share = run->given.validation_split;
    uint32_t *samples = POOL_NEW(&run->memory, uint32_t, size_plus(count, others));
    if (!samples)
        return FAIL_NO_MEMORY(run->error);
    size_t kept = ferry_split_samples(count, share, samples);
    if (!kept)
        return FAIL(run->error, FERRY_BAD_DATA,
                    "a validation split of %g leaves none of the %zu samples to train on", share,
                    count);
    ferry_split_samples(others, 0, samples + count);
    run->training_set = (fit_selection){&run->data, kept, samples};
    run->validation_set = (fit_selection){others ? &run->validation_data : &run->data,
                                          others ? others : count - kept, samples + kept};
    return FERRY_OK;
}

/* For the largest batch that the data can fill. */
static ferry_status allocate_batch(fit_run *run) {
    int32_t wanted =
        run->given.batch ? run->given.batch : run->session->executor.program.training.batch;
    size_t training = run->training_set.count, validation = run->validation_set.count;
    size_t most = training > validation ? training : validation;
    wanted = wanted ? wanted : DEFAULT_BATCH;
    run->report.batch = most < (size_t)wanted ? (int32_t)most : wanted;
    FERRY_TRY(session_set_batch(run->session, run->report.batch, run->error));
    FERRY_TRY(ferry_session_prepare(run->session, run->error));
    run->buffers = POOL_NEW(&run->memory, void *, 2 * fit_column_count(run));
    if (!run->buffers)
        return FAIL_NO_MEMORY(run->error);
    run->unfilled = run->buffers + fit_column_count(run);
    for (int32_t i = 0; i < fit_column_count(run); i++) {
        size_t bytes = fit_column(run, &run->data, i)->sample_bytes;
        size_t other = fit_column(run, run->validation_set.data, i)->sample_bytes;
        run->buffers[i] = pool_aligned(
            &run->memory, size_times(bytes > other ? bytes : other, (size_t)run->report.batch));
        if (!run->buffers[i])
            return FAIL_NO_MEMORY(run->error);
    }
    return FERRY_OK;
}

ferry_status fit_open_data(fit_run *run) {
    copy_sized(&run->data.given, sizeof run->data.given, run->given.data);
    copy_sized(&run->validation_data.given, sizeof run->data.given, run->given.validation);
    FERRY_TRY(check_dataset(run, &run->data, "training"));
    if (run->given.validation)
        FERRY_TRY(check_dataset(run, &run->validation_data, "validation"));
    FERRY_TRY(select_samples(run));
    return allocate_batch(run);
}

size_t fit_batch_length(const fit_run *run, const fit_selection *from, size_t first) {
    size_t left = from->count - first;
    return left < (size_t)run->report.batch ? left : (size_t)run->report.batch;
}

static void gather(void *batch, const void *all, size_t bytes, const uint32_t *samples,
                   size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy((char *)batch + i * bytes, (const char *)all + samples[i] * bytes, bytes);
}

ferry_status fit_read_batch(fit_run *run, const fit_data *data, const uint32_t *samples,
                            size_t count, bool with_inputs) {
    int32_t inputs = run->session->graph->input_count;
    for (int32_t i = 0; i < fit_column_count(run); i++) {
        const ferry_column *column = fit_column(run, data, i);
        bool is_needed = column->sample_bytes && (i >= inputs || with_inputs);
        run->unfilled[i] = is_needed && !column->data ? run->buffers[i] : NULL;
        if (is_needed && column->data)
            gather(run->buffers[i], column->data, column->sample_bytes, samples, count);
    }
    if (!data->given.read)
        return FERRY_OK;
    /* The message for a callback that writes none. */
    error_write(run->error, FERRY_BAD_DATA, "the app could not read a batch");
    return data->given.read(data->given.user, samples, (int32_t)count, run->unfilled,
                            run->unfilled + inputs, run->error);
}

ferry_status fit_load_batch(fit_run *run, const fit_selection *from, size_t first) {
    ferry_session *session = run->session;
    const fit_data *data = from->data;
    const uint32_t *samples = from->samples + first;
    size_t count = fit_batch_length(run, from, first);
    int32_t inputs = session->graph->input_count;
    FERRY_TRY(session_check_cancelled(session, run->error));
    FERRY_TRY(fit_read_batch(run, data, samples, count, !data->features));
    FERRY_TRY(session_set_batch(session, (int32_t)count, run->error));
    for (int32_t i = 0; i < fit_column_count(run); i++) {
        const ferry_column *column = fit_column(run, data, i);
        size_t bytes = count * column->sample_bytes;
        if (i < inputs)
            FERRY_TRY(ferry_session_set_input(session, i, run->buffers[i], bytes, run->error));
        else if (bytes)
            FERRY_TRY(ferry_session_set_target(session, i - inputs, column->type, run->buffers[i],
                                               bytes, run->error));
        else
            session->targets[i - inputs] = TARGET_NONE;
    }
    if (!data->features)
        return FERRY_OK;
    gather(run->features, data->features, run->feature_bytes, samples, count);
    return ferry_session_set_features(session, run->features, count * run->feature_bytes,
                                      run->error);
}

ferry_status fit_name_sample(const fit_run *run, const fit_selection *from, size_t first,
                             ferry_status status) {
    int32_t place = status == FERRY_OK ? -1 : ferry_session_failed_sample(run->session);
    if (place < 0)
        return status;
    const ferry_error cause = *run->error;
    const char *colon = strchr(cause.message, ':'), *name = from->data->given.name;
    return FAIL(run->error, status, "sample %u%s%s%s", from->samples[first + (size_t)place],
                name ? " of " : "", name ? name : "", colon ? colon : "");
}
