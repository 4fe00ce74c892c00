/* What all the plans of one session share. */
#ifndef FERRY_COMPILE_PROGRAM_H
#define FERRY_COMPILE_PROGRAM_H

#include "compile/compiled.h"
#include "compile/pins.h"
#include "compile/weights.h"

/* A variable on a device. Its slot keeps a place in host memory, to start it from or return it to.
 */
typedef struct held_variable {
    backend *device; /* NULL until one holds it */
    void *memory;
    size_t bytes;
    bool is_current; /* the device has its value, and the slot does not */
} held_variable;

/* Must not move. It lies in the session, and its lists in `backends.memory`. */
typedef struct program {
    backend_set backends;
    const ferry_model *model;
    const ferry_graph **graphs; /* the model's, with their composites opened */
    int32_t subgraph;           /* the one that the app runs */
    pool graph_memory;          /* holds those, and the tables by their tensors or operators */
    pins pins;
    bool trains;
    bool is_resized;           /* a fixed axis of an input has another length than in the file */
    ferry_training training;   /* with its defaults filled in */
    ferry_output_loss *losses; /* likewise, by output */
    weight_set weights;
    held_variable *held_variables;     /* by tensor of `subgraph`; made when first needed */
    struct variable_store *store;      /* NULL without resource variables, and so is the next */
    struct graph_resources *resources; /* by subgraph */
    void ***states;                    /* by subgraph and operator; see operator_state.h */
    LIST(struct random_stream *) streams;
    struct tensor_use **uses;         /* by subgraph and tensor; made when first needed */
    struct constant_cache *constants; /* on devices, and the account of those in the model */
    pool constant_memory;             /* holds that */
    compiled_forms *collected;        /* for ferry_model_compile(); or NULL */
} program;

/* NULL unless a device has room for it. */
static inline held_variable *program_held_variable(const program *self, int32_t id) {
    return self->held_variables && self->held_variables[id].device ? &self->held_variables[id]
                                                                   : NULL;
}

#endif
