/* Stands in for Android's libnativewindow.so. */
#ifndef FERRY_TESTS_DEVICES_ANDROID_NATIVEWINDOW_H
#define FERRY_TESTS_DEVICES_ANDROID_NATIVEWINDOW_H

#include "ferry/types.h"

typedef struct AHardwareBuffer_Desc {
    uint32_t width, height, layers, format;
    uint64_t usage;
    uint32_t stride, rfu0;
    uint64_t rfu1;
} AHardwareBuffer_Desc;

/* Each lock gives a copy at a new address, which only an unlock after writing puts back. */
typedef struct AHardwareBuffer {
    AHardwareBuffer_Desc description;
    float values[64], copies[2][64];
    int references, locks;
    uint64_t locked_for;
} AHardwareBuffer;

FERRY_API void AHardwareBuffer_acquire(AHardwareBuffer *buffer);
FERRY_API void AHardwareBuffer_release(AHardwareBuffer *buffer);
FERRY_API void AHardwareBuffer_describe(const AHardwareBuffer *buffer,
                                        AHardwareBuffer_Desc *result);
FERRY_API int AHardwareBuffer_lock(AHardwareBuffer *buffer, uint64_t usage, int32_t fence,
                                   const void *area, void **address);
FERRY_API int AHardwareBuffer_unlock(AHardwareBuffer *buffer, const int32_t *fence);

#endif
