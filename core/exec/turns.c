/* Runs a batch one sample at a time, where it cannot be planned as a whole. A file that was
 * converted at a larger batch gets as many copies of each sample. */
#include "exec/session.h"

#include "base/error.h"
#include "graph/operator_table.h"

#include <string.h>

/* What is kept for each input, and then for each output, while the samples take their turns. */
typedef struct turn_port {
    value copies;      /* of one sample's input or target, for a file's batch above 1 */
    value target;      /* the whole batch's, borrowed */
    value row_weights; /* of one sample's copies */
    ferry_shape shape; /* of the first sample's result */
    double loss;
} turn_port;

static turn_port *output_port(const ferry_session *self, int32_t index) {
    return &self->turn_ports[self->graph->input_count + index];
}

static bool has_state(const ferry_model *model) {
    for (int32_t index = 0; index < model->graph_count; index++)
        for (int32_t id = 0; id < model->graphs[index]->tensor_count; id++)
            if (model->graphs[index]->tensors[id]->is_variable)
                return true;
    return false;
}

ferry_status session_begin_turns(ferry_session *self, const char *reason, ferry_error *error) {
    program *shared = &self->executor.program;
    pool *memory = &shared->backends.memory;
    if (!shared->trains && (shared->store || has_state(shared->model)))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "%s; and samples that keep state between runs cannot take turns, so give each "
                    "a session of its own",
                    reason);
    if (!self->turn_ports)
        self->turn_ports =
            POOL_NEW(memory, turn_port, self->graph->input_count + self->graph->output_count);
    if (!self->turn_ports)
        return FAIL_NO_MEMORY(error);
    size_t bytes = strlen(reason) + 1;
    FERRY_TRY(value_reserve(&self->turn_text, &memory->allocator, bytes, error));
    self->turn_reason = memcpy(self->turn_text.data, reason, bytes);
    return FERRY_OK;
}

void session_release_turns(ferry_session *self) {
    const ferry_allocator *allocator = executor_allocator(&self->executor);
    for (int32_t i = 0;
         self->turn_ports && i < self->graph->input_count + self->graph->output_count; i++) {
        value_release(&self->turn_ports[i].copies, allocator);
        value_release(&self->turn_ports[i].row_weights, allocator);
    }
    value_release(&self->turn_text, allocator);
    value_release(&self->turn_features, allocator);
}

static ferry_status take_sample(ferry_session *self, turn_port *held, const value *whole,
                                int32_t sample, value *part, ferry_error *error) {
    size_t bytes = whole->bytes / (size_t)self->batch;
    part->data = whole->data ? (char *)whole->data + (size_t)sample * bytes : NULL;
    part->bytes = bytes;
    if (self->file_batch == 1 || !part->data)
        return FERRY_OK;
    if (bytes > FERRY_MAX_ARENA_BYTES / (size_t)self->file_batch)
        return FAIL(error, FERRY_OVER_LIMIT, "%d copies of it are too large", self->file_batch);
    part->bytes *= (size_t)self->file_batch;
    FERRY_TRY(
        value_reserve(&held->copies, executor_allocator(&self->executor), part->bytes, error));
    for (size_t at = 0; at < part->bytes; at += bytes)
        memcpy((char *)held->copies.data + at, part->data, bytes);
    part->data = held->copies.data;
    return FERRY_OK;
}

static ferry_status pass_inputs(ferry_session *self, plan_request request, int32_t sample,
                                ferry_error *error) {
    executor *engine = &self->executor;
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        const value *whole = &self->inputs[i].value;
        value part = *whole;
        part.shape = session_input_shape(self, request, i);
        if (holds_samples(&whole->shape, self->batch))
            FERRY_TRY(take_sample(self, &self->turn_ports[i], whole, sample, &part, error));
        FERRY_TRY(executor_set_input(engine, engine->program.subgraph, i, &part, error));
    }
    return FERRY_OK;
}

/* They add up to 1 over the batch, whose loss is the mean of the turns'. */
static ferry_status pass_row_weights(ferry_session *self, int32_t index, int32_t sample,
                                     ferry_error *error) {
    turn_port *held = output_port(self, index);
    value *slot = &self->frame->slots[row_weights_slot(self->graph, index)];
    size_t rows = self->given_targets[index].rows / (size_t)self->batch;
    size_t count = rows * (size_t)self->file_batch;
    FERRY_TRY(value_reserve(&held->row_weights, executor_allocator(&self->executor),
                            count * sizeof(float), error));
    const float *whole = slot->own;
    float *part = held->row_weights.data, factor = (float)self->batch / (float)self->file_batch;
    for (size_t i = 0; held->target.data && i < count; i++)
        part[i] = whole[(size_t)sample * rows + i % rows] * factor;
    value_borrow(slot, &held->row_weights);
    return FERRY_OK;
}

static ferry_status pass_targets(ferry_session *self, plan_request request, int32_t sample,
                                 ferry_error *error) {
    for (int32_t i = 0; has_loss(request) && i < self->graph->output_count; i++) {
        turn_port *held = output_port(self, i);
        value part = {0};
        if (request.targets[i] == TARGET_NONE)
            continue;
        if (held->target.data && held->target.bytes % (size_t)self->batch != 0)
            return FAIL(error, FERRY_BAD_DATA,
                        "the target of output %d has %zu bytes, which %d samples cannot share", i,
                        held->target.bytes, self->batch);
        FERRY_TRY(take_sample(self, held, &held->target, sample, &part, error));
        value_borrow(&self->frame->slots[target_slot(self->graph, i)], &part);
        if (weighs_rows(&self->executor.program, request, i))
            FERRY_TRY(pass_row_weights(self, i, sample, error));
    }
    return FERRY_OK;
}

static ferry_status keep_result(ferry_session *self, int32_t index, int32_t sample,
                                ferry_error *error) {
    const value *result = &self->frame->results[index];
    turn_port *held = output_port(self, index);
    port *output = &self->outputs[index];
    size_t bytes = result->bytes / (size_t)self->file_batch;
    if (self->file_batch > 1 && !holds_samples(&result->shape, self->file_batch))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "output %d is %s, without a row for each of the file's %d samples; convert the "
                    "model at a batch size of 1",
                    index, shape_text(&result->shape).text, self->file_batch);
    if (sample == 0) {
        held->shape = result->shape;
        ferry_shape shape = session_output_shape(self, result->shape);
        FERRY_TRY(shape_check(&shape, error));
        output->tensor.shape = shape;
        FERRY_TRY(port_check_room(output, index, ferry_tensor_bytes(&output->tensor), error));
        FERRY_TRY(value_reserve(&output->value, executor_allocator(&self->executor),
                                ferry_tensor_bytes(&output->tensor), error));
    }
    if (!ferry_shape_equal(&result->shape, &held->shape) ||
        (uint64_t)bytes * (uint64_t)self->batch != output->value.bytes)
        return FAIL(error, FERRY_BAD_DATA,
                    "output %d is %s, but %s for the first sample, so they make no batch", index,
                    shape_text(&result->shape).text, shape_text(&held->shape).text);
    if (bytes)
        memcpy((char *)output->value.data + (size_t)sample * bytes, result->data, bytes);
    return FERRY_OK;
}

static ferry_status take_turn(ferry_session *self, plan_request request, int32_t sample,
                              ferry_error *error) {
    executor *engine = &self->executor;
    size_t feature_bytes = self->turn_features.bytes / (size_t)self->batch;
    char *features = self->turn_features.data;
    executor_reset_variables(engine);
    if (request.from_features) {
        plan *stage = NULL;
        FERRY_TRY(executor_plan(engine, engine->program.subgraph, request, NULL, self->frame->slots,
                                &stage, error));
        FERRY_TRY(features_put(engine, stage, features + (size_t)sample * feature_bytes, error));
    } else {
        FERRY_TRY(pass_inputs(self, request, sample, error));
    }
    FERRY_TRY(pass_targets(self, request, sample, error));
    FERRY_TRY(executor_run(engine, engine->program.subgraph, request, error));
    if (request.mode == MODE_FEATURES)
        features_take(engine, self->frame->last_stage, features + (size_t)sample * feature_bytes);
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        if (has_loss(request) && request.targets[i] != TARGET_NONE)
            output_port(self, i)->loss +=
                *(const float *)self->frame->slots[loss_slot(self->graph, i)].data;
        if (delivers(request))
            FERRY_TRY(keep_result(self, i, sample, error));
    }
    return FERRY_OK;
}

static ferry_status take_turns(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    const weight_set *weights = &engine->program.weights;
    bool updates = request.mode == MODE_TRAIN && !request.keeps_gradients;
    if (updates)
        FERRY_TRY(weights_scale_sums(weights, 0, error));
    for (int32_t sample = 0; sample < self->batch; sample++) {
        ferry_status status = take_turn(self, request, sample, error);
        if (status == FERRY_NOT_FINITE || status == FERRY_BAD_DATA)
            engine->failed_sample = sample;
        FERRY_TRY(status);
    }
    for (int32_t i = 0; has_loss(request) && i < self->graph->output_count; i++)
        if (request.targets[i] != TARGET_NONE)
            *(float *)self->frame->slots[loss_slot(self->graph, i)].data =
                (float)(output_port(self, i)->loss / self->batch);
    self->has_results = delivers(request);
    if (!updates || engine->seeks_non_finite)
        return FERRY_OK;
    FERRY_TRY(weights_scale_sums(weights, 1 / (float)self->batch, error));
    return executor_run_update(engine, self->frame->last_stage, error);
}

/* The frame holds one sample at a time, so it is lent neither the app's outputs nor its targets. */
ferry_status session_run_in_turn(ferry_session *self, plan_request request, ferry_error *error) {
    const ferry_graph *graph = self->graph;
    value *slots = self->frame->slots;
    for (int32_t i = 0; i < graph->output_count; i++) {
        output_port(self, i)->loss = 0;
        value_borrow(&output_port(self, i)->target, &slots[target_slot(graph, i)]);
        slots[graph->outputs[i]].given = NULL;
    }
    ferry_status status = take_turns(self, request, error);
    for (int32_t i = 0; i < graph->output_count; i++) {
        value_borrow(&slots[target_slot(graph, i)], &output_port(self, i)->target);
        if (self->outputs[i].direct)
            slots[graph->outputs[i]].given = self->outputs[i].value.given;
    }
    return status;
}
