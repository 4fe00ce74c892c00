/* Elementwise operators on plain integers, casts to them, and comparisons and choices of quantised
 * values. A run of each input is widened to 32 or 64 bits, so two loops for each function serve
 * every type. Overflow wraps around. */
#include "common/view.h"
#include "cpu/layers/elementwise.h"
#include "cpu/layers/layers.h"
#include "cpu/quant/quant.h"

#include <stdlib.h>
#include <string.h>

enum { RUN = 256, BLOCK = 16, MOST_INPUTS = 3 };

typedef union integer_run {
    int32_t short_values[RUN];
    int64_t values[RUN];
} integer_run;

typedef struct integer_input {
    int32_t tensor;
    ferry_type type;
    cpu_access access;
    int64_t zero, factor; /* with a factor, a quantised value is compared as a real number */
} integer_input;

typedef struct integer_step {
    const ferry_operator *op;
    ferry_type result_type;
    bool is_short; /* 32 bits hold every value, which lets the compiler vectorise */
    cpu_space space;
    integer_input inputs[MOST_INPUTS];
    size_t divisors; /* the second input's elements, in a division */
} integer_step;

#define SHORT_TYPES(X)                                                                             \
    X(FERRY_INT8, int8_t) X(FERRY_UINT8, uint8_t) X(FERRY_INT16, int16_t) X(FERRY_INT32, int32_t)
#define INTEGER_TYPES(X) SHORT_TYPES(X) X(FERRY_INT64, int64_t)

/* Without a branch, which the data would mislead. */
#define CHOOSE(condition, if_set, if_clear)                                                        \
    ((if_clear) ^ (((if_set) ^ (if_clear)) & -((condition) != 0)))

typedef struct division {
    uint64_t quotient, rest;
} division;

/* Towards zero, of values that fit in `bytes`. The processor would trap on the least value over -1,
 * and on the zeros that pad a run. */
static inline division divide(int64_t a, int64_t b, size_t bytes) {
    if (b == -1 || b == 0)
        return (division){0 - (uint64_t)a, 0};
    const int64_t quotient = bytes == sizeof(int32_t) ? (int32_t)a / (int32_t)b : a / b;
    return (division){(uint64_t)quotient, (uint64_t)(a - quotient * b)};
}

static inline division divide_down(int64_t a, int64_t b, size_t bytes) {
    const division cut = divide(a, b, bytes);
    const uint64_t went_up = (uint64_t)(cut.rest != 0) & (uint64_t)((a ^ b) < 0);
    return (division){cut.quotient - went_up, cut.rest + went_up * (uint64_t)b};
}

/* Towards zero, and within the result's range; NaN gives 0. */
static int64_t truncate_float(float value, int64_t least, int64_t largest) {
    if (!(fabsf(value) < (float)INT64_MAX))
        return value > 0 ? largest : value < 0 ? least : 0;
    int64_t whole = (int64_t)value;
    whole = whole > least ? whole : least;
    return whole < largest ? whole : largest;
}

static void widen(const integer_step *s, const integer_input *input, const void *data,
                  ptrdiff_t first, size_t count, int64_t *run) {
    const ptrdiff_t stride = input->access.strides[s->space.rank - 1];
    const bool is_unsigned = s->result_type == FERRY_UINT8;
    const size_t bits = cpu_min(cpu_max(ferry_type_bits(s->result_type), 8), 64);
    const int64_t largest = is_unsigned ? UINT8_MAX : INT64_MAX >> (64 - bits);
    const int64_t least = is_unsigned ? 0 : -largest - 1;
#define WIDEN(id, type)                                                                            \
    case id:                                                                                       \
        for (size_t i = 0; i < count; i++, first += stride)                                        \
            run[i] = (int64_t)((const type *)data)[first];                                         \
        break;
    switch (input->type == FERRY_BOOL ? FERRY_UINT8 : input->type) {
        INTEGER_TYPES(WIDEN)
    default:
        for (size_t i = 0; i < count; i++, first += stride)
            run[i] = truncate_float(((const float *)data)[first], least, largest);
    }
    for (size_t i = 0; input->factor && i < count; i++)
        run[i] = (run[i] - input->zero) * input->factor;
}

static void narrow(ferry_type result_type, void *data, size_t first, size_t count,
                   const int64_t *run) {
#define NARROW(id, type)                                                                           \
    case id:                                                                                       \
        for (size_t i = 0; i < count; i++)                                                         \
            ((type *)data)[first + i] = (type)run[i];                                              \
        break;
    switch (result_type) {
        INTEGER_TYPES(NARROW)
    default:
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)data)[first + i] = run[i] != 0;
    }
}

/* Leaves the result in the first run. */
static void compute(ferry_operator_type type, integer_run *runs, size_t count) {
#define COMPUTE(name, formula)                                                                     \
    case FERRY_OP_##name:                                                                          \
        for (size_t i = 0; i < count; i++) {                                                       \
            __attribute__((unused)) int64_t a = runs[0].values[i], b = runs[1].values[i],          \
                                            c = runs[2].values[i];                                 \
            runs[0].values[i] = (int64_t)(formula);                                                \
        }                                                                                          \
        break;
    switch (type) {
        CPU_INTEGER_OPERATORS(COMPUTE)
    default:
        break;
    }
}

/* The compiler vectorises a loop of a fixed length. */
#define IN_BLOCKS(count, statement)                                                                \
    for (size_t block = 0; block < (count) / BLOCK * BLOCK; block += BLOCK)                        \
        for (size_t lane = 0, i = block; lane < BLOCK; lane++, i++)                                \
            (statement);                                                                           \
    for (size_t i = (count) / BLOCK * BLOCK; i < (count); i++)                                     \
    (statement)

/* As truncate_float() does for int32. */
static inline int32_t truncate_short(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t magnitude = (int32_t)(bits & INT32_MAX), fits = -(magnitude < 0x4F000000);
    const int32_t limit = (int32_t)(INT32_MAX + (bits >> 31U)) & -(magnitude <= 0x7F800000);
    bits &= (uint32_t)fits;
    memcpy(&value, &bits, sizeof value);
    return (int32_t)value | (limit & ~fits);
}

static void widen_short(ferry_type type, const void *restrict data, ptrdiff_t first, bool repeats,
                        size_t count, int32_t *restrict run) {
    const size_t read = repeats ? 1 : count;
#define WIDEN_SHORT(id, type)                                                                      \
    case id:                                                                                       \
        IN_BLOCKS(read, run[i] = (int32_t)((const type *)data + first)[i]);                        \
        break;
    switch (type == FERRY_BOOL ? FERRY_UINT8 : type) {
        SHORT_TYPES(WIDEN_SHORT)
    default:
        IN_BLOCKS(read, run[i] = truncate_short(((const float *)data + first)[i]));
    }
    const int32_t repeated = run[0];
    IN_BLOCKS(repeats ? count : 0, run[i] = repeated);
}

static void narrow_short(ferry_type result_type, void *restrict data, size_t first, size_t count,
                         const int32_t *restrict run) {
#define NARROW_SHORT(id, type)                                                                     \
    case id:                                                                                       \
        IN_BLOCKS(count, ((type *)data + first)[i] = (type)run[i]);                                \
        break;
    switch (result_type) {
        SHORT_TYPES(NARROW_SHORT)
    default:
        IN_BLOCKS(count, ((uint8_t *)data + first)[i] = run[i] != 0);
    }
}

static void compute_short(ferry_operator_type type, integer_run *runs, size_t count) {
    const size_t padded = cpu_divide_up(count, BLOCK) * BLOCK;
#define COMPUTE_SHORT(name, formula)                                                               \
    case FERRY_OP_##name:                                                                          \
        for (size_t i = 0; i < padded; i++) {                                                      \
            __attribute__((unused)) int32_t a = runs[0].short_values[i],                           \
                                            b = runs[1].short_values[i],                           \
                                            c = runs[2].short_values[i];                           \
            runs[0].short_values[i] = (int32_t)(formula);                                          \
        }                                                                                          \
        break;
    switch (type) {
        CPU_INTEGER_OPERATORS(COMPUTE_SHORT)
    default:
        break;
    }
}

static void compute_runs(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const integer_step *s = job->state;
    const size_t length = s->space.dims[s->space.rank - 1], per_row = cpu_divide_up(length, RUN);
    void *output = ferry_call_data(job->call, s->op->outputs[0]);
    integer_run runs[MOST_INPUTS];
    for (size_t i = 0; i < MOST_INPUTS; i++)
        memset(&runs[i], 0, cpu_min(cpu_round_up(length, BLOCK), RUN) * sizeof(int64_t));
    for (size_t task = begin; task < end; task++) {
        size_t column = task % per_row * RUN, count = cpu_min(RUN, length - column);
        size_t point = task / per_row * length + column;
        for (int32_t i = 0; i < s->op->input_count; i++) {
            const integer_input *in = &s->inputs[i];
            const void *data = ferry_call_data(job->call, in->tensor);
            ptrdiff_t first = cpu_access_at(&s->space, &in->access, point);
            if (s->is_short)
                widen_short(in->type, data, first, in->access.strides[s->space.rank - 1] == 0,
                            count, runs[i].short_values);
            else
                widen(s, in, data, first, count, runs[i].values);
        }
        (s->is_short ? compute_short : compute)(s->op->type, runs, count);
        if (s->is_short)
            narrow_short(s->result_type, output, point, count, runs[0].short_values);
        else
            narrow(s->result_type, output, point, count, runs[0].values);
    }
}

static bool has_zero(ferry_type type, const void *data, size_t count) {
    bool found = false;
#define FIND_ZERO(id, type)                                                                        \
    case id:                                                                                       \
        for (size_t i = 0; i < count; i++)                                                         \
            found |= ((const type *)data)[i] == 0;                                                 \
        break;
    switch (type) {
        INTEGER_TYPES(FIND_ZERO)
    default:
        break;
    }
    return found;
}

static ferry_status run_integers(void *state, const ferry_call *call) {
    const integer_step *s = state;
    if (s->divisors &&
        has_zero(s->inputs[1].type, ferry_call_data(call, s->inputs[1].tensor), s->divisors))
        return call->host->fail(call->host, FERRY_BAD_DATA, "an integer is divided by zero");
    size_t length = s->space.dims[s->space.rank - 1];
    return cpu_run_job(s, call, cpu_space_points(&s->space) / length * cpu_divide_up(length, RUN),
                       cpu_min(length, RUN) * 8, compute_runs);
}

static bool is_plain_integer(const ferry_tensor *tensor) {
    ferry_type type = tensor->type;
    bool narrow_type = type == FERRY_INT8 || type == FERRY_UINT8 || type == FERRY_INT16;
    return type == FERRY_BOOL || ((narrow_type || type == FERRY_INT32 || type == FERRY_INT64) &&
                                  !tensor->quantization.count);
}

/* Gives two quantised inputs a common unit, in which both are exact and fit. */
static bool find_factors(const cpu_lowering *lowering, integer_input inputs[2]) {
    enum { SCALE_BITS = 24, MOST_SHIFT = 21 };
    int exponents[2];
    for (int i = 0; i < 2; i++) {
        quant_format format;
        if (!quant_format_of(cpu_input(lowering, i), &format))
            return false;
        inputs[i].zero = format.zero - format.flip;
        inputs[i].factor = (int64_t)ldexpf(frexpf(format.scale, &exponents[i]), SCALE_BITS);
    }
    int shift = abs(exponents[0] - exponents[1]);
    if (shift > MOST_SHIFT)
        return false;
    inputs[exponents[1] > exponents[0]].factor <<= shift;
    return true;
}

static bool takes_integers(const cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *output = cpu_output(lowering, 0);
    /* SELECT's condition may also go with the first axis, which is no broadcast. */
    if (op->type == FERRY_OP_SELECT &&
        !ferry_shape_equal(&cpu_input(lowering, 0)->shape, &output->shape))
        return false;
    if (op->type == FERRY_OP_SELECT || op->type == FERRY_OP_SELECT_V2)
        return is_plain_integer(output) || quant_format_of(output, &(quant_format){0});
    if (!is_plain_integer(output) || op->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    if (op->type == FERRY_OP_CAST && cpu_input(lowering, 0)->type == FERRY_FLOAT32)
        return output->type != FERRY_BOOL;
    for (int32_t i = 0; i < op->input_count; i++)
        if (!is_plain_integer(cpu_input(lowering, i)))
            return false;
    return true;
}

ferry_status cpu_lower_integers(cpu_lowering *lowering) {
    const ferry_tensor *output = cpu_output(lowering, 0);
    integer_input inputs[MOST_INPUTS] = {0};
    bool compares = output->type == FERRY_BOOL && lowering->op->input_count == 2;
    if (!takes_integers(lowering) && !(compares && find_factors(lowering, inputs)))
        return FERRY_OK;
    integer_step *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    *s = (integer_step){lowering->op,
                        output->type,
                        output->type != FERRY_INT64,
                        {1, {ferry_tensor_elements(output)}}};
    const ferry_operator_type type = s->op->type;
    if (type == FERRY_OP_DIV || type == FERRY_OP_FLOOR_DIV || type == FERRY_OP_FLOOR_MOD)
        s->divisors = ferry_tensor_elements(cpu_input(lowering, 1));
    /* Broadcasts always compose, but each split of the space starts the round again. */
    for (int32_t i = 0; i < s->op->input_count;) {
        const ferry_tensor *input = cpu_input(lowering, i);
        cpu_view view = cpu_broadcast_view(&input->shape, &output->shape);
        cpu_view_simplify(&view);
        s->inputs[i] = (integer_input){s->op->inputs[i], input->type, cpu_dense_access(&s->space),
                                       inputs[i].zero, inputs[i].factor};
        i = cpu_compose(&s->space, &view, &s->inputs[i].access) == CPU_SPACE_SPLIT ? 0 : i + 1;
    }
    for (const integer_input *in = s->inputs; in < s->inputs + s->op->input_count; in++)
        s->is_short &= in->type != FERRY_INT64 && !in->factor &&
                       (in->type != FERRY_FLOAT32 || output->type == FERRY_INT32) &&
                       (size_t)in->access.strides[s->space.rank - 1] <= 1;
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "integers", .state = s, .run = run_integers});
}
