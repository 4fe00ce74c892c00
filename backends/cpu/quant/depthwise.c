/* Depthwise convolutions. Rows of the input are interleaved into planes, in which a lane holds one
 * channel of several rows, and the kernel runs along whole lines whatever the channel count. */
#include "cpu/quant/layer.h"

#include <string.h>

typedef struct depthwise {
    quant_layer layer;
    quant_depthwise_kernels kernels;
    /* The lines that read the same planes: two, if the lanes have a row to spare. Each has weights
     * of its own. Those lines are a unit, which reads `groups` planes, `unit_planes` after the
     * previous unit's. */
    size_t twins, groups, unit_planes;
    /* Where the kernel cannot skip pixels, a plane is sorted into a phase for each of a stride. */
    size_t phases, pixel_step, phase_lanes;
    size_t taps, entries, period;
    uint32_t *tap_offsets;
    size_t tile_units, tile_pixels;
    size_t shares, blank_bytes, plane_bytes, sum_count, worker_bytes;
} depthwise;

typedef struct tile {
    const depthwise *d;
    const ferry_call *call;
    size_t image, unit, units, pixel, pixels;
    int8_t *blank; /* stands for the rows of padding */
    int32_t *lanes, *sums;
} tile;

static size_t units_of(const depthwise *d) {
    return cpu_divide_up(d->layer.down.output, d->twins);
}

static void interleave_tile(const tile *t) {
    const depthwise *d = t->d;
    const quant_layer *layer = &d->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    size_t channels = layer->channels, pixel_bytes = channels * layer->from.bytes;
    size_t line_bytes = across->input * pixel_bytes, span = cpu_axis_span(across, t->pixels);
    size_t planes = (t->units - 1) * d->unit_planes + d->groups;
    const int8_t *image = (const int8_t *)ferry_call_data(t->call, layer->input) +
                          t->image * down->input * line_bytes;
    bool blank_is_made = false;
    for (size_t phase = 0; phase < cpu_min(d->phases, span); phase++) {
        size_t first, count = cpu_divide_up(span - phase, d->phases);
        quant_row row =
            quant_clip(across, t->pixel * across->stride + phase, d->phases, count, &first);
        quant_interleave rows = {.before = row.before * channels,
                                 .runs = d->phases == 1 ? 1 : row.count,
                                 .count = d->phases == 1 ? row.count * channels : channels,
                                 .stride = d->phases * pixel_bytes,
                                 .after = row.after * channels,
                                 .padding = quant_layer_padding(layer, t->call, t->image),
                                 .flip = layer->from.flip};
        for (size_t plane = 0, unit = t->unit, group = 0; plane < planes; plane++) {
            size_t line = unit * d->twins * down->stride +
                          group * d->kernels.depth * down->dilation - down->before;
            for (size_t i = 0; i < d->kernels.depth; i++, line += down->dilation) {
                bool inside = line < down->input;
                rows.rows[i] = inside ? image + line * line_bytes + first * pixel_bytes : t->blank;
                if (!inside && !blank_is_made)
                    memset(t->blank, rows.padding ^ rows.flip, span * pixel_bytes);
                blank_is_made |= !inside;
            }
            rows.lanes = t->lanes + (plane * d->phases + phase) * d->phase_lanes;
            (layer->kind == QUANT_WORDS ? d->kernels.interleave_int16
                                        : d->kernels.interleave)(&rows);
            if (++group == d->unit_planes)
                group = 0, unit++;
        }
    }
}

static void store_line(const tile *t, const quant_channels *channels, const quant_patch *patch) {
    const depthwise *d = t->d;
    double *totals = (double *)(t->sums + d->sum_count);
    if (d->layer.kind == QUANT_WORDS) {
        memset(totals, 0, d->sum_count * sizeof *totals);
        d->layer.values->add_to_totals(totals, t->sums, patch->pixels * patch->channels);
    }
    quant_sums sums = {t->sums, totals, patch->channels, *channels, 0, d->kernels.offset};
    quant_layer_store(&d->layer, t->call, patch, &sums);
}

static void multiply_tile(const tile *t) {
    const depthwise *d = t->d;
    const quant_layer *layer = &d->layer;
    int8_t *packed = ferry_call_data(t->call, layer->packed);
    quant_channels channels = quant_channels_at(packed, d->entries);
    size_t width = layer->across.output, line = t->unit * d->twins;
    size_t lines = cpu_min(t->units * d->twins, layer->down.output - line);
    quant_patch patch = {(t->image * layer->down.output + line) * width + t->pixel, t->pixels, 1, 0,
                         layer->channels};
    quant_depthwise job = {.starts = channels.starts,
                           .tap_offsets = d->tap_offsets,
                           .taps = d->taps,
                           .weight_stride = d->entries,
                           .lines = 1,
                           .line_stride = d->unit_planes * d->phases * d->phase_lanes,
                           .length = t->pixels * layer->channels,
                           .channels = layer->channels,
                           .pixel_step = d->pixel_step,
                           .period = d->period,
                           .sink.data = t->sums};
    const int32_t *weights = (const int32_t *)(packed + d->entries * quant_channel_bytes(layer));
    bool direct = quant_layer_is_direct(layer);
    quant_patch part = patch;
    for (size_t i = 0; i < (direct ? cpu_min(d->twins, lines) : lines); i++, part.pixel += width) {
        job.lanes = t->lanes + i / d->twins * job.line_stride;
        job.weights = weights + i % d->twins * d->taps * d->entries;
        if (direct) {
            int8_t *output = ferry_call_data(t->call, layer->output);
            job.lines = cpu_divide_up(lines - i, d->twins);
            job.sink = (quant_sink){output + part.pixel * layer->channels,
                                    d->twins * width * layer->channels, channels.scales,
                                    quant_rounding_of(&layer->to)};
        }
        d->kernels.multiply(&job);
        if (!direct)
            store_line(t, &channels, &part);
    }
    for (size_t i = 0; i < lines; i++, patch.pixel += width)
        quant_layer_finish(layer, t->call, &patch);
}

static void compute_shares(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const depthwise *d = job->state;
    int8_t *scratch = (int8_t *)ferry_call_scratch(job->call) + begin * d->worker_bytes;
    tile t = {d, job->call, .blank = scratch, .lanes = (int32_t *)(scratch + d->blank_bytes),
              .sums = (int32_t *)(scratch + d->blank_bytes + d->plane_bytes)};
    size_t units = units_of(d), all = d->layer.batch * units, width = d->layer.across.output;
    /* A single unit is shared by its pixels. */
    size_t shared = all == 1 ? width : all;
    cpu_range share = {shared * begin / d->shares, shared * end / d->shares};
    cpu_range down = all == 1 ? (cpu_range){0, 1} : share;
    cpu_range across = all == 1 ? share : (cpu_range){0, width};
    for (size_t at = down.begin; at < down.end && !ferry_host_cancelled(job->call->host);
         at += t.units) {
        t.image = at / units;
        t.unit = at % units;
        t.units = cpu_min(cpu_min(d->tile_units, units - t.unit), down.end - at);
        for (t.pixel = across.begin; t.pixel < across.end && !ferry_host_cancelled(job->call->host);
             t.pixel += t.pixels) {
            t.pixels = cpu_min(d->tile_pixels, across.end - t.pixel);
            interleave_tile(&t);
            multiply_tile(&t);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((const depthwise *)state)->shares, compute_shares);
}

static ferry_status run_window(void *state, const ferry_call *call) {
    const depthwise *d = state;
    const quant_layer *layer = &d->layer;
    int8_t *packed = ferry_call_data(call, layer->packed);
    quant_channels channels = quant_channels_at(packed, d->entries);
    d->kernels.multiply_window(&(quant_whole_window){
        .rows = ferry_call_data(call, layer->input),
        .weights = (const int32_t *)(packed + d->entries * quant_channel_bytes(layer)),
        .starts = channels.starts,
        .taps = layer->down.taps,
        .weight_stride = d->entries,
        .channels = layer->channels,
        .flip = layer->from.flip,
        .sink = {ferry_call_data(call, layer->output), 0, channels.scales,
                 quant_rounding_of(&layer->to)}});
    if (layer->addend >= 0 || layer->table)
        quant_layer_finish(layer, call, &(quant_patch){0, 1, 1, 0, layer->channels});
    return FERRY_OK;
}

/* Makes the entries that follow the channels' own go on from the first channel again. */
static void repeat_channels(const depthwise *d, void *entries, size_t bytes) {
    size_t done = d->layer.channels * bytes, all = d->entries * bytes;
    for (; done < all; done *= 2)
        memcpy((char *)entries + done, entries, cpu_min(done, all - done));
}

static void fill(const void *user, const quant_weights *weights, const void *bias, void *packed) {
    const depthwise *d = user;
    const quant_layer *layer = &d->layer;
    size_t count = layer->channels, depth = d->kernels.depth, columns = layer->across.taps;
    size_t entry_bytes = quant_channel_bytes(layer), bits = 32 / depth;
    quant_channels channels = quant_channels_at(packed, d->entries);
    uint32_t *lanes = (uint32_t *)((char *)packed + d->entries * entry_bytes);
    memset(packed, 0, d->entries * (entry_bytes + d->twins * d->taps * sizeof *lanes));
    for (size_t tap = 0; tap < layer->down.taps * columns; tap++) {
        for (size_t twin = 0; twin < d->twins; twin++) {
            size_t row = tap / columns + twin, shift = row % depth * bits;
            uint32_t *to =
                lanes + (twin * d->taps + row / depth * columns + tap % columns) * d->entries;
            for (size_t c = 0; c < count; c++) {
                int32_t weight = quant_weight(weights, tap * count + c) - weights->zero;
                to[c] |= ((uint32_t)weight & ((1U << bits) - 1)) << shift;
                channels.starts[c] += twin ? 0 : weight;
            }
        }
    }
    for (size_t c = 0; c < count; c++)
        quant_channel_fill(layer, &channels, c, c, bias, channels.starts[c], d->kernels.offset);
    repeat_channels(d, channels.starts, sizeof(int32_t));
    repeat_channels(d, channels.scales, sizeof(float));
    for (size_t tap = 0; tap < d->twins * d->taps; tap++)
        repeat_channels(d, lanes + tap * d->entries, sizeof *lanes);
}

static void choose_planes(depthwise *d) {
    const cpu_axis *down = &d->layer.down, *across = &d->layer.across;
    size_t depth = d->kernels.depth, channels = d->layer.channels, block = 4 * d->kernels.lanes;
    bool dense = down->dilation == 1;
    d->twins = dense && down->stride == 1 && down->taps % depth && down->output > 1 ? 2 : 1;
    d->groups = cpu_divide_up(down->taps, depth);
    d->unit_planes = dense && d->twins * down->stride == depth ? 1 : d->groups;
    d->phases = channels % d->kernels.lanes ? across->stride : 1;
    d->pixel_step = across->stride / d->phases;
    d->taps = d->groups * across->taps;
    d->entries = cpu_round_up(channels, d->kernels.lanes) + block;
    for (d->period = channels; d->period % block;)
        d->period *= 2;
}

/* False if a tile is too large. */
static bool choose_tile(depthwise *d) {
    enum { PLANE_BYTES = 24 * 1024, FEWEST_PIXELS = 16 };
    const cpu_axis *across = &d->layer.across;
    size_t channels = d->layer.channels;
    size_t pixels = PLANE_BYTES / sizeof(int32_t) / channels / across->stride / d->groups;
    pixels = cpu_max(FEWEST_PIXELS + 2 * (across->dilation - 1) * across->taps, pixels);
    d->tile_pixels =
        cpu_round_up(cpu_divide_up(across->output, cpu_divide_up(across->output, pixels)), 4);
    d->tile_pixels = cpu_min(d->tile_pixels, across->output);
    size_t span = cpu_axis_span(across, d->tile_pixels);
    double lanes =
        ((double)(span + d->phases) * (double)channels + (double)(d->phases * QUANT_SLACK)) *
        (double)d->groups;
    if (lanes * sizeof(int32_t) > quant_staging_limit(&d->layer))
        return false;
    d->phase_lanes =
        cpu_round_up(cpu_divide_up(span, d->phases) * channels, 16) + QUANT_SLACK / sizeof(int32_t);
    size_t plane_bytes = d->phases * d->phase_lanes * sizeof(int32_t);
    d->tile_units =
        cpu_max(d->groups > d->unit_planes ? 4 : 1, PLANE_BYTES / plane_bytes / d->unit_planes);
    d->tile_units = cpu_min(d->tile_units, units_of(d));
    d->blank_bytes = cpu_round_up(span * channels * d->layer.from.bytes, 64);
    /* The last vectors of a line may lie in pixels that the tile does not have. */
    d->plane_bytes = ((d->tile_units - 1) * d->unit_planes + d->groups) * plane_bytes +
                     d->pixel_step * (QUANT_SLACK + cpu_round_up(channels, 16) * sizeof(int32_t));
    if (!quant_layer_is_direct(&d->layer))
        d->sum_count = cpu_round_up(d->tile_pixels * channels, 16) + QUANT_SLACK / sizeof(int32_t);
    d->worker_bytes =
        d->blank_bytes + d->plane_bytes + d->sum_count * (sizeof(int32_t) + sizeof(double));
    return true;
}

static double tile_multiplications(const depthwise *d) {
    return (double)(d->tile_units * d->twins) * (double)(d->tile_pixels * d->layer.channels) *
           (double)d->taps;
}

static void list_taps(const depthwise *d) {
    const cpu_axis *across = &d->layer.across;
    for (size_t tap = 0; tap < d->taps; tap++) {
        size_t group = tap / across->taps, pixel = tap % across->taps * across->dilation;
        d->tap_offsets[tap] = (uint32_t)((group * d->phases + pixel % d->phases) * d->phase_lanes +
                                         pixel / d->phases * d->layer.channels);
    }
}

ferry_status quant_lower_depthwise(cpu_lowering *lowering, const quant_layer *layer) {
    enum { MOST_WORD_TAPS = 511, MOST_STRIDE = 64, ROUNDING_COST = 10 };
    const cpu_kernels *kernels = lowering->context->kernels;
    if ((layer->kind == QUANT_WORDS && layer->down.taps * layer->across.taps > MOST_WORD_TAPS) ||
        layer->across.stride > MOST_STRIDE)
        return FERRY_OK;
    depthwise *d = cpu_allocate(lowering, sizeof *d);
    if (!d)
        return cpu_no_memory(lowering);
    d->layer = *layer;
    const bool is_window = quant_layer_is_one_window(layer) && quant_layer_is_direct(layer);
    if (is_window) {
        const size_t taps = layer->down.taps * layer->across.taps;
        d->layer.down = (cpu_axis){taps, 1, taps, 1, 1, 0};
        d->layer.across = (cpu_axis){1, 1, 1, 1, 1, 0};
    }
    bool widens = layer->kind == QUANT_WORDS || layer->weights.zero;
    d->kernels = widens ? *kernels->int16.depthwise : *kernels->int8.depthwise;
    choose_planes(d);
    if (!choose_tile(d) || tile_multiplications(d) > CPU_LONGEST_CALL_MULTIPLICATIONS)
        return FERRY_OK;
    d->tap_offsets = cpu_allocate(lowering, d->taps * sizeof *d->tap_offsets);
    if (!d->tap_offsets)
        return cpu_no_memory(lowering);
    list_taps(d);
    size_t units = layer->batch * units_of(d);
    size_t vectors = ferry_tensor_elements(cpu_tensor(lowering, layer->output)) / d->kernels.lanes;
    d->shares =
        cpu_min(quant_workers(lowering, (double)vectors * (double)(2 * d->taps + ROUNDING_COST)),
                units == 1 ? layer->across.output : units);
    FERRY_TRY(quant_layer_prepare(lowering, &d->layer, layer->channels / layer->input_channels));
    size_t bytes = d->entries * (quant_channel_bytes(layer) + d->twins * d->taps * sizeof(int32_t));
    FERRY_TRY(quant_layer_pack(lowering, &d->layer,
                               &(quant_packing){"quant_depthwise", d->twins, bytes, fill, d}));
    static const char *const names[] = {"int8_depthwise", "int16_depthwise",
                                        "dynamic_range_depthwise"};
    return quant_layer_add_step(lowering, &d->layer,
                                (ferry_step){.kernel = names[layer->kind],
                                             .scratch_bytes = d->shares * d->worker_bytes,
                                             .state = d,
                                             .run = is_window ? run_window : run});
}
