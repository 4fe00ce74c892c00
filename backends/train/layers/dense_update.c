/* A fully connected layer on a small batch spends as long on its optimizer as on its gradient. One
 * step does both, so the gradient is never stored. It also skips the zeros in the derivative, as
 * about half are after a ReLU. */
#include "cpu/conv/layer.h"
#include "train/kernels/descent.h"
#include "train/layers/layer.h"

typedef struct updater {
    train_layer layer;
    ferry_apply_node apply;
    const train_descent_kernels *kernels;
    size_t parts, scratch_floats;
} updater;

int32_t train_applier_to_fuse(const train_node *node, const train_layer *layer) {
    enum { LEAST_WEIGHTS = 8192 };
    const cpu_context *context = node->lowering->context;
    const ferry_partition *partition = node->lowering->partition;
    const size_t weights = layer->channels * layer->input_channels;
    if (layer->type != FERRY_OP_FULLY_CONNECTED || layer->gradient.tensor < 0 ||
        layer->gradient.accumulate || weights < LEAST_WEIGHTS ||
        layer->images > TRAIN_DESCENT_SAMPLES ||
        layer->input_channels < TRAIN_DESCENT_COLUMNS / 2 ||
        cpu_preferred_provider(context, (double)(weights * layer->images)) != CPU_PROVIDER_FERRY)
        return -1;
    int32_t reader = partition->sole_reader(partition, layer->gradient.tensor);
    for (int32_t position = node->lowering->nodes[0] + 1; position <= reader; position++)
        if (partition->nodes[position]->kind != FERRY_NODE_APPLY)
            return -1;
    return reader;
}

static float *data_from(const ferry_call *call, int32_t tensor, size_t offset) {
    return tensor < 0 ? NULL : (float *)ferry_call_data(call, tensor) + offset;
}

static void update_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const updater *u = ((const cpu_job *)user)->state;
    const train_layer *layer = &u->layer;
    size_t row = cpu_share(layer->channels, 16, begin, u->parts).begin;
    size_t at = row * layer->input_channels;
    train_dense_descent job = {.rows = cpu_share(layer->channels, 16, end - 1, u->parts).end - row,
                               .inputs = layer->input_channels,
                               .outputs = layer->channels,
                               .samples = layer->images,
                               .input = ferry_call_data(call, layer->input),
                               .derivative = data_from(call, layer->derivative, row),
                               .weights = {.values = data_from(call, u->apply.weight, at),
                                           .slots = {data_from(call, u->apply.slots[0], at),
                                                     data_from(call, u->apply.slots[1], at)}},
                               .panel = (float *)ferry_call_scratch(call) +
                                        (size_t)worker * u->scratch_floats};
    u->kernels->descend(&job, call->update);
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((updater *)state)->parts, update_parts);
}

ferry_status train_add_dense_update(const train_node *node, const train_layer *layer,
                                    int32_t applier) {
    cpu_lowering *lowering = node->lowering;
    const ferry_apply_node *apply = lowering->partition->nodes[applier]->apply;
    updater u = {
        *layer, *apply, train_descent_kernels_for(lowering->context->isa),
        cpu_min(train_workers_for(lowering->context, layer), cpu_divide_up(layer->channels, 16)),
        layer->images * TRAIN_DESCENT_COLUMNS};
    ferry_cpu_absorb(lowering, applier);
    return train_add_step(
        lowering,
        &(train_step){
            apply->optimizer == FERRY_OPTIMIZER_ADAM ? "dense_gradient+adam" : "dense_gradient+sgd",
            run, &u, sizeof u, u.parts * u.scratch_floats, .read_count = 2,
            .reads = {layer->derivative, layer->input}, .target_count = 3,
            .targets = {{apply->weight, true}, {apply->slots[0], true}, {apply->slots[1], true}}});
}
