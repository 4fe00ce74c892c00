/* 8-bit 3 x 3 convolutions with a stride of 1, in a quarter of the multiplications, though of
 * 16-bit values. The results are those of the plain sum. The filter is kept in 8 bits: a worker
 * transforms a block of tiles, and then the filter, a slice of a panel at a time. */
#include "cpu/quant/winograd.h"
#include "cpu/quant/layer.h"

#include <string.h>

typedef struct winograd {
    quant_layer layer;
    const quant_winograd_kernels *kernels;
    const int8_t *padding;        /* one pixel */
    size_t width, padded_columns; /* of a panel, and of them all */
    size_t slice, slices;         /* the room for the depth of one, and their number */
    size_t tiles_down, tiles_across, tiles, block_tiles;
    size_t tile_shares, column_shares;
    size_t tile_step, weight_step; /* in words */
    /* In a worker's scratch, after the inputs' points: [slice][tile][point][channel]. */
    size_t weights_at, products_at, sums_at, worker_bytes;
} winograd;

/* A tile's corner in the output, and how much of it lies inside. */
typedef struct place {
    size_t image, y, x, pixel, lines, pixels;
} place;

static place place_of(const winograd *w, size_t tile) {
    const size_t height = w->layer.down.output, width = w->layer.across.output;
    const size_t line = tile / w->tiles_across;
    place at = {line / w->tiles_down, line % w->tiles_down * 4, tile % w->tiles_across * 4};
    at.pixel = (at.image * height + at.y) * width + at.x;
    at.lines = cpu_min(4, height - at.y);
    at.pixels = cpu_min(4, width - at.x);
    return at;
}

static cpu_range depths_of(const winograd *w, size_t slice) {
    return cpu_share(w->layer.input_channels, 2, slice, w->slices);
}

static int16_t *inputs_in(const winograd *w, char *scratch, size_t slice, size_t tile) {
    return (int16_t *)scratch + (slice * w->block_tiles + tile) * w->tile_step;
}

static void transform_inputs(const winograd *w, const int8_t *input, cpu_range tiles,
                             char *scratch) {
    const cpu_axis *down = &w->layer.down, *across = &w->layer.across;
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        const place at = place_of(w, tile);
        const int8_t *pixels[QUANT_POINTS], **next = pixels;
        for (size_t i = 0, y = at.y - down->before; i < 6; i++, y++)
            for (size_t j = 0, x = at.x - across->before; j < 6; j++, x++)
                *next++ = y < down->input && x < across->input
                              ? input + ((at.image * down->input + y) * across->input + x) *
                                            w->layer.input_channels
                              : w->padding;
        for (size_t slice = 0; slice < w->slices; slice++) {
            const cpu_range depths = depths_of(w, slice);
            w->kernels->input(pixels, depths.begin, depths.end - depths.begin, w->layer.from.flip,
                              inputs_in(w, scratch, slice, tile - tiles.begin), w->slice);
        }
    }
}

static void multiply_slice(const winograd *w, const ferry_call *call, cpu_range tiles,
                           size_t column, size_t slice, char *scratch) {
    const quant_layer *layer = &w->layer;
    int8_t *packed = ferry_call_data(call, layer->packed),
           *output = ferry_call_data(call, layer->output);
    const quant_channels channels = quant_channels_at(packed, w->padded_columns);
    int16_t *weights = (int16_t *)(scratch + w->weights_at);
    int32_t *products = (int32_t *)(scratch + w->products_at);
    const size_t first = depths_of(w, slice).begin, depth = depths_of(w, slice).end - first;
    w->kernels->filter(packed + w->padded_columns * quant_channel_bytes(layer) +
                           9 * (column * layer->input_channels + first * w->width),
                       depth, weights, w->weight_step);
    quant_sink sink = {NULL, layer->channels, channels.scales + column,
                       quant_rounding_of(&layer->to)};
    quant_tile_sums sums = {.starts = slice ? NULL : channels.starts + column,
                            .sink = slice + 1 == w->slices ? &sink : NULL,
                            .width = layer->across.output,
                            .columns = cpu_min(w->width, layer->channels - column)};
    const size_t count = tiles.end - tiles.begin,
                 groups = cpu_divide_up(count, w->kernels->most_tiles);
    for (size_t i = 0; i < groups; i++) {
        const cpu_range group = cpu_share(count, 1, i, groups);
        w->kernels->multiply(inputs_in(w, scratch, slice, group.begin), group.end - group.begin,
                             w->tile_step, w->slice, weights, w->weight_step, depth, products);
        for (size_t tile = group.begin; tile < group.end; tile++) {
            const place at = place_of(w, tiles.begin + tile);
            sink.data = output + at.pixel * layer->channels + column;
            sums.products = products + (tile - group.begin) * QUANT_POINTS * w->width;
            sums.sums = (int32_t *)(scratch + w->sums_at) + tile * 16 * w->width;
            sums.lines = at.lines, sums.pixels = at.pixels;
            w->kernels->output(&sums);
        }
    }
}

/* Each row of tiles in the block has up to four runs of pixels. */
static void finish(const winograd *w, const ferry_call *call, cpu_range tiles, cpu_range columns) {
    const size_t width = w->layer.across.output;
    for (size_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
        const place at = place_of(w, tile);
        count = cpu_min(tiles.end - tile, w->tiles_across - at.x / 4);
        for (size_t line = 0; line < at.lines; line++)
            quant_layer_finish(&w->layer, call,
                               &(quant_patch){at.pixel + line * width,
                                              cpu_min(4 * count, width - at.x), 1, columns.begin,
                                              columns.end - columns.begin});
    }
}

static void compute_shares(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const ferry_call *call = ((const cpu_job *)user)->call;
    const winograd *w = ((const cpu_job *)user)->state;
    char *scratch = (char *)ferry_call_scratch(call) + begin * w->worker_bytes;
    for (size_t share = begin; share < end; share++) {
        const cpu_range own = cpu_share(w->tiles, 1, share / w->column_shares, w->tile_shares);
        const cpu_range columns =
            cpu_share(w->layer.channels, w->width, share % w->column_shares, w->column_shares);
        for (size_t tile = own.begin; tile < own.end; tile += w->block_tiles) {
            const cpu_range block = {tile, cpu_min(tile + w->block_tiles, own.end)};
            transform_inputs(w, ferry_call_data(call, w->layer.input), block, scratch);
            for (size_t column = columns.begin; column < columns.end; column += w->width) {
                if (ferry_host_cancelled(call->host))
                    return;
                for (size_t slice = 0; slice < w->slices; slice++)
                    multiply_slice(w, call, block, column, slice, scratch);
            }
            finish(w, call, block, columns);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const winograd *w = state;
    return cpu_run_parts(w, call, w->tile_shares * w->column_shares, compute_shares);
}

/* The channels' entries, and then [panel][pair][tap][column][2]. */
static void fill(const void *user, const quant_weights *weights, const void *bias, void *packed) {
    const winograd *w = user;
    const size_t depth = w->layer.input_channels, width = w->width;
    const size_t entry_bytes = w->padded_columns * quant_channel_bytes(&w->layer);
    const quant_channels channels = quant_channels_at(packed, w->padded_columns);
    int8_t *panels =
        (int8_t *)memset(packed, 0, entry_bytes + 9 * depth * w->padded_columns) + entry_bytes;
    for (size_t column = 0; column < w->layer.channels; column++) {
        const int8_t *from = weights->data + column * 9 * depth;
        int8_t *to = panels + 9 * depth * (column - column % width) + 2 * (column % width);
        for (size_t tap = 0; tap < 9; tap++)
            for (size_t k = 0; k < depth; k += 2)
                memcpy(to + (9 * k + 2 * tap) * width, from + tap * depth + k, 2);
        int32_t sum = 0;
        for (size_t i = 0; i < 9 * depth; i++)
            sum += from[i];
        quant_channel_fill(&w->layer, &channels, column, column, bias, sum, 0);
    }
}

static bool suits(const quant_layer *layer, size_t lanes) {
    enum { DEEPEST = 1 << 16 };
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const quant_weights *weights = &layer->weights;
    return layer->op->type == FERRY_OP_CONV_2D && quant_layer_is_direct(layer) && !weights->zero &&
           !weights->flip && !weights->nibbles && down->taps == 3 && across->taps == 3 &&
           down->stride * down->dilation * across->stride * across->dilation == 1 &&
           layer->groups == 1 && layer->input_channels % 2 == 0 &&
           layer->input_channels >= 2 * lanes && layer->input_channels <= DEEPEST;
}

/* Returns its cost as a share of the plain product's. */
static double plan(const cpu_lowering *lowering, const quant_gemm_kernels *plain, winograd *w) {
    /* In multiplications of vectors: making one of the filter's points, and a vector of a tile. */
    const double filter_cost = 6, tile_cost = 200;
    enum { FEWEST_TILES = 32 };
    const quant_layer *layer = &w->layer;
    const size_t depth = layer->input_channels, lanes = plain->lanes;
    w->width = QUANT_WINOGRAD_VECTORS * lanes;
    w->padded_columns = cpu_round_up(layer->channels, w->width);
    w->slices = cpu_divide_up(depth, QUANT_DEEPEST_SLICE);
    w->slice = cpu_round_up(cpu_divide_up(depth, w->slices), 2 * lanes);
    w->tiles_down = cpu_divide_up(layer->down.output, 4);
    w->tiles_across = cpu_divide_up(layer->across.output, 4);
    w->tiles = layer->batch * w->tiles_down * w->tiles_across;
    /* An odd number of cache lines keeps the rows from falling into the same sets. */
    w->tile_step = QUANT_POINTS * w->slice | 32;
    w->weight_step = w->slice * w->width | 32;

    const double vectors = (double)w->padded_columns / (double)lanes;
    const double points = vectors * (double)depth / 2 * QUANT_POINTS;
    const size_t workers = quant_workers(lowering, 2 * points * (double)w->tiles);
    const size_t panels = w->padded_columns / w->width;
    const bool by_tiles = w->tiles >= FEWEST_TILES * workers || panels < workers;
    w->tile_shares = by_tiles ? cpu_min(workers, w->tiles) : 1;
    w->column_shares = by_tiles ? 1 : workers;
    const size_t own = cpu_divide_up(w->tiles, w->tile_shares);
    const size_t most = lowering->context->cache_bytes / 2 / (w->slices * w->tile_step * 2);
    const size_t blocks = cpu_divide_up(own, cpu_max(most, FEWEST_TILES));
    w->block_tiles = cpu_max(cpu_divide_up(own, blocks), 4);

    const double transforms =
        (double)(w->column_shares * depth) / (double)(2 * lanes) + vectors * (double)w->slices;
    const double cost =
        (double)(blocks * w->tile_shares) * (points * ((double)w->block_tiles + filter_cost) +
                                             transforms * tile_cost * (double)w->block_tiles);
    const double pixels = (double)(layer->batch * layer->down.output * layer->across.output);
    return cost / (pixels * (double)(9 * depth) / (double)plain->depth *
                   (double)cpu_divide_up(layer->channels, lanes));
}

ferry_status quant_lower_winograd(cpu_lowering *lowering, const quant_layer *layer) {
    const double margin = 0.9;
    const quant_gemm_kernels *plain = lowering->context->kernels->int8.gemm;
    winograd made = {.layer = *layer, .kernels = plain->winograd};
    if (!made.kernels || !suits(layer, plain->lanes) || plan(lowering, plain, &made) > margin)
        return FERRY_OK;
    winograd *w = cpu_allocate(lowering, sizeof *w);
    int8_t *padding = cpu_allocate(lowering, layer->input_channels);
    if (!w || !padding)
        return cpu_no_memory(lowering);
    *w = made;
    w->padding = memset(padding, layer->from.zero ^ layer->from.flip, layer->input_channels);
    w->weights_at = w->slices * w->block_tiles * w->tile_step * sizeof(int16_t);
    w->products_at = w->weights_at + QUANT_POINTS * w->weight_step * sizeof(int16_t);
    w->sums_at =
        w->products_at + w->kernels->most_tiles * QUANT_POINTS * w->width * sizeof(int32_t);
    w->worker_bytes = w->sums_at + w->block_tiles * 16 * w->width * sizeof(int32_t);
    quant_packing packing = {
        "quant_winograd", 0,
        w->padded_columns * (quant_channel_bytes(layer) + 9 * layer->input_channels), fill, w};
    FERRY_TRY(quant_layer_pack(lowering, &w->layer, &packing));
    return quant_layer_add_step(
        lowering, &w->layer,
        (ferry_step){.kernel = "int8_winograd",
                     .scratch_bytes = w->tile_shares * w->column_shares * w->worker_bytes,
                     .state = w,
                     .run = run});
}
