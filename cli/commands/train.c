/* ferry train: what the library's loop does, shown and logged. */
#include "commands/commands.h"
#include "data/path.h"
#include "text/format.h"
#include "text/json.h"
#include "train/destinations.h"
#include "train/interrupts.h"
#include "train/losses.h"
#include "train/progress.h"
#include "train/scores.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { PRINTED_EPOCHS = 10 };

typedef struct training_run {
    trainer t;
    ferry_fit_report start;
    progress_bar bar;
    FILE *log;
    bool has_unlogged_step; /* an epoch's last, whose line waits for the validation */
    bool has_shown_classes;
} training_run;

static ferry_status log_step(training_run *run, const ferry_fit_report *report, bool with_scores,
                             ferry_error *error) {
    const ferry_progress *place = &report->progress;
    run->has_unlogged_step = false;
    if (!run->log)
        return FERRY_OK;
    json_t *entry = json_pack("{sI so sI}", "step", (json_int_t)place->step, "loss",
                              json_of_number(report->step_loss), "epoch",
                              (json_int_t)place->epoch + (place->sample > 0));
    if (with_scores)
        json_object_set_new(entry, "val_loss", json_of_number(report->validation_loss));
    if (with_scores && !isnan(report->validation_accuracy))
        json_object_set_new(entry, "val_accuracy", json_of_number(report->validation_accuracy));
    json_t *by_class = with_scores ? class_scores_as_json(&run->t) : NULL;
    if (by_class)
        json_object_set_new(entry, "val_class_accuracy", by_class);
    json_print_line(run->log, entry);
    if (ferror(run->log))
        return FAIL(error, FERRY_IO_ERROR, "%s: cannot write it: %s", run->t.given->log,
                    strerror(errno));
    return FERRY_OK;
}

static void print_scores(const ferry_fit_report *report) {
    printf("validation loss %.4g", report->validation_loss);
    if (!isnan(report->validation_accuracy))
        printf(", accuracy %.2f%%", 100 * report->validation_accuracy);
}

static ferry_status on_epoch(training_run *run, const ferry_fit_report *report,
                             ferry_error *error) {
    bool validated = trainer_validates(&run->t);
    uint64_t epoch = report->progress.epoch;
    uint64_t every = run->t.given->epochs < 0 ? (report->epochs - 1) / PRINTED_EPOCHS + 1 : 1;
    FERRY_TRY(log_step(run, report, validated, error));
    if (epoch % every != 0 && epoch != report->epochs && !report->stopped_early)
        return FERRY_OK;
    progress_clear(&run->bar);
    printf("epoch %" PRIu64 "/%" PRIu64 ": loss %.4g%s", epoch, report->epochs, report->loss,
           validated ? ", " : "");
    if (validated)
        print_scores(report);
    printf(" (%s)\n", duration_text(report->seconds).text);
    fflush(stdout);
    return FERRY_OK;
}

static ferry_status on_step(training_run *run, const ferry_fit_report *report, ferry_error *error) {
    run->has_unlogged_step = true;
    if (report->progress.sample == 0)
        return FERRY_OK;
    if (progress_is_due(&run->bar)) {
        char activity[96];
        snprintf(activity, sizeof activity, "epoch %" PRIu64 "/%" PRIu64 ", loss %.4g",
                 report->progress.epoch + 1, report->epochs, report->loss);
        progress_show(&run->bar, report->done, activity);
    }
    return log_step(run, report, false, error);
}

static void on_features(training_run *run, double done) {
    if (done > 0 && progress_is_due(&run->bar))
        progress_show(&run->bar, done, "frozen layers");
    if (done == 0 || done == 1) {
        progress_clear(&run->bar);
        run->bar = progress_start(run->t.given->quiet, done == 0 ? 0 : run->start.done);
    }
}

static void announce(const trainer *t, const ferry_fit_report *report) {
    enum { SHOWN_CLASSES = 20 };
    size_t values = 0, samples = (size_t)report->progress.samples;
    int32_t tensors = ferry_session_weight_count(t->work.session);
    for (int32_t i = 0; i < tensors; i++)
        values += ferry_tensor_elements(ferry_session_weight(t->work.session, i));
    fprintf(stderr, "training %zu weights in %d tensor%s on %zu sample%s", values, tensors,
            plural((size_t)tensors), samples, plural(samples));
    if (t->language)
        fprintf(stderr, " of up to %d tokens", t->length);
    fprintf(stderr, ", in batches of %d", report->batch);
    if (t->given->accumulation > 1)
        fprintf(stderr, ", %d to a step", t->given->accumulation);
    fputc('\n', stderr);
    if (!t->given->export_file && !t->given->export_adapter && !t->given->checkpoint)
        fputs("the trained weights will not be kept without --export or --checkpoint\n", stderr);
    const labels *names = &t->class_names;
    for (size_t i = 0; i < names->count && i < SHOWN_CLASSES; i++)
        fprintf(stderr, "%s%zu %s", i ? ", " : "classes: ", i, printable(names->names[i]).text);
    if (names->count)
        fputs(names->count > SHOWN_CLASSES ? "...\n" : "\n", stderr);
}

static ferry_status on_start(training_run *run, const ferry_fit_report *report,
                             ferry_error *error) {
    const settings *given = run->t.given;
    const ferry_progress *place = &report->progress;
    bool trains = place->epoch < report->epochs && !report->stopped_early;
    run->start = *report;
    if (place->shuffled != !given->no_shuffle || (given->seed && place->seed != given->seed))
        warning("the order of the samples follows the checkpoint, not --seed or --no-shuffle");
    if (report->epochs && place->epoch >= report->epochs)
        warning("%s has already done %" PRIu64 " epoch%s, and --epochs counts those too",
                given->resume, place->epoch, plural(place->epoch));
    if (given->log && (trains || !holds_bytes(given->log)))
        FERRY_TRY(open_log(given, place->step, &run->log, error));
    if (!given->quiet && trains)
        announce(&run->t, report);
    run->bar = progress_start(given->quiet, report->done);
    catch_interrupts(run->t.work.session);
    return FERRY_OK;
}

static void on_best(training_run *run, const ferry_fit_report *report) {
    progress_clear(&run->bar);
    if (report->stopped_early)
        printf("stopped early, after epoch %" PRIu64 "; ", report->progress.epoch);
    printf("the best epoch is %" PRIu64, report->best_epoch);
    if (!run->t.given->restore_best && report->best_epoch != report->progress.epoch)
        printf(", which --restore-best would keep");
    if (run->t.given->restore_best && trainer_validates(&run->t)) {
        printf(", and is kept: ");
        print_scores(report);
    }
    putchar('\n');
}

/* Once, in front of the line about quantising. */
static void show_classes(training_run *run) {
    if (!run->has_shown_classes && !run->t.given->quiet)
        print_class_scores(&run->t);
    run->has_shown_classes = true;
}

static void on_calibration(training_run *run, const ferry_fit_report *report) {
    const ferry_scores *before = &report->as_float, *after = &report->as_quantized;
    progress_clear(&run->bar);
    show_classes(run);
    printf("quantised again, on %" PRIu64 " %s sample%s:", report->compared_samples,
           trainer_validates(&run->t) ? "validation" : "training",
           plural(report->compared_samples));
    if (!isnan(after->accuracy))
        printf(" accuracy %.2f%% (%.2f%% in float)", 100 * after->accuracy, 100 * before->accuracy);
    if (!isnan(after->mean_squared_error))
        printf(" mean squared error %.4g (%.4g in float)", after->mean_squared_error,
               before->mean_squared_error);
    putchar('\n');
}

static ferry_status on_report(void *user, const ferry_fit_report *report, ferry_error *error) {
    switch (report->stage) {
    case FERRY_FIT_START:
        return on_start(user, report, error);
    case FERRY_FIT_FEATURES:
        on_features(user, report->done);
        return FERRY_OK;
    case FERRY_FIT_STEP:
        return on_step(user, report, error);
    case FERRY_FIT_EPOCH:
        return on_epoch(user, report, error);
    case FERRY_FIT_BEST:
        on_best(user, report);
        return FERRY_OK;
    case FERRY_FIT_CALIBRATION:
        on_calibration(user, report);
        return FERRY_OK;
    default:
        return FERRY_OK;
    }
}

static void reword(ferry_error *error, const char *words, const char *replacement) {
    const ferry_error old = *error;
    const char *at = strstr(old.message, words);
    if (at)
        set_error(error, old.status, "%.*s%s%s", (int)(at - old.message), old.message, replacement,
                  at + strlen(words));
}

/* Puts the library's message in the terms of the command line. */
static void explain(const trainer *t, const ferry_fit_report *end, ferry_error *error) {
    const ferry_error cause = *error;
    if (end->stage == FERRY_FIT_START && cause.status == FERRY_BAD_DATA && t->given->resume) {
        reword(error, "or a validation set", t->language ? "or --val-text" : "or --val-input");
        reword(error, "the checkpoint", t->given->resume);
    } else if (end->stage == FERRY_FIT_STEP && cause.status == FERRY_NOT_FINITE) {
        set_error(error, cause.status,
                  "step %" PRIu64 ": %s. If the data is sound, try a lower --lr than %g%s",
                  end->progress.step + 1, cause.message, t->training.learning_rate,
                  t->language ? "" : ", and check its scale (--mean, --std)");
    }
}

static ferry_status fit_and_log(training_run *run, ferry_fit_report *end, ferry_error *error) {
    trainer *t = &run->t;
    const settings *given = t->given;
    const ferry_fit fit =
        FERRY_FIT(.data = &t->data.described,
                  .validation = t->validation_data.count ? &t->validation_data.described : NULL,
                  .validation_split = given->validation_split, .batch = t->training.batch,
                  .epochs = given->epochs < 0 ? 0
                            : given->epochs   ? given->epochs
                                              : FERRY_NO_EPOCHS,
                  .schedule = (ferry_schedule)given->schedule, .seed = given->seed,
                  .in_order = given->no_shuffle,
                  .feature_cache =
                      given->no_feature_cache ? FERRY_FEATURES_NOT_CACHED : FERRY_FEATURES_IN_FILE,
                  .checkpoint = given->checkpoint, .checkpoint_every = given->checkpoint_every,
                  .resume = given->resume ? &t->resumed : NULL, .report = on_report, .user = run,
                  .skips_calibration = given->export_float || !may_write(given, given->export_file),
                  .accumulation = given->accumulation, .warmup_steps = given->warmup_steps,
                  .balances_classes = losses_are_balanced(given), .patience = given->patience,
                  .min_delta = given->min_delta, .monitor = (ferry_monitor)given->monitor,
                  .restores_best = given->restore_best, .flip = (ferry_flip)given->flip,
                  .crop_padding = given->crop_padding, .plot = given->plot);
    ferry_status status = ferry_session_fit(t->work.session, &fit, end, error);
    if (status != FERRY_OK)
        explain(t, end, error);
    if (run->has_unlogged_step)
        FERRY_TRY(log_step(run, end, false, error));
    return status;
}

static ferry_status finish(training_run *run, const ferry_fit_report *end, ferry_error *error) {
    const trainer *t = &run->t;
    bool has_trained = end->progress.step > run->start.progress.step;
    if (!has_trained && trainer_validates(t)) {
        print_scores(end);
        putchar('\n');
    }
    show_classes(run);
    if (!has_trained && may_write(t->given, t->given->checkpoint))
        FERRY_TRY(ferry_session_save_checkpoint(t->work.session, t->given->checkpoint,
                                                &end->progress, error));
    return export_results(t, error);
}

static void warn_of_clipped_inputs(const trainer *t, const dataset *data) {
    for (int32_t i = 0; data->inputs && i < t->work.input_count; i++)
        warn_of_clipping(&data->inputs[i].how, data->inputs[i].path);
}

static ferry_status train_and_export(training_run *run, ferry_error *error) {
    ferry_fit_report end = {sizeof end};
    ferry_status status = fit_and_log(run, &end, error);
    progress_clear(&run->bar);
    warn_of_clipped_inputs(&run->t, &run->t.data);
    warn_of_clipped_inputs(&run->t, &run->t.validation_data);
    if (status == FERRY_OK)
        status = finish(run, &end, error);
    if (status == FERRY_CANCELLED)
        set_error(error, status, "interrupted");
    bool has_new_work =
        end.stage != FERRY_FIT_START && end.progress.step > run->start.progress.step;
    if ((status == FERRY_CANCELLED && end.epochs) || (status != FERRY_OK && has_new_work))
        rescue_checkpoint(&run->t, &end.progress, error);
    if (run->start.size)
        catch_interrupts(NULL);
    return status;
}

ferry_status command_train(const settings *given, ferry_error *error) {
    training_run run = {0};
    ferry_status status = trainer_open(given, &run.t, error);
    if (status == FERRY_OK)
        status = check_destinations(&run.t, error);
    if (status == FERRY_OK)
        status = train_and_export(&run, error);
    if (run.log)
        fclose(run.log);
    trainer_close(&run.t);
    return status;
}
