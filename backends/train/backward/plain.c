/* That frame, and the functions along a line or a window that use it. */
#include "train/backward/plain.h"

#include <string.h>

typedef struct framed {
    train_plain_kernel *kernel;
    train_plain at;
    ferry_operator op;
    int32_t derivative, values[TRAIN_PLAIN_INPUTS + TRAIN_PLAIN_OUTPUTS];
    train_target targets[TRAIN_PLAIN_INPUTS];
} framed;

static train_value *value_at(train_plain *at, int32_t place) {
    return place < TRAIN_PLAIN_INPUTS ? &at->inputs[place]
                                      : &at->outputs[place - TRAIN_PLAIN_INPUTS];
}

static ferry_status run(void *state, const ferry_call *call) {
    const framed *f = state;
    train_plain at = f->at;
    at.op = &f->op;
    at.derivative = ferry_call_data(call, f->derivative);
    at.scratch = ferry_call_scratch(call);
    at.cancel = call->host->cancel;
    for (int32_t i = 0; i < TRAIN_PLAIN_INPUTS + TRAIN_PLAIN_OUTPUTS; i++)
        value_at(&at, i)->data = f->values[i] < 0 ? NULL : ferry_call_data(call, f->values[i]);
    for (int32_t i = 0; i < TRAIN_PLAIN_INPUTS; i++) {
        if (f->targets[i].tensor < 0)
            continue;
        at.inputs[i].target = ferry_call_data(call, f->targets[i].tensor);
        if (!f->targets[i].accumulate)
            memset(at.inputs[i].target, 0, at.inputs[i].count * sizeof(float));
    }
    f->kernel(&at);
    return FERRY_OK;
}

ferry_status train_add_plain(const train_node *node, const char *name, train_plain_kernel *kernel,
                             size_t scratch_bytes) {
    const ferry_operator *op = node->op;
    framed f = {kernel, .op = *op, .derivative = node->derivative};
    train_step step = {name,
                       run,
                       &f,
                       sizeof f,
                       cpu_divide_up(scratch_bytes, sizeof(float)),
                       .read_count = 1,
                       .reads = {node->derivative}};
    const ferry_claim kept = train_kept_values(op, node->lowering->partition->tensors);
    for (int32_t i = 0; i < TRAIN_PLAIN_INPUTS + TRAIN_PLAIN_OUTPUTS; i++) {
        const int32_t output = i - TRAIN_PLAIN_INPUTS;
        const int32_t id = output < 0                  ? ferry_operator_input(op, i)
                           : output < op->output_count ? op->outputs[output]
                                                       : FERRY_NO_TENSOR;
        const bool is_kept =
            (output < 0 ? kept.kept_inputs >> i : kept.kept_outputs >> output) & 1U;
        const ferry_tensor *tensor = cpu_tensor(node->lowering, id);
        if (tensor)
            *value_at(&f.at, i) =
                (train_value){tensor->shape, tensor->type, train_elements(node, id)};
        step.reads[step.read_count++] = f.values[i] = is_kept ? id : FERRY_NO_TENSOR;
    }
    for (int32_t i = 0; i < TRAIN_PLAIN_INPUTS; i++)
        f.targets[i] = train_target_of(node, i);
    train_list_targets(&step, f.targets, TRAIN_PLAIN_INPUTS);
    return train_add_step(node->lowering, &step);
}

/* The derivative of a running sum is the running sum the other way. */
static void sum_back(const train_plain *at) {
    const train_value *x = &at->inputs[0];
    const int32_t axis = at->op->geometry.axis;
    const size_t length = (size_t)x->shape.dims[axis];
    const size_t inner = cpu_axes_elements(&x->shape, axis + 1, x->shape.rank);
    for (size_t line = 0; line < x->count / length && train_goes_on(at); line++) {
        double sum = 0;
        for (size_t turn = 0; turn < length; turn++) {
            size_t place = at->op->params.reverse ? turn : length - 1 - turn;
            size_t index = (line / inner * length + place) * inner + line % inner;
            x->target[index] +=
                (float)(sum + (at->op->params.exclusive ? 0 : at->derivative[index]));
            sum += at->derivative[index];
        }
    }
}

ferry_status train_cumsum(train_node *node) {
    return train_add_plain(node, "cumsum_backward", sum_back, 0);
}

static void spread_response(const train_plain *at) {
    const ferry_params *params = &at->op->params;
    const train_value *input = &at->inputs[0];
    const float *x = input->data;
    const size_t length = (size_t)input->shape.dims[input->shape.rank - 1];
    for (size_t i = 0; i < input->count && train_goes_on(at); i++) {
        const size_t first = i - cpu_min(i % length, (size_t)params->radius);
        const size_t last = i + cpu_min(length - 1 - i % length, (size_t)params->radius);
        double squares = 0;
        for (size_t k = first; k <= last; k++)
            squares += (double)x[k] * x[k];
        const double base = params->bias + params->alpha * squares;
        const double direct = at->derivative[i] * pow(base, -params->beta);
        input->target[i] += (float)direct;
        for (size_t k = first; k <= last; k++)
            input->target[k] -=
                (float)(2 * params->alpha * params->beta * direct * x[i] * x[k] / base);
    }
}

ferry_status train_local_response_norm(train_node *node) {
    return train_add_plain(node, "response_norm_backward", spread_response, 0);
}

static cpu_range window_at(const train_plain *at, int32_t axis, size_t place) {
    const ferry_params *params = &at->op->params;
    const int64_t first = (int64_t)place * (axis == 1 ? params->stride_h : params->stride_w) -
                          at->op->geometry.before[axis];
    const int64_t end = first + (axis == 1 ? params->filter_h : params->filter_w);
    return (cpu_range){first < 0 ? 0 : (size_t)first,
                       cpu_min((size_t)end, (size_t)at->inputs[0].shape.dims[axis])};
}

/* A window of zeros gets no derivative. */
static void spread_root(const train_plain *at) {
    const train_value *input = &at->inputs[0];
    const int32_t *in = input->shape.dims, *out = at->outputs[0].shape.dims;
    const size_t channels = (size_t)in[3];
    const float *x = input->data;
    for (size_t i = 0; i < at->outputs[0].count && train_goes_on(at); i++) {
        const size_t pixel = i / channels, line = pixel / (size_t)out[2];
        const cpu_range rows = window_at(at, 1, line % (size_t)out[1]);
        const cpu_range columns = window_at(at, 2, pixel % (size_t)out[2]);
        const size_t image = line / (size_t)out[1] * (size_t)in[1];
        const double count =
            (double)(rows.end - rows.begin) * (double)(columns.end - columns.begin);
        double squares = 0;
        for (int spreads = 0; spreads <= (squares > 0); spreads++)
            for (size_t row = image + rows.begin; row < image + rows.end; row++)
                for (size_t column = columns.begin; column < columns.end; column++) {
                    const size_t k = (row * (size_t)in[2] + column) * channels + i % channels;
                    if (spreads)
                        input->target[k] +=
                            (float)(at->derivative[i] * x[k] / sqrt(squares * count));
                    else
                        squares += (double)x[k] * x[k];
                }
    }
}

ferry_status train_l2_pool(train_node *node) {
    return train_add_plain(node, "l2_pool_backward", spread_root, 0);
}
