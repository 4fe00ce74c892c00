/* The backend's context: one OpenCL device, its queue, and what has been built for it. */
#ifndef FERRY_OPENCL_DEVICE_DEVICE_H
#define FERRY_OPENCL_DEVICE_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120

#include "ferry/backend.h"

#include <CL/cl.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Pinned host memory, through which a tensor reaches a device that has memory of its own. */
typedef struct staging {
    cl_mem memory;
    void *data;
    size_t bytes;
    bool in_use;
} staging;

typedef struct tuning_table {
    struct tuning_record *records;
    size_t count, capacity;
    bool loaded, changed;
} tuning_table;

typedef struct device {
    const ferry_host *host;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    uint64_t identity; /* a hash of the device's and the driver's names and versions */
    char description[400];

    int compute_units;
    size_t max_group; /* a power of two, at most MAX_GROUP */
    size_t local_bytes;
    uint64_t max_block_bytes;

    bool serial; /* uses the kernels for CPUs */
    int vector;  /* elements that a work item handles at once */
    bool maps;   /* shares memory with the host */
    bool half;   /* holds tensors as float16 */
    bool tunes;

    struct program *programs;
    tuning_table tuning;
    staging stages[2];
} device;

ferry_status device_create(const ferry_host *host, device **created);
void device_destroy(device *self);

/* Turns the result of an OpenCL call into a status, with a message that names the call. */
ferry_status device_check(const device *self, cl_int code, const char *call);
#define DEVICE_CALL(self, function, ...) device_check(self, function(__VA_ARGS__), #function)

/* Zeroed host memory; on failure it records the cause and returns NULL. */
void *device_host_memory(const device *self, size_t bytes);

/* Sets self->id as the `device` option and host->named ask. */
ferry_status device_choose(device *self);
/* A text property of a device, cut to fit; "" if the driver does not give it. */
void device_text(cl_device_id id, cl_device_info property, char *text, size_t room);

/* False if there is plainly no GPU. It loads no driver, which can take a tenth of a second. */
bool gpu_may_exist(void);

static inline uint64_t hash_text(const device *self, uint64_t seed, const char *text) {
    return self->host->hash(seed, text, strlen(text) + 1);
}

#endif
