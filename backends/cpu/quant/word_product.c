/* BATCH_MATMUL of two int16 tensors, as in a 16x8 model's attention. Its sums need more than int32,
 * and are exact in double. */
#include "cpu/conv/matmul.h"
#include "cpu/quant/quant.h"

enum { COLUMNS = QUANT_WORD_COLUMNS, DEEPEST = 1 << 22 };

typedef struct word_product {
    double no_biases[COLUMNS];
    float scales[COLUMNS];
    const quant_value_kernels *values;
    const ferry_operator *op;
    cpu_batches batches;
    quant_format to;
    size_t columns, depth, panels;
} word_product;

static void fill_panel(const word_product *p, const int16_t *matrix, size_t first, double *panel) {
    bool adjoint = p->op->params.adjoint_y;
    size_t row_step = adjoint ? 1 : p->columns, column_step = adjoint ? p->depth : 1;
    for (size_t k = 0; k < p->depth; k++)
        for (size_t column = first; column < first + COLUMNS; column++)
            *panel++ = column < p->columns ? matrix[k * row_step + column * column_step] : 0;
}

static void multiply_panels(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const word_product *p = job->state;
    const int16_t *x = ferry_call_data(job->call, p->op->inputs[0]);
    const int16_t *y = ferry_call_data(job->call, p->op->inputs[1]);
    int16_t *output = ferry_call_data(job->call, p->op->outputs[0]);
    double *panel = (double *)ferry_call_scratch(job->call) + (size_t)worker * p->depth * COLUMNS;
    bool adjoint = p->op->params.adjoint_x;
    for (size_t task = begin; task < end; task++) {
        size_t matrix = task / p->panels, first = task % p->panels * COLUMNS;
        const int16_t *left =
            x + cpu_batches_find(&p->batches, 0, matrix) * p->batches.rows * p->depth;
        fill_panel(p, y + cpu_batches_find(&p->batches, 1, matrix) * p->depth * p->columns, first,
                   panel);
        for (size_t row = 0; row < p->batches.rows && !ferry_host_cancelled(job->call->host);
             row++) {
            double totals[COLUMNS];
            p->values->multiply_words(totals, left + row * (adjoint ? 1 : p->depth),
                                      adjoint ? p->batches.rows : 1, panel, p->depth);
            quant_block block = {.scales = p->scales,
                                 .output =
                                     output + (matrix * p->batches.rows + row) * p->columns + first,
                                 .rows = 1,
                                 .columns = cpu_min(COLUMNS, p->columns - first)};
            p->values->requantize_totals(&block, totals, p->no_biases, &p->to);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const word_product *p = state;
    return quant_run(p, call, p->batches.count * p->panels, (p->batches.rows + 8) * p->depth * 8,
                     multiply_panels);
}

static bool is_symmetric_word(const ferry_tensor *tensor, quant_format *format) {
    return quant_format_of(tensor, format) && format->bytes == 2 && format->zero == 0;
}

ferry_status quant_lower_word_product(cpu_lowering *lowering) {
    const ferry_tensor *x = cpu_input(lowering, 0), *y = cpu_input(lowering, 1);
    const ferry_shape *result = &cpu_output(lowering, 0)->shape;
    size_t depth = (size_t)x->shape.dims[x->shape.rank - 1 - lowering->op->params.adjoint_x];
    quant_format from[2], to;
    if (!is_symmetric_word(x, &from[0]) || !is_symmetric_word(y, &from[1]) ||
        !is_symmetric_word(cpu_output(lowering, 0), &to) || depth > DEEPEST)
        return FERRY_OK;
    word_product *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = (word_product){.values = lowering->context->kernels->quantized.values,
                        .op = lowering->op,
                        .batches = cpu_batches_of(lowering, lowering->op),
                        .to = to,
                        .columns = (size_t)result->dims[result->rank - 1],
                        .depth = depth};
    p->panels = cpu_divide_up(p->columns, COLUMNS);
    for (size_t i = 0; i < COLUMNS; i++)
        p->scales[i] = quant_coarse_scale((double)from[0].scale * from[1].scale / to.scale);
    size_t worker_floats = depth * COLUMNS * sizeof(double) / sizeof(float);
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "int16_product",
                                     .scratch_bytes = cpu_scratch_bytes(lowering, worker_floats),
                                     .state = p,
                                     .run = run});
}
