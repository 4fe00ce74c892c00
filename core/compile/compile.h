#ifndef FERRY_COMPILE_COMPILE_H
#define FERRY_COMPILE_COMPILE_H

#include "base/value.h"
#include "compile/plan.h"

/* Refuses a model with operators that nothing can run, and names them all. */
ferry_status program_check_operators(const program *self, ferry_error *error);
/* Fails only if it needs what the reader refused, which no edit for training may touch. */
ferry_status program_check_readable(const program *self, ferry_error *error);

/* Plans a subgraph's first stage, or with `previous` the stage after that one. `slots` has the
 * shapes of the graph's inputs, or of that tail's outputs. The plan comes back bound. */
ferry_status compile_stage(program *owner, int32_t subgraph, plan_request request,
                           const plan *previous, const value *slots, plan **result,
                           ferry_error *error);

/* Frees the constants that the session keeps on devices, and ends its use of the model's. With
 * `frees_unused`, those that no other session uses go too. No plan may be left. */
void program_release_constants(program *self, bool frees_unused);
/* Frees the variables that devices hold. No plan may be left. */
void program_release_variables(program *self);

#endif
