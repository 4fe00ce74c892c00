/* Tracing subgraphs, and the operators that run them. */
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "unroll/trace.h"

/* A subgraph's terms stay from one run to the next, so that what does not change is done once. */
typedef struct body {
    int32_t round;
    term **terms;     /* by tensor */
    bool *is_changed; /* in the latest run */
    lifted *lifts;    /* by operator */
} body;

static void start_body(trace *t, int32_t subgraph, body *self) {
    const ferry_graph *graph = t->model->graphs[subgraph];
    *self = (body){t->round, TRACE_NEW(t, term *, graph->tensor_count),
                   TRACE_NEW(t, bool, graph->tensor_count),
                   TRACE_NEW(t, lifted, graph->operator_count)};
    for (int32_t id = 0; trace_ok(t) && id < graph->tensor_count; id++) {
        const ferry_tensor *tensor = graph->tensors[id];
        if (tensor_refusal(tensor) || tensor->is_variable)
            trace_refuse(t, "a body has state");
        else if (tensor->data)
            self->terms[id] = stored_term(t, tensor);
        else if (tensor_has_scales(tensor) || type_is_half(tensor->type))
            trace_refuse(t, "a body is quantised or 16-bit");
    }
    for (int32_t i = 0; trace_ok(t) && t->what && i < t->what->weights.count; i++) {
        const inner_weight *inner = &t->what->weights.items[i];
        if (inner->subgraph != subgraph)
            continue;
        self->terms[inner->id]->outer = inner->weight;
        self->terms[inner->id]->tensor.data = NULL;
    }
}

static void assign(body *self, const int32_t *ids, term *const *terms, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        self->is_changed[ids[i]] = self->terms[ids[i]] != terms[i];
        self->terms[ids[i]] = terms[i];
    }
}

static void run_operator(trace *t, body *self, const ferry_graph *graph, const ferry_operator *op) {
    term **inputs = TRACE_NEW(t, term *, op->input_count);
    term **outputs = TRACE_NEW(t, term *, op->output_count);
    if (!inputs || !outputs)
        return;
    bool is_done = op->output_count > 0 && self->terms[op->outputs[0]];
    for (int32_t i = 0; i < op->input_count; i++) {
        inputs[i] = op->inputs[i] < 0 ? NULL : self->terms[op->inputs[i]];
        is_done &= !inputs[i] || !(inputs[i]->varies || self->is_changed[op->inputs[i]]);
    }
    for (int32_t i = 0; i < op->output_count; i++)
        outputs[i] = self->terms[op->outputs[i]];
    if (!is_done)
        trace_operator(t, graph, op, inputs, outputs, &self->lifts[op->index]);
    assign(self, op->outputs, outputs, op->output_count);
}

/* Returns its results; NULL after a failure. */
static term **run_body(trace *t, int32_t subgraph, term *const *inputs) {
    const ferry_graph *graph = t->model->graphs[subgraph];
    body *self = t->bodies[subgraph] =
        t->bodies[subgraph] ? t->bodies[subgraph] : TRACE_NEW(t, body, 1);
    if (self && self->round != t->round)
        start_body(t, subgraph, self);
    term **results = TRACE_NEW(t, term *, graph->output_count);
    t->operator_count += 1 + graph->operator_count / 8;
    if (t->operator_count > MOST_TRACED_OPERATORS)
        trace_refuse(t, "it has too many steps");
    if (!trace_ok(t) || !self)
        return NULL;
    assign(self, graph->inputs, inputs, graph->input_count);
    for (int32_t i = 0; trace_ok(t) && i < graph->operator_count; i++)
        run_operator(t, self, graph, graph->operators[i]);
    for (int32_t i = 0; trace_ok(t) && i < graph->output_count; i++)
        results[i] = self->terms[graph->outputs[i]];
    return trace_ok(t) ? results : NULL;
}

static term *as_scalar(trace *t, term *condition) {
    return ferry_tensor_elements(&condition->tensor) == 1
               ? trace_reshape(t, condition, FERRY_SCALAR)
               : trace_refuse(t, "its condition is not one value");
}

static term *both(trace *t, term *guard, term *condition) {
    return guard ? APPLY(t, LOGICAL_AND, guard, condition) : condition;
}

static int64_t known_value(const term *x) {
    return element_integer(x->tensor.type, x->tensor.data, 0);
}

static term *is_chosen(trace *t, const ferry_operator *op, term *choice, int32_t branch) {
    if (op->type == FERRY_OP_IF)
        return branch == 0 ? choice : APPLY(t, LOGICAL_NOT, choice);
    term *number = trace_scalar(t, FERRY_INT32, branch);
    if (branch + 1 < operator_body_count(op))
        return APPLY(t, EQUAL, choice, number);
    return APPLY(t, LOGICAL_OR, APPLY(t, GREATER_EQUAL, choice, number),
                 APPLY(t, LESS, choice, trace_scalar(t, FERRY_INT32, 0)));
}

static void trace_branches(trace *t, const ferry_operator *op, term **inputs, term **outputs) {
    term *choice = as_scalar(t, inputs[0]), *outer_guard = t->guard;
    bool is_first = true;
    for (int32_t branch = 0; trace_ok(t) && branch < operator_body_count(op); branch++) {
        term *condition = is_chosen(t, op, choice, branch);
        if (condition->tensor.data && !known_value(condition))
            continue;
        t->guard = condition->tensor.data ? outer_guard : both(t, outer_guard, condition);
        term **results = run_body(t, operator_body(op, branch), inputs + 1);
        for (int32_t i = 0; results && i < op->output_count; i++)
            outputs[i] =
                is_first ? results[i] : select_state(t, condition, results[i], NULL, outputs[i]);
        is_first = false;
    }
    t->guard = outer_guard;
}

/* The state goes on as if no sample stopped early, so the counters stay known and end the loop. The
 * outputs keep each sample's state from when it did stop. */
static void trace_loop(trace *t, const ferry_operator *op, term **state, term **outputs) {
    term *outer_guard = t->guard, *goes_on = NULL;
    const int32_t outer_loop = t->loop;
    t->loop = ++t->serial;
    for (int32_t i = 0; i < op->output_count; i++)
        outputs[i] = state[i];
    for (;;) {
        t->met_bound = false;
        term **answer = run_body(t, op->params.subgraphs[0], state);
        if (!answer)
            break;
        term *condition = as_scalar(t, answer[0]);
        if (condition->tensor.data && !known_value(condition))
            break;
        if (!condition->tensor.data) {
            if (!t->met_bound)
                trace_refuse(t, "it has no bound");
            goes_on = both(t, goes_on, condition);
            t->guard = both(t, outer_guard, goes_on);
        }
        term **next = run_body(t, op->params.subgraphs[1], state);
        if (!next)
            break;
        for (int32_t i = 0; i < op->output_count; i++)
            outputs[i] =
                goes_on ? select_state(t, goes_on, next[i], state[i], outputs[i]) : next[i];
        state = next;
    }
    t->guard = outer_guard;
    t->loop = outer_loop;
}

/* A counter past its bound ends a loop, whatever else the condition asks. */
static term *settling_input(trace *t, step at) {
    bool is_and = at.op->type == FERRY_OP_LOGICAL_AND;
    for (int32_t i = 0; i < 2 && (is_and || at.op->type == FERRY_OP_LOGICAL_OR); i++) {
        term *x = at.inputs[i];
        if (!x->tensor.data || ferry_tensor_elements(&at.outputs->tensor) != 1)
            continue;
        t->met_bound = true;
        return (known_value(x) != 0) == is_and ? NULL
                                               : trace_reshape(t, x, at.outputs->tensor.shape);
    }
    return NULL;
}

static void trace_plain(trace *t, const ferry_graph *graph, step at, term **outputs,
                        lifted *cache) {
    ferry_geometry geometry;
    at.outputs = TRACE_NEW(t, term, at.op->output_count);
    for (int32_t i = 0; at.outputs && i < at.op->output_count; i++) {
        at.outputs[i].tensor = *graph->tensors[at.op->outputs[i]];
        outputs[i] = &at.outputs[i];
    }
    if (!at.outputs || !infer_step(t, at, &geometry) || at.outputs->tensor.data)
        return;
    at.outputs->maker = at.op;
    for (int32_t i = 0; i < at.op->input_count && i < (int32_t)COUNT_OF(at.outputs->operands); i++)
        at.outputs->operands[i] = at.inputs[i];
    term *simpler = settling_input(t, at);
    simpler = simpler ? simpler : as_rows(t, at, &geometry, cache);
    if (moves_blocks(at.op->type) && !t->guard)
        simpler = trace_blocks(t, at, &geometry);
    if (simpler)
        outputs[0] = simpler;
    else if (is_recurrent(at.op->type) && t->guard)
        trace_refuse(t, "data decides whether a recurrent operator runs");
    else if (is_recurrent(at.op->type))
        trace_cell(t, at, &geometry, outputs);
    else
        record_guarded(t, at, outputs);
}

void trace_operator(trace *t, const ferry_graph *graph, const ferry_operator *op, term **inputs,
                    term **outputs, lifted *cache) {
    if (operator_refusal(op) || op->output_count == 0) {
        trace_refuse(t, "it holds an operator that Ferry cannot train");
    } else if (op->type == FERRY_OP_WHILE) {
        trace_loop(t, op, inputs, outputs);
    } else if (operator_is(op->type, OPERATOR_CONTROL)) {
        trace_branches(t, op, inputs, outputs);
    } else if (operator_is_call(op->type)) {
        term **results = run_body(t, op->params.subgraphs[0], inputs);
        for (int32_t i = 0; results && i < op->output_count; i++)
            outputs[i] = results[i];
    } else {
        trace_plain(t, graph, (step){op, inputs}, outputs, cache);
    }
}
