/* Recipes for the fused operators. Each case is written in its parts, as a file has it, so the
 * reference runs those, and a failed case can be saved. */
#include "conform/recipes.h"

static int32_t part(maker *m, ferry_operator_type type, const int32_t *inputs, int32_t count,
                    const ferry_params *params) {
    m->op = type;
    return apply(m, inputs, count, params);
}

#define PART(type, ...) part(m, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), NULL)

static int32_t add_number(maker *m, float number) {
    return ferry_builder_constant(m->builder, "number", FERRY_FLOAT32, FERRY_SCALAR, &number);
}

static int32_t reshape(maker *m, int32_t x, ferry_shape shape) {
    return PART(RESHAPE, x, add_vector(m, shape.dims, shape.rank));
}

int32_t make_swish(maker *m, int32_t x) {
    int32_t gate = PART(LOGISTIC, x);
    quantize_fixed(m, gate, 0, 1);
    return one_in(m, 2) ? PART(MUL, x, gate) : PART(MUL, gate, x);
}

int32_t make_glu(maker *m, int32_t x) {
    int32_t linear = add_activation(m, shape_of(m, x));
    const ferry_params *gelu = FERRY_PARAMS(.approximate = one_in(m, 2));
    return PART(MUL, one_in(m, 2) ? make_swish(m, x) : part(m, FERRY_OP_GELU, &x, 1, gelu), linear);
}

/* Groups of planes `need_scale`, or they would be the rows of a layer norm. */
static int32_t normalize(maker *m, int32_t x, int32_t axes, ferry_shape parameters,
                         bool need_scale) {
    const ferry_params *keep = FERRY_PARAMS(.keep_dims = true);
    int32_t centered = PART(SUB, x, part(m, FERRY_OP_MEAN, FERRY_LIST(x, axes), keep));
    int32_t squares = PART(SQUARE, centered);
    int32_t variance = part(m, FERRY_OP_MEAN, FERRY_LIST(squares, axes), keep);
    int32_t y = PART(MUL, centered, PART(RSQRT, PART(ADD, variance, add_number(m, 0.05F))));
    if (need_scale || !one_in(m, 4))
        y = PART(MUL, y, add_floats(m, parameters, 0.5, 1.5));
    return one_in(m, 4) ? y : PART(ADD, y, add_floats(m, parameters, -1, 1));
}

int32_t make_layer_norm(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t channels = shape.dims[shape.rank - 1];
    return channels < 2 ? FERRY_NO_TENSOR
                        : normalize(m, x, add_scalar(m, -1), FERRY_SHAPE(channels), false);
}

int32_t make_group_norm(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    bool channels_last = !one_in(m, 3);
    int32_t channels = shape.dims[channels_last ? shape.rank - 1 : 1];
    int32_t places = (int32_t)ferry_shape_elements(&shape) / shape.dims[0] / channels;
    int32_t groups = pick(m, 2, channels < 8 ? 8 : channels);
    if (channels % groups != 0 || places < 2)
        return FERRY_NO_TENSOR;
    int32_t size = channels / groups;
    x = reshape(m, x,
                channels_last ? FERRY_SHAPE(shape.dims[0], places, groups, size)
                              : FERRY_SHAPE(shape.dims[0], groups, size, places));
    ferry_shape parameters =
        channels_last ? FERRY_SHAPE(groups, size) : FERRY_SHAPE(groups, size, 1);
    return normalize(m, x, add_vector(m, FERRY_LIST(channels_last ? 1 : 2, 3)), parameters,
                     !channels_last);
}

/* Keys or values for `heads`, of which groups may share one. */
static int32_t add_heads(maker *m, int32_t batch, int32_t heads, int32_t rows, int32_t columns) {
    int32_t group = pick(m, 1, heads);
    if (group == 1 || heads % group != 0)
        return add_activation(m, FERRY_SHAPE(batch, heads, rows, columns));
    int32_t shared = add_activation(m, FERRY_SHAPE(batch, heads / group, 1, rows * columns));
    return reshape(m, PART(TILE, shared, add_vector(m, FERRY_LIST(1, 1, group, 1))),
                   FERRY_SHAPE(batch, heads, rows, columns));
}

static int32_t mask_scores(maker *m, int32_t scores) {
    ferry_shape shape = shape_of(m, scores);
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = one_in(m, 3) ? 1 : shape.dims[axis];
    if (one_in(m, 2))
        return PART(ADD, scores, add_activation(m, shape));
    int32_t mask = add_input(m, FERRY_BOOL, shape, (value_range){0, 1});
    int32_t fill = add_number(m, one_in(m, 2) ? -1e9F : -1);
    return one_in(m, 2) ? PART(SELECT_V2, mask, scores, fill) : PART(SELECT_V2, mask, fill, scores);
}

int32_t make_attention(maker *m, int32_t q) {
    const int32_t *dims = tensor_of(m, q)->shape.dims;
    int32_t keys = pick_channels(m), width = pick_channels(m);
    bool by_keys = one_in(m, 2), by_width = one_in(m, 2);
    int32_t k = add_heads(m, dims[0], dims[1], by_keys ? keys : dims[3], by_keys ? dims[3] : keys);
    int32_t scores =
        part(m, FERRY_OP_BATCH_MATMUL, FERRY_LIST(q, k), FERRY_PARAMS(.adjoint_y = by_keys));
    scores = PART(MUL, scores, add_number(m, 0.25F));
    if (one_in(m, 4))
        scores = PART(MUL, PART(TANH, scores), add_number(m, 2));
    if (!one_in(m, 4))
        scores = mask_scores(m, scores);
    int32_t weights =
        part(m, FERRY_OP_SOFTMAX, &scores, 1, FERRY_PARAMS(.beta = (float)pick(m, 1, 3) / 2));
    int32_t v = add_heads(m, dims[0], dims[1], by_width ? width : keys, by_width ? keys : width);
    return part(m, FERRY_OP_BATCH_MATMUL, FERRY_LIST(weights, v),
                FERRY_PARAMS(.adjoint_y = by_width));
}
