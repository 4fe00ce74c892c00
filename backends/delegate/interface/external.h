/* A delegate in a library of its own, which exports tflite_plugin_create_delegate(). */
#ifndef FERRY_DELEGATE_EXTERNAL_H
#define FERRY_DELEGATE_EXTERNAL_H

#include "ferry/types.h"
#include "tflite.h"

typedef struct external_delegate {
    tflite_delegate *delegate;
    void (*destroy)(tflite_delegate *delegate);
} external_delegate;

/* The library stays loaded. On failure `error` has the cause. */
bool external_delegate_open(external_delegate *self, const char *library, const char *const *keys,
                            const char *const *values, size_t count, ferry_error *error);

#endif
