#include "opencl/device/device.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__linux__) && !defined(__ANDROID__)

static bool has_gpu_node(void) {
    static const char *const nodes[] = {
        "/dev/dri",     "/dev/nvidiactl", "/dev/kfd",   "/dev/dxg",   "/dev/mali0",   "/dev/mali",
        "/dev/galcore", "/dev/kgsl-3d0",  "/dev/nvgpu", "/dev/nvmap", "/dev/pvr_sync"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (access(nodes[i], F_OK) == 0)
            return true;
    return false;
}

static bool only_pocl_is_installed(void) {
    DIR *vendors = opendir("/etc/OpenCL/vendors");
    if (!vendors)
        return false;
    bool pocl = false, others = false;
    for (const struct dirent *entry; (entry = readdir(vendors));) {
        if (strstr(entry->d_name, "pocl"))
            pocl = true;
        else if (entry->d_name[0] != '.')
            others = true;
    }
    closedir(vendors);
    return pocl && !others;
}

bool gpu_may_exist(void) {
    /* Whoever steers the ICD loader may have a driver of any kind. */
    if (getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES") || getenv("OPENCL_VENDOR_PATH"))
        return true;
    return has_gpu_node() && !only_pocl_is_installed();
}

#else

bool gpu_may_exist(void) {
    return true;
}

#endif
