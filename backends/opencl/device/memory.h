/* Device memory, and the host's way into it. A handle is a cl_mem. */
#ifndef FERRY_OPENCL_DEVICE_MEMORY_H
#define FERRY_OPENCL_DEVICE_MEMORY_H

#include "opencl/device/device.h"

enum { BUFFER_ALIGNMENT = 128 };

extern const ferry_tensor_builder opencl_builder;
extern const ferry_tensor_registry opencl_registry;

void release_stages(device *self);

#endif
