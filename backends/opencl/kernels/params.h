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
    int items, rank;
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

typedef struct resize_params {
    int items, height, width;
    radix item_radix;
    int bilinear, align_corners, half_pixel;
    float scale_y, scale_x;
} resize_params;

typedef struct loss_params {
    row_layout layout;
    int cross_entropy, binary, class_targets, has_derivative, accumulate;
    float logit_scale, weight; /* `weight` is one over the number of terms in the mean */
} loss_params;

/* The members from `rate` on change with each training step. */
typedef struct apply_params {
    int items, adam, has_momentum;
    float rate, momentum, beta1, beta2, epsilon;
} apply_params;

typedef struct check_params {
    int items;      /* 0 clears the flag */
    int limit_bits; /* of a float; changes with each training step */
} check_params;

#endif
