/* ferry train: the loop over epochs and steps. */
#include "commands/commands.h"
#include "data/path.h"
#include "text/format.h"
#include "text/json.h"
#include "train/destinations.h"
#include "train/passes.h"
#include "train/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HEAD_STEPS = 1000, HEAD_TENSORS = 2, PRINTED_EPOCHS = 10 };

typedef struct training_run {
    trainer t;
    uint64_t epochs, print_every;
    ferry_progress place;
    selection order; /* of this epoch */
    progress_bar bar;
    FILE *log;
    /* Of this epoch, or of its part since a resume. */
    double loss_sum, start_ms;
    size_t samples_seen;
} training_run;

static double share_done(const training_run *run) {
    const ferry_progress *place = &run->place;
    return ((double)place->epoch + (double)place->sample / (double)place->samples) /
           (double)run->epochs;
}

/* The order depends only on the seed and the epoch, so that a resumed run finds it again. */
static void start_epoch(training_run *run) {
    memcpy(run->order.samples, run->t.training_set.samples, run->order.count * sizeof(uint32_t));
    uint64_t state = run->place.seed;
    if (run->place.shuffled)
        shuffle_samples(run->order.samples, run->order.count,
                        next_random(&state) + run->place.epoch);
    run->loss_sum = 0;
    run->samples_seen = 0;
    run->start_ms = now_ms();
}

static ferry_status explain_step(const training_run *run, ferry_status status, ferry_error *error) {
    const trainer *t = &run->t;
    name_failed_sample(t, &run->order, run->place.sample, status, error);
    if (status != FERRY_NOT_FINITE)
        return status;
    const ferry_error cause = *error;
    return FAIL(error, status,
                "step %" PRIu64 ": %s. If the data is sound, try a lower --lr than %g, and check "
                "its scale (--mean, --std)",
                run->place.step + 1, cause.message, t->training.learning_rate);
}

static ferry_status take_step(training_run *run, float *loss, ferry_error *error) {
    trainer *t = &run->t;
    size_t count = batch_length(t, &run->order, run->place.sample);
    FERRY_TRY(check_interrupt(error));
    FERRY_TRY(trainer_load_batch(t, &run->order, run->place.sample, count, error));
    if (t->given->schedule == SCHEDULE_COSINE) {
        double factor = (1 + cos(M_PI * share_done(run))) / 2;
        float rate = (float)(t->training.learning_rate * factor);
        FERRY_TRY(ferry_session_set_learning_rate(t->work.session, rate, error));
    }
    FERRY_TRY(explain_step(run, ferry_session_train_step(t->work.session, loss, error), error));
    run->loss_sum += (double)*loss * (double)count;
    run->samples_seen += count;
    run->place.step++;
    run->place.sample += count;
    if (run->place.sample == run->place.samples) {
        run->place.sample = 0;
        run->place.epoch++;
    }
    return FERRY_OK;
}

/* `scores` is NULL unless this step ended an epoch that was validated. */
static ferry_status log_step(training_run *run, float loss, const validation *scores,
                             ferry_error *error) {
    if (!run->log)
        return FERRY_OK;
    json_t *entry =
        json_pack("{sI so sI}", "step", (json_int_t)run->place.step, "loss", json_of_number(loss),
                  "epoch", (json_int_t)run->place.epoch + (run->place.sample > 0));
    if (scores)
        json_object_set_new(entry, "val_loss", json_of_number(scores->loss));
    if (scores && !isnan(scores->accuracy))
        json_object_set_new(entry, "val_accuracy", json_of_number(scores->accuracy));
    json_print_line(run->log, entry);
    if (ferror(run->log))
        return FAIL(error, FERRY_IO_ERROR, "%s: cannot write it: %s", run->t.given->log,
                    strerror(errno));
    return FERRY_OK;
}

static void print_scores(const validation *scores) {
    printf("validation loss %.4g", scores->loss);
    if (!isnan(scores->accuracy))
        printf(", accuracy %.2f%%", 100 * scores->accuracy);
}

static void print_epoch(training_run *run, const validation *scores) {
    progress_clear(&run->bar);
    printf("epoch %" PRIu64 "/%" PRIu64 ": loss %.4g%s", run->place.epoch, run->epochs,
           run->loss_sum / (double)run->samples_seen, scores ? ", " : "");
    if (scores)
        print_scores(scores);
    printf(" (%s)\n", duration_text((now_ms() - run->start_ms) / 1e3).text);
    fflush(stdout);
}

static ferry_status save_checkpoint(training_run *run, ferry_error *error) {
    const char *path = run->t.given->checkpoint;
    return may_write(run->t.given, path)
               ? ferry_session_save_checkpoint(run->t.work.session, path, &run->place, error)
               : FERRY_OK;
}

static ferry_status end_epoch(training_run *run, float last_loss, ferry_error *error) {
    validation scores;
    bool validates = run->t.validation_set.count > 0;
    ferry_status status = validates ? validate(&run->t, &scores, error) : FERRY_OK;
    const validation *known = validates && status == FERRY_OK ? &scores : NULL;
    FERRY_TRY(log_step(run, last_loss, known, error));
    FERRY_TRY(status);
    if (run->place.epoch % run->print_every == 0 || run->place.epoch == run->epochs)
        print_epoch(run, known);
    return save_checkpoint(run, error);
}

static void show_progress(training_run *run) {
    char activity[96];
    snprintf(activity, sizeof activity, "epoch %" PRIu64 "/%" PRIu64 ", loss %.4g",
             run->place.epoch + 1, run->epochs, run->loss_sum / (double)run->samples_seen);
    progress_show(&run->bar, share_done(run), activity);
}

static ferry_status train_epoch(training_run *run, ferry_error *error) {
    uint64_t every = (uint64_t)run->t.given->checkpoint_every;
    start_epoch(run);
    for (;;) {
        float loss;
        FERRY_TRY(take_step(run, &loss, error));
        if (run->place.sample == 0)
            return end_epoch(run, loss, error);
        FERRY_TRY(log_step(run, loss, NULL, error));
        if (every && run->place.step % every == 0)
            FERRY_TRY(save_checkpoint(run, error));
        if (progress_is_due(&run->bar))
            show_progress(run);
    }
}

static ferry_status resume(training_run *run, ferry_error *error) {
    const char *path = run->t.given->resume;
    const ferry_progress asked = run->place;
    ferry_progress *stored = &run->place;
    *stored = run->t.resumed;
    if (stored->samples != asked.samples && stored->sample)
        return FAIL(error, FERRY_BAD_DATA,
                    "%s stopped inside an epoch of %" PRIu64 " samples, but this data has %" PRIu64,
                    path, stored->samples, asked.samples);
    if (stored->samples && stored->samples != asked.samples && run->t.given->validation_split > 0)
        return FAIL(error, FERRY_BAD_DATA,
                    "%s trained on %" PRIu64 " samples, and this split leaves %" PRIu64
                    ", so it would validate on some of those; give the same data, or --val-input",
                    path, stored->samples, asked.samples);
    if (stored->sample >= asked.samples)
        return FAIL(error, FERRY_BAD_DATA, "%s: its place in the data is past the end", path);
    if (!stored->samples) { /* saved by an app that keeps no place */
        stored->seed = asked.seed;
        stored->shuffled = asked.shuffled;
    } else if (stored->shuffled != asked.shuffled || (asked.seed && stored->seed != asked.seed)) {
        warning("the order of the samples follows the checkpoint, not --seed or --no-shuffle");
    }
    stored->samples = asked.samples;
    if (run->epochs && stored->epoch >= run->epochs)
        warning("%s has already done %" PRIu64 " epoch%s, and --epochs counts those too", path,
                stored->epoch, plural(stored->epoch));
    return FERRY_OK;
}

static void announce(const trainer *t) {
    enum { SHOWN_CLASSES = 20 };
    size_t values = 0;
    int32_t tensors = ferry_session_weight_count(t->work.session);
    for (int32_t i = 0; i < tensors; i++)
        values += ferry_tensor_elements(ferry_session_weight(t->work.session, i));
    fprintf(stderr, "training %zu weights in %d tensor%s on %zu sample%s, in batches of %d\n",
            values, tensors, plural((size_t)tensors), t->training_set.count,
            plural(t->training_set.count), t->max_batch);
    if (!t->given->export_file && !t->given->checkpoint)
        fputs("the trained weights will not be kept without --export or --checkpoint\n", stderr);
    const labels *names = &t->class_names;
    for (size_t i = 0; i < names->count && i < SHOWN_CLASSES; i++)
        fprintf(stderr, "%s%zu %s", i ? ", " : "classes: ", i, printable(names->names[i]).text);
    if (names->count)
        fputs(names->count > SHOWN_CLASSES ? "...\n" : "\n", stderr);
}

/* A new head starts from noise, and needs as many steps however few the samples are. They are cheap
 * when it trains alone, since the frozen layers run once. */
static void choose_epochs(training_run *run) {
    const trainer *t = &run->t;
    run->epochs = t->given->epochs < 0 ? 1 : (uint64_t)t->given->epochs;
    run->print_every = 1;
    if (t->given->epochs >= 0 || !t->training.classes || !t->training_set.count ||
        ferry_session_weight_count(t->work.session) > HEAD_TENSORS)
        return;
    uint64_t steps = (t->training_set.count - 1) / (size_t)t->max_batch + 1;
    run->epochs = (HEAD_STEPS - 1) / steps + 1;
    run->print_every = (run->epochs - 1) / PRINTED_EPOCHS + 1;
}

static ferry_status set_up(const settings *given, training_run *run, ferry_error *error) {
    trainer *t = &run->t;
    FERRY_TRY(trainer_open(given, t, error));
    FERRY_TRY(check_destinations(t, error));
    choose_epochs(run);
    run->order = t->training_set;
    run->order.samples = allocate(run->order.count, sizeof(uint32_t));
    run->place = (ferry_progress){
        .samples = run->order.count, .seed = given->seed, .shuffled = !given->no_shuffle};
    if (given->resume)
        FERRY_TRY(resume(run, error));
    if (given->log && (run->place.epoch < run->epochs || !holds_bytes(given->log)))
        FERRY_TRY(open_log(given, run->place.step, &run->log, error));
    if (!given->quiet && run->place.epoch < run->epochs)
        announce(t);
    return FERRY_OK;
}

static ferry_status train_epochs(training_run *run, ferry_error *error) {
    trainer *t = &run->t;
    if (run->epochs > 1 && !t->given->no_feature_cache)
        FERRY_TRY(cache_features(t, error));
    run->bar = progress_start(t->given->quiet, share_done(run));
    while (run->place.epoch < run->epochs)
        FERRY_TRY(train_epoch(run, error));
    for (int32_t i = 0; i < t->work.input_count; i++)
        warn_of_clipping(&t->data.inputs[i].how, t->data.inputs[i].path);
    return FERRY_OK;
}

static ferry_status only_validate(training_run *run, ferry_error *error) {
    validation scores;
    if (run->t.validation_set.count) {
        FERRY_TRY(validate(&run->t, &scores, error));
        print_scores(&scores);
        putchar('\n');
    }
    return save_checkpoint(run, error);
}

static ferry_status train_and_export(training_run *run, ferry_error *error) {
    uint64_t first_step = run->place.step;
    ferry_status status =
        run->place.epoch < run->epochs ? train_epochs(run, error) : only_validate(run, error);
    progress_clear(&run->bar);
    if (status == FERRY_OK)
        status = export_results(&run->t, error);
    if (status == FERRY_CANCELLED)
        set_error(error, status, "interrupted");
    bool has_new_work = run->place.step > first_step;
    if ((status == FERRY_CANCELLED && run->epochs) || (status != FERRY_OK && has_new_work))
        rescue_checkpoint(&run->t, &run->place, error);
    return status;
}

ferry_status command_train(const settings *given, ferry_error *error) {
    training_run run = {0};
    ferry_status status = set_up(given, &run, error);
    if (status == FERRY_OK) {
        catch_interrupts(run.t.work.session);
        status = train_and_export(&run, error);
        catch_interrupts(NULL);
    }
    if (run.log)
        fclose(run.log);
    free(run.order.samples);
    trainer_close(&run.t);
    return status;
}
