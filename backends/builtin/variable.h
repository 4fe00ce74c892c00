/* READ_VARIABLE and ASSIGN_VARIABLE, which copy a resource variable out and in. */
#ifndef FERRY_BUILTIN_VARIABLE_H
#define FERRY_BUILTIN_VARIABLE_H

#include "ferry/backend.h"

typedef struct resource_variable {
    ferry_tensor tensor; /* its name, type and shape, which never change */
    const uint8_t *container;
    size_t container_bytes;
    void *data;
    bool is_set;
    struct hash_table *table; /* if the handle is that of a table, and then nothing else is set */
} resource_variable;

/* Such an operator in a plan. Its input 0 is the variable itself, and no handle. */
typedef struct variable_access {
    ferry_operator op; /* first, so that the variable is found from it */
    resource_variable *variable;
} variable_access;

static inline bool accesses_variable(const ferry_operator *op) {
    return op && (op->type == FERRY_OP_READ_VARIABLE || op->type == FERRY_OP_ASSIGN_VARIABLE);
}

/* The tensor that is read into, or assigned. */
static inline int32_t accessed_value(const ferry_operator *op) {
    return op->type == FERRY_OP_READ_VARIABLE ? op->outputs[0] : op->inputs[1];
}

ferry_status variable_generate(ferry_partition *partition, int32_t position);

#endif
