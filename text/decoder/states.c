/* Which of a decoder's ports are states, and how many positions they hold. */
#include "basics/fail.h"
#include "decoder/cache.h"

#include <string.h>

enum { STATE_IS_RECURRENT = 5, MOST_STATES = 4096, MOST_VIEWS = 4 };

static cache_state name_state(const char *input, const stored_llm_executor *stored) {
    for (size_t i = 0; stored && i < stored->n_states; i++) {
        const stored_state_buffer *state = stored->states[i];
        if (state->decode_input && strcmp(state->decode_input, input) == 0)
            return (cache_state){input, state->decode_output, state->prefill_input,
                                 state->prefill_output, state};
    }
    return (cache_state){input, input, input, input};
}

/* For a model that makes its own mask: the axis that the bundle names, or that decoding writes one
 * place of, or else the longest. */
static int32_t state_length(const cache_state *state, const ports *decode) {
    const ferry_shape *shape = &state->tensor.shape;
    const stored_state_buffer *stored = state->stored;
    if (stored && stored->has_sequence_axis && stored->sequence_axis >= 0 &&
        stored->sequence_axis < shape->rank)
        return shape->dims[stored->sequence_axis];
    const ferry_graph *graph = decode->graph;
    int32_t id = graph->inputs[ports_find_input(decode, state->input)], longest = 0;
    const ferry_shape *update = NULL;
    for (int32_t i = 0; i < graph->operator_count && !update; i++) {
        const ferry_operator *op = graph->operators[i];
        if (op->type == FERRY_OP_DYNAMIC_UPDATE_SLICE && op->input_count > 1 &&
            op->inputs[0] == id && op->inputs[1] >= 0)
            update = &graph->tensors[op->inputs[1]]->shape;
    }
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > longest && (!update || update->dims[axis] != shape->dims[axis]))
            longest = shape->dims[axis];
    return longest;
}

static ferry_shape state_shape(const ferry_tensor *tensor, int32_t width) {
    ferry_shape shape = tensor->shape;
    for (int32_t axis = 1; axis < shape.rank; axis++)
        if (is_open(tensor, axis))
            shape.dims[axis] = width;
    return shape;
}

static bool has_every_position(const cache_state *state, int32_t width) {
    bool found = false;
    for (int32_t axis = 0; axis < state->tensor.shape.rank; axis++)
        found |= state->tensor.shape.dims[axis] == width;
    return found && !(state->stored && state->stored->type == STATE_IS_RECURRENT);
}

static const ferry_operator *find_writer(const ferry_graph *graph, int32_t id) {
    for (int32_t i = graph->operator_count; id >= 0 && i-- > 0;)
        for (int32_t k = 0; k < graph->operators[i]->output_count; k++)
            if (graph->operators[i]->outputs[k] == id)
                return graph->operators[i];
    return NULL;
}

/* A recurrent state may have as many channels as the cache has positions, so a shape proves
 * nothing. The bundle must say that it is a cache, or the graph write it at a place it computes. */
static bool is_written_by_position(const cache_state *state, const ports *decode) {
    if (state->stored && state->stored->type > 0 && state->stored->type < STATE_IS_RECURRENT)
        return true;
    const ferry_graph *graph = decode->graph;
    const ferry_operator *op =
        find_writer(graph, graph->outputs[ports_find_output(decode, state->output)]);
    for (int views = 0; op && views < MOST_VIEWS &&
                        (op->type == FERRY_OP_RESHAPE || op->type == FERRY_OP_TRANSPOSE);
         views++)
        op = find_writer(graph, ferry_operator_input(op, 0));
    if (!op || op->custom_name)
        return op && strstr(op->custom_name, "cache");
    int32_t place = op->type == FERRY_OP_DYNAMIC_UPDATE_SLICE ? ferry_operator_input(op, 2)
                    : op->type == FERRY_OP_STABLEHLO_SCATTER  ? ferry_operator_input(op, 1)
                                                              : FERRY_NO_TENSOR;
    return place >= 0 && !graph->tensors[place]->data;
}

static ferry_status add_state(cache *self, const ports *decode, int32_t index,
                              const stored_llm_executor *stored, int32_t open_width,
                              ferry_error *error) {
    cache_state state = name_state(decode->signature->input_names[index], stored);
    if (!*state.input || ports_find_output(decode, state.output) < 0)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "the input \"%.200s\" of \"%.200s\" is neither a cache nor one that a "
                         "decoder is known to take",
                         state.input, decode->signature->key);
    state.tensor = *ports_input(decode, index);
    state.tensor.shape = state_shape(&state.tensor, open_width);
    return LIST_ADD(&self->states, state) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

ferry_status cache_describe(cache *self, const ports *decode, const stored_llm_executor *stored,
                            int32_t open_width, ferry_error *error) {
    if (decode->graph->input_count > MOST_STATES || (stored && stored->n_states > MOST_STATES))
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the decoder has more than %d caches",
                         MOST_STATES);
    for (int32_t i = 0; i < decode->graph->input_count; i++)
        if (role_of(decode->signature->input_names[i]) == INPUT_ROLE_COUNT)
            FERRY_TRY(add_state(self, decode, i, stored, open_width, error));
    const ferry_tensor *mask = ports_role(decode, INPUT_MASK);
    if (mask)
        self->width = is_open(mask, mask->shape.rank - 1) ? open_width : last_length(&mask->shape);
    for (size_t i = 0; !mask && i < self->states.count; i++) {
        int32_t length = state_length(&self->states.data[i], decode);
        self->width = length > self->width ? length : self->width;
    }
    if (!self->states.count || self->width < 1)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED, "\"%.200s\" has no cache of earlier tokens",
                         decode->signature->key);
    self->can_rewind = true;
    for (size_t i = 0; i < self->states.count; i++)
        self->can_rewind &= has_every_position(&self->states.data[i], self->width);
    for (size_t i = 0; self->can_rewind && i < self->states.count; i++)
        self->is_doubtful |= !is_written_by_position(&self->states.data[i], decode);
    self->can_rewind &= !self->is_doubtful;
    return FERRY_OK;
}

bool cache_fits(const cache *self, const ports *other) {
    int32_t others = 0;
    for (int32_t i = 0; i < other->graph->input_count; i++)
        others += role_of(other->signature->input_names[i]) == INPUT_ROLE_COUNT;
    for (size_t i = 0; i < self->states.count; i++) {
        const cache_state *state = &self->states.data[i];
        const ferry_tensor *input =
            ports_input(other, ports_find_input(other, state->prefill_input));
        if (!input || ports_find_output(other, state->prefill_output) < 0)
            return false;
        ferry_shape shape = state_shape(input, self->width);
        if (input->type != state->tensor.type || !ferry_shape_equal(&shape, &state->tensor.shape))
            return false;
    }
    return (size_t)others == self->states.count;
}
