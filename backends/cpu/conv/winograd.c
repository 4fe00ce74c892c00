/* 3 x 3 convolutions with a stride of 1, in up to four times fewer multiplications. A worker
 * transforms a block of tiles, and then takes it through the output channels a panel at a time. */
#include "cpu/interface/winograd.h"
#include "cpu/conv/direct.h"
#include "cpu/conv/methods.h"
#include "cpu/conv/pieces.h"
#include "cpu/conv/streaming.h"

#include <math.h>
#include <stdio.h>

enum { MOST_SLICED_TILES = 64 };

typedef struct winograd {
    cpu_layer layer;
    const cpu_winograd_transforms *transforms;
    const cpu_outlier_kernels *outliers;
    cpu_packing packing; /* of one point's matrix; a panel holds those of all points in turn */
    size_t side, points; /* a tile's side in output pixels */
    size_t tiles_down, tiles_across, tiles;
    cpu_grid grid;
    size_t workers, cuts; /* each of the grid's ranges of tiles is so many pieces */
    size_t block_tiles, prefetch_rate;
    bool in_series; /* a block is one tile of the product */
    /* If not 0, the weights are kept as they are, [depth][tap][column] in each panel, and a worker
     * transforms this much of their depth at a time. */
    size_t slice, slice_plane;
    size_t tile_step, input_plane, product_plane, scratch_floats;
} winograd;

typedef struct place {
    size_t image, y, x;
} place;

static place place_of(const winograd *w, size_t tile) {
    size_t line = tile / w->tiles_across;
    return (place){line / w->tiles_down, line % w->tiles_down * w->side,
                   tile % w->tiles_across * w->side};
}

static void advance(const winograd *w, place *at) {
    if ((at->x += w->side) < w->layer.across.output)
        return;
    at->x = 0;
    if ((at->y += w->side) >= w->layer.down.output)
        at->y = 0, at->image++;
}

/* A worker's scratch holds a block's points, their products, any slice of transformed weights, and
 * the outliers of each tile. */
static float *products_in(const winograd *w, float *scratch) {
    return scratch + w->points * w->input_plane;
}

static float *slice_in(const winograd *w, float *scratch) {
    return products_in(w, scratch) + w->points * w->product_plane;
}

static cpu_tile_outliers *outliers_in(const winograd *w, float *scratch) {
    return (cpu_tile_outliers *)(slice_in(w, scratch) + w->points * w->slice_plane);
}

/* Where the panel that starts at a column lies in the packed filter. */
static size_t panel_start(const winograd *w, size_t column) {
    return column * w->packing.depth * (w->slice ? 9 : w->points);
}

static cpu_tile_source source_at(const winograd *w, const float *input, place at) {
    const cpu_layer *layer = &w->layer;
    size_t height = layer->down.input, width = layer->across.input, depth = layer->input_channels;
    return (cpu_tile_source){input + at.image * height * width * depth,
                             height,
                             width,
                             depth,
                             at.y - layer->down.before,
                             at.x - layer->across.before};
}

static void transform_inputs(const winograd *w, const float *input, cpu_range tiles,
                             float *scratch) {
    cpu_tile_outliers *outliers = outliers_in(w, scratch);
    place at = place_of(w, tiles.begin);
    for (size_t i = 0; i < tiles.end - tiles.begin; i++, advance(w, &at)) {
        cpu_tile_source source = source_at(w, input, at);
        float *points = scratch + i * w->tile_step;
        w->transforms->input(&source, points, w->input_plane);
        outliers[i] = w->outliers->inspect(w->side, &source, points, w->input_plane);
    }
}

static cpu_inexact_tile inexact_tile(const winograd *w, const ferry_call *call, place at,
                                     cpu_tile_outliers outliers, size_t column, size_t step) {
    const float *packed = ferry_call_data(call, w->layer.filter);
    return (cpu_inexact_tile){.transforms = w->transforms,
                              .side = w->side,
                              .source = source_at(w, ferry_call_data(call, w->layer.input), at),
                              .outliers = outliers,
                              .weights = packed + panel_start(w, column),
                              .weight_plane = w->slice ? step : w->packing.depth * step,
                              .weight_row = w->slice ? 9 * step : step,
                              .has_taps = w->slice};
}

static void transform_outputs(const winograd *w, const ferry_call *call, cpu_range tiles,
                              cpu_range channels, float *scratch, size_t step) {
    const cpu_layer *layer = &w->layer;
    const size_t height = layer->down.output, width = layer->across.output;
    const float *products = products_in(w, scratch);
    const cpu_tile_outliers *outliers = outliers_in(w, scratch);
    cpu_sink output = cpu_layer_output(layer, call);
    place at = place_of(w, tiles.begin);
    for (size_t i = 0; i < tiles.end - tiles.begin; i++, advance(w, &at), products += step) {
        size_t lines = cpu_min(w->side, height - at.y), pixels = cpu_min(w->side, width - at.x);
        cpu_sink sink = cpu_sink_part(&output, (at.image * height + at.y) * width + at.x,
                                      channels.begin, channels.end - channels.begin);
        if (outliers[i].inexact) {
            cpu_inexact_tile tile = inexact_tile(w, call, at, outliers[i], channels.begin, step);
            w->outliers->recompute(&tile, products, w->product_plane, &sink, width, lines, pixels);
        } else {
            w->transforms->output(products, w->product_plane, &sink, width, lines, pixels);
        }
        for (size_t line = 0; layer->activation != CPU_ACTIVATION_NONE && line < lines; line++) {
            cpu_sink done = cpu_sink_part(&sink, line * width, 0, sink.columns);
            cpu_layer_activate(layer, call, &done, pixels, channels.begin);
        }
    }
}

static void multiply_points(const winograd *w, const float *points, size_t tiles,
                            const float *weights, size_t vectors, float *products,
                            cpu_lookahead *lookahead) {
    const cpu_gemm_kernels *kernels = w->packing.kernels;
    const size_t depth = w->packing.depth, step = vectors * kernels->lanes;
    if (w->in_series && step == w->packing.width && tiles > 4) {
        kernels->series[vectors - 1](&(cpu_series){w->points, tiles, depth, points, weights,
                                                   w->tile_step, w->input_plane, products,
                                                   w->product_plane, lookahead});
        return;
    }
    cpu_walk left = cpu_walk_rows(points, tiles, w->tile_step, depth);
    cpu_panel right = {cpu_f32_factors(weights), step, step * depth};
    cpu_sink sink = cpu_sink_rows(products, step, step);
    sink.lookahead = lookahead;
    for (size_t point = 0; point < w->points; point++) {
        kernels->multiply[vectors - 1](&left, right, &sink);
        left.data += w->input_plane;
        right.data += right.ahead;
        sink.data += w->product_plane;
    }
}

/* The next slice's weights are fetched while this one's are multiplied. */
static void multiply_slices(const winograd *w, size_t tiles, const float *taps, size_t vectors,
                            float *scratch) {
    const cpu_gemm_kernels *kernels = w->packing.kernels;
    const size_t depth = w->packing.depth, step = vectors * kernels->lanes;
    const size_t rate = cpu_prefetch_rate(9 * (double)kernels->lanes, (double)(w->points * tiles));
    float *weights = slice_in(w, scratch);
    cpu_lookahead queue;
    for (size_t first = 0; first < depth; first += w->slice) {
        const size_t count = cpu_min(w->slice, depth - first);
        for (size_t k = 0; k < count; k++, taps += 9 * step)
            w->transforms->filter(taps, step, weights + k * step, w->slice_plane, step);
        cpu_walk left = cpu_walk_rows(scratch + first, tiles, w->tile_step, count);
        cpu_panel right = {cpu_f32_factors(weights), step};
        cpu_sink sink = cpu_sink_rows(products_in(w, scratch), step, step);
        sink.lookahead = cpu_lookahead_begin(&queue, rate);
        /* The last of these lie past the filter, so their end is only ever an integer. */
        queue.ranges[queue.end++] =
            (cpu_span){(uintptr_t)taps, (uintptr_t)taps + w->slice * 9 * step * sizeof(float)};
        for (size_t point = 0; point < w->points; point++) {
            cpu_sink term = cpu_sink_term(&sink, first == 0, true);
            kernels->multiply[vectors - 1](&left, right, &term);
            left.data += w->input_plane;
            right.data += w->slice_plane;
            sink.data += w->product_plane;
        }
    }
}

static void multiply_block(const winograd *w, const ferry_call *call, cpu_range tiles,
                           cpu_range channels, float *scratch, cpu_lookahead *lookahead) {
    const cpu_packing *packing = &w->packing;
    const float *packed = ferry_call_data(call, w->layer.filter);
    float *products = products_in(w, scratch);
    for (size_t column = channels.begin; column < channels.end; column += packing->width) {
        cpu_range panel = {column, cpu_min(column + packing->width, channels.end)};
        size_t vectors = cpu_divide_up(panel.end - column, packing->kernels->lanes);
        const float *weights = packed + panel_start(w, column);
        if (w->slice)
            multiply_slices(w, tiles.end - tiles.begin, weights, vectors, scratch);
        else
            multiply_points(w, scratch, tiles.end - tiles.begin, weights, vectors, products,
                            lookahead);
        transform_outputs(w, call, tiles, panel, scratch, vectors * packing->kernels->lanes);
    }
}

/* The first line of output, counted through the batch, that no tile before this one reaches. */
static size_t line_after(const winograd *w, size_t tile) {
    size_t line = cpu_divide_up(tile, w->tiles_across);
    return line / w->tiles_down * w->layer.down.output + line % w->tiles_down * w->side;
}

/* What is left in the queue when more is added is being needed already. */
static void look_ahead(const winograd *w, const ferry_call *call, size_t tile,
                       cpu_lookahead *lookahead) {
    size_t distance = cpu_max(w->tiles_across, w->block_tiles);
    cpu_range lines = {line_after(w, tile + distance),
                       line_after(w, tile + distance + w->block_tiles)};
    if (lines.begin < lines.end)
        cpu_layer_expect(&w->layer, call, lines, true,
                         cpu_lookahead_begin(lookahead, w->prefetch_rate));
}

static void compute_pieces(const void *state, const ferry_call *call, cpu_pieces *pieces,
                           size_t worker) {
    const winograd *w = state;
    float *scratch = (float *)ferry_call_scratch(call) + worker * w->scratch_floats;
    cpu_lookahead queue, *lookahead = cpu_lookahead_begin(&queue, w->prefetch_rate);
    size_t transformed = SIZE_MAX; /* the block in the scratch starts at this tile */
    for (size_t part; cpu_take_piece(pieces, &part);) {
        cpu_range tiles =
            cpu_piece(w->tiles, w->grid.down, w->cuts, w->block_tiles, part / w->grid.across);
        cpu_range channels =
            cpu_share(w->layer.channels, w->packing.width, part % w->grid.across, w->grid.across);
        for (size_t tile = tiles.begin; tile < tiles.end && !ferry_host_cancelled(call->host);
             tile += w->block_tiles) {
            cpu_range block = {tile, cpu_min(tile + w->block_tiles, tiles.end)};
            if (tile != transformed)
                transform_inputs(w, ferry_call_data(call, w->layer.input), block, scratch);
            transformed = tile;
            if (lookahead)
                look_ahead(w, call, tile, lookahead);
            multiply_block(w, call, block, channels, scratch, lookahead);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const winograd *w = state;
    return cpu_run_pieces(w, call, w->workers, w->grid.down * w->cuts * w->grid.across,
                          compute_pieces);
}

static void fill_panels(const void *user, const float *filter, cpu_range panels, float *packed) {
    const winograd *w = user;
    const cpu_packing *packing = &w->packing;
    size_t depth = 9 * packing->depth;
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        size_t column = panel * packing->width;
        size_t count = cpu_min(packing->width, packing->columns - column);
        size_t step = cpu_round_up(count, packing->kernels->lanes);
        size_t plane = packing->depth * step;
        float *to = packed + panel_start(w, column);
        for (size_t tap = 0; tap < 9; tap++)
            packing->kernels->pack(
                (cpu_matrix){filter + column * depth + tap * packing->depth, 1, depth},
                packing->depth, count, to + tap * (w->slice ? step : plane),
                w->slice ? 9 * step : step);
        if (!w->slice)
            w->transforms->filter(to, plane, to, plane, plane);
    }
}

/* In multiplications, what it takes to bring each of so many weights to a core. */
static double fetch_cost(const cpu_context *context, double weights) {
    return weights * sizeof(float) <= (double)context->cache_bytes / 4 ? 3 : 8;
}

static bool has_many_weights(const ferry_partition *partition) {
    enum { MANY_BYTES = 8 << 20 };
    size_t bytes = 0;
    for (int32_t i = 0; i < partition->constant_count && bytes < MANY_BYTES; i++)
        bytes += ferry_tensor_bytes(partition->tensors[partition->constants[i]]);
    return bytes >= MANY_BYTES;
}

/* In a large model, transformed weights that meet few tiles take about as long to fetch from main
 * memory as to make again. */
static void plan_slices(const cpu_lowering *lowering, winograd *w) {
    enum { WIDEST_PANEL = 32 };
    const size_t cache_floats = lowering->context->cache_bytes / sizeof(float);
    cpu_packing *packing = &w->packing;
    if (w->tiles > MOST_SLICED_TILES || cpu_packed_floats(packing) <= cache_floats / w->points ||
        !has_many_weights(lowering->partition))
        return;
    packing->width = cpu_min(packing->width, WIDEST_PANEL);
    w->slice = cpu_round_up(cache_floats / 4 / (w->points * packing->width) + 1, 16);
    w->slice = cpu_min(w->slice, packing->depth);
    w->slice_plane = cpu_whole_lines(w->slice * packing->width) | 16;
}

/* Fills in the plan for tiles of a side, and estimates its cost in multiplications. */
static double plan(const cpu_lowering *lowering, const cpu_layer *layer, size_t side, winograd *w) {
    /* For each channel of each point: transforming it, and the round trip through the cache. */
    const double transform_cost = 6, filter_cost = 12;
    const cpu_context *context = lowering->context;
    const cpu_winograd_kernels *kernels = context->kernels->f32.winograd;
    *w = (winograd){.layer = *layer,
                    .transforms = side == 2 ? &kernels->by_2 : &kernels->by_4,
                    .outliers = context->kernels->f32.outliers,
                    .packing = cpu_packing_for(context, layer->input_channels, layer->channels),
                    .side = side,
                    .points = (side + 2) * (side + 2),
                    .tiles_down = cpu_divide_up(layer->down.output, side),
                    .tiles_across = cpu_divide_up(layer->across.output, side)};
    w->tiles = layer->batch * w->tiles_down * w->tiles_across;
    plan_slices(lowering, w);
    size_t lanes = w->packing.kernels->lanes, tile_rows = cpu_tile_rows(&w->packing);
    w->tile_step = cpu_round_up(layer->input_channels, lanes);
    cpu_packing whole = w->packing;
    whole.depth *= w->points;
    w->grid = cpu_choose_grid(context, &whole, w->tiles, cpu_divide_up(w->tiles, 2),
                              w->points * w->tile_step / 2);
    /* Few weights can be read for every few tiles, whose points then stay in level 1. */
    double weights = (double)cpu_packed_floats(&whole), fetch = fetch_cost(context, weights);
    size_t tile_bytes = w->points * (w->tile_step + w->packing.width) * sizeof(float);
    size_t own = cpu_divide_up(w->tiles, cpu_max(w->grid.down, 1));
    size_t most = cpu_max(context->cache_bytes / 2 / tile_bytes, 24);
    most = w->slice ? MOST_SLICED_TILES : most;
    size_t blocks = cpu_max(1, (own + most / 2) / most);
    w->in_series = weights * sizeof(float) <= (double)context->cache_bytes / 4;
    w->block_tiles = w->in_series
                         ? tile_rows
                         : cpu_min(own, cpu_round_up(cpu_divide_up(own, blocks), tile_rows));
    /* An odd number of cache lines keeps the planes from falling into the same sets. */
    w->input_plane = cpu_whole_lines(w->block_tiles * w->tile_step) | 16;
    w->product_plane = cpu_whole_lines(w->block_tiles * w->packing.width) | 16;
    w->scratch_floats = w->points * (w->input_plane + w->product_plane + w->slice_plane) +
                        cpu_whole_lines(w->block_tiles * sizeof(cpu_tile_outliers) / sizeof(float));
    double channels = (double)(w->tile_step + cpu_round_up(layer->channels, lanes));
    bool constant = cpu_tensor(lowering, layer->filter)->data;
    return weights * ((double)w->tiles + fetch + (constant ? 0 : filter_cost)) +
           transform_cost * channels * (double)(w->points * w->tiles);
}

/* A share of one block is cut between panels, and one of many between blocks. */
static void cut_shares(const cpu_context *context, winograd *w, double cost) {
    w->workers = w->grid.down * w->grid.across;
    w->cuts = 1;
    size_t cuts = cpu_cuts_for(context, w->workers, cost);
    size_t shares = cpu_max(w->grid.down, 1), block = cpu_max(w->block_tiles, 1);
    if (cpu_divide_up(w->tiles, shares) <= block)
        w->grid.across *= cpu_min(cuts, cpu_panel_count(&w->packing) / cpu_max(w->grid.across, 1));
    else if (w->grid.across == 1)
        w->cuts = cpu_min(cuts, cpu_divide_up(w->tiles / shares, block));
}

static bool suits(const cpu_context *context, const cpu_layer *layer) {
    size_t multiple = context->kernels->f32.winograd->channel_multiple;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    return down->taps == 3 && across->taps == 3 && down->stride * down->dilation == 1 &&
           across->stride * across->dilation == 1 && layer->groups == 1 &&
           layer->input_channels % multiple == 0 && layer->channels % multiple == 0 &&
           (layer->addend < 0 || layer->addend_channels == layer->channels);
}

ferry_status cpu_lower_winograd(cpu_lowering *lowering, const cpu_layer *layer) {
    /* Larger tiles also take more memory and round worse, so they must win clearly. */
    const double margin = 0.85, same_memory_margin = 0.97;
    if (!suits(lowering->context, layer))
        return FERRY_OK;
    winograd best = {0}, tried;
    cpu_packing direct =
        cpu_packing_for(lowering->context, 9 * layer->input_channels, layer->channels);
    double weights = (double)cpu_packed_floats(&direct);
    /* Bfloat16 does not suit this method, whose sums cancel, so the two are rivals. */
    double least = cpu_direct_narrow_share(layer) * weights *
                   ((double)cpu_layer_pixels(layer) + fetch_cost(lowering->context, weights));
    for (size_t side = 2; side <= 4; side += 2) {
        double cost = plan(lowering, layer, side, &tried);
        if (cost < least * (best.slice ? same_memory_margin : margin))
            least = cost, best = tried;
    }
    if (!best.side)
        return FERRY_OK;
    winograd *w = cpu_allocate(lowering, sizeof *w);
    if (!w)
        return cpu_no_memory(lowering);
    *w = best;
    cut_shares(lowering->context, w, least);
    weights = (double)(w->points * cpu_packed_floats(&w->packing));
    if (w->grid.across == 1 && !w->slice)
        w->prefetch_rate = cpu_streaming_rate(lowering->context, cpu_layer_traffic(layer), weights,
                                              weights * (double)w->tiles);
    char tag[96];
    snprintf(tag, sizeof tag, "winograd %zu %zu %zu %zu", w->slice ? 0 : w->side,
             w->packing.kernels->lanes, w->packing.width, w->packing.depth);
    cpu_filter_form form = {tag, (w->slice ? 9 : w->points) * cpu_packed_floats(&w->packing),
                            cpu_panel_count(&w->packing), fill_panels, w};
    FERRY_TRY(cpu_layer_pack(lowering, &w->layer, &form));
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&w->layer}, 1,
        (ferry_step){.kernel = w->side == 2 ? "conv_winograd_2x2" : "conv_winograd_4x4",
                     .scratch_bytes = w->workers * w->scratch_floats * sizeof(float),
                     .reusable_reads = 1,
                     .state = w,
                     .run = run});
}
