/* A batch equals its samples run one at a time, however the file treats its first axis. */
#include "support/graphs.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 3, MOST_ELEMENTS = 400 };

typedef struct tangle {
    ferry_builder *builder;
    test_random random;
    int32_t first_axis; /* the lowest that operators may act on */
    bool trains;        /* so every operator needs a derivative */
} tangle;

static int32_t between(tangle *self, int32_t low, int32_t high) {
    return random_between(&self->random, low, high);
}

static ferry_shape shape_of(const tangle *self, int32_t tensor) {
    return ferry_builder_get(self->builder, tensor)->shape;
}

static int32_t list(tangle *self, ferry_shape values) {
    return ferry_builder_integers(self->builder, values.dims, values.rank);
}

static int32_t constant(tangle *self, ferry_shape shape) {
    return random_constant(self->builder, &self->random, "constant", shape, 1);
}

#define APPLY(type, params, ...)                                                                   \
    ferry_builder_apply(self->builder, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), params)

static int32_t random_reshape(tangle *self, int32_t x) {
    ferry_shape from = shape_of(self, x);
    ferry_shape to = {between(self, self->first_axis + 1, 4), {1, 1, 1, 1}};
    int32_t left = (int32_t)ferry_shape_elements(&from);
    if (self->first_axis)
        left /= to.dims[0] = from.dims[0];
    for (int32_t factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            to.dims[between(self, self->first_axis, to.rank - 1)] *= factor;
    return add_reshape(self->builder, x, to);
}

/* As converters write a norm: the statistic loses its axes, and is reshaped or broadcast back. */
static int32_t normalise(tangle *self, int32_t x, int32_t axis) {
    ferry_shape kept = shape_of(self, x);
    ferry_shape axes = {0};
    for (int32_t each = self->first_axis; each < kept.rank; each++)
        if (each == axis || between(self, 0, 1)) {
            axes.dims[axes.rank++] = each;
            kept.dims[each] = 1;
        }
    int32_t mean = APPLY(MEAN, FERRY_PARAMS(.keep_dims = between(self, 0, 1)), x, list(self, axes));
    mean = APPLY(TANH, NULL, mean);
    if (shape_of(self, mean).rank > 0)
        mean = add_reshape(self->builder, mean, kept);
    return APPLY(SUB, NULL, x, mean);
}

static int32_t transpose(tangle *self, int32_t x, int32_t axis) {
    ferry_shape order = {shape_of(self, x).rank, {0, 1, 2, 3, 4, 5}};
    int32_t other = between(self, self->first_axis, order.rank - 1);
    order.dims[axis] = other;
    order.dims[other] = axis;
    return APPLY(TRANSPOSE, NULL, x, list(self, order));
}

static int32_t slice(tangle *self, int32_t x, int32_t axis) {
    ferry_shape end = shape_of(self, x);
    ferry_shape begin = {end.rank};
    ferry_shape step = {end.rank, {1, 1, 1, 1, 1, 1}};
    begin.dims[axis] = between(self, 0, end.dims[axis] - 1);
    int32_t kind = between(self, 0, 2);
    if (kind == 0) {
        end.dims[axis] -= begin.dims[axis];
        return APPLY(SLICE, NULL, x, list(self, begin), list(self, end));
    }
    step.dims[axis] = kind == 1 ? -between(self, 1, 2) : 1;
    return APPLY(STRIDED_SLICE,
                 FERRY_PARAMS(.end_mask = 1 << axis, .shrink_axis_mask = (kind == 2) << axis), x,
                 list(self, begin), list(self, end), list(self, step));
}

static int32_t multiply(tangle *self, int32_t x) {
    ferry_shape shape = shape_of(self, x);
    int32_t depth = shape.dims[shape.rank - 1];
    int32_t kind = shape.rank < 2 ? 0 : between(self, 0, shape.rank > self->first_axis + 1 ? 2 : 1);
    if (kind == 0)
        return APPLY(FULLY_CONNECTED,
                     FERRY_PARAMS(.keep_dims = self->first_axis || between(self, 0, 1)), x,
                     constant(self, FERRY_SHAPE(between(self, 1, 4), depth)));
    if (kind == 1)
        return APPLY(BATCH_MATMUL, NULL, x, constant(self, FERRY_SHAPE(depth, 2)));
    return APPLY(TANH, NULL, APPLY(BATCH_MATMUL, FERRY_PARAMS(.adjoint_x = true), x, x));
}

static int32_t grow_forward_only(tangle *self, int32_t x, int32_t axis) {
    ferry_shape shape = shape_of(self, x);
    int32_t along = list(self, FERRY_SHAPE(axis));
    int32_t kind = between(self, 0, 3);
    if (kind == 0)
        return APPLY(CUMSUM, NULL, x, along);
    if (kind == 1 && !self->first_axis)
        return APPLY(GATHER_ND, NULL, x,
                     ferry_builder_constant(self->builder, "", FERRY_INT32, FERRY_SHAPE(2, 1),
                                            (int32_t[]){shape.dims[0] - 1, 0}));
    int32_t best = APPLY(ARG_MAX, NULL, x, along);
    if (kind == 2)
        return APPLY(GATHER, NULL, constant(self, FERRY_SHAPE(shape.dims[axis], 2)), best);
    return APPLY(ONE_HOT, FERRY_PARAMS(.axis = axis), best, list(self, FERRY_SHAPE(3)),
                 constant(self, FERRY_SCALAR), constant(self, FERRY_SCALAR));
}

static int32_t grow(tangle *self, int32_t x) {
    ferry_shape shape = shape_of(self, x);
    if (shape.rank <= self->first_axis || shape.rank > 4)
        return random_reshape(self, x);
    int32_t axis = between(self, self->first_axis, shape.rank - 1);
    int32_t along = list(self, FERRY_SHAPE(axis));
    ferry_shape each = {shape.rank, {1, 1, 1, 1}};
    int32_t margins[4][2] = {{0}};
    if (ferry_shape_elements(&shape) > MOST_ELEMENTS)
        return APPLY(MEAN, NULL, x, along);
    switch (between(self, 0, self->trains ? 14 : 16)) {
    case 0:
        return random_reshape(self, x);
    case 1:
        return normalise(self, x, axis);
    case 2:
        return transpose(self, x, axis);
    case 3:
        return slice(self, x, axis);
    case 4:
        return multiply(self, x);
    case 5:
        return APPLY(SOFTMAX, NULL, x);
    case 6:
        return APPLY(CONCATENATION, FERRY_PARAMS(.axis = axis), x,
                     self->first_axis ? x : constant(self, shape), APPLY(TANH, NULL, x));
    case 7:
        return APPLY(PACK, FERRY_PARAMS(.axis = axis, .count = 2), APPLY(TANH, NULL, x), x);
    case 8:
        return APPLY(UNPACK, FERRY_PARAMS(.axis = axis), x) + shape.dims[axis] - 1;
    case 9:
        return APPLY(SPLIT, FERRY_PARAMS(.count = shape.dims[axis]), along, x);
    case 10:
        margins[axis][between(self, 0, 1)] = 1;
        return APPLY(PAD, NULL, x,
                     ferry_builder_constant(self->builder, "", FERRY_INT32,
                                            FERRY_SHAPE(shape.rank, 2), margins));
    case 11:
        each.dims[axis] = 2;
        return APPLY(REVERSE_V2, NULL, APPLY(TILE, NULL, x, list(self, each)), along);
    case 12:
        each.dims[axis] = shape.dims[axis] > 1 ? shape.dims[axis] : 2;
        return APPLY(MUL, NULL, x, constant(self, each));
    case 13:
        return APPLY(GATHER, FERRY_PARAMS(.axis = axis), x,
                     list(self, FERRY_SHAPE(shape.dims[axis] - 1, 0)));
    case 14:
        return APPLY(SUM, NULL, APPLY(EXPAND_DIMS, NULL, x, along), along);
    default:
        return grow_forward_only(self, x, axis);
    }
}

/* With `is_opaque`, an operator that no rule knows comes first. */
static ferry_model *tangled_model(uint64_t seed, int32_t file_batch, bool trains, bool is_opaque) {
    tangle made = {ferry_builder_create(NULL), {seed}, file_batch > 1, trains};
    tangle *self = &made;
    int32_t x =
        ferry_builder_input(made.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(file_batch, 3, 4));
    if (is_opaque)
        x = APPLY(DYNAMIC_UPDATE_SLICE, NULL, APPLY(TANH, NULL, x),
                  APPLY(SLICE, NULL, x, list(self, FERRY_SHAPE(0, 0, 0)),
                        list(self, FERRY_SHAPE(-1, 1, 4))),
                  list(self, FERRY_SHAPE(0, 2, 0)));
    x = APPLY(FULLY_CONNECTED, FERRY_PARAMS(.keep_dims = true), x,
              constant(self, FERRY_SHAPE(4, 4)));
    for (int count = between(self, 1, 6); count > 0; count--)
        x = grow(self, x);
    return finish_model(made.builder, x);
}

static float *random_values(uint64_t seed, size_t count) {
    float *values = test_allocate(count * sizeof *values);
    random_floats(&(test_random){seed}, values, count, -1, 1);
    return values;
}

/* `copies` of one sample, which fill a file's own batch. */
static float *repeated(const float *sample, size_t count, int32_t copies) {
    float *values = test_allocate(count * (size_t)copies * sizeof *values);
    for (size_t i = 0; i < count * (size_t)copies; i++)
        values[i] = sample[i % count];
    return values;
}

static void set_input(ferry_session *session, const float *values) {
    size_t bytes = ferry_tensor_bytes(ferry_session_input(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, values, bytes, &test_error));
}

static float step(ferry_session *session, const float *input, const float *target) {
    float loss = 0;
    set_input(session, input);
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, target,
                                       ferry_tensor_bytes(ferry_session_output(session, 0)),
                                       &test_error));
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    return loss;
}

static void expect_near(const float *got, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq_tol(got[i], expected[i], 2e-4F * (1 + fabsf(expected[i])));
}

static int32_t file_batch_of(int iteration) {
    return iteration % 4 == 3 ? 2 : 1;
}

TEST_LOOP(a_batch_s_outputs_are_those_of_its_samples, 300) {
    int32_t file_batch = file_batch_of(iteration);
    bool is_opaque = iteration % 9 == 8;
    ferry_model *model = tangled_model((uint64_t)iteration, file_batch, false, is_opaque);
    ferry_options options = test_options("cpu");
    ferry_session *alone = open_session(model, &options);
    ferry_session *together = open_session(model, &options);
    ASSERT_OK(ferry_session_set_batch(together, SAMPLES, &test_error));
    size_t count = ferry_tensor_elements(ferry_session_output(alone, 0)) / (size_t)file_batch;
    const float *inputs = random_values(1, (size_t)SAMPLES * 12);
    float *results = test_allocate(SAMPLES * count * sizeof *results);
    set_input(together, inputs);
    ASSERT_OK(ferry_session_set_output(together, 0, results, SAMPLES * count * sizeof *results,
                                       &test_error));
    ASSERT_OK(ferry_session_run(together, &test_error));
    ck_assert_int_eq(ferry_session_output(together, 0)->shape.dims[0], SAMPLES);
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        set_input(alone, repeated(inputs + sample * 12, 12, file_batch));
        ASSERT_OK(ferry_session_run(alone, &test_error));
        expect_near(results + sample * count, ferry_session_output_data(alone, 0), count);
    }
    const char *reason = session_report(together)->turn_reason;
    ck_assert_msg((reason != NULL) == is_opaque, "in turn: %s", reason ? reason : "no");
    ferry_session_destroy(alone);
    ferry_session_destroy(together);
    ferry_model_destroy(model);
}

static void expect_mean_of_samples(const ferry_model *model, const ferry_options *tested,
                                   int32_t file_batch, bool in_turn, const char *trainable) {
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1,
                                             .trainable = trainable, .batch = SAMPLES);
    ferry_session *together = open_training(model, tested, &training);
    ck_assert((session_report(together)->turn_reason != NULL) == in_turn);
    size_t count = ferry_tensor_elements(ferry_session_output(together, 0)) / SAMPLES;
    const float *inputs = random_values(1, (size_t)SAMPLES * 12);
    const float *targets = random_values(2, SAMPLES * count);
    float loss = step(together, inputs, targets);

    int32_t weights = ferry_session_weight_count(together);
    float **means = test_allocate((size_t)weights * sizeof *means);
    float mean_loss = 0;
    training.batch = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        ferry_session *alone = open_training(model, &options, &training);
        mean_loss += step(alone, repeated(inputs + sample * 12, 12, file_batch),
                          repeated(targets + sample * count, count, file_batch));
        for (int32_t index = 0; index < weights; index++) {
            const ferry_tensor *weight = ferry_session_weight(alone, index);
            const float *values = read_weight(alone, index);
            means[index] = sample ? means[index] : test_allocate(ferry_tensor_bytes(weight));
            for (size_t i = 0; i < ferry_tensor_elements(weight); i++)
                means[index][i] += values[i] / SAMPLES;
        }
        ferry_session_destroy(alone);
    }
    expect_near(&loss, &(float){mean_loss / SAMPLES}, 1);
    for (int32_t index = 0; index < weights; index++)
        expect_near(read_weight(together, index), means[index],
                    ferry_tensor_elements(ferry_session_weight(together, index)));
    ferry_session_destroy(together);
}

TEST_LOOP(a_batch_s_update_is_the_mean_of_its_samples, 200) {
    SKIP_UNLESS(iteration % 25 != 2 || has_opencl(), "there is no OpenCL device");
    int32_t file_batch = file_batch_of(iteration);
    bool is_opaque = iteration % 3 == 2;
    ferry_model *model = tangled_model(1000 + (uint64_t)iteration, file_batch, true, is_opaque);
    ferry_options options = test_options(iteration % 25 == 2 ? all_backends() : "cpu");
    expect_mean_of_samples(model, &options, file_batch, is_opaque, "constant");
    ferry_model_destroy(model);
}

TEST_LOOP(features_of_any_batch_size_stand_in_for_a_frozen_start, 2) {
    tangle made = {ferry_builder_create(NULL), {1}};
    tangle *self = &made;
    int32_t x = ferry_builder_input(made.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3, 4));
    x = transpose(self, add_reshape(made.builder, x, FERRY_SHAPE(3, 4)), 0);
    if (iteration)
        x = APPLY(DYNAMIC_UPDATE_SLICE, NULL, x, constant(self, FERRY_SHAPE(1, 1)),
                  list(self, FERRY_SHAPE(1, 1)));
    x = add_dense(made.builder, &made.random, APPLY(TANH, NULL, x), 2);
    ferry_model *model = finish_model(made.builder, x);
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = SAMPLES);
    ferry_session *whole = open_training(model, &options, &training);
    ferry_session *cached = open_training(model, &options, &training);
    const float *inputs = random_values(1, (size_t)SAMPLES * 12);
    const float *targets = random_values(2, (size_t)SAMPLES * 8);
    float features[SAMPLES][12];
    ck_assert_uint_eq(ferry_session_feature_bytes(cached), sizeof features[0]);
    for (size_t first = 0, count = 1; first < SAMPLES; first += count++) {
        ASSERT_OK(ferry_session_set_batch(cached, (int32_t)count, &test_error));
        set_input(cached, inputs + first * 12);
        ASSERT_OK(ferry_session_compute_features(cached, features[first],
                                                 count * sizeof features[0], &test_error));
    }
    float loss = 0;
    ASSERT_OK(ferry_session_set_batch(cached, SAMPLES, &test_error));
    ASSERT_OK(ferry_session_set_features(cached, features, sizeof features, &test_error));
    ASSERT_OK(ferry_session_set_target(cached, 0, FERRY_FLOAT32, targets,
                                       ferry_tensor_bytes(ferry_session_output(whole, 0)),
                                       &test_error));
    ASSERT_OK(ferry_session_train_step(cached, &loss, &test_error));
    expect_near(&loss, &(float){step(whole, inputs, targets)}, 1);
    expect_same_weights(cached, whole, 1e-5);
    ferry_session_destroy(whole);
    ferry_session_destroy(cached);
    ferry_model_destroy(model);
}

TEST(a_first_axis_whose_entries_are_combined_is_no_batch) {
    tangle made = {ferry_builder_create(NULL), {1}};
    tangle *self = &made;
    int32_t x = ferry_builder_input(made.builder, "steps", FERRY_FLOAT32, FERRY_SHAPE(5, 4));
    x = APPLY(SUB, NULL, x, APPLY(MEAN, NULL, x, list(self, FERRY_SHAPE(0))));
    ferry_model *model = finish_model(made.builder, add_dense(made.builder, &made.random, x, 2));
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE));
    ASSERT_OK(ferry_session_set_batch(session, 8, &test_error));
    ASSERT_FAILS(ferry_session_prepare(session, &test_error), FERRY_BAD_ARGUMENT,
                 "combines the 5 entries");
    ASSERT_OK(ferry_session_set_batch(session, 5, &test_error));
    ASSERT_OK(ferry_session_prepare(session, &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* An RNN whose state would carry one prediction into the next. */
TEST_LOOP(a_training_session_s_predictions_start_from_fresh_state, 2) {
    tangle made = {ferry_builder_create(NULL), {1}};
    tangle *self = &made;
    bool time_major = iteration;
    int32_t x = ferry_builder_input(made.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3, 4));
    int32_t state = ferry_builder_tensor(made.builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                                       .name = "state",
                                                                       .shape = FERRY_SHAPE(1, 2),
                                                                       .is_variable = true});
    x = APPLY(UNIDIRECTIONAL_SEQUENCE_RNN,
              FERRY_PARAMS(.time_major = time_major, .activation = FERRY_ACTIVATION_TANH),
              time_major ? add_reshape(made.builder, x, FERRY_SHAPE(3, 1, 4)) : x,
              constant(self, FERRY_SHAPE(2, 4)), constant(self, FERRY_SHAPE(2, 2)),
              constant(self, FERRY_SHAPE(2)), state);
    x = add_dense(made.builder, &made.random, add_reshape(made.builder, x, FERRY_SHAPE(1, 6)), 2);
    ferry_model *model = finish_model(made.builder, x);
    ferry_options options = test_options("cpu");
    ferry_session *together =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = 2, .trainable = "last:1"));
    ferry_session *alone = open_session(model, &options);
    const float *inputs = random_values(1, 24);
    set_input(together, inputs);
    for (size_t sample = 0; sample < 2; sample++) {
        ASSERT_OK(ferry_session_run(together, &test_error));
        ASSERT_OK(ferry_session_reset_state(alone, &test_error));
        set_input(alone, inputs + sample * 12);
        ASSERT_OK(ferry_session_run(alone, &test_error));
        expect_near((const float *)ferry_session_output_data(together, 0) + sample * 2,
                    ferry_session_output_data(alone, 0), 2);
    }
    ck_assert((session_report(together)->turn_reason != NULL) == time_major);
    ferry_session_destroy(alone);
    ferry_session_destroy(together);
    ferry_model_destroy(model);
}

static void *allocate_dirty(void *user, size_t bytes, size_t alignment) {
    (void)user;
    size_t rounded = (bytes + alignment) / alignment * alignment;
    return memset(aligned_alloc(alignment, rounded), 0xFF, rounded);
}

static void release_dirty(void *user, void *memory) {
    (void)user;
    free(memory);
}

/* The stage that trains is planned only when the first sample reaches it. */
TEST(samples_take_turns_through_a_shape_that_depends_on_them) {
    tangle made = {ferry_builder_create(NULL), {1}};
    tangle *self = &made;
    int32_t x = ferry_builder_input(made.builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 12));
    int32_t places =
        ferry_builder_tensor(made.builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                           .name = "places",
                                                           .type = FERRY_INT64,
                                                           .shape = FERRY_SHAPE(1, 2)});
    int32_t positive = APPLY(GREATER, NULL, x, constant(self, FERRY_SCALAR));
    ferry_builder_operator(made.builder,
                           &(ferry_operator){.size = sizeof(ferry_operator),
                                             .type = FERRY_OP_WHERE,
                                             .input_count = 1,
                                             .inputs = &positive,
                                             .output_count = 1,
                                             .outputs = &places,
                                             .params = {.size = sizeof(ferry_params)}});
    x = APPLY(SUM, NULL, APPLY(GATHER_ND, NULL, x, places), list(self, FERRY_SHAPE(0)));
    x = add_dense(made.builder, &made.random, add_reshape(made.builder, x, FERRY_SHAPE(1, 1)), 2);
    ferry_model *model = finish_model(made.builder, x);
    ferry_options options = test_options("cpu");
    options.allocator = &(ferry_allocator){.allocate = allocate_dirty, .release = release_dirty};
    expect_mean_of_samples(model, &options, 1, true, "last:1");
    ferry_model_destroy(model);
}
