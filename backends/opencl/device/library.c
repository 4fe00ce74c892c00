#include "opencl/device/library.h"

#include "platform/loader.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

driver_functions driver;
static bool is_open;

typedef void enable_function(void);
typedef void *lookup_function(const char *name);

/* The ICD loader, and then the names that makers of phones and boards give their drivers. */
static const char *const libraries[] = {
#ifdef __APPLE__
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
#endif
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libOpenCL-car.so",
    "libGLES_mali.so",
    "libmali.so",
    "libPVROCL.so",
};

#ifdef __LP64__
#define LIB "lib64"
#else
#define LIB "lib"
#endif

static const char *const folders[] = {
    "", /* wherever the dynamic linker looks */
#ifdef __ANDROID__
    "/vendor/" LIB "/",
    "/vendor/" LIB "/egl/",
    "/system/vendor/" LIB "/",
    "/system/vendor/" LIB "/egl/",
    "/system/" LIB "/",
#endif
};

/* ISO C has no cast from an address to a function. */
static bool keep_address(void *function, void *address) {
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static bool find_functions(void *library) {
    /* A Pixel's library must be switched on, and hands out its functions by name. */
    enable_function *enable = NULL;
    lookup_function *lookup = NULL;
    if (keep_address(&enable, dlsym(library, "enableOpenCL")))
        enable();
    keep_address(&lookup, dlsym(library, "loadOpenCLPointer"));

    const struct {
        const char *name;
        void *function;
    } wanted[] = {
#define WANTED(name) {#name, &driver.name},
        DRIVER_FUNCTIONS(WANTED)};
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        void *address = lookup ? lookup(wanted[i].name) : NULL;
        if (!keep_address(wanted[i].function, address ? address : dlsym(library, wanted[i].name)))
            return false;
    }
    return true;
}

static bool has_platform(void) {
    cl_uint count = 0;
    return driver.clGetPlatformIDs(0, NULL, &count) == CL_SUCCESS && count > 0;
}

static void open_once(void) {
#ifndef __ANDROID__
    /* An app that links OpenCL, or runs under a tool that replaces it, means that one. */
    is_open = find_functions(RTLD_DEFAULT);
    if (is_open)
        return;
#endif
    driver_functions empty_loader = {0};
    for (size_t folder = 0; folder < sizeof folders / sizeof *folders; folder++)
        for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
            char path[128];
            snprintf(path, sizeof path, "%s%s", folders[folder], libraries[i]);
            void *library = platform_open_library(path, RTLD_NOW);
            if (!library || !find_functions(library))
                continue;
            is_open = true;
            if (has_platform())
                return;
            empty_loader = driver;
        }
    driver = empty_loader;
}

bool driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return is_open;
}
