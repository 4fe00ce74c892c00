/* A cache that is written at a fixed place: the rows before it, the new ones and the rows after it,
 * joined. DYNAMIC_UPDATE_SLICE does the same, and can do it in place. */
#include "compile/rewrite/rule.h"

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
    int32_t place = rewrite_constant(self, FERRY_INT32, FERRY_SHAPE(shape->rank), starts);
    rewrite_add(self, FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_LIST(cache, join->inputs[1], place),
                NULL);
    return true;
}
