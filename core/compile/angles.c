/* A rotary embedding takes the sines of positions times frequencies. As float16, an angle of a
 * thousand is off by a quarter of a radian. */
#include "compile/passes.h"

enum { FROM_POSITIONS = 1, BECOMES_ANGLE = 2 };

static bool is_from_positions(const compilation *self, const node *at, const uint8_t *marks) {
    if (at->op->type == FERRY_OP_CAST) {
        ferry_type type = tensor_at(self, at->inputs[0])->declared_type;
        if (type == FERRY_INT32 || type == FERRY_INT64)
            return true;
    }
    bool found = false;
    for (int32_t i = 0; i < at->input_count; i++) {
        const plan_tensor *held = at->inputs[i] < 0 ? NULL : tensor_at(self, at->inputs[i]);
        if (!held || held->storage == STORAGE_CONSTANT || held->declared_type != FERRY_FLOAT32)
            continue;
        if (!marks[at->inputs[i]])
            return false;
        found = true;
    }
    return found;
}

ferry_status keep_angles_precise(compilation *self) {
    const plan *made = self->plan;
    uint8_t *marks = POOL_NEW(&self->scratch, uint8_t, made->tensors.count);
    if (!marks)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        bool is_marked = at->op && is_from_positions(self, at, marks);
        for (int32_t i = 0; is_marked && i < at->output_count; i++)
            marks[at->outputs[i]] = FROM_POSITIONS;
    }
    for (int32_t index = made->nodes.count - 1; index >= 0; index--) {
        node *at = made->nodes.items[index];
        if (!at->op || at->output_count == 0 || !marks[at->outputs[0]])
            continue;
        bool is_precise = at->op->type == FERRY_OP_SIN || at->op->type == FERRY_OP_COS;
        for (int32_t i = 0; i < at->output_count; i++)
            is_precise |= marks[at->outputs[i]] == BECOMES_ANGLE;
        if (!is_precise)
            continue;
        at->claim.float_type = FERRY_FLOAT32;
        for (int32_t i = 0; i < at->input_count; i++)
            if (at->inputs[i] >= 0 && marks[at->inputs[i]])
                marks[at->inputs[i]] = BECOMES_ANGLE;
    }
    return FERRY_OK;
}
