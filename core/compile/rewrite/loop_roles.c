#include "compile/rewrite/loop_roles.h"

#include "graph/elements.h"

enum { MOST_CONDITION_OPERATORS = 2 * MOST_LOOP_LIMITS, DEEPEST_INDEX = 4 };

typedef struct survey {
    const ferry_graph *condition, *body;
    const tensor_links *links;
    counted_loop *loop;
} survey;

/* Small integers, each a constant or a counter plus a constant. */
typedef struct indices {
    int32_t count;
    int32_t counters[FERRY_MAX_RANK]; /* the body's tensor, or FERRY_NO_TENSOR */
    int32_t offsets[FERRY_MAX_RANK];
} indices;

tensor_links *link_tensors(const ferry_graph *graph, pool *memory) {
    tensor_links *links = POOL_NEW(memory, tensor_links, graph->tensor_count);
    for (int32_t index = 0; links && index < graph->operator_count; index++) {
        const ferry_operator *op = graph->operators[index];
        for (int32_t i = 0; i < op->input_count; i++)
            if (op->inputs[i] >= 0) {
                links[op->inputs[i]].last_reader = op;
                links[op->inputs[i]].reads++;
            }
        for (int32_t i = 0; i < op->output_count; i++)
            links[op->outputs[i]].maker = op;
    }
    for (int32_t i = 0; links && i < graph->output_count; i++)
        links[graph->outputs[i]].reads++;
    return links;
}

static bool is_integer_scalar(const ferry_tensor *tensor) {
    return tensor->type == FERRY_INT32 && tensor->shape.rank == 0 &&
           tensor_kind(tensor) == KIND_INTEGER;
}

static int32_t input_position(const ferry_graph *graph, int32_t id) {
    for (int32_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i] == id)
            return i;
    return -1;
}

static const ferry_operator *maker_of(const survey *self, int32_t id, ferry_operator_type type) {
    const ferry_operator *op = self->links[id].maker;
    return op && op->type == type && op->params.activation == FERRY_ACTIVATION_NONE ? op : NULL;
}

/* The tensor that `id` is one more than, or FERRY_NO_TENSOR. */
static int32_t incremented(const survey *self, int32_t id) {
    const ferry_operator *sum = maker_of(self, id, FERRY_OP_ADD);
    for (int32_t side = 0; sum && side < 2; side++) {
        const ferry_tensor *step = self->body->tensors[sum->inputs[side]];
        if (is_integer_scalar(step) && step->data && *(const int32_t *)step->data == 1)
            return sum->inputs[1 - side];
    }
    return FERRY_NO_TENSOR;
}

static bool is_kept(const survey *self, int32_t position) {
    return self->body->outputs[position] == self->body->inputs[position];
}

/* The position of the counter that a tensor of the body is, or -1. */
static int32_t counter_position(const survey *self, int32_t id) {
    int32_t position = input_position(self->body, id);
    return position >= 0 && self->loop->values[position].role == LOOP_COUNTER ? position : -1;
}

static bool add_limits(const survey *self, int32_t id) {
    const ferry_graph *graph = self->condition;
    const ferry_operator *op = NULL;
    for (int32_t i = 0; i < graph->operator_count; i++)
        op = graph->operators[i]->outputs[0] == id ? graph->operators[i] : op;
    if (op && op->type == FERRY_OP_LOGICAL_AND)
        return add_limits(self, op->inputs[0]) && add_limits(self, op->inputs[1]);
    if (!op || self->loop->limit_count == MOST_LOOP_LIMITS)
        return false;
    const ferry_tensor *bound = graph->tensors[op->inputs[1]];
    loop_limit limit = {input_position(graph, op->inputs[0]), input_position(graph, op->inputs[1])};
    if (limit.counter < 0 || self->loop->values[limit.counter].role != LOOP_COUNTER ||
        !is_integer_scalar(bound) || (limit.bound < 0 ? !bound->data : !is_kept(self, limit.bound)))
        return false;
    if (limit.bound < 0)
        limit.constant = *(const int32_t *)bound->data;
    self->loop->limits[self->loop->limit_count++] = limit;
    return true;
}

static bool find_limits(const survey *self) {
    const ferry_graph *graph = self->condition;
    if (graph->operator_count > MOST_CONDITION_OPERATORS)
        return false;
    for (int32_t i = 0; i < graph->operator_count; i++)
        if (graph->operators[i]->type != FERRY_OP_LESS &&
            graph->operators[i]->type != FERRY_OP_LOGICAL_AND)
            return false;
    return add_limits(self, graph->outputs[0]);
}

static bool append_index(indices *list, int32_t counter, int32_t offset) {
    if (list->count == FERRY_MAX_RANK)
        return false;
    list->counters[list->count] = counter;
    list->offsets[list->count++] = offset;
    return true;
}

/* Appends a tensor's elements. */
static bool read_indices(const survey *self, int32_t id, int32_t depth, indices *list) {
    const ferry_tensor *tensor = self->body->tensors[id];
    const ferry_operator *op = self->links[id].maker;
    if (tensor->type != FERRY_INT32 || tensor->shape.rank > 1 || depth > DEEPEST_INDEX)
        return false;
    if (tensor->data) {
        bool fits = ferry_tensor_elements(tensor) > 0;
        for (size_t i = 0; fits && i < ferry_tensor_elements(tensor); i++)
            fits = append_index(list, FERRY_NO_TENSOR, ((const int32_t *)tensor->data)[i]);
        return fits;
    }
    if (!op)
        return append_index(list, id, 0);
    if (incremented(self, id) >= 0)
        return append_index(list, incremented(self, id), 1);
    if (op->type == FERRY_OP_RESHAPE || op->type == FERRY_OP_EXPAND_DIMS)
        return read_indices(self, op->inputs[0], depth + 1, list);
    bool is_read = maker_of(self, id, FERRY_OP_CONCATENATION) || op->type == FERRY_OP_PACK;
    for (int32_t i = 0; is_read && i < op->input_count; i++)
        is_read = read_indices(self, op->inputs[i], depth + 1, list);
    return is_read;
}

/* Whether a tensor is [counter + offset, rest, rest, ...], with an element for each axis. */
static bool has_indices(const survey *self, int32_t id, int32_t rank, int32_t counter,
                        int32_t offset, int32_t rest) {
    indices list = {0};
    if (!read_indices(self, id, 0, &list) || list.count != rank)
        return false;
    for (int32_t i = 0; i < rank; i++)
        if (list.counters[i] != (i ? FERRY_NO_TENSOR : counter) ||
            list.offsets[i] != (i ? rest : offset))
            return false;
    return true;
}

/* Its rows can be copied as bytes. */
static bool has_plain_rows(const ferry_tensor *whole, const ferry_tensor *row) {
    return whole->shape.rank > 0 && whole->type == row->type && whole->type != FERRY_STRING &&
           whole->type != FERRY_RESOURCE && ferry_type_bits(whole->type) % 8 == 0 &&
           whole->quantization.count <= 1 && !whole->blocks && !row->is_variable;
}

static void find_read_rows(const survey *self, int32_t position, int32_t *row) {
    const tensor_links *whole = &self->links[self->body->inputs[position]];
    const ferry_operator *op = whole->last_reader;
    if (whole->reads != 2 || !op || op->type != FERRY_OP_GATHER || op->params.axis != 0 ||
        op->params.batch_dims != 0 || op->inputs[0] != self->body->inputs[position] ||
        !has_plain_rows(self->body->tensors[op->inputs[0]], self->body->tensors[op->outputs[0]]))
        return;
    int32_t counter = counter_position(self, op->inputs[1]);
    if (counter < 0)
        return;
    self->loop->values[position] = (loop_value){LOOP_READ_ROWS, counter};
    *row = op->outputs[0];
}

static bool is_one_row(const survey *self, int32_t id) {
    const ferry_operator *op = self->links[id].maker;
    indices list = {0};
    if (!op || (op->type != FERRY_OP_RESHAPE && op->type != FERRY_OP_EXPAND_DIMS) ||
        ferry_operator_input(op, 1) < 0 || !read_indices(self, op->inputs[1], 0, &list) ||
        list.counters[0] != FERRY_NO_TENSOR)
        return false;
    /* Any other tensor is not taken for a shape. */
    bool is_shape = self->body->tensors[op->inputs[1]]->shape.rank == 1;
    return op->type == FERRY_OP_RESHAPE ? is_shape && list.offsets[0] == 1 : list.offsets[0] == 0;
}

/* TensorFlow's converter sets a row by joining the rows before it, the new one and those after. */
static void find_joined_rows(const survey *self, int32_t position, int32_t *row) {
    const ferry_graph *body = self->body;
    int32_t old = body->inputs[position], rank = body->tensors[old]->shape.rank;
    const ferry_operator *join = maker_of(self, body->outputs[position], FERRY_OP_CONCATENATION);
    if (!join || join->input_count != 3 || join->params.axis != 0 || self->links[old].reads != 2 ||
        self->links[join->outputs[0]].reads != 1 || !is_one_row(self, join->inputs[1]) ||
        tensor_kind(body->tensors[old]) == KIND_QUANTIZED ||
        !has_plain_rows(body->tensors[old], body->tensors[join->inputs[1]]))
        return;
    const ferry_operator *before = maker_of(self, join->inputs[0], FERRY_OP_SLICE);
    const ferry_operator *after = maker_of(self, join->inputs[2], FERRY_OP_SLICE);
    indices size = {0};
    if (!before || !after || before->inputs[0] != old || after->inputs[0] != old ||
        self->links[join->inputs[0]].reads != 1 || self->links[join->inputs[2]].reads != 1 ||
        !read_indices(self, before->inputs[2], 0, &size))
        return;
    int32_t index = size.counters[0], counter = counter_position(self, index);
    if (counter < 0 || !has_indices(self, before->inputs[1], rank, FERRY_NO_TENSOR, 0, 0) ||
        !has_indices(self, before->inputs[2], rank, index, 0, -1) ||
        !has_indices(self, after->inputs[1], rank, index, 1, 0) ||
        !has_indices(self, after->inputs[2], rank, FERRY_NO_TENSOR, -1, -1))
        return;
    self->loop->values[position] = (loop_value){LOOP_WRITE_ROWS, counter};
    *row = join->inputs[1];
}

static void find_updated_rows(const survey *self, int32_t position, int32_t *row) {
    const ferry_operator *op = self->links[self->body->outputs[position]].maker;
    int32_t old = self->body->inputs[position];
    const ferry_tensor *whole = self->body->tensors[old],
                       *part = self->body->tensors[op->inputs[1]];
    ferry_shape one_row = whole->shape;
    indices start = {0};
    one_row.dims[0] = 1;
    if (op->inputs[0] != old || self->links[old].reads != 1 ||
        self->links[op->outputs[0]].reads != 1 || !is_one_row(self, op->inputs[1]) ||
        !ferry_shape_equal(&part->shape, &one_row) || whole->open_axes > 1 || part->open_axes ||
        !has_plain_rows(whole, part) || !read_indices(self, op->inputs[2], 0, &start))
        return;
    int32_t counter = counter_position(self, start.counters[0]);
    if (counter < 0 || !has_indices(self, op->inputs[2], one_row.rank, start.counters[0], 0, 0))
        return;
    self->loop->values[position] = (loop_value){LOOP_WRITE_ROWS, counter, .clamps = true};
    *row = op->inputs[1];
}

bool find_loop_roles(const ferry_graph *condition, const ferry_graph *body,
                     const tensor_links *links, counted_loop *loop, int32_t *rows) {
    const survey self = {condition, body, links, loop};
    for (int32_t i = 0; i < body->input_count; i++) {
        const ferry_tensor *input = body->tensors[body->inputs[i]];
        if (input->is_variable || input->data || links[body->inputs[i]].maker ||
            input_position(body, body->inputs[i]) != i ||
            input_position(condition, condition->inputs[i]) != i)
            return false;
        if (is_integer_scalar(input) && incremented(&self, body->outputs[i]) == body->inputs[i])
            loop->values[i].role = LOOP_COUNTER;
    }
    if (!find_limits(&self))
        return false;
    for (int32_t i = 0; i < body->input_count; i++)
        if (is_kept(&self, i))
            find_read_rows(&self, i, &rows[i]);
        else if (maker_of(&self, body->outputs[i], FERRY_OP_DYNAMIC_UPDATE_SLICE))
            find_updated_rows(&self, i, &rows[i]);
        else
            find_joined_rows(&self, i, &rows[i]);
    return true;
}
