/* Attention: a product, any scaling, one cap and one mask, a softmax, and a second product.
 * Reshapes may come anywhere between them. For groups of heads, either the keys and values or the
 * mask may be repeated. */
#include "compile/rewrite/rule.h"

enum { MOST_ADJUSTMENTS = 7 };

/* As BATCH_MATMUL has it. */
typedef struct matmul {
    int32_t inputs[2], output;
    bool adjoint_x, adjoint_y;
} matmul;

typedef struct scores {
    matmul product;
    ferry_shape shape; /* under which the mask meets them */
    int32_t mask;
    ferry_params params;
} scores;

static int32_t from_end(const ferry_shape *shape, int32_t back) {
    return shape->dims[shape->rank - back];
}

/* Swaps the last two. */
static int32_t transposed_axis(int32_t axis, int32_t rank) {
    return axis < rank - 2 ? axis : 2 * rank - 3 - axis;
}

static size_t matrix_count(const ferry_shape *shape) {
    return ferry_shape_elements(shape) / ((size_t)from_end(shape, 1) * (size_t)from_end(shape, 2));
}

/* For a single head, litert-torch writes a FULLY_CONNECTED whose filter is computed. */
static bool is_single_product(const rewriting *self, const ferry_operator *op) {
    const ferry_shape *left = rewrite_shape(self, op->inputs[0]);
    const ferry_shape *result = rewrite_shape(self, op->outputs[0]);
    return rewrite_source(self, op->inputs[1]) && ferry_operator_input(op, 2) < 0 &&
           op->params.activation == FERRY_ACTIVATION_NONE && left->rank >= 2 && result->rank >= 2 &&
           rewrite_shape(self, op->inputs[1])->rank == 2 &&
           from_end(left, 2) == from_end(result, 2) && matrix_count(left) == matrix_count(result);
}

/* Whether the operator multiplies float matrices. */
static bool read_matmul(const rewriting *self, const ferry_operator *op, matmul *found) {
    bool is_layer = op && op->type == FERRY_OP_FULLY_CONNECTED;
    if (!op || (is_layer ? !is_single_product(self, op) : op->type != FERRY_OP_BATCH_MATMUL))
        return false;
    *found = (matmul){{op->inputs[0], op->inputs[1]},
                      op->outputs[0],
                      op->params.adjoint_x,
                      is_layer || op->params.adjoint_y};
    return rewrite_is_float(self, op->inputs[0]) && rewrite_is_float(self, op->inputs[1]);
}

/* With dropout, Keras multiplies the keys by the queries, and transposes the result. */
static bool read_transposed_matmul(const rewriting *self, const ferry_operator *op, matmul *found) {
    matmul inner;
    if (op->type != FERRY_OP_TRANSPOSE ||
        !read_matmul(self, rewrite_made_by(self, op->inputs[0], FERRY_OP_BATCH_MATMUL), &inner))
        return false;
    int32_t rank = rewrite_shape(self, inner.output)->rank;
    for (int32_t axis = 0; axis < rank; axis++)
        if (op->geometry.permutation[axis] != transposed_axis(axis, rank))
            return false;
    *found = (matmul){
        {inner.inputs[1], inner.inputs[0]}, op->outputs[0], !inner.adjoint_y, !inner.adjoint_x};
    return true;
}

/* Takes the operator for the masking of its input at `position`, if it can be. */
static bool take_mask(const rewriting *self, const ferry_operator *op, int32_t position,
                      scores *found) {
    found->shape = *rewrite_shape(self, op->outputs[0]);
    if (op->type == FERRY_OP_ADD) {
        found->mask = op->inputs[!position];
        return op->params.activation == FERRY_ACTIVATION_NONE;
    }
    bool broadcasts = op->type == FERRY_OP_SELECT_V2 ||
                      (op->type == FERRY_OP_SELECT &&
                       rewrite_shape(self, op->inputs[0])->rank == found->shape.rank);
    found->mask = op->inputs[0];
    found->params.reverse = position == 2;
    return broadcasts && position > 0 &&
           rewrite_scalar(self, op->inputs[3 - position], &found->params.bias);
}

/* Follows the softmax's input back to the first product. */
static bool find_product(const rewriting *self, int32_t id, int32_t steps, scores *found) {
    id = rewrite_base(self, id);
    const ferry_operator *op = rewrite_source(self, id);
    if (!op || steps > MOST_ADJUSTMENTS)
        return false;
    if (read_matmul(self, op, &found->product) ||
        read_transposed_matmul(self, op, &found->product)) {
        found->shape = found->mask < 0 ? *rewrite_shape(self, id) : found->shape;
        return true;
    }
    ferry_params *params = &found->params;
    bool is_inner = found->mask >= 0 || params->cell_clip > 0;
    int32_t unscaled = rewrite_unscaled(self, id, is_inner ? &params->alpha : &params->beta);
    if (unscaled != id)
        return find_product(self, unscaled, steps + 1, found);
    if (op->type == FERRY_OP_TANH && params->cell_clip == 0 && params->alpha > 0) {
        params->cell_clip = params->alpha;
        params->alpha = 1;
        return find_product(self, op->inputs[0], steps + 1, found);
    }
    for (int32_t i = 0; !is_inner && i < op->input_count && i < 3; i++) {
        scores masked = *found;
        if (take_mask(self, op, i, &masked) &&
            rewrite_elements(self, op->inputs[i]) == rewrite_elements(self, id) &&
            find_product(self, op->inputs[i], steps + 1, &masked)) {
            *found = masked;
            return true;
        }
    }
    return false;
}

/* Goes back over reshapes that nothing else reads, and with a `scale` over factors too. */
static int32_t strip(const rewriting *self, int32_t id, float *scale) {
    for (int32_t step = 0; step < MOST_ADJUSTMENTS && self->flows[id].readers == 1; step++) {
        const ferry_operator *op = rewrite_source(self, id);
        float factor = 1;
        int32_t unscaled = scale ? rewrite_unscaled(self, id, &factor) : id;
        if (unscaled != id && factor > 0) {
            *scale *= factor;
            id = unscaled;
        } else if (op && operator_find(op->type)->traits & OPERATOR_RESHAPES) {
            id = op->inputs[0];
        } else {
            break;
        }
    }
    return id;
}

/* How many times in a row each block of `block` elements stands in a tensor that only repeats
 * `*source`; or 1. */
static int32_t find_repeats(const rewriting *self, int32_t id, size_t block, int32_t *source) {
    const ferry_operator *op = self->flows[id].readers == 1 ? rewrite_source(self, id) : NULL;
    if (!op || (op->type != FERRY_OP_TILE && op->type != FERRY_OP_BROADCAST_TO))
        return 1;
    const ferry_shape *from = rewrite_shape(self, op->inputs[0]);
    const ferry_shape *to = rewrite_shape(self, id);
    int32_t axis = to->rank - 1;
    size_t inner = 1;
    if (from->rank != to->rank)
        return 1;
    for (; axis >= 0 && from->dims[axis] == to->dims[axis]; axis--)
        inner *= (size_t)to->dims[axis];
    if (axis < 0 || from->dims[axis] != 1 || inner != block ||
        ferry_shape_elements(from) * (size_t)to->dims[axis] != ferry_shape_elements(to))
        return 1;
    *source = op->inputs[0];
    return to->dims[axis];
}

/* The same stack of matrices without their repeats, which a transpose may come after. */
static int32_t add_unrepeated(rewriting *self, int32_t id, size_t matrix) {
    const ferry_operator *move = rewrite_made_by(self, id, FERRY_OP_TRANSPOSE);
    int32_t source = id;
    if (!move || self->flows[id].readers != 1) {
        find_repeats(self, id, matrix, &source);
        return source;
    }
    const ferry_shape *moved = rewrite_shape(self, id);
    if (moved->rank < 3 || (size_t)from_end(moved, 1) * (size_t)from_end(moved, 2) != matrix)
        return id;
    ferry_shape shape = *rewrite_shape(self, move->inputs[0]);
    int32_t heads = move->geometry.permutation[moved->rank - 3];
    size_t block = 1;
    for (int32_t axis = heads + 1; axis < shape.rank; axis++)
        block *= (size_t)shape.dims[axis];
    int32_t repeats = find_repeats(self, strip(self, move->inputs[0], NULL), block, &source);
    if (repeats == 1 || shape.dims[heads] % repeats != 0)
        return id;
    shape.dims[heads] /= repeats;
    return rewrite_add_helper(self, FERRY_OP_TRANSPOSE,
                              FERRY_LIST(rewrite_reshape(self, source, shape), move->inputs[1]),
                              NULL);
}

/* Gives a stack of matrices the scores' leading axes, shortened from the last by the number of
 * heads that share each. */
static bool fit_stack(ferry_shape *shape, size_t count) {
    size_t group = matrix_count(shape) / count;
    if (matrix_count(shape) % count != 0)
        return false;
    for (int32_t axis = shape->rank - 3; axis >= 0 && group > 1; axis--) {
        size_t length = (size_t)shape->dims[axis];
        size_t shared = length < group ? length : group;
        if (length % shared != 0 || group % shared != 0)
            return false;
        shape->dims[axis] = (int32_t)(length / shared);
        group /= shared;
    }
    return true;
}

/* An operand that its product broadcasts can only stay as it is. */
static int32_t if_stacked_alike(const rewriting *self, const matmul *product, int32_t position,
                                const scores *found) {
    ferry_shape result = *rewrite_shape(self, product->output);
    result.dims[result.rank - 1] = from_end(&found->shape, 1);
    return ferry_shape_equal(&result, &found->shape) ? product->inputs[position] : FERRY_NO_TENSOR;
}

/* The keys or the values. */
static int32_t add_stack(rewriting *self, const matmul *product, const scores *found,
                         float *scale) {
    const ferry_shape *given = rewrite_shape(self, product->inputs[1]);
    size_t matrix = (size_t)from_end(given, 1) * (size_t)from_end(given, 2);
    size_t count = matrix_count(given);
    if (count != 1 && count != matrix_count(rewrite_shape(self, product->output)))
        return if_stacked_alike(self, product, 1, found);
    int32_t id = add_unrepeated(self, strip(self, product->inputs[1], scale), matrix);
    ferry_shape shape = found->shape;
    if (id < 0 || matrix_count(&shape) % count != 0 ||
        !fit_stack(&shape, rewrite_elements(self, id) / matrix))
        return FERRY_NO_TENSOR;
    shape.dims[shape.rank - 2] = from_end(given, 2);
    shape.dims[shape.rank - 1] = from_end(given, 1);
    return rewrite_reshape(self, id, shape);
}

/* The first product's left operand with a query in each row. `id` has its elements. */
static int32_t add_rows(rewriting *self, const matmul *product, int32_t id) {
    if (id < 0 || !product->adjoint_x)
        return id;
    ferry_shape shape = *rewrite_shape(self, product->inputs[0]);
    int32_t axes[FERRY_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++)
        axes[axis] = transposed_axis(axis, shape.rank);
    int32_t columns = rewrite_reshape(self, id, shape);
    int32_t order = rewrite_constant(self, FERRY_INT32, FERRY_SHAPE(shape.rank), axes);
    return rewrite_add_helper(self, FERRY_OP_TRANSPOSE, FERRY_LIST(columns, order), NULL);
}

static int32_t add_queries(rewriting *self, scores *found) {
    const matmul *product = &found->product;
    const ferry_shape *given = rewrite_shape(self, product->inputs[0]);
    if (matrix_count(given) != matrix_count(rewrite_shape(self, product->output)))
        return add_rows(self, product, if_stacked_alike(self, product, 0, found));
    ferry_shape shape = found->shape;
    shape.dims[shape.rank - 1] = from_end(given, 1 + product->adjoint_x);
    int32_t unscaled = strip(self, product->inputs[0], &found->params.alpha);
    return rewrite_reshape(self, add_rows(self, product, unscaled), shape);
}

/* How many times over a CONCATENATION holds each block of its one input; or 1. */
static int32_t count_copies(const rewriting *self, const ferry_operator *join, size_t *block) {
    for (int32_t i = 1; i < join->input_count; i++)
        if (join->inputs[i] != join->inputs[0])
            return 1;
    const ferry_shape *shape = rewrite_shape(self, join->inputs[0]);
    *block = 1;
    for (int32_t axis = join->geometry.axis; axis < shape->rank; axis++)
        *block *= (size_t)shape->dims[axis];
    return join->input_count;
}

/* litert-torch stacks the queries of a group's heads in one matrix, and joins as many copies of
 * the mask, truth values by way of floats. This parts the heads again, so that one copy serves. */
static void unstack_heads(rewriting *self, scores *found) {
    int32_t repeated = found->mask;
    float zero = 1;
    const ferry_operator *test =
        rewrite_made_by(self, rewrite_base(self, repeated), FERRY_OP_NOT_EQUAL);
    if (test && rewrite_scalar(self, test->inputs[1], &zero) && zero == 0)
        repeated = test->inputs[0];
    const ferry_operator *join =
        rewrite_made_by(self, rewrite_base(self, repeated), FERRY_OP_CONCATENATION);
    size_t block = 0;
    int32_t copies = join ? count_copies(self, join, &block) : 1;
    ferry_shape shape = *rewrite_shape(self, found->mask);
    if (copies == 1 || shape.rank < 2 || found->shape.rank < 3 ||
        (shape.rank > 2 && from_end(&shape, 3) != 1) || from_end(&shape, 2) % copies != 0 ||
        block != (size_t)(from_end(&shape, 2) / copies) * (size_t)from_end(&shape, 1) ||
        from_end(&shape, 2) != from_end(&found->shape, 2))
        return;
    const ferry_operator *cast = rewrite_made_by(self, join->inputs[0], FERRY_OP_CAST);
    int32_t single = repeated != found->mask && cast ? cast->inputs[0] : join->inputs[0];
    if (rewrite_tensor(self, single)->type != rewrite_tensor(self, found->mask)->type)
        return;
    self->bypassed[self->bypassed_count++] = found->mask;
    self->bypassed[self->bypassed_count++] = repeated;
    self->bypassed[self->bypassed_count++] = join->inputs[0];
    shape.dims[shape.rank - 2] /= copies;
    found->shape.dims[found->shape.rank - 2] /= copies;
    found->shape.dims[found->shape.rank - 3] *= copies;
    found->mask = rewrite_reshape(self, single, shape);
}

/* Whether both operands have a matrix for each one of the scores. */
static bool is_one_to_one(const rewriting *self, const matmul *product, const scores *found) {
    size_t count = matrix_count(&found->shape);
    return matrix_count(rewrite_shape(self, product->inputs[0])) == count &&
           matrix_count(rewrite_shape(self, product->inputs[1])) == count &&
           matrix_count(rewrite_shape(self, product->output)) == count;
}

bool rewrite_attention(rewriting *self) {
    matmul blend;
    const ferry_operator *softmax =
        rewrite_made_by(self, rewrite_base(self, self->root->inputs[0]), FERRY_OP_SOFTMAX);
    if (!softmax || !read_matmul(self, self->root, &blend) || blend.adjoint_x)
        return false;
    scores found = {.mask = FERRY_NO_TENSOR, .params = {.alpha = 1, .beta = softmax->params.beta}};
    if (!find_product(self, softmax->inputs[0], 0, &found) || found.shape.rank < 2)
        return false;
    const ferry_shape *weights = rewrite_shape(self, blend.inputs[0]);
    int32_t keys = from_end(weights, 1);
    if (from_end(&found.shape, 1) != keys ||
        from_end(rewrite_shape(self, softmax->inputs[0]), 1) != keys ||
        from_end(rewrite_shape(self, found.product.output), 1) != keys ||
        matrix_count(weights) != matrix_count(rewrite_shape(self, blend.output)))
        return false;
    if (found.mask >= 0 && is_one_to_one(self, &found.product, &found) &&
        is_one_to_one(self, &blend, &found))
        unstack_heads(self, &found);
    int32_t q = add_queries(self, &found);
    int32_t k = add_stack(self, &found.product, &found, &found.params.alpha);
    int32_t v = add_stack(self, &blend, &found, NULL);
    if (q < 0 || k < 0 || v < 0)
        return false;
    found.params.adjoint_x = !found.product.adjoint_y;
    found.params.adjoint_y = blend.adjoint_y;
    rewrite_add(self, FERRY_OP_DOT_PRODUCT_ATTENTION, FERRY_LIST(q, k, v, found.mask),
                &found.params);
    return true;
}
