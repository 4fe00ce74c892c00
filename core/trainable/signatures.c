/* Converters store a weight once for all the signatures that use it. An export gives the others the
 * trained values too, or they would go on answering as before the training. One that has a layer
 * of its own, which may rely on the old values, or that cannot take the new ones, stays wholly as
 * it is: a mixture would be neither model.
 *
 * Converters also merge constants that only happen to be equal, such as biases of zero. Those are
 * told apart by their anchor: the nearest distinctive filter that their operator comes after. */
#include "trainable/signatures.h"

#include "graph/operator_table.h"
#include "trainable/preparation.h"

#include <string.h>

typedef struct lineage {
    const ferry_tensor *source; /* the constant that a tensor is, or only unpacks */
    const void *anchor;
    int32_t depth; /* the most anchors on a way from the inputs */
} lineage;

/* An operator of the original file that reads a constant. */
typedef struct reading {
    const ferry_tensor *constant;
    const void *anchor;
    ferry_operator_type type;
} reading;

/* What such an operator reads now, by its id in the trained subgraph. */
typedef struct successor {
    reading was;
    int32_t now;                  /* FERRY_NO_TENSOR for a frozen filter */
    const ferry_tensor *old_bias; /* a layer's bias goes with its filter */
    int32_t bias;
} successor;

typedef struct sharing {
    ferry_builder *builder;
    const graph_draft *trained;
    LIST(successor) successors;
    bool is_blocked;
} sharing;

static bool is_distinctive(const ferry_tensor *constant) {
    size_t bytes = ferry_tensor_bytes(constant), step = (ferry_type_bits(constant->type) + 7) / 8;
    return bytes > step &&
           memcmp(constant->data, (const char *)constant->data + step, bytes - step) != 0;
}

static lineage lineage_at(const lineage *tensors, const ferry_operator *op, int32_t position) {
    int32_t id = ferry_operator_input(op, position);
    return id == FERRY_NO_TENSOR ? (lineage){0} : tensors[id];
}

static lineage lineage_of_result(const lineage *tensors, const ferry_operator *op) {
    lineage result = {0};
    for (int32_t i = 0; i < op->input_count; i++)
        if (lineage_at(tensors, op, i).depth > result.depth)
            result = lineage_at(tensors, op, i);
    const ferry_tensor *filter = bias_position(op) ? lineage_at(tensors, op, 1).source : NULL;
    if (filter && is_distinctive(filter))
        result = (lineage){NULL, filter->data, result.depth + 1};
    if (op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY)
        result.source = lineage_at(tensors, op, 0).source;
    return result;
}

/* By tensor id; NULL without memory. */
static lineage *trace(ferry_builder *builder, const ferry_graph *graph) {
    lineage *tensors = BUILDER_NEW(builder, lineage, graph->tensor_count);
    for (int32_t id = 0; tensors && id < graph->tensor_count; id++)
        tensors[id].source = graph->tensors[id]->data ? graph->tensors[id] : NULL;
    for (int32_t i = 0; tensors && i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        lineage result = lineage_of_result(tensors, op);
        for (int32_t k = 0; k < op->output_count; k++)
            tensors[op->outputs[k]] = result;
    }
    return tensors;
}

/* No constant for a layer's bias. */
static reading reading_at(const lineage *tensors, const ferry_operator *op, int32_t position) {
    bool is_bias = position > 0 && position == bias_position(op);
    return (reading){is_bias ? NULL : lineage_at(tensors, op, position).source,
                     tensors[op->outputs[0]].anchor, op->type};
}

static const ferry_tensor *bias_of(const lineage *tensors, const ferry_operator *op) {
    return bias_position(op) ? lineage_at(tensors, op, bias_position(op)).source : NULL;
}

static bool is_filter(const ferry_operator *op, int32_t position) {
    return position == 1 && (bias_position(op) || op->type == FERRY_OP_BATCH_MATMUL);
}

static bool is_trained(const sharing *s, int32_t id) {
    return id != FERRY_NO_TENSOR && s->trained->tensors.items[id]->origin.new_values;
}

static void note_operator(sharing *s, const lineage *tensors, const ferry_operator *was,
                          const ferry_operator *op) {
    const int32_t bias =
        bias_position(op) ? ferry_operator_input(op, bias_position(op)) : FERRY_NO_TENSOR;
    for (int32_t i = 0; i < op->input_count; i++) {
        successor next = {reading_at(tensors, was, i), op->inputs[i], bias_of(tensors, was), bias};
        if (!is_trained(s, next.now) && !(is_filter(op, i) && is_trained(s, bias)))
            next.now = FERRY_NO_TENSOR;
        if (next.was.constant && (next.now != FERRY_NO_TENSOR || is_filter(op, i)))
            BUILDER_PUSH(s->builder, s->successors, next);
    }
}

/* Operators come and go in the preparation, but each keeps its outputs. */
static void find_successors(sharing *s, const ferry_graph *graph, int32_t operator_count) {
    const lineage *tensors = trace(s->builder, graph);
    const ferry_operator **makers =
        BUILDER_NEW(s->builder, const ferry_operator *, s->trained->tensors.count);
    if (!tensors || !makers)
        return;
    for (int32_t i = 0; i < operator_count; i++)
        if (graph->operators[i]->output_count > 0)
            makers[graph->operators[i]->outputs[0]] = graph->operators[i];
    for (int32_t i = 0; i < s->trained->operators.count; i++) {
        const ferry_operator *op = &s->trained->operators.items[i]->op;
        if (op->output_count > 0 && makers[op->outputs[0]])
            note_operator(s, tensors, makers[op->outputs[0]], op);
    }
}

static bool share_a_buffer(const ferry_tensor *a, const ferry_tensor *b) {
    if (!a || !b)
        return a == b;
    return a->data == b->data && a->type == b->type && ferry_shape_equal(&a->shape, &b->shape);
}

/* 0 if they are not the same weight. */
static int likeness(const successor *next, reading read, const ferry_tensor *bias) {
    if (!share_a_buffer(next->was.constant, read.constant))
        return 0;
    bool same_place = next->was.anchor == read.anchor && next->was.type == read.type;
    if (!same_place && !is_distinctive(read.constant))
        return 0;
    return 1 + 2 * same_place + share_a_buffer(next->old_bias, bias);
}

/* NULL if there is none, or if it could be any of several. */
static const successor *successor_of(sharing *s, reading read, const ferry_tensor *bias) {
    const successor *found = NULL;
    bool is_unclear = false;
    int best = 0;
    for (int32_t i = 0; read.constant && i < s->successors.count; i++) {
        const successor *next = &s->successors.items[i];
        int score = likeness(next, read, bias);
        if (score > best)
            found = next, best = score, is_unclear = false;
        else if (found && score == best)
            is_unclear |= next->now != found->now;
    }
    s->is_blocked |= is_unclear;
    return is_unclear ? NULL : found;
}

/* `copies` has, by id in the trained subgraph, one more than the id in the current one. */
static void hand_over(sharing *s, int32_t *copies, int32_t id, const ferry_operator *op,
                      int32_t position) {
    if (id == FERRY_NO_TENSOR || !s->trained->tensors.items[id]->tensor.data)
        return;
    if (!copies[id])
        copies[id] = 1 + builder_adopt_tensor(s->builder, &s->trained->tensors.items[id]->tensor);
    builder_set_input(s->builder, s->builder->graph->operators.items[op->index], position,
                      copies[id] - 1);
}

/* Unless it `edits`, it only finds whether the graph can follow. */
static void follow(sharing *s, const ferry_graph *graph, bool edits) {
    const lineage *tensors = trace(s->builder, graph);
    int32_t *copies = BUILDER_NEW(s->builder, int32_t, s->trained->tensors.count);
    for (int32_t i = 0; tensors && copies && i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (op->output_count < 1 || tensors[op->outputs[0]].source)
            continue;
        const ferry_tensor *bias = bias_of(tensors, op);
        for (int32_t k = 0; builder_ok(s->builder) && k < op->input_count; k++) {
            const reading read = reading_at(tensors, op, k);
            const successor *next = successor_of(s, read, bias);
            s->is_blocked |= !next && read.constant && is_filter(op, k);
            if (!next || next->now == FERRY_NO_TENSOR)
                continue;
            s->is_blocked |= graph->tensors[op->outputs[0]]->type != FERRY_FLOAT32;
            bool has_bias = next->bias != FERRY_NO_TENSOR && next->was.type == op->type;
            s->is_blocked |= has_bias && !share_a_buffer(next->old_bias, bias);
            if (edits)
                hand_over(s, copies, next->now, op, k);
            if (edits && has_bias && is_filter(op, k))
                hand_over(s, copies, next->bias, op, bias_position(op));
        }
    }
}

static void mark_with_bodies(const ferry_model *model, int32_t subgraph, bool *marks) {
    if (marks[subgraph])
        return;
    marks[subgraph] = true;
    const ferry_graph *graph = model->graphs[subgraph];
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        for (int k = 0; operator_is(op->type, OPERATOR_CONTROL) && k < operator_body_count(op); k++)
            mark_with_bodies(model, operator_body(op, k), marks);
    }
}

/* A subgraph and the bodies that it runs stay together. Returns whether it marked any more. */
static bool spread_over_calls(const ferry_model *model, const bool *is_own, bool *stays) {
    bool has_spread = false;
    for (int32_t g = 0; g < model->graph_count; g++)
        for (int32_t i = 0; !is_own[g] && i < model->graphs[g]->operator_count; i++) {
            const ferry_operator *op = model->graphs[g]->operators[i];
            bool has_bodies = operator_is(op->type, OPERATOR_CONTROL);
            for (int k = 0; has_bodies && k < operator_body_count(op); k++) {
                int32_t body = operator_body(op, k);
                if (!is_own[body] && stays[body] != stays[g])
                    stays[body] = stays[g] = has_spread = true;
            }
        }
    return has_spread;
}

/* Returns, by subgraph, which cannot follow; NULL without memory. */
static const bool *share(ferry_builder *builder, const trainable_model *trainable, bool edits) {
    const ferry_model *original = trainable->model->parent;
    sharing s = {builder, builder->graphs.items[trainable->subgraph]};
    /* The training ran its own bodies with the values that they still have. */
    bool *is_own = BUILDER_NEW(builder, bool, original->graph_count);
    bool *stays = is_own ? BUILDER_NEW(builder, bool, original->graph_count) : NULL;
    if (!stays || original->graph_count == 1)
        return stays;
    mark_with_bodies(original, trainable->subgraph, is_own);
    find_successors(&s, original->graphs[trainable->subgraph], trainable->old_operators);
    for (int32_t i = 0; i < original->graph_count; i++) {
        s.is_blocked = false;
        if (!is_own[i])
            follow(&s, original->graphs[i], false);
        stays[i] = s.is_blocked;
    }
    while (spread_over_calls(original, is_own, stays)) {
    }
    for (int32_t i = 0; edits && i < original->graph_count; i++) {
        ferry_builder_select_subgraph(builder, i);
        if (!is_own[i] && !stays[i])
            follow(&s, original->graphs[i], true);
    }
    return stays;
}

void share_trained_weights(ferry_builder *builder, const trainable_model *trainable) {
    share(builder, trainable, true);
}

ferry_status describe_untrained_signatures(const trainable_model *trainable, ferry_error *text,
                                           ferry_error *error) {
    enum { LISTED_SIGNATURES = 4 };
    const ferry_model *original = trainable->model->parent;
    *text = (ferry_error){0};
    if (original->signature_count < 2 || fits_base_model(trainable))
        return FERRY_OK;
    ferry_builder *builder = builder_edit(trainable->model);
    ferry_builder_select_subgraph(builder, trainable->subgraph);
    for (int32_t i = 0; builder_ok(builder) && i < trainable->weight_count; i++)
        builder->graph->tensors.items[trainable->weights[i]]->origin.new_values = true;
    const bool *stays = builder_ok(builder) ? share(builder, trainable, false) : NULL;
    int32_t count = 0;
    for (int32_t i = 0; stays && i < original->signature_count; i++)
        if (stays[original->signatures[i]->subgraph] && count++ < LISTED_SIGNATURES)
            error_append(text, "%s\"%.60s\"",
                         count > 1 ? ", " : "an export keeps the old weights in signature ",
                         original->signatures[i]->key);
    if (count > LISTED_SIGNATURES)
        error_append(text, " and %d more", count - LISTED_SIGNATURES);
    if (count > 0)
        error_append(text, ": one that has a layer which the trained signature lacks, or that "
                           "computes in integers, cannot take the new ones");
    bool had_memory = builder_ok(builder);
    ferry_builder_destroy(builder);
    return had_memory ? FERRY_OK : FAIL_NO_MEMORY(error);
}
