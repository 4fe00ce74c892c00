/* A fully connected layer on one sample. Its time is that of reading the weights, and after a ReLU
 * many inputs are zero, whose weights need not be read. */
#include "cpu/gemm/one_row.h"
#include "cpu/conv/direct.h"
#include "cpu/conv/methods.h"

typedef struct one_row {
    cpu_direct direct;
    const cpu_one_row_kernels *kernels;
    size_t parts, sums_at, narrowed_at, scratch_floats;
    /* Weights that overflow the cache are read in each direction by turns, so that a run starts
     * with what the one before left there. */
    bool takes_turns, goes_back;
} one_row;

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const one_row *step = ((const cpu_job *)user)->state;
    const cpu_layer *layer = &step->direct.layer;
    const cpu_packing *packing = &step->direct.packing;
    const cpu_factor *packed = ferry_call_data(call, layer->filter);
    float *scratch = (float *)ferry_call_scratch(call) + (size_t)worker * step->scratch_floats;
    float *sums = scratch + step->sums_at;
    cpu_sparse_row row = {ferry_call_data(call, layer->input), (uint32_t *)scratch};
    if (step->direct.type != CPU_F32) {
        cpu_factor *narrowed = (cpu_factor *)(scratch + step->narrowed_at);
        packing->kernels->narrow(&row.values->f32, 0, 1, layer->input_channels, narrowed);
        row.values = narrowed;
    }
    row.count = step->kernels->list(row.values, packing->depth, (uint32_t *)scratch);
    cpu_range columns = {0, packing->columns};
    if (step->parts > 1)
        columns = (cpu_range){cpu_share(columns.end, packing->width, begin, step->parts).begin,
                              cpu_share(columns.end, packing->width, end - 1, step->parts).end};
    const size_t last = step->goes_back ? (columns.end - 1) / packing->width * packing->width : 0;
    for (size_t at = columns.begin; at < columns.end; at += packing->width) {
        const size_t column = step->goes_back ? last - (at - columns.begin) : at;
        size_t vectors = cpu_vectors_in(packing, cpu_min(packing->width, columns.end - column));
        step->kernels->multiply[vectors - 1](&row, packed + column * packing->depth, sums + column);
    }
    cpu_sink output = cpu_layer_output(layer, call);
    cpu_sink sink = cpu_sink_part(&output, 0, columns.begin, columns.end - columns.begin);
    layer->activations->store(sums + columns.begin, 0, 1, &sink);
    cpu_layer_activate(layer, call, &sink, 1, columns.begin);
}

static ferry_status run(void *state, const ferry_call *call) {
    one_row *step = state;
    if (step->takes_turns)
        step->goes_back = !step->goes_back;
    return cpu_run_parts(step, call, step->parts, compute_parts);
}

ferry_status cpu_lower_one_row(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_context *context = lowering->context;
    if (cpu_layer_pixels(layer) > 1 || !cpu_layer_is_pointwise(layer) || layer->groups > 1 ||
        !cpu_tensor(lowering, layer->filter)->data)
        return FERRY_OK;
    one_row *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    cpu_direct_plan(context, layer, &step->direct);
    static const char *const names[CPU_FACTOR_TYPES] = {"gemm_one_row", "gemm_one_row_bf16"};
    step->kernels = context->kernels->products[step->direct.type].one_row;
    if (!step->kernels)
        return FERRY_OK;
    step->parts = cpu_choose_grid(context, &step->direct.packing, 1, 1, 0).across;
    step->takes_turns = cpu_packed_floats(&step->direct.packing) * sizeof(float) / step->parts >
                        context->cache_bytes / 2;
    step->sums_at = cpu_whole_lines(layer->input_channels + 16);
    step->narrowed_at = step->sums_at + cpu_whole_lines(layer->channels);
    step->scratch_floats = step->narrowed_at + step->direct.scratch_floats;
    FERRY_TRY(cpu_direct_pack(lowering, &step->direct));
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&step->direct.layer}, 1,
        (ferry_step){.kernel = names[step->direct.type],
                     .scratch_bytes = step->parts * step->scratch_floats * sizeof(float),
                     .state = step,
                     .run = run});
}
