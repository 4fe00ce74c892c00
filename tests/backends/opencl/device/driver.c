#include "backends/opencl/device/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

driver_state driver;

#define EXPORT __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool fails(void) {
    return ++driver.calls == driver.failing_call;
}

/* A function that returns a status. */
#define CALL(function, parameters, ...)                                                            \
    EXPORT cl_int function parameters {                                                            \
        return fails() ? CL_OUT_OF_RESOURCES : REAL(function)(__VA_ARGS__);                        \
    }

/* One that moves as many bytes as its parameter `bytes` says. */
#define MOVE(function, parameters, ...)                                                            \
    EXPORT cl_int function parameters {                                                            \
        driver.moved_bytes += bytes;                                                               \
        return fails() ? CL_OUT_OF_RESOURCES : REAL(function)(__VA_ARGS__);                        \
    }

/* The body of one that returns an object, and its status through `code`. */
#define MAKE(function, ...)                                                                        \
    if (fails()) {                                                                                 \
        if (code)                                                                                  \
            *code = CL_OUT_OF_RESOURCES;                                                           \
        return NULL;                                                                               \
    }                                                                                              \
    void *made = REAL(function)(__VA_ARGS__, code);                                                \
    driver.live_objects += made != NULL;                                                           \
    return made

#define RELEASE(function, type)                                                                    \
    EXPORT cl_int function(type object) {                                                          \
        driver.live_objects--;                                                                     \
        return REAL(function)(object);                                                             \
    }

#define RETAIN(function, type)                                                                     \
    EXPORT cl_int function(type object) {                                                          \
        driver.live_objects++;                                                                     \
        return REAL(function)(object);                                                             \
    }

#define EVENTS cl_uint waits, const cl_event *list, cl_event *event
#define SAME_EVENTS waits, list, event
#define ANSWER size_t room, void *value, size_t *bytes

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

RETAIN(clRetainContext, cl_context)
RETAIN(clRetainCommandQueue, cl_command_queue)
RETAIN(clRetainMemObject, cl_mem)
RELEASE(clReleaseContext, cl_context)
RELEASE(clReleaseCommandQueue, cl_command_queue)
RELEASE(clReleaseMemObject, cl_mem)
RELEASE(clReleaseProgram, cl_program)
RELEASE(clReleaseKernel, cl_kernel)

CALL(clGetDeviceIDs,
     (cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
      cl_uint *count),
     platform, type, room, ids, count)
CALL(clBuildProgram,
     (cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
      void (*notify)(cl_program, void *), void *user),
     program, count, ids, options, notify, user)
CALL(clGetProgramInfo, (cl_program program, cl_program_info name, ANSWER), program, name, room,
     value, bytes)
CALL(clGetKernelWorkGroupInfo,
     (cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info name, ANSWER), kernel, id, name,
     room, value, bytes)
CALL(clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t bytes, const void *value), kernel,
     index, bytes, value)
CALL(clFlush, (cl_command_queue queue), queue)
MOVE(clEnqueueReadBuffer,
     (cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset, size_t bytes,
      void *data, EVENTS),
     queue, memory, blocks, offset, bytes, data, SAME_EVENTS)
MOVE(clEnqueueCopyBuffer,
     (cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
      size_t bytes, EVENTS),
     queue, from, to, from_offset, to_offset, bytes, SAME_EVENTS)
CALL(clEnqueueFillBuffer,
     (cl_command_queue queue, cl_mem memory, const void *pattern, size_t width, size_t offset,
      size_t bytes, EVENTS),
     queue, memory, pattern, width, offset, bytes, SAME_EVENTS)

EXPORT cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks,
                                   size_t offset, size_t bytes, const void *data, EVENTS) {
    driver.moved_bytes += bytes;
    driver.pending_writes += !blocks;
    return fails() ? CL_OUT_OF_RESOURCES
                   : REAL(clEnqueueWriteBuffer)(queue, memory, blocks, offset, bytes, data,
                                                SAME_EVENTS);
}

EXPORT cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *count) {
    const cl_int no_platform = -1001;
    return fails() || driver.has_no_platform ? no_platform
                                             : REAL(clGetPlatformIDs)(room, ids, count);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id id, cl_device_info name, ANSWER) {
    if (fails())
        return CL_OUT_OF_RESOURCES;
    cl_int code = REAL(clGetDeviceInfo)(id, name, room, value, bytes);
    if (name == CL_DEVICE_TYPE && driver.type)
        memcpy(value, &driver.type, sizeof driver.type);
    if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE && driver.max_group)
        memcpy(value, &driver.max_group, sizeof driver.max_group);
    if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && driver.max_block_bytes)
        memcpy(value, &driver.max_block_bytes, sizeof driver.max_block_bytes);
    if (name == CL_DEVICE_LOCAL_MEM_SIZE && driver.local_bytes)
        memcpy(value, &driver.local_bytes, sizeof driver.local_bytes);
    if (name == CL_DEVICE_EXTENSIONS && driver.extensions)
        snprintf(value, room, "%s", driver.extensions);
    return code;
}

/* These two do their work even when they fail, or the driver would be left holding the test's
 * memory. */
EXPORT cl_int clFinish(cl_command_queue queue) {
    cl_int code = REAL(clFinish)(queue);
    driver.finishes++;
    driver.pending_writes = 0;
    return fails() ? CL_OUT_OF_RESOURCES : code;
}

EXPORT cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void *data, EVENTS) {
    cl_int code = REAL(clEnqueueUnmapMemObject)(queue, memory, data, SAME_EVENTS);
    driver.live_objects--;
    return fails() ? CL_OUT_OF_RESOURCES : code;
}

EXPORT cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                     const size_t *start, const size_t *items, const size_t *group,
                                     EVENTS) {
    size_t size = group[0] * group[1] * group[2];
    driver.largest_group = size > driver.largest_group ? size : driver.largest_group;
    driver.work_items += items[0] * items[1] * items[2];
    if (fails())
        return CL_OUT_OF_RESOURCES;
    char name[64] = "";
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (driver.spoiled_kernel && strcmp(name, driver.spoiled_kernel) == 0) {
        driver.spoiled_launches++;
        return driver.spoiled_status;
    }
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, start, items, group, SAME_EVENTS);
}

EXPORT void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks,
                                cl_map_flags flags, size_t offset, size_t bytes, EVENTS,
                                cl_int *code) {
    driver.maps++;
    driver.moved_bytes += bytes;
    MAKE(clEnqueueMapBuffer, queue, memory, blocks, flags, offset, bytes, SAME_EVENTS);
}

EXPORT cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                                  const cl_device_id *ids,
                                  void (*notify)(const char *, const void *, size_t, void *),
                                  void *user, cl_int *code) {
    MAKE(clCreateContext, properties, count, ids, notify, user);
}

EXPORT cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id,
                                             cl_command_queue_properties properties, cl_int *code) {
    MAKE(clCreateCommandQueue, context, id, properties);
}

EXPORT cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *data,
                             cl_int *code) {
    driver.buffers_made++;
    MAKE(clCreateBuffer, context, flags, bytes, data);
}

EXPORT cl_mem clCreateSubBuffer(cl_mem whole, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *range, cl_int *code) {
    MAKE(clCreateSubBuffer, whole, flags, type, range);
}

EXPORT cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                            const cl_image_desc *form, void *data, cl_int *code) {
    MAKE(clCreateImage, context, flags, format, form, data);
}

EXPORT cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                            const size_t *lengths, cl_int *code) {
    const char *spoiled = "#error spoiled on purpose\n";
    driver.sources_built++;
    MAKE(clCreateProgramWithSource, context, driver.spoils_source ? 1 : count,
         driver.spoils_source ? &spoiled : texts, lengths);
}

EXPORT cl_program clCreateProgramWithBinary(cl_context context, cl_uint count,
                                            const cl_device_id *ids, const size_t *lengths,
                                            const unsigned char **binaries, cl_int *codes,
                                            cl_int *code) {
    MAKE(clCreateProgramWithBinary, context, count, ids, lengths, binaries, codes);
}

EXPORT cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code) {
    MAKE(clCreateKernel, program, name);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
