/* Quantised softmax. Exponentials are fixed-point numbers from tables, so their sum is exact. */
#include "cpu/quant/word_curves.h"

#include <math.h>

enum { CHUNK = 256 };

typedef struct softmax {
    /* Of a value's distance below the largest: the factors for its low and its high byte. */
    float powers[2][256];
    const quant_value_kernels *values;
    const quant_word_softmax *words; /* takes the place of the powers */
    quant_format from, to;
    int32_t input, output;
    size_t rows, length;
} softmax;

static inline int32_t value_at(const softmax *s, const void *row, size_t i, size_t bytes) {
    return bytes == 1 ? ((const int8_t *)row)[i] ^ s->from.flip : ((const int16_t *)row)[i];
}

static inline float power_of(const softmax *s, int32_t distance, size_t bytes) {
    return bytes == 1 ? s->powers[0][distance]
                      : s->powers[0][distance & 255] * s->powers[1][distance >> 8];
}

static inline void compute_row(const softmax *s, const void *from, char *to, size_t bytes) {
    int32_t largest = INT32_MIN;
    for (size_t i = 0; i < s->length; i++) {
        int32_t value = value_at(s, from, i, bytes);
        largest = value > largest ? value : largest;
    }
    int64_t sum = 0;
    for (size_t i = 0; i < s->length; i++)
        sum += (int64_t)power_of(s, largest - value_at(s, from, i, bytes), bytes);
    quant_format format = s->to;
    format.scale *= (float)sum;
    float powers[CHUNK];
    for (size_t done = 0; done < s->length; done += CHUNK) {
        size_t count = cpu_min(CHUNK, s->length - done);
        for (size_t i = 0; i < count; i++)
            powers[i] = power_of(s, largest - value_at(s, from, done + i, bytes), bytes);
        s->values->quantize(to + done * format.bytes, powers, count, &format);
    }
}

static void compute_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const softmax *s = job->state;
    const char *input = ferry_call_data(job->call, s->input);
    char *output = ferry_call_data(job->call, s->output);
    for (size_t at = begin * s->length; at < end * s->length; at += s->length) {
        if (s->words)
            quant_word_softmax_row(s->words, (const int16_t *)input + at, (int16_t *)output + at,
                                   s->length);
        else if (s->from.bytes == 1)
            compute_row(s, input + at, output + at * s->to.bytes, 1);
        else
            compute_row(s, input + at * 2, output + at * s->to.bytes, 2);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const softmax *s = state;
    return quant_run(s, call, s->rows, 10 * s->length, compute_rows);
}

ferry_status quant_lower_softmax(cpu_lowering *lowering) {
    const ferry_tensor *input = cpu_input(lowering, 0);
    float beta = lowering->op->params.beta;
    quant_format from, to;
    if (!quant_format_of(input, &from) || !quant_format_of(cpu_output(lowering, 0), &to) ||
        !(beta > 0 && isfinite(beta)) || input->shape.rank == 0)
        return FERRY_OK;
    softmax *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    s->values = quant_value_kernels_for(lowering->context->isa);
    s->from = from;
    s->to = to;
    s->input = lowering->op->inputs[0];
    s->output = lowering->op->outputs[0];
    s->length = (size_t)input->shape.dims[input->shape.rank - 1];
    s->rows = ferry_tensor_elements(input) / s->length;
    if (quant_has_word_curves(&from, &to) && s->length <= UINT16_MAX) {
        quant_word_softmax *words = cpu_allocate(lowering, sizeof *words);
        if (!words)
            return cpu_no_memory(lowering);
        quant_word_softmax_begin(words, (double)from.scale * beta);
        s->words = words;
    }
    for (size_t byte = 0; byte < from.bytes; byte++) {
        double ratio = exp(-(double)beta * from.scale * (byte ? 256 : 1)),
               power = byte ? 1 : 0x1p31;
        /* What is too small to count is left zero, since subnormal numbers are slow. */
        for (int i = 0; i < 256 && power > 0x1p-40; i++, power *= ratio)
            s->powers[byte][i] = (float)power;
    }
    return ferry_cpu_add_step(lowering,
                              (ferry_step){.kernel = "quant_softmax", .state = s, .run = run});
}
