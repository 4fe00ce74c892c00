/* A depthwise convolution, together with the convolution before it (the head) and the pointwise
 * one after it (the tail) where there are such. They advance down the image a band at a time, so
 * the wide tensors between them never leave the cache: the head's result lives in a ring of lines,
 * and the depthwise result in one band. */
#include "cpu/conv/depthwise.h"
#include "cpu/conv/direct.h"
#include "cpu/conv/methods.h"
#include "cpu/conv/pieces.h"

#include <stdio.h>
#include <string.h>

enum { BAND_FLOATS = 4096, FEWEST_BAND_PIXELS = 48 };

typedef struct block {
    cpu_direct head, tail;
    cpu_layer middle;
    bool has_head, has_tail;
    size_t multiplier; /* above 1, the ring holds the input with each channel repeated */
    cpu_depthwise_kernel *kernel;
    size_t phases; /* a dilated filter is a plain one on the pixels that lie this far apart */
    cpu_grid grid; /* lines, and channels */
    size_t channel_unit;
    size_t cuts;       /* pieces in a worker's lines */
    size_t pixel_step; /* in the ring and the band */
    size_t band_lines, ring_lines;
    size_t ring_at, band_at, copy_at, scratch_floats; /* in a worker's scratch, after the rows */
} block;

/* One worker's part. */
typedef struct pass {
    const block *block;
    const ferry_call *call;
    const float *input;
    cpu_range channels;
    float *scratch;
    size_t image;
    size_t filled; /* the ring holds this image's lines up to here */
} pass;

static void repeat_channels(const pass *p, cpu_range pixels, float *to) {
    const block *b = p->block;
    const float *from = p->input + pixels.begin * b->middle.input_channels;
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++, to += b->pixel_step)
        for (size_t channel = 0; channel < b->middle.channels; from++)
            for (size_t copy = 0; copy < b->multiplier; copy++)
                to[channel++] = *from;
}

/* Brings into the ring what some lines of output need. */
static void fill_ring(pass *p, cpu_range lines) {
    const block *b = p->block;
    const cpu_axis *down = &b->middle.down;
    size_t width = b->middle.across.input, top = lines.begin * down->stride;
    size_t bottom = top + cpu_axis_span(down, lines.end - lines.begin);
    size_t end = cpu_min(cpu_max(bottom, down->before) - down->before, down->input);
    p->filled = cpu_max(p->filled, cpu_max(top, down->before) - down->before);
    while (p->filled < end) {
        size_t slot = p->filled % b->ring_lines;
        size_t count = cpu_min(end - p->filled, b->ring_lines - slot);
        size_t first = (p->image * down->input + p->filled) * width;
        cpu_range pixels = {first, first + count * width};
        float *to = p->scratch + b->ring_at + slot * width * b->pixel_step;
        if (b->has_head) {
            cpu_sink sink = cpu_layer_sink(&b->head.layer, p->call, to, b->pixel_step);
            cpu_direct_compute(&b->head, p->call, p->input, b->head.layer.input_channels, pixels,
                               p->channels, &sink, p->scratch + b->copy_at);
        } else {
            repeat_channels(p, pixels, to);
        }
        p->filled += count;
    }
}

static void convolve_phases(const block *b, cpu_depthwise_strip whole) {
    const size_t phases = b->phases, row_count = whole.lines * whole.filter_rows;
    const float *rows[CPU_DEPTHWISE_LINES * CPU_WIDEST_SQUARE];
    for (size_t phase = 0; phase < phases; phase++) {
        cpu_depthwise_strip strip = whole;
        size_t before = (whole.across.before + phases - 1 - phase) / phases;
        size_t first = phase + before * phases - whole.across.before;
        strip.across = (cpu_axis){cpu_divide_up(whole.across.input - first, phases),
                                  cpu_divide_up(whole.across.output - phase, phases),
                                  whole.across.taps,
                                  1,
                                  1,
                                  before};
        for (size_t i = 0; i < row_count; i++)
            rows[i] = whole.rows[i] ? whole.rows[i] + first * whole.input_step : NULL;
        strip.rows = rows;
        strip.input_step *= phases;
        strip.output += phase * whole.output_step;
        strip.output_step *= phases;
        b->kernel(&strip);
    }
}

static void convolve_lines(const pass *p, cpu_range lines, float *to, size_t step) {
    const block *b = p->block;
    const cpu_layer *layer = &b->middle;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const size_t channel = p->channels.begin;
    const float **rows = (const float **)p->scratch;
    const float *filter = ferry_call_data(p->call, layer->filter);
    const float *bias = ferry_call_data(p->call, layer->bias);
    cpu_depthwise_strip strip = {.channels = p->channels.end - channel,
                                 .across = *across,
                                 .filter_rows = down->taps,
                                 .rows = rows,
                                 .input_step = b->ring_lines ? b->pixel_step : layer->channels,
                                 .filter = filter + channel,
                                 .bias = bias ? bias + channel : NULL,
                                 .filter_step = b->pixel_step,
                                 .output_step = step,
                                 .output_line_step = b->phases * across->output * step,
                                 .low = layer->low,
                                 .high = layer->high,
                                 .cancel = p->call->host->cancel};
    const size_t line_floats = across->input * strip.input_step;
    const float *source =
        b->ring_lines ? p->scratch + b->ring_at : p->input + p->image * down->input * line_floats;
    /* The ring holds no line that is a whole turn before the last one filled. */
    const size_t turn =
        b->ring_lines && p->filled ? (p->filled - 1) / b->ring_lines * b->ring_lines : 0;
    for (size_t phase = 0; phase < b->phases; phase++) {
        for (size_t y = lines.begin + phase; y < lines.end; y += strip.lines * b->phases) {
            size_t left = b->phases == 1 ? lines.end - y : cpu_divide_up(lines.end - y, b->phases);
            strip.lines = left == 5 || left == 6 ? 3 : cpu_min(left, CPU_DEPTHWISE_LINES);
            strip.output = to + (y - lines.begin) * across->output * step + channel;
            for (size_t line = 0, i = 0; line < strip.lines; line++) {
                size_t row = (y + line * b->phases) * down->stride - down->before;
                for (size_t tap = 0; tap < down->taps; tap++, row += down->dilation) {
                    size_t slot = row - turn + (row < turn ? b->ring_lines : 0);
                    rows[i++] = row < down->input ? source + slot * line_floats + channel : NULL;
                }
            }
            if (b->phases == 1)
                b->kernel(&strip);
            else
                convolve_phases(b, strip);
        }
    }
    cpu_sink done = cpu_sink_rows(to + channel, step, strip.channels);
    cpu_layer_activate(layer, p->call, &done, (lines.end - lines.begin) * across->output, channel);
}

static void compute_band(pass *p, cpu_range lines) {
    const block *b = p->block;
    size_t width = b->middle.across.output;
    size_t first = (p->image * b->middle.down.output + lines.begin) * width;
    if (b->ring_lines)
        fill_ring(p, lines);
    if (!b->has_tail) {
        float *output = ferry_call_data(p->call, b->middle.output);
        convolve_lines(p, lines, output + first * b->middle.channels, b->middle.channels);
        return;
    }
    float *band = p->scratch + b->band_at;
    convolve_lines(p, lines, band, b->pixel_step);
    cpu_sink output = cpu_layer_output(&b->tail.layer, p->call);
    cpu_sink sink = cpu_sink_part(&output, first, 0, output.columns);
    cpu_direct_compute(&b->tail, p->call, band, b->pixel_step,
                       (cpu_range){0, (lines.end - lines.begin) * width},
                       (cpu_range){0, output.columns}, &sink, p->scratch + b->copy_at);
}

static const cpu_layer *first_layer(const block *b) {
    return b->has_head ? &b->head.layer : &b->middle;
}

static void compute_pieces(const void *state, const ferry_call *call, cpu_pieces *pieces,
                           size_t worker) {
    const block *b = state;
    const size_t height = b->middle.down.output;
    pass p = {.block = b,
              .call = call,
              .input = ferry_call_data(call, first_layer(b)->input),
              .scratch = (float *)ferry_call_scratch(call) + worker * b->scratch_floats};
    for (size_t piece, next = 0; cpu_take_piece(pieces, &piece); next = piece + 1) {
        cpu_range lines = cpu_piece(b->middle.batch * height, b->grid.down, b->cuts, b->band_lines,
                                    piece / b->grid.across);
        p.channels =
            cpu_share(b->middle.channels, b->channel_unit, piece % b->grid.across, b->grid.across);
        for (p.image = lines.begin / height; p.image * height < lines.end; p.image++) {
            size_t top = p.image * height, last = cpu_min(lines.end - top, height);
            /* The ring is still good where this piece goes on from the one before. */
            if (piece != next || piece % b->cuts == 0 || lines.begin <= top)
                p.filled = 0;
            for (size_t y = cpu_max(lines.begin, top) - top;
                 y < last && !ferry_host_cancelled(call->host); y += b->band_lines)
                compute_band(&p, (cpu_range){y, cpu_min(y + b->band_lines, last)});
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const block *b = state;
    size_t workers = b->grid.down * b->grid.across;
    return cpu_run_pieces(b, call, workers, workers * b->cuts, compute_pieces);
}

static bool same_image(const cpu_layer *before, const cpu_layer *after) {
    return before->batch == after->batch && before->down.output == after->down.input &&
           before->across.output == after->across.input &&
           before->channels == after->input_channels;
}

static bool find_middle(cpu_lowering *lowering, const cpu_layer *head, block *b) {
    b->has_head = true;
    if (head->groups > 1 || head->addend >= 0 ||
        !cpu_layer_follow(lowering, head->output, FERRY_OP_DEPTHWISE_CONV_2D, &b->middle) ||
        !same_image(head, &b->middle) || b->middle.channels != head->channels)
        return false;
    cpu_layer_fuse(lowering, &b->middle, false);
    return cpu_direct_plan(lowering->context, head, &b->head);
}

static bool find_tail(cpu_lowering *lowering, block *b) {
    cpu_layer tail;
    if (!cpu_layer_follow(lowering, b->middle.output, FERRY_OP_CONV_2D, &tail) ||
        !cpu_layer_is_pointwise(&tail) || tail.groups > 1 || !same_image(&b->middle, &tail))
        return false;
    cpu_layer_fuse(lowering, &tail, true);
    return cpu_direct_plan(lowering->context, &tail, &b->tail);
}

static double weights_of(const cpu_direct *direct, bool present) {
    return present ? (double)cpu_packed_floats(&direct->packing) : 0;
}

/* Workers that take lines each read all the weights, and repeat the head's work where their parts
 * meet. On a small image it is better that they take channels, though that rules out a tail. */
static void share_work(const cpu_context *context, block *b) {
    const cpu_layer *layer = &b->middle;
    size_t lines = layer->batch * layer->down.output, pixels = cpu_layer_pixels(layer);
    double head = weights_of(&b->head, b->has_head), tail = weights_of(&b->tail, b->has_tail);
    double own = 2.0 * (double)(layer->down.taps * layer->across.taps * b->pixel_step);
    double head_pixels = (double)(layer->batch * layer->down.input * layer->across.input);
    double work = head * head_pixels + (own + tail) * (double)pixels;
    size_t workers = cpu_workers_for(context, work);
    b->cuts = cpu_cuts_for(context, workers, work);
    b->channel_unit = b->has_head ? b->head.packing.width : 16;
    size_t units = cpu_divide_up(layer->channels, b->channel_unit);
    b->grid = (cpu_grid){cpu_min(workers, lines), 1};
    if (workers == 1 || b->multiplier > 1 || units < 2 * workers ||
        pixels >= FEWEST_BAND_PIXELS * workers || (!b->has_head && b->has_tail && lines >= workers))
        return;
    b->grid = (cpu_grid){1, workers};
    b->cuts = 1;
    b->has_tail = false;
}

static void plan_scratch(block *b) {
    const cpu_layer *layer = &b->middle;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    size_t line_floats = across->output * b->pixel_step;
    size_t height = cpu_min(down->output, cpu_divide_up(layer->batch * down->output, b->grid.down));
    size_t lines =
        cpu_max(BAND_FLOATS / line_floats, cpu_divide_up(FEWEST_BAND_PIXELS, across->output));
    lines = cpu_round_up(lines, CPU_DEPTHWISE_LINES * b->phases);
    b->band_lines = height <= lines + lines / 2 ? height : lines;
    /* No piece may be empty, even in the shortest share. */
    b->cuts =
        cpu_min(b->cuts, cpu_divide_up(layer->batch * down->output / b->grid.down, b->band_lines));
    if (b->has_head || b->multiplier > 1)
        b->ring_lines = cpu_min(cpu_axis_span(down, b->band_lines), down->input);
    b->ring_at =
        cpu_whole_lines(CPU_DEPTHWISE_LINES * down->taps * sizeof(float *) / sizeof(float));
    b->band_at = b->ring_at + cpu_whole_lines(b->ring_lines * across->input * b->pixel_step);
    b->copy_at = b->band_at + (b->has_tail ? cpu_whole_lines(b->band_lines * line_floats) : 0);
    b->scratch_floats = b->copy_at + cpu_max(b->has_head ? b->head.scratch_floats : 0,
                                             b->has_tail ? b->tail.scratch_floats : 0);
}

static void fill_taps(const void *user, const float *filter, cpu_range taps, float *packed) {
    const block *b = user;
    size_t channels = b->middle.channels;
    for (size_t tap = taps.begin; tap < taps.end; tap++) {
        memcpy(packed + tap * b->pixel_step, filter + tap * channels, channels * sizeof(float));
        memset(packed + tap * b->pixel_step + channels, 0, (b->pixel_step - channels) * 4);
    }
}

static void choose_kernel(const cpu_context *context, block *b) {
    enum { SHORTEST_PHASE = 6 };
    const cpu_depthwise_kernels *kernels = context->kernels->f32.depthwise;
    const cpu_axis *down = &b->middle.down, *across = &b->middle.across;
    bool square = down->taps == across->taps &&
                  (down->taps == 3 || down->taps == 5 || down->taps == 7) &&
                  down->stride == across->stride && down->stride <= (down->taps < 7 ? 2 : 1) &&
                  down->dilation == across->dilation;
    if (across->dilation > 1)
        square &= across->stride == 1 &&
                  cpu_min(across->input, across->output) >= SHORTEST_PHASE * across->dilation;
    b->phases = square ? across->dilation : 1;
    b->kernel = !square           ? kernels->any
                : down->taps == 7 ? kernels->seven
                                  : kernels->square[down->taps == 5][down->stride - 1];
}

static ferry_status add_step(cpu_lowering *lowering, block *b) {
    /* By head and by tail: none, float32, bfloat16, float16. */
    static const char names[1 + CPU_FACTOR_TYPES][1 + CPU_FACTOR_TYPES][32] = {
        {"depthwise", "depthwise+gemm", "depthwise+gemm_bf16", "depthwise+gemm_f16"},
        {"conv+depthwise", "conv+depthwise+gemm", "conv+depthwise+gemm_bf16",
         "conv+depthwise+gemm_f16"},
        {"conv_bf16+depthwise", "conv_bf16+depthwise+gemm", "conv_bf16+depthwise+gemm_bf16"},
        {"conv_f16+depthwise", "conv_f16+depthwise+gemm", "", "conv_f16+depthwise+gemm_f16"}};
    const char *name =
        names[b->has_head ? 1 + b->head.type : 0][b->has_tail ? 1 + b->tail.type : 0];
    size_t taps = b->middle.down.taps * b->middle.across.taps;
    char tag[48];
    snprintf(tag, sizeof tag, "depthwise %zu", b->middle.channels);
    cpu_filter_form form = {tag, taps * b->pixel_step, taps, fill_taps, b};
    FERRY_TRY(cpu_layer_pack(lowering, &b->middle, &form));
    if (b->has_head)
        FERRY_TRY(cpu_direct_pack(lowering, &b->head));
    if (b->has_tail)
        FERRY_TRY(cpu_direct_pack(lowering, &b->tail));
    const cpu_layer *layers[] = {&b->head.layer, &b->middle, &b->tail.layer};
    return cpu_layers_add_step(lowering, layers + !b->has_head,
                               1 + (size_t)b->has_head + (size_t)b->has_tail,
                               (ferry_step){.kernel = name,
                                            .scratch_bytes = b->grid.down * b->grid.across *
                                                             b->scratch_floats * sizeof(float),
                                            .reusable_reads = 1,
                                            .state = b,
                                            .run = run});
}

ferry_status cpu_lower_block(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_context *context = lowering->context;
    block made = {.middle = *layer};
    const bool is_middle =
        layer->op->type == FERRY_OP_DEPTHWISE_CONV_2D && !cpu_layer_spreads(layer);
    if (!is_middle && !find_middle(lowering, layer, &made))
        return FERRY_OK;
    int32_t without_tail = lowering->node_count;
    made.has_tail = find_tail(lowering, &made);
    made.multiplier = made.middle.channels / made.middle.input_channels;
    made.pixel_step =
        cpu_round_up(made.middle.channels, context->kernels->products[CPU_F32].gemm->lanes);
    choose_kernel(context, &made);
    share_work(context, &made);
    if (!made.has_tail)
        lowering->node_count = without_tail;
    plan_scratch(&made);
    block *b = cpu_allocate(lowering, sizeof *b);
    if (!b)
        return cpu_no_memory(lowering);
    *b = made;
    return add_step(lowering, b);
}
