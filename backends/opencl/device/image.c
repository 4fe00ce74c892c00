#include "opencl/device/image.h"

#include "opencl/device/memory.h"

void release_image(buffer_image *self) {
    if (self->handle)
        driver.clReleaseMemObject(self->handle);
    if (self->memory)
        driver.clReleaseMemObject(self->memory);
    *self = (buffer_image){0};
}

/* The image covers only its tensor, since the kernel writes to the rest of the block. */
ferry_status make_image(const device *self, ferry_buffer start, size_t bytes, bool half,
                        buffer_image *made) {
    release_image(made);
    FERRY_TRY(make_sub_buffer(self, start, bytes, &made->memory));
    cl_image_format texel = {CL_RGBA, half ? CL_HALF_FLOAT : CL_FLOAT};
    cl_image_desc form = {CL_MEM_OBJECT_IMAGE1D_BUFFER, bytes / (half ? 8 : 16)};
    form.buffer = made->memory;
    cl_int code = CL_SUCCESS;
    made->handle =
        driver.clCreateImage(self->context, CL_MEM_READ_ONLY, &texel, &form, NULL, &code);
    return device_check(self, code, "clCreateImage");
}

void find_image_limit(device *self) {
    const size_t bytes = BUFFER_ALIGNMENT;
    size_t limit = 0;
    void *block = NULL;
    if (driver.clGetDeviceInfo(self->id, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, sizeof limit, &limit,
                               NULL) ||
        !limit || opencl_builder.allocate(self, 2 * bytes, &block) != FERRY_OK)
        return;
    buffer_image image = {0};
    if (make_image(self, (ferry_buffer){block, bytes}, bytes, self->half, &image) == FERRY_OK)
        self->max_texels = limit;
    release_image(&image);
    opencl_builder.release(self, block);
}
