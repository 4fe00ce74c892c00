/* Layers on weights that stay as they are stored, against the reference kernels on widened ones. */
#include "base/half.h"
#include "builder/builder.h"
#include "graph/elements.h"
#include "support/graphs.h"
#include "support/ledger.h"

typedef enum storage {
    HALVES,
    INT8_BY_CHANNEL,
    UINT8_WITH_ZERO_POINT,
    INT4_BY_CHANNEL,
    INT4_BLOCKS,
    INT8_BLOCKS,
    STORAGES,
} storage;

enum { FEWEST_WEIGHTS = 1 << 16 };

typedef struct draft {
    ferry_builder *builder;
    test_random random;
    storage storage;
    int32_t block; /* rows are a multiple of this long */
} draft;

static int32_t pick(draft *d, int32_t low, int32_t high) {
    return random_between(&d->random, low, high);
}

static draft begin(int iteration, const ferry_allocator *allocator) {
    draft d = {
        ferry_builder_create(allocator), {(uint64_t)iteration}, (storage)(iteration % STORAGES), 1};
    /* A graph with few weights has them all widened. */
    ferry_builder_constant(d.builder, "ballast", FERRY_FLOAT16, FERRY_SHAPE(1 << 21),
                           test_allocate(2 << 21));
    if (d.storage >= INT4_BY_CHANNEL)
        d.block = d.storage == INT4_BY_CHANNEL ? 2 : pick(&d, 0, 1) ? 32 : 2 * pick(&d, 1, 20);
    return d;
}

static int32_t row_length(draft *d, int32_t least) {
    return (least + pick(d, 0, 40) + d->block - 1) / d->block * d->block;
}

static void *random_halves(draft *d, size_t count, float low, float high) {
    uint16_t *halves = test_allocate(count * sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        random_floats(&d->random, &value, 1, low, high);
        halves[i] = half_from_float(value);
    }
    return halves;
}

/* The constant itself. Its values are a few hundredths at most. */
static int32_t add_stored(draft *d, ferry_shape shape, int32_t channel_axis) {
    static const ferry_type types[] = {FERRY_FLOAT16, FERRY_INT8, FERRY_UINT8,
                                       FERRY_INT4,    FERRY_INT4, FERRY_INT8};
    const size_t count = ferry_shape_elements(&shape);
    ferry_tensor stored = {
        .size = sizeof stored, .name = "stored", .type = types[d->storage], .shape = shape};
    uint8_t *bytes = test_allocate(count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(&d->random);
    stored.data = d->storage == HALVES ? random_halves(d, count, -0.05F, 0.05F) : bytes;
    const float step = stored.type == FERRY_INT4 ? 0.005F : 0.0003F;
    const size_t scale_count =
        d->storage >= INT4_BLOCKS ? count / (size_t)d->block : (size_t)shape.dims[channel_axis];
    float *scales = test_allocate(scale_count * sizeof *scales);
    int32_t *zeros = test_allocate(scale_count * sizeof *zeros);
    random_floats(&d->random, scales, scale_count, step / 2, step);
    for (size_t i = 0; i < scale_count; i++)
        zeros[i] = d->storage == UINT8_WITH_ZERO_POINT ? pick(d, 120, 136) : pick(d, -2, 2);
    ferry_blocks blocks = {sizeof blocks, shape, FERRY_FLOAT32, .scales = scales};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        blocks.shape.dims[axis] = axis + 1 < shape.rank ? 1 : d->block;
    if (d->storage == INT4_BLOCKS) {
        blocks.scale_type = FERRY_FLOAT16;
        blocks.scales = random_halves(d, scale_count, step / 2, step);
    }
    if (d->storage >= INT4_BLOCKS)
        stored.blocks = &blocks;
    else if (d->storage != HALVES)
        stored.quantization =
            (ferry_quantization){d->storage == UINT8_WITH_ZERO_POINT ? 1 : (int32_t)scale_count,
                                 channel_axis, scales, zeros};
    return ferry_builder_tensor(d->builder, &stored);
}

static int32_t add_weights(draft *d, ferry_shape shape, int32_t channel_axis) {
    return add_unary(d->builder, FERRY_OP_DEQUANTIZE, add_stored(d, shape, channel_axis));
}

static int32_t add_input(draft *d, ferry_shape shape) {
    return ferry_builder_input(d->builder, "x", FERRY_FLOAT32, shape);
}

static int32_t add_bias(draft *d, int32_t channels) {
    return random_constant(d->builder, &d->random, "b", FERRY_SHAPE(channels), 1);
}

static bool has_kernel(ferry_session *session, const char *kernel) {
    const ferry_plan_report *report = session_report(session);
    bool found = false;
    for (int32_t i = 0; i < report->step_count; i++)
        found |= strcmp(report->steps[i]->kernel, kernel) == 0;
    return found;
}

static void expect_on_each_isa(draft *d, int32_t output, const char *kernel) {
    static const char *const choices[] = {"cpu.isa=portable", "cpu.isa=avx2", "cpu.isa=auto"};
    ferry_model *model = finish_model(d->builder, output);
    ferry_options options = test_options("builtin");
    ferry_session *expected = open_session(model, &options);
    set_random_inputs(expected, 1);
    ASSERT_OK(ferry_session_run(expected, &test_error));
    options.backends = "cpu";
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        ferry_session *session = NULL;
        options.backend_options = choices[i];
        options.threads = pick(d, 1, 3);
        ferry_status status = ferry_session_create(model, &options, &session, &test_error);
        if (status != FERRY_OK && i == 1)
            continue; /* another processor */
        ASSERT_OK(status);
        ck_assert(has_kernel(session, kernel));
        set_random_inputs(session, 1);
        ASSERT_OK(ferry_session_run(session, &test_error));
        expect_same_outputs(session, expected, 2e-5);
        ferry_session_destroy(session);
    }
    ferry_session_destroy(expected);
    ferry_model_destroy(model);
}

TEST_LOOP(weight_only_dense_layers_match_the_reference, 5 * STORAGES) {
    static const int32_t rows[] = {1, 3, 7, 23, 400};
    draft d = begin(iteration, NULL);
    int32_t channels = pick(&d, 70, 1000), depth = row_length(&d, FEWEST_WEIGHTS / channels + 1);
    int32_t count = rows[iteration / STORAGES], x = add_input(&d, FERRY_SHAPE(count, depth));
    ferry_shape shape = FERRY_SHAPE(channels, depth);
    bool is_direct = d.storage >= INT4_BLOCKS && count < 7;
    int32_t w = is_direct ? add_stored(&d, shape, 0) : add_weights(&d, shape, 0);
    int32_t y = ferry_builder_apply(d.builder, FERRY_OP_FULLY_CONNECTED,
                                    FERRY_LIST(x, w, add_bias(&d, channels)),
                                    FERRY_PARAMS(.activation = (ferry_activation)pick(&d, 0, 4)));
    if (pick(&d, 0, 1))
        y = add_binary(d.builder, FERRY_OP_ADD, y, add_input(&d, FERRY_SHAPE(count, channels)));
    expect_on_each_isa(&d, y, "gemm_weight_only");
}

TEST(a_weight_only_layer_whose_input_overflows_the_cache_is_summed_in_parts) {
    enum { ROWS = 256, DEPTH = 2176, CHANNELS = 31 };
    draft d = begin(1, NULL);
    int32_t x = add_input(&d, FERRY_SHAPE(ROWS, DEPTH));
    int32_t w = add_weights(&d, FERRY_SHAPE(CHANNELS, DEPTH), 0);
    expect_on_each_isa(&d,
                       ferry_builder_apply(d.builder, FERRY_OP_FULLY_CONNECTED,
                                           FERRY_LIST(x, w, add_bias(&d, CHANNELS)),
                                           FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU)),
                       "gemm_weight_only");
}

TEST_LOOP(weight_only_matrix_products_match_the_reference, 4 * STORAGES) {
    draft d = begin(iteration, NULL);
    bool adjoint = iteration / STORAGES % 2;
    int32_t height = pick(&d, 60, 900), width = row_length(&d, FEWEST_WEIGHTS / height + 1);
    int32_t x = add_input(&d, FERRY_SHAPE(pick(&d, 1, 2), iteration % 5 ? pick(&d, 1, 9) : 70,
                                          adjoint ? width : height));
    int32_t w = add_weights(&d, FERRY_SHAPE(height, width), iteration / STORAGES / 2);
    expect_on_each_isa(&d,
                       ferry_builder_apply(d.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(x, w),
                                           FERRY_PARAMS(.adjoint_y = adjoint)),
                       "gemm_weight_only");
}

TEST_LOOP(weight_only_convolutions_match_the_reference, 4) {
    draft d = begin(iteration + 1, NULL);
    int32_t side = iteration % 2 ? 3 : 1, channels = side > 1 ? 700 : 1030,
            depth = row_length(&d, channels);
    int32_t x = add_input(&d, FERRY_SHAPE(side > 1 ? 1 : 2, 3, 2, depth));
    int32_t w = add_weights(&d, FERRY_SHAPE(channels, side, side, depth), 0);
    const ferry_params *params =
        FERRY_PARAMS(.stride_h = iteration / 2 + 1, .dilation_h = iteration == 1 ? 2 : 1);
    expect_on_each_isa(&d,
                       ferry_builder_apply(d.builder, FERRY_OP_CONV_2D,
                                           FERRY_LIST(x, w, add_bias(&d, channels)), params),
                       "gemm_weight_only");
}

TEST_LOOP(weight_only_tables_match_the_reference, 2 * STORAGES) {
    draft d = begin(iteration, NULL);
    bool gathers = iteration / STORAGES;
    int32_t rows = ferry_builder_input(d.builder, "rows", FERRY_INT32,
                                       gathers ? FERRY_SHAPE(2, 3) : FERRY_SHAPE(5));
    int32_t table = add_weights(&d, FERRY_SHAPE(1024, row_length(&d, 64)), pick(&d, 0, 1));
    expect_on_each_isa(&d,
                       gathers ? add_binary(d.builder, FERRY_OP_GATHER, table, rows)
                               : add_binary(d.builder, FERRY_OP_EMBEDDING_LOOKUP, rows, table),
                       "gather_weight_only");
}

TEST(int4_rows_of_an_odd_length_are_widened) {
    draft d = begin(INT4_BY_CHANNEL, NULL);
    int32_t x = add_input(&d, FERRY_SHAPE(1, 257));
    expect_on_each_isa(&d,
                       add_binary(d.builder, FERRY_OP_FULLY_CONNECTED, x,
                                  add_weights(&d, FERRY_SHAPE(256, 257), 0)),
                       "gemm_one_row");
}

TEST(a_small_graphs_weights_are_widened) {
    draft d = {ferry_builder_create(NULL)};
    int32_t x = add_input(&d, FERRY_SHAPE(1, 512));
    expect_on_each_isa(&d,
                       add_binary(d.builder, FERRY_OP_FULLY_CONNECTED, x,
                                  add_weights(&d, FERRY_SHAPE(512, 512), 0)),
                       "gemm_one_row");
}

/* A trained layer, and then two frozen ones on the same weights, whose derivatives add up. */
static ferry_model *frozen_model(draft *d, int32_t side, bool multiplies, bool dequantizes) {
    int32_t x = add_input(d, FERRY_SHAPE(pick(d, 1, 12), 4));
    int32_t first = random_constant(d->builder, &d->random, "first", FERRY_SHAPE(side, 4), 1);
    x = add_binary(d->builder, FERRY_OP_FULLY_CONNECTED, x, first);
    ferry_shape shape = FERRY_SHAPE(side, side);
    int32_t w = dequantizes ? add_weights(d, shape, multiplies) : add_stored(d, shape, 0), y[2];
    for (int i = 0; i < 2; i++)
        y[i] = multiplies
                   ? ferry_builder_apply(d->builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(x, w),
                                         FERRY_PARAMS(.adjoint_y = i))
                   : ferry_builder_apply(d->builder, FERRY_OP_FULLY_CONNECTED,
                                         FERRY_LIST(x, w, add_bias(d, side)),
                                         FERRY_PARAMS(.activation = i ? FERRY_ACTIVATION_RELU
                                                                      : FERRY_ACTIVATION_TANH));
    return finish_model(d->builder, add_binary(d->builder, FERRY_OP_ADD, y[0], y[1]));
}

static ferry_session *train_a_step(const ferry_model *model, const ferry_options *options,
                                   const char *trainable) {
    ferry_session *session = open_training(
        model, options,
        &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 100, .trainable = trainable));
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    return session;
}

/* The same model, with a float32 constant in place of its one DEQUANTIZE. */
static ferry_model *widened(const ferry_model *model) {
    ferry_builder *b = builder_edit(model);
    model_operator **operators = b->graph->operators.items;
    int32_t count = 0;
    for (int32_t i = 0; i < b->graph->operators.count; i++) {
        const ferry_operator *op = &operators[i]->op;
        if (op->type != FERRY_OP_DEQUANTIZE) {
            operators[count++] = operators[i];
            continue;
        }
        const ferry_tensor *stored = ferry_builder_get(b, op->inputs[0]);
        float *reals = test_allocate(ferry_tensor_elements(stored) * sizeof *reals);
        elements_to_reals(stored, stored->data, 0, ferry_tensor_elements(stored), reals);
        builder_change_tensor(b, op->outputs[0])->data = reals;
    }
    b->graph->operators.count = count;
    return finish_model(b, FERRY_NO_TENSOR);
}

TEST_LOOP(derivatives_pass_stored_weights_as_they_do_widened_ones, 2 * STORAGES) {
    draft d = begin(iteration, NULL);
    ferry_model *model = frozen_model(&d, row_length(&d, 256), iteration / STORAGES, true);
    const char *trainable = iteration / STORAGES ? "first" : "first,b";
    ferry_options options = test_options("cpu;train");
    ferry_session *session = train_a_step(model, &options, trainable);
    ferry_model *wide = widened(model);
    ferry_session *expected = train_a_step(wide, &options, trainable);
    ck_assert(has_kernel(session, "weight_only_backward") &&
              !has_kernel(expected, "weight_only_backward"));
    expect_same_weights(session, expected, 1e-4);
    ferry_session_destroy(session);
    ferry_session_destroy(expected);
    ferry_model_destroy(wide);
    ferry_model_destroy(model);
}

TEST_LOOP(stored_weights_are_never_widened_as_a_whole, 3 * STORAGES) {
    enum { RUNS, TRAINS, TRAINS_WITHOUT_DEQUANTIZE };
    const int task = iteration / STORAGES;
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    draft d = begin(iteration, &allocator);
    const long side = row_length(&d, 2048);
    ferry_model *model = frozen_model(&d, (int32_t)side, false,
                                      task != TRAINS_WITHOUT_DEQUANTIZE || d.storage == HALVES);
    ferry_options options = test_options("cpu;train");
    options.allocator = &allocator;
    const long before = account.bytes;
    account.peak = before;
    ferry_session *session =
        task == RUNS ? open_session(model, &options) : train_a_step(model, &options, "first");
    ck_assert_int_lt(account.peak - before, side * side / 2);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
