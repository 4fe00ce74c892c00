/* Finds the fastest split by measurement, and writes it as a placement file. */
#include "ferry/tune.h"

#include "tune/measure.h"

#include <inttypes.h>
#include <string.h>

/* Permutes cost more in a whole run than alone, so splits that avoid them are tried too. */
static const double permute_weights[] = {1, 2, 6};
/* A split must win by more than noise to be chosen over a single backend. */
#define LEAST_GAIN 0.05

enum { MOST_PLACEMENTS = MOST_TUNED_BACKENDS + COUNT_OF(permute_weights) };

typedef struct placements {
    size_t count, fastest;
    const uint8_t *splits[MOST_PLACEMENTS];
    const char *preferred[MOST_PLACEMENTS]; /* those on one backend come first; then NULL */
    ferry_session *sessions[MOST_PLACEMENTS];
    double median_ms[MOST_PLACEMENTS];
} placements;

static ferry_status add_placement(tuner *self, placements *tried, const uint8_t *split,
                                  const char *preferred) {
    for (size_t i = 0; split && i < tried->count; i++)
        if (memcmp(tried->splits[i], split, self->problem.choice_count) == 0)
            return FERRY_OK;
    tried->splits[tried->count] = split;
    tried->preferred[tried->count] = preferred;
    return open_split(self, split, &tried->sessions[tried->count++]);
}

static ferry_status find_fastest(tuner *self, placements *tried) {
    split_problem *problem = &self->problem;
    const ferry_plan_report *report = NULL;
    FERRY_TRY(ferry_session_run(self->original, self->error));
    FERRY_TRY(ferry_session_report(self->original, &report, self->error));
    if (!describe_problem(report, problem))
        return FAIL_NO_MEMORY(self->error);
    if (problem->choice_count == 0)
        return FAIL(self->error, FERRY_UNSUPPORTED, "the model has no operator that can be placed");
    if (problem->backend_count > 1)
        FERRY_TRY(measure_costs(self));
    for (int32_t b = 0; b < problem->backend_count; b++)
        FERRY_TRY(add_placement(self, tried, split_on_one(problem, b), problem->names[b]));
    for (size_t i = 0; i < COUNT_OF(permute_weights); i++)
        FERRY_TRY(add_placement(self, tried, split_search(problem, permute_weights[i]), NULL));
    FERRY_TRY(race(self, tried->sessions, tried->count, tried->median_ms));
    for (size_t i = 0; i < tried->count; i++) {
        bool needs_margin = !tried->preferred[i] && tried->preferred[tried->fastest];
        if (tried->median_ms[i] <
            tried->median_ms[tried->fastest] * (needs_margin ? 1 - LEAST_GAIN : 1))
            tried->fastest = i;
    }
    return FERRY_OK;
}

/* Lines such as "cpu = avx2"; NULL without memory. */
static const char *list_devices(tuner *self) {
    const backend_set *set = &self->original->executor.program.backends;
    const char *lines = "";
    for (int32_t b = 0; b < self->problem.backend_count; b++)
        for (int32_t i = 0; lines && i < set->loaded.count; i++) {
            const backend *used = set->loaded.items[i];
            if (strcmp(self->problem.names[b], used->name) != 0)
                continue;
            const char *device = backend_description(used);
            size_t length = strcspn(device, FERRY_PLACEMENT_DEVICE_ENDS);
            length =
                length < FERRY_PLACEMENT_DEVICE_LENGTH ? length : FERRY_PLACEMENT_DEVICE_LENGTH;
            lines = pool_format(&self->problem.memory, "%s%s = %.*s\n", lines, used->name,
                                (int)length, device);
        }
    return lines;
}

static ferry_status save_fastest(tuner *self, const placements *tried, const char *path) {
    const ferry_session *session = self->original;
    FERRY_TRY(session_enter_context(self->original, self->error));
    const char *devices = list_devices(self);
    context_leave(session->context, FERRY_OK);
    const char *rules = split_rules(&self->problem, tried->splits[tried->fastest], " = ");
    if (!devices || !rules)
        return FAIL_NO_MEMORY(self->error);
    const char *head =
        pool_format(&self->problem.memory,
                    "; Written by `ferry tune`: a run took %.4g ms.\n[model]\nfingerprint = "
                    "%016" PRIx64 "\nsubgraph = %d\n\n[devices]\n%s\n[operators]\n",
                    tried->median_ms[tried->fastest], ferry_model_fingerprint(session->model),
                    session->executor.program.subgraph, devices);
    return head ? ferry_file_write(path, head, strlen(head), rules, strlen(rules), self->error)
                : FAIL_NO_MEMORY(self->error);
}

static void show_placements(const split_problem *problem, const placements *tried,
                            const ferry_tuning *tuning) {
    for (size_t i = 0; i < tried->count; i++) {
        int32_t counts[MOST_TUNED_BACKENDS] = {0};
        for (size_t at = 0; at < problem->choice_count; at++)
            counts[tried->splits[i][at]]++;
        tuning->visit(tuning->user,
                      &(ferry_timed_placement){sizeof(ferry_timed_placement), tried->preferred[i],
                                               tried->median_ms[i], i == tried->fastest,
                                               problem->backend_count, problem->names, counts});
    }
}

ferry_status ferry_session_tune(ferry_session *session, const char *path,
                                const ferry_tuning *tuning, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    const settings *chosen = &session->executor.program.backends.settings;
    ferry_tuning given;
    copy_sized(&given, sizeof given, tuning);
    if (session->executor.program.trains)
        return FAIL(error, FERRY_BAD_ARGUMENT, "only a session for inference can be tuned");
    if (!path || given.runs < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "tuning needs a path, and 0 or more runs");
    FERRY_TRY(sources_check(session->model, path, OUTPUT_PLACEMENT, error));
    FERRY_TRY(check_other_file(path, chosen->options.trace_file, "the trace", error));
    FERRY_TRY(ferry_file_check_writable(path, error));
    tuner self = {session, chosen->options, given.runs, {{session->allocator}}, error};
    self.options.allocator = &session->allocator;
    if (chosen->onert_backends)
        self.options.backends = NULL;
    session->was_cancelled = false;
    placements tried = {0};
    ferry_status status = find_fastest(&self, &tried);
    for (size_t i = 0; i < tried.count; i++)
        ferry_session_destroy(tried.sessions[i]);
    if (status == FERRY_OK)
        status = save_fastest(&self, &tried, path);
    if (status == FERRY_OK && given.visit)
        show_placements(&self.problem, &tried, &given);
    pool_release(&self.problem.memory);
    return status;
}
