#include "compile/rewrite/loops.h"

#include "base/error.h"
#include "compile/rewrite/composite.h"
#include "compile/rewrite/loop_roles.h"
#include "graph/operator_table.h"
#include "unroll/unroll.h"

enum { MOST_VALUES = 256 }; /* they are searched for, so more would take time of a higher order */

typedef struct counting {
    program *program;
    pool *memory, scratch;
    int32_t *callers; /* by subgraph */
    bool *is_done;
} counting;

/* One loop, while it is rewritten. The lists are copies. */
typedef struct loop_edit {
    opened_graph *outer, *body;
    ferry_operator *op;
    int32_t *inputs, *outputs, *body_inputs, *body_outputs;
} loop_edit;

static void count_callers(const counting *self, int32_t subgraph) {
    const ferry_graph *graph = self->program->graphs[subgraph];
    if (self->callers[subgraph]++)
        return;
    for (int32_t i = 0; i < graph->operator_count; i++)
        for (int32_t k = 0; k < operator_body_count(graph->operators[i]); k++)
            count_callers(self, operator_body(graph->operators[i], k));
}

static int32_t *copy_ids(const counting *self, const int32_t *ids, int32_t count) {
    return pool_copy(self->memory, ids, (size_t)count * sizeof *ids);
}

/* The layer that alone reads a row, if it could take all the rows at once; or NULL. */
static const ferry_operator *find_liftable(const ferry_graph *body, const tensor_links *links,
                                           int32_t row, const ferry_shape *whole) {
    const ferry_operator *op = links[row].last_reader;
    if (links[row].reads != 1 || !op || op->type != FERRY_OP_FULLY_CONNECTED ||
        op->inputs[0] != row || op->input_count > 3)
        return NULL;
    for (int32_t i = 1; i < op->input_count; i++)
        if (op->inputs[i] >= 0 && !body->tensors[op->inputs[i]]->data)
            return NULL;
    const ferry_shape *filter = &body->tensors[op->inputs[1]]->shape;
    bool fits = whole->rank == 3 && filter->rank == 2 && whole->dims[2] == filter->dims[1];
    return fits && whole->dims[1] < LARGE_BATCH ? op : NULL;
}

/* Gives the outer graph a tensor that stands for one of the body's. Negative without memory. */
static int32_t share_tensor(const counting *self, const loop_edit *edit, int32_t id,
                            const ferry_tensor *tensor) {
    file_tensor origin = {edit->body->subgraph, id};
    program_locate_tensor(self->program, &origin.subgraph, &origin.id);
    return LIST_PUSH(self->memory, edit->outer->tensors, tensor) &&
                   LIST_PUSH(self->memory, edit->outer->inner, origin)
               ? edit->outer->tensors.count - 1
               : FERRY_NO_TENSOR;
}

/* Puts a layer before the loop, which then reads the rows of its result. */
static bool lift(const counting *self, const loop_edit *edit, int32_t position,
                 const ferry_operator *layer) {
    const ferry_tensor *const *tensors = edit->body->graph.tensors;
    ferry_operator *lifted = pool_copy(self->memory, layer, sizeof *layer);
    int32_t *inputs = copy_ids(self, layer->inputs, layer->input_count);
    model_tensor *product = POOL_NEW(self->memory, model_tensor, 1);
    if (!lifted || !inputs || !product)
        return false;
    inputs[0] = edit->inputs[position];
    for (int32_t i = 1; i < layer->input_count; i++)
        if (inputs[i] >= 0 &&
            (inputs[i] = share_tensor(self, edit, inputs[i], tensors[inputs[i]])) < 0)
            return false;
    product->tensor = *tensors[layer->outputs[0]];
    product->tensor.shape = edit->outer->tensors.items[inputs[0]]->shape;
    product->tensor.shape.dims[2] = tensors[layer->inputs[1]]->shape.dims[0];
    edit->inputs[position] = share_tensor(self, edit, layer->outputs[0], &product->tensor);
    edit->outputs[position] = share_tensor(self, edit, layer->outputs[0], &product->tensor);
    edit->body_inputs[position] = edit->body_outputs[position] = layer->outputs[0];
    lifted->index = edit->op->index;
    lifted->inputs = inputs;
    lifted->outputs = &edit->inputs[position];
    lifted->params.keep_dims = true;
    return edit->inputs[position] >= 0 && edit->outputs[position] >= 0 &&
           LIST_PUSH(self->memory, edit->outer->operators, lifted);
}

static bool can_be_dropped(ferry_operator_type type) {
    return type == FERRY_OP_ADD || type == FERRY_OP_GATHER || type == FERRY_OP_FULLY_CONNECTED ||
           type == FERRY_OP_SLICE || type == FERRY_OP_CONCATENATION || type == FERRY_OP_PACK ||
           type == FERRY_OP_RESHAPE || type == FERRY_OP_EXPAND_DIMS;
}

/* Planning would drop them too, but only after ending a stage at each slice. */
static bool drop_loop_s_work(counting *self, opened_graph *body) {
    const ferry_graph *graph = &body->graph;
    bool *is_needed = POOL_NEW(&self->scratch, bool, 2 * (size_t)graph->tensor_count);
    if (!is_needed)
        return false;
    bool *is_given = is_needed + graph->tensor_count;
    for (int32_t i = 0; i < graph->input_count; i++)
        is_given[graph->inputs[i]] = is_needed[graph->outputs[i]] = true;
    int32_t first = body->operators.count;
    for (int32_t index = first; index-- > 0;) {
        const ferry_operator *op = body->operators.items[index];
        if (can_be_dropped(op->type) && !graph->tensors[op->outputs[0]]->is_variable &&
            (!is_needed[op->outputs[0]] || is_given[op->outputs[0]]))
            continue;
        body->operators.items[--first] = op;
        for (int32_t i = 0; i < op->input_count; i++)
            if (op->inputs[i] >= 0)
                is_needed[op->inputs[i]] = true;
    }
    body->operators.count -= first;
    for (int32_t i = 0; i < body->operators.count; i++)
        body->operators.items[i] = body->operators.items[first + i];
    opened_graph_settle(body);
    return true;
}

/* Appends the loop to the outer graph, rewritten if it is counted. False without memory. */
static bool append_loop(counting *self, opened_graph *outer, const tensor_links *outer_links,
                        const ferry_operator *op) {
    program *shared = self->program;
    const ferry_graph *body = shared->graphs[op->params.subgraphs[1]];
    int32_t count = op->input_count;
    const tensor_links *links = link_tensors(body, &self->scratch);
    counted_loop *loop = POOL_NEW(self->memory, counted_loop, 1);
    int32_t *rows = POOL_NEW(&self->scratch, int32_t, count);
    if (!links || !loop || !rows || !(loop->values = POOL_NEW(self->memory, loop_value, count)))
        return false;
    if (!find_loop_roles(shared->graphs[op->params.subgraphs[0]], body, links, loop, rows))
        return LIST_PUSH(self->memory, outer->operators, op);
    loop_edit edit = {outer,
                      program_edit_graph(shared, op->params.subgraphs[1]),
                      pool_copy(self->memory, op, sizeof *op),
                      copy_ids(self, op->inputs, count),
                      copy_ids(self, op->outputs, count),
                      copy_ids(self, body->inputs, count),
                      copy_ids(self, body->outputs, count)};
    if (!edit.body || !edit.op || !edit.inputs || !edit.outputs || !edit.body_inputs ||
        !edit.body_outputs)
        return false;
    for (int32_t i = 0; i < count; i++) {
        loop_role role = loop->values[i].role;
        if (role == LOOP_READ_ROWS)
            edit.body_inputs[i] = rows[i];
        if (role != LOOP_CARRIED)
            edit.body_outputs[i] = role == LOOP_COUNTER ? body->inputs[i] : rows[i];
        const ferry_operator *layer =
            role == LOOP_READ_ROWS && !outer_links[op->outputs[i]].reads
                ? find_liftable(body, links, rows[i], &outer->tensors.items[op->inputs[i]]->shape)
                : NULL;
        if (layer && !lift(self, &edit, i, layer))
            return false;
    }
    edit.op->inputs = edit.inputs;
    edit.op->outputs = edit.outputs;
    edit.body->graph.inputs = edit.body_inputs;
    edit.body->graph.outputs = edit.body_outputs;
    edit.body->loop = loop;
    return drop_loop_s_work(self, edit.body) && LIST_PUSH(self->memory, outer->operators, edit.op);
}

/* A body is rewritten for its loop, so no other may run it. */
static bool may_be_counted(const counting *self, const ferry_operator *op) {
    return op->type == FERRY_OP_WHILE && op->input_count > 0 && op->input_count <= MOST_VALUES &&
           self->callers[op->params.subgraphs[1]] == 1;
}

static bool count_loops(counting *self, int32_t subgraph) {
    const ferry_graph graph = *self->program->graphs[subgraph];
    bool has_loop = false;
    if (self->is_done[subgraph])
        return true;
    self->is_done[subgraph] = true;
    for (int32_t i = 0; i < graph.operator_count; i++) {
        has_loop |= may_be_counted(self, graph.operators[i]);
        for (int32_t k = 0; k < operator_body_count(graph.operators[i]); k++)
            if (!count_loops(self, operator_body(graph.operators[i], k)))
                return false;
    }
    if (!has_loop)
        return true;
    const tensor_links *links = link_tensors(&graph, &self->scratch);
    opened_graph *outer = program_edit_graph(self->program, subgraph);
    if (!links || !outer)
        return false;
    outer->operators = (__typeof__(outer->operators)){0};
    for (int32_t i = 0; i < graph.operator_count; i++) {
        const ferry_operator *op = graph.operators[i];
        if (may_be_counted(self, op) ? !append_loop(self, outer, links, op)
                                     : !LIST_PUSH(self->memory, outer->operators, op))
            return false;
    }
    opened_graph_settle(outer);
    return true;
}

ferry_status program_count_loops(program *self, ferry_error *error) {
    const backend_set *set = &self->backends;
    bool takes_rewrites = false;
    for (int32_t i = 0; i < set->listed.count; i++)
        takes_rewrites |= set->listed.items[i] != set->builtin;
    if (!takes_rewrites || self->model->graph_count == 1)
        return FERRY_OK;
    counting pass = {self, &self->graph_memory, {.allocator = self->graph_memory.allocator}};
    pass.callers = POOL_NEW(&pass.scratch, int32_t, self->model->graph_count);
    pass.is_done = POOL_NEW(&pass.scratch, bool, self->model->graph_count);
    bool is_whole = pass.callers && pass.is_done;
    if (is_whole)
        count_callers(&pass, self->subgraph);
    is_whole = is_whole && count_loops(&pass, self->subgraph);
    pool_release(&pass.scratch);
    return is_whole ? FERRY_OK : FAIL_NO_MEMORY(error);
}

const counted_loop *program_counted_loop(const program *self, const ferry_operator *op) {
    int32_t body = op->params.subgraphs[1];
    if (op->type != FERRY_OP_WHILE || self->graphs[body] == self->model->graphs[body])
        return NULL;
    return ((const opened_graph *)self->graphs[body])->loop;
}
