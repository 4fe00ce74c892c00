/* ferry bench: times a run or a training step, and each of its steps. */
#include "commands/commands.h"
#include "commands/plan.h"
#include "commands/times.h"
#include "text/format.h"
#include "train/trainer.h"

#include <stdlib.h>

enum {
    WARMUP_MS = 100,
    TIMED_MS = 1000,
    TURN_MS = 10,
    MIN_TIMED_RUNS = 5,
    MAX_TIMED_RUNS = 100000
};

typedef struct timings {
    double first_run_ms;
    size_t count, profiled;
    double *sorted_ms;
    size_t peak_rss_bytes;
} timings;

static ferry_status time_once(trainer *subject, double *ms, ferry_error *error) {
    float loss;
    double start = now_ms();
    FERRY_TRY(subject->given->train ? ferry_session_train_step(subject->work.session, &loss, error)
                                    : ferry_session_run(subject->work.session, error));
    *ms = now_ms() - start;
    return FERRY_OK;
}

static ferry_status warm_up(trainer *subject, ferry_error *error) {
    int32_t wanted = subject->given->warmup;
    double end = now_ms() + WARMUP_MS, ms;
    for (int32_t done = 0; wanted < 0 ? now_ms() < end : done < wanted; done++)
        FERRY_TRY(time_once(subject, &ms, error));
    return FERRY_OK;
}

static bool needs_more_runs(size_t done, double end_ms) {
    return done < MIN_TIMED_RUNS || (now_ms() < end_ms && done < MAX_TIMED_RUNS);
}

/* In runs of its own, since timing each step slows the whole. */
static ferry_status profile(trainer *subject, timings *times, ferry_error *error) {
    double ms;
    ferry_session_resume_profile(subject->work.session);
    for (; times->profiled < times->count; times->profiled++)
        FERRY_TRY(time_once(subject, &ms, error));
    ferry_session_profile(subject->work.session, false);
    return FERRY_OK;
}

/* The two kinds of run take turns, so that they meet the machine in the same state. */
static ferry_status measure(trainer *subject, timings *times, ferry_error *error) {
    FERRY_TRY(time_once(subject, &times->first_run_ms, error));
    FERRY_TRY(warm_up(subject, error));
    size_t wanted = (size_t)subject->given->runs;
    bool profiles = subject->given->profile;
    double end = now_ms() + (profiles ? 2 * TIMED_MS : TIMED_MS), turn_end = now_ms() + TURN_MS;
    do {
        times->sorted_ms = grow(times->sorted_ms, times->count, sizeof *times->sorted_ms);
        FERRY_TRY(time_once(subject, &times->sorted_ms[times->count++], error));
        if (profiles && now_ms() > turn_end) {
            FERRY_TRY(profile(subject, times, error));
            turn_end = now_ms() + TURN_MS;
        }
    } while (wanted ? times->count < wanted : needs_more_runs(times->count, end));
    if (profiles)
        FERRY_TRY(profile(subject, times, error));
    times->peak_rss_bytes = peak_resident_bytes();
    sort_numbers(times->sorted_ms, times->count);
    return FERRY_OK;
}

static double tokens_per_second(const trainer *subject, const timings *times) {
    return 1e3 * subject->batch * subject->length / quantile(times->sorted_ms, times->count, 0.5);
}

static void print_text(const trainer *subject, const timings *times,
                       const ferry_plan_report *plan) {
    printf("median %.4g ms, min %.4g ms, p90 %.4g ms over %zu %s%s on %d thread%s\n",
           quantile(times->sorted_ms, times->count, 0.5),
           quantile(times->sorted_ms, times->count, 0),
           quantile(times->sorted_ms, times->count, 0.9), times->count,
           subject->given->train ? "step" : "run", plural(times->count), plan->threads,
           plural((size_t)plan->threads));
    if (subject->given->train)
        printf("batch %d, %.0f samples a second\n", subject->batch,
               subject->batch * 1e3 / quantile(times->sorted_ms, times->count, 0.5));
    if (subject->language)
        printf("length %d, %.1f tokens a second\n", subject->length,
               tokens_per_second(subject, times));
    printf("load %.4g ms, first run %.4g ms\narena %s, peak resident memory %s\n",
           subject->work.load_ms, times->first_run_ms, bytes_text(total_arena_bytes(plan)).text,
           bytes_text(times->peak_rss_bytes).text);
    if (subject->given->profile)
        print_profile(plan, times->count);
}

static void print_json(const trainer *subject, const timings *times,
                       const ferry_plan_report *plan) {
    json_t *root = json_pack(
        "{sf sf sf sf sf sI sI sI si}", "median_ms", quantile(times->sorted_ms, times->count, 0.5),
        "min_ms", quantile(times->sorted_ms, times->count, 0), "p90_ms",
        quantile(times->sorted_ms, times->count, 0.9), "load_ms", subject->work.load_ms,
        "first_run_ms", times->first_run_ms, "arena_bytes", (json_int_t)total_arena_bytes(plan),
        "peak_rss_bytes", (json_int_t)times->peak_rss_bytes, "runs", (json_int_t)times->count,
        "threads", plan->threads);
    if (subject->given->train)
        json_object_set_new(root, "batch", json_integer(subject->batch));
    if (subject->language) {
        json_object_set_new(root, "length", json_integer(subject->length));
        json_object_set_new(root, "tokens_per_s",
                            json_of_number(tokens_per_second(subject, times)));
    }
    if (subject->given->profile)
        json_object_set_new(root, "steps", profile_json(plan, times->count));
    json_print(root);
}

ferry_status command_bench(const settings *given, ferry_error *error) {
    if (given->prefill || given->decode >= 0)
        return command_bench_text(given, error);
    trainer subject;
    timings times = {0};
    const ferry_plan_report *plan = NULL;
    ferry_status status = trainer_open_for_trial(given, &subject, error);
    if (status == FERRY_OK)
        status = measure(&subject, &times, error);
    if (status == FERRY_OK)
        status = ferry_session_report(subject.work.session, &plan, error);
    if (status == FERRY_OK)
        (given->json ? print_json : print_text)(&subject, &times, plan);
    free(times.sorted_ms);
    trainer_close(&subject);
    return status;
}
