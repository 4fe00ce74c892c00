/* Where the tokens meet: the update of a cache, and attention to it. Attention is written out with
 * the tokens as the rows of each head's matrices, and is left for the rewrite pass to fuse. */
#include "decoder/widening.h"

#include "graph/elements.h"
#include "graph/operator_table.h"

/* Converters may pass a position through float32, which holds no later one exactly. */
enum { LONGEST_CACHE = 1 << 24 };

/* What a hidden score becomes. Finite, so that no kernel makes a NaN of it. */
#define HIDDEN_SCORE (-1e30F)

static bool reshapes(const ferry_operator *op) {
    return operator_find(op->type)->traits & OPERATOR_RESHAPES;
}

static int32_t from_end(const ferry_shape *shape, int32_t back) {
    return shape->dims[shape->rank - back];
}

/* Under the shape [a, b, c, d], gives [a, c, b, d]. */
static int32_t add_swapped(widening *self, int32_t id, ferry_shape shape) {
    int32_t source = add_reshaped(self, id, shape);
    int32_t order = ferry_builder_integers(self->builder, FERRY_LIST(0, 2, 1, 3));
    return ferry_builder_apply(self->builder, FERRY_OP_TRANSPOSE, FERRY_LIST(source, order), NULL);
}

/* ---- Updates ---- */

/* Follows one element back over the operators that only move it. */
static int32_t find_origin(const widening *self, int32_t id, size_t *index) {
    enum { MOST_MOVES = 16 };
    for (int32_t step = 0; step < MOST_MOVES && producer_of(self, id); step++) {
        const ferry_operator *op = producer_of(self, id);
        bool joins = op->type == FERRY_OP_PACK || op->type == FERRY_OP_CONCATENATION;
        bool is_whole_slice = op->type == FERRY_OP_SLICE &&
                              narrow_elements(self, op->inputs[0]) == narrow_elements(self, id);
        ferry_type type = self->tensors[id]->type;
        bool keeps_integers = op->type == FERRY_OP_CAST &&
                              (type == FERRY_INT32 || type == FERRY_INT64 || type == FERRY_FLOAT32);
        int32_t part = 0;
        if (joins && op->geometry.axis == 0 && op->params.activation == FERRY_ACTIVATION_NONE)
            while (*index >= narrow_elements(self, op->inputs[part]))
                *index -= narrow_elements(self, op->inputs[part++]);
        else if (!reshapes(op) && !is_whole_slice && !keeps_integers)
            break;
        id = op->inputs[part];
    }
    return id;
}

/* The axis along which an update writes one row at the token's position; or -1. */
static int32_t find_position_axis(widening *self, const ferry_operator *update) {
    const ferry_shape *cache = narrow_shape(self, update->inputs[0]);
    const ferry_shape *rows = narrow_shape(self, update->inputs[1]);
    int32_t found = -1;
    for (int32_t axis = 0; axis < cache->rank; axis++) {
        size_t index = (size_t)axis;
        int32_t id = find_origin(self, update->inputs[2], &index);
        const ferry_tensor *origin = self->tensors[id];
        if (origin->data && element_number(origin->type, origin->data, index) == 0 &&
            rows->dims[axis] == cache->dims[axis])
            continue;
        bool is_position = self->flows[id].kind == FLOW_TOKEN && !producer_of(self, id) &&
                           origin->type == FERRY_INT32 && narrow_elements(self, id) == 1 &&
                           (self->position < 0 || self->position == id);
        if (!is_position || found >= 0 || rows->dims[axis] != 1 || cache->dims[axis] < 2 ||
            cache->dims[axis] > LONGEST_CACHE)
            return -1;
        self->position = id;
        found = axis;
    }
    return found;
}

/* The first token's place, which the others follow. */
static int32_t add_first_place(widening *self, int32_t places) {
    ferry_builder *builder = self->builder;
    int32_t rank = (int32_t)narrow_elements(self, places);
    if (self->flows[places].made < 0) {
        int32_t all = add_reshaped(self, places, FERRY_SHAPE(self->settings.tokens * rank));
        int32_t begin = ferry_builder_integers(builder, FERRY_LIST(0));
        int32_t size = ferry_builder_integers(builder, &rank, 1);
        self->flows[places].made =
            ferry_builder_apply(builder, FERRY_OP_SLICE, FERRY_LIST(all, begin, size), NULL);
    }
    return self->flows[places].made;
}

ferry_status widen_update(widening *self, const ferry_operator *op) {
    if (op->type != FERRY_OP_DYNAMIC_UPDATE_SLICE ||
        self->flows[op->inputs[1]].kind != FLOW_TOKEN ||
        self->flows[op->inputs[2]].kind != FLOW_TOKEN)
        return UNPROVEN(self, "it reads a cache before its update");
    int32_t axis = find_position_axis(self, op);
    if (axis < 0)
        return UNPROVEN(self, "it does not write one row at the token's position");
    flow *updated = &self->flows[op->outputs[0]];
    updated->kind = FLOW_CACHE;
    updated->cache = (cache_flow){op, axis, axis, 1};
    if (self->settings.whole)
        return FERRY_OK;
    ferry_shape shape = *narrow_shape(self, op->inputs[1]);
    int32_t length = narrow_shape(self, op->inputs[0])->dims[axis];
    if (self->settings.tokens > length)
        return FAIL(self->error, FERRY_BAD_ARGUMENT, "its cache holds only %d", length);
    int32_t rows =
        add_swapped(self, op->inputs[1],
                    FERRY_SHAPE(1, self->settings.tokens, (int32_t)shape_span(&shape, 0, axis),
                                (int32_t)shape_span(&shape, axis, shape.rank)));
    shape.dims[axis] = self->settings.tokens;
    rows = add_reshaped(self, rows, shape);
    return add_restated(self, op,
                        (int32_t[]){op->inputs[0], rows, add_first_place(self, op->inputs[2])});
}

/* ---- Moves of a cache, which are followed but not made. A row's values must keep their order ----
 */

static bool follow_reshape(const ferry_shape *from, const ferry_shape *to, cache_flow *cache) {
    for (int32_t axis = 0; axis < to->rank; axis++)
        if (to->dims[axis] == from->dims[cache->axis] &&
            shape_span(to, 0, axis) == shape_span(from, 0, cache->axis)) {
            cache->axis = axis;
            return true;
        }
    return false;
}

static bool follow_transpose(const ferry_shape *from, const int32_t *order, cache_flow *cache) {
    int32_t positions = cache->axis, last = -1;
    for (int32_t axis = 0; axis < from->rank; axis++) {
        if (order[axis] == positions) {
            cache->axis = axis;
        } else if (from->dims[order[axis]] > 1) {
            if (order[axis] < last)
                return false;
            last = order[axis];
        }
    }
    return true;
}

static bool follow_repeat(const ferry_shape *from, const ferry_shape *to, cache_flow *cache) {
    for (int32_t axis = 0; from->rank == to->rank && axis < to->rank; axis++) {
        if (from->dims[axis] == to->dims[axis])
            continue;
        if (from->dims[axis] != 1 || cache->repeated)
            return false;
        cache->repeated = shape_span(from, axis, from->rank) /
                          (cache->axis > axis ? (size_t)from->dims[cache->axis] : 1);
    }
    return from->rank == to->rank;
}

static bool is_fixed_scalar(const widening *self, int32_t id) {
    return self->flows[id].kind == FLOW_FIXED && narrow_elements(self, id) == 1;
}

static bool follow_scale(const widening *self, const ferry_operator *op, int32_t factor,
                         cache_flow *cache) {
    const ferry_tensor *scalar = self->tensors[op->inputs[factor]];
    if (!scalar->data || scalar->type != FERRY_FLOAT32 ||
        !is_fixed_scalar(self, op->inputs[factor]) ||
        op->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    cache->scale *= *(const float *)scalar->data;
    return follow_reshape(narrow_shape(self, op->inputs[!factor]),
                          narrow_shape(self, op->outputs[0]), cache);
}

static ferry_status move_cache(widening *self, const ferry_operator *op) {
    bool is_second = op->type == FERRY_OP_MUL && self->flows[op->inputs[1]].kind == FLOW_CACHE;
    int32_t source = op->inputs[is_second];
    flow *moved = &self->flows[op->outputs[0]];
    const ferry_shape *from = narrow_shape(self, source);
    const ferry_shape *to = narrow_shape(self, op->outputs[0]);
    bool follows = self->flows[source].kind == FLOW_CACHE;
    moved->kind = FLOW_CACHE;
    moved->cache = self->flows[source].cache;
    if (op->type == FERRY_OP_MUL)
        follows = follow_scale(self, op, !is_second, &moved->cache);
    else if (op->type == FERRY_OP_TRANSPOSE)
        follows = follows && follow_transpose(from, op->geometry.permutation, &moved->cache);
    else if (op->type == FERRY_OP_TILE || op->type == FERRY_OP_BROADCAST_TO)
        follows = follows && follow_repeat(from, to, &moved->cache);
    else
        follows = follows && reshapes(op) && follow_reshape(from, to, &moved->cache);
    if (!follows)
        return UNPROVEN(self, "it reads a cache, but is no part of attention");
    return FERRY_OK;
}

/* ---- The two products ---- */

typedef struct product {
    int32_t heads; /* the rows of one token */
    int32_t stack; /* the keys or the values: [their heads, 1, ., .] */
    int32_t matrices, group;
    bool adjoint; /* of `stack` */
    float scale;
} product;

static bool is_product(const ferry_operator *op) {
    /* For a single head, litert-torch writes a FULLY_CONNECTED whose filter is the cache. */
    if (op->type == FERRY_OP_FULLY_CONNECTED)
        return ferry_operator_input(op, 2) < 0 && op->params.activation == FERRY_ACTIVATION_NONE;
    return op->type == FERRY_OP_BATCH_MATMUL && !op->params.adjoint_x;
}

/* Whether each of the cache's matrices meets a run of neighbours among the others. */
static bool serves_neighbours(const widening *self, const ferry_operator *op) {
    const ferry_shape *left = narrow_shape(self, op->inputs[0]);
    const ferry_shape *cache = narrow_shape(self, op->inputs[1]);
    bool is_shared = true;
    for (int32_t back = 3; back <= cache->rank; back++) {
        is_shared = is_shared && from_end(cache, back) == 1;
        if (!is_shared && from_end(cache, back) != (back <= left->rank ? from_end(left, back) : 1))
            return false;
    }
    int32_t outer = left->rank - cache->rank;
    return is_shared || outer <= 0 || shape_span(left, 0, outer) == 1;
}

/* The keys or the values, with a row for each position unless the cache has columns. */
static ferry_status add_stack(widening *self, const cache_flow *cache, int32_t width,
                              product *found, bool *by_rows) {
    int32_t id = self->settings.whole ? cache->update->inputs[1] : cache->update->outputs[0];
    const ferry_shape *shape = narrow_shape(self, cache->update->outputs[0]);
    int32_t length = self->settings.whole ? self->settings.tokens : shape->dims[cache->update_axis];
    int32_t outer = self->settings.whole ? 1 : (int32_t)shape_span(shape, 0, cache->update_axis);
    int32_t row = (int32_t)narrow_elements(self, cache->update->inputs[1]), inner = row / outer;
    found->matrices = row / width;
    *by_rows = inner > 1;
    if (*by_rows && inner % width != 0)
        return UNPROVEN(self, "its cache has the positions inside a head");
    if (inner > width)
        id = add_swapped(self, id, FERRY_SHAPE(outer, length, inner / width, width));
    found->stack = add_reshaped(
        self, id,
        FERRY_SHAPE(found->matrices, 1, *by_rows ? length : width, *by_rows ? width : length));
    return FERRY_OK;
}

/* The positions are the result's columns in the first product, and are summed in the second. */
static ferry_status read_product(widening *self, const ferry_operator *op, bool sums,
                                 product *found) {
    const cache_flow *cache = &self->flows[op->inputs[1]].cache;
    const ferry_shape *shape = narrow_shape(self, op->inputs[1]);
    bool adjoint = op->type == FERRY_OP_FULLY_CONNECTED || op->params.adjoint_y;
    bool by_rows = adjoint != sums; /* whether a position is a row of the cache's matrices */
    size_t width = (size_t)from_end(shape, by_rows ? 1 : 2);
    if (cache->axis != shape->rank - 1 - by_rows || !serves_neighbours(self, op) ||
        (cache->repeated && cache->repeated != width) ||
        self->tensors[op->inputs[0]]->type != FERRY_FLOAT32 ||
        self->tensors[op->inputs[1]]->type != FERRY_FLOAT32)
        return UNPROVEN(self, "it multiplies a cache, but not as attention does");
    FERRY_TRY(add_stack(self, cache, (int32_t)width, found, &by_rows));
    found->heads = (int32_t)(narrow_elements(self, sums ? op->outputs[0] : op->inputs[0]) / width);
    found->group = found->heads / found->matrices;
    found->adjoint = by_rows != sums;
    found->scale = cache->scale;
    return FERRY_OK;
}

static int32_t add_product(widening *self, const product *found, int32_t left, int32_t depth) {
    ferry_builder *builder = self->builder;
    left = add_reshaped(self, left,
                        FERRY_SHAPE(found->matrices, found->group, self->settings.tokens, depth));
    int32_t result =
        ferry_builder_apply(builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(left, found->stack),
                            FERRY_PARAMS(.adjoint_y = found->adjoint));
    if (found->scale == 1)
        return result;
    int32_t scale = ferry_builder_constant(builder, "", FERRY_FLOAT32, FERRY_SCALAR, &found->scale);
    return ferry_builder_apply(builder, FERRY_OP_MUL, FERRY_LIST(result, scale), NULL);
}

static ferry_status begin_attention(widening *self, const ferry_operator *op) {
    product found;
    FERRY_TRY(read_product(self, op, false, &found));
    int32_t tokens = self->settings.tokens;
    int32_t depth = (int32_t)narrow_elements(self, op->inputs[0]) / found.heads;
    int32_t queries = add_swapped(self, op->inputs[0], FERRY_SHAPE(1, tokens, found.heads, depth));
    flow *scores = &self->flows[op->outputs[0]];
    scores->kind = FLOW_SCORES;
    scores->scores = (scores_flow){add_product(self, &found, queries, depth), SCORES_RAW};
    return self->error->status;
}

static ferry_status end_attention(widening *self, const ferry_operator *op) {
    product found;
    FERRY_TRY(read_product(self, op, true, &found));
    int32_t tokens = self->settings.tokens;
    int32_t keys = from_end(narrow_shape(self, op->inputs[0]), 1);
    if (narrow_elements(self, op->inputs[0]) != (size_t)keys * (size_t)found.heads)
        return UNPROVEN(self, "its keys and its values have caches of different lengths");
    int32_t width = (int32_t)narrow_elements(self, op->outputs[0]) / found.heads;
    int32_t blend = add_product(self, &found, self->flows[op->inputs[0]].scores.wide,
                                self->settings.whole ? tokens : keys);
    blend = add_swapped(self, blend, FERRY_SHAPE(1, found.heads, tokens, width));
    self->flows[op->outputs[0]].kind = FLOW_TOKEN;
    ferry_operator result = {.size = sizeof result,
                             .type = FERRY_OP_RESHAPE,
                             .input_count = 1,
                             .output_count = 1,
                             .outputs = op->outputs,
                             .params.dims = {2, {self->settings.tokens, found.heads * width}}};
    return add_restated(self, &result, &blend);
}

ferry_status widen_cache_reader(widening *self, const ferry_operator *op) {
    const flow *left = &self->flows[op->inputs[0]];
    if (!is_product(op) || narrow_elements(self, op->outputs[0]) == 0)
        return move_cache(self, op);
    if (left->kind == FLOW_TOKEN)
        return begin_attention(self, op);
    if (left->kind == FLOW_SCORES && left->scores.stage == SCORES_NORMALIZED)
        return end_attention(self, op);
    return UNPROVEN(self, "it multiplies a cache, but not as attention does");
}

/* ---- Between them ---- */

/* The position of the mask, in an operator that applies one to its input `scores`; or -1. */
static int32_t find_mask(const widening *self, const ferry_operator *op, int32_t scores) {
    if (op->type == FERRY_OP_ADD && op->params.activation == FERRY_ACTIVATION_NONE)
        return self->flows[op->inputs[!scores]].kind == FLOW_TOKEN ? !scores : -1;
    bool selects = op->type == FERRY_OP_SELECT_V2 ||
                   (op->type == FERRY_OP_SELECT && narrow_shape(self, op->inputs[0])->rank > 1);
    const ferry_tensor *fill = selects && scores > 0 ? self->tensors[op->inputs[3 - scores]] : NULL;
    if (!fill || !fill->data || self->flows[op->inputs[0]].kind != FLOW_TOKEN ||
        ferry_tensor_elements(fill) != 1)
        return -1;
    return element_number(fill->type, fill->data, 0) <= -LEAST_HIDING ? 0 : -1;
}

static ferry_status add_masked(widening *self, const ferry_operator *op, int32_t scores,
                               int32_t mask, int32_t *wide) {
    ferry_builder *builder = self->builder;
    int32_t keys = from_end(narrow_shape(self, op->outputs[0]), 1);
    int32_t row = find_mask_row(self, op->inputs[mask], (size_t)keys);
    if (row < 0)
        return UNPROVEN(self, "its mask may differ from head to head");
    if (self->settings.whole) {
        int32_t visible = FERRY_NO_TENSOR;
        FERRY_TRY(add_visibility(self, row, scores == 2, &visible));
        int32_t hidden = ferry_builder_constant(builder, "", FERRY_FLOAT32, FERRY_SCALAR,
                                                &(float){HIDDEN_SCORE});
        *wide = ferry_builder_apply(builder, FERRY_OP_SELECT_V2, FERRY_LIST(visible, *wide, hidden),
                                    NULL);
        return FERRY_OK;
    }
    int32_t inputs[3] = {op->inputs[0], op->inputs[1], ferry_operator_input(op, 2)};
    inputs[scores] = *wide;
    inputs[mask] = add_reshaped(self, row, FERRY_SHAPE(self->settings.tokens, keys));
    *wide = ferry_builder_apply(builder, op->type == FERRY_OP_ADD ? op->type : FERRY_OP_SELECT_V2,
                                inputs, op->input_count, NULL);
    return FERRY_OK;
}

/* A scale, or a part of a soft cap. */
static bool maps_each_score(const widening *self, const ferry_operator *op, int32_t scores) {
    for (int32_t i = 0; i < op->input_count; i++)
        if (i != scores && !is_fixed_scalar(self, op->inputs[i]))
            return false;
    return op->input_count <= 2 && operator_find(op->type)->traits & OPERATOR_ELEMENTWISE;
}

ferry_status widen_scores_reader(widening *self, const ferry_operator *op) {
    int32_t scores = 0;
    while (op->inputs[scores] < 0 || self->flows[op->inputs[scores]].kind != FLOW_SCORES)
        scores++;
    int32_t source = op->inputs[scores], output = op->outputs[0];
    const ferry_shape *shape = narrow_shape(self, output);
    scores_flow state = self->flows[source].scores;
    if (shape->rank == 0 || from_end(shape, 1) != from_end(narrow_shape(self, source), 1) ||
        narrow_elements(self, output) != narrow_elements(self, source) ||
        self->tensors[output]->type != FERRY_FLOAT32)
        return UNPROVEN(self, "it reads the scores of attention, but is no part of that");
    int32_t mask = state.stage == SCORES_RAW ? find_mask(self, op, scores) : -1;
    bool normalizes =
        op->type == FERRY_OP_SOFTMAX && state.stage == SCORES_MASKED && op->params.beta >= 1;
    if (mask >= 0) {
        FERRY_TRY(add_masked(self, op, scores, mask, &state.wide));
        state.stage = SCORES_MASKED;
    } else if (normalizes || (state.stage == SCORES_RAW && maps_each_score(self, op, scores))) {
        int32_t inputs[2] = {op->inputs[0], ferry_operator_input(op, 1)};
        inputs[scores] = state.wide;
        state.wide =
            ferry_builder_apply(self->builder, op->type, inputs, op->input_count, &op->params);
        state.stage = normalizes ? SCORES_NORMALIZED : SCORES_RAW;
    } else if (!reshapes(op)) {
        return UNPROVEN(self, "it reads the scores of attention, but is no part of that");
    }
    self->flows[output].kind = FLOW_SCORES;
    self->flows[output].scores = state;
    return self->error->status;
}
