/* Launches of the two kernels that walk any strided views: map and reduce. */
#ifndef FERRY_OPENCL_STEPS_STRIDED_H
#define FERRY_OPENCL_STEPS_STRIDED_H

#include "opencl/steps/view.h"

/* Where a result goes: it replaces the view's values, or is added to them. */
typedef struct sink {
    view view;
    bool accumulate;
} sink;

static inline argument sink_argument(sink self) {
    return (argument){self.view.region, self.accumulate ? FERRY_READ_WRITE : FERRY_WRITE};
}

typedef struct mapping {
    map_function function;
    float alpha, beta;
    int input_count;
    view inputs[3]; /* broadcast to the output */
    bool clamps;
    float low, high;
    chain then; /* needs a whole tensor as the output */
} mapping;

enum { WALKED_VIEWS = 4 };

/* The loops over a mapping's views, `vector` elements at a time. They become the arguments. */
map_params plan_walk(const draft *self, const mapping *work, sink output, int vector,
                     launch_request *request);
void launch_map(draft *self, const mapping *work, sink output);
void launch_copy(draft *self, view from, sink to);
void launch_fill(draft *self, float value, view to);

/* Reduces the axes on which the output, aligned as in a broadcast, has the length 1. */
void launch_reduce(draft *self, reduction function, float scale, view input, sink output);
/* Maps over `shape`, and sums over the axes along which the output is broadcast to it. */
void launch_map_summed(draft *self, const mapping *work, const view *shape, sink output);

#endif
