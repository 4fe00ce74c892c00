/* onert's training calls. */
#include "session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPERATORS "operators:"

void read_stored_training(nnfw_session *self) {
    const ferry_training *stored = ferry_model_training(self->model);
    if (!stored)
        return;
    bool is_adam = stored->optimizer == FERRY_OPTIMIZER_ADAM;
    self->training =
        (nnfw_train_info){stored->learning_rate, (uint32_t)stored->batch,
                          stored->loss == FERRY_LOSS_MSE   ? NNFW_MSE
                          : stored->loss == FERRY_LOSS_CCE ? NNFW_CCE
                                                           : 0,
                          stored->was_sum ? NNFW_SUM : NNFW_MEAN, is_adam ? NNFW_ADAM : NNFW_SGD};
    if (stored->was_sum && !is_adam)
        self->training.learning_rate /= (float)stored->batch;
    if (!stored->trainable) {
        memset(self->trains, true, (size_t)self->graph->operator_count);
        return;
    }
    for (char *at = strchr(stored->trainable, ':'); *at == ':' || *at == ',';) {
        long index = strtol(at + 1, &at, 10);
        if (index >= 0 && index < self->graph->operator_count)
            self->trains[index] = true;
    }
}

nnfw_status nnfw_train_get_traininfo(nnfw_session *self, nnfw_train_info *info) {
    REQUIRE(self, WITH_MODEL, info);
    int32_t count = self->graph->operator_count, last = 0;
    while (last < count && self->trains[count - 1 - last])
        last++;
    *info = self->training;
    info->trainable_operators = last && last == count ? NNFW_ALL_OPERATORS : last;
    if (!memchr(self->trains, true, (size_t)(count - last)))
        return NNFW_OK;
    info->trainable_operators = NNFW_SCATTERED_OPERATORS;
    return FAIL(NNFW_INVALID_STATE, "the operators that the file trains are not its last ones");
}

static bool has_known_kinds(const nnfw_train_info *info) {
    return (info->loss == NNFW_MSE || info->loss == NNFW_CCE) &&
           (info->reduction == NNFW_MEAN || info->reduction == NNFW_SUM) &&
           (info->optimizer == NNFW_SGD || info->optimizer == NNFW_ADAM);
}

nnfw_status nnfw_train_set_traininfo(nnfw_session *self, const nnfw_train_info *info) {
    REQUIRE(self, LOADED, info);
    int32_t count = self->graph->operator_count, last = info->trainable_operators;
    if (!has_known_kinds(info))
        return FAIL(NNFW_ERROR, "the loss, its reduction or the optimizer is undefined");
    if (last < NNFW_ALL_OPERATORS || last > count)
        return FAIL(NNFW_ERROR, "%d of the model's %d operators cannot be trained", last, count);
    self->training = *info;
    for (int32_t i = 0; i < count; i++)
        self->trains[i] = last == NNFW_ALL_OPERATORS || i >= count - last;
    return NNFW_OK;
}

/* onert trains the filters and biases of these, and nothing else. */
static bool has_filter(ferry_operator_type type) {
    return type == FERRY_OP_CONV_2D || type == FERRY_OP_DEPTHWISE_CONV_2D ||
           type == FERRY_OP_FULLY_CONNECTED;
}

static char *list_layers(nnfw_session *self) {
    size_t room = sizeof OPERATORS + sizeof "1000000" * (size_t)self->graph->operator_count,
           used = 0;
    char *list = malloc(room);
    for (int32_t i = 0; list && i < self->graph->operator_count; i++)
        if (self->trains[i] && has_filter(self->graph->operators[i]->type))
            used += (size_t)snprintf(list + used, room - used, "%s%d", used ? "," : OPERATORS, i);
    self->has_weights = used > 0;
    return list;
}

static nnfw_status sum_losses(nnfw_session *self) {
    const ferry_output_loss sum = FERRY_OUTPUT_LOSS(.weight = (float)self->training.batch);
    ferry_error error;
    return pass_on(ferry_session_set_loss(self->session, 0, &sum, &error), &error);
}

nnfw_status nnfw_train_prepare(nnfw_session *self) {
    REQUIRE(self, LOADED, true);
    const nnfw_train_info *info = &self->training;
    if (!has_known_kinds(info) || !(info->learning_rate > 0) || info->batch < 1 ||
        info->batch > INT32_MAX)
        return FAIL(NNFW_ERROR,
                    "training needs a loss, an optimizer, a learning rate and a batch size");
    if (self->graph->output_count != 1)
        return FAIL(NNFW_ERROR, "like onert, this trains only models with one output");
    char *layers = list_layers(self);
    if (!layers)
        return FAIL_NO_MEMORY();
    /* Only a training session scores a batch, so one with nothing to train picks a layer all the
     * same, and never takes a step. */
    nnfw_status status = open_session(
        self, &FERRY_TRAINING(.loss = info->loss == NNFW_MSE ? FERRY_LOSS_MSE : FERRY_LOSS_CCE,
                              .optimizer = info->optimizer == NNFW_ADAM ? FERRY_OPTIMIZER_ADAM
                                                                        : FERRY_OPTIMIZER_SGD,
                              .learning_rate = info->learning_rate, .batch = (int32_t)info->batch,
                              .adds_no_biases = true,
                              .trainable = self->has_weights ? layers : "last:1"));
    free(layers);
    if (status == NNFW_OK && info->reduction == NNFW_SUM &&
        (status = sum_losses(self)) != NNFW_OK) {
        ferry_session_destroy(self->session);
        self->session = NULL;
    }
    self->state = status == NNFW_OK ? PREPARED_TO_TRAIN : LOADED;
    return status;
}

nnfw_status nnfw_train_input_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info) {
    REQUIRE(self, TRAINING, info);
    return nnfw_input_tensorinfo(self, index, info);
}

nnfw_status nnfw_train_expected_tensorinfo(nnfw_session *self, uint32_t index,
                                           nnfw_tensorinfo *info) {
    REQUIRE(self, TRAINING, info);
    return nnfw_output_tensorinfo(self, index, info);
}

/* As in onert, a buffer may have any shape of the right size. */
static nnfw_status check_batch(const ferry_tensor *tensor, const nnfw_tensorinfo *given) {
    nnfw_tensorinfo wanted;
    double elements = 1;
    if (!given)
        return NNFW_OK;
    for (int32_t axis = 0; axis < given->rank && axis < NNFW_MAX_RANK; axis++)
        elements *= given->dims[axis];
    if (describe(tensor, &wanted) && given->type == wanted.type &&
        elements == (double)ferry_tensor_elements(tensor))
        return NNFW_OK;
    return FAIL(NNFW_ERROR,
                "a whole batch has %zu elements of %s, and this is of another size or type",
                ferry_tensor_elements(tensor), ferry_type_name(tensor->type));
}

nnfw_status nnfw_train_set_expected(nnfw_session *self, uint32_t index, const void *data,
                                    const nnfw_tensorinfo *info) {
    REQUIRE(self, TRAINING, data);
    NNFW_TRY(check_index("output", index, self->graph->output_count));
    NNFW_TRY(check_batch(&self->outputs[index].declared, info));
    self->expected = data;
    return NNFW_OK;
}

nnfw_status nnfw_train_set_input(nnfw_session *self, uint32_t index, const void *data,
                                 const nnfw_tensorinfo *info) {
    REQUIRE(self, TRAINING, data);
    if (index >= (uint32_t)self->graph->input_count)
        return nnfw_train_set_expected(self, index - (uint32_t)self->graph->input_count, data,
                                       info);
    const ferry_tensor *tensor = &self->inputs[index].declared;
    nnfw_tensorinfo own;
    NNFW_TRY(check_batch(tensor, info));
    NNFW_TRY(nnfw_input_tensorinfo(self, index, &own));
    return nnfw_set_input(self, index, own.type, data, ferry_tensor_bytes(tensor));
}

nnfw_status nnfw_train_set_output(nnfw_session *self, uint32_t index, nnfw_type type, void *data,
                                  size_t bytes) {
    REQUIRE(self, TRAINING, true);
    return nnfw_set_output(self, index, type, data, bytes);
}

nnfw_status nnfw_train(nnfw_session *self, bool updates) {
    REQUIRE(self, TRAINING, true);
    ferry_error error;
    size_t bytes = ferry_tensor_elements(&self->outputs->declared) * sizeof(float);
    if (!self->expected)
        return FAIL(NNFW_ERROR, "the output has no expected values");
    NNFW_TRY(give_inputs(self));
    NNFW_TRY(pass_on(
        ferry_session_set_target(self->session, 0, FERRY_FLOAT32, self->expected, bytes, &error),
        &error));
    /* Ferry's step delivers no outputs, so an app that wants them pays for another forward pass. */
    bool steps = updates && self->has_weights;
    if (self->outputs->data || !steps) {
        NNFW_TRY(pass_on(ferry_session_evaluate(self->session, &self->loss, &error), &error));
        NNFW_TRY(take_outputs(self));
    }
    if (steps)
        NNFW_TRY(pass_on(ferry_session_train_step(self->session, &self->loss, &error), &error));
    self->state = HAS_TRAINED;
    return NNFW_OK;
}

nnfw_status nnfw_train_get_loss(nnfw_session *self, uint32_t index, float *loss) {
    REQUIRE(self, HAS_TRAINED, loss);
    NNFW_TRY(check_index("output", index, self->graph->output_count));
    *loss = self->loss;
    return NNFW_OK;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Ferry goes by the name, and this call writes circle under any name but a tflite file's. */
nnfw_status nnfw_train_export_circle(nnfw_session *self, const char *path) {
    REQUIRE(self, TRAINING, path);
    ferry_error error;
    if (ends_with(path, ".circle") || ends_with(path, ".tflite"))
        return pass_on(ferry_session_export(self->session, path, &error), &error);
    char *draft;
    if (asprintf(&draft, "%s.%ld.%p.circle", path, (long)getpid(), (void *)self) < 0)
        return FAIL_NO_MEMORY();
    nnfw_status status = pass_on(ferry_session_export(self->session, draft, &error), &error);
    if (status == NNFW_OK && rename(draft, path) != 0) {
        unlink(draft);
        status = FAIL(NNFW_ERROR, "%.1000s cannot be replaced", path);
    }
    free(draft);
    return status;
}

nnfw_status nnfw_train_export_checkpoint(nnfw_session *self, const char *path) {
    REQUIRE(self, TRAINING, path);
    ferry_error error;
    return pass_on(ferry_session_save_checkpoint(self->session, path, NULL, &error), &error);
}

nnfw_status nnfw_train_import_checkpoint(nnfw_session *self, const char *path) {
    REQUIRE(self, TRAINING, path);
    ferry_error error;
    return pass_on(ferry_session_load_checkpoint(self->session, path, NULL, &error), &error);
}
