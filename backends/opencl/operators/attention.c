/* Fused attention and its derivative, neither of which holds the scores. */
#include "opencl/operators/rules.h"

enum {
    OPERANDS = 4,
    STACK_AXES = 3,
    MOST_WIDTH = 512,
    FEWEST_MEMBERS = 32,
    UNSPLIT_KEYS = 1024, /* fewer do not repay a second launch */
    FEWEST_SPLIT_KEYS = 2 * ATTENTION_TILE,
    MOST_SPLIT_KEYS = 8192,
};

static int32_t from_end(const ferry_shape *shape, int32_t back) {
    return shape->dims[shape->rank - back];
}

static bool have_same_batch(const ferry_shape *a, const ferry_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (a->rank - 2) * sizeof *a->dims) == 0;
}

/* The parts run instead, and have derivatives for all these. */
static const char *derivative_objection(const ferry_node *node,
                                        const ferry_tensor *const *tensors) {
    const int32_t *inputs = node->op->inputs;
    const ferry_shape *q = &tensors[inputs[0]]->shape, *y = &tensors[node->op->outputs[0]]->shape;
    if (node->differentiated & BIT(3))
        return "has no derivative for the mask";
    if (from_end(q, 1) > MAX_GROUP || from_end(y, 1) > MAX_GROUP)
        return "has no derivative for a head of over 256 channels";
    bool fits = have_same_batch(q, y) && inputs[1] != inputs[2] &&
                tensors[inputs[1]]->shape.rank == y->rank &&
                have_same_batch(&tensors[inputs[1]]->shape, &tensors[inputs[2]]->shape);
    return fits ? NULL : "has a derivative only where each key has a value of its own";
}

static const char *attention_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const ferry_shape *y = &tensors[op->outputs[0]]->shape;
    int32_t depth = from_end(&tensors[op->inputs[0]]->shape, 1), width = from_end(y, 1), axes = 0;
    int32_t keys = from_end(&tensors[op->inputs[1]]->shape, op->params.adjoint_x ? 1 : 2);
    int32_t mask = ferry_operator_input(op, 3);
    for (int32_t axis = 0; axis < y->rank - 2; axis++)
        axes += y->dims[axis] > 1;
    if (axes > STACK_AXES)
        return "takes at most three batch axes";
    if (depth > MOST_WIDTH || width > MOST_WIDTH)
        return "takes no head of over 512 channels";
    double rows = (double)ferry_shape_elements(y) / width;
    if (rows * keys * (depth + width) > 1e12)
        return "it would hold the device for too long";
    if (mask != FERRY_NO_TENSOR && ferry_tensor_elements(tensors[mask]) > INT32_MAX / 2)
        return "a tensor is too large for the device";
    return node->differentiated ? derivative_objection(node, tensors) : NULL;
}

static matrix_stack stack_of(view given, const ferry_shape *result, bool adjoint) {
    while (given.shape.rank < result->rank)
        given = view_with_axis(given, 0);
    const int32_t *dims = given.shape.dims, last = given.shape.rank - 1;
    int row = dims[last - 1] > 1 ? given.strides[last - 1] : 0;
    int column = dims[last] > 1 ? given.strides[last] : 0;
    matrix_stack made = {{make_divisor(1), make_divisor(1), make_divisor(1)},
                         .row = adjoint ? column : row,
                         .column = adjoint ? row : column};
    for (int32_t axis = last - 2, digit = STACK_AXES - 1; axis >= 0; axis--) {
        if (result->dims[axis] == 1)
            continue;
        made.shares[digit] = make_divisor(result->dims[axis] / dims[axis]);
        made.strides[digit--] = given.strides[axis];
    }
    return made;
}

/* The digits of the result's matrices, with `shares` to each on every axis. */
static radix stack_radix(const ferry_shape *result, const matrix_stack *shared) {
    int lengths[STACK_AXES] = {1, 1, 1};
    for (int32_t axis = result->rank - 3, digit = STACK_AXES - 1; axis >= 0; axis--)
        if (result->dims[axis] > 1)
            lengths[digit--] = result->dims[axis];
    return make_radix(lengths[1] / shared->shares[1].value, lengths[2] / shared->shares[2].value);
}

/* One token has too few queries to fill a device, so several groups share a long cache. */
static void split_keys(const device *owner, attention_params *p) {
    size_t wanted =
        p->keys > UNSPLIT_KEYS ? divide_up(2 * (size_t)owner->compute_units, p->groups) : 1;
    size_t each = divide_up(divide_up(p->keys, wanted), FEWEST_SPLIT_KEYS) * FEWEST_SPLIT_KEYS;
    p->split_keys = each < MOST_SPLIT_KEYS ? (int)each : MOST_SPLIT_KEYS;
    p->splits = (int)divide_up(p->keys, p->split_keys);
}

/* `y` is the result, or its derivative. */
static attention_params describe(draft *self, const layer *work, view y) {
    const ferry_params *params = &work->op->params;
    view q = input_view(self, 0), k = input_view(self, 1), v = input_view(self, 2);
    view mask = input_view(self, 3);
    attention_params p = {
        .queries = from_end(&y.shape, 2),
        .keys = from_end(&k.shape, params->adjoint_x ? 1 : 2),
        .depth = from_end(&q.shape, 1),
        .width = from_end(&y.shape, 1),
        .q = stack_of(q, &y.shape, false),
        .k = stack_of(k, &y.shape, params->adjoint_x),
        .v = stack_of(v, &y.shape, params->adjoint_y),
        .mask = stack_of(mask, &y.shape, false),
        .y = stack_of(y, &y.shape, false),
        .masking = !view_exists(&mask)                       ? MASK_NONE
                   : mask.region.format.type == STORED_FLOAT ? MASK_ADDED
                   : params->reverse                         ? MASK_HIDES
                                                             : MASK_KEEPS,
        .alpha = params->alpha,
        .beta = params->beta,
        .cap = params->cell_clip,
        .fill = params->bias,
    };
    p.matrix_radix = stack_radix(&y.shape, &p.y);
    p.query_blocks = make_divisor((int)divide_up(p.queries, ATTENTION_QUERIES));
    p.groups = view_elements(&y) / p.queries / p.width * p.query_blocks.value;
    return p;
}

static launch_request request_for(draft *self, const program *code, const attention_params *p) {
    launch_request made = {code, p, sizeof *p, OPERANDS};
    for (int32_t i = 0; i < OPERANDS; i++)
        made.arguments[i] = (argument){input_view(self, i).region, FERRY_READ};
    return made;
}

static void add_argument(launch_request *request, argument added) {
    request->arguments[request->buffer_count++] = added;
}

/* Returns the sums, if it leaves them in place of the result. */
static region launch_attention(draft *self, attention_params p, region result) {
    bool is_wide = p.depth > MAX_GROUP || p.width > MAX_GROUP;
    const program *code = draft_program(self, "attention", is_wide ? "-DROOM=512" : "-DROOM=256");
    if (!code)
        return NO_REGION;
    size_t members = self->step.device->serial ? 1 : code->max_group;
    size_t vectors = (size_t)p.groups * p.splits * (p.width + 2);
    p.parts = (int)members > p.width ? (int)members / p.width : 1;
    p.leaves_sums = result.tensor == FERRY_NO_TENSOR;
    region sums = p.leaves_sums ? draft_scratch(self, vectors * sizeof(float[4])) : NO_REGION;
    launch_request request = request_for(self, code, &p);
    add_argument(&request, (argument){result, FERRY_WRITE});
    add_argument(&request, (argument){sums, FERRY_WRITE});
    launch_grid(self, &request, (size_t[]){p.groups, p.splits, 1}, (size_t[]){members, 1, 1});
    return sums;
}

static void attention_forward(draft *self, const layer *work) {
    view y = output_view(self, 0);
    attention_params p = describe(self, work, y);
    split_keys(self->step.device, &p);
    region sums = launch_attention(self, p, p.splits > 1 ? NO_REGION : y.region);
    if (p.splits == 1)
        return;
    launch_request join = {draft_program(self, "attention_join", ""),
                           &p,
                           sizeof p,
                           2,
                           {{sums, FERRY_READ}, {y.region, FERRY_WRITE}}};
    launch_items(self, &join, (size_t)p.groups * p.width);
}

/* The forward kernel runs again for each query's sums. Then come a pass by queries and one by keys.
 */
static void attention_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    attention_params p = describe(self, work, derivative);
    sink wanted[3];
    for (int32_t i = 0; i < 3; i++) {
        wanted[i] = input_derivative(self, work, i);
        p.wanted[i] = view_exists(&wanted[i].view);
        p.accumulates[i] = wanted[i].accumulate;
    }
    p.splits = 1;
    p.split_keys = p.keys;
    p.key_blocks = make_divisor((int)divide_up(p.keys, ATTENTION_QUERIES));
    p.key_radix = stack_radix(&derivative.shape, &p.k);
    p.share_radix = (radix){p.k.shares[1], p.k.shares[2]};
    p.sharers = p.k.shares[0].value * p.k.shares[1].value * p.k.shares[2].value;
    region sums = launch_attention(self, p, NO_REGION);
    region offsets = draft_scratch(self, p.groups * sizeof(float[4]));
    int key_groups = p.groups / p.query_blocks.value / p.sharers * p.key_blocks.value;
    for (int by_keys = 0; by_keys <= (p.wanted[1] || p.wanted[2]); by_keys++) {
        const program *code =
            draft_program(self, "attention_backward", by_keys ? "-DBY_KEYS=1" : "-DBY_KEYS=0");
        if (!code)
            return;
        size_t members = self->step.device->serial ? 1 : code->max_group;
        while (members > FEWEST_MEMBERS && (int)members / 2 >= p.depth &&
               (int)members / 2 >= p.width)
            members /= 2;
        launch_request request = request_for(self, code, &p);
        add_argument(&request, (argument){derivative.region, FERRY_READ});
        add_argument(&request, (argument){sums, FERRY_READ});
        add_argument(&request, (argument){offsets, FERRY_READ_WRITE});
        add_argument(&request, sink_argument(wanted[by_keys]));
        add_argument(&request, sink_argument(by_keys ? wanted[2] : (sink){NO_VIEW}));
        launch_grid(self, &request, (size_t[]){by_keys ? key_groups : p.groups, 1, 1},
                    (size_t[]){members, 1, 1});
    }
}

const rule attention_rules[] = {
    {FERRY_OP_DOT_PRODUCT_ATTENTION, "attention", attention_forward, attention_backward, ~BIT(3),
     EVERY_INPUT, .any_layout = true, .objects = attention_objection,
     .local_bytes = (2 * MOST_WIDTH + ATTENTION_TILE + MAX_GROUP) * sizeof(float[4])},
    {0},
};
