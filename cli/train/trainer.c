#include "train/trainer.h"

#include "ferry/losses.h"
#include "text/format.h"
#include "train/classes.h"
#include "train/language.h"
#include "train/losses.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BATCH = 32, MAX_OPENING_BATCH = 256 };

static bool only_passes_on(ferry_operator_type type) {
    return type == FERRY_OP_RESHAPE || type == FERRY_OP_SQUEEZE || type == FERRY_OP_QUANTIZE ||
           type == FERRY_OP_DEQUANTIZE;
}

static ferry_loss likely_loss_of(const ferry_graph *graph, int32_t id) {
    const ferry_shape *shape = &graph->tensors[id]->shape;
    int32_t classes = shape->rank ? shape->dims[shape->rank - 1] : 1;
    for (int32_t i = graph->operator_count; i-- > 0;) {
        const ferry_operator *op = graph->operators[i];
        if (op->output_count != 1 || op->outputs[0] != id || op->input_count < 1)
            continue;
        shape = &graph->tensors[id]->shape;
        if (op->type == FERRY_OP_SOFTMAX && classes > 1 && shape->rank &&
            shape->dims[shape->rank - 1] == classes)
            return FERRY_LOSS_CCE;
        if (!only_passes_on(op->type))
            return op->type == FERRY_OP_LOGISTIC ? FERRY_LOSS_BCE : FERRY_LOSS_MSE;
        id = op->inputs[0];
    }
    return FERRY_LOSS_MSE;
}

/* One that fits every output. */
static ferry_loss likely_loss(const ferry_model *model) {
    const ferry_graph *graph = ferry_model_graph(model, 0);
    ferry_loss loss = FERRY_LOSS_MSE;
    for (int32_t i = 0; i < graph->output_count && (i == 0 || loss != FERRY_LOSS_MSE); i++) {
        ferry_loss fitting = likely_loss_of(graph, graph->outputs[i]);
        loss = i == 0 || fitting == loss ? fitting : FERRY_LOSS_MSE;
    }
    return loss;
}

/* The command line wins over what a circle file stores. */
static ferry_training choose_training(const settings *given, const ferry_model *model,
                                      ferry_loss loss) {
    const ferry_training *stored = ferry_model_training(model);
    ferry_training chosen = stored ? *stored : FERRY_TRAINING();
    chosen.size = sizeof chosen;
    if (trains_language(given))
        chosen =
            FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAMW, .batch = 1);
    if (loss)
        chosen.loss = loss;
    chosen.clip_norm = given->clip_norm;
    if (given->optimizer && (ferry_optimizer)given->optimizer != chosen.optimizer)
        chosen.learning_rate = 0; /* the stored one suits another optimizer */
    if (given->optimizer)
        chosen.optimizer = (ferry_optimizer)given->optimizer;
    if (!chosen.optimizer)
        chosen.optimizer = FERRY_OPTIMIZER_SGD;
    if (given->learning_rate >= 0)
        chosen.learning_rate = given->learning_rate;
    else if (chosen.learning_rate == 0)
        chosen.learning_rate = ferry_optimizer_describe(chosen.optimizer)->learning_rate;
    if (given->momentum >= 0)
        chosen.momentum = given->momentum;
    if (given->batch || !chosen.batch)
        chosen.batch = given->batch ? given->batch : DEFAULT_BATCH;
    if (given->weight_decay >= 0)
        chosen.weight_decay = given->weight_decay;
    /* The library takes 0 for the default. */
    if (given->weight_decay == 0 && chosen.optimizer == FERRY_OPTIMIZER_ADAMW)
        chosen.weight_decay = FLT_MIN;
    chosen.lora_rank = given->lora_rank;
    chosen.lora_alpha = given->lora_alpha < 0 ? 0 : given->lora_alpha ? given->lora_alpha : -1;
    if (given->trainable || given->classes || given->lora_rank)
        chosen.trainable = given->trainable;
    chosen.classes = given->classes;
    chosen.seed = given->seed;
    return chosen;
}

/* Folders follow the model's labels, unless a resumed run numbered them otherwise: version 1 always
 * did, and a later checkpoint then has other labels. */
static ferry_status resume_session(trainer *t, const char **attached, ferry_error *error) {
    const char *path = t->given->resume;
    ferry_checkpoint_info info;
    FERRY_TRY(ferry_checkpoint_describe(path, &info, error));
    FERRY_TRY(ferry_session_load_checkpoint(t->work.session, path, &t->resumed, error));
    if (*attached &&
        (info.version == 1 || strcmp(*attached, ferry_session_labels(t->work.session, 0)) != 0))
        *attached = NULL;
    return FERRY_OK;
}

static ferry_status choose_meaning(trainer *t, ferry_error *error) {
    const char *attached = ferry_session_labels(t->work.session, 0);
    t->scalings = allocate((size_t)t->work.input_count, sizeof *t->scalings);
    for (int32_t i = 0; i < t->work.input_count; i++)
        t->scalings[i] = choose_scaling(t->given, t->work.session, i);
    if (t->given->resume && (t->given->groups & FOR_TRAIN))
        FERRY_TRY(resume_session(t, &attached, error));
    return classes_choose(t, attached, error);
}

/* A resumed session refuses what differs from its checkpoint. */
static ferry_status record_meaning(const trainer *t, ferry_error *error) {
    ferry_session *session = t->work.session;
    FERRY_TRY(classes_record(t, error));
    for (int32_t i = 0; i < t->data.input_count; i++) {
        const converter *how = &t->data.inputs[i].how;
        if (how->channels)
            FERRY_TRY(ferry_session_set_normalization(session, i, how->pixels.mean.values,
                                                      how->pixels.std.values,
                                                      (int32_t)how->channels, error));
    }
    float share = t->given->validation_split;
    bool only_exports = t->given->epochs == 0 && share == 0;
    return only_exports ? FERRY_OK : ferry_session_set_validation_split(session, share, error);
}

static ferry_status open_session(trainer *t, ferry_error *error) {
    if (trains_language(t->given))
        return language_open(t, error);
    /* A huge --batch may only mean "all the samples", so it waits until they are counted. */
    ferry_training opening = t->training;
    if (t->given->inputs.count && opening.batch > MAX_OPENING_BATCH)
        opening.batch = 1;
    return workload_start_session(&t->work, &opening, error);
}

static ferry_status open_session_and_data(trainer *t, ferry_error *error) {
    const settings *given = t->given;
    if (given->momentum > 0 && !ferry_optimizer_describe(t->training.optimizer)->has_momentum) {
        warning("--momentum applies only to sgd, so it changes nothing");
        t->training.momentum = 0;
    }
    FERRY_TRY(open_session(t, error));
    if (t->training.learning_rate == 0) /* which a new session takes to mean its default */
        FERRY_TRY(ferry_session_set_learning_rate(t->work.session, 0, error));
    t->output_count = ferry_session_output_count(t->work.session);
    t->targets = allocate((size_t)t->output_count, sizeof *t->targets);
    FERRY_TRY(losses_apply(given, t->work.session, error));
    FERRY_TRY(choose_meaning(t, error));
    if (!t->language)
        FERRY_TRY(dataset_open(t, &t->data, false, error));
    if (given->validation_inputs.count)
        FERRY_TRY(dataset_open(t, &t->validation_data, true, error));
    return select_samples(t, error);
}

static bool has_targets(const trainer *t) {
    if (t->language)
        return true;
    for (int32_t i = 0; i < t->output_count; i++)
        if (t->data.targets[i].kind)
            return true;
    return false;
}

static bool scales_pixels(const trainer *t) {
    for (int32_t i = 0; i < t->work.input_count; i++)
        if (t->data.inputs[i].how.channels)
            return true;
    return false;
}

ferry_status trainer_open(const settings *given, trainer *made, ferry_error *error) {
    ferry_loss loss = 0;
    *made = (trainer){.given = given};
    FERRY_TRY(losses_choose_main(given, &loss, error));
    if (!given->inputs.count && !given->texts.count)
        return FAIL(
            error, USAGE_ERROR,
            "the samples are missing; give them with -i, or for a language model with --text");
    FERRY_TRY(workload_open_model(given, &made->work, error));
    made->training = choose_training(given, made->work.model, loss);
    if (!made->training.loss)
        return FAIL(
            error, USAGE_ERROR,
            "--loss is missing; give cce for classes, bce for yes or no, or mse for values");
    FERRY_TRY(open_session_and_data(made, error));
    if (!has_targets(made))
        return FAIL(
            error, USAGE_ERROR,
            "the targets are missing; give them with --target, or for CSV with --target-column");
    if ((given->mean.count || given->std.count) && !scales_pixels(made))
        return FAIL(error, FERRY_BAD_DATA,
                    "--mean and --std apply to pictures and uint8 pixels, but no input gets any");
    return record_meaning(made, error);
}

static ferry_status invent_target(trainer *t, int32_t index, ferry_error *error) {
    const ferry_shape *shape = &ferry_session_output(t->work.session, index)->shape;
    const ferry_tensor target = {.type = FERRY_FLOAT32, .shape = *shape};
    size_t count = ferry_shape_elements(shape);
    uint64_t seed = (uint64_t)index;
    ferry_loss_kind kind =
        ferry_loss_describe(ferry_session_loss(t->work.session, index)->loss)->kind;
    if (kind != FERRY_FOR_CLASSES || !count) {
        float *values = t->targets[index];
        fill_randomly(&target, values, seed);
        for (size_t i = 0; kind == FERRY_FOR_YES_OR_NO && i < count; i++)
            values[i] = values[i] > 0 ? 1.0F : 0.0F;
        return ferry_session_set_target(t->work.session, index, FERRY_FLOAT32, t->targets[index],
                                        count * sizeof(float), error);
    }
    size_t classes = shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1;
    int32_t *rows = t->targets[index];
    for (size_t i = 0; i < count / classes; i++)
        rows[i] = (int32_t)(next_random(&seed) % classes);
    return ferry_session_set_target(t->work.session, index, FERRY_INT32, rows,
                                    count / classes * sizeof *rows, error);
}

static ferry_status load_first_tokens(trainer *t, ferry_error *error) {
    const ferry_dataset *data = &t->data.described;
    size_t bytes = data->targets[0].sample_bytes * (size_t)t->batch;
    for (int32_t i = 0; i < t->work.input_count; i++)
        FERRY_TRY(workload_attach_input(&t->work, i, error));
    t->targets[0] = allocate(bytes, 1);
    FERRY_TRY(
        data->read(data->user, t->training_samples, t->batch, t->work.inputs, t->targets, error));
    return ferry_session_set_target(t->work.session, 0, FERRY_INT32, t->targets[0], bytes, error);
}

/* Sizes the session and the buffers for the largest batch that the data can fill, and loads it. */
static ferry_status load_first_batch(trainer *t, ferry_error *error) {
    ferry_session *session = t->work.session;
    size_t batch = (size_t)t->training.batch;
    batch = t->training_count && t->training_count < batch ? t->training_count : batch;
    t->batch = (int32_t)batch;
    FERRY_TRY(ferry_session_set_batch(session, t->batch, error));
    FERRY_TRY(workload_prepare(&t->work, error));
    if (t->language)
        return load_first_tokens(t, error);
    for (int32_t i = 0; i < t->work.input_count; i++) {
        FERRY_TRY(workload_attach_input(&t->work, i, error));
        fill_randomly(ferry_session_input(session, i), t->work.inputs[i], (uint64_t)i);
        FERRY_TRY(
            source_read(&t->data.inputs[i], t->training_samples, batch, t->work.inputs[i], error));
    }
    for (int32_t i = 0; i < t->output_count; i++) {
        source *target = &t->data.targets[i];
        size_t stored = target->sample_bytes * batch;
        size_t whole = ferry_tensor_elements(ferry_session_output(session, i)) * sizeof(float);
        t->targets[i] = allocate(stored > whole ? stored : whole, 1);
        FERRY_TRY(source_read(target, t->training_samples, batch, t->targets[i], error));
        if (target->kind)
            FERRY_TRY(
                ferry_session_set_target(session, i, target->type, t->targets[i], stored, error));
    }
    return FERRY_OK;
}

static ferry_status open_training_trial(trainer *t, ferry_error *error) {
    ferry_loss loss = 0;
    FERRY_TRY(losses_choose_main(t->given, &loss, error));
    t->training = choose_training(t->given, t->work.model, loss);
    if (!t->training.loss)
        t->training.loss = likely_loss(t->work.model);
    /* Repeating one made-up batch can diverge, and a step takes as long at any rate. */
    if (!t->given->inputs.count && t->given->learning_rate < 0)
        t->training.learning_rate = 1e-6F;
    FERRY_TRY(open_session_and_data(t, error));
    FERRY_TRY(load_first_batch(t, error));
    bool invents = !has_targets(t);
    for (int32_t i = 0; invents && i < t->output_count; i++) {
        const ferry_tensor *output = ferry_session_output(t->work.session, i);
        if (output->type == FERRY_FLOAT32)
            FERRY_TRY(invent_target(t, i, error));
    }
    return FERRY_OK;
}

ferry_status trainer_open_for_trial(const settings *given, trainer *made, ferry_error *error) {
    *made = (trainer){.given = given};
    FERRY_TRY(workload_open_model(given, &made->work, error));
    if (given->train) {
        FERRY_TRY(open_training_trial(made, error));
    } else {
        FERRY_TRY(workload_start_session(&made->work, NULL, error));
        FERRY_TRY(workload_load_inputs(given, &made->work, true, error));
    }
    return workload_prepare(&made->work, error);
}

void trainer_close(trainer *t) {
    dataset_close(&t->data);
    dataset_close(&t->validation_data);
    language_close(t->language);
    workload_close(&t->work);
    for (int32_t i = 0; i < t->output_count; i++)
        free(t->targets[i]);
    free(t->targets);
    free(t->scalings);
    free(t->training_samples);
    labels_release(&t->class_names);
    labels_release(&t->input_columns);
}
