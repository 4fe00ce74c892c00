/* Counted loops. Where a WHILE only counts up to a limit, builtin does the counting, hands the body
 * its rows and collects the rows that it makes. The body keeps just its arithmetic, at one shape.
 */
#ifndef FERRY_COMPILE_REWRITE_LOOPS_H
#define FERRY_COMPILE_REWRITE_LOOPS_H

#include "builtin/control_flow.h"
#include "compile/program.h"

/* Rewrites the program's opened graphs. */
ferry_status program_count_loops(program *self, ferry_error *error);
/* NULL for any other operator. */
const counted_loop *program_counted_loop(const program *self, const ferry_operator *op);

#endif
