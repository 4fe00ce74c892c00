/* Quantised SOFTMAX and LOG_SOFTMAX. Exponentials are fixed-point numbers from tables, so their sum
 * is exact. */
#include "cpu/quant/word_tables.h"

#include <math.h>

enum { CHUNK = 256, LONG_ROW = 24 };
#define UNIT 0x1p31 /* the largest value's exponential */

typedef struct softmax {
    /* Of a value's distance below the largest: the factors for its low and its high byte. */
    float powers[2][256];
    uint32_t whole_powers[256]; /* the first of those, as they are summed */
    const quant_value_kernels *values;
    const quant_word_softmax *words; /* takes the place of the powers */
    bool logarithm;
    quant_format from, to;
    int32_t input, output;
    size_t rows, length;
} softmax;

static inline float power_of(const softmax *s, int32_t distance, size_t bytes) {
    return bytes == 1 ? s->powers[0][distance]
                      : s->powers[0][distance & 255] * s->powers[1][distance >> 8];
}

/* Results of any number of rows gather in a buffer, so that short rows fill whole vectors. */
static inline __attribute__((always_inline)) void
compute_reals(const softmax *s, const char *from, char *to, size_t rows, size_t bytes) {
    const size_t length = s->length;
    const quant_format format = s->from;
    float results[CHUNK];
    size_t held = 0;
    for (; rows > 0; rows--, from += length * bytes) {
        int32_t largest = INT32_MIN;
        for (size_t i = 0; i < length; i++) {
            int32_t value = quant_value_at(from, i, &format, bytes);
            largest = value > largest ? value : largest;
        }
        int64_t sum = 0;
        for (size_t i = 0; i < length; i++)
            sum += (int64_t)power_of(s, largest - quant_value_at(from, i, &format, bytes), bytes);
        float inverse = 1 / (float)sum;
        float log_sum = s->logarithm ? (float)log((double)sum / UNIT) : 0;
        for (size_t i = 0; i < length;) {
            size_t end = cpu_min(length, i + CHUNK - held);
            for (; s->logarithm && i < end; i++)
                results[held++] =
                    (float)(quant_value_at(from, i, &format, bytes) - largest) * format.scale -
                    log_sum;
            for (; i < end; i++)
                results[held++] =
                    power_of(s, largest - quant_value_at(from, i, &format, bytes), bytes) * inverse;
            if (held == CHUNK || rows == 1) {
                s->values->quantize(to, results, held, &s->to);
                to += held * s->to.bytes;
                held = 0;
            }
        }
    }
}

/* Of bytes that fill a vector or more. Only their table is read one at a time. */
static void compute_long_row(const softmax *s, const int8_t *from, int8_t *to) {
    const size_t length = s->length;
    float powers[CHUNK];
    int8_t largest;
    s->values->max_rows(&largest, from, 1, length, &s->from, 0);
    /* A byte's distance below the largest is the same with or without the flip. */
    const uint8_t top = (uint8_t)largest;
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += s->whole_powers[(uint8_t)(top - from[i])];
    quant_format share = s->to;
    share.scale *= (float)sum;
    for (size_t done = 0; done < length; done += CHUNK) {
        const size_t count = cpu_min(CHUNK, length - done);
        for (size_t i = 0; i < count; i++)
            powers[i] = s->powers[0][(uint8_t)(top - from[done + i])];
        s->values->quantize(to + done * share.bytes, powers, count, &share);
    }
}

static void compute_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const softmax *s = job->state;
    const char *from =
        (char *)ferry_call_data(job->call, s->input) + begin * s->length * s->from.bytes;
    char *to = (char *)ferry_call_data(job->call, s->output) + begin * s->length * s->to.bytes;
    if (s->words)
        for (size_t at = 0; at < (end - begin) * s->length; at += s->length)
            quant_word_softmax_row(s->words, (const int16_t *)from + at, (int16_t *)to + at,
                                   s->length);
    else if (s->from.bytes == 1 && !s->logarithm && s->length >= LONG_ROW)
        for (size_t at = 0; at < (end - begin) * s->length; at += s->length)
            compute_long_row(s, (const int8_t *)from + at, (int8_t *)to + at * s->to.bytes);
    else if (s->from.bytes == 1)
        compute_reals(s, from, to, end - begin, 1);
    else
        compute_reals(s, from, to, end - begin, 2);
}

static ferry_status run(void *state, const ferry_call *call) {
    const softmax *s = state;
    return quant_run(s, call, s->rows, 10 * s->length, compute_rows);
}

ferry_status quant_lower_softmax(cpu_lowering *lowering) {
    const ferry_tensor *input = cpu_input(lowering, 0);
    bool logarithm = lowering->op->type == FERRY_OP_LOG_SOFTMAX;
    float beta = logarithm ? 1 : lowering->op->params.beta;
    quant_format from, to;
    if (!quant_format_of(input, &from) || !quant_format_of(cpu_output(lowering, 0), &to) ||
        !(beta > 0 && isfinite(beta)) || input->shape.rank == 0)
        return FERRY_OK;
    softmax *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    s->values = lowering->context->kernels->quantized.values;
    s->logarithm = logarithm;
    s->from = from;
    s->to = to;
    s->input = lowering->op->inputs[0];
    s->output = lowering->op->outputs[0];
    s->length = (size_t)input->shape.dims[input->shape.rank - 1];
    s->rows = ferry_tensor_elements(input) / s->length;
    if (!logarithm && quant_has_word_tables(&from, &to) && s->length <= UINT16_MAX) {
        quant_word_softmax *words = cpu_allocate(lowering, sizeof *words);
        if (!words)
            return cpu_no_memory(lowering);
        quant_word_softmax_begin(words, (double)from.scale * beta);
        s->words = words;
    }
    for (size_t byte = 0; byte < from.bytes; byte++) {
        double ratio = exp(-(double)beta * from.scale * (byte ? 256 : 1)), power = byte ? 1 : UNIT;
        /* What is too small to count is left zero, since subnormal numbers are slow. */
        for (int i = 0; i < 256 && power > 0x1p-40; i++, power *= ratio)
            s->powers[byte][i] = (float)power;
    }
    for (int i = 0; i < 256; i++)
        s->whole_powers[i] = (uint32_t)s->powers[0][i];
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_softmax", .state = s, .run = run});
}
