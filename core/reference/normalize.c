/* Operators that scale each element by what its row or its channel holds. */
#include "reference/product.h"
#include "reference/walk.h"

ferry_status reference_softmax(const kernel_call *call) {
    const operand *x = &call->x;
    bool logarithm = call->type == FERRY_OP_LOG_SOFTMAX;
    double beta = logarithm ? 1 : call->params->beta;
    if (!logarithm && beta > 0 && follows_int16_table(call))
        return reference_softmax16(call);
    size_t length = length_of(x, -1);
    for (size_t first = 0; first < x->count && goes_on(call); first += length) {
        double largest = -INFINITY;
        double sum = 0;
        for (size_t i = first; i < first + length && goes_on(call); i++)
            largest = fmax(largest, beta * get_real(x, i));
        for (size_t i = first; i < first + length && goes_on(call); i++)
            sum += exp(beta * get_real(x, i) - largest);
        for (size_t i = first; i < first + length && goes_on(call); i++) {
            double logit = beta * get_real(x, i) - largest;
            set_real(&call->y, i, logarithm ? logit - log(sum) : exp(logit) / sum);
        }
    }
    return FERRY_OK;
}

static double sum_of_squares(const operand *x, size_t first, size_t count) {
    line row = {x, first, 1};
    return dot(row, row, count) * x->scale * x->scale;
}

ferry_status reference_l2_norm(const kernel_call *call) {
    const operand *x = &call->x;
    size_t length = length_of(x, -1);
    for (size_t first = 0; first < x->count && goes_on(call); first += length) {
        double norm = fmax(sqrt(sum_of_squares(x, first, length)), 1e-6);
        for (size_t i = first; i < first + length && goes_on(call); i++)
            set_real(&call->y, i, activate(get_real(x, i) / norm, call->params->activation));
    }
    return FERRY_OK;
}

ferry_status reference_local_response_norm(const kernel_call *call) {
    const ferry_params *params = call->params;
    size_t length = length_of(&call->x, -1);
    size_t radius = (size_t)params->radius;
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        size_t channel = i % length;
        size_t below = channel < radius ? channel : radius;
        size_t above = length - 1 - channel < radius ? length - 1 - channel : radius;
        double sum = sum_of_squares(&call->x, i - below, below + 1 + above);
        set_real(&call->y, i,
                 get_real(&call->x, i) * pow(params->bias + params->alpha * sum, -params->beta));
    }
    return FERRY_OK;
}

static double channel_value(const operand *values, size_t channel, double if_absent) {
    return values->tensor ? get_real(values, channel % values->count) : if_absent;
}

ferry_status reference_instance_norm(const kernel_call *call) {
    const operand *x = &call->x;
    operand gamma = call_input(call, 1);
    operand beta = call_input(call, 2);
    size_t channels = length_of(x, call->geometry->axis);
    size_t places = shape_span(&x->shape, 1, x->shape.rank) / channels;
    size_t step = x->shape.rank == 4 ? channels : 1;
    for (size_t instance = 0; instance < x->count / places && goes_on(call); instance++) {
        size_t channel = instance % channels;
        size_t first = (instance - channel) * places + channel * (x->shape.rank == 4 ? 1 : places);
        size_t end = first + places * step;
        double mean = 0;
        double variance = 0;
        for (size_t i = first; i < end && goes_on(call); i += step)
            mean += get_real(x, i) / (double)places;
        for (size_t i = first; i < end && goes_on(call); i += step)
            variance += (get_real(x, i) - mean) * (get_real(x, i) - mean) / (double)places;
        double factor = channel_value(&gamma, channel, 1) / sqrt(variance + call->params->epsilon);
        for (size_t i = first; i < end && goes_on(call); i += step) {
            double value = (get_real(x, i) - mean) * factor + channel_value(&beta, channel, 0);
            set_real(&call->y, i, activate(value, call->params->activation));
        }
    }
    return FERRY_OK;
}

/* A layer norm is one group in each row. */
ferry_status reference_group_norm(const kernel_call *call) {
    const operand *x = &call->x;
    operand gamma = call_input(call, 1);
    operand beta = call_input(call, 2);
    bool by_rows = call->type == FERRY_OP_LAYER_NORM;
    int32_t axis = call->geometry->axis;
    size_t channels = length_of(x, axis), groups = by_rows ? 1 : (size_t)call->params->count;
    size_t before = by_rows ? 1 : shape_span(&x->shape, 1, axis);
    size_t after = shape_span(&x->shape, axis + 1, x->shape.rank);
    size_t run = channels / groups * after, count = before * run;
    for (size_t group = 0; group < x->count / count && goes_on(call); group++) {
        size_t first = (group - group % groups) * count + group % groups * run;
        double mean = 0;
        double variance = 0;
        for (size_t k = 0; k < count; k++)
            mean += get_real(x, first + k / run * run * groups + k % run) / (double)count;
        for (size_t k = 0; k < count; k++)
            variance += pow(get_real(x, first + k / run * run * groups + k % run) - mean, 2);
        double deviation = sqrt(variance / (double)count + call->params->epsilon);
        for (size_t k = 0; k < count; k++) {
            size_t i = first + k / run * run * groups + k % run, channel = i / after % channels;
            set_real(&call->y, i,
                     (get_real(x, i) - mean) / deviation * channel_value(&gamma, channel, 1) +
                         channel_value(&beta, channel, 0));
        }
    }
    return FERRY_OK;
}

ferry_status reference_rms_norm(const kernel_call *call) {
    const operand *x = &call->x;
    operand gamma = call_input(call, 1);
    operand beta = call_input(call, 2);
    size_t length = length_of(x, -1);
    for (size_t first = 0; first < x->count && goes_on(call); first += length) {
        double rms =
            sqrt(sum_of_squares(x, first, length) / (double)length + call->params->epsilon);
        for (size_t i = 0; i < length && goes_on(call); i++)
            set_real(&call->y, first + i,
                     get_real(x, first + i) / rms * channel_value(&gamma, i, 1) +
                         channel_value(&beta, i, 0));
    }
    return FERRY_OK;
}

/* Turns pairs of elements: neighbours, or one from each half of the row. */
ferry_status reference_rope(const kernel_call *call) {
    const operand *x = &call->x;
    operand sines = call_input(call, 1);
    operand cosines = call_input(call, 2);
    size_t distance = call->params->mode == 1 ? 1 : length_of(x, -1) / 2;
    WALK_UNLESS (w, &x->shape, call->cancel) {
        if (w.index / distance % 2)
            continue;
        size_t angle = index_broadcast(&sines.shape, &w);
        double first = get_real(x, w.index);
        double second = get_real(x, w.index + distance);
        set_real(&call->y, w.index,
                 first * get_real(&cosines, angle) - second * get_real(&sines, angle));
        set_real(&call->y, w.index + distance,
                 first * get_real(&sines, angle + distance) +
                     second * get_real(&cosines, angle + distance));
    }
    return FERRY_OK;
}
