#include "support/decoders.h"

typedef struct making {
    ferry_builder *builder;
    test_random random;
    decoder_form form;
    int32_t position, mask, sines, cosines;
} making;

static int32_t add_scalar(making *m, float number) {
    return ferry_builder_constant(m->builder, "", FERRY_FLOAT32, FERRY_SCALAR, &number);
}

static int32_t add_integer(making *m, int32_t number) {
    return ferry_builder_integers(m->builder, &number, 1);
}

static int32_t add_scaled(making *m, int32_t id, float factor) {
    return add_binary(m->builder, FERRY_OP_MUL, id, add_scalar(m, factor));
}

static int32_t add_with_list(making *m, ferry_operator_type type, int32_t id, ferry_shape list) {
    return add_binary(m->builder, type, id,
                      ferry_builder_integers(m->builder, list.dims, list.rank));
}

static int32_t add_linear(making *m, int32_t id, int32_t units) {
    const ferry_shape *shape = &ferry_builder_get(m->builder, id)->shape;
    int32_t filter = random_constant(m->builder, &m->random, "filter",
                                     FERRY_SHAPE(units, shape->dims[shape->rank - 1]), 0.5F);
    return ferry_builder_apply(m->builder, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(id, filter),
                               FERRY_PARAMS(.keep_dims = true));
}

static int32_t add_norm(making *m, int32_t id) {
    ferry_builder *b = m->builder;
    int32_t squares = add_binary(b, FERRY_OP_MUL, id, id);
    int32_t mean = ferry_builder_apply(b, FERRY_OP_MEAN, FERRY_LIST(squares, add_integer(m, 2)),
                                       FERRY_PARAMS(.keep_dims = true));
    int32_t scale =
        add_unary(b, FERRY_OP_RSQRT, add_binary(b, FERRY_OP_ADD, mean, add_scalar(m, 1e-6F)));
    return add_binary(b, FERRY_OP_MUL, id, scale);
}

static int32_t add_join(making *m, const int32_t *ids, int32_t count, int32_t axis) {
    return ferry_builder_apply(m->builder, FERRY_OP_CONCATENATION, ids, count,
                               FERRY_PARAMS(.axis = axis));
}

static int32_t add_rotated_heads(making *m, int32_t x, int32_t heads) {
    ferry_builder *b = m->builder;
    int32_t width = m->form.width;
    x = add_reshape(b, add_linear(m, x, heads * width), FERRY_SHAPE(1, heads, 1, width));
    int32_t first = ferry_builder_apply(b, FERRY_OP_SPLIT, FERRY_LIST(add_integer(m, 3), x),
                                        FERRY_PARAMS(.count = 2));
    int32_t turned = add_join(m, FERRY_LIST(add_scaled(m, first + 1, -1), first), 3);
    return add_binary(b, FERRY_OP_ADD, add_binary(b, FERRY_OP_MUL, x, m->cosines),
                      add_binary(b, FERRY_OP_MUL, turned, m->sines));
}

/* Gives [1, heads, ., .], with the positions along `axis` unless they come first. */
static int32_t add_cache(making *m, const char *name, int32_t rows, int32_t axis) {
    ferry_builder *b = m->builder;
    const decoder_form *f = &m->form;
    axis = f->positions_first ? 1 : axis;
    ferry_shape shape = {4, {1, f->key_heads, f->width, f->width}};
    shape.dims[2] = f->positions_first ? f->key_heads : f->width;
    shape.dims[axis] = 1;
    rows = add_reshape(b, rows, shape);
    shape.dims[axis] = f->length;
    int32_t zero = add_integer(m, 0), place[] = {zero, zero, zero, zero};
    place[axis] = f->flaw == DECODER_RING
                      ? add_binary(b, FERRY_OP_FLOOR_MOD, m->position, add_integer(m, 3))
                      : m->position;
    for (int32_t i = 0; f->selects && i < 2; i++) /* through float32 */
        place[axis] =
            ferry_builder_apply(b, FERRY_OP_CAST, &place[axis], 1,
                                FERRY_PARAMS(.out_type = i ? FERRY_INT32 : FERRY_FLOAT32));
    int32_t old = ferry_builder_input(b, name, FERRY_FLOAT32, shape);
    int32_t cache = ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE,
                                        FERRY_LIST(old, rows, add_join(m, place, 4, 0)), NULL);
    ferry_builder_rename(b, cache, name);
    ferry_builder_output(b, cache);
    if (!f->positions_first)
        return f->flaw == DECODER_READS_OLD ? old : cache;
    cache = add_with_list(m, FERRY_OP_TRANSPOSE, cache, FERRY_SHAPE(0, 2, 1, 3));
    cache = add_reshape(b, cache, FERRY_SHAPE(f->key_heads, 1, f->length, f->width));
    cache = add_with_list(m, FERRY_OP_TILE, cache, FERRY_SHAPE(1, f->group, 1, 1));
    cache = add_scaled(m, cache, 0.75F);
    return add_reshape(b, cache, FERRY_SHAPE(1, f->key_heads * f->group, f->length, f->width));
}

static int32_t add_mask(making *m, int32_t window) {
    ferry_builder *b = m->builder;
    if (m->form.flaw == DECODER_BIASED_MASK)
        return add_binary(b, FERRY_OP_ADD, m->mask, add_scalar(m, 1));
    if (!window)
        return m->mask;
    int32_t *keys = test_allocate((size_t)m->form.length * sizeof *keys);
    for (int32_t i = 0; i < m->form.length; i++)
        keys[i] = i + window;
    int32_t is_near = add_binary(b, FERRY_OP_GREATER,
                                 ferry_builder_integers(b, keys, m->form.length), m->position);
    int32_t bias = ferry_builder_apply(
        b, FERRY_OP_SELECT_V2, FERRY_LIST(is_near, add_scalar(m, 0), add_scalar(m, -1e4F)), NULL);
    return add_binary(b, FERRY_OP_ADD, bias, m->mask);
}

static int32_t add_cache_product(making *m, int32_t left, int32_t cache, bool adjoint) {
    ferry_shape shape = ferry_builder_get(m->builder, cache)->shape;
    if (!adjoint || shape.dims[1] > 1)
        return ferry_builder_apply(m->builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(left, cache),
                                   FERRY_PARAMS(.adjoint_y = adjoint));
    int32_t filter = add_reshape(m->builder, cache, FERRY_SHAPE(shape.dims[2], shape.dims[3]));
    return ferry_builder_apply(m->builder, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(left, filter),
                               FERRY_PARAMS(.keep_dims = true));
}

static int32_t add_attention(making *m, int32_t x, int32_t layer) {
    ferry_builder *b = m->builder;
    const decoder_form *f = &m->form;
    int32_t heads = f->key_heads * f->group, rows = f->positions_first ? 1 : f->group;
    int32_t q = add_reshape(b, add_rotated_heads(m, x, heads),
                            FERRY_SHAPE(1, heads / rows, rows, f->width));
    int32_t k = add_cache(m, layer ? "k1" : "k0", add_rotated_heads(m, x, f->key_heads), 2);
    int32_t v = add_cache(m, layer ? "v1" : "v0", add_linear(m, x, f->key_heads * f->width), 3);
    int32_t scores = add_scaled(m, add_cache_product(m, q, k, true), 0.5F);
    if (f->caps)
        scores = add_scaled(m, add_unary(b, FERRY_OP_TANH, scores), 2);
    int32_t mask =
        !layer && f->takes_local_mask
            ? ferry_builder_input(b, "local_mask", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, f->length))
            : add_mask(m, layer ? 0 : f->window);
    if (f->selects)
        mask = add_binary(b, FERRY_OP_EQUAL, mask, add_scalar(m, 0));
    mask = add_with_list(m, FERRY_OP_TILE, mask, FERRY_SHAPE(1, 1, rows, 1));
    scores = f->selects ? ferry_builder_apply(b, FERRY_OP_SELECT_V2,
                                              FERRY_LIST(mask, scores, add_scalar(m, -1e4F)), NULL)
                        : add_binary(b, FERRY_OP_ADD, scores, mask);
    int32_t blend =
        add_cache_product(m, add_unary(b, FERRY_OP_SOFTMAX, scores), v, !f->positions_first);
    if (f->flaw == DECODER_POOLS_CACHE)
        blend = add_binary(b, FERRY_OP_ADD, blend,
                           add_with_list(m, FERRY_OP_MEAN, v, FERRY_SHAPE(0, 1, 3)));
    return add_linear(m, add_reshape(b, blend, FERRY_SHAPE(1, heads * f->width)), f->hidden);
}

ferry_model *random_decoder(decoder_form form, uint64_t seed) {
    ferry_builder *b = ferry_builder_create(NULL);
    making m = {b, {seed}, form};
    int32_t tokens = ferry_builder_input(b, "tokens", FERRY_INT32, FERRY_SHAPE(1, 1));
    m.position = ferry_builder_input(b, "input_pos", FERRY_INT32, FERRY_SHAPE(1));
    m.mask = ferry_builder_input(b, "mask", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, form.length));
    int32_t angles =
        add_binary(b, FERRY_OP_MUL,
                   ferry_builder_apply(b, FERRY_OP_CAST, &m.position, 1,
                                       FERRY_PARAMS(.out_type = FERRY_FLOAT32)),
                   random_constant(b, &m.random, "rates", FERRY_SHAPE(1, 1, form.width / 2), 1));
    angles = add_join(&m, FERRY_LIST(angles, angles), 2);
    m.sines = add_unary(b, FERRY_OP_SIN, angles);
    m.cosines = add_unary(b, FERRY_OP_COS, angles);
    int32_t table =
        random_constant(b, &m.random, "table", FERRY_SHAPE(form.vocabulary, form.hidden), 1);
    int32_t x =
        add_binary(b, FERRY_OP_EMBEDDING_LOOKUP, add_reshape(b, tokens, FERRY_SHAPE(1)), table);
    x = add_reshape(b, x, FERRY_SHAPE(1, 1, form.hidden));
    for (int32_t layer = 0; layer < 2; layer++) {
        x = add_binary(b, FERRY_OP_ADD, x, add_attention(&m, add_norm(&m, x), layer));
        int32_t inner = add_unary(b, FERRY_OP_TANH, add_linear(&m, add_norm(&m, x), form.hidden));
        x = add_binary(b, FERRY_OP_ADD, x, add_linear(&m, inner, form.hidden));
    }
    int32_t logits =
        ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(add_norm(&m, x), table),
                            FERRY_PARAMS(.keep_dims = true));
    ferry_builder_rename(b, logits, "logits");
    ferry_builder_output(b, logits);
    ferry_builder_signature(b, "decode");
    return finish_model(b, form.flaw == DECODER_MORE_STATE ? x : FERRY_NO_TENSOR);
}
