/* What a constant is known by, whichever signature, plan or session meets it: the address of its
 * buffer, or the operator and the inputs that it is folded from. */
#include "compile/identity.h"

#include "base/hash.h"
#include "compile/rewrite/composite.h"

/* Up to this size it is known by its contents, since converters repeat such constants. */
enum { LARGEST_HASHED_BYTES = 4 << 10 };

static const identity blank = {{0, 1}, INT32_MAX};

static void mix(identity *into, const void *data, size_t bytes) {
    for (size_t i = 0; i < COUNT_OF(into->words); i++)
        into->words[i] = hash_bytes(into->words[i], data, bytes);
}

static void mix_shape(identity *into, ferry_type type, const ferry_shape *shape) {
    mix(into, (int32_t[]){(int32_t)type, shape->rank}, 2 * sizeof(int32_t));
    mix(into, shape->dims, (size_t)shape->rank * sizeof(int32_t));
}

static void mix_meaning(identity *into, const ferry_tensor *tensor) {
    const ferry_quantization *q = &tensor->quantization;
    mix_shape(into, tensor->type, &tensor->shape);
    if (q->count) {
        mix(into, (int32_t[]){q->count, q->axis}, 2 * sizeof(int32_t));
        mix(into, q->scales, (size_t)q->count * sizeof *q->scales);
        mix(into, q->zero_points, (size_t)q->count * sizeof *q->zero_points);
    }
}

/* Zero if the model is the first to have these values, and -1 if they are not the model's. */
static int32_t count_ancestors(const compilation *self, const plan_tensor *held) {
    int32_t subgraph = self->plan->subgraph, origin = held->origin, count = -1;
    if (origin < 0)
        return count;
    program_locate_tensor(self->program, &subgraph, &origin);
    for (const ferry_model *model = self->program->model; model; model = model->parent, count++) {
        const ferry_graph *graph = ferry_model_graph(model, subgraph);
        if (!graph || origin >= graph->tensor_count ||
            graph->tensors[origin]->data != held->tensor.data)
            break;
    }
    return count;
}

identity identity_of_bytes(const compilation *self, int32_t id) {
    const plan_tensor *held = tensor_at(self, id);
    if (held->identity)
        return *held->identity;
    identity made = blank;
    size_t bytes = ferry_tensor_bytes(&held->tensor);
    int32_t ancestors = bytes > LARGEST_HASHED_BYTES ? count_ancestors(self, held) : -1;
    if (ancestors < 0) {
        mix(&made, held->tensor.data, bytes);
        return made;
    }
    made.words[0] = 2; /* so that an address never passes for contents */
    made.ancestors = ancestors;
    mix(&made, (const void *)&held->tensor.data, sizeof held->tensor.data);
    return made;
}

static void mix_blocks(const compilation *self, identity *into, const plan_tensor *held) {
    const ferry_blocks *blocks = held->tensor.blocks;
    int32_t ancestors = count_ancestors(self, held);
    into->ancestors = ancestors < into->ancestors ? ancestors : into->ancestors;
    mix_shape(into, blocks->scale_type, &blocks->shape);
    mix(into, &blocks->zero_point_type, sizeof blocks->zero_point_type);
    mix(into, (const void *[]){blocks->scales, blocks->zero_points}, 2 * sizeof(void *));
}

identity identity_of_tensors(const compilation *self, const int32_t *ids, int32_t count) {
    identity made = blank;
    for (int32_t i = 0; i < count; i++) {
        mix(&made, &(bool){ids[i] >= 0}, sizeof(bool));
        if (ids[i] < 0)
            continue;
        const plan_tensor *held = tensor_at(self, ids[i]);
        identity bytes = identity_of_bytes(self, ids[i]);
        made.ancestors = bytes.ancestors < made.ancestors ? bytes.ancestors : made.ancestors;
        mix(&made, bytes.words, sizeof bytes.words);
        mix_meaning(&made, &held->tensor);
        if (held->tensor.blocks)
            mix_blocks(self, &made, held);
    }
    return made;
}

identity identity_of_operator(const compilation *self, const ferry_operator *op) {
    identity made = identity_of_tensors(self, op->inputs, op->input_count);
    mix(&made, &op->type, sizeof op->type);
    mix(&made, &op->params, sizeof op->params);
    if (op->custom_option_bytes)
        mix(&made, op->custom_options, op->custom_option_bytes);
    for (int32_t i = 0; i < op->output_count; i++)
        mix_meaning(&made, &tensor_at(self, op->outputs[i])->tensor);
    return made;
}

identity identity_of_output(identity op, int32_t position) {
    mix(&op, &position, sizeof position);
    return op;
}

const ferry_model *identity_keeper(const identity *self, const ferry_model *model) {
    for (int32_t i = 0; i < self->ancestors && model->parent; i++)
        model = model->parent;
    return model;
}
