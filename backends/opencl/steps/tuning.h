/* Where there are several ways to launch the same work, a draft asks which to take. The trials
 * make it again with other answers, and time each. */
#ifndef FERRY_OPENCL_STEPS_TUNING_H
#define FERRY_OPENCL_STEPS_TUNING_H

#include "opencl/steps/step.h"

/* One of `count` choices, of which 0 is the best guess. */
static inline int draft_choose(draft *self, int count) {
    if (count < 2 || self->choice_points == CHOICE_POINTS)
        return 0;
    int point = self->choice_points++;
    int choice = (uint8_t)(self->choices >> CHOICE_BITS * point);
    self->choice_counts[point] = (uint8_t)count;
    return choice < count ? choice : 0;
}

static inline bool choose_switch(draft *self, preference given) {
    if (given == NEVER || given == ALWAYS)
        return given == ALWAYS;
    return draft_choose(self, 2) != (given == LIKELY);
}

/* Adds the launches for one of the ways. */
typedef void launcher(draft *self, const void *user, int choice);

static inline void launch_fastest(draft *self, launcher *add, const void *user, int choices) {
    add(self, user, draft_choose(self, choices));
}

#endif
