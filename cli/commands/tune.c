/* ferry tune: finds the fastest split by measurement, and writes it as a placement file. */
#include "clashes.h"
#include "commands/commands.h"
#include "data/write.h"
#include "text/format.h"
#include "tune/measure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Permutes cost more in a whole run than alone, so splits that avoid them are tried too. */
static const double cautions[] = {1, 2, 6};
/* A split must win by more than noise to be chosen over a single backend. */
#define LEAST_GAIN 0.05

enum { MOST_ENTRANTS = MOST_TUNED_BACKENDS + COUNT_OF(cautions) };

typedef struct contest {
    split_problem problem;
    size_t count, single_count; /* the splits on one backend come first */
    uint8_t *splits[MOST_ENTRANTS];
    const char *titles[MOST_ENTRANTS];
    workload works[MOST_ENTRANTS];
    double median_ms[MOST_ENTRANTS];
    uint64_t fingerprint;
    int32_t subgraph;
    FILE *file;
} contest;

static ferry_status enter(const settings *given, contest *self, uint8_t *split, const char *title,
                          ferry_error *error) {
    for (size_t i = 0; i < self->count; i++)
        if (memcmp(self->splits[i], split, self->problem.choice_count) == 0) {
            free(split);
            return FERRY_OK;
        }
    self->splits[self->count] = split;
    self->titles[self->count] = title;
    char *pins = split_rules(&self->problem, split, "=");
    ferry_status status = open_with_pins(given, pins, &self->works[self->count++], error);
    free(pins);
    return status;
}

static ferry_status survey(const settings *given, contest *self, ferry_error *error) {
    workload work;
    const ferry_plan_report *plan = NULL;
    ferry_status status = open_with_pins(given, NULL, &work, error);
    if (status == FERRY_OK)
        status = ferry_session_report(work.session, &plan, error);
    if (status == FERRY_OK) {
        describe_problem(plan, &self->problem);
        self->fingerprint = ferry_model_fingerprint(work.model);
        self->subgraph = plan->subgraph;
    }
    workload_close(&work);
    return status;
}

static ferry_status hold(const settings *given, contest *self, size_t *winner, ferry_error *error) {
    split_problem *problem = &self->problem;
    FERRY_TRY(survey(given, self, error));
    if (problem->choice_count == 0)
        return FAIL(error, FERRY_UNSUPPORTED, "the model has no operator that can be placed");
    if (problem->backend_count > 1)
        FERRY_TRY(measure_costs(given, problem, error));
    else
        warning("only %s takes this model's operators; name others with --backends",
                problem->names[0]);
    for (int32_t b = 0; b < problem->backend_count; b++)
        FERRY_TRY(enter(given, self, split_on_one(problem, b), problem->names[b], error));
    self->single_count = self->count;
    for (size_t i = 0; i < COUNT_OF(cautions); i++)
        FERRY_TRY(enter(given, self, split_search(problem, cautions[i]), "a split", error));
    FERRY_TRY(race(given, self->works, self->count, self->median_ms, error));
    for (size_t i = 0; i < self->count; i++) {
        bool dethrones_single = i >= self->single_count && *winner < self->single_count;
        if (self->median_ms[i] < self->median_ms[*winner] * (dethrones_single ? 1 - LEAST_GAIN : 1))
            *winner = i;
    }
    return FERRY_OK;
}

static void write_device(void *user, const ferry_backend_report *report) {
    const contest *self = user;
    size_t length = strcspn(report->detail, FERRY_PLACEMENT_DEVICE_ENDS);
    for (int32_t b = 0; b < self->problem.backend_count; b++)
        if (strcmp(self->problem.names[b], report->name) == 0)
            fprintf(self->file, "%s = %.*s\n", report->name,
                    (int)(length < FERRY_PLACEMENT_DEVICE_LENGTH ? length
                                                                 : FERRY_PLACEMENT_DEVICE_LENGTH),
                    report->detail);
}

static ferry_status print_placement(contest *self, size_t winner, ferry_error *error) {
    fprintf(self->file,
            "; Written by `ferry tune`: a run took %.4g ms.\n[model]\nfingerprint = %016" PRIx64
            "\nsubgraph = %d\n\n[devices]\n",
            self->median_ms[winner], self->fingerprint, self->subgraph);
    FERRY_TRY(ferry_list_backends(&self->works[winner].options, write_device, self, error));
    char *rules = split_rules(&self->problem, self->splits[winner], " = ");
    fprintf(self->file, "\n[operators]\n%s", rules);
    free(rules);
    return FERRY_OK;
}

static ferry_status save_placement(contest *self, size_t winner, const char *path,
                                   ferry_error *error) {
    char *text = NULL;
    size_t bytes = 0;
    self->file = open_memstream(&text, &bytes);
    ferry_status status = self->file ? print_placement(self, winner, error) : FERRY_OK;
    if (!self->file || fclose(self->file) != 0)
        status = FAIL(error, FERRY_NO_MEMORY, "out of memory");
    if (status == FERRY_OK)
        status = ferry_file_write(path, NULL, 0, text, bytes, error);
    free(text);
    return status;
}

static void print_results(const contest *self, size_t winner, const char *path) {
    printf("%10s  %s\n", "median ms", "placement");
    for (size_t i = 0; i < self->count; i++) {
        printf("%10.4g  %s:", self->median_ms[i], printable(self->titles[i]).text);
        for (int32_t b = 0; b < self->problem.backend_count; b++) {
            size_t operators = 0;
            for (size_t at = 0; at < self->problem.choice_count; at++)
                operators += self->splits[i][at] == b;
            if (operators)
                printf(" %zu on %s", operators, printable(self->problem.names[b]).text);
        }
        puts(i == winner ? "  <- chosen" : "");
    }
    printf("Wrote %s. Use it with --placement or FERRY_PLACEMENT.\n", path);
}

static ferry_status tune_into(const settings *given, const char *path, ferry_error *error) {
    contest *self = allocate(1, sizeof *self);
    size_t winner = 0;
    ferry_status status = check_writable(path, error);
    if (status == FERRY_OK)
        status = hold(given, self, &winner, error);
    if (status == FERRY_OK)
        status = save_placement(self, winner, path, error);
    if (status == FERRY_OK)
        print_results(self, winner, path);
    for (size_t i = 0; i < self->count; i++) {
        workload_close(&self->works[i]);
        free(self->splits[i]);
    }
    split_problem_release(&self->problem);
    free(self);
    return status;
}

ferry_status command_tune(const settings *given, ferry_error *error) {
    if (given->op_backend || given->placement)
        return FAIL(error, USAGE_ERROR, "tune chooses the pins itself, so it takes none");
    char *path = placement_path(given);
    ferry_status status = tune_into(given, path, error);
    free(path);
    return status;
}
