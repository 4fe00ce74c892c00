/* Programs, each with one kernel, built from the files in kernels/ or loaded from the cache. */
#ifndef FERRY_OPENCL_DEVICE_PROGRAM_H
#define FERRY_OPENCL_DEVICE_PROGRAM_H

#include "opencl/device/device.h"

typedef struct kernel_source {
    const char *name, *text;
} kernel_source;

/* Made at build time, and ended by a NULL name. */
extern const kernel_source kernel_sources[];

typedef struct program {
    struct program *next;
    const char *name;
    bool half;
    char options[224];
    uint64_t key; /* of the device, the driver, the source and the options */
    cl_program handle;
    size_t max_group; /* a power of two */
} program;

/* The program whose file and kernel are called `name`, a static string. The device owns it. */
ferry_status find_program(device *self, const char *name, bool half, const char *defines,
                          const program **found);
void release_programs(device *self);

#endif
