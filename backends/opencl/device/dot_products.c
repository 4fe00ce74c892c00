#include "opencl/device/dot_products.h"

#include <stdio.h>

/* NVIDIA has no extension for it, but takes PTX inline. */
static bool has_dp4a(const device *self, const char *extensions) {
    enum { CAPABILITY_MAJOR = 0x4000, CAPABILITY_MINOR = 0x4001 };
    cl_uint major = 0, minor = 0;
    return strstr(extensions, "cl_nv_compiler_options") &&
           !driver.clGetDeviceInfo(self->id, CAPABILITY_MAJOR, sizeof major, &major, NULL) &&
           !driver.clGetDeviceInfo(self->id, CAPABILITY_MINOR, sizeof minor, &minor, NULL) &&
           major * 10 + minor >= 61;
}

void find_dot_products(device *self) {
    char extensions[8192];
    device_text(self->id, CL_DEVICE_EXTENSIONS, extensions, sizeof extensions);
    char version[16];
    device_text(self->id, CL_DEVICE_VERSION, version, sizeof version);
    /* Intel's compiler declares the functions only in OpenCL C 3.0. */
    bool has_standard =
        strstr(extensions, "cl_khr_integer_dot_product") && strstr(version, "OpenCL 3.");
    snprintf(self->dot_defines, sizeof self->dot_defines, "%s%s%s%s",
             has_standard ? " -DHAS_KHR_DOT -cl-std=CL3.0" : "",
             strstr(extensions, "cl_arm_integer_dot_product_int8") ? " -DHAS_ARM_DOT" : "",
             strstr(extensions, "cl_qcom_dot_product8") ? " -DHAS_QCOM_DOT" : "",
             has_dp4a(self, extensions) ? " -DHAS_DP4A" : "");
}
