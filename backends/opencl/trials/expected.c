#include "opencl/trials/expected.h"

#include <math.h>

enum { STRETCHES = 6 };

/* A few milliseconds of the reference. */
#define ENOUGH_WORK 2e6

/* One operator's operands by position, for the reference. */
typedef struct reference_call {
    ferry_operands operands;
    ferry_operator op;
    const ferry_tensor **tensors;
    ferry_tensor **outputs;
    void **data;
} reference_call;

static ferry_status start_call(sample *self, const ferry_node *node, reference_call *made) {
    static const int32_t transposed_positions[] = {3, 1, 0, 2};
    const ferry_operator *op = node->op;
    size_t count = (size_t)op->input_count + op->output_count;
    made->op = *op;
    made->tensors = sample_allocate(self, (count + op->intermediate_count) * sizeof(void *));
    made->outputs = sample_allocate(self, op->output_count * sizeof(void *));
    made->data = sample_allocate(self, count * sizeof(void *));
    if (!made->tensors || !made->outputs || !made->data)
        return FERRY_NO_MEMORY;
    for (int32_t i = 0; i < op->input_count; i++) {
        int32_t position = op->type == FERRY_OP_TRANSPOSE_CONV ? transposed_positions[i] : i;
        const sampled *input = sample_find(self, op->inputs[position]);
        made->tensors[i] = input ? &input->plain : NULL;
        made->data[i] = input ? input->expected : NULL;
    }
    for (int32_t i = 0; i < op->output_count; i++) {
        sampled *output = sample_find(self, op->outputs[i]);
        made->outputs[i] = &output->plain;
        made->data[op->input_count + i] = output->expected;
    }
    for (int32_t i = 0; i < op->intermediate_count; i++)
        made->tensors[count + i] = self->step->partition->tensors[op->intermediates[i]];
    /* A derivative passes straight through the rounding of an input. */
    if (node->backward && op->input_count > 1 && made->tensors[1])
        made->op.params.weight_only |= made->tensors[1]->type != FERRY_FLOAT32;
    made->operands = (ferry_operands){.size = sizeof made->operands,
                                      .op = &made->op,
                                      .inputs = made->tensors,
                                      .outputs = made->outputs,
                                      .intermediates = made->tensors + count,
                                      .input_data = made->data,
                                      .output_data = made->data + op->input_count,
                                      .cancel = self->host->cancel};
    return FERRY_OK;
}

size_t row_length(const sampled *tensor) {
    const ferry_shape *shape = &tensor->plain.shape;
    return shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1;
}

static size_t row_count(const sampled *tensor) {
    return ferry_tensor_elements(&tensor->plain) / row_length(tensor);
}

static size_t first_of_stretch(const sample *self, int index) {
    return (size_t)((uint64_t)(self->rows - self->stretch) * index / (STRETCHES - 1));
}

bool is_known_row(const sample *self, size_t row) {
    bool is_known = !self->stretch;
    for (int i = 0; !is_known && i < STRETCHES; i++)
        is_known = row - first_of_stretch(self, i) < self->stretch;
    return is_known;
}

static bool is_convolution(const ferry_operator *op) {
    return op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D;
}

/* Whether each row of the output needs only the same row of what the step has computed. */
static bool keeps_rows_apart(const ferry_operator *op, bool is_first) {
    switch (op->type) {
    case FERRY_OP_FULLY_CONNECTED:
    case FERRY_OP_ADD:
    case FERRY_OP_SUB:
    case FERRY_OP_MUL:
    case FERRY_OP_DIV:
    case FERRY_OP_MAXIMUM:
    case FERRY_OP_MINIMUM:
    case FERRY_OP_PRELU:
    case FERRY_OP_GLU:
    case FERRY_OP_RMS_NORM:
    case FERRY_OP_LAYER_NORM:
        return true;
    default:
        return is_convolution(op) ? is_first
                                  : op->input_count == 1 && !op->params.filter_h &&
                                        op->type != FERRY_OP_INSTANCE_NORM;
    }
}

static ferry_status choose_rows(sample *self) {
    double work = 0;
    size_t rows = row_count(sample_find(self, sample_node(self, 0)->op->outputs[0]));
    for (int32_t i = 0; i < self->step->node_count; i++) {
        const ferry_operator *op = sample_node(self, i)->op;
        if (!keeps_rows_apart(op, i == 0) || row_count(sample_find(self, op->outputs[0])) != rows)
            return FERRY_OK;
        reference_call call;
        FERRY_TRY(start_call(self, sample_node(self, i), &call));
        if (is_convolution(op) || op->type == FERRY_OP_FULLY_CONNECTED)
            work += self->host->reference_work(&call.operands);
    }
    if (work > ENOUGH_WORK && rows > STRETCHES) {
        self->rows = rows;
        self->stretch = (size_t)ceil(ENOUGH_WORK / work * (double)rows / STRETCHES);
    }
    return FERRY_OK;
}

/* Computes rows from `first` on, as many of `*count` as lie on one line of an image. */
static ferry_status run_rows(const sample *self, const reference_call *whole, size_t first,
                             size_t *count) {
    const ferry_tensor *x = whole->tensors[0], *y = whole->outputs[0];
    ferry_operator op = whole->op;
    ferry_tensor input = *x, output = *y, *outputs[] = {&output};
    size_t skipped = first;
    if (is_convolution(&op)) {
        size_t height = y->shape.dims[1], width = y->shape.dims[2], column = first % width;
        *count = *count < width - column ? *count : width - column;
        op.geometry.before[1] -= (int32_t)(first / width % height) * op.params.stride_h;
        op.geometry.before[2] -= (int32_t)column * op.params.stride_w;
        skipped = first / width / height;
        input.shape.dims[0] = 1;
        output.shape = (ferry_shape){4, {1, 1, (int32_t)*count, y->shape.dims[3]}};
    } else {
        const int32_t *weights = whole->tensors[1]->shape.dims;
        input.shape = (ferry_shape){2, {(int32_t)*count, weights[1]}};
        output.shape = (ferry_shape){2, {(int32_t)*count, weights[0]}};
    }
    bool has_bias = op.input_count > 2;
    const ferry_tensor *inputs[] = {&input, whole->tensors[1], has_bias ? whole->tensors[2] : NULL};
    void *data[] = {
        (char *)whole->data[0] + skipped * (ferry_tensor_bytes(&input) / input.shape.dims[0]),
        whole->data[1], has_bias ? whole->data[2] : NULL,
        (char *)whole->data[op.input_count] + first * (ferry_tensor_bytes(&output) / *count)};
    ferry_operands part = {sizeof part, &op, inputs, outputs, NULL, data, data + 3};
    return self->host->run_reference(self->host, &part);
}

static ferry_status run_node(sample *self, const ferry_node *node) {
    reference_call call;
    FERRY_TRY(start_call(self, node, &call));
    if (!self->stretch || !(is_convolution(node->op) || node->op->type == FERRY_OP_FULLY_CONNECTED))
        return self->host->run_reference(self->host, &call.operands);
    for (int i = 0; i < STRETCHES; i++)
        for (size_t done = 0, count = 0; done < self->stretch; done += count) {
            count = self->stretch - done;
            FERRY_TRY(run_rows(self, &call, first_of_stretch(self, i) + done, &count));
        }
    return FERRY_OK;
}

ferry_status run_references(sample *self) {
    for (int32_t i = 0; i < self->step->node_count; i++)
        FERRY_TRY(run_node(self, sample_node(self, i)));
    return FERRY_OK;
}

static bool is_forward(const sample *self) {
    for (int32_t i = 0; i < self->step->node_count; i++)
        if (sample_node(self, i)->kind != FERRY_NODE_FORWARD)
            return false;
    return true;
}

ferry_status expect_results(sample *self) {
    if (!is_forward(self) && self->step->node_count > 1)
        return FERRY_UNSUPPORTED;
    if (sample_node(self, 0)->op)
        FERRY_TRY(choose_rows(self));
    for (value_range range = ANY_VALUES; range < VALUE_RANGES; range++) {
        sample_fill(self, range);
        ferry_status status = is_forward(self) ? run_references(self) : expect_training(self);
        if (status == FERRY_OK || status == FERRY_NO_MEMORY)
            return status;
    }
    return FERRY_UNSUPPORTED;
}

/* A check looks for a broken driver. How exact a kernel is, `ferry conform` measures. */
static double tolerance_of(const sample *self, const sampled *result) {
    const size_t count = ferry_tensor_elements(&result->plain), few = 16;
    if (result->plain.type != FERRY_FLOAT32)
        return !result->plain.quantization.count   ? 0
               : result->plain.type == FERRY_INT16 ? 32
                                                   : 1 + self->step->node_count;
    bool is_coarse = self->step->half;
    for (int32_t i = 0; i < self->count; i++)
        is_coarse |= self->tensors[i].plain.quantization.count || self->tensors[i].plain.blocks;
    /* One of a few sums may have cancelled to almost nothing. */
    float largest = count < few ? 1 : 0;
    for (const float *value = result->expected; value < (float *)result->expected + count; value++)
        if (fabsf(*value) > largest && fabsf(*value) < 1e4F)
            largest = fabsf(*value);
    return is_coarse ? 2e-2 * largest + 1e-4 : 1e-3 * largest + 1e-6;
}

static bool matches(const sample *self, const sampled *result) {
    const double tolerance = tolerance_of(self, result), largest_half = 65504;
    const double share = result->plain.type == FERRY_FLOAT32 ? 2e-3 : 0;
    const size_t length = row_length(result), rows = row_count(result);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = row * length, end = i + (is_known_row(self, row) ? length : 0); i < end;
             i++) {
            double wanted = sampled_value(result, result->expected, i);
            double found = sampled_value(result, result->found, i);
            if (result->stored.type == FERRY_FLOAT16 && isfinite(wanted))
                wanted = fmax(-largest_half, fmin(largest_half, wanted));
            /* A mask's large values are judged by themselves, and do not excuse the others. */
            if (isfinite(wanted) ? fabs(found - wanted) <= tolerance + share * fabs(wanted)
                                 : found == wanted || (isnan(found) && isnan(wanted)))
                continue;
            self->host->log(self->host, FERRY_LOG_DEBUG, "%s gives %g at %zu, but should give %g",
                            self->step->name, found, i, wanted);
            return false;
        }
    return true;
}

ferry_status judge_results(sample *self, bool *is_right) {
    if (!is_forward(self))
        return judge_training(self, is_right);
    for (const sampled *each = self->tensors; each < self->tensors + self->count; each++)
        *is_right &= !each->found || matches(self, each);
    return FERRY_OK;
}
