#include "gradient_check.h"

#include <math.h>

enum { ROWS = 45, CLASSES = 37, COUNT = ROWS * CLASSES };

/* The model's logits are its one weight, so a step shows the loss's derivative. */
static ferry_session *open_logits(trial *t, float beta, ferry_training training) {
    static const float zero = 0;
    int32_t input = ferry_builder_input(t->builder, "zero", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t logits = variable_between(t, FERRY_SHAPE(ROWS, CLASSES), -4, 4);
    int32_t y = ferry_builder_apply(t->builder, FERRY_OP_ADD, FERRY_LIST(logits, input), NULL);
    if (beta != 0)
        y = ferry_builder_apply(
            t->builder, training.loss == FERRY_LOSS_BCE ? FERRY_OP_LOGISTIC : FERRY_OP_SOFTMAX,
            FERRY_LIST(y), FERRY_PARAMS(.beta = beta));
    ferry_model *model = finish_model(t->builder, y);
    ferry_session *session = open_training(t, model, training);
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_input(session, 0, &zero, sizeof zero, &test_error));
    return session;
}

static float *random_targets(trial *t, ferry_session *session) {
    float *targets = test_allocate(COUNT * sizeof(float));
    random_floats(&t->random, targets, COUNT, 0, 2.0F / CLASSES);
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, targets, COUNT * sizeof(float),
                                       &test_error));
    return targets;
}

static float step(ferry_session *session) {
    float loss;
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    return loss;
}

TEST_LOOP(binary_cross_entropy_follows_its_definition, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_session *session = open_logits(
        &t, (float)(iteration % 2), FERRY_TRAINING(.loss = FERRY_LOSS_BCE, .learning_rate = COUNT));
    float *expected = read_weight(session, 0), *targets = random_targets(&t, session);
    /* A sigmoid rounds these to 0 and 1, whose logarithm would not do. */
    expected[0] = expected[1] = 30;
    expected[2] = expected[3] = -120;
    ASSERT_OK(ferry_session_write_weight(session, 0, expected, COUNT * sizeof(float), &test_error));
    double loss = 0;
    for (int i = 0; i < COUNT; i++) {
        double logit = expected[i];
        targets[i] = i < COUNT / 2 ? (float)(i % 2) : targets[i] * CLASSES / 2;
        loss += (targets[i] * log1p(exp(-logit)) + (1 - targets[i]) * log1p(exp(logit))) / COUNT;
        expected[i] -= (float)(1 / (1 + exp(-logit)) - targets[i]);
    }
    ck_assert_double_eq_tol(step(session), loss, 1e-5);
    ASSERT_CLOSE(read_weight(session, 0), expected, COUNT, 2e-7);
    ferry_session_destroy(session);
}

TEST_LOOP(cross_entropy_follows_its_definition, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    bool labelled = iteration < 6;
    float beta = iteration % 2 ? 0.6F : 0, scale = beta != 0 ? beta : 1;
    ferry_session *session =
        open_logits(&t, beta, FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .learning_rate = ROWS));
    float *expected = read_weight(session, 0), *targets = random_targets(&t, session);
    int32_t labels[ROWS];
    double loss = 0;
    for (int row = 0; row < ROWS; row++) {
        float *logits = expected + row * CLASSES, *target = targets + row * CLASSES;
        double total = 0, mass = 0;
        labels[row] = pick(&t, 0, CLASSES - 1);
        for (int i = 0; i < CLASSES; i++) {
            target[i] = labelled ? (float)(i == labels[row]) : target[i];
            total += exp((double)logits[i] * scale);
            mass += target[i];
        }
        for (int i = 0; i < CLASSES; i++) {
            double probability = exp((double)logits[i] * scale) / total;
            loss -= target[i] * log(probability) / ROWS;
            logits[i] -= (float)(scale * (probability * mass - target[i]));
        }
    }
    if (labelled)
        ASSERT_OK(
            ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error));
    ck_assert_double_eq_tol(step(session), loss, 1e-5 * loss);
    ASSERT_CLOSE(read_weight(session, 0), expected, COUNT, 1e-6);
    ferry_session_destroy(session);
}

TEST_LOOP(optimizers_follow_keras_on_a_squared_error, 3 * 6) {
    trial t = begin_trial(iteration);
    bool adam = iteration >= 12;
    const float rate = adam ? 0.1F : 100, momentum = iteration / 6 == 1 ? 0.9F : 0;
    ferry_session *session =
        open_logits(&t, 0,
                    FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = rate,
                                   .optimizer = adam ? FERRY_OPTIMIZER_ADAM : FERRY_OPTIMIZER_SGD,
                                   .momentum = momentum));
    float *w = read_weight(session, 0), *targets = random_targets(&t, session);
    double *m = test_allocate(2 * COUNT * sizeof(double)), *v = m + COUNT;
    for (int time = 1; time <= 4; time++) {
        double loss = 0, corrected = rate * sqrt(1 - pow(0.999, time)) / (1 - pow(0.9, time));
        for (int i = 0; i < COUNT; i++) {
            double error = w[i] - targets[i], g = 2 * error / COUNT;
            loss += error * error / COUNT;
            m[i] = adam ? 0.9 * m[i] + 0.1 * g : momentum * m[i] - rate * g;
            v[i] = 0.999 * v[i] + 0.001 * g * g;
            w[i] += (float)(adam ? -corrected * m[i] / (sqrt(v[i]) + 1e-7) : m[i]);
        }
        ck_assert_double_eq_tol(step(session), loss, 1e-5 * loss);
    }
    ASSERT_CLOSE(read_weight(session, 0), w, COUNT, 1e-5);
    ferry_session_destroy(session);
}

TEST_LOOP(a_bad_batch_changes_no_weight, 6) {
    trial t = begin_trial(iteration);
    ferry_session *session = open_logits(&t, 0, FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    const float *before = read_weight(session, 0), poison = iteration % 2 ? NAN : INFINITY;
    int32_t labels[ROWS] = {[ROWS - 1] = iteration % 2 ? CLASSES : -1};
    float loss;
    ferry_status status =
        ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error);
    ASSERT_FAILS(status ? status : ferry_session_train_step(session, &loss, &test_error),
                 FERRY_BAD_DATA, "out of range");
    random_targets(&t, session);
    ASSERT_OK(ferry_session_set_input(session, 0, &poison, sizeof poison, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, &loss, &test_error), FERRY_NOT_FINITE,
                 "holds a NaN");
    ck_assert_mem_eq(read_weight(session, 0), before, COUNT * sizeof(float));
    ferry_session_destroy(session);
}
