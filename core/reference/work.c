/* How long a reference kernel takes, from the shapes alone. */
#include "reference/reference.h"

#include "graph/elements.h"
#include "graph/operator_table.h"

#include <math.h>

/* A kernel may walk the other axes of an empty tensor. */
static double elements_of(const ferry_tensor *tensor) {
    double elements = tensor != NULL;
    for (int32_t axis = 0; tensor && axis < tensor->shape.rank; axis++)
        elements *= fmax(tensor->shape.dims[axis], 1);
    return elements;
}

/* A window is cut to the image. */
static double window_of(const ferry_params *params, const ferry_tensor *image) {
    return fmin(params->filter_h, image->shape.dims[1]) *
           fmin(params->filter_w, image->shape.dims[2]);
}

static double last_length(const ferry_tensor *tensor, int32_t from_end) {
    return tensor->shape.dims[tensor->shape.rank - from_end];
}

static double recurrent_terms(const ferry_operands *operands) {
    double weights = 0;
    for (int32_t i = 1; i < operands->op->input_count; i++)
        weights += elements_of(operands->inputs[i]);
    const ferry_shape *shape = &operands->inputs[0]->shape;
    return (double)shape_span(shape, 0, shape->rank - 1) * weights;
}

/* The terms of its sums, where there can be more of those than of elements. */
static double terms_of(const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    const ferry_tensor *x = operands->inputs[operator_find(op->type)->data_input];
    const ferry_tensor *y = op->output_count ? operands->outputs[0] : x;
    double results = elements_of(y);
    switch (op->type) {
    case FERRY_OP_CONV_2D:
    case FERRY_OP_DEPTHWISE_CONV_2D:
    case FERRY_OP_CONV_3D:
    case FERRY_OP_CONV_3D_TRANSPOSE:
    case FERRY_OP_TRANSPOSE_CONV:
        return results * elements_of(operands->inputs[1]) / fmax(last_length(y, 1), 1);
    case FERRY_OP_NON_MAX_SUPPRESSION_V4:
    case FERRY_OP_NON_MAX_SUPPRESSION_V5:
        return elements_of(x) * fmin(results, last_length(x, 2));
    case FERRY_OP_REDUCE_WINDOW:
    case FERRY_OP_STABLEHLO_REDUCE_WINDOW:
        for (int32_t axis = 0; axis < x->shape.rank; axis++)
            results *= op->geometry.extent[axis];
        return results;
    case FERRY_OP_LSH_PROJECTION:
        return elements_of(x) * elements_of(operands->inputs[1]);
    case FERRY_OP_EMBEDDING_LOOKUP_SPARSE:
        return elements_of(operands->inputs[0]) * elements_of(x) / fmax(x->shape.dims[0], 1);
    case FERRY_OP_BUCKETIZE:
        return results * log2((double)op->custom_option_bytes + 2);
    case FERRY_OP_FULLY_CONNECTED:
        return results * last_length(operands->inputs[1], 1);
    case FERRY_OP_BATCH_MATMUL:
        return results * last_length(x, op->params.adjoint_x ? 2 : 1);
    case FERRY_OP_AVERAGE_POOL_2D:
    case FERRY_OP_MAX_POOL_2D:
    case FERRY_OP_L2_POOL_2D:
        return results * window_of(&op->params, x);
    case FERRY_OP_LOCAL_RESPONSE_NORMALIZATION:
        return results * fmin(2.0 * op->params.radius + 1, last_length(x, 1));
    case FERRY_OP_RFFT2D:
        return 2 * results * log2(2 * last_length(y, 1) * last_length(y, 2));
    case FERRY_OP_TOPK_V2:
        return elements_of(x) * log2(last_length(x, 1) + 2);
    case FERRY_OP_HASHTABLE_LOOKUP:
        return elements_of(operands->inputs[0]) * log2(elements_of(operands->inputs[1]) + 2);
    case FERRY_OP_ADD_N:
    case FERRY_OP_CONCATENATION:
    case FERRY_OP_PACK:
        return results * op->input_count;
    case FERRY_OP_SPLIT:
    case FERRY_OP_SPLIT_V:
    case FERRY_OP_UNPACK:
        return elements_of(x) * op->output_count;
    case FERRY_OP_LSTM:
    case FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM:
    case FERRY_OP_RNN:
    case FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN:
    case FERRY_OP_SVDF:
    case FERRY_OP_GRU:
    case FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM:
    case FERRY_OP_BIDIRECTIONAL_SEQUENCE_RNN:
        return recurrent_terms(operands);
    default:
        return 0;
    }
}

double reference_work(const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    double written = 0;
    for (int32_t i = 0; i < op->output_count; i++)
        written += elements_of(operands->outputs[i]);
    /* These read only what they write, however large the table. */
    bool picks = op->type == FERRY_OP_GATHER || op->type == FERRY_OP_EMBEDDING_LOOKUP ||
                 op->type == FERRY_OP_SLICE || op->type == FERRY_OP_STRIDED_SLICE ||
                 op->type == FERRY_OP_STABLEHLO_GATHER;
    double work = fmax(written, terms_of(operands));
    for (int32_t i = 0; !picks && i < op->input_count; i++)
        work = fmax(work, elements_of(operands->inputs[i]));
    return work;
}
