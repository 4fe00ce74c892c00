/* Makes a live session train other weights of its model. Its ports, and what the app has lent it,
 * stay as they are. */
#include "train/training.h"

/* All of a session that follows from which weights it trains. */
typedef struct arrangement {
    trainable_model trainable;
    ferry_model *unrolled;
    weight_set weights;
    pins pins;
    const ferry_graph **graphs;
    struct tensor_use **uses;
    frame **frames;
} arrangement;

static void exchange(ferry_session *self, arrangement *other) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    SWAP(self->trainable, other->trainable);
    SWAP(self->unrolled, other->unrolled);
    SWAP(shared->weights, other->weights);
    SWAP(shared->pins, other->pins);
    SWAP(shared->graphs, other->graphs);
    SWAP(shared->uses, other->uses);
    SWAP(engine->frames, other->frames);
    shared->model = self->unrolled ? self->unrolled : self->trainable.model;
    self->graph = (shared->graphs ? shared->graphs : shared->model->graphs)[shared->subgraph];
    self->frame = engine->frames ? engine->frames[shared->subgraph] : NULL;
}

/* Frees the session's arrangement, and leaves it with the other one. */
static void give_up(ferry_session *self, arrangement *other) {
    executor_release(&self->executor);
    weights_release(&self->executor.program.weights);
    exchange(self, other);
}

static ferry_status try_arrangement(ferry_session *self, port **outputs, ferry_error *error) {
    port *inputs = self->inputs;
    *outputs = self->outputs;
    FERRY_TRY(session_read_program(self, error));
    ferry_status status = session_make_ports(self, NULL, error);
    self->inputs = inputs;
    SWAP(self->outputs, *outputs);
    FERRY_TRY(status);
    FERRY_TRY(ferry_session_prepare(self, error));
    for (int32_t i = 0; i < self->trainable.weight_count; i++)
        FERRY_TRY(session_settle_weight(self, i, &(weight *){NULL}, error));
    return FERRY_OK;
}

ferry_status session_change_weights(ferry_session *self, trainable_model *wanted,
                                    ferry_error *error) {
    program *shared = &self->executor.program;
    const ferry_graph *graph = wanted->model->graphs[wanted->subgraph];
    weight *items = POOL_NEW(&shared->backends.memory, weight, wanted->weight_count);
    if (!items)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < wanted->weight_count; i++)
        items[i] =
            (weight){.id = wanted->weights[i], .declared = graph->tensors[wanted->weights[i]]};
    arrangement other = {*wanted, NULL, shared->weights};
    other.weights.items = items;
    other.weights.count = wanted->weight_count;

    self->from_features = false;
    session_shed(self);
    frame *old = self->frame;
    exchange(self, &other);
    port *outputs = NULL;
    ferry_status status = try_arrangement(self, &outputs, error);
    if (status != FERRY_OK) {
        give_up(self, &other);
        program_release_constants(shared, true);
        return status;
    }
    frame *fresh = self->frame;
    graph = self->graph;
    exchange(self, &other);
    for (int32_t i = 0; i < graph->output_count; i++) {
        SWAP(fresh->slots[target_slot(graph, i)], old->slots[target_slot(self->graph, i)]);
        self->outputs[i].tensor.type = outputs[i].tensor.type;
        self->outputs[i].tensor.quantization = outputs[i].tensor.quantization;
        self->outputs[i].direct = outputs[i].direct;
    }
    give_up(self, &other);
    ferry_model_destroy(other.unrolled);
    self->retired_model = other.trainable.model;
    self->calibration = (calibration){0};
    self->sum_factor = 0;
    wanted->model = NULL;
    return FERRY_OK;
}
