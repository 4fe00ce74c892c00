/* What all the plans of one session share. */
#ifndef FERRY_COMPILE_PROGRAM_H
#define FERRY_COMPILE_PROGRAM_H

#include "compile/pins.h"
#include "compile/weights.h"

/* Must not move. It lies in the session, and its lists in `backends.memory`. */
typedef struct program {
    backend_set backends;
    const ferry_model *model;
    int32_t subgraph; /* the one that the app runs */
    pins pins;
    bool trains;
    ferry_training training; /* with its defaults filled in */
    weight_set weights;
    struct tensor_use **uses;         /* by subgraph and tensor; made when first needed */
    struct constant_cache *constants; /* on devices, and the account of those in the model */
    pool constant_memory;             /* holds that */
} program;

#endif
