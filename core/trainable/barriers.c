/* Which operators no derivative can reach, so that "all" leaves their weights frozen. Backends have
 * the last word, but they can be asked only once the weights are chosen. */
#include "graph/elements.h"
#include "graph/movement.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"
#include "trainable/values.h"

/* By bit: the outputs that a tensor leads to, and those with a barrier on some way there. */
typedef struct reach {
    uint64_t outputs, barred;
    int32_t barrier;
} reach;

static bool lacks_derivative(ferry_operator_type type) {
    const operator_info *info = operator_find(type);
    return info && info->lacks_derivative;
}

/* A composite within the composite is not looked into. */
static bool decomposition_stops(const preparation *p, const ferry_operator *composite,
                                uint32_t kinds) {
    const ferry_graph *body = p->builder->model->parent->graphs[composite->params.subgraphs[0]];
    for (int32_t i = 0; i < body->operator_count; i++) {
        ferry_operator_type type = body->operators[i]->type;
        bool is_opaque = type == FERRY_OP_CUSTOM || operator_body_count(body->operators[i]) > 0;
        if (is_recurrent(type) || (is_opaque && (kinds & BARRIER_POSSIBLE)) ||
            (lacks_derivative(type) && (kinds & BARRIER_NO_DERIVATIVE)))
            return true;
    }
    return false;
}

static bool body_lacks_derivative(const preparation *p, const ferry_operator *op) {
    for (int32_t k = first_trained_body(op); k < operator_body_count(op); k++) {
        const ferry_graph *body = p->builder->model->parent->graphs[operator_body(op, k)];
        for (int32_t i = 0; i < body->operator_count; i++)
            if (lacks_derivative(body->operators[i]->type))
                return true;
    }
    return false;
}

static bool stops(const preparation *p, const ferry_operator *op, uint32_t kinds) {
    if (p->operators[op->index].can_unroll)
        return (kinds & BARRIER_NO_DERIVATIVE) && body_lacks_derivative(p, op);
    if (is_recurrent(op->type))
        return true;
    if (operator_is_call(op->type) && decomposition_stops(p, op, kinds))
        return true;
    if (op->type == FERRY_OP_CUSTOM)
        return kinds & BARRIER_POSSIBLE;
    const ferry_tensor *output = op->output_count ? p->graph->tensors[op->outputs[0]] : NULL;
    if (output && op->type == FERRY_OP_CAST && output->type != FERRY_FLOAT32 &&
        !type_is_half(output->type))
        return kinds & BARRIER_NO_DERIVATIVE;
    if (output && tensor_has_scales(output) && (kinds & BARRIER_QUANTIZED) &&
        !operator_moves_input(op->type, 0) && !operator_moves_input(op->type, 1))
        return true;
    return (kinds & BARRIER_NO_DERIVATIVE) && lacks_derivative(op->type);
}

/* No derivative goes from a stage into an earlier one, not even past its tail. */
static bool ends_stage(const preparation *p, const ferry_operator *op, uint32_t kinds) {
    const operator_info *info = operator_find(op->type);
    if (p->passed || p->operators[op->index].can_unroll)
        return false;
    for (int32_t i = 0; info && (kinds & BARRIER_POSSIBLE) && i < op->input_count && i < 32; i++)
        if (info->value_inputs >> (uint32_t)i & 1U && op->inputs[i] != FERRY_NO_TENSOR &&
            !p->tensors[op->inputs[i]].is_fixed)
            return true;
    return info && (info->traits & (OPERATOR_CONTROL | OPERATOR_ENDS_STAGE));
}

static void merge(reach *into, reach more) {
    into->barrier = into->barred ? into->barrier : more.barrier;
    into->outputs |= more.outputs;
    into->barred |= more.barred;
}

int32_t *find_barriers(preparation *p, uint32_t kinds) {
    const ferry_graph *graph = p->graph;
    reach *reaches = BUILDER_NEW(p->builder, reach, graph->tensor_count);
    int32_t *barriers = BUILDER_NEW(p->builder, int32_t, graph->operator_count);
    if (!reaches || !barriers)
        return NULL;
    for (int32_t i = 0; i < graph->output_count; i++)
        reaches[graph->outputs[i]].outputs |= 1ULL << (uint32_t)(i < 63 ? i : 63);
    int32_t tail = NO_BARRIER;
    for (int32_t index = graph->operator_count; index-- > 0;) {
        const ferry_operator *op = graph->operators[index];
        reach found = {0};
        for (int32_t i = 0; i < op->output_count; i++)
            if (holds_reals(graph->tensors[op->outputs[i]]) ||
                tensor_kind(graph->tensors[op->outputs[i]]) == KIND_COMPLEX)
                merge(&found, reaches[op->outputs[i]]);
        tail = tail == NO_BARRIER && ends_stage(p, op, kinds) ? index : tail;
        if (tail != NO_BARRIER || stops(p, op, kinds))
            found = (reach){found.outputs, found.outputs, tail != NO_BARRIER ? tail : index};
        /* One clear way is enough, since the other outputs need have no target. */
        barriers[index] = found.outputs & ~found.barred ? NO_BARRIER
                          : found.outputs               ? found.barrier
                                                        : LEADS_NOWHERE;
        for (int32_t i = 0; i < op->input_count && op->type != FERRY_OP_ZEROS_LIKE; i++)
            if (op->inputs[i] != FERRY_NO_TENSOR)
                merge(&reaches[op->inputs[i]], found);
    }
    return barriers;
}
