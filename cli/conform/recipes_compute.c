/* Recipes for elementwise operators, reductions and normalisations. */
#include "conform/recipes.h"

int32_t make_unary(maker *m, int32_t x) {
    ferry_params params = {.size = sizeof params};
    if (m->op == FERRY_OP_LEAKY_RELU)
        params.alpha = (float)pick(m, 1, 12) / 10;
    if (m->op == FERRY_OP_SOFTMAX)
        params.beta = (float)pick(m, 1, 4) / 2;
    if (m->op == FERRY_OP_SHAPE)
        params.out_type = one_in(m, 2) ? FERRY_INT32 : FERRY_INT64;
    params.approximate = m->op == FERRY_OP_GELU && one_in(m, 2);
    int32_t y = apply(m, FERRY_LIST(x), &params);
    if (m->op == FERRY_OP_LOGISTIC || m->op == FERRY_OP_SOFTMAX)
        quantize_fixed(m, y, 0, 1);
    if (m->op == FERRY_OP_TANH || m->op == FERRY_OP_L2_NORMALIZATION)
        quantize_fixed(m, y, -1, 1);
    if (m->op == FERRY_OP_LOG_SOFTMAX)
        quantize_fixed(m, y, -16, 0);
    return y;
}

int32_t make_cast(maker *m, int32_t x) {
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_INT32,   FERRY_INT64,   FERRY_INT16,
                                       FERRY_BOOL,    FERRY_FLOAT16, FERRY_BFLOAT16};
    return apply(m, FERRY_LIST(x), FERRY_PARAMS(.out_type = types[pick(m, 0, 6)]));
}

int32_t make_quantize(maker *m, int32_t x) {
    static const ferry_type types[] = {FERRY_INT8, FERRY_UINT8, FERRY_INT16};
    return apply_declared(m, x, types[pick(m, 0, 2)]);
}

int32_t make_dequantize(maker *m, int32_t x) {
    return apply(m, FERRY_LIST(x), NULL);
}

int32_t make_binary(maker *m, int32_t x) {
    bool same_scale = m->op == FERRY_OP_MAXIMUM || m->op == FERRY_OP_MINIMUM || (m->traits & JUMPS);
    bool fuses = m->op == FERRY_OP_ADD || m->op == FERRY_OP_SUB || m->op == FERRY_OP_MUL ||
                 m->op == FERRY_OP_DIV;
    ferry_shape shape = pick_broadcast(m, shape_of(m, x));
    if (m->op == FERRY_OP_PRELU && m->type == FERRY_INT16)
        return apply(m, FERRY_LIST(x, add_weights(m, shape, -1, 1)), NULL);
    int32_t other = same_scale ? add_alike(m, shape, x) : add_operand(m, shape);
    ferry_params *params = FERRY_PARAMS(.activation = fuses ? pick_activation(m) : 0);
    if (one_in(m, 8) && !(m->traits & JUMPS))
        return apply(m, FERRY_LIST(x, x), params);
    bool swapped = one_in(m, 3) && m->op != FERRY_OP_PRELU;
    return apply(m, FERRY_LIST(swapped ? other : x, swapped ? x : other), params);
}

int32_t make_add_n(maker *m, int32_t x) {
    int32_t terms[4] = {x};
    int32_t count = pick(m, 2, 4);
    for (int32_t i = 1; i < count; i++)
        terms[i] = add_operand(m, shape_of(m, x));
    return apply(m, terms, count, NULL);
}

int32_t make_select(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    ferry_shape asked = one_in(m, 2) ? shape : FERRY_SHAPE(shape.dims[0]);
    if (m->op == FERRY_OP_SELECT_V2) {
        asked = shape;
        *(one_in(m, 2) ? &asked : &shape) = pick_broadcast(m, shape);
    }
    int32_t condition = add_input(m, FERRY_BOOL, asked, (value_range){0, 1});
    return apply(m, FERRY_LIST(condition, x, add_alike(m, shape, x)), NULL);
}

int32_t make_reduction(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t axes[FERRY_MAX_RANK];
    int32_t count = 0;
    int64_t terms = 1;
    bool spatial = shape.rank == 4 && one_in(m, 3);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (spatial ? axis == 0 || axis == 3 : one_in(m, 2))
            continue;
        axes[count++] = either_way(m, axis, shape.rank);
        terms *= shape.dims[axis];
    }
    if (count == 0 || (m->op == FERRY_OP_REDUCE_PROD && terms > 8))
        return FERRY_NO_TENSOR;
    bool keep = m->op != FERRY_OP_REVERSE_V2 && one_in(m, 2);
    int32_t y =
        apply(m, FERRY_LIST(x, add_vector(m, axes, count)), FERRY_PARAMS(.keep_dims = keep));
    if (m->op == FERRY_OP_SUM)
        quantize_randomly(m, y, 4 + (double)terms / 2);
    return y;
}

int32_t make_along_axis(maker *m, int32_t x) {
    int32_t rank = shape_of(m, x).rank + (m->op == FERRY_OP_EXPAND_DIMS);
    int32_t axis = add_scalar(m, pick(m, -rank, rank - 1));
    ferry_params params = {.size = sizeof params};
    if (m->op == FERRY_OP_CUMSUM) {
        params.exclusive = one_in(m, 2);
        params.reverse = one_in(m, 2);
    } else if (m->op != FERRY_OP_EXPAND_DIMS) {
        params.out_type = one_in(m, 2) ? FERRY_INT32 : FERRY_INT64;
    }
    return apply(m, FERRY_LIST(x, axis), &params);
}

int32_t make_top_k(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    return apply(m, FERRY_LIST(x, add_scalar(m, pick(m, 1, shape.dims[shape.rank - 1]))), NULL);
}

int32_t make_norm(maker *m, int32_t x) {
    if (m->op == FERRY_OP_LOCAL_RESPONSE_NORMALIZATION) {
        int32_t radius = pick(m, 0, 5);
        float beta = (float)pick(m, 2, 4) / 4;
        return apply(m, FERRY_LIST(x),
                     FERRY_PARAMS(.radius = radius, .bias = 1.5F, .alpha = 0.2F, .beta = beta));
    }
    ferry_shape shape = shape_of(m, x);
    bool instance = m->op == FERRY_OP_INSTANCE_NORM;
    ferry_shape channels =
        FERRY_SHAPE(shape.dims[instance && shape.rank == 3 ? 1 : shape.rank - 1]);
    int32_t inputs[] = {x, add_floats(m, channels, 0.5, 1.5), FERRY_NO_TENSOR};
    if (instance)
        inputs[2] = add_floats(m, channels, -1, 1);
    return apply(m, inputs, 2 + instance,
                 FERRY_PARAMS(.epsilon = 0.05F, .activation = instance ? pick_activation(m) : 0));
}

int32_t make_rope(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    if (shape.dims[shape.rank - 1] % 2)
        return FERRY_NO_TENSOR;
    for (int32_t axis = 0; axis < shape.rank - 2; axis++)
        shape.dims[axis] = 1;
    int32_t tables[2]; /* constants would be trained, which a model's tables are not */
    for (size_t i = 0; i < 2; i++)
        tables[i] = m->flavour == FLAVOUR_BACKWARD
                        ? add_input(m, FERRY_FLOAT32, shape, (value_range){-1, 1})
                        : add_floats(m, shape, -1, 1);
    return apply(m, FERRY_LIST(x, tables[0], tables[1]), FERRY_PARAMS(.mode = pick(m, 0, 1)));
}

int32_t make_same_shapes(maker *m, int32_t x) {
    return apply(m, FERRY_LIST(x, add_operand(m, shape_of(m, x))), NULL);
}

/* To integers of another width, since not every float is a number. */
int32_t make_bitcast(maker *m, int32_t x) {
    if (m->type == FERRY_INT32 && one_in(m, 2)) {
        int32_t pairs =
            add_input(m, FERRY_INT32, FERRY_SHAPE(pick(m, 1, 9), 2), (value_range){-99, 99});
        return apply(m, FERRY_LIST(pairs), FERRY_PARAMS(.out_type = FERRY_INT64));
    }
    return apply(m, FERRY_LIST(x),
                 FERRY_PARAMS(.out_type = one_in(m, 2) ? FERRY_INT32 : FERRY_UINT8));
}

int32_t make_bucketize(maker *m, int32_t x) {
    float boundaries[8] = {-2};
    int32_t count = pick(m, 1, 8);
    for (int32_t i = 1; i < count; i++)
        boundaries[i] = boundaries[i - 1] + (float)pick(m, 0, 4) / 4;
    return apply_whole(m,
                       (ferry_operator){.input_count = 1,
                                        .inputs = &x,
                                        .custom_options = (const uint8_t *)boundaries,
                                        .custom_option_bytes = (size_t)count * sizeof(float)},
                       FERRY_INT32);
}

int32_t make_fake_quant(maker *m, int32_t x) {
    float low = (float)pick(m, -20, 2) / 10;
    float high = (float)pick(m, 3, 20) / 10;
    return apply(m, FERRY_LIST(x),
                 FERRY_PARAMS(.alpha = low, .beta = high, .count = pick(m, 2, 16)));
}

int32_t make_rfft(maker *m, int32_t x) {
    int32_t lengths[2] = {1, 1 << pick(m, 1, 8)};
    if (one_in(m, 3))
        lengths[0] <<= pick(m, 1, 4);
    return apply(m, FERRY_LIST(x, add_vector(m, lengths, 2)), NULL);
}

/* Nothing complex trains, so a backward case gets its values from a transform, and checks both. */
int32_t make_complex_part(maker *m, int32_t x) {
    if (m->flavour == FLAVOUR_BACKWARD) {
        if (shape_of(m, x).rank < 2)
            return FERRY_NO_TENSOR;
        int32_t height = 1 << pick(m, 0, 2);
        int32_t lengths = add_vector(m, (int32_t[]){height, 1 << pick(m, 1, 4)}, 2);
        m->operator_count++;
        x = ferry_builder_apply(m->builder, FERRY_OP_RFFT2D, FERRY_LIST(x, lengths), NULL);
        return apply(m, FERRY_LIST(x), NULL);
    }
    int32_t values = add_input(m, FERRY_COMPLEX64, shape_of(m, x), (value_range){-2, 2});
    return apply(m, FERRY_LIST(values), NULL);
}
