/* TRANSPOSE_CONV. An input line times one row of the filter gives each pixel's contribution to one
 * output line, so workers take output lines and sum what falls on them. */
#include "cpu/conv/methods.h"

#include <stdio.h>
#include <string.h>

typedef struct transposed {
    cpu_layer layer;
    cpu_packing packing; /* of one filter row: its columns are taps times channels */
    size_t parts, scratch_floats;
} transposed;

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

/* Adds one tap's contributions to the pixels that they fall on. */
static void scatter_tap(const transposed *t, const float *products, size_t tap, float *line) {
    const cpu_axis *across = &t->layer.across;
    size_t channels = t->layer.channels, limit = across->output + across->before;
    size_t begin = tap < across->before ? cpu_divide_up(across->before - tap, across->stride) : 0;
    size_t end =
        tap < limit ? cpu_min(cpu_divide_up(limit - tap, across->stride), across->input) : 0;
    if (begin >= end)
        return;
    cpu_sink sink = cpu_sink_rows(line + (begin * across->stride + tap - across->before) * channels,
                                  across->stride * channels, channels);
    sink.addend = sink.data;
    sink.addend_step = sink.row_step;
    sink.addend_columns = channels;
    t->layer.activations->store(products + begin * t->packing.columns + tap * channels,
                                t->packing.columns, end - begin, &sink);
}

static void compute_line(const transposed *t, const ferry_call *call, size_t line,
                         float *products) {
    const cpu_layer *layer = &t->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const cpu_packing *packing = &t->packing;
    const float *input = ferry_call_data(call, layer->input);
    const float *packed = ferry_call_data(call, layer->filter);
    cpu_sink output = cpu_layer_output(layer, call);
    cpu_sink sink = cpu_sink_part(&output, line * across->output, 0, layer->channels);
    cpu_sink spread = cpu_sink_rows(products, packing->columns, packing->columns);
    size_t y = line % down->output + down->before;
    bool started = false;
    for (size_t row = y % down->stride; row < down->taps && row <= y; row += down->stride) {
        size_t source = (y - row) / down->stride;
        if (source >= down->input)
            continue;
        source += line / down->output * down->input;
        cpu_walk walk = cpu_walk_rows(input + source * across->input * packing->depth,
                                      across->input, packing->depth, packing->depth);
        cpu_multiply(packing, &walk, packed + row * cpu_packed_floats(packing),
                     (cpu_range){0, packing->columns}, &spread);
        /* The rows' products fall on the same pixels, so they are summed before they move. */
        spread.addend = products;
        spread.addend_step = spread.addend_columns = packing->columns;
        started = true;
    }
    memset(sink.data, 0, across->output * layer->channels * sizeof(float));
    for (size_t tap = 0; started && tap < across->taps && !ferry_host_cancelled(call->host); tap++)
        scatter_tap(t, products, tap, sink.data);
    layer->activations->store(sink.data, sink.row_step, across->output, &sink);
    cpu_layer_activate(layer, call, &sink, across->output, 0);
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const transposed *t = job->state;
    float *scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * t->scratch_floats;
    for (size_t part = begin; part < end; part++) {
        cpu_range lines = cpu_share(t->layer.batch * t->layer.down.output, 1, part, t->parts);
        for (size_t line = lines.begin; line < lines.end && !ferry_host_cancelled(job->call->host);
             line++)
            compute_line(t, job->call, line, scratch);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((transposed *)state)->parts, compute_parts);
}

ferry_status cpu_lower_transposed(cpu_lowering *lowering, const cpu_layer *layer) {
    transposed *t = cpu_allocate(lowering, sizeof *t);
    if (!t)
        return cpu_no_memory(lowering);
    t->layer = *layer;
    t->packing = cpu_packing_for(lowering->context, layer->input_channels,
                                 layer->across.taps * layer->channels);
    t->scratch_floats = cpu_whole_lines(layer->across.input * t->packing.columns);
    if (t->scratch_floats > FERRY_MAX_ELEMENTS)
        return FERRY_OK;
    size_t floats = layer->down.taps * cpu_packed_floats(&t->packing);
    double pixels = (double)(layer->batch * layer->down.input * layer->across.input);
    t->parts = cpu_workers_for(lowering->context, pixels * (double)floats);
    char tag[64];
    snprintf(tag, sizeof tag, "transposed %zu %zu", t->packing.kernels->lanes, t->packing.width);
    cpu_filter_form form = {tag, floats, layer->down.taps, fill_rows, t};
    FERRY_TRY(cpu_layer_pack(lowering, &t->layer, &form));
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&t->layer}, 1,
        (ferry_step){.kernel = "conv_transposed",
                     .scratch_bytes = t->parts * t->scratch_floats * sizeof(float),
                     .state = t,
                     .run = run});
}
