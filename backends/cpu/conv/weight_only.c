/* Nothing is packed: a tile of the weights at a time is widened into the scratch memory, or for a
 * few samples into registers. So every plan, forward or backward, reads the one copy in the file.
 */
#include "cpu/conv/weight_only.h"
#include "cpu/gemm/stored.h"

#include <string.h>

/* A tile is long in the direction in which the weights lie. Its rows are a little further apart, so
 * that they do not meet in the cache. */
enum {
    TILE_COLUMNS = 256,
    TILE_ROWS = 48,
    TILE_STEP = TILE_COLUMNS + 16,
    TILE_FLOATS = TILE_ROWS * TILE_STEP
};
enum { PANEL_DEPTH = 512, BAND_PIXELS = 256, SHARE_CHANNELS = 64, GROUP_CHANNELS = 16 * TILE_ROWS };

typedef struct weight_only {
    cpu_layer layer;
    cpu_stored_matrix weights;
    bool rows_are_channels; /* or else its columns are */
    const cpu_stored_kernels *stored;
    const cpu_gemm_kernels *gemm;
    size_t depth, scratch_floats;
    size_t band_depth; /* how much of a band's depth meets all the channels before the next does */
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

static cpu_range part_from(size_t first, size_t length, size_t end) {
    return (cpu_range){first, cpu_min(first + length, end)};
}

static size_t length_of(cpu_range range) {
    return range.end - range.begin;
}

static size_t panel_width(const cpu_gemm_kernels *gemm) {
    return gemm->widest * gemm->lanes;
}

/* Of an even count, which is near enough for fetching. */
static size_t weight_bytes(const share *s, size_t count) {
    return count / 2 * (ferry_type_bits(s->weights.type) / 4);
}

/* The next tile is fetched meanwhile, since the processor does not foresee so many short runs. */
static void widen_tile(const share *s, cpu_range rows, cpu_range columns) {
    const cpu_stored_matrix *weights = &s->weights;
    const size_t bytes = weight_bytes(s, length_of(columns));
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t ahead =
            cpu_min(row + TILE_ROWS, s->step->depth - 1) * weights->columns + columns.begin;
        for (size_t i = 0; i < bytes; i += CPU_LINE_BYTES)
            __builtin_prefetch((const char *)weights->data + weight_bytes(s, ahead) + i);
    }
    s->step->stored->widen(weights, rows, columns, s->scratch, TILE_STEP);
}

static void multiply(const cpu_gemm_kernels *gemm, const cpu_walk *left, const float *right,
                     size_t right_step, const cpu_sink *sink) {
    const size_t width = panel_width(gemm);
    for (size_t first = 0; first < sink->columns; first += width) {
        cpu_sink part = cpu_sink_part(sink, 0, first, cpu_min(width, sink->columns - first));
        gemm->multiply[cpu_divide_up(part.columns, gemm->lanes) - 1](
            left, (cpu_panel){cpu_f32_factors(right) + first, right_step}, &part);
    }
}

/* A widened tile is a panel as it is. */
static void multiply_by_columns(const share *s, cpu_range pixels, cpu_range channels) {
    const size_t depth = s->step->depth;
    for (size_t k = 0; k < depth && !ferry_host_cancelled(s->call->host); k += TILE_ROWS) {
        cpu_range depths = part_from(k, TILE_ROWS, depth);
        cpu_walk left = cpu_walk_rows(s->input + pixels.begin * depth + k, length_of(pixels), depth,
                                      length_of(depths));
        for (size_t first = channels.begin; first < channels.end; first += TILE_COLUMNS) {
            cpu_range block = part_from(first, TILE_COLUMNS, channels.end);
            cpu_sink sink = cpu_sink_part(&s->output, pixels.begin, first, length_of(block));
            sink = cpu_sink_term(&sink, k == 0, depths.end == depth);
            widen_tile(s, depths, block);
            multiply(s->step->gemm, &left, s->scratch, TILE_STEP, &sink);
        }
    }
}

static void expect_weights(const share *s, cpu_lookahead *lookahead, cpu_range rows,
                           cpu_range depths) {
    const size_t depth = s->step->depth;
    const size_t together = length_of(depths) == depth ? length_of(rows) : 1;
    for (size_t row = rows.begin; row < rows.end; row += together)
        cpu_expect_bytes(
            lookahead, (const char *)s->weights.data + weight_bytes(s, row * depth + depths.begin),
            weight_bytes(s, together * length_of(depths)));
}

/* `left` has a part of the depth. Its weights become a panel a slice at a time. */
static void multiply_panel(const share *s, const cpu_walk *left, cpu_range rows, cpu_range depths,
                           const cpu_sink *sink) {
    const weight_only *step = s->step;
    const size_t width = panel_width(step->gemm);
    for (size_t k = depths.begin; k < depths.end; k += PANEL_DEPTH) {
        const cpu_range slice = part_from(k, PANEL_DEPTH, depths.end);
        const cpu_walk part = cpu_walk_rows(left->data + (k - depths.begin), left->rows,
                                            left->row_step, length_of(slice));
        const cpu_sink term = cpu_sink_term(sink, k == 0, slice.end == step->depth);
        step->stored->widen_to_panel(&s->weights, rows, slice, s->scratch, width);
        multiply(step->gemm, &part, s->scratch, width, &term);
    }
}

/* The next panel's weights are fetched while one is multiplied. */
static void multiply_by_rows(const share *s, cpu_range pixels, cpu_range channels) {
    const weight_only *step = s->step;
    const size_t width = panel_width(step->gemm), count = length_of(pixels);
    const bool is_pointwise = cpu_layer_is_pointwise(&step->layer);
    const size_t rate = cpu_prefetch_rate(
        (double)(step->gemm->lanes * ferry_type_bits(s->weights.type)) / 32, (double)count);
    float *windows = s->scratch + PANEL_DEPTH * width;
    for (size_t k = 0; k < step->depth; k += step->band_depth) {
        const cpu_range depths = part_from(k, step->band_depth, step->depth);
        const cpu_walk left =
            is_pointwise ? cpu_walk_rows(s->input + pixels.begin * step->depth + k, count,
                                         step->depth, length_of(depths))
                         : cpu_walk_rows(windows, count, length_of(depths), length_of(depths));
        if (!is_pointwise)
            copy_windows(s, pixels, depths, windows);
        for (size_t first = channels.begin; first < channels.end; first += width) {
            if (ferry_host_cancelled(s->call->host))
                return;
            const cpu_range rows = part_from(first, width, channels.end);
            cpu_lookahead lookahead;
            cpu_sink sink = cpu_sink_part(&s->output, pixels.begin, first, length_of(rows));
            sink.lookahead = cpu_lookahead_begin(&lookahead, rate);
            expect_weights(s, &lookahead, part_from(rows.end, width, step->layer.channels), depths);
            multiply_panel(s, &left, rows, depths, &sink);
        }
    }
}

static void multiply_by_dots(const share *s, cpu_range pixels, cpu_range channels) {
    const weight_only *step = s->step;
    for (size_t first = channels.begin; first < channels.end; first += TILE_ROWS) {
        cpu_range rows = part_from(first, TILE_ROWS, channels.end);
        for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += CPU_DOT_SAMPLES) {
            size_t count = cpu_min(CPU_DOT_SAMPLES, pixels.end - pixel);
            step->stored->dot(&s->weights, rows, s->input + pixel * step->depth, count, s->scratch,
                              TILE_ROWS);
            cpu_sink sink = cpu_sink_part(&s->output, pixel, first, length_of(rows));
            step->layer.activations->store(s->scratch, TILE_ROWS, count, &sink);
        }
    }
}

/* The shorter the vectors, the fewer samples repay transposing the weights. */
static bool uses_dots(const weight_only *step) {
    return step->rows_are_channels && step->weights.run > 1 &&
           cpu_layer_is_pointwise(&step->layer) &&
           cpu_layer_pixels(&step->layer) <= step->gemm->lanes + CPU_DOT_SAMPLES;
}

static void compute_share(const share *s, cpu_range pixels, cpu_range channels) {
    const weight_only *step = s->step;
    const size_t bands = cpu_divide_up(length_of(pixels), BAND_PIXELS);
    for (size_t i = 0; i < bands; i++) {
        cpu_range band = cpu_share(length_of(pixels), 16, i, bands);
        band = (cpu_range){pixels.begin + band.begin, pixels.begin + band.end};
        for (size_t first = channels.begin; first < channels.end; first += GROUP_CHANNELS) {
            if (ferry_host_cancelled(s->call->host))
                return;
            cpu_range group = part_from(first, GROUP_CHANNELS, channels.end);
            (uses_dots(step)           ? multiply_by_dots
             : step->rows_are_channels ? multiply_by_rows
                                       : multiply_by_columns)(s, band, group);
            cpu_sink done = cpu_sink_part(&s->output, band.begin, first, length_of(group));
            cpu_layer_activate(&step->layer, s->call, &done, length_of(band), first);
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
            cpu_share(layer->channels, SHARE_CHANNELS, part % step->grid.across,
                      step->grid.across));
}

static ferry_status run(void *state, const ferry_call *call) {
    const weight_only *step = state;
    return cpu_run_parts(step, call, step->grid.down * step->grid.across, compute_parts);
}

/* The scratch memory holds a panel, and then the windows that meet it. */
static void plan_panels(const cpu_context *context, weight_only *step) {
    const size_t band = cpu_min(cpu_layer_pixels(&step->layer), BAND_PIXELS);
    const size_t panels = context->cache_bytes / (band * PANEL_DEPTH * sizeof(float));
    const bool is_pointwise = cpu_layer_is_pointwise(&step->layer);
    step->band_depth = PANEL_DEPTH * (is_pointwise ? cpu_max(panels, 1) : 1);
    step->scratch_floats = PANEL_DEPTH * (panel_width(step->gemm) + (is_pointwise ? 0 : band));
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
                          .scratch_floats = TILE_FLOATS};
    size_t pixels = cpu_layer_pixels(layer);
    if (rows_are_channels && !uses_dots(step))
        plan_panels(context, step);
    size_t workers = cpu_workers_for(context, ((double)pixels + widening_cost) *
                                                  (double)step->depth * (double)layer->channels);
    step->grid.across = cpu_min(workers, cpu_divide_up(layer->channels, SHARE_CHANNELS));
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
    const ferry_host *host = lowering->context->host;
    if (!find_weights(op, lowering->partition->tensors, &weights))
        return host->fail(host, FERRY_UNSUPPORTED,
                          "no derivative passes weights that are stored so");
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
