/* A fused step gives the very bytes of its operators run one by one. */
#include "graph.h"

typedef struct chain {
    graph g;
    int32_t links[8], count;
} chain;

static int32_t link_to(chain *c, int32_t tensor) {
    return c->links[c->count++] = tensor;
}

static int32_t pad(chain *c, int32_t x, int32_t before, int32_t after) {
    int32_t amounts[] = {0, 0, before, after, before, after, 0, 0};
    int32_t table =
        ferry_builder_constant(c->g.builder, "pads", FERRY_INT32, FERRY_SHAPE(4, 2), amounts);
    return link_to(c, ferry_builder_apply(c->g.builder, FERRY_OP_PAD, FERRY_LIST(x, table), NULL));
}

static void build_residual(chain *c) {
    graph *g = &c->g;
    bool depthwise = pick(g, 0, 1);
    int32_t channels = pick(g, 2, 70), before = pick(g, 0, 2);
    int32_t x =
        graph_input(g, FERRY_SHAPE(pick(g, 1, 2), pick(g, 1, 12), pick(g, 1, 12), channels));
    int32_t padded = pad(c, x, before, 2 - before);
    int32_t w =
        graph_weights(g, FERRY_SHAPE(depthwise ? 1 : channels, 3, 3, channels), 3 * depthwise);
    int32_t y = link_to(c, graph_layer(g, depthwise ? FERRY_OP_DEPTHWISE_CONV_2D : FERRY_OP_CONV_2D,
                                       padded, w, depthwise ? 9 : 9 * channels,
                                       FERRY_PARAMS(.padding = FERRY_PADDING_VALID)));
    bool swap = pick(g, 0, 1);
    y = ferry_builder_apply(
        g->builder,
        (ferry_operator_type[]){FERRY_OP_ADD, FERRY_OP_SUB, FERRY_OP_MUL}[pick(g, 0, 2)],
        FERRY_LIST(swap ? x : y, swap ? y : x),
        FERRY_PARAMS(.activation = (ferry_activation)pick(g, 0, 1)));
    link_to(c, spanning(g, y, 8));
    link_to(
        c,
        spanning(g, ferry_builder_apply(g->builder, FERRY_OP_HARD_SWISH, FERRY_LIST(y), NULL), 6));
}

static void build_swish(chain *c) {
    graph *g = &c->g;
    int32_t x = graph_input(g, FERRY_SHAPE(pick(g, 1, 60), 30));
    int32_t w = graph_weights(g, FERRY_SHAPE(pick(g, 1, 90), 30), 0);
    int32_t y = link_to(c, graph_layer(g, FERRY_OP_FULLY_CONNECTED, x, w, 30, NULL));
    int32_t gate = ferry_builder_apply(g->builder, FERRY_OP_LOGISTIC, FERRY_LIST(y), NULL);
    link_to(c, spanning(g, gate, 1));
    bool swap = pick(g, 0, 1);
    y = ferry_builder_apply(g->builder, FERRY_OP_MUL, FERRY_LIST(swap ? gate : y, swap ? y : gate),
                            NULL);
    link_to(c, spanning(g, y, 4));
}

static void build_hard_sigmoid(chain *c) {
    static const ferry_operator_type types[] = {FERRY_OP_SUB, FERRY_OP_MUL};
    graph *g = &c->g;
    int32_t x = graph_input(g, FERRY_SHAPE(pick(g, 2, 60), 30));
    int32_t w = graph_weights(g, FERRY_SHAPE(pick(g, 1, 90), 30), 0);
    int32_t y = link_to(c, graph_layer(g, FERRY_OP_FULLY_CONNECTED, x, w, 30, NULL));
    for (int i = 0; i < 2; i++) {
        int32_t constant = graph_weights(g, FERRY_SHAPE(1), 0);
        bool swap = pick(g, 0, 1);
        y = ferry_builder_apply(
            g->builder, types[i], FERRY_LIST(swap ? constant : y, swap ? y : constant),
            FERRY_PARAMS(.activation = i ? FERRY_ACTIVATION_NONE : FERRY_ACTIVATION_RELU6));
        link_to(c, spanning(g, y, 6));
    }
}

/* An operator whose result the app reads cannot be fused with the next. */
static ferry_model *build(void (*add)(chain *), int seed, bool tapped) {
    chain c = {graph_begin(seed, (scheme)(seed % INT16_BY_8))};
    add(&c);
    for (int32_t i = c.count - 1; i >= (tapped ? 0 : c.count - 1); i--)
        ferry_builder_output(c.g.builder, c.links[i]);
    return finish_model(c.g.builder, FERRY_NO_TENSOR);
}

static int cpu_steps(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    int count = 0;
    for (int32_t i = 0; i < report->step_count; i++)
        count += strcmp(report->steps[i]->backend, "cpu") == 0;
    return count;
}

static void expect_one_step(void (*add)(chain *), int seed) {
    ferry_model *fused = build(add, seed, false), *apart = build(add, seed, true);
    ferry_session *one = expect_one_answer(fused, "int8");
    ferry_session *several = run_with(apart, "cpu.isa=portable", 1);
    expect_same_bytes(one, several);
    ck_assert_int_eq(cpu_steps(one), 1);
    ck_assert_int_gt(cpu_steps(several), 1);
    ferry_session_destroy(one);
    ferry_session_destroy(several);
    ferry_model_destroy(fused);
    ferry_model_destroy(apart);
}

TEST_LOOP(a_layer_absorbs_padding_an_addition_and_an_activation, 24) {
    expect_one_step(build_residual, iteration);
}

TEST_LOOP(a_layer_absorbs_swish, 9) {
    expect_one_step(build_swish, iteration);
}

TEST_LOOP(a_layer_absorbs_arithmetic_with_constants, 9) {
    expect_one_step(build_hard_sigmoid, iteration);
}
