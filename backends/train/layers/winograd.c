/* 3 x 3 convolutions with a stride of 1, in up to four times fewer multiplications.
 *
 * The input's derivative is itself such a convolution, of the output's derivative with the filter
 * turned round. The gradient is the transpose of that same computation, so the derivative is
 * transformed once for both. The transformed filter and gradient lie in panels of input channels,
 * each with a matrix for every point.
 *
 * Where a window of the derivative is far smaller than the rest of its tile, the transform spoils
 * both results (cpu/interface/winograd.h). The input's derivative is then recomputed like any
 * output. The gradient suffers only if the input there is a marker, which is then given a tile of
 * its own.
 */
#include "train/kernels/winograd.h"
#include "train/layers/layer.h"

#include <string.h>

typedef struct winograd {
    const cpu_winograd_transforms *forward;
    const train_winograd_transforms *backward;
    const cpu_outlier_kernels *outliers;
    size_t side, points, tiles_down, tiles_across, block_tiles;
    size_t width, panels, weight_plane;
    size_t derivative_step, derivative_plane, input_plane;
} winograd;

/* A worker's scratch, for one block of tiles. */
typedef struct block {
    cpu_range tiles;
    float *derivatives, *inputs; /* as points */
    float *window;               /* room for 3 x 3 pixels of the derivative */
    struct tile_notes {
        cpu_tile_outliers outliers;
        uint64_t markers; /* a bit for each pixel of the input, line by line */
    } * notes;
} block;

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

static size_t window_floats(const winograd *w) {
    return cpu_round_up(9 * w->derivative_step, 16);
}

static cpu_tile_source derivative_at(const train_layer *layer, const train_slice *slice, place at) {
    return (cpu_tile_source){.image = slice->derivative + at.image * layer->image_floats,
                             .height = layer->down.output,
                             .width = layer->across.output,
                             .channels = layer->channels,
                             .top = at.y + layer->down.before - 2,
                             .left = at.x + layer->across.before - 2};
}

static size_t input_offset(const train_layer *layer, size_t image, size_t y, size_t x) {
    return ((image * layer->down.input + y) * layer->across.input + x) * layer->input_channels;
}

/* The inexact pixels whose input is out of scale with that of all the sound ones. */
static uint64_t find_markers(const train_layer *layer, const train_slice *slice, place at,
                             uint64_t inexact) {
    const winograd *w = layer->method.plan;
    float sizes[16] = {0}, sound = 0;
    for (size_t y = 0; y < cpu_min(w->side, layer->down.input - at.y); y++) {
        for (size_t x = 0; x < cpu_min(w->side, layer->across.input - at.x); x++) {
            size_t i = y * w->side + x, offset = input_offset(layer, at.image, at.y + y, at.x + x);
            sizes[i] = w->outliers->magnitude(slice->input + offset, layer->input_channels);
            sound = !(inexact >> i & 1U) && sizes[i] > sound ? sizes[i] : sound;
        }
    }
    uint64_t markers = 0;
    for (size_t i = 0; i < w->side * w->side; i++)
        markers |= (uint64_t)(sizes[i] > sound * CPU_OUT_OF_SCALE) << i;
    return markers;
}

static void transform_derivative(const train_layer *layer, const train_slice *slice,
                                 const block *b) {
    const winograd *w = layer->method.plan;
    place at = place_of(w, b->tiles.begin);
    for (size_t i = 0; i < b->tiles.end - b->tiles.begin; i++, advance(layer, w->side, &at)) {
        cpu_tile_source source = derivative_at(layer, slice, at);
        float *points = b->derivatives + i * w->derivative_step;
        w->forward->input(&source, points, w->derivative_plane);
        cpu_tile_outliers outliers =
            w->outliers->inspect(w->side, &source, points, w->derivative_plane);
        b->notes[i] =
            (struct tile_notes){outliers, outliers.inexact && slice->gradient
                                              ? find_markers(layer, slice, at, outliers.inexact)
                                              : 0};
    }
}

static cpu_inexact_tile inexact_tile(const train_layer *layer, const train_slice *slice, place at,
                                     cpu_tile_outliers outliers, size_t panel) {
    const winograd *w = layer->method.plan;
    return (cpu_inexact_tile){.transforms = w->forward,
                              .side = w->side,
                              .source = derivative_at(layer, slice, at),
                              .outliers = outliers,
                              .weights = slice->filter + panel * w->points * w->weight_plane,
                              .weight_plane = w->weight_plane,
                              .weight_row = w->width};
}

/* Turns the input's tiles into points, or if `back`, points into tiles of its derivative. */
static void transform_input(const train_layer *layer, const train_slice *slice, const block *b,
                            size_t panel, bool back) {
    const winograd *w = layer->method.plan;
    size_t height = layer->down.input, width = layer->across.input, pixel = layer->input_channels;
    train_tile tile = {
        .channels = panel_channels(layer, panel), .line_step = width * pixel, .pixel_step = pixel};
    cpu_sink sink = cpu_sink_rows(NULL, pixel, tile.channels);
    sink.addend_step = pixel;
    place at = place_of(w, b->tiles.begin);
    for (size_t i = 0; i < b->tiles.end - b->tiles.begin; i++, advance(layer, w->side, &at)) {
        size_t corner = input_offset(layer, at.image, at.y, at.x) + panel * w->width;
        float *points = b->inputs + i * w->width;
        tile.lines = cpu_min(w->side, height - at.y);
        tile.pixels = cpu_min(w->side, width - at.x);
        if (!back) {
            tile.corner = slice->input + corner;
            tile.left_out = b->notes[i].markers;
            w->backward->spread(&tile, points, w->input_plane);
            continue;
        }
        sink.data = slice->result + corner;
        sink.addend = layer->result.accumulate ? sink.data : NULL;
        if (b->notes[i].outliers.inexact) {
            cpu_inexact_tile inexact = inexact_tile(layer, slice, at, b->notes[i].outliers, panel);
            w->outliers->recompute(&inexact, points, w->input_plane, &sink, width, tile.lines,
                                   tile.pixels);
        } else {
            w->forward->output(points, w->input_plane, &sink, width, tile.lines, tile.pixels);
        }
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

/* Adds to the gradient a tile that holds one pixel of the input and its window of the derivative.
 */
static void add_marker(const train_layer *layer, const train_slice *slice, const block *b, place at,
                       cpu_range panels) {
    const winograd *w = layer->method.plan;
    const size_t channels = layer->channels;
    cpu_tile_source around = derivative_at(layer, slice, at);
    memset(b->window, 0, 9 * channels * sizeof(float));
    for (size_t tap = 0; tap < 9; tap++) {
        const float *pixel = cpu_tile_pixel(&around, tap / 3, tap % 3);
        if (pixel)
            memcpy(b->window + tap * channels, pixel, channels * sizeof(float));
    }
    w->forward->input(&(cpu_tile_source){b->window, 3, 3, channels}, b->derivatives,
                      w->derivative_plane);
    train_slice alone = *slice;
    alone.result = NULL;
    alone.adds_to_gradient = true;
    const float *input = slice->input + input_offset(layer, at.image, at.y, at.x);
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        w->backward->spread(
            &(train_tile){input + panel * w->width, 1, 1, panel_channels(layer, panel)}, b->inputs,
            w->input_plane);
        multiply_points(layer, &alone, (cpu_range){0, 1}, panel, b->inputs);
    }
}

static void add_markers(const train_layer *layer, const train_slice *slice, const block *b,
                        cpu_range panels) {
    const winograd *w = layer->method.plan;
    for (size_t i = 0; i < b->tiles.end - b->tiles.begin; i++) {
        for (uint64_t left = b->notes[i].markers; left; left &= left - 1) {
            size_t pixel = (size_t)__builtin_ctzll(left), y = pixel / w->side, x = pixel % w->side;
            place at = place_of(w, b->tiles.begin + i);
            if (b->notes[i].outliers.filled & cpu_tile_window(w->side, y, x))
                add_marker(layer, slice, b, (place){at.image, at.y + y, at.x + x}, panels);
        }
    }
}

static void compute(const train_layer *layer, const train_slice *slice) {
    const winograd *w = layer->method.plan;
    size_t count = slice->images * w->tiles_down * w->tiles_across;
    size_t blocks = cpu_divide_up(count, w->block_tiles);
    cpu_range panels = cpu_share(w->panels, 1, slice->part, slice->parts);
    block b = {.derivatives = slice->scratch};
    b.inputs = b.derivatives + w->points * w->derivative_plane;
    b.window = b.inputs + w->points * w->input_plane;
    b.notes = (struct tile_notes *)(b.window + window_floats(w));
    for (size_t i = 0; i < blocks && panels.begin < panels.end &&
                       !ferry_cancel_flag_is_set(layer->multiplier.cancel);
         i++) {
        b.tiles = cpu_share(count, 1, i, blocks);
        transform_derivative(layer, slice, &b);
        for (size_t panel = panels.begin; panel < panels.end; panel++) {
            if (slice->gradient)
                transform_input(layer, slice, &b, panel, false);
            multiply_points(layer, slice, b.tiles, panel, b.inputs);
            if (slice->result)
                transform_input(layer, slice, &b, panel, true);
        }
        add_markers(layer, slice, &b, panels);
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
        w->forward->filter(planes, w->weight_plane, planes, w->weight_plane, w->weight_plane);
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
    const cpu_winograd_kernels *forward = ferry_cpu_interface.winograd_kernels(context);
    const train_winograd_kernels *backward = train_kernels_of(context).winograd;
    const train_product_kernels *kernels = train_kernels_of(context).product;
    size_t inputs = cpu_round_up(layer->input_channels, kernels->lanes);
    *w = (winograd){.forward = side == 2 ? &forward->by_2 : &forward->by_4,
                    .backward = side == 2 ? &backward->by_2 : &backward->by_4,
                    .outliers = ferry_cpu_interface.outlier_kernels(context),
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
    size_t multiple = ferry_cpu_interface.winograd_kernels(context)->channel_multiple;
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
    layer->multiplier.kernels = train_kernels_of(context).product;
    size_t weights = w->panels * w->points * w->weight_plane;
    layer->method = (train_method){
        .kernel = w->side == 2 ? "conv_backward_winograd_2x2" : "conv_backward_winograd_4x4",
        .plan = w,
        .saving = 9.0 * (double)(w->side * w->side) / (double)w->points,
        .scratch_floats = w->points * (w->derivative_plane + w->input_plane) + window_floats(w) +
                          w->block_tiles * sizeof(struct tile_notes) / sizeof(float),
        .slice_pixels = w->block_tiles * w->side * w->side,
        .compute = compute,
        .prepared_floats = weights,
        .prepare = prepare,
        .sum_floats = weights,
        .finish = finish};
    return FERRY_OK;
}
