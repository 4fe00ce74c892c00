#include "conform/losses.h"

#include <math.h>

static double class_weight(const ferry_output_loss *loss, size_t label) {
    return loss->class_count ? loss->class_weights[label] : 1;
}

static double smoothed(const ferry_output_loss *loss, double target, size_t classes) {
    return target * (1 - loss->label_smoothing) + loss->label_smoothing / (double)classes;
}

static double row_term(const ferry_output_loss *loss, const float *logits, const float *target,
                       size_t classes) {
    double total = 0, sum = 0;
    size_t label = 0;
    for (size_t i = 0; i < classes; i++) {
        total += exp((double)logits[i]);
        sum -= smoothed(loss, target[i], classes) * logits[i];
        label = target[i] > target[label] ? i : label;
    }
    return (sum + log(total)) * class_weight(loss, label);
}

static double element_term(const ferry_output_loss *loss, double value, double target) {
    double error = fabs(value - target), delta = loss->huber_delta;
    switch (loss->loss) {
    case FERRY_LOSS_BCE:
        return (fmax(value, 0) - value * smoothed(loss, target, 2) + log1p(exp(-fabs(value)))) *
               class_weight(loss, target > 0.5);
    case FERRY_LOSS_MAE:
        return error;
    case FERRY_LOSS_HUBER:
        return error <= delta ? error * error / 2 : delta * (error - delta / 2);
    case FERRY_LOSS_CUSTOM:
        return value * target;
    default:
        return error * error;
    }
}

double expected_loss(const ferry_output_loss *loss, const ferry_tensor *output, const float *values,
                     const float *target) {
    bool has_rows = loss->loss == FERRY_LOSS_CCE;
    size_t count = ferry_tensor_elements(output);
    size_t width = has_rows ? (size_t)output->shape.dims[output->shape.rank - 1] : 1;
    double sum = 0;
    for (size_t i = 0; i < count; i += width)
        sum += has_rows ? row_term(loss, values + i, target + i, width)
                        : element_term(loss, values[i], target[i]);
    return loss->weight * sum *
           (loss->loss == FERRY_LOSS_CUSTOM ? 1 : (double)width / (double)count);
}
