/* Layers as a library's matrix product, with the weights as the file has them. A convolution's
 * windows are first copied out as rows, a block at a time. */
#include "cpu/conv/matmul.h"
#include "cpu/conv/methods.h"
#include "cpu/providers/providers.h"

#include <stdatomic.h>
#include <string.h>

enum { BLOCK_ROWS = 512, MOST_WINDOW_FLOATS = 1 << 20 };

typedef struct product_step {
    cpu_layer layer;
    cpu_batches batches;
    const cpu_library *library;
    size_t depth, parts, block_rows;
    size_t scratch_floats; /* 0 if the input is a matrix already */
    atomic_bool *failed;
} product_step;

static void copy_windows(const cpu_layer *layer, const float *input, cpu_range pixels, float *to) {
    const cpu_axis *down = &layer->down, *across = &layer->across;
    const size_t channels = layer->input_channels / layer->groups;
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        size_t line = pixel / across->output, image = line / down->output;
        size_t top = line % down->output * down->stride - down->before;
        size_t left = pixel % across->output * across->stride - across->before;
        for (size_t row = 0; row < down->taps; row++) {
            for (size_t tap = 0; tap < across->taps; tap++, to += channels) {
                size_t y = top + row * down->dilation, x = left + tap * across->dilation;
                size_t from = (image * down->input + y) * across->input + x;
                if (y < down->input && x < across->input)
                    memcpy(to, input + from * layer->input_channels, channels * sizeof *to);
                else
                    memset(to, 0, channels * sizeof *to);
            }
        }
    }
}

/* The rows belong to one matrix of the result. */
static void compute_block(const product_step *step, const ferry_call *call, cpu_range rows,
                          float *scratch) {
    const cpu_layer *layer = &step->layer;
    const cpu_batches *batches = &step->batches;
    const float *input = ferry_call_data(call, layer->input);
    const float *filter = ferry_call_data(call, layer->filter);
    size_t result = rows.begin / batches->rows, first = rows.begin % batches->rows;
    cpu_sink output = cpu_layer_output(layer, call);
    cpu_sink sink = cpu_sink_part(&output, rows.begin, 0, layer->channels);
    cpu_product p = {.rows = rows.end - rows.begin,
                     .columns = layer->channels / layer->groups,
                     .depth = step->depth,
                     .a = scratch,
                     .b = filter +
                          cpu_batches_find(batches, 1, result) * step->depth * layer->channels,
                     .c = sink.data,
                     .a_step = batches->left_transposed ? batches->rows : step->depth,
                     .b_step = batches->right_transposed ? step->depth : layer->channels,
                     .c_step = layer->channels,
                     .a_transposed = batches->left_transposed,
                     .b_transposed = batches->right_transposed};
    if (!scratch)
        p.a = input + cpu_batches_find(batches, 0, result) * batches->rows * p.depth +
              first * (p.a_transposed ? 1 : p.depth);
    for (size_t group = 0; group < layer->groups; group++) {
        if (scratch)
            copy_windows(layer, input + group * (layer->input_channels / layer->groups), rows,
                         scratch);
        if (!step->library->multiply(step->library, &p))
            *step->failed = true;
        p.b += p.columns * p.depth;
        p.c += p.columns;
    }
    layer->activations->store(sink.data, sink.row_step, p.rows, &sink);
    cpu_layer_activate(layer, call, &sink, p.rows, 0);
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const product_step *step = job->state;
    float *scratch = NULL;
    if (step->scratch_floats)
        scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * step->scratch_floats;
    for (size_t part = begin; part < end; part++) {
        cpu_range rows = cpu_share(cpu_layer_pixels(&step->layer), 1, part, step->parts);
        for (cpu_range block = rows;
             block.begin < rows.end && !ferry_host_cancelled(job->call->host);
             block.begin = block.end) {
            block.end = cpu_min(cpu_min(block.begin + step->block_rows, rows.end),
                                cpu_round_up(block.begin + 1, step->batches.rows));
            compute_block(step, job->call, block, scratch);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const product_step *step = state;
    cpu_run_parts(step, call, step->parts, compute_parts);
    if (atomic_exchange(step->failed, false))
        return call->host->fail(call->host, FERRY_BACKEND_ERROR, "%s failed in operator %d",
                                step->library->product_kernel, step->layer.op->index);
    return FERRY_OK;
}

static ferry_status lower(cpu_lowering *lowering, const cpu_layer *layer,
                          const cpu_library *library) {
    product_step *step = cpu_allocate(lowering, sizeof *step);
    atomic_bool *failed = cpu_allocate(lowering, sizeof *failed);
    if (!step || !failed)
        return cpu_no_memory(lowering);
    size_t rows = cpu_layer_pixels(layer);
    size_t depth = layer->down.taps * layer->across.taps * (layer->input_channels / layer->groups);
    size_t workers =
        cpu_workers_for(lowering->context, (double)rows * (double)(depth * layer->channels));
    *step = (product_step){.layer = *layer,
                           .batches = {.count = 1, .rows = rows, .right_transposed = true},
                           .library = library,
                           .depth = depth,
                           .parts = library->concurrent ? cpu_min(workers, rows) : 1,
                           .block_rows = cpu_min(BLOCK_ROWS, rows),
                           .failed = failed};
    if (layer->op->type == FERRY_OP_BATCH_MATMUL)
        step->batches = cpu_batches_of(lowering, layer->op);
    if (!cpu_layer_is_pointwise(layer) || layer->groups > 1) {
        step->block_rows = cpu_min(step->block_rows, cpu_divide_up(MOST_WINDOW_FLOATS, depth));
        step->scratch_floats = cpu_whole_lines(step->block_rows * depth);
    }
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&step->layer}, 1,
        (ferry_step){.kernel = library->product_kernel,
                     .scratch_bytes = step->parts * step->scratch_floats * sizeof(float),
                     .state = step,
                     .run = run});
}

ferry_status cpu_lower_onednn_product(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_library *library;
    FERRY_TRY(cpu_open_onednn(lowering->context, &library));
    return library ? lower(lowering, layer, library) : FERRY_OK;
}

ferry_status cpu_lower_openblas_product(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_library *library;
    FERRY_TRY(cpu_open_openblas(lowering->context, &library));
    return library ? lower(lowering, layer, library) : FERRY_OK;
}
