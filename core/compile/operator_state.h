/* What an operator keeps between runs apart from its tensors: a table, or its place in a stream of
 * random numbers. It outlasts the plans. */
#ifndef FERRY_COMPILE_OPERATOR_STATE_H
#define FERRY_COMPILE_OPERATOR_STATE_H

#include "compile/program.h"

/* Where the state of an operator is noted, by its position in the session's graph. NULL without
 * memory. */
void **program_state_place(program *self, int32_t subgraph, int32_t position);
/* The state of an operator that has one. A stream begins when it is first asked for. */
ferry_status program_operator_state(program *self, int32_t subgraph, int32_t position, void **state,
                                    ferry_error *error);
/* Seeded streams start again, and the others go on. */
void program_rewind_streams(program *self);

#endif
