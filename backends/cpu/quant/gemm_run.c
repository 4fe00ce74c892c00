#include "cpu/quant/gemm.h"

#include <string.h>

typedef struct tile {
    const quant_gemm_layer *g;
    const ferry_call *call;
    size_t image, source, line, lines, pixel, pixels;
    cpu_range columns;
    int8_t *packed, *staged;
    int32_t *sums;
} tile;

/* 255 steps of two 23-bit products fit in int32. */
static void sum_words(const quant_gemm_layer *g, quant_gemm gemm, double *totals) {
    enum { SAFE_STEPS = 255 };
    size_t count = gemm.rows * gemm.sink.stride;
    memset(totals, 0, count * sizeof *totals);
    for (size_t left = gemm.steps; left; left -= gemm.steps) {
        gemm.steps = cpu_min(left, SAFE_STEPS);
        g->kernels.multiply(&gemm);
        g->layer.values->add_to_totals(totals, gemm.sink.data, count);
        gemm.step_offsets += gemm.steps;
        gemm.weights += quant_panel_bytes(&g->kernels, gemm.steps);
    }
}

/* Points the product at its weights as bytes, which lie after the sums. */
static void expand_panels(const tile *t, const uint8_t *nibbles, quant_gemm *gemm) {
    const quant_gemm_layer *g = t->g;
    const size_t half =
        cpu_round_up(quant_panel_bytes(&g->kernels, gemm->steps) / 2, QUANT_NIBBLE_GROUP);
    int8_t *bytes = (int8_t *)t->sums + QUANT_SUM_BYTES;
    for (size_t i = 0; i * g->kernels.lanes < gemm->columns; i++)
        g->layer.values->expand_nibbles(bytes + 2 * i * half, nibbles + i * g->half_panel_bytes,
                                        half);
    gemm->weights = bytes;
    gemm->panel_bytes = 2 * half;
}

/* A single row's sums can be taken up again, so its weights never leave the first-level cache. */
static void multiply_nibbles_by_row(const tile *t, const uint8_t *nibbles, quant_gemm gemm) {
    enum { PIECE_STEPS = 64 };
    for (size_t left = gemm.steps; left; left -= gemm.steps) {
        gemm.steps = cpu_min(left, PIECE_STEPS);
        expand_panels(t, nibbles, &gemm);
        t->g->kernels.multiply(&gemm);
        nibbles += quant_panel_bytes(&t->g->kernels, gemm.steps) / 2;
        gemm.step_offsets += gemm.steps;
        gemm.starts = gemm.sink.data;
    }
}

static void sum_block(const tile *t, const int8_t *panels, size_t column, quant_gemm *gemm,
                      double *totals) {
    const quant_gemm_layer *g = t->g;
    const uint8_t *nibbles =
        (const uint8_t *)panels +
        (g->half_panel_bytes ? column / g->kernels.lanes * g->half_panel_bytes : 0);
    if (!g->half_panel_bytes) {
        gemm->weights = panels + column * gemm->steps * g->kernels.depth;
    } else if (gemm->rows == 1 && g->layer.kind != QUANT_WORDS) {
        multiply_nibbles_by_row(t, nibbles, *gemm);
        return;
    } else {
        expand_panels(t, nibbles, gemm);
    }
    if (g->layer.kind == QUANT_WORDS)
        sum_words(g, *gemm, totals);
    else
        g->kernels.multiply(gemm);
}

/* Computes a patch of at most QUANT_BLOCK_ROWS pixels, by way of its sums. */
static void multiply_block(const tile *t, const quant_part *part, quant_gemm *gemm,
                           quant_patch patch) {
    const quant_gemm_layer *g = t->g;
    const quant_layer *layer = &g->layer;
    const int8_t *panels =
        t->packed + part->packed_offset + g->padded_columns * quant_channel_bytes(layer);
    size_t column_bytes = part->steps * g->kernels.depth;
    double *totals = (double *)(t->sums + (size_t)QUANT_BLOCK_ROWS * QUANT_BLOCK_COLUMNS);
    quant_sums sums = {.sums = t->sums,
                       .totals = totals,
                       .channels =
                           quant_channels_at(t->packed + part->packed_offset, g->padded_columns),
                       .offset = g->kernels.offset};
    if (layer->weights.zero) {
        gemm->weights = panels + g->padded_columns * column_bytes;
        gemm->starts = quant_zeros;
        gemm->columns = g->kernels.lanes;
        gemm->sink = (quant_sink){totals, g->kernels.lanes};
        g->kernels.multiply(gemm);
    }
    for (sums.index = t->columns.begin; sums.index < t->columns.end; sums.index += gemm->columns) {
        gemm->columns = patch.channels = cpu_min(t->columns.end - sums.index, QUANT_BLOCK_COLUMNS);
        gemm->starts = sums.channels.starts + sums.index;
        sums.stride = cpu_round_up(gemm->columns, g->kernels.lanes);
        gemm->sink = (quant_sink){t->sums, sums.stride};
        sum_block(t, panels, sums.index, gemm, totals);
        if (layer->weights.zero)
            layer->values->lower_rows(t->sums, gemm->rows, sums.stride, (const int32_t *)totals);
        patch.channel = part->channel + sums.index;
        quant_layer_store(layer, t->call, &patch, &sums);
    }
}

/* Computes the patch's pixels from the tile's rows, from `row` on. */
static void multiply_rows(const tile *t, const quant_part *part, size_t row, quant_patch patch) {
    const quant_gemm_layer *g = t->g;
    const quant_layer *layer = &g->layer;
    int8_t *packed = t->packed + part->packed_offset;
    size_t column = t->columns.begin;
    patch.channel = part->channel + column;
    patch.channels = t->columns.end - column;
    quant_gemm gemm = {.staged = t->staged,
                       .row_offsets = g->row_offsets + row,
                       .step_offsets = part->step_offsets,
                       .weights = packed + g->padded_columns * quant_channel_bytes(layer),
                       .rows = patch.pixels,
                       .steps = part->steps,
                       .columns = patch.channels,
                       .panel_bytes = quant_panel_bytes(&g->kernels, part->steps)};
    if (quant_layer_is_direct(layer) && !layer->weights.zero && !g->half_panel_bytes) {
        quant_channels channels = quant_channels_at(packed, g->padded_columns);
        int8_t *output = ferry_call_data(t->call, layer->output);
        gemm.weights += column * part->steps * g->kernels.depth;
        gemm.starts = channels.starts + column;
        gemm.sink = (quant_sink){output + patch.pixel * layer->channels + patch.channel,
                                 patch.pixel_step * layer->channels, channels.scales + column,
                                 quant_rounding_of(&layer->to)};
        g->kernels.multiply(&gemm);
    } else {
        quant_patch block = patch;
        for (size_t done = 0; done < patch.pixels; done += block.pixels) {
            gemm.rows = block.pixels = cpu_min(patch.pixels - done, QUANT_BLOCK_ROWS);
            gemm.row_offsets = g->row_offsets + row + done;
            block.pixel = patch.pixel + done * patch.pixel_step;
            block.grid_shift = (t->source - t->image) * (g->sources ? g->across.input : 0);
            multiply_block(t, part, &gemm, block);
        }
    }
    quant_layer_finish(layer, t->call, &patch);
}

/* The places among [begin, end) whose output in a phase is not cropped away. */
static cpu_range uncropped(const cpu_axis *axis, size_t phase, size_t begin, size_t end) {
    size_t first = (axis->before + axis->stride - 1 - phase) / axis->stride;
    size_t last = (axis->before + axis->output + axis->stride - 1 - phase) / axis->stride;
    return (cpu_range){cpu_max(begin, first), cpu_min(end, last)};
}

static void multiply_phase(const tile *t, const quant_part *part) {
    const cpu_axis *down = &t->g->layer.down, *across = &t->g->layer.across;
    cpu_range lines = uncropped(down, part->down_phase, t->line, t->line + t->lines);
    cpu_range pixels = uncropped(across, part->across_phase, t->pixel, t->pixel + t->pixels);
    for (size_t line = lines.begin; line < lines.end && pixels.begin < pixels.end; line++) {
        size_t y = line * down->stride + part->down_phase - down->before;
        size_t x = pixels.begin * across->stride + part->across_phase - across->before;
        multiply_rows(t, part, (line - t->line) * t->g->tile_pixels + pixels.begin - t->pixel,
                      (quant_patch){(t->image * down->output + y) * across->output + x,
                                    pixels.end - pixels.begin, across->stride});
    }
}

static void compute_pixels(tile *t, cpu_range range) {
    const quant_gemm_layer *g = t->g;
    size_t width = g->across.output, height = g->down.output;
    for (size_t at = range.begin; at < range.end && !ferry_host_cancelled(t->call->host);
         at += t->lines * t->pixels) {
        t->pixels = cpu_min(cpu_min(g->tile_pixels, width - t->pixel), range.end - at);
        t->lines = cpu_min(g->tile_lines, height - t->line);
        if (t->lines * t->pixels > range.end - at)
            t->lines = (range.end - at) / t->pixels;
        t->source = g->sources ? g->sources[t->image][0] : t->image;
        t->packed = (int8_t *)ferry_call_data(t->call, g->layer.packed) +
                    (g->sources ? g->sources[t->image][1] * g->matrix_bytes : 0);
        quant_tile input = {&g->down, &g->across, t->source, t->line,
                            t->lines, t->pixel,   t->pixels};
        quant_stage(&g->layer, t->call, &g->kernels, &input, t->staged, g->staged_line_bytes);
        for (const quant_part *part = g->parts; part < g->parts + g->part_count; part++) {
            if (g->transposed)
                multiply_phase(t, part);
            else
                multiply_rows(t, part, 0, (quant_patch){at, t->lines * t->pixels, 1});
        }
        t->pixel = t->pixel + t->pixels == width ? 0 : t->pixel + t->pixels;
        t->line += t->pixel ? 0 : t->lines;
        t->image += t->line == height;
        t->line = t->line == height ? 0 : t->line;
    }
}

static void compute_shares(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const quant_gemm_layer *g = job->state;
    int8_t *scratch = (int8_t *)ferry_call_scratch(job->call) + begin * g->worker_bytes;
    for (const quant_share *share = g->shares + begin; share < g->shares + end; share++) {
        tile t = {.g = g,
                  .call = job->call,
                  .image = share->image,
                  .line = share->line,
                  .pixel = share->pixel,
                  .columns = share->columns,
                  .sums = (int32_t *)scratch,
                  .staged = scratch + g->block_bytes};
        compute_pixels(&t, share->pixels);
    }
}

ferry_status quant_gemm_run(void *state, const ferry_call *call) {
    const quant_gemm_layer *g = state;
    return cpu_run_parts(g, call, g->share_count, compute_shares);
}

ferry_status quant_gemm_run_row(void *state, const ferry_call *call) {
    const quant_gemm_layer *g = state;
    const quant_layer *layer = &g->layer;
    int8_t *staged = ferry_call_scratch(call), *packed = ferry_call_data(call, layer->packed);
    quant_channels channels = quant_channels_at(packed, g->padded_columns);
    g->kernels.stage(staged, ferry_call_data(call, layer->input),
                     &(quant_row){.count = layer->input_channels, .flip = layer->from.flip});
    int8_t *output = ferry_call_data(call, layer->output);
    const size_t bundled = g->parts->matrix.bundled_columns, steps = g->parts->steps;
    quant_gemm gemm = {
        .staged = staged,
        .row_offsets = g->row_offsets,
        .step_offsets = g->parts->step_offsets,
        .weights = packed + g->padded_columns * quant_channel_bytes(layer),
        .starts = channels.starts,
        .rows = 1,
        .steps = steps,
        .columns = bundled,
        .panel_bytes = quant_panel_bytes(&g->kernels, steps),
        .sink = {output, layer->channels, channels.scales, quant_rounding_of(&layer->to)}};
    if (g->unzipped)
        g->kernels.multiply_unzipped(
            &gemm, (uint32_t *)(staged + cpu_round_up(layer->input_channels, 64) + QUANT_SLACK));
    else if (bundled)
        g->kernels.multiply_bundles(&gemm);
    if (bundled < g->columns) {
        gemm.weights += bundled * steps * g->kernels.depth;
        gemm.starts += bundled;
        gemm.columns = g->columns - bundled;
        gemm.sink.data = output + bundled;
        gemm.sink.scales += bundled;
        g->kernels.multiply(&gemm);
    }
    if (layer->addend >= 0 || layer->table)
        quant_layer_finish(layer, call, &(quant_patch){0, 1, 1, 0, layer->channels});
    return FERRY_OK;
}
