/* The loop over epochs and steps. */
#include "train/fit.h"

#include "base/clock.h"
#include "ferry/inspect.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { HEAD_STEPS = 1000, HEAD_TENSORS = 2 };

static double share_done(const ferry_fit_report *report) {
    const ferry_progress *place = &report->progress;
    if (place->epoch >= report->epochs)
        return 1;
    return ((double)place->epoch + (double)place->sample / (double)place->samples) /
           (double)report->epochs;
}

static ferry_status check_settings(const ferry_fit *given, ferry_error *error) {
    if (!given->data)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no data: use FERRY_FIT(.data = ...)");
    if (given->batch < 0 || given->epochs < FERRY_NO_EPOCHS || given->checkpoint_every < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the batch size, the epochs and the steps between checkpoints cannot be "
                    "negative");
    if ((uint32_t)given->schedule > FERRY_SCHEDULE_COSINE ||
        (uint32_t)given->feature_cache > FERRY_FEATURES_NOT_CACHED)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the schedule or the feature cache is unknown");
    if (given->accumulation < 0 || given->warmup_steps < 0 || given->patience < 0 ||
        given->crop_padding < 0 || !(given->min_delta >= 0))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the accumulation, the warm-up, the patience, its least change and a crop's "
                    "padding cannot be negative");
    if ((uint32_t)given->monitor > FERRY_MONITOR_ACCURACY ||
        (uint32_t)given->flip > FERRY_FLIP_BOTH)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the monitor or the flip is unknown");
    if (given->validation && given->validation_split != 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "give a validation split or a set, not both");
    if (given->checkpoint_every && !given->checkpoint)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "steps between checkpoints need a checkpoint's path");
    return FERRY_OK;
}

static uint64_t step_samples(const fit_run *run) {
    return (uint64_t)run->report.batch *
           (run->given.accumulation ? (uint64_t)run->given.accumulation : 1);
}

static uint64_t steps_in_epoch(const fit_run *run) {
    return (run->training_set.count - 1) / step_samples(run) + 1;
}

/* A new head starts from noise, and needs as many steps however few the samples are. They are cheap
 * when it trains alone, since the frozen layers run once. */
static uint64_t choose_epochs(const fit_run *run) {
    const program *shared = &run->session->executor.program;
    if (run->given.epochs)
        return run->given.epochs < 0 ? 0 : (uint64_t)run->given.epochs;
    if (!shared->training.classes || shared->weights.count > HEAD_TENSORS)
        return 1;
    return (HEAD_STEPS - 1) / steps_in_epoch(run) + 1;
}

static ferry_status find_place(fit_run *run) {
    const ferry_progress stored = run->given.resume ? *run->given.resume : (ferry_progress){0};
    uint64_t samples = run->training_set.count;
    if (stored.samples != samples && stored.sample)
        return FAIL(run->error, FERRY_BAD_DATA,
                    "the checkpoint stopped inside an epoch of %" PRIu64
                    " samples, but this data has %" PRIu64,
                    stored.samples, samples);
    if (stored.samples && stored.samples != samples && run->given.validation_split > 0)
        return FAIL(run->error, FERRY_BAD_DATA,
                    "the checkpoint trained on %" PRIu64 " samples, and this split leaves %" PRIu64
                    ", so it would validate on some of those; give the same data, or a validation "
                    "set",
                    stored.samples, samples);
    if (stored.sample >= samples)
        return FAIL(run->error, FERRY_BAD_DATA,
                    "the checkpoint: its place in the data is past the end");
    /* One that an app saved without a place has no order either. */
    run->report.progress = (ferry_progress){
        .step = run->session->step,
        .epoch = stored.epoch,
        .sample = stored.sample,
        .samples = samples,
        .seed = stored.samples ? stored.seed : run->given.seed,
        .shuffled = stored.samples ? stored.shuffled : !run->given.in_order,
    };
    return FERRY_OK;
}

static ferry_status check_checkpoint(const fit_run *run) {
    const char *path = run->given.checkpoint;
    struct stat about;
    ferry_checkpoint_info info;
    FERRY_TRY(session_check_output(run->session, path, OUTPUT_CHECKPOINT, run->error));
    FERRY_TRY(ferry_file_check_writable(path, run->error));
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return FERRY_OK;
    ferry_status status = ferry_checkpoint_describe(path, &info, run->error);
    if (status != FERRY_OK) /* one from a later Ferry is worth keeping; a damaged one is not */
        return status == FERRY_BAD_DATA ? FERRY_OK : status;
    if (info.progress.step > run->session->step)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "%s holds training up to step %" PRIu64
                    ", which this run would replace; resume from it, or remove it",
                    path, info.progress.step);
    return FERRY_OK;
}

static ferry_status set_up(fit_run *run) {
    const ferry_fit *given = &run->given;
    /* A resumed session refuses another split than its checkpoint's, and so also none. */
    if (given->validation_split != 0 ||
        (given->resume && !given->validation && given->epochs != FERRY_NO_EPOCHS))
        FERRY_TRY(
            ferry_session_set_validation_split(run->session, given->validation_split, run->error));
    FERRY_TRY(fit_open_data(run));
    FERRY_TRY(find_place(run));
    FERRY_TRY(fit_find_pictures(run));
    run->feature_bytes = ferry_session_feature_bytes(run->session);
    run->report.epochs = choose_epochs(run);
    run->report.done = share_done(&run->report);
    if (given->checkpoint && run->report.done < 1)
        FERRY_TRY(check_checkpoint(run));
    if (given->plot) {
        FERRY_TRY(session_check_output(run->session, given->plot, OUTPUT_TRACE, run->error));
        FERRY_TRY(ferry_file_check_writable(given->plot, run->error));
    }
    for (int32_t i = 0; i < run->session->graph->output_count; i++)
        run->session->given_targets[i].class_scores.data = NULL;
    FERRY_TRY(fit_begin_watch(run));
    return fit_tell(run, FERRY_FIT_START);
}

static ferry_status save_checkpoint(fit_run *run) {
    if (!run->given.checkpoint)
        return FERRY_OK;
    run->report.stage = FERRY_FIT_CHECKPOINT;
    FERRY_TRY(ferry_session_save_checkpoint(run->session, run->given.checkpoint,
                                            &run->report.progress, run->error));
    return fit_tell(run, FERRY_FIT_CHECKPOINT);
}

/* As in Keras and Transformers, a warm-up's first step has a rate of 0. */
static double rate_factor(const fit_run *run) {
    const ferry_progress *place = &run->report.progress;
    const uint64_t steps = steps_in_epoch(run), within = place->sample / step_samples(run);
    const double warmup = run->given.warmup_steps, step = (double)(place->epoch * steps + within);
    if (step < warmup)
        return step / warmup;
    if (run->given.schedule != FERRY_SCHEDULE_COSINE)
        return 1;
    double done = warmup ? (step - warmup) / ((double)(run->report.epochs * steps) - warmup)
                         : share_done(&run->report);
    return (1 + cos(M_PI * done)) / 2;
}

static bool schedules_rate(const ferry_fit *given) {
    return given->schedule == FERRY_SCHEDULE_COSINE || given->warmup_steps;
}

/* Trains on the samples up to `end`, and gives what their loss counts for in a mean. */
static ferry_status train_on(fit_run *run, const fit_selection *order, size_t end, double *share) {
    ferry_session *session = run->session;
    const bool accumulates = run->given.accumulation > 1;
    double loss_sum = 0;
    float loss = 0;
    session->sum_factor = *share = 0;
    for (size_t first = (size_t)run->report.progress.sample; first < end;
         first += fit_batch_length(run, order, first)) {
        FERRY_TRY(fit_load_batch(run, order, first));
        fit_augment(run, order->samples + first, fit_batch_length(run, order, first));
        FERRY_TRY(fit_name_sample(run, order, first,
                                  accumulates
                                      ? session_add_gradients(session, 1, true, &loss, run->error)
                                      : ferry_session_train_step(session, &loss, run->error)));
        loss_sum += loss * session_batch_weight(session);
        *share += session_batch_weight(session);
    }
    if (accumulates) {
        session->sum_factor /= fmax(*share, 1);
        FERRY_TRY(ferry_session_apply_gradients(session, run->error));
    }
    run->report.step_loss = accumulates ? loss_sum / fmax(*share, 1) : loss;
    return FERRY_OK;
}

/* The place moves only by whole steps, so a checkpoint never needs gradients. */
static ferry_status take_step(fit_run *run, const fit_selection *order, float full_rate,
                              double *share) {
    ferry_fit_report *report = &run->report;
    ferry_progress *place = &report->progress;
    uint64_t end = place->sample + step_samples(run);
    end = end < place->samples ? end : place->samples;
    report->stage = FERRY_FIT_STEP;
    if (schedules_rate(&run->given))
        run->session->executor.program.training.learning_rate =
            (float)(full_rate * rate_factor(run));
    ferry_status status =
        fit_balance_batches(run, order, run->given.accumulation > 1 ? (size_t)end : 0);
    if (status == FERRY_OK)
        status = train_on(run, order, (size_t)end, share);
    fit_balance_batches(run, order, 0);
    FERRY_TRY(status);
    place->step = run->session->step;
    place->sample = end % place->samples;
    place->epoch += place->sample == 0;
    report->done = share_done(report);
    return fit_plot_point(run, CURVE_STEP_LOSS, report->step_loss);
}

static ferry_status train_epoch(fit_run *run, const fit_selection *order, float full_rate) {
    ferry_fit_report *report = &run->report;
    uint64_t every = (uint64_t)run->given.checkpoint_every, start = clock_nanoseconds();
    double loss_sum = 0, samples_seen = 0;
    fit_order_epoch(run, order->samples);
    do {
        double count = 0;
        FERRY_TRY(take_step(run, order, full_rate, &count));
        loss_sum += report->step_loss * count;
        samples_seen += count;
        report->loss = samples_seen > 0 ? loss_sum / samples_seen : 0;
        report->seconds = (double)(clock_nanoseconds() - start) / 1e9;
        FERRY_TRY(fit_tell(run, FERRY_FIT_STEP));
        if (every && report->progress.sample && report->progress.step % every == 0)
            FERRY_TRY(save_checkpoint(run));
    } while (report->progress.sample);
    FERRY_TRY(fit_plot_point(run, CURVE_LOSS, report->loss));
    FERRY_TRY(fit_validate(run));
    FERRY_TRY(fit_judge_epoch(run));
    FERRY_TRY(fit_plot_point(run, CURVE_VALIDATION_LOSS, report->validation_loss));
    FERRY_TRY(fit_plot_point(run, CURVE_ACCURACY, 100 * report->validation_accuracy));
    report->seconds = (double)(clock_nanoseconds() - start) / 1e9;
    FERRY_TRY(fit_tell(run, FERRY_FIT_EPOCH));
    return save_checkpoint(run);
}

static bool has_epochs_left(const fit_run *run) {
    return run->report.progress.epoch < run->report.epochs && !run->report.stopped_early;
}

/* As when a run was stopped between an epoch's last step and the end of its validation. */
static bool owes_judgement(const fit_run *run) {
    const ferry_progress *place = &run->report.progress;
    return fit_watches(run) && run->validation_set.count && !place->sample &&
           place->epoch > run->session->best.judged;
}

static ferry_status train(fit_run *run, float full_rate) {
    FERRY_TRY(set_up(run));
    if (has_epochs_left(run)) {
        FERRY_TRY(fit_balance_classes(run));
        FERRY_TRY(fit_cache_features(run));
    }
    if (!has_epochs_left(run) || owes_judgement(run))
        FERRY_TRY(fit_validate(run));
    if (owes_judgement(run))
        FERRY_TRY(fit_judge_epoch(run));
    fit_selection order = run->training_set;
    order.samples = POOL_NEW(&run->memory, uint32_t, order.count);
    if (!order.samples)
        return FAIL_NO_MEMORY(run->error);
    while (has_epochs_left(run))
        FERRY_TRY(train_epoch(run, &order, full_rate));
    return FERRY_OK;
}

/* A run that the app's report has stopped is as likely to be exported as one that ended. */
static ferry_status conclude(fit_run *run, ferry_status ending) {
    const ferry_error cause = *run->error;
    const ferry_fit_stage stage = run->report.stage;
    bool has_stopped =
        ending == FERRY_CANCELLED && !run->session->was_cancelled && stage >= FERRY_FIT_STEP;
    if (ending != FERRY_OK && !has_stopped)
        return ending;
    ferry_status status = fit_end_watch(run);
    /* An app that has stopped the run may answer every later report so. */
    if (status == FERRY_OK || (status == FERRY_CANCELLED && has_stopped)) {
        status = fit_calibrate(run);
        if (status != FERRY_OK && status != FERRY_CANCELLED)
            error_prefix(run->error, "quantising the trained layers again: ");
    }
    if (!has_stopped || (status != FERRY_OK && status != FERRY_CANCELLED))
        return status;
    *run->error = cause;
    run->report.stage = stage;
    return ending;
}

/* The session must not keep pointers into the run's buffers. */
static void take_back_buffers(ferry_session *session, int32_t batch) {
    for (port *input = session->inputs; input < session->inputs + session->graph->input_count;
         input++) {
        input->is_rebound = true;
        input->value.data = NULL;
        port_hold(input, NULL);
    }
    for (int32_t i = 0; i < session->graph->output_count; i++)
        session->frame->slots[target_slot(session->graph, i)].data = NULL;
    session->from_features = session->has_results = false;
    session_set_batch(session, batch, NULL);
}

ferry_status ferry_session_fit(ferry_session *session, const ferry_fit *fit,
                               ferry_fit_report *result, ferry_error *error) {
    ferry_error cause = {0};
    fit_run run = {.session = session, .error = &cause};
    run.report = (ferry_fit_report){sizeof run.report, .step_loss = NAN, .loss = NAN,
                                    .validation_loss = NAN, .validation_accuracy = NAN};
    copy_sized(&run.given, sizeof run.given, fit);
    ferry_status status = require_training(session, &cause);
    if (status == FERRY_OK)
        status = check_settings(&run.given, &cause);
    if (status == FERRY_OK) {
        ferry_training *training = &session->executor.program.training;
        float rate = training->learning_rate;
        int32_t batch = session_sample_count(session);
        session->was_cancelled = false;
        /* A decoder's logits are huge, and so are the features of its few frozen layers. */
        if (session->model->stands_for_parent) {
            run.given.loss_only = true;
            run.given.feature_cache = FERRY_FEATURES_NOT_CACHED;
        }
        run.memory.allocator = session->allocator;
        session->keeps_gradients = training->clip_norm > 0 || run.given.accumulation > 1;
        status = conclude(&run, train(&run, rate));
        ferry_status plotted = fit_write_plot(&run, status == FERRY_OK ? &cause : NULL);
        status = status == FERRY_OK ? plotted : status;
        if (schedules_rate(&run.given))
            training->learning_rate = rate;
        session->sum_factor = 0;
        fit_unbalance_classes(&run);
        take_back_buffers(session, batch);
        fit_release_features(&run.data);
        fit_release_features(&run.validation_data);
        pool_release(&run.memory);
    }
    if (result) {
        run.report.size = result->size < sizeof run.report ? result->size : sizeof run.report;
        memcpy(result, &run.report, run.report.size);
    }
    return error_pass(status, &cause, error);
}
