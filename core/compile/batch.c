#include "compile/batch.h"

#include "graph/elements.h"

static ferry_status keep_file_shape(compilation *self, plan_tensor *target, ferry_shape shape) {
    target->file_shape = pool_copy(&self->plan->memory, &shape, sizeof shape);
    return target->file_shape ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

/* At the file's own batch size the plan is right as it is. The rules then only tell whether the
 * samples lie apart, which features need to know. */
static bool only_observes(const compilation *self) {
    return self->plan->request.samples == self->plan->request.file_batch;
}

static ferry_status forgive(compilation *self, ferry_status status) {
    if (!only_observes(self) || (status != FERRY_UNSUPPORTED && status != FERRY_BAD_ARGUMENT))
        return status;
    self->plan->follows_samples = false;
    return FERRY_OK;
}

ferry_status batch_decline(compilation *self, const char *why) {
    return forgive(self, FAIL(self->error, FERRY_UNSUPPORTED, "%s", why));
}

ferry_status batch_unproven(const batching *self) {
    return FAIL(self->error, FERRY_UNSUPPORTED, "no rule follows the samples through it");
}

ferry_status batch_mixed(const batching *self) {
    if (self->file_batch == 1)
        return batch_unproven(self);
    return FAIL(self->error, FERRY_BAD_ARGUMENT,
                "it combines the %d entries along the inputs' first axis, so they are not samples "
                "and their number cannot change; convert the model with a batch axis in front",
                self->file_batch);
}

static ferry_status begin_state(compilation *self, plan_tensor *state) {
    plan_request request = self->plan->request;
    batching at = {
        .samples = request.samples, .file_batch = request.file_batch, .error = self->error};
    const ferry_shape *shape = &state->tensor.shape;
    if (shape->rank == 0 || shape->dims[0] % request.file_batch != 0)
        return FAIL(self->error, FERRY_UNSUPPORTED, "\"%.200s\" has no row for each sample",
                    state->tensor.name);
    FERRY_TRY(keep_file_shape(self, state, *shape));
    return batch_shape(&at, *shape, FORM_MERGED, &state->tensor.shape);
}

ferry_status batch_begin(compilation *self) {
    plan *made = self->plan;
    plan_request request = made->request;
    made->follows_samples = !self->previous && (request.samples > 1 || request.file_batch > 1);
    for (int32_t i = 0; made->follows_samples && i < made->received_count; i++) {
        plan_tensor *input = tensor_at(self, made->received[i]);
        ferry_shape shape = input->tensor.shape;
        if (!holds_samples(&shape, request.samples))
            continue;
        shape.dims[0] = request.file_batch;
        FERRY_TRY(keep_file_shape(self, input, shape));
    }
    for (int32_t id = 0; made->follows_samples && id < made->tensors.count; id++)
        if (tensor_at(self, id)->storage == STORAGE_VARIABLE && !plan_resource(made, id))
            FERRY_TRY(forgive(self, begin_state(self, tensor_at(self, id))));
    return FERRY_OK;
}

bool batch_reaches(const compilation *self, const node *at) {
    for (int32_t i = 0; self->plan->follows_samples && i < at->input_count; i++)
        if (at->inputs[i] >= 0 && tensor_at(self, at->inputs[i])->file_shape)
            return true;
    return false;
}

bool batch_varies(const batching *self, int32_t position) {
    return position < self->op->input_count && self->inputs[position].file_shape;
}

const ferry_shape *batch_file_shape(const batching *self, int32_t position) {
    const batch_operand *input = &self->inputs[position];
    return input->file_shape ? input->file_shape : &input->tensor->shape;
}

ferry_status batch_choose_form(const batching *self, bool can_merge, batch_form *form) {
    *form = FORM_MERGED;
    if (self->file_batch > 1)
        return can_merge ? FERRY_OK : batch_unproven(self);
    const batch_operand *data = &self->inputs[self->data];
    /* Staying stacked saves a view, which would end a backend's fusion. */
    int32_t rank = data->tensor->shape.rank;
    bool is_stacked = data->file_shape && rank == data->file_shape->rank + 1 && rank <= 4 &&
                      data->file_shape->rank == self->result->rank;
    /* A merged vector would have the samples along the axis of its classes or channels. */
    if (!can_merge || is_stacked || self->result->rank < 2)
        *form = FORM_STACKED;
    return FERRY_OK;
}

ferry_status batch_shape(const batching *self, ferry_shape shape, batch_form form,
                         ferry_shape *result) {
    ferry_error *error = self->error;
    *result = shape;
    if (form == FORM_STACKED) {
        if (shape.rank == FERRY_MAX_RANK)
            return batch_unproven(self);
        result->rank++;
        result->dims[0] = self->samples;
        for (int32_t axis = 0; axis < shape.rank; axis++)
            result->dims[axis + 1] = shape.dims[axis];
        return shape_check(result, error);
    }
    if (shape.rank == 0 || shape.dims[0] % self->file_batch != 0)
        return batch_unproven(self);
    int64_t length = (int64_t)(shape.dims[0] / self->file_batch) * self->samples;
    if (length > FERRY_MAX_ELEMENTS)
        return FAIL(error, FERRY_OVER_LIMIT, "%d samples of %s pass the limit of %d elements",
                    self->samples, shape_text(&shape).text, FERRY_MAX_ELEMENTS);
    result->dims[0] = (int32_t)length;
    return shape_check(result, error);
}

ferry_status batch_view(batching *self, int32_t position, ferry_shape shape) {
    if (!ferry_shape_equal(&shape, &self->inputs[position].tensor->shape))
        self->inputs[position].view = shape;
    return FERRY_OK;
}

ferry_status add_integer_constant(compilation *self, ferry_shape shape, const int32_t *values,
                                  int32_t *id) {
    ferry_tensor like = {.size = sizeof like, .name = "", .type = FERRY_INT32, .shape = shape};
    like.data = pool_copy(&self->plan->memory, values, ferry_tensor_bytes(&like));
    if (!like.data)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(plan_add_tensor(self->plan, &like, self->builtin, FERRY_NO_TENSOR, id, self->error));
    tensor_at(self, *id)->storage = STORAGE_CONSTANT;
    return FERRY_OK;
}

ferry_status batch_set_constant(batching *self, int32_t position, ferry_shape shape,
                                const int32_t *values) {
    batch_operand *input = &self->inputs[position];
    input->view = shape;
    input->values = pool_copy(self->scratch, values, ferry_shape_elements(&shape) * sizeof *values);
    return input->values ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

/* Infers the operator from its inputs at the file's batch size, or else under their views. */
static ferry_status infer_with(compilation *self, node *at, bool as_in_file,
                               plain_operator **result) {
    plain_operator *plain = *result = plain_operator_create(
        &self->scratch, at->op, NULL, (ferry_tensor *const *)self->plan->tensors.items);
    ferry_tensor *copies = POOL_NEW(&self->scratch, ferry_tensor, at->input_count);
    const ferry_tensor **inputs = POOL_NEW(&self->scratch, const ferry_tensor *, at->input_count);
    if (!plain || !copies || !inputs)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < at->input_count; i++) {
        if (at->inputs[i] < 0)
            continue;
        const plan_tensor *input = tensor_at(self, at->inputs[i]);
        copies[i] = input->tensor;
        if (as_in_file && input->file_shape)
            copies[i].shape = *input->file_shape;
        else if (!as_in_file && has_view(at, i))
            copies[i].shape = at->views[i];
        inputs[i] = &copies[i];
    }
    plain->operands.inputs = inputs;
    return plain_operator_infer(plain, self->error);
}

/* Each sample must have as many results as in the file. */
ferry_status batch_check_results(const batching *self) {
    for (int32_t i = 0; i < self->op->output_count; i++) {
        const ferry_shape *in_file = self->outputs[i].file_shape;
        uint64_t elements = ferry_shape_elements(in_file);
        if (elements == 0 ||
            elements * (uint64_t)self->samples !=
                ferry_tensor_elements(self->outputs[i].tensor) * (uint64_t)self->file_batch)
            return batch_unproven(self);
        if (self->file_batch > 1 && (in_file->rank == 0 || in_file->dims[0] % self->file_batch))
            return batch_unproven(self);
    }
    return FERRY_OK;
}

/* NULL without memory. */
static batch_operand *list_operands(compilation *self, const int32_t *ids, int32_t count) {
    batch_operand *operands = POOL_NEW(&self->scratch, batch_operand, count);
    for (int32_t i = 0; operands && i < count; i++) {
        const plan_tensor *held = ids[i] < 0 ? NULL : tensor_at(self, ids[i]);
        if (held)
            operands[i] = (batch_operand){&held->tensor, held->file_shape};
    }
    return operands;
}

static ferry_status take_operands(compilation *self, node *at, const batch_operand *inputs) {
    at->input_count = at->op->input_count;
    for (int32_t i = 0; i < at->input_count; i++) {
        if (inputs[i].values) {
            FERRY_TRY(add_integer_constant(self, inputs[i].view, inputs[i].values, &at->inputs[i]));
        } else if (inputs[i].view.rank > 0) {
            if (!at->views &&
                !(at->views = POOL_NEW(&self->plan->memory, ferry_shape, at->input_count)))
                return FAIL_NO_MEMORY(self->error);
            at->views[i] = inputs[i].view;
        }
    }
    return FERRY_OK;
}

static ferry_status restate(compilation *self, node *at) {
    plan_request request = self->plan->request;
    batching rule = {at->op,
                     list_operands(self, at->inputs, at->input_count),
                     list_operands(self, at->outputs, at->output_count),
                     request.samples,
                     request.file_batch,
                     &self->scratch,
                     self->error};
    if (!rule.inputs || !rule.outputs)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(batch_apply_rule(&rule));
    if (only_observes(self))
        return batch_check_results(&rule);
    FERRY_TRY(take_operands(self, at, rule.inputs));
    plain_operator *plain = NULL;
    ferry_status status = infer_with(self, at, false, &plain);
    if (status == FERRY_BAD_MODEL)
        return batch_unproven(&rule);
    return status == FERRY_OK ? batch_check_results(&rule) : status;
}

/* Tries the rule on a copy, so that the operator stays as the file has it. */
static ferry_status observe(compilation *self, const node *at) {
    node copy = *at;
    ferry_operator op = *at->op;
    copy.op = &op;
    return forgive(self, restate(self, &copy));
}

ferry_status batch_infer(compilation *self, node *at, plain_operator **in_file) {
    FERRY_TRY(infer_with(self, at, true, in_file));
    if (operator_find(at->op->type)->traits & OPERATOR_SHAPE_ONLY)
        return FERRY_OK;
    for (int32_t i = 0; i < at->output_count; i++) {
        plan_tensor *output = tensor_at(self, at->outputs[i]);
        FERRY_TRY(keep_file_shape(self, output, output->tensor.shape));
    }
    return only_observes(self) ? observe(self, at) : restate(self, at);
}

ferry_status batch_end(compilation *self) {
    const plan *made = self->plan;
    for (int32_t i = 0; made->follows_samples && i < made->graph->output_count; i++)
        if (!tensor_at(self, made->outputs[i])->file_shape)
            return batch_decline(self, "an output does not depend on the samples");
    return FERRY_OK;
}
