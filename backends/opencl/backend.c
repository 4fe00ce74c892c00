/* The opencl backend's tables. docs/opencl.md describes it. */
#include "opencl/device/memory.h"
#include "opencl/operators/rules.h"

static ferry_status create(const ferry_host *host, void **context) {
    device *made = NULL;
    if (host->abi_minor < FERRY_ABI_MINOR)
        return host->fail(host, FERRY_BACKEND_ERROR, "it needs a newer libferry");
    FERRY_TRY(device_create(host, &made));
    *context = made;
    return FERRY_OK;
}

static void destroy(void *context) {
    device_destroy(context);
}

static const char *describe(void *context) {
    return ((const device *)context)->description;
}

static ferry_status wait_for_queue(void *context) {
    return queue_end_run(context);
}

static const ferry_kernel_generator generator = {sizeof generator, opencl_claim, opencl_generate,
                                                 .takes_rewrites = true};

#define OPTION(key, values)                                                                        \
    &(const ferry_backend_option) {                                                                \
        sizeof(ferry_backend_option), key, values                                                  \
    }

static const ferry_backend_option *const options[] = {
    OPTION("arithmetic", "auto, float16, float32"),
    OPTION("check", "auto, all, off"),
    OPTION("device", NULL),
    OPTION("kernels", "auto, cpu, gpu"),
    OPTION("layout", "auto, fours, planes"),
    OPTION("memory", "auto, map, copy"),
    OPTION("precision", "auto, float16, float32"),
    OPTION("storage", "auto, buffers, images"),
    OPTION("tune", "auto, on, off"),
    NULL,
};

static const ferry_backend tables = {
    FERRY_BACKEND_HEADER,
    .name = "opencl",
    .version = "1.0",
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .wait = wait_for_queue,
    .generator = &generator,
    .builder = &opencl_builder,
    .registry = &opencl_registry,
    .options = options,
    .lost_in_fork = true,
    .reads_constants_late = true,
    .priority = 50,
    .aliases = "acl_cl, gpu_cl",
    .holds_state = true,
    .list_devices = device_list_all,
};

FERRY_BACKEND(opencl, tables)
