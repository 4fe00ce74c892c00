/* For `check_backends`: catches a step that writes beside its outputs or into its inputs, and makes
 * what it leaves unwritten show up as NaN. */
#ifndef FERRY_EXEC_GUARDS_H
#define FERRY_EXEC_GUARDS_H

#include "compile/plan.h"

ferry_status guards_arm(const plan *stage, int32_t step, uint64_t *read_digest, ferry_error *error);
ferry_status guards_check(const plan *stage, int32_t step, uint64_t read_digest,
                          ferry_error *error);

#endif
