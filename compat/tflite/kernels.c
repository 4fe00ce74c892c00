/* What an app makes its own operators and delegates of. */
#include "api.h"

#include <stdlib.h>

tflite_operator *TfLiteOperatorCreateWithData(int32_t code, const char *name, int version,
                                              void *user) {
    tflite_operator *self = malloc(sizeof *self);
    if (self)
        *self = (tflite_operator){
            .custom_name = name, .version = version, .code = code, .node = -1, .user = user};
    return self;
}

/* Up to release 2.17 it has no `user`, which such an app then never asks for. */
tflite_operator *TfLiteOperatorCreate(int32_t code, const char *name, int version, void *user) {
    return TfLiteOperatorCreateWithData(code, name, version, user);
}

void TfLiteOperatorDelete(tflite_operator *self) {
    free(self);
}

int32_t TfLiteOperatorGetBuiltInCode(const tflite_operator *self) {
    return self->code;
}

const char *TfLiteOperatorGetCustomName(const tflite_operator *self) {
    return self ? self->custom_name : NULL;
}

int TfLiteOperatorGetVersion(const tflite_operator *self) {
    return self ? self->version : -1;
}

void *TfLiteOperatorGetUserData(const tflite_operator *self) {
    return self ? self->user : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define SETTERS(name, member, type, user_type)                                                     \
    void TfLiteOperatorSet##name(tflite_operator *self, type *call) {                              \
        self->member = call;                                                                       \
    }                                                                                              \
    tflite_status TfLiteOperatorSet##name##WithData(tflite_operator *self, user_type *call) {      \
        self->user_##member = call;                                                                \
        return TFLITE_OK;                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SETTERS(Init, init, tflite_init, tflite_user_init)
SETTERS(Free, end, tflite_end, tflite_user_end)
SETTERS(Prepare, prepare, tflite_work, tflite_user_work)
SETTERS(Invoke, invoke, tflite_work, tflite_user_work)
/* Only the asynchronous runner calls these, which the C library does not have. */
SETTERS(AsyncKernel, asynchronous, void, void)

void TfLiteOperatorSetInplaceOperator(tflite_operator *self, uint64_t may_share) {
    self->in_place = may_share;
}

tflite_delegate TfLiteDelegateCreate(void) {
    return (tflite_delegate){0};
}

typedef struct built_delegate {
    tflite_delegate delegate;
    tflite_opaque_delegate calls;
} built_delegate;

tflite_delegate *TfLiteOpaqueDelegateCreate(const tflite_opaque_delegate *calls) {
    built_delegate *self = calls ? malloc(sizeof *self) : NULL;
    if (self)
        *self = (built_delegate){{.opaque = &self->calls}, *calls};
    return self ? &self->delegate : NULL;
}

void TfLiteOpaqueDelegateDelete(tflite_delegate *delegate) {
    free(delegate);
}

void *TfLiteOpaqueDelegateGetData(const tflite_delegate *delegate) {
    return !delegate ? NULL : delegate->opaque ? delegate->opaque->user : delegate->user;
}
