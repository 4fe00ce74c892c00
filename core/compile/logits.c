#include "compile/logits.h"

#include "graph/losses.h"
#include "graph/movement.h"

static const node *producer_of(const compilation *self, const int32_t *producers, int32_t id) {
    return producers[id] < 0 ? NULL : &self->plan->operators[producers[id]];
}

/* The operator that computed the values, in the order in which they lie; or NULL. */
static const node *origin_of(const compilation *self, const int32_t *producers, int32_t id) {
    const node *origin = producer_of(self, producers, id);
    while (origin && operator_keeps_order(origin->op->type))
        origin = producer_of(self, producers, origin->inputs[0]);
    return origin;
}

static bool keeps_rows(const compilation *self, const node *origin, int32_t output) {
    return last_dimension(self, origin->outputs[0]) == last_dimension(self, output);
}

const node *find_scored_operator(const compilation *self, const int32_t *producers, int32_t index) {
    int32_t output = self->plan->outputs[index];
    const node *origin = origin_of(self, producers, output);
    ferry_loss_kind kind = loss_kind(self->program->losses[index].loss);
    if (origin && kind == FERRY_FOR_CLASSES && origin->op->type == FERRY_OP_SOFTMAX)
        return keeps_rows(self, origin, output) ? origin : NULL;
    return origin && kind == FERRY_FOR_YES_OR_NO && origin->op->type == FERRY_OP_LOGISTIC ? origin
                                                                                          : NULL;
}

/* By tensor: the place of a softmax or a sigmoid whose results it holds, however moved; or -1. */
static int32_t *find_probabilities(compilation *self) {
    const plan *made = self->plan;
    int32_t *sources = tensor_table(self);
    for (int32_t index = 0; sources && index < made->end - made->first; index++) {
        const node *at = &made->operators[index];
        if (!at->runs)
            continue;
        ferry_operator_type type = at->op->type;
        bool is_source =
            type == FERRY_OP_SOFTMAX || type == FERRY_OP_LOG_SOFTMAX || type == FERRY_OP_LOGISTIC;
        int32_t source = is_source ? index : -1;
        for (int32_t i = 0; source < 0 && i < at->input_count; i++)
            if (at->inputs[i] >= 0 && operator_moves_input(type, i))
                source = sources[at->inputs[i]];
        for (int32_t i = 0; i < at->output_count; i++)
            sources[at->outputs[i]] = source;
    }
    return sources;
}

/* A file gives its open axes a length of 1, until the app resizes them. */
static bool may_be_placeholder(const compilation *self, int32_t index) {
    const ferry_graph *graph = self->plan->graph;
    const ferry_tensor *output = graph->tensors[graph->outputs[index]];
    if (self->previous || output->shape.rank < 2 ||
        !(output->open_axes >> (uint32_t)(output->shape.rank - 1) & 1U))
        return false;
    for (int32_t i = 0; i < graph->input_count; i++) {
        uint32_t open_axes = graph->tensors[graph->inputs[i]]->open_axes;
        const ferry_shape *shape = &tensor_at(self, graph->inputs[i])->tensor.shape;
        for (int32_t axis = 1; axis < shape->rank; axis++)
            if (open_axes >> (uint32_t)axis & 1U && shape->dims[axis] == 1)
                return true;
    }
    return false;
}

/* Why the loss does not fit an output; or NULL. */
static const char *misfit(const compilation *self, const int32_t *producers, int32_t index,
                          const node *source) {
    int32_t output = self->plan->outputs[index];
    bool is_sigmoid = source && source->op->type == FERRY_OP_LOGISTIC;
    bool is_in_order = source && source == origin_of(self, producers, output);
    if (loss_kind(self->program->losses[index].loss) == FERRY_FOR_YES_OR_NO) {
        if (source && !is_sigmoid)
            return "comes from a softmax, whose classes exclude each other: use the loss cce, not "
                   "bce";
        return source && !is_in_order
                   ? "holds a sigmoid's results, but bce cannot reach their logits: end the model "
                     "in the sigmoid, or leave that out"
                   : NULL;
    }
    if (is_sigmoid)
        return "comes from a sigmoid, which answers yes or no for each unit: use the loss bce, not "
               "cce";
    if (last_dimension(self, output) == 1 && !may_be_placeholder(self, index))
        return "has one unit along its last axis, for which cce is always 0: use the loss bce";
    return source && !(is_in_order && keeps_rows(self, source, output))
               ? "holds a softmax's results, but not as rows along its last axis, which cce needs: "
                 "end the model in the softmax"
               : NULL;
}

ferry_status check_losses_fit(compilation *self, const int32_t *producers) {
    const plan *made = self->plan;
    const int32_t *sources = find_probabilities(self);
    if (!sources)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < made->graph->output_count; i++) {
        if (made->request.targets[i] == TARGET_NONE ||
            !is_cross_entropy(self->program->losses[i].loss))
            continue;
        const ferry_tensor *output = &tensor_at(self, made->outputs[i])->tensor;
        const char *why = misfit(self, producers, i, producer_of(self, sources, made->outputs[i]));
        if (why)
            return FAIL(self->error, FERRY_BAD_ARGUMENT, "output %d (\"%.200s\"), of shape %s, %s",
                        i, output->name, shape_text(&output->shape).text, why);
    }
    return FERRY_OK;
}
