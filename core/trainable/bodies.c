/* The weights inside loops, branches and composites. Each body is prepared like the main graph, and
 * each of its weights gets a constant there, which the unrolled operator is given. */
#include "graph/operator_table.h"
#include "trainable/preparation.h"
#include "trainable/values.h"

#include <string.h>

static const ferry_graph *graph_of(const preparation *p, int32_t subgraph) {
    return p->builder->model->parent->graphs[subgraph];
}

int32_t first_trained_body(const ferry_operator *op) {
    return op->type == FERRY_OP_WHILE;
}

preparation *body_of(const preparation *p, const ferry_operator *op, int32_t position) {
    return p->operators[op->index].can_unroll ? p->bodies[operator_body(op, position)].prepared
                                              : NULL;
}

/* A decomposition also multiplies its inputs by each other, as attention does. */
bool holds_weights(const ferry_model *model, const ferry_operator *call) {
    const ferry_graph *body = model->graphs[call->params.subgraphs[0]];
    for (int32_t i = 0; i < body->operator_count; i++) {
        const ferry_operator *op = body->operators[i];
        int32_t filter = ferry_operator_input(op, 1);
        if ((bias_position(op) && filter >= 0 && body->tensors[filter]->data) ||
            is_recurrent(op->type) || operator_is(op->type, OPERATOR_CONTROL))
            return true;
    }
    return false;
}

/* What also runs as the file has it would not see the trained values. */
static void close_body(const preparation *p, int32_t subgraph) {
    const ferry_graph *graph = graph_of(p, subgraph);
    if (p->bodies[subgraph].is_closed)
        return;
    p->bodies[subgraph].is_closed = true;
    for (int32_t i = 0; i < graph->operator_count; i++)
        for (int32_t k = 0; k < operator_body_count(graph->operators[i]); k++)
            close_body(p, operator_body(graph->operators[i], k));
}

static void survey_bodies(const preparation *p) {
    const ferry_model *model = p->builder->model->parent;
    for (int32_t g = 0; g < model->graph_count; g++)
        for (int32_t i = 0; i < model->graphs[g]->operator_count; i++) {
            const ferry_operator *op = model->graphs[g]->operators[i];
            for (int32_t k = 0; k < operator_body_count(op); k++) {
                p->bodies[operator_body(op, k)].callers++;
                if (k < first_trained_body(op) || (g == p->subgraph && !p->operators[i].can_unroll))
                    close_body(p, operator_body(op, k));
            }
        }
}

/* The constant that an input of the body always is; or FERRY_NO_TENSOR. */
static int32_t passed_constant(const preparation *p, const ferry_operator *op, int32_t subgraph,
                               int32_t position) {
    const ferry_graph *body = graph_of(p, subgraph);
    const bool is_loop = op->type == FERRY_OP_WHILE;
    if (operator_is_call(op->type) || p->bodies[subgraph].callers > 1 ||
        (is_loop && body->outputs[position] != body->inputs[position]))
        return FERRY_NO_TENSOR;
    const int32_t id = op->inputs[position + !is_loop];
    return p->graph->tensors[id]->data && p->graph->tensors[id]->type == FERRY_FLOAT32
               ? id
               : FERRY_NO_TENSOR;
}

static void prepare_bodies(preparation *p);

static void prepare_body(preparation *p, const ferry_operator *op, int32_t subgraph) {
    const ferry_graph *body = graph_of(p, subgraph);
    preparation *inner = BUILDER_NEW(p->builder, preparation, 1);
    ferry_graph *view = BUILDER_NEW(p->builder, ferry_graph, 1);
    const ferry_tensor **tensors =
        BUILDER_NEW(p->builder, const ferry_tensor *, body->tensor_count);
    int32_t *passed = BUILDER_NEW(p->builder, int32_t, body->input_count);
    if (!inner || !view || !tensors || !passed)
        return;
    for (int32_t id = 0; id < body->tensor_count; id++)
        tensors[id] = body->tensors[id];
    for (int32_t i = 0; i < body->input_count; i++)
        if ((passed[i] = passed_constant(p, op, subgraph, i)) != FERRY_NO_TENSOR)
            tensors[body->inputs[i]] = p->graph->tensors[passed[i]];
    *view = *body;
    view->tensors = tensors;
    *inner = (preparation){view,
                           p->builder,
                           p->error,
                           .subgraph = subgraph,
                           .bodies = p->bodies,
                           .passed = passed,
                           .adds_no_biases = p->adds_no_biases};
    if (!take_notes(inner))
        return;
    /* The caller reads a passed constant too. */
    for (int32_t i = 0; i < body->input_count; i++)
        inner->tensors[body->inputs[i]].readers++;
    for (int32_t i = 0; i < body->operator_count; i++)
        inner->operators[i].can_unroll =
            operator_body_count(body->operators[i]) > 0 || is_recurrent(body->operators[i]->type);
    p->bodies[subgraph].prepared = inner;
    prepare_bodies(inner);
}

static void prepare_bodies(preparation *p) {
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        for (int32_t k = 0; p->operators[i].can_unroll && k < operator_body_count(op); k++) {
            const body_note *body = &p->bodies[operator_body(op, k)];
            if (!body->is_closed && !body->prepared && builder_ok(p->builder))
                prepare_body(p, op, operator_body(op, k));
        }
    }
}

static bool is_candidate(const preparation *p, const ferry_operator *op) {
    if (moves_blocks(op->type) && op->output_count == 1)
        return p->graph->tensors[op->outputs[0]]->type == FERRY_FLOAT32;
    return is_recurrent(op->type) || operator_is(op->type, OPERATOR_CONTROL) ||
           (operator_is_call(op->type) && holds_weights(p->builder->model->parent, op));
}

/* Gives each open axis but the batch's that length, unless it is 0. Keeps the answer if no earlier
 * one was as good, and sets `missing` to the number that cannot be unrolled. */
static ferry_status try_length(preparation *p, int32_t length, int32_t *missing) {
    const ferry_graph *graph = p->graph;
    bool *wanted = BUILDER_NEW(p->builder, bool, graph->operator_count);
    ferry_shape *shapes = BUILDER_NEW(p->builder, ferry_shape, graph->input_count);
    if (!wanted || !shapes)
        return FERRY_NO_MEMORY;
    bool is_new = length == 0;
    for (int32_t i = 0; i < graph->input_count; i++) {
        const ferry_tensor *input = graph->tensors[graph->inputs[i]];
        shapes[i] = input->shape;
        for (int32_t axis = 1; length && axis < input->shape.rank; axis++)
            if (input->open_axes >> axis & 1U)
                shapes[i].dims[axis] = length, is_new = true;
    }
    int32_t count = 0;
    for (int32_t i = 0; i < graph->operator_count; i++)
        count += wanted[i] = is_candidate(p, graph->operators[i]);
    if (count > 0 && is_new)
        FERRY_TRY(unroll_try(p->builder->model->parent, p->subgraph, shapes, wanted, p->error));
    for (int32_t i = 0; is_new && i < graph->operator_count; i++)
        count -= wanted[i];
    if (count >= *missing)
        return FERRY_OK;
    *missing = count;
    p->unrolled.shapes = shapes;
    for (int32_t i = 0; i < graph->operator_count; i++)
        p->operators[i].can_unroll = wanted[i];
    return FERRY_OK;
}

/* A file gives an open axis the length 1, which may be too short for a convolution. */
ferry_status find_bodies(preparation *p) {
    enum { USUAL_LENGTH = 256 };
    int32_t missing = INT32_MAX;
    p->bodies = BUILDER_NEW(p->builder, body_note, p->builder->model->parent->graph_count);
    if (!p->bodies || p->as_version_1)
        return p->error->status;
    FERRY_TRY(try_length(p, 0, &missing));
    if (missing > 0)
        FERRY_TRY(try_length(p, USUAL_LENGTH, &missing));
    survey_bodies(p);
    prepare_bodies(p);
    return p->error->status;
}

void note_picked_bodies(preparation *p) {
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        for (int32_t k = 0; k < operator_body_count(op); k++) {
            preparation *inner = body_of(p, op, k);
            if (!inner)
                continue;
            note_picked_bodies(inner);
            p->operators[i].trains_inside |= has_picked(inner);
            for (int32_t j = 0; j < inner->graph->input_count; j++)
                if (inner->tensors[inner->graph->inputs[j]].is_picked)
                    p->tensors[inner->passed[j]].is_picked = true;
        }
    }
}

/* A layer that is used in several subgraphs is stored once. Fresh biases are only equal. */
static int32_t find_twin(const preparation *p, const ferry_tensor *constant) {
    for (int32_t i = 0; i < p->weights.count; i++) {
        const ferry_tensor *other = ferry_builder_get(p->builder, p->weights.items[i]);
        if (other->data == constant->data && ferry_shape_equal(&other->shape, &constant->shape) &&
            count_distinct(constant) > 2)
            return p->weights.items[i];
    }
    return FERRY_NO_TENSOR;
}

static const ferry_tensor *weight_of(const preparation *p, int32_t subgraph, int32_t id) {
    return &p->builder->graphs.items[subgraph]->tensors.items[id]->tensor;
}

/* A recurrent layer that is used twice has two bodies, which share even a fresh bias. Returns where
 * the weights of such a body start in the list; or -1. */
static int32_t find_same_layer(const preparation *main, const preparation *inner) {
    const inner_weight *known = main->unrolled.weights.items;
    for (int32_t first = 0; first + inner->weights.count <= main->unrolled.weights.count; first++) {
        bool is_same = true, is_distinctive = false;
        for (int32_t i = 0; is_same && i < inner->weights.count; i++) {
            const ferry_tensor *own = weight_of(main, inner->subgraph, inner->weights.items[i]);
            const ferry_tensor *other =
                weight_of(main, known[first + i].subgraph, known[first + i].id);
            is_same = own->data && known[first + i].subgraph == known[first].subgraph &&
                      ferry_shape_equal(&own->shape, &other->shape) &&
                      memcmp(own->data, other->data, ferry_tensor_bytes(own)) == 0;
            is_distinctive |= is_same && count_distinct(own) > 2;
        }
        if (is_same && is_distinctive)
            return first;
    }
    return -1;
}

static void take_weights(preparation *main, const preparation *inner) {
    const int32_t same = find_same_layer(main, inner);
    for (int32_t i = 0; builder_ok(main->builder) && i < inner->weights.count; i++) {
        const ferry_tensor *constant = weight_of(main, inner->subgraph, inner->weights.items[i]);
        if (!constant->data)
            continue;
        inner_weight taken = {inner->subgraph, inner->weights.items[i],
                              same < 0 ? find_twin(main, constant)
                                       : main->unrolled.weights.items[same + i].weight};
        if (taken.weight == FERRY_NO_TENSOR) {
            taken.weight = builder_adopt_tensor(main->builder, constant);
            taken.is_stand_in = true;
            add_weight(main, taken.weight);
        }
        BUILDER_PUSH(main->builder, main->unrolled.weights, taken);
    }
}

static bool is_unrolled(const preparation *p, const ferry_operator *op) {
    return p->operators[op->index].can_unroll && p->tensors[op->outputs[0]].is_affected;
}

static ferry_status make_bodies_of(preparation *main, const preparation *p) {
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        for (int32_t k = 0; is_unrolled(p, op) && k < operator_body_count(op); k++) {
            preparation *inner = body_of(p, op, k);
            if (!inner || p->bodies[inner->subgraph].is_made)
                continue;
            p->bodies[inner->subgraph].is_made = true;
            for (int32_t j = 0; j < inner->graph->input_count; j++) {
                const int32_t id = inner->graph->inputs[j];
                inner->tensors[id].is_affected = true;
                inner->tensors[id].as_float = id;
            }
            ferry_builder_select_subgraph(p->builder, inner->subgraph);
            FERRY_TRY(make_trainable(inner));
            ferry_builder_select_subgraph(p->builder, main->subgraph);
            take_weights(main, inner);
            FERRY_TRY(make_bodies_of(main, inner));
        }
    }
    return main->error->status;
}

ferry_status make_bodies_trainable(preparation *p, bool has_batches) {
    for (int32_t i = 0; i < p->graph->operator_count; i++)
        if (moves_blocks(p->graph->operators[i]->type) ? has_batches && p->operators[i].can_unroll
                                                       : is_unrolled(p, p->graph->operators[i]))
            BUILDER_PUSH(p->builder, p->unrolled.operators, p->graph->operators[i]->outputs[0]);
    return make_bodies_of(p, p);
}
