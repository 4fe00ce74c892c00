/* ferry.Native's models and sessions. */
#include "call.h"

#include <ferry/adapter.h>
#include <ferry/inspect.h>

#include <string.h>

enum { INPUT, OUTPUT, WEIGHT };

static jbyteArray new_text(JNIEnv *env, const char *text) {
    BEGIN_CALL(c, env);
    jbyteArray made = call_new_text(&c, text);
    call_end(&c);
    return made;
}

static jbyteArray version(JNIEnv *env, jclass type) {
    return new_text(env, ferry_version());
}

static jlong address(JNIEnv *env, jclass type, jobject buffer) {
    return address_of((*env)->GetDirectBufferAddress(env, buffer));
}

static jlong model_open(JNIEnv *env, jclass type, jbyteArray path) {
    BEGIN_CALL(c, env);
    ferry_model *model = NULL;
    const char *name = call_string(&c, path).data;
    if (call_ok(&c))
        ferry_model_open(name, NULL, &model, &c.error);
    call_end(&c);
    return address_of(model);
}

static jlong model_map(JNIEnv *env, jclass type, jint descriptor, jlong offset, jlong bytes) {
    BEGIN_CALL(c, env);
    ferry_model *model = NULL;
    if ((jlong)(size_t)bytes != bytes)
        call_fail(&c, FERRY_OVER_LIMIT, "a 32-bit process cannot map %lld bytes", (long long)bytes);
    else
        ferry_model_from_descriptor(descriptor, (uint64_t)offset, (size_t)bytes, NULL, &model,
                                    &c.error);
    call_end(&c);
    return address_of(model);
}

static jlong model_wrap(JNIEnv *env, jclass type, jlong data, jlong bytes) {
    BEGIN_CALL(c, env);
    ferry_model *model = NULL;
    ferry_model_from_memory(pointer_of(data), (size_t)bytes, NULL, &model, &c.error);
    call_end(&c);
    return address_of(model);
}

static jlong model_adapt(JNIEnv *env, jclass type, jlong base, jbyteArray path) {
    BEGIN_CALL(c, env);
    ferry_model *model = NULL;
    const char *name = call_string(&c, path).data;
    if (call_ok(&c))
        ferry_model_adapt(pointer_of(base), name, &model, &c.error);
    call_end(&c);
    return address_of(model);
}

static jbyteArray model_signature(JNIEnv *env, jclass type, jlong model, jint index) {
    const ferry_signature *signature = ferry_model_signature(pointer_of(model), index);
    return new_text(env, signature ? signature->key : NULL);
}

static void model_destroy(JNIEnv *env, jclass type, jlong model) {
    ferry_model_destroy(pointer_of(model));
}

static jlong create(JNIEnv *env, jclass type, jlong model, jobjectArray texts, jlongArray numbers,
                    jdoubleArray settings, jlong seed, jbyteArray trainable) {
    BEGIN_CALL(c, env);
    ferry_session *session = NULL;
    ferry_options options = call_options(&c, texts, numbers);
    ferry_training training = call_training(&c, settings, seed, trainable);
    if (call_ok(&c) && settings)
        ferry_session_create_for_training(pointer_of(model), &options, &training, &session,
                                          &c.error);
    else if (call_ok(&c))
        ferry_session_create(pointer_of(model), &options, &session, &c.error);
    call_end(&c);
    return address_of(session);
}

static void destroy(JNIEnv *env, jclass type, jlong session) {
    ferry_session_destroy(pointer_of(session));
}

static void cancel(JNIEnv *env, jclass type, jlong session) {
    ferry_session_cancel(pointer_of(session));
}

static jint count(JNIEnv *env, jclass type, jlong session, jint kind) {
    return kind == INPUT    ? ferry_session_input_count(pointer_of(session))
           : kind == OUTPUT ? ferry_session_output_count(pointer_of(session))
                            : ferry_session_weight_count(pointer_of(session));
}

static jobject describe(JNIEnv *env, jclass type, jlong session, jint kind, jint index) {
    static const char *const kinds[] = {"input", "output", "weight"};
    BEGIN_CALL(c, env);
    jobject made = NULL;
    const ferry_tensor *tensor = kind == INPUT ? ferry_session_input(pointer_of(session), index)
                                 : kind == OUTPUT
                                     ? ferry_session_output(pointer_of(session), index)
                                     : ferry_session_weight(pointer_of(session), index);
    if (tensor) {
        const ferry_quantization *scaling = &tensor->quantization;
        jbyteArray name = call_new_text(&c, tensor->name);
        jintArray shape = call_new_ints(&c, tensor->shape.dims, tensor->shape.rank);
        jfloatArray scales = call_new_floats(&c, scaling->scales, scaling->count);
        jintArray zero_points = call_new_ints(&c, scaling->zero_points, scaling->count);
        made = call_new_object(&c, "ferry/Tensor", "([BI[IJ[F[I)V", name, (jint)tensor->type, shape,
                               (jlong)ferry_tensor_bytes(tensor), scales, zero_points);
    } else {
        call_fail(&c, FERRY_BAD_ARGUMENT, "there is no %s %d: the model has %d", kinds[kind], index,
                  count(env, type, session, kind));
    }
    call_end(&c);
    return made;
}

static jint find(JNIEnv *env, jclass type, jlong session, jint kind, jbyteArray wanted) {
    BEGIN_CALL(c, env);
    const char *name = call_string(&c, wanted).data;
    jint index = !name           ? -1
                 : kind == INPUT ? ferry_session_find_input(pointer_of(session), name)
                                 : ferry_session_find_output(pointer_of(session), name);
    call_end(&c);
    return index;
}

static jbyteArray labels(JNIEnv *env, jclass type, jlong session, jint index) {
    return new_text(env, ferry_session_labels(pointer_of(session), index));
}

static jfloatArray normalization(JNIEnv *env, jclass type, jlong session, jint index,
                                 jboolean is_std) {
    BEGIN_CALL(c, env);
    const float *mean, *std;
    int32_t length = ferry_session_normalization(pointer_of(session), index, &mean, &std);
    jfloatArray made = call_new_floats(&c, is_std ? std : mean, length);
    call_end(&c);
    return made;
}

static void resize(JNIEnv *env, jclass type, jlong session, jint index, jintArray dims) {
    BEGIN_CALL(c, env);
    ferry_shape shape = {.rank = call_length(&c, dims)};
    if (shape.rank > FERRY_MAX_RANK) {
        call_fail(&c, FERRY_OVER_LIMIT, "a shape has at most %d axes", FERRY_MAX_RANK);
    } else {
        (*env)->GetIntArrayRegion(env, dims, 0, shape.rank, shape.dims);
        ferry_session_resize_input(pointer_of(session), index, shape, &c.error);
    }
    call_end(&c);
}

static void act(JNIEnv *env, ferry_status (*action)(ferry_session *, ferry_error *),
                jlong session) {
    BEGIN_CALL(c, env);
    action(pointer_of(session), &c.error);
    call_end(&c);
}

static void prepare(JNIEnv *env, jclass type, jlong session) {
    act(env, ferry_session_prepare, session);
}

static void run(JNIEnv *env, jclass type, jlong session) {
    act(env, ferry_session_run, session);
}

static void reset(JNIEnv *env, jclass type, jlong session) {
    act(env, ferry_session_reset_state, session);
}

static void set_input(JNIEnv *env, jclass type, jlong session, jint index, jlong data,
                      jlong bytes) {
    BEGIN_CALL(c, env);
    ferry_session_set_input(pointer_of(session), index, pointer_of(data), (size_t)bytes, &c.error);
    call_end(&c);
}

/* `memory` has room for the ferry_strings, and behind them for their bytes. */
static void set_strings(JNIEnv *env, jclass type, jlong session, jint index, jobjectArray list,
                        jlong memory) {
    BEGIN_CALL(c, env);
    jsize length = call_length(&c, list);
    ferry_string *strings = pointer_of(memory);
    char *bytes = length ? (char *)(strings + length) : NULL;
    for (jsize i = 0; i < length; i++) {
        ferry_string copy = call_string_at(&c, list, i);
        if (copy.data)
            strings[i] = (ferry_string){memcpy(bytes, copy.data, copy.bytes), copy.bytes};
        bytes += copy.bytes;
    }
    if (call_ok(&c))
        ferry_session_set_input(pointer_of(session), index, strings,
                                (size_t)length * sizeof *strings, &c.error);
    call_end(&c);
}

static void set_output(JNIEnv *env, jclass type, jlong session, jint index, jlong data,
                       jlong bytes) {
    BEGIN_CALL(c, env);
    ferry_session_set_output(pointer_of(session), index, pointer_of(data), (size_t)bytes, &c.error);
    call_end(&c);
}

static jbyteArray copy_result(JNIEnv *env, const void *data, size_t bytes) {
    BEGIN_CALL(c, env);
    if (!data && bytes)
        call_fail(&c, FERRY_BAD_ARGUMENT, "there are no results: call run()");
    jbyteArray made = call_new_bytes(&c, data, bytes);
    call_end(&c);
    return made;
}

static jbyteArray output(JNIEnv *env, jclass type, jlong session, jint index) {
    return copy_result(env, ferry_session_output_data(pointer_of(session), index),
                       ferry_tensor_bytes(ferry_session_output(pointer_of(session), index)));
}

static jbyteArray string(JNIEnv *env, jclass type, jlong session, jint index, jint element) {
    const ferry_string *strings = ferry_session_output_data(pointer_of(session), index);
    return strings ? copy_result(env, strings[element].data, strings[element].bytes)
                   : copy_result(env, NULL, 1);
}

JNIEXPORT jint JNI_OnLoad(JavaVM *machine, void *reserved) {
    static JNINativeMethod methods[] = {
        NATIVE("version", "()[B", version),
        NATIVE("address", "(Ljava/nio/Buffer;)J", address),
        NATIVE("modelOpen", "([B)J", model_open),
        NATIVE("modelMap", "(IJJ)J", model_map),
        NATIVE("modelWrap", "(JJ)J", model_wrap),
        NATIVE("modelAdapt", "(J[B)J", model_adapt),
        NATIVE("modelSignature", "(JI)[B", model_signature),
        NATIVE("modelDestroy", "(J)V", model_destroy),
        NATIVE("sessionCreate", "(J[[B[J[DJ[B)J", create),
        NATIVE("sessionDestroy", "(J)V", destroy),
        NATIVE("sessionCancel", "(J)V", cancel),
        NATIVE("sessionCount", "(JI)I", count),
        NATIVE("sessionTensor", "(JII)Lferry/Tensor;", describe),
        NATIVE("sessionFind", "(JI[B)I", find),
        NATIVE("sessionLabels", "(JI)[B", labels),
        NATIVE("sessionNormalization", "(JIZ)[F", normalization),
        NATIVE("sessionResize", "(JI[I)V", resize),
        NATIVE("sessionPrepare", "(J)V", prepare),
        NATIVE("sessionSetInput", "(JIJJ)V", set_input),
        NATIVE("sessionSetStrings", "(JI[[BJ)V", set_strings),
        NATIVE("sessionSetOutput", "(JIJJ)V", set_output),
        NATIVE("sessionRun", "(J)V", run),
        NATIVE("sessionOutput", "(JI)[B", output),
        NATIVE("sessionString", "(JII)[B", string),
        NATIVE("sessionReset", "(J)V", reset),
    };
    bool is_ready =
        register_natives(machine, "ferry/Native", methods, sizeof methods / sizeof *methods) &&
        register_training(machine);
    return is_ready ? JNI_VERSION_1_6 : JNI_ERR;
}
