#include "tune/measure.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROFILE_MS = 300, RACE_MS_EACH = 500, LEAST_RUNS = 5, MOST_RUNS = 2001 };

static double now_ms(void) {
    return (double)clock_nanoseconds() / 1e6;
}

static ferry_status run_once(const tuner *self, ferry_session *session) {
    FERRY_TRY(session_check_cancelled(self->original, self->error));
    return ferry_session_run(session, self->error);
}

ferry_status open_split(tuner *self, const uint8_t *split, ferry_session **session) {
    const ferry_session *original = self->original;
    ferry_error *error = self->error;
    self->options.op_backend = split ? split_rules(&self->problem, split, "=") : NULL;
    if (!self->options.op_backend)
        return FAIL_NO_MEMORY(error);
    FERRY_TRY(ferry_session_create(original->model, &self->options, session, error));
    for (int32_t i = 0; i < original->graph->input_count; i++) {
        const port *input = &original->inputs[i];
        FERRY_TRY(ferry_session_resize_input(*session, i, input->tensor.shape, error));
        FERRY_TRY(input->buffer ? ferry_session_bind_input(*session, i, input->buffer, error)
                                : ferry_session_set_input(*session, i, input->value.data,
                                                          input->value.bytes, error));
    }
    return run_once(self, *session);
}

/* The name is the backend's own, and lives as long as the session. */
static int32_t backend_number(split_problem *problem, const char *name) {
    for (int32_t b = 0; b < problem->backend_count; b++)
        if (strcmp(problem->names[b], name) == 0)
            return b;
    problem->names[problem->backend_count] = name;
    return problem->backend_count++;
}

static bool add_reader(split_problem *problem, int32_t tensor, int32_t reader) {
    return LIST_PUSH(&problem->memory, problem->flows[tensor].readers, reader);
}

static bool add_flows(split_problem *problem, const ferry_operator *op, int32_t number,
                      bool *varies) {
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] >= 0 && varies[op->inputs[i]] &&
            (number >= 0 || problem->flows[op->inputs[i]].producer >= 0) &&
            !add_reader(problem, op->inputs[i], number))
            return false;
    for (int32_t i = 0; i < op->output_count; i++) {
        varies[op->outputs[i]] = true;
        problem->flows[op->outputs[i]].producer = number;
    }
    return true;
}

bool describe_problem(const ferry_plan_report *report, split_problem *problem) {
    const ferry_graph *graph = ferry_model_graph(report->model, report->subgraph);
    bool *varies = POOL_NEW(&problem->memory, bool, graph->tensor_count);
    problem->choices = POOL_NEW(&problem->memory, choice, graph->operator_count);
    problem->flow_count = (size_t)graph->tensor_count;
    problem->flows = POOL_NEW(&problem->memory, flow, problem->flow_count);
    if (!varies || !problem->choices || !problem->flows)
        return false;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        ferry_tensor planned = {.type = graph->tensors[id]->type, .shape = report->shapes[id]};
        problem->flows[id] = (flow){ferry_tensor_bytes(&planned), -1};
    }
    for (int32_t i = 0; i < graph->input_count; i++)
        varies[graph->inputs[i]] = true;
    bool follows_fixed = false;
    for (int32_t i = 0; i < report->operator_count; i++) {
        const ferry_operator_report *placed = report->operators[i];
        if (placed->subgraph != report->subgraph || !placed->backend)
            continue;
        int32_t number = placed->candidate_count ? (int32_t)problem->choice_count : -1;
        if (!add_flows(problem, placed->op, number, varies))
            return false;
        choice made = {.index = placed->op->index, .follows_fixed = follows_fixed};
        for (int32_t j = 0; j < placed->candidate_count; j++)
            made.candidates |= 1U << backend_number(problem, placed->candidates[j]);
        follows_fixed = !made.candidates;
        if (made.candidates)
            problem->choices[problem->choice_count++] = made;
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        if (problem->flows[graph->outputs[i]].producer >= 0 &&
            !add_reader(problem, graph->outputs[i], -1))
            return false;
    return true;
}

static bool needs_more_runs(const tuner *self, int32_t done, double end_ms) {
    return self->runs ? done < self->runs && done < MOST_RUNS
                      : done < LEAST_RUNS || (now_ms() < end_ms && done < MOST_RUNS);
}

static ferry_status profile_split(tuner *self, const uint8_t *split, ferry_session **session,
                                  const ferry_plan_report **report) {
    FERRY_TRY(open_split(self, split, session));
    ferry_session_profile(*session, true);
    double end = now_ms() + PROFILE_MS;
    for (int32_t done = 0; needs_more_runs(self, done, end); done++)
        FERRY_TRY(run_once(self, *session));
    return ferry_session_report(*session, report, self->error);
}

static int compare_index(const void *index, const void *element) {
    return *(const int32_t *)index - ((const choice *)element)->index;
}

/* Operators that are fused share their step's time. */
static void read_operator_times(split_problem *problem, int32_t timed_backend,
                                const ferry_plan_report *report) {
    for (int32_t i = 0; i < report->step_count; i++) {
        const ferry_step_report *step = report->steps[i];
        if (step->subgraph != report->subgraph ||
            strcmp(step->backend, problem->names[timed_backend]) != 0)
            continue;
        for (int32_t j = 0; j < step->operator_count; j++) {
            choice *timed = bsearch(&step->operators[j], problem->choices, problem->choice_count,
                                    sizeof *timed, compare_index);
            if (timed)
                timed->ms[timed_backend] += step->min_ms / step->operator_count;
        }
    }
}

/* Sums for a least-squares line through the permutes' times against their bytes. */
typedef struct line_fit {
    double count, bytes, ms, bytes_squared, bytes_times_ms;
} line_fit;

static void read_permute_times(line_fit *fit, const ferry_plan_report *report) {
    for (int32_t i = 0; i < report->step_count; i++) {
        const ferry_step_report *step = report->steps[i];
        double bytes = (double)step->moved_bytes;
        if (step->moved_bytes && step->timed_runs)
            *fit = (line_fit){fit->count + 1, fit->bytes + bytes, fit->ms + step->min_ms,
                              fit->bytes_squared + bytes * bytes,
                              fit->bytes_times_ms + bytes * step->min_ms};
    }
}

static permute_cost cost_of(line_fit fit) {
    if (fit.count == 0)
        return (permute_cost){0};
    double spread = fit.count * fit.bytes_squared - fit.bytes * fit.bytes;
    double slope = spread > 0 ? (fit.count * fit.bytes_times_ms - fit.bytes * fit.ms) / spread : 0;
    slope = fmin(fmax(slope, 0), fit.ms / fit.bytes);
    return (permute_cost){(fit.ms - slope * fit.bytes) / fit.count, slope};
}

/* Every other operator leaves the backend, so that each tensor crosses to or from it. */
static uint8_t *alternating_split(split_problem *problem, int32_t own, int32_t partner) {
    uint8_t *split = split_on_one(problem, own);
    for (size_t at = 1; split && at < problem->choice_count; at += 2)
        if (problem->choices[at].candidates >> partner & 1U)
            split[at] = (uint8_t)partner;
    return split;
}

static ferry_status measure_split(tuner *self, const uint8_t *split, int32_t timed_backend,
                                  line_fit *fit) {
    ferry_session *session = NULL;
    const ferry_plan_report *report = NULL;
    ferry_status status = profile_split(self, split, &session, &report);
    if (status == FERRY_OK && timed_backend >= 0)
        read_operator_times(&self->problem, timed_backend, report);
    if (status == FERRY_OK)
        read_permute_times(fit, report);
    ferry_session_destroy(session);
    return status;
}

ferry_status measure_costs(tuner *self) {
    split_problem *problem = &self->problem;
    line_fit fits[MOST_TUNED_BACKENDS] = {0};
    int32_t nearest = 0; /* the backend that needs the fewest permutes: one in host memory if any */
    for (int32_t b = 0; b < problem->backend_count; b++) {
        FERRY_TRY(measure_split(self, split_on_one(problem, b), b, &fits[b]));
        nearest = fits[b].bytes < fits[nearest].bytes ? b : nearest;
    }
    for (int32_t b = 0; b < problem->backend_count; b++) {
        if (b != nearest && fits[b].count > 0)
            FERRY_TRY(measure_split(self, alternating_split(problem, b, nearest), -1, &fits[b]));
        problem->permute_costs[b] = cost_of(fits[b]);
    }
    return FERRY_OK;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

ferry_status race(tuner *self, ferry_session *const *sessions, size_t count, double *median_ms) {
    double(*times)[MOST_RUNS] = pool_array(&self->problem.memory, count, sizeof *times);
    if (!times)
        return FAIL_NO_MEMORY(self->error);
    double end = now_ms() + RACE_MS_EACH * (double)count;
    int32_t rounds = 0;
    for (; needs_more_runs(self, rounds, end); rounds++)
        for (size_t i = 0; i < count; i++) {
            /* The first run brings its weights back into the cache. */
            FERRY_TRY(run_once(self, sessions[i]));
            double start = now_ms();
            FERRY_TRY(run_once(self, sessions[i]));
            times[i][rounds] = now_ms() - start;
        }
    for (size_t i = 0; i < count; i++) {
        qsort(times[i], (size_t)rounds, sizeof **times, ascending);
        median_ms[i] = times[i][rounds / 2];
    }
    return FERRY_OK;
}
