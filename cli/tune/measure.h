/* Timing a model under different splits. */
#ifndef FERRY_CLI_TUNE_MEASURE_H
#define FERRY_CLI_TUNE_MEASURE_H

#include "tune/split.h"
#include "workload.h"

/* Opens the model with these pins, or with none for NULL, and runs it once. Close it either way. */
ferry_status open_with_pins(const settings *given, const char *pins, workload *work,
                            ferry_error *error);

/* Reads the operators, their candidates and their tensors from a plan. */
void describe_problem(const ferry_plan_report *plan, split_problem *problem);
/* Times every operator on each of its candidates, and the permutes to and from each backend. */
ferry_status measure_costs(const settings *given, split_problem *problem, ferry_error *error);

/* Runs the workloads in turns, so that a busy spell slows them alike, and gives their medians. */
ferry_status race(const settings *given, workload *works, size_t count, double *median_ms,
                  ferry_error *error);

#endif
