/* Dynamic-range layers of many rows. A block of rows is rounded once, while it is in the cache, for
 * all the layers that read it. A layer that alone reads another's result joins its step, so the
 * wide tensor of a feed-forward block never exists as a whole. */
#include "cpu/quant/dynamic.h"
#include "cpu/quant/gemm.h"

#include <math.h>
#include <stdatomic.h>

enum {
    MOST_LAYERS = 3,
    FEWEST_ROWS = 16, /* for each worker, which reads all the weights */
    ROW_MULTIPLE = 12,
    DEEPEST = 1 << 16,
    ROUNDED_VALUES = 6144, /* at a time, unless a row has more */
};

typedef struct dense_layer {
    cpu_layer layer; /* with what it has absorbed */
    quant_gemm_layer gemm;
    size_t row_bytes; /* of its staged input */
    uint32_t row_offsets[QUANT_BLOCK_ROWS];
} dense_layer;

typedef struct dense_step {
    const quant_dynamic_kernels *dynamic;
    dense_layer layers[MOST_LAYERS];
    size_t layer_count;
    bool is_chain; /* the second layer reads the first; otherwise all read one input */
    size_t rows, block_rows, workers;
    size_t grids_at, staged_at, hidden_at, expanded_at, worker_bytes; /* in a worker's scratch */
} dense_step;

typedef struct block {
    const dense_step *step;
    const ferry_call *call;
    size_t first, rows;
    void *room; /* for sums, or for rounded rows */
    quant_grid *grids;
    int8_t *staged;
    float *hidden;
    int8_t *expanded; /* a block of columns of weights that keep 4 bits */
} block;

static size_t rounded_rows(size_t depth) {
    return cpu_max(ROUNDED_VALUES / depth, 1);
}

/* `maker`, unless NULL, is the layer whose activation these rows still lack. */
static void stage_rows(const block *b, const dense_layer *d, float *from, const cpu_layer *maker) {
    const size_t depth = d->layer.input_channels, most = rounded_rows(depth);
    for (size_t row = 0; row < b->rows; row += most) {
        const size_t count = cpu_min(most, b->rows - row);
        const cpu_sink part = cpu_sink_rows(from + row * depth, depth, depth);
        if (maker)
            cpu_layer_activate(maker, b->call, &part, count, 0);
        b->step->dynamic->round_rows(b->room, b->grids + row, part.data, count, depth);
        for (size_t i = 0; i < count; i++)
            d->gemm.kernels.stage(b->staged + (row + i) * d->row_bytes,
                                  (const int8_t *)b->room + i * depth,
                                  &(quant_row){.count = depth});
    }
}

/* Computes a patch of the product by way of its sums. */
static void multiply_patch(const block *b, const dense_layer *d, const quant_float_gemm *whole,
                           size_t row, size_t column) {
    const quant_gemm_kernels *kernels = &d->gemm.kernels;
    const size_t columns = cpu_min(whole->sink.columns - column, QUANT_BLOCK_COLUMNS);
    const size_t rows = cpu_min(b->rows - row, QUANT_BLOCK_ROWS);
    const size_t stride = cpu_round_up(columns, kernels->lanes);
    kernels->multiply(
        &(quant_gemm){.staged = b->staged + row * d->row_bytes,
                      .row_offsets = d->row_offsets,
                      .step_offsets = d->gemm.parts->step_offsets,
                      .weights = whole->weights + column * whole->steps * kernels->depth,
                      .starts = quant_zeros,
                      .rows = rows,
                      .steps = whole->steps,
                      .columns = columns,
                      .panel_bytes = quant_panel_bytes(kernels, whole->steps),
                      .sink = {b->room, stride}});
    cpu_sink sink = cpu_sink_part(&whole->sink, row, column, columns);
    d->gemm.layer.values->sums_to_floats(
        &(quant_block){.sums = b->room,
                       .scales = whole->scales + column,
                       .output = sink.data,
                       .rows = rows,
                       .columns = columns,
                       .sum_stride = stride,
                       .output_stride = sink.row_step},
        &(quant_to_float){.column_sums = whole->weight_sums + column,
                          .biases = sink.bias,
                          .grids = b->grids + row,
                          .by_row = true,
                          .offset = whole->offset,
                          .low = sink.addend ? -INFINITY : sink.low,
                          .high = sink.addend ? INFINITY : sink.high});
    sink.bias = NULL;
    if (sink.addend)
        d->layer.activations->store(sink.data, sink.row_step, rows, &sink);
}

static const int8_t *panels_of(const block *b, const dense_layer *d) {
    return (const int8_t *)ferry_call_data(b->call, d->gemm.layer.packed) +
           d->gemm.padded_columns * quant_channel_bytes(&d->gemm.layer);
}

static void multiply_columns(const block *b, const dense_layer *d, const quant_float_gemm *gemm) {
    const quant_gemm_kernels *kernels = &d->gemm.kernels;
    const cpu_sink *sink = &gemm->sink;
    const bool is_whole = !sink->addend || sink->addend_columns == sink->columns;
    size_t column = is_whole && kernels->multiply_floats ? kernels->multiply_floats(gemm) : 0;
    for (; column < sink->columns; column += QUANT_BLOCK_COLUMNS)
        for (size_t row = 0; row < b->rows; row += QUANT_BLOCK_ROWS)
            multiply_patch(b, d, gemm, row, column);
}

/* Each expanded panel may overhang the place of the next. */
static void multiply_nibbles(const block *b, const dense_layer *d, const quant_float_gemm *whole) {
    const quant_gemm_layer *g = &d->gemm;
    const size_t half = g->half_panel_bytes;
    const uint8_t *nibbles = (const uint8_t *)whole->weights;
    for (size_t column = 0; column < whole->sink.columns; column += QUANT_BLOCK_COLUMNS) {
        const size_t count = cpu_min(whole->sink.columns - column, QUANT_BLOCK_COLUMNS);
        for (size_t i = 0; i * g->kernels.lanes < count; i++, nibbles += half)
            g->layer.values->expand_nibbles(
                b->expanded + i * quant_panel_bytes(&g->kernels, whole->steps), nibbles, half);
        quant_float_gemm part = *whole;
        part.weights = b->expanded;
        part.next_weights = (const int8_t *)nibbles;
        part.weight_sums += column;
        part.scales += column;
        part.sink = cpu_sink_part(&whole->sink, 0, column, count);
        multiply_columns(b, d, &part);
    }
}

static void multiply(const block *b, size_t index, const cpu_sink *sink) {
    const dense_layer *d = &b->step->layers[index];
    const quant_gemm_layer *g = &d->gemm;
    const quant_channels channels =
        quant_channels_at(ferry_call_data(b->call, g->layer.packed), g->padded_columns);
    const quant_float_gemm gemm = {
        .staged = b->staged,
        .grids = b->grids,
        .weights = panels_of(b, d),
        .next_weights = panels_of(b, &b->step->layers[(index + 1) % b->step->layer_count]),
        .weight_sums = channels.weight_sums,
        .scales = channels.scales,
        .rows = b->rows,
        .row_bytes = d->row_bytes,
        .steps = g->parts->steps,
        .offset = g->kernels.offset,
        .sink = *sink};
    (g->half_panel_bytes ? multiply_nibbles : multiply_columns)(b, d, &gemm);
}

static void compute_block(const block *b) {
    const dense_step *step = b->step;
    const cpu_layer *first = &step->layers[0].layer;
    float *input = ferry_call_data(b->call, first->input);
    stage_rows(b, &step->layers[0], input + b->first * first->input_channels, NULL);
    if (step->is_chain) {
        const cpu_sink hidden = cpu_layer_sink(first, b->call, b->hidden, first->channels);
        multiply(b, 0, &hidden);
        stage_rows(b, &step->layers[1], b->hidden, first);
    }
    for (size_t i = step->is_chain; i < step->layer_count; i++) {
        const cpu_layer *layer = &step->layers[i].layer;
        const cpu_sink whole = cpu_layer_output(layer, b->call);
        const cpu_sink sink = cpu_sink_part(&whole, b->first, 0, layer->channels);
        multiply(b, i, &sink);
        cpu_layer_activate(layer, b->call, &sink, b->rows, 0);
    }
}

typedef struct block_queue {
    const dense_step *step;
    atomic_size_t *taken; /* beyond each worker's first */
} block_queue;

static void take_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const block_queue *queue = job->state;
    const dense_step *step = queue->step;
    int8_t *scratch = (int8_t *)ferry_call_scratch(job->call) + begin * step->worker_bytes;
    block b = {.step = step,
               .call = job->call,
               .room = scratch,
               .grids = (quant_grid *)(scratch + step->grids_at),
               .staged = scratch + step->staged_at,
               .hidden = (float *)(scratch + step->hidden_at),
               .expanded = scratch + step->expanded_at};
    while (!ferry_host_cancelled(job->call->host)) {
        size_t index =
            begin < end
                ? begin++
                : step->workers + atomic_fetch_add_explicit(queue->taken, 1, memory_order_relaxed);
        b.first = index * step->block_rows;
        if (b.first >= step->rows)
            return;
        b.rows = cpu_min(step->block_rows, step->rows - b.first);
        compute_block(&b);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const dense_step *step = state;
    _Alignas(64) atomic_size_t taken = 0;
    return cpu_run_parts(&(block_queue){step, &taken}, call, step->workers, take_blocks);
}

/* ---- Planning ---- */

static size_t count_workers(const cpu_lowering *lowering, const cpu_layer *layer) {
    const double products_per_cycle = 32;
    return quant_workers(lowering, (double)cpu_layer_pixels(layer) *
                                       (double)(layer->input_channels * layer->channels) /
                                       products_per_cycle);
}

/* Fills in the next layer, if the operator can be one. It is not counted yet. */
static bool describe(const cpu_lowering *lowering, dense_step *step, const ferry_operator *op) {
    if ((op->type != FERRY_OP_FULLY_CONNECTED && op->type != FERRY_OP_CONV_2D) ||
        quant_streams_weights(lowering, op, &(streamed_strip){0}))
        return false;
    dense_layer *d = &step->layers[step->layer_count];
    const quant_layer *q = &d->gemm.layer;
    cpu_lowering at = *lowering;
    at.op = op;
    if (!quant_layer_describe(&at, &d->gemm.layer))
        return false;
    cpu_layer_measure(lowering, op, &d->layer);
    const size_t rows = cpu_layer_pixels(&d->layer);
    return q->kind == QUANT_DYNAMIC && quant_rounds_by_pixel(q) && q->groups == 1 &&
           q->filter_tensor->data && (!q->bias_tensor || q->bias_tensor->data) &&
           q->input_channels <= DEEPEST &&
           (step->layer_count ? rows == step->rows
                              : rows >= FEWEST_ROWS * count_workers(lowering, &d->layer));
}

static void add_layer(cpu_lowering *lowering, dense_step *step) {
    cpu_layer_fuse(lowering, &step->layers[step->layer_count++].layer, true);
}

static const ferry_operator *waiting_at(const cpu_lowering *lowering, int32_t position) {
    const ferry_node *node = lowering->partition->nodes[position];
    bool waits = node->kind == FERRY_NODE_FORWARD && !node->differentiated &&
                 !lowering->done[position] && lowering->node_count < CPU_MAX_FUSED;
    return waits ? node->op : NULL;
}

static void add_siblings(cpu_lowering *lowering, dense_step *step) {
    enum { FARTHEST = 64 };
    const int32_t first = lowering->nodes[0], input = lowering->op->inputs[0];
    for (int32_t at = first + 1; at < lowering->partition->node_count && at < first + FARTHEST &&
                                 step->layer_count < MOST_LAYERS;
         at++) {
        const ferry_operator *op = waiting_at(lowering, at);
        if (op && ferry_operator_input(op, 0) == input && describe(lowering, step, op)) {
            cpu_absorb(lowering, at);
            add_layer(lowering, step);
        }
    }
}

static void add_reader(cpu_lowering *lowering, dense_step *step) {
    const ferry_partition *partition = lowering->partition;
    const int32_t kept_nodes = lowering->node_count;
    int32_t id = step->layers[0].layer.output;
    for (const ferry_operator *op; (op = cpu_next(lowering, id)) && op->inputs[0] == id &&
                                   waiting_at(lowering, partition->sole_reader(partition, id));) {
        id = cpu_absorb_next(lowering, id);
        if (op->type == FERRY_OP_RESHAPE)
            continue;
        step->is_chain = describe(lowering, step, op);
        break;
    }
    if (step->is_chain)
        add_layer(lowering, step);
    else
        lowering->node_count = kept_nodes;
}

static void lay_out(const cpu_lowering *lowering, dense_step *step) {
    enum { FEWEST_BLOCK_ROWS = 48, MOST_BLOCK_ROWS = 240 };
    const cpu_layer *first = &step->layers[0].layer;
    size_t row_bytes = 0, weights = 0, expanded_bytes = 0;
    for (const dense_layer *d = step->layers; d < step->layers + step->layer_count; d++) {
        row_bytes = cpu_max(row_bytes, d->row_bytes);
        weights += d->gemm.matrix_bytes;
        expanded_bytes = cpu_max(expanded_bytes, d->gemm.block_bytes);
    }
    const size_t hidden_bytes = step->is_chain * first->channels * sizeof(float);
    size_t most = lowering->context->cache_bytes / 2 / (row_bytes + hidden_bytes);
    most = cpu_min(cpu_max(most, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    /* A run can be cancelled between blocks. */
    most = cpu_min(most, cpu_max(4 * (size_t)CPU_SLICE_COST / (weights + 1), FEWEST_BLOCK_ROWS));
    step->workers = count_workers(lowering, first);
    const size_t blocks = cpu_round_up(cpu_divide_up(step->rows, most), step->workers);
    step->block_rows = cpu_round_up(cpu_divide_up(step->rows, blocks), ROW_MULTIPLE);
    step->workers = cpu_min(step->workers, cpu_divide_up(step->rows, step->block_rows));
    step->grids_at = cpu_max(sizeof(int32_t) * QUANT_BLOCK_ROWS * QUANT_BLOCK_COLUMNS, row_bytes);
    step->staged_at = step->grids_at + cpu_round_up(step->block_rows * sizeof(quant_grid), 64);
    step->hidden_at = step->staged_at + step->block_rows * row_bytes + QUANT_SLACK;
    step->expanded_at = step->hidden_at + cpu_round_up(step->block_rows * hidden_bytes, 64);
    step->worker_bytes = step->expanded_at + expanded_bytes;
}

ferry_status quant_lower_dense(cpu_lowering *lowering) {
    dense_step made = {.dynamic = lowering->context->kernels->quantized.dynamic};
    if (!describe(lowering, &made, lowering->op))
        return FERRY_OK;
    dense_step *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    *step = made;
    const cpu_layer *first = &step->layers[0].layer;
    step->rows = cpu_layer_pixels(first);
    add_layer(lowering, step);
    if (!cpu_input(lowering, 0)->is_variable)
        add_siblings(lowering, step);
    if (step->layer_count == 1 && first->addend < 0)
        add_reader(lowering, step);
    int32_t reads[1 + 4 * MOST_LAYERS] = {first->input}, writes[MOST_LAYERS];
    ferry_step added = {.kernel = "dynamic_range_gemm_rows",
                        .reads = reads,
                        .read_count = 1,
                        .writes = writes,
                        .state = step,
                        .run = run};
    for (dense_layer *d = step->layers; d < step->layers + step->layer_count; d++) {
        FERRY_TRY(quant_pack_for_rows(lowering, &d->gemm));
        d->row_bytes = cpu_round_up(d->layer.input_channels * d->gemm.kernels.value_bytes, 64);
        for (size_t row = 0; row < QUANT_BLOCK_ROWS; row++)
            d->row_offsets[row] = (uint32_t)(row * d->row_bytes);
        reads[added.read_count++] = d->gemm.layer.packed;
        reads[added.read_count++] = d->layer.bias;
        reads[added.read_count++] = d->layer.addend;
        reads[added.read_count++] = d->layer.slopes;
        if (!step->is_chain || d > step->layers)
            writes[added.write_count++] = d->layer.output;
    }
    lay_out(lowering, step);
    added.scratch_bytes = step->workers * step->worker_bytes;
    return cpu_add_step(lowering, added);
}
