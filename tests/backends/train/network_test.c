/* Whole networks, which go through every method of a layer. */
#include "gradient_check.h"

#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

enum { BATCH = 6, CLASSES = 7 };

static int32_t layer(trial *t, ferry_operator_type type, int32_t x, ferry_shape shape,
                     int32_t stride) {
    int32_t outputs = shape.dims[type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0];
    float bound = sqrtf(5 * (float)outputs / (float)ferry_shape_elements(&shape));
    int32_t w = variable_between(t, shape, -bound, bound);
    int32_t b = variable_between(t, FERRY_SHAPE(outputs), 0, 0.2F);
    return ferry_builder_apply(
        t->builder, type, FERRY_LIST(x, w, b),
        FERRY_PARAMS(.stride_h = stride, .stride_w = stride, .activation = FERRY_ACTIVATION_RELU6));
}

static int32_t halve(trial *t, int32_t x) {
    return ferry_builder_apply(
        t->builder, FERRY_OP_MAX_POOL_2D, FERRY_LIST(x),
        FERRY_PARAMS(.filter_h = 2, .filter_w = 2, .stride_h = 2, .stride_w = 2));
}

static int32_t add_network(trial *t, int32_t x) {
    x = halve(t, layer(t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(16, 3, 3, 3), 1));
    int32_t y = layer(t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(16, 3, 3, 16), 1);
    x = ferry_builder_apply(t->builder, FERRY_OP_ADD, FERRY_LIST(x, y),
                            FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU));
    x = layer(t, FERRY_OP_DEPTHWISE_CONV_2D, x, FERRY_SHAPE(1, 3, 3, 16), 1);
    x = layer(t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(24, 1, 1, 16), 1);
    x = layer(t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(20, 3, 3, 24), 2);
    return layer(t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(CLASSES, 6 * 6 * 20), 1);
}

static ferry_model *build_network(trial *t) {
    int32_t x = ferry_builder_input(t->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(BATCH, 24, 24, 3));
    return finish_model(t->builder, add_network(t, x));
}

static ferry_session *open_network(const trial *t, const ferry_model *model,
                                   ferry_optimizer optimizer) {
    static const int32_t labels[BATCH] = {3, 0, 6, 1, 1, 4};
    ferry_session *session =
        open_training(t, model, FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = optimizer));
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error));
    return session;
}

static void train(ferry_session *session, int steps) {
    float loss;
    for (int step = 0; step < steps; step++)
        ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
}

TEST_LOOP(a_resumed_run_equals_an_unbroken_one_bit_for_bit, 6) {
    trial t = begin_trial(iteration);
    ferry_model *model = build_network(&t);
    ferry_session *unbroken = open_network(&t, model, FERRY_OPTIMIZER_ADAM);
    ferry_session *first = open_network(&t, model, FERRY_OPTIMIZER_ADAM);
    ferry_session *second = open_network(&t, model, FERRY_OPTIMIZER_ADAM);
    const char *path = test_path("checkpoint");
    train(unbroken, 4);
    train(first, 2);
    ASSERT_OK(ferry_session_save_checkpoint(first, path, NULL, &test_error));
    ASSERT_OK(ferry_session_load_checkpoint(second, path, NULL, &test_error));
    train(second, 2);
    for (int32_t i = 0; i < ferry_session_weight_count(unbroken); i++)
        ck_assert(memcmp(read_weight(second, i), read_weight(unbroken, i),
                         ferry_tensor_bytes(ferry_session_weight(unbroken, i))) == 0);
    ferry_session_destroy(unbroken);
    ferry_session_destroy(first);
    ferry_session_destroy(second);
    ferry_model_destroy(model);
}

static bool uses_kernel(ferry_session *session, const char *name) {
    const ferry_plan_report *report = session_report(session);
    for (int32_t i = 0; i < report->step_count; i++)
        if (strstr(report->steps[i]->kernel, name))
            return true;
    return false;
}

static void expect_same_steps(ferry_session *got, ferry_session *expected, int steps) {
    int32_t count = ferry_session_weight_count(got);
    float **before = test_allocate((size_t)count * sizeof *before);
    for (int32_t i = 0; i < count; i++)
        before[i] = read_weight(got, i);
    train(got, steps);
    train(expected, steps);
    for (int32_t i = 0; i < count; i++) {
        float *change = read_weight(got, i), *expected_change = read_weight(expected, i);
        size_t elements = ferry_tensor_elements(ferry_session_weight(got, i));
        for (size_t j = 0; j < elements; j++)
            change[j] -= before[i][j], expected_change[j] -= before[i][j];
        ASSERT_CLOSE(change, expected_change, elements, 2e-3);
    }
}

/* A reshape between two layers keeps them out of one chain. */
static int32_t part(trial *t, int32_t x, bool parted) {
    const ferry_shape shape = ferry_builder_get(t->builder, x)->shape;
    int32_t same = ferry_builder_integers(t->builder, shape.dims, shape.rank);
    return parted ? ferry_builder_apply(t->builder, FERRY_OP_RESHAPE, FERRY_LIST(x, same), NULL)
                  : x;
}

static ferry_session *open_tower(int iteration, bool parted) {
    trial t = begin_trial(iteration);
    t.accumulates = false;
    int32_t x = ferry_builder_input(t.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(BATCH, 97, 93, 2));
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(8, 3, 3, 2), 1), parted);
    x = part(&t, layer(&t, FERRY_OP_DEPTHWISE_CONV_2D, x, FERRY_SHAPE(1, 3, 3, 8), 1), parted);
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(16, 1, 1, 8), 1), parted);
    x = part(&t, halve(&t, x), parted);
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(16, 3, 3, 16), 1), parted);
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(5, 3, 3, 16), 3), parted);
    x = layer(&t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(CLASSES, 17 * 16 * 5), 1);
    ferry_model *model = finish_model(t.builder, x);
    ferry_session *session = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    ferry_model_destroy(model);
    return session;
}

TEST_LOOP(chained_layers_take_the_same_step, 6) {
    ferry_session *chained = open_tower(iteration, false), *parted = open_tower(iteration, true);
    expect_same_steps(chained, parted, 1);
    ck_assert(uses_kernel(chained, "+depthwise_backward"));
    ck_assert(!uses_kernel(parted, "_backward+"));
    ferry_session_destroy(chained);
    ferry_session_destroy(parted);
}

/* Depthwise layers of both strides between products, on ragged channels and odd sides. */
static ferry_session *open_separable(int iteration, bool parted) {
    trial t = begin_trial(iteration);
    t.accumulates = false;
    int32_t channels = pick(&t, 7, 21), height = pick(&t, 75, 90), width = pick(&t, 75, 90);
    int32_t x =
        ferry_builder_input(t.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(BATCH, height, width, 4));
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(channels, 1, 1, 4), 1), parted);
    for (int32_t stride = 1; stride <= 2; stride++) {
        ferry_shape taps = FERRY_SHAPE(1, 3, 3, channels);
        x = part(&t, layer(&t, FERRY_OP_DEPTHWISE_CONV_2D, x, taps, stride), parted);
        ferry_shape wider = FERRY_SHAPE(channels + 16, 1, 1, channels);
        x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, wider, 1), parted);
        channels += 16;
    }
    x = part(&t, halve(&t, x), parted);
    int32_t features = (height + 3) / 4 * ((width + 3) / 4) * channels;
    x = layer(&t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(CLASSES, features), 1);
    ferry_model *model = finish_model(t.builder, x);
    ferry_session *session = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    ferry_model_destroy(model);
    return session;
}

TEST_LOOP(a_chain_passes_activations_inside_its_kernels, EVERY_SETTING) {
    ferry_session *chained = open_separable(iteration, false);
    ferry_session *parted = open_separable(iteration, true);
    expect_same_steps(chained, parted, 1);
    ck_assert(uses_kernel(chained, "dense_backward+depthwise_backward"));
    ferry_session_destroy(chained);
    ferry_session_destroy(parted);
}

/* Many small images, which a fully connected layer flattens without a reshape. */
static ferry_session *open_flattened(int iteration, bool parted) {
    enum { IMAGES = 240, SIDE = 3, CHANNELS = 16, HIDDEN = 10 };
    trial t = begin_trial(iteration);
    t.accumulates = false;
    t.options = "cpu.provider=ferry";
    ferry_shape images = FERRY_SHAPE(BATCH * IMAGES, SIDE, SIDE, CHANNELS);
    int32_t x = ferry_builder_input(t.builder, "x", FERRY_FLOAT32, images);
    x = part(&t, layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(CHANNELS, 1, 1, CHANNELS), 1), true);
    x = part(&t, layer(&t, FERRY_OP_DEPTHWISE_CONV_2D, x, FERRY_SHAPE(1, 3, 3, CHANNELS), 1),
             parted);
    ferry_shape flat = FERRY_SHAPE(HIDDEN, SIDE * SIDE * CHANNELS);
    x = part(&t, layer(&t, FERRY_OP_FULLY_CONNECTED, x, flat, 1), true);
    ferry_shape last = FERRY_SHAPE(CLASSES, IMAGES * HIDDEN);
    ferry_model *model = finish_model(t.builder, layer(&t, FERRY_OP_FULLY_CONNECTED, x, last, 1));
    ferry_session *session = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    ferry_model_destroy(model);
    return session;
}

TEST_LOOP(a_chain_finds_the_bias_gradient_of_a_flattened_layer, 3) {
    ferry_session *chained = open_flattened(iteration, false);
    ferry_session *parted = open_flattened(iteration, true);
    expect_same_steps(chained, parted, 1);
    /* A smaller cache does not hold a slice of such rows. */
    if (sysconf(_SC_LEVEL2_CACHE_SIZE) >= 512L * 1024)
        ck_assert(uses_kernel(chained, "dense_backward+depthwise_backward"));
    ferry_session_destroy(chained);
    ferry_session_destroy(parted);
}

/* Pointwise layers of ragged widths, with a shortcut whose derivative is added to. */
static ferry_session *open_pointwise(int iteration, const char *options) {
    trial t = begin_trial(iteration);
    t.options = options;
    ferry_shape shape = FERRY_SHAPE(BATCH, pick(&t, 9, 20), 19, pick(&t, 32, 140));
    int32_t x = ferry_builder_input(t.builder, "x", FERRY_FLOAT32, shape);
    int32_t width = pick(&t, 32, 72), middle = pick(&t, 32, iteration % 2 ? 72 : 300);
    x = layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(width, 1, 1, shape.dims[3]), 1);
    int32_t y = layer(&t, FERRY_OP_CONV_2D, x, FERRY_SHAPE(middle, 1, 1, width), 1);
    y = layer(&t, FERRY_OP_CONV_2D, y, FERRY_SHAPE(width, 1, 1, middle), 1);
    x = ferry_builder_apply(t.builder, FERRY_OP_ADD, FERRY_LIST(x, y), NULL);
    x = layer(&t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(CLASSES, shape.dims[1] * 19 * width), 1);
    ferry_model *model = finish_model(t.builder, x);
    ferry_session *session = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    ferry_model_destroy(model);
    return session;
}

TEST_LOOP(skipping_the_zeros_of_a_derivative_takes_the_same_step, EVERY_SETTING) {
    ferry_session *skipping = open_pointwise(iteration, NULL);
    ferry_session *plain = open_pointwise(iteration, "cpu.isa=portable");
    expect_same_steps(skipping, plain, 1);
    ferry_session_destroy(skipping);
    ferry_session_destroy(plain);
}

/* A filter that passes through an operator has its gradient stored. */
static ferry_session *open_dense(int iteration, bool stores_gradient) {
    static const int32_t batches[] = {1, 7, 32, 33, 64};
    trial t = begin_trial(iteration);
    t.accumulates = stores_gradient;
    t.options = "cpu.provider=ferry";
    int32_t batch = batches[iteration % 5], inputs = pick(&t, 100, 300);
    int32_t width = pick(&t, 90, iteration % 2 ? 150 : 600);
    int32_t x = ferry_builder_input(t.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(batch, inputs));
    x = layer(&t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(width, inputs), 1);
    ferry_model *model = finish_model(t.builder, x);
    int optimizer = iteration / 6;
    ferry_session *session = open_training(
        &t, model,
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = optimizer == 2 ? 1e-3F : 0.5F,
                       .optimizer = optimizer == 2 ? FERRY_OPTIMIZER_ADAM : FERRY_OPTIMIZER_SGD,
                       .momentum = optimizer == 1 ? 0.9F : 0));
    ferry_model_destroy(model);
    /* Below every result, so that no derivative is nearly zero, which Adam would magnify. */
    size_t count = (size_t)batch * (size_t)width;
    float *targets = test_allocate(count * sizeof *targets);
    random_floats(&t.random, targets, count, -2, -1);
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, targets, count * sizeof *targets,
                                       &test_error));
    return session;
}

TEST_LOOP(a_gradient_fused_with_its_optimizer_takes_the_same_steps, 3 * 6) {
    ferry_session *fused = open_dense(iteration, false), *stored = open_dense(iteration, true);
    expect_same_steps(fused, stored, 3);
    ck_assert(uses_kernel(fused, iteration < 12 ? "dense_gradient+sgd" : "dense_gradient+adam"));
    ck_assert(!uses_kernel(stored, "dense_gradient+"));
    ferry_session_destroy(fused);
    ferry_session_destroy(stored);
}

static const struct {
    const char *options, *library, *kernel;
} providers[] = {
    {"cpu.provider=openblas", "libopenblas.so.0", "openblas_sgemm"},
#ifdef FERRY_HAS_ONEDNN
    {"cpu.provider=onednn", "libdnnl.so.2", "onednn_conv_backward"},
#endif
};

TEST_LOOP(libraries_take_the_same_step, 6 * sizeof providers / sizeof *providers) {
    SKIP_UNLESS(dlopen(providers[iteration / 6].library, RTLD_NOW), "its library is not installed");
    trial t = begin_trial(iteration);
    ferry_model *model = build_network(&t);
    ferry_session *own = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    t.options = providers[iteration / 6].options;
    ferry_session *library = open_network(&t, model, FERRY_OPTIMIZER_SGD);
    expect_same_steps(library, own, 1);
    ck_assert(uses_kernel(library, providers[iteration / 6].kernel));
    ck_assert(!uses_kernel(own, providers[iteration / 6].kernel));
    ferry_session_destroy(own);
    ferry_session_destroy(library);
    ferry_model_destroy(model);
}

TEST(an_operator_without_a_backward_kernel_is_named) {
    trial t = begin_trial(0);
    int32_t x = ferry_builder_input(t.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(2, 5));
    x = layer(&t, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(3, 5), 1);
    ferry_model *model = finish_model(
        t.builder, ferry_builder_apply(t.builder, FERRY_OP_FLOOR, FERRY_LIST(x), NULL));
    ferry_options options = test_options("train");
    ferry_session *session;
    ASSERT_FAILS(ferry_session_create_for_training(model, &options,
                                                   &FERRY_TRAINING(.loss = FERRY_LOSS_MSE),
                                                   &session, &test_error),
                 FERRY_UNSUPPORTED, "FLOOR");
    ferry_model_destroy(model);
}
