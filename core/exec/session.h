/* A session as the core sees it. */
#ifndef FERRY_EXEC_SESSION_H
#define FERRY_EXEC_SESSION_H

#include "exec/context.h"
#include "exec/executor.h"
#include "exec/interrupter.h"
#include "format/sources.h"
#include "trainable/requantize.h"

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) held = (a);                                                                  \
        (a) = (b);                                                                                 \
        (b) = held;                                                                                \
    } while (0)

/* An input or an output, as the app sees it. */
typedef struct port {
    ferry_tensor tensor;
    const char *signature_name;
    value value;
    value texts[2]; /* the bytes of an output's strings: of the last run, and of the one before */
    void *lent;     /* an input's buffer, while a run reads a copy of it */
    ferry_tensor_buffer *buffer; /* that the app has bound, or NULL */
    bool is_rebound;             /* its memory has changed since the bindings were reviewed */
    bool direct; /* an output that its producer can write straight into the app's buffer */
} port;

/* A target as the app set it. Its slot holds it as the loss reads it. */
typedef struct given_target {
    ferry_type type;
    const void *data;
    size_t rows, scored_rows; /* of the last batch whose rows were weighed: all, and not ignored */
    double rows_per_sample;   /* scored in a whole step of several batches; 0 to go by each batch */
    value class_weights;      /* those of the output's loss */
    value class_scores;       /* a ferry_class_score for each, from the last validation */
} given_target;

/* The ranges that the last ferry_session_fit() found, by tensor id, and for which weights. */
typedef struct calibration {
    value_range *ranges;
    uint64_t weights_hash;
} calibration;

/* The validation's best epoch, in a run that watches for one. */
typedef struct best_epoch {
    uint64_t epoch;  /* from 1; 0 if there is none */
    uint64_t judged; /* the last epoch that was compared with it */
    double score;    /* lower is better */
    uint32_t monitor;
    value weights;        /* all of them, one after another; empty unless they are to be restored */
    bool is_restored;     /* the session has those weights, and `weights` has the last epoch's, */
    uint64_t restored_at; /* as long as this is its step */
} best_epoch;

struct ferry_session {
    executor executor;
    ferry_allocator allocator; /* the one that the session itself came from */
    ferry_model *model;        /* the app's; a training session runs an edited one */
    const ferry_graph *graph;
    frame *frame;
    port *inputs, *outputs;
    port_binding *bindings; /* for the inputs and then the outputs */
    bool has_bindings;      /* any is on a device, or is one end of a state */
    bool may_overlap;       /* an input may lie in an output's memory */
    bool has_imports;       /* a buffer that the host maps has been bound */
    ferry_context *context; /* or NULL */
    disposal end;
    bool has_results;
    _Atomic(bool) was_cancelled; /* since a call that makes many runs began */
    bool has_late_state;         /* a run has planned a stage after it changed variables */
    _Atomic(uint32_t) busy_in; /* the fork generation of a call that is planning or running; or 0 */
    _Atomic(uint32_t) started_in; /* the same for a started run, to its end */
    struct started_run *started;  /* NULL before the first */
    interrupter interrupter;
    pool report_memory;
    const port_note *notes; /* the model's, behind those that the app or a checkpoint gave */
    pool note_memory;

    int32_t batch, file_batch; /* the first axis as the app set it, or 0; and as the file has it */
    const char *turn_reason;   /* once a batch could not be planned as a whole; or NULL */
    struct turn_port *turn_ports;
    value turn_text, turn_features;

    trainable_model trainable;
    ferry_model *unrolled;        /* that one as it runs, if it has loops to train; or NULL */
    ferry_shape *unrolled_shapes; /* of the inputs that it is for, and room for as many more */
    const char *trainable_words;  /* as in ferry_training */
    uint8_t *targets;             /* a target_kind for each output, as the app set them */
    uint8_t *assumed_targets;     /* until it has set any */
    given_target *given_targets;
    calibration calibration;
    best_epoch best;
    bool keeps_gradients; /* as the last step did, and so as the next is planned */
    double sum_factor; /* the gradients are the weights' sums times this; 0 if they are cleared */
    bool from_features;
    uint64_t step;
    float split; /* the share held back for validation; negative if nobody has said */
    bool split_is_resumed;
    uint64_t fingerprint; /* of `model`, once a checkpoint has needed it */
    /* A trainable one that a checkpoint replaced; ports point into it. */
    ferry_model *retired_model;
};

/* Loads the backends for a session that is not prepared yet. `training` may be NULL. */
ferry_status session_open(const ferry_model *model, const ferry_options *options,
                          const ferry_training *training, ferry_session **result,
                          ferry_error *error);
/* Sets `graph` and `frame`, and all else that follows from the program's model but the ports. */
ferry_status session_read_program(ferry_session *self, ferry_error *error);
/* Refuses a path that leads to a file which the session reads, or to its trace. */
ferry_status session_check_output(const ferry_session *self, const char *path, output_kind kind,
                                  ferry_error *error);
/* Prepares a new session, or destroys it and gives NULL. */
ferry_status session_finish(ferry_session **session, ferry_status status, ferry_error *error);

/* Fails in a child of fork() if another thread was using the session. */
ferry_status session_check_stranded(const ferry_session *self, ferry_error *error);
/* Writes the message for a session that is NULL, or busy with a started run. */
void session_refuse(const ferry_session *self, ferry_error *error);

/* Whatever reaches the backends or the threads does so between this and context_leave(). */
static inline ferry_status session_enter_context(ferry_session *self, ferry_error *error) {
    return context_enter(self->context, self, &self->executor.program.backends.cancel, error);
}

/* ---- run.c ---- */
/* For between the runs of such a call. */
ferry_status session_check_cancelled(const ferry_session *self, ferry_error *error);

plan_request session_request(const ferry_session *self, plan_mode mode);
/* The first stage's plan at the current shapes, ready to run. This call and the next may end any
 * other plan, to stay within the memory limit. */
ferry_status session_plan(ferry_session *self, plan_request request, plan **result,
                          ferry_error *error);
/* Runs on the current inputs, and unless it trains or computes features, delivers the outputs. */
ferry_status session_execute(ferry_session *self, plan_request request, ferry_error *error);
/* These are for a caller that has allowed cancelling already, and will end it. */
ferry_status session_plan_allowed(ferry_session *self, plan_request request, plan **result,
                                  ferry_error *error);
ferry_status session_prepare_allowed(ferry_session *self, ferry_error *error);
ferry_status session_execute_allowed(ferry_session *self, plan_request request, ferry_error *error);
/* Runs the end of a plan that keeps its gradients, on the weights' sums times `factor`. */
ferry_status session_apply_sums(ferry_session *self, float factor, ferry_error *error);

/* ---- started.c ---- */
/* Cancels a started run, and ends the session's thread. False if that is already under way. */
bool session_end_started(ferry_session *session);

/* ---- imports.c ---- */
bool port_is_mapped(const port *self);
/* The host may touch mapped buffers only between these two. The second passes `status` on. */
ferry_status session_begin_imports(ferry_session *self, ferry_error *error);
ferry_status session_end_imports(ferry_session *self, ferry_status status, ferry_error *error);

/* ---- unrolled.c ---- */
/* Gives the program the trainable model with its loops unrolled, if it has any to train. */
ferry_status session_unroll(ferry_session *self, ferry_error *error);
/* Does that again if the inputs' shapes have changed, which ends every plan. */
ferry_status session_follow_shapes(ferry_session *self, ferry_error *error);

/* ---- batch.c ---- */
ferry_status session_set_batch(ferry_session *self, int32_t batch, ferry_error *error);
int32_t session_sample_count(const ferry_session *self);
/* Sets the members that say how the samples are run. */
void session_request_batch(const ferry_session *self, plan_request *request);
/* An input's shape as the request's plans see it. */
ferry_shape session_input_shape(const ferry_session *self, plan_request request, int32_t index);
/* An output's shape as the app sees it: from that at the file's batch size, or from a plan. */
ferry_shape session_output_shape(const ferry_session *self, ferry_shape in_file);
ferry_shape session_planned_shape(const ferry_session *self, const plan *stage, int32_t id);

/* ---- turns.c ---- */
/* From now on, the samples of a batch run one at a time. */
ferry_status session_begin_turns(ferry_session *self, const char *reason, ferry_error *error);
ferry_status session_run_in_turn(ferry_session *self, plan_request request, ferry_error *error);
void session_release_turns(ferry_session *self);

/* ---- non_finite.c ---- */
/* Whether an input or a target holds a NaN or an infinity. If so, `error` says which. */
bool session_blame_data(ferry_session *self, plan_request request, ferry_error *error);

/* ---- shedding.c ---- */
/* Frees all plans, and what the session holds only for them. */
void session_shed(ferry_session *self);
/* Whether `status` came of the memory limit. The session has then been shed, for one more try. */
bool session_made_room(ferry_session *self, ferry_status status);

/* ---- bindings.c ---- */
bool port_on_device(const port *self);
/* Keeps `buffer`, which may be NULL, in place of the one that the port had. */
void port_hold(port *self, ferry_tensor_buffer *buffer);
/* Brings `bindings` up to date with the ports. */
ferry_status session_review_bindings(ferry_session *self, ferry_error *error);
void session_request_bindings(const ferry_session *self, plan_request *request);
/* An input that lies where an output will be written, as when a result is fed back, is read from a
 * copy between these two calls. A state is left to session_fetch_inputs(). */
ferry_status session_set_inputs_aside(ferry_session *self, ferry_error *error);
void session_restore_inputs(ferry_session *self);
/* These two move what the `first` stage, which may be NULL, does not reach where it lies. */
ferry_status session_fetch_inputs(ferry_session *self, const plan *first, ferry_error *error);
ferry_status session_store_outputs(ferry_session *self, const plan *first, ferry_error *error);

/* ---- ports.c ---- */
ferry_status session_make_ports(ferry_session *self, const ferry_signature *signature,
                                ferry_error *error);
ferry_status session_deliver(ferry_session *self, ferry_error *error);
/* Copies the bytes of the delivered strings, which may lie in an input or a table. */
ferry_status session_keep_strings(ferry_session *self, ferry_error *error);
/* `data` is NULL for the session's own memory, or for a `buffer` on a device. */
void session_give_output(ferry_session *self, int32_t index, void *data, size_t bytes,
                         ferry_tensor_buffer *buffer);
bool session_input_is_unranked(const ferry_session *self, int32_t index);
/* Whether a fixed axis, other than a batch's, has another length than in the file. */
bool session_input_is_resized(const ferry_session *self, int32_t index);
/* Tells the compiler whether any input is so, once a shape has changed. */
void session_note_shapes(ferry_session *self);
/* Gives an input another shape, and forgets its buffer if the size changes. */
void port_reshape(port *input, const ferry_shape *shape);
/* Fails if the app has given an output a buffer that is too small. */
ferry_status port_check_room(const port *output, int32_t index, size_t bytes, ferry_error *error);
ferry_status port_check_index(const char *what, int32_t index, int32_t count, ferry_error *error);
/* Checks a buffer from the app against what `what` number `index` needs. */
ferry_status port_check_buffer(const char *what, int32_t index, const ferry_tensor *tensor,
                               const void *data, size_t bytes, ferry_error *error);

#define REQUIRE_SESSION(session, error)                                                            \
    do {                                                                                           \
        if (!(session) || (session)->started_in)                                                   \
            return session_refuse(session, error), FERRY_BAD_ARGUMENT;                             \
    } while (0)

#endif
