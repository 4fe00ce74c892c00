/* Float LSTMs, RNNs and GRUs. The inputs of many time steps meet all the gates' weights in one
 * product, which leaves each step a product with the previous output, and the gates' arithmetic. */
#include "cpu/gemm/gemm.h"
#include "cpu/layers/tile.h"

#include <stdio.h>
#include <string.h>

/* In the order of their columns, which keeps the logistic ones together. */
typedef enum gate { INPUT_GATE, FORGET_GATE, OUTPUT_GATE, CELL_GATE, GATES } gate;

/* The positions of the operators' inputs. */
static const struct {
    int32_t weights, recurrent, peephole, bias, norm;
} lstm_inputs[GATES] = {
    {1, 5, 9, 12, 20}, {2, 6, 10, 13, 21}, {4, 8, 11, 15, 23}, {3, 7, 24, 14, 22}};
enum { PROJECTION = 16, PROJECTION_BIAS, LSTM_OUTPUT_STATE, LSTM_CELL_STATE };
enum { RNN_WEIGHTS = 1, RNN_RECURRENT, RNN_BIAS, RNN_STATE };
enum { GRU_FIRST_WEIGHTS = 1, GRU_SECOND_WEIGHTS = 3, GRU_STATE = 5 }; /* a bias follows each */

/* Several matrices packed side by side, followed by their biases. */
typedef struct packed_weights {
    cpu_packing packing;
    int32_t tensor;
} packed_weights;

typedef struct recurrence {
    const cpu_tile_kernels *tiles;
    const ferry_operator *op;
    packed_weights weights, recurrent, projection;
    int32_t output_state, cell_state;
    int32_t peepholes[GATES], norms[GATES], late_biases[GATES];
    gate first_gate;  /* without an input gate, a cell takes in as much as it forgets */
    bool plain_gates; /* they have neither peepholes nor norms */
    bool time_major;
    size_t batch, times, chunk; /* `chunk` time steps are fed at once */
    size_t width, cells, outputs;
    size_t step_floats; /* the start of the scratch, which a time step works in */
} recurrence;

/* ---- Running ---- */

typedef struct product {
    const cpu_packing *packing;
    const float *packed;
    cpu_walk left;
    cpu_sink sink;
} product;

static void multiply_panels(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const product *p = ((const cpu_job *)user)->state;
    cpu_range columns = {begin * p->packing->width,
                         cpu_min(end * p->packing->width, p->packing->columns)};
    cpu_multiply(p->packing, &p->left, p->packed, columns, &p->sink);
}

/* Adds the bias, unless the sink has an addend. */
static void multiply(const ferry_call *call, const packed_weights *weights, cpu_walk left,
                     cpu_sink sink) {
    product p = {&weights->packing, ferry_call_data(call, weights->tensor), left, sink};
    if (!sink.addend)
        p.sink.bias = p.packed + cpu_packed_floats(p.packing);
    cpu_run_job(&p, call, cpu_panel_count(p.packing),
                p.packing->width * p.packing->depth * (left.rows + 1) / 3, multiply_panels);
}

static cpu_bounds clip_bounds(float limit) {
    return limit > 0 ? (cpu_bounds){-limit, limit} : (cpu_bounds){-INFINITY, INFINITY};
}

/* A row for each sequence of the batch. */
static cpu_operand rows_at(const float *data, size_t step) {
    return (cpu_operand){data, (ptrdiff_t)step, 1};
}

static void apply_to(const recurrence *r, cpu_function function, cpu_operand out, cpu_tile tile) {
    tile.rows = r->batch;
    tile.columns = tile.columns ? tile.columns : r->cells;
    tile.out = (float *)out.data;
    tile.out_stride = out.row_stride;
    if (tile.bounds.low == tile.bounds.high)
        tile.bounds = clip_bounds(0);
    r->tiles->functions[function](&tile);
}

/* By default a tile is one gate wide, and is not clamped. */
#define APPLY(function, out, ...) apply_to(r, function, out, (cpu_tile){__VA_ARGS__})

static void activate(const recurrence *r, cpu_operand out, cpu_operand in) {
    ferry_activation activation = r->op->params.activation;
    APPLY(activation == FERRY_ACTIVATION_TANH ? CPU_TANH : CPU_CLAMP, out, .in = {in},
          .bounds = cpu_activation_bounds(activation));
}

static void normalize(const recurrence *r, cpu_operand sums, float *scratch) {
    const float epsilon = 1e-8F, share = 1 / (float)r->cells;
    cpu_operand statistic = {scratch, 1, 0};
    APPLY(CPU_ROW_SUM, statistic, .in = {sums}, .alpha = share);
    APPLY(CPU_SUB, sums, .in = {sums, statistic});
    APPLY(CPU_ROW_SQUARES, statistic, .in = {sums}, .alpha = share);
    APPLY(CPU_RSQRT, statistic, .columns = 1, .in = {statistic}, .alpha = epsilon);
    APPLY(CPU_MUL, sums, .in = {sums, statistic});
}

static void finish_gate(const recurrence *r, const ferry_call *call, gate which, cpu_operand sums,
                        cpu_operand cell) {
    cpu_operand peephole = rows_at(ferry_call_data(call, r->peepholes[which]), 0);
    cpu_operand norm = rows_at(ferry_call_data(call, r->norms[which]), 0);
    cpu_operand bias = rows_at(ferry_call_data(call, r->late_biases[which]), 0);
    if (peephole.data)
        APPLY(CPU_MULTIPLY_ADD, sums, .in = {peephole, cell, sums});
    if (norm.data) {
        normalize(r, sums, ferry_call_scratch(call));
        APPLY(bias.data ? CPU_MULTIPLY_ADD : CPU_MUL, sums, .in = {sums, norm, bias});
    }
    if (which == CELL_GATE)
        activate(r, sums, sums);
    else if (!r->plain_gates)
        APPLY(CPU_LOGISTIC, sums, .in = {sums});
}

static void step_lstm(const recurrence *r, const ferry_call *call, cpu_operand sums,
                      cpu_operand output) {
    cpu_operand cell = rows_at(ferry_call_data(call, r->cell_state), r->cells), gates[GATES];
    for (gate g = INPUT_GATE; g < GATES; g++)
        gates[g] = rows_at(sums.data + (g < r->first_gate ? 0 : g - r->first_gate) * r->cells,
                           (size_t)sums.row_stride);
    if (r->plain_gates)
        APPLY(CPU_LOGISTIC, sums, .columns = (CELL_GATE - r->first_gate) * r->cells, .in = {sums});
    for (gate g = r->first_gate; g < GATES; g++)
        if (g != OUTPUT_GATE)
            finish_gate(r, call, g, gates[g], cell);
    cpu_operand candidate = gates[CELL_GATE];
    if (r->first_gate == INPUT_GATE)
        APPLY(CPU_MUL, candidate, .in = {candidate, gates[INPUT_GATE]});
    else /* f c + (1 - f) g = f (c - g) + g */
        APPLY(CPU_SUB, cell, .in = {cell, candidate});
    APPLY(CPU_MULTIPLY_ADD, cell, .in = {cell, gates[FORGET_GATE], candidate},
          .bounds = clip_bounds(r->op->params.cell_clip));
    finish_gate(r, call, OUTPUT_GATE, gates[OUTPUT_GATE], cell);
    activate(r, candidate, cell);
    APPLY(CPU_MUL, r->projection.tensor < 0 ? output : candidate,
          .in = {candidate, gates[OUTPUT_GATE]});
    if (r->projection.tensor < 0)
        return;
    cpu_sink sink = cpu_sink_rows((float *)output.data, (size_t)output.row_stride, r->outputs);
    cpu_bounds bounds = clip_bounds(r->op->params.projection_clip);
    sink.low = bounds.low, sink.high = bounds.high;
    multiply(call, &r->projection,
             cpu_walk_rows(candidate.data, r->batch, (size_t)candidate.row_stride, r->cells), sink);
}

/* The gates come in the order update, reset, candidate. The reset acts after the recurrent product,
 * so that cannot be added to the sums as it is made. */
static void step_gru(const recurrence *r, const ferry_call *call, cpu_operand sums,
                     cpu_operand previous, cpu_operand output) {
    const size_t cells = r->cells, columns = r->recurrent.packing.columns;
    float *recalled = ferry_call_scratch(call);
    multiply(call, &r->recurrent,
             cpu_walk_rows(previous.data, r->batch, (size_t)previous.row_stride, cells),
             cpu_sink_rows(recalled, columns, columns));
    const cpu_operand update = sums, reset = rows_at(sums.data + cells, (size_t)sums.row_stride);
    const cpu_operand candidate = rows_at(sums.data + 2 * cells, (size_t)sums.row_stride);
    APPLY(CPU_ADD, sums, .columns = 2 * cells, .in = {sums, rows_at(recalled, columns)});
    APPLY(CPU_LOGISTIC, sums, .columns = 2 * cells, .in = {sums});
    APPLY(CPU_MULTIPLY_ADD, candidate,
          .in = {reset, rows_at(recalled + 2 * cells, columns), candidate});
    APPLY(CPU_TANH, candidate, .in = {candidate});
    /* u h + (1 - u) c = u (h - c) + c */
    APPLY(CPU_SUB, output, .in = {previous, candidate});
    APPLY(CPU_MULTIPLY_ADD, output, .in = {output, update, candidate});
}

static void step_rnn_or_lstm(const recurrence *r, const ferry_call *call, cpu_operand sums,
                             cpu_operand previous, cpu_operand output) {
    const size_t columns = r->recurrent.packing.columns;
    cpu_sink sink = cpu_sink_rows((float *)sums.data, (size_t)sums.row_stride, columns);
    sink = cpu_sink_term(&sink, false, true);
    multiply(call, &r->recurrent,
             cpu_walk_rows(previous.data, r->batch, (size_t)previous.row_stride, r->outputs), sink);
    if (r->cell_state < 0)
        activate(r, output, sums);
    else
        step_lstm(r, call, sums, output);
}

/* One time step of a tensor that holds `times` of them. */
static cpu_operand at_time(const recurrence *r, const float *data, size_t times, size_t time,
                           size_t width) {
    return r->time_major ? rows_at(data + time * r->batch * width, width)
                         : rows_at(data + time * width, times * width);
}

static ferry_status run_recurrence(void *state, const ferry_call *call) {
    const recurrence *r = state;
    const size_t columns = r->weights.packing.columns;
    const float *input = ferry_call_data(call, r->op->inputs[0]);
    const float *output = ferry_call_data(call, r->op->outputs[0]);
    const bool is_gru = r->op->type == FERRY_OP_GRU;
    const bool only_last = is_gru && !r->op->params.return_sequences;
    float *fed = (float *)ferry_call_scratch(call) + r->step_floats;
    const cpu_operand kept = rows_at(ferry_call_data(call, r->output_state), r->outputs);
    cpu_operand previous = kept;
    for (size_t first = 0; first < r->times && !ferry_host_cancelled(call->host);
         first += r->chunk) {
        size_t count = cpu_min(r->chunk, r->times - first);
        cpu_walk inputs = cpu_walk_rows(at_time(r, input, r->times, first, r->width).data,
                                        count * r->batch, r->width, r->width);
        if (!r->time_major)
            inputs.line_rows = count, inputs.line_step = r->times * r->width;
        multiply(call, &r->weights, inputs, cpu_sink_rows(fed, columns, columns));
        for (size_t time = 0; time < count && !ferry_host_cancelled(call->host); time++) {
            cpu_operand sums = at_time(r, fed, count, time, columns);
            cpu_operand next = only_last ? rows_at(output, r->outputs)
                                         : at_time(r, output, r->times, first + time, r->outputs);
            (is_gru ? step_gru : step_rnn_or_lstm)(r, call, sums, previous, next);
            previous = next;
        }
    }
    if (!is_gru) /* whose state is only where each run starts */
        APPLY(CPU_COPY, kept, .columns = r->outputs, .in = {previous});
    return FERRY_OK;
}

/* ---- Lowering ---- */

typedef struct weight_sources {
    const cpu_lowering *lowering;
    cpu_packing packing;
    size_t count;
    int32_t tensors[2 * GATES]; /* each matrix, and then its bias */
} weight_sources;

static void add_source(weight_sources *sources, int32_t matrix, int32_t bias) {
    sources->tensors[2 * sources->count] = matrix;
    sources->tensors[2 * sources->count++ + 1] = bias;
}

static ferry_status fill_weights(void *user, void *packed) {
    const weight_sources *sources = user;
    const cpu_packing *packing = &sources->packing;
    const ferry_host *host = sources->lowering->context->host;
    size_t rows = packing->columns / sources->count, floats = rows * packing->depth;
    float *stacked = host->allocate(host, sources->count * floats * sizeof(float));
    float *biases = (float *)packed + cpu_packed_floats(packing);
    if (!stacked)
        return cpu_no_memory(sources->lowering);
    memset(biases, 0, packing->columns * sizeof(float));
    for (size_t i = 0; i < sources->count; i++) {
        const ferry_tensor *bias = cpu_tensor(sources->lowering, sources->tensors[2 * i + 1]);
        memcpy(stacked + i * floats, cpu_tensor(sources->lowering, sources->tensors[2 * i])->data,
               floats * sizeof(float));
        if (bias)
            memcpy(biases + i * rows, bias->data, rows * sizeof(float));
    }
    cpu_pack(packing, (cpu_matrix){stacked, 1, packing->depth}, (cpu_range){0, packing->columns},
             packed);
    host->release(host, stacked);
    return FERRY_OK;
}

static ferry_status pack_weights(cpu_lowering *lowering, weight_sources *sources,
                                 packed_weights *weights) {
    weights->tensor = FERRY_NO_TENSOR;
    if (sources->count == 0)
        return FERRY_OK;
    const int32_t *dims = lowering->partition->tensors[sources->tensors[0]]->shape.dims;
    sources->lowering = lowering;
    const cpu_packing packing =
        cpu_packing_for(lowering->context, (size_t)dims[1], sources->count * (size_t)dims[0]);
    weights->packing = sources->packing = packing;
    char tag[64];
    snprintf(tag, sizeof tag, "gates %zu %zu", packing.width, packing.kernels->lanes);
    size_t floats = cpu_packed_floats(&packing) + packing.columns;
    ferry_pack pack = {
        sizeof pack,  tag,    2 * (int32_t)sources->count, sources->tensors, floats * sizeof(float),
        fill_weights, sources};
    return lowering->partition->add_packed(lowering->partition, &pack, &weights->tensor);
}

static void describe_lstm(recurrence *r, weight_sources sources[3]) {
    const ferry_operator *op = r->op;
    r->first_gate = op->inputs[lstm_inputs[INPUT_GATE].weights] < 0 ? FORGET_GATE : INPUT_GATE;
    r->output_state = op->inputs[LSTM_OUTPUT_STATE];
    r->cell_state = op->inputs[LSTM_CELL_STATE];
    r->plain_gates = true;
    for (gate g = r->first_gate; g < GATES; g++) {
        int32_t bias = op->inputs[lstm_inputs[g].bias];
        r->peepholes[g] = ferry_operator_input(op, lstm_inputs[g].peephole);
        r->norms[g] = ferry_operator_input(op, lstm_inputs[g].norm);
        r->late_biases[g] = r->norms[g] < 0 ? FERRY_NO_TENSOR : bias;
        r->plain_gates &= r->peepholes[g] < 0 && r->norms[g] < 0;
        add_source(&sources[0], op->inputs[lstm_inputs[g].weights],
                   r->norms[g] < 0 ? bias : FERRY_NO_TENSOR);
        add_source(&sources[1], op->inputs[lstm_inputs[g].recurrent], FERRY_NO_TENSOR);
    }
    if (op->inputs[PROJECTION] >= 0)
        add_source(&sources[2], op->inputs[PROJECTION], op->inputs[PROJECTION_BIAS]);
}

/* Files differ in which matrix meets the input, so the shapes decide wherever they can. */
static void describe_gru(const cpu_lowering *lowering, recurrence *r, weight_sources sources[2]) {
    const int32_t *inputs = r->op->inputs;
    const bool swaps = (size_t)cpu_input(lowering, GRU_FIRST_WEIGHTS)->shape.dims[1] != r->width;
    r->output_state = inputs[GRU_STATE];
    add_source(&sources[swaps], inputs[GRU_FIRST_WEIGHTS], inputs[GRU_FIRST_WEIGHTS + 1]);
    add_source(&sources[!swaps], inputs[GRU_SECOND_WEIGHTS], inputs[GRU_SECOND_WEIGHTS + 1]);
}

/* Weights must be float constants, and states float. */
static bool has_float_weights(const cpu_lowering *lowering, bool is_lstm, bool is_gru) {
    for (int32_t i = 0; i < lowering->op->input_count; i++) {
        const ferry_tensor *input = cpu_input(lowering, i);
        bool is_state = is_lstm ? i == LSTM_OUTPUT_STATE || i == LSTM_CELL_STATE
                                : i == (is_gru ? GRU_STATE : RNN_STATE);
        if (input && (input->type != FERRY_FLOAT32 || (i > 0 && !is_state && !input->data)))
            return false;
    }
    return true;
}

ferry_status cpu_lower_recurrent(cpu_lowering *lowering) {
    enum { ROWS_AT_ONCE = 96 };
    const ferry_operator *op = lowering->op;
    bool is_lstm = op->type == FERRY_OP_LSTM || op->type == FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM;
    bool is_gru = op->type == FERRY_OP_GRU;
    if (!has_float_weights(lowering, is_lstm, is_gru))
        return FERRY_OK;
    recurrence *r = cpu_allocate(lowering, sizeof *r);
    if (!r)
        return cpu_no_memory(lowering);
    const ferry_shape *input = &cpu_input(lowering, 0)->shape;
    *r = (recurrence){.tiles = lowering->context->kernels->f32.tile,
                      .op = op,
                      .output_state = op->inputs[RNN_STATE],
                      .cell_state = FERRY_NO_TENSOR,
                      .time_major = op->geometry.axis == 0,
                      .times = input->rank == 3 ? (size_t)input->dims[op->geometry.axis] : 1,
                      .width = (size_t)input->dims[input->rank - 1],
                      .outputs = (size_t)cpu_output(lowering, 0)->shape.dims[input->rank - 1]};
    r->batch = ferry_shape_elements(input) / r->times / r->width;
    r->chunk = cpu_min(cpu_divide_up(ROWS_AT_ONCE, r->batch), r->times);
    weight_sources sources[3] = {0};
    if (is_lstm) {
        describe_lstm(r, sources);
    } else if (is_gru) {
        describe_gru(lowering, r, sources);
    } else {
        add_source(&sources[0], op->inputs[RNN_WEIGHTS], op->inputs[RNN_BIAS]);
        add_source(&sources[1], op->inputs[RNN_RECURRENT], FERRY_NO_TENSOR);
    }
    FERRY_TRY(pack_weights(lowering, &sources[0], &r->weights));
    FERRY_TRY(pack_weights(lowering, &sources[1], &r->recurrent));
    FERRY_TRY(pack_weights(lowering, &sources[2], &r->projection));
    const size_t columns = r->weights.packing.columns;
    r->cells = is_gru ? r->outputs : columns / sources[0].count;
    r->step_floats = cpu_worker_floats(r->batch * (is_gru ? columns : 1));
    int32_t reads[6 + 3 * GATES] = {op->inputs[0],   r->weights.tensor, r->recurrent.tensor,
                                    r->output_state, r->cell_state,     r->projection.tensor};
    int32_t count = 6;
    for (gate g = r->first_gate; is_lstm && g < GATES; g++) {
        reads[count++] = r->peepholes[g];
        reads[count++] = r->norms[g];
        reads[count++] = r->late_biases[g];
    }
    const int32_t writes[] = {op->outputs[0], r->output_state, r->cell_state};
    size_t floats = r->step_floats + r->chunk * r->batch * columns;
    const char *kernel = is_lstm ? "lstm" : is_gru ? "gru" : "rnn";
    return cpu_add_step(lowering, (ferry_step){.kernel = kernel,
                                               .reads = reads,
                                               .read_count = count,
                                               .writes = writes,
                                               .write_count = is_gru ? 1 : 3,
                                               .scratch_bytes = floats * sizeof(float),
                                               .state = r,
                                               .run = run_recurrence});
}
