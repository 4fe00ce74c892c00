/* Tensors that are not floats, and the launches that their kernels share. */
#ifndef FERRY_OPENCL_STEPS_TYPED_H
#define FERRY_OPENCL_STEPS_TYPED_H

#include "opencl/steps/strided.h"

/* Whether `format` can describe it: float32, bool, or an integer with at most one scale. */
bool has_format(const ferry_tensor *tensor);
/* That of a float for any tensor that has none. */
format format_of(const ferry_tensor *tensor);
bool formats_match(format a, format b);
size_t element_bytes(const draft *self, format held);

/* Dense and row-major, in the step's scratch. */
view typed_scratch(draft *self, ferry_shape shape, format held);
/* The view itself if it is dense and row-major, or else such a copy of it. */
view dense_view(draft *self, view given);
/* Where to write a row-major result, which deliver_dense() then brings to `wanted`. */
view dense_output(draft *self, view wanted);
void deliver_dense(draft *self, view written, view wanted);

/* Whether launch_map() has to leave it to launch_typed_map(). */
bool is_typed_mapping(const mapping *work, const view *output);
void launch_typed_map(draft *self, const mapping *work, view output);

/* For a kernel with a work item for each of `grid`, whose groups may split `steps` into slices. */
void launch_sliced(draft *self, const launch_request *request, const size_t grid[2], size_t steps);

#endif
