/* Runs the operator that ends a stage, straight from the frame's values. */
#include "exec/executor.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "compile/rewrite/loops.h"
#include "graph/operator_table.h"

void stage_lend_value(const plan *stage, const frame *within, int32_t id, value *result) {
    const plan_tensor *held = plan_tensor_at(stage, id);
    uint64_t bits = ferry_type_bits(held->declared_type);
    result->shape = held->tensor.shape;
    result->bytes = (size_t)((ferry_tensor_elements(&held->tensor) * bits + 7) / 8);
    result->data = held->storage == STORAGE_CONSTANT ? (void *)held->tensor.data
                                                     : within->slots[held->slot].data;
}

static ferry_status call_body(void *user, int32_t subgraph, const value *arguments,
                              const value **results, ferry_error *error) {
    executor *self = user;
    frame *body = NULL;
    FERRY_TRY(executor_frame(self, subgraph, &body, error));
    for (int32_t i = 0; i < self->program.model->graphs[subgraph]->input_count; i++)
        FERRY_TRY(executor_set_input(self, subgraph, i, &arguments[i], error));
    *results = body->results;
    return executor_run(self, subgraph, (plan_request){MODE_RUN}, error);
}

static ferry_status run_control_flow(executor *self, const plan *stage, frame *within,
                                     ferry_error *error) {
    const ferry_operator *op = stage->graph->operators[stage->end];
    value *outputs = stage->tail_values + op->input_count;
    value *spares = outputs + op->output_count;
    for (int32_t i = 0; i < op->output_count; i++) {
        outputs[i] = within->slots[op->outputs[i]];
        spares[i] = within->spares ? within->spares[op->outputs[i]] : (value){0};
    }
    control_flow flow = {op,
                         program_counted_loop(&self->program, op),
                         stage->tail_values,
                         outputs,
                         spares,
                         executor_allocator(self),
                         call_body,
                         self};
    ferry_status status = control_flow_run(&flow, error);
    for (int32_t i = 0; i < op->output_count; i++) {
        within->slots[op->outputs[i]] = outputs[i];
        if (within->spares)
            within->spares[op->outputs[i]] = spares[i];
    }
    return status;
}

/* New strings lie in their operator's scratch memory, which so must last for the whole run. */
static ferry_status give_scratch(executor *self, plain_operator *plain, ferry_error *error) {
    if (plain->op->type == FERRY_OP_SKIP_GRAM) {
        self->made_strings.allocator = *executor_allocator(self);
        plain->operands.scratch = pool_uninitialized(&self->made_strings, plain->scratch_bytes);
        return plain->operands.scratch ? FERRY_OK : FAIL_NO_MEMORY(error);
    }
    FERRY_TRY(
        value_reserve(&self->tail_scratch, executor_allocator(self), plain->scratch_bytes, error));
    plain->operands.scratch = self->tail_scratch.data;
    return FERRY_OK;
}

static ferry_status run_plain(executor *self, const plan *stage, frame *within,
                              ferry_error *error) {
    plain_operator *plain = stage->tail;
    const ferry_operator *op = stage->graph->operators[stage->end];
    for (int32_t i = 0; i < op->input_count; i++)
        plain->input_data[i] = stage->tail_values[i].data;
    for (int32_t i = 0; i < op->output_count; i++)
        plain->operands.outputs[i]->shape = stage->graph->tensors[op->outputs[i]]->shape;
    ferry_status status = plain_operator_infer(plain, error);
    if (status == FERRY_BAD_MODEL && error)
        error->status = FERRY_BAD_DATA;
    FERRY_TRY(status == FERRY_BAD_MODEL ? FERRY_BAD_DATA : status);
    if (tail_only_shapes(stage)) {
        within->slots[op->outputs[0]].shape = plain->operands.outputs[0]->shape;
        return FERRY_OK;
    }
    for (int32_t i = 0; i < op->output_count; i++) {
        const ferry_tensor *output = plain->operands.outputs[i];
        value *slot = &within->slots[op->outputs[i]];
        FERRY_TRY(value_reserve(slot, executor_allocator(self), ferry_tensor_bytes(output), error));
        slot->shape = output->shape;
        plain->output_data[i] = slot->data;
    }
    FERRY_TRY(give_scratch(self, plain, error));
    plain->operands.cancel = &self->program.backends.cancel;
    FERRY_TRY(plain_operator_run(plain, error));
    if (op->type == FERRY_OP_UNIQUE) {
        within->slots[op->outputs[0]].shape = plain->operands.outputs[0]->shape;
        within->slots[op->outputs[0]].bytes = ferry_tensor_bytes(plain->operands.outputs[0]);
    }
    return cancel_check(plain->operands.cancel, error);
}

ferry_status executor_run_tail(executor *self, const plan *stage, ferry_error *error) {
    frame *within = self->frames[stage->subgraph];
    const ferry_operator *op = stage->tail->op;
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] >= 0)
            stage_lend_value(stage, within, op->inputs[i], &stage->tail_values[i]);
    bool watched = self->trace.file || self->profile.on;
    uint64_t start = watched ? clock_nanoseconds() : 0;
    uint64_t counted = self->profile.nanoseconds;
    ferry_status status = operator_find(op->type)->traits & OPERATOR_CONTROL
                              ? run_control_flow(self, stage, within, error)
                              : run_plain(self, stage, within, error);
    uint64_t end = watched ? clock_nanoseconds() : 0;
    trace_step(&self->trace, stage, NULL, start, end);
    /* The steps of its bodies have their own entries. */
    if (self->profile.on)
        profile_add(&self->profile, stage, stage->steps.count,
                    start + (self->profile.nanoseconds - counted), end, true);
    if (status != FERRY_OK && status != FERRY_CANCELLED)
        plan_name_operator(stage, op, error);
    return status;
}
