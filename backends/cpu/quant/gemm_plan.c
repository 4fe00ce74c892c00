/* Cuts a layer into products, tiles and workers' shares, and packs its filter. */
#include "cpu/conv/matmul.h"
#include "cpu/quant/gemm.h"

#include <string.h>

static cpu_axis untransposed(const cpu_axis *axis) {
    size_t taps = cpu_divide_up(axis->taps, axis->stride);
    return (cpu_axis){axis->input, (axis->output + axis->before - 1) / axis->stride + 1, taps, 1, 1,
                      taps - 1};
}

static bool is_pointwise(const cpu_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->input == axis->output;
}

static void choose_axes(quant_gemm_layer *g) {
    quant_layer *layer = &g->layer;
    if (layer->op->type == FERRY_OP_CONV_2D && layer->kind == QUANT_BYTES && layer->groups == 1 &&
        quant_layer_is_one_window(layer)) {
        layer->input_channels *= layer->down.taps * layer->across.taps;
        layer->down = layer->across = (cpu_axis){1, 1, 1, 1, 1, 0};
    }
    g->transposed = layer->op->type == FERRY_OP_TRANSPOSE_CONV;
    g->images = layer->batch;
    g->down = g->transposed ? untransposed(&layer->down) : layer->down;
    g->across = g->transposed ? untransposed(&layer->across) : layer->across;
    if (!g->transposed && g->matrices == 1 && is_pointwise(&g->down) && is_pointwise(&g->across)) {
        size_t pixels = g->images * g->down.output * g->across.output;
        g->images = g->down.input = g->down.output = 1;
        g->across.input = g->across.output = pixels;
    }
}

/* A tile is several whole lines, or a piece of one. False if it is too large. */
static bool choose_tile(quant_gemm_layer *g) {
    enum { STAGED_BYTES = 16 * 1024, FEWEST_ROWS = 48, MOST_ROWS = 384, ROW_MULTIPLE = 24 };
    size_t pixel_bytes = g->layer.input_channels * g->kernels.value_bytes;
    size_t rows = STAGED_BYTES / pixel_bytes / g->across.stride / g->down.stride;
    rows = cpu_max(FEWEST_ROWS, cpu_min(rows / ROW_MULTIPLE * ROW_MULTIPLE, MOST_ROWS));
    size_t width = g->across.output;
    g->tile_pixels = width <= rows + rows / 2 ? width : rows;
    g->tile_lines = cpu_min(cpu_divide_up(rows, width), g->down.output);
    if (g->down.output <= g->tile_lines + g->tile_lines / 2 && g->tile_pixels == width)
        g->tile_lines = g->down.output;
    double line_bytes = (double)cpu_axis_span(&g->across, g->tile_pixels) * (double)pixel_bytes;
    if (line_bytes * (double)cpu_axis_span(&g->down, g->tile_lines) >
        quant_staging_limit(&g->layer))
        return false;
    g->staged_line_bytes = (size_t)line_bytes;
    return true;
}

static bool choose_shares(const cpu_lowering *lowering, quant_gemm_layer *g) {
    enum { FEWEST_PIXELS = 20, ROUNDING_COST = 6 };
    size_t lines = g->images * g->down.output, pixels = lines * g->across.output, steps = 0;
    size_t panels = g->padded_columns / g->kernels.lanes;
    for (size_t i = 0; i < g->part_count; i++)
        steps += g->parts[i].steps + ROUNDING_COST;
    /* With few rows, the time goes into fetching the weights. */
    size_t workers = quant_workers(lowering, (double)(pixels + 2) * (double)(panels * steps) * 2);
    size_t width = g->across.output, unit = g->tile_lines > 1 ? width : 1;
    size_t by_pixels = cpu_max(1, cpu_min(workers, pixels / cpu_max(FEWEST_PIXELS, unit)));
    if (by_pixels < workers && panels >= 2 * workers)
        by_pixels = 1;
    size_t by_columns = cpu_min(workers / by_pixels, panels);
    g->share_count = by_pixels * by_columns;
    g->shares = cpu_allocate(lowering, g->share_count * sizeof *g->shares);
    for (size_t i = 0; g->shares && i < g->share_count; i++) {
        cpu_range range = cpu_share(pixels, unit, i / by_columns, by_pixels);
        size_t line = range.begin / width;
        g->shares[i] = (quant_share){
            range, cpu_share(g->columns, g->kernels.lanes, i % by_columns, by_columns),
            line / g->down.output, line % g->down.output, range.begin % width};
    }
    return g->shares;
}

static quant_matrix matrix_of_product(const quant_layer *layer) {
    bool by_rows = layer->op->type == FERRY_OP_BATCH_MATMUL && !layer->op->params.adjoint_y;
    return (quant_matrix){.columns = layer->channels,
                          .column_stride = by_rows ? 1 : layer->input_channels,
                          .runs_down = 1,
                          .runs_across = 1,
                          .run_length = layer->input_channels,
                          .value_stride = by_rows ? (ptrdiff_t)layer->channels : 1};
}

/* Taps that lie side by side in the input are one run. */
static quant_matrix matrix_of_group(const quant_gemm_layer *g, size_t group) {
    const quant_layer *layer = &g->layer;
    size_t depth = layer->input_channels / layer->groups, line = g->across.taps * depth;
    bool joined = layer->groups == 1 && g->across.dilation == 1;
    bool depthwise = layer->op->type == FERRY_OP_DEPTHWISE_CONV_2D;
    size_t spread = depthwise ? layer->channels : 1;
    return (quant_matrix){.first = group * g->columns * g->down.taps * line,
                          .columns = g->columns,
                          .column_stride = depthwise ? 1 : g->down.taps * line,
                          .runs_down = g->down.taps,
                          .runs_across = joined ? 1 : g->across.taps,
                          .run_length = joined ? line : depth,
                          .down_stride = (ptrdiff_t)(line * spread),
                          .across_stride = (ptrdiff_t)(depth * spread),
                          .value_stride = (ptrdiff_t)spread};
}

/* A phase uses every stride-th tap, and meets them in reverse as it moves along the input. */
static quant_matrix matrix_of_phase(const quant_layer *layer, const quant_part *part) {
    const cpu_axis *down = &layer->down, *across = &layer->across;
    size_t depth = layer->input_channels, line = across->taps * depth;
    size_t rows = (down->taps + down->stride - 1 - part->down_phase) / down->stride;
    size_t columns = (across->taps + across->stride - 1 - part->across_phase) / across->stride;
    return (quant_matrix){.first = (part->down_phase + (rows - 1) * down->stride) * line +
                                   (part->across_phase + (columns - 1) * across->stride) * depth,
                          .columns = layer->channels,
                          .column_stride = down->taps * line,
                          .runs_down = rows,
                          .runs_across = columns,
                          .run_length = depth,
                          .down_stride = -(ptrdiff_t)(down->stride * line),
                          .across_stride = -(ptrdiff_t)(across->stride * depth),
                          .value_stride = 1};
}

static void list_steps(const quant_gemm_layer *g, const quant_part *part, size_t first_input) {
    const quant_matrix *m = &part->matrix;
    size_t top = g->down.taps - m->runs_down;
    size_t left = g->transposed ? g->across.taps - m->runs_across : 0;
    uint32_t *offset = part->step_offsets;
    for (size_t down = top; down < top + m->runs_down; down++) {
        for (size_t across = left; across < left + m->runs_across; across++) {
            size_t first = across * g->across.dilation * g->layer.input_channels + first_input;
            for (size_t at = first; at < first + m->run_length; at += g->kernels.depth)
                *offset++ = (uint32_t)(down * g->down.dilation * g->staged_line_bytes +
                                       at * g->kernels.value_bytes);
        }
    }
}

static bool make_parts(const cpu_lowering *lowering, quant_gemm_layer *g) {
    const quant_layer *layer = &g->layer;
    ferry_operator_type type = layer->op->type;
    g->parts = cpu_allocate(lowering, g->part_count * sizeof *g->parts);
    for (size_t i = 0; g->parts && i < g->part_count; i++) {
        quant_part *part = &g->parts[i];
        size_t group = g->transposed ? 0 : i;
        if (g->transposed) {
            part->down_phase = i / layer->across.stride;
            part->across_phase = i % layer->across.stride;
            part->matrix = matrix_of_phase(layer, part);
        } else if (type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL) {
            part->matrix = matrix_of_product(layer);
        } else {
            part->matrix = matrix_of_group(g, group);
        }
        part->channel = group * g->columns;
        part->steps = quant_matrix_steps(&g->kernels, &part->matrix);
        part->step_offsets = cpu_allocate(lowering, part->steps * sizeof(uint32_t));
        if (!part->step_offsets)
            return false;
        list_steps(g, part, group * (layer->input_channels / layer->groups));
        size_t panels = g->padded_columns / g->kernels.lanes + (layer->weights.zero != 0);
        part->packed_offset = g->matrix_bytes;
        g->matrix_bytes += cpu_round_up(g->padded_columns * quant_channel_bytes(layer) +
                                            panels * quant_panel_bytes(&g->kernels, part->steps),
                                        64);
    }
    return g->parts;
}

static bool list_rows(const cpu_lowering *lowering, quant_gemm_layer *g) {
    size_t pixel_step = g->across.stride * g->layer.input_channels * g->kernels.value_bytes;
    uint32_t *offset = g->row_offsets =
        cpu_allocate(lowering, g->tile_lines * g->tile_pixels * sizeof(uint32_t));
    for (size_t line = 0; offset && line < g->tile_lines; line++)
        for (size_t pixel = 0; pixel < g->tile_pixels; pixel++)
            *offset++ =
                (uint32_t)(line * g->down.stride * g->staged_line_bytes + pixel * pixel_step);
    return offset;
}

static bool list_sources(const cpu_lowering *lowering, quant_gemm_layer *g) {
    cpu_batches batches = cpu_batches_of(lowering, g->layer.op);
    g->sources = cpu_allocate(lowering, g->images * sizeof *g->sources);
    for (size_t image = 0; g->sources && image < g->images; image++)
        for (int i = 0; i < 2; i++)
            g->sources[image][i] = (uint32_t)cpu_batches_find(&batches, i, image);
    return g->sources;
}

/* Each panel is packed at its place, overhanging the next one's, and is then folded in half. */
static void pack_nibbles(const quant_gemm_layer *g, const quant_matrix *matrix,
                         const quant_weights *weights, int8_t *panel, int32_t *sums) {
    const size_t half = g->half_panel_bytes, lanes = g->kernels.lanes;
    const size_t bytes = quant_panel_bytes(&g->kernels, g->parts->steps);
    for (size_t column = 0; column < matrix->columns; column += lanes, panel += half) {
        quant_matrix one = *matrix;
        one.first += column * one.column_stride;
        one.columns = cpu_min(lanes, matrix->columns - column);
        quant_matrix_pack(&g->kernels, &one, weights, panel, sums + column);
        memset(panel + bytes, 0, 2 * half - bytes);
        for (size_t at = 0; at < half; at += QUANT_NIBBLE_GROUP) {
            const int8_t *low = panel + 2 * at, *high = low + QUANT_NIBBLE_GROUP;
            int8_t folded[QUANT_NIBBLE_GROUP];
            for (size_t i = 0; i < QUANT_NIBBLE_GROUP; i++)
                folded[i] = (int8_t)((low[i] + 8) | (high[i] + 8) << 4);
            memcpy(panel + at, folded, sizeof folded);
        }
    }
}

/* Weights with a zero point get one more panel, whose products are taken away from the others. */
static void fill_part(const quant_gemm_layer *g, const quant_part *part, const quant_matrix *matrix,
                      const quant_weights *weights, const void *bias, int8_t *packed) {
    const quant_layer *layer = &g->layer;
    quant_channels channels = quant_channels_at(packed, g->padded_columns);
    size_t entry_bytes = g->padded_columns * quant_channel_bytes(layer);
    int8_t *panels = (int8_t *)memset(packed, 0, entry_bytes) + entry_bytes;
    if (g->half_panel_bytes)
        pack_nibbles(g, matrix, weights, panels, channels.starts);
    else
        quant_matrix_pack(&g->kernels, matrix, weights, panels, channels.starts);
    if (g->unzipped)
        g->kernels.unzip_bundles(panels, matrix->bundled_columns * part->steps * g->kernels.depth);
    int64_t depth = (int64_t)(matrix->runs_down * matrix->runs_across * matrix->run_length);
    for (size_t i = 0; i < g->columns; i++)
        quant_channel_fill(layer, &channels, i, part->channel + i, bias,
                           (int32_t)(channels.starts[i] - depth * weights->zero),
                           g->kernels.offset);
    if (weights->zero)
        quant_matrix_pack_constant(&g->kernels, matrix, (int8_t)weights->zero,
                                   panels + g->padded_columns * part->steps * g->kernels.depth);
}

static void fill(const void *user, const quant_weights *weights, const void *bias, void *packed) {
    const quant_gemm_layer *g = user;
    for (size_t i = 0; i < g->matrices; i++) {
        for (const quant_part *part = g->parts; part < g->parts + g->part_count; part++) {
            quant_matrix matrix = part->matrix;
            matrix.first += i * g->layer.channels * g->layer.input_channels;
            fill_part(g, part, &matrix, weights, bias,
                      (int8_t *)packed + i * g->matrix_bytes + part->packed_offset);
        }
    }
}

static bool is_one_row(const quant_gemm_layer *g) {
    return g->images * g->down.input * g->across.input == 1 && is_pointwise(&g->down) &&
           is_pointwise(&g->across) && !g->transposed && g->part_count == 1 &&
           g->share_count == 1 && quant_layer_is_direct(&g->layer) && !g->layer.weights.zero &&
           !g->half_panel_bytes;
}

/* A zero point at the bottom of the range is the mark of a ReLU, which leaves many zeros. */
static void plan_bundles(quant_gemm_layer *g) {
    enum { FEWEST_VALUES = 32, MOST_VALUES = 1 << 20 };
    size_t bundle = QUANT_BUNDLE_PANELS * g->kernels.lanes, values = g->layer.input_channels;
    g->parts->matrix.bundled_columns = g->columns / bundle * bundle;
    g->unzipped = g->kernels.unzip_bundles && g->layer.from.zero + g->kernels.offset == 0 &&
                  g->columns >= bundle && values >= FEWEST_VALUES && values <= MOST_VALUES;
    if (g->unzipped)
        g->worker_bytes += 5 * values + QUANT_SLACK;
}

/* Bytes are faster as long as they all stay in the cache, where they cost little memory too. */
static bool has_many_int4_weights(const ferry_partition *partition) {
    enum { MOST_WIDENED_WEIGHTS = 1 << 23 };
    uint64_t count = 0;
    for (int32_t i = 0; i < partition->node_count && count <= MOST_WIDENED_WEIGHTS; i++) {
        const ferry_node *node = partition->nodes[i];
        int32_t id = node->kind == FERRY_NODE_FORWARD ? ferry_operator_input(node->op, 1) : -1;
        if (id >= 0 && partition->tensors[id]->type == FERRY_INT4)
            count += ferry_tensor_elements(partition->tensors[id]);
    }
    return count > MOST_WIDENED_WEIGHTS;
}

static void plan_nibbles(const cpu_lowering *lowering, quant_gemm_layer *g) {
    enum { FEWEST_WEIGHTS = 1 << 16 };
    const quant_layer *layer = &g->layer;
    if (!layer->weights.nibbles || layer->weights.zero || g->part_count * g->matrices > 1 ||
        ferry_tensor_elements(layer->filter_tensor) < FEWEST_WEIGHTS ||
        !has_many_int4_weights(lowering->partition))
        return;
    const size_t lanes = g->kernels.lanes;
    g->half_panel_bytes =
        cpu_round_up(quant_panel_bytes(&g->kernels, g->parts->steps) / 2, QUANT_NIBBLE_GROUP);
    g->matrix_bytes = g->padded_columns * quant_channel_bytes(layer) +
                      (g->padded_columns / lanes + 1) * g->half_panel_bytes;
    g->block_bytes +=
        cpu_min(g->padded_columns, QUANT_BLOCK_COLUMNS) / lanes * 2 * g->half_panel_bytes;
}

static size_t variant_of(const quant_gemm_layer *g) {
    size_t strides = g->transposed ? g->layer.down.stride << 12 | g->layer.across.stride : 0;
    return (g->transposed ? strides : g->part_count) << 5 |
           (size_t)(g->half_panel_bytes != 0) << 4 | (size_t)(g->down.taps == 1) << 3 |
           (size_t)is_one_row(g) << 2 | (size_t)(g->across.dilation == 1) << 1 |
           g->layer.op->params.adjoint_y;
}

static void measure(const cpu_lowering *lowering, quant_gemm_layer *g) {
    const quant_layer *layer = &g->layer;
    g->kernels = quant_gemm_kernels_for(lowering->context, layer->kind);
    g->columns = layer->channels / layer->groups;
    g->padded_columns = cpu_round_up(g->columns, g->kernels.lanes);
    g->matrices = 1;
    if (layer->op->type == FERRY_OP_BATCH_MATMUL)
        g->matrices =
            ferry_tensor_elements(layer->filter_tensor) / layer->channels / layer->input_channels;
    choose_axes(g);
    g->part_count = g->transposed ? layer->down.stride * layer->across.stride : layer->groups;
}

static ferry_status pack(cpu_lowering *lowering, quant_gemm_layer *g) {
    quant_packing packing = {"quant_gemm", variant_of(g), g->matrices * g->matrix_bytes, fill, g};
    return quant_layer_pack(lowering, &g->layer, &packing);
}

ferry_status quant_pack_for_rows(cpu_lowering *lowering, quant_gemm_layer *g) {
    measure(lowering, g);
    if (!make_parts(lowering, g))
        return cpu_no_memory(lowering);
    plan_nibbles(lowering, g);
    return pack(lowering, g);
}

ferry_status quant_lower_gemm(cpu_lowering *lowering, const quant_layer *layer) {
    enum { MOST_PHASES = 1024 };
    quant_gemm_layer *g = cpu_allocate(lowering, sizeof *g);
    if (!g)
        return cpu_no_memory(lowering);
    g->layer = *layer;
    measure(lowering, g);
    if ((g->transposed && g->part_count > MOST_PHASES) || !cpu_tabulates(g->images) ||
        !cpu_tabulates(layer->input_channels) || !choose_tile(g))
        return FERRY_OK;
    if (!make_parts(lowering, g) || !list_rows(lowering, g) || !choose_shares(lowering, g) ||
        (g->matrices > 1 && !list_sources(lowering, g)))
        return cpu_no_memory(lowering);
    g->block_bytes = QUANT_SUM_BYTES;
    plan_nibbles(lowering, g);
    g->worker_bytes =
        g->block_bytes + QUANT_SLACK +
        cpu_round_up(cpu_axis_span(&g->down, g->tile_lines) * g->staged_line_bytes, 64);
    FERRY_TRY(quant_layer_prepare(lowering, &g->layer, 1));
    if (is_one_row(g) && g->kernels.multiply_bundles)
        plan_bundles(g);
    FERRY_TRY(pack(lowering, g));
    static const char *const names[] = {"int8_gemm", "int16_gemm", "dynamic_range_gemm"};
    return quant_layer_add_step(
        lowering, &g->layer,
        (ferry_step){.kernel = names[layer->kind],
                     .scratch_bytes = g->share_count * g->worker_bytes,
                     .state = g,
                     .run = is_one_row(g) ? quant_gemm_run_row : quant_gemm_run});
}
