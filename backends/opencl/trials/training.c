/* Judges the nodes of training, which have no reference kernel. A derivative must agree with the
 * change that a small move in a random direction makes. */
#include "opencl/trials/expected.h"

#include <math.h>

#define MOVE 0x1p-10F

const ferry_update trial_update = {sizeof trial_update, .rate = 0.5F,    .momentum = 0.5F,
                                   .beta1 = 0.75F,      .beta2 = 0.875F, .epsilon = 0.25F,
                                   .gradient_limit = 2, .decay = 0.125F};

static size_t count_of(const sampled *tensor) {
    return ferry_tensor_elements(&tensor->plain);
}

static float *given_floats(const sample *self, int32_t id) {
    const sampled *tensor = sample_find(self, id);
    return tensor ? tensor->given : NULL;
}

/* What the step added to a tensor, or wrote into it. */
static double found_change(const sampled *tensor, size_t index, bool accumulates) {
    const float *before = accumulates ? tensor->given : NULL;
    return (double)((const float *)tensor->found)[index] - (before ? before[index] : 0);
}

/* ---- Backward nodes ---- */

static ferry_status expect_backward(sample *self, const ferry_node *node) {
    FERRY_TRY(run_references(self));
    for (int32_t i = 0; i < node->op->output_count; i++) {
        sampled *output = sample_find(self, node->op->outputs[i]);
        float *values = output->expected;
        float *slopes = given_floats(self, node->backward->output_derivatives[i]);
        for (size_t j = 0, length = row_length(output); slopes && j < count_of(output); j++) {
            if (!isfinite(values[j]))
                return FERRY_NOT_FINITE;
            slopes[j] = is_known_row(self, j / length) ? slopes[j] : 0;
        }
    }
    /* The kernel may read the outputs, and the moves will overwrite the reference's. */
    for (int32_t i = 0; i < node->op->output_count; i++) {
        sampled *output = sample_find(self, node->op->outputs[i]);
        size_t bytes = ferry_tensor_bytes(&output->plain);
        if (!(output->given = sample_allocate(self, bytes)))
            return FERRY_NO_MEMORY;
        memcpy(output->given, output->expected, bytes);
    }
    return FERRY_OK;
}

/* Each direction is drawn again from its seed, so that none is stored. */
static void move_input(sample *self, const sampled *input, const float *start, uint32_t seed,
                       float distance) {
    self->random = seed;
    for (size_t i = 0, count = count_of(input); i < count; i++)
        ((float *)input->expected)[i] = start[i] + copysignf(1, sample_number(self)) * distance;
}

typedef struct difference {
    double slope;       /* along the direction, by the reference */
    double size, doubt; /* sums of squares: of its terms, and of what kinks and rounding hide */
} difference;

/* `ahead` has the outputs, one after another, after a move forwards; the sample after one back. */
static difference differentiate(const sample *self, const ferry_node *node, const float *ahead) {
    difference made = {0};
    for (int32_t i = 0; i < node->op->output_count; i++) {
        const sampled *output = sample_find(self, node->op->outputs[i]);
        const float *slopes = given_floats(self, node->backward->output_derivatives[i]);
        const float *here = output->given, *behind = output->expected;
        for (size_t j = 0, count = count_of(output); slopes && j < count; j++) {
            double term = slopes[j] * ((double)ahead[j] - behind[j]) / (2 * MOVE);
            double bend = fabs((double)ahead[j] + behind[j] - 2.0 * here[j]);
            double doubt = slopes[j] * (bend + 2e-7 * fabsf(here[j])) / MOVE;
            made.slope += term;
            made.size += term * term;
            made.doubt += doubt * doubt;
        }
        ahead += count_of(output);
    }
    return made;
}

static ferry_status judge_derivative(sample *self, const ferry_node *node, int32_t position,
                                     bool *is_right) {
    const ferry_operator *op = node->op;
    const sampled *input = sample_find(self, op->inputs[position]);
    const sampled *derivative = sample_find(self, node->backward->input_derivatives[position]);
    size_t outputs = 0, count = count_of(input);
    for (int32_t i = 0; i < op->output_count; i++)
        outputs += count_of(sample_find(self, op->outputs[i]));
    float *start = device_host_memory(self->step->step.device, (count + outputs) * sizeof(float));
    if (!start)
        return FERRY_NO_MEMORY;
    const uint32_t seed = self->random;
    memcpy(start, input->expected, count * sizeof(float));
    move_input(self, input, start, seed, MOVE);
    ferry_status status = run_references(self);
    for (size_t i = 0, at = count; i < (size_t)op->output_count; i++) {
        const sampled *output = sample_find(self, op->outputs[i]);
        memcpy(start + at, output->expected, count_of(output) * sizeof(float));
        at += count_of(output);
    }
    move_input(self, input, start, seed, -MOVE);
    status = status == FERRY_OK ? run_references(self) : status;
    difference wanted = differentiate(self, node, start + count);
    memcpy(input->expected, start, count * sizeof(float));
    self->host->release(self->host, start);

    double slope = 0;
    self->random = seed;
    for (size_t i = 0; i < count; i++)
        slope += found_change(derivative, i, node->backward->accumulate[position]) *
                 copysignf(1, sample_number(self));
    double tolerance =
        5e-3 * sqrt(wanted.size) + 4 * sqrt(wanted.doubt) + 1e-5 * sqrt((double)count);
    if (isfinite(wanted.slope) && !(fabs(slope - wanted.slope) <= tolerance)) {
        self->host->log(self->host, FERRY_LOG_DEBUG, "%s gives a slope of %g, but should give %g",
                        self->step->name, slope, wanted.slope);
        *is_right = false;
    }
    return status;
}

static ferry_status judge_backward(sample *self, const ferry_node *node, bool *is_right) {
    const int32_t *ids = node->backward->input_derivatives;
    for (int32_t i = 0; *is_right && i < node->op->input_count; i++) {
        int32_t first = 0;
        while (ids[first] != ids[i])
            first++;
        const sampled *derivative = sample_find(self, ids[i]);
        if (first == i && derivative && derivative->found)
            FERRY_TRY(judge_derivative(self, node, i, is_right));
    }
    return FERRY_OK;
}

/* ---- Losses ---- */

static void expect_loss(const sample *self, const ferry_loss_node *loss) {
    const sampled *target = sample_find(self, loss->target);
    size_t classes = row_length(sample_find(self, loss->prediction));
    for (size_t i = 0; target->plain.type == FERRY_INT32 && i < count_of(target); i++)
        ((int32_t *)target->given)[i] %= (int32_t)classes;
}

static double loss_term(const ferry_loss_node *loss, double x, double target, double log_sum) {
    double error = fabs(x - target), logit = x * loss->logit_scale, delta = loss->huber_delta;
    switch (loss->type) {
    case FERRY_LOSS_CCE:
        return target * (log_sum - logit);
    case FERRY_LOSS_BCE:
        return fmax(logit, 0) + log1p(exp(-fabs(logit))) - logit * target;
    case FERRY_LOSS_MAE:
        return error;
    case FERRY_LOSS_HUBER:
        return error <= delta ? error * error / 2 : delta * (error - delta / 2);
    case FERRY_LOSS_CUSTOM:
        return x * target;
    default:
        return error * error;
    }
}

/* The loss after a move along `direction`. `*size` gets the sum of its terms' magnitudes. */
static double loss_value(const sample *self, const ferry_loss_node *loss, const float *direction,
                         double distance, double *size) {
    const sampled *prediction = sample_find(self, loss->prediction);
    const sampled *target = sample_find(self, loss->target);
    const float *values = prediction->given, *weights = given_floats(self, loss->row_weights);
    size_t count = count_of(prediction), length = row_length(prediction);
    bool by_row = loss->type == FERRY_LOSS_CCE;
    double total = 0, smoothing = loss->label_smoothing, top = fabsf(loss->logit_scale);
    double spread = smoothing / (double)(loss->type == FERRY_LOSS_BCE ? 2 : length);
    double mean = (double)(by_row ? length : 1) / (double)count;
    *size = 0;
    for (size_t first = 0, row = 0; first < count; first += length, row++) {
        double sum = 0;
        for (size_t i = first; by_row && i < first + length; i++)
            sum += exp((values[i] + distance * direction[i]) * loss->logit_scale - top);
        double log_sum = by_row ? log(sum) + top : 0;
        for (size_t i = first; i < first + length; i++) {
            double wanted =
                target->plain.type == FERRY_INT32
                    ? (double)(((const int32_t *)target->given)[row] == (int)(i - first))
                    : sampled_value(target, target->given, i);
            double term = loss_term(loss, values[i] + distance * direction[i],
                                    wanted * (1 - smoothing) + spread, log_sum);
            term *= loss->weight * (weights ? weights[by_row ? row : i] : mean);
            total += term;
            *size += fabs(term);
        }
    }
    return total;
}

static ferry_status judge_loss(sample *self, const ferry_loss_node *loss, bool *is_right) {
    const double distance = 1e-8; /* less than lies between any two floats here */
    const sampled *derivative = sample_find(self, loss->derivative);
    size_t count = count_of(sample_find(self, loss->prediction));
    float *direction = sample_allocate(self, count * sizeof *direction);
    if (!direction)
        return FERRY_NO_MEMORY;
    double slope = 0, squares = 0, size = 0;
    for (size_t i = 0; derivative && i < count; i++) {
        direction[i] = sample_number(self);
        double term = found_change(derivative, i, loss->accumulate) * direction[i];
        slope += term;
        squares += term * term;
    }
    double value = loss_value(self, loss, direction, 0, &size);
    *is_right &=
        fabs(found_change(sample_find(self, loss->value), 0, false) - value) <= 1e-3 * size;
    double change = loss_value(self, loss, direction, distance, &size) -
                    loss_value(self, loss, direction, -distance, &size);
    *is_right &= fabs(slope - change / (2 * distance)) <=
                 1e-2 * sqrt(squares) + 1e-6 * (size + 1) * sqrt((double)count);
    return FERRY_OK;
}

/* ---- Appliers ---- */

static void expect_apply(const sample *self, const ferry_apply_node *apply) {
    const sampled *squares = sample_find(self, apply->slots[1]);
    for (size_t i = 0; squares && i < count_of(squares); i++)
        ((float *)squares->given)[i] = fabsf(((float *)squares->given)[i]);
}

static bool judge_apply(const sample *self, const ferry_apply_node *apply) {
    const ferry_update *by = &trial_update;
    const float *gradient = given_floats(self, apply->gradient);
    const sampled *tensors[] = {sample_find(self, apply->weight),
                                sample_find(self, apply->slots[0]),
                                sample_find(self, apply->slots[1])};
    bool is_right = true;
    for (size_t i = 0, count = count_of(tensors[0]); i < count; i++) {
        float values[3] = {0}, slope = gradient[i];
        for (int j = 0; j < 3; j++)
            values[j] = tensors[j] ? ((const float *)tensors[j]->given)[i] : 0;
        values[0] *= 1 - by->decay;
        if (apply->optimizer == FERRY_OPTIMIZER_SGD) {
            values[0] += values[1] = by->momentum * values[1] - by->rate * slope;
        } else {
            values[1] += (1 - by->beta1) * (slope - values[1]);
            values[2] += (1 - by->beta2) * (slope * slope - values[2]);
            values[0] -= by->rate * values[1] / (sqrtf(values[2]) + by->epsilon);
        }
        for (int j = 0; j < 3; j++)
            is_right &= !tensors[j] || fabs(found_change(tensors[j], i, false) - values[j]) <= 1e-4;
    }
    return is_right;
}

ferry_status expect_training(sample *self) {
    const ferry_node *node = sample_node(self, 0);
    if (node->kind == FERRY_NODE_LOSS)
        expect_loss(self, node->loss);
    else if (node->kind == FERRY_NODE_APPLY)
        expect_apply(self, node->apply);
    return node->kind == FERRY_NODE_BACKWARD ? expect_backward(self, node) : FERRY_OK;
}

ferry_status judge_training(sample *self, bool *is_right) {
    const ferry_node *node = sample_node(self, 0);
    if (node->kind == FERRY_NODE_LOSS)
        return judge_loss(self, node->loss, is_right);
    if (node->kind == FERRY_NODE_APPLY)
        *is_right &= judge_apply(self, node->apply);
    return node->kind == FERRY_NODE_BACKWARD ? judge_backward(self, node, is_right) : FERRY_OK;
}
