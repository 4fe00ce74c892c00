#include "nativewindow.h"

#include <string.h>

void AHardwareBuffer_acquire(AHardwareBuffer *buffer) {
    buffer->references++;
}

void AHardwareBuffer_release(AHardwareBuffer *buffer) {
    buffer->references--;
}

void AHardwareBuffer_describe(const AHardwareBuffer *buffer, AHardwareBuffer_Desc *result) {
    *result = buffer->description;
}

int AHardwareBuffer_lock(AHardwareBuffer *buffer, uint64_t usage, int32_t fence, const void *area,
                         void **address) {
    if (buffer->locked_for || !usage || usage & ~buffer->description.usage || fence >= 0 || area)
        return -1;
    buffer->locked_for = usage;
    *address = memcpy(buffer->copies[++buffer->locks % 2], buffer->values, sizeof buffer->values);
    return 0;
}

int AHardwareBuffer_unlock(AHardwareBuffer *buffer, const int32_t *fence) {
    if (!buffer->locked_for || fence)
        return -1;
    if (buffer->locked_for & 0xF0U)
        memcpy(buffer->values, buffer->copies[buffer->locks % 2], sizeof buffer->values);
    memset(buffer->copies, 0, sizeof buffer->copies);
    buffer->locked_for = 0;
    return 0;
}
