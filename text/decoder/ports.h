/* What each input and output of a decoder's signature is for, by the names that converters use. */
#ifndef FERRY_TEXT_DECODER_PORTS_H
#define FERRY_TEXT_DECODER_PORTS_H

#include "ferry/ferry.h"

typedef enum input_role {
    INPUT_TOKENS,
    INPUT_POSITIONS,
    INPUT_MASK,
    INPUT_LOCAL_MASK,
    INPUT_EMBEDDINGS,
    INPUT_LAYER_EMBEDDINGS,
    INPUT_PARAMETERS,
    INPUT_ROLE_COUNT, /* anything else, which must be a cache */
} input_role;

/* A signature, read from the model without compiling it. */
typedef struct ports {
    const ferry_model *model;
    const ferry_signature *signature;
    const ferry_graph *graph;
    int32_t inputs[INPUT_ROLE_COUNT]; /* by role; -1 if it has none */
    int32_t logits;                   /* or -1 */
} ports;

ports ports_read(const ferry_model *model, const ferry_signature *signature);
input_role role_of(const char *name);

/* -1 if there is none. */
int32_t ports_find_input(const ports *self, const char *name);
int32_t ports_find_output(const ports *self, const char *name);
/* NULL for -1. */
const ferry_tensor *ports_input(const ports *self, int32_t index);
const ferry_tensor *ports_output(const ports *self, int32_t index);

static inline const ferry_tensor *ports_role(const ports *self, input_role role) {
    return ports_input(self, self->inputs[role]);
}

static inline int32_t last_length(const ferry_shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* Whether the file leaves the length of that axis to the runtime. */
static inline bool is_open(const ferry_tensor *tensor, int32_t axis) {
    return axis >= 0 && (tensor->open_axes >> (unsigned)axis & 1U);
}

#endif
