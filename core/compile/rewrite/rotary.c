/* Rotary embedding. Each element of a row's first half turns with one of its second, or in the
 * interleaved form, each at an even place with its neighbour. */
#include "compile/rewrite/rule.h"

/* ROPE's `mode`. */
typedef enum pairing { HALVES, NEIGHBOURS } pairing;

static int32_t last_axis(const rewriting *self, int32_t id) {
    return rewrite_shape(self, id)->rank - 1;
}

static bool same_shape(const rewriting *self, int32_t first, int32_t second) {
    return ferry_shape_equal(rewrite_shape(self, first), rewrite_shape(self, second));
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

/* The tensor whose even or odd elements this holds, whatever the shapes; or FERRY_NO_TENSOR. */
static int32_t every_other_of(const rewriting *self, int32_t id, int32_t which) {
    id = rewrite_base(self, id);
    const ferry_operator *op = rewrite_source(self, id);
    bool slices = op && (op->type == FERRY_OP_SLICE || op->type == FERRY_OP_STRIDED_SLICE);
    if (!slices && !(op && op->type == FERRY_OP_UNPACK))
        return FERRY_NO_TENSOR;
    const ferry_shape *whole = rewrite_shape(self, op->inputs[0]);
    const ferry_geometry *cut = &op->geometry;
    int32_t last = whole->rank - 1;
    bool fits =
        last >= 0 && 2 * rewrite_elements(self, id) == ferry_shape_elements(whole) &&
        (slices ? cut->begin[last] == which && (cut->step[last] == 2 || whole->dims[last] == 2)
                : cut->axis == last && op->outputs[which] == id);
    for (int32_t axis = 0; fits && slices && axis < last; axis++)
        fits = cut->step[axis] == 1 && cut->extent[axis] == whole->dims[axis];
    return fits ? rewrite_base(self, op->inputs[0]) : FERRY_NO_TENSOR;
}

/* The tensor of whose pairs this holds the first or the second members; or FERRY_NO_TENSOR. */
static int32_t members_of(const rewriting *self, pairing pairs, int32_t id, int32_t which) {
    return pairs == HALVES ? half_of(self, id, which) : every_other_of(self, id, which);
}

/* Whether it makes such pairs of its two inputs. */
static bool joins(const rewriting *self, pairing pairs, const ferry_operator *join) {
    if (!join || join->input_count != 2 || join->params.activation != FERRY_ACTIVATION_NONE ||
        (join->type != FERRY_OP_CONCATENATION && (join->type != FERRY_OP_PACK || pairs == HALVES)))
        return false;
    int32_t axis = last_axis(self, join->outputs[0]);
    return join->geometry.axis == axis && rewrite_is_float(self, join->outputs[0]) &&
           same_shape(self, join->inputs[0], join->inputs[1]) &&
           (pairs == HALVES || rewrite_shape(self, join->outputs[0])->dims[axis] == 2);
}

/* Halves depend on the shape, and neighbours only on the order of the elements. */
static int32_t unshaped(const rewriting *self, pairing pairs, int32_t id) {
    return pairs == HALVES ? id : rewrite_base(self, id);
}

/* The x of join(-x2, x1); or FERRY_NO_TENSOR. */
static int32_t unrotated(const rewriting *self, pairing pairs, int32_t id) {
    const ferry_operator *join = rewrite_source(self, unshaped(self, pairs, id));
    if (!joins(self, pairs, join))
        return FERRY_NO_TENSOR;
    int32_t negated = unshaped(self, pairs, join->inputs[0]);
    const ferry_operator *negation = rewrite_made_by(self, negated, FERRY_OP_NEG);
    float factor = negation ? -1 : 1;
    int32_t second = negation ? negation->inputs[0] : rewrite_unscaled(self, negated, &factor);
    int32_t x = members_of(self, pairs, join->inputs[1], 0);
    return factor == -1 && members_of(self, pairs, second, 1) == x ? x : FERRY_NO_TENSOR;
}

/* What a product multiplies `factor` by; or FERRY_NO_TENSOR. */
static int32_t cofactor(const rewriting *self, int32_t id, int32_t factor) {
    const ferry_operator *product = rewrite_made_by(self, id, FERRY_OP_MUL);
    for (int32_t side = 0; product && side < 2; side++)
        if (product->inputs[side] == factor)
            return product->inputs[!side];
    return FERRY_NO_TENSOR;
}

static bool add_rope(rewriting *self, pairing pairs, int32_t x, int32_t sines, int32_t cosines) {
    rewrite_add(self, FERRY_OP_ROPE, FERRY_LIST(x, sines, cosines), FERRY_PARAMS(.mode = pairs));
    return true;
}

/* x * cos + join(-x2, x1) * sin */
bool rewrite_rotated_sum(rewriting *self) {
    const ferry_operator *sum = self->root;
    for (int32_t way = 0; way < 8 && sum->params.activation == FERRY_ACTIVATION_NONE; way++) {
        pairing pairs = way < 4 ? HALVES : NEIGHBOURS;
        int32_t term = way / 2 % 2, side = way % 2;
        const ferry_operator *turned = rewrite_made_by(self, sum->inputs[term], FERRY_OP_MUL);
        const ferry_operator *plain = rewrite_made_by(self, sum->inputs[!term], FERRY_OP_MUL);
        int32_t x =
            turned && plain ? unrotated(self, pairs, turned->inputs[side]) : FERRY_NO_TENSOR;
        for (int32_t i = 0; x >= 0 && i < 2; i++)
            if (unshaped(self, pairs, plain->inputs[i]) == x &&
                same_shape(self, plain->inputs[i], turned->inputs[side]))
                return add_rope(self, pairs, plain->inputs[i], turned->inputs[!side],
                                plain->inputs[!i]);
    }
    return false;
}

/* The factor of a product that holds the first or the second members of some tensor's pairs. */
static int32_t members_in(const rewriting *self, pairing pairs, int32_t id, int32_t which) {
    const ferry_operator *product = rewrite_made_by(self, id, FERRY_OP_MUL);
    for (int32_t side = 0; product && side < 2; side++)
        if (members_of(self, pairs, product->inputs[side], which) >= 0)
            return product->inputs[side];
    return FERRY_NO_TENSOR;
}

/* With rows of twice the length. */
static int32_t add_widened(rewriting *self, int32_t id, int32_t like) {
    ferry_shape shape = *rewrite_shape(self, like);
    shape.dims[shape.rank - 1] *= 2;
    return rewrite_reshape(self, id, shape);
}

/* From an angle for each pair, one for each element. */
static int32_t add_doubled(rewriting *self, pairing pairs, int32_t table) {
    int32_t twice =
        rewrite_add_helper(self, pairs == HALVES ? FERRY_OP_CONCATENATION : FERRY_OP_PACK,
                           FERRY_LIST(table, table), FERRY_PARAMS(.axis = -1, .count = 2));
    return twice < 0 ? twice : add_widened(self, twice, table);
}

/* join(x1 * cos - x2 * sin, x2 * cos + x1 * sin) */
static bool rewrite_rotated_members(rewriting *self, pairing pairs) {
    const ferry_operator *join = self->root;
    if (!joins(self, pairs, join))
        return false;
    const ferry_operator *difference =
        rewrite_made_by(self, unshaped(self, pairs, join->inputs[0]), FERRY_OP_SUB);
    const ferry_operator *sum =
        rewrite_made_by(self, unshaped(self, pairs, join->inputs[1]), FERRY_OP_ADD);
    if (!difference || !sum)
        return false;
    int32_t first = members_in(self, pairs, difference->inputs[0], 0);
    int32_t second = members_in(self, pairs, difference->inputs[1], 1);
    if (first < 0 || second < 0 || !same_shape(self, first, second) || last_axis(self, first) < 0)
        return false;
    int32_t x = members_of(self, pairs, first, 0);
    int32_t cosines = cofactor(self, difference->inputs[0], first);
    int32_t sines = cofactor(self, difference->inputs[1], second);
    if (x != members_of(self, pairs, second, 1) || last_axis(self, cosines) < 0 ||
        !same_shape(self, sines, cosines))
        return false;
    for (int32_t side = 0; side < 2; side++)
        if (cofactor(self, sum->inputs[side], second) == cosines &&
            cofactor(self, sum->inputs[!side], first) == sines) {
            x = add_widened(self, x, first);
            sines = add_doubled(self, pairs, sines);
            return add_rope(self, pairs, x, sines, add_doubled(self, pairs, cosines));
        }
    return false;
}

bool rewrite_rotated_halves(rewriting *self) {
    return rewrite_rotated_members(self, HALVES);
}

bool rewrite_rotated_pairs(rewriting *self) {
    return rewrite_rotated_members(self, NEIGHBOURS);
}
