/* A backend's gradients against finite differences, and its loss and appliers against their
 * formulas. A gradient is read from what one step of plain SGD does to the weights. */
#include "conform/checks.h"
#include "conform/losses.h"
#include "conform/values.h"
#include "ferry/losses.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Large, so that a small gradient is not lost in the weight's rounding. */
#define PROBE_RATE 1024.0F

enum { SAMPLES_PER_WEIGHT = 10 };

/* Arrays of `count` hold all the weights, one after another. */
typedef struct probe {
    examination *exam;
    trial trial, twin;
    trial *sloped; /* the one of those that gives the finite differences */
    ferry_loss loss;
    bool has_options; /* weights, smoothing and a delta */
    float *targets[MAX_CASE_OUTPUTS];
    size_t count, output_elements;
    float *weights, *gradients;
} probe;

static size_t weight_elements(const ferry_session *session, int32_t index) {
    return ferry_tensor_elements(ferry_session_weight(session, index));
}

static ferry_status transfer_weights(ferry_session *session, float *values, bool write,
                                     ferry_error *error) {
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++) {
        size_t bytes = weight_elements(session, i) * sizeof *values;
        FERRY_TRY(write ? ferry_session_write_weight(session, i, values, bytes, error)
                        : ferry_session_read_weight(session, i, values, bytes, error));
        values += weight_elements(session, i);
    }
    return FERRY_OK;
}

static size_t class_count(const ferry_tensor *output) {
    return (size_t)output->shape.dims[output->shape.rank - 1];
}

static float *make_target(const probe *p, const ferry_tensor *output, uint64_t seed) {
    size_t count = ferry_tensor_elements(output);
    float *target = allocate(count, sizeof *target);
    ferry_loss_kind kind = ferry_loss_describe(p->loss)->kind;
    if (kind == FERRY_FOR_VALUES || kind == FERRY_FOR_DERIVATIVES)
        draw_values(&seed, output, (value_range){-1, 1}, target);
    for (size_t i = 0; kind == FERRY_FOR_DERIVATIVES && i < count; i++)
        target[i] /= (float)count;
    for (size_t i = 0; kind == FERRY_FOR_YES_OR_NO && i < count; i++)
        target[i] = (float)(next_random(&seed) % 4) / 3;
    for (size_t row = 0; kind == FERRY_FOR_CLASSES && row < count; row += class_count(output))
        for (int share = 0; share < 2; share++)
            target[row + next_random(&seed) % class_count(output)] += 0.5F;
    return target;
}

static ferry_status set_options(const probe *p, ferry_session *session, int32_t index,
                                ferry_error *error) {
    ferry_loss_kind kind = ferry_loss_describe(p->loss)->kind;
    size_t count = kind == FERRY_FOR_CLASSES     ? class_count(ferry_session_output(session, index))
                   : kind == FERRY_FOR_YES_OR_NO ? 2
                                                 : 0;
    float *weights = allocate(count, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)((i + 1) % 3) * 0.75F;
    ferry_status status = ferry_session_set_loss(
        session, index,
        &FERRY_OUTPUT_LOSS(.weight = 1.5F, .huber_delta = 0.5F, .label_smoothing = count ? 0.2F : 0,
                           .class_weights = weights, .class_count = (int32_t)count),
        error);
    free(weights);
    return status;
}

static ferry_status feed(probe *p, trial *t, ferry_error *error) {
    for (int32_t i = 0; i < ferry_session_output_count(t->session); i++) {
        const ferry_tensor *output = ferry_session_output(t->session, i);
        if (output->type != FERRY_FLOAT32)
            continue;
        if (p->has_options)
            FERRY_TRY(set_options(p, t->session, i, error));
        if (!p->targets[i]) {
            p->targets[i] = make_target(p, output, p->exam->made.seed + (uint64_t)i);
            p->output_elements += ferry_tensor_elements(output);
        }
        FERRY_TRY(ferry_session_set_target(t->session, i, FERRY_FLOAT32, p->targets[i],
                                           ferry_tensor_bytes(output), error));
    }
    return trial_set_inputs(t, 0, error);
}

/* Worked out here in double precision, from the outputs at p->weights. */
static ferry_status measure_loss(probe *p, const trial *t, double *loss, ferry_error *error) {
    ferry_session *session = t->session;
    FERRY_TRY(transfer_weights(session, p->weights, true, error));
    FERRY_TRY(ferry_session_run(session, error));
    *loss = 0;
    for (int32_t i = 0; i < ferry_session_output_count(session); i++)
        if (p->targets[i])
            *loss += expected_loss(ferry_session_loss(session, i), ferry_session_output(session, i),
                                   ferry_session_output_data(session, i), p->targets[i]);
    return FERRY_OK;
}

static ferry_status measure_gradients(probe *p, float *loss, ferry_error *error) {
    FERRY_TRY(transfer_weights(p->trial.session, p->weights, true, error));
    FERRY_TRY(ferry_session_train_step(p->trial.session, loss, error));
    FERRY_TRY(transfer_weights(p->trial.session, p->gradients, false, error));
    for (size_t i = 0; i < p->count; i++)
        p->gradients[i] = (p->weights[i] - p->gradients[i]) / PROBE_RATE;
    return FERRY_OK;
}

static ferry_status measure_slope(probe *p, size_t at, float step, double loss, double *slope,
                                  ferry_error *error) {
    float weight = p->weights[at];
    double moved = 0;
    p->weights[at] += step;
    ferry_status status = measure_loss(p, p->sloped, &moved, error);
    *slope = (moved - loss) / ((double)p->weights[at] - weight);
    p->weights[at] = weight;
    return status;
}

/* At a kink the gradient lies between the slopes on either side. Where there are several kinks
 * within a step, a smaller step gets between them. */
static ferry_status check_element(probe *p, int32_t weight, size_t first, size_t element,
                                  double loss, double allowed, ferry_error *error) {
    static const float steps[] = {4e-3F, 5e-4F, 1e-4F};
    double gradient = p->gradients[first + element];
    double left = 0;
    double right = 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        FERRY_TRY(measure_slope(p, first + element, -steps[i], loss, &left, error));
        FERRY_TRY(measure_slope(p, first + element, steps[i], loss, &right, error));
        if (gradient >= fmin(left, right) - allowed && gradient <= fmax(left, right) + allowed)
            return FERRY_OK;
    }
    return FAIL(error, FERRY_BACKEND_ERROR,
                "the gradient of element %zu of \"%s\" is %g, but finite differences give %g",
                element, ferry_session_weight(p->trial.session, weight)->name, gradient,
                (left + right) / 2);
}

static ferry_status check_weight(probe *p, int32_t weight, size_t first, double loss,
                                 ferry_error *error) {
    size_t count = weight_elements(p->trial.session, weight);
    const float *gradients = p->gradients + first;
    size_t steepest = 0;
    for (size_t i = 0; i < count && !isnan(gradients[steepest]); i++)
        steepest = fabsf(gradients[i]) <= fabsf(gradients[steepest]) ? steepest : i;
    double allowed = 5e-3 * fabsf(gradients[steepest]) + 1e-3 / (double)p->output_elements;
    const size_t always[] = {steepest, 0, count - 1};
    uint64_t random = p->exam->made.seed;
    for (size_t i = 0; i < SAMPLES_PER_WEIGHT; i++) {
        size_t element = i < COUNT_OF(always) ? always[i] : next_random(&random) % count;
        FERRY_TRY(check_element(p, weight, first, element, loss, allowed, error));
    }
    return FERRY_OK;
}

static ferry_status check_outputs(probe *p, ferry_error *error) {
    trial reference = {0};
    ferry_status status = open_on_reference(&p->exam->made, &reference, error);
    if (status == FERRY_OK)
        status = trial_set_inputs(&reference, 0, error);
    if (status == FERRY_OK)
        status = trial_run(&reference, error);
    if (status == FERRY_OK)
        status = trial_compare(&p->trial, &reference, false, error);
    return trial_close(&reference, status, error);
}

/* Finite differences take twenty runs for each weight, and the guards make a device wait ten times
 * in each step. So train runs them, unless it lacks the operator. */
static ferry_status open_twin(probe *p, ferry_error *error) {
    ferry_options options = p->exam->options;
    options.backends = "train;builtin";
    options.check_backends = false;
    options.threads = 1;
    ferry_error ignored;
    const ferry_training training =
        FERRY_TRAINING(.loss = p->loss, .trainable = p->exam->made.trainable);
    bool opens = trial_open(&p->twin, &p->exam->made, options, &training, &ignored) == FERRY_OK;
    p->sloped = opens ? &p->twin : &p->trial;
    return opens ? feed(p, &p->twin, error) : FERRY_OK;
}

static ferry_status check_gradients(probe *p, ferry_error *error) {
    ferry_session *session = p->trial.session;
    float reported = 0;
    double loss = 0;
    FERRY_TRY(feed(p, &p->trial, error));
    FERRY_TRY(transfer_weights(session, p->weights, false, error));
    /* Twice, so that a gradient which is added to where it should be overwritten shows. */
    for (int step = 0; step < 2; step++)
        FERRY_TRY(measure_gradients(p, &reported, error));
    FERRY_TRY(measure_loss(p, &p->trial, &loss, error));
    FERRY_TRY(check_outputs(p, error));
    if (p->loss != FERRY_LOSS_CUSTOM && !(fabs(reported - loss) <= 1e-3 * loss + 1e-5))
        return FAIL(error, FERRY_BACKEND_ERROR, "the loss is %g, but should be %g", reported, loss);
    FERRY_TRY(open_twin(p, error));
    FERRY_TRY(measure_loss(p, p->sloped, &loss, error));
    size_t first = 0;
    for (int32_t weight = 0; weight < ferry_session_weight_count(session); weight++) {
        FERRY_TRY(check_weight(p, weight, first, loss, error));
        first += weight_elements(session, weight);
    }
    return FERRY_OK;
}

static double sgd_change(const ferry_training *t, int step, double gradient, float *slots) {
    (void)step;
    return slots[0] = (float)(t->momentum * slots[0] - t->learning_rate * gradient);
}

static void follow_moments(const ferry_training *t, double gradient, float *slots) {
    slots[0] += (float)((1 - t->beta1) * (gradient - slots[0]));
    slots[1] += (float)((1 - t->beta2) * (gradient * gradient - slots[1]));
}

static double adamw_change(const ferry_training *t, int step, double gradient, float *slots) {
    follow_moments(t, gradient, slots);
    double mean = slots[0] / (1 - pow(t->beta1, step));
    return -t->learning_rate * mean / (sqrt(slots[1] / (1 - pow(t->beta2, step))) + t->epsilon);
}

static double adam_change(const ferry_training *t, int step, double gradient, float *slots) {
    follow_moments(t, gradient, slots);
    double correction = sqrt(1 - pow(t->beta2, step)) / (1 - pow(t->beta1, step));
    return -t->learning_rate * correction * slots[0] / (sqrtf(slots[1]) + t->epsilon);
}

static double (*const changes[])(const ferry_training *, int, double,
                                 float *) = {[FERRY_OPTIMIZER_SGD] = sgd_change,
                                             [FERRY_OPTIMIZER_ADAM] = adam_change,
                                             [FERRY_OPTIMIZER_ADAMW] = adamw_change};

/* `work` has room for the weights, and for two slots for each. */
static ferry_status follow_optimizer(probe *p, trial *t, const ferry_training *training,
                                     float *work, ferry_error *error) {
    float loss = 0;
    FERRY_TRY(open_on_backend(p->exam, t, training, error));
    FERRY_TRY(feed(p, t, error));
    for (int step = 1; step <= 3; step++) {
        FERRY_TRY(measure_gradients(p, &loss, error));
        FERRY_TRY(ferry_session_train_step(t->session, &loss, error));
        FERRY_TRY(transfer_weights(t->session, work, false, error));
        for (size_t i = 0; i < p->count; i++) {
            double change = changes[training->optimizer](training, step, p->gradients[i],
                                                         work + p->count + 2 * i);
            change -= training->learning_rate * training->weight_decay * p->weights[i];
            if (!(fabs(work[i] - p->weights[i] - change) <= 1e-2 * fabs(change) + 2e-6))
                return FAIL(error, FERRY_BACKEND_ERROR,
                            "step %d of %s changed a weight by %g, but should by %g", step,
                            ferry_optimizer_describe(training->optimizer)->title,
                            work[i] - p->weights[i], change);
            p->weights[i] = work[i];
        }
    }
    return FERRY_OK;
}

static ferry_status check_optimizer(probe *p, ferry_optimizer optimizer, ferry_error *error) {
    ferry_training training = FERRY_TRAINING(.loss = p->loss, .trainable = p->exam->made.trainable,
                                             .optimizer = optimizer, .learning_rate = 0.01F,
                                             .beta1 = 0.8F, .beta2 = 0.95F, .epsilon = 1e-3F);
    training.momentum = ferry_optimizer_describe(optimizer)->has_momentum ? 0.9F : 0;
    training.weight_decay = optimizer == FERRY_OPTIMIZER_ADAMW ? 2 : 0;
    trial t = {0};
    float *work = allocate(3 * p->count, sizeof *work);
    ferry_status status = follow_optimizer(p, &t, &training, work, error);
    free(work);
    return trial_close(&t, status, error);
}

static ferry_status check_training(probe *p, bool is_layer, ferry_error *error) {
    for (int32_t i = 0; i < ferry_session_weight_count(p->trial.session); i++)
        p->count += weight_elements(p->trial.session, i);
    p->weights = allocate(p->count, sizeof *p->weights);
    p->gradients = allocate(p->count, sizeof *p->gradients);
    FERRY_TRY(check_gradients(p, error));
    if (!is_layer)
        return FERRY_OK;
    /* Two cases each, from the last optimizer down. */
    size_t count = COUNT_OF(changes) - 1;
    return check_optimizer(p, (ferry_optimizer)(count - (size_t)p->exam->number / 2 % count),
                           error);
}

/* The library's losses of one kind take turns. */
static ferry_loss loss_of_kind(ferry_loss_kind kind, int32_t turn) {
    int32_t loss = 0;
    while (turn >= 0) {
        loss = ferry_loss_describe((ferry_loss)(loss + 1)) ? loss + 1 : 1;
        turn -= ferry_loss_describe((ferry_loss)loss)->kind == kind;
    }
    return (ferry_loss)loss;
}

/* Every other case has a cross entropy: by turns over classes, where each output has some. */
static ferry_loss choose_loss(const ferry_graph *graph, int32_t number) {
    bool has_classes = number % 8 == 1 || number % 8 == 7;
    for (int32_t i = 0; i < graph->output_count; i++) {
        const ferry_tensor *output = graph->tensors[graph->outputs[i]];
        has_classes &= output->shape.rank > 0 && class_count(output) > 1;
    }
    if (number % 16 == 14)
        return FERRY_LOSS_CUSTOM;
    return loss_of_kind(number % 2 == 0 ? FERRY_FOR_VALUES
                        : has_classes   ? FERRY_FOR_CLASSES
                                        : FERRY_FOR_YES_OR_NO,
                        number / 2 % 64);
}

/* The cross entropies and the optimizers are tried on the layers that have weights, and on ADD. */
ferry_status check_backward(examination *exam, ferry_error *error) {
    const ferry_graph *graph = ferry_model_graph(exam->made.model, 0);
    const ferry_operator *op = graph->operators[exam->made.first_operator];
    bool is_layer = op->type == FERRY_OP_FULLY_CONNECTED || op->type == FERRY_OP_CONV_2D ||
                    op->type == FERRY_OP_DEPTHWISE_CONV_2D || op->type == FERRY_OP_ADD;
    probe p = {.exam = exam, .loss = is_layer ? choose_loss(graph, exam->number) : FERRY_LOSS_MSE};
    p.has_options = is_layer && exam->number / 8 % 2;
    ferry_status status =
        open_on_backend(exam, &p.trial,
                        &FERRY_TRAINING(.loss = p.loss, .trainable = exam->made.trainable,
                                        .learning_rate = PROBE_RATE),
                        error);
    if (status == FERRY_OK && exam->claimed)
        status = check_training(&p, is_layer, error);
    status = trial_close(&p.trial, trial_close(&p.twin, status, error), error);
    for (size_t i = 0; i < MAX_CASE_OUTPUTS; i++)
        free(p.targets[i]);
    free(p.weights);
    free(p.gradients);
    return status;
}
