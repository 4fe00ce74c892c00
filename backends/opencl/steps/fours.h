/* Launches of the kernels that take an image in NHWC, four channels at a time. */
#ifndef FERRY_OPENCL_STEPS_FOURS_H
#define FERRY_OPENCL_STEPS_FOURS_H

#include "opencl/steps/view.h"

typedef struct fours_work {
    const ferry_operator *op;
    view input, output; /* of rank 4 */
    int filter_height, filter_width;
    region bias, residual;
    epilogue after;
    chain then;
} fours_work;

/* Whether the device wants these kernels for the draft's node, and both views suit them. */
bool suits_fours(const draft *self, const view *input, const view *output);
/* Whether the draft takes launch_fours_convolution(), for which this is a choice to be tuned. */
bool chooses_fours_convolution(draft *self, const fours_work *work);
/* The filter is the operator's input 1. */
void launch_fours_convolution(draft *self, const fours_work *work);
/* `mode` is as fours_window.cl asks. */
void launch_fours_window(draft *self, const fours_work *work, region filter, const char *mode);

#endif
