/* A tensor, or part of one, as a kernel sees it: a shape in the model's order, with strides. */
#ifndef FERRY_OPENCL_STEPS_VIEW_H
#define FERRY_OPENCL_STEPS_VIEW_H

#include "opencl/steps/step.h"

typedef struct view {
    region region;
    ferry_shape shape;
    int start, strides[FERRY_MAX_RANK];
} view;

/* While a draft has one, tensor_view() gives the view in place of the tensor. */
typedef struct stand_in {
    int32_t tensor;
    view view;
} stand_in;

#define NO_VIEW ((view){.region = NO_REGION})

static inline bool view_exists(const view *self) {
    return self->region.tensor != FERRY_NO_TENSOR;
}

static inline int view_elements(const view *self) {
    return (int)ferry_shape_elements(&self->shape);
}

/* NO_VIEW for FERRY_NO_TENSOR. A float constant is converted if the draft works in float16. */
view tensor_view(draft *self, int32_t tensor);
/* The tensors of the draft's operator. */
view input_view(draft *self, int32_t position);
view output_view(draft *self, int32_t position);
/* Dense floats in the step's scratch. */
view scratch_view(draft *self, ferry_shape shape, ferry_layout layout);
/* The same, laid out like `model`, which is a whole tensor. */
view scratch_like(draft *self, const view *model);

bool view_is_row_major(const view *self);
bool views_match(const view *a, const view *b);
/* Of a row-major view, with as many elements. */
view view_reshaped(view self, ferry_shape shape);
/* Aligns the last axes, and repeats those of length 1. */
view view_broadcast(view self, const ferry_shape *shape);
view view_range(view self, int32_t axis, int begin, int count, int stride);
view view_with_axis(view self, int32_t axis);

divisor make_divisor(int value);
radix make_radix(int middle, int inner);

#endif
