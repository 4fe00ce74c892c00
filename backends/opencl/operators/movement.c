/* Operators that only move elements. Each is a copy between two views, and its derivative is the
 * same copy the other way. */
#include "opencl/operators/rules.h"
#include "opencl/steps/typed.h"

/* ---- Reshape ---- */

/* Under NCHW, reshaping only the pixels moves nothing. */
static bool same_bytes(const view *a, const view *b) {
    if (view_is_row_major(a) || view_is_row_major(b))
        return view_is_row_major(a) && view_is_row_major(b);
    return a->shape.dims[0] == b->shape.dims[0] && a->shape.dims[3] == b->shape.dims[3];
}

static void launch_reshape(draft *self, view from, sink to) {
    if (same_bytes(&from, &to.view)) {
        view like_output = to.view;
        like_output.region = from.region;
        launch_copy(self, like_output, to);
    } else if (view_is_row_major(&to.view)) {
        launch_copy(self, from, (sink){view_reshaped(to.view, from.shape), to.accumulate});
    } else if (view_is_row_major(&from)) {
        launch_copy(self, view_reshaped(from, to.view.shape), to);
    } else {
        view between = scratch_view(self, from.shape, FERRY_NHWC);
        launch_copy(self, from, (sink){between});
        launch_copy(self, view_reshaped(between, to.view.shape), to);
    }
}

static void reshape_forward(draft *self, const layer *work) {
    view input = input_view(self, 0), output = output_view(self, 0);
    self->is_alias = input.region.tensor == work->input && same_bytes(&input, &output);
    if (!self->is_alias)
        launch_reshape(self, input, (sink){output});
    else if (self->status == FERRY_OK)
        self->status =
            self->partition->add_alias(self->partition, self->nodes[0], work->output, work->input);
}

static void reshape_backward(draft *self, const layer *work) {
    launch_reshape(self, output_derivative(self, work, 0), input_derivative(self, work, 0));
}

/* ---- Operators whose output is a view of their input ---- */

static view selected(const ferry_operator *op, view input) {
    const ferry_geometry *geometry = &op->geometry;
    view made = input;
    for (int32_t axis = 0; axis < input.shape.rank; axis++) {
        int length = input.shape.dims[axis];
        if (op->type == FERRY_OP_TRANSPOSE) {
            made.shape.dims[axis] = input.shape.dims[geometry->permutation[axis]];
            made.strides[axis] = input.strides[geometry->permutation[axis]];
        } else if (op->type != FERRY_OP_REVERSE_V2) {
            made = view_range(made, axis, geometry->begin[axis], geometry->extent[axis],
                              geometry->step[axis]);
        } else if (geometry->axes & BIT(axis)) {
            made = view_range(made, axis, length - 1, length, -1);
        }
    }
    return made;
}

/* Gives a view a shape that differs from its own only in axes of length 1. */
static view fitted(view self, const ferry_shape *shape) {
    view made = {.region = self.region, .shape = *shape, .start = self.start};
    for (int32_t axis = 0, own = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1)
            continue;
        while (self.shape.dims[own] == 1)
            own++;
        made.strides[axis] = self.strides[own++];
    }
    return made;
}

static void select_forward(draft *self, const layer *work) {
    view output = output_view(self, 0);
    launch_copy(self, fitted(selected(work->op, input_view(self, 0)), &output.shape),
                (sink){output});
}

static void select_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    sink input = input_derivative(self, work, 0);
    if (!input.accumulate && view_elements(&derivative) < view_elements(&input.view))
        launch_fill(self, 0, input.view);
    input.view = fitted(selected(work->op, input.view), &derivative.shape);
    launch_copy(self, derivative, input);
}

static void broadcast_forward(draft *self, const layer *work) {
    (void)work;
    launch_copy(self, input_view(self, 0), (sink){output_view(self, 0)});
}

static void broadcast_backward(draft *self, const layer *work) {
    launch_reduce(self, REDUCE_SUM, 1, output_derivative(self, work, 0),
                  input_derivative(self, work, 0));
}

/* ---- Pad ---- */

static view interior(const ferry_operator *op, view padded) {
    for (int32_t axis = 0; axis < padded.shape.rank; axis++) {
        int before = op->geometry.before[axis];
        padded = view_range(padded, axis, before,
                            padded.shape.dims[axis] - before - op->geometry.after[axis], 1);
    }
    return padded;
}

static void pad_forward(draft *self, const layer *work) {
    view output = output_view(self, 0), value = input_view(self, 2);
    if (view_exists(&value))
        launch_copy(self, view_reshaped(value, (ferry_shape){0}), (sink){output});
    else
        launch_fill(self, 0, output);
    launch_copy(self, input_view(self, 0), (sink){interior(work->op, output)});
}

static void pad_backward(draft *self, const layer *work) {
    launch_copy(self, interior(work->op, output_derivative(self, work, 0)),
                input_derivative(self, work, 0));
}

static const char *pad_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    (void)tensors;
    return node->differentiated & BIT(2) ? "has no derivative for the padding value" : NULL;
}

/* ---- Updating a slice ---- */

/* The first launch copies the input, which is needless where the output has taken its place. */
static ferry_status run_update(step *self, const ferry_call *call) {
    const ferry_operator *op = self->node->op;
    ferry_buffer from = call->buffers[op->inputs[0]], to = call->buffers[op->outputs[0]];
    step rest = *self;
    if (from.memory == to.memory && from.offset == to.offset)
        rest.launches = rest.launches->next;
    return run_launches(&rest, call);
}

static void update_forward(draft *self, const layer *work) {
    (void)work;
    view input = input_view(self, 0), update = input_view(self, 1), output = output_view(self, 0);
    self->in_place = views_match(&input, &output);
    self->step.run = run_update;
    launch_copy(self, input, (sink){output});
    update_params params = {.items = view_elements(&update),
                            .rank = output.shape.rank,
                            .bytes = (int)element_bytes(self, output.region.format)};
    for (int32_t axis = 0; axis < output.shape.rank; axis++) {
        params.lengths[axis] = make_divisor(update.shape.dims[axis]);
        params.last_starts[axis] = output.shape.dims[axis] - update.shape.dims[axis];
        params.update_strides[axis] = update.strides[axis];
        params.output_strides[axis] = output.strides[axis];
    }
    launch_request request = {draft_program(self, "update", ""),
                              &params,
                              sizeof params,
                              3,
                              {{update.region, FERRY_READ},
                               {input_view(self, 2).region, FERRY_READ},
                               {output.region, FERRY_READ_WRITE}},
                              2 * update.region.bytes};
    launch_items(self, &request, params.items);
}

static const char *update_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_tensor *start = tensors[node->op->inputs[2]];
    return start->type == FERRY_INT32 && ferry_tensor_elements(start) > 0
               ? NULL
               : "takes only a start of one or more int32 values";
}

/* ---- Joining and splitting ---- */

/* The next stretch of `whole` along the operator's axis, with the shape of `part`. */
static view next_stretch(const layer *work, view whole, const ferry_shape *part, int *begin) {
    int32_t axis = work->op->geometry.axis;
    int length = part->rank < whole.shape.rank ? 1 : part->dims[axis];
    view made = fitted(view_range(whole, axis, *begin, length, 1), part);
    *begin += length;
    return made;
}

static void join_forward(draft *self, const layer *work) {
    view output = output_view(self, 0);
    for (int i = 0, begin = 0; i < work->op->input_count; i++) {
        mapping copy = {MAP_SCALE,
                        1,
                        .input_count = 1,
                        .inputs = {input_view(self, i)},
                        .clamps = true,
                        .low = work->after.low,
                        .high = work->after.high};
        launch_map(self, &copy, (sink){next_stretch(work, output, &copy.inputs[0].shape, &begin)});
    }
}

static void join_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    for (int i = 0, begin = 0; i < work->op->input_count; i++) {
        const ferry_shape *part = &self->partition->tensors[work->op->inputs[i]]->shape;
        view stretch = next_stretch(work, derivative, part, &begin);
        sink input = input_derivative(self, work, i);
        if (view_exists(&input.view))
            launch_copy(self, stretch, input);
    }
}

static void split_forward(draft *self, const layer *work) {
    view input = input_view(self, work->op->type == FERRY_OP_SPLIT);
    for (int i = 0, begin = 0; i < work->op->output_count; i++) {
        view output = output_view(self, i);
        launch_copy(self, next_stretch(work, input, &output.shape, &begin), (sink){output});
    }
}

static void split_backward(draft *self, const layer *work) {
    sink input = input_derivative(self, work, work->op->type == FERRY_OP_SPLIT);
    for (int i = 0, begin = 0; i < work->op->output_count; i++) {
        view derivative = output_derivative(self, work, i);
        view stretch = next_stretch(work, input.view, &derivative.shape, &begin);
        launch_copy(self, derivative, (sink){stretch, input.accumulate});
    }
}

/* ---- Between space and depth ---- */

/* Both as [images, rows, block, columns, block, channels]. */
static void block_views(int block, view *spatial, view *deep) {
    const int32_t *dims = deep->shape.dims;
    int channels = spatial->shape.dims[3];
    ferry_shape shape = {6, {dims[0], dims[1], block, dims[2], block, channels}};
    const int *s = spatial->strides, *d = deep->strides;
    *spatial =
        (view){spatial->region, shape, 0, {s[0], s[1] * block, s[1], s[2] * block, s[2], s[3]}};
    *deep = (view){
        deep->region, shape, 0, {d[0], d[1], d[3] * channels * block, d[2], d[3] * channels, d[3]}};
}

static void block_forward(draft *self, const layer *work) {
    view input = input_view(self, 0), output = output_view(self, 0);
    if (work->op->type == FERRY_OP_SPACE_TO_DEPTH)
        block_views(work->op->params.block_size, &input, &output);
    else
        block_views(work->op->params.block_size, &output, &input);
    launch_copy(self, input, (sink){output});
}

const rule movement_rules[] = {
    {FERRY_OP_RESHAPE, "reshape", reshape_forward, reshape_backward, BIT(0), .any_layout = true},
    {FERRY_OP_SQUEEZE, "reshape", reshape_forward, reshape_backward, BIT(0), .any_layout = true},
    {FERRY_OP_EXPAND_DIMS, "reshape", reshape_forward, reshape_backward, BIT(0),
     .any_layout = true},
    {FERRY_OP_TRANSPOSE, "transpose", select_forward, select_backward, BIT(0), .any_layout = true},
    {FERRY_OP_SLICE, "slice", select_forward, select_backward, BIT(0), .any_layout = true},
    {FERRY_OP_STRIDED_SLICE, "slice", select_forward, select_backward, BIT(0), .any_layout = true},
    {FERRY_OP_REVERSE_V2, "reverse", select_forward, select_backward, BIT(0), .any_layout = true},
    {FERRY_OP_DYNAMIC_UPDATE_SLICE, "update_slice", update_forward, NULL, BIT(0) | BIT(1),
     .any_layout = true, .objects = update_objection},
    {FERRY_OP_BROADCAST_TO, "broadcast", broadcast_forward, broadcast_backward, BIT(0),
     .any_layout = true},
    {FERRY_OP_PAD, "pad", pad_forward, pad_backward, ~BIT(1), .objects = pad_objection,
     .any_layout = true},
    {FERRY_OP_PADV2, "pad", pad_forward, pad_backward, ~BIT(1), .objects = pad_objection,
     .any_layout = true},
    {FERRY_OP_CONCATENATION, "concatenation", join_forward, join_backward, EVERY_INPUT,
     .any_layout = true},
    {FERRY_OP_PACK, "pack", join_forward, join_backward, EVERY_INPUT, .any_layout = true},
    {FERRY_OP_SPLIT, "split", split_forward, split_backward, BIT(1), .any_layout = true},
    {FERRY_OP_SPLIT_V, "split", split_forward, split_backward, BIT(0), .any_layout = true},
    {FERRY_OP_UNPACK, "unpack", split_forward, split_backward, BIT(0), .any_layout = true},
    {FERRY_OP_SPACE_TO_DEPTH, "space_to_depth", block_forward, NULL, BIT(0), .any_layout = true},
    {FERRY_OP_DEPTH_TO_SPACE, "depth_to_space", block_forward, NULL, BIT(0), .any_layout = true},
    {0},
};
