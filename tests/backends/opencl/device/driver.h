/* Stands between the plugin and the OpenCL driver, to count its calls, fail them, and describe
 * another kind of device. */
#ifndef FERRY_TESTS_BACKENDS_OPENCL_DEVICE_DRIVER_H
#define FERRY_TESTS_BACKENDS_OPENCL_DEVICE_DRIVER_H

#include <CL/cl.h>
#include <stdbool.h>

typedef struct driver_state {
    long calls, failing_call; /* counted from 1; releases are not counted */
    long live_objects;
    long sources_built, finishes, maps, buffers_made;
    size_t largest_group, work_items;
    size_t moved_bytes; /* read, written, copied or mapped */

    long spoiled_launches;
    long pending_writes; /* enqueued without blocking since the last clFinish */

    bool has_no_platform, spoils_source;
    const char *spoiled_kernel; /* its launches do nothing, and return the status below */
    cl_int spoiled_status;

    cl_device_type type; /* each of these replaces the device's own unless it is 0 */
    size_t max_group;
    cl_ulong max_block_bytes, local_bytes;
    const char *extensions;
} driver_state;

extern driver_state driver;

#endif
