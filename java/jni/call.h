/* One call from Java: the copies of its arguments, and its failure. Once it has failed, the
 * functions here do nothing and give NULL, so a caller checks once, with call_ok(). */
#ifndef FERRY_JAVA_CALL_H
#define FERRY_JAVA_CALL_H

#include <ferry/train.h>

#include <jni.h>

typedef struct call {
    JNIEnv *env;
    union call_block *blocks;
    ferry_error error;
} call;

/* Leaves the long message unwritten. */
#define BEGIN_CALL(name, environment)                                                              \
    call name;                                                                                     \
    (name).env = (environment), (name).blocks = NULL, (name).error.status = FERRY_OK

#define NATIVE(name, signature, function)                                                          \
    { name, signature, (void *)(function) }

static inline void *pointer_of(jlong address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline jlong address_of(const void *pointer) {
    return (jlong)(uintptr_t)pointer;
}

bool call_ok(const call *self);
void call_fail(call *self, ferry_status status, const char *format, ...) FERRY_PRINTF(3, 4);
/* Frees the copies, and throws the failure unless an exception is on its way already. */
void call_end(call *self);

/* All of these last until call_end(). A Java null gives NULL. */
void *call_allocate(call *self, size_t count, size_t size);
/* A NUL follows the bytes. */
ferry_string call_string(call *self, jbyteArray bytes);
ferry_string call_string_at(call *self, jobjectArray list, jsize index);
/* Ends with NULL. */
const char **call_names(call *self, jobjectArray list);
int32_t *call_ints(call *self, jintArray array);
float *call_floats(call *self, jfloatArray array);
jlong *call_longs(call *self, jlongArray array);
double *call_doubles(call *self, jdoubleArray array);
jsize call_length(call *self, jarray array);
ferry_options call_options(call *self, jobjectArray texts, jlongArray numbers);
ferry_training call_training(call *self, jdoubleArray numbers, jlong seed, jbyteArray trainable);

jbyteArray call_new_bytes(call *self, const void *data, size_t bytes);
/* NULL for NULL. */
jbyteArray call_new_text(call *self, const char *text);
jintArray call_new_ints(call *self, const int32_t *values, int32_t count);
jfloatArray call_new_floats(call *self, const float *values, int32_t count);
jobject call_new_object(call *self, const char *class_name, const char *signature, ...);
/* Calls a Native.Listener. False if it says so or throws. */
bool call_listener(call *self, jobject listener, jbyteArray text);

/* For JNI_OnLoad(). Keep the table writable: in a library without writable data, an older lld lets
 * RELRO run past the last segment, to a multiple of 16 KB, and Android then refuses to load it. */
bool register_natives(JavaVM *machine, const char *class_name, const JNINativeMethod *methods,
                      size_t count);
bool register_training(JavaVM *machine);

#endif
