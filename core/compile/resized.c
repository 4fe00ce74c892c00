/* A converter writes the lengths of fixed axes into constants. Once such an axis has been resized,
 * most operators that rely on them fail by their shape rules. These would run, and mean something
 * else. */
#include "compile/passes.h"

#include "graph/elements.h"

/* One input of an operator. */
typedef struct resized {
    const ferry_shape *declared, *actual;
    uint32_t changed; /* the fixed axes that differ */
} resized;

/* A batch's rules may have given the node other operands. Its plan is one stage, where the file's
 * own tensors have their own ids. */
static const ferry_operator *as_in_file(const compilation *self, const node *at) {
    return is_rebatched(self->plan->request) && !self->previous ? at->source : at->op;
}

static int32_t input_id(const compilation *self, const node *at, int32_t position) {
    return ferry_operator_input(as_in_file(self, at), position);
}

static int32_t output_id(const compilation *self, const node *at) {
    return as_in_file(self, at)->outputs[0];
}

/* As at the file's batch size, since a batch has rules of its own. */
static const ferry_shape *shape_of(const compilation *self, int32_t id) {
    const plan_tensor *held = tensor_at(self, id);
    return held->file_shape && is_rebatched(self->plan->request) ? held->file_shape
                                                                 : &held->tensor.shape;
}

static resized compare(const compilation *self, const node *at, int32_t position) {
    int32_t origin = ferry_operator_input(at->source, position);
    if (origin == FERRY_NO_TENSOR)
        return (resized){0};
    const ferry_tensor *declared = self->plan->graph->tensors[origin];
    resized input = {&declared->shape, shape_of(self, input_id(self, at, position))};
    if (input.actual->rank != input.declared->rank)
        return input;
    for (int32_t axis = 0; axis < input.actual->rank; axis++)
        input.changed |= (uint32_t)(input.actual->dims[axis] != input.declared->dims[axis]) << axis;
    input.changed &= ~declared->open_axes;
    return input;
}

static bool has_changed(resized input, int32_t axis) {
    return input.changed >> axis & 1U;
}

/* Whether these inputs are absent or written in the file, and so do not follow the shapes. */
static bool are_written(const compilation *self, const node *at, int32_t first, int32_t end) {
    for (int32_t i = first; i < end; i++)
        if (input_id(self, at, i) >= 0 && !tensor_at(self, input_id(self, at, i))->stable)
            return false;
    return true;
}

/* The input is cut into `outer` parts, each of any number of rows of `inner` elements. Every
 * changed axis must be among those that count the rows. */
static bool only_rows_change(resized input, uint64_t outer, uint64_t inner) {
    const ferry_shape *shape = input.declared;
    uint64_t part = outer ? ferry_shape_elements(shape) / outer : 0;
    for (int32_t axis = 0; part && axis < shape->rank; axis++) {
        uint64_t stride = shape_span(shape, axis + 1, shape->rank);
        uint64_t whole = stride * (uint64_t)shape->dims[axis];
        bool counts_rows =
            stride == whole ? inner <= stride && stride <= part : inner < whole && stride < part;
        if (has_changed(input, axis) && !counts_rows)
            return false;
    }
    return true;
}

/* A batch that is reshaped to [1, -1] comes apart again in dense layers, if nothing else reads it.
 * `origin` is a tensor of the graph. */
static bool is_flattened_batch(const compilation *self, int32_t origin) {
    const ferry_graph *graph = self->plan->graph;
    const ferry_operator *writer = NULL;
    size_t sample = ferry_tensor_elements(graph->tensors[origin]);
    for (int32_t i = 0; i < graph->output_count; i++)
        if (graph->outputs[i] == origin)
            return false;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        writer = op->output_count > 0 && op->outputs[0] == origin ? op : writer;
        int32_t weights = op->type == FERRY_OP_FULLY_CONNECTED ? ferry_operator_input(op, 1) : -1;
        for (int32_t k = 0; k < op->input_count; k++)
            if (op->inputs[k] == origin &&
                (k > 0 || weights < 0 || op->params.keep_dims ||
                 (size_t)graph->tensors[weights]->shape.dims[1] != sample))
                return false;
    }
    /* Only in the first stage are the tensors under their own ids. */
    if (self->previous || !writer || writer->type != FERRY_OP_RESHAPE)
        return false;
    const ferry_shape *declared = &graph->tensors[writer->inputs[0]]->shape;
    ferry_shape one = *shape_of(self, writer->inputs[0]);
    one.dims[0] = 1;
    return one.rank > 1 && ferry_shape_equal(&one, declared);
}

static bool reshape_follows(const compilation *self, const node *at, resized input) {
    if (!are_written(self, at, 1, 2))
        return true;
    const ferry_shape *result = shape_of(self, output_id(self, at));
    int32_t id = input_id(self, at, 1);
    const ferry_tensor *target = id < 0 ? NULL : &tensor_at(self, id)->tensor;
    bool is_listed = target && target->data && tensor_kind(target) == KIND_INTEGER &&
                     ferry_tensor_elements(target) == (size_t)result->rank;
    for (int32_t axis = 0; axis < result->rank; axis++) {
        int64_t length = is_listed ? element_integer(target->type, target->data, (size_t)axis)
                                   : at->source->params.dims.dims[axis];
        if (length != -1)
            continue;
        /* [1, -1] would run the samples of a batch together. */
        bool merges_batch = axis > 0 && has_changed(input, 0) && input.declared->dims[0] == 1 &&
                            input.declared->rank > 1;
        if (merges_batch)
            return is_flattened_batch(self, at->source->outputs[0]);
        return only_rows_change(input, shape_span(result, 0, axis),
                                shape_span(result, axis + 1, result->rank));
    }
    return false;
}

/* An axis that the file takes whole must still be taken whole. */
static bool slice_follows(const compilation *self, const node *at, resized input) {
    const ferry_params *params = &at->source->params;
    const ferry_shape *declared = &self->plan->graph->tensors[at->source->outputs[0]]->shape;
    const ferry_shape *result = shape_of(self, output_id(self, at));
    if (declared->rank != result->rank)
        return true;
    bool is_strided = at->source->type == FERRY_OP_STRIDED_SLICE;
    uint32_t shrunk = is_strided ? (uint32_t)params->shrink_axis_mask : 0;
    if (is_strided && (params->new_axis_mask || (params->ellipsis_mask && shrunk)))
        return !are_written(self, at, 1, 3) || !ferry_shape_equal(declared, result);
    for (int32_t axis = 0, kept = 0; axis < input.actual->rank; axis++) {
        bool stays = !(shrunk >> axis & 1U) && kept < result->rank;
        int32_t before = stays ? declared->dims[kept] : 1, now = stays ? result->dims[kept] : 1;
        if (has_changed(input, axis) && before == input.declared->dims[axis] && now == before)
            return false;
        kept += stays;
    }
    return true;
}

/* An axis that shrinks to 1 would be spread over a constant that has the file's length. */
static bool broadcast_follows(const compilation *self, const node *at, int32_t position) {
    resized input = compare(self, at, position);
    if (!input.changed || !are_written(self, at, 1 - position, 2 - position))
        return true;
    const ferry_shape *result = shape_of(self, output_id(self, at));
    for (int32_t axis = 0; axis < input.actual->rank; axis++)
        if (has_changed(input, axis) &&
            result->dims[result->rank - input.actual->rank + axis] != input.actual->dims[axis])
            return false;
    return true;
}

static bool follows(const compilation *self, const node *at, int32_t position, resized input) {
    switch (at->source->type) {
    case FERRY_OP_RESHAPE:
        return position > 0 || reshape_follows(self, at, input);
    case FERRY_OP_FULLY_CONNECTED:
        return position > 0 || compare(self, at, 1).changed ||
               only_rows_change(input, 1,
                                (uint64_t)shape_of(self, input_id(self, at, 1))->dims[1]) ||
               is_flattened_batch(self, at->source->inputs[0]);
    case FERRY_OP_CONV_2D: /* other channels would pass for groups */
    case FERRY_OP_DEPTHWISE_CONV_2D:
        return position > 0 || compare(self, at, 1).changed || !has_changed(input, 3);
    case FERRY_OP_SLICE:
    case FERRY_OP_STRIDED_SLICE:
        return position > 0 || slice_follows(self, at, input);
    case FERRY_OP_ADD:
    case FERRY_OP_SUB:
    case FERRY_OP_MUL:
    case FERRY_OP_DIV:
        return broadcast_follows(self, at, position);
    default:
        return true;
    }
}

ferry_status check_resized(const compilation *self, const node *at) {
    for (int32_t position = 0; position < 2; position++) {
        resized input = compare(self, at, position);
        if (input.changed && !follows(self, at, position, input))
            return FAIL(self->error, FERRY_BAD_MODEL,
                        "its constants are made for the shape %s, not %s; convert the model for "
                        "that shape, or with open axes",
                        shape_text(input.declared).text, shape_text(input.actual).text);
    }
    return FERRY_OK;
}
