/* A new head must not inherit the old layer's activation, which may be fused into it or spelt out
 * in any number of operators behind it. Each of those becomes a multiplication by one, so that all
 * operators and outputs keep their indices and names. */
#include "graph/losses.h"
#include "graph/movement.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"

typedef struct head_walk {
    preparation *p;
    ferry_loss loss;
    int32_t known; /* the tensors that the tables cover */
    /* By tensor: 0 if the head's logits do not lead to it, or else one more than the number of
     * operators that change them on the way. */
    int32_t *distances;
    bool *is_delivered; /* its values reach an output unchanged */
} head_walk;

static int32_t distance_of(const head_walk *w, int32_t id) {
    return id >= 0 && id < w->known ? w->distances[id] : 0;
}

static void find_delivered(head_walk *w) {
    const graph_draft *graph = w->p->builder->graph;
    for (int32_t i = 0; i < graph->outputs.count; i++)
        w->is_delivered[graph->outputs.items[i]] = true;
    for (int32_t index = graph->operators.count; index-- > 0;) {
        const ferry_operator *op = &graph->operators.items[index]->op;
        for (int32_t i = 0; op->output_count > 0 && i < op->input_count; i++)
            if (op->inputs[i] != FERRY_NO_TENSOR && operator_moves_input(op->type, i))
                w->is_delivered[op->inputs[i]] |= w->is_delivered[op->outputs[0]];
    }
}

static bool is_softmax(const ferry_operator *op) {
    return op->type == FERRY_OP_SOFTMAX || op->type == FERRY_OP_LOG_SOFTMAX;
}

/* A sigmoid that is not delivered is a part of an activation, such as swish. */
static bool is_scored(const head_walk *w, const ferry_operator *op) {
    if (loss_kind(w->loss) == FERRY_FOR_YES_OR_NO)
        return op->type == FERRY_OP_LOGISTIC && w->is_delivered[op->outputs[0]];
    return loss_kind(w->loss) == FERRY_FOR_CLASSES && is_softmax(op);
}

static bool is_nonlinear(const head_walk *w, const ferry_operator *op) {
    int32_t from_head = 0;
    for (int32_t i = 0; i < op->input_count; i++)
        from_head += distance_of(w, op->inputs[i]) > 0;
    if (op->type == FERRY_OP_ADD || op->type == FERRY_OP_SUB || op->type == FERRY_OP_MUL ||
        op->type == FERRY_OP_ADD_N)
        return from_head > 1;
    if (op->type == FERRY_OP_DIV)
        return distance_of(w, ferry_operator_input(op, 1)) > 0;
    const operator_info *info = operator_find(op->type);
    return is_softmax(op) || op->type == FERRY_OP_L2_NORMALIZATION || op->type == FERRY_OP_SELECT ||
           op->type == FERRY_OP_SELECT_V2 ||
           (info && (info->traits & OPERATOR_ELEMENTWISE) && !operator_keeps_order(op->type));
}

/* The input that is nearest to the head and can stand for the output; or FERRY_NO_TENSOR. */
static int32_t stand_in(const head_walk *w, const ferry_operator *op) {
    const ferry_tensor *output = ferry_builder_get(w->p->builder, op->outputs[0]);
    int32_t best = FERRY_NO_TENSOR;
    for (int32_t i = 0; i < op->input_count && output->type == FERRY_FLOAT32; i++) {
        int32_t id = op->inputs[i];
        const ferry_tensor *input =
            distance_of(w, id) ? ferry_builder_get(w->p->builder, id) : NULL;
        if (input && input->type == FERRY_FLOAT32 &&
            ferry_shape_equal(&input->shape, &output->shape) &&
            (best == FERRY_NO_TENSOR || distance_of(w, id) < distance_of(w, best)))
            best = id;
    }
    return best;
}

static void pass_on(preparation *p, model_operator *edited, int32_t input) {
    static const float one = 1;
    int32_t *inputs = BUILDER_NEW(p->builder, int32_t, 2);
    if (!inputs)
        return;
    inputs[0] = input;
    inputs[1] = add_float_constant(p, "linear", FERRY_SCALAR, &one);
    edited->op.type = FERRY_OP_MUL;
    edited->op.inputs = inputs;
    edited->op.input_count = 2;
    edited->op.params = (ferry_params){.size = sizeof(ferry_params)};
    edited->origin.table = 0;
    p->dropped_activation = true;
}

/* Returns the distance of its outputs. */
static int32_t straighten(head_walk *w, model_operator *edited, int32_t distance) {
    ferry_operator *op = &edited->op;
    const operator_info *info = operator_find(op->type);
    if (op->output_count == 0 || is_scored(w, op) || (info && (info->traits & OPERATOR_SHAPE_ONLY)))
        return 0;
    if (op->params.activation != FERRY_ACTIVATION_NONE && !is_recurrent(op->type)) {
        op->params.activation = FERRY_ACTIVATION_NONE;
        edited->origin.table = 0;
        w->p->dropped_activation = true;
    }
    int32_t input =
        op->output_count == 1 && is_nonlinear(w, op) ? stand_in(w, op) : FERRY_NO_TENSOR;
    if (input == FERRY_NO_TENSOR)
        return distance + 1;
    pass_on(w->p, edited, input);
    return distance_of(w, input);
}

/* Such as the slopes of a PRELU that is gone. */
static void drop_unread_weights(preparation *p) {
    const graph_draft *graph = p->builder->graph;
    bool *is_read = BUILDER_NEW(p->builder, bool, graph->tensors.count);
    if (!is_read)
        return;
    for (int32_t index = 0; index < graph->operators.count; index++) {
        const ferry_operator *op = &graph->operators.items[index]->op;
        for (int32_t i = 0; i < op->input_count; i++)
            if (op->inputs[i] != FERRY_NO_TENSOR)
                is_read[op->inputs[i]] = true;
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < p->weights.count; i++)
        if (is_read[p->weights.items[i]])
            p->weights.items[kept++] = p->weights.items[i];
    p->weights.count = kept;
}

ferry_status make_head_linear(preparation *p, model_operator *head, ferry_loss loss) {
    const graph_draft *graph = p->builder->graph;
    int32_t known = graph->tensors.count;
    head_walk w = {p, loss, known, BUILDER_NEW(p->builder, int32_t, known),
                   BUILDER_NEW(p->builder, bool, known)};
    if (!w.distances || !w.is_delivered)
        return p->error->status;
    find_delivered(&w);
    for (int32_t index = 0; builder_ok(p->builder) && index < graph->operators.count; index++) {
        model_operator *edited = graph->operators.items[index];
        int32_t distance = 0;
        for (int32_t i = 0; i < edited->op.input_count; i++)
            if (distance_of(&w, edited->op.inputs[i]) > distance)
                distance = distance_of(&w, edited->op.inputs[i]);
        if (distance > 0 || edited == head)
            distance = straighten(&w, edited, distance);
        for (int32_t i = 0; i < edited->op.output_count; i++)
            w.distances[edited->op.outputs[i]] = distance;
    }
    if (builder_ok(p->builder))
        drop_unread_weights(p);
    return p->error->status;
}
