/* Timing a model under different splits. */
#ifndef FERRY_TUNE_MEASURE_H
#define FERRY_TUNE_MEASURE_H

#include "base/error.h"
#include "exec/session.h"
#include "ferry/inspect.h"
#include "tune/split.h"

typedef struct tuner {
    ferry_session *original; /* whose model, options and inputs the timed sessions get */
    ferry_options options;
    int32_t runs; /* or 0 */
    split_problem problem;
    ferry_error *error;
} tuner;

/* Makes a session with this split, which is NULL if there was no memory for it, and runs it once.
 * Destroy the session whatever the result. */
ferry_status open_split(tuner *self, const uint8_t *split, ferry_session **session);

/* Reads the operators, their candidates and their tensors from a plan. False without memory. */
bool describe_problem(const ferry_plan_report *report, split_problem *problem);
/* Times every operator on each of its candidates, and the permutes to and from each backend. */
ferry_status measure_costs(tuner *self);

/* Runs the sessions in turns, so that a busy spell slows them alike, and gives their medians. */
ferry_status race(tuner *self, ferry_session *const *sessions, size_t count, double *median_ms);

#endif
