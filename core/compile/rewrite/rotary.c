/* Rotary embedding, in which each element of a row's first half turns with one of its second. */
#include "compile/rewrite/rule.h"

static int32_t last_axis(const rewriting *self, int32_t id) {
    return rewrite_shape(self, id)->rank - 1;
}

/* The tensor whose first or second half of each row this is; or FERRY_NO_TENSOR. */
static int32_t half_of(const rewriting *self, int32_t id, int32_t which) {
    int32_t axis = last_axis(self, id);
    int32_t begin = 0;
    int32_t whole = axis < 0 ? FERRY_NO_TENSOR : rewrite_range_of(self, id, axis, &begin);
    if (whole < 0)
        return FERRY_NO_TENSOR;
    int64_t length = rewrite_shape(self, id)->dims[axis];
    bool fits = rewrite_shape(self, whole)->dims[axis] == 2 * length && begin == which * length;
    return fits ? whole : FERRY_NO_TENSOR;
}

static bool joins_halves(const rewriting *self, const ferry_operator *join) {
    return join && join->input_count == 2 && join->params.activation == FERRY_ACTIVATION_NONE &&
           join->geometry.axis == last_axis(self, join->outputs[0]) &&
           rewrite_is_float(self, join->outputs[0]);
}

/* The x of concatenate(-second half of x, first half of x); or FERRY_NO_TENSOR. */
static int32_t unrotated(const rewriting *self, int32_t id) {
    const ferry_operator *join = rewrite_made_by(self, id, FERRY_OP_CONCATENATION);
    if (!joins_halves(self, join))
        return FERRY_NO_TENSOR;
    const ferry_operator *negation = rewrite_made_by(self, join->inputs[0], FERRY_OP_NEG);
    float factor = negation ? -1 : 1;
    int32_t second =
        negation ? negation->inputs[0] : rewrite_unscaled(self, join->inputs[0], &factor);
    int32_t x = half_of(self, join->inputs[1], 0);
    return factor == -1 && half_of(self, second, 1) == x ? x : FERRY_NO_TENSOR;
}

/* What a product multiplies `factor` by; or FERRY_NO_TENSOR. */
static int32_t cofactor(const rewriting *self, int32_t id, int32_t factor) {
    const ferry_operator *product = rewrite_made_by(self, id, FERRY_OP_MUL);
    for (int32_t side = 0; product && side < 2; side++)
        if (product->inputs[side] == factor)
            return product->inputs[!side];
    return FERRY_NO_TENSOR;
}

static bool add_rope(rewriting *self, int32_t x, int32_t sines, int32_t cosines) {
    rewrite_add(self, FERRY_OP_ROPE, FERRY_LIST(x, sines, cosines), NULL);
    return true;
}

/* x * cos + concatenate(-x2, x1) * sin */
bool rewrite_rotated_sum(rewriting *self) {
    const ferry_operator *sum = self->root;
    for (int32_t way = 0; way < 4 && sum->params.activation == FERRY_ACTIVATION_NONE; way++) {
        const ferry_operator *turned = rewrite_made_by(self, sum->inputs[way / 2], FERRY_OP_MUL);
        int32_t x = turned ? unrotated(self, turned->inputs[way % 2]) : FERRY_NO_TENSOR;
        int32_t cosines = x < 0 ? FERRY_NO_TENSOR : cofactor(self, sum->inputs[1 - way / 2], x);
        if (cosines >= 0)
            return add_rope(self, x, turned->inputs[1 - way % 2], cosines);
    }
    return false;
}

/* The factor of a product that is a half of some tensor. */
static int32_t half_in(const rewriting *self, int32_t id, int32_t which) {
    const ferry_operator *product = rewrite_made_by(self, id, FERRY_OP_MUL);
    for (int32_t side = 0; product && side < 2; side++)
        if (half_of(self, product->inputs[side], which) >= 0)
            return product->inputs[side];
    return FERRY_NO_TENSOR;
}

static int32_t add_doubled(rewriting *self, int32_t table) {
    return rewrite_add_helper(self, FERRY_OP_CONCATENATION, FERRY_LIST(table, table),
                              FERRY_PARAMS(.axis = -1));
}

/* concatenate(x1 * cos - x2 * sin, x2 * cos + x1 * sin) */
bool rewrite_rotated_halves(rewriting *self) {
    if (!joins_halves(self, self->root))
        return false;
    const ferry_operator *difference = rewrite_made_by(self, self->root->inputs[0], FERRY_OP_SUB);
    const ferry_operator *sum = rewrite_made_by(self, self->root->inputs[1], FERRY_OP_ADD);
    if (!difference || !sum)
        return false;
    int32_t first = half_in(self, difference->inputs[0], 0);
    int32_t second = half_in(self, difference->inputs[1], 1);
    if (first < 0 || second < 0 || half_of(self, first, 0) != half_of(self, second, 1))
        return false;
    int32_t cosines = cofactor(self, difference->inputs[0], first);
    int32_t sines = cofactor(self, difference->inputs[1], second);
    for (int32_t side = 0; side < 2; side++)
        if (cofactor(self, sum->inputs[side], second) == cosines &&
            cofactor(self, sum->inputs[!side], first) == sines) {
            sines = add_doubled(self, sines);
            return add_rope(self, half_of(self, first, 0), sines, add_doubled(self, cosines));
        }
    return false;
}
