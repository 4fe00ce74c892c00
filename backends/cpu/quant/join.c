/* Joins 8-bit tensors whose scales differ, as legacy uint8 models do, through a table for each. */
#include "cpu/quant/quant.h"

#include <string.h>

typedef struct part {
    int8_t table[256];
    bool rescaled;
    size_t offset, length; /* within a row of the output */
} part;

typedef struct join {
    const quant_value_kernels *values;
    const ferry_operator *op;
    size_t rows, length;
    part parts[];
} join;

static void join_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const join *j = job->state;
    int8_t *output = ferry_call_data(job->call, j->op->outputs[0]);
    for (int32_t i = 0; i < j->op->input_count; i++) {
        const part *p = &j->parts[i];
        const int8_t *input = ferry_call_data(job->call, j->op->inputs[i]);
        for (size_t row = begin; p->length && row < end; row++) {
            int8_t *to = output + row * j->length + p->offset;
            if (p->rescaled)
                j->values->look_up(to, input + row * p->length, p->length, p->table);
            else
                memcpy(to, input + row * p->length, p->length);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const join *j = state;
    return quant_run(j, call, j->rows, j->length / 4 + 16, join_rows);
}

static bool needs_tables(const cpu_lowering *lowering, quant_format *to) {
    if (!quant_format_of(cpu_output(lowering, 0), to) || to->bytes != 1 ||
        lowering->op->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    bool differ = false;
    for (int32_t i = 0; i < lowering->op->input_count; i++) {
        quant_format from;
        if (!quant_format_of(cpu_input(lowering, i), &from) || from.bytes != 1)
            return false;
        differ |= !quant_same_format(&from, to);
    }
    return differ;
}

ferry_status quant_lower_join(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    quant_format to;
    if (!needs_tables(lowering, &to))
        return FERRY_OK;
    join *j = cpu_allocate(lowering, sizeof *j + (size_t)op->input_count * sizeof *j->parts);
    if (!j)
        return cpu_no_memory(lowering);
    *j = (join){lowering->context->kernels->quantized.values, op,
                cpu_axes_elements(&cpu_output(lowering, 0)->shape, 0, op->geometry.axis)};
    for (int32_t i = 0; i < op->input_count; i++) {
        part *p = &j->parts[i];
        quant_format from;
        float reals[256];
        quant_format_of(cpu_input(lowering, i), &from);
        p->rescaled = !quant_same_format(&from, &to);
        quant_identity_table(p->table);
        j->values->dequantize(reals, p->table, 256, &from);
        j->values->quantize(p->table, reals, 256, &to);
        p->offset = j->length;
        p->length = ferry_tensor_elements(cpu_input(lowering, i)) / j->rows;
        j->length += p->length;
    }
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_join", .state = j, .run = run});
}
