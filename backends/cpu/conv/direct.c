#include "cpu/conv/direct.h"
#include "cpu/conv/methods.h"
#include "cpu/conv/pieces.h"
#include "cpu/conv/streaming.h"

#include <stdio.h>
#include <string.h>

/* Results that an activation will pass over are made in pieces of this size. */
enum { PIECE_FLOATS = 16384, BAND_FLOATS = 6144, FEWEST_BAND_PIXELS = 96, SLAB_PANELS = 2 };

double cpu_direct_narrow_share(const cpu_layer *layer) {
    /* In multiplications: to narrow a value, to start on a pixel, and to start at all. Pixels of an
     * odd length are narrowed one by one. */
    const bool is_scaled = layer->narrow_type == CPU_F16;
    const bool is_ragged = layer->input_channels % (is_scaled ? 8 : 2);
    const double value_cost = 4, pixel_cost = (is_ragged ? 96 : 32) + (is_scaled ? 32 : 0);
    const double layer_cost = 1024, worthwhile = 0.85;
    if (layer->narrow_type == CPU_F32 || layer->groups > 1)
        return 1;
    const size_t depth = layer->input_channels;
    double inputs = (double)(layer->batch * layer->down.input * layer->across.input);
    double sums = (double)cpu_layer_pixels(layer) *
                  (double)(layer->down.taps * layer->across.taps) *
                  (double)cpu_round_up(layer->channels, 8);
    double cost = sums * (double)cpu_factor_count(layer->narrow_type, depth) +
                  inputs * (value_cost * (double)depth + pixel_cost) + layer_cost;
    /* Sums in float16 are widened every so often, and scaled at the end. */
    if (is_scaled)
        cost +=
            0.05 * sums * (double)depth + 3.0 * (double)(cpu_layer_pixels(layer) * layer->channels);
    double share = cost / (sums * (double)depth);
    return share < worthwhile ? share : 1;
}

static bool plan_band(const cpu_context *context, cpu_direct *direct) {
    const cpu_layer *layer = &direct->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const bool is_scaled = direct->type == CPU_F16;
    /* Many weights are worth a taller band, as each band reads them all. */
    size_t room = cpu_max(BAND_FLOATS, cpu_min(cpu_packed_floats(&direct->packing),
                                               context->cache_bytes / 4 / sizeof(float)));
    if (direct->pointwise) {
        size_t pixels =
            cpu_round_up(cpu_divide_up(room, direct->pixel_factors), FEWEST_BAND_PIXELS);
        direct->band_lines = cpu_min(pixels, cpu_layer_pixels(layer));
        direct->scales_at = direct->band_lines * direct->pixel_factors;
        direct->scratch_floats =
            cpu_whole_lines(direct->scales_at + (is_scaled ? direct->band_lines : 0));
        return true;
    }
    size_t width = cpu_axis_span(across, across->output);
    double padded = (double)cpu_axis_span(down, down->output) * (double)width;
    if (padded > 16.0 * (double)(down->input * across->input) + 65536)
        return false;
    if (down->output == 1) {
        size_t fitting = room / direct->pixel_factors / across->stride / cpu_axis_span(down, 1);
        fitting = cpu_max(fitting, cpu_axis_span(across, 1) / across->stride);
        direct->band_pixels =
            cpu_min(cpu_round_up(fitting + 1, 2 * (size_t)FEWEST_BAND_PIXELS), across->output);
    }
    size_t line = cpu_axis_span(across, direct->band_pixels) * direct->pixel_factors;
    size_t lines =
        cpu_max(room / (line * down->stride), cpu_divide_up(FEWEST_BAND_PIXELS, across->output));
    lines = cpu_max(lines, cpu_axis_span(down, 1) / down->stride);
    direct->band_lines = cpu_divide_up(down->output, cpu_divide_up(down->output, lines));
    direct->scales_at = cpu_axis_span(down, direct->band_lines) * line;
    direct->scratch_floats = cpu_whole_lines(direct->scales_at + is_scaled);
    return true;
}

/* Whether the values under a row of the filter lie side by side. */
static bool has_long_runs(const cpu_layer *layer) {
    return layer->across.dilation == 1 && layer->groups == 1;
}

bool cpu_direct_plan(const cpu_context *context, const cpu_layer *layer, cpu_direct *direct) {
    const cpu_axis *down = &layer->down, *across = &layer->across;
    bool narrow = cpu_direct_narrow_share(layer) < 1;
    cpu_factor_type type = narrow ? layer->narrow_type : CPU_F32;
    size_t pixel = cpu_factor_count(type, layer->input_channels);
    size_t depth = down->taps * across->taps * (pixel / layer->groups);
    *direct = (cpu_direct){
        .layer = *layer,
        .packing = cpu_typed_packing(context, type, depth, layer->channels / layer->groups),
        .pointwise = cpu_layer_is_pointwise(layer),
        .type = type,
        .pixel_factors = pixel,
        .band_lines = down->output,
        .band_pixels = across->output,
    };
    /* The end of an odd run halves its weights, which a pair of bfloat16 does not allow. */
    if (cpu_layer_pixels(layer) > 1 && !(narrow && pixel % 2))
        cpu_pair_last_panel(&direct->packing,
                            has_long_runs(layer) ? across->taps * pixel : pixel / layer->groups);
    bool copies = narrow || cpu_axis_is_padded(down) || cpu_axis_is_padded(across);
    return !copies || plan_band(context, direct);
}

static void fill_panels(const void *user, const float *filter, cpu_range units, float *packed) {
    const cpu_direct *direct = user;
    const cpu_packing *packing = &direct->packing;
    size_t panels = cpu_panel_count(packing);
    for (size_t unit = units.begin; unit < units.end; unit++) {
        size_t group = unit / panels;
        cpu_range panel = cpu_share(packing->columns, packing->width, unit % panels, panels);
        cpu_matrix from = {filter + group * packing->columns * packing->depth, 1, packing->depth};
        if (cpu_layer_spreads(&direct->layer))
            from = (cpu_matrix){filter + group * packing->columns, direct->layer.channels, 1};
        if (direct->type != CPU_F32)
            cpu_pack_narrow(packing, filter, direct->layer.input_channels, panel, packed);
        else
            cpu_pack(packing, from, panel, packed + group * cpu_packed_floats(packing));
    }
}

/* The scales depend on the whole filter, so it is one unit. */
static void fill_scaled(const void *user, const float *filter, cpu_range units, float *packed) {
    (void)units;
    const cpu_direct *direct = user;
    direct->packing.kernels->pack_scaled(&direct->packing, filter, direct->layer.input_channels,
                                         packed);
}

ferry_status cpu_direct_pack(cpu_lowering *lowering, cpu_direct *direct) {
    const cpu_packing *packing = &direct->packing;
    size_t groups = direct->layer.groups;
    char tag[96];
    snprintf(tag, sizeof tag, "panels %d %d %zu %zu %zu %zu", (int)direct->type,
             cpu_layer_spreads(&direct->layer), packing->kernels->lanes, packing->width,
             packing->paired_run, groups);
    cpu_filter_form form = {tag, groups * cpu_packed_floats(packing),
                            groups * cpu_panel_count(packing), fill_panels, direct};
    if (direct->type == CPU_F16) {
        size_t scales = cpu_round_up(direct->layer.input_channels, packing->kernels->lanes);
        form =
            (cpu_filter_form){tag, cpu_channel_scales_at(packing) + scales, 1, fill_scaled, direct};
    }
    return cpu_layer_pack(lowering, &direct->layer, &form);
}

static void narrow_scaled(const cpu_direct *direct, const float *packed, cpu_scaled_lines *lines) {
    lines->channel_scales = packed + cpu_channel_scales_at(&direct->packing);
    direct->packing.kernels->narrow_scaled(lines);
}

/* Copies some columns of the padded image's lines from `first` on. */
static void copy_band(const cpu_direct *direct, const float *packed, const float *image,
                      size_t first, size_t lines, cpu_range columns, cpu_factor *to) {
    const cpu_layer *layer = &direct->layer;
    const cpu_axis *across = &layer->across;
    size_t channels = layer->input_channels, pixel = direct->pixel_factors;
    const size_t width = columns.end - columns.begin,
                 start = cpu_max(columns.begin, across->before);
    const size_t x = cpu_min(start - across->before, across->input);
    const size_t left = cpu_min(start - columns.begin, width);
    const size_t inside = cpu_min(across->input - x, width - left);
    cpu_scaled_lines scaled = {.from_step = across->input * channels,
                               .to_step = width * pixel,
                               .pixels = inside,
                               .channels = channels,
                               .scales = &to[direct->scales_at].f32,
                               .share_a_scale = true};
    for (size_t line = first; line < first + lines; line++, to += width * pixel) {
        size_t y = line - layer->down.before;
        if (y >= layer->down.input) {
            memset(to, 0, width * pixel * sizeof *to);
            continue;
        }
        memset(to, 0, left * pixel * sizeof *to);
        const float *from = image + (y * across->input + x) * channels;
        if (direct->type == CPU_F32)
            memcpy(to + left * pixel, from, inside * pixel * sizeof *to);
        else if (direct->type == CPU_BF16)
            direct->packing.kernels->narrow(from, channels, inside, channels, to + left * pixel);
        else if (scaled.lines++ == 0)
            scaled.from = from, scaled.to = to + left * pixel;
        memset(to + (left + inside) * pixel, 0, (width - left - inside) * pixel * sizeof *to);
    }
    if (direct->type == CPU_F16)
        narrow_scaled(direct, packed, &scaled);
}

/* The walk for pixels of a pointwise layer that rounds its factors. */
static cpu_walk narrow_pixels(const cpu_direct *direct, const float *packed, const float *from,
                              size_t step, size_t count, cpu_factor *to) {
    const size_t channels = direct->layer.input_channels;
    cpu_walk walk = cpu_walk_rows(to, count, direct->pixel_factors, direct->pixel_factors);
    if (direct->type == CPU_BF16) {
        direct->packing.kernels->narrow(from, step, count, channels, to);
        return walk;
    }
    cpu_scaled_lines lines = {from,
                              to,
                              count,
                              step,
                              direct->pixel_factors,
                              1,
                              channels,
                              .scales = &to[direct->scales_at].f32};
    narrow_scaled(direct, packed, &lines);
    walk.scales = lines.scales;
    return walk;
}

/* The windows of an image whose lines are `width` pixels long, from `corner` on. */
static cpu_walk walk_windows(const cpu_direct *direct, const void *corner, size_t width) {
    const cpu_layer *layer = &direct->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    size_t pixel = direct->pixel_factors;
    cpu_walk walk = cpu_walk_rows(corner, 0, across->stride * pixel, pixel / layer->groups);
    walk.line_rows = across->output;
    walk.line_step = down->stride * width * pixel;
    walk.runs_down = down->taps;
    walk.down_step = down->dilation * width * pixel;
    if (has_long_runs(layer)) {
        walk.depth *= across->taps;
    } else {
        walk.runs_across = across->taps;
        walk.across_step = across->dilation * pixel;
    }
    return walk;
}

/* The walk for as many of the pixels as one can cover. */
static cpu_walk walk_pixels(const cpu_direct *direct, const float *packed, const float *input,
                            size_t input_step, cpu_range pixels, cpu_factor *scratch) {
    const cpu_layer *layer = &direct->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    size_t count = pixels.end - pixels.begin;
    if (direct->pointwise && direct->type != CPU_F32) {
        /* A few pixels left over would read all the weights again. */
        if (count > direct->band_lines && count < 2 * direct->band_lines)
            count = cpu_round_up(count / 2, cpu_tile_rows(&direct->packing));
        count = cpu_min(count, direct->band_lines);
        return narrow_pixels(direct, packed, input + pixels.begin * input_step, input_step, count,
                             scratch);
    }
    if (direct->pointwise)
        return cpu_walk_rows(input + pixels.begin * input_step, count, input_step,
                             direct->packing.depth);
    size_t line = pixels.begin / across->output, x = pixels.begin % across->output;
    size_t y = line % down->output, line_floats = across->input * layer->input_channels;
    size_t lines = cpu_min(cpu_min(direct->band_lines, down->output - y),
                           cpu_divide_up(x + count, across->output));
    const float *image = input + line / down->output * down->input * line_floats;
    count = cpu_min(count, lines * across->output - x);
    cpu_range outputs = {0, across->output};
    if (down->output == 1) {
        count = cpu_min(count, direct->band_pixels);
        outputs = (cpu_range){x, x + count};
    }
    const size_t start = outputs.begin * across->stride;
    const size_t width = cpu_axis_span(across, outputs.end - outputs.begin);
    cpu_walk walk;
    if (direct->type != CPU_F32 || cpu_axis_is_padded(down) || start < across->before ||
        start + width > across->before + across->input) {
        copy_band(direct, packed, image, y * down->stride, cpu_axis_span(down, lines),
                  (cpu_range){start, start + width}, scratch);
        walk = walk_windows(direct, scratch, width);
        walk.scales = direct->type == CPU_F16 ? &scratch[direct->scales_at].f32 : NULL;
    } else {
        image += y * down->stride * line_floats + (start - across->before) * layer->input_channels;
        walk = walk_windows(direct, image, across->input);
    }
    walk.first_row = x - outputs.begin;
    walk.rows = count;
    return walk;
}

void cpu_direct_compute(const cpu_direct *direct, const ferry_call *call, const float *input,
                        size_t input_step, cpu_range pixels, cpu_range channels,
                        const cpu_sink *sink, float *scratch) {
    const cpu_layer *layer = &direct->layer;
    const cpu_packing *packing = &direct->packing;
    const float *packed =
        (const float *)ferry_call_data(call, layer->filter) + direct->packed_offset;
    size_t most = pixels.end - pixels.begin, width = channels.end - channels.begin;
    size_t slab = width;
    if (layer->activation != CPU_ACTIVATION_NONE && direct->pointwise && layer->groups == 1 &&
        packing->depth * width * sizeof(float) > packing->cache_bytes / 2) {
        /* Each piece reads all these weights, so pieces are tall, and are done a slab at a time. */
        size_t fitting = packing->cache_bytes / 3 / sizeof(float) / packing->depth;
        size_t pieces = cpu_max(most / cpu_max(fitting, FEWEST_BAND_PIXELS), 1);
        most = cpu_round_up(cpu_divide_up(most, pieces), cpu_tile_rows(packing));
        slab = SLAB_PANELS * packing->width;
    } else if (layer->activation != CPU_ACTIVATION_NONE || layer->groups > 1) {
        most = cpu_round_up(cpu_divide_up(PIECE_FLOATS, cpu_max(width, 1)), FEWEST_BAND_PIXELS);
    }
    for (size_t pixel = pixels.begin; pixel < pixels.end && !ferry_host_cancelled(call->host);) {
        cpu_range piece = {pixel, cpu_min(pixel + most, pixels.end)};
        cpu_walk walk =
            walk_pixels(direct, packed, input, input_step, piece, (cpu_factor *)scratch);
        for (size_t first = channels.begin; first < channels.end; first += slab) {
            const cpu_range columns = {first, cpu_min(first + slab, channels.end)};
            for (size_t group = 0; group < layer->groups; group++) {
                cpu_sink part = cpu_sink_part(sink, pixel - pixels.begin, group * packing->columns,
                                              packing->columns);
                cpu_multiply(packing, &walk,
                             group ? packed + group * cpu_packed_floats(packing) : packed,
                             layer->groups > 1 ? (cpu_range){0, packing->columns} : columns, &part);
                walk.data += layer->groups > 1 ? input_step / layer->groups : 0;
            }
            cpu_sink done = cpu_sink_part(sink, pixel - pixels.begin, first, columns.end - first);
            cpu_layer_activate(layer, call, &done, walk.rows, first);
        }
        pixel += walk.rows;
    }
}

typedef struct direct_step {
    cpu_direct direct;
    cpu_grid grid; /* of pieces */
    size_t workers, tile_rows, prefetch_rate;
} direct_step;

static void compute_streaming(const direct_step *step, const ferry_call *call, cpu_range pixels,
                              const cpu_sink *output, float *scratch) {
    const cpu_direct *direct = &step->direct;
    const cpu_layer *layer = &direct->layer;
    const size_t width = layer->across.output, height = layer->down.output;
    const size_t lines = direct->scratch_floats
                             ? direct->band_lines
                             : cpu_divide_up(BAND_FLOATS, width * layer->channels);
    cpu_lookahead lookahead;
    for (cpu_range band = pixels; band.begin < pixels.end && !ferry_host_cancelled(call->host);
         band.begin = band.end) {
        size_t line = band.begin / width, next = line + cpu_min(lines, height - line % height);
        band.end = cpu_min(next * width, pixels.end);
        cpu_sink sink = cpu_sink_part(output, band.begin, 0, layer->channels);
        sink.lookahead = cpu_lookahead_begin(&lookahead, step->prefetch_rate);
        cpu_layer_expect(layer, call,
                         (cpu_range){next, next + cpu_min(lines, height - next % height)}, true,
                         &lookahead);
        cpu_direct_compute(direct, call, ferry_call_data(call, layer->input), layer->input_channels,
                           band, (cpu_range){0, layer->channels}, &sink, scratch);
    }
}

static void compute_pieces(const void *state, const ferry_call *call, cpu_pieces *pieces,
                           size_t worker) {
    const direct_step *step = state;
    const cpu_direct *direct = &step->direct;
    const cpu_layer *layer = &direct->layer;
    float *scratch = (float *)ferry_call_scratch(call) + worker * direct->scratch_floats;
    cpu_sink output = cpu_layer_output(layer, call);
    for (size_t part; cpu_take_piece(pieces, &part);) {
        cpu_range pixels = cpu_share(cpu_layer_pixels(layer), step->tile_rows,
                                     part / step->grid.across, step->grid.down);
        if (step->prefetch_rate) {
            compute_streaming(step, call, pixels, &output, scratch);
            continue;
        }
        cpu_range channels = cpu_share(layer->channels, direct->packing.width,
                                       part % step->grid.across, step->grid.across);
        cpu_sink sink = cpu_sink_part(&output, pixels.begin, 0, layer->channels);
        cpu_direct_compute(direct, call, ferry_call_data(call, layer->input), layer->input_channels,
                           pixels, channels, &sink, scratch);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const direct_step *step = state;
    return cpu_run_pieces(step, call, step->workers, step->grid.down * step->grid.across,
                          compute_pieces);
}

/* Each piece reads all of the operand that is not cut, so the larger one is. */
static void share_work(const cpu_context *context, direct_step *step) {
    const cpu_layer *layer = &step->direct.layer;
    const cpu_packing *packing = &step->direct.packing;
    size_t pixels = cpu_layer_pixels(layer), weights = layer->groups * cpu_packed_floats(packing);
    step->tile_rows = cpu_tile_rows(packing);
    size_t tiles = cpu_divide_up(pixels, step->tile_rows);
    double work = (double)pixels * (double)weights;
    cpu_grid grid = layer->groups == 1
                        ? cpu_choose_grid(context, packing, pixels, tiles, layer->input_channels)
                        : (cpu_grid){cpu_min(cpu_workers_for(context, work), tiles), 1};
    step->workers = grid.down * grid.across;
    size_t cuts = cpu_cuts_for(context, step->workers, work), rows = pixels / grid.down;
    if (layer->groups == 1 && (grid.across > 1 || rows * layer->input_channels < weights))
        grid.across *= cpu_min(cuts, cpu_panel_count(packing) / grid.across);
    else
        grid.down *= cpu_min(cuts, cpu_max(rows / FEWEST_BAND_PIXELS, 1));
    step->grid = grid;
    /* The processor foresees a pointwise layer's rows by itself. */
    if (grid.across == 1 && !step->direct.pointwise)
        step->prefetch_rate =
            cpu_streaming_rate(context, cpu_layer_traffic(layer), (double)weights, work);
}

ferry_status cpu_lower_direct(cpu_lowering *lowering, const cpu_layer *layer) {
    static const char names[2][CPU_FACTOR_TYPES][20] = {
        {"conv_direct", "conv_direct_bf16", "conv_direct_f16"}, {"gemm", "gemm_bf16", "gemm_f16"}};
    const cpu_context *context = lowering->context;
    direct_step *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    cpu_direct *direct = &step->direct;
    if (!cpu_direct_plan(context, layer, direct))
        return FERRY_OK;
    share_work(context, step);
    FERRY_TRY(cpu_direct_pack(lowering, direct));
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&direct->layer}, 1,
        (ferry_step){.kernel = names[direct->pointwise][direct->type],
                     .scratch_bytes = step->workers * direct->scratch_floats * sizeof(float),
                     .reusable_reads = 1,
                     .state = step,
                     .run = run});
}
