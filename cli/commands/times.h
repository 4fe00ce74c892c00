/* What both kinds of `ferry bench` report. */
#ifndef FERRY_CLI_COMMANDS_TIMES_H
#define FERRY_CLI_COMMANDS_TIMES_H

#include "ferry/inspect.h"
#include "text/json.h"

double quantile(const double *sorted, size_t count, double fraction);

/* The time of each step, over that many runs. */
void print_profile(const ferry_plan_report *plan, size_t runs);
json_t *profile_json(const ferry_plan_report *plan, size_t runs);

#endif
