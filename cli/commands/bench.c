/* ferry bench: times a run or a training step, and each of its steps. */
#include "commands/commands.h"
#include "commands/plan.h"
#include "text/format.h"
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WARMUP_MS = 100, TIMED_MS = 1000, MIN_TIMED_RUNS = 5, MAX_TIMED_RUNS = 100000 };

typedef struct timings {
    double first_run_ms;
    size_t count;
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

static ferry_status measure(trainer *subject, timings *times, ferry_error *error) {
    FERRY_TRY(time_once(subject, &times->first_run_ms, error));
    FERRY_TRY(warm_up(subject, error));
    size_t wanted = (size_t)subject->given->runs;
    double end = now_ms() + TIMED_MS;
    do {
        times->sorted_ms = grow(times->sorted_ms, times->count, sizeof *times->sorted_ms);
        FERRY_TRY(time_once(subject, &times->sorted_ms[times->count++], error));
    } while (wanted ? times->count < wanted : needs_more_runs(times->count, end));
    times->peak_rss_bytes = peak_resident_bytes();
    sort_numbers(times->sorted_ms, times->count);
    return FERRY_OK;
}

/* In runs of its own, since timing each step slows the whole. */
static ferry_status profile(trainer *subject, size_t runs, ferry_error *error) {
    double ms;
    ferry_session_profile(subject->work.session, true);
    for (size_t i = 0; i < runs; i++)
        FERRY_TRY(time_once(subject, &ms, error));
    return FERRY_OK;
}

static double quantile(const timings *times, double fraction) {
    double position = fraction * (double)(times->count - 1);
    double low = times->sorted_ms[(size_t)position],
           high = times->sorted_ms[(size_t)ceil(position)];
    return low + (high - low) * (position - floor(position));
}

static phrase step_operators(const ferry_plan_report *plan, const ferry_step_report *step) {
    const ferry_graph *graph = ferry_model_graph(plan->model, step->subgraph);
    phrase result = {""};
    for (int32_t i = 0; graph && i < step->operator_count; i++) {
        size_t used = strlen(result.text);
        int32_t index = step->operators[i];
        if (index >= 0 && index < graph->operator_count)
            snprintf(result.text + used, sizeof result.text - used, "%s%d %.60s", used ? ", " : "",
                     index, printable(operator_type_text(graph->operators[index])).text);
    }
    return result;
}

static void print_profile(const ferry_plan_report *plan, size_t runs) {
    double total_ms = 0;
    for (int32_t i = 0; i < plan->step_count; i++)
        total_ms += plan->steps[i]->total_ms;
    printf("\n%9s %9s %6s  %-9s %-8s %-30s %s\n", "mean ms", "min ms", "share", "phase", "backend",
           "kernel", "operators");
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (!step->timed_runs)
            continue;
        printf("%9.4f %9.4f %5.1f%%  %-9s %-8s %-30s %s", step->total_ms / (double)runs,
               step->min_ms, total_ms > 0 ? 100 * step->total_ms / total_ms : 0, step->phase,
               printable(step->backend).text, printable(step->kernel).text,
               step_operators(plan, step).text);
        if (step->subgraph != plan->subgraph)
            printf(" of subgraph %d", step->subgraph);
        putchar('\n');
    }
}

static void print_text(const trainer *subject, const timings *times,
                       const ferry_plan_report *plan) {
    printf("median %.4g ms, min %.4g ms, p90 %.4g ms over %zu %s%s on %d thread%s\n",
           quantile(times, 0.5), quantile(times, 0), quantile(times, 0.9), times->count,
           subject->given->train ? "step" : "run", plural(times->count), plan->threads,
           plural((size_t)plan->threads));
    if (subject->given->train)
        printf("batch %d, %.0f samples a second\n", subject->batch,
               subject->batch * 1e3 / quantile(times, 0.5));
    printf("load %.4g ms, first run %.4g ms\narena %s, peak resident memory %s\n",
           subject->work.load_ms, times->first_run_ms, bytes_text(total_arena_bytes(plan)).text,
           bytes_text(times->peak_rss_bytes).text);
    if (subject->given->profile)
        print_profile(plan, times->count);
}

static json_t *profile_json(const ferry_plan_report *plan, size_t runs) {
    json_t *steps = json_array();
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (!step->timed_runs)
            continue;
        json_t *entry = step_json(step);
        json_object_set_new(entry, "mean_ms", json_of_number(step->total_ms / (double)runs));
        json_object_set_new(entry, "min_ms", json_of_number(step->min_ms));
        json_array_append_new(steps, entry);
    }
    return steps;
}

static void print_json(const trainer *subject, const timings *times,
                       const ferry_plan_report *plan) {
    json_t *root = json_pack("{sf sf sf sf sf sI sI sI si}", "median_ms", quantile(times, 0.5),
                             "min_ms", quantile(times, 0), "p90_ms", quantile(times, 0.9),
                             "load_ms", subject->work.load_ms, "first_run_ms", times->first_run_ms,
                             "arena_bytes", (json_int_t)total_arena_bytes(plan), "peak_rss_bytes",
                             (json_int_t)times->peak_rss_bytes, "runs", (json_int_t)times->count,
                             "threads", plan->threads);
    if (subject->given->train)
        json_object_set_new(root, "batch", json_integer(subject->batch));
    if (subject->given->profile)
        json_object_set_new(root, "steps", profile_json(plan, times->count));
    json_print(root);
}

ferry_status command_bench(const settings *given, ferry_error *error) {
    trainer subject;
    timings times = {0};
    const ferry_plan_report *plan = NULL;
    ferry_status status = trainer_open_for_trial(given, &subject, error);
    if (status == FERRY_OK)
        status = measure(&subject, &times, error);
    if (status == FERRY_OK && given->profile)
        status = profile(&subject, times.count, error);
    if (status == FERRY_OK)
        status = ferry_session_report(subject.work.session, &plan, error);
    if (status == FERRY_OK)
        (given->json ? print_json : print_text)(&subject, &times, plan);
    free(times.sorted_ms);
    trainer_close(&subject);
    return status;
}
