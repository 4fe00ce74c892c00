#include "tune/measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROFILE_MS = 300, RACE_MS_EACH = 500, LEAST_RUNS = 5, MOST_RUNS = 2001 };

ferry_status open_with_pins(const settings *given, const char *pins, workload *work,
                            ferry_error *error) {
    FERRY_TRY(workload_open_model(given, work, error));
    work->options.op_backend = pins;
    ferry_status status = workload_start_session(work, NULL, error);
    work->options.op_backend = NULL; /* the options outlive the pins */
    FERRY_TRY(status);
    FERRY_TRY(workload_load_inputs(given, work, true, error));
    return ferry_session_run(work->session, error);
}

static int32_t backend_number(split_problem *problem, const char *name) {
    for (int32_t b = 0; b < problem->backend_count; b++)
        if (strcmp(problem->names[b], name) == 0)
            return b;
    problem->names[problem->backend_count] = format_string("%s", name);
    return problem->backend_count++;
}

static void add_reader(flow *moved, int32_t reader) {
    moved->readers = grow(moved->readers, moved->reader_count, sizeof *moved->readers);
    moved->readers[moved->reader_count++] = reader;
}

static void connect(split_problem *problem, const ferry_operator *op, int32_t number,
                    bool *varies) {
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] >= 0 && varies[op->inputs[i]] &&
            (number >= 0 || problem->flows[op->inputs[i]].producer >= 0))
            add_reader(&problem->flows[op->inputs[i]], number);
    for (int32_t i = 0; i < op->output_count; i++) {
        varies[op->outputs[i]] = true;
        problem->flows[op->outputs[i]].producer = number;
    }
}

void describe_problem(const ferry_plan_report *plan, split_problem *problem) {
    const ferry_graph *graph = ferry_model_graph(plan->model, plan->subgraph);
    bool *varies = allocate((size_t)graph->tensor_count, sizeof *varies);
    problem->choices = allocate((size_t)graph->operator_count, sizeof *problem->choices);
    problem->flow_count = (size_t)graph->tensor_count;
    problem->flows = allocate(problem->flow_count, sizeof *problem->flows);
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        ferry_tensor planned = {.type = graph->tensors[id]->type, .shape = plan->shapes[id]};
        problem->flows[id] = (flow){ferry_tensor_bytes(&planned), -1};
    }
    for (int32_t i = 0; i < graph->input_count; i++)
        varies[graph->inputs[i]] = true;
    bool follows_fixed = false;
    for (int32_t i = 0; i < plan->operator_count; i++) {
        const ferry_operator_report *placed = plan->operators[i];
        if (placed->subgraph != plan->subgraph || !placed->backend)
            continue;
        connect(problem, placed->op, placed->candidate_count ? (int32_t)problem->choice_count : -1,
                varies);
        choice made = {.index = placed->op->index, .follows_fixed = follows_fixed};
        for (int32_t j = 0; j < placed->candidate_count; j++)
            made.candidates |= 1U << backend_number(problem, placed->candidates[j]);
        follows_fixed = !made.candidates;
        if (made.candidates)
            problem->choices[problem->choice_count++] = made;
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        if (problem->flows[graph->outputs[i]].producer >= 0)
            add_reader(&problem->flows[graph->outputs[i]], -1);
    free(varies);
}

static bool needs_more_runs(const settings *given, int32_t done, double end_ms) {
    return given->runs ? done < given->runs && done < MOST_RUNS
                       : done < LEAST_RUNS || (now_ms() < end_ms && done < MOST_RUNS);
}

static ferry_status profile(const settings *given, const split_problem *problem,
                            const uint8_t *split, workload *work, const ferry_plan_report **plan,
                            ferry_error *error) {
    char *pins = split_rules(problem, split, "=");
    ferry_status status = open_with_pins(given, pins, work, error);
    free(pins);
    FERRY_TRY(status);
    ferry_session_profile(work->session, true);
    double end = now_ms() + PROFILE_MS;
    for (int32_t done = 0; needs_more_runs(given, done, end); done++)
        FERRY_TRY(ferry_session_run(work->session, error));
    return ferry_session_report(work->session, plan, error);
}

static int compare_index(const void *index, const void *element) {
    return *(const int32_t *)index - ((const choice *)element)->index;
}

/* Operators that are fused share their step's time. */
static void read_operator_times(split_problem *problem, int32_t backend,
                                const ferry_plan_report *plan) {
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (step->subgraph != plan->subgraph || strcmp(step->backend, problem->names[backend]) != 0)
            continue;
        for (int32_t j = 0; j < step->operator_count; j++) {
            choice *timed = bsearch(&step->operators[j], problem->choices, problem->choice_count,
                                    sizeof *timed, compare_index);
            if (timed)
                timed->ms[backend] += step->min_ms / step->operator_count;
        }
    }
}

/* Sums for a least-squares line through the permutes' times against their bytes. */
typedef struct line_fit {
    double count, bytes, ms, bytes_squared, bytes_times_ms;
} line_fit;

static void read_permute_times(line_fit *fit, const ferry_plan_report *plan) {
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        double bytes = (double)step->moved_bytes;
        if (step->moved_bytes && step->timed_runs)
            *fit = (line_fit){fit->count + 1, fit->bytes + bytes, fit->ms + step->min_ms,
                              fit->bytes_squared + bytes * bytes,
                              fit->bytes_times_ms + bytes * step->min_ms};
    }
}

static toll toll_of(line_fit fit) {
    if (fit.count == 0)
        return (toll){0};
    double spread = fit.count * fit.bytes_squared - fit.bytes * fit.bytes;
    double slope = spread > 0 ? (fit.count * fit.bytes_times_ms - fit.bytes * fit.ms) / spread : 0;
    slope = fmin(fmax(slope, 0), fit.ms / fit.bytes);
    return (toll){(fit.ms - slope * fit.bytes) / fit.count, slope};
}

/* Every other operator leaves the backend, so that each tensor crosses to or from it. */
static uint8_t *alternating_split(const split_problem *problem, int32_t backend, int32_t partner) {
    uint8_t *split = split_on_one(problem, backend);
    for (size_t at = 1; at < problem->choice_count; at += 2)
        if (problem->choices[at].candidates >> partner & 1U)
            split[at] = (uint8_t)partner;
    return split;
}

static ferry_status measure_split(const settings *given, split_problem *problem, uint8_t *split,
                                  int32_t timed_backend, line_fit *fit, ferry_error *error) {
    workload work;
    const ferry_plan_report *plan = NULL;
    ferry_status status = profile(given, problem, split, &work, &plan, error);
    if (status == FERRY_OK && timed_backend >= 0)
        read_operator_times(problem, timed_backend, plan);
    if (status == FERRY_OK)
        read_permute_times(fit, plan);
    workload_close(&work);
    free(split);
    return status;
}

ferry_status measure_costs(const settings *given, split_problem *problem, ferry_error *error) {
    line_fit fits[MOST_TUNED_BACKENDS] = {0};
    int32_t nearest = 0; /* the backend that needs the fewest permutes: one in host memory if any */
    for (int32_t b = 0; b < problem->backend_count; b++) {
        FERRY_TRY(measure_split(given, problem, split_on_one(problem, b), b, &fits[b], error));
        nearest = fits[b].bytes < fits[nearest].bytes ? b : nearest;
    }
    for (int32_t b = 0; b < problem->backend_count; b++) {
        if (b != nearest && fits[b].count > 0)
            FERRY_TRY(measure_split(given, problem, alternating_split(problem, b, nearest), -1,
                                    &fits[b], error));
        problem->tolls[b] = toll_of(fits[b]);
    }
    return FERRY_OK;
}

ferry_status race(const settings *given, workload *works, size_t count, double *median_ms,
                  ferry_error *error) {
    double(*times)[MOST_RUNS] = allocate(count, sizeof *times);
    double end = now_ms() + RACE_MS_EACH * (double)count;
    ferry_status status = FERRY_OK;
    int32_t rounds = 0;
    for (; status == FERRY_OK && needs_more_runs(given, rounds, end); rounds++)
        for (size_t i = 0; status == FERRY_OK && i < count; i++) {
            /* The first run brings its weights back into the cache. */
            status = ferry_session_run(works[i].session, error);
            double start = now_ms();
            if (status == FERRY_OK)
                status = ferry_session_run(works[i].session, error);
            times[i][rounds] = now_ms() - start;
        }
    for (size_t i = 0; i < count; i++) {
        sort_numbers(times[i], (size_t)rounds);
        median_ms[i] = times[i][rounds / 2];
    }
    free(times);
    return status;
}
