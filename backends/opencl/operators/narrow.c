#include "opencl/operators/narrow.h"

#include "opencl/operators/gather.h"
#include "opencl/operators/weights.h"
#include "opencl/steps/product.h"
#include "opencl/steps/typed.h"

#include <stdio.h>

enum {
    FEW_ROWS = 3, /* that each read all the weights */
    TILE_ROWS = 8,
    MOST_WIDENED_WEIGHTS = 1 << 22,
    SEARCHED_NODES = 64,
};

/* The arguments of narrow_product. */
enum { AT_INPUT, AT_GAMMA, AT_WEIGHTS, AT_BIAS = 5, AT_RESIDUAL, AT_OUTPUTS, ARGUMENTS = 10 };

bool has_narrow_weights(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_tensor *weights = tensors[op->inputs[1]];
    ferry_type result = tensors[op->outputs[0]]->type;
    if (result != FERRY_FLOAT32 && result != FERRY_FLOAT16)
        return false;
    if (op->type == FERRY_OP_EMBEDDING_LOOKUP && weights->type != FERRY_FLOAT32 &&
        weights->type != FERRY_FLOAT16)
        return true;
    return op->params.weight_only || weights->blocks ||
           (op->type == FERRY_OP_FULLY_CONNECTED && op->params.mode == 1);
}

static const char *narrow_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    if (ferry_tensor_elements(tensors[op->inputs[1]]) > INT32_MAX / 2)
        return "a tensor is too large for the device";
    stored_weights weights = weights_of(op, tensors);
    size_t rows = ferry_tensor_elements(tensors[op->outputs[0]]) / weights.units;
    const ferry_tensor *input = tensors[op->inputs[0]];
    if (op->type == FERRY_OP_EMBEDDING_LOOKUP)
        return input->type == FERRY_INT32 ? narrow_weights_objection(&weights)
                                          : "takes only indices of int32";
    if (op->params.adjoint_x || rows * weights.depth != ferry_tensor_elements(input) ||
        (op->type == FERRY_OP_CONV_2D && (op->params.stride_h > 1 || op->params.stride_w > 1)))
        return "takes narrow weights only in a product with plain rows";
    if (rows > (size_t)MOST_OUTER_GROUPS * TILE_ROWS)
        return "a tensor is too large for the device";
    return narrow_weights_objection(&weights);
}

/* ---- Products ---- */

typedef struct narrow_launch {
    narrow_params params;
    launch_request request;
    size_t bits;
    int layer_count, output_count;
    view wanted[NARROW_LAYERS], written[NARROW_LAYERS];
} narrow_launch;

static void set_input(narrow_launch *made, int position, view given) {
    made->request.arguments[position] = (argument){given.region, FERRY_READ};
}

static narrow_launch start_launch(draft *self) {
    narrow_launch made = {.params.after = clamping(FERRY_ACTIVATION_NONE)};
    for (int i = 0; i < ARGUMENTS; i++)
        set_input(&made, i, NO_VIEW);
    set_input(&made, AT_INPUT, dense_view(self, input_view(self, 0)));
    return made;
}

static void add_layer(draft *self, narrow_launch *made, const ferry_operator *op) {
    stored_weights weights = weights_of(op, self->partition->tensors);
    region packed = pack_narrow_weights(self, &weights, &made->params.layers[made->layer_count]);
    made->request.arguments[AT_WEIGHTS + made->layer_count++] = (argument){packed, FERRY_READ};
    made->bits = ferry_type_bits(weights.type);
    made->params.depth = weights.depth;
}

static void add_output(draft *self, narrow_launch *made, int32_t tensor) {
    int position = made->output_count++;
    made->wanted[position] = tensor_view(self, tensor);
    made->written[position] = dense_output(self, made->wanted[position]);
    made->request.arguments[AT_OUTPUTS + position] =
        (argument){made->written[position].region, FERRY_WRITE};
}

static void finish_launch(draft *self, narrow_launch *made) {
    narrow_params *p = &made->params;
    p->rows = view_elements(&made->wanted[0]) / p->layers[0].units;
    p->steps = (int)divide_up(p->depth, NARROW_STEP);
    p->outputs = make_divisor(made->output_count);
    int tile = p->rows > FEW_ROWS ? TILE_ROWS : 1, quads = 0;
    for (int i = 0; i < made->layer_count; i++)
        quads = p->layers[i].quads > quads ? p->layers[i].quads : quads;
    char defines[32];
    snprintf(defines, sizeof defines, "-DBITS=%zu -DROWS=%d", made->bits, tile);
    made->request.program = draft_program(self, "narrow_product", defines);
    made->request.params = p;
    made->request.params_bytes = sizeof *p;
    made->request.buffer_count = ARGUMENTS;
    launch_sliced(self, &made->request,
                  (size_t[]){quads, divide_up(p->rows, tile) * made->output_count}, p->steps);
    for (int i = 0; i < made->output_count; i++)
        deliver_dense(self, made->written[i], made->wanted[i]);
}

static void product_forward(draft *self, const layer *work) {
    narrow_launch made = start_launch(self);
    view bias = input_view(self, 2), residual = tensor_view(self, work->residual);
    set_input(&made, AT_BIAS, bias);
    set_input(&made, AT_RESIDUAL, dense_view(self, residual));
    made.params.after = work->after;
    made.params.after.has_bias = view_exists(&bias);
    made.params.after.has_residual = view_exists(&residual);
    add_layer(self, &made, work->op);
    add_output(self, &made, work->output);
    finish_launch(self, &made);
}

/* ---- Layers behind a norm ---- */

static const ferry_operator *inferred_operator(const ferry_partition *partition, int32_t position) {
    const ferry_node *node = position < 0 ? NULL : partition->nodes[position];
    return node && node->kind == FERRY_NODE_FORWARD && !node->differentiated ? node->op : NULL;
}

static bool is_bare_layer_of(const ferry_partition *partition, const ferry_operator *op,
                             const ferry_operator *norm) {
    const ferry_tensor *const *tensors = partition->tensors;
    const ferry_shape *rows = &tensors[norm->outputs[0]]->shape;
    return op && op->type == FERRY_OP_FULLY_CONNECTED && op->inputs[0] == norm->outputs[0] &&
           has_narrow_weights(op, tensors) && !op->params.activation &&
           ferry_operator_input(op, 2) == FERRY_NO_TENSOR &&
           tensors[op->inputs[1]]->shape.dims[1] == rows->dims[rows->rank - 1];
}

static bool is_norm_of_few_rows(const ferry_partition *partition, const ferry_operator *op) {
    if (!op || op->type != FERRY_OP_RMS_NORM || ferry_operator_input(op, 1) == FERRY_NO_TENSOR ||
        ferry_operator_input(op, 2) != FERRY_NO_TENSOR)
        return false;
    const ferry_shape *shape = &partition->tensors[op->inputs[0]]->shape;
    size_t depth = shape->dims[shape->rank - 1];
    return ferry_shape_elements(shape) / depth <= FEW_ROWS &&
           ferry_tensor_elements(partition->tensors[op->inputs[1]]) == depth;
}

static int32_t reader_of_output(const ferry_partition *partition, int32_t position) {
    return partition->sole_reader(partition, partition->nodes[position]->op->outputs[0]);
}

int32_t find_normed_layers(const ferry_partition *partition, int32_t position,
                           int32_t nodes[MAX_FUSED]) {
    const ferry_operator *norm = inferred_operator(partition, position);
    if (!is_norm_of_few_rows(partition, norm))
        return 0;
    int32_t count = 1;
    size_t bits = 0;
    nodes[0] = position;
    for (int32_t next = position + 1; next < partition->node_count &&
                                      next <= position + SEARCHED_NODES && count <= NARROW_LAYERS;
         next++) {
        const ferry_operator *op = inferred_operator(partition, next);
        if (!is_bare_layer_of(partition, op, norm))
            continue;
        size_t own = ferry_type_bits(partition->tensors[op->inputs[1]]->type);
        if (bits && own != bits)
            return 0;
        bits = own;
        nodes[count++] = next;
    }
    if (count == 1 || count - 1 != partition->reader_count(partition, norm->outputs[0]))
        return 0;
    int32_t joiner = reader_of_output(partition, nodes[1]);
    const ferry_operator *gate = inferred_operator(partition, joiner);
    if (count == 3 && gate && gate->type == FERRY_OP_GLU &&
        reader_of_output(partition, nodes[2]) == joiner)
        nodes[count++] = joiner;
    return count;
}

static void normed_forward(draft *self, const layer *work) {
    const ferry_node *const *nodes = self->partition->nodes;
    const ferry_operator *last = nodes[self->nodes[self->node_count - 1]]->op;
    narrow_launch made = start_launch(self);
    set_input(&made, AT_GAMMA, input_view(self, 1));
    made.params.normalizes = true;
    made.params.epsilon = work->op->params.epsilon;
    if (last->type == FERRY_OP_GLU) {
        bool gate_is_second = nodes[self->nodes[2]]->op->outputs[0] == last->inputs[0];
        add_layer(self, &made, nodes[self->nodes[1 + gate_is_second]]->op);
        add_layer(self, &made, nodes[self->nodes[2 - gate_is_second]]->op);
        add_output(self, &made, last->outputs[0]);
        made.params.gate = !last->params.mode         ? GATE_SWISH
                           : last->params.approximate ? GATE_GELU_TANH
                                                      : GATE_GELU;
    }
    for (int32_t i = 1; !made.params.gate && i < self->node_count; i++) {
        add_layer(self, &made, nodes[self->nodes[i]]->op);
        add_output(self, &made, nodes[self->nodes[i]]->op->outputs[0]);
    }
    finish_launch(self, &made);
}

const rule normed_layers_rule = {FERRY_OP_RMS_NORM, "normed_narrow_product", normed_forward};

/* ---- Rows as floats ---- */

/* Fills `rows` with those that `indices` name, or without any, with those from `first` on. */
static void launch_rows(draft *self, const stored_weights *weights, view indices, int first,
                        view rows) {
    narrow_rows_params p = {.depth = weights->depth,
                            .first = first,
                            .has_indices = view_exists(&indices),
                            .steps = make_divisor((int)divide_up(weights->depth, NARROW_STEP))};
    size_t bits = ferry_type_bits(weights->type);
    p.items = view_elements(&rows) / p.depth * p.steps.value;
    region packed = pack_narrow_weights(self, weights, &p.matrix);
    char defines[16];
    snprintf(defines, sizeof defines, "-DBITS=%zu", bits);
    launch_request request = {
        draft_program(self, "narrow_rows", defines),
        &p,
        sizeof p,
        3,
        {{packed, FERRY_READ}, {indices.region, FERRY_READ}, {rows.region, FERRY_WRITE}},
        rows.region.bytes + p.items * bits};
    launch_items(self, &request, p.items);
}

static void lookup_forward(draft *self, const layer *work) {
    launch_index_check(self);
    stored_weights weights = weights_of(work->op, self->partition->tensors);
    view output = output_view(self, 0), written = dense_output(self, output);
    launch_rows(self, &weights, input_view(self, 0), 0, written);
    deliver_dense(self, written, output);
}

/* Some units at a time are widened, so that the floats of a large layer never exist together. */
static void launch_input_derivative(draft *self, const stored_weights *weights, view derivative,
                                    sink input) {
    int units = weights->units, depth = weights->depth, rows = view_elements(&derivative) / units;
    int chunk = (int)divide_up(units, divide_up((size_t)units * depth, MOST_WIDENED_WEIGHTS));
    view widened = scratch_view(self, (ferry_shape){2, {chunk, depth}}, FERRY_NHWC);
    for (int first = 0; first < units; first += chunk) {
        int count = widened.shape.dims[0] = units - first < chunk ? units - first : chunk;
        launch_rows(self, weights, NO_VIEW, first, widened);
        product_params p = {
            .rows = rows,
            .columns = depth,
            .depth = count,
            .batches = 1,
            .row_radix = make_radix(1, rows),
            .column_radix = make_radix(1, depth),
            .depth_radix = make_radix(1, count),
            .batch_radix = make_radix(1, 1),
            .a_start = first,
            .a_row.inner = units,
            .a_depth.inner = 1,
            .b_depth.inner = depth,
            .b_column.inner = 1,
            .c_row.inner = depth,
            .c_column.inner = 1,
            .after = clamping(FERRY_ACTIVATION_NONE),
        };
        launch_product(
            self, (product){.params = p,
                            .a = derivative.region,
                            .b = widened.region,
                            .bias = NO_REGION,
                            .residual = input.accumulate || first ? input.view.region : NO_REGION,
                            .c = input.view.region,
                            .repeatable = true});
    }
}

void narrow_backward(draft *self, const layer *work) {
    stored_weights weights = weights_of(work->op, self->partition->tensors);
    view derivative = dense_view(self, output_derivative(self, work, 0));
    sink input = input_derivative(self, work, 0);
    if (view_exists(&input.view)) {
        bool is_dense = view_is_row_major(&input.view);
        sink written = {dense_output(self, input.view), is_dense && input.accumulate};
        launch_input_derivative(self, &weights, derivative, written);
        if (!is_dense)
            launch_copy(self, written.view, input);
    }
    launch_bias_gradient(self, derivative, input_derivative(self, work, 2));
}

#define PRODUCT(type)                                                                              \
    {                                                                                              \
        FERRY_OP_##type, "narrow_product", product_forward, narrow_backward, ~BIT(1),              \
            .weights = ~BIT(0), .fuses = true, .any_layout = true, .objects = narrow_objection     \
    }

const rule narrow_rules[] = {
    PRODUCT(FULLY_CONNECTED),
    PRODUCT(BATCH_MATMUL),
    PRODUCT(CONV_2D),
    {FERRY_OP_EMBEDDING_LOOKUP, "narrow_lookup", lookup_forward, .weights = EVERY_INPUT,
     .any_layout = true, .objects = narrow_objection},
    {0},
};
