/* CONV_3D and its transpose. Both join a large volume to a small one, through a filter of
 * [taps, large channels, small channels]. A band of the large one's windows is laid out as rows,
 * and each derivative is then a matrix product. */
#include "train/backward/map.h"
#include "train/layers/multiply.h"

#include <string.h>

enum { BAND_FLOATS = 1 << 16 };

typedef struct volume {
    bool is_transposed;
    int32_t input, filter, derivative;
    train_target target;
    ferry_shape large, small, window;
    int64_t strides[3], dilations[3], before[3];
    size_t pixels, taps, band; /* of one small volume; of the filter; the pixels of a band */
    size_t parts, part_floats;
    train_multiplier multiplier;
} volume;

/* Copies the windows of some small pixels out of the large volume, or adds them back into it. */
static void move_windows(const volume *v, float *large, cpu_range pixels, cpu_range taps,
                         float *rows, bool adds_back) {
    const size_t channels = (size_t)v->large.dims[4];
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        int64_t corner[3], tap[3];
        size_t image = pixel, rest = taps.begin;
        for (int axis = 3; axis-- > 0;) {
            const size_t length = (size_t)v->small.dims[axis + 1],
                         width = (size_t)v->window.dims[axis];
            corner[axis] = (int64_t)(image % length) * v->strides[axis] - v->before[axis];
            tap[axis] = (int64_t)(rest % width);
            image /= length;
            rest /= width;
        }
        for (size_t k = taps.begin; k < taps.end; k++, rows += channels) {
            size_t index = image;
            bool is_inside = true;
            for (int axis = 0; axis < 3; axis++) {
                const int64_t place = corner[axis] + tap[axis] * v->dilations[axis];
                is_inside &= place >= 0 && place < v->large.dims[axis + 1];
                index = index * (size_t)v->large.dims[axis + 1] + (size_t)place;
            }
            if (adds_back)
                for (size_t c = 0; is_inside && c < channels; c++)
                    large[index * channels + c] += rows[c];
            else if (is_inside)
                memcpy(rows, large + index * channels, channels * sizeof *rows);
            else
                memset(rows, 0, channels * sizeof *rows);
            for (int axis = 3; axis-- > 0 && ++tap[axis] == v->window.dims[axis];)
                tap[axis] = 0;
        }
    }
}

/* Workers share the samples. */
static void find_result(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const volume *v = ((const cpu_job *)user)->state;
    const size_t images = (size_t)v->small.dims[0], channels = (size_t)v->small.dims[4];
    const size_t depth = v->taps * (size_t)v->large.dims[4];
    const size_t first = cpu_share(images, 1, begin, v->parts).begin;
    const size_t last = cpu_share(images, 1, end - 1, v->parts).end;
    float *panel = (float *)ferry_call_scratch(call) + (size_t)worker * v->part_floats;
    float *rows = panel + TRAIN_PANEL_FLOATS, *derivative = ferry_call_data(call, v->derivative);
    float *result = ferry_call_data(call, v->target.tensor);
    const cpu_matrix filter = train_rows(ferry_call_data(call, v->filter), channels);
    const size_t image_floats = cpu_axes_elements(&v->large, 1, 5);
    if (!v->is_transposed && !v->target.accumulate)
        memset(result + first * image_floats, 0, (last - first) * image_floats * sizeof *result);
    for (size_t at = first * v->pixels;
         at < last * v->pixels && !ferry_cancel_flag_is_set(v->multiplier.cancel); at += v->band) {
        const size_t count = cpu_min(v->band, last * v->pixels - at);
        const cpu_range pixels = {at, at + count}, taps = {0, v->taps};
        if (v->is_transposed) {
            move_windows(v, derivative, pixels, taps, rows, false);
            train_multiply(&v->multiplier,
                           (train_gemm){count, channels, depth, train_rows(rows, depth), filter,
                                        result + at * channels, channels, v->target.accumulate},
                           0, 1, panel);
        } else {
            train_multiply(&v->multiplier,
                           (train_gemm){count, depth, channels,
                                        train_rows(derivative + at * channels, channels),
                                        train_transposed(filter), rows, depth},
                           0, 1, panel);
            move_windows(v, result, pixels, taps, rows, true);
        }
    }
}

/* Workers share the taps. */
static void find_gradient(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const volume *v = ((const cpu_job *)user)->state;
    const cpu_range taps = {cpu_share(v->taps, 1, begin, v->parts).begin,
                            cpu_share(v->taps, 1, end - 1, v->parts).end};
    const size_t channels = (size_t)v->small.dims[4], total = (size_t)v->small.dims[0] * v->pixels;
    const size_t depth = (taps.end - taps.begin) * (size_t)v->large.dims[4];
    float *panel = (float *)ferry_call_scratch(call) + (size_t)worker * v->part_floats;
    float *rows = panel + TRAIN_PANEL_FLOATS;
    float *large = ferry_call_data(call, v->is_transposed ? v->derivative : v->input);
    const float *small = ferry_call_data(call, v->is_transposed ? v->input : v->derivative);
    float *gradient = (float *)ferry_call_data(call, v->target.tensor) +
                      taps.begin * (size_t)v->large.dims[4] * channels;
    for (size_t at = 0; depth && at < total && !ferry_cancel_flag_is_set(v->multiplier.cancel);
         at += v->band) {
        const size_t count = cpu_min(v->band, total - at);
        move_windows(v, large, (cpu_range){at, at + count}, taps, rows, false);
        train_multiply(&v->multiplier,
                       (train_gemm){depth, channels, count,
                                    train_transposed(train_rows(rows, depth)),
                                    train_rows(small + at * channels, channels), gradient, channels,
                                    v->target.accumulate || at > 0},
                       0, 1, panel);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const volume *v = state;
    return cpu_run_parts(v, call, v->parts, v->filter < 0 ? find_gradient : find_result);
}

/* The input's derivative needs only the filter, and the filter's only the input. */
static ferry_status add_product(const train_node *node, volume v, int32_t position) {
    const size_t threads = (size_t)node->lowering->context->host->threads;
    const size_t depth = v.taps * (size_t)v.large.dims[4];
    v.target = train_target_of(node, position);
    if (v.target.tensor < 0)
        return FERRY_OK;
    *(position == 1 ? &v.filter : &v.input) = FERRY_NO_TENSOR;
    v.parts = cpu_min(threads, position == 1 ? v.taps : (size_t)v.small.dims[0]);
    v.band = cpu_max(BAND_FLOATS / depth, 16);
    v.part_floats = TRAIN_PANEL_FLOATS + cpu_round_up(v.band * depth, 16);
    return train_add_step(node->lowering, &(train_step){"volume_backward", run, &v, sizeof v,
                                                        threads * v.part_floats, .read_count = 3,
                                                        .reads = {v.derivative, v.input, v.filter},
                                                        .target_count = 1, .targets = {v.target}});
}

ferry_status train_volume(train_node *node) {
    const ferry_operator *op = node->op;
    const ferry_params *params = &op->params;
    const cpu_context *context = node->lowering->context;
    const bool is_transposed = op->type == FERRY_OP_CONV_3D_TRANSPOSE;
    const int32_t data = is_transposed ? 2 : 0, bias = is_transposed ? 3 : 2;
    const ferry_shape *input = train_shape(node, op->inputs[data]);
    const ferry_shape *output = train_shape(node, op->outputs[0]);
    const int32_t *before = op->geometry.before;
    volume v = {is_transposed,
                op->inputs[data],
                op->inputs[1],
                node->derivative,
                .large = is_transposed ? *output : *input,
                .small = is_transposed ? *input : *output,
                .window = *train_shape(node, op->inputs[1]),
                .strides = {params->stride_d, params->stride_h, params->stride_w},
                .dilations = {params->dilation_d, params->dilation_h, params->dilation_w},
                .before = {before[1], before[2], before[3]},
                .multiplier = {train_kernels_of(context).product, .cancel = context->host->cancel}};
    v.pixels = cpu_axes_elements(&v.small, 1, 4);
    v.taps = cpu_axes_elements(&v.window, 0, 3);
    /* In the order of the inputs, since the first to write a shared derivative overwrites it. */
    FERRY_TRY(add_product(node, v, is_transposed ? 1 : 0));
    FERRY_TRY(add_product(node, v, is_transposed ? 2 : 1));
    const size_t channels = (size_t)output->dims[4];
    train_map sums = train_map_over("volume_backward",
                                    (cpu_space){2, {cpu_axes_elements(output, 0, 4), channels}},
                                    train_target_of(node, bias), node->derivative);
    sums.operands[TRAIN_TARGET].access = (cpu_access){0, {0, 1}};
    sums.target_floats = channels;
    return train_add_map(node, sums);
}
