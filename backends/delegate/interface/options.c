#include "options.h"

#include "tensor.h"

#include <string.h>

typedef enum field_kind {
    FIELD_END,
    FIELD_WORD,  /* an int, an enumerator or a float of ferry_params */
    FIELD_NEXT,  /* an enumerator, which there counts from 1 */
    FIELD_FLAG,  /* a bool */
    FIELD_ZERO,  /* a word that Ferry does not have */
    FIELD_AXES,  /* eight words and their count */
    FIELD_SHAPE, /* the same, of the output */
    FIELD_INPUT_TYPE,
    FIELD_OUTPUT_TYPE, /* of the last output */
    FIELD_MULTIPLIER,
    FIELD_SUM_TYPE,
    FIELD_AXIS, /* not negative, as its own kernel leaves it */
} field_kind;

typedef struct field {
    uint8_t kind;
    uint16_t offset;
} field;

/* The members of an operator's struct, in order. Those that are left out at the end are zero. */
typedef struct layout {
    ferry_operator_type type;
    field fields[8];
} layout;

/* clang-format off */
#define WORD(member) {FIELD_WORD, offsetof(ferry_params, member)}
#define NEXT(member) {FIELD_NEXT, offsetof(ferry_params, member)}
#define FLAG(member) {FIELD_FLAG, offsetof(ferry_params, member)}
#define ROW(type, ...) {FERRY_OP_##type, {__VA_ARGS__}}
/* clang-format on */

#define ACTIVATION WORD(activation)
#define ASYMMETRIC FLAG(asymmetric_inputs)
#define WINDOW NEXT(padding), WORD(stride_w), WORD(stride_h)
#define DILATION WORD(dilation_w), WORD(dilation_h)
#define CELL ACTIVATION, WORD(cell_clip), WORD(projection_clip)
#define POOL(type) ROW(type, WINDOW, WORD(filter_w), WORD(filter_h), ACTIVATION)
#define VOLUME(type) ROW(type, WINDOW, WORD(stride_d), DILATION, WORD(dilation_d), ACTIVATION)
#define REDUCTION(type) ROW(type, FLAG(keep_dims))
#define RESIZE(type) ROW(type, FLAG(align_corners), FLAG(half_pixel_centers))

static const layout layouts[] = {
    ROW(CONV_2D, WINDOW, ACTIVATION, DILATION, {FIELD_SUM_TYPE}),
    ROW(DEPTHWISE_CONV_2D, WINDOW, {FIELD_MULTIPLIER}, ACTIVATION, DILATION),
    ROW(TRANSPOSE_CONV, WINDOW, ACTIVATION, {FIELD_SUM_TYPE}),
    VOLUME(CONV_3D),
    VOLUME(CONV_3D_TRANSPOSE),
    POOL(AVERAGE_POOL_2D),
    POOL(MAX_POOL_2D),
    POOL(L2_POOL_2D),
    ROW(FULLY_CONNECTED, ACTIVATION, {FIELD_ZERO}, FLAG(keep_dims), ASYMMETRIC, {FIELD_SUM_TYPE}),
    ROW(BATCH_MATMUL, FLAG(adjoint_x), FLAG(adjoint_y), ASYMMETRIC),
    ROW(SVDF, WORD(rank), ACTIVATION, ASYMMETRIC),
    ROW(RNN, ACTIVATION, ASYMMETRIC),
    ROW(UNIDIRECTIONAL_SEQUENCE_RNN, FLAG(time_major), ACTIVATION, ASYMMETRIC),
    ROW(BIDIRECTIONAL_SEQUENCE_RNN, FLAG(time_major), ACTIVATION, FLAG(merge_outputs), ASYMMETRIC),
    ROW(LSTM, CELL, {FIELD_ZERO}, ASYMMETRIC),
    ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, CELL, FLAG(time_major), ASYMMETRIC),
    ROW(BIDIRECTIONAL_SEQUENCE_LSTM, CELL, FLAG(merge_outputs), FLAG(time_major), ASYMMETRIC),
    ROW(ADD, ACTIVATION),
    ROW(SUB, ACTIVATION),
    ROW(MUL, ACTIVATION),
    ROW(DIV, ACTIVATION),
    ROW(L2_NORMALIZATION, ACTIVATION),
    ROW(LOCAL_RESPONSE_NORMALIZATION, WORD(radius), WORD(bias), WORD(alpha), WORD(beta)),
    ROW(SOFTMAX, WORD(beta)),
    ROW(LEAKY_RELU, WORD(alpha)),
    ROW(GELU, FLAG(approximate)),
    ROW(FAKE_QUANT, WORD(alpha), WORD(beta), WORD(count)),
    ROW(CUMSUM, FLAG(exclusive), FLAG(reverse)),
    REDUCTION(MEAN),
    REDUCTION(SUM),
    REDUCTION(REDUCE_PROD),
    REDUCTION(REDUCE_MAX),
    REDUCTION(REDUCE_MIN),
    REDUCTION(REDUCE_ANY),
    REDUCTION(REDUCE_ALL),
    RESIZE(RESIZE_BILINEAR),
    RESIZE(RESIZE_NEAREST_NEIGHBOR),
    ROW(RESHAPE, {FIELD_SHAPE}),
    ROW(SQUEEZE, {FIELD_AXES}),
    ROW(CONCATENATION, WORD(axis), ACTIVATION),
    ROW(SPLIT, WORD(count)),
    ROW(SPLIT_V, WORD(count)),
    ROW(PACK, WORD(count), {FIELD_AXIS}),
    ROW(UNPACK, WORD(count), WORD(axis)),
    ROW(SPACE_TO_DEPTH, WORD(block_size)),
    ROW(DEPTH_TO_SPACE, WORD(block_size)),
    ROW(MIRROR_PAD, NEXT(mode)),
    ROW(STRIDED_SLICE, WORD(begin_mask), WORD(end_mask), WORD(ellipsis_mask), WORD(new_axis_mask),
        WORD(shrink_axis_mask), FLAG(end_is_offset)),
    ROW(GATHER, WORD(axis), WORD(batch_dims)),
    ROW(REVERSE_SEQUENCE, WORD(axis), WORD(batch_dims)),
    ROW(ONE_HOT, WORD(axis)),
    ROW(SPARSE_TO_DENSE, {FIELD_ZERO}),
    ROW(CAST, {FIELD_INPUT_TYPE}, {FIELD_OUTPUT_TYPE}),
    ROW(ARG_MAX, {FIELD_OUTPUT_TYPE}),
    ROW(ARG_MIN, {FIELD_OUTPUT_TYPE}),
    ROW(SHAPE, {FIELD_OUTPUT_TYPE}),
    ROW(UNIQUE, {FIELD_OUTPUT_TYPE}),
    ROW(LSH_PROJECTION, WORD(mode)),
    ROW(EMBEDDING_LOOKUP_SPARSE, WORD(mode)),
};

/* Below are circle's operators and the fused ones, and above are StableHLO's. */
bool tflite_can_describe(ferry_operator_type type) {
    return type >= FERRY_OP_ADD && type <= FERRY_OP_RIGHT_SHIFT && type != FERRY_OP_BUCKETIZE;
}

static int32_t word_of(field wanted, const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_tensor *output = tensors[op->outputs[op->output_count - 1]];
    int32_t word = 0;
    switch (wanted.kind) {
    case FIELD_INPUT_TYPE:
        return tflite_type_of(tensors[op->inputs[0]]->type);
    case FIELD_OUTPUT_TYPE:
        return tflite_type_of(output->type);
    case FIELD_MULTIPLIER:
        return output->shape.dims[3] / tensors[op->inputs[0]]->shape.dims[3];
    case FIELD_SUM_TYPE: /* only int16 has a choice, and float32 stands for none */
        word = ferry_operator_input(op, op->type == FERRY_OP_TRANSPOSE_CONV ? 3 : 2);
        return tflite_type_of(output->type == FERRY_INT16 && word >= 0 ? tensors[word]->type
                                                                       : FERRY_FLOAT32);
    case FIELD_AXIS:
        return op->geometry.axis;
    case FIELD_ZERO:
        return 0;
    default:
        memcpy(&word, (const char *)&op->params + wanted.offset, sizeof word);
        return wanted.kind == FIELD_NEXT ? word + 1 : word;
    }
}

static void write_fields(const layout *fields, const ferry_operator *op,
                         const ferry_tensor *const *tensors, char *options) {
    size_t at = 0;
    for (size_t i = 0; i < sizeof fields->fields / sizeof(field) && fields->fields[i].kind; i++) {
        field next = fields->fields[i];
        if (next.kind == FIELD_FLAG) {
            options[at++] = ((const char *)&op->params)[next.offset];
        } else if (next.kind == FIELD_AXES || next.kind == FIELD_SHAPE) {
            const ferry_shape *list =
                next.kind == FIELD_AXES ? &op->params.dims : &tensors[op->outputs[0]]->shape;
            memcpy(options, list->dims, (size_t)list->rank * sizeof(int32_t));
            memcpy(options + sizeof list->dims, &list->rank, sizeof(int32_t));
        } else {
            int32_t word = word_of(next, op, tensors);
            at = (at + sizeof word - 1) / sizeof word * sizeof word;
            memcpy(options + at, &word, sizeof word);
            at += sizeof word;
        }
    }
}

bool tflite_write_options(const ferry_operator *op, const ferry_tensor *const *tensors,
                          void *options) {
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].type == op->type) {
            write_fields(&layouts[i], op, tensors, options);
            return true;
        }
    return false;
}

/* The versions that brought each mix of types to a layer, and scales by channel to the last. */
typedef struct layer_versions {
    int int8, int16, int4, float_input, float_input_by_channel;
} layer_versions;

static int layer_version(const ferry_tensor *input, const ferry_tensor *filter, layer_versions of) {
    if (filter->type == FERRY_INT4)
        return of.int4;
    if (input->type == FERRY_FLOAT32 && filter->type != FERRY_FLOAT32)
        return filter->quantization.count > 1 ? of.float_input_by_channel : of.float_input;
    return input->type == FERRY_INT16 ? of.int16 : input->type == FERRY_INT8 ? of.int8 : 1;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

int tflite_version_of(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_params *params = &op->params;
    const ferry_tensor *input = ferry_operator_input(op, 0) < 0 ? NULL : tensors[op->inputs[0]];
    if (!input)
        return 1;
    switch (op->type) {
    case FERRY_OP_CONV_2D:
        return larger(layer_version(input, tensors[op->inputs[1]], (layer_versions){3, 4, 7, 2, 5}),
                      input->shape.dims[3] != tensors[op->inputs[1]]->shape.dims[3] ? 6 : 1);
    case FERRY_OP_DEPTHWISE_CONV_2D:
        return larger(layer_version(input, tensors[op->inputs[1]], (layer_versions){3, 5, 7, 4, 6}),
                      params->dilation_h > 1 || params->dilation_w > 1 ? 2 : 1);
    case FERRY_OP_FULLY_CONNECTED:
        return larger(
            layer_version(input, tensors[op->inputs[1]],
                          (layer_versions){4, 7, 10, params->asymmetric_inputs ? 9 : 3, 12}),
            op->input_count == 2 ? 6
            : params->keep_dims  ? 5
                                 : 1);
    case FERRY_OP_TRANSPOSE_CONV:
        return params->activation ? 4 : ferry_operator_input(op, 3) >= 0 ? 3 : 1;
    case FERRY_OP_GATHER:
        return params->batch_dims ? 5 : 1;
    case FERRY_OP_STRIDED_SLICE:
        return params->end_is_offset ? 8 : params->ellipsis_mask || params->new_axis_mask ? 6 : 1;
    case FERRY_OP_RESIZE_BILINEAR:
        return params->half_pixel_centers ? 3 : 1;
    case FERRY_OP_RESIZE_NEAREST_NEIGHBOR:
        return params->half_pixel_centers || params->align_corners ? 3 : 1;
    default:
        return 1;
    }
}
