/* A layer's quantised or float16 weights as the file stores them, and their packed forms. */
#ifndef FERRY_OPENCL_OPERATORS_WEIGHTS_H
#define FERRY_OPENCL_OPERATORS_WEIGHTS_H

#include "opencl/steps/view.h"

/* As [unit][tap][depth], with the strides of each. */
typedef struct stored_weights {
    int32_t id;
    const ferry_tensor *tensor;
    ferry_type type; /* that its bytes really have */
    int32_t unit_axis;
    int units, taps, depth;
    int unit_stride, tap_stride, depth_stride;
} stored_weights;

/* Input 1 of a convolution, a matrix product or a lookup. Of a batch, it is the first matrix. */
stored_weights weights_of(const ferry_operator *op, const ferry_tensor *const *tensors);

/* For integer layers, in which uint8 weights and their zero points are moved down by 128. */
typedef struct integer_layer {
    stored_weights weights;
    int32_t bias;
    int groups; /* of a convolution */
    bool is_packed;
    format x, y;
} integer_layer;

/* [group][tap][depth / 4][quad][channel], each with four weights along the depth. */
region pack_integer_weights(draft *self, const integer_layer *work);
/* [tap][quad][channel], as int16 without the zero point. */
region pack_depthwise_weights(draft *self, const integer_layer *work);
/* [group][quad][TERM_VECTORS][channel] */
region pack_terms(draft *self, const integer_layer *work);
/* factor = fraction * 2^(exponent - 31) */
void split_factor(double factor, int32_t *fraction, int32_t *exponent);
bool has_weight_zero_points(const stored_weights *weights);

/* NULL, or why pack_narrow_weights() cannot take them. */
const char *narrow_weights_objection(const stored_weights *weights);
region pack_narrow_weights(draft *self, const stored_weights *weights, narrow_matrix *matrix);

#endif
