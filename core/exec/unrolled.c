/* A training session runs loops unrolled, which suits one set of input shapes. When an open axis
 * changes, it unrolls them anew. The weights, the ports and the targets stay. */
#include "base/error.h"
#include "compile/operator_state.h"
#include "compile/rewrite/composite.h"
#include "exec/session.h"
#include "graph/operator_table.h"

ferry_status session_unroll(ferry_session *self, ferry_error *error) {
    const trainable_model *trainable = &self->trainable;
    program *shared = &self->executor.program;
    if (trainable->unrolled.operators.count == 0)
        return FERRY_OK;
    const ferry_graph *graph = trainable->model->graphs[trainable->subgraph];
    self->unrolled_shapes = POOL_NEW(&shared->backends.memory, ferry_shape, 2 * graph->input_count);
    if (!self->unrolled_shapes)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < graph->input_count; i++)
        self->unrolled_shapes[i] = trainable->unrolled.shapes[i];
    FERRY_TRY(unroll_model(trainable->model, trainable->subgraph, &trainable->unrolled,
                           self->unrolled_shapes, &self->unrolled, error));
    shared->model = self->unrolled;
    return FERRY_OK;
}

/* All that follows from the unrolled model. */
typedef struct graph_set {
    const ferry_model *model;
    pool memory;
    const ferry_graph **graphs;
    struct tensor_use **uses;
    held_variable *held_variables;
    void ***states;
    frame **frames;
} graph_set;

static void exchange(ferry_session *self, graph_set *other) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    SWAP(shared->model, other->model);
    SWAP(shared->graph_memory, other->memory);
    SWAP(shared->graphs, other->graphs);
    SWAP(shared->uses, other->uses);
    SWAP(shared->held_variables, other->held_variables);
    SWAP(shared->states, other->states);
    SWAP(engine->frames, other->frames);
}

/* Random operators go on where they were. None is unrolled, so they come in the same order. */
static bool keep_streams(program *shared, const graph_set *old) {
    for (int32_t g = 0; old->states && g < shared->model->graph_count; g++)
        for (int32_t from = 0, to = 0; old->states[g] && from < old->graphs[g]->operator_count;
             from++) {
            if (!operator_is(old->graphs[g]->operators[from]->type, OPERATOR_STATEFUL))
                continue;
            while (!operator_is(shared->graphs[g]->operators[to]->type, OPERATOR_STATEFUL))
                to++;
            void **place = program_state_place(shared, g, to++);
            if (!place)
                return false;
            *place = old->states[g][from];
        }
    return true;
}

static ferry_status open_anew(ferry_session *self, const graph_set *old, frame **fresh,
                              ferry_error *error) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    FERRY_TRY(program_open_composites(shared, error));
    engine->frames = POOL_NEW(&shared->graph_memory, frame *, shared->model->graph_count);
    if (!engine->frames || !keep_streams(shared, old))
        return FAIL_NO_MEMORY(error);
    return executor_frame(engine, shared->subgraph, fresh, error);
}

static ferry_status take_model(ferry_session *self, ferry_model *model, ferry_error *error) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    graph_set other = {model, {.allocator = shared->graph_memory.allocator}};
    frame *fresh = NULL;
    session_shed(self);
    exchange(self, &other);
    ferry_status status = open_anew(self, &other, &fresh, error);
    exchange(self, &other);
    if (status == FERRY_OK) {
        const ferry_graph *graph = other.graphs[shared->subgraph];
        for (int32_t i = 0; i < graph->output_count; i++)
            SWAP(fresh->slots[target_slot(graph, i)],
                 self->frame->slots[target_slot(self->graph, i)]);
        executor_release(engine);
        program_release_variables(shared);
        exchange(self, &other);
        SWAP(self->unrolled, model);
        self->graph = graph;
        self->frame = fresh;
    }
    pool_release(&other.memory);
    ferry_model_destroy(model);
    return status;
}

ferry_status session_follow_shapes(ferry_session *self, ferry_error *error) {
    const int32_t count = self->graph->input_count;
    if (!self->unrolled)
        return FERRY_OK;
    ferry_shape *shapes = self->unrolled_shapes + count;
    bool is_same = true;
    for (int32_t i = 0; i < count; i++) {
        shapes[i] = self->inputs[i].tensor.shape;
        if (self->batch && holds_samples(&shapes[i], self->batch))
            shapes[i].dims[0] = self->file_batch;
        is_same &= ferry_shape_equal(&shapes[i], &self->unrolled_shapes[i]);
    }
    if (is_same)
        return FERRY_OK;
    const trainable_model *trainable = &self->trainable;
    ferry_model *model = NULL;
    FERRY_TRY(unroll_model(trainable->model, trainable->subgraph, &trainable->unrolled, shapes,
                           &model, error));
    FERRY_TRY(take_model(self, model, error));
    for (int32_t i = 0; i < count; i++)
        self->unrolled_shapes[i] = shapes[i];
    return FERRY_OK;
}
