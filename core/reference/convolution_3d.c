#include "base/size.h"
#include "reference/kernels.h"
#include "reference/walk.h"

size_t conv_3d_scratch_bytes(const ferry_operands *operands) {
    return size_times((size_t)operands->outputs[0]->shape.dims[4], sizeof(double));
}

/* The input's channels that a tap joins to a place of the output; NULL if there are none. */
static const float *source_of(const kernel_call *call, const int32_t *place, const int32_t *tap) {
    const ferry_params *params = call->params;
    const int64_t strides[] = {params->stride_d, params->stride_h, params->stride_w};
    const int64_t dilations[] = {params->dilation_d, params->dilation_h, params->dilation_w};
    int32_t at[FERRY_MAX_RANK] = {place[0]};
    for (int32_t axis = 1; axis <= 3; axis++) {
        int64_t stride = strides[axis - 1];
        int64_t offset = tap[axis - 1] * dilations[axis - 1] - call->geometry->before[axis];
        int64_t source = place[axis] * stride + offset;
        if (call->type == FERRY_OP_CONV_3D_TRANSPOSE)
            source = (place[axis] - offset) % stride == 0 ? (place[axis] - offset) / stride : -1;
        if (source < 0 || source >= call->x.shape.dims[axis])
            return NULL;
        at[axis] = (int32_t)source;
    }
    return (const float *)call->x.data + index_at(&call->x.shape, at);
}

static void add_tap(const kernel_call *call, const float *source, const float *weights,
                    double *sums) {
    size_t inputs = length_of(&call->x, 4);
    size_t outputs = length_of(&call->y, 4);
    bool transposed = call->type == FERRY_OP_CONV_3D_TRANSPOSE;
    size_t step = transposed ? inputs : 1;
    for (size_t i = 0; i < inputs && goes_on(call); i++) {
        const float *row = weights + (transposed ? i : i * outputs);
        for (size_t channel = 0; channel < outputs; channel++)
            sums[channel] += (double)source[i] * row[channel * step];
    }
}

ferry_status reference_conv_3d(const kernel_call *call) {
    operand filter = call_input(call, 1);
    operand bias = call_input(call, call->type == FERRY_OP_CONV_3D ? 2 : 3);
    size_t channels = length_of(&call->y, 4);
    size_t tap_weights = shape_span(&filter.shape, 3, 5);
    double *sums = call->operands->scratch;
    ferry_shape places = call->y.shape;
    ferry_shape taps = filter.shape;
    places.rank = 4;
    taps.rank = 3;
    WALK_UNLESS (place, &places, call->cancel) {
        for (size_t channel = 0; channel < channels; channel++)
            sums[channel] = bias.tensor ? get_real(&bias, channel) : 0;
        WALK_UNLESS (tap, &taps, call->cancel) {
            const float *source = source_of(call, place.at, tap.at);
            if (source)
                add_tap(call, source, (const float *)filter.data + tap.index * tap_weights, sums);
        }
        for (size_t channel = 0; channel < channels; channel++)
            set_real(&call->y, place.index * channels + channel,
                     activate(sums[channel], call->params->activation));
    }
    return FERRY_OK;
}
