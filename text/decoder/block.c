/* One signature: its session, and the inputs that it gets for some tokens. */
#include "basics/fail.h"
#include "decoder/decoder.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT_ALIGNMENT = 64, LEAST_PARAMETERS = 3 };

/* With the lengths that the file leaves open filled in. */
static ferry_tensor input_of(const block *self, const decoder *owner, input_role role) {
    ferry_tensor tensor = *ports_role(&self->ports, role);
    int32_t last = tensor.shape.rank - 1;
    bool is_mask = role == INPUT_MASK || role == INPUT_LOCAL_MASK;
    for (int32_t axis = last > 0; axis <= last; axis++)
        if (is_open(&tensor, axis))
            tensor.shape.dims[axis] = is_mask && axis == last ? owner->cache.width : self->rows;
    return tensor;
}

static bool mask_fits(const block *self, const decoder *owner, input_role role,
                      const ferry_tensor *tensor) {
    int32_t columns = last_length(&tensor->shape);
    if (!mask_type_is_known(tensor->type) ||
        ferry_tensor_elements(tensor) != (uint64_t)self->rows * (uint64_t)columns)
        return false;
    if (role == INPUT_MASK)
        return columns == owner->cache.width;
    /* Several tokens written into a ring would replace keys that the first of them needs. */
    return columns - self->rows == owner->ring ||
           (columns == owner->ring && (self->rows == 1 || columns >= owner->cache.width));
}

static bool input_fits(const block *self, const decoder *owner, input_role role) {
    const ferry_tensor tensor = input_of(self, owner, role);
    size_t elements = ferry_tensor_elements(&tensor), rows = (size_t)self->rows;
    const ferry_tensor *single = ports_role(&owner->decode.ports, role);
    switch (role) {
    case INPUT_TOKENS:
        return tensor.type == FERRY_INT32 && elements == rows;
    case INPUT_POSITIONS:
        return tensor.type == FERRY_INT32 && (elements == rows || elements == 1);
    case INPUT_PARAMETERS:
        return tensor.type == FERRY_INT32 && elements >= LEAST_PARAMETERS;
    case INPUT_MASK:
    case INPUT_LOCAL_MASK:
        return mask_fits(self, owner, role, &tensor);
    default:
        return single && tensor.type == single->type && ferry_type_bits(tensor.type) >= 8 &&
               elements == (uint64_t)rows * ferry_tensor_elements(single);
    }
}

ferry_status block_describe(block *self, const decoder *owner, ports signature, int32_t rows,
                            ferry_error *error) {
    *self = (block){.ports = signature, .rows = rows, .name = signature.signature->key};
    const int32_t *inputs = signature.inputs;
    if (inputs[INPUT_POSITIONS] < 0 || (inputs[INPUT_TOKENS] < 0 && inputs[INPUT_EMBEDDINGS] < 0))
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "\"%.200s\" does not take tokens or embeddings, and their positions",
                         signature.signature->key);
    for (input_role role = 0; role < INPUT_ROLE_COUNT; role++)
        if (inputs[role] >= 0 && !input_fits(self, owner, role))
            return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                             "the input \"%.200s\" of \"%.200s\" does not have the type and shape "
                             "for %d token%s of one sequence",
                             signature.signature->input_names[inputs[role]],
                             signature.signature->key, rows, rows == 1 ? "" : "s");
    return FERRY_OK;
}

static ferry_status attach_input(block *self, const decoder *owner, input_role role,
                                 ferry_error *error) {
    const ferry_tensor tensor = input_of(self, owner, role);
    int32_t index = self->ports.inputs[role];
    if (!ferry_shape_equal(&tensor.shape, &ports_role(&self->ports, role)->shape))
        FERRY_TRY(ferry_session_resize_input(self->session, index, tensor.shape, error));
    size_t bytes = ferry_tensor_bytes(&tensor);
    if (bytes > FERRY_MAX_ARENA_BYTES ||
        posix_memalign(&self->inputs[role], INPUT_ALIGNMENT, bytes ? bytes : 1) != 0)
        return TEXT_NO_MEMORY(error);
    memset(self->inputs[role], 0, bytes);
    mask filled = {self->inputs[role], tensor.type, self->rows, last_length(&tensor.shape),
                   .position = -1};
    if (role == INPUT_MASK)
        self->global_mask = filled;
    filled.window = owner->window;
    filled.ring = owner->ring;
    if (role == INPUT_LOCAL_MASK)
        self->local_mask = filled;
    return ferry_session_set_input(self->session, index, self->inputs[role], bytes, error);
}

ferry_status block_open_embedders(const block *self, decoder *owner, ferry_error *error) {
    const ports *single = &owner->decode.ports;
    if (self->ports.inputs[INPUT_EMBEDDINGS] >= 0)
        FERRY_TRY(embedder_open(&owner->embedder, owner->model, EMBEDDER_NAME,
                                ports_role(single, INPUT_EMBEDDINGS), &owner->sessions, error));
    if (self->ports.inputs[INPUT_LAYER_EMBEDDINGS] >= 0)
        FERRY_TRY(embedder_open(&owner->layer_embedder, owner->model, LAYER_EMBEDDER_NAME,
                                ports_role(single, INPUT_LAYER_EMBEDDINGS), &owner->sessions,
                                error));
    return FERRY_OK;
}

static ferry_status start(block *self, decoder *owner, ferry_error *error) {
    const char *key = self->ports.signature->key;
    FERRY_TRY(block_open_embedders(self, owner, error));
    FERRY_TRY(session_options_open(&owner->sessions, self->ports.model, key, self->name,
                                   self == &owner->decode, &self->session, error));
    for (input_role role = 0; role < INPUT_ROLE_COUNT; role++)
        if (self->ports.inputs[role] >= 0)
            FERRY_TRY(attach_input(self, owner, role, error));
    if (self == &owner->decode)
        FERRY_TRY(ferry_session_set_output(self->session, self->ports.logits, owner->logits,
                                           (size_t)owner->vocabulary * sizeof(float), error));
    return cache_bind(&owner->cache, &self->ports, self->session, owner->sessions.context, error);
}

/* Padding that is written to the cache lies past the end, where the next tokens replace it. A graph
 * whose states cannot be written twice skips the pad token, or positions that do not rise. */
static ferry_status fill_inputs(block *self, decoder *owner, const int32_t *tokens, int32_t count,
                                int32_t position, ferry_error *error) {
    int32_t *ids = self->inputs[INPUT_TOKENS], *positions = self->inputs[INPUT_POSITIONS];
    int32_t *parameters = self->inputs[INPUT_PARAMETERS];
    for (int32_t row = 0; ids && row < self->rows; row++)
        ids[row] = row < count ? tokens[row] : owner->pad < 0 ? 0 : owner->pad;
    const ferry_tensor places = input_of(self, owner, INPUT_POSITIONS);
    for (int32_t row = 0; (size_t)row < ferry_tensor_elements(&places); row++)
        positions[row] = row < count || owner->cache.can_rewind ? position + row : 0;
    if (parameters) {
        parameters[0] = position;
        parameters[1] = parameters[2] = position + count;
    }
    mask_move(&self->global_mask, position);
    mask_move(&self->local_mask, position);
    if (self->inputs[INPUT_EMBEDDINGS])
        FERRY_TRY(
            embedder_run(&owner->embedder, tokens, count, self->inputs[INPUT_EMBEDDINGS], error));
    if (self->inputs[INPUT_LAYER_EMBEDDINGS])
        FERRY_TRY(embedder_run(&owner->layer_embedder, tokens, count,
                               self->inputs[INPUT_LAYER_EMBEDDINGS], error));
    return FERRY_OK;
}

ferry_status block_run(block *self, decoder *owner, const int32_t *tokens, int32_t count,
                       int32_t position, ferry_error *error) {
    if (!self->session && !owner->is_cancelled) {
        ferry_status status = start(self, owner, error);
        if (status != FERRY_OK) {
            block_close(self);
            return status;
        }
    }
    if (owner->is_cancelled)
        return TEXT_FAIL(error, FERRY_CANCELLED, "it was cancelled");
    FERRY_TRY(fill_inputs(self, owner, tokens, count, position, error));
    owner->has_logits = false;
    owner->running = self->session;
    ferry_status status = ferry_session_run(self->session, error);
    owner->running = NULL;
    owner->has_logits = status == FERRY_OK && self == &owner->decode;
    /* A run that fails may leave a state half written. */
    if (status != FERRY_OK && !(owner->cache.can_rewind && status == FERRY_CANCELLED))
        decoder_forget(owner);
    return status;
}

void block_close(block *self) {
    ferry_session_destroy(self->session);
    for (int role = 0; role < INPUT_ROLE_COUNT; role++)
        free(self->inputs[role]);
    *self = (block){.ports = self->ports, .rows = self->rows, .name = self->name};
}
