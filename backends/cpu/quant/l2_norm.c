/* Quantised L2_NORMALIZATION. The sum of squares is exact. */
#include "cpu/quant/quant.h"

#include <math.h>

enum { CHUNK = 256 };

typedef struct l2_norm {
    const quant_value_kernels *values;
    quant_format from, to;
    int32_t input, output;
    size_t rows, length;
} l2_norm;

static void normalize_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const l2_norm *n = job->state;
    const char *input = ferry_call_data(job->call, n->input);
    char *output = ferry_call_data(job->call, n->output);
    for (size_t first = begin * n->length; first < end * n->length; first += n->length) {
        int64_t squares = 0;
        for (size_t i = first; i < first + n->length; i++) {
            int64_t steps = quant_value_at(input, i, &n->from, n->from.bytes) - n->from.zero;
            squares += steps * steps;
        }
        quant_format from = n->from;
        from.scale /= fmaxf(sqrtf((float)squares) * from.scale, 1e-6F);
        float reals[CHUNK];
        for (size_t at = first; at < first + n->length; at += CHUNK) {
            size_t count = cpu_min(CHUNK, first + n->length - at);
            n->values->dequantize(reals, input + at * from.bytes, count, &from);
            n->values->quantize(output + at * n->to.bytes, reals, count, &n->to);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const l2_norm *n = state;
    return quant_run(n, call, n->rows, 4 * n->length, normalize_rows);
}

ferry_status quant_lower_l2_norm(cpu_lowering *lowering) {
    const ferry_tensor *input = cpu_input(lowering, 0);
    l2_norm made = {.values = lowering->context->kernels->quantized.values,
                    .input = lowering->op->inputs[0],
                    .output = lowering->op->outputs[0]};
    if (!quant_format_of(input, &made.from) ||
        !quant_format_of(cpu_output(lowering, 0), &made.to) ||
        !quant_limit(&made.to, lowering->op->params.activation) || input->shape.rank == 0)
        return FERRY_OK;
    made.length = (size_t)input->shape.dims[input->shape.rank - 1];
    made.rows = ferry_tensor_elements(input) / made.length;
    l2_norm *n = cpu_allocate(lowering, sizeof *n);
    if (!n)
        return cpu_no_memory(lowering);
    *n = made;
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_l2_norm", .state = n, .run = run});
}
