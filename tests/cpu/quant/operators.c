/* Quantised operators without weights. */
#include "graph.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static graph begin(int iteration) {
    return graph_begin(iteration, (scheme)(INT8_PER_TENSOR + iteration % 3));
}

static const ferry_operator_type binaries[] = {
    FERRY_OP_ADD,     FERRY_OP_SUB,     FERRY_OP_MUL,  FERRY_OP_SQUARED_DIFFERENCE,
    FERRY_OP_MAXIMUM, FERRY_OP_MINIMUM, FERRY_OP_PRELU};

TEST_LOOP(binary_operators_broadcast, 12 * COUNT(binaries)) {
    graph g = begin(iteration);
    ferry_operator_type type = binaries[iteration % COUNT(binaries)];
    ferry_shape whole =
        FERRY_SHAPE(pick(&g, 1, 3), pick(&g, 1, 9), pick(&g, 1, 9), pick(&g, 1, 90));
    int32_t inputs[2];
    bool broadcasts = pick(&g, 0, 2);
    for (int i = 0; i < 2; i++) {
        ferry_shape shape = {broadcasts && i ? pick(&g, 0, 4) : 4};
        for (int32_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] =
                broadcasts && pick(&g, 0, 2) == 0 ? 1 : whole.dims[4 - shape.rank + axis];
        inputs[i] = graph_input(&g, shape);
    }
    ferry_activation activation =
        iteration % COUNT(binaries) < 3 ? (ferry_activation)pick(&g, 0, 3) : 0;
    int32_t y =
        ferry_builder_apply(g.builder, type, inputs, 2, FERRY_PARAMS(.activation = activation));
    graph_expect(&g, spanning(&g, y, 2),
                 iteration % COUNT(binaries) < 3 && g.scheme != INT16_BY_8 ? "int8_arithmetic"
                                                                           : "quant_binary");
}

static const ferry_operator_type maps[] = {
    FERRY_OP_RELU,       FERRY_OP_RELU6,      FERRY_OP_RELU_0_TO_1, FERRY_OP_RELU_N1_TO_1,
    FERRY_OP_LEAKY_RELU, FERRY_OP_HARD_SWISH, FERRY_OP_LOGISTIC,    FERRY_OP_TANH,
    FERRY_OP_ELU,        FERRY_OP_GELU,       FERRY_OP_ABS,         FERRY_OP_EXP,
    FERRY_OP_LOG,        FERRY_OP_SQRT,       FERRY_OP_RSQRT,       FERRY_OP_SQUARE,
    FERRY_OP_NEG};

TEST_LOOP(functions_of_one_value_use_tables, 3 * COUNT(maps)) {
    graph g = begin(iteration);
    int32_t x = spanning(&g, graph_input(&g, FERRY_SHAPE(pick(&g, 1, 1100))), 7);
    int32_t y = ferry_builder_apply(g.builder, maps[iteration / 3], FERRY_LIST(x),
                                    FERRY_PARAMS(.alpha = 0.2F, .approximate = iteration % 2));
    graph_expect(&g, spanning(&g, y, 3), "quant_look_up");
}

static int32_t convert(graph *g, int32_t x, scheme to) {
    static const ferry_type types[] = {
        [INT8_PER_TENSOR] = FERRY_INT8, FERRY_UINT8, FERRY_INT16, FERRY_FLOAT32};
    ferry_tensor tensor = {
        .size = sizeof tensor, .name = "y", .type = types[to], .shape = shape_of(g, x)};
    g->scheme = to;
    int32_t y = spanning(g, ferry_builder_tensor(g->builder, &tensor), 1);
    ferry_builder_operator(
        g->builder,
        &(ferry_operator){.size = sizeof(ferry_operator),
                          .type = to == DYNAMIC_INT8 ? FERRY_OP_DEQUANTIZE : FERRY_OP_QUANTIZE,
                          .input_count = 1,
                          .output_count = 1,
                          .inputs = &x,
                          .outputs = &y});
    return y;
}

TEST_LOOP(every_type_converts_to_every_other, 15) {
    graph g = graph_begin(iteration, (scheme)(INT8_PER_TENSOR + iteration / 4));
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 3000)));
    graph_expect(&g, convert(&g, x, (scheme)(INT8_PER_TENSOR + iteration % 4)), "quant_");
}

TEST_LOOP(pools_leave_padding_out, 36) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 2), pick(&g, 4, 11), pick(&g, 4, 11),
                                            pick(&g, 0, 5) ? pick(&g, 1, 300) : 1));
    ferry_params *params = FERRY_PARAMS(.activation = (ferry_activation)pick(&g, 0, 2),
                                        .padding = (ferry_padding)pick(&g, 0, 1),
                                        .stride_h = pick(&g, 1, 3), .stride_w = pick(&g, 1, 3),
                                        .filter_h = pick(&g, 1, 4), .filter_w = pick(&g, 1, 4));
    ferry_operator_type type = iteration % 2 ? FERRY_OP_MAX_POOL_2D : FERRY_OP_AVERAGE_POOL_2D;
    graph_expect(&g, ferry_builder_apply(g.builder, type, FERRY_LIST(x), params), "quant_pool");
}

TEST_LOOP(reductions_cover_neighbouring_axes, 48) {
    static const ferry_operator_type types[] = {FERRY_OP_MEAN, FERRY_OP_SUM, FERRY_OP_REDUCE_MAX,
                                                FERRY_OP_REDUCE_MIN};
    graph g = begin(iteration);
    int32_t x = graph_input(
        &g, FERRY_SHAPE(pick(&g, 1, 3), pick(&g, 1, 7), pick(&g, 1, 7), pick(&g, 1, 150)));
    int32_t first = pick(&g, 0, 3), axes[] = {first, first + 1, first + 2, first + 3};
    int32_t list = ferry_builder_integers(g.builder, axes, pick(&g, 1, 4 - first));
    int32_t y = ferry_builder_apply(g.builder, types[iteration % 4], FERRY_LIST(x, list), NULL);
    graph_expect(&g, iteration % 4 < 2 ? spanning(&g, y, iteration % 4 ? 30 : 1) : y, "quant_pool");
}

TEST_LOOP(softmax_matches_the_reference, 18) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 9), pick(&g, 1, iteration % 2 ? 12 : 700)));
    spanning(&g, x, (float)pick(&g, 1, 60));
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_SOFTMAX, FERRY_LIST(x),
                                    FERRY_PARAMS(.beta = (float)pick(&g, 1, 4) / 2));
    set_grid(&g, y, g.scheme == INT16_BY_8 ? 0x1p-15F : 0x1p-8F,
             g.scheme == INT8_PER_TENSOR ? -128 : 0);
    graph_expect(&g, y, "quant_softmax");
}
