/* Each released version is recorded by what it has, so whatever is added later is kept from its
 * plugins with no change here: an enumerator outside its lists, or a member past the end of its
 * structs that is not zero. */
#include "plugin/abi.h"

#include "base/memory.h"

typedef struct code_range {
    int16_t first, last;
} code_range;

typedef struct code_set {
    const code_range *ranges;
    size_t count;
} code_set;

#define CODES(...)                                                                                 \
    { (const code_range[]){__VA_ARGS__}, COUNT_OF(((const code_range[]){__VA_ARGS__})) }
#define END_OF(type, member) (offsetof(type, member) + sizeof((type){0}.member))

typedef struct release {
    code_set kinds, losses, optimizers, operators, activations, paddings, types, layouts;
    size_t params_end, tensor_end;
} release;

/* By minor version. */
static const release releases[FERRY_ABI_MINOR] = {{
    .kinds = CODES({FERRY_NODE_FORWARD, FERRY_NODE_APPLY}),
    .losses = CODES({FERRY_LOSS_MSE, FERRY_LOSS_CCE}),
    .optimizers = CODES({FERRY_OPTIMIZER_SGD, FERRY_OPTIMIZER_ADAM}),
    .operators =
        CODES({-7, -5}, {-2, -2}, {0, 14}, {16, 28}, {32, 32}, {34, 45}, {47, 50}, {53, 79},
              {81, 102}, {104, 111}, {114, 114}, {116, 119}, {122, 124}, {126, 126}, {128, 128},
              {130, 130}, {140, 140}, {145, 145}, {150, 152}, {156, 156}, {158, 158}),
    .activations = CODES({FERRY_ACTIVATION_NONE, FERRY_ACTIVATION_TANH}),
    .paddings = CODES({FERRY_PADDING_SAME, FERRY_PADDING_VALID}),
    .layouts = CODES({FERRY_NHWC, FERRY_NCHW}),
    .types = CODES({0, 4}, {6, 7}, {9, 10}, {15, 17}),
    .params_end = END_OF(ferry_params, asymmetric_inputs),
    .tensor_end = END_OF(ferry_tensor, data),
}};

static bool has(code_set set, int code) {
    for (size_t i = 0; i < set.count; i++)
        if (code >= set.ranges[i].first && code <= set.ranges[i].last)
            return true;
    return false;
}

static bool is_zero_from(size_t begin, const void *object, size_t size) {
    for (size_t i = begin; i < size; i++)
        if (((const char *)object)[i])
            return false;
    return true;
}

static bool knows_operator(const release *old, const ferry_operator *op) {
    const ferry_params *params = &op->params;
    return has(old->operators, op->type) && has(old->activations, params->activation) &&
           has(old->paddings, params->padding) && has(old->types, params->out_type) &&
           is_zero_from(old->params_end, params, sizeof *params);
}

static bool knows_loss(const release *old, const ferry_loss_node *loss) {
    return has(old->losses, loss->type) && loss->row_weights < 0 && loss->weight == 1 &&
           loss->label_smoothing == 0;
}

static bool knows_work(const release *old, const ferry_node *node) {
    return has(old->kinds, node->kind) && (!node->op || knows_operator(old, node->op)) &&
           (!node->loss || knows_loss(old, node->loss)) &&
           (!node->apply || has(old->optimizers, node->apply->optimizer));
}

static bool knows_tensors(const release *old, const ferry_tensor *const *tensors,
                          const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const ferry_tensor *tensor = ids[i] < 0 ? NULL : tensors[ids[i]];
        if (tensor && !(has(old->types, tensor->type) && has(old->layouts, tensor->layout) &&
                        is_zero_from(old->tensor_end, tensor, sizeof *tensor)))
            return false;
    }
    return true;
}

const char *abi_objection(int32_t abi_minor, const ferry_node *node,
                          const ferry_tensor *const *tensors) {
    if (abi_minor >= FERRY_ABI_MINOR)
        return NULL;
    const release *old = &releases[abi_minor < 0 ? 0 : abi_minor];
    const ferry_operator *op = node->op;
    if (!knows_work(old, node))
        return "was built for an earlier ABI, which cannot describe it";
    if (!knows_tensors(old, tensors, node->reads, node->read_count) ||
        !knows_tensors(old, tensors, node->writes, node->write_count) ||
        (op && !(knows_tensors(old, tensors, op->inputs, op->input_count) &&
                 knows_tensors(old, tensors, op->outputs, op->output_count) &&
                 knows_tensors(old, tensors, op->intermediates, op->intermediate_count))))
        return "was built for an earlier ABI, which cannot describe one of its tensors";
    return NULL;
}
