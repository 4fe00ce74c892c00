/* LSTMs with quantised weights: the integer one, and the dynamic-range one. Products are summed in
 * integers. Gates are floats, rounded wherever the model stores an integer. */
#include "cpu/quant/dynamic.h"
#include "cpu/quant/matrix.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };
/* Positions among the inputs. The cell's own gate has no peephole. */
enum { INPUT_WEIGHTS = 1, RECURRENT_WEIGHTS = 5, PEEPHOLES = 9, BIASES = 12, PROJECTION = 16 };
enum { PROJECTION_BIAS = 17, OUTPUT_STATE, CELL_STATE, NORMS, INPUTS = 24 };

typedef struct lstm {
    const quant_value_kernels *values;
    const quant_dynamic_kernels *dynamic;
    quant_gemm_kernels kernels;
    const ferry_operator *op;
    const ferry_tensor *inputs[INPUTS];
    size_t offsets[INPUTS]; /* of the constants, packed */
    int32_t packed;
    bool floats, rounds_hidden;
    quant_format from, to, output_state, cell_state, hidden;
    size_t batches, times, batch_step, time_step;
    size_t width, cells, outputs, room; /* `room` holds any of those, in whole vectors */
    uint32_t *step_offsets;
} lstm;

enum { CELL_ROW = GATES, OUTPUT_ROW, SPARE_ROW, SUM_ROW, BYTE_ROW, STAGED_ROW, ROWS };

typedef struct workspace {
    const lstm *m;
    int8_t *packed;
    float *rows[ROWS];
    quant_grid grid; /* of the staged row */
} workspace;

static bool is_matrix(int position) {
    return position < PEEPHOLES || position == PROJECTION;
}

static quant_matrix matrix_at(const lstm *m, int position) {
    const int32_t *dims = m->inputs[position]->shape.dims;
    return (quant_matrix){0, (size_t)dims[0], (size_t)dims[1], 1, 1, (size_t)dims[1], 0, 0, 1};
}

static const float *vector_at(const workspace *w, int position) {
    return w->m->inputs[position] ? (const float *)(w->packed + w->m->offsets[position]) : NULL;
}

/* Stages floats for the dynamic-range kind, and otherwise bytes in `format`. */
static void stage(workspace *w, const void *from, size_t count, const quant_format *format) {
    const lstm *m = w->m;
    w->grid = (quant_grid){format->scale, format->zero};
    if (m->floats) {
        int8_t *bytes = (int8_t *)w->rows[BYTE_ROW];
        m->dynamic->round_rows(bytes, &w->grid, from, 1, count);
        from = bytes;
    }
    m->kernels.stage((int8_t *)w->rows[STAGED_ROW], from,
                     &(quant_row){.count = count, .flip = format->flip});
}

/* to = the matrix times the staged row, plus `start`, which may be NULL. */
static void multiply(const workspace *w, int position, const float *start, float *to, float limit) {
    const lstm *m = w->m;
    quant_matrix matrix = matrix_at(m, position);
    size_t padded = cpu_round_up(matrix.columns, QUANT_MOST_LANES);
    size_t steps = quant_matrix_steps(&m->kernels, &matrix);
    const int32_t *weight_sums = (const int32_t *)(w->packed + m->offsets[position]);
    int32_t *sums = (int32_t *)w->rows[SUM_ROW];
    m->kernels.multiply(&(quant_gemm){.staged = (const int8_t *)w->rows[STAGED_ROW],
                                      .row_offsets = m->step_offsets,
                                      .step_offsets = m->step_offsets,
                                      .weights = (const int8_t *)(weight_sums + 3 * padded),
                                      .starts = weight_sums + 2 * padded,
                                      .rows = 1,
                                      .steps = steps,
                                      .columns = matrix.columns,
                                      .panel_bytes = quant_panel_bytes(&m->kernels, steps),
                                      .sink.data = sums});
    m->values->sums_to_floats(
        &(quant_block){sums, (const float *)weight_sums + padded, to, 1, matrix.columns},
        &(quant_to_float){weight_sums, start, &w->grid, false, m->kernels.offset, -limit, limit});
}

static void normalize(float *values, size_t count) {
    double mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i];
    mean /= (double)count;
    for (size_t i = 0; i < count; i++)
        variance += (values[i] - mean) * (values[i] - mean);
    double factor = 1 / sqrt(variance / (double)count + 1e-8);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((values[i] - mean) * factor);
}

static void finish_gate(const workspace *w, int gate) {
    const lstm *m = w->m;
    float *values = w->rows[gate], *spare = w->rows[SPARE_ROW];
    const float *peephole =
        gate == CELL_GATE ? NULL : vector_at(w, PEEPHOLES + gate - (gate == OUTPUT_GATE));
    if (peephole) {
        memcpy(spare, peephole, m->cells * sizeof(float));
        m->values->combine(spare, w->rows[CELL_ROW], m->cells, QUANT_MULTIPLY);
        m->values->combine(values, spare, m->cells, QUANT_ADD);
    }
    if (m->inputs[NORMS + gate]) {
        normalize(values, m->cells);
        m->values->combine(values, vector_at(w, NORMS + gate), m->cells, QUANT_MULTIPLY);
    }
    if (m->inputs[BIASES + gate])
        m->values->combine(values, vector_at(w, BIASES + gate), m->cells, QUANT_ADD);
    /* The integer kind holds what goes into a gate with 3 integer bits. */
    m->values->squash(values, values, m->cells, m->floats ? INFINITY : 8, gate == CELL_GATE);
}

static void store(const lstm *m, void *to, const float *from, size_t count,
                  const quant_format *format) {
    if (m->floats)
        memcpy(to, from, count * sizeof(float));
    else
        m->values->quantize(to, from, count, format);
}

static void load(const lstm *m, float *to, const void *from, size_t count,
                 const quant_format *format) {
    if (m->floats)
        memcpy(to, from, count * sizeof(float));
    else
        m->values->dequantize(to, from, count, format);
}

static float limit_of(float clip) {
    return clip > 0 ? clip : INFINITY;
}

static void update_cell(workspace *w, const void *input, const void *output_state,
                        void *cell_state) {
    const lstm *m = w->m;
    int first = m->inputs[INPUT_WEIGHTS + INPUT_GATE] ? INPUT_GATE : FORGET_GATE;
    stage(w, input, m->width, &m->from);
    for (int gate = first; gate < GATES; gate++)
        multiply(w, INPUT_WEIGHTS + gate, NULL, w->rows[gate], INFINITY);
    stage(w, output_state, m->outputs, &m->output_state);
    for (int gate = first; gate < GATES; gate++)
        multiply(w, RECURRENT_WEIGHTS + gate, w->rows[gate], w->rows[gate], INFINITY);
    float *cell = w->rows[CELL_ROW];
    load(m, cell, cell_state, m->cells, &m->cell_state);
    for (int gate = first; gate < OUTPUT_GATE; gate++)
        finish_gate(w, gate);
    m->values->blend_cell(cell, w->rows[FORGET_GATE], first ? NULL : w->rows[INPUT_GATE],
                          w->rows[CELL_GATE], m->cells, limit_of(m->op->params.cell_clip));
    store(m, cell_state, cell, m->cells, &m->cell_state);
    load(m, cell, cell_state, m->cells, &m->cell_state);
}

static const float *compute_output(workspace *w) {
    const lstm *m = w->m;
    float *hidden = w->rows[OUTPUT_GATE], *spare = w->rows[SPARE_ROW];
    finish_gate(w, OUTPUT_GATE);
    m->values->squash(spare, w->rows[CELL_ROW], m->cells, INFINITY, true);
    m->values->combine(hidden, spare, m->cells, QUANT_MULTIPLY);
    if (m->rounds_hidden) {
        store(m, w->rows[BYTE_ROW], hidden, m->cells, &m->hidden);
        load(m, hidden, w->rows[BYTE_ROW], m->cells, &m->hidden);
    }
    if (!m->inputs[PROJECTION])
        return hidden;
    stage(w, m->floats ? hidden : w->rows[BYTE_ROW], m->cells, &m->hidden);
    multiply(w, PROJECTION, vector_at(w, PROJECTION_BIAS), w->rows[OUTPUT_ROW],
             limit_of(m->op->params.projection_clip));
    return w->rows[OUTPUT_ROW];
}

static void run_batches(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const lstm *m = job->state;
    const int32_t *ids = m->op->inputs;
    const char *input = ferry_call_data(job->call, ids[0]);
    char *output = ferry_call_data(job->call, m->op->outputs[0]);
    float *scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * ROWS * m->room;
    memset(scratch, 0, ROWS * m->room * sizeof(float));
    workspace w = {m, ferry_call_data(job->call, m->packed)};
    for (size_t row = 0; row < ROWS; row++)
        w.rows[row] = scratch + row * m->room;
    for (size_t batch = begin; batch < end; batch++) {
        char *state = (char *)ferry_call_data(job->call, ids[OUTPUT_STATE]) +
                      batch * m->outputs * m->output_state.bytes;
        char *cell = (char *)ferry_call_data(job->call, ids[CELL_STATE]) +
                     batch * m->cells * m->cell_state.bytes;
        for (size_t time = 0; time < m->times; time++) {
            size_t row = batch * m->batch_step + time * m->time_step;
            update_cell(&w, input + row * m->width * m->from.bytes, state, cell);
            const float *result = compute_output(&w);
            store(m, output + row * m->outputs * m->to.bytes, result, m->outputs, &m->to);
            store(m, state, result, m->outputs, &m->output_state);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const lstm *m = state;
    return quant_run(m, call, m->batches, m->times * m->cells * (m->width + m->outputs + 64) / 4,
                     run_batches);
}

static float real_at(const lstm *m, const ferry_tensor *t, size_t i) {
    if (t->type == FERRY_FLOAT32)
        return ((const float *)t->data)[i];
    double zero = t->quantization.zero_points[0], scale = t->quantization.scales[0];
    if (t->type == FERRY_INT32)
        return (float)(((const int32_t *)t->data)[i] * scale);
    if (t->type == FERRY_INT16)
        return (float)((((const int16_t *)t->data)[i] - zero) * scale);
    bool is_signed = t->type == FERRY_INT8 || (m->floats && zero == 0);
    return (
        float)(((is_signed ? ((const int8_t *)t->data)[i] : ((const uint8_t *)t->data)[i]) - zero) *
               scale);
}

static bool is_packed(const lstm *m, int position) {
    return m->inputs[position] && position != OUTPUT_STATE && position != CELL_STATE;
}

/* A matrix is its columns' sums, their scales, as many zeros to start from, and its panels. */
static ferry_status fill(void *user, void *packed) {
    const lstm *m = user;
    for (int position = 1; position < INPUTS; position++) {
        if (!is_packed(m, position))
            continue;
        const ferry_tensor *t = m->inputs[position];
        float *to = (float *)((char *)packed + m->offsets[position]);
        size_t count = is_matrix(position) ? (size_t)t->shape.dims[0] : ferry_tensor_elements(t);
        size_t padded = cpu_round_up(count, QUANT_MOST_LANES);
        memset(to, 0, (is_matrix(position) ? 3 : 1) * padded * sizeof(float));
        for (size_t i = 0; i < count; i++) {
            if (is_matrix(position))
                to[padded + i] = t->quantization.scales[t->quantization.count > 1 ? i : 0];
            else
                to[i] = real_at(m, t, i);
        }
        quant_weights weights;
        if (is_matrix(position) && quant_weights_of(t, m->floats, &weights)) {
            quant_matrix matrix = matrix_at(m, position);
            weights.data = t->data;
            quant_matrix_pack(&m->kernels, &matrix, &weights, (int8_t *)(to + 3 * padded),
                              (int32_t *)to);
        }
    }
    return FERRY_OK;
}

static ferry_status pack(cpu_lowering *lowering, lstm *m) {
    int32_t sources[INPUTS];
    size_t bytes = 0;
    for (int position = 1; position < INPUTS; position++) {
        sources[position] = is_packed(m, position) ? m->op->inputs[position] : FERRY_NO_TENSOR;
        m->offsets[position] = bytes;
        if (is_packed(m, position) && is_matrix(position)) {
            quant_matrix matrix = matrix_at(m, position);
            bytes += cpu_round_up(matrix.columns, QUANT_MOST_LANES) *
                     (3 * sizeof(float) + cpu_round_up(matrix.run_length, 8));
        } else if (is_packed(m, position)) {
            bytes += cpu_round_up(ferry_tensor_elements(m->inputs[position]), QUANT_MOST_LANES) *
                     sizeof(float);
        }
    }
    char tag[32];
    snprintf(tag, sizeof tag, "quant_lstm %d %d", (int)lowering->context->features, m->floats);
    ferry_pack packing = {sizeof packing, tag, INPUTS - 1, sources + 1, bytes, fill, m};
    return lowering->partition->add_packed(lowering->partition, &packing, &m->packed);
}

static bool read_constants(const cpu_lowering *lowering, lstm *m) {
    for (int position = 0; position < INPUTS; position++) {
        /* Without weights of its own, the input gate's other tensors are unchecked and unused. */
        bool unused = !cpu_input(lowering, INPUT_WEIGHTS) &&
                      (position == RECURRENT_WEIGHTS || position == PEEPHOLES ||
                       position == BIASES || position == NORMS);
        unused |= position == PROJECTION_BIAS && !m->inputs[PROJECTION];
        const ferry_tensor *t = m->inputs[position] = unused ? NULL : cpu_input(lowering, position);
        quant_weights weights;
        if (position > 0 && is_packed(m, position) &&
            (!t->data ||
             (is_matrix(position) && (!quant_weights_of(t, m->floats, &weights) || weights.zero))))
            return false;
    }
    return true;
}

static bool read_formats(const cpu_lowering *lowering, lstm *m) {
    const ferry_operator *op = m->op;
    if (m->floats) {
        m->from = m->to = m->output_state = m->cell_state = (quant_format){.bytes = sizeof(float)};
        return true;
    }
    const ferry_tensor *hidden =
        op->intermediate_count > GATES ? cpu_tensor(lowering, op->intermediates[GATES]) : NULL;
    if (hidden && hidden->quantization.count == 1 && hidden->quantization.scales[0] > 0) {
        ferry_tensor as_bytes = *hidden;
        as_bytes.type = FERRY_INT8;
        m->rounds_hidden = true;
        if (!quant_format_of(&as_bytes, &m->hidden))
            return false;
    }
    return (m->rounds_hidden || !m->inputs[PROJECTION]) &&
           quant_format_of(m->inputs[0], &m->from) &&
           quant_format_of(cpu_output(lowering, 0), &m->to) &&
           quant_format_of(m->inputs[OUTPUT_STATE], &m->output_state) &&
           quant_format_of(m->inputs[CELL_STATE], &m->cell_state) && m->from.bytes == 1 &&
           m->output_state.bytes == 1;
}

static void measure(lstm *m) {
    const ferry_shape *x = &m->inputs[0]->shape;
    const ferry_shape *recurrent = &m->inputs[RECURRENT_WEIGHTS + OUTPUT_GATE]->shape;
    bool time_first = x->rank == 3 && m->op->geometry.axis == 0;
    m->width = (size_t)x->dims[x->rank - 1];
    m->batches = (size_t)x->dims[time_first];
    m->times = ferry_shape_elements(x) / m->width / m->batches;
    m->batch_step = time_first ? 1 : m->times;
    m->time_step = time_first ? m->batches : 1;
    m->cells = (size_t)recurrent->dims[0];
    m->outputs = (size_t)recurrent->dims[1];
    m->room = cpu_round_up(cpu_max(m->width, cpu_max(m->cells, m->outputs)), QUANT_MOST_LANES) +
              QUANT_SLACK / sizeof(float);
}

ferry_status quant_lower_lstm(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    lstm made = {.op = op, .floats = cpu_input(lowering, 0)->type == FERRY_FLOAT32};
    if (op->params.activation != FERRY_ACTIVATION_TANH || op->output_count != 1 ||
        !read_constants(lowering, &made) || !read_formats(lowering, &made))
        return FERRY_OK;
    measure(&made);
    made.values = lowering->context->kernels->quantized.values;
    made.dynamic = lowering->context->kernels->quantized.dynamic;
    made.kernels = quant_gemm_kernels_for(lowering->context, QUANT_BYTES);
    made.step_offsets = cpu_allocate(lowering, made.room * sizeof(uint32_t));
    lstm *m = cpu_allocate(lowering, sizeof *m);
    if (!m || !made.step_offsets)
        return cpu_no_memory(lowering);
    *m = made;
    for (size_t step = 0; step < m->room; step++)
        m->step_offsets[step] = (uint32_t)(step * m->kernels.depth * m->kernels.value_bytes);
    FERRY_TRY(pack(lowering, m));
    int32_t state = op->inputs[OUTPUT_STATE], cell = op->inputs[CELL_STATE];
    size_t workers = m->batches > 1 ? (size_t)lowering->context->host->threads : 1;
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = m->floats ? "dynamic_range_lstm" : "int8_lstm",
                                     .reads = (int32_t[]){op->inputs[0], m->packed, state, cell},
                                     .read_count = 4,
                                     .writes = (int32_t[]){op->outputs[0], state, cell},
                                     .write_count = 3,
                                     .scratch_bytes = workers * ROWS * m->room * sizeof(float),
                                     .state = m,
                                     .run = run});
}
