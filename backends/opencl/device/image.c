#include "opencl/device/image.h"

#include "opencl/device/memory.h"
#include "opencl/device/program.h"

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

enum { PROBE_BYTES = BUFFER_ALIGNMENT, PROBE_TURNS = 4 };

/* Each turn reads one half of the block as an image, and adds one to it in the other half. */
static ferry_status take_turns(const device *self, cl_kernel kernel, cl_mem block,
                               const buffer_image images[2]) {
    const size_t texels = PROBE_BYTES / (self->half ? 8 : 16), one = 1;
    FERRY_TRY(DEVICE_CALL(self, clEnqueueFillBuffer, self->queue, block, &(cl_uchar){0}, 1, 0,
                          (size_t)2 * PROBE_BYTES, 0, NULL, NULL));
    FERRY_TRY(DEVICE_CALL(self, clSetKernelArg, kernel, 1, sizeof(cl_mem), &block));
    for (cl_uint turn = 0; turn < PROBE_TURNS; turn++) {
        const cl_uint offset = (1 - turn % 2) * PROBE_BYTES;
        FERRY_TRY(
            DEVICE_CALL(self, clSetKernelArg, kernel, 0, sizeof(cl_mem), &images[turn % 2].handle));
        FERRY_TRY(DEVICE_CALL(self, clSetKernelArg, kernel, 2, sizeof offset, &offset));
        FERRY_TRY(DEVICE_CALL(self, clEnqueueNDRangeKernel, self->queue, kernel, 1, NULL, &texels,
                              &one, 0, NULL, NULL));
    }
    return FERRY_OK;
}

/* OpenCL does not promise that an image shows what a kernel has written through the parent of its
 * buffer, and a step's check, whose input comes from the host, would not notice. */
static bool images_follow_writes(device *self, cl_mem block, const buffer_image images[2]) {
    _Static_assert(PROBE_TURNS == 4, "the bits below are those of 4");
    const cl_uint wanted = self->half ? 0x44004400 : 0x40800000;
    const program *probe = NULL;
    if (find_program(self, "image_probe", self->half, "", &probe) != FERRY_OK)
        return false;
    cl_kernel kernel = driver.clCreateKernel(probe->handle, probe->name, NULL);
    if (!kernel)
        return false;
    cl_uint found[PROBE_BYTES / sizeof(cl_uint)] = {0};
    bool follows = take_turns(self, kernel, block, images) == FERRY_OK &&
                   DEVICE_CALL(self, clEnqueueReadBuffer, self->queue, block, CL_TRUE, 0,
                               sizeof found, found, 0, NULL, NULL) == FERRY_OK;
    driver.clReleaseKernel(kernel);
    for (size_t i = 0; i < COUNT_OF(found); i++)
        follows &= found[i] == wanted;
    return follows;
}

void find_image_limit(device *self) {
    size_t limit = 0;
    void *block = NULL;
    if (driver.clGetDeviceInfo(self->id, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, sizeof limit, &limit,
                               NULL) ||
        !limit || opencl_builder.allocate(self, (size_t)2 * PROBE_BYTES, &block) != FERRY_OK)
        return;
    buffer_image images[2] = {0};
    bool are_made = true;
    for (size_t i = 0; are_made && i < 2; i++)
        are_made = make_image(self, (ferry_buffer){block, i * PROBE_BYTES}, PROBE_BYTES, self->half,
                              &images[i]) == FERRY_OK;
    if (are_made && images_follow_writes(self, block, images))
        self->max_texels = limit;
    else
        self->host->log(self->host, FERRY_LOG_DEBUG, "images of sub-buffers do not work here");
    for (size_t i = 0; i < 2; i++)
        release_image(&images[i]);
    opencl_builder.release(self, block);
}
