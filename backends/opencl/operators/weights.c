#include "opencl/operators/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { QUAD = 4, VECTOR_BYTES = 16 };

stored_weights weights_of(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_tensor *tensor = tensors[op->inputs[1]];
    const ferry_quantization *grid = &tensor->quantization;
    const int32_t *dims = tensor->shape.dims, last = tensor->shape.rank - 1;
    int elements = (int)ferry_tensor_elements(tensor);
    stored_weights made = {op->inputs[1], tensor, tensor->type, .taps = 1};
    bool is_batch = op->type == FERRY_OP_BATCH_MATMUL;
    if (op->type == FERRY_OP_DEPTHWISE_CONV_2D) {
        made.unit_axis = last;
        made.taps = elements / dims[last];
        made.tap_stride = dims[last];
        made.depth = made.depth_stride = made.unit_stride = 1;
    } else if (is_batch && !op->params.adjoint_y) {
        made.unit_axis = last;
        made.depth = dims[last - 1];
        made.depth_stride = dims[last];
        made.unit_stride = 1;
    } else {
        made.unit_axis = is_batch ? last - 1 : 0;
        made.unit_stride = is_batch ? dims[last] : elements / dims[0];
        made.depth = op->type == FERRY_OP_EMBEDDING_LOOKUP ? made.unit_stride : dims[last];
        made.taps = made.unit_stride / made.depth;
        made.tap_stride = made.depth;
        made.depth_stride = 1;
    }
    made.units = dims[made.unit_axis];
    /* The first dynamic-range converter wrote signed bytes into uint8 tensors. */
    ferry_type result = tensors[op->outputs[0]]->type;
    if (made.type == FERRY_UINT8 && (result == FERRY_FLOAT32 || result == FERRY_FLOAT16) &&
        !op->params.weight_only && grid->count > 0 && grid->zero_points[0] == 0)
        made.type = FERRY_INT8;
    return made;
}

static int32_t integer_at(ferry_type type, const void *data, size_t index) {
    const uint8_t *bytes = data;
    switch (type) {
    case FERRY_INT4:
        return ((bytes[index / 2] >> (index % 2 * 4) & 15) ^ 8) - 8;
    case FERRY_INT8:
        return ((const int8_t *)data)[index];
    case FERRY_UINT8:
        return bytes[index];
    case FERRY_FLOAT16:
        return ((const uint16_t *)data)[index];
    default:
        return ((const int32_t *)data)[index];
    }
}

static int32_t stored_at(const stored_weights *self, int unit, int tap, int k) {
    return integer_at(self->type, self->tensor->data,
                      (size_t)unit * self->unit_stride + (size_t)tap * self->tap_stride +
                          (size_t)k * self->depth_stride);
}

static float scale_of(const stored_weights *self, int unit) {
    const ferry_quantization *grid = &self->tensor->quantization;
    return grid->scales[unit < grid->count ? unit : 0];
}

static int32_t zero_point_of(const stored_weights *self, int unit) {
    const ferry_quantization *grid = &self->tensor->quantization;
    return grid->zero_points[unit < grid->count ? unit : 0];
}

/* `fill` gets zeroed bytes. */
typedef struct packing {
    void (*fill)(const void *user, void *packed);
    const void *user;
    size_t bytes;
} packing;

static ferry_status fill_from_zeros(void *user, void *packed) {
    const packing *way = user;
    way->fill(way->user, memset(packed, 0, way->bytes));
    return FERRY_OK;
}

static region add_packed(draft *self, const char *tag, const int32_t sources[2], packing way) {
    region made = {FERRY_NO_TENSOR, .bytes = way.bytes};
    ferry_pack pack = {sizeof pack, tag, 2, sources, way.bytes, fill_from_zeros, &way};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &made.tensor);
    return made;
}

static region pack_weights(draft *self, const char *form, const stored_weights *weights, int groups,
                           packing way) {
    char tag[64];
    snprintf(tag, sizeof tag, "%s %d %d %d", form, weights->type, weights->unit_axis, groups);
    return add_packed(self, tag, (int32_t[]){weights->id, FERRY_NO_TENSOR}, way);
}

/* ---- Integer layers ---- */

static int32_t to_signed(const stored_weights *self, int32_t stored) {
    return self->type == FERRY_UINT8 ? stored - 128 : stored;
}

bool has_weight_zero_points(const stored_weights *weights) {
    bool found = false;
    for (int unit = 0; unit < weights->tensor->quantization.count; unit++)
        found |= to_signed(weights, zero_point_of(weights, unit)) != 0;
    return found;
}

static size_t quads_per_group(const integer_layer *work) {
    return divide_up(work->weights.units / work->groups, QUAD);
}

static void fill_integer_weights(const void *user, void *packed) {
    const integer_layer *work = user;
    const stored_weights *weights = &work->weights;
    size_t lanes = quads_per_group(work) * QUAD, words = divide_up(weights->depth, QUAD);
    int channels = weights->units / work->groups;
    uint8_t *bytes = packed;
    for (int unit = 0; unit < weights->units; unit++)
        for (int tap = 0; tap < weights->taps; tap++)
            for (int k = 0; k < weights->depth; k++) {
                size_t word = ((size_t)(unit / channels) * weights->taps + tap) * words + k / QUAD;
                size_t at = (word * lanes + unit % channels) * QUAD + k % QUAD;
                uint8_t value = (uint8_t)to_signed(weights, stored_at(weights, unit, tap, k));
                if (weights->type == FERRY_INT4)
                    bytes[at / 2] |= (value & 15) << (at % 2 * 4);
                else
                    bytes[at] = value;
            }
}

region pack_integer_weights(draft *self, const integer_layer *work) {
    const stored_weights *weights = &work->weights;
    size_t vectors =
        quads_per_group(work) * work->groups * weights->taps * divide_up(weights->depth, QUAD);
    return pack_weights(
        self, "integer", weights, work->groups,
        (packing){fill_integer_weights, work, vectors * 2 * ferry_type_bits(weights->type)});
}

static void fill_depthwise_weights(const void *user, void *packed) {
    const integer_layer *work = user;
    const stored_weights *weights = &work->weights;
    for (int tap = 0; tap < weights->taps; tap++)
        for (int unit = 0; unit < weights->units; unit++)
            ((int16_t *)packed)[tap * quads_per_group(work) * QUAD + unit] =
                (int16_t)(stored_at(weights, unit, tap, 0) - zero_point_of(weights, unit));
}

region pack_depthwise_weights(draft *self, const integer_layer *work) {
    size_t bytes = work->weights.taps * quads_per_group(work) * sizeof(int16_t[QUAD]);
    return pack_weights(self, "depthwise", &work->weights, 1,
                        (packing){fill_depthwise_weights, work, bytes});
}

typedef struct terms_source {
    const integer_layer *work;
    const ferry_tensor *bias; /* or NULL */
} terms_source;

typedef int32_t channel_terms[TERM_VECTORS][QUAD];

/* A factor of 2^29 or more saturates whatever it is. */
void split_factor(double factor, int32_t *fraction, int32_t *exponent) {
    int power = 0;
    int64_t bits = llround(frexp(fmin(fmax(factor, 0), 0x1p29), &power) * 0x1p31);
    if (bits > INT32_MAX) {
        bits /= 2;
        power++;
    }
    *fraction = power < -31 ? 0 : (int32_t)bits;
    *exponent = power < -31 ? 0 : power;
}

static void set_floats(channel_terms terms, int lane, float bias, float scale) {
    memcpy(&terms[TERM_BIAS][lane], &bias, sizeof bias);
    memcpy(&terms[TERM_FRACTION][lane], &scale, sizeof scale);
}

static void set_scaling(const terms_source *source, int unit, channel_terms terms, int lane) {
    const integer_layer *work = source->work;
    const ferry_tensor *bias = source->bias;
    float scale = scale_of(&work->weights, unit);
    if (work->y.type == STORED_FLOAT) {
        set_floats(terms, lane, bias ? ((const float *)bias->data)[unit] : 0, scale);
        return;
    }
    int32_t *fraction = &terms[TERM_FRACTION][lane], *exponent = &terms[TERM_EXPONENT][lane];
    bool has_small_bias = bias && bias->type == FERRY_INT32;
    split_factor((double)work->x.scale * scale / work->y.scale, fraction, exponent);
    terms[TERM_BIAS][lane] = has_small_bias ? ((const int32_t *)bias->data)[unit] : 0;
    if (work->y.type != STORED_INT16)
        return;
    /* Where its sums have 64 bits, LiteRT keeps 15 of the fraction. */
    double kept = has_small_bias ? *fraction : fmin(round(*fraction / 0x1p16), INT16_MAX) * 0x1p16;
    int64_t added =
        bias && !has_small_bias ? ((const int64_t *)bias->data)[unit] : terms[TERM_BIAS][lane];
    set_floats(terms, lane, (float)added, (float)ldexp(kept, *exponent - 31));
}

static void fill_terms(const void *user, void *packed) {
    const terms_source *source = user;
    const integer_layer *work = source->work;
    const stored_weights *weights = &work->weights;
    int channels = weights->units / work->groups;
    for (int unit = 0; unit < weights->units; unit++) {
        size_t quad = unit / channels * quads_per_group(work) + unit % channels / QUAD;
        int32_t(*terms)[QUAD] = ((channel_terms *)packed)[quad];
        int lane = unit % channels % QUAD;
        set_scaling(source, unit, terms, lane);
        terms[TERM_ZERO_POINT][lane] = to_signed(weights, zero_point_of(weights, unit));
        for (int tap = 0; work->is_packed && tap < weights->taps; tap++)
            for (int k = 0; k < weights->depth; k++)
                terms[TERM_WEIGHT_SUM][lane] +=
                    to_signed(weights, stored_at(weights, unit, tap, k));
    }
}

region pack_terms(draft *self, const integer_layer *work) {
    const ferry_host *host = self->partition->host;
    const stored_weights *weights = &work->weights;
    const ferry_quantization *grid = &weights->tensor->quantization;
    /* Weights that are no constant are no source, so the tag has their scales. */
    uint64_t scales = host->hash(0, grid->scales, grid->count * sizeof *grid->scales);
    scales = host->hash(scales, grid->zero_points, grid->count * sizeof *grid->zero_points);
    char tag[160];
    snprintf(tag, sizeof tag, "terms %d %d %d %d %d %a %a %" PRIx64, work->y.type, weights->type,
             weights->unit_axis, weights->units, work->groups, work->x.scale, work->y.scale,
             scales);
    terms_source source = {work, work->bias < 0 ? NULL : self->partition->tensors[work->bias]};
    size_t bytes = quads_per_group(work) * work->groups * sizeof(channel_terms);
    return add_packed(self, tag,
                      (int32_t[]){work->is_packed ? weights->id : FERRY_NO_TENSOR, work->bias},
                      (packing){fill_terms, &source, bytes});
}

/* ---- Narrow weights for floats ---- */

static bool has_usable_blocks(const stored_weights *weights) {
    const ferry_blocks *blocks = weights->tensor->blocks;
    int32_t last = blocks->shape.rank - 1, length = blocks->shape.dims[last];
    ferry_type zeros = blocks->zero_points ? blocks->zero_point_type : FERRY_INT32;
    return weights->depth_stride == 1 && (int)ferry_shape_elements(&blocks->shape) == length &&
           length % NARROW_STEP == 0 &&
           (blocks->scale_type == FERRY_FLOAT16 || blocks->scale_type == FERRY_FLOAT32) &&
           (zeros == FERRY_INT32 || zeros == FERRY_INT8 || zeros == FERRY_UINT8 ||
            zeros == FERRY_INT4);
}

const char *narrow_weights_objection(const stored_weights *weights) {
    const ferry_tensor *tensor = weights->tensor;
    const ferry_quantization *grid = &tensor->quantization;
    ferry_type type = weights->type;
    if (!tensor->data || (size_t)weights->units * weights->depth != ferry_tensor_elements(tensor))
        return "takes narrow weights only as one constant matrix";
    if (type == FERRY_FLOAT16 && !tensor->blocks)
        return NULL;
    if (type != FERRY_INT8 && type != FERRY_UINT8 && type != FERRY_INT4)
        return "has no kernel for weights of that type";
    if (tensor->blocks)
        return has_usable_blocks(weights) ? NULL : "takes blocks only along a row, in eights";
    return grid->count == 1 || (grid->count == weights->units && grid->axis == weights->unit_axis)
               ? NULL
               : "takes one scale, or one for each unit";
}

typedef struct narrow_source {
    const stored_weights *weights;
    narrow_matrix matrix;
    int steps, blocks; /* in a row */
    int bits;
    int32_t offset; /* that makes every weight unsigned */
} narrow_source;

/* The kernels' words are little-endian, like the file's. */
static void fill_step(const narrow_source *source, int unit, int index, uint32_t *words) {
    const stored_weights *weights = source->weights;
    enum { WORD_STRIDE = NARROW_PANEL * QUAD };
    int bits = source->bits, first = index * NARROW_STEP;
    if (weights->depth_stride == 1 && weights->depth % NARROW_STEP == 0) {
        const char *from = weights->tensor->data;
        from += ((size_t)unit * source->steps + index) * bits;
        uint32_t signs = source->offset == 8 ? 0x88888888U : source->offset * 0x01010101U;
        for (size_t i = 0; i < (size_t)bits / 4; i++) {
            memcpy(&words[i * WORD_STRIDE], from + i * sizeof *words, sizeof *words);
            words[i * WORD_STRIDE] ^= signs;
        }
        return;
    }
    for (int k = 0; k < NARROW_STEP && first + k < weights->depth; k++)
        words[(size_t)k * bits / 32 * WORD_STRIDE] |=
            (uint32_t)(stored_at(weights, unit, 0, first + k) + source->offset) << (k * bits % 32);
}

static void fill_scales(const narrow_source *source, int unit, int block, char *packed) {
    const stored_weights *weights = source->weights;
    const ferry_blocks *blocks = weights->tensor->blocks;
    const narrow_matrix *matrix = &source->matrix;
    size_t from = (size_t)unit * source->blocks + block,
           to = (size_t)block * matrix->quads * QUAD + unit;
    void *scales = packed + (size_t)matrix->scales * VECTOR_BYTES;
    void *zero_points = packed + (size_t)matrix->zero_points * VECTOR_BYTES;
    if (matrix->has_half_scales)
        ((uint16_t *)scales)[to] = ((const uint16_t *)blocks->scales)[from];
    else
        ((float *)scales)[to] =
            blocks ? ((const float *)blocks->scales)[from] : scale_of(weights, unit);
    if (matrix->zero_points)
        ((float *)zero_points)[to] =
            (float)source->offset +
            (float)(blocks ? integer_at(blocks->zero_point_type, blocks->zero_points, from)
                           : zero_point_of(weights, unit));
}

static void fill_narrow_weights(const void *user, void *packed) {
    const narrow_source *source = user;
    enum { PANEL_UNITS = NARROW_PANEL * QUAD };
    size_t step_words = (size_t)PANEL_UNITS * source->bits / 4;
    for (int unit = 0; unit < source->weights->units; unit++) {
        uint32_t *words = packed;
        words += (size_t)(unit / PANEL_UNITS) * source->steps * step_words + unit % PANEL_UNITS;
        for (int i = 0; i < source->steps; i++)
            fill_step(source, unit, i, words + i * step_words);
        for (int block = 0; block < source->blocks; block++)
            fill_scales(source, unit, block, packed);
    }
}

static bool zero_points_differ(const stored_weights *weights) {
    const ferry_tensor *tensor = weights->tensor;
    bool differ = tensor->blocks && tensor->blocks->zero_points;
    for (int unit = 1; unit < tensor->quantization.count; unit++)
        differ |= zero_point_of(weights, unit) != zero_point_of(weights, 0);
    return differ;
}

region pack_narrow_weights(draft *self, const stored_weights *weights, narrow_matrix *matrix) {
    const ferry_blocks *blocks = weights->tensor->blocks;
    narrow_source source = {
        weights,
        .steps = (int)divide_up(weights->depth, NARROW_STEP),
        .bits = (int)ferry_type_bits(weights->type),
        .offset = weights->type == FERRY_INT4   ? 8
                  : weights->type == FERRY_INT8 ? 128
                                                : 0,
    };
    int block_steps =
        blocks ? blocks->shape.dims[blocks->shape.rank - 1] / NARROW_STEP : source.steps;
    source.blocks = weights->type == FERRY_FLOAT16 ? 0 : source.steps / block_steps;
    int quads = (int)divide_up(weights->units, (size_t)NARROW_PANEL * QUAD) * NARROW_PANEL;
    bool has_zero_point = source.blocks && !blocks;
    *matrix = (narrow_matrix){
        .units = weights->units,
        .quads = quads,
        .block_steps = make_divisor(block_steps),
        .scales = quads * source.steps * (source.bits / 4),
        .has_half_scales = blocks && blocks->scale_type == FERRY_FLOAT16,
        .zero_point =
            (float)source.offset + (float)(has_zero_point ? zero_point_of(weights, 0) : 0),
    };
    int vectors = matrix->scales + quads * source.blocks / (matrix->has_half_scales ? 2 : 1);
    if (zero_points_differ(weights)) {
        matrix->zero_points = vectors;
        vectors += quads * source.blocks;
    }
    source.matrix = *matrix;
    return pack_weights(self, "narrow", weights, 1,
                        (packing){fill_narrow_weights, &source, (size_t)vectors * VECTOR_BYTES});
}
