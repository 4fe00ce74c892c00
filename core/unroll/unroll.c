/* Walks the main graph for its shapes, and writes each traced operator out as a subgraph. */
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "unroll/trace.h"

typedef struct walk {
    trace t;
    int32_t subgraph;
    const ferry_graph *graph;
    term **terms;           /* by tensor; NULL where the shape is unknown */
    int32_t *readers;       /* by tensor */
    ferry_builder *builder; /* NULL while it only tries */
    ferry_error misfit;     /* of the first operator that does not take its shapes */
    id_list passed;         /* the inputs of the CALL being written */
} walk;

static int32_t id_of(walk *w, term *x) {
    if (!x || x->id != FERRY_NO_TENSOR)
        return x ? x->id : FERRY_NO_TENSOR;
    ferry_builder *builder = w->builder;
    /* Only a file's constants outlast the trace. */
    bool is_own = x->tensor.data && !x->is_stored;
    x->id = is_own ? ferry_builder_tensor(builder, &x->tensor)
                   : builder_adopt_tensor(builder, &x->tensor);
    if (x->outer != FERRY_NO_TENSOR && !x->tensor.data) {
        BUILDER_PUSH(builder, builder->graph->inputs, x->id);
        BUILDER_PUSH(builder, w->passed, x->outer);
    }
    return x->id;
}

static bool is_live(step at) {
    for (int32_t i = 0; i < at.op->output_count; i++)
        if (at.outputs[i].is_live)
            return true;
    return false;
}

static void write_step(walk *w, step at) {
    ferry_operator op = *at.op;
    int32_t *ids = TRACE_NEW(&w->t, int32_t, op.input_count + op.output_count);
    if (!ids)
        return;
    for (int32_t i = 0; i < op.input_count + op.output_count; i++)
        ids[i] = id_of(w, i < op.input_count ? at.inputs[i] : &at.outputs[i - op.input_count]);
    op.inputs = ids;
    op.outputs = ids + op.input_count;
    op.intermediate_count = 0;
    ferry_builder_operator(w->builder, &op);
}

/* Only what the main graph reads is written. Each result gets a step of its own to come from. */
static void write_call(walk *w, const ferry_operator *op, term **results) {
    trace *t = &w->t;
    ferry_builder *builder = w->builder;
    id_list outputs = {0};
    for (int32_t i = 0; i < op->output_count; i++) {
        if (w->readers[op->outputs[i]] == 0 && (outputs.count > 0 || i + 1 < op->output_count))
            continue;
        const ferry_shape *shape = &results[i]->tensor.shape;
        results[outputs.count] =
            APPLY(t, RESHAPE, results[i], trace_integers(t, shape->dims, shape->rank));
        results[outputs.count]->is_live = true;
        BUILDER_PUSH(builder, outputs, op->outputs[i]);
    }
    for (int32_t index = t->steps.count; index-- > 0;) {
        const step at = t->steps.items[index];
        const bool is_needed = is_live(at);
        for (int32_t i = 0; is_needed && i < at.op->input_count; i++)
            if (at.inputs[i])
                at.inputs[i]->is_live = true;
    }
    const int32_t body = ferry_builder_add_subgraph(builder, "unrolled");
    w->passed = (id_list){0};
    for (int32_t index = 0; trace_ok(t) && index < t->steps.count; index++)
        if (is_live(t->steps.items[index]))
            write_step(w, t->steps.items[index]);
    for (int32_t i = 0; trace_ok(t) && i < outputs.count; i++)
        ferry_builder_output(builder, id_of(w, results[i]));
    if (!trace_ok(t) || !builder_ok(builder))
        return;
    *builder->graphs.items[w->subgraph]->operators.items[op->index] = (model_operator){
        .op = {sizeof *op, FERRY_OP_CALL, op->index, w->passed.count, outputs.count,
               .inputs = w->passed.items, .outputs = outputs.items,
               .custom_name = op->custom_name ? op->custom_name : ferry_operator_name(op->type),
               .params = {sizeof op->params, .subgraphs = {body}}}};
}

/* An operator is traced apart from the rest, and any real constant that it is given may train. */
static term *parameter(walk *w, int32_t id) {
    const term *outer = w->terms[id];
    term *x = new_term(&w->t, &outer->tensor);
    x->outer = id;
    x->varies = outer->varies;
    x->is_stored = outer->is_stored;
    if (x->tensor.type == FERRY_FLOAT32)
        x->tensor.data = NULL;
    if (x->tensor.is_variable && w->readers[id] > 1)
        trace_refuse(&w->t, "it shares its state");
    return x;
}

static void keep_outputs(walk *w, const ferry_operator *op, term *const *results) {
    for (int32_t i = 0; i < op->output_count; i++) {
        const ferry_tensor *declared = w->graph->tensors[op->outputs[i]];
        const bool is_traced = results && trace_ok(&w->t);
        if (!is_traced && (declared->open_axes || ((const model_tensor *)declared)->is_unranked))
            continue;
        term *x = w->terms[op->outputs[i]] =
            new_term(&w->t, is_traced ? &results[i]->tensor : declared);
        x->varies = !is_traced || results[i]->varies;
        if (!(tensor_kind(&x->tensor) & (KIND_INTEGER | KIND_BOOL)))
            x->tensor.data = NULL;
    }
}

/* A failure of an operator that is not wanted only hides its shapes. */
static ferry_status visit(walk *w, const ferry_operator *op, bool *is_wanted) {
    trace *t = &w->t;
    term **inputs = TRACE_NEW(t, term *, op->input_count);
    term **results = TRACE_NEW(t, term *, op->output_count);
    t->steps.count = t->operator_count = 0;
    t->round++;
    for (int32_t i = 0; trace_ok(t) && i < op->input_count; i++) {
        const int32_t id = op->inputs[i];
        if (id != FERRY_NO_TENSOR)
            inputs[i] = !w->terms[id] ? trace_refuse(t, "the shape of an input depends on data")
                        : *is_wanted  ? parameter(w, id)
                                      : w->terms[id];
    }
    if (trace_ok(t))
        trace_operator(t, w->graph, op, inputs, results, NULL);
    keep_outputs(w, op, results);
    if (w->builder && *is_wanted && trace_ok(t))
        write_call(w, op, results);
    if (!trace_ok(t))
        error_name_operator(&t->error, op, w->graph->tensors);
    if (t->error.status == FERRY_BAD_MODEL && w->misfit.status == FERRY_OK)
        w->misfit = t->error;
    if (t->error.status == FERRY_NO_MEMORY)
        return FERRY_NO_MEMORY;
    /* It was tried at other shapes, so these are to blame. */
    if (w->builder && *is_wanted && !trace_ok(t)) {
        t->error = w->misfit.status == FERRY_OK ? t->error : w->misfit;
        return t->error.status = FERRY_BAD_MODEL;
    }
    *is_wanted &= trace_ok(t);
    t->error.status = FERRY_OK;
    return FERRY_OK;
}

static void count_readers(walk *w, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] != FERRY_NO_TENSOR)
            w->readers[ids[i]]++;
}

static ferry_status walk_graph(walk *w, const ferry_shape *shapes, bool *wanted) {
    trace *t = &w->t;
    const ferry_graph *graph = w->graph = t->model->graphs[w->subgraph];
    t->nothing = (term){{sizeof(ferry_tensor), "", .shape = {1, {0}}}};
    t->bodies = TRACE_NEW(t, struct body *, t->model->graph_count);
    w->terms = TRACE_NEW(t, term *, graph->tensor_count);
    w->readers = TRACE_NEW(t, int32_t, graph->tensor_count);
    FERRY_TRY(t->error.status);
    count_readers(w, graph->outputs, graph->output_count);
    int32_t end = 0;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        count_readers(w, graph->operators[i]->inputs, graph->operators[i]->input_count);
        end = wanted[i] ? i + 1 : end;
    }
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->data || graph->tensors[id]->is_variable)
            w->terms[id] = stored_term(t, graph->tensors[id]);
    for (int32_t i = 0; i < graph->input_count; i++) {
        term *input = w->terms[graph->inputs[i]] = new_term(t, graph->tensors[graph->inputs[i]]);
        input->varies = true;
        input->tensor.shape = shapes[i];
    }
    for (int32_t i = 0; i < end; i++)
        FERRY_TRY(visit(w, graph->operators[i], &wanted[i]));
    return t->error.status;
}

ferry_status unroll_try(const ferry_model *model, int32_t subgraph, const ferry_shape *shapes,
                        bool *wanted, ferry_error *error) {
    walk w = {{model, .memory.allocator = model->memory.allocator}, subgraph};
    ferry_status status = walk_graph(&w, shapes, wanted);
    pool_release(&w.t.memory);
    return error_pass(status, &w.t.error, error);
}

ferry_status unroll_model(const ferry_model *model, int32_t subgraph, const unrolling *what,
                          const ferry_shape *shapes, ferry_model **result, ferry_error *error) {
    const ferry_graph *graph = model->graphs[subgraph];
    walk w = {{model, what, what->lifts, .memory.allocator = model->memory.allocator},
              subgraph,
              .builder = builder_edit(model)};
    bool *wanted = TRACE_NEW(&w.t, bool, graph->operator_count);
    bool *is_listed = TRACE_NEW(&w.t, bool, graph->tensor_count);
    ferry_status status = w.t.error.status;
    if (wanted && is_listed && builder_ok(w.builder)) {
        for (int32_t i = 0; i < what->operators.count; i++)
            is_listed[what->operators.items[i]] = true;
        for (int32_t i = 0; i < graph->operator_count; i++)
            wanted[i] =
                graph->operators[i]->output_count && is_listed[graph->operators[i]->outputs[0]];
        status = walk_graph(&w, shapes, wanted);
    }
    pool_release(&w.t.memory);
    if (status == FERRY_OK)
        return ferry_builder_finish(w.builder, result, error);
    ferry_builder_destroy(w.builder);
    return error_pass(status, &w.t.error, error);
}
