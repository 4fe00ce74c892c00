#include "compile/operator_state.h"

#include "base/error.h"
#include "reference/random.h"

void **program_state_place(program *self, int32_t subgraph, int32_t position) {
    pool *memory = &self->graph_memory;
    if (!self->states && !(self->states = POOL_NEW(memory, void **, self->model->graph_count)))
        return NULL;
    if (!self->states[subgraph])
        self->states[subgraph] = POOL_NEW(memory, void *, self->graphs[subgraph]->operator_count);
    return self->states[subgraph] ? &self->states[subgraph][position] : NULL;
}

ferry_status program_operator_state(program *self, int32_t subgraph, int32_t position, void **state,
                                    ferry_error *error) {
    void **place = program_state_place(self, subgraph, position);
    if (!place)
        return FAIL_NO_MEMORY(error);
    if (!*place) {
        random_stream *stream = POOL_NEW(&self->backends.memory, random_stream, 1);
        if (!stream || !LIST_PUSH(&self->backends.memory, self->streams, stream))
            return FAIL_NO_MEMORY(error);
        random_stream_begin(stream, &self->graphs[subgraph]->operators[position]->params);
        *place = stream;
    }
    *state = *place;
    return FERRY_OK;
}

void program_rewind_streams(program *self) {
    for (int32_t i = 0; i < self->streams.count; i++)
        if (self->streams.items[i]->is_seeded)
            self->streams.items[i]->position = 0;
}
