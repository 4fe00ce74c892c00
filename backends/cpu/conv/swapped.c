/* A fully connected layer whose filter changes between runs, on a few samples. It computes the
 * transposed product, so that the samples are packed and the filter is read where it lies. */
#include "cpu/conv/methods.h"

enum { BLOCK_CHANNELS = 48, MOST_SAMPLES = 64 };

typedef struct swapped {
    cpu_layer layer;
    cpu_packing packing; /* of the samples */
    size_t parts, products_at, turned_at, scratch_floats;
} swapped;

static size_t room_for_samples(const cpu_packing *packing) {
    return cpu_round_up(packing->columns, packing->kernels->lanes);
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const swapped *step = ((const cpu_job *)user)->state;
    const cpu_layer *layer = &step->layer;
    const cpu_packing *packing = &step->packing;
    const size_t depth = packing->depth, samples = packing->columns,
                 width = room_for_samples(packing);
    const float *filter = ferry_call_data(call, layer->filter);
    float *packed = (float *)ferry_call_scratch(call) + (size_t)worker * step->scratch_floats;
    float *products = packed + step->products_at, *turned = packed + step->turned_at;
    cpu_pack(packing, (cpu_matrix){ferry_call_data(call, layer->input), 1, depth},
             (cpu_range){0, samples}, packed);
    const cpu_sink output = cpu_layer_output(layer, call);
    size_t channel = cpu_share(layer->channels, 16, begin, step->parts).begin;
    size_t last = cpu_share(layer->channels, 16, end - 1, step->parts).end;
    for (; channel < last && !ferry_host_cancelled(call->host); channel += BLOCK_CHANNELS) {
        size_t count = cpu_min(BLOCK_CHANNELS, last - channel);
        cpu_walk rows = cpu_walk_rows(filter + channel * depth, count, depth, depth);
        for (size_t sample = 0; sample < width; sample += packing->width) {
            size_t panel = cpu_min(packing->width, width - sample);
            cpu_sink bare = cpu_sink_rows(products + sample, width, panel);
            packing->kernels->multiply[cpu_vectors_in(packing, panel) - 1](
                &rows, (cpu_panel){cpu_f32_factors(packed) + sample * depth, panel}, &bare);
        }
        packing->kernels->pack((cpu_matrix){products, 1, width}, samples, count, turned,
                               BLOCK_CHANNELS);
        cpu_sink sink = cpu_sink_part(&output, 0, channel, count);
        layer->activations->store(turned, BLOCK_CHANNELS, samples, &sink);
        cpu_layer_activate(layer, call, &sink, samples, channel);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((swapped *)state)->parts, compute_parts);
}

ferry_status cpu_lower_swapped(cpu_lowering *lowering, const cpu_layer *layer) {
    /* In multiplications, for each value that is transposed. */
    const double turn_cost = 8;
    const cpu_context *context = lowering->context;
    const size_t samples = cpu_layer_pixels(layer), depth = layer->input_channels;
    if (cpu_tensor(lowering, layer->filter)->data || !cpu_layer_is_pointwise(layer) ||
        layer->groups > 1)
        return FERRY_OK;
    cpu_packing packing = cpu_packing_for(context, depth, samples);
    double weights = (double)depth * (double)layer->channels;
    const size_t width = room_for_samples(&packing);
    double cost = (double)width * (weights + turn_cost * (double)(depth + 2 * layer->channels));
    if (samples > MOST_SAMPLES || cost >= weights * ((double)samples + turn_cost) ||
        cpu_packed_floats(&packing) * sizeof(float) > context->cache_bytes / 2)
        return FERRY_OK;
    swapped *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    *step = (swapped){*layer, packing,
                      cpu_min(cpu_workers_for(context, cost), cpu_divide_up(layer->channels, 16))};
    step->products_at = cpu_whole_lines(cpu_packed_floats(&packing));
    step->turned_at = step->products_at + BLOCK_CHANNELS * width;
    step->scratch_floats = step->turned_at + BLOCK_CHANNELS * width;
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&step->layer}, 1,
        (ferry_step){.kernel = "gemm_swapped",
                     .scratch_bytes = step->parts * step->scratch_floats * sizeof(float),
                     .state = step,
                     .run = run});
}
