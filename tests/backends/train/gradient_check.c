#include "gradient_check.h"

#include "cpu/isas.h"

#include <math.h>
#include <stdio.h>

#define NUDGE 0x1p-9F
#define TOLERANCE 3e-3  /* of the gradient's largest value */
#define LEAST_KINK 2e-5 /* more than rounding or curvature gives */
#define SAMPLED_ELEMENTS 10

trial begin_trial(int iteration) {
    return (trial){.builder = ferry_builder_create(NULL),
                   .random = {7919 * (uint64_t)iteration + 1},
                   .iteration = iteration,
                   .accumulates = iteration / 3 % 2 == 1};
}

int32_t pick(trial *t, int32_t low, int32_t high) {
    return random_between(&t->random, low, high);
}

ferry_shape pick_shape(trial *t, int32_t rank) {
    ferry_shape shape = {rank, {0}};
    for (int32_t axis = 0; axis < rank; axis++)
        shape.dims[axis] = pick(t, 2, axis == rank - 1 ? 37 : 5);
    return shape;
}

ferry_activation pick_activation(trial *t) {
    int32_t activation = pick(t, -3, FERRY_ACTIVATION_TANH);
    if (activation <= 0)
        return FERRY_ACTIVATION_NONE;
    t->has_kinks |= activation != FERRY_ACTIVATION_TANH;
    return (ferry_activation)activation;
}

static int32_t scalar(trial *t, float value) {
    return ferry_builder_constant(t->builder, "scalar", FERRY_FLOAT32, FERRY_SCALAR, &value);
}

int32_t variable_of(trial *t, ferry_shape shape, const float *values) {
    char name[32];
    (void)snprintf(name, sizeof name, "variable%d", t->variables++);
    int32_t weight = ferry_builder_constant(t->builder, name, FERRY_FLOAT32, shape, values);
    if (!t->accumulates)
        return weight;
    /* Operators would not share a bias that is a constant. */
    return ferry_builder_apply(t->builder, FERRY_OP_MUL, FERRY_LIST(weight, scalar(t, 1)), NULL);
}

static float *random_values(trial *t, size_t count, float low, float high) {
    float *values = test_allocate(count * sizeof(float));
    random_floats(&t->random, values, count, low, high);
    return values;
}

int32_t variable_between(trial *t, ferry_shape shape, float low, float high) {
    return variable_of(t, shape, random_values(t, ferry_shape_elements(&shape), low, high));
}

int32_t variable(trial *t, ferry_shape shape) {
    return variable_between(t, shape, -1, 1);
}

ferry_session *open_training(const trial *t, const ferry_model *model, ferry_training training) {
    bool avx2 = t->iteration % 3 == 1;
    bool best = t->iteration % 3 == 0 || (avx2 && !has_features(CPU_AVX2));
    char backend_options[128];
    (void)snprintf(backend_options, sizeof backend_options, "cpu.isa=%s;%s",
                   best   ? "auto"
                   : avx2 ? "avx2"
                          : "portable",
                   t->options ? t->options : "");
    ferry_options options = test_options("train");
    options.backend_options = backend_options;
    options.threads = 1 + t->iteration / 2 % 3;
    /* By name, since a pattern would leave out scalars. */
    char *names = test_allocate(32 * (size_t)t->variables + 1);
    for (int i = 0; i < t->variables; i++)
        (void)snprintf(names + strlen(names), 32, "variable%d,", i);
    training.trainable = names;
    ferry_session *session;
    ASSERT_OK(ferry_session_create_for_training(model, &options, &training, &session, &test_error));
    set_random_inputs(session, (uint64_t)t->iteration);
    return session;
}

float *read_weight(ferry_session *session, int32_t index) {
    size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, index));
    float *values = test_allocate(bytes);
    ASSERT_OK(ferry_session_read_weight(session, index, values, bytes, &test_error));
    return values;
}

static void write_weight(ferry_session *session, int32_t index, const float *values) {
    size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, index));
    ASSERT_OK(ferry_session_write_weight(session, index, values, bytes, &test_error));
}

/* The function whose gradient is checked: the output's values, each times its coefficient. */
typedef struct objective {
    ferry_session *session;
    size_t count;
    float *coefficients;
    float **weights, **gradients;
} objective;

static const float *run(const objective *goal) {
    ASSERT_OK(ferry_session_run(goal->session, &test_error));
    return ferry_session_output_data(goal->session, 0);
}

/* With these targets the squared error has the objective's gradient, which one step subtracts. */
static void find_gradients(objective *goal) {
    ferry_session *session = goal->session;
    const float *output = run(goal);
    float *target = test_allocate(goal->count * sizeof(float));
    for (size_t i = 0; i < goal->count; i++)
        target[i] = output[i] - goal->coefficients[i] * (float)goal->count / 2;
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, target,
                                       goal->count * sizeof(float), &test_error));
    int32_t count = ferry_session_weight_count(session);
    goal->weights = test_allocate((size_t)count * sizeof(float *));
    goal->gradients = test_allocate((size_t)count * sizeof(float *));
    for (int32_t index = 0; index < count; index++)
        goal->weights[index] = read_weight(session, index);
    float loss;
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    for (int32_t index = 0; index < count; index++) {
        float *gradient = goal->gradients[index] = read_weight(session, index);
        for (size_t i = 0; i < ferry_tensor_elements(ferry_session_weight(session, index)); i++)
            gradient[i] = goal->weights[index][i] - gradient[i];
        write_weight(session, index, goal->weights[index]);
    }
}

static objective open_objective(trial *t, int32_t output, float lowest_coefficient) {
    ferry_model *model = finish_model(t->builder, output);
    objective goal = {
        open_training(t, model, FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1))};
    ferry_model_destroy(model);
    goal.count = ferry_tensor_elements(ferry_session_output(goal.session, 0));
    goal.coefficients = random_values(t, goal.count, lowest_coefficient, 1);
    find_gradients(&goal);
    return goal;
}

static const float *outputs_at(const objective *goal, int32_t index, const float *direction,
                               float distance) {
    size_t count = ferry_tensor_elements(ferry_session_weight(goal->session, index));
    float *moved = test_allocate(count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        moved[i] = goal->weights[index][i] + distance * direction[i];
    write_weight(goal->session, index, moved);
    size_t bytes = goal->count * sizeof(float);
    return memcpy(test_allocate(bytes), run(goal), bytes);
}

/* The slope must match the central difference. An output that crosses a kink may be off by half
 * the gap between its differences to either side, and rounding adds to the tolerance too. */
static void check_direction(const objective *goal, int32_t index, const float *direction) {
    const ferry_tensor *weight = ferry_session_weight(goal->session, index);
    double slope = 0, largest = 0, energy = 0, difference = 0, kinks = 0;
    for (size_t i = 0; i < ferry_tensor_elements(weight); i++) {
        slope += (double)goal->gradients[index][i] * direction[i];
        largest = fmax(largest, fabsf(goal->gradients[index][i]));
    }
    const float *below = outputs_at(goal, index, direction, -NUDGE);
    const float *above = outputs_at(goal, index, direction, NUDGE);
    const float *centre = outputs_at(goal, index, direction, 0);
    for (size_t i = 0; i < goal->count; i++) {
        double gap = fabs((double)above[i] - 2.0 * centre[i] + below[i]);
        kinks += gap > LEAST_KINK ? gap * fabsf(goal->coefficients[i]) / (2 * NUDGE) : 0;
        difference += ((double)above[i] - below[i]) * goal->coefficients[i] / (2 * NUDGE);
        energy += (double)centre[i] * centre[i];
    }
    double rounding = 1e-6 * sqrt(energy) / NUDGE;
    ck_assert_msg(fabs(slope - difference) <= TOLERANCE * largest + kinks + rounding,
                  "%s: the gradient gives a slope of %g, and finite differences %g", weight->name,
                  slope, difference);
}

void check_network(trial *t, int32_t output) {
    objective goal = open_objective(t, output, -1);
    ck_assert_int_ge(ferry_session_weight_count(goal.session), t->variables);
    for (int32_t index = 0; index < ferry_session_weight_count(goal.session); index++) {
        size_t count = ferry_tensor_elements(ferry_session_weight(goal.session, index));
        float *unit = test_allocate(count * sizeof(float));
        for (int sample = 0; sample < (t->has_kinks ? SAMPLED_ELEMENTS : 2); sample++) {
            size_t element = sample == 0 ? count - 1 : (size_t)pick(t, 0, (int32_t)count - 1);
            unit[element] = 1;
            check_direction(&goal, index, unit);
            unit[element] = 0;
        }
        /* Moving all elements at once covers them all, but would cross too many kinks. */
        for (int sample = 0; sample < 3 && !t->has_kinks; sample++)
            check_direction(&goal, index, random_values(t, count, -1, 1));
    }
    ferry_session_destroy(goal.session);
}

/* A model needs an input, which shifts the output here. */
static int32_t add_input(trial *t, int32_t output) {
    int32_t shift = ferry_builder_input(t->builder, "shift", FERRY_FLOAT32, FERRY_SHAPE(1));
    return ferry_builder_apply(t->builder, FERRY_OP_ADD, FERRY_LIST(output, shift), NULL);
}

void check_operator(trial *t, ferry_operator_type type, const int32_t *inputs, int32_t input_count,
                    const ferry_params *params) {
    ferry_builder *builder = t->builder;
    int32_t output = ferry_builder_apply(builder, type, inputs, input_count, params);
    if (t->accumulates) {
        int32_t again = ferry_builder_apply(builder, type, inputs, input_count, params);
        again =
            ferry_builder_apply(builder, FERRY_OP_MUL, FERRY_LIST(again, scalar(t, 0.5F)), NULL);
        output = ferry_builder_apply(builder, FERRY_OP_ADD, FERRY_LIST(output, again), NULL);
    }
    check_network(t, add_input(t, output));
}

void expect_gradient_of_sum(trial *t, int32_t output, const float *expected) {
    objective goal = open_objective(t, add_input(t, output), 1);
    size_t count = ferry_tensor_elements(ferry_session_weight(goal.session, 0));
    ASSERT_CLOSE(goal.gradients[0], expected, count, 1e-5);
    ferry_session_destroy(goal.session);
}
