/* Terms, and the steps that make them. */
#include "unroll/trace.h"

#include "graph/elements.h"
#include "graph/operator_table.h"
#include "reference/reference.h"

enum { MOST_FOLDED_ELEMENTS = 256 };

term *trace_refuse(trace *t, const char *why) {
    if (trace_ok(t))
        error_write(&t->error, FERRY_UNSUPPORTED, "%s", why);
    return &t->nothing;
}

static bool had_memory(trace *t, bool succeeded) {
    if (!succeeded)
        error_write(&t->error, FERRY_NO_MEMORY, "out of memory");
    return succeeded;
}

void *trace_allocate(trace *t, size_t count, size_t element_bytes) {
    void *memory = pool_array(&t->memory, count, element_bytes);
    had_memory(t, memory);
    return memory;
}

static void start_term(trace *t, term *self, const ferry_tensor *like) {
    *self = (term){*like, ++t->serial, FERRY_NO_TENSOR, FERRY_NO_TENSOR};
    self->tensor.name = like->name ? like->name : "";
    self->tensor.open_axes = 0;
}

term *new_term(trace *t, const ferry_tensor *like) {
    term *made = TRACE_NEW(t, term, 1);
    if (!made)
        return &t->nothing;
    start_term(t, made, like);
    return made;
}

term *stored_term(trace *t, const ferry_tensor *of_model) {
    term *made = new_term(t, of_model);
    made->is_stored = true;
    return made;
}

static term *constant(trace *t, ferry_type type, ferry_shape shape, const void *values) {
    ferry_tensor like = {.size = sizeof like, .type = type, .shape = shape};
    like.data = pool_copy(&t->memory, values, ferry_tensor_bytes(&like));
    return had_memory(t, like.data) ? new_term(t, &like) : &t->nothing;
}

term *trace_integers(trace *t, const int32_t *values, int32_t count) {
    return constant(t, FERRY_INT32, FERRY_SHAPE(count), values);
}

/* The low bytes of a small integer come first. */
term *trace_scalar(trace *t, ferry_type type, int32_t value) {
    return constant(t, type, FERRY_SCALAR, &(int64_t){value});
}

term *trace_real_scalar(trace *t, float value) {
    return constant(t, FERRY_FLOAT32, FERRY_SCALAR, &value);
}

static bool is_exact(const ferry_tensor *tensor) {
    return tensor_kind(tensor) & (KIND_INTEGER | KIND_BOOL);
}

/* Real numbers are never folded, since any of them may train. */
static bool can_fold(const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    for (int32_t i = 0; i < op->input_count && !operator_is(op->type, OPERATOR_SHAPE_ONLY); i++)
        if (operands->inputs[i] && !(operands->input_data[i] && is_exact(operands->inputs[i])))
            return false;
    for (int32_t i = 0; i < op->output_count; i++)
        if (!is_exact(operands->outputs[i]) ||
            ferry_tensor_elements(operands->outputs[i]) > MOST_FOLDED_ELEMENTS)
            return false;
    return reference_work(operands) <= 64.0 * MOST_FOLDED_ELEMENTS;
}

static void fold(trace *t, ferry_operands operands, term *outputs) {
    const int32_t count = operands.op->output_count;
    void **results = TRACE_NEW(t, void *, count);
    for (int32_t i = 0; results && i < count; i++)
        results[i] = trace_allocate(t, ferry_tensor_bytes(operands.outputs[i]), 1);
    operands.output_data = results;
    operands.scratch = pool_aligned(&t->memory, reference_scratch_bytes(&operands));
    if (!had_memory(t, operands.scratch) || !trace_ok(t) || !results ||
        reference_run(&operands, &t->error) != FERRY_OK)
        return;
    for (int32_t i = 0; i < count; i++) {
        outputs[i].tensor.data = results[i];
        outputs[i].varies = false;
    }
}

bool infer_step(trace *t, step at, ferry_geometry *geometry) {
    ferry_operator op = *at.op;
    const operator_info *info = operator_find(op.type);
    if (!info || !info->shape_rule || (info->traits & (OPERATOR_STATEFUL | OPERATOR_ENDS_STAGE)))
        trace_refuse(t, "it holds a custom operator, or one with state");
    if (++t->operator_count > MOST_TRACED_OPERATORS)
        trace_refuse(t, "it has too many steps");
    const ferry_tensor **inputs = TRACE_NEW(t, const ferry_tensor *, op.input_count);
    void **values = TRACE_NEW(t, void *, op.input_count);
    ferry_tensor **outputs = TRACE_NEW(t, ferry_tensor *, op.output_count);
    bool varies = false;
    for (int32_t i = 0; trace_ok(t) && inputs && values && i < op.input_count; i++) {
        if (!at.inputs[i])
            continue;
        inputs[i] = &at.inputs[i]->tensor;
        values[i] = (void *)inputs[i]->data;
        varies |= at.inputs[i]->varies;
        if (i < 32 && (info->value_inputs >> (uint32_t)i & 1U) && !values[i])
            trace_refuse(t, "a shape in it depends on data");
    }
    if (!trace_ok(t) || !inputs || !values || !outputs)
        return false;
    for (int32_t i = 0; i < op.output_count; i++) {
        ferry_tensor declared = at.outputs[i].tensor;
        start_term(t, &at.outputs[i], &declared);
        at.outputs[i].varies = varies;
        outputs[i] = &at.outputs[i].tensor;
    }
    op.intermediate_count = 0;
    ferry_operands operands = {sizeof operands, &op, inputs, outputs, .input_data = values};
    if (operator_infer(&operands, &op.geometry, &t->error) == FERRY_OK && can_fold(&operands))
        fold(t, operands, at.outputs);
    *geometry = op.geometry;
    return trace_ok(t);
}

void record_step(trace *t, step at) {
    for (int32_t i = 0; i < at.op->input_count; i++)
        at.inputs[i] = at.inputs[i] ? made_term(t, at.inputs[i]) : NULL;
    if (trace_ok(t))
        had_memory(t, LIST_PUSH(&t->memory, t->steps, at));
}

term *trace_apply(trace *t, ferry_operator_type type, term *const *inputs, int32_t count,
                  const ferry_params *params) {
    const int32_t output_count = params && type == FERRY_OP_SPLIT ? params->count : 1;
    ferry_operator *op = TRACE_NEW(t, ferry_operator, 1);
    step at = {op, TRACE_NEW(t, term *, count), TRACE_NEW(t, term, output_count)};
    if (!trace_ok(t) || !op || !at.inputs || !at.outputs)
        return &t->nothing;
    *op = (ferry_operator){sizeof *op, type, .input_count = count, .output_count = output_count};
    op->params = params ? *params : *FERRY_PARAMS();
    for (int32_t i = 0; i < count; i++)
        at.inputs[i] = inputs[i];
    const ferry_tensor *data = &inputs[operator_find(type)->data_input]->tensor;
    for (int32_t i = 0; i < output_count; i++)
        at.outputs[i].tensor = (ferry_tensor){
            sizeof(ferry_tensor), data->name,
            .type = operator_find(type)->result == RESULT_BOOL ? FERRY_BOOL : data->type};
    if (!infer_step(t, at, &(ferry_geometry){0}))
        return &t->nothing;
    if (!at.outputs->tensor.data)
        record_step(t, at);
    return at.outputs;
}

term *trace_reshape(trace *t, term *x, ferry_shape shape) {
    if (ferry_shape_equal(&x->tensor.shape, &shape))
        return x;
    if (x->reshaped)
        return trace_reshape(t, x->reshaped, shape);
    term *result = APPLY(t, RESHAPE, x, trace_integers(t, shape.dims, shape.rank));
    if (trace_ok(t))
        result->reshaped = x;
    return result;
}

term *trace_slice(trace *t, term *x, int32_t axis, int32_t first, int32_t count) {
    ferry_shape begin = {0}, size = x->tensor.shape;
    if (first == 0 && count == size.dims[axis])
        return x;
    begin.dims[axis] = first;
    size.dims[axis] = count;
    return APPLY(t, SLICE, x, trace_integers(t, begin.dims, size.rank),
                 trace_integers(t, size.dims, size.rank));
}

term *trace_join(trace *t, term *const *parts, int32_t count, int32_t axis) {
    return count == 1
               ? parts[0]
               : trace_apply(t, FERRY_OP_CONCATENATION, parts, count, FERRY_PARAMS(.axis = axis));
}
