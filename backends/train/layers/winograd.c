/* 3 x 3 convolutions with a stride of 1, in up to four times fewer multiplications.
 *
 * The input's derivative is itself such a convolution, of the output's derivative with the filter
 * turned round. The gradient is the transpose of that same computation, so the derivative is
 * transformed once for both. The transformed filter and gradient lie in panels of input channels,
 * each with a matrix for every point. */
#include "train/kernels/winograd.h"
#include "train/layers/layer.h"

#include <string.h>

typedef struct winograd {
    const cpu_winograd_transforms *forward;
    const train_winograd_transforms *backward;
    size_t side, points, tiles_down, tiles_across, block_tiles;
    size_t width, panels, weight_plane;
    size_t derivative_step, derivative_plane, input_plane;
} winograd;

typedef struct place {
    size_t image, y, x;
} place;

static place place_of(const winograd *w, size_t tile) {
    size_t line = tile / w->tiles_across;
    return (place){line / w->tiles_down, line % w->tiles_down * w->side,
                   tile % w->tiles_across * w->side};
}

static void advance(const train_layer *layer, size_t side, place *at) {
    if ((at->x += side) < layer->across.input)
        return;
    at->x = 0;
    if ((at->y += side) >= layer->down.input)
        at->y = 0, at->image++;
}

static size_t panel_channels(const train_layer *layer, size_t panel) {
    const winograd *w = layer->method.plan;
    return cpu_min(w->width, layer->input_channels - panel * w->width);
}

static void transform_derivative(const train_layer *layer, const train_slice *slice,
                                 cpu_range tiles, float *points) {
    const winograd *w = layer->method.plan;
    cpu_tile_source source = {
        .height = layer->down.output, .width = layer->across.output, .channels = layer->channels};
    place at = place_of(w, tiles.begin);
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, points += w->derivative_step) {
        source.image = slice->derivative + at.image * layer->image_floats;
        source.top = at.y + layer->down.before - 2;
        source.left = at.x + layer->across.before - 2;
        w->forward->input(&source, points, w->derivative_plane);
        advance(layer, w->side, &at);
    }
}

/* Turns the input's tiles into points, or if `back`, points into tiles of its derivative. */
static void transform_input(const train_layer *layer, const train_slice *slice, cpu_range tiles,
                            size_t panel, float *points, bool back) {
    const winograd *w = layer->method.plan;
    size_t height = layer->down.input, width = layer->across.input, pixel = layer->input_channels;
    train_tile tile = {
        .channels = panel_channels(layer, panel), .line_step = width * pixel, .pixel_step = pixel};
    cpu_sink sink = cpu_sink_rows(NULL, pixel, tile.channels);
    sink.addend_step = pixel;
    place at = place_of(w, tiles.begin);
    for (size_t i = tiles.begin; i < tiles.end; i++, points += w->width) {
        size_t corner = ((at.image * height + at.y) * width + at.x) * pixel + panel * w->width;
        tile.lines = cpu_min(w->side, height - at.y);
        tile.pixels = cpu_min(w->side, width - at.x);
        if (back) {
            sink.data = slice->result + corner;
            sink.addend = layer->result.accumulate ? sink.data : NULL;
            w->forward->output(points, w->input_plane, &sink, width, tile.lines, tile.pixels);
        } else {
            tile.corner = slice->input + corner;
            w->backward->spread(&tile, points, w->input_plane);
        }
        advance(layer, w->side, &at);
    }
}

/* A point of the input is overwritten by its derivative as soon as the gradient has had it. */
static void multiply_points(const train_layer *layer, const train_slice *slice, cpu_range tiles,
                            size_t panel, float *inputs) {
    static const train_term whole = {0, 0};
    const winograd *w = layer->method.plan;
    const train_product_kernels *kernels = layer->multiplier.kernels;
    train_product gradient = {.rows = layer->channels,
                              .columns = cpu_round_up(panel_channels(layer, panel), kernels->lanes),
                              .depth = tiles.end - tiles.begin,
                              .a_row = 1,
                              .a_step = w->derivative_step,
                              .b_step = w->width,
                              .c_row = w->width,
                              .lookahead = slice->lookahead,
                              .terms = &whole,
                              .term_count = 1};
    train_product result = gradient;
    result.rows = gradient.depth, result.depth = gradient.rows;
    result.a_row = gradient.a_step, result.a_step = 1;
    gradient.accumulate = slice->adds_to_gradient || tiles.begin > 0;
    for (size_t point = 0; point < w->points; point++) {
        size_t weights = (panel * w->points + point) * w->weight_plane;
        result.a = gradient.a = slice->scratch + point * w->derivative_plane;
        gradient.b = result.c = inputs + point * w->input_plane;
        if (slice->gradient) {
            gradient.c = slice->gradient + weights;
            kernels->multiply(&gradient);
        }
        if (slice->result) {
            result.b = slice->filter + weights;
            kernels->multiply(&result);
        }
    }
}

static void compute(const train_layer *layer, const train_slice *slice) {
    const winograd *w = layer->method.plan;
    size_t count = slice->images * w->tiles_down * w->tiles_across;
    size_t blocks = cpu_divide_up(count, w->block_tiles);
    cpu_range panels = cpu_share(w->panels, 1, slice->part, slice->parts);
    float *inputs = slice->scratch + w->points * w->derivative_plane;
    for (size_t block = 0; block < blocks && panels.begin < panels.end; block++) {
        cpu_range tiles = cpu_share(count, 1, block, blocks);
        transform_derivative(layer, slice, tiles, slice->scratch);
        for (size_t panel = panels.begin; panel < panels.end; panel++) {
            if (slice->gradient)
                transform_input(layer, slice, tiles, panel, inputs, false);
            multiply_points(layer, slice, tiles, panel, inputs);
            if (slice->result)
                transform_input(layer, slice, tiles, panel, inputs, true);
        }
    }
}

static void prepare(const train_layer *layer, const float *filter, float *prepared, size_t part,
                    size_t parts) {
    const winograd *w = layer->method.plan;
    size_t inputs = layer->input_channels;
    cpu_range panels = cpu_share(w->panels, 1, part, parts);
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        float *planes = prepared + panel * w->points * w->weight_plane;
        memset(planes, 0, 9 * w->weight_plane * sizeof *planes);
        for (size_t tap = 0; tap < 9; tap++)
            layer->multiplier.kernels->copy(
                &(train_block){layer->channels, panel_channels(layer, panel),
                               filter + (8 - tap) * inputs + panel * w->width,
                               planes + tap * w->weight_plane, 9 * inputs, w->width});
        w->forward->filter(planes, w->weight_plane);
    }
}

static void finish(const train_layer *layer, const float *sums, float *gradient, size_t part,
                   size_t parts) {
    const winograd *w = layer->method.plan;
    size_t inputs = layer->input_channels;
    cpu_range channels = cpu_share(layer->channels, 1, part, parts);
    for (size_t panel = 0; panel < w->panels; panel++)
        for (size_t channel = channels.begin; channel < channels.end; channel++)
            w->backward->collect(sums + panel * w->points * w->weight_plane + channel * w->width,
                                 w->weight_plane, panel_channels(layer, panel),
                                 gradient + channel * 9 * inputs + panel * w->width, inputs,
                                 layer->gradient.accumulate);
}

/* An odd number of cache lines keeps the planes from falling into the same sets. */
static size_t plane_of(size_t floats) {
    return cpu_round_up(floats, 16) | 16;
}

/* Fills in the plan for tiles of a side, and estimates its cost in multiplications. */
static double plan(const cpu_context *context, const train_layer *layer, size_t side, winograd *w) {
    const double transform_cost = 8, weight_cost = 24;
    const cpu_winograd_kernels *forward = cpu_winograd_kernels_for(context->isa);
    const train_winograd_kernels *backward = train_winograd_kernels_for(context->isa);
    const train_product_kernels *kernels = train_product_kernels_for(context->isa);
    size_t inputs = cpu_round_up(layer->input_channels, kernels->lanes);
    *w = (winograd){.forward = side == 2 ? &forward->by_2 : &forward->by_4,
                    .backward = side == 2 ? &backward->by_2 : &backward->by_4,
                    .side = side,
                    .points = (side + 2) * (side + 2),
                    .tiles_down = cpu_divide_up(layer->down.input, side),
                    .tiles_across = cpu_divide_up(layer->across.input, side),
                    .panels = cpu_divide_up(inputs, kernels->panel),
                    .derivative_step = cpu_round_up(layer->channels, kernels->lanes)};
    w->width = cpu_round_up(cpu_divide_up(inputs, w->panels), kernels->lanes);
    w->weight_plane = plane_of(layer->channels * w->width);
    /* A block passes over all the weights, so more of those take more tiles to repay. */
    size_t weights = w->points * inputs * layer->channels;
    w->block_tiles = weights * sizeof(float) < context->cache_bytes / 4 ? 32 : 64;
    w->derivative_plane = plane_of(w->block_tiles * w->derivative_step);
    w->input_plane = plane_of(w->block_tiles * w->width);
    double tiles = (double)(layer->images * w->tiles_down * w->tiles_across);
    return (double)weights * (tiles + weight_cost) +
           transform_cost * tiles * (double)w->points *
               ((double)inputs + (double)w->derivative_step / 2);
}

static bool is_plain(const train_axis *axis) {
    return axis->tap_count == 3 && axis->input_step * axis->dilation == 1;
}

ferry_status train_winograd_method(const train_node *node, train_layer *layer) {
    /* Larger tiles also take more memory and round worse, so they must win clearly. */
    const double margin = 0.85;
    const cpu_context *context = node->lowering->context;
    size_t multiple = cpu_winograd_kernels_for(context->isa)->channel_multiple;
    if (layer->type != FERRY_OP_CONV_2D || layer->groups != 1 || !is_plain(&layer->down) ||
        !is_plain(&layer->across) || layer->channels % multiple || layer->input_channels % multiple)
        return FERRY_OK;
    double least = (double)(layer->images * layer->down.output * layer->across.output) * 9 *
                   (double)(layer->channels *
                            cpu_round_up(layer->input_channels, layer->multiplier.kernels->lanes));
    winograd best = {0}, tried;
    for (size_t side = 2; side <= 4; side += 2) {
        double cost = plan(context, layer, side, &tried);
        if (cost < least * margin)
            least = cost, best = tried;
    }
    if (!best.side)
        return FERRY_OK;
    winograd *w = cpu_allocate(node->lowering, sizeof *w);
    if (!w)
        return cpu_no_memory(node->lowering);
    *w = best;
    layer->multiplier.kernels = train_product_kernels_for(context->isa);
    size_t weights = w->panels * w->points * w->weight_plane;
    layer->method = (train_method){
        .kernel = w->side == 2 ? "conv_backward_winograd_2x2" : "conv_backward_winograd_4x4",
        .plan = w,
        .saving = 9.0 * (double)(w->side * w->side) / (double)w->points,
        .scratch_floats = w->points * (w->derivative_plane + w->input_plane),
        .slice_pixels = w->block_tiles * w->side * w->side,
        .compute = compute,
        .prepared_floats = weights,
        .prepare = prepare,
        .sum_floats = weights,
        .finish = finish};
    return FERRY_OK;
}
