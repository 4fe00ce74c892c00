/* Step functions, whose steps the options give. */
#include "reference/kernels.h"

#include <string.h>

/* Counts the boundaries that a value is not below. */
ferry_status reference_bucketize(const kernel_call *call) {
    const ferry_operator *op = call->operands->op;
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        double value = get_real(&call->x, i);
        size_t low = 0;
        for (size_t high = op->custom_option_bytes / sizeof(float); low < high;) {
            size_t middle = low + (high - low) / 2;
            float boundary = 0;
            memcpy(&boundary, op->custom_options + middle * sizeof boundary, sizeof boundary);
            if (value < boundary)
                high = middle;
            else
                low = middle + 1;
        }
        set_integer(&call->y, i, (int64_t)low);
    }
    return FERRY_OK;
}

/* The range is shifted until zero is one of its steps. Single precision decides, as in LiteRT, on
 * which side of a half a value falls. */
ferry_status reference_fake_quant(const kernel_call *call) {
    const ferry_params *params = call->params;
    float top = (float)((1 << params->count) - 1);
    float scale = (params->beta - params->alpha) / top;
    float zero = roundf((float)clamp(-params->alpha / scale, 0, top));
    float low = -zero * scale;
    float high = (top - zero) * scale;
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        float value = (float)clamp(get_real(&call->x, i), low, high);
        set_real(&call->y, i, (roundf((value - low) * (1 / scale)) - zero) * scale);
    }
    return FERRY_OK;
}
