/* TRANSPOSE_CONV and CONV_3D_TRANSPOSE. An input line times one row of the filter gives each
 * pixel's contribution to one output line, so workers take output lines, or pieces of long ones,
 * and sum what falls on them.
 */
#include "cpu/conv/methods.h"

#include <stdio.h>
#include <string.h>

typedef struct transposed {
    cpu_layer layer;
    cpu_packing packing; /* of one filter row: its columns are taps times channels */
    size_t parts, scratch_floats;
    size_t cuts, piece_pixels; /* the pieces of an output line */
    bool is_disjoint; /* each output pixel has one tap, so products are stored where they belong */
} transposed;

typedef struct piece {
    size_t line;
    cpu_range outputs, inputs; /* along it: its pixels, and those that reach them */
} piece;

static void fill_rows(const void *user, const float *filter, cpu_range rows, float *packed) {
    const transposed *t = user;
    const cpu_layer *layer = &t->layer;
    const cpu_packing *packing = &t->packing;
    size_t depth = packing->depth, taps = layer->down.taps * layer->across.taps;
    size_t padded = cpu_round_up(packing->columns, packing->kernels->lanes);
    for (size_t row = rows.begin; row < rows.end; row++) {
        for (size_t column = 0; column < padded; column++) {
            size_t start = column / packing->width * packing->width;
            size_t step = cpu_min(packing->width, padded - start);
            size_t tap = row * layer->across.taps + column / layer->channels;
            size_t from = (column % layer->channels * taps + tap) * depth;
            float *to = packed + (row * padded + start) * depth + column - start;
            for (size_t k = 0; k < depth; k++)
                to[k * step] = column < packing->columns ? filter[from + k] : 0;
        }
    }
}

/* A filter in three dimensions has each row's matrix in one piece. */
static void fill_volume_rows(const void *user, const float *filter, cpu_range rows, float *packed) {
    const cpu_packing *packing = &((const transposed *)user)->packing;
    for (size_t row = rows.begin; row < rows.end; row++)
        cpu_pack(packing,
                 (cpu_matrix){filter + row * packing->columns * packing->depth, 1, packing->depth},
                 (cpu_range){0, packing->columns}, packed + row * cpu_packed_floats(packing));
}

/* The first input pixel whose tap at `reach` falls on this output pixel or a later one. */
static size_t first_source(const cpu_axis *axis, size_t place, size_t reach) {
    const size_t padded = place + axis->before;
    return reach < padded ? cpu_min(cpu_divide_up(padded - reach, axis->stride), axis->input) : 0;
}

static piece piece_at(const transposed *t, size_t index) {
    const cpu_axis *across = &t->layer.across;
    const size_t first = index % t->cuts * t->piece_pixels;
    const cpu_range outputs = {first, first + cpu_min(t->piece_pixels, across->output - first)};
    return (piece){index / t->cuts,
                   outputs,
                   {first_source(across, outputs.begin, (across->taps - 1) * across->dilation),
                    first_source(across, outputs.end, 0)}};
}

/* Adds one tap's contributions to the pixels that they fall on. */
static void scatter_tap(const transposed *t, const piece *p, const float *products, size_t tap,
                        float *pixels) {
    const cpu_axis *across = &t->layer.across;
    const size_t channels = t->layer.channels, reach = tap * across->dilation;
    const size_t begin = first_source(across, p->outputs.begin, reach);
    const size_t end = first_source(across, p->outputs.end, reach);
    if (begin >= end)
        return;
    const size_t first = begin * across->stride + reach - across->before - p->outputs.begin;
    cpu_sink sink = cpu_sink_rows(pixels + first * channels, across->stride * channels, channels);
    sink = cpu_sink_term(&sink, false, false);
    products += (begin - p->inputs.begin) * t->packing.columns + tap * channels;
    t->layer.activations->store(products, t->packing.columns, end - begin, &sink);
}

/* The place in the input from which a tap reaches this one of the output, if there is one. */
static bool find_source(const cpu_axis *axis, size_t place, size_t tap, size_t *source) {
    const size_t padded = place + axis->before, reach = tap * axis->dilation;
    *source = (padded - reach) / axis->stride;
    return reach <= padded && *source * axis->stride == padded - reach && *source < axis->input;
}

static void compute_piece(const transposed *t, const ferry_call *call, piece p, float *products) {
    const cpu_layer *layer = &t->layer;
    const cpu_axis *deep = &layer->deep, *down = &layer->down, *across = &layer->across;
    const cpu_packing *packing = &t->packing;
    const float *input = ferry_call_data(call, layer->input);
    const float *packed = ferry_call_data(call, layer->filter);
    cpu_sink output = cpu_layer_output(layer, call);
    const size_t line = p.line, pixels = p.outputs.end - p.outputs.begin;
    cpu_sink sink =
        cpu_sink_part(&output, line * across->output + p.outputs.begin, 0, layer->channels);
    cpu_sink spread = cpu_sink_rows(products, packing->columns, packing->columns);
    const size_t slice = line / down->output, step = down->dilation == 1 ? down->stride : 1;
    bool started = false;
    for (size_t plane = 0, z = 0, y = 0; plane < deep->taps && p.inputs.begin < p.inputs.end;
         plane++) {
        if (!find_source(deep, slice % deep->output, plane, &z))
            continue;
        z += slice / deep->output * deep->input;
        for (size_t row = (line % down->output + down->before) % step; row < down->taps;
             row += step) {
            if (!find_source(down, line % down->output, row, &y))
                continue;
            const size_t first = (z * down->input + y) * across->input + p.inputs.begin;
            cpu_walk walk =
                cpu_walk_rows(input + first * packing->depth, p.inputs.end - p.inputs.begin,
                              packing->depth, packing->depth);
            /* The rows' products fall on the same pixels, so they are summed before they move. */
            cpu_sink term = cpu_sink_term(&spread, !started, false);
            cpu_multiply(packing, &walk,
                         packed + (plane * down->taps + row) * cpu_packed_floats(packing),
                         (cpu_range){0, packing->columns}, &term);
            started = true;
        }
    }
    memset(sink.data, 0, pixels * layer->channels * sizeof(float));
    for (size_t tap = 0; started && tap < across->taps && !ferry_host_cancelled(call->host); tap++)
        scatter_tap(t, &p, products, tap, sink.data);
    layer->activations->store(sink.data, sink.row_step, pixels, &sink);
    cpu_layer_activate(layer, call, &sink, pixels, 0);
}

/* The scratch holds the bias once for each tap of a filter row. */
static void compute_disjoint_pieces(const transposed *t, const ferry_call *call, cpu_range pieces,
                                    float *biases) {
    const cpu_layer *layer = &t->layer;
    const cpu_packing *packing = &t->packing;
    const size_t width = layer->across.input, taps = layer->down.taps;
    const float *input = ferry_call_data(call, layer->input);
    const float *packed = ferry_call_data(call, layer->filter);
    const cpu_sink output = cpu_layer_output(layer, call);
    for (size_t column = 0; output.bias && column < packing->columns; column += layer->channels)
        memcpy(biases + column, output.bias, layer->channels * sizeof(float));
    for (size_t i = pieces.begin; i < pieces.end && !ferry_host_cancelled(call->host); i++) {
        const piece p = piece_at(t, i);
        cpu_sink pixels = cpu_sink_part(&output, p.line * layer->across.output + p.outputs.begin, 0,
                                        layer->channels);
        cpu_sink runs = pixels;
        runs.row_step = runs.columns = runs.addend_step = runs.addend_columns = packing->columns;
        runs.bias = output.bias ? biases : NULL;
        cpu_walk walk =
            cpu_walk_rows(input + (p.line / taps * width + p.inputs.begin) * packing->depth,
                          p.inputs.end - p.inputs.begin, packing->depth, packing->depth);
        cpu_multiply(packing, &walk, packed + p.line % taps * cpu_packed_floats(packing),
                     (cpu_range){0, packing->columns}, &runs);
        cpu_layer_activate(layer, call, &pixels, p.outputs.end - p.outputs.begin, 0);
    }
}

static bool is_disjoint(const cpu_axis *axis) {
    return axis->taps == axis->stride && axis->dilation == 1 && axis->before == 0 &&
           axis->output == axis->input * axis->stride;
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const transposed *t = job->state;
    float *scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * t->scratch_floats;
    for (size_t part = begin; part < end; part++) {
        cpu_range pieces =
            cpu_share(t->layer.batch * t->layer.down.output * t->cuts, 1, part, t->parts);
        if (t->is_disjoint) {
            compute_disjoint_pieces(t, job->call, pieces, scratch);
            continue;
        }
        for (size_t i = pieces.begin; i < pieces.end && !ferry_host_cancelled(job->call->host); i++)
            compute_piece(t, job->call, piece_at(t, i), scratch);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((transposed *)state)->parts, compute_parts);
}

/* A piece's products should stay in the cache, and each worker should have one. Returns the most
 * input pixels that reach a piece. */
static size_t cut_lines(transposed *t) {
    enum { FEWEST_PIXELS = 48 };
    const cpu_axis *across = &t->layer.across;
    const size_t units = cpu_divide_up(across->output, across->stride);
    const size_t margin = (across->taps - 1) * across->dilation / across->stride + 1;
    const size_t fitting = t->packing.cache_bytes / 4 / sizeof(float) / t->packing.columns;
    size_t cuts = cpu_divide_up(units, cpu_max(fitting, 4 * (size_t)FEWEST_PIXELS));
    if (t->layer.batch * t->layer.down.output < t->parts)
        cuts = cpu_round_up(cuts, t->parts);
    cuts = cpu_max(cpu_min(cuts, units / cpu_max(FEWEST_PIXELS, margin)), 1);
    const size_t piece_units = cpu_divide_up(units, cuts);
    t->cuts = cpu_divide_up(units, piece_units);
    t->piece_pixels = piece_units * across->stride;
    return cpu_min(piece_units + margin, across->input);
}

ferry_status cpu_lower_transposed(cpu_lowering *lowering, const cpu_layer *layer) {
    transposed *t = cpu_allocate(lowering, sizeof *t);
    if (!t)
        return cpu_no_memory(lowering);
    t->layer = *layer;
    t->packing = cpu_packing_for(lowering->context, layer->input_channels,
                                 layer->across.taps * layer->channels);
    size_t rows = layer->deep.taps * layer->down.taps,
           floats = rows * cpu_packed_floats(&t->packing);
    size_t slices = layer->batch / layer->deep.output * layer->deep.input;
    double pixels = (double)(slices * layer->down.input * layer->across.input);
    t->parts = cpu_workers_for(lowering->context, pixels * (double)floats);
    const size_t sources = cut_lines(t);
    if ((uint64_t)sources * t->packing.columns > FERRY_MAX_ELEMENTS)
        return FERRY_OK;
    t->scratch_floats = cpu_whole_lines(sources * t->packing.columns);
    char tag[64];
    snprintf(tag, sizeof tag, "transposed %zu %zu", t->packing.kernels->lanes, t->packing.width);
    bool is_volume = layer->op->type == FERRY_OP_CONV_3D_TRANSPOSE;
    t->is_disjoint = !is_volume && is_disjoint(&layer->down) && is_disjoint(&layer->across) &&
                     (layer->addend < 0 || layer->addend_step == layer->channels);
    cpu_filter_form form = {tag, floats, rows, is_volume ? fill_volume_rows : fill_rows, t};
    FERRY_TRY(cpu_layer_pack(lowering, &t->layer, &form));
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&t->layer}, 1,
        (ferry_step){.kernel = "conv_transposed",
                     .scratch_bytes = t->parts * t->scratch_floats * sizeof(float),
                     .state = t,
                     .run = run});
}
