/* What a mask lets through. A model may narrow the app's causal mask to a sliding window, in
 * arithmetic on the position. For a whole sequence that arithmetic is run at every position, so no
 * pattern has to be recognised, and the window holds beyond the length of the cache. */
#include "decoder/widening.h"

#include "graph/elements.h"
#include "graph/operator_table.h"

#include <float.h>
#include <math.h>

enum { MOST_MASK_OPERATORS = 32, MOST_MASK_ELEMENTS = 1 << 22 };

/* The input whose rows an operator only repeats; or FERRY_NO_TENSOR. */
static int32_t find_repeated(const widening *self, const ferry_operator *op) {
    if (op->type == FERRY_OP_NOT_EQUAL) {
        /* Truth values are joined as floats, and then compared with zero. */
        const ferry_tensor *zero = self->tensors[op->inputs[1]];
        return zero->data && ferry_tensor_elements(zero) == 1 &&
                       element_real(zero, zero->data, 0) == 0
                   ? op->inputs[0]
                   : FERRY_NO_TENSOR;
    }
    for (int32_t i = 1; op->type == FERRY_OP_CONCATENATION && i < op->input_count; i++)
        if (op->inputs[i] != op->inputs[0])
            return FERRY_NO_TENSOR;
    bool repeats =
        op->type == FERRY_OP_TILE || op->type == FERRY_OP_BROADCAST_TO ||
        (op->type == FERRY_OP_CONCATENATION && op->params.activation == FERRY_ACTIVATION_NONE) ||
        (op->type == FERRY_OP_CAST && self->tensors[op->inputs[0]]->type == FERRY_BOOL) ||
        operator_find(op->type)->traits & OPERATOR_RESHAPES;
    return repeats ? op->inputs[0] : FERRY_NO_TENSOR;
}

int32_t find_mask_row(const widening *self, int32_t id, size_t keys) {
    ferry_type type = self->tensors[id]->type;
    int32_t row = FERRY_NO_TENSOR;
    bool is_compared = false;
    for (int32_t step = 0; id >= 0 && step < MOST_MASK_OPERATORS; step++) {
        const ferry_shape *shape = narrow_shape(self, id);
        const ferry_operator *op = producer_of(self, id);
        if (shape->rank == 0 || (size_t)shape->dims[shape->rank - 1] != keys)
            break;
        /* Behind a comparison, only truth values stand for the same mask. */
        if (narrow_elements(self, id) == keys && self->tensors[id]->type == type &&
            (type == FERRY_BOOL || !is_compared))
            row = id;
        is_compared |= op && op->type == FERRY_OP_NOT_EQUAL;
        id = op ? find_repeated(self, op) : FERRY_NO_TENSOR;
    }
    return row;
}

/* The operators that compute a mask's row, in an order that can run. */
typedef struct probe {
    widening *widening;
    void **data; /* by tensor */
    const plain_operator *operators[MOST_MASK_OPERATORS];
    int32_t count, begun;
    int32_t given; /* the app's mask; or FERRY_NO_TENSOR */
} probe;

static ferry_status add_value(probe *self, int32_t id) {
    widening *w = self->widening;
    if (narrow_elements(w, id) > MOST_MASK_ELEMENTS)
        return UNPROVEN(w, "its mask is too large to follow");
    self->data[id] = pool_aligned(&w->scratch, ferry_tensor_bytes(w->tensors[id]));
    return self->data[id] ? FERRY_OK : FAIL_NO_MEMORY(w->error);
}

static ferry_status add_source(probe *self, int32_t id, size_t keys) {
    widening *w = self->widening;
    const ferry_tensor *tensor = id < 0 ? NULL : w->tensors[id];
    if (!tensor || tensor->data || self->data[id])
        return FERRY_OK;
    plain_operator *plain = (plain_operator *)w->flows[id].producer;
    if (!plain && id != w->position) {
        bool is_second = id != w->window_mask && w->mask >= 0 && id != w->mask;
        if (self->given >= 0 || is_second || ferry_tensor_elements(tensor) != keys ||
            (tensor->type != FERRY_FLOAT32 && tensor->type != FERRY_BOOL))
            return UNPROVEN(w, "its mask depends on the input \"%.200s\"", tensor->name);
        self->given = id;
        w->mask = id == w->window_mask ? w->mask : id;
    }
    if (!plain)
        return add_value(self, id);
    if (self->begun++ == MOST_MASK_OPERATORS)
        return UNPROVEN(w, "its mask takes too many operators to follow");
    for (int32_t i = 0; i < plain->op->input_count; i++) {
        int32_t input = plain->op->inputs[i];
        FERRY_TRY(add_source(self, input, keys));
        if (input >= 0 && self->data[input])
            plain->input_data[i] = self->data[input];
    }
    for (int32_t i = 0; i < plain->op->output_count; i++) {
        FERRY_TRY(add_value(self, plain->op->outputs[i]));
        plain->output_data[i] = self->data[plain->op->outputs[i]];
    }
    plain->operands.scratch = pool_aligned(&w->scratch, plain->scratch_bytes);
    self->operators[self->count++] = plain;
    return plain->operands.scratch ? FERRY_OK : FAIL_NO_MEMORY(w->error);
}

/* With the causal mask that an app would give. */
static ferry_status run_at(const probe *self, int32_t position, size_t keys) {
    const widening *w = self->widening;
    if (self->data[w->position])
        *(int32_t *)self->data[w->position] = position;
    for (size_t key = 0; self->given >= 0 && key < keys; key++) {
        bool is_past =
            key <= (size_t)position &&
            (self->given != w->window_mask || (size_t)position - key < (size_t)w->settings.window);
        if (w->tensors[self->given]->type == FERRY_BOOL)
            ((bool *)self->data[self->given])[key] = is_past;
        else
            ((float *)self->data[self->given])[key] = is_past ? 0 : -FLT_MAX / 2;
    }
    for (int32_t i = 0; i < self->count; i++)
        FERRY_TRY(plain_operator_run(self->operators[i], w->error));
    return FERRY_OK;
}

/* Fills `reaches` by distance. It fails unless the distance alone says whether a key is seen. */
static ferry_status find_reach(widening *self, int32_t row, bool true_hides, bool *reaches) {
    const ferry_tensor *mask = self->tensors[row];
    size_t keys = ferry_tensor_elements(mask);
    probe run = {self, POOL_NEW(&self->scratch, void *, self->graph->tensor_count),
                 .given = FERRY_NO_TENSOR};
    if (!run.data)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(add_source(&run, row, keys));
    for (size_t position = 0; position < (size_t)self->settings.tokens; position++) {
        ferry_status status = run_at(&run, (int32_t)position, keys);
        if (position >= keys &&
            (status == FERRY_BAD_DATA || isnan(element_number(mask->type, run.data[row], 0))))
            return UNPROVEN(self, "its mask is a table for only %zu tokens", position);
        FERRY_TRY(status);
        for (size_t key = 0; key < keys; key++) {
            double number = element_number(mask->type, run.data[row], key);
            bool is_seen = mask->type == FERRY_BOOL ? (number != 0) != true_hides : number == 0;
            if (mask->type != FERRY_BOOL && !is_seen && !(number <= -LEAST_HIDING))
                return UNPROVEN(self, "its mask adds a bias to the scores");
            if (key == 0)
                reaches[position] = is_seen;
            if (is_seen != (key <= position && reaches[position - key]) || !reaches[0])
                return UNPROVEN(self, "its mask is neither causal nor a sliding window");
        }
    }
    return FERRY_OK;
}

ferry_status add_visibility(widening *self, int32_t row, bool true_hides, int32_t *result) {
    flow *known = &self->flows[row];
    *result = known->made;
    if (known->made >= 0 && known->made_true_hides == true_hides)
        return FERRY_OK;
    size_t tokens = (size_t)self->settings.tokens;
    bool *reaches = POOL_NEW(&self->scratch, bool, tokens);
    if (!reaches)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(self->error->status);
    FERRY_TRY(find_reach(self, row, true_hides, reaches));
    bool *visible = BUILDER_NEW(self->builder, bool, tokens *tokens);
    for (size_t query = 0; visible && query < tokens; query++)
        for (size_t key = 0; key <= query; key++)
            visible[query * tokens + key] = reaches[query - key];
    ferry_shape shape = {2, {self->settings.tokens, self->settings.tokens}};
    *result = known->made = builder_adopt_tensor(
        self->builder,
        &(ferry_tensor){.name = "visible", .type = FERRY_BOOL, .shape = shape, .data = visible});
    known->made_true_hides = true_hides;
    return self->error->status;
}
