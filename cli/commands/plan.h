/* A plan as a table, as JSON and as a drawing. */
#ifndef FERRY_CLI_COMMANDS_PLAN_H
#define FERRY_CLI_COMMANDS_PLAN_H

#include "ferry/inspect.h"
#include "text/json.h"

void print_plan_text(const ferry_plan_report *plan);
void print_plan_json(const ferry_plan_report *plan);
void print_plan_dot(const ferry_plan_report *plan);

const char *layout_name(ferry_layout layout);
/* "" for a tensor that the model does not have. */
const char *permuted_tensor_name(const ferry_plan_report *plan,
                                 const ferry_permute_report *permute);
size_t total_arena_bytes(const ferry_plan_report *plan);
json_t *step_json(const ferry_step_report *step);

#endif
