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
    return FAIL(self->compilation->error, FERRY_UNSUPPORTED,
                "no rule follows the samples through it");
}

ferry_status batch_mixed(const batching *self) {
    if (self->file_batch == 1)
        return batch_unproven(self);
    return FAIL(self->compilation->error, FERRY_BAD_ARGUMENT,
                "it combines the %d entries along the inputs' first axis, so they are not samples "
                "and their number cannot change; convert the model with a batch axis in front",
                self->file_batch);
}

static ferry_status begin_state(compilation *self, plan_tensor *state) {
    plan_request request = self->plan->request;
    batching at = {self, .samples = request.samples, .file_batch = request.file_batch};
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
    int32_t id = ferry_operator_input(self->op, position);
    return id >= 0 && tensor_at(self->compilation, id)->file_shape;
}

const ferry_shape *batch_file_shape(const batching *self, int32_t position) {
    const plan_tensor *input = tensor_at(self->compilation, self->op->inputs[position]);
    return input->file_shape ? input->file_shape : &input->tensor.shape;
}

ferry_status batch_choose_form(const batching *self, bool can_merge, batch_form *form) {
    *form = FORM_MERGED;
    if (self->file_batch > 1)
        return can_merge ? FERRY_OK : batch_unproven(self);
    const plan_tensor *data = tensor_at(self->compilation, self->op->inputs[self->data]);
    /* Staying stacked saves a view, which would end a backend's fusion. */
    int32_t rank = data->tensor.shape.rank;
    bool is_stacked = data->file_shape && rank == data->file_shape->rank + 1 && rank <= 4 &&
                      data->file_shape->rank == self->result->rank;
    /* A merged vector would have the samples along the axis of its classes or channels. */
    if (!can_merge || is_stacked || self->result->rank < 2)
        *form = FORM_STACKED;
    return FERRY_OK;
}

ferry_status batch_shape(const batching *self, ferry_shape shape, batch_form form,
                         ferry_shape *result) {
    ferry_error *error = self->compilation->error;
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
    compilation *c = self->compilation;
    node *reader = self->node;
    if (ferry_shape_equal(&shape, &tensor_at(c, reader->inputs[position])->tensor.shape))
        return FERRY_OK;
    if (!reader->views &&
        !(reader->views = POOL_NEW(&c->plan->memory, ferry_shape, reader->input_count)))
        return FAIL_NO_MEMORY(c->error);
    reader->views[position] = shape;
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
    return add_integer_constant(self->compilation, shape, values, &self->node->inputs[position]);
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

/* The rules' last line of defence: each sample has as many results as in the file. */
static bool has_each_samples_results(const batching *self) {
    for (int32_t i = 0; i < self->op->output_count; i++) {
        const plan_tensor *output = tensor_at(self->compilation, self->op->outputs[i]);
        const ferry_shape *in_file = output->file_shape;
        uint64_t elements = ferry_shape_elements(in_file);
        if (elements == 0 ||
            elements * (uint64_t)self->samples !=
                ferry_tensor_elements(&output->tensor) * (uint64_t)self->file_batch)
            return false;
        if (self->file_batch > 1 && (in_file->rank == 0 || in_file->dims[0] % self->file_batch))
            return false;
    }
    return true;
}

static ferry_status restate(compilation *self, node *at) {
    plan_request request = self->plan->request;
    if (at->output_count == 0)
        return FAIL(self->error, FERRY_UNSUPPORTED, "it has no output");
    batching rule = {self,
                     at,
                     at->op,
                     request.samples,
                     request.file_batch,
                     operator_find(at->op->type)->data_input,
                     tensor_at(self, at->outputs[0])->file_shape};
    plain_operator *plain = NULL;
    FERRY_TRY(batch_apply_rule(&rule));
    ferry_status status = only_observes(self) ? FERRY_OK : infer_with(self, at, false, &plain);
    if (status == FERRY_BAD_MODEL || (status == FERRY_OK && !has_each_samples_results(&rule)))
        return batch_unproven(&rule);
    return status;
}

/* Tries the rule on a copy, so that the operator stays as the file has it. */
static ferry_status observe(compilation *self, const node *at) {
    node copy = *at;
    ferry_operator op = *at->op;
    copy.op = &op;
    op.inputs = copy.inputs =
        pool_copy(&self->scratch, at->inputs, (size_t)at->input_count * sizeof(int32_t));
    return copy.inputs ? forgive(self, restate(self, &copy)) : FAIL_NO_MEMORY(self->error);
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
