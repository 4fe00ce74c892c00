/* Like params.h, for the kernels whose tensors are not all floats. */
#ifndef FERRY_OPENCL_KERNELS_TYPED_PARAMS_H
#define FERRY_OPENCL_KERNELS_TYPED_PARAMS_H

#ifndef __OPENCL_VERSION__
#include "opencl/kernels/params.h"
#endif

typedef enum stored_type {
    STORED_FLOAT, /* float32, or float16 where the program holds tensors so */
    STORED_INT8,
    STORED_UINT8,
    STORED_BOOL,
    STORED_INT16,
    STORED_INT32,
} stored_type;

/* How a tensor holds its values. A plain integer has the scale 0. */
typedef struct format {
    int type;
    float scale;
    int zero_point;
} format;

/* What typed_map has besides some of map's functions. */
enum {
    MAP_FIRST_TYPED = 256,
    MAP_EQUAL = MAP_FIRST_TYPED,
    MAP_NOT_EQUAL,
    MAP_LESS,
    MAP_LESS_EQUAL,
    MAP_GREATER,
    MAP_GREATER_EQUAL,
    MAP_NOT,
    MAP_FLOOR_DIV,
    MAP_FLOOR_MOD,
    MAP_LOOK_UP, /* y is a table, indexed by the bits of x */
    MAP_FIRST_LONG,
    MAP_SIN = MAP_FIRST_LONG,
    MAP_COS,
    MAP_POW,
};

typedef struct typed_map_params {
    map_params walk; /* in vectors of four */
    format formats[4];
    int in_integers;
} typed_map_params;

#define TERM_VECTORS 5

/* The vectors that describe four channels of an integer layer. Where the result is a float or an
 * int16, the first two are the bits of a float bias and scale. */
enum { TERM_BIAS, TERM_FRACTION, TERM_EXPONENT, TERM_ZERO_POINT, TERM_WEIGHT_SUM };

enum { WINDOW_FILTER, WINDOW_MAXIMUM, WINDOW_AVERAGE };

/* A layer or a pool over integers, with the channels last. A row is a pixel of the output, and a
 * quad is four channels. A part is a group of a convolution, or a matrix of a batch. */
typedef struct integer_params {
    int items, rows, channels, depth; /* of one part */
    divisor quads;
    radix pixel_radix;
    int height, width, x_pixel, y_row;
    int filter_height, filter_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
    divisor spread_y, spread_x; /* the strides of a transposed convolution */
    int x_part, y_part, weights_part, terms_part, rows_part;
    format x, y, weights;
    int weight_bits;
    int weights_channel, weights_tap, weights_depth; /* strides, where they are not packed */
    int has_weight_zero_points;
    int is_dynamic;
    divisor rows_per_grid; /* that share the scale and zero point of a rounded input */
    divisor multiplier;    /* of a depthwise convolution */
    int function;          /* of integer_window */
    float low, high;       /* in the output's own units */
    /* An ADD that the product takes over: y is then the format of the layer's own result. */
    int has_residual;
    format residual, sum;
    float sum_low, sum_high;
} integer_params;

#define WORD_TABLE_ENTRIES 513

typedef struct word_softmax_params {
    int length, fraction, exponent;
} word_softmax_params;

typedef struct round_params {
    int length;
} round_params;

#define NARROW_STEP 8  /* weights along the depth that a work item takes at once */
#define NARROW_PANEL 8 /* quads whose weights lie side by side */
#define NARROW_LAYERS 3

/* Packed weights: panels of [step][quad], then scales, then zero points, both as [block][quad]. */
typedef struct narrow_matrix {
    int units, quads;
    divisor block_steps;
    int scales, zero_points; /* offsets in vectors of 16 bytes; 0 without zero points */
    int has_half_scales;
    float zero_point; /* where there is no list of them */
} narrow_matrix;

enum { GATE_NONE, GATE_SWISH, GATE_GELU, GATE_GELU_TANH };

typedef struct narrow_params {
    int rows, depth, steps;
    narrow_matrix layers[NARROW_LAYERS];
    divisor outputs;
    int normalizes; /* the input goes through an RMS norm first */
    float epsilon;
    int gate; /* a function of layer 0 multiplies layer 1, for one output */
    epilogue after;
} narrow_params;

typedef struct narrow_rows_params {
    int items, depth, first, has_indices;
    divisor steps;
    narrow_matrix matrix;
} narrow_rows_params;

/* Each pick is `count` indices, of `words` ints each. The output is [outer][picks][inner]. */
typedef struct gather_params {
    int items, bytes, count, words, axis;
    divisor inner, picks, outer_per_batch;
    int lengths[MAX_AXES];
} gather_params;

#endif
