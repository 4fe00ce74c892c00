#include "harness.h"

#include <float.h>
#include <math.h>

static int32_t add_matrices(graph *g, int32_t heads, int32_t rows, int32_t columns, bool adjoint) {
    return add_input(g, FERRY_SHAPE(2, heads, adjoint ? columns : rows, adjoint ? rows : columns));
}

TEST_LOOP(attention_is_one_step, 40) {
    graph g = begin_graph(iteration);
    int32_t queries = between(&g, 1, iteration < 16 ? 3 : 70), keys = between(&g, 1, 70),
            depth = between(&g, 1, 40);
    int32_t shared_heads = iteration % 3 ? 3 : 1;
    bool adjoints[] = {false, between(&g, 0, 1), between(&g, 0, 1)};
    int32_t q = add_matrices(&g, 3, queries, depth, adjoints[0]);
    int32_t k = add_matrices(&g, shared_heads, depth, keys, adjoints[1]);
    int32_t scores = APPLY_WITH(
        &g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_x = adjoints[0], .adjoint_y = adjoints[1]), q, k);
    const ferry_shape masks[] = {FERRY_SHAPE(2, 1, 1, keys), FERRY_SHAPE(queries, keys),
                                 FERRY_SHAPE(3, queries, 1), FERRY_SHAPE(keys)};
    if (iteration % 2)
        scores = APPLY(&g, DIV, scores, add_scalar(&g, 0.4F));
    if ((size_t)iteration % 5 < COUNT(masks))
        scores = APPLY(&g, ADD, add_input(&g, masks[iteration % 5]), scores);
    if (iteration % 4 > 1)
        scores = APPLY(&g, MUL, add_scalar(&g, 3), scores);
    int32_t weights = APPLY(&g, SOFTMAX, add_reshape(&g, scores, FERRY_SHAPE(6, queries, keys)));
    weights = add_reshape(&g, weights, FERRY_SHAPE(2, 3, queries, keys));
    /* The values are made after the scores, as converters often order them. */
    int32_t v =
        APPLY(&g, TANH, add_matrices(&g, shared_heads, keys, between(&g, 1, 40), adjoints[2]));
    bool has_mask_of_keys = iteration % 5 != 2 && iteration % 5 != 4;
    check_graph(&g,
                APPLY_WITH(&g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = adjoints[2]), weights, v),
                !has_mask_of_keys || keys < 64 ? "elementwise attention"
                : queries > 8                  ? "survey_mask elementwise attention"
                                               : "elementwise survey_mask attention");
}

enum { MOST_TOKENS = 30, MOST_KEYS = 260 };

typedef struct decoder {
    int32_t shared_heads, group, tokens, keys, depth;
    int32_t past, window; /* the first token's position, and how far back each sees */
    float hidden, beyond_window;
    bool selects, is_capped, hides_a_row;
} decoder;

static int32_t add_window_mask(graph *g, const decoder *d) {
    static float numbers[MOST_TOKENS * MOST_KEYS];
    static uint8_t truths[MOST_TOKENS * MOST_KEYS];
    for (int32_t i = 0; i < d->tokens * d->keys; i++) {
        int32_t token = i / d->keys, back = d->past + token - i % d->keys;
        bool is_hidden = back < 0 || (d->hides_a_row && token == d->tokens / 2);
        numbers[i] = is_hidden ? d->hidden : back >= d->window ? d->beyond_window : 0;
        truths[i] = numbers[i] == 0;
    }
    int32_t mask = ferry_builder_constant(
        g->builder, "mask", d->selects ? FERRY_BOOL : FERRY_FLOAT32,
        FERRY_SHAPE(1, 1, d->tokens, d->keys), d->selects ? (void *)truths : numbers);
    /* Copies of a constant would be folded. */
    return APPLY(g, SELECT_V2, add_typed_input(g, FERRY_BOOL, FERRY_SHAPE(1)), mask, mask);
}

/* As litert-torch writes it: a group's queries are one matrix, and the mask is repeated. */
static int32_t add_attention(graph *g, const decoder *d, int32_t q, int32_t k, int32_t v,
                             int32_t mask) {
    const int32_t rows = d->group * d->tokens;
    const int32_t copies[] = {mask, mask, mask, mask};
    if (d->group > 1)
        mask = ferry_builder_apply(g->builder, FERRY_OP_CONCATENATION, copies, d->group,
                                   FERRY_PARAMS(.axis = 2));
    q = add_reshape(g, q, FERRY_SHAPE(1, d->shared_heads, rows, d->depth));
    int32_t scores = APPLY_WITH(g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = true), q, k);
    if (d->is_capped)
        scores = APPLY(g, MUL, APPLY(g, TANH, APPLY(g, DIV, scores, add_scalar(g, 3))),
                       add_scalar(g, 3));
    scores = d->selects ? APPLY(g, SELECT_V2, mask, scores, add_scalar(g, d->hidden))
                        : APPLY(g, ADD, scores, mask);
    int32_t blend =
        APPLY_WITH(g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = true), APPLY(g, SOFTMAX, scores), v);
    blend = add_reshape(g, blend, FERRY_SHAPE(1, d->shared_heads * d->group, d->tokens, d->depth));
    return APPLY(g, TRANSPOSE, blend, INTEGERS(g, 0, 2, 1, 3));
}

static decoder random_decoder(graph *g, bool few) {
    decoder d = {.shared_heads = between(g, 1, 2)};
    d.group = between(g, 1, few ? 4 : 3);
    d.tokens = few ? between(g, 1, 2) : between(g, 9, 30);
    d.keys = between(g, 120, MOST_KEYS);
    d.depth = between(g, 1, few ? 70 : 20);
    d.past = between(g, 0, d.keys - d.tokens);
    d.window = between(g, 1, d.keys);
    return d;
}

static int32_t add_queries(graph *g, const decoder *d) {
    return add_input(g, FERRY_SHAPE(1, d->shared_heads * d->group, d->tokens, d->depth));
}

/* A mask of -2 hides nothing, and a hidden row averages all the values. */
TEST_LOOP(attention_skips_only_what_has_no_weight, 32) {
    const float levels[] = {-0.7F * FLT_MAX, -1e9F, -INFINITY, -2};
    graph g = begin_graph(iteration);
    decoder d = random_decoder(&g, iteration % 2);
    d.hidden = levels[iteration / 2 % 4];
    d.beyond_window = between(&g, 0, 1) ? d.hidden : -1e4F;
    d.selects = iteration / 8 == 1;
    d.is_capped = iteration / 8 == 2;
    d.hides_a_row = iteration / 8 == 3 || (d.selects && between(&g, 0, 1));
    int32_t q = add_queries(&g, &d);
    int32_t k = add_input(&g, FERRY_SHAPE(1, d.shared_heads, d.keys, d.depth));
    int32_t v = add_input(&g, FERRY_SHAPE(1, d.shared_heads, d.depth, d.keys));
    check_graph(&g, add_attention(&g, &d, q, k, v, add_window_mask(&g, &d)),
                "elementwise survey_mask attention");
}

/* The first key scores 20,000, and so takes all the weight from behind a mask of -10,000. */
TEST_LOOP(a_large_score_comes_through_a_finite_mask, 2) {
    static float keys[MOST_KEYS] = {2e4F};
    graph g = begin_graph(iteration);
    decoder d = {1,
                 2,
                 iteration ? 1 : 20,
                 MOST_KEYS,
                 1,
                 .past = 200,
                 .window = 30,
                 .hidden = -INFINITY,
                 .beyond_window = -1e4F};
    int32_t q = APPLY(&g, EXP, APPLY(&g, ABS, add_queries(&g, &d)));
    int32_t k = ferry_builder_constant(g.builder, "keys", FERRY_FLOAT32,
                                       FERRY_SHAPE(1, 1, d.keys, 1), keys);
    int32_t v = add_input(&g, FERRY_SHAPE(1, 1, 1, d.keys));
    check_graph(&g, add_attention(&g, &d, q, k, v, add_window_mask(&g, &d)),
                iteration ? "elementwise elementwise survey_mask attention"
                          : "elementwise survey_mask elementwise attention");
}

/* What lies beyond the tokens is NaN, which would spoil any sum that it entered. */
TEST_LOOP(attention_leaves_the_rest_of_the_cache_unread, 4) {
    static float cache[MOST_KEYS];
    graph g = begin_graph(iteration);
    decoder d = {1,
                 3,
                 iteration % 2 ? 1 : 30,
                 MOST_KEYS,
                 1,
                 .past = 101,
                 .window = MOST_KEYS,
                 .hidden = iteration / 2 ? -1e4F : -0.7F * FLT_MAX,
                 .selects = iteration / 2};
    for (int32_t key = 0; key < d.keys; key++)
        cache[key] = key < d.past + d.tokens ? 5 : NAN;
    int32_t k =
        ferry_builder_constant(g.builder, "k", FERRY_FLOAT32, FERRY_SHAPE(1, 1, d.keys, 1), cache);
    int32_t v =
        ferry_builder_constant(g.builder, "v", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, d.keys), cache);
    int32_t q = add_queries(&g, &d);
    ferry_model *model =
        finish_model(g.builder, add_attention(&g, &d, q, k, v, add_window_mask(&g, &d)));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ck_assert_int_eq(ferry_session_run(session, NULL), FERRY_OK);
    const float *results = ferry_session_output_data(session, 0);
    for (int32_t i = 0; i < d.group * d.tokens; i++)
        ck_assert_float_eq_tol(results[i], 5, 1e-4F);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(layers_share_one_survey_of_their_mask) {
    graph g = begin_graph(iteration);
    decoder d = {2, 2, 4, 70, 8};
    int32_t mask = add_input(&g, FERRY_SHAPE(1, 1, d.tokens, d.keys)), x = add_queries(&g, &d);
    int32_t k = add_input(&g, FERRY_SHAPE(1, 2, d.keys, d.depth));
    int32_t v = add_input(&g, FERRY_SHAPE(1, 2, d.depth, d.keys));
    for (int layer = 0; layer < 2; layer++)
        x = add_attention(&g, &d, x, k, v, mask);
    check_graph(&g, x, "survey_mask attention attention");
}

TEST_LOOP(what_only_resembles_attention_is_still_right, 3) {
    graph g = begin_graph(iteration);
    int32_t x = add_input(&g, FERRY_SHAPE(2, 9, 9)), scores = APPLY(&g, BATCH_MATMUL, x, x);
    if (iteration == 0)
        scores = APPLY(&g, MUL, scores, add_scalar(&g, -50));
    int32_t weights = APPLY(&g, SOFTMAX, scores);
    if (iteration == 1)
        ferry_builder_output(g.builder, weights);
    check_graph(&g,
                iteration == 2 ? APPLY(&g, BATCH_MATMUL, x, weights)
                               : APPLY(&g, BATCH_MATMUL, weights, x),
                NULL);
}

/* As vision transformers have it: one tensor holds the queries, keys and values of all heads. */
TEST_LOOP(attention_reads_heads_where_they_were_made, 12) {
    graph g = begin_graph(iteration);
    const int32_t batch = between(&g, 1, 2), heads = between(&g, 2, 3);
    const int32_t tokens = between(&g, 9, iteration % 4 ? 40 : 140), depth = between(&g, 2, 20);
    int32_t all = add_input(&g, FERRY_SHAPE(batch, tokens, 3 * heads * depth)), parts[3];
    all = add_reshape(&g, all, FERRY_SHAPE(batch, tokens, 3, heads, depth));
    all = APPLY(&g, TRANSPOSE, all, INTEGERS(&g, 2, 0, 3, 1, 4));
    for (int32_t i = 0; i < 3; i++)
        parts[i] = add_reshape(&g,
                               APPLY(&g, SLICE, all, INTEGERS(&g, i, 0, 0, 0, 0),
                                     INTEGERS(&g, 1, batch, heads, tokens, depth)),
                               FERRY_SHAPE(batch * heads, tokens, depth));
    if (iteration % 2)
        parts[1] = APPLY(&g, MUL, parts[1], add_scalar(&g, 0.35F));
    /* No strides that attention takes describe these. */
    const bool is_reversed = iteration % 3 == 2;
    if (is_reversed)
        parts[iteration / 3 % 3] = APPLY(&g, REVERSE_V2, parts[iteration / 3 % 3], INTEGERS(&g, 1));
    int32_t scores =
        APPLY(&g, BATCH_MATMUL, parts[0], APPLY(&g, TRANSPOSE, parts[1], INTEGERS(&g, 0, 2, 1)));
    int32_t blend = APPLY(&g, BATCH_MATMUL, APPLY(&g, SOFTMAX, scores), parts[2]);
    if (iteration % 3 == 1)
        check_graph(&g, APPLY(&g, ADD, blend, parts[1]), "attention elementwise");
    else
        check_graph(&g, blend, is_reversed ? NULL : "attention");
}
