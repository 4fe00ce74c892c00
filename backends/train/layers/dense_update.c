/* A fully connected layer on a small batch spends as long on its optimizer as on its gradient. One
 * step does both, so the gradient is never stored. It also skips the zeros in the derivative, as
 * about half are after a ReLU. The gradient's two factors are checked in its place, and the step
 * waits until every other gradient has been. */
#include "train/kernels/descent.h"
#include "train/layers/layer.h"

typedef struct train_dense_update {
    struct train_dense_update *next;
    int32_t nodes[2]; /* the backward one, and the applier */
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
    /* The check and the applier. */
    if (partition->reader_count(partition, layer->gradient.tensor) != 2)
        return -1;
    for (int32_t position = partition->node_count - 1;
         partition->nodes[position]->kind == FERRY_NODE_APPLY; position--)
        if (partition->nodes[position]->apply->gradient == layer->gradient.tensor)
            return position;
    return -1;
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

static ferry_status check_factors(void *state, const ferry_call *call) {
    const updater *u = state;
    const train_layer *layer = &u->layer;
    double input = u->kernels->peak(ferry_call_data(call, layer->input),
                                    layer->images * layer->input_channels);
    double derivative =
        u->kernels->peak(ferry_call_data(call, layer->derivative), layer->images * layer->channels);
    if (input * derivative * (double)layer->images <= call->update->gradient_limit)
        return FERRY_OK;
    return call->host->fail(call->host, FERRY_NOT_FINITE,
                            "the gradient of its filter is NaN or too large");
}

ferry_status train_add_dense_update(const train_node *node, const train_layer *layer,
                                    int32_t applier) {
    cpu_lowering *lowering = node->lowering;
    updater **last = &((train_lowering *)lowering)->waiting;
    updater *u = cpu_allocate(lowering, sizeof *u);
    if (!u)
        return cpu_no_memory(lowering);
    *u = (updater){.nodes = {lowering->nodes[0], applier},
                   .layer = *layer,
                   .apply = *lowering->partition->nodes[applier]->apply,
                   .kernels = train_kernels_of(lowering->context).descent,
                   .parts = cpu_min(train_workers_for(lowering->context, layer),
                                    cpu_divide_up(layer->channels, 16)),
                   .scratch_floats = layer->images * TRAIN_DESCENT_COLUMNS};
    while (*last)
        last = &(*last)->next;
    *last = u;
    return train_add_step(lowering,
                          &(train_step){"check", check_factors, u, sizeof *u, .read_count = 2,
                                        .reads = {layer->derivative, layer->input}});
}

bool train_is_unstored(const cpu_lowering *lowering, int32_t gradient) {
    const updater *u = ((const train_lowering *)lowering)->waiting;
    while (u && u->apply.gradient != gradient)
        u = u->next;
    return u;
}

/* They go before the other appliers, since a layer's input may itself be a weight. */
ferry_status train_add_waiting_updates(cpu_lowering *lowering) {
    for (updater **u = &((train_lowering *)lowering)->waiting; *u; *u = (*u)->next) {
        const ferry_apply_node *apply = &(*u)->apply;
        lowering->nodes[0] = (*u)->nodes[0];
        lowering->node_count = 1;
        ferry_cpu_interface.absorb(lowering, (*u)->nodes[1]);
        FERRY_TRY(train_add_step(
            lowering,
            &(train_step){train_optimizer_of(apply->optimizer)->dense_kernel, run, *u, sizeof **u,
                          (*u)->parts * (*u)->scratch_floats, .read_count = 2,
                          .reads = {(*u)->layer.derivative, (*u)->layer.input}, .target_count = 3,
                          .targets = {{apply->weight, true},
                                      {apply->slots[0], true},
                                      {apply->slots[1], true}}}));
    }
    return FERRY_OK;
}
