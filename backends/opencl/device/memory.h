/* Device memory, and the host's way into it. A handle is a cl_mem. */
#ifndef FERRY_OPENCL_DEVICE_MEMORY_H
#define FERRY_OPENCL_DEVICE_MEMORY_H

#include "opencl/device/device.h"

/* The most that known devices ask of a sub-buffer, through which a tensor becomes an image. */
enum { BUFFER_ALIGNMENT = 512 };

extern const ferry_tensor_builder opencl_builder;
extern const ferry_tensor_registry opencl_registry;

void release_stages(device *self);
ferry_status make_sub_buffer(const device *self, ferry_buffer start, size_t bytes, cl_mem *made);
ferry_status import_buffer(void *context, const ferry_tensor *tensor, const ferry_handle *handle,
                           void **memory);

#endif
