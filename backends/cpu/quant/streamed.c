/* Large dynamic-range layers. One step rounds an input and computes all the layers that read it. */
#include "cpu/quant/streamed.h"
#include "cpu/quant/quant.h"

#include <math.h>
#include <string.h>

enum { MOST_LAYERS = 4, MOST_BAND_ROWS = 128 };

typedef struct streamed_layer {
    cpu_layer layer;
    streamed_strip weights;   /* of the whole layer, without `data` */
    const float *scales;      /* by channel; NULL for blockwise weights */
    size_t scale_step;        /* 0 if there is one scale, which is then repeated for a strip */
    bool is_gate, is_product; /* a product follows its gate, and multiplies that one's result */
} streamed_layer;

/* Where things lie in a worker's scratch memory. */
typedef struct scratch_places {
    size_t rounded, listed, panels, sums, shifts, end;
} scratch_places;

typedef struct streamed_step {
    const quant_streamed_kernels *kernels;
    streamed_form form;
    streamed_sizes sizes;
    streamed_layer layers[MOST_LAYERS];
    size_t layer_count, strips; /* a gate and its product count as one strip */
    size_t rows, band_rows, most_single_rows;
    cpu_grid grid;
    scratch_places places;
} streamed_step;

/* Some rows of the input, rounded. The first lie in panels, and the few that are left by
 * themselves.
 */
typedef struct band {
    const streamed_step *step;
    const ferry_call *call;
    char *scratch;
    size_t first, panel_rows, panels, single_rows;
    bool has_shifts;
} band;

static void round_band(band *b, cpu_range rows) {
    const streamed_step *step = b->step;
    const quant_streamed_kernels *k = step->kernels;
    const size_t count = rows.end - rows.begin, rest = count % (k->lanes * k->panel_unit);
    b->first = rows.begin;
    b->single_rows = rest <= step->most_single_rows ? rest : 0;
    b->panel_rows = count - b->single_rows;
    b->panels = cpu_round_up(cpu_divide_up(b->panel_rows, k->lanes), k->panel_unit);
    b->has_shifts = false;
    const float *input = ferry_call_data(b->call, step->layers[0].layer.input);
    char *rounded = b->scratch + step->places.rounded, *listed = b->scratch + step->places.listed;
    char *panel = b->scratch + step->places.panels;
    float *shifts = (float *)(b->scratch + step->places.shifts);
    for (size_t i = 0; i < count; i++) {
        char *row = rounded + i % k->lanes * step->sizes.row;
        shifts[i] = k->round_row(step->form, input + (rows.begin + i) * step->form.depth, row);
        b->has_shifts |= shifts[i] != 0;
        if (i >= b->panel_rows)
            k->list_row(step->form, row, listed + (1 + i - b->panel_rows) * step->sizes.listed_row);
        else if ((i + 1) % k->lanes == 0 || i + 1 == b->panel_rows)
            k->make_panel(step->form, rounded, i % k->lanes + 1,
                          panel + i / k->lanes * step->sizes.panel);
    }
    if (b->panels > cpu_divide_up(b->panel_rows, k->lanes))
        memset(panel + (b->panels - 1) * step->sizes.panel, 0, step->sizes.panel);
    if (b->has_shifts) {
        k->round_row(step->form, NULL, rounded);
        k->list_row(step->form, rounded, listed);
    }
}

/* The weights push everything else out of the cache. */
static void fetch(const void *data, size_t bytes) {
    for (size_t i = 0; data && i <= bytes; i += CPU_LINE_BYTES)
        cpu_fetch_near((uintptr_t)data + i);
}

/* The kernels prefetch what follows, so a worker's first strip of a layer is left to this. */
static void fetch_first_strip(const streamed_strip *strip) {
    const size_t weights = STREAMED_STRIP * strip->form.depth;
    fetch(strip->block_scales, (weights >> strip->block_shift) * streamed_scale_bytes(strip));
    fetch(strip->data, STREAMED_AHEAD);
}

static void compute_strip(const band *b, const streamed_layer *s, size_t first, bool is_first) {
    const streamed_step *step = b->step;
    const quant_streamed_kernels *k = step->kernels;
    const streamed_strip strip = streamed_channels(
        &s->weights, ferry_call_data(b->call, s->layer.filter), first, STREAMED_STRIP);
    const cpu_sink whole = cpu_layer_output(&s->layer, b->call);
    const cpu_sink sink = cpu_sink_part(&whole, b->first, first, strip.channels);
    const char *listed = b->scratch + step->places.listed;
    float *weight_sums = (float *)(b->scratch + step->places.sums);
    float *sums = weight_sums + STREAMED_STRIP;
    streamed_result result = {.sink = sink,
                              .rows = b->panel_rows,
                              .scales = s->scales ? s->scales + first * s->scale_step : NULL,
                              .shifts = (const float *)(b->scratch + step->places.shifts),
                              .weight_sums = b->has_shifts ? weight_sums : NULL,
                              .multiplies = s->is_product};
    if (is_first)
        fetch_first_strip(&strip);
    fetch(result.scales, STREAMED_STRIP * sizeof(float));
    fetch(sink.bias, STREAMED_STRIP * sizeof(float));
    if (b->panels)
        k->multiply_panels(&strip, b->scratch + step->places.panels, b->panels, &result, sums,
                           b->scratch);
    if (b->has_shifts)
        k->multiply_row(&strip, listed, weight_sums, b->scratch);
    if (b->panels)
        k->store_panels(sums, &result);
    result.shifts += b->panel_rows;
    for (size_t i = 0; i < b->single_rows; i++, result.shifts++) {
        result.sink = cpu_sink_part(&sink, b->panel_rows + i, 0, strip.channels);
        k->multiply_row(&strip, listed + (1 + i) * step->sizes.listed_row, sums, b->scratch);
        k->store_row(sums, &result);
    }
    cpu_layer_activate(&s->layer, b->call, &sink, b->panel_rows + b->single_rows, first);
}

/* `strips` counts through all the layers. */
static void compute_band(const band *b, cpu_range strips) {
    const streamed_step *step = b->step;
    size_t before = 0;
    for (const streamed_layer *s = step->layers; s < step->layers + step->layer_count; s++) {
        if (s->is_product)
            continue;
        const size_t end = before + cpu_divide_up(s->layer.channels, STREAMED_STRIP);
        const size_t begin = cpu_max(before, strips.begin);
        for (size_t i = begin; i < cpu_min(end, strips.end); i++) {
            if (ferry_host_cancelled(b->call->host))
                return;
            compute_strip(b, s, (i - before) * STREAMED_STRIP, i == begin);
            if (s->is_gate)
                compute_strip(b, s + 1, (i - before) * STREAMED_STRIP, i == begin);
        }
        before = end;
    }
}

/* Rows are cut at the same places whatever the number of workers, so their results are the same. */
static size_t row_unit(const streamed_step *step) {
    return 2 * step->kernels->lanes;
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const streamed_step *step = job->state;
    band b = {step, job->call,
              (char *)ferry_call_scratch(job->call) + step->places.end * (size_t)worker};
    for (size_t part = begin; part < end; part++) {
        cpu_range rows =
            cpu_share(step->rows, row_unit(step), part / step->grid.across, step->grid.down);
        const size_t count = rows.end - rows.begin, bands = cpu_divide_up(count, step->band_rows);
        for (size_t i = 0; i < bands && !ferry_host_cancelled(job->call->host); i++) {
            cpu_range own = cpu_share(count, row_unit(step), i, bands);
            round_band(&b, (cpu_range){rows.begin + own.begin, rows.begin + own.end});
            compute_band(&b,
                         cpu_share(step->strips, 1, part % step->grid.across, step->grid.across));
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const streamed_step *step = state;
    return cpu_run_parts(step, call, step->grid.down * step->grid.across, compute_parts);
}

/* ---- Planning ---- */

/* The host asks for groups only of layers with large symmetric weights, and plain blocks. */
bool quant_streams_weights(const cpu_lowering *lowering, const ferry_operator *op,
                           streamed_strip *weights) {
    if (op->type != FERRY_OP_FULLY_CONNECTED || op->params.mode != 1 || op->params.weight_only)
        return false;
    const ferry_tensor *filter = cpu_tensor(lowering, op->inputs[1]);
    const ferry_tensor *bias = cpu_tensor(lowering, ferry_operator_input(op, 2));
    const ferry_blocks *blocks = filter->blocks;
    *weights = (streamed_strip){
        {(size_t)filter->shape.dims[1], filter->type == FERRY_INT4, blocks != NULL},
        (size_t)filter->shape.dims[0]};
    if (blocks) {
        weights->block_scales = blocks->scales;
        weights->scale_type = blocks->scale_type;
        weights->block_shift = __builtin_ctz((unsigned)blocks->shape.dims[1]);
    }
    return (!bias || bias->type == FERRY_FLOAT32) &&
           cpu_tensor(lowering, op->outputs[0])->type == FERRY_FLOAT32;
}

static ferry_status add_layer(cpu_lowering *lowering, streamed_step *step, const ferry_operator *op,
                              const streamed_strip *weights) {
    streamed_layer *s = &step->layers[step->layer_count++];
    s->weights = *weights;
    cpu_layer_measure(lowering, op, &s->layer);
    cpu_layer_fuse(lowering, &s->layer, true);
    const ferry_quantization *q = &cpu_tensor(lowering, s->layer.filter)->quantization;
    s->scales = q->count ? q->scales : NULL;
    s->scale_step = q->count > 1;
    if (q->count != 1)
        return FERRY_OK;
    float *repeated = cpu_allocate(lowering, STREAMED_STRIP * sizeof *repeated);
    for (size_t i = 0; repeated && i < STREAMED_STRIP; i++)
        repeated[i] = q->scales[0];
    s->scales = repeated;
    return repeated ? FERRY_OK : cpu_no_memory(lowering);
}

static bool exists_already(const cpu_lowering *lowering, int32_t tensor) {
    int32_t producer = tensor < 0 ? -1 : lowering->partition->producer(lowering->partition, tensor);
    return producer < lowering->nodes[0] || lowering->done[producer];
}

/* Absorbs the later layers that round the same input in the same way. */
static ferry_status add_siblings(cpu_lowering *lowering, streamed_step *step) {
    enum { FARTHEST = 64 };
    const ferry_partition *partition = lowering->partition;
    const int32_t first = lowering->nodes[0];
    for (int32_t at = first + 1; at < partition->node_count && at < first + FARTHEST; at++) {
        const ferry_node *node = partition->nodes[at];
        streamed_strip weights;
        if (step->layer_count == MOST_LAYERS || lowering->node_count + 2 > CPU_MAX_FUSED)
            break;
        if (node->kind != FERRY_NODE_FORWARD || node->differentiated || lowering->done[at] ||
            !quant_streams_weights(lowering, node->op, &weights) ||
            node->op->inputs[0] != lowering->op->inputs[0] ||
            weights.form.depth != step->form.depth || weights.form.nibbles != step->form.nibbles ||
            weights.form.blockwise != step->form.blockwise ||
            !exists_already(lowering, node->op->inputs[1]) ||
            !exists_already(lowering, ferry_operator_input(node->op, 2)))
            continue;
        cpu_absorb(lowering, at);
        FERRY_TRY(add_layer(lowering, step, node->op, &weights));
    }
    return FERRY_OK;
}

/* Absorbs a GLU of two layers. */
static void join_gate(cpu_lowering *lowering, streamed_step *step) {
    streamed_layer *first = &step->layers[0], *second = &step->layers[1];
    if (step->layer_count != 2 || first->layer.channels != second->layer.channels ||
        first->layer.activation || second->layer.activation)
        return;
    const ferry_operator *op = cpu_next(lowering, first->layer.output);
    if (!op || op->type != FERRY_OP_GLU || op != cpu_next(lowering, second->layer.output))
        return;
    if (op->inputs[0] == second->layer.output) {
        const streamed_layer gate = *second;
        *second = *first;
        *first = gate;
    }
    first->layer.output = second->layer.output = cpu_absorb_next(lowering, first->layer.output);
    first->layer.activation = op->params.mode == 0     ? CPU_ACTIVATION_SWISH
                              : op->params.approximate ? CPU_ACTIVATION_GELU_TANH
                                                       : CPU_ACTIVATION_GELU;
    first->is_gate = second->is_product = true;
}

/* Workers that share rows each round them, and those that share channels each stage their weights.
 */
static void share_work(const cpu_context *context, streamed_step *step) {
    const double rounding_cost = 24, staging_cost = 6; /* in channels, and in rows */
    size_t channels = 0;
    for (size_t i = 0; i < step->layer_count; i++) {
        const streamed_layer *s = &step->layers[i];
        channels += s->layer.channels;
        step->strips += s->is_product ? 0 : cpu_divide_up(s->layer.channels, STREAMED_STRIP);
    }
    const size_t workers = cpu_workers_for(
        context, ((double)step->rows / 4 + 2) * (double)channels * (double)step->form.depth);
    const size_t units = cpu_divide_up(step->rows, row_unit(step));
    double least = INFINITY;
    for (size_t down = 1; down <= cpu_min(workers, units); down++) {
        const size_t across = cpu_min(workers / down, step->strips);
        const size_t rows = cpu_min(cpu_divide_up(units, down) * row_unit(step), step->rows);
        const double share = (double)cpu_divide_up(step->strips, across) / (double)step->strips;
        const double cost =
            ((double)rows + staging_cost) * (share * (double)channels + rounding_cost);
        if (cost < least)
            least = cost, step->grid = (cpu_grid){down, across};
    }
}

/* A band's panels stay in the second-level cache. */
static void lay_out_scratch(const cpu_context *context, streamed_step *step) {
    const size_t lanes = step->kernels->lanes, unit = row_unit(step);
    const streamed_sizes *sizes = &step->sizes;
    const size_t fitting = context->cache_bytes / 2 / sizes->panel * lanes / unit * unit;
    step->band_rows =
        cpu_min(cpu_max(unit, cpu_min(fitting, MOST_BAND_ROWS)), cpu_round_up(step->rows, unit));
    /* After other panels, one more costs less than the first, which also pays for the staging. */
    const size_t panel_rows = lanes * step->kernels->panel_unit;
    step->most_single_rows = panel_rows / (step->rows < panel_rows ? 4 : 8);
    const bool has_panels = step->rows > step->most_single_rows;
    scratch_places *at = &step->places;
    at->rounded = sizes->scratch;
    at->listed = at->rounded + cpu_min(step->rows, lanes) * sizes->row;
    at->panels = at->listed + (1 + cpu_min(step->rows, step->most_single_rows)) * sizes->listed_row;
    at->sums = at->panels + (has_panels ? step->band_rows / lanes * sizes->panel : 0);
    at->shifts = at->sums + (1 + step->band_rows) * STREAMED_STRIP * sizeof(float);
    at->end = at->shifts + cpu_whole_lines(step->band_rows) * sizeof(float);
}

static ferry_status add_step(cpu_lowering *lowering, streamed_step *step) {
    int32_t reads[1 + 4 * MOST_LAYERS] = {step->layers[0].layer.input}, writes[MOST_LAYERS];
    ferry_step made = {.kernel = "dynamic_range_streamed",
                       .read_count = 1,
                       .reads = reads,
                       .writes = writes,
                       .scratch_bytes = step->places.end * (size_t)lowering->context->host->threads,
                       .state = step,
                       .run = run};
    for (size_t i = 0; i < step->layer_count; i++) {
        const cpu_layer *layer = &step->layers[i].layer;
        reads[made.read_count++] = layer->filter;
        reads[made.read_count++] = layer->bias;
        reads[made.read_count++] = layer->addend;
        reads[made.read_count++] = layer->slopes;
        if (!step->layers[i].is_product)
            writes[made.write_count++] = layer->output;
    }
    return cpu_add_step(lowering, made);
}

ferry_status quant_lower_streamed(cpu_lowering *lowering) {
    streamed_strip weights;
    if (!quant_streams_weights(lowering, lowering->op, &weights))
        return FERRY_OK;
    streamed_step *step = cpu_allocate(lowering, sizeof *step);
    if (!step)
        return cpu_no_memory(lowering);
    step->kernels = lowering->context->kernels->quantized.streamed;
    step->form = weights.form;
    step->sizes = step->kernels->sizes(weights.form);
    FERRY_TRY(add_layer(lowering, step, lowering->op, &weights));
    step->rows = step->layers[0].layer.batch;
    FERRY_TRY(add_siblings(lowering, step));
    join_gate(lowering, step);
    share_work(lowering->context, step);
    lay_out_scratch(lowering->context, step);
    return add_step(lowering, step);
}
