/* CONV_3D. Each slice of the output is a sum of plane convolutions, one for each tap in depth. */
#include "cpu/conv/direct.h"
#include "cpu/conv/methods.h"

#include <stdio.h>
#include <string.h>

typedef struct volume {
    cpu_layer layer;
    cpu_direct plane; /* of one slice and one tap, without the activation */
    size_t band_lines, bands, parts;
} volume;

static void fill_taps(const void *user, const float *filter, cpu_range taps, float *packed) {
    const cpu_packing *packing = &((const volume *)user)->plane.packing;
    for (size_t tap = taps.begin; tap < taps.end; tap++)
        cpu_pack(
            packing,
            (cpu_matrix){filter + tap * packing->depth * packing->columns, packing->columns, 1},
            (cpu_range){0, packing->columns}, packed + tap * cpu_packed_floats(packing));
}

/* The slice of its sample's input that a tap reads; past the last if that is padding. */
static size_t source_of(const cpu_axis *deep, size_t slice, size_t tap) {
    return slice % deep->output * deep->stride + tap * deep->dilation - deep->before;
}

static void compute_band(const volume *v, const ferry_call *call, size_t slice, cpu_range pixels,
                         float *scratch) {
    const cpu_layer *layer = &v->layer;
    const cpu_axis *deep = &layer->deep;
    const size_t count = pixels.end - pixels.begin,
                 area = layer->down.output * layer->across.output;
    const size_t slice_floats = layer->down.input * layer->across.input * layer->input_channels;
    const float *sample = (const float *)ferry_call_data(call, layer->input) +
                          slice / deep->output * deep->input * slice_floats;
    const cpu_sink output = cpu_layer_output(layer, call);
    const cpu_sink whole = cpu_sink_part(&output, slice * area + pixels.begin, 0, layer->channels);
    cpu_range taps = {0, deep->taps};
    while (taps.begin < taps.end && source_of(deep, slice, taps.begin) >= deep->input)
        taps.begin++;
    while (taps.begin < taps.end && source_of(deep, slice, taps.end - 1) >= deep->input)
        taps.end--;
    if (taps.begin == taps.end) {
        memset(whole.data, 0, count * layer->channels * sizeof(float));
        layer->activations->store(whole.data, whole.row_step, count, &whole);
    }
    cpu_direct plane = v->plane;
    for (size_t tap = taps.begin; tap < taps.end; tap++) {
        cpu_sink sink = cpu_sink_term(&whole, tap == taps.begin, tap + 1 == taps.end);
        plane.packed_offset = tap * cpu_packed_floats(&plane.packing);
        cpu_direct_compute(&plane, call, sample + source_of(deep, slice, tap) * slice_floats,
                           layer->input_channels, pixels, (cpu_range){0, layer->channels}, &sink,
                           scratch);
    }
    cpu_layer_activate(layer, call, &whole, count, 0);
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const volume *v = job->state;
    const size_t height = v->layer.down.output, width = v->layer.across.output;
    float *scratch =
        (float *)ferry_call_scratch(job->call) + (size_t)worker * v->plane.scratch_floats;
    for (size_t part = begin; part < end; part++) {
        const cpu_range bands = cpu_share(v->layer.batch * v->bands, 1, part, v->parts);
        for (size_t i = bands.begin; i < bands.end && !ferry_host_cancelled(job->call->host); i++) {
            const size_t line = i % v->bands * v->band_lines;
            compute_band(v, job->call, i / v->bands,
                         (cpu_range){line * width, cpu_min(line + v->band_lines, height) * width},
                         scratch);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((const volume *)state)->parts, compute_parts);
}

ferry_status cpu_lower_volume(cpu_lowering *lowering, const cpu_layer *layer) {
    enum { BAND_FLOATS = 8192, FEWEST_BAND_PIXELS = 96 };
    volume *v = cpu_allocate(lowering, sizeof *v);
    if (!v)
        return cpu_no_memory(lowering);
    cpu_layer plane = v->layer = *layer;
    plane.narrow_type = CPU_F32;
    plane.activation = CPU_ACTIVATION_NONE;
    if (!cpu_direct_plan(lowering->context, &plane, &v->plane))
        return FERRY_OK;
    const cpu_packing *packing = &v->plane.packing;
    const size_t pixels = cpu_max(BAND_FLOATS / layer->channels, FEWEST_BAND_PIXELS);
    v->band_lines =
        v->plane.scratch_floats ? v->plane.band_lines : cpu_divide_up(pixels, layer->across.output);
    v->bands = cpu_divide_up(layer->down.output, v->band_lines);
    const size_t floats = layer->deep.taps * cpu_packed_floats(packing);
    v->parts = cpu_workers_for(lowering->context, (double)cpu_layer_pixels(layer) * (double)floats);
    char tag[80];
    snprintf(tag, sizeof tag, "volume %zu %zu %zu", packing->kernels->lanes, packing->width,
             packing->paired_run);
    FERRY_TRY(cpu_layer_pack(lowering, &v->layer,
                             &(cpu_filter_form){tag, floats, layer->deep.taps, fill_taps, v}));
    v->plane.layer.filter = v->layer.filter;
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&v->layer}, 1,
        (ferry_step){.kernel = "conv_3d",
                     .scratch_bytes = v->parts * v->plane.scratch_floats * sizeof(float),
                     .state = v,
                     .run = run});
}
