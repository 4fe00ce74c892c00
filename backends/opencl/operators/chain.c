/* The elementwise operators that a kernel computes on its results before it stores them. They are
 * data, so that all chains share two programs. */
#include "opencl/operators/rules.h"

#include <stdio.h>

/* Functions with a pole or a jump are left out. They would magnify the last bits of a sum, in which
 * kernels may differ, until no check could tell right from wrong. */
static bool is_smooth(map_function function, bool is_second) {
    switch (function) {
    case MAP_DIV:
        return !is_second;
    case MAP_SELECT:
    case MAP_SQRT:
    case MAP_RSQRT:
    case MAP_LOG:
    case MAP_FLOOR:
    case MAP_CEIL:
    case MAP_ROUND:
        return false;
    default:
        return true;
    }
}

static bool is_float(const ferry_tensor *tensor) {
    return tensor->type == FERRY_FLOAT32 || tensor->type == FERRY_FLOAT16;
}

static bool lie_alike(const ferry_tensor *a, const ferry_tensor *b) {
    return ferry_shape_equal(&a->shape, &b->shape) &&
           (a->layout == b->layout ||
            (ferry_tensor_is_row_major(a) && ferry_tensor_is_row_major(b)));
}

static int32_t last_length(const ferry_tensor *tensor) {
    return tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

/* How a link gets the operand that is not the chain's value; -1 if it cannot. */
static int operand_kind(const ferry_tensor *other, const ferry_tensor *value) {
    size_t count = ferry_tensor_elements(other);
    if (other == value)
        return OPERAND_SAME;
    if (!is_float(other) || other->is_variable)
        return -1;
    if (other->data && other->type == FERRY_FLOAT32 && count == (size_t)last_length(other))
        return count == 1 ? OPERAND_SCALAR : OPERAND_CHANNELS;
    return lie_alike(other, value) ? OPERAND_EXTRA : -1;
}

bool extend_chain(layer *work, const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const ferry_tensor *value = tensors[work->output], *result = tensors[op->outputs[0]];
    layer next = plain_layer(node, tensors);
    if (work->chain.length == MAX_LINKS || !is_elementwise(next.rule) || next.applies_tanh ||
        result->type != value->type || !lie_alike(value, result))
        return false;
    mapping function = forward_mapping(&next);
    bool is_second = op->inputs[0] != work->output;
    int32_t other = op->input_count > 1 ? op->inputs[!is_second] : work->output;
    int kind = operand_kind(tensors[other], value);
    bool has_room = kind != OPERAND_EXTRA || work->extra == FERRY_NO_TENSOR || work->extra == other;
    if (kind < 0 || !has_room || !is_smooth(function.function, is_second || kind == OPERAND_SAME))
        return false;
    if (kind == OPERAND_EXTRA)
        work->extra = other;
    work->terms[work->chain.length] =
        kind == OPERAND_SCALAR || kind == OPERAND_CHANNELS ? other : FERRY_NO_TENSOR;
    work->chain.links[work->chain.length++] = (chain_link){
        function.function, kind, is_second, 0, function.alpha, function.low, function.high};
    work->output = op->outputs[0];
    return true;
}

typedef struct packing {
    chain_params params;
    const int32_t *terms;
    const ferry_tensor *const *tensors;
} packing;

static ferry_status fill_chain(void *user, void *packed) {
    const packing *self = user;
    float *terms =
        (float *)((char *)memcpy(packed, &self->params, sizeof self->params) + sizeof self->params);
    for (int i = 0; i < self->params.length; i++)
        if (self->terms[i] != FERRY_NO_TENSOR) {
            const ferry_tensor *constant = self->tensors[self->terms[i]];
            memcpy(terms + self->params.links[i].first_term, constant->data,
                   ferry_tensor_bytes(constant));
        }
    return FERRY_OK;
}

chain chain_of(draft *self, const layer *work) {
    if (work->chain.length == 0 || self->status != FERRY_OK)
        return (chain){0};
    packing how = {work->chain, work->terms, self->partition->tensors};
    chain made = {.family = 1, .extra = tensor_view(self, work->extra).region};
    view output = tensor_view(self, work->output);
    int count = 0;
    for (int i = 0; i < how.params.length; i++) {
        chain_link *link = &how.params.links[i];
        link->first_term = count;
        if (work->terms[i] != FERRY_NO_TENSOR)
            count += (int)ferry_tensor_elements(how.tensors[work->terms[i]]);
        if (link->function >= MAP_FIRST_TRANSCENDENTAL)
            made.family = 2;
        if (link->operand == OPERAND_CHANNELS) {
            how.params.channel_stride = make_divisor(output.strides[output.shape.rank - 1]);
            how.params.channels = make_divisor(output.shape.dims[output.shape.rank - 1]);
        }
    }
    char tag[32];
    snprintf(tag, sizeof tag, "chain %llx",
             (unsigned long long)self->partition->host->hash(0, &how.params, sizeof how.params));
    made.links.bytes = sizeof how.params + count * sizeof(float);
    ferry_pack pack = {sizeof pack, tag, how.params.length, work->terms, made.links.bytes,
                       fill_chain,  &how};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &made.links.tensor);
    return made;
}
