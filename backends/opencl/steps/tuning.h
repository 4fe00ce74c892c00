/* Choosing between ways to launch the same work by timing them, once for each device. */
#ifndef FERRY_OPENCL_STEPS_TUNING_H
#define FERRY_OPENCL_STEPS_TUNING_H

#include "opencl/steps/step.h"

/* Adds the launches for one of the ways. Choice 0 is the best guess. */
typedef void launcher(draft *self, const void *user, int choice);

/* Adds the fastest of `choices`, or the first where the device is not tuned. */
void launch_fastest(draft *self, launcher *add, const void *user, int choices);

/* Writes what has been measured since the last call to the cache. */
void save_tuning(device *self);

#endif
