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

typedef struct matmul {
    cpu_layer layer;
    cpu_batches batches;
    cpu_packing packing;
    cpu_grid grid;
    size_t scratch_floats; /* 0 if the right operand is packed already */
} matmul;

static void pack_right(const matmul *m, const float *right, size_t index, cpu_range columns,
                       float *packed) {
    const cpu_packing *packing = &m->packing;
    cpu_matrix from = {right + index * packing->depth * packing->columns, packing->columns, 1};
    if (m->batches.right_transposed)
        from.row_step = 1, from.column_step = packing->depth;
    cpu_pack(packing, from, columns, packed);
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
    const size_t depth = m->packing.depth;
    const float *left = ferry_call_data(call, m->layer.input);
    const float *right = ferry_call_data(call, m->layer.filter);
    cpu_sink output = cpu_layer_output(&m->layer, call);
    size_t in_scratch = SIZE_MAX;
    for (size_t row = rows.begin; row < rows.end && !ferry_host_cancelled(call->host);) {
        size_t result = row / batches->rows, first = row % batches->rows;
        size_t index = cpu_batches_find(batches, 1, result);
        if (scratch && index != in_scratch)
            pack_right(m, right, in_scratch = index, columns, scratch);
        cpu_walk walk =
            cpu_walk_rows(left + cpu_batches_find(batches, 0, result) * batches->rows * depth,
                          cpu_min(batches->rows - first, rows.end - row), depth, depth);
        if (batches->left_transposed)
            walk.row_step = 1, walk.depth_step = batches->rows;
        walk.first_row = first;
        cpu_sink sink = cpu_sink_part(&output, row, 0, output.columns);
        cpu_multiply(&m->packing, &walk,
                     scratch ? scratch : right + index * cpu_packed_floats(&m->packing), columns,
                     &sink);
        sink = cpu_sink_part(&output, row, columns.begin, columns.end - columns.begin);
        cpu_layer_activate(&m->layer, call, &sink, walk.rows, columns.begin);
        row += walk.rows;
    }
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const matmul *m = job->state;
    float *scratch = NULL;
    if (m->scratch_floats)
        scratch = (float *)ferry_call_scratch(job->call) + (size_t)worker * m->scratch_floats;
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

ferry_status cpu_lower_matmul(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_context *context = lowering->context;
    matmul *m = cpu_allocate(lowering, sizeof *m);
    if (!m)
        return cpu_no_memory(lowering);
    m->layer = *layer;
    m->batches = cpu_batches_of(lowering, layer->op);
    m->packing = cpu_packing_for(context, layer->input_channels, layer->channels);
    size_t floats = cpu_packed_floats(&m->packing), matrices = m->batches.right_count;
    size_t workers = cpu_workers_for(context, (double)layer->batch * (double)floats);
    m->grid = matrices >= workers && matrices > 1
                  ? (cpu_grid){workers, 1}
                  : cpu_choose_grid(context, &m->packing, layer->batch,
                                    cpu_divide_up(layer->batch, cpu_tile_rows(&m->packing)),
                                    layer->input_channels);
    if (cpu_tensor(lowering, layer->filter)->data) {
        char tag[64];
        snprintf(tag, sizeof tag, "matrices %zu %zu %d", m->packing.kernels->lanes,
                 m->packing.width, m->batches.right_transposed);
        cpu_filter_form form = {tag, matrices * floats, matrices * cpu_panel_count(&m->packing),
                                fill_matrices, m};
        FERRY_TRY(cpu_layer_pack(lowering, &m->layer, &form));
    } else {
        m->scratch_floats = cpu_whole_lines(floats);
    }
    return cpu_layers_add_step(lowering, (const cpu_layer *[]){&m->layer}, 1,
                               (ferry_step){.kernel = "gemm_batched",
                                            .scratch_bytes = m->grid.down * m->grid.across *
                                                             m->scratch_floats * sizeof(float),
                                            .state = m,
                                            .run = run});
}
