#include "opencl/device/device.h"

#include "opencl/device/memory.h"
#include "opencl/device/program.h"
#include "opencl/kernels/params.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define QUERY(self, property, value)                                                               \
    DEVICE_CALL(self, clGetDeviceInfo, (self)->id, property, sizeof(value), &(value), NULL)

ferry_status device_check(const device *self, cl_int code, const char *call) {
    const ferry_host *host = self->host;
    if (code == CL_SUCCESS)
        return FERRY_OK;
    if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY)
        return host->fail(host, FERRY_NO_MEMORY, "%s ran out of memory (OpenCL error %d)", call,
                          code);
    return host->fail(host, FERRY_BACKEND_ERROR, "%s failed with OpenCL error %d", call, code);
}

void *device_host_memory(const device *self, size_t bytes) {
    void *memory = self->host->allocate(self->host, bytes);
    if (!memory) {
        self->host->fail(self->host, FERRY_NO_MEMORY, "no memory for %zu bytes", bytes);
        return NULL;
    }
    return memset(memory, 0, bytes);
}

/* Reads an option that is `yes`, `no`, or "auto", which leaves the value as it is. */
static ferry_status read_switch(const ferry_host *host, const char *key, const char *yes,
                                const char *no, bool *value) {
    const char *text = host->option(host, key);
    if (!text || !*text || strcasecmp(text, "auto") == 0)
        return FERRY_OK;
    *value = strcasecmp(text, yes) == 0;
    if (*value || strcasecmp(text, no) == 0)
        return FERRY_OK;
    return host->fail(host, FERRY_BAD_ARGUMENT,
                      "the opencl option %s is \"%s\", but must be auto, %s or %s", key, text, yes,
                      no);
}

static ferry_status read_limits(device *self) {
    cl_uint units = 0;
    cl_ulong local_bytes = 0, block_bytes = 0;
    size_t group = 0, sides[16] = {0};
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_COMPUTE_UNITS, units));
    FERRY_TRY(QUERY(self, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_MEM_ALLOC_SIZE, block_bytes));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_WORK_GROUP_SIZE, group));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides));
    self->compute_units = units ? (int)units : 1;
    self->local_bytes = local_bytes;
    self->max_block_bytes = block_bytes;
    size_t most = MAX_GROUP;
    while (most > 1 && (most > group || most > sides[0] || most > sides[1] * sides[1]))
        most /= 2;
    self->max_group = most;
    return FERRY_OK;
}

static ferry_status choose_habits(device *self) {
    const ferry_host *host = self->host;
    cl_device_type type = 0;
    cl_bool unified = CL_FALSE;
    cl_uint width = 0;
    FERRY_TRY(QUERY(self, CL_DEVICE_TYPE, type));
    FERRY_TRY(QUERY(self, CL_DEVICE_HOST_UNIFIED_MEMORY, unified));
    FERRY_TRY(QUERY(self, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, width));
    self->serial = (type & CL_DEVICE_TYPE_CPU) && !(type & CL_DEVICE_TYPE_GPU);
    self->tunes = !(type & CL_DEVICE_TYPE_CPU);
    self->maps = unified;
    FERRY_TRY(read_switch(host, "kernels", "cpu", "gpu", &self->serial));
    FERRY_TRY(read_switch(host, "memory", "map", "copy", &self->maps));
    FERRY_TRY(read_switch(host, "precision", "float16", "float32", &self->half));
    FERRY_TRY(read_switch(host, "tune", "on", "off", &self->tunes));
    self->vector = !self->serial ? 1 : width >= 16 ? 16 : width >= 8 ? 8 : 4;
    return FERRY_OK;
}

static void identify(device *self) {
    char name[128], version[256], driver[128];
    device_text(self->id, CL_DEVICE_NAME, name, sizeof name);
    device_text(self->id, CL_DEVICE_VERSION, version, sizeof version);
    device_text(self->id, CL_DRIVER_VERSION, driver, sizeof driver);
    self->identity = hash_text(self, hash_text(self, hash_text(self, 0, name), version), driver);
    snprintf(self->description, sizeof self->description,
             "%s, %.10s, driver %s, %d compute units, %s", name, version, driver,
             self->compute_units, self->half ? "float16" : "float32");
}

static ferry_status open_device(device *self) {
    FERRY_TRY(device_choose(self));
    FERRY_TRY(read_limits(self));
    FERRY_TRY(choose_habits(self));
    identify(self);
    cl_platform_id platform = NULL;
    FERRY_TRY(QUERY(self, CL_DEVICE_PLATFORM, platform));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int code = CL_SUCCESS;
    self->context = clCreateContext(properties, 1, &self->id, NULL, NULL, &code);
    FERRY_TRY(device_check(self, code, "clCreateContext"));
    self->queue = clCreateCommandQueue(self->context, self->id, 0, &code);
    return device_check(self, code, "clCreateCommandQueue");
}

ferry_status device_create(const ferry_host *host, device **created) {
    device start = {.host = host};
    device *self = device_host_memory(&start, sizeof *self);
    if (!self)
        return FERRY_NO_MEMORY;
    *self = start;
    ferry_status status = open_device(self);
    if (status == FERRY_OK)
        *created = self;
    else
        device_destroy(self);
    return status;
}

void device_destroy(device *self) {
    if (!self)
        return;
    if (self->queue) {
        release_stages(self);
        clFinish(self->queue);
        clReleaseCommandQueue(self->queue);
    }
    release_programs(self);
    if (self->context)
        clReleaseContext(self->context);
    if (self->tuning.records)
        self->host->release(self->host, self->tuning.records);
    self->host->release(self->host, self);
}
