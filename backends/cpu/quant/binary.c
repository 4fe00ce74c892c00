/* Functions of two quantised tensors, with broadcasting. */
#include "cpu/quant/quant.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 1024 };

static bool read_formats(const cpu_lowering *lowering, const ferry_operator *op,
                         quant_arithmetic *f) {
    if (!quant_format_of(cpu_tensor(lowering, op->inputs[0]), &f->first) ||
        !quant_format_of(cpu_tensor(lowering, op->inputs[1]), &f->second) ||
        !quant_format_of(cpu_tensor(lowering, op->outputs[0]), &f->output))
        return false;
    f->second.scale *= op->type == FERRY_OP_SUB ? -1 : 1;
    return quant_limit(&f->output, op->params.activation);
}

bool quant_arithmetic_of(const cpu_lowering *lowering, const ferry_operator *op,
                         quant_arithmetic *how) {
    /* Beyond this, a float's error would be a fair part of a step. */
    enum { LARGEST_RATIO = 256 };
    how->multiplies = op->type == FERRY_OP_MUL;
    if ((op->type != FERRY_OP_ADD && op->type != FERRY_OP_SUB && !how->multiplies) ||
        !read_formats(lowering, op, how))
        return false;
    how->second.scale /= how->output.scale;
    how->first.scale = how->multiplies ? how->first.scale * how->second.scale
                                       : how->first.scale / how->output.scale;
    if (how->multiplies)
        how->second.scale = how->first.scale;
    ferry_type type = cpu_tensor(lowering, op->outputs[0])->type;
    return how->output.bytes == 1 && cpu_tensor(lowering, op->inputs[0])->type == type &&
           cpu_tensor(lowering, op->inputs[1])->type == type &&
           fmaxf(how->first.scale, fabsf(how->second.scale)) <= LARGEST_RATIO;
}

typedef struct operand {
    int32_t tensor;
    bool whole;                     /* it is not broadcast */
    size_t strides[FERRY_MAX_RANK]; /* 0 where it is broadcast */
} operand;

/* Axes go from the last to the first, and neighbours that broadcast alike are joined. */
typedef struct binary {
    const quant_value_kernels *values;
    quant_arithmetic formats;
    quant_operation operation;
    bool in_bytes;
    operand operands[2];
    int32_t output, rank;
    size_t lengths[FERRY_MAX_RANK], count;
} binary;

static size_t offset_of(const binary *b, const operand *x, size_t row) {
    size_t offset = 0;
    for (int32_t axis = 1; axis < b->rank && row; row /= b->lengths[axis++])
        offset += row % b->lengths[axis] * x->strides[axis];
    return offset;
}

/* The values that meet `count` outputs from `first` on: in place, or gathered into `buffer`. */
static const void *gather(const binary *b, const operand *x, const char *data, size_t bytes,
                          size_t first, size_t count, char *buffer) {
    if (x->whole)
        return data + first * bytes;
    size_t length = b->lengths[0], row = first / length, at = first % length;
    size_t rows = b->rank > 1 ? b->lengths[1] : 1, place = row % rows,
           offset = offset_of(b, x, row);
    for (size_t done = 0; done < count; at = 0) {
        size_t run = cpu_min(count - done, length - at);
        const char *from = data + (offset + at * x->strides[0]) * bytes;
        if (x->strides[0])
            memcpy(buffer + done * bytes, from, run * bytes);
        else if (bytes == 1)
            memset(buffer + done, *from, run);
        else
            for (size_t i = done; i < done + run; i++)
                memcpy(buffer + 2 * i, from, 2);
        done += run;
        row++;
        place = place + 1 == rows ? 0 : place + 1;
        offset = place ? offset + x->strides[1] : offset_of(b, x, row);
    }
    return buffer;
}

static void combine_reals(const binary *b, char *to, const void *const from[2], size_t count) {
    _Alignas(64) float reals[2][CHUNK];
    for (int i = 0; i < 2; i++) {
        b->values->dequantize(reals[i], from[i], count, i ? &b->formats.second : &b->formats.first);
        memset(reals[i] + count, 0, (CHUNK - count) * sizeof(float));
    }
    b->values->combine(reals[0], reals[1], count, b->operation);
    b->values->quantize(to, reals[0], count, &b->formats.output);
}

static void compute_chunks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const binary *b = job->state;
    char *output = ferry_call_data(job->call, b->output);
    _Alignas(64) char buffers[2][CHUNK * sizeof(int16_t)];
    for (size_t first = begin * CHUNK; first < cpu_min(end * CHUNK, b->count); first += CHUNK) {
        size_t count = cpu_min(CHUNK, b->count - first);
        const void *from[2];
        for (int i = 0; i < 2; i++)
            from[i] = gather(b, &b->operands[i], ferry_call_data(job->call, b->operands[i].tensor),
                             i ? b->formats.second.bytes : b->formats.first.bytes, first, count,
                             buffers[i]);
        if (b->in_bytes)
            b->values->add_or_multiply((int8_t *)output + first, from[0], from[1], count,
                                       &b->formats);
        else
            combine_reals(b, output + first * b->formats.output.bytes, from, count);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const binary *b = state;
    return quant_run(b, call, cpu_divide_up(b->count, CHUNK),
                     b->in_bytes ? CHUNK * 3 / 4 : CHUNK * 2, compute_chunks);
}

static void join_axes(const cpu_lowering *lowering, binary *b) {
    const ferry_shape *output = &cpu_output(lowering, 0)->shape;
    size_t strides[2] = {1, 1};
    int previous = -1;
    b->lengths[0] = 1;
    for (int32_t back = 1; back <= output->rank; back++) {
        size_t length = (size_t)output->dims[output->rank - back];
        int varying = 0;
        for (int i = 0; i < 2; i++) {
            const ferry_shape *shape = &cpu_input(lowering, i)->shape;
            varying |= (back <= shape->rank && shape->dims[shape->rank - back] > 1) << i;
        }
        if (length == 1)
            continue;
        if (varying != previous) {
            for (int i = 0; i < 2; i++)
                b->operands[i].strides[b->rank] = varying >> i & 1 ? strides[i] : 0;
            b->lengths[b->rank++] = 1;
        }
        b->lengths[b->rank - 1] *= length;
        for (int i = 0; i < 2; i++)
            strides[i] *= varying >> i & 1 ? length : 1;
        previous = varying;
    }
}

static quant_operation operation_of(ferry_operator_type type) {
    switch (type) {
    case FERRY_OP_MUL:
        return QUANT_MULTIPLY;
    case FERRY_OP_DIV:
        return QUANT_DIVIDE;
    case FERRY_OP_SQUARED_DIFFERENCE:
        return QUANT_SQUARED_DIFFERENCE;
    case FERRY_OP_MAXIMUM:
        return QUANT_MAXIMUM;
    case FERRY_OP_MINIMUM:
        return QUANT_MINIMUM;
    case FERRY_OP_PRELU:
        return QUANT_PRELU;
    default:
        return QUANT_ADD;
    }
}

ferry_status quant_lower_binary(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    quant_arithmetic formats;
    bool in_bytes = quant_arithmetic_of(lowering, op, &formats);
    if (!in_bytes && !read_formats(lowering, op, &formats))
        return FERRY_OK;
    binary *b = cpu_allocate(lowering, sizeof *b);
    if (!b)
        return cpu_no_memory(lowering);
    *b = (binary){.values = lowering->context->kernels->quantized.values,
                  .formats = formats,
                  .operation = operation_of(op->type),
                  .in_bytes = in_bytes,
                  .operands = {{op->inputs[0]}, {op->inputs[1]}},
                  .output = op->outputs[0],
                  .count = ferry_tensor_elements(cpu_output(lowering, 0))};
    join_axes(lowering, b);
    for (int i = 0; i < 2; i++)
        b->operands[i].whole = ferry_tensor_elements(cpu_input(lowering, i)) == b->count;
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = in_bytes ? "int8_arithmetic" : "quant_binary",
                                     .reusable_reads = in_bytes ? 2 : 0,
                                     .state = b,
                                     .run = run});
}
