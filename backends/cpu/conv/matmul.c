/* BATCH_MATMUL. A constant right operand is packed once; any other by the worker that needs it. */
#include "cpu/conv/matmul.h"
#include "cpu/conv/methods.h"

#include <stdio.h>

cpu_batches cpu_batches_of(const cpu_lowering *lowering, const ferry_operator *op) {
    const ferry_shape *result = &cpu_tensor(lowering, op->outputs[0])->shape;
    cpu_batches made = {.rank = result->rank - 2,
                        .rows = (size_t)result->dims[result->rank - 2],
                        .left_transposed = op->params.adjoint_x,
                        .right_transposed = op->params.adjoint_y};
    size_t counts[2] = {1, 1};
    for (int32_t axis = made.rank - 1; axis >= 0; axis--) {
        made.lengths[axis] = (size_t)result->dims[axis];
        for (int operand = 0; operand < 2; operand++) {
            const ferry_shape *shape = &cpu_tensor(lowering, op->inputs[operand])->shape;
            int32_t own = axis + shape->rank - result->rank;
            if (own < 0 || shape->dims[own] == 1)
                continue;
            made.steps[operand][axis] = counts[operand];
            counts[operand] *= made.lengths[axis];
        }
    }
    made.right_count = counts[1];
    /* With one right matrix, the left ones are simply more rows. */
    if (made.right_count == 1 && !made.left_transposed)
        made.rows *= counts[0], made.rank = 0;
    made.count = cpu_axes_elements(result, 0, made.rank);
    return made;
}

size_t cpu_batches_find(const cpu_batches *batches, int operand, size_t result) {
    size_t found = 0;
    for (int32_t axis = batches->rank - 1; axis >= 0; axis--) {
        found += result % batches->lengths[axis] * batches->steps[operand][axis];
        result /= batches->lengths[axis];
    }
    return found;
}

enum { BAND_ROWS = 96 };

typedef struct matmul {
    cpu_layer layer;
    cpu_batches batches;
    cpu_packing packing;
    cpu_grid grid;
    size_t right_floats; /* of a worker's scratch; 0 if the right operand is packed already */
    size_t band_rows;    /* of the left operand, which are narrowed at a time; 0 for float32 */
    size_t scratch_floats;
} matmul;

static void pack_right(const matmul *m, const float *right, size_t index, cpu_range columns,
                       float *packed) {
    const cpu_packing *packing = &m->packing;
    const size_t depth = m->layer.input_channels;
    cpu_matrix from = {right + index * depth * packing->columns, packing->columns, 1};
    if (m->batches.right_transposed)
        from.row_step = 1, from.column_step = depth;
    if (!m->band_rows) {
        cpu_pack(packing, from, columns, packed);
        return;
    }
    for (size_t column = columns.begin; column < columns.end; column += packing->width) {
        const cpu_range panel = {column, cpu_min(column + packing->width, columns.end)};
        if (m->batches.right_transposed)
            cpu_pack_narrow(packing, from.data, depth, panel, packed);
        else
            packing->kernels->narrow_down(from.data + column, from.row_step, depth,
                                          panel.end - column,
                                          (cpu_factor *)packed + column * packing->depth);
    }
}

/* For `count` rows of a left matrix from `first` on, or for as many as one walk can cover. */
static cpu_walk walk_left(const matmul *m, const float *left, size_t first, size_t count,
                          float *scratch) {
    const cpu_gemm_kernels *kernels = m->packing.kernels;
    const size_t depth = m->layer.input_channels, factors = m->packing.depth;
    const bool transposed = m->batches.left_transposed;
    size_t column_step = m->batches.rows;
    left += first * (transposed ? 1 : depth);
    if (m->band_rows) {
        cpu_factor *to = (cpu_factor *)scratch + m->right_floats;
        count = cpu_min(count, m->band_rows);
        if (transposed)
            kernels->narrow_down(left, column_step, depth, count, to);
        else
            kernels->narrow(left, depth, count, depth, to);
        left = &to->f32, column_step = cpu_round_up(count, kernels->lanes);
    }
    cpu_walk walk = cpu_walk_rows(left, count, transposed ? 1 : factors, factors);
    walk.depth_step = transposed ? column_step : 1;
    return walk;
}

static void fill_matrices(const void *user, const float *right, cpu_range units, float *packed) {
    const matmul *m = user;
    size_t panels = cpu_panel_count(&m->packing);
    for (size_t unit = units.begin; unit < units.end; unit++)
        pack_right(m, right, unit / panels,
                   cpu_share(m->packing.columns, m->packing.width, unit % panels, panels),
                   packed + unit / panels * cpu_packed_floats(&m->packing));
}

static void compute_rows(const matmul *m, const ferry_call *call, cpu_range rows, cpu_range columns,
                         float *scratch) {
    const cpu_batches *batches = &m->batches;
    const size_t depth = m->layer.input_channels;
    const float *left = ferry_call_data(call, m->layer.input);
    const float *right = ferry_call_data(call, m->layer.filter);
    cpu_sink output = cpu_layer_output(&m->layer, call);
    size_t in_scratch = SIZE_MAX;
    for (size_t row = rows.begin; row < rows.end && !ferry_host_cancelled(call->host);) {
        size_t result = row / batches->rows, first = row % batches->rows;
        size_t index = cpu_batches_find(batches, 1, result);
        if (m->right_floats && index != in_scratch)
            pack_right(m, right, in_scratch = index, columns, scratch);
        cpu_walk walk =
            walk_left(m, left + cpu_batches_find(batches, 0, result) * batches->rows * depth, first,
                      cpu_min(batches->rows - first, rows.end - row), scratch);
        cpu_sink sink = cpu_sink_part(&output, row, 0, output.columns);
        cpu_multiply(&m->packing, &walk,
                     m->right_floats ? scratch : right + index * cpu_packed_floats(&m->packing),
                     columns, &sink);
        sink = cpu_sink_part(&output, row, columns.begin, columns.end - columns.begin);
        cpu_layer_activate(&m->layer, call, &sink, walk.rows, columns.begin);
        row += walk.rows;
    }
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const matmul *m = job->state;
    float *scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * m->scratch_floats;
    for (size_t part = begin; part < end; part++)
        compute_rows(
            m, job->call, cpu_share(m->layer.batch, 1, part / m->grid.across, m->grid.down),
            cpu_share(m->packing.columns, m->packing.width, part % m->grid.across, m->grid.across),
            scratch);
}

static ferry_status run(void *state, const ferry_call *call) {
    const matmul *m = state;
    return cpu_run_parts(m, call, m->grid.down * m->grid.across, compute_parts);
}

/* Each value that is narrowed must take part in enough products to repay that. */
static bool narrows(const cpu_context *context, const matmul *m) {
    enum { FEWEST_TERMS = 16, FEWEST_COLUMNS = 24, FEWEST_ROWS = 12 };
    return context->narrow_type == CPU_BF16 && m->layer.input_channels >= FEWEST_TERMS &&
           m->layer.channels >= FEWEST_COLUMNS && m->batches.rows >= FEWEST_ROWS;
}

ferry_status cpu_lower_matmul(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_context *context = lowering->context;
    matmul *m = cpu_allocate(lowering, sizeof *m);
    if (!m)
        return cpu_no_memory(lowering);
    m->layer = *layer;
    m->batches = cpu_batches_of(lowering, layer->op);
    const cpu_factor_type type = narrows(context, m) ? CPU_BF16 : CPU_F32;
    m->packing = cpu_typed_packing(context, type, cpu_factor_count(type, layer->input_channels),
                                   layer->channels);
    m->band_rows = type == CPU_BF16 ? BAND_ROWS : 0;
    size_t floats = cpu_packed_floats(&m->packing), matrices = m->batches.right_count;
    size_t workers = cpu_workers_for(context, (double)layer->batch * (double)floats);
    m->grid = matrices >= workers && matrices > 1
                  ? (cpu_grid){workers, 1}
                  : cpu_choose_grid(context, &m->packing, layer->batch,
                                    cpu_divide_up(layer->batch, cpu_tile_rows(&m->packing)),
                                    layer->input_channels);
    if (cpu_tensor(lowering, layer->filter)->data) {
        char tag[64];
        snprintf(tag, sizeof tag, "matrices %d %zu %zu %d", (int)type, m->packing.kernels->lanes,
                 m->packing.width, m->batches.right_transposed);
        cpu_filter_form form = {tag, matrices * floats, matrices * cpu_panel_count(&m->packing),
                                fill_matrices, m};
        FERRY_TRY(cpu_layer_pack(lowering, &m->layer, &form));
    } else {
        m->right_floats = cpu_whole_lines(floats);
    }
    m->scratch_floats = m->right_floats + m->band_rows * m->packing.depth;
    return cpu_layers_add_step(
        lowering, (const cpu_layer *[]){&m->layer}, 1,
        (ferry_step){.kernel = m->band_rows ? "gemm_batched_bf16" : "gemm_batched",
                     .scratch_bytes =
                         m->grid.down * m->grid.across * m->scratch_floats * sizeof(float),
                     .state = m,
                     .run = run});
}
