/* Telling constants apart without reading them. Only for those that are `stable`. */
#ifndef FERRY_COMPILE_IDENTITY_H
#define FERRY_COMPILE_IDENTITY_H

#include "compile/passes.h"

typedef struct identity {
    uint64_t words[2];
    /* How many of the models that the session's was edited from have the same values. An address
     * means nothing once its model has ended. */
    int32_t ancestors;
} identity;

identity identity_of_bytes(const compilation *self, int32_t id);
/* With their types, shapes and scales. The list may hold FERRY_NO_TENSOR. */
identity identity_of_tensors(const compilation *self, const int32_t *ids, int32_t count);
identity identity_of_operator(const compilation *self, const ferry_operator *op);
identity identity_of_output(identity op, int32_t position);
/* The oldest of `model` and its parents in which the identity holds. */
const ferry_model *identity_keeper(const identity *self, const ferry_model *model);

#endif
