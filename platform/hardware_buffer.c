/* Android's AHardwareBuffer. Its library is opened on first use, as Android before 8 lacks it. */
#include "platform/loader.h"
#include "platform/shared_memory.h"

#include <pthread.h>

/* These follow <android/hardware_buffer.h>. */
typedef struct description {
    uint32_t width, height, layers, format;
    uint64_t usage;
    uint32_t stride, reserved;
    uint64_t more_reserved;
} description;

enum { USAGE_READ = 0x0F, USAGE_WRITE = 0xF0 };
enum { RGBA8 = 1, RGBX8 = 2, RGB8 = 3, RGBA_FLOAT16 = 0x16, BLOB = 0x21, R8 = 0x38 };

static struct {
    void (*acquire)(void *buffer);
    void (*release)(void *buffer);
    void (*describe)(const void *buffer, description *result);
    int (*lock)(void *buffer, uint64_t usage, int32_t fence, const void *area, void **address);
    int (*unlock)(void *buffer, int32_t *fence);
} android;

static void find_functions(void) {
    void *library = platform_open_library("libnativewindow.so", RTLD_NOW);
    if (!library)
        return;
    android.acquire = dlsym(library, "AHardwareBuffer_acquire");
    android.release = dlsym(library, "AHardwareBuffer_release");
    android.describe = dlsym(library, "AHardwareBuffer_describe");
    android.lock = dlsym(library, "AHardwareBuffer_lock");
    android.unlock = dlsym(library, "AHardwareBuffer_unlock");
}

static uint32_t pixel_bytes(uint32_t format) {
    switch (format) {
    case BLOB:
    case R8:
        return 1;
    case RGB8:
        return 3;
    case RGBA8:
    case RGBX8:
        return 4;
    case RGBA_FLOAT16:
        return 8;
    default:
        return 0;
    }
}

static const char *check_form(const description *form, size_t offset, size_t bytes) {
    if (!pixel_bytes(form->format) || form->layers != 1)
        return "it must be a BLOB, or one layer of R8, RGB8, RGBA8, RGBX8 or RGBA16 float";
    if (form->height > 1 && form->stride != form->width)
        return "it has gaps between its rows; use a BLOB, or a width that needs no padding";
    if (!(form->usage & (USAGE_READ | USAGE_WRITE)))
        return "it was made without a CPU usage, so only a device can reach it";
    return shared_memory_check_room(
        (uint64_t)form->width * form->height * pixel_bytes(form->format), offset, bytes);
}

static const char *acquire(shared_memory *self, const ferry_handle *handle, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    if (!android.acquire || !android.release || !android.describe || !android.lock ||
        !android.unlock)
        return "this system has no libnativewindow.so, which came with Android 8";
    description form = {0};
    android.describe(handle->object, &form);
    const char *problem = check_form(&form, handle->offset, bytes);
    if (problem)
        return problem;
    android.acquire(handle->object);
    *self = (shared_memory){.is_readable = form.usage & USAGE_READ,
                            .is_writable = form.usage & USAGE_WRITE,
                            .object = handle->object,
                            .offset = handle->offset,
                            .usage = form.usage};
    return NULL;
}

static void release(shared_memory *self) {
    android.release(self->object);
}

static const char *lock(const shared_memory *self, bool writes, void **start) {
    uint64_t usage = self->usage & (writes ? USAGE_READ | USAGE_WRITE : USAGE_READ);
    return android.lock(self->object, usage, -1, NULL, start) ? "it cannot be locked" : NULL;
}

/* Without a place for a fence, it returns when the caches are written. */
static const char *unlock(const shared_memory *self, bool writes) {
    (void)writes;
    return android.unlock(self->object, NULL) ? "it cannot be unlocked" : NULL;
}

const shared_memory_calls hardware_buffer_calls = {acquire, release, lock, unlock};
