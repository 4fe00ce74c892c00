/* CHECK nodes: no gradient may be one that an applier cannot take. */
#include "train/base/train.h"
#include "train/kernels/descent.h"

typedef struct checker {
    const train_descent_kernels *kernels;
    int32_t count;
    int32_t *gradients;
    const ferry_tensor **tensors;
} checker;

static ferry_status run(void *state, const ferry_call *call) {
    const checker *c = state;
    for (int32_t i = 0; i < c->count; i++) {
        float peak = c->kernels->peak(ferry_call_data(call, c->gradients[i]),
                                      ferry_tensor_elements(c->tensors[i]));
        if (!(peak <= call->update->gradient_limit))
            return call->host->fail(call->host, FERRY_NOT_FINITE,
                                    "the gradient of \"%.200s\" is NaN or too large",
                                    c->tensors[i]->name);
    }
    return FERRY_OK;
}

ferry_status train_lower_check(cpu_lowering *lowering, const ferry_node *node) {
    checker *c = cpu_allocate(lowering, sizeof *c);
    int32_t *gradients = cpu_allocate(lowering, (size_t)node->read_count * sizeof *gradients);
    const ferry_tensor **tensors =
        cpu_allocate(lowering, (size_t)node->read_count * sizeof(const ferry_tensor *));
    if (!c || !gradients || !tensors)
        return cpu_no_memory(lowering);
    *c = (checker){train_kernels_of(lowering->context).descent, 0, gradients, tensors};
    for (int32_t i = 0; i < node->read_count; i++) {
        if (train_is_unstored(lowering, node->reads[i]))
            continue;
        gradients[c->count] = node->reads[i];
        tensors[c->count++] = cpu_tensor(lowering, node->reads[i]);
    }
    return ferry_cpu_interface.add_step(lowering, (ferry_step){.kernel = "check",
                                                               .reads = gradients,
                                                               .read_count = c->count,
                                                               .writes = gradients,
                                                               .state = c,
                                                               .run = run});
}
