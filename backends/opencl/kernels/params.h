/* What the host hands to each kernel by value. Both C and OpenCL C compile this file, so it uses
 * only types that have one size in both. Offsets and strides count elements. */
#ifndef FERRY_OPENCL_KERNELS_PARAMS_H
#define FERRY_OPENCL_KERNELS_PARAMS_H

#define MAX_AXES 8
#define MAX_GROUP 256 /* work items that ever share local memory */

/* Divides any int that is not negative with a multiplication and a shift. */
typedef struct divisor {
    int value;
    unsigned magic;
    int shift;
} divisor;

/* Splits an index into three digits, as a pixel's into image, row and column. */
typedef struct radix {
    divisor middle, inner;
} radix;

/* How far each of those digits moves. */
typedef struct strides3 {
    int outer, middle, inner;
} strides3;

/* What is done to a sum before it is stored, in this order. */
typedef struct epilogue {
    int has_bias, has_residual;
    float low, high;
    int hard_swish;
} epilogue;

#define MAX_LINKS 8

/* The operand of a link that is not the chain's value. */
enum { OPERAND_SAME, OPERAND_SCALAR, OPERAND_CHANNELS, OPERAND_EXTRA };

typedef struct chain_link {
    int function, operand; /* a map_function, and one of the above */
    int is_second;         /* the chain's value is the function's second argument */
    int first_term;
    float alpha, low, high;
} chain_link;

/* What follows the epilogue. It lies in a buffer, before the floats that are its terms. */
typedef struct chain_params {
    int length;
    divisor channel_stride, channels;
    chain_link links[MAX_LINKS];
} chain_params;

/* c[row, column] = the sum over the depth of a[row, depth] * b[depth, column], for each batch.
 * Every index is three digits, and b counts as zero where (y, x) lies outside an image. That covers
 * matrix products, convolutions, transposed convolutions and all their derivatives. */
typedef struct product_params {
    int rows, columns, depth, batches;
    radix row_radix, column_radix, depth_radix, batch_radix;
    int a_start, b_start, c_start;
    strides3 a_row, a_depth, a_batch;
    strides3 b_depth, b_column, b_batch;
    strides3 c_row, c_column, c_batch;
    int y_start, x_start, height, width;
    strides3 y_depth, y_column, x_depth, x_column;
    int bias_row, bias_column, bias_batch;
    epilogue after;

    int b_elements;
    int a_along_depth, b_along_depth; /* which way neighbours in memory lie */
    int splits, split_depth;          /* slices of the depth, summed by product_finish */
    int row_block;                    /* of product_panel */
} product_params;

/* Functions of up to three values, x, y and z. In a slope, x is the output's derivative and the
 * others are the operator's inputs, or its output where the name says so. */
typedef enum map_function {
    MAP_FILL,
    MAP_SCALE,
    MAP_ADD,
    MAP_SUB,
    MAP_MUL,
    MAP_DIV,
    MAP_MAXIMUM,
    MAP_MINIMUM,
    MAP_SQUARED_DIFFERENCE,
    MAP_PRELU,
    MAP_SELECT,
    MAP_ABS,
    MAP_SQUARE,
    MAP_SQRT,
    MAP_RSQRT,
    MAP_FLOOR,
    MAP_CEIL,
    MAP_ROUND,
    MAP_LEAKY_RELU,
    MAP_HARD_SWISH,
    MAP_FIRST_TRANSCENDENTAL,
    MAP_EXP = MAP_FIRST_TRANSCENDENTAL,
    MAP_LOG,
    MAP_LOGISTIC,
    MAP_TANH,
    MAP_ELU,
    MAP_SWISH,
    MAP_GELU,
    MAP_GELU_TANH,
    MAP_FIRST_SLOPE,
    MAP_CLAMP_OUTPUT_SLOPE = MAP_FIRST_SLOPE,
    MAP_LOGISTIC_OUTPUT_SLOPE,
    MAP_TANH_OUTPUT_SLOPE,
    MAP_SQRT_OUTPUT_SLOPE,
    MAP_RSQRT_OUTPUT_SLOPE,
    MAP_ELU_OUTPUT_SLOPE,
    MAP_ABS_SLOPE,
    MAP_SQUARE_SLOPE,
    MAP_LEAKY_RELU_SLOPE,
    MAP_HARD_SWISH_SLOPE,
    MAP_SWISH_SLOPE,
    MAP_GELU_SLOPE,
    MAP_GELU_TANH_SLOPE,
    MAP_DIVISOR_SLOPE,
    MAP_SQUARED_DIFFERENCE_SLOPE,
    MAP_PRELU_INPUT_SLOPE,
    MAP_PRELU_ALPHA_SLOPE,
} map_function;

/* Axis 0 is the innermost, and counts vectors. Operand 3 is the output. */
typedef struct map_params {
    int items, rank, inner_length;
    divisor lengths[MAX_AXES];
    int starts[4];
    int strides[4][MAX_AXES];
    int inputs, function, accumulate;
    float alpha, beta, low, high;
} map_params;

/* The axes are the model's. */
typedef struct update_params {
    int items, rank, bytes;
    divisor lengths[MAX_AXES];
    int last_starts[MAX_AXES], update_strides[MAX_AXES], output_strides[MAX_AXES];
} update_params;

typedef enum reduction { REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN } reduction;

/* Axis 0 of either kind is the innermost. */
typedef struct reduce_params {
    int outputs, kept_rank, terms, reduced_rank;
    divisor kept_lengths[MAX_AXES], reduced_lengths[MAX_AXES];
    int kept_strides[MAX_AXES], output_strides[MAX_AXES], reduced_strides[MAX_AXES];
    int function, accumulate;
    float scale;
} reduce_params;

/* Row r starts at r / stride * stride * length + r % stride. */
typedef struct row_layout {
    int rows, length;
    divisor stride;
} row_layout;

typedef struct softmax_params {
    row_layout layout;
    int logarithm, accumulate;
    float beta;
} softmax_params;

/* A depthwise convolution or a pool over NCHW planes. */
typedef struct window_params {
    int items, images, input_elements;
    int height, width, output_height, output_width;
    int filter_height, filter_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
    radix item_radix;   /* plane, row and column of a work item, or of a term of a gradient */
    divisor channels;   /* of the output */
    divisor multiplier; /* output channels for each of the input's */
    epilogue after;
    int accumulate;
} window_params;

/* A convolution, a depthwise one or a pool over NHWC pixels. */
typedef struct fours_params {
    int items, pixels;
    divisor slices;    /* the work items that share a pixel */
    radix pixel_radix; /* image, row and column of the output */
    int height, width, depth, channels;
    int filter_height, filter_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
    int filter_stride;
    divisor multiplier;
    epilogue after;
} fours_params;

typedef struct resize_params {
    int items, height, width;
    divisor channels; /* that lie together: 1 in NCHW */
    radix item_radix;
    int bilinear, align_corners, half_pixel;
    float scale_y, scale_x;
} resize_params;

typedef struct norm_params {
    row_layout layout;
    int gamma_step, beta_step; /* a step is 0 for one value, and -1 for none */
    int has_derivative, has_terms, accumulate;
    float epsilon;
} norm_params;

/* The walk is over the first of each pair: of x, the sines, the cosines and the output. */
typedef struct rope_params {
    map_params walk;
    int partners[4];
    int is_backward;
} rope_params;

#define ATTENTION_QUERIES 4 /* that a work-group takes at once */
#define ATTENTION_TILE 256  /* keys */

/* Matrices along three axes, on each of which `shares` neighbours read the same one. */
typedef struct matrix_stack {
    divisor shares[3];
    int strides[3], row, column;
} matrix_stack;

enum { MASK_NONE, MASK_ADDED, MASK_KEEPS, MASK_HIDES };

typedef struct attention_params {
    int queries, keys, depth, width, groups;
    radix matrix_radix;
    divisor query_blocks;
    matrix_stack q, k, v, mask, y;
    int masking;
    float alpha, beta, cap, fill;
    int parts;              /* of a tile's keys, whose values different items add up */
    int splits, split_keys; /* ranges of keys for different groups */
    int leaves_sums;        /* in place of the result, for a join or a derivative */

    /* Of the pass by keys, in which a group visits the `sharers` results that read its keys. */
    divisor key_blocks;
    radix key_radix, share_radix;
    int sharers;
    int wanted[3], accumulates[3]; /* of q, k and v */
} attention_params;

typedef struct loss_params {
    row_layout layout;
    int cross_entropy, binary, absolute, huber, product;
    int class_targets, has_weights, has_derivative, accumulate;
    float delta, kept, spread; /* a target t counts as kept * t + spread */
    float logit_scale, weight; /* `weight` is that of each term */
} loss_params;

/* The members from `rate` on change with each training step. */
typedef struct apply_params {
    int items, adam, has_momentum;
    float rate, momentum, beta1, beta2, epsilon, decay;
} apply_params;

typedef struct check_params {
    int items;      /* 0 clears the flag */
    int limit_bits; /* of a float; changes with each training step */
} check_params;

#endif
