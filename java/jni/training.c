/* ferry.Native's training. */
#include "call.h"

#include <ferry/adapter.h>
#include <ferry/fit.h>

#include <string.h>

enum { MODEL, FLOAT_MODEL, ADAPTER, CHECKPOINT };
enum { PROGRESS_LENGTH = sizeof(ferry_progress) / sizeof(jlong) };

static ferry_progress read_progress(JNIEnv *env, jlongArray array) {
    jlong numbers[PROGRESS_LENGTH];
    ferry_progress progress;
    (*env)->GetLongArrayRegion(env, array, 0, PROGRESS_LENGTH, numbers);
    memcpy(&progress, numbers, sizeof progress);
    return progress;
}

static void write_progress(JNIEnv *env, jlongArray array, const ferry_progress *progress) {
    jlong numbers[PROGRESS_LENGTH];
    memcpy(numbers, progress, sizeof numbers);
    (*env)->SetLongArrayRegion(env, array, 0, PROGRESS_LENGTH, numbers);
}

static void set_batch(JNIEnv *env, jclass type, jlong session, jint batch) {
    BEGIN_CALL(c, env);
    ferry_session_set_batch(pointer_of(session), batch, &c.error);
    call_end(&c);
}

static void set_rate(JNIEnv *env, jclass type, jlong session, jfloat rate) {
    BEGIN_CALL(c, env);
    ferry_session_set_learning_rate(pointer_of(session), rate, &c.error);
    call_end(&c);
}

static void set_target(JNIEnv *env, jclass type, jlong session, jint index, jint element,
                       jlong data, jlong bytes) {
    BEGIN_CALL(c, env);
    ferry_session_set_target(pointer_of(session), index, (ferry_type)element, pointer_of(data),
                             (size_t)bytes, &c.error);
    call_end(&c);
}

static jfloat step(JNIEnv *env, jclass type, jlong session, jboolean updates) {
    BEGIN_CALL(c, env);
    float loss = 0;
    if (updates)
        ferry_session_train_step(pointer_of(session), &loss, &c.error);
    else
        ferry_session_evaluate(pointer_of(session), &loss, &c.error);
    call_end(&c);
    return loss;
}

/* From Dataset.describe(). */
static const ferry_dataset *read_dataset(call *c, jlongArray description) {
    const jlong *number = call_longs(c, description);
    size_t count = number ? (size_t)(number[1] + number[2]) : 0;
    ferry_column *columns = call_allocate(c, count, sizeof *columns);
    ferry_dataset *data = call_allocate(c, 1, sizeof *data);
    if (!number || !columns || !data)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const jlong *column = number + 3 * (i + 1);
        columns[i] =
            (ferry_column){pointer_of(column[0]), (size_t)column[1], (ferry_type)column[2]};
    }
    *data = FERRY_DATASET(.count = (size_t)number[0], .input_count = (int32_t)number[1],
                          .target_count = (int32_t)number[2], .inputs = columns,
                          .targets = columns + number[1]);
    return data;
}

typedef struct audience {
    call *call;
    jobject listener;
    jlongArray progress;
    jdoubleArray report;
} audience;

static void write_report(const audience *to, const ferry_fit_report *report) {
    JNIEnv *env = to->call->env;
    const double numbers[] = {report->stage,
                              (double)report->epochs,
                              report->done,
                              report->step_loss,
                              report->loss,
                              report->validation_loss,
                              report->validation_accuracy,
                              (double)report->best_epoch,
                              report->stopped_early};
    if ((*env)->ExceptionCheck(env))
        return;
    /* A run that was refused at its start leaves the place where it was. */
    if (report->progress.samples)
        write_progress(env, to->progress, &report->progress);
    (*env)->SetDoubleArrayRegion(env, to->report, 0, sizeof numbers / sizeof *numbers, numbers);
}

/* FERRY_CANCELLED ends a run as if it were done, which an exception must not. */
static ferry_status tell(void *user, const ferry_fit_report *report, ferry_error *error) {
    const audience *to = user;
    write_report(to, report);
    if (call_listener(to->call, to->listener, NULL))
        return FERRY_OK;
    *error = (ferry_error){call_ok(to->call) ? FERRY_CANCELLED : FERRY_BAD_ARGUMENT,
                           "the listener stopped the run"};
    return error->status;
}

static void fit(JNIEnv *env, jclass type, jlong session, jlongArray columns, jlong dataset,
                jlongArray validation, jdoubleArray how, jlong seed, jbyteArray checkpoint,
                jboolean resumes, jobject listener, jlongArray progress, jdoubleArray report) {
    BEGIN_CALL(c, env);
    audience to = {&c, listener, progress, report};
    const ferry_progress place = read_progress(env, progress);
    ferry_fit settings =
        FERRY_FIT(.seed = (uint64_t)seed, .resume = resumes && place.samples ? &place : NULL,
                  .report = tell, .user = &to);
    settings.data = columns ? read_dataset(&c, columns) : pointer_of(dataset);
    settings.validation = read_dataset(&c, validation);
    settings.checkpoint = call_string(&c, checkpoint).data;
    const double *number = call_doubles(&c, how);
    if (number) {
        settings.epochs = (int32_t)number[0];
        settings.batch = (int32_t)number[1];
        settings.accumulation = (int32_t)number[2];
        settings.warmup_steps = (int32_t)number[3];
        settings.schedule = number[4] != 0 ? FERRY_SCHEDULE_COSINE : FERRY_SCHEDULE_CONSTANT;
        settings.in_order = number[5] != 0;
        settings.validation_split = (float)number[6];
        settings.patience = (int32_t)number[7];
        settings.min_delta = (float)number[8];
        settings.restores_best = number[9] != 0;
        settings.balances_classes = number[10] != 0;
        settings.checkpoint_every = (int32_t)number[11];
        ferry_fit_report result = {sizeof result};
        ferry_session_fit(pointer_of(session), &settings, &result, &c.error);
        write_report(&to, &result);
    }
    call_end(&c);
}

static void weight(JNIEnv *env, jclass type, jlong session, jint index, jfloatArray array,
                   jboolean writes) {
    BEGIN_CALL(c, env);
    jsize count = call_length(&c, array);
    size_t bytes = (size_t)count * sizeof(float);
    float *values = call_floats(&c, array);
    if (values && writes)
        ferry_session_write_weight(pointer_of(session), index, values, bytes, &c.error);
    else if (values &&
             !ferry_session_read_weight(pointer_of(session), index, values, bytes, &c.error))
        (*env)->SetFloatArrayRegion(env, array, 0, count, values);
    call_end(&c);
}

static void set_labels(JNIEnv *env, jclass type, jlong session, jint index, jobjectArray list) {
    BEGIN_CALL(c, env);
    const char **names = call_names(&c, list);
    if (names)
        ferry_session_set_labels(pointer_of(session), index, names, call_length(&c, list),
                                 &c.error);
    call_end(&c);
}

static void set_normalization(JNIEnv *env, jclass type, jlong session, jint index,
                              jfloatArray means, jfloatArray deviations) {
    BEGIN_CALL(c, env);
    const float *mean = call_floats(&c, means), *std = call_floats(&c, deviations);
    if (call_ok(&c))
        ferry_session_set_normalization(pointer_of(session), index, mean, std,
                                        call_length(&c, means), &c.error);
    call_end(&c);
}

static void save(JNIEnv *env, jclass type, jlong session, jint what, jbyteArray file,
                 jlongArray progress) {
    static ferry_status (*const exports[])(ferry_session *, const char *, ferry_error *) = {
        [MODEL] = ferry_session_export,
        [FLOAT_MODEL] = ferry_session_export_float,
        [ADAPTER] = ferry_session_export_adapter};
    BEGIN_CALL(c, env);
    const ferry_progress place = read_progress(env, progress);
    const char *path = call_string(&c, file).data;
    if (path && what == CHECKPOINT)
        ferry_session_save_checkpoint(pointer_of(session), path, &place, &c.error);
    else if (path)
        exports[what](pointer_of(session), path, &c.error);
    call_end(&c);
}

static void load(JNIEnv *env, jclass type, jlong session, jbyteArray file, jlongArray progress) {
    BEGIN_CALL(c, env);
    ferry_progress place;
    const char *path = call_string(&c, file).data;
    if (path && !ferry_session_load_checkpoint(pointer_of(session), path, &place, &c.error))
        write_progress(env, progress, &place);
    call_end(&c);
}

bool register_training(JavaVM *machine) {
    static JNINativeMethod methods[] = {
        NATIVE("trainerSetBatch", "(JI)V", set_batch),
        NATIVE("trainerSetRate", "(JF)V", set_rate),
        NATIVE("trainerSetTarget", "(JIIJJ)V", set_target),
        NATIVE("trainerStep", "(JZ)F", step),
        NATIVE("trainerFit", "(J[JJ[J[DJ[BZLferry/Native$Listener;[J[D)V", fit),
        NATIVE("trainerWeight", "(JI[FZ)V", weight),
        NATIVE("trainerSetLabels", "(JI[[B)V", set_labels),
        NATIVE("trainerSetNormalization", "(JI[F[F)V", set_normalization),
        NATIVE("trainerSave", "(JI[B[J)V", save),
        NATIVE("trainerLoad", "(J[B[J)V", load),
    };
    return register_natives(machine, "ferry/Native", methods, sizeof methods / sizeof *methods);
}
