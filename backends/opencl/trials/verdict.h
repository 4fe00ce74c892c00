/* Decides, by trials and their records, how a step is launched and whether it may be. */
#ifndef FERRY_OPENCL_TRIALS_VERDICT_H
#define FERRY_OPENCL_TRIALS_VERDICT_H

#include "opencl/trials/trial.h"

/* Calls `add` on a draft that has its nodes and name, with the fastest choices that give the right
 * result. If none does, the draft fails with `is_wrong`, and no message. */
void draft_checked(draft *self, drafter *add, const void *user);

#endif
