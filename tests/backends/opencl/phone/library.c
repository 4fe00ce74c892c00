/* Stands in for a phone's OpenCL library, of the kind that hands out its functions by name. It has
 * a platform without devices, and Ferry's message shows that it got so far. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT void enableOpenCL(void);
EXPORT void *loadOpenCLPointer(const char *name);

static bool is_enabled;

static int32_t get_platforms(uint32_t room, void **platforms, uint32_t *count) {
    if (room)
        *platforms = &is_enabled;
    *count = is_enabled;
    return 0;
}

static int32_t fail(void) {
    return -1;
}

void enableOpenCL(void) {
    is_enabled = true;
}

void *loadOpenCLPointer(const char *name) {
    return strcmp(name, "clGetPlatformIDs") == 0 ? (void *)get_platforms : (void *)fail;
}
