#include "format/options.h"

#include "base/error.h"
#include "base/memory.h"
#include "format/schema.h"

#include <string.h>

/* clang-format off */
#define FIELD(kind, member, highest) {#member, offsetof(ferry_params, member), kind, highest}
#define WORD(member) FIELD(OPTION_WORD, member, 0)
#define FLAG(member) FIELD(OPTION_FLAG, member, 0)
#define ZERO(name) {name, 0, OPTION_ZERO, 0}
#define SKIPPED {NULL, 0, OPTION_SKIPPED, 0}
#define WHOLE_LIST {NULL, 0, OPTION_LIST, 0}
#define ROW(type, tag, ...) {FERRY_OP_##type, tag, {__VA_ARGS__}}
#define SECOND_ROW(type, tag, ...) {FERRY_OP_##type, tag, {__VA_ARGS__}, true}
/* clang-format on */

#define ACTIVATION FIELD(OPTION_ENUM, activation, FERRY_ACTIVATION_TANH)
#define OUT_TYPE FIELD(OPTION_ENUM, out_type, INT8_MAX)
#define WINDOW FIELD(OPTION_ENUM, padding, FERRY_PADDING_VALID), WORD(stride_w), WORD(stride_h)
#define DILATION FIELD(OPTION_FACTOR, dilation_w, 0), FIELD(OPTION_FACTOR, dilation_h, 0)
#define ASYMMETRIC FLAG(asymmetric_inputs)
#define CLIPS WORD(cell_clip), WORD(projection_clip)
#define LONG(member) FIELD(OPTION_LONG, member, 0)
#define LONGS(member) FIELD(OPTION_LONG_DIMS, member, 0)
#define AXIS_LISTS LONGS(window_axes), LONGS(dropped_axes), LONGS(indexed_axes)
#define VOLUME(type)                                                                               \
    ROW(type, 106, FIELD(OPTION_ENUM, padding, FERRY_PADDING_VALID), WORD(stride_d),               \
        WORD(stride_w), WORD(stride_h), ACTIVATION, FIELD(OPTION_FACTOR, dilation_d, 0), DILATION)
#define RANDOM(type)                                                                               \
    ROW(type, 114, FIELD(OPTION_WIDE, seeds[0], 0), FIELD(OPTION_WIDE, seeds[1], 0))
#define POOL(type) ROW(type, 5, WINDOW, WORD(filter_w), WORD(filter_h), ACTIVATION)
#define REDUCTION(type) ROW(type, 27, FLAG(keep_dims))

static const option_table tables[] = {
    ROW(CONV_2D, 1, WINDOW, ACTIVATION, DILATION),
    ROW(DEPTHWISE_CONV_2D, 2, WINDOW, WORD(depth_multiplier), ACTIVATION, DILATION),
    POOL(AVERAGE_POOL_2D),
    POOL(MAX_POOL_2D),
    POOL(L2_POOL_2D),
    ROW(SVDF, 6, WORD(rank), ACTIVATION, ASYMMETRIC),
    ROW(RNN, 7, ACTIVATION, ASYMMETRIC),
    ROW(FULLY_CONNECTED, 8, ACTIVATION, SKIPPED, FLAG(keep_dims), ASYMMETRIC),
    ROW(SOFTMAX, 9, WORD(beta)),
    ROW(CONCATENATION, 10, WORD(axis), ACTIVATION),
    ROW(ADD, 11, ACTIVATION),
    ROW(L2_NORMALIZATION, 12, ACTIVATION),
    ROW(LOCAL_RESPONSE_NORMALIZATION, 13, WORD(radius), WORD(bias), WORD(alpha), WORD(beta)),
    ROW(LSTM, 14, ACTIVATION, CLIPS, ZERO("kernel_type"), ASYMMETRIC),
    ROW(RESIZE_BILINEAR, 15, SKIPPED, SKIPPED, FLAG(align_corners), FLAG(half_pixel_centers)),
    ROW(CALL, 16, WORD(subgraphs[0])),
    ROW(RESHAPE, 17, FIELD(OPTION_DIMS, dims, 0)),
    ROW(SPACE_TO_DEPTH, 19, WORD(block_size)),
    ROW(MUL, 21, ACTIVATION),
    ROW(GATHER, 23, WORD(axis), WORD(batch_dims)),
    REDUCTION(MEAN),
    REDUCTION(SUM),
    REDUCTION(REDUCE_PROD),
    REDUCTION(REDUCE_MAX),
    REDUCTION(REDUCE_MIN),
    REDUCTION(REDUCE_ANY),
    REDUCTION(REDUCE_ALL),
    ROW(SUB, 28, ACTIVATION),
    ROW(DIV, 29, ACTIVATION),
    ROW(SQUEEZE, 30, FIELD(OPTION_DIMS, dims, 0)),
    ROW(UNIDIRECTIONAL_SEQUENCE_RNN, 31, FLAG(time_major), ACTIVATION, ASYMMETRIC),
    ROW(STRIDED_SLICE, 32, WORD(begin_mask), WORD(end_mask), WORD(ellipsis_mask),
        WORD(new_axis_mask), WORD(shrink_axis_mask), FLAG(end_is_offset)),
    ROW(SPLIT, 35, WORD(count)),
    ROW(ARG_MAX, 40, OUT_TYPE),
    ROW(TRANSPOSE_CONV, 49, WINDOW, ACTIVATION),
    ROW(SPARSE_TO_DENSE, 50, SKIPPED),
    ROW(SHAPE, 55, OUT_TYPE),
    ROW(ARG_MIN, 57, OUT_TYPE),
    ROW(FAKE_QUANT, 58, WORD(alpha), WORD(beta), WORD(count), ZERO("narrow_range")),
    ROW(PACK, 59, WORD(count), WORD(axis)),
    ROW(ONE_HOT, 61, WORD(axis)),
    ROW(UNPACK, 64, WORD(count), WORD(axis)),
    ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, 71, ACTIVATION, CLIPS, FLAG(time_major), ASYMMETRIC,
        ZERO("diagonal_recurrent_tensors")),
    ROW(RESIZE_NEAREST_NEIGHBOR, 74, FLAG(align_corners), FLAG(half_pixel_centers)),
    ROW(LEAKY_RELU, 75, WORD(alpha)),
    ROW(MIRROR_PAD, 77, FIELD(OPTION_ENUM, mode, 1)),
    ROW(SPLIT_V, 79, WORD(count)),
    ROW(REVERSE_SEQUENCE, 87, WORD(axis), WORD(batch_dims)),
    ROW(IF, 92, WORD(subgraphs[0]), WORD(subgraphs[1])),
    ROW(WHILE, 93, WORD(subgraphs[0]), WORD(subgraphs[1])),
    ROW(DEPTH_TO_SPACE, 94, WORD(block_size)),
    ROW(BATCH_MATMUL, 101, FLAG(adjoint_x), FLAG(adjoint_y), ASYMMETRIC),
    ROW(CUMSUM, 102, FLAG(exclusive), FLAG(reverse)),
    ROW(CALL_ONCE, 103, WORD(subgraphs[0])),
    VOLUME(CONV_3D),
    VOLUME(CONV_3D_TRANSPOSE),
    ROW(BUCKETIZE, 115, WHOLE_LIST),
    ROW(LSH_PROJECTION, 4, FIELD(OPTION_ENUM, mode, 2)),
    ROW(SKIP_GRAM, 18, WORD(count), WORD(radius), FLAG(all_ngrams)),
    ROW(EMBEDDING_LOOKUP_SPARSE, 20, FIELD(OPTION_ENUM, mode, 2)),
    ROW(BIDIRECTIONAL_SEQUENCE_LSTM, 69, ACTIVATION, CLIPS, FLAG(merge_outputs),
        FIELD(OPTION_TRUE, time_major, 0), ASYMMETRIC),
    ROW(BIDIRECTIONAL_SEQUENCE_RNN, 70, FLAG(time_major), ACTIVATION, FLAG(merge_outputs),
        ASYMMETRIC),
    ROW(UNIQUE, 80, OUT_TYPE),
    ROW(HASHTABLE, 107, WORD(count), FIELD(OPTION_ENUM, key_type, INT8_MAX), OUT_TYPE),
    RANDOM(RANDOM_UNIFORM),
    RANDOM(RANDOM_STANDARD_NORMAL),
    RANDOM(MULTINOMIAL),
    ROW(GELU, 116, FLAG(approximate)),
    ROW(ROPE, 249, WORD(mode)),
    ROW(RMS_NORM, 250, WORD(epsilon)),
    ROW(GRU, 251, ACTIVATION, FLAG(return_sequences), FLAG(time_major)),
    ROW(INSTANCE_NORM, 254, WORD(epsilon), ACTIVATION),
    SECOND_ROW(STABLEHLO_SCATTER, 7, SKIPPED, AXIS_LISTS, LONG(axis), SKIPPED, WORD(subgraphs[0])),
    SECOND_ROW(STABLEHLO_GATHER, 16, AXIS_LISTS, LONG(axis), LONGS(dims)),
    SECOND_ROW(STABLEHLO_PAD, 10, LONGS(low_padding), LONGS(high_padding), LONGS(spacing)),
    SECOND_ROW(STABLEHLO_REDUCE_WINDOW, 13, LONGS(dims), LONGS(window_strides), LONGS(spacing),
               LONGS(window_dilations), FIELD(OPTION_PAIRS, low_padding, 0), WORD(subgraphs[0])),
    SECOND_ROW(STABLEHLO_RNG_BIT_GENERATOR, 19, FIELD(OPTION_ENUM, mode, 2)),
    SECOND_ROW(REDUCE_WINDOW, 20, WORD(mode)),
    SECOND_ROW(STABLEHLO_CASE, 23, WHOLE_LIST),
};

const option_table *option_table_find(ferry_operator_type type) {
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (tables[i].type == type)
            return &tables[i];
    return NULL;
}

uint32_t option_value(const option_field *field, const ferry_params *params) {
    uint32_t value = 0;
    memcpy(&value, (const char *)params + field->offset,
           field->kind == OPTION_FLAG || field->kind == OPTION_TRUE ? sizeof(bool) : sizeof value);
    return value;
}

const ferry_shape *option_list(const option_field *field, const ferry_params *params) {
    bool is_list = field->kind == OPTION_DIMS || field->kind == OPTION_LONG_DIMS;
    return is_list ? (const void *)((const char *)params + field->offset) : NULL;
}

/* Saturates, so that what is out of range stays so. */
static int32_t narrow(uint64_t bits) {
    int64_t value = (int64_t)bits;
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

static ferry_status read_dims(flat_vector dims, ferry_shape *shape, ferry_error *error) {
    if (dims.count > FERRY_MAX_RANK)
        return FAIL(error, FERRY_OVER_LIMIT, "its options list %d dimensions, and the limit is %d",
                    dims.count, FERRY_MAX_RANK);
    shape->rank = dims.count;
    for (int32_t i = 0; i < dims.count; i++) {
        uint64_t bits = flat_element(dims, i);
        shape->dims[i] = dims.element_bytes == sizeof bits ? narrow(bits) : (int32_t)bits;
    }
    return FERRY_OK;
}

static ferry_status read_pairs(flat_vector pairs, ferry_params *params, ferry_error *error) {
    if (pairs.count % 2 || pairs.count > 2 * FERRY_MAX_RANK)
        return FAIL(error, FERRY_BAD_MODEL, "its padding cannot have %d numbers", pairs.count);
    params->low_padding.rank = params->high_padding.rank = pairs.count / 2;
    for (int32_t i = 0; i < pairs.count; i++)
        (i % 2 ? &params->high_padding : &params->low_padding)->dims[i / 2] =
            narrow(flat_element(pairs, i));
    return FERRY_OK;
}

static ferry_status read_field(flat_table options, int32_t slot, const option_field *field,
                               ferry_params *params, ferry_error *error) {
    void *member = (char *)params + field->offset;
    int32_t value = 0;
    switch (field->kind) {
    case OPTION_SKIPPED:
    case OPTION_LIST:
        return FERRY_OK;
    case OPTION_PAIRS:
        return read_pairs(flat_list(options, slot, sizeof(int64_t)), params, error);
    case OPTION_WIDE:
        memcpy(member, &(uint64_t){flat_unsigned(options, slot, sizeof(uint64_t))},
               sizeof(uint64_t));
        return FERRY_OK;
    case OPTION_TRUE:
        *(bool *)member = !flat_field(options, slot, 1) || flat_int8(options, slot) != 0;
        return FERRY_OK;
    case OPTION_DIMS:
        return read_dims(flat_list(options, slot, sizeof(int32_t)), member, error);
    case OPTION_LONG_DIMS:
        return read_dims(flat_list(options, slot, sizeof(int64_t)), member, error);
    case OPTION_LONG:
        value = narrow(flat_unsigned(options, slot, sizeof(int64_t)));
        break;
    case OPTION_FLAG:
        *(bool *)member = flat_int8(options, slot) != 0;
        return FERRY_OK;
    case OPTION_ENUM:
    case OPTION_ZERO:
        value = flat_int8(options, slot);
        if (value < 0 || value > field->highest)
            return FAIL(error, FERRY_UNSUPPORTED,
                        "its option %s is %d, which Ferry does not support", field->name, value);
        break;
    default:
        value = flat_field(options, slot, sizeof value) ? flat_int32(options, slot)
                                                        : field->kind == OPTION_FACTOR;
    }
    if (field->kind != OPTION_ZERO)
        memcpy(member, &value, sizeof value);
    return FERRY_OK;
}

/* As in LiteRT, the options of another operator count as none. */
flat_table options_of(flat_table table, const option_table *layout) {
    int32_t tag_slot = layout->is_second ? OPERATOR_SECOND_OPTIONS_TYPE : OPERATOR_OPTIONS_TYPE;
    if (flat_unsigned(table, tag_slot, 1) != layout->tag)
        return (flat_table){table.buffer};
    return flat_child(table, layout->is_second ? OPERATOR_SECOND_OPTIONS : OPERATOR_OPTIONS);
}

ferry_status options_read(flat_table table, ferry_operator *op, ferry_error *error) {
    const option_table *layout = option_table_find(op->type);
    if (!layout)
        return FERRY_OK;
    flat_table options = options_of(table, layout);
    for (int32_t slot = 0; slot < MOST_OPTIONS; slot++)
        FERRY_TRY(read_field(options, slot, &layout->fields[slot], &op->params, error));
    return FERRY_OK;
}
