/* A loop reads its sequence a row at a time, and writes each row of its result by copying all the
 * others. Here those become one slice for each row and one join at the end, so that time and memory
 * stay linear in the length. Both act on axis 1 of [1, rows, the rest], which a batch extends
 * without a view. */
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "unroll/trace.h"

static int32_t row_count(const term *x) {
    return x->tensor.shape.dims[0];
}

static ferry_shape flat_shape(const term *whole, int32_t rows) {
    const ferry_shape *shape = &whole->tensor.shape;
    return FERRY_SHAPE(1, rows, (int32_t)shape_span(shape, 1, shape->rank));
}

static term *flat_rows(trace *t, term *whole, int32_t first, int32_t count) {
    while (whole->part && !whole->made &&
           (whole->first >= first + count || whole->first + whole->count <= first))
        whole = whole->whole;
    if (whole->part && whole->first == first && whole->count == count)
        return trace_reshape(t, whole->part, flat_shape(whole, count));
    if (!whole->flat)
        whole->flat = trace_reshape(t, made_term(t, whole), flat_shape(whole, row_count(whole)));
    return trace_slice(t, whole->flat, 1, first, count);
}

/* Each row comes from the latest update that has it, or else from what the first one changed. */
static term *join_rows(trace *t, term *x) {
    const int32_t rows = row_count(x);
    term **sources = TRACE_NEW(t, term *, rows), **parts = TRACE_NEW(t, term *, rows);
    term *base = x;
    if (!sources || !parts)
        return &t->nothing;
    for (; base->part && !base->made; base = base->whole)
        for (int32_t row = base->first; row < base->first + base->count; row++)
            sources[row] = sources[row] ? sources[row] : base;
    int32_t count = 0;
    for (int32_t row = 0, end = 0; row < rows; row = end) {
        term *update = sources[row];
        while (end < rows && sources[end] == update)
            end++;
        parts[count++] =
            update ? trace_slice(t, trace_reshape(t, update->part, flat_shape(x, update->count)), 1,
                                 row - update->first, end - row)
                   : flat_rows(t, base, row, end - row);
    }
    x->flat = trace_join(t, parts, count, 1);
    return x->flat;
}

term *made_term(trace *t, term *x) {
    if (!x->whole || !trace_ok(t))
        return x;
    if (!x->made) {
        term *flat = x->part ? join_rows(t, x) : flat_rows(t, x->whole, x->first, x->count);
        x->made = made_term(t, trace_reshape(t, flat, x->tensor.shape));
    }
    return x->made;
}

static term *defer(term *result, term *whole, int32_t first, int32_t count, term *part) {
    result->whole = whole;
    result->first = first;
    result->count = count;
    result->part = part;
    return result;
}

static bool is_rows(const term *x) {
    return x->whole && !x->part;
}

static bool has_rows_like(const term *x, const term *whole) {
    ferry_shape shape = x->tensor.shape;
    shape.dims[0] = row_count(whole);
    return ferry_shape_equal(&shape, &whole->tensor.shape);
}

static term *gathered(step at, const ferry_geometry *geometry) {
    const ferry_tensor *index = &at.inputs[1]->tensor;
    if (geometry->axis != 0 || !index->data || ferry_tensor_elements(index) != 1)
        return NULL;
    int64_t row = element_integer(index->type, index->data, 0);
    return row >= 0 && row < row_count(at.inputs[0])
               ? defer(at.outputs, at.inputs[0], (int32_t)row, 1, NULL)
               : NULL;
}

static term *sliced(step at, const ferry_geometry *geometry) {
    const ferry_shape *shape = &at.inputs[0]->tensor.shape;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (geometry->step[axis] != 1 || (axis > 0 && geometry->extent[axis] != shape->dims[axis]))
            return NULL;
    return defer(at.outputs, at.inputs[0], geometry->begin[0], geometry->extent[0], NULL);
}

static term *joined(step at, const ferry_geometry *geometry) {
    if (at.op->input_count != 3 || geometry->axis != 0)
        return NULL;
    term *before = at.inputs[0], *part = at.inputs[1], *after = at.inputs[2];
    if (!is_rows(before) || !is_rows(after) || before->whole != after->whole ||
        !ferry_shape_equal(&at.outputs->tensor.shape, &before->whole->tensor.shape) ||
        (before->count && before->first != 0) ||
        (after->count && after->first != before->count + row_count(part)))
        return NULL;
    return defer(at.outputs, before->whole, before->count, row_count(part), part);
}

static term *updated(step at) {
    term *whole = at.inputs[0], *part = at.inputs[1];
    const ferry_tensor *start = &at.inputs[2]->tensor;
    if (!start->data || !has_rows_like(part, whole))
        return NULL;
    int64_t row = element_integer(start->type, start->data, 0);
    int32_t last = row_count(whole) - row_count(part);
    return defer(at.outputs, whole,
                 row < 0      ? 0
                 : row > last ? last
                              : (int32_t)row,
                 row_count(part), part);
}

/* A layer's product with each row of a sequence that the loop was given is one large product.
 * `result` becomes a row of that. */
static term *lifted_product(trace *t, const term *layer, term *bias, term *result, lifted *cache) {
    term *row = layer->operands[0], *filter = layer->operands[1];
    if (!t->lifts || !cache || t->guard || !is_rows(row) || row->whole->serial > t->loop ||
        filter->varies || (bias && bias->varies) || filter->tensor.type != FERRY_FLOAT32)
        return NULL;
    const int32_t rows = row_count(row->whole), depth = filter->tensor.shape.dims[1];
    const int32_t width = flat_shape(row->whole, rows).dims[2];
    if (depth == 0 || width % depth != 0)
        return NULL;
    if (cache->loop != t->loop) {
        ferry_params params = layer->maker->params;
        params.keep_dims = true;
        term *all = trace_reshape(t, row->whole, FERRY_SHAPE(1, rows * (width / depth), depth));
        term *product = trace_apply(t, FERRY_OP_FULLY_CONNECTED, TERMS(all, filter, bias), &params);
        int32_t results = (int32_t)(ferry_tensor_elements(&product->tensor) / (size_t)rows);
        *cache = (lifted){t->loop,
                          row->whole,
                          {filter, bias},
                          trace_reshape(t, product, FERRY_SHAPE(rows, results))};
    }
    bool is_same =
        cache->whole == row->whole && cache->others[0] == filter && cache->others[1] == bias;
    return is_same ? defer(result, cache->result, row->first, row->count, NULL) : NULL;
}

static bool is_plain(const term *x, ferry_operator_type type) {
    return x->maker && x->maker->type == type &&
           x->maker->params.activation == FERRY_ACTIVATION_NONE;
}

/* A cell adds its two products and then its bias, which one of those can add instead. */
static term *lifted_bias(trace *t, step at, lifted *cache) {
    term *sum = at.inputs[0], *bias = at.inputs[1];
    for (int32_t i = 0; i < 2 && is_plain(sum, FERRY_OP_ADD) && bias->tensor.shape.rank == 1; i++) {
        term *product = sum->operands[i];
        if (!is_plain(product, FERRY_OP_FULLY_CONNECTED) || product->guard || sum->guard ||
            product->operands[2] ||
            product->operands[1]->tensor.shape.dims[0] != bias->tensor.shape.dims[0])
            continue;
        term *row = new_term(t, &product->tensor);
        row->varies = product->varies;
        if (trace_ok(t) && lifted_product(t, product, bias, row, cache))
            return trace_apply(t, FERRY_OP_ADD, TERMS(row, sum->operands[1 - i]), &at.op->params);
        if (t->lifts || t->guard || product->operands[1]->tensor.type != FERRY_FLOAT32)
            continue;
        row = trace_apply(t, FERRY_OP_FULLY_CONNECTED,
                          TERMS(product->operands[0], product->operands[1], bias),
                          &product->maker->params);
        return trace_apply(t, FERRY_OP_ADD, TERMS(row, sum->operands[1 - i]), &at.op->params);
    }
    return NULL;
}

term *as_rows(trace *t, step at, const ferry_geometry *geometry, lifted *cache) {
    if (at.op->output_count != 1 || at.op->input_count < 1 || !at.inputs[0])
        return NULL;
    term *x = at.inputs[0];
    if (operator_is(at.op->type, OPERATOR_RESHAPES) && is_rows(x))
        return defer(at.outputs, x->whole, x->first, x->count, NULL);
    if (at.op->type == FERRY_OP_CONCATENATION)
        return at.op->params.activation == FERRY_ACTIVATION_NONE ? joined(at, geometry) : NULL;
    if (x->tensor.shape.rank == 0 || ferry_tensor_elements(&x->tensor) == 0 ||
        x->tensor.type != at.outputs->tensor.type || tensor_has_scales(&x->tensor))
        return NULL;
    switch (at.op->type) {
    case FERRY_OP_GATHER:
        return gathered(at, geometry);
    case FERRY_OP_SLICE:
    case FERRY_OP_STRIDED_SLICE:
        return sliced(at, geometry);
    case FERRY_OP_DYNAMIC_UPDATE_SLICE:
        return updated(at);
    case FERRY_OP_FULLY_CONNECTED:
        return lifted_product(t, at.outputs, at.outputs->operands[2], at.outputs, cache);
    case FERRY_OP_ADD:
        return lifted_bias(t, at, cache);
    default:
        return NULL;
    }
}

term *select_state(trace *t, term *condition, term *next, const term *before, term *kept) {
    if (next == before || next == kept)
        return kept;
    if (!ferry_shape_equal(&next->tensor.shape, &kept->tensor.shape))
        return trace_refuse(t, "the shape of a result depends on data");
    if (!next->part || next->whole != before)
        return APPLY(t, SELECT_V2, condition, next, kept);
    term *old =
        trace_reshape(t, flat_rows(t, kept, next->first, next->count), next->part->tensor.shape);
    term *part = APPLY(t, SELECT_V2, condition, next->part, old);
    term *result = new_term(t, &next->tensor);
    result->varies = part->varies || kept->varies;
    return trace_ok(t) ? defer(result, kept, next->first, next->count, part) : result;
}
