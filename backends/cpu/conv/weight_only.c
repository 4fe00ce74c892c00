/* Nothing is packed: a tile of the weights at a time is widened into the scratch memory, or for a
 * few samples into registers. So every plan, forward or backward, reads the one copy in the file.
 */
#include "cpu/conv/weight_only.h"
#include "cpu/gemm/stored.h"

#include <math.h>
#include <string.h>

/* A tile is long in the direction in which the weights lie. The gap keeps its rows from meeting in
 * the cache. */
enum { LONG_SIDE = 256, SHORT_SIDE = 64, GAP = 16, TURNED_ROWS = 16 };
enum { MOST_DOT_SAMPLES = 20, BAND_PIXELS = 384 };
enum {
    TILE_FLOATS = LONG_SIDE * (SHORT_SIDE + GAP),
    WINDOWS_AT = TILE_FLOATS + TURNED_ROWS * LONG_SIDE,
};

typedef struct weight_only {
    cpu_layer layer;
    cpu_stored_matrix weights;
    bool rows_are_channels; /* or else its columns are */
    const cpu_stored_kernels *stored;
    const cpu_gemm_kernels *gemm;
    size_t depth, scratch_floats;
    cpu_grid grid;
} weight_only;

/* One worker's share, while it runs. */
typedef struct share {
    const weight_only *step;
    const ferry_call *call;
    cpu_stored_matrix weights;
    const float *input;
    cpu_sink output;
    float *scratch;
} share;

static bool is_flat_product(const ferry_operator *op, const ferry_tensor *weights) {
    return !op->params.adjoint_x &&
           cpu_axes_elements(&weights->shape, 0, weights->shape.rank - 2) == 1;
}

static bool find_weights(const ferry_operator *op, const ferry_tensor *const *tensors,
                         cpu_stored_matrix *matrix) {
    const ferry_tensor *weights = tensors[op->inputs[1]];
    const ferry_shape *shape = &weights->shape, *input = &tensors[op->inputs[0]]->shape;
    bool is_product = op->type == FERRY_OP_BATCH_MATMUL;
    if (is_product ? !is_flat_product(op, weights)
                   : op->type == FERRY_OP_CONV_2D && input->dims[3] != shape->dims[3])
        return false;
    size_t columns = cpu_axes_elements(shape, is_product ? shape->rank - 1 : 1, shape->rank);
    return cpu_stored_matrix_of(weights, columns, matrix);
}

bool cpu_takes_stored_weights(const ferry_operator *op, const ferry_tensor *const *tensors) {
    cpu_stored_matrix matrix;
    return find_weights(op, tensors, &matrix);
}

/* Copies a part of each pixel's window, in the order of the filter. */
static void copy_windows(const share *s, cpu_range pixels, cpu_range depths, float *to) {
    const cpu_layer *layer = &s->step->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const size_t channels = layer->input_channels;
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        size_t line = pixel / across->output, image = line / down->output;
        size_t top = line % down->output * down->stride - down->before;
        size_t left = pixel % across->output * across->stride - across->before;
        for (size_t k = depths.begin, count = 0; k < depths.end; k += count, to += count) {
            size_t tap = k / channels, channel = k % channels;
            size_t y = top + tap / across->taps * down->dilation;
            size_t x = left + tap % across->taps * across->dilation;
            count = cpu_min(channels - channel, depths.end - k);
            if (y < down->input && x < across->input)
                memcpy(to,
                       s->input + ((image * down->input + y) * across->input + x) * channels +
                           channel,
                       count * sizeof *to);
            else
                memset(to, 0, count * sizeof *to);
        }
    }
}

static cpu_walk walk_input(const share *s, cpu_range pixels, cpu_range depths) {
    size_t rows = pixels.end - pixels.begin, count = depths.end - depths.begin;
    size_t depth = s->step->depth;
    if (cpu_layer_is_pointwise(&s->step->layer))
        return cpu_walk_rows(s->input + pixels.begin * depth + depths.begin, rows, depth, count);
    copy_windows(s, pixels, depths, s->scratch + WINDOWS_AT);
    return cpu_walk_rows(s->scratch + WINDOWS_AT, rows, count, count);
}

/* The processor does not foresee so many short runs. */
static void prefetch_next_depths(const cpu_stored_matrix *weights, cpu_range rows, size_t first) {
    const size_t bits = ferry_type_bits(weights->type);
    const size_t bytes = cpu_min(LONG_SIDE, weights->columns - first) * bits / 8;
    for (size_t row = rows.begin; row < rows.end; row++) {
        const char *next =
            (const char *)weights->data + (row * weights->columns + first) / 2 * (bits / 4);
        for (size_t i = 0; i < bytes; i += CPU_LINE_BYTES)
            __builtin_prefetch(next + i);
    }
}

/* Returns the distance between the tile's rows, of which there is one for each depth. */
static size_t widen_tile(const share *s, cpu_range depths, cpu_range channels) {
    const weight_only *step = s->step;
    if (!step->rows_are_channels) {
        step->stored->widen(&s->weights, depths, channels, s->scratch, LONG_SIDE + GAP);
        return LONG_SIDE + GAP;
    }
    float *turned = s->scratch + TILE_FLOATS;
    for (size_t first = channels.begin; first < channels.end; first += TURNED_ROWS) {
        cpu_range rows = {first, cpu_min(first + TURNED_ROWS, channels.end)};
        step->stored->widen(&s->weights, rows, depths, turned, LONG_SIDE);
        prefetch_next_depths(&s->weights, rows, depths.end);
        step->gemm->pack((cpu_matrix){turned, 1, LONG_SIDE}, depths.end - depths.begin,
                         rows.end - first, s->scratch + first - channels.begin, SHORT_SIDE + GAP);
    }
    return SHORT_SIDE + GAP;
}

static void multiply_tile(const share *s, cpu_range pixels, cpu_range depths, cpu_range channels) {
    const cpu_gemm_kernels *gemm = s->step->gemm;
    const size_t step = widen_tile(s, depths, channels), width = gemm->widest * gemm->lanes;
    const cpu_walk left = walk_input(s, pixels, depths);
    for (size_t first = channels.begin; first < channels.end; first += width) {
        cpu_sink sink =
            cpu_sink_part(&s->output, pixels.begin, first, cpu_min(width, channels.end - first));
        if (depths.begin > 0) {
            sink.bias = NULL;
            sink.addend = sink.data;
            sink.addend_step = sink.row_step;
            sink.addend_columns = sink.columns;
        }
        if (depths.end < s->step->depth)
            sink.low = -INFINITY, sink.high = INFINITY;
        cpu_panel right = {cpu_f32_factors(s->scratch) + first - channels.begin, step};
        gemm->multiply[cpu_divide_up(sink.columns, gemm->lanes) - 1](&left, right, &sink);
    }
}

static void multiply_by_tiles(const share *s, cpu_range pixels, cpu_range channels) {
    const size_t depth = s->step->depth, side = s->step->rows_are_channels ? LONG_SIDE : SHORT_SIDE;
    for (size_t k = 0; k < depth && !ferry_host_cancelled(s->call->host); k += side)
        multiply_tile(s, pixels, (cpu_range){k, cpu_min(k + side, depth)}, channels);
}

static void multiply_by_dots(const share *s, cpu_range pixels, cpu_range channels) {
    const weight_only *step = s->step;
    for (size_t first = pixels.begin; first < pixels.end; first += CPU_DOT_SAMPLES) {
        size_t count = cpu_min(CPU_DOT_SAMPLES, pixels.end - first);
        step->stored->dot(&s->weights, channels, s->input + first * step->depth, count, s->scratch,
                          SHORT_SIDE);
        cpu_sink sink =
            cpu_sink_part(&s->output, first, channels.begin, channels.end - channels.begin);
        step->layer.activations->store(s->scratch, SHORT_SIDE, count, &sink);
    }
}

static bool uses_dots(const weight_only *step) {
    return step->rows_are_channels && step->weights.run > 1 &&
           cpu_layer_is_pointwise(&step->layer) &&
           cpu_layer_pixels(&step->layer) <= MOST_DOT_SAMPLES;
}

static void compute_share(const share *s, cpu_range pixels, cpu_range channels) {
    const size_t side = s->step->rows_are_channels ? SHORT_SIDE : LONG_SIDE;
    const size_t bands = cpu_divide_up(pixels.end - pixels.begin, BAND_PIXELS);
    for (size_t i = 0; i < bands; i++) {
        cpu_range band = cpu_share(pixels.end - pixels.begin, 1, i, bands);
        band = (cpu_range){pixels.begin + band.begin, pixels.begin + band.end};
        for (size_t first = channels.begin; first < channels.end; first += side) {
            if (ferry_host_cancelled(s->call->host))
                return;
            cpu_range block = {first, cpu_min(first + side, channels.end)};
            (uses_dots(s->step) ? multiply_by_dots : multiply_by_tiles)(s, band, block);
            cpu_sink done = cpu_sink_part(&s->output, band.begin, first, block.end - first);
            cpu_layer_activate(&s->step->layer, s->call, &done, band.end - band.begin, first);
        }
    }
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const weight_only *step = ((const cpu_job *)user)->state;
    const cpu_layer *layer = &step->layer;
    share s = {step,
               call,
               step->weights,
               ferry_call_data(call, layer->input),
               cpu_layer_output(layer, call),
               cpu_worker_scratch(call, step->scratch_floats, worker)};
    s.weights.data = ferry_call_data(call, layer->filter);
    for (size_t part = begin; part < end; part++)
        compute_share(
            &s, cpu_share(cpu_layer_pixels(layer), 1, part / step->grid.across, step->grid.down),
            cpu_share(layer->channels, SHORT_SIDE, part % step->grid.across, step->grid.across));
}

static ferry_status run(void *state, const ferry_call *call) {
    const weight_only *step = state;
    return cpu_run_parts(step, call, step->grid.down * step->grid.across, compute_parts);
}

/* Workers share out the channels first, so that no two widen the same weights. */
static ferry_status add_step(cpu_lowering *lowering, const cpu_layer *layer,
                             const cpu_stored_matrix *weights, bool rows_are_channels,
                             const char *kernel) {
    const double widening_cost = 4; /* in multiplications */
    const cpu_context *context = lowering->context;
    weight_only *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    *step = (weight_only){.layer = *layer,
                          .weights = *weights,
                          .rows_are_channels = rows_are_channels,
                          .stored = context->kernels->f32.stored,
                          .gemm = context->kernels->products[CPU_F32].gemm,
                          .depth = layer->down.taps * layer->across.taps * layer->input_channels,
                          .scratch_floats =
                              WINDOWS_AT +
                              (cpu_layer_is_pointwise(layer) ? 0 : BAND_PIXELS * LONG_SIDE)};
    size_t pixels = cpu_layer_pixels(layer);
    size_t workers = cpu_workers_for(context, ((double)pixels + widening_cost) *
                                                  (double)step->depth * (double)layer->channels);
    step->grid.across = cpu_min(workers, cpu_divide_up(layer->channels, SHORT_SIDE));
    step->grid.down = cpu_min(workers / step->grid.across, pixels);
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&step->layer}, 1,
        (ferry_step){.kernel = kernel,
                     .scratch_bytes = cpu_scratch_bytes(lowering, step->scratch_floats),
                     .state = step,
                     .run = run});
}

static bool has_channels_in_rows(const ferry_operator *op) {
    return op->type != FERRY_OP_BATCH_MATMUL || op->params.adjoint_y;
}

ferry_status cpu_lower_weight_only(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    cpu_stored_matrix weights;
    cpu_layer layer;
    if (!op->params.weight_only || !find_weights(op, lowering->partition->tensors, &weights))
        return FERRY_OK;
    cpu_layer_measure(lowering, op, &layer);
    cpu_layer_fuse(lowering, &layer, true);
    return add_step(lowering, &layer, &weights, has_channels_in_rows(op), "gemm_weight_only");
}

ferry_status cpu_add_weight_only_derivative(cpu_lowering *lowering, int32_t derivative,
                                            int32_t result, bool accumulate) {
    const ferry_operator *op = lowering->op;
    cpu_stored_matrix weights = {0};
    cpu_layer layer;
    find_weights(op, lowering->partition->tensors, &weights);
    cpu_layer_measure(lowering, op, &layer);
    size_t depth = layer.channels;
    layer.addend_step = layer.addend_channels = layer.channels = layer.input_channels;
    layer.input_channels = depth;
    layer.input = derivative;
    layer.bias = FERRY_NO_TENSOR;
    layer.addend = accumulate ? result : FERRY_NO_TENSOR;
    layer.output = result;
    return add_step(lowering, &layer, &weights, !has_channels_in_rows(op), "weight_only_backward");
}
