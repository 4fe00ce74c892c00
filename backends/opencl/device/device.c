#include "opencl/device/device.h"

#include "opencl/device/dot_products.h"
#include "opencl/device/image.h"
#include "opencl/device/memory.h"
#include "opencl/device/program.h"
#include "opencl/kernels/params.h"

#include <CL/cl_ext.h>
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

/* The host has checked each option against the values that backend.c lists. */
static bool option_is(const ferry_host *host, const char *key, const char *value) {
    const char *text = host->option(host, key);
    return text && strcasecmp(text, value) == 0;
}

static bool read_switch(const ferry_host *host, const char *key, const char *yes, const char *no,
                        bool automatic) {
    return option_is(host, key, yes) || (automatic && !option_is(host, key, no));
}

static preference read_preference(const ferry_host *host, const char *key, const char *yes,
                                  const char *no, preference automatic) {
    return option_is(host, key, yes) ? ALWAYS : option_is(host, key, no) ? NEVER : automatic;
}

static ferry_status read_limits(device *self) {
    cl_uint units = 0, alignment_bits = 0;
    cl_ulong local_bytes = 0, block_bytes = 0;
    size_t group = 0, sides[16] = {0};
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_COMPUTE_UNITS, units));
    FERRY_TRY(QUERY(self, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_MEM_ALLOC_SIZE, block_bytes));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_WORK_GROUP_SIZE, group));
    FERRY_TRY(QUERY(self, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides));
    FERRY_TRY(QUERY(self, CL_DEVICE_MEM_BASE_ADDR_ALIGN, alignment_bits));
    self->base_alignment = alignment_bits >= 8 ? alignment_bits / 8 : 1;
    self->compute_units = units ? (int)units : 1;
    self->local_bytes = local_bytes;
    /* Kernels take offsets in 32 bits, since a phone's GPU need have no wider integers. */
    self->max_block_bytes = block_bytes < UINT32_MAX ? block_bytes : UINT32_MAX;
    size_t most = MAX_GROUP;
    while (most > 1 && (most > group || most > sides[0] || most > sides[1] * sides[1]))
        most /= 2;
    self->max_group = most;
    return FERRY_OK;
}

/* The kernels notice an overflow by its infinity, which rounding towards zero would not give. */
static bool has_half_arithmetic(const device *self) {
    const cl_device_fp_config needed = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    cl_device_fp_config config = 0;
    char extensions[8192];
    device_text(self->id, CL_DEVICE_EXTENSIONS, extensions, sizeof extensions);
    return strstr(extensions, "cl_khr_fp16") &&
           driver.clGetDeviceInfo(self->id, CL_DEVICE_HALF_FP_CONFIG, sizeof config, &config,
                                  NULL) == CL_SUCCESS &&
           (config & needed) == needed;
}

static ferry_status choose_habits(device *self) {
    const ferry_host *host = self->host;
    cl_device_type type = 0;
    cl_bool unified = CL_FALSE;
    cl_uint width = 0;
    char name[128];
    FERRY_TRY(QUERY(self, CL_DEVICE_TYPE, type));
    FERRY_TRY(QUERY(self, CL_DEVICE_HOST_UNIFIED_MEMORY, unified));
    FERRY_TRY(QUERY(self, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, width));
    device_text(self->id, CL_DEVICE_NAME, name, sizeof name);
    bool is_cpu = type & CL_DEVICE_TYPE_CPU;
    self->serial =
        read_switch(host, "kernels", "cpu", "gpu", is_cpu && !(type & CL_DEVICE_TYPE_GPU));
    self->vector = !self->serial ? 1 : width >= 16 ? 16 : width >= 8 ? 8 : 4;
    self->maps = read_switch(host, "memory", "map", "copy", unified);
    self->half = read_switch(host, "precision", "float16", "float32",
                             option_is(host, "arithmetic", "float16"));
    self->tunes = read_switch(host, "tune", "on", "off", !is_cpu);
    self->checks = option_is(host, "check", "all")   ? CHECKS_ALL
                   : option_is(host, "check", "off") ? CHECKS_OFF
                                                     : CHECKS_FIRST;
    bool in_fours = read_switch(host, "layout", "fours", "planes", unified && !is_cpu);
    self->layout = in_fours ? FERRY_NHWC : FERRY_NCHW;
    /* An Adreno has its first cache only for textures. */
    self->images = read_preference(host, "storage", "images", "buffers",
                                   strcasestr(name, "adreno") ? LIKELY : UNLIKELY);
    if (self->half && has_half_arithmetic(self))
        self->half_arithmetic =
            read_preference(host, "arithmetic", "float16", "float32", is_cpu ? NEVER : LIKELY);
    return FERRY_OK;
}

static void identify(device *self) {
    char name[128], version[256], release[128];
    device_text(self->id, CL_DEVICE_NAME, name, sizeof name);
    device_text(self->id, CL_DEVICE_VERSION, version, sizeof version);
    device_text(self->id, CL_DRIVER_VERSION, release, sizeof release);
    self->identity = hash_text(self, hash_text(self, hash_text(self, 0, name), version), release);
    snprintf(self->description, sizeof self->description,
             "%s, %.10s, driver %s, %d compute units, %s", name, version, release,
             self->compute_units, self->half ? "float16" : "float32");
}

static ferry_status open_device(device *self) {
    FERRY_TRY(device_choose(self));
    FERRY_TRY(read_limits(self));
    FERRY_TRY(choose_habits(self));
    identify(self);
    find_dot_products(self);
    cl_platform_id platform = NULL;
    FERRY_TRY(QUERY(self, CL_DEVICE_PLATFORM, platform));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int code = CL_SUCCESS;
    if (!self->context)
        self->context = driver.clCreateContext(properties, 1, &self->id, NULL, NULL, &code);
    FERRY_TRY(device_check(self, code, "clCreateContext"));
    if (!self->queue)
        self->queue = driver.clCreateCommandQueue(self->context, self->id, 0, &code);
    FERRY_TRY(device_check(self, code, "clCreateCommandQueue"));
    if (self->layout == FERRY_NHWC && self->images != NEVER)
        find_image_limit(self);
    return FERRY_OK;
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
        driver.clFinish(self->queue);
        driver.clReleaseCommandQueue(self->queue);
    }
    release_programs(self);
    if (self->context)
        driver.clReleaseContext(self->context);
    if (self->trials.records)
        self->host->release(self->host, self->trials.records);
    if (self->queued.uploads)
        self->host->release(self->host, self->queued.uploads);
    self->host->release(self->host, self);
}
