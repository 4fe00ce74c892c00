/* Functions of two quantised tensors, with broadcasting. */
#include "cpu/quant/quant.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 512 };

static bool read_formats(const cpu_lowering *lowering, const ferry_operator *op,
                         quant_addition *f) {
    if (!quant_format_of(cpu_tensor(lowering, op->inputs[0]), &f->first) ||
        !quant_format_of(cpu_tensor(lowering, op->inputs[1]), &f->second) ||
        !quant_format_of(cpu_tensor(lowering, op->outputs[0]), &f->output))
        return false;
    f->second.scale *= op->type == FERRY_OP_SUB ? -1 : 1;
    return quant_limit(&f->output, op->params.activation);
}

bool quant_addition_of(const cpu_lowering *lowering, const ferry_operator *op,
                       quant_addition *addition) {
    /* Beyond this, a float's error would be a fair part of a step. */
    enum { LARGEST_RATIO = 256 };
    if ((op->type != FERRY_OP_ADD && op->type != FERRY_OP_SUB) ||
        !read_formats(lowering, op, addition))
        return false;
    const ferry_tensor *output = cpu_tensor(lowering, op->outputs[0]);
    for (int i = 0; i < 2; i++) {
        const ferry_tensor *input = cpu_tensor(lowering, op->inputs[i]);
        quant_format *format = i ? &addition->second : &addition->first;
        format->scale /= addition->output.scale;
        if (input->type != output->type || format->bytes != 1 ||
            fabsf(format->scale) > LARGEST_RATIO ||
            ferry_tensor_elements(input) != ferry_tensor_elements(output))
            return false;
    }
    return true;
}

typedef struct operand {
    int32_t tensor;
    size_t strides[FERRY_MAX_RANK]; /* 0 where it is broadcast */
} operand;

/* Axes go from the last to the first, and neighbours that broadcast alike are joined. */
typedef struct binary {
    const quant_value_kernels *values;
    quant_addition formats;
    quant_operation operation;
    bool adds_bytes;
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
    size_t length = b->lengths[0], row = first / length, at = first % length;
    if (x->strides[0] && at + count <= length)
        return data + (offset_of(b, x, row) + at) * bytes;
    for (size_t done = 0; done < count; row++, at = 0) {
        size_t run = cpu_min(count - done, length - at);
        const char *from = data + (offset_of(b, x, row) + at * x->strides[0]) * bytes;
        if (x->strides[0])
            memcpy(buffer + done * bytes, from, run * bytes);
        else if (bytes == 1)
            memset(buffer + done, *from, run);
        else
            for (size_t i = done; i < done + run; i++)
                memcpy(buffer + 2 * i, from, 2);
        done += run;
    }
    return buffer;
}

static void compute_chunks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const binary *b = job->state;
    char *output = ferry_call_data(job->call, b->output);
    size_t first = begin * CHUNK, last = cpu_min(end * CHUNK, b->count);
    if (b->adds_bytes) {
        const int8_t *x = ferry_call_data(job->call, b->operands[0].tensor);
        const int8_t *y = ferry_call_data(job->call, b->operands[1].tensor);
        b->values->add((int8_t *)output + first, x + first, y + first, last - first, &b->formats);
        return;
    }
    _Alignas(64) float reals[2][CHUNK] = {0};
    int16_t buffer[CHUNK];
    for (; first < last; first += CHUNK) {
        size_t count = cpu_min(CHUNK, last - first);
        for (int i = 0; i < 2; i++) {
            const quant_format *format = i ? &b->formats.second : &b->formats.first;
            const char *data = ferry_call_data(job->call, b->operands[i].tensor);
            const void *from =
                gather(b, &b->operands[i], data, format->bytes, first, count, (char *)buffer);
            b->values->dequantize(reals[i], from, count, format);
        }
        b->values->combine(reals[0], reals[1], count, b->operation);
        b->values->quantize(output + first * b->formats.output.bytes, reals[0], count,
                            &b->formats.output);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const binary *b = state;
    return quant_run(b, call, cpu_divide_up(b->count, CHUNK),
                     b->adds_bytes ? CHUNK * 3 / 4 : CHUNK * 2, compute_chunks);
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
    quant_addition formats;
    bool adds_bytes = quant_addition_of(lowering, op, &formats);
    if (!adds_bytes && !read_formats(lowering, op, &formats))
        return FERRY_OK;
    binary *b = cpu_allocate(lowering, sizeof *b);
    if (!b)
        return cpu_no_memory(lowering);
    *b = (binary){.values = quant_value_kernels_for(lowering->context->isa),
                  .formats = formats,
                  .operation = operation_of(op->type),
                  .adds_bytes = adds_bytes,
                  .operands = {{op->inputs[0]}, {op->inputs[1]}},
                  .output = op->outputs[0],
                  .count = ferry_tensor_elements(cpu_output(lowering, 0))};
    join_axes(lowering, b);
    return ferry_cpu_add_step(lowering,
                              (ferry_step){.kernel = adds_bytes ? "int8_add" : "quant_binary",
                                           .reusable_reads = adds_bytes ? 2 : 0,
                                           .state = b,
                                           .run = run});
}
