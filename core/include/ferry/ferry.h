/* Ferry's API for apps: open a model, make a session, give it inputs, run it.
 *
 * A model never changes, and any number of threads and sessions may share it. A session belongs to
 * one thread at a time. A call that fails returns a status, fills `error` unless that is NULL, sets
 * what it would have made to NULL, and leaves its other arguments usable. Destroying NULL does
 * nothing. */
#ifndef FERRY_FERRY_H
#define FERRY_FERRY_H

#include "ferry/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_VERSION "0.1.0"

/* The version of the library that is loaded. */
FERRY_API const char *ferry_version(void);

struct ferry_backend;
typedef struct ferry_context ferry_context;

/* Since 1.1. Something of the app's for a backend to use, which must last as long as it does. */
typedef struct ferry_backend_object {
    const char *key; /* as "opencl.context"; the backend's documentation lists them */
    void *object;
} ferry_backend_object;

/* Start from FERRY_OPTIONS(), and set what you need; NULL gives the defaults. A member that is set
 * wins over its variable. Strings and lists are copied, but not what the lists point to.
 * Opening a model uses only `allocator` and the log. */
typedef struct ferry_options {
    size_t size;
    const char *backends;        /* FERRY_BACKENDS: in order of preference, as "opencl;cpu" */
    const char *op_backend;      /* FERRY_OP_BACKEND: pins, as "CONV_2D=opencl;10-14=cpu" */
    const char *backend_options; /* FERRY_<BACKEND>_<KEY>: as "cpu.isa=avx2;opencl.device=1" */
    const char *placement_file;  /* FERRY_PLACEMENT: a file from `ferry tune` */
    const char *signature;       /* the key of the subgraph to run; by default the first runs */
    int32_t threads;             /* FERRY_THREADS; by default the fast cores, up to 4 */

    const char *plugin_path;  /* FERRY_PLUGIN_PATH: plugins.d folders, split by ':' */
    const char *plugin_files; /* backend libraries to use without a manifest, split by ':' */
    /* Backends that the app links itself, and its custom operators. Both lists end with NULL. */
    const struct ferry_backend *const *linked_backends;
    const ferry_custom_operator *const *custom_operators;

    const ferry_allocator *allocator; /* by default the C library's */
    size_t memory_limit;              /* the most bytes that the session may hold; 0 for no limit */
    const char *cache_folder;         /* FERRY_CACHE; by default ferry in the user's cache */

    /* Without `log`, messages go to standard error or logcat, and only if a level is set. */
    ferry_log_level log_level; /* FERRY_LOG; with `log`, warnings by default */
    void (*log)(void *user, ferry_log_level level, const char *message);
    void *log_user;

    const char *trace_file;  /* FERRY_TRACE: gets a Perfetto trace of every step */
    bool ignore_environment; /* read no variable */
    bool check_backends;     /* fail a run whose steps touch memory that they did not declare */

    ferry_context *context; /* since 1.1: what the session shares with others; by default nothing */
    /* Since 1.1. The room in `cache_folder` for large models' packed weights, which a later start
     * then maps. By default 0: none are kept. */
    size_t weight_cache_bytes;
    /* Since 1.1. Ends with a NULL key. The keys are copied. */
    const ferry_backend_object *backend_objects;
    /* Since 1.1. A new session is left to ferry_session_prepare(), which can be cancelled. */
    bool prepares_later;
} ferry_options;

#define FERRY_OPTIONS(...) ((ferry_options){.size = sizeof(ferry_options), __VA_ARGS__})

/* ---- Models ---- */

/* Opens a .tflite, .circle, .litertlm or .task file, or an nnpackage folder or zip. If the file is
 * written while the model lives, calls give the old answer or FERRY_IO_ERROR; renaming over it is
 * harmless. */
FERRY_API ferry_status ferry_model_open(const char *path, const ferry_options *options,
                                        ferry_model **model, ferry_error *error);
/* The bytes are not copied, and must last until the model and its sessions are destroyed. */
FERRY_API ferry_status ferry_model_from_memory(const void *data, size_t bytes,
                                               const ferry_options *options, ferry_model **model,
                                               ferry_error *error);
/* Maps `bytes` from any `offset`, as of an asset in an APK; 0 bytes means the rest of the file.
 * The caller keeps the descriptor, and may close it at once. */
FERRY_API ferry_status ferry_model_from_descriptor(int descriptor, uint64_t offset, size_t bytes,
                                                   const ferry_options *options,
                                                   ferry_model **model, ferry_error *error);
/* Writes circle if the path ends in .circle, the model's whole bundle if it ends like that, in
 * .litertlm or .task, and tflite otherwise. The file at `path` is replaced
 * whole or not at all. */
FERRY_API ferry_status ferry_model_save(const ferry_model *model, const char *path,
                                        ferry_error *error);
/* Since 1.1. For a library that keeps an app's model: it lives on until the result is destroyed
 * too.
 */
FERRY_API ferry_model *ferry_model_retain(const ferry_model *model);
/* The model lives on until its last session is destroyed. */
FERRY_API void ferry_model_destroy(ferry_model *model);

/* ---- Contexts, since 1.1 ----
 *
 * Sessions made with the same `context` in their options have one pool of threads, open each device
 * once, and share one arena for each kind of memory. They may be of different models.
 *
 * They take turns. A call that needs the context while another thread has it waits, and calls are
 * served in the order in which they came, so the results are those of running one after another.
 * For runs that overlap, use two contexts. A callback, such as the log or a custom operator, must
 * not use its own context: such a call fails with FERRY_BAD_ARGUMENT, though destroying is safe. In
 * a child of fork(), a context works if no thread was using it, and otherwise every call fails. */

/* `threads`, `backend_options`, `backend_objects`, `plugin_path`, `plugin_files`, `linked_backends`
 * and `cache_folder` hold for all its sessions, and one that asks for something else is refused.
 * `signature` and `memory_limit` are a session's alone. The other options are what a session gets
 * if it sets none. */
FERRY_API ferry_status ferry_context_create(const ferry_options *options, ferry_context **context,
                                            ferry_error *error);
/* Like ferry_model_retain(). */
FERRY_API ferry_context *ferry_context_retain(ferry_context *context);
/* The context lives on until its last session and buffer are destroyed. */
FERRY_API void ferry_context_destroy(ferry_context *context);

/* ---- Buffers, since 1.1 ----
 *
 * A buffer holds one row-major tensor, and can be bound to inputs and outputs of any number of
 * sessions. It counts against no session's memory limit. */

typedef struct ferry_tensor_buffer ferry_tensor_buffer;

/* Makes a zeroed buffer in the memory of the backend of that name, or for NULL in host
 * memory, where `context` may be NULL too. One on a device serves only its context's sessions. */
FERRY_API ferry_status ferry_tensor_buffer_create(ferry_context *context, const char *backend_name,
                                                  ferry_type type, ferry_shape shape,
                                                  ferry_tensor_buffer **buffer, ferry_error *error);
/* Makes a buffer of the app's own host memory, which is aligned for the type and exactly as large.
 * It must last until the buffer is destroyed and bound nowhere. `context` may be NULL. */
FERRY_API ferry_status ferry_tensor_buffer_wrap(ferry_context *context, ferry_type type,
                                                ferry_shape shape, void *data, size_t bytes,
                                                ferry_tensor_buffer **buffer, ferry_error *error);
/* The buffer lives on as long as it is bound. */
FERRY_API void ferry_tensor_buffer_destroy(ferry_tensor_buffer *buffer);

/* Its type and shape, valid as long as the buffer. */
FERRY_API const ferry_tensor *ferry_tensor_buffer_describe(const ferry_tensor_buffer *buffer);
/* Its address in host memory; NULL on a device. Do not use it while a run does. */
FERRY_API void *ferry_tensor_buffer_data(const ferry_tensor_buffer *buffer);
/* These copy the whole buffer. From any thread, they take turns with the runs of its context. */
FERRY_API ferry_status ferry_tensor_buffer_read(const ferry_tensor_buffer *buffer, void *data,
                                                size_t bytes, ferry_error *error);
FERRY_API ferry_status ferry_tensor_buffer_write(ferry_tensor_buffer *buffer, const void *data,
                                                 size_t bytes, ferry_error *error);

/* ---- Sessions ---- */

typedef struct ferry_session ferry_session;

/* Loads the backends and prepares the model at its own input shapes. */
FERRY_API ferry_status ferry_session_create(const ferry_model *model, const ferry_options *options,
                                            ferry_session **session, ferry_error *error);
FERRY_API void ferry_session_destroy(ferry_session *session);

FERRY_API int32_t ferry_session_input_count(const ferry_session *session);
FERRY_API int32_t ferry_session_output_count(const ferry_session *session);
/* With their current shapes; NULL for an index out of range. An output's shape is up to date after
 * ferry_session_prepare() or, if it depends on data, after a run. Valid as long as the session. */
FERRY_API const ferry_tensor *ferry_session_input(const ferry_session *session, int32_t index);
FERRY_API const ferry_tensor *ferry_session_output(const ferry_session *session, int32_t index);
/* The index for a signature's name or a tensor's; -1 if there is none. */
FERRY_API int32_t ferry_session_find_input(const ferry_session *session, const char *name);
FERRY_API int32_t ferry_session_find_output(const ferry_session *session, const char *name);

/* Any axis that the operators allow, as planning checks. A new size needs the buffer set again. */
FERRY_API ferry_status ferry_session_resize_input(ferry_session *session, int32_t index,
                                                  ferry_shape shape, ferry_error *error);
/* Plans for the current input shapes now, which the next run would otherwise do. */
FERRY_API ferry_status ferry_session_prepare(ferry_session *session, ferry_error *error);

/* Every later run reads this buffer in place. It is row-major, aligned for its element type, and
 * exactly the input's size. */
FERRY_API ferry_status ferry_session_set_input(ferry_session *session, int32_t index,
                                               const void *data, size_t bytes, ferry_error *error);
/* Optional. Every later run writes the output straight into this buffer, which has room for it
 * and overlaps no other output's. An input that lies in it is copied first. NULL goes back to the
 * session's own. */
FERRY_API ferry_status ferry_session_set_output(ferry_session *session, int32_t index, void *data,
                                                size_t bytes, ferry_error *error);

/* Since 1.1. Like the two calls above, with a buffer of the tensor's type; NULL unbinds. An input
 * takes the buffer's shape, as if it were resized. An output on a device must fill its buffer, and
 * ferry_session_output_data() gives NULL for it.
 *
 * A buffer that is bound to an input and an output is a state: a run reads the old value, and
 * leaves the new one. It is updated in place where the kernels can, and copied where they cannot.
 * After a run that fails or is cancelled, a state may be partly updated. Two outputs cannot share a
 * buffer. */
FERRY_API ferry_status ferry_session_bind_input(ferry_session *session, int32_t index,
                                                ferry_tensor_buffer *buffer, ferry_error *error);
FERRY_API ferry_status ferry_session_bind_output(ferry_session *session, int32_t index,
                                                 ferry_tensor_buffer *buffer, ferry_error *error);

/* At shapes and bindings that it has already met, a run allocates nothing. Bindings are alike if
 * their buffers are in the same kinds of memory, and the same ports share one. */
FERRY_API ferry_status ferry_session_run(ferry_session *session, ferry_error *error);
/* The last run's result, valid until the next call that prepares or runs; NULL if there is none. */
FERRY_API const void *ferry_session_output_data(const ferry_session *session, int32_t index);

/* Puts the model's recurrent state back to zero, and its resource variables to their initial
 * values, also for the sessions that share them. It empties hash tables, and starts seeded random
 * numbers again. Bound buffers are left to the app. */
FERRY_API ferry_status ferry_session_reset_state(ferry_session *session, ferry_error *error);
/* Makes the run, training step or preparation in progress return FERRY_CANCELLED soon; with none in
 * progress it does nothing. May be called from any thread, and from a signal handler. */
FERRY_API void ferry_session_cancel(ferry_session *session);

#ifdef __cplusplus
}
#endif

#endif
