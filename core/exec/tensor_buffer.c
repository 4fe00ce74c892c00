#include "exec/tensor_buffer.h"

#include "base/cancel.h"
#include "ferry/devices.h"
#include "graph/operator_table.h"

#include <string.h>

static const ferry_cancel_flag never_cancelled = CANCEL_BARRED;

static void release(void *object) {
    ferry_tensor_buffer *self = object;
    ferry_allocator allocator = self->allocator;
    shared_memory_close(&self->mapping);
    if (self->device)
        backend_release(self->device, self->memory,
                        self->is_wrapped ? 0 : backend_tensor_bytes(self->device, &self->tensor));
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
    if (type == FERRY_STRING)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "a buffer cannot hold strings: pass them to ferry_session_set_input()");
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

/* ---- Imports ---- */

static ferry_status check_handle(const ferry_tensor_buffer *self, const ferry_handle *handle,
                                 ferry_error *error) {
    if (handle->kind < FERRY_HANDLE_DMA_BUF || handle->kind > FERRY_HANDLE_NATIVE)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the handle has no known kind: use FERRY_HANDLE()");
    if (handle->kind == FERRY_HANDLE_DMA_BUF ? handle->descriptor < 0 : !handle->object)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the handle lacks its %s",
                    handle->kind == FERRY_HANDLE_DMA_BUF ? "descriptor" : "object");
    if (handle->offset % (ferry_type_bits(self->tensor.type) / 8))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the offset %zu is not aligned for %s",
                    handle->offset, ferry_type_name(self->tensor.type));
    return FERRY_OK;
}

/* Leaves `device` NULL if the host is to map the memory. */
static ferry_status import_on_backend(ferry_tensor_buffer *self, const char *name,
                                      const ferry_handle *handle, ferry_error *error) {
    backend *owner = NULL;
    ferry_error cause;
    FERRY_TRY(backend_open_named(&self->context->backends, span_of(name), &owner, error));
    ferry_status status = backend_import(owner, &self->tensor, handle, &self->memory, &cause);
    if (status == FERRY_OK) {
        self->device = owner;
        self->serial = ++self->context->buffers_made;
    } else if (status == FERRY_UNSUPPORTED && handle->kind != FERRY_HANDLE_NATIVE) {
        log_write(&self->context->backends.settings, FERRY_LOG_INFO, "%s; the host maps it",
                  cause.message);
        return FERRY_OK;
    }
    return error_pass(status, &cause, error);
}

static ferry_status import(ferry_tensor_buffer *self, const char *name, const ferry_handle *handle,
                           ferry_error *error) {
    FERRY_TRY(check_handle(self, handle, error));
    if (name && !self->context)
        return FAIL(error, FERRY_BAD_ARGUMENT, "a buffer in a backend's memory needs a context");
    if (name) {
        FERRY_TRY(context_enter(self->context, self, &never_cancelled, error));
        FERRY_TRY(context_leave(self->context, import_on_backend(self, name, handle, error)));
    }
    if (self->device)
        return FERRY_OK;
    if (handle->kind == FERRY_HANDLE_NATIVE)
        return FAIL(error, FERRY_UNSUPPORTED, "only a backend can import a native handle: name it");
    const char *problem =
        shared_memory_open(&self->mapping, handle, ferry_tensor_bytes(&self->tensor));
    if (problem)
        return FAIL(error, FERRY_BAD_ARGUMENT, "cannot map the %s as %s %s: %s",
                    handle->kind == FERRY_HANDLE_DMA_BUF ? "dma-buf" : "AHardwareBuffer",
                    ferry_type_name(self->tensor.type), shape_text(&self->tensor.shape).text,
                    problem);
    return FERRY_OK;
}

ferry_status ferry_tensor_buffer_import(ferry_context *context, const char *backend_name,
                                        ferry_type type, ferry_shape shape,
                                        const ferry_handle *handle, ferry_tensor_buffer **buffer,
                                        ferry_error *error) {
    ferry_handle given;
    copy_sized(&given, sizeof given, handle);
    given.size = sizeof given;
    FERRY_TRY(begin(context, type, &shape, buffer, error));
    (*buffer)->is_wrapped = true;
    return finish(buffer, import(*buffer, backend_name, &given, error));
}

ferry_status tensor_buffer_check_access(const ferry_tensor_buffer *self, bool writes,
                                        ferry_error *error) {
    if (!tensor_buffer_is_mapped(self) ||
        (writes ? self->mapping.is_writable : self->mapping.is_readable))
        return FERRY_OK;
    return FAIL(error, FERRY_BAD_ARGUMENT, "the imported memory does not let the processor %s it",
                writes ? "write" : "read");
}

static ferry_status check_reached(const char *problem, ferry_error *error) {
    return problem ? FAIL(error, FERRY_IO_ERROR, "cannot synchronise imported memory: %s", problem)
                   : FERRY_OK;
}

ferry_status tensor_buffer_begin(const ferry_tensor_buffer *self, bool writes, void **data,
                                 ferry_error *error) {
    *data = self->memory;
    if (!tensor_buffer_is_mapped(self))
        return FERRY_OK;
    FERRY_TRY(tensor_buffer_check_access(self, writes, error));
    return check_reached(shared_memory_begin(&self->mapping, writes, data), error);
}

ferry_status tensor_buffer_end(const ferry_tensor_buffer *self, bool writes, ferry_error *error) {
    return tensor_buffer_is_mapped(self)
               ? check_reached(shared_memory_end(&self->mapping, writes), error)
               : FERRY_OK;
}

/* ---- Using a buffer ---- */

const char *ferry_tensor_buffer_backend(const ferry_tensor_buffer *buffer) {
    return buffer && buffer->device ? buffer->device->name : NULL;
}

const ferry_tensor *ferry_tensor_buffer_describe(const ferry_tensor_buffer *buffer) {
    return buffer ? &buffer->tensor : NULL;
}

void *ferry_tensor_buffer_data(const ferry_tensor_buffer *buffer) {
    return buffer && !buffer->device ? buffer->memory : NULL;
}

/* Reads into `to`, or if that is NULL, writes what is in `from`. */
static ferry_status copy_on_host(const ferry_tensor_buffer *self, void *to, const void *from,
                                 ferry_error *error) {
    void *own = NULL;
    FERRY_TRY(tensor_buffer_begin(self, !to, &own, error));
    memmove(to ? to : own, to ? own : from, ferry_tensor_bytes(&self->tensor));
    return tensor_buffer_end(self, !to, error);
}

ferry_status ferry_tensor_buffer_read(const ferry_tensor_buffer *buffer, void *data, size_t bytes,
                                      ferry_error *error) {
    FERRY_TRY(check_data(buffer, data, bytes, error));
    FERRY_TRY(context_enter(buffer->context, buffer, &never_cancelled, error));
    ferry_status status = FERRY_OK;
    if (buffer->device)
        status = located_read(tensor_buffer_located(buffer), data, error);
    else if (bytes)
        status = copy_on_host(buffer, data, NULL, error);
    return context_leave(buffer->context, status);
}

/* The app can reach its own memory outside the device's order of work, so that write must end. */
ferry_status tensor_buffer_upload(const ferry_tensor_buffer *self, const void *data,
                                  ferry_error *error) {
    FERRY_TRY(located_write(tensor_buffer_located(self), data, error));
    return self->is_wrapped ? backend_wait(self->device, error) : FERRY_OK;
}

ferry_status ferry_tensor_buffer_write(ferry_tensor_buffer *buffer, const void *data, size_t bytes,
                                       ferry_error *error) {
    FERRY_TRY(check_data(buffer, data, bytes, error));
    FERRY_TRY(context_enter(buffer->context, buffer, &never_cancelled, error));
    ferry_status status = FERRY_OK;
    if (buffer->device)
        status = tensor_buffer_upload(buffer, data, error);
    else if (bytes)
        status = copy_on_host(buffer, NULL, data, error);
    return context_leave(buffer->context, status);
}
