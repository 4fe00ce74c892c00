/* An nnfw_session: what the app has asked for, and the Ferry session that is made of it. */
#ifndef FERRY_COMPAT_ONERT_SESSION_H
#define FERRY_COMPAT_ONERT_SESSION_H

#include "nnfw.h"

#include <ferry/train.h>

#include <pthread.h>

/* A bit each, so that a call can name all those that allow it. */
typedef enum state {
    EMPTY = 1,
    LOADED = 2,
    PREPARED = 4,
    RUNNING = 8,
    HAS_RUN = 16,
    PREPARED_TO_TRAIN = 32,
    HAS_TRAINED = 64,
    TRAINING = PREPARED_TO_TRAIN | HAS_TRAINED,
    READY = PREPARED | HAS_RUN | TRAINING,
    WITH_MODEL = LOADED | READY,
} state;

/* The app's buffer for an input or an output. It is looked at only during a run. */
typedef struct port {
    ferry_tensor declared; /* until there is a session: the file's, with the app's shape */
    void *data;
    size_t bytes;
    bool is_float, is_channels_first;
    void *staged; /* an input in the model's own form, where the app's is another */
    size_t staged_bytes;
} port;

typedef struct custom_operator {
    ferry_custom_operator entry;
    nnfw_custom_kernel kernel;
    char name[];
} custom_operator;

struct nnfw_session {
    state state;
    ferry_model *model;
    const ferry_graph *graph;
    ferry_session *session;
    port *inputs, *outputs;

    char *backends, *pins, *backend_for_all, *workspace;
    int32_t threads;
    bool logs, gives_outputs;
    const ferry_custom_operator **custom_operators; /* each is a custom_operator; ends with NULL */
    size_t custom_count;

    nnfw_train_info training;
    bool *trains; /* for each operator */
    bool has_weights;
    const void *expected;
    float loss;

    pthread_t runner;
    nnfw_status runner_status;
};

#define NNFW_TRY(status)                                                                           \
    do {                                                                                           \
        nnfw_status nnfw_try_status = (status);                                                    \
        if (nnfw_try_status != NNFW_OK)                                                            \
            return nnfw_try_status;                                                                \
    } while (0)

/* The start of a call, which needs one of these states, and pointers that are not NULL. */
#define REQUIRE(self, states, has_arguments)                                                       \
    do {                                                                                           \
        if (!(self))                                                                               \
            return NNFW_UNEXPECTED_NULL;                                                           \
        if (!((self)->state & (states)))                                                           \
            return FAIL(NNFW_INVALID_STATE, "%s() is out of order", __func__);                     \
        if (!(has_arguments))                                                                      \
            return FAIL(NNFW_UNEXPECTED_NULL, "%s() was given NULL", __func__);                    \
    } while (0)

#define FAIL(status, ...) (complain(__VA_ARGS__), (status))
#define FAIL_NO_MEMORY() FAIL(NNFW_OUT_OF_MEMORY, "there is no memory")

/* onert's interface has no way to hand out a cause, and its apps expect it on standard error. */
void complain(const char *format, ...) FERRY_PRINTF(1, 2);
nnfw_status pass_on(ferry_status status, const ferry_error *error);

/* options.c. Makes self->session, for training unless that is NULL, at the app's input shapes. */
nnfw_status open_session(nnfw_session *self, const ferry_training *training);
void release_options(nnfw_session *self);

/* ports.c */
nnfw_status check_index(const char *kind, uint32_t index, int32_t count);
/* False if onert has no such type or rank. */
bool describe(const ferry_tensor *tensor, nnfw_tensorinfo *info);
nnfw_status apply_shapes(nnfw_session *self);

/* transfer.c */
nnfw_status give_inputs(nnfw_session *self);
nnfw_status take_outputs(nnfw_session *self);

/* training.c. Starts from the settings that a circle file stores. */
void read_stored_training(nnfw_session *self);

#endif
