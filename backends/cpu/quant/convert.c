/* QUANTIZE and DEQUANTIZE with one scale, between floats, 8 bits and 16 bits. */
#include "cpu/quant/quant.h"

enum { CHUNK = 256 };

typedef struct conversion {
    const quant_value_kernels *values;
    quant_format from, to; /* floats have 4 bytes */
    int32_t input, output;
    size_t count;
} conversion;

static void convert_chunks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const conversion *c = job->state;
    size_t first = begin * CHUNK, count = cpu_min(end * CHUNK, c->count) - first;
    const char *from = (const char *)ferry_call_data(job->call, c->input) + first * c->from.bytes;
    char *to = (char *)ferry_call_data(job->call, c->output) + first * c->to.bytes;
    if (c->from.bytes == sizeof(float)) {
        c->values->quantize(to, (const float *)from, count, &c->to);
    } else if (c->to.bytes == sizeof(float)) {
        c->values->dequantize((float *)to, from, count, &c->from);
    } else {
        float reals[CHUNK];
        for (size_t at = 0; at < count; at += CHUNK) {
            size_t length = cpu_min(CHUNK, count - at);
            c->values->dequantize(reals, from + at * c->from.bytes, length, &c->from);
            c->values->quantize(to + at * c->to.bytes, reals, length, &c->to);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const conversion *c = state;
    return quant_run(c, call, cpu_divide_up(c->count, CHUNK), CHUNK / 2, convert_chunks);
}

static bool format_of(const ferry_tensor *tensor, quant_format *format) {
    *format = (quant_format){.bytes = sizeof(float)};
    return tensor->type == FERRY_FLOAT32 || quant_format_of(tensor, format);
}

ferry_status quant_lower_convert(cpu_lowering *lowering) {
    conversion made = {.values = lowering->context->kernels->quantized.values,
                       .input = lowering->op->inputs[0],
                       .output = lowering->op->outputs[0],
                       .count = ferry_tensor_elements(cpu_input(lowering, 0))};
    if (!format_of(cpu_input(lowering, 0), &made.from) ||
        !format_of(cpu_output(lowering, 0), &made.to) || made.from.bytes == made.to.bytes)
        return FERRY_OK;
    conversion *c = cpu_allocate(lowering, sizeof *c);
    if (!c)
        return cpu_no_memory(lowering);
    *c = made;
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_convert", .state = c, .run = run});
}
