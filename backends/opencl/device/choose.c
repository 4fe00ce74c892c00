/* Which of the machine's OpenCL devices a session gets. */
#include "opencl/device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

typedef struct device_list {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count;
} device_list;

void device_text(cl_device_id id, cl_device_info property, char *text, size_t room) {
    char whole[8192] = "";
    if (driver.clGetDeviceInfo(id, property, sizeof whole - 1, whole, NULL) != CL_SUCCESS)
        whole[0] = '\0';
    snprintf(text, room, "%.*s", (int)room - 1, whole);
}

static ferry_status list_devices(const ferry_host *host, device_list *list) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (driver.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0)
        return host->fail(host, FERRY_BACKEND_ERROR,
                          "there is no OpenCL platform: install the device's OpenCL driver");
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS && list->count < MAX_DEVICES; i++) {
        cl_uint room = MAX_DEVICES - list->count, found = 0;
        if (driver.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, list->ids + list->count,
                                  &found) == CL_SUCCESS)
            list->count += found < room ? found : room;
    }
    if (list->count == 0)
        return host->fail(host, FERRY_BACKEND_ERROR, "no OpenCL platform has a device");
    return FERRY_OK;
}

static ferry_status list_own_devices(const device *self, device_list *list) {
    size_t bytes = 0;
    FERRY_TRY(DEVICE_CALL(self, clGetContextInfo, self->context, CL_CONTEXT_DEVICES,
                          sizeof list->ids, list->ids, &bytes));
    list->count = (cl_uint)(bytes / sizeof(cl_device_id));
    return FERRY_OK;
}

static bool has_flag(cl_device_id id, cl_device_info property) {
    cl_bool flag = CL_FALSE;
    return driver.clGetDeviceInfo(id, property, sizeof flag, &flag, NULL) == CL_SUCCESS && flag;
}

static bool has_type(cl_device_id id, cl_device_type wanted) {
    cl_device_type type = 0;
    return driver.clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL) == CL_SUCCESS &&
           (type & wanted);
}

static bool is_usable(cl_device_id id) {
    char version[16];
    device_text(id, CL_DEVICE_VERSION, version, sizeof version);
    return has_flag(id, CL_DEVICE_AVAILABLE) && has_flag(id, CL_DEVICE_COMPILER_AVAILABLE) &&
           strcmp(version, "OpenCL 1.2") >= 0;
}

static bool matches(cl_device_id id, cl_uint index, const char *wanted) {
    if (strcasecmp(wanted, "auto") == 0)
        return true;
    if (strcasecmp(wanted, "gpu") == 0)
        return has_type(id, CL_DEVICE_TYPE_GPU);
    if (strcasecmp(wanted, "cpu") == 0)
        return has_type(id, CL_DEVICE_TYPE_CPU);
    if (wanted[strspn(wanted, "0123456789")] == '\0')
        return strtoull(wanted, NULL, 10) == index;
    char name[256];
    device_text(id, CL_DEVICE_NAME, name, sizeof name);
    return strcasestr(name, wanted) != NULL;
}

/* A GPU with memory of its own is usually the fastest. */
static int merit(cl_device_id id) {
    if (!has_type(id, CL_DEVICE_TYPE_GPU))
        return 1;
    return has_flag(id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 2 : 3;
}

static ferry_status refuse_unnamed(const ferry_host *host) {
    return host->fail(
        host, FERRY_BACKEND_ERROR,
        "found no GPU with OpenCL; name opencl in the backends to use another device");
}

static ferry_status refuse_option(const ferry_host *host, const device_list *list,
                                  const char *wanted) {
    char names[1024] = "";
    for (cl_uint i = 0; i < list->count; i++) {
        char name[128];
        size_t used = strlen(names);
        device_text(list->ids[i], CL_DEVICE_NAME, name, sizeof name);
        snprintf(names + used, sizeof names - used, "%s%u: %s", i ? ", " : "", i, name);
    }
    return host->fail(host, FERRY_BACKEND_ERROR,
                      "no device with OpenCL 1.2 and a compiler matches \"%s\"; the devices are %s",
                      wanted, names);
}

ferry_status device_choose(device *self) {
    const ferry_host *host = self->host;
    bool has_objects = host->object(host, "context") || host->object(host, "queue");
    bool named = host->named || has_objects;
    if (!named && !gpu_may_exist())
        return refuse_unnamed(host);
    if (!driver_open())
        return host->fail(host, FERRY_BACKEND_ERROR,
                          "there is no OpenCL library: install the device's OpenCL driver");
    FERRY_TRY(adopt_objects(self));
    if (self->queue)
        return is_usable(self->id)
                   ? FERRY_OK
                   : host->fail(host, FERRY_BACKEND_ERROR,
                                "the device of opencl.queue lacks OpenCL 1.2 or a compiler");
    const char *wanted = host->option(host, "device");
    if (!wanted || !*wanted)
        wanted = "auto";
    device_list list = {0};
    FERRY_TRY(has_objects ? list_own_devices(self, &list) : list_devices(host, &list));
    int best = 0;
    for (cl_uint i = 0; i < list.count; i++) {
        int own =
            is_usable(list.ids[i]) && matches(list.ids[i], i, wanted) ? merit(list.ids[i]) : 0;
        if (own > best) {
            best = own;
            self->id = list.ids[i];
        }
    }
    if (!self->id)
        return refuse_option(host, &list, wanted);
    return named || has_type(self->id, CL_DEVICE_TYPE_GPU) ? FERRY_OK : refuse_unnamed(host);
}

ferry_status device_list_all(void *context, void (*visit)(void *user, const ferry_device *),
                             void *user) {
    const device *self = context;
    const ferry_host *host = self->host;
    device_list list = {0};
    bool has_objects = host->object(host, "context") || host->object(host, "queue");
    FERRY_TRY(has_objects ? list_own_devices(self, &list) : list_devices(host, &list));
    for (cl_uint i = 0; i < list.count; i++) {
        char id[16], name[256];
        cl_ulong bytes = 0;
        snprintf(id, sizeof id, "%u", i);
        device_text(list.ids[i], CL_DEVICE_NAME, name, sizeof name);
        driver.clGetDeviceInfo(list.ids[i], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
        ferry_device_kind kind = has_type(list.ids[i], CL_DEVICE_TYPE_GPU)   ? FERRY_DEVICE_GPU
                                 : has_type(list.ids[i], CL_DEVICE_TYPE_CPU) ? FERRY_DEVICE_CPU
                                                                             : FERRY_DEVICE_OTHER;
        if (is_usable(list.ids[i]))
            visit(user, &(ferry_device){sizeof(ferry_device), id, name, kind,
                                        list.ids[i] == self->id, bytes});
    }
    return FERRY_OK;
}
