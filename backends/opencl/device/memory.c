#include "opencl/device/memory.h"

static ferry_status make_buffer(const device *self, size_t bytes, bool host_visible, cl_mem *made) {
    if (bytes > self->max_block_bytes)
        return self->host->fail(self->host, FERRY_NO_MEMORY,
                                "%zu bytes are needed in one block, but the device allows %llu",
                                bytes, (unsigned long long)self->max_block_bytes);
    cl_int code = CL_SUCCESS;
    cl_mem_flags flags = CL_MEM_READ_WRITE | (host_visible ? CL_MEM_ALLOC_HOST_PTR : 0);
    *made = driver.clCreateBuffer(self->context, flags, bytes ? bytes : 1, NULL, &code);
    return device_check(self, code, "clCreateBuffer");
}

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    const device *self = context;
    cl_mem made = NULL;
    FERRY_TRY(make_buffer(self, bytes, self->maps, &made));
    *memory = made;
    return FERRY_OK;
}

static void release(void *context, void *memory) {
    (void)context;
    driver.clReleaseMemObject(memory);
}

static ferry_status map_range(const device *self, ferry_buffer buffer, size_t bytes,
                              ferry_access access, void **data) {
    cl_map_flags flags = access == FERRY_READ    ? CL_MAP_READ
                         : access == FERRY_WRITE ? CL_MAP_WRITE_INVALIDATE_REGION
                                                 : CL_MAP_READ | CL_MAP_WRITE;
    cl_int code = CL_SUCCESS;
    *data = driver.clEnqueueMapBuffer(self->queue, buffer.memory, CL_TRUE, flags, buffer.offset,
                                      bytes, 0, NULL, NULL, &code);
    return device_check(self, code, "clEnqueueMapBuffer");
}

static void release_stage(const device *self, staging *stage) {
    if (stage->data)
        driver.clEnqueueUnmapMemObject(self->queue, stage->memory, stage->data, 0, NULL, NULL);
    if (stage->memory)
        driver.clReleaseMemObject(stage->memory);
    *stage = (staging){0};
}

void release_stages(device *self) {
    for (size_t i = 0; i < COUNT_OF(self->stages); i++)
        release_stage(self, &self->stages[i]);
}

/* A stage only grows, so a run that has been seen before allocates nothing. */
static ferry_status reserve_stage(const device *self, staging *stage, size_t bytes) {
    if (stage->bytes >= bytes)
        return FERRY_OK;
    release_stage(self, stage);
    FERRY_TRY(make_buffer(self, bytes, true, &stage->memory));
    FERRY_TRY(
        map_range(self, (ferry_buffer){stage->memory}, bytes, FERRY_READ_WRITE, &stage->data));
    stage->bytes = bytes;
    return FERRY_OK;
}

static ferry_status read_tensor(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                                void *data) {
    return queue_read(context, buffer, ferry_tensor_bytes(tensor), data);
}

static ferry_status write_tensor(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                                 const void *data) {
    return queue_write(context, buffer, ferry_tensor_bytes(tensor), data);
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    device *self = context;
    if (self->queued.reports)
        FERRY_TRY(queue_wait(self));
    if (self->maps) {
        FERRY_TRY(map_range(self, buffer, ferry_tensor_bytes(tensor), access, data));
        self->queued.tally.host_bytes += ferry_tensor_bytes(tensor);
        return queue_has_waited(self);
    }
    staging *stage = &self->stages[self->stages[0].in_use];
    FERRY_TRY(reserve_stage(self, stage, ferry_tensor_bytes(tensor)));
    /* Either call also waits until the stage's last upload has left it. */
    if (access & FERRY_READ)
        FERRY_TRY(read_tensor(self, tensor, buffer, stage->data));
    else
        FERRY_TRY(queue_wait(self));
    stage->in_use = true;
    *data = stage->data;
    return FERRY_OK;
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    device *self = context;
    self->queued.is_busy |= access & FERRY_WRITE;
    if (self->maps)
        return DEVICE_CALL(self, clEnqueueUnmapMemObject, self->queue, buffer.memory, data, 0, NULL,
                           NULL);
    self->stages[self->stages[1].data == data].in_use = false;
    if (!(access & FERRY_WRITE))
        return FERRY_OK;
    self->queued.tally.host_bytes += ferry_tensor_bytes(tensor);
    return DEVICE_CALL(self, clEnqueueWriteBuffer, self->queue, buffer.memory, CL_FALSE,
                       buffer.offset, ferry_tensor_bytes(tensor), data, 0, NULL, NULL);
}

static ferry_status copy(void *context, const ferry_tensor *tensor, ferry_buffer from,
                         ferry_buffer to) {
    device *self = context;
    if (from.memory == to.memory && from.offset == to.offset)
        return FERRY_OK;
    self->queued.is_busy = true;
    self->queued.tally.launches++;
    self->queued.tally.device_bytes += 2 * (uint64_t)ferry_tensor_bytes(tensor);
    return DEVICE_CALL(self, clEnqueueCopyBuffer, self->queue, from.memory, to.memory, from.offset,
                       to.offset, ferry_tensor_bytes(tensor), 0, NULL, NULL);
}

static size_t largest_block(void *context) {
    return (size_t)((const device *)context)->max_block_bytes;
}

const ferry_tensor_builder opencl_builder = {
    sizeof opencl_builder,          BUFFER_ALIGNMENT,       allocate, release,
    .largest_block = largest_block, .import = import_buffer};
const ferry_tensor_registry opencl_registry = {sizeof opencl_registry, map, unmap, read_tensor,
                                               write_tensor,           copy};
