#include "compile/rewrite/composite.h"

#include "base/error.h"
#include "compile/rewrite/widen.h"
#include "graph/operator_table.h"
#include "graph/validate.h"

#include <string.h>

typedef struct opening {
    const ferry_model *model;
    const ferry_graph **graphs;
    pool *memory, scratch;
    bool *visited; /* by subgraph */
    /* Nested composites can multiply, so the model's limits hold for what is written out too. */
    int64_t operator_count, tensor_count;
    ferry_error *error;
} opening;

static ferry_status open_composite(opening *self, opened_graph *into, const ferry_operator *call);

/* NULL without memory. */
static const int32_t *translate(opening *self, const int32_t *ids, int32_t count,
                                const int32_t *outer) {
    int32_t *made = POOL_NEW(self->memory, int32_t, count);
    for (int32_t i = 0; made && i < count; i++)
        made[i] = ids[i] < 0 ? ids[i] : outer[ids[i]];
    return made;
}

static ferry_status append(opening *self, opened_graph *into, const ferry_operator *op) {
    if (!op)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(model_check_counts(++self->operator_count, self->tensor_count, self->error));
    if (operator_is_call(op->type))
        return open_composite(self, into, op);
    if (needs_widening(op, into->tensors.items))
        return append_widened(self->memory, into, op) ? FERRY_OK : FAIL_NO_MEMORY(self->error);
    return LIST_PUSH(self->memory, into->operators, op) ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

/* For a result that is also an input, a constant or another result. DENSIFY is the identity. */
static ferry_status append_copy(opening *self, opened_graph *into, const ferry_operator *call,
                                int32_t source, int32_t position) {
    ferry_operator copy = {.size = sizeof copy,
                           .type = FERRY_OP_DENSIFY,
                           .index = call->index,
                           .input_count = 1,
                           .output_count = 1,
                           .inputs = pool_copy(self->memory, &source, sizeof source),
                           .outputs = call->outputs + position,
                           .params.size = sizeof copy.params};
    return append(self, into, copy.inputs ? pool_copy(self->memory, &copy, sizeof copy) : NULL);
}

/* Fills `outer` with the opened graph's id for each of the body's tensors. */
static ferry_status take_tensors(opening *self, opened_graph *into, const ferry_operator *call,
                                 const ferry_graph *body, int32_t *outer) {
    memset(outer, 0xFF, (size_t)body->tensor_count * sizeof *outer);
    for (int32_t i = 0; i < body->input_count; i++)
        outer[body->inputs[i]] = call->inputs[i];
    for (int32_t i = 0; i < body->output_count; i++) {
        const ferry_tensor *result = body->tensors[body->outputs[i]];
        if (outer[body->outputs[i]] < 0 && !result->data && !result->is_variable)
            outer[body->outputs[i]] = call->outputs[i];
    }
    for (int32_t id = 0; id < body->tensor_count; id++) {
        if (outer[id] >= 0)
            continue;
        outer[id] = into->tensors.count;
        if (!LIST_PUSH(self->memory, into->tensors, body->tensors[id]) ||
            !LIST_PUSH(self->memory, into->inner, (file_tensor){call->params.subgraphs[0], id}))
            return FAIL_NO_MEMORY(self->error);
    }
    return FERRY_OK;
}

static ferry_status open_composite(opening *self, opened_graph *into, const ferry_operator *call) {
    const ferry_graph *body = self->model->graphs[call->params.subgraphs[0]];
    self->tensor_count += body->tensor_count;
    FERRY_TRY(model_check_counts(self->operator_count, self->tensor_count, self->error));
    int32_t *outer = POOL_NEW(&self->scratch, int32_t, body->tensor_count);
    if (!outer)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(take_tensors(self, into, call, body, outer));
    for (int32_t i = 0; i < body->operator_count; i++) {
        ferry_operator op = *body->operators[i];
        op.index = call->index;
        op.inputs = translate(self, op.inputs, op.input_count, outer);
        op.outputs = translate(self, op.outputs, op.output_count, outer);
        op.intermediates = translate(self, op.intermediates, op.intermediate_count, outer);
        bool is_whole = op.inputs && op.outputs && op.intermediates;
        FERRY_TRY(append(self, into, is_whole ? pool_copy(self->memory, &op, sizeof op) : NULL));
    }
    for (int32_t i = 0; i < body->output_count; i++)
        if (outer[body->outputs[i]] != call->outputs[i])
            FERRY_TRY(append_copy(self, into, call, outer[body->outputs[i]], i));
    return FERRY_OK;
}

static bool needs_opening(const ferry_graph *graph) {
    for (int32_t i = 0; i < graph->operator_count; i++)
        if (operator_is_call(graph->operators[i]->type) ||
            needs_widening(graph->operators[i], graph->tensors))
            return true;
    return false;
}

/* A copy with the tensors, and no operators yet; NULL without memory. */
static opened_graph *start_copy(pool *memory, const ferry_graph *graph, int32_t subgraph) {
    opened_graph *opened = POOL_NEW(memory, opened_graph, 1);
    if (!opened || !LIST_RESERVE(memory, opened->tensors, graph->tensor_count + 1))
        return NULL;
    opened->graph = *graph;
    opened->subgraph = subgraph;
    for (; opened->tensors.count < graph->tensor_count; opened->tensors.count++)
        opened->tensors.items[opened->tensors.count] = graph->tensors[opened->tensors.count];
    return opened;
}

void opened_graph_settle(opened_graph *self) {
    self->graph.tensors = self->tensors.items;
    self->graph.tensor_count = self->tensors.count;
    self->graph.operators = self->operators.items;
    self->graph.operator_count = self->operators.count;
}

static ferry_status write_out(opening *self, int32_t subgraph) {
    const ferry_graph **graph = &self->graphs[subgraph];
    opened_graph *opened = start_copy(self->memory, *graph, subgraph);
    if (!opened)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < (*graph)->operator_count; i++)
        FERRY_TRY(append(self, opened, (*graph)->operators[i]));
    opened_graph_settle(opened);
    *graph = &opened->graph;
    return FERRY_OK;
}

opened_graph *program_edit_graph(program *self, int32_t subgraph) {
    const ferry_graph *graph = self->graphs[subgraph];
    if (graph != self->model->graphs[subgraph])
        return (opened_graph *)graph;
    opened_graph *opened = start_copy(&self->graph_memory, graph, subgraph);
    for (int32_t i = 0; opened && i < graph->operator_count; i++)
        if (!LIST_PUSH(&self->graph_memory, opened->operators, graph->operators[i]))
            return NULL;
    if (opened)
        self->graphs[subgraph] = &opened->graph;
    return opened;
}

/* Opens a graph and those that it runs. */
static ferry_status open_graph(opening *self, int32_t subgraph) {
    const ferry_graph **graph = &self->graphs[subgraph];
    if (self->visited[subgraph])
        return FERRY_OK;
    self->visited[subgraph] = true;
    if (needs_opening(*graph))
        FERRY_TRY(write_out(self, subgraph));
    for (int32_t i = 0; i < (*graph)->operator_count; i++) {
        const ferry_operator *op = (*graph)->operators[i];
        for (int32_t k = 0; k < operator_body_count(op); k++)
            FERRY_TRY(open_graph(self, operator_body(op, k)));
    }
    return FERRY_OK;
}

ferry_status open_composites(const ferry_model *model, int32_t subgraph, pool *memory,
                             const ferry_graph ***graphs, ferry_error *error) {
    int32_t count = model->graph_count;
    *graphs = pool_copy(memory, model->graphs, (size_t)count * sizeof(ferry_graph *));
    opening pass = {model, *graphs, memory, {.allocator = memory->allocator}, .error = error};
    pass.visited = POOL_NEW(&pass.scratch, bool, count);
    ferry_status status =
        *graphs && pass.visited ? open_graph(&pass, subgraph) : FAIL_NO_MEMORY(error);
    pool_release(&pass.scratch);
    if (status == FERRY_OVER_LIMIT)
        error_prefix(error, "with its composites opened, ");
    return status;
}

void program_locate_tensor(const program *self, int32_t *subgraph, int32_t *tensor) {
    int32_t place = *tensor - self->model->graphs[*subgraph]->tensor_count;
    if (place < 0)
        return;
    file_tensor found = ((const opened_graph *)self->graphs[*subgraph])->inner.items[place];
    *subgraph = found.subgraph;
    *tensor = found.id;
}
