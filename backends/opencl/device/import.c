/* The app's own OpenCL objects: its context, its queue, and its buffers. */
#include "opencl/device/memory.h"

#define MEMORY_INFO(self, memory, property, value)                                                 \
    DEVICE_CALL(self, clGetMemObjectInfo, memory, property, sizeof(value), &(value), NULL)
#define QUEUE_INFO(self, queue, property, value)                                                   \
    DEVICE_CALL(self, clGetCommandQueueInfo, queue, property, sizeof(value), &(value), NULL)
#define REFUSE(self, ...) (self)->host->fail((self)->host, FERRY_BAD_ARGUMENT, __VA_ARGS__)

ferry_status adopt_objects(device *self) {
    cl_context context = self->host->object(self->host, "context"), given = context;
    cl_command_queue queue = self->host->object(self->host, "queue");
    if (queue) {
        cl_command_queue_properties properties = 0;
        FERRY_TRY(QUEUE_INFO(self, queue, CL_QUEUE_PROPERTIES, properties));
        FERRY_TRY(QUEUE_INFO(self, queue, CL_QUEUE_CONTEXT, context));
        FERRY_TRY(QUEUE_INFO(self, queue, CL_QUEUE_DEVICE, self->id));
        if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
            return REFUSE(self, "opencl.queue must run its commands in order");
        if (given && given != context)
            return REFUSE(self, "opencl.queue belongs to another context than opencl.context");
        FERRY_TRY(DEVICE_CALL(self, clRetainCommandQueue, queue));
        self->queue = queue;
    }
    if (context)
        FERRY_TRY(DEVICE_CALL(self, clRetainContext, context));
    self->context = context;
    return FERRY_OK;
}

ferry_status make_sub_buffer(const device *self, ferry_buffer start, size_t bytes, cl_mem *made) {
    cl_mem whole = NULL;
    cl_buffer_region range = {0, bytes};
    FERRY_TRY(MEMORY_INFO(self, start.memory, CL_MEM_ASSOCIATED_MEMOBJECT, whole));
    FERRY_TRY(MEMORY_INFO(self, start.memory, CL_MEM_OFFSET, range.origin));
    range.origin += start.offset;
    cl_int code = CL_SUCCESS;
    *made = driver.clCreateSubBuffer(whole ? whole : start.memory, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                     &range, &code);
    return device_check(self, code, "clCreateSubBuffer");
}

ferry_status import_buffer(void *context, const ferry_tensor *tensor, const ferry_handle *handle,
                           void **memory) {
    const device *self = context;
    if (handle->kind != FERRY_HANDLE_NATIVE)
        return self->host->fail(self->host, FERRY_UNSUPPORTED, "it imports only a cl_mem");
    cl_mem given = handle->object;
    cl_context owner = NULL;
    cl_mem_object_type type = 0;
    cl_mem_flags flags = 0;
    size_t room = 0, bytes = ferry_tensor_bytes(tensor);
    if (!given || MEMORY_INFO(self, given, CL_MEM_TYPE, type) != FERRY_OK ||
        type != CL_MEM_OBJECT_BUFFER)
        return REFUSE(self, "the handle's object is not an OpenCL buffer");
    FERRY_TRY(MEMORY_INFO(self, given, CL_MEM_CONTEXT, owner));
    FERRY_TRY(MEMORY_INFO(self, given, CL_MEM_FLAGS, flags));
    FERRY_TRY(MEMORY_INFO(self, given, CL_MEM_SIZE, room));
    if (owner != self->context)
        return REFUSE(self, "the buffer is of another OpenCL context: give that one as "
                            "opencl.context among the backend objects");
    /* Whether it will be an input or an output is not known here, and no driver need check. */
    if (flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY))
        return REFUSE(self, "the buffer must be made with CL_MEM_READ_WRITE");
    if (handle->offset > room || bytes > room - handle->offset)
        return REFUSE(self, "the buffer has %zu bytes, but the tensor needs %zu from offset %zu",
                      room, bytes, handle->offset);
    if (handle->offset % self->base_alignment)
        return REFUSE(self, "the offset must be a multiple of %zu on this device",
                      self->base_alignment);
    cl_mem made = given;
    if (handle->offset && bytes)
        FERRY_TRY(make_sub_buffer(self, (ferry_buffer){given, handle->offset}, bytes, &made));
    else
        FERRY_TRY(DEVICE_CALL(self, clRetainMemObject, given));
    *memory = made;
    return FERRY_OK;
}
