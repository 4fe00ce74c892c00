#include "graph/operator_table.h"

#include "base/memory.h"
#include "graph/recurrent.h"
#include "graph/shapes/rules.h"

enum {
    FLOAT = KIND_FLOAT,
    BOOL = KIND_BOOL,
    REAL = KIND_FLOAT | KIND_QUANTIZED,
    PLAIN = KIND_FLOAT | KIND_INTEGER,
    NUMBER = REAL | KIND_INTEGER,
    ANY = NUMBER | KIND_BOOL | KIND_RARE_FLOAT | KIND_COMPLEX | KIND_INT4 | KIND_UINT64,
    STABLE = PLAIN | KIND_BOOL | KIND_RARE_FLOAT | KIND_UINT64,
    TEXT = KIND_STRING,
    MANY = INT32_MAX,
};

#define BIT(position) (1ULL << (position))
#define BITS(first, last) (BIT((last) + 1) - BIT(first))

/* A row gives the type, its onert family, the kinds of its main input and its shape rule; then
 * its arity, and whatever else is not zero. */
#define ROW(type, family, main_kinds, rule, ...)                                                   \
    [FERRY_OP_##type - FIRST_OPERATOR_TYPE] = {.name = #type,                                      \
                                               .onert_family = (family),                           \
                                               .kinds = (main_kinds),                              \
                                               .shape_rule = (rule),                               \
                                               __VA_ARGS__}
#define ARITY(inputs_low, inputs_high, outputs_low, outputs_high)                                  \
    .min_inputs = (inputs_low), .max_inputs = (inputs_high), .min_outputs = (outputs_low),         \
    .max_outputs = (outputs_high)
#define INPUTS(count) ARITY(count, count, 1, 1)
#define LAST_OPTIONAL(count) ARITY((count)-1, count, 1, 1), .optional_inputs = BIT((count)-1)
#define READS(inputs) .value_inputs = (inputs)
#define MAIN(position) .data_input = (position)
#define GIVES(type) .result = RESULT_##type
#define NO_DERIVATIVE .lacks_derivative = true

#define EACH(count) INPUTS(count), .traits = OPERATOR_ELEMENTWISE
#define UNARY(type, kinds) ROW(type, "ElementwiseUnary", kinds, infer_unary, EACH(1))
#define ACTIVATION(type) ROW(type, "ElementwiseActivation", REAL, infer_unary, EACH(1))
#define BINARY(type, family, kinds) ROW(type, family, kinds, infer_binary, EACH(2))
#define COMPARISON(type) ROW(type, "Comparison", NUMBER | BOOL, infer_binary, EACH(2), GIVES(BOOL))
#define EQUALITY(type)                                                                             \
    ROW(type, "Comparison", NUMBER | BOOL | TEXT, infer_binary, EACH(2), GIVES(BOOL))
#define REDUCTION(type, kinds) ROW(type, "Reduce", kinds, infer_reduce, INPUTS(2), READS(BIT(1)))
#define UNSORTED(type) ROW(type, NULL, PLAIN, infer_unsorted_segments, INPUTS(3), READS(BIT(2)))
#define SUPPRESSION(type, ...)                                                                     \
    ROW(type, NULL, FLOAT, infer_suppression, __VA_ARGS__, READS(BIT(2)), GIVES(INDEX),            \
        NO_DERIVATIVE)
#define RANDOM(type)                                                                               \
    ROW(type, NULL, KIND_INTEGER, infer_random, INPUTS(1), READS(BIT(0)), GIVES(FLOAT),            \
        .traits = OPERATOR_RANDOM)
/* What a direction of an LSTM may lack: the input gate, the peepholes and the projection. */
#define LSTM_PARTS                                                                                 \
    (BIT(LSTM_INPUT_WEIGHTS) | BIT(LSTM_RECURRENT_WEIGHTS) |                                       \
     BITS(LSTM_PEEPHOLES, LSTM_PROJECTION_BIAS))
#define LSTM_ARITY                                                                                 \
    ARITY(LSTM_NORMS, LSTM_INPUT_COUNT, 1, 1),                                                     \
        .optional_inputs = LSTM_PARTS | BITS(LSTM_NORMS, LSTM_INPUT_COUNT - 1)

static const operator_info table[] = {
    ROW(CONV_2D, "Conv2D", REAL, infer_conv, LAST_OPTIONAL(3)),
    ROW(DEPTHWISE_CONV_2D, "DepthwiseConv2D", REAL, infer_depthwise_conv, LAST_OPTIONAL(3)),
    ROW(TRANSPOSE_CONV, "TransposeConv", REAL, infer_transpose_conv, ARITY(3, 4, 1, 1), MAIN(2),
        READS(BIT(0)), .optional_inputs = BIT(0) | BIT(3)),
    ROW(CONV_3D, NULL, FLOAT, infer_conv_3d, LAST_OPTIONAL(3)),
    ROW(CONV_3D_TRANSPOSE, NULL, FLOAT, infer_conv_3d, LAST_OPTIONAL(4), MAIN(2), READS(BIT(0))),
    ROW(FULLY_CONNECTED, "FullyConnected", REAL, infer_any_fully_connected, LAST_OPTIONAL(3),
        GIVES(DECLARED)),
    ROW(BATCH_MATMUL, "BatchMatMul", NUMBER, infer_any_batch_matmul, INPUTS(2), GIVES(DECLARED)),
    ROW(AVERAGE_POOL_2D, "Pool2D", NUMBER, infer_any_pool, INPUTS(1)),
    ROW(MAX_POOL_2D, "Pool2D", NUMBER, infer_any_pool, INPUTS(1)),
    ROW(L2_POOL_2D, "Pool2D", FLOAT, infer_pool, INPUTS(1)),

    ACTIVATION(ELU),
    ACTIVATION(GELU),
    ACTIVATION(HARD_SWISH),
    ACTIVATION(LEAKY_RELU),
    ACTIVATION(LOGISTIC),
    ACTIVATION(RELU),
    ACTIVATION(RELU6),
    ACTIVATION(RELU_0_TO_1),
    ACTIVATION(RELU_N1_TO_1),
    ACTIVATION(TANH),

    UNARY(ABS, NUMBER),
    ROW(CEIL, "ElementwiseUnary", REAL, infer_unary, EACH(1), NO_DERIVATIVE),
    UNARY(COS, REAL),
    UNARY(EXP, REAL),
    ROW(FLOOR, "ElementwiseUnary", REAL, infer_unary, EACH(1), NO_DERIVATIVE),
    UNARY(LOG, REAL),
    UNARY(LOGICAL_NOT, BOOL),
    UNARY(NEG, NUMBER),
    ROW(ROUND, "ElementwiseUnary", REAL, infer_unary, EACH(1), NO_DERIVATIVE),
    UNARY(RSQRT, REAL),
    ROW(SIGN, "ElementwiseUnary", NUMBER | KIND_RARE_FLOAT, infer_unary, EACH(1), NO_DERIVATIVE),
    UNARY(SIN, REAL),
    UNARY(SQRT, REAL),
    UNARY(SQUARE, NUMBER),
    ROW(ZEROS_LIKE, "ElementwiseUnary", ANY, infer_unary, EACH(1)),
    ROW(CAST, "ElementwiseUnary", ANY, infer_unary, EACH(1), GIVES(DECLARED)),
    ROW(BITCAST, NULL, NUMBER | KIND_RARE_FLOAT | KIND_COMPLEX | KIND_UINT64, infer_bitcast,
        INPUTS(1), GIVES(DECLARED), NO_DERIVATIVE),
    ROW(BUCKETIZE, NULL, PLAIN | KIND_RARE_FLOAT, infer_bucketize, INPUTS(1), GIVES(INDEX)),
    ROW(FAKE_QUANT, NULL, FLOAT, infer_fake_quant, INPUTS(1), NO_DERIVATIVE),
    ROW(QUANTIZE, "ElementwiseUnary", NUMBER | KIND_INT4, infer_any_quantize, EACH(1),
        GIVES(DECLARED)),
    ROW(DEQUANTIZE, "ElementwiseUnary",
        KIND_QUANTIZED | KIND_INT4 | KIND_BLOCKWISE | KIND_RARE_FLOAT, infer_dequantize, EACH(1),
        GIVES(FLOAT)),

    BINARY(ADD, "BinaryArithmetic", NUMBER | KIND_RARE_FLOAT),
    BINARY(SUB, "BinaryArithmetic", NUMBER | KIND_RARE_FLOAT),
    BINARY(MUL, "BinaryArithmetic", NUMBER | KIND_RARE_FLOAT | KIND_COMPLEX),
    BINARY(DIV, "BinaryArithmetic", NUMBER | KIND_RARE_FLOAT),
    ROW(FLOOR_DIV, "ElementwiseBinary", PLAIN, infer_binary, EACH(2), NO_DERIVATIVE),
    ROW(FLOOR_MOD, "ElementwiseBinary", PLAIN, infer_binary, EACH(2)),
    BINARY(MAXIMUM, "ElementwiseBinary", NUMBER),
    BINARY(MINIMUM, "ElementwiseBinary", NUMBER),
    BINARY(LOGICAL_AND, "ElementwiseBinary", BOOL),
    BINARY(LOGICAL_OR, "ElementwiseBinary", BOOL),
    BINARY(BITWISE_XOR, NULL, KIND_INTEGER),
    BINARY(RIGHT_SHIFT, NULL, KIND_INTEGER),
    BINARY(STABLEHLO_SHIFT_LEFT, NULL, KIND_INTEGER),
    BINARY(STABLEHLO_AND, NULL, KIND_INTEGER | KIND_UINT64 | BOOL),
    ROW(STABLEHLO_ADD, NULL, STABLE, infer_binary, EACH(2)),
    ROW(STABLEHLO_MULTIPLY, NULL, STABLE, infer_binary, EACH(2)),
    ROW(STABLEHLO_MAXIMUM, NULL, STABLE, infer_binary, EACH(2)),
    ROW(STABLEHLO_MINIMUM, NULL, STABLE, infer_binary, EACH(2)),
    BINARY(SQUARED_DIFFERENCE, "SquaredDifference", NUMBER),
    BINARY(POW, "Pow", PLAIN),
    BINARY(PRELU, "PReLU", REAL),
    ROW(ATAN2, NULL, FLOAT | KIND_RARE_FLOAT, infer_binary, EACH(2)),
    EQUALITY(EQUAL),
    EQUALITY(NOT_EQUAL),
    COMPARISON(GREATER),
    COMPARISON(GREATER_EQUAL),
    COMPARISON(LESS),
    COMPARISON(LESS_EQUAL),
    ROW(ADD_N, "AddN", PLAIN, infer_add_n, ARITY(1, MANY, 1, 1), .traits = OPERATOR_ELEMENTWISE),
    ROW(SELECT, "Select", ANY, infer_select, INPUTS(3), MAIN(1)),
    ROW(SELECT_V2, "Select", ANY, infer_select_v2, EACH(3), MAIN(1)),

    REDUCTION(MEAN, NUMBER),
    REDUCTION(SUM, NUMBER),
    REDUCTION(REDUCE_PROD, NUMBER),
    REDUCTION(REDUCE_MAX, NUMBER | BOOL),
    REDUCTION(REDUCE_MIN, NUMBER | BOOL),
    REDUCTION(REDUCE_ALL, BOOL),
    REDUCTION(REDUCE_ANY, BOOL),
    ROW(ARG_MAX, "ArgMinMax", NUMBER | BOOL, infer_arg_extreme, INPUTS(2), READS(BIT(1)),
        GIVES(INDEX)),
    ROW(ARG_MIN, "ArgMinMax", NUMBER | BOOL, infer_arg_extreme, INPUTS(2), READS(BIT(1)),
        GIVES(INDEX)),
    ROW(TOPK_V2, "TopKV2", NUMBER, infer_top_k, ARITY(2, 2, 2, 2), READS(BIT(1))),
    ROW(REDUCE_WINDOW, NULL, PLAIN | BOOL | KIND_RARE_FLOAT, infer_reduce_window, INPUTS(5),
        READS(BITS(2, 4))),
    ROW(STABLEHLO_REDUCE_WINDOW, NULL, PLAIN | BOOL | KIND_RARE_FLOAT, infer_reduce_window,
        INPUTS(2)),
    ROW(CUMSUM, NULL, PLAIN, infer_cumsum, INPUTS(2), READS(BIT(1))),

    ROW(SOFTMAX, "Softmax", REAL, infer_softmax, INPUTS(1), GIVES(DECLARED)),
    ROW(LOG_SOFTMAX, "LogSoftmax", REAL, infer_along_last_axis, INPUTS(1)),
    ROW(L2_NORMALIZATION, "L2Normalization", REAL, infer_along_last_axis, INPUTS(1)),
    ROW(LOCAL_RESPONSE_NORMALIZATION, "LocalResponseNormalization", FLOAT,
        infer_local_response_norm, INPUTS(1)),
    ROW(INSTANCE_NORM, "InstanceNorm", FLOAT, infer_instance_norm, INPUTS(3)),
    ROW(RMS_NORM, "RmsNorm", FLOAT, infer_rms_norm, LAST_OPTIONAL(3)),
    ROW(ROPE, "RoPE", FLOAT, infer_rope, INPUTS(3)),

    ROW(RFFT2D, NULL, FLOAT, infer_rfft, INPUTS(2), READS(BIT(1)), GIVES(DECLARED)),
    ROW(REAL, NULL, KIND_COMPLEX, infer_complex_part, EACH(1), GIVES(DECLARED)),
    ROW(IMAG, NULL, KIND_COMPLEX, infer_complex_part, EACH(1), GIVES(DECLARED)),
    ROW(COMPLEX_ABS, NULL, KIND_COMPLEX, infer_complex_part, EACH(1), GIVES(DECLARED)),

    ROW(SWISH, NULL, REAL, infer_swish, EACH(1)),
    ROW(GLU, NULL, FLOAT, infer_glu, EACH(2)),
    ROW(LAYER_NORM, NULL, FLOAT, infer_rms_norm, ARITY(1, 3, 1, 1), .optional_inputs = BITS(1, 2)),
    ROW(GROUP_NORM, NULL, FLOAT, infer_group_norm, ARITY(1, 3, 1, 1),
        .optional_inputs = BITS(1, 2)),
    ROW(DOT_PRODUCT_ATTENTION, NULL, FLOAT, infer_attention, LAST_OPTIONAL(4)),

    ROW(RESHAPE, "Reshape", ANY | TEXT, infer_reshape, LAST_OPTIONAL(2), READS(BIT(1)),
        .traits = OPERATOR_RESHAPES),
    ROW(SQUEEZE, "Squeeze", ANY | TEXT, infer_squeeze, INPUTS(1), .traits = OPERATOR_RESHAPES),
    ROW(EXPAND_DIMS, "ExpandDims", ANY | TEXT, infer_expand_dims, INPUTS(2), READS(BIT(1)),
        .traits = OPERATOR_RESHAPES),
    ROW(DENSIFY, NULL, ANY | TEXT, infer_unary, INPUTS(1), .traits = OPERATOR_RESHAPES),
    ROW(SHAPE, "Shape", ANY | TEXT, infer_shape, INPUTS(1), GIVES(INDEX),
        .traits = OPERATOR_SHAPE_ONLY),
    ROW(RANK, "Rank", ANY | TEXT, infer_rank, INPUTS(1), GIVES(INDEX),
        .traits = OPERATOR_SHAPE_ONLY),
    ROW(FILL, "Fill", ANY | TEXT, infer_fill, INPUTS(2), MAIN(1), READS(BIT(0))),
    ROW(RANGE, "Range", PLAIN, infer_range, INPUTS(3), READS(BITS(0, 2)), NO_DERIVATIVE),
    ROW(BROADCAST_TO, "BroadcastTo", ANY, infer_broadcast_to, INPUTS(2), READS(BIT(1))),
    ROW(BROADCAST_ARGS, NULL, KIND_INTEGER, infer_broadcast_args, INPUTS(2)),

    ROW(TRANSPOSE, "Transpose", ANY, infer_transpose, INPUTS(2), READS(BIT(1))),
    ROW(REVERSE_V2, "Reverse", ANY, infer_reverse, INPUTS(2), READS(BIT(1))),
    ROW(REVERSE_SEQUENCE, NULL, ANY, infer_reverse_sequence, INPUTS(2)),
    ROW(STABLEHLO_PAD, NULL, ANY & ~KIND_INT4, infer_spaced_pad, INPUTS(2)),
    ROW(MATRIX_DIAG, NULL, ANY, infer_matrix_diag, INPUTS(1)),
    ROW(MATRIX_SET_DIAG, NULL, ANY, infer_matrix_set_diag, INPUTS(2)),
    ROW(DILATE, NULL, ANY, infer_dilate, INPUTS(3), READS(BIT(1))),
    ROW(TILE, "Tile", ANY | TEXT, infer_tile, INPUTS(2), READS(BIT(1))),
    ROW(PAD, "Pad", ANY, infer_pad, LAST_OPTIONAL(3), READS(BIT(1))),
    ROW(PADV2, "Pad", ANY, infer_pad, LAST_OPTIONAL(3), READS(BIT(1))),
    ROW(MIRROR_PAD, NULL, ANY, infer_pad, INPUTS(2), READS(BIT(1))),
    ROW(RESIZE_BILINEAR, "ResizeBilinear", NUMBER, infer_any_resize, INPUTS(2), READS(BIT(1))),
    ROW(RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighbor", ANY, infer_resize, INPUTS(2),
        READS(BIT(1))),
    ROW(SPACE_TO_DEPTH, "SpaceToDepth", ANY, infer_space_to_depth, INPUTS(1)),
    ROW(DEPTH_TO_SPACE, "DepthToSpace", ANY, infer_depth_to_space, INPUTS(1)),
    ROW(SPACE_TO_BATCH_ND, "SpaceToBatchND", ANY, infer_space_to_batch, INPUTS(3),
        READS(BITS(1, 2))),
    ROW(BATCH_TO_SPACE_ND, "BatchToSpaceND", ANY, infer_batch_to_space, INPUTS(3),
        READS(BITS(1, 2))),

    ROW(CONCATENATION, "Concat", ANY, infer_concatenation, ARITY(1, MANY, 1, 1)),
    ROW(PACK, "Pack", ANY, infer_pack, ARITY(1, MANY, 1, 1)),
    ROW(UNPACK, "Unpack", ANY, infer_unpack, ARITY(1, 1, 1, MANY)),
    ROW(SPLIT, "Split", ANY, infer_split, ARITY(2, 2, 1, MANY), MAIN(1), READS(BIT(0))),
    ROW(SPLIT_V, "SplitV", ANY, infer_split_v, ARITY(3, 3, 1, MANY), READS(BITS(1, 2))),
    ROW(SLICE, "Slice", ANY | TEXT, infer_slice, INPUTS(3), READS(BITS(1, 2))),
    ROW(STRIDED_SLICE, "StridedSlice", ANY | TEXT, infer_strided_slice, INPUTS(4),
        READS(BITS(1, 3))),
    ROW(DYNAMIC_UPDATE_SLICE, "DynamicUpdateSlice", ANY, infer_update_slice, INPUTS(3)),

    ROW(GATHER, "Gather", ANY | TEXT, infer_gather, INPUTS(2)),
    ROW(GATHER_ND, NULL, ANY | TEXT, infer_gather_nd, INPUTS(2)),
    ROW(SCATTER_ND, NULL, NUMBER | BOOL, infer_scatter_nd, INPUTS(3), MAIN(1), READS(BIT(2))),
    ROW(STABLEHLO_GATHER, NULL, ANY, infer_window_gather, INPUTS(2)),
    ROW(STABLEHLO_SCATTER, NULL, ANY & ~(KIND_COMPLEX | KIND_INT4), infer_window_scatter,
        INPUTS(3)),
    ROW(SEGMENT_SUM, NULL, PLAIN, infer_segment_sum, INPUTS(2), READS(BIT(1))),
    UNSORTED(UNSORTED_SEGMENT_SUM),
    UNSORTED(UNSORTED_SEGMENT_PROD),
    UNSORTED(UNSORTED_SEGMENT_MAX),
    UNSORTED(UNSORTED_SEGMENT_MIN),
    SUPPRESSION(NON_MAX_SUPPRESSION_V4, ARITY(5, 5, 2, 2)),
    SUPPRESSION(NON_MAX_SUPPRESSION_V5, ARITY(6, 6, 3, 3)),
    ROW(SPARSE_TO_DENSE, NULL, ANY, infer_sparse_to_dense, INPUTS(4), MAIN(2), READS(BIT(1))),
    ROW(ONE_HOT, "OneHot", ANY, infer_one_hot, INPUTS(4), MAIN(2), READS(BIT(1))),
    ROW(WHERE, NULL, ANY & ~KIND_COMPLEX, infer_where, INPUTS(1), READS(BIT(0)), GIVES(INDEX)),
    ROW(EMBEDDING_LOOKUP, "EmbeddingLookup", ANY | KIND_BLOCKWISE, infer_embedding_lookup,
        INPUTS(2), MAIN(1), GIVES(DECLARED)),
    ROW(HASHTABLE_LOOKUP, "HashtableLookup", ANY | TEXT, infer_hashtable_lookup, ARITY(3, 3, 2, 2),
        MAIN(2)),

    ROW(UNIQUE, NULL, NUMBER | TEXT, infer_unique, ARITY(1, 1, 2, 2), NO_DERIVATIVE,
        .traits = OPERATOR_ENDS_STAGE),
    ROW(SKIP_GRAM, NULL, TEXT, infer_skip_gram, INPUTS(1), READS(BIT(0)),
        .traits = OPERATOR_ENDS_STAGE),
    ROW(LSH_PROJECTION, NULL, FLOAT, infer_lsh_projection, LAST_OPTIONAL(3), GIVES(INDEX)),
    ROW(EMBEDDING_LOOKUP_SPARSE, NULL, FLOAT, infer_sparse_lookup, INPUTS(5), MAIN(4),
        READS(BIT(2))),
    ROW(HASHTABLE, NULL, ANY, NULL, INPUTS(0), .traits = OPERATOR_RESOURCE),
    ROW(HASHTABLE_IMPORT, NULL, KIND_INTEGER | TEXT, infer_table_import, ARITY(3, 3, 0, 0), MAIN(1),
        GIVES(DECLARED), .traits = OPERATOR_TABLE | OPERATOR_ENDS_STAGE),
    ROW(HASHTABLE_FIND, NULL, KIND_INTEGER | TEXT, infer_table_find, INPUTS(3), MAIN(2),
        .traits = OPERATOR_TABLE),
    ROW(HASHTABLE_SIZE, NULL, KIND_INTEGER, infer_table_size, INPUTS(1), GIVES(INDEX),
        .traits = OPERATOR_TABLE),

    RANDOM(RANDOM_UNIFORM),
    RANDOM(RANDOM_STANDARD_NORMAL),
    ROW(MULTINOMIAL, NULL, FLOAT, infer_multinomial, INPUTS(2), READS(BIT(1)), GIVES(INDEX),
        .traits = OPERATOR_RANDOM),
    ROW(STABLEHLO_RNG_BIT_GENERATOR, NULL, KIND_UINT64, infer_random_bits, ARITY(1, 1, 2, 2)),

    ROW(LSTM, "LSTM", REAL, infer_lstm, LSTM_ARITY),
    ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, "LSTM", REAL, infer_lstm, LSTM_ARITY),
    ROW(RNN, "RNN", FLOAT, infer_rnn, INPUTS(5)),
    ROW(UNIDIRECTIONAL_SEQUENCE_RNN, "RNN", FLOAT, infer_rnn, INPUTS(5)),
    ROW(BIDIRECTIONAL_SEQUENCE_LSTM, NULL, FLOAT, infer_bidirectional, ARITY(48, 48, 1, 2),
        .optional_inputs = LSTM_PARTS | LSTM_PARTS << LSTM_PROJECTION_BIAS | BITS(39, 47)),
    ROW(BIDIRECTIONAL_SEQUENCE_RNN, NULL, FLOAT, infer_bidirectional, ARITY(12, 12, 1, 2),
        .optional_inputs = BITS(9, 11)),
    ROW(SVDF, NULL, REAL, infer_svdf, INPUTS(5), .optional_inputs = BIT(SVDF_BIAS)),
    ROW(GRU, NULL, FLOAT, infer_gru, INPUTS(6),
        .optional_inputs = BIT(GRU_FIRST_WEIGHTS + 1) | BIT(GRU_SECOND_WEIGHTS + 1)),

    ROW(IF, "If", ANY, NULL, ARITY(1, MANY, 0, MANY), .traits = OPERATOR_CONTROL),
    ROW(WHILE, "While", ANY, NULL, ARITY(0, MANY, 0, MANY), .traits = OPERATOR_CONTROL),
    ROW(STABLEHLO_CASE, NULL, ANY, NULL, ARITY(1, MANY, 0, MANY), .traits = OPERATOR_CONTROL),
    ROW(CALL_ONCE, NULL, ANY, NULL, ARITY(0, 0, 0, 0), .traits = OPERATOR_RESOURCE),
    ROW(VAR_HANDLE, NULL, ANY, NULL, INPUTS(0), .traits = OPERATOR_RESOURCE),
    ROW(READ_VARIABLE, NULL, ANY, NULL, INPUTS(1), .traits = OPERATOR_RESOURCE),
    ROW(ASSIGN_VARIABLE, NULL, ANY, NULL, ARITY(2, 2, 0, 0), .traits = OPERATOR_RESOURCE),
    ROW(STABLEHLO_COMPOSITE, NULL, ANY, NULL, ARITY(0, MANY, 0, MANY)),
    ROW(CALL, "Call", ANY, NULL, ARITY(0, MANY, 0, MANY)),
    ROW(CUSTOM, "Custom", ANY, NULL, ARITY(0, MANY, 0, MANY), .optional_inputs = UINT32_MAX),
};

const operator_info *operator_find(ferry_operator_type type) {
    size_t row = (size_t)((int64_t)type - FIRST_OPERATOR_TYPE);
    return row < COUNT_OF(table) && table[row].name ? &table[row] : NULL;
}

bool operator_is(ferry_operator_type type, uint32_t traits) {
    const operator_info *info = operator_find(type);
    return info && (info->traits & traits);
}
