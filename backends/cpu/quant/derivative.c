/* The step that takes a derivative back through a large dynamic-range layer. */
#include "cpu/quant/derivative.h"
#include "cpu/quant/quant.h"

#include <math.h>

enum { MOST_BAND_ROWS = 44 * DERIVATIVE_TILE_ROWS };

typedef struct derivative_step {
    const quant_derivative_kernels *kernels;
    streamed_strip weights; /* of the whole layer, without `data` */
    ferry_quantization quantization;
    int32_t derivative, filter, result;
    bool accumulate;
    size_t rows, worker_bytes;
    cpu_grid grid;
} derivative_step;

static void compute_band(const derivative_step *step, const ferry_call *call, cpu_range rows,
                         cpu_range columns, void *scratch) {
    const size_t channels = step->weights.channels, depth = step->weights.form.depth;
    const float *derivative = ferry_call_data(call, step->derivative);
    derivative_terms terms = {.scale_step = step->quantization.count > 1,
                              .derivative_step = channels,
                              .rows = rows.end - rows.begin,
                              .result =
                                  (float *)ferry_call_data(call, step->result) + rows.begin * depth,
                              .columns = columns};
    for (size_t first = 0; first < channels && !ferry_host_cancelled(call->host);
         first += DERIVATIVE_CHANNELS) {
        terms.weights = streamed_channels(&step->weights, ferry_call_data(call, step->filter),
                                          first, DERIVATIVE_CHANNELS);
        if (!terms.weights.form.blockwise)
            terms.scales = step->quantization.scales + first * terms.scale_step;
        terms.derivative = derivative + rows.begin * channels + first;
        terms.accumulate = step->accumulate || first > 0;
        step->kernels->add_terms(&terms, scratch);
    }
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const derivative_step *step = job->state;
    char *scratch = (char *)ferry_call_scratch(job->call) + step->worker_bytes * (size_t)worker;
    for (size_t part = begin; part < end; part++) {
        const cpu_range rows = cpu_share(step->rows, 1, part / step->grid.across, step->grid.down);
        const cpu_range columns = cpu_share(step->weights.form.depth, STREAMED_GROUP,
                                            part % step->grid.across, step->grid.across);
        const size_t count = rows.end - rows.begin, bands = cpu_divide_up(count, MOST_BAND_ROWS);
        for (size_t i = 0; i < bands; i++) {
            const cpu_range own = cpu_share(count, DERIVATIVE_TILE_ROWS, i, bands);
            compute_band(step, job->call, (cpu_range){rows.begin + own.begin, rows.begin + own.end},
                         columns, scratch);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const derivative_step *step = state;
    return cpu_run_parts(step, call, step->grid.down * step->grid.across, compute_parts);
}

/* Workers that share rows each round them, and those that share columns each stage their weights.
 */
static cpu_grid share_work(const cpu_context *context, size_t rows, const streamed_strip *weights) {
    const double rounding_cost = 64, staging_cost = 12; /* in columns, and in rows */
    const size_t groups = weights->form.depth / STREAMED_GROUP;
    const size_t workers = cpu_workers_for(
        context, ((double)rows / 4 + 2) * (double)weights->channels * (double)weights->form.depth);
    cpu_grid best = {1, 1};
    double least = INFINITY;
    for (size_t down = 1; down <= cpu_min(workers, rows); down++) {
        const size_t across = cpu_min(workers / down, groups);
        const size_t own_rows = cpu_round_up(cpu_divide_up(rows, down), DERIVATIVE_TILE_ROWS);
        const size_t own_columns = cpu_divide_up(groups, across) * STREAMED_GROUP;
        const double cost =
            ((double)own_rows + staging_cost) * ((double)own_columns + rounding_cost);
        if (cost < least)
            least = cost, best = (cpu_grid){down, across};
    }
    return best;
}

ferry_status quant_add_derivative(cpu_lowering *lowering, const streamed_strip *weights,
                                  int32_t derivative, int32_t result, bool accumulate) {
    derivative_step *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    const cpu_context *context = lowering->context;
    *step = (derivative_step){.kernels = context->kernels->quantized.derivative,
                              .weights = *weights,
                              .quantization = cpu_input(lowering, 1)->quantization,
                              .derivative = derivative,
                              .filter = lowering->op->inputs[1],
                              .result = result,
                              .accumulate = accumulate,
                              .rows = ferry_tensor_elements(cpu_output(lowering, 0)) /
                                      weights->channels};
    step->grid = share_work(context, step->rows, weights);
    step->worker_bytes =
        step->kernels->scratch_bytes(weights->form, cpu_min(step->rows, MOST_BAND_ROWS));
    return cpu_add_step(
        lowering, (ferry_step){.kernel = "dynamic_range_backward",
                               .reads = (const int32_t[]){derivative, step->filter, result},
                               .read_count = 2 + accumulate,
                               .writes = &step->result,
                               .write_count = 1,
                               .scratch_bytes = step->worker_bytes * (size_t)context->host->threads,
                               .state = step,
                               .run = run});
}
