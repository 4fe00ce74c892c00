#include "exec/tensor_buffer.h"

#include "base/cancel.h"
#include "graph/operator_table.h"

#include <string.h>

static const ferry_cancel_flag never_cancelled = CANCEL_BARRED;

static void release(void *object) {
    ferry_tensor_buffer *self = object;
    ferry_allocator allocator = self->allocator;
    if (self->device)
        backend_release(self->device, self->memory,
                        backend_tensor_bytes(self->device, &self->tensor));
    else if (!self->is_wrapped)
        memory_release(&allocator, self->memory);
    memory_release(&allocator, self);
}

void ferry_tensor_buffer_destroy(ferry_tensor_buffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    ferry_context *context = buffer->context;
    if (buffer->device) {
        context_dispose(context, &buffer->end);
        return;
    }
    /* A session of another context may be ending it, and must not wait for this one. */
    release(buffer);
    ferry_context_destroy(context);
}

static ferry_status describe(ferry_type type, const ferry_shape *shape, ferry_tensor *tensor,
                             ferry_error *error) {
    if (ferry_type_bits(type) < 8)
        return FAIL(error, FERRY_BAD_ARGUMENT, "no input or output has the element type %d", type);
    ferry_error cause;
    ferry_status status = shape_check(shape, &cause);
    if (status != FERRY_OK)
        return FAIL(error, status == FERRY_OVER_LIMIT ? status : FERRY_BAD_ARGUMENT, "%s",
                    cause.message);
    *tensor = (ferry_tensor){.size = sizeof *tensor, .name = "", .type = type, .shape = *shape};
    if (ferry_tensor_bytes(tensor) > FERRY_MAX_ARENA_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT, "a buffer of %s %s passes the limit of %llu bytes",
                    ferry_type_name(type), shape_text(shape).text, FERRY_MAX_ARENA_BYTES);
    return FERRY_OK;
}

/* Makes a buffer that has no memory yet. */
static ferry_status begin(ferry_context *context, ferry_type type, const ferry_shape *shape,
                          ferry_tensor_buffer **result, ferry_error *error) {
    if (!result)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the buffer");
    *result = NULL;
    ferry_tensor tensor;
    FERRY_TRY(describe(type, shape, &tensor, error));
    ferry_allocator allocator =
        allocator_or_default(context ? &context->backends.budget.source : NULL);
    ferry_tensor_buffer *self = memory_allocate(&allocator, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = (ferry_tensor_buffer){.tensor = tensor,
                                  .context = context_retain(context),
                                  .allocator = allocator,
                                  .references = 1,
                                  .end = {.release = release, .object = self}};
    *result = self;
    return FERRY_OK;
}

static ferry_status finish(ferry_tensor_buffer **buffer, ferry_status status) {
    if (status != FERRY_OK) {
        ferry_tensor_buffer_destroy(*buffer);
        *buffer = NULL;
    }
    return status;
}

/* Leaves `device` NULL for a backend that works in host memory. */
static ferry_status allocate_on_backend(ferry_tensor_buffer *self, const char *name,
                                        ferry_error *error) {
    backend *owner = NULL;
    FERRY_TRY(backend_open_named(&self->context->backends, span_of(name), &owner, error));
    if (backend_in_host_memory(owner) || ferry_tensor_bytes(&self->tensor) == 0)
        return FERRY_OK;
    FERRY_TRY(backend_check_alive(owner, error));
    self->device = owner;
    self->serial = ++self->context->buffers_made;
    FERRY_TRY(
        backend_allocate(owner, backend_tensor_bytes(owner, &self->tensor), &self->memory, error));
    return located_clear(tensor_buffer_located(self), error);
}

static ferry_status allocate(ferry_tensor_buffer *self, const char *name, ferry_error *error) {
    if (name && !self->context)
        return FAIL(error, FERRY_BAD_ARGUMENT, "a buffer in a backend's memory needs a context");
    if (name) {
        FERRY_TRY(context_enter(self->context, self, &never_cancelled, error));
        FERRY_TRY(context_leave(self->context, allocate_on_backend(self, name, error)));
    }
    if (self->device)
        return FERRY_OK;
    self->memory = memory_allocate(&self->allocator, ferry_tensor_bytes(&self->tensor));
    if (!self->memory)
        return FAIL_NO_MEMORY(error);
    memset(self->memory, 0, ferry_tensor_bytes(&self->tensor));
    return FERRY_OK;
}

ferry_status ferry_tensor_buffer_create(ferry_context *context, const char *backend_name,
                                        ferry_type type, ferry_shape shape,
                                        ferry_tensor_buffer **buffer, ferry_error *error) {
    FERRY_TRY(begin(context, type, &shape, buffer, error));
    return finish(buffer, allocate(*buffer, backend_name, error));
}

static ferry_status check_data(const ferry_tensor_buffer *self, const void *data, size_t bytes,
                               ferry_error *error) {
    if (!self)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the buffer is NULL");
    if (bytes != ferry_tensor_bytes(&self->tensor))
        return FAIL(error, FERRY_BAD_DATA, "the buffer is %s %s, which is %zu bytes, not %zu",
                    ferry_type_name(self->tensor.type), shape_text(&self->tensor.shape).text,
                    ferry_tensor_bytes(&self->tensor), bytes);
    return data || !bytes ? FERRY_OK : FAIL(error, FERRY_BAD_ARGUMENT, "the data is NULL");
}

ferry_status ferry_tensor_buffer_wrap(ferry_context *context, ferry_type type, ferry_shape shape,
                                      void *data, size_t bytes, ferry_tensor_buffer **buffer,
                                      ferry_error *error) {
    FERRY_TRY(begin(context, type, &shape, buffer, error));
    (*buffer)->is_wrapped = true;
    (*buffer)->memory = data;
    ferry_status status = check_data(*buffer, data, bytes, error);
    if (status == FERRY_OK && (uintptr_t)data % (ferry_type_bits(type) / 8))
        status = FAIL(error, FERRY_BAD_ARGUMENT, "the data is not aligned for %s",
                      ferry_type_name(type));
    return finish(buffer, status);
}

const ferry_tensor *ferry_tensor_buffer_describe(const ferry_tensor_buffer *buffer) {
    return buffer ? &buffer->tensor : NULL;
}

void *ferry_tensor_buffer_data(const ferry_tensor_buffer *buffer) {
    return buffer && !buffer->device ? buffer->memory : NULL;
}

ferry_status ferry_tensor_buffer_read(const ferry_tensor_buffer *buffer, void *data, size_t bytes,
                                      ferry_error *error) {
    FERRY_TRY(check_data(buffer, data, bytes, error));
    FERRY_TRY(context_enter(buffer->context, buffer, &never_cancelled, error));
    ferry_status status = FERRY_OK;
    if (buffer->device)
        status = located_read(tensor_buffer_located(buffer), data, error);
    else if (bytes)
        memmove(data, buffer->memory, bytes);
    return context_leave(buffer->context, status);
}

ferry_status ferry_tensor_buffer_write(ferry_tensor_buffer *buffer, const void *data, size_t bytes,
                                       ferry_error *error) {
    FERRY_TRY(check_data(buffer, data, bytes, error));
    FERRY_TRY(context_enter(buffer->context, buffer, &never_cancelled, error));
    ferry_status status = FERRY_OK;
    if (buffer->device)
        status = located_write(tensor_buffer_located(buffer), data, error);
    else if (bytes)
        memmove(buffer->memory, data, bytes);
    return context_leave(buffer->context, status);
}
