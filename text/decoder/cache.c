/* The memory of the states. On the host it is mapped, so a page costs nothing until it is used. */
#include "decoder/cache.h"

#include "basics/fail.h"
#include "ferry/inspect.h"
#include "platform/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STATE_ALIGNMENT = 64, SMALLEST_PAGE = 4096 };

static uint64_t padded_bytes(const cache_state *state) {
    const ferry_shape *shape = &state->tensor.shape;
    double elements = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        elements *= shape->dims[axis];
    if (elements > FERRY_MAX_ELEMENTS)
        return UINT64_MAX >> 16U;
    uint64_t bytes = ferry_tensor_bytes(&state->tensor);
    return (bytes / STATE_ALIGNMENT + 1) * STATE_ALIGNMENT;
}

/* Transposed values have a row for each channel. If the rows are short, the first token touches
 * every page. */
static bool is_touched_at_once(const cache *self, const cache_state *state) {
    const ferry_tensor *tensor = &state->tensor;
    return last_length(&tensor->shape) == self->width &&
           (uint64_t)self->width * ferry_type_bits(tensor->type) / 8 <= SMALLEST_PAGE;
}

/* Such states lie first. */
static size_t bytes_touched_at_once(const cache *self) {
    size_t bytes = 0;
    for (size_t i = 0; i < self->states.count; i++)
        if (is_touched_at_once(self, &self->states.data[i]))
            bytes += (size_t)padded_bytes(&self->states.data[i]);
    return bytes;
}

static bool map_zeros(cache *self) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (self->pages ? MAP_FIXED : 0);
    void *pages = mmap(self->pages, self->page_bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED)
        return false;
    /* Huge pages spare each token a walk of the page tables for each of those rows. In any other
     * state they would bring in the room of hundreds of tokens. Fresh ones can take a virtual
     * machine 100 ms to find, which the start does not wait for. */
    platform_advise_huge_pages(pages, self->page_bytes, false);
    if (self->pages)
        platform_advise_huge_pages(pages, bytes_touched_at_once(self), true);
    self->pages = pages;
    return true;
}

static ferry_status map_states(cache *self, ferry_error *error) {
    uint64_t total = 0;
    for (size_t i = 0; i < self->states.count; i++)
        total += padded_bytes(&self->states.data[i]);
    if (total > FERRY_MAX_ARENA_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "a cache of %d tokens passes the limit of %llu bytes", self->width,
                         FERRY_MAX_ARENA_BYTES);
    self->page_bytes = (size_t)total;
    return self->pages || map_zeros(self) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

/* The backend that writes the state, if its memory is not the host's; or NULL. */
static const char *device_of(const ferry_plan_report *plan, int32_t output,
                             ferry_context *context) {
    int32_t id = ferry_model_graph(plan->model, plan->subgraph)->outputs[output];
    for (int32_t i = 0; i < plan->permute_count; i++) {
        const ferry_permute_report *permute = plan->permutes[i];
        if (permute->subgraph != plan->subgraph || permute->tensor != id)
            continue;
        ferry_tensor_buffer *probe = NULL;
        ferry_tensor_buffer_create(context, permute->from, FERRY_UINT8, FERRY_SHAPE(1), &probe,
                                   NULL);
        bool is_device = probe && !ferry_tensor_buffer_data(probe);
        ferry_tensor_buffer_destroy(probe);
        return is_device ? permute->from : NULL;
    }
    return NULL;
}

static int32_t output_of(const cache_state *state, const ports *of, bool is_prefill) {
    int32_t index = ports_find_output(of, is_prefill ? state->prefill_output : state->output);
    return index >= 0 ? index : ports_find_output(of, state->output);
}

static ferry_status make_buffers(cache *self, const ports *of, bool is_prefill,
                                 ferry_session *session, ferry_context *context,
                                 ferry_error *error) {
    FERRY_TRY(map_states(self, error));
    const ferry_plan_report *plan = NULL;
    FERRY_TRY(ferry_session_report(session, &plan, error));
    char *places[] = {(char *)self->pages + bytes_touched_at_once(self), self->pages};
    for (size_t i = 0; i < self->states.count; i++) {
        cache_state *state = &self->states.data[i];
        const ferry_tensor *tensor = &state->tensor;
        char **next = &places[is_touched_at_once(self, state)];
        const char *device = device_of(plan, output_of(state, of, is_prefill), context);
        if (!state->buffer)
            FERRY_TRY(device ? ferry_tensor_buffer_create(context, device, tensor->type,
                                                          tensor->shape, &state->buffer, error)
                             : ferry_tensor_buffer_wrap(NULL, tensor->type, tensor->shape, *next,
                                                        ferry_tensor_bytes(tensor), &state->buffer,
                                                        error));
        *next += padded_bytes(state);
    }
    return FERRY_OK;
}

ferry_status cache_bind(cache *self, const ports *of, ferry_session *session,
                        ferry_context *context, ferry_error *error) {
    bool is_prefill = strncmp(of->signature->key, "prefill", strlen("prefill")) == 0;
    for (size_t i = 0; i < self->states.count; i++) {
        const cache_state *state = &self->states.data[i];
        int32_t input = ports_find_input(of, is_prefill ? state->prefill_input : state->input);
        if (!ferry_shape_equal(&ports_input(of, input)->shape, &state->tensor.shape))
            FERRY_TRY(ferry_session_resize_input(session, input, state->tensor.shape, error));
    }
    if (!self->states.data[self->states.count - 1].buffer)
        FERRY_TRY(make_buffers(self, of, is_prefill, session, context, error));
    for (size_t i = 0; i < self->states.count; i++) {
        const cache_state *state = &self->states.data[i];
        int32_t input = ports_find_input(of, is_prefill ? state->prefill_input : state->input);
        FERRY_TRY(ferry_session_bind_input(session, input, state->buffer, error));
        FERRY_TRY(ferry_session_bind_output(session, output_of(state, of, is_prefill),
                                            state->buffer, error));
    }
    return FERRY_OK;
}

ferry_status cache_clear(cache *self, ferry_error *error) {
    if (!self->pages)
        return FERRY_OK;
    if (!map_zeros(self))
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < self->states.count; i++) {
        const cache_state *state = &self->states.data[i];
        if (state->buffer && !ferry_tensor_buffer_data(state->buffer))
            FERRY_TRY(ferry_tensor_buffer_write(state->buffer, self->pages,
                                                ferry_tensor_bytes(&state->tensor), error));
    }
    return FERRY_OK;
}

void cache_release(cache *self) {
    for (size_t i = 0; i < self->states.count; i++)
        ferry_tensor_buffer_destroy(self->states.data[i].buffer);
    if (self->pages)
        munmap(self->pages, self->page_bytes);
    free(self->states.data);
}
