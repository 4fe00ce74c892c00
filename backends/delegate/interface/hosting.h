/* A kernel generator whose work is done by a TensorFlow Lite delegate. */
#ifndef FERRY_DELEGATE_HOSTING_H
#define FERRY_DELEGATE_HOSTING_H

#include "ferry/backend.h"
#include "subgraph.h"

/* The backend's context is one of these, or starts with one. */
typedef struct hosting {
    const ferry_host *host;
    tflite_delegate *delegate;
    subgraph_owner owner;
    bool has_failed; /* the delegate gave an error where it should have chosen nodes */
} hosting;

extern const ferry_kernel_generator hosting_generator;
/* The operators that hold a model which was compiled for a device. */
extern const ferry_custom_operator *const hosting_custom_operators[];

#endif
