#include "call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef union call_block {
    union call_block *next;
    max_align_t alignment;
} call_block;

bool call_ok(const call *self) {
    return self->error.status == FERRY_OK && !(*self->env)->ExceptionCheck(self->env);
}

void call_fail(call *self, ferry_status status, const char *format, ...) {
    if (!call_ok(self))
        return;
    va_list list;
    va_start(list, format);
    vsnprintf(self->error.message, sizeof self->error.message, format, list);
    va_end(list);
    self->error.status = status;
}

void call_end(call *self) {
    while (self->blocks) {
        call_block *block = self->blocks;
        self->blocks = block->next;
        free(block);
    }
    jint status = (jint)self->error.status;
    if (status == FERRY_OK)
        return;
    self->error.status = FERRY_OK;
    jbyteArray message = call_new_text(self, self->error.message);
    jobject exception = call_new_object(self, "ferry/FerryException", "(I[B)V", status, message);
    if (exception)
        (*self->env)->Throw(self->env, exception);
}

void *call_allocate(call *self, size_t count, size_t size) {
    if (!call_ok(self))
        return NULL;
    bool fits = count <= (SIZE_MAX - sizeof(call_block)) / size;
    call_block *block = fits ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block) {
        call_fail(self, FERRY_NO_MEMORY, "there is no memory for the call's arguments");
        return NULL;
    }
    block->next = self->blocks;
    self->blocks = block;
    return block + 1;
}

jsize call_length(call *self, jarray array) {
    return array && call_ok(self) ? (*self->env)->GetArrayLength(self->env, array) : 0;
}

ferry_string call_string(call *self, jbyteArray bytes) {
    jsize length = call_length(self, bytes);
    char *copy = bytes ? call_allocate(self, (size_t)length + 1, 1) : NULL;
    if (copy)
        (*self->env)->GetByteArrayRegion(self->env, bytes, 0, length, (jbyte *)copy);
    return (ferry_string){copy, copy ? (size_t)length : 0};
}

ferry_string call_string_at(call *self, jobjectArray list, jsize index) {
    JNIEnv *env = self->env;
    jobject bytes = call_ok(self) ? (*env)->GetObjectArrayElement(env, list, index) : NULL;
    ferry_string copy = call_string(self, bytes);
    if (bytes)
        (*env)->DeleteLocalRef(env, bytes);
    return copy;
}

const char **call_names(call *self, jobjectArray list) {
    jsize count = call_length(self, list);
    const char **names = call_allocate(self, (size_t)count + 1, sizeof *names);
    for (jsize i = 0; names && i < count; i++)
        names[i] = call_string_at(self, list, i).data;
    return call_ok(self) ? names : NULL;
}

#define DEFINE_COPY(name, Type, element)                                                           \
    element *name(call *self, element##Array array) { /* NOLINT(bugprone-macro-parentheses) */     \
        jsize count = call_length(self, array);                                                    \
        void *copy = array ? call_allocate(self, (size_t)count, sizeof(element)) : NULL;           \
        if (copy)                                                                                  \
            (*self->env)->Get##Type##ArrayRegion(self->env, array, 0, count, copy);                \
        return copy;                                                                               \
    }

DEFINE_COPY(call_ints, Int, jint)
DEFINE_COPY(call_floats, Float, jfloat)
DEFINE_COPY(call_longs, Long, jlong)
DEFINE_COPY(call_doubles, Double, jdouble)

/* More than a 32-bit process can have is as good as no limit. */
static size_t size_of(jlong bytes) {
    return (uint64_t)bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}

ferry_options call_options(call *self, jobjectArray texts, jlongArray numbers) {
    const char **text = call_names(self, texts);
    const jlong *number = call_longs(self, numbers);
    if (!text || !number)
        return FERRY_OPTIONS();
    return FERRY_OPTIONS(.backends = text[0], .op_backend = text[1], .backend_options = text[2],
                         .placement_file = text[3], .signature = text[4], .plugin_path = text[5],
                         .plugin_files = text[6], .cache_folder = text[7], .trace_file = text[8],
                         .threads = (int32_t)number[0], .memory_limit = size_of(number[1]),
                         .weight_cache_bytes = size_of(number[2]),
                         .log_level = (ferry_log_level)number[3]);
}

ferry_training call_training(call *self, jdoubleArray numbers, jlong seed, jbyteArray trainable) {
    const double *number = call_doubles(self, numbers);
    if (!number)
        return FERRY_TRAINING();
    return FERRY_TRAINING(.loss = (ferry_loss)number[0], .optimizer = (ferry_optimizer)number[1],
                          .learning_rate = (float)number[2], .momentum = (float)number[3],
                          .beta1 = (float)number[4], .beta2 = (float)number[5],
                          .epsilon = (float)number[6], .weight_decay = (float)number[7],
                          .clip_norm = (float)number[8], .batch = (int32_t)number[9],
                          .classes = (int32_t)number[10], .lora_rank = (int32_t)number[11],
                          .lora_alpha = number[12], .activation_bytes = (uint64_t)number[13],
                          .seed = (uint64_t)seed, .trainable = call_string(self, trainable).data);
}

jbyteArray call_new_bytes(call *self, const void *data, size_t bytes) {
    if (bytes > INT32_MAX)
        call_fail(self, FERRY_OVER_LIMIT, "a Java array cannot hold %zu bytes", bytes);
    jbyteArray array = call_ok(self) ? (*self->env)->NewByteArray(self->env, (jsize)bytes) : NULL;
    if (array && bytes)
        (*self->env)->SetByteArrayRegion(self->env, array, 0, (jsize)bytes, data);
    return array;
}

jbyteArray call_new_text(call *self, const char *text) {
    return text ? call_new_bytes(self, text, strlen(text)) : NULL;
}

jintArray call_new_ints(call *self, const int32_t *values, int32_t count) {
    jintArray array = call_ok(self) ? (*self->env)->NewIntArray(self->env, count) : NULL;
    if (array && count)
        (*self->env)->SetIntArrayRegion(self->env, array, 0, count, values);
    return array;
}

jfloatArray call_new_floats(call *self, const float *values, int32_t count) {
    jfloatArray array = call_ok(self) ? (*self->env)->NewFloatArray(self->env, count) : NULL;
    if (array && count)
        (*self->env)->SetFloatArrayRegion(self->env, array, 0, count, values);
    return array;
}

jobject call_new_object(call *self, const char *class_name, const char *signature, ...) {
    JNIEnv *env = self->env;
    jclass type = call_ok(self) ? (*env)->FindClass(env, class_name) : NULL;
    jmethodID constructor = type ? (*env)->GetMethodID(env, type, "<init>", signature) : NULL;
    if (!constructor)
        return NULL;
    va_list list;
    va_start(list, signature);
    jobject made = (*env)->NewObjectV(env, type, constructor, list);
    va_end(list);
    return call_ok(self) ? made : NULL;
}

/* One call can report without end, so no local reference is left behind. */
bool call_listener(call *self, jobject listener, jbyteArray text) {
    JNIEnv *env = self->env;
    if (!call_ok(self))
        return false;
    jclass type = (*env)->GetObjectClass(env, listener);
    jmethodID hear = (*env)->GetMethodID(env, type, "hear", "([B)Z");
    bool goes_on = hear && (*env)->CallBooleanMethod(env, listener, hear, text);
    goes_on &= call_ok(self);
    (*env)->DeleteLocalRef(env, type);
    if (text)
        (*env)->DeleteLocalRef(env, text);
    return goes_on;
}

bool register_natives(JavaVM *machine, const char *class_name, const JNINativeMethod *methods,
                      size_t count) {
    JNIEnv *env = NULL;
    if ((*machine)->GetEnv(machine, (void **)&env, JNI_VERSION_1_6) != JNI_OK)
        return false;
    jclass type = (*env)->FindClass(env, class_name);
    return type && (*env)->RegisterNatives(env, type, methods, (jint)count) == JNI_OK;
}
