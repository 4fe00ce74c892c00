/* Fully connected layers, the plain RNN, batches of matrix products, and their derivatives. */
#include "opencl/operators/rules.h"
#include "opencl/steps/product.h"

enum { BATCH_AXES = 3 };

/* One side of a matrix, which may span up to three axes of its tensor. */
typedef struct side {
    int count;
    radix radix;
    strides3 strides;
} side;

typedef struct matrix {
    region region;
    side rows, columns;
    strides3 batch;
} matrix;

static side plain_side(int count, int stride) {
    return (side){count, make_radix(1, count), {.inner = stride}};
}

/* Axes `first` to `end`, right-aligned in three digits. */
static side side_over(const view *tensor, int32_t first, int32_t end) {
    int lengths[3] = {1, 1, 1}, strides[3] = {0};
    for (int32_t axis = end - 1, digit = 2; axis >= first && digit >= 0; axis--) {
        if (tensor->shape.dims[axis] == 1)
            continue;
        lengths[digit] = tensor->shape.dims[axis];
        strides[digit--] = tensor->strides[axis];
    }
    return (side){lengths[0] * lengths[1] * lengths[2],
                  make_radix(lengths[1], lengths[2]),
                  {strides[0], strides[1], strides[2]}};
}

static matrix transposed(matrix self) {
    return (matrix){self.region, self.columns, self.rows, self.batch};
}

static bool is_plain(side self) {
    return self.radix.inner.value == self.count;
}

/* Gives two sides of one length the same digits. At most one of them spans several axes. */
static radix share_digits(side *a, side *b) {
    side *plain = is_plain(*a) ? a : b, *other = plain == a ? b : a;
    if (is_plain(*plain) && !is_plain(*other)) {
        plain->strides.middle = plain->strides.inner * other->radix.inner.value;
        plain->strides.outer = plain->strides.middle * other->radix.middle.value;
    }
    return other->radix;
}

static product multiply(matrix a, matrix b, matrix c, side batches) {
    product made = {.a = a.region, .b = b.region, .c = c.region};
    product_params *p = &made.params;
    made.bias = made.residual = NO_REGION;
    p->row_radix = share_digits(&a.rows, &c.rows);
    p->column_radix = share_digits(&b.columns, &c.columns);
    p->depth_radix = share_digits(&a.columns, &b.rows);
    p->batch_radix = batches.radix;
    p->rows = a.rows.count;
    p->columns = b.columns.count;
    p->depth = a.columns.count;
    p->batches = batches.count;
    p->a_row = a.rows.strides, p->a_depth = a.columns.strides, p->a_batch = a.batch;
    p->b_depth = b.rows.strides, p->b_column = b.columns.strides, p->b_batch = b.batch;
    p->c_row = c.rows.strides, p->c_column = c.columns.strides, p->c_batch = c.batch;
    p->after = clamping(FERRY_ACTIVATION_NONE);
    return made;
}

static void launch_derivative(draft *self, matrix a, matrix b, matrix c, side batches,
                              bool accumulate) {
    product made = multiply(a, b, c, batches);
    made.residual = accumulate ? c.region : NO_REGION;
    made.repeatable = true;
    launch_product(self, made);
}

/* ---- Fully connected ---- */

/* The axis at which rows of `length` elements begin, or -1 if they begin within one. */
static int32_t row_axis(const ferry_shape *shape, int length) {
    int64_t trailing = 1;
    int32_t axis = shape->rank;
    while (axis > 0 && trailing < length)
        trailing *= shape->dims[--axis];
    return trailing == length ? axis : -1;
}

static matrix as_rows(view tensor, int length) {
    if (view_is_row_major(&tensor))
        return (matrix){tensor.region, plain_side(view_elements(&tensor) / length, length),
                        plain_side(length, 1)};
    int32_t axis = row_axis(&tensor.shape, length);
    return (matrix){tensor.region, side_over(&tensor, 0, axis),
                    side_over(&tensor, axis, tensor.shape.rank)};
}

static const char *dense_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_shape *input = &tensors[node->op->inputs[0]]->shape;
    int32_t axis = row_axis(input, tensors[node->op->inputs[1]]->shape.dims[1]);
    bool fits = (axis > 0 && axis < 4) || (axis == 0 && input->dims[0] == 1) ||
                (axis == 4 && input->dims[3] == 1);
    return input->rank != 4 || fits ? NULL : "takes an image only in rows of whole axes";
}

static void dense_forward(draft *self, const layer *work) {
    const int32_t *dims = self->partition->tensors[work->op->inputs[1]]->shape.dims;
    int units = dims[0], depth = dims[1];
    view given = input_view(self, 0), output = tensor_view(self, work->output);
    int rows = view_elements(&output) / units;
    fours_work all =
        as_fours_work(self, work, view_reshaped(given, (ferry_shape){4, {1, 1, rows, depth}}),
                      view_reshaped(output, (ferry_shape){4, {1, 1, rows, units}}));
    if (suits_fours(self, &given, &output) && chooses_fours_convolution(self, &all)) {
        launch_fours_convolution(self, &all);
        return;
    }
    matrix input = as_rows(given, depth), filter = as_rows(input_view(self, 1), depth);
    matrix result = as_rows(output, units);
    /* Kernels store along the columns, and a CPU's gather costs least with many rows. */
    bool units_are_rows =
        !view_is_row_major(&output) || (self->step.device->serial && units > input.rows.count);
    product made = units_are_rows
                       ? multiply(filter, transposed(input), transposed(result), plain_side(1, 0))
                       : multiply(input, transposed(filter), result, plain_side(1, 0));
    made.bias = all.bias;
    made.residual = all.residual;
    made.then = all.then;
    made.params.bias_row = units_are_rows;
    made.params.bias_column = !units_are_rows;
    made.params.after = work->after;
    made.repeatable = self->step.node->differentiated;
    launch_product(self, made);
}

static void dense_backward(draft *self, const layer *work) {
    view weights = input_view(self, 1), derivative = output_derivative(self, work, 0);
    int units = weights.shape.dims[0], depth = weights.shape.dims[1];
    sink input = input_derivative(self, work, 0), gradient = input_derivative(self, work, 1);
    if (view_exists(&input.view))
        launch_derivative(self, as_rows(derivative, units), as_rows(weights, depth),
                          as_rows(input.view, depth), plain_side(1, 0), input.accumulate);
    if (view_exists(&gradient.view))
        launch_derivative(self, transposed(as_rows(derivative, units)),
                          as_rows(input_view(self, 0), depth), as_rows(gradient.view, depth),
                          plain_side(1, 0), gradient.accumulate);
    launch_bias_gradient(self, derivative, input_derivative(self, work, 2));
}

/* ---- RNN ---- */

enum { RNN_WEIGHTS = 1, RNN_RECURRENT_WEIGHTS, RNN_BIAS, RNN_STATE };

static const char *rnn_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_tensor *state = tensors[node->op->inputs[RNN_STATE]];
    if (!state->is_variable)
        return "takes only a state that is a variable";
    return tensors[node->op->inputs[0]]->shape.rank == 2 ? NULL : "takes only rows of inputs";
}

static void rnn_forward(draft *self, const layer *work) {
    view weights = input_view(self, RNN_WEIGHTS), output = output_view(self, 0);
    view state = view_reshaped(input_view(self, RNN_STATE), output.shape);
    view sums = scratch_like(self, &output);
    int units = weights.shape.dims[0], depth = weights.shape.dims[1];
    product fed = multiply(as_rows(input_view(self, 0), depth), transposed(as_rows(weights, depth)),
                           as_rows(sums, units), plain_side(1, 0));
    fed.bias = input_view(self, RNN_BIAS).region;
    fed.params.bias_column = true;
    launch_product(self, fed);
    product recalled = multiply(as_rows(state, units),
                                transposed(as_rows(input_view(self, RNN_RECURRENT_WEIGHTS), units)),
                                as_rows(output, units), plain_side(1, 0));
    recalled.residual = sums.region;
    recalled.params.after = work->after;
    launch_product(self, recalled);
    /* The output gets its tanh after this. */
    mapping keep = {work->applies_tanh ? MAP_TANH : MAP_SCALE, .alpha = 1, .input_count = 1,
                    .inputs = {output}};
    launch_map(self, &keep, (sink){state});
}

/* ---- Batch matmul ---- */

static side batches_of(const view *output) {
    return side_over(output, 0, output->shape.rank - 2);
}

static matrix as_batch(view tensor, const view *output, bool adjoint) {
    int32_t rank = tensor.shape.rank;
    view spread = view_broadcast(tensor, &output->shape);
    matrix made = {tensor.region, plain_side(tensor.shape.dims[rank - 2], tensor.strides[rank - 2]),
                   plain_side(tensor.shape.dims[rank - 1], tensor.strides[rank - 1]),
                   batches_of(&spread).strides};
    return adjoint ? transposed(made) : made;
}

static const char *batch_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_shape *output = &tensors[node->op->outputs[0]]->shape;
    int axes = 0;
    double batches = 1;
    for (int32_t axis = 0; axis < output->rank - 2; axis++) {
        axes += output->dims[axis] > 1;
        batches *= output->dims[axis];
    }
    for (int32_t i = 0; i < 2 && node->differentiated; i++) {
        const ferry_shape *input = &tensors[node->op->inputs[i]]->shape;
        if (batches * input->dims[input->rank - 2] * input->dims[input->rank - 1] > INT32_MAX / 2)
            return "a derivative is too large for the device";
    }
    if (batches > MOST_OUTER_GROUPS)
        return "takes at most 65,535 matrices";
    return axes > BATCH_AXES ? "takes at most three batch axes" : NULL;
}

static void batch_forward(draft *self, const layer *work) {
    view output = tensor_view(self, work->output);
    product made = multiply(as_batch(input_view(self, 0), &output, work->op->params.adjoint_x),
                            as_batch(input_view(self, 1), &output, work->op->params.adjoint_y),
                            as_batch(output, &output, false), batches_of(&output));
    made.residual = tensor_view(self, work->residual).region;
    made.params.after = work->after;
    made.then = chain_of(self, work);
    made.repeatable = self->step.node->differentiated;
    launch_product(self, made);
}

static void batch_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    matrix slope = as_batch(derivative, &derivative, false);
    bool adjoint[2] = {work->op->params.adjoint_x, work->op->params.adjoint_y};
    for (int32_t position = 0; position < 2; position++) {
        sink wanted = input_derivative(self, work, position), each = wanted;
        if (!view_exists(&wanted.view))
            continue;
        /* A broadcast operand first gets a derivative for each batch. */
        ferry_shape whole = derivative.shape;
        for (int32_t back = 1; back <= 2; back++)
            whole.dims[whole.rank - back] = wanted.view.shape.dims[wanted.view.shape.rank - back];
        bool is_broadcast = (int)ferry_shape_elements(&whole) != view_elements(&wanted.view);
        if (is_broadcast)
            each = (sink){scratch_view(self, whole, FERRY_NHWC)};
        matrix other = as_batch(input_view(self, !position), &derivative, !adjoint[!position]);
        launch_derivative(self, position ? other : slope, position ? slope : other,
                          as_batch(each.view, &derivative, adjoint[position]),
                          batches_of(&derivative), each.accumulate);
        if (is_broadcast)
            launch_reduce(self, REDUCE_SUM, 1, each.view, wanted);
    }
}

const rule matrix_rules[] = {
    {FERRY_OP_FULLY_CONNECTED, "fully_connected", dense_forward, dense_backward, EVERY_INPUT,
     BIT(0) | BIT(1), .weights = BIT(1) | BIT(2), .fuses = true, .chains = true, .any_layout = true,
     .objects = dense_objection},
    {FERRY_OP_BATCH_MATMUL, "batch_matmul", batch_forward, batch_backward, EVERY_INPUT, EVERY_INPUT,
     .fuses = true, .chains = true, .any_layout = true, .objects = batch_objection},
    {FERRY_OP_RNN, "rnn", rnn_forward, NULL, EVERY_INPUT, .weights = EVERY_INPUT,
     .objects = rnn_objection},
    {0},
};
