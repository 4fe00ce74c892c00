/* APPLY nodes: the optimizers. */
#include "train/base/train.h"
#include "train/kernels/descent.h"

enum { UNIT_FLOATS = 256 };

static const train_optimizer optimizers[] = {
    [FERRY_OPTIMIZER_SGD] = {"sgd", "dense_gradient+sgd"},
    [FERRY_OPTIMIZER_ADAM] = {"adam", "dense_gradient+adam"},
    [FERRY_OPTIMIZER_ADAMW] = {"adamw", "dense_gradient+adamw"},
};

const train_optimizer *train_optimizer_of(ferry_optimizer optimizer) {
    bool is_listed = (size_t)optimizer < sizeof optimizers / sizeof *optimizers;
    return is_listed && optimizers[optimizer].kernel ? &optimizers[optimizer] : NULL;
}

typedef struct applier {
    ferry_apply_node node;
    const train_descent_kernels *kernels;
    size_t count;
} applier;

static void update_units(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const applier *a = job->state;
    size_t first = begin * UNIT_FLOATS;
    train_weights weights = {.count = cpu_min(end * UNIT_FLOATS, a->count) - first,
                             .gradient =
                                 (float *)ferry_call_data(job->call, a->node.gradient) + first,
                             .values = (float *)ferry_call_data(job->call, a->node.weight) + first};
    for (int i = 0; i < 2; i++)
        if (a->node.slots[i] >= 0)
            weights.slots[i] = (float *)ferry_call_data(job->call, a->node.slots[i]) + first;
    a->kernels->update(&weights, job->call->update);
}

static ferry_status run(void *state, const ferry_call *call) {
    const applier *a = state;
    return cpu_run_job(a, call, cpu_divide_up(a->count, UNIT_FLOATS), UNIT_FLOATS, update_units);
}

ferry_status train_lower_apply(cpu_lowering *lowering, const ferry_node *node) {
    const ferry_apply_node *apply = node->apply;
    applier a = {*apply, train_kernels_of(lowering->context).descent,
                 ferry_tensor_elements(cpu_tensor(lowering, apply->weight))};
    return train_add_step(
        lowering,
        &(train_step){
            train_optimizer_of(apply->optimizer)->kernel, run, &a, sizeof a, .read_count = 1,
            .reads = {apply->gradient}, .target_count = 3,
            .targets = {{apply->weight, true}, {apply->slots[0], true}, {apply->slots[1], true}}});
}
