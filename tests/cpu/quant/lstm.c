/* LSTMs with int8 weights, with and without each optional part. */
#include "graph.h"

enum { COUPLED = 1, PEEPHOLES = 2, NORMS = 4, PROJECTION = 8, FLOATS = 16, VARIANTS = 32 };

static int32_t matrix(graph *g, int32_t rows, int32_t columns) {
    int32_t w = graph_weights(g, FERRY_SHAPE(rows, columns), 0);
    set_grid(g, w, 0.25F / 128, 0);
    return w;
}

static int32_t vector(graph *g, int32_t count, ferry_type type) {
    if (g->scheme == DYNAMIC_INT8)
        return random_constant(g->builder, &g->random, "v", FERRY_SHAPE(count), 0.5F);
    void *values = test_allocate((size_t)count * sizeof(int32_t));
    for (int32_t i = 0; i < count; i++) {
        if (type == FERRY_INT16)
            ((int16_t *)values)[i] = (int16_t)pick(g, -1000, 1000);
        else
            ((int32_t *)values)[i] = pick(g, -1000, 1000);
    }
    int32_t v = ferry_builder_constant(g->builder, "v", type, FERRY_SHAPE(count), values);
    set_grid(g, v, 0.0005F, 0);
    return v;
}

static int32_t activation(graph *g, ferry_type type, ferry_shape shape, bool is_state) {
    bool floats = g->scheme == DYNAMIC_INT8;
    ferry_tensor tensor = {.size = sizeof tensor,
                           .name = "t",
                           .type = floats ? FERRY_FLOAT32 : type,
                           .shape = shape,
                           .is_variable = is_state};
    int32_t id = ferry_builder_tensor(g->builder, &tensor);
    if (!floats)
        set_grid(g, id, type == FERRY_INT16 ? 0x1p-11F : 0x1p-7F, type == FERRY_INT16 ? 0 : 3);
    return id;
}

TEST_LOOP(lstms_match_the_reference, VARIANTS) {
    graph g = graph_begin(iteration, iteration & FLOATS ? DYNAMIC_INT8 : INT8_PER_TENSOR);
    int32_t batch = pick(&g, 1, 3), times = pick(&g, 1, 3), width = pick(&g, 1, 40),
            cells = pick(&g, 8, 70);
    int32_t outputs = iteration & PROJECTION ? pick(&g, 1, 30) : cells, inputs[24],
            intermediates[5];
    bool time_major = pick(&g, 0, 1);
    ferry_shape shape = FERRY_SHAPE(time_major ? times : batch, time_major ? batch : times, width);
    memset(inputs, FERRY_NO_TENSOR, sizeof inputs);
    inputs[0] = graph_input(&g, shape);
    for (int32_t gate = iteration & COUPLED; gate < 4; gate++) {
        inputs[1 + gate] = matrix(&g, cells, width);
        inputs[5 + gate] = matrix(&g, cells, outputs);
        inputs[12 + gate] = vector(&g, cells, FERRY_INT32);
        if (iteration & PEEPHOLES && gate != 2)
            inputs[9 + gate - (gate == 3)] = vector(&g, cells, FERRY_INT16);
        if (iteration & NORMS)
            inputs[20 + gate] = vector(&g, cells, FERRY_INT16);
    }
    if (iteration & PROJECTION) {
        inputs[16] = matrix(&g, outputs, cells);
        inputs[17] = vector(&g, outputs, FERRY_INT32);
    }
    inputs[18] = activation(&g, FERRY_INT8, FERRY_SHAPE(batch, outputs), true);
    inputs[19] = activation(&g, FERRY_INT16, FERRY_SHAPE(batch, cells), true);
    for (int i = 0; i < 5; i++)
        intermediates[i] = activation(&g, i < 4 ? FERRY_INT16 : FERRY_INT8, FERRY_SHAPE(1), false);
    shape.dims[2] = outputs;
    int32_t y = activation(&g, FERRY_INT8, shape, false);
    ferry_operator op = {.size = sizeof op,
                         .type = FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM,
                         .input_count = 24,
                         .output_count = 1,
                         .intermediate_count = iteration & FLOATS ? 0 : 5,
                         .inputs = inputs,
                         .outputs = &y,
                         .intermediates = intermediates,
                         .params = {.size = sizeof op.params,
                                    .activation = FERRY_ACTIVATION_TANH,
                                    .cell_clip = (float)pick(&g, 0, 1) / 2,
                                    .projection_clip = (float)pick(&g, 0, 1) / 2,
                                    .time_major = time_major,
                                    .asymmetric_inputs = pick(&g, 0, 1)}};
    ferry_builder_operator(g.builder, &op);
    graph_expect(&g, y, "_lstm");
}
