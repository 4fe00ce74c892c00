/* A cache that is written at a fixed place. DYNAMIC_UPDATE_SLICE does the same, and can do it in
 * place. */
#include "compile/rewrite/rule.h"

static bool add_update(rewriting *self, int32_t cache, int32_t rows, const int32_t *starts) {
    int32_t rank = rewrite_shape(self, cache)->rank;
    int32_t place = rewrite_constant(self, FERRY_INT32, FERRY_SHAPE(rank), starts);
    rewrite_add(self, FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_LIST(cache, rows, place), NULL);
    return true;
}

/* The rows before the place, the new ones and the rows after it, joined. */
bool rewrite_cache_update(rewriting *self) {
    const ferry_operator *join = self->root;
    if (join->input_count != 3 || join->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    const ferry_shape *shape = rewrite_shape(self, join->outputs[0]);
    int32_t axis = join->geometry.axis;
    int32_t head = 0;
    int32_t tail = 0;
    int32_t cache = rewrite_range_of(self, join->inputs[0], axis, &head);
    if (cache < 0 || rewrite_range_of(self, join->inputs[2], axis, &tail) != cache || head != 0 ||
        !ferry_shape_equal(rewrite_shape(self, cache), shape) ||
        tail + rewrite_shape(self, join->inputs[2])->dims[axis] != shape->dims[axis] ||
        !rewrite_same_encoding(self, cache, join->outputs[0]))
        return false;
    for (int32_t i = 0; i < join->input_count; i++)
        if (!rewrite_same_encoding(self, cache, join->inputs[i]))
            return false;
    int32_t starts[FERRY_MAX_RANK] = {0};
    starts[axis] = rewrite_shape(self, join->inputs[0])->dims[axis];
    return add_update(self, cache, join->inputs[1], starts);
}

/* Whether a constant mask has the value `inside` exactly where a PAD has put its input. */
static bool marks_unpadded(const ferry_tensor *mask, const ferry_geometry *margins, bool inside) {
    const uint8_t *truths = mask->data;
    int32_t at[FERRY_MAX_RANK] = {0};
    for (size_t i = 0, count = ferry_tensor_elements(mask); i < count; i++) {
        bool is_unpadded = true;
        for (int32_t axis = 0; is_unpadded && axis < mask->shape.rank; axis++)
            is_unpadded = at[axis] >= margins->before[axis] &&
                          at[axis] < mask->shape.dims[axis] - margins->after[axis];
        if ((truths[i] != 0) != (is_unpadded == inside))
            return false;
        for (int32_t axis = mask->shape.rank; axis-- > 0 && ++at[axis] == mask->shape.dims[axis];)
            at[axis] = 0;
    }
    return true;
}

/* The new rows padded to the cache's size, and a mask that chooses between the two. That is how
 * litert-torch writes an assignment to a slice. */
bool rewrite_cache_selection(rewriting *self) {
    const ferry_operator *select = self->root;
    const ferry_tensor *mask = rewrite_tensor(self, select->inputs[0]);
    int32_t output = select->outputs[0];
    for (int32_t i = 0; i < select->input_count; i++)
        if (!ferry_shape_equal(rewrite_shape(self, select->inputs[i]), rewrite_shape(self, output)))
            return false;
    for (int32_t side = 1; mask->data && side < 3; side++) {
        const ferry_operator *pad = rewrite_source(self, select->inputs[side]);
        int32_t cache = select->inputs[3 - side];
        if (pad && (pad->type == FERRY_OP_PAD || pad->type == FERRY_OP_PADV2) &&
            rewrite_same_encoding(self, cache, output) &&
            rewrite_same_encoding(self, cache, pad->inputs[0]) &&
            rewrite_same_encoding(self, cache, pad->outputs[0]) &&
            marks_unpadded(mask, &pad->geometry, side == 1))
            return add_update(self, cache, pad->inputs[0], pad->geometry.before);
    }
    return false;
}
