#include "builtin/control_flow.h"

#include "base/error.h"

static ferry_status read_condition(const value *condition, bool *holds, ferry_error *error) {
    if (condition->bytes != 1)
        return FAIL(error, FERRY_BAD_MODEL, "its condition has the shape %s, not one boolean",
                    shape_text(&condition->shape).text);
    *holds = *(const uint8_t *)condition->data != 0;
    return FERRY_OK;
}

static ferry_status run_if(const control_flow *self, ferry_error *error) {
    bool holds = false;
    const value *results = NULL;
    FERRY_TRY(read_condition(&self->inputs[0], &holds, error));
    FERRY_TRY(self->call(self->user, self->op->params.subgraphs[holds ? 0 : 1], self->inputs + 1,
                         &results, error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        FERRY_TRY(value_copy(&self->outputs[i], self->allocator, &results[i], error));
    return FERRY_OK;
}

static bool is_unchanged(const value *state, const value *result) {
    return state->data == result->data && ferry_shape_equal(&state->shape, &result->shape);
}

/* A result may be another position's old state, so all are copied before any state changes. */
static ferry_status advance(const control_flow *self, const value *results, ferry_error *error) {
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (!is_unchanged(&self->outputs[i], &results[i]))
            FERRY_TRY(value_copy(&self->spares[i], self->allocator, &results[i], error));
    for (int32_t i = 0; i < self->op->output_count; i++) {
        if (is_unchanged(&self->outputs[i], &results[i]))
            continue;
        value old = self->outputs[i];
        self->outputs[i] = self->spares[i];
        self->spares[i] = old;
    }
    return FERRY_OK;
}

static ferry_status run_while(const control_flow *self, ferry_error *error) {
    const int32_t *subgraphs = self->op->params.subgraphs;
    for (int32_t i = 0; i < self->op->output_count; i++)
        value_borrow(&self->outputs[i], &self->inputs[i]);
    for (;;) {
        bool holds = false;
        const value *results = NULL;
        FERRY_TRY(self->call(self->user, subgraphs[0], self->outputs, &results, error));
        FERRY_TRY(read_condition(&results[0], &holds, error));
        if (!holds)
            return FERRY_OK;
        FERRY_TRY(self->call(self->user, subgraphs[1], self->outputs, &results, error));
        FERRY_TRY(advance(self, results, error));
    }
}

ferry_status control_flow_run(const control_flow *self, ferry_error *error) {
    return self->op->type == FERRY_OP_IF ? run_if(self, error) : run_while(self, error);
}
