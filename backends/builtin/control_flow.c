#include "builtin/control_flow.h"

#include "base/error.h"
#include "graph/operator_table.h"

#include <string.h>

static ferry_status read_condition(const value *condition, bool *holds, ferry_error *error) {
    if (condition->bytes != 1)
        return FAIL(error, FERRY_BAD_MODEL, "its condition has the shape %s, not one boolean",
                    shape_text(&condition->shape).text);
    *holds = *(const uint8_t *)condition->data != 0;
    return FERRY_OK;
}

/* An index out of range chooses the last branch. */
static ferry_status choose_branch(const control_flow *self, int32_t *branch, ferry_error *error) {
    const value *choice = &self->inputs[0];
    if (self->op->type == FERRY_OP_IF) {
        bool holds = false;
        FERRY_TRY(read_condition(choice, &holds, error));
        *branch = !holds;
        return FERRY_OK;
    }
    if (choice->bytes != sizeof(int32_t))
        return FAIL(error, FERRY_BAD_MODEL, "its index has the shape %s, not one number",
                    shape_text(&choice->shape).text);
    int32_t index = *(const int32_t *)choice->data, last = operator_body_count(self->op) - 1;
    *branch = index < 0 || index > last ? last : index;
    return FERRY_OK;
}

static ferry_status run_branch(const control_flow *self, ferry_error *error) {
    int32_t branch = 0;
    const value *results = NULL;
    FERRY_TRY(choose_branch(self, &branch, error));
    FERRY_TRY(
        self->call(self->user, operator_body(self->op, branch), self->inputs + 1, &results, error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        FERRY_TRY(value_copy(&self->outputs[i], self->allocator, &results[i], error));
    return FERRY_OK;
}

static bool is_unchanged(const control_flow *self, const value *results, int32_t position) {
    const value *state = &self->outputs[position], *result = &results[position];
    return (self->loop && self->loop->values[position].role != LOOP_CARRIED) ||
           (state->data == result->data && ferry_shape_equal(&state->shape, &result->shape));
}

/* A result may be another position's old state, so all are copied before any state changes. */
static ferry_status advance(const control_flow *self, const value *results, ferry_error *error) {
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (!is_unchanged(self, results, i))
            FERRY_TRY(value_copy(&self->spares[i], self->allocator, &results[i], error));
    for (int32_t i = 0; i < self->op->output_count; i++) {
        if (is_unchanged(self, results, i))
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

static ferry_status read_integer(const control_flow *self, int32_t position, int64_t *result,
                                 ferry_error *error) {
    const value *given = &self->inputs[position];
    if (given->shape.rank != 0)
        return FAIL(error, FERRY_BAD_MODEL, "its value %d has the shape %s, not one number",
                    position, shape_text(&given->shape).text);
    *result = *(const int32_t *)given->data;
    return FERRY_OK;
}

static ferry_status count_turns(const control_flow *self, int64_t *turns, ferry_error *error) {
    *turns = INT64_MAX;
    for (int32_t i = 0; i < self->loop->limit_count; i++) {
        const loop_limit *limit = &self->loop->limits[i];
        int64_t start = 0, bound = limit->constant;
        FERRY_TRY(read_integer(self, limit->counter, &start, error));
        if (limit->bound >= 0)
            FERRY_TRY(read_integer(self, limit->bound, &bound, error));
        *turns = bound - start < *turns ? bound - start : *turns;
    }
    return FERRY_OK;
}

static ferry_status begin_value(const control_flow *self, int32_t position, int64_t turns,
                                ferry_error *error) {
    const loop_value *use = &self->loop->values[position];
    const value *whole = &self->inputs[position];
    value *state = &self->outputs[position];
    int64_t first = 0;
    if (use->role == LOOP_CARRIED)
        return FERRY_OK;
    FERRY_TRY(
        read_integer(self, use->role == LOOP_COUNTER ? position : use->counter, &first, error));
    int32_t rows = whole->shape.rank ? whole->shape.dims[0] : 0;
    if (use->role != LOOP_COUNTER &&
        (rows == 0 || (!use->clamps && (first < 0 || first + turns > rows))))
        return FAIL(error, FERRY_BAD_DATA,
                    "it needs rows %lld to %lld of its value %d, which is %s", (long long)first,
                    (long long)(first + turns - 1), position, shape_text(&whole->shape).text);
    if (use->role != LOOP_READ_ROWS)
        return value_copy(state, self->allocator, whole, error);
    state->shape = (ferry_shape){whole->shape.rank - 1};
    memcpy(state->shape.dims, whole->shape.dims + 1, (size_t)state->shape.rank * sizeof(int32_t));
    state->bytes = whole->bytes / (size_t)rows;
    return FERRY_OK;
}

static size_t row_at(const control_flow *self, int32_t position) {
    int32_t row = *(const int32_t *)self->outputs[self->loop->values[position].counter].data;
    int32_t last = self->inputs[position].shape.dims[0] - 1;
    return (size_t)(row < 0 ? 0 : row > last ? last : row);
}

static ferry_status write_row(const control_flow *self, int32_t position, const value *row,
                              ferry_error *error) {
    const value *whole = &self->outputs[position];
    ferry_shape wanted = whole->shape;
    wanted.dims[0] = 1;
    if (!ferry_shape_equal(&row->shape, &wanted))
        return FAIL(error, FERRY_BAD_DATA,
                    "its body makes a row of %s for its value %d, which is %s",
                    shape_text(&row->shape).text, position, shape_text(&whole->shape).text);
    if (row->bytes)
        memcpy((char *)whole->data + row_at(self, position) * row->bytes, row->data, row->bytes);
    return FERRY_OK;
}

static ferry_status take_turn(const control_flow *self, ferry_error *error) {
    const loop_value *uses = self->loop->values;
    const value *results = NULL;
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (uses[i].role == LOOP_READ_ROWS && self->outputs[i].bytes)
            self->outputs[i].data =
                (char *)self->inputs[i].data + row_at(self, i) * self->outputs[i].bytes;
    FERRY_TRY(
        self->call(self->user, self->op->params.subgraphs[1], self->outputs, &results, error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (uses[i].role == LOOP_WRITE_ROWS)
            FERRY_TRY(write_row(self, i, &results[i], error));
    FERRY_TRY(advance(self, results, error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (uses[i].role == LOOP_COUNTER)
            ++*(uint32_t *)self->outputs[i].data;
    return FERRY_OK;
}

static ferry_status run_counted(const control_flow *self, ferry_error *error) {
    int64_t turns = 0;
    FERRY_TRY(count_turns(self, &turns, error));
    for (int32_t i = 0; i < self->op->output_count; i++) {
        value_borrow(&self->outputs[i], &self->inputs[i]);
        if (turns > 0)
            FERRY_TRY(begin_value(self, i, turns, error));
    }
    for (; turns > 0; turns--)
        FERRY_TRY(take_turn(self, error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        if (self->loop->values[i].role == LOOP_READ_ROWS)
            value_borrow(&self->outputs[i], &self->inputs[i]);
    return FERRY_OK;
}

ferry_status control_flow_run(const control_flow *self, ferry_error *error) {
    if (self->loop)
        return run_counted(self, error);
    return self->op->type == FERRY_OP_WHILE ? run_while(self, error) : run_branch(self, error);
}
