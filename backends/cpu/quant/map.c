/* Functions of one quantised value. An 8-bit one, or a chain of them, is a table of 256 bytes. */
#include "cpu/quant/word_tables.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static double clamp(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double gelu(double x, bool approximate) {
    double inner = M_2_SQRTPI * M_SQRT1_2 * x * (1 + 0.044715 * x * x);
    return 0.5 * x * (1 + (approximate ? tanh(inner) : erf(x * M_SQRT1_2)));
}

/* Sets `known` to false for an operator that is no such function. */
static double evaluate(const ferry_operator *op, double x, bool *known) {
    switch (op->type) {
    case FERRY_OP_QUANTIZE:
        return x;
    case FERRY_OP_RELU:
        return clamp(x, 0, INFINITY);
    case FERRY_OP_RELU6:
        return clamp(x, 0, 6);
    case FERRY_OP_RELU_0_TO_1:
        return clamp(x, 0, 1);
    case FERRY_OP_RELU_N1_TO_1:
        return clamp(x, -1, 1);
    case FERRY_OP_LEAKY_RELU:
        return x > 0 ? x : x * op->params.alpha;
    case FERRY_OP_HARD_SWISH:
        return x * clamp(x / 6 + 0.5, 0, 1);
    case FERRY_OP_LOGISTIC:
        return 1 / (1 + exp(-x));
    case FERRY_OP_TANH:
        return tanh(x);
    case FERRY_OP_ELU:
        return x > 0 ? x : expm1(x);
    case FERRY_OP_GELU:
        return gelu(x, op->params.approximate);
    case FERRY_OP_ABS:
        return fabs(x);
    case FERRY_OP_NEG:
        return -x;
    case FERRY_OP_SQUARE:
        return x * x;
    case FERRY_OP_EXP:
        return exp(x);
    case FERRY_OP_LOG:
        return log(x);
    case FERRY_OP_SQRT:
        return sqrt(x);
    case FERRY_OP_RSQRT:
        return 1 / sqrt(x);
    case FERRY_OP_SIN:
        return sin(x);
    case FERRY_OP_COS:
        return cos(x);
    default:
        *known = false;
        return 0;
    }
}

typedef struct map {
    const ferry_operator *op;
    quant_format from, to;
} map;

static bool describe(const cpu_lowering *lowering, const ferry_operator *op, size_t bytes, map *m) {
    bool known = true;
    m->op = op;
    evaluate(op, 1, &known);
    return known && quant_format_of(cpu_tensor(lowering, op->inputs[0]), &m->from) &&
           quant_format_of(cpu_tensor(lowering, op->outputs[0]), &m->to) &&
           m->from.bytes == bytes && m->to.bytes == bytes;
}

static int32_t apply(const map *m, int32_t stored) {
    ferry_operator_type type = m->op->type;
    if ((type == FERRY_OP_TANH || type == FERRY_OP_LOGISTIC) &&
        quant_has_word_tables(&m->from, &m->to))
        return quant_word_sigmoid(stored, m->from.scale, type == FERRY_OP_TANH);
    bool known;
    double real = (double)((stored ^ m->from.flip) - m->from.zero) * m->from.scale;
    double steps = round(evaluate(m->op, real, &known) / m->to.scale);
    return (int32_t)clamp((isnan(steps) ? 0 : steps) + m->to.zero, m->to.low, m->to.high) ^
           m->to.flip;
}

void quant_identity_table(int8_t table[256]) {
    for (int i = 0; i < 256; i++)
        table[i] = (int8_t)i;
}

static void apply_to_table(const map *m, int8_t table[256]) {
    for (int i = 0; i < 256; i++)
        table[i] = (int8_t)apply(m, table[i]);
}

static bool apply_swish(const cpu_lowering *lowering, const ferry_operator *op, int8_t table[256]) {
    if (op->intermediate_count != 1)
        return false;
    ferry_operator gate = *op, product = *op;
    gate.type = FERRY_OP_LOGISTIC;
    gate.outputs = op->intermediates;
    product.type = FERRY_OP_MUL;
    product.inputs = (int32_t[]){op->inputs[0], op->intermediates[0]};
    product.input_count = 2;
    map m;
    quant_arithmetic how;
    if (!describe(lowering, &gate, 1, &m) || !quant_arithmetic_of(lowering, &product, &how))
        return false;
    int8_t gates[256];
    apply_to_table(&m, memcpy(gates, table, sizeof gates));
    lowering->context->kernels->quantized.values->add_or_multiply(table, table, gates, 256, &how);
    return true;
}

/* False if the operator is no function of one 8-bit value. */
static bool apply_function(const cpu_lowering *lowering, const ferry_operator *op,
                           int8_t table[256]) {
    map m;
    if (op->type == FERRY_OP_SWISH)
        return apply_swish(lowering, op, table);
    if (!describe(lowering, op, 1, &m))
        return false;
    apply_to_table(&m, table);
    return true;
}

/* A sum or a product with one constant, as in a hard sigmoid. */
static bool apply_constant(const cpu_lowering *lowering, const ferry_operator *op, int32_t x,
                           int8_t table[256]) {
    quant_arithmetic how;
    if (!quant_arithmetic_of(lowering, op, &how))
        return false;
    bool first = op->inputs[0] == x;
    const ferry_tensor *other = lowering->partition->tensors[op->inputs[first]];
    if (!other->data || ferry_tensor_elements(other) != 1)
        return false;
    int8_t constants[256];
    memset(constants, *(const uint8_t *)other->data, sizeof constants);
    lowering->context->kernels->quantized.values->add_or_multiply(
        table, first ? table : constants, first ? constants : table, 256, &how);
    return true;
}

bool quant_absorb_maps(cpu_lowering *lowering, int32_t *tensor, int8_t table[256]) {
    int32_t first = *tensor;
    for (;;) {
        const ferry_operator *op = cpu_next(lowering, *tensor);
        if (!op ||
            !(apply_function(lowering, op, table) || apply_constant(lowering, op, *tensor, table)))
            return *tensor != first;
        *tensor = cpu_absorb_next(lowering, *tensor);
    }
}

typedef struct look_up {
    int8_t table[256];
    const quant_value_kernels *values;
    map words;
    int32_t input, word_table, output;
    size_t count;
} look_up;

enum { CHUNK = 64, WORD_COUNT = 1 << 16 };

static void look_up_chunks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const look_up *l = job->state;
    const void *from = ferry_call_data(job->call, l->input);
    const int16_t *table = ferry_call_data(job->call, l->word_table);
    void *to = ferry_call_data(job->call, l->output);
    begin *= CHUNK;
    end = cpu_min(end * CHUNK, l->count);
    if (l->words.from.bytes == 1)
        l->values->look_up((int8_t *)to + begin, (const int8_t *)from + begin, end - begin,
                           l->table);
    else if (table)
        for (size_t i = begin; i < end; i++)
            ((int16_t *)to)[i] = table[((const uint16_t *)from)[i]];
    else
        for (size_t i = begin; i < end; i++)
            ((int16_t *)to)[i] = (int16_t)apply(&l->words, ((const int16_t *)from)[i]);
}

static ferry_status run(void *state, const ferry_call *call) {
    const look_up *l = state;
    size_t cost = l->words.from.bytes == 1 ? 16 : 4 * CHUNK;
    return quant_run(l, call, cpu_divide_up(l->count, CHUNK), cost, look_up_chunks);
}

static ferry_status fill_word_table(void *user, void *packed) {
    for (int32_t i = 0; i < WORD_COUNT; i++)
        ((int16_t *)packed)[i] = (int16_t)apply(user, (int16_t)i);
    return FERRY_OK;
}

static ferry_status pack_word_table(cpu_lowering *lowering, look_up *l) {
    const map *m = &l->words;
    char tag[128];
    snprintf(tag, sizeof tag, "quant_words %d %a %d %a %d %a %d", (int)m->op->type,
             (double)m->op->params.alpha, m->op->params.approximate, (double)m->from.scale,
             m->from.zero, (double)m->to.scale, m->to.zero);
    ferry_pack pack = {sizeof pack,     tag,      0, NULL, WORD_COUNT * sizeof(int16_t),
                       fill_word_table, &l->words};
    return lowering->partition->add_packed(lowering->partition, &pack, &l->word_table);
}

ferry_status quant_lower_map(cpu_lowering *lowering) {
    /* Below this many values, a table of all 16-bit results takes longer to make than it saves. */
    enum { FEWEST_FOR_WORD_TABLE = 512 };
    const ferry_operator *op = lowering->op;
    map m = {.from.bytes = 1};
    int8_t table[256];
    quant_identity_table(table);
    if (!apply_function(lowering, op, table) && !describe(lowering, op, 2, &m))
        return FERRY_OK;
    look_up *l = cpu_allocate(lowering, sizeof *l);
    if (!l)
        return cpu_no_memory(lowering);
    *l = (look_up){.values = lowering->context->kernels->quantized.values,
                   .words = m,
                   .input = op->inputs[0],
                   .word_table = FERRY_NO_TENSOR,
                   .output = op->outputs[0],
                   .count = ferry_tensor_elements(cpu_input(lowering, 0))};
    if (m.from.bytes == 1) {
        memcpy(l->table, table, sizeof table);
        quant_absorb_maps(lowering, &l->output, l->table);
    } else if (l->count >= FEWEST_FOR_WORD_TABLE) {
        FERRY_TRY(pack_word_table(lowering, l));
    }
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_look_up",
                                               .reads = (int32_t[]){l->input, l->word_table},
                                               .read_count = 2,
                                               .reusable_reads = 1,
                                               .state = l,
                                               .run = run});
}
