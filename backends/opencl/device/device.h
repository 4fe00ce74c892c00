/* The backend's context: one OpenCL device, its queue, and what has been built for it. */
#ifndef FERRY_OPENCL_DEVICE_DEVICE_H
#define FERRY_OPENCL_DEVICE_DEVICE_H

#include "opencl/device/library.h"
#include "opencl/device/queue.h"

#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Pinned host memory, through which a tensor reaches a device that has memory of its own. */
typedef struct staging {
    cl_mem memory;
    void *data;
    size_t bytes;
    bool in_use;
} staging;

typedef struct record_table {
    struct record *records;
    size_t count, capacity;
    bool loaded, changed;
} record_table;

/* For what the tuner may switch on or off. The middle two say which it tries first. */
typedef enum preference { NEVER, UNLIKELY, LIKELY, ALWAYS } preference;

/* Which steps are checked against the reference: the first few of each kind, all, or none. */
typedef enum check_policy { CHECKS_FIRST, CHECKS_ALL, CHECKS_OFF } check_policy;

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
    size_t base_alignment; /* of a sub-buffer */
    size_t max_texels;     /* of an image in a buffer; 0 if there are none */
    char dot_defines[80];  /* tell integer_product of the device's instructions; may be empty */

    bool serial; /* uses the kernels for CPUs */
    int vector;  /* elements that a work item handles at once */
    bool maps;   /* shares memory with the host */
    bool half;   /* holds tensors as float16 */
    bool tunes;
    ferry_layout layout; /* of images, outside training */
    preference images, half_arithmetic;
    check_policy checks;

    struct program *programs;
    record_table trials;
    staging stages[2];
    queue_state queued;
} device;

ferry_status device_create(const ferry_host *host, device **created);
void device_destroy(device *self);

/* Turns the result of an OpenCL call into a status, with a message that names the call. */
ferry_status device_check(const device *self, cl_int code, const char *call);
#define DEVICE_CALL(self, function, ...) device_check(self, driver.function(__VA_ARGS__), #function)

/* Zeroed host memory; on failure it records the cause and returns NULL. */
void *device_host_memory(const device *self, size_t bytes);

/* Sets self->id as the `device` option, host->named and the app's objects ask. */
ferry_status device_choose(device *self);
ferry_status device_list_all(void *context, void (*visit)(void *user, const ferry_device *),
                             void *user);
/* Takes the context and the queue that the app has given, if any. */
ferry_status adopt_objects(device *self);
/* A text property of a device, cut to fit; "" if the driver does not give it. */
void device_text(cl_device_id id, cl_device_info property, char *text, size_t room);

/* False if there is plainly no GPU. It loads no driver, which can take a tenth of a second. */
bool gpu_may_exist(void);

static inline uint64_t hash_text(const device *self, uint64_t seed, const char *text) {
    return self->host->hash(seed, text, strlen(text) + 1);
}

#endif
