#include "gradient_check.h"

#include <math.h>
#include <stdio.h>

#define NUDGE 0x1p-9F
#define TOLERANCE 3e-3 /* of the gradient's largest value */
#define SAMPLED_ELEMENTS 10

trial begin_trial(int iteration) {
    return (trial){.builder = ferry_builder_create(NULL),
                   .random = {7919 * (uint64_t)iteration + 1},
                   .iteration = iteration};
}

int32_t pick(trial *trial, int32_t low, int32_t high) {
    return random_between(&trial->random, low, high);
}

ferry_shape pick_shape(trial *trial, int32_t rank) {
    ferry_shape shape = {rank, {0}};
    for (int32_t axis = 0; axis < rank; axis++)
        shape.dims[axis] = pick(trial, 2, axis == rank - 1 ? 37 : 5);
    return shape;
}

ferry_activation pick_activation(trial *trial) {
    int32_t activation = pick(trial, -3, FERRY_ACTIVATION_TANH);
    if (activation <= 0)
        return FERRY_ACTIVATION_NONE;
    trial->has_kinks |= activation != FERRY_ACTIVATION_TANH;
    return (ferry_activation)activation;
}

static int32_t scalar(trial *trial, float value) {
    return ferry_builder_constant(trial->builder, "scalar", FERRY_FLOAT32, FERRY_SCALAR, &value);
}

static bool accumulates(const trial *trial) {
    return trial->iteration / 3 % 2 == 1;
}

int32_t variable_of(trial *trial, ferry_shape shape, const float *values) {
    char name[32];
    (void)snprintf(name, sizeof name, "variable%d", trial->variables++);
    int32_t weight = ferry_builder_constant(trial->builder, name, FERRY_FLOAT32, shape, values);
    if (!accumulates(trial))
        return weight;
    /* Operators would not share a bias that is a constant. */
    return ferry_builder_apply(trial->builder, FERRY_OP_MUL, FERRY_LIST(weight, scalar(trial, 1)),
                               NULL);
}

static float *random_values(trial *trial, size_t count, float low, float high) {
    float *values = test_allocate(count * sizeof(float));
    random_floats(&trial->random, values, count, low, high);
    return values;
}

int32_t variable_between(trial *trial, ferry_shape shape, float low, float high) {
    return variable_of(trial, shape, random_values(trial, ferry_shape_elements(&shape), low, high));
}

int32_t variable(trial *trial, ferry_shape shape) {
    return variable_between(trial, shape, -1, 1);
}

ferry_session *open_training(const trial *trial, const ferry_model *model,
                             ferry_training training) {
    static const char *const instruction_sets[] = {"auto", "avx2", "portable"};
    char backend_options[128];
    (void)snprintf(backend_options, sizeof backend_options, "cpu.isa=%s;%s",
                   instruction_sets[trial->iteration % 3], trial->options ? trial->options : "");
    ferry_options options = test_options("train");
    options.backend_options = backend_options;
    options.threads = 1 + trial->iteration / 2 % 3;
    training.trainable = "variable*";
    ferry_session *session;
    ASSERT_OK(ferry_session_create_for_training(model, &options, &training, &session, &test_error));
    set_random_inputs(session, (uint64_t)trial->iteration);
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

static const float *run(const objective *objective) {
    ASSERT_OK(ferry_session_run(objective->session, &test_error));
    return ferry_session_output_data(objective->session, 0);
}

/* With these targets the squared error has the objective's gradient, which one step subtracts. */
static void find_gradients(objective *objective) {
    ferry_session *session = objective->session;
    const float *output = run(objective);
    float *target = test_allocate(objective->count * sizeof(float));
    for (size_t i = 0; i < objective->count; i++)
        target[i] = output[i] - objective->coefficients[i] * (float)objective->count / 2;
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, target,
                                       objective->count * sizeof(float), &test_error));
    int32_t count = ferry_session_weight_count(session);
    objective->weights = test_allocate((size_t)count * sizeof(float *));
    objective->gradients = test_allocate((size_t)count * sizeof(float *));
    for (int32_t index = 0; index < count; index++)
        objective->weights[index] = read_weight(session, index);
    float loss;
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    for (int32_t index = 0; index < count; index++) {
        float *gradient = objective->gradients[index] = read_weight(session, index);
        for (size_t i = 0; i < ferry_tensor_elements(ferry_session_weight(session, index)); i++)
            gradient[i] = objective->weights[index][i] - gradient[i];
        write_weight(session, index, objective->weights[index]);
    }
}

static objective open_objective(trial *trial, int32_t output, float lowest_coefficient) {
    ferry_model *model = finish_model(trial->builder, output);
    objective objective = {
        open_training(trial, model, FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1))};
    ferry_model_destroy(model);
    objective.count = ferry_tensor_elements(ferry_session_output(objective.session, 0));
    objective.coefficients = random_values(trial, objective.count, lowest_coefficient, 1);
    find_gradients(&objective);
    return objective;
}

static double value_at(const objective *objective, int32_t index, const float *direction,
                       float distance, float *moved) {
    size_t count = ferry_tensor_elements(ferry_session_weight(objective->session, index));
    for (size_t i = 0; i < count; i++)
        moved[i] = objective->weights[index][i] + distance * direction[i];
    write_weight(objective->session, index, moved);
    const float *output = run(objective);
    double value = 0;
    for (size_t i = 0; i < objective->count; i++)
        value += (double)output[i] * objective->coefficients[i];
    return value;
}

/* The slope must match the central difference, or at a kink be no further from it than the
 * differences to either side are from each other. Rounding in the outputs adds to the tolerance. */
static void check_direction(const objective *objective, int32_t index, const float *direction) {
    const ferry_tensor *weight = ferry_session_weight(objective->session, index);
    float *moved = test_allocate(ferry_tensor_bytes(weight));
    double slope = 0, largest = 0, energy = 0;
    for (size_t i = 0; i < ferry_tensor_elements(weight); i++) {
        slope += (double)objective->gradients[index][i] * direction[i];
        largest = fmax(largest, fabsf(objective->gradients[index][i]));
    }
    double below = value_at(objective, index, direction, -NUDGE, moved);
    double above = value_at(objective, index, direction, NUDGE, moved);
    double centre = value_at(objective, index, direction, 0, moved);
    const float *output = ferry_session_output_data(objective->session, 0);
    for (size_t i = 0; i < objective->count; i++)
        energy += (double)output[i] * output[i];
    double difference = (above - below) / (2 * NUDGE);
    double bend = fabs(above - 2 * centre + below) / NUDGE;
    double rounding = 1e-6 * sqrt(energy) / NUDGE;
    ck_assert_msg(fabs(slope - difference) <= TOLERANCE * largest + bend + rounding,
                  "%s: the gradient gives a slope of %g, and finite differences %g", weight->name,
                  slope, difference);
}

void check_network(trial *trial, int32_t output) {
    objective objective = open_objective(trial, output, -1);
    ck_assert_int_ge(ferry_session_weight_count(objective.session), trial->variables);
    for (int32_t index = 0; index < ferry_session_weight_count(objective.session); index++) {
        size_t count = ferry_tensor_elements(ferry_session_weight(objective.session, index));
        float *unit = test_allocate(count * sizeof(float));
        for (int sample = 0; sample < (trial->has_kinks ? SAMPLED_ELEMENTS : 2); sample++) {
            size_t element = sample == 0 ? count - 1 : (size_t)pick(trial, 0, (int32_t)count - 1);
            unit[element] = 1;
            check_direction(&objective, index, unit);
            unit[element] = 0;
        }
        /* Moving all elements at once covers them all, but would cross too many kinks. */
        for (int sample = 0; sample < 3 && !trial->has_kinks; sample++)
            check_direction(&objective, index, random_values(trial, count, -1, 1));
    }
    ferry_session_destroy(objective.session);
}

/* A model needs an input, which shifts the output here. */
static int32_t add_input(trial *trial, int32_t output) {
    int32_t shift = ferry_builder_input(trial->builder, "shift", FERRY_FLOAT32, FERRY_SHAPE(1));
    return ferry_builder_apply(trial->builder, FERRY_OP_ADD, FERRY_LIST(output, shift), NULL);
}

void check_operator(trial *trial, ferry_operator_type type, const int32_t *inputs,
                    int32_t input_count, const ferry_params *params) {
    ferry_builder *builder = trial->builder;
    int32_t output = ferry_builder_apply(builder, type, inputs, input_count, params);
    if (accumulates(trial)) {
        int32_t again = ferry_builder_apply(builder, type, inputs, input_count, params);
        again = ferry_builder_apply(builder, FERRY_OP_MUL, FERRY_LIST(again, scalar(trial, 0.5F)),
                                    NULL);
        output = ferry_builder_apply(builder, FERRY_OP_ADD, FERRY_LIST(output, again), NULL);
    }
    check_network(trial, add_input(trial, output));
}

void expect_gradient_of_sum(trial *trial, int32_t output, const float *expected) {
    objective objective = open_objective(trial, add_input(trial, output), 1);
    size_t count = ferry_tensor_elements(ferry_session_weight(objective.session, 0));
    ASSERT_CLOSE(objective.gradients[0], expected, count, 1e-5);
    ferry_session_destroy(objective.session);
}
