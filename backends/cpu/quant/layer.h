/* A quantised layer: a convolution or a matrix product, with the operators around it that one step
 * can do in passing. */
#ifndef FERRY_CPU_QUANT_LAYER_H
#define FERRY_CPU_QUANT_LAYER_H

#include "cpu/quant/product.h"
#include "cpu/quant/quant.h"

typedef enum quant_kind {
    QUANT_BYTES,   /* 8-bit input and output */
    QUANT_WORDS,   /* 16-bit input and output */
    QUANT_DYNAMIC, /* floats, of which the input's are rounded to 8 bits in each run */
} quant_kind;

/* 8-bit or 4-bit weights, read as int8. */
typedef struct quant_weights {
    const int8_t *data;
    bool nibbles;
    int32_t flip, zero;
} quant_weights;

static inline int8_t quant_weight(const quant_weights *weights, size_t index) {
    if (!weights->nibbles)
        return (int8_t)(weights->data[index] ^ weights->flip);
    return (int8_t)((int8_t)((uint8_t)weights->data[index / 2] << (index % 2 ? 0 : 4)) >> 4);
}

/* False unless the tensor holds such weights, with one zero point. Sets all but `data`. */
bool quant_weights_of(const ferry_tensor *tensor, bool meets_floats, quant_weights *weights);

/* output = table[clamp(input * filter + bias) + addend], or times the addend.
 * A matrix product is a layer whose images
 * are one line, with a pixel for each row. */
typedef struct quant_layer {
    const ferry_operator *op;
    quant_kind kind;
    size_t batch;
    cpu_axis down, across;
    size_t input_channels, channels, groups;
    int32_t input, filter, bias, addend, output, grids, packed; /* tensors */
    const ferry_tensor *filter_tensor, *bias_tensor;
    quant_weights weights;
    quant_format from, to;
    float low, high;             /* of float results */
    size_t grid_pixels;          /* how many output pixels come from the input of one grid */
    bool small_scales;           /* no channel's scale reaches 1 */
    quant_arithmetic arithmetic; /* whose first operand is the layer's own result */
    const int8_t *table;
    const quant_value_kernels *values;
} quant_layer;

static inline size_t quant_output_bytes(const quant_layer *layer) {
    return layer->kind == QUANT_DYNAMIC ? sizeof(float) : layer->to.bytes;
}

/* Whether each pixel of a dynamic-range input gets a grid of its own, rather than each image. */
static inline bool quant_rounds_by_pixel(const quant_layer *layer) {
    ferry_operator_type type = layer->op->type;
    const ferry_params *params = &layer->op->params;
    return type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL ||
           (type == FERRY_OP_CONV_2D && layer->down.taps * layer->across.taps == 1 &&
            params->stride_h == 1 && params->stride_w == 1);
}

/* The most bytes that a worker may stage: enough for any real layer, but not for one whose windows
 * are so spread out that it is nearly all padding. Offsets into them fit 32 bits. */
static inline double quant_staging_limit(const quant_layer *layer) {
    double values = (double)(layer->down.input * layer->across.input * layer->input_channels) +
                    (double)ferry_tensor_elements(layer->filter_tensor);
    return values < 0x1p23 ? 0x1p24 + 64 * values : 0x1p30;
}

/* Whether kernels can round its sums themselves. */
static inline bool quant_layer_is_direct(const quant_layer *layer) {
    return layer->kind == QUANT_BYTES && layer->small_scales;
}

/* Whether its one window is its whole input, as in a model that streams. */
static inline bool quant_layer_is_one_window(const quant_layer *layer) {
    const cpu_axis *down = &layer->down, *across = &layer->across;
    return layer->batch * down->output * across->output == 1 && !down->before && !across->before &&
           down->taps == down->input && across->taps == across->input &&
           down->dilation * across->dilation == 1;
}

/* Of `count` places on a padded axis, `step` apart from `begin`: how many lie before, in and after
 * the input. `first` is where those in it begin. */
static inline quant_row quant_clip(const cpu_axis *axis, size_t begin, size_t step, size_t count,
                                   size_t *first) {
    size_t end = axis->before + axis->input;
    size_t before = cpu_min(count, cpu_divide_up(cpu_max(axis->before, begin) - begin, step));
    size_t inside = cpu_min(count, cpu_divide_up(cpu_max(end, begin) - begin, step)) - before;
    *first = inside ? begin + before * step - axis->before : 0;
    return (quant_row){before, inside, count - before - inside};
}

/* Describes the operator that the lowering stands at; a PAD must be followed by a convolution,
 * which is then absorbed. False if it is no quantised layer. */
bool quant_layer_describe(cpu_lowering *lowering, quant_layer *layer);
/* Absorbs a sum or a product, and activations, that follow. */
ferry_status quant_layer_fuse(cpu_lowering *lowering, quant_layer *layer);
/* What turns a channel's sum into steps of the output, or into a float given the grid's scale. */
float quant_layer_scale(const quant_layer *layer, size_t channel);

/* Adds the steps that bring the input to what kernels read: 8 bits for floats, rows for an
 * adjoint matrix, and each channel `copies` times. */
ferry_status quant_layer_prepare(cpu_lowering *lowering, quant_layer *layer, size_t copies);

/* How a filter and its bias are put in a kernel's own form. */
typedef struct quant_packing {
    const char *name;
    size_t variant; /* stands for what the form depends on, besides the layer */
    size_t bytes;
    void (*fill)(const void *user, const quant_weights *weights, const void *bias, void *packed);
    const void *user; /* lasts as long as the plan */
} quant_packing;

/* Sets `packed`: once for the model from constants, and otherwise by a step of its own. */
ferry_status quant_layer_pack(cpu_lowering *lowering, quant_layer *layer,
                              const quant_packing *packing);
ferry_status quant_layer_add_step(cpu_lowering *lowering, const quant_layer *layer,
                                  ferry_step step);

/* What a packed filter holds for each channel, in one block of quant_channel_bytes() for each. */
typedef struct quant_channels {
    int32_t *starts;
    float *scales;
    union {
        int32_t *weight_sums; /* QUANT_DYNAMIC */
        double *biases;       /* QUANT_WORDS */
    };
} quant_channels;

static inline size_t quant_channel_bytes(const quant_layer *layer) {
    return layer->kind == QUANT_BYTES ? 8 : layer->kind == QUANT_DYNAMIC ? 12 : 16;
}

static inline quant_channels quant_channels_at(void *block, size_t count) {
    return (quant_channels){block, (float *)block + count, {(int32_t *)block + 2 * count}};
}

/* Fills the entry at `index` for a channel whose weights add up to `weight_sum`, given that
 * kernels see each input value plus `offset`. */
void quant_channel_fill(const quant_layer *layer, const quant_channels *channels, size_t index,
                        size_t channel, const void *bias, int32_t weight_sum, int32_t offset);

/* A block of the layer's result. */
typedef struct quant_patch {
    size_t pixel, pixels, pixel_step;
    size_t channel, channels;
    size_t grid_shift; /* wraps around to the rows of a broadcast operand */
} quant_patch;

/* The sums for a patch, and the entries of its channels from `index` on. */
typedef struct quant_sums {
    const int32_t *sums;
    const double *totals; /* take their place for QUANT_WORDS */
    size_t stride;
    quant_channels channels;
    size_t index;
    int32_t offset;
} quant_sums;

void quant_layer_store(const quant_layer *layer, const ferry_call *call, const quant_patch *patch,
                       const quant_sums *sums);
/* Applies the addend and the table to a patch that has been stored. */
void quant_layer_finish(const quant_layer *layer, const ferry_call *call, const quant_patch *patch);

/* The 8-bit value that stands for zero in an image of the prepared input. */
static inline int32_t quant_layer_padding(const quant_layer *layer, const ferry_call *call,
                                          size_t image) {
    const quant_grid *grids = ferry_call_data(call, layer->grids);
    return grids ? grids[image].zero : layer->from.zero;
}

/* Some outputs of a convolution along those axes. */
typedef struct quant_tile {
    const cpu_axis *down, *across;
    size_t image, line, lines, pixel, pixels;
} quant_tile;

/* Stages the input that a tile reads, with its padding. */
void quant_stage(const quant_layer *layer, const ferry_call *call,
                 const quant_gemm_kernels *kernels, const quant_tile *tile, int8_t *staged,
                 size_t line_bytes);

/* The ways to compute a layer. Each may decline, by adding no step. */
ferry_status quant_lower_gemm(cpu_lowering *lowering, const quant_layer *layer);
ferry_status quant_lower_winograd(cpu_lowering *lowering, const quant_layer *layer);
ferry_status quant_lower_dense(cpu_lowering *lowering);
ferry_status quant_lower_depthwise(cpu_lowering *lowering, const quant_layer *layer);
ferry_status quant_lower_onednn(cpu_lowering *lowering, const quant_layer *layer);

#endif
