/* Operators: their types, their parameters, and what shape inference works out for them.
 * An operator's inputs and outputs are in the order that the tflite and circle formats use, except
 * as `takes_rewrites` in backend.h says. */
#ifndef FERRY_OPERATORS_H
#define FERRY_OPERATORS_H

#include "ferry/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The values are those of the tflite schema; the negative ones are circle's own, or Ferry's. */
typedef enum ferry_operator_type {
    FERRY_OP_ADD = 0,
    FERRY_OP_AVERAGE_POOL_2D = 1,
    FERRY_OP_CONCATENATION = 2,
    FERRY_OP_CONV_2D = 3,
    FERRY_OP_DEPTHWISE_CONV_2D = 4,
    FERRY_OP_DEPTH_TO_SPACE = 5,
    FERRY_OP_DEQUANTIZE = 6,
    FERRY_OP_EMBEDDING_LOOKUP = 7,
    FERRY_OP_FLOOR = 8,
    FERRY_OP_FULLY_CONNECTED = 9,
    FERRY_OP_HASHTABLE_LOOKUP = 10,
    FERRY_OP_L2_NORMALIZATION = 11,
    FERRY_OP_L2_POOL_2D = 12,
    FERRY_OP_LOCAL_RESPONSE_NORMALIZATION = 13,
    FERRY_OP_LOGISTIC = 14,
    FERRY_OP_LSTM = 16,
    FERRY_OP_MAX_POOL_2D = 17,
    FERRY_OP_MUL = 18,
    FERRY_OP_RELU = 19,
    FERRY_OP_RELU_N1_TO_1 = 20,
    FERRY_OP_RELU6 = 21,
    FERRY_OP_RESHAPE = 22,
    FERRY_OP_RESIZE_BILINEAR = 23,
    FERRY_OP_RNN = 24,
    FERRY_OP_SOFTMAX = 25,
    FERRY_OP_SPACE_TO_DEPTH = 26,
    FERRY_OP_SVDF = 27,
    FERRY_OP_TANH = 28,
    FERRY_OP_CALL = 31, /* since 1.1. It stands for subgraphs[0], and no backend is offered it */
    FERRY_OP_CUSTOM = 32,
    FERRY_OP_PAD = 34,
    FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN = 35,
    FERRY_OP_GATHER = 36,
    FERRY_OP_BATCH_TO_SPACE_ND = 37,
    FERRY_OP_SPACE_TO_BATCH_ND = 38,
    FERRY_OP_TRANSPOSE = 39,
    FERRY_OP_MEAN = 40,
    FERRY_OP_SUB = 41,
    FERRY_OP_DIV = 42,
    FERRY_OP_SQUEEZE = 43,
    FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM = 44,
    FERRY_OP_STRIDED_SLICE = 45,
    FERRY_OP_EXP = 47,
    FERRY_OP_TOPK_V2 = 48,
    FERRY_OP_SPLIT = 49,
    FERRY_OP_LOG_SOFTMAX = 50,
    FERRY_OP_CAST = 53,
    FERRY_OP_PRELU = 54,
    FERRY_OP_MAXIMUM = 55,
    FERRY_OP_ARG_MAX = 56,
    FERRY_OP_MINIMUM = 57,
    FERRY_OP_LESS = 58,
    FERRY_OP_NEG = 59,
    FERRY_OP_PADV2 = 60,
    FERRY_OP_GREATER = 61,
    FERRY_OP_GREATER_EQUAL = 62,
    FERRY_OP_LESS_EQUAL = 63,
    FERRY_OP_SELECT = 64,
    FERRY_OP_SLICE = 65,
    FERRY_OP_SIN = 66,
    FERRY_OP_TRANSPOSE_CONV = 67,
    FERRY_OP_SPARSE_TO_DENSE = 68,
    FERRY_OP_TILE = 69,
    FERRY_OP_EXPAND_DIMS = 70,
    FERRY_OP_EQUAL = 71,
    FERRY_OP_NOT_EQUAL = 72,
    FERRY_OP_LOG = 73,
    FERRY_OP_SUM = 74,
    FERRY_OP_SQRT = 75,
    FERRY_OP_RSQRT = 76,
    FERRY_OP_SHAPE = 77,
    FERRY_OP_POW = 78,
    FERRY_OP_ARG_MIN = 79,
    FERRY_OP_REDUCE_PROD = 81,
    FERRY_OP_REDUCE_MAX = 82,
    FERRY_OP_PACK = 83,
    FERRY_OP_LOGICAL_OR = 84,
    FERRY_OP_ONE_HOT = 85,
    FERRY_OP_LOGICAL_AND = 86,
    FERRY_OP_LOGICAL_NOT = 87,
    FERRY_OP_UNPACK = 88,
    FERRY_OP_REDUCE_MIN = 89,
    FERRY_OP_FLOOR_DIV = 90,
    FERRY_OP_REDUCE_ANY = 91,
    FERRY_OP_SQUARE = 92,
    FERRY_OP_ZEROS_LIKE = 93,
    FERRY_OP_FILL = 94,
    FERRY_OP_FLOOR_MOD = 95,
    FERRY_OP_RANGE = 96,
    FERRY_OP_RESIZE_NEAREST_NEIGHBOR = 97,
    FERRY_OP_LEAKY_RELU = 98,
    FERRY_OP_SQUARED_DIFFERENCE = 99,
    FERRY_OP_MIRROR_PAD = 100,
    FERRY_OP_ABS = 101,
    FERRY_OP_SPLIT_V = 102,
    FERRY_OP_CEIL = 104,
    FERRY_OP_REVERSE_V2 = 105,
    FERRY_OP_ADD_N = 106,
    FERRY_OP_GATHER_ND = 107,
    FERRY_OP_COS = 108,
    FERRY_OP_WHERE = 109,
    FERRY_OP_RANK = 110,
    FERRY_OP_ELU = 111,
    FERRY_OP_QUANTIZE = 114,
    FERRY_OP_ROUND = 116,
    FERRY_OP_HARD_SWISH = 117,
    FERRY_OP_IF = 118,
    FERRY_OP_WHILE = 119,
    FERRY_OP_SCATTER_ND = 122,
    FERRY_OP_SELECT_V2 = 123,
    FERRY_OP_DENSIFY = 124,
    FERRY_OP_BATCH_MATMUL = 126,
    FERRY_OP_CUMSUM = 128,
    /* Since 1.1. It runs subgraphs[0] before its graph first runs, and again after a reset. */
    FERRY_OP_CALL_ONCE = 129,
    FERRY_OP_BROADCAST_TO = 130,
    FERRY_OP_RFFT2D = 131,      /* since 1.1 */
    FERRY_OP_IMAG = 133,        /* since 1.1 */
    FERRY_OP_REAL = 134,        /* since 1.1 */
    FERRY_OP_COMPLEX_ABS = 135, /* since 1.1 */
    FERRY_OP_REDUCE_ALL = 140,
    /* Since 1.1: resource variables, which no backend is offered. A handle's `custom_name` and
     * `custom_options` hold the variable's name and its container's. */
    FERRY_OP_VAR_HANDLE = 142,
    FERRY_OP_READ_VARIABLE = 143,
    FERRY_OP_ASSIGN_VARIABLE = 144,
    FERRY_OP_BROADCAST_ARGS = 145,
    FERRY_OP_GELU = 150,
    FERRY_OP_DYNAMIC_UPDATE_SLICE = 151,
    FERRY_OP_RELU_0_TO_1 = 152,
    FERRY_OP_ATAN2 = 156,
    FERRY_OP_SIGN = 158,
    FERRY_OP_BITWISE_XOR = 160, /* since 1.1 */
    /* Since 1.1. It stands for subgraphs[0], and no backend is offered it. `custom_name` and
     * `custom_options` hold its name and attributes, and `mode` its version. */
    FERRY_OP_STABLEHLO_COMPOSITE = 206,
    FERRY_OP_INSTANCE_NORM = -2,
    FERRY_OP_GRU = -5,
    FERRY_OP_RMS_NORM = -6,
    FERRY_OP_ROPE = -7,

    /* Since 1.1. */
    FERRY_OP_FAKE_QUANT = 80,        /* from `alpha` to `beta`, in `count` bits */
    FERRY_OP_REVERSE_SEQUENCE = 112, /* along `axis`, with a length for each of axis `batch_dims` */
    FERRY_OP_MATRIX_DIAG = 113,
    FERRY_OP_MATRIX_SET_DIAG = 115,
    FERRY_OP_NON_MAX_SUPPRESSION_V4 = 120,
    FERRY_OP_NON_MAX_SUPPRESSION_V5 = 121,
    FERRY_OP_SEGMENT_SUM = 125,
    FERRY_OP_CONV_3D = 132,
    FERRY_OP_CONV_3D_TRANSPOSE = 141,
    FERRY_OP_BUCKETIZE = 147, /* `custom_options` holds its boundaries, as floats */
    FERRY_OP_UNSORTED_SEGMENT_PROD = 153,
    FERRY_OP_UNSORTED_SEGMENT_MAX = 154,
    FERRY_OP_UNSORTED_SEGMENT_SUM = 155,
    FERRY_OP_UNSORTED_SEGMENT_MIN = 157,
    FERRY_OP_BITCAST = 159, /* to `out_type` */
    FERRY_OP_RIGHT_SHIFT = 161,
    FERRY_OP_STABLEHLO_ADD = 163,
    FERRY_OP_STABLEHLO_MULTIPLY = 165,
    FERRY_OP_STABLEHLO_MAXIMUM = 166,
    FERRY_OP_STABLEHLO_MINIMUM = 181,
    /* subgraphs[0] combines an old value with its update, and is never run: `mode` is the
     * ferry_combiner that does the same. `axis` is index_vector_dim. */
    FERRY_OP_STABLEHLO_SCATTER = 190,
    FERRY_OP_STABLEHLO_GATHER = 201, /* `dims` is slice_sizes, and `axis` index_vector_dim */
    FERRY_OP_DILATE = 203,
    FERRY_OP_LSH_PROJECTION = 15, /* `mode` 1: sparse. 2: dense */
    /* Grams of `count` words, or with `all_ngrams` of up to so many. `radius` is max_skip_size. */
    FERRY_OP_SKIP_GRAM = 30,
    FERRY_OP_EMBEDDING_LOOKUP_SPARSE = 33, /* `mode` 0: sum. 1: mean. 2: over the weights' norm */
    FERRY_OP_BIDIRECTIONAL_SEQUENCE_RNN = 46,
    FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM = 52,
    FERRY_OP_UNIQUE = 103, /* with indices of `out_type` */
    /* No backend is offered these four. Table number `count` maps `key_type` to `out_type`. */
    FERRY_OP_HASHTABLE = 136,
    FERRY_OP_HASHTABLE_FIND = 137,
    FERRY_OP_HASHTABLE_IMPORT = 138,
    FERRY_OP_HASHTABLE_SIZE = 139,
    /* Nor these three, which go on from run to run through the numbers that `seeds` start. */
    FERRY_OP_RANDOM_STANDARD_NORMAL = 146,
    FERRY_OP_RANDOM_UNIFORM = 148,
    FERRY_OP_MULTINOMIAL = 149, /* to `out_type` */
    FERRY_OP_STABLEHLO_AND = 176,
    FERRY_OP_STABLEHLO_PAD = 195,
    /* `dims` is the window. subgraphs[0] and `mode` are as for STABLEHLO_SCATTER. */
    FERRY_OP_STABLEHLO_REDUCE_WINDOW = 198,
    /* `dims` of `out_type`. `mode` 0 and 1: Philox. 2: Threefry. */
    FERRY_OP_STABLEHLO_RNG_BIT_GENERATOR = 204,
    FERRY_OP_REDUCE_WINDOW = 205, /* `mode` 1 to 6: sum, product, minimum, maximum, all, any */
    FERRY_OP_STABLEHLO_SHIFT_LEFT = 207,
    FERRY_OP_STABLEHLO_CASE = 209, /* `custom_options` holds its subgraphs, as int32 */

    /* Since 1.1: the fused operators, which no file holds. All but SWISH take only float32. */

    /* x * logistic(x). If x is quantised, the logistic is rounded as intermediates[0] says. */
    FERRY_OP_SWISH = -64,
    /* f(a) * b, for inputs of one shape. `mode` 0: f is SWISH. 1: GELU, with `approximate`. */
    FERRY_OP_GLU = -63,
    /* x, gamma, beta: (x - mean) / sqrt(variance + epsilon) * gamma + beta, along the last axis.
     * Gamma and beta are optional, and hold one value or one for each channel, under any shape. */
    FERRY_OP_LAYER_NORM = -62,
    /* The same with the channels along `axis`, in `count` groups of neighbours. The statistics are
     * those of one group in one entry of axis 0. */
    FERRY_OP_GROUP_NORM = -61,
    /* q, k, v, mask: softmax(beta * masked(alpha * q k')) v, with alpha and beta above 0.
     * q is [..., queries, depth], k [..., keys, depth] and v [..., keys, width]. `adjoint_x` swaps
     * the last two axes of k, and `adjoint_y` those of v. Each leading axis of the result is the
     * longest of the three, and a shorter one, n times so, gives each entry to n neighbours: that
     * is how heads share keys and values. The optional mask broadcasts to [..., queries, keys]. One
     * of float32 is added. One of bool puts `bias` where it is false, or with `reverse`, true. A
     * `cell_clip` above 0 caps the scores before the mask: s becomes cell_clip * tanh(s). */
    FERRY_OP_DOT_PRODUCT_ATTENTION = -60,
} ferry_operator_type;

typedef enum ferry_activation {
    FERRY_ACTIVATION_NONE = 0,
    FERRY_ACTIVATION_RELU = 1,
    FERRY_ACTIVATION_RELU_N1_TO_1 = 2,
    FERRY_ACTIVATION_RELU6 = 3,
    FERRY_ACTIVATION_TANH = 4,
} ferry_activation;

/* Since 1.1. What a scatter makes of an old value and its update. */
typedef enum ferry_combiner {
    FERRY_COMBINE_REPLACE = 0,
    FERRY_COMBINE_ADD = 1,
    FERRY_COMBINE_MULTIPLY = 2,
    FERRY_COMBINE_MAXIMUM = 3,
    FERRY_COMBINE_MINIMUM = 4,
    FERRY_COMBINE_OTHER = 5, /* Ferry cannot run it */
} ferry_combiner;

typedef enum ferry_padding {
    FERRY_PADDING_SAME = 0,
    FERRY_PADDING_VALID = 1,
    /* Since 1.1, and in no file. For CONV_2D and DEPTHWISE_CONV_2D: `dims` has the rows above and
     * below, then the columns left and right. Each is under 16, or under the filter's extent. */
    FERRY_PADDING_EXPLICIT = 2,
} ferry_padding;

/* Every operator's options, as the file gives them. Those of other operators are zero. */
typedef struct ferry_params {
    size_t size;
    ferry_activation activation; /* applied to the result; in a recurrent cell, inside it */
    ferry_padding padding;
    int32_t stride_h, stride_w;
    int32_t dilation_h, dilation_w;
    int32_t filter_h, filter_w; /* of a pool */
    int32_t depth_multiplier;   /* unreliable in files: divide the channel counts instead */
    int32_t axis;               /* may be negative: kernels use ferry_geometry's */
    int32_t batch_dims;         /* GATHER */
    int32_t count;              /* outputs of SPLIT, SPLIT_V and UNPACK; inputs of PACK */
    int32_t block_size;         /* SPACE_TO_DEPTH, DEPTH_TO_SPACE */
    int32_t radius;             /* LOCAL_RESPONSE_NORMALIZATION */
    int32_t rank;               /* SVDF */
    float alpha;                /* LEAKY_RELU, LOCAL_RESPONSE_NORMALIZATION */
    float beta;                 /* SOFTMAX, LOCAL_RESPONSE_NORMALIZATION */
    float bias;                 /* LOCAL_RESPONSE_NORMALIZATION */
    float epsilon;              /* the norms */
    float cell_clip, projection_clip;
    int32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
    /* MIRROR_PAD: 0 reflect, 1 symmetric. ROPE: 0 halves, 1 interleaved. FULLY_CONNECTED, set by
     * the host since 1.1: 1 if a float input is rounded by groups, as docs/quantisation.md says. */
    int32_t mode;
    int32_t subgraphs[2]; /* IF: then, else. WHILE: condition, body */
    ferry_type out_type;  /* SHAPE, CAST, ARG_MAX, ARG_MIN */
    ferry_shape dims;     /* RESHAPE's target when it has no second input; SQUEEZE's axes */
    bool keep_dims;       /* reductions, FULLY_CONNECTED */
    bool align_corners, half_pixel_centers;
    bool adjoint_x, adjoint_y; /* BATCH_MATMUL */
    bool approximate;          /* GELU */
    bool exclusive, reverse;   /* CUMSUM */
    bool end_is_offset;        /* STRIDED_SLICE */
    bool time_major, return_sequences;
    bool asymmetric_inputs; /* how float inputs are quantised to meet quantised weights */
    /* Since 1.1. The weights, input 1, are float16 or quantised, and stand for their real values:
     * the arithmetic is float32, and the input is not rounded. */
    bool weight_only;
    int32_t stride_d, dilation_d; /* since 1.1: along the depth of a 3-D convolution */
    /* Since 1.1: the lists of axes of STABLEHLO_SCATTER, and of STABLEHLO_GATHER. */
    ferry_shape window_axes;  /* update_window_dims, offset_dims */
    ferry_shape dropped_axes; /* inserted_window_dims, collapsed_slice_dims */
    ferry_shape indexed_axes; /* scatter_dims_to_operand_dims, start_index_map */
    /* Since 1.1: an entry for each axis, of STABLEHLO_PAD and STABLEHLO_REDUCE_WINDOW. */
    ferry_shape low_padding, high_padding; /* negative where it crops */
    ferry_shape spacing;                   /* interior_padding, base_dilations */
    ferry_shape window_strides, window_dilations;
    /* Since 1.1. */
    uint32_t seeds[2][2]; /* seed and seed2, the low word first. All 0: other numbers every time */
    ferry_type key_type;  /* HASHTABLE */
    bool merge_outputs;   /* the two directions of a bidirectional layer lie side by side */
    bool all_ngrams;      /* SKIP_GRAM */
} ferry_params;

/* What follows from the parameters, the shapes and the constant inputs, so that no kernel works
 * it out again. Arrays are indexed by the axes of the operator's data input. */
typedef struct ferry_geometry {
    /* Not negative. For PACK, ONE_HOT and EXPAND_DIMS it is an axis of the output. */
    int32_t axis;
    /* Bit i is set if a reduction or REVERSE_V2 acts on axis i. */
    uint32_t axes;
    /* Padding: of PAD, PADV2, MIRROR_PAD and SPACE_TO_BATCH_ND, and on axes 1 and 2 of a
     * convolution or a pool. For TRANSPOSE_CONV and BATCH_TO_SPACE_ND, what is cropped. */
    int32_t before[FERRY_MAX_RANK], after[FERRY_MAX_RANK];
    /* SLICE and STRIDED_SLICE take `extent` elements, from `begin`, `step` apart. */
    int32_t begin[FERRY_MAX_RANK], step[FERRY_MAX_RANK], extent[FERRY_MAX_RANK];
    /* TRANSPOSE: output axis i is input axis permutation[i]. */
    int32_t permutation[FERRY_MAX_RANK];
} ferry_geometry;

typedef struct ferry_operator {
    size_t size;
    ferry_operator_type type; /* in a model, possibly one that is not listed above */
    int32_t index;            /* its place in its subgraph */
    int32_t input_count, output_count, intermediate_count;
    const int32_t *inputs; /* tensor ids; FERRY_NO_TENSOR where an optional one is absent */
    const int32_t *outputs;
    const int32_t *intermediates; /* tensors that only carry an integer LSTM's inner scales */
    const char *custom_name;      /* NULL unless the file has it as custom or as a composite */
    const uint8_t *custom_options;
    size_t custom_option_bytes;
    ferry_geometry geometry; /* set wherever shapes are known: not in a model's own graphs */
    ferry_params params;
} ferry_operator;

/* The id of an input that may be absent. */
static inline int32_t ferry_operator_input(const ferry_operator *op, int32_t position) {
    return position < op->input_count ? op->inputs[position] : FERRY_NO_TENSOR;
}

/* How long work learns of ferry_session_cancel(). The value is the host's business. */
typedef int32_t ferry_cancel_flag;

/* One load, from any thread. False for NULL. */
static inline bool ferry_cancel_flag_is_set(const ferry_cancel_flag *flag) {
#if defined(__GNUC__)
    return flag && __atomic_load_n(flag, __ATOMIC_RELAXED) == 1;
#else
    return flag && *(const volatile ferry_cancel_flag *)flag == 1;
#endif
}

/* One operator with its tensors by position, all row-major and in host memory. */
typedef struct ferry_operands {
    size_t size;
    const ferry_operator *op;
    const ferry_tensor *const *inputs; /* NULL for an absent one */
    ferry_tensor *const *outputs;
    const ferry_tensor *const *intermediates;
    void *const *input_data; /* NULL where not yet known. Only a variable's may be written */
    void *const *output_data;
    void *scratch; /* aligned to 64 bytes */
    const ferry_cancel_flag *cancel;
} ferry_operands;

/* A `run` that can take long asks this now and then. If it is true, return at once, with any
 * status: the host drops the outputs, and the run ends with FERRY_CANCELLED. */
static inline bool ferry_operands_cancelled(const ferry_operands *operands) {
    return operands->size > offsetof(ferry_operands, cancel) &&
           ferry_cancel_flag_is_set(operands->cancel);
}

/* A custom operator, given by an app in ferry_options or by a plugin in ferry_backend. */
typedef struct ferry_custom_operator {
    size_t size;
    const char *name; /* as in the file */
    void *user;
    /* Bit i is set if `infer` reads the values of input i. */
    uint32_t value_inputs;
    /* Checks the inputs, sets each output's shape, and says how much scratch `run` needs. The
     * outputs arrive as the file declares them. Optional: by default they stay so. */
    ferry_status (*infer)(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error);
    /* Optional in a plugin, whose kernel generator may claim the operator instead. In both
     * functions `error` is never NULL: write the cause into its message. */
    ferry_status (*run)(void *user, const ferry_operands *operands, ferry_error *error);
} ferry_custom_operator;

#ifdef __cplusplus
}
#endif

#endif
