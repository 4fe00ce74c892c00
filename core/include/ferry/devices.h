/* Since 1.1. For apps that work with devices: which there are, memory that is shared with them, and
 * runs that neither wait nor make the app wait. docs/devices.md has examples. */
#ifndef FERRY_DEVICES_H
#define FERRY_DEVICES_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Shows the devices of every backend that `options` can find and open, by priority. A report lasts
 * for its call. The option NAME.device, set to a device's id, chooses it for that backend. */
FERRY_API ferry_status ferry_list_devices(const ferry_options *options,
                                          void (*visit)(void *user, const char *backend_name,
                                                        const ferry_device *device),
                                          void *user, ferry_error *error);

/* ---- Importing memory ---- */

/* Makes a buffer of memory that the app has, without copying it. The backend of that name is asked
 * to use it where it lies. If it cannot, or the name is NULL, the host maps it, and synchronises
 * its caches around each run, read and write; a FERRY_HANDLE_NATIVE is then FERRY_UNSUPPORTED.
 *
 * The buffer takes a reference of its own, so the app may close or release the handle at once. For
 * such a buffer, ferry_tensor_buffer_data() and ferry_session_output_data() give NULL. */
FERRY_API ferry_status ferry_tensor_buffer_import(ferry_context *context, const char *backend_name,
                                                  ferry_type type, ferry_shape shape,
                                                  const ferry_handle *handle,
                                                  ferry_tensor_buffer **buffer, ferry_error *error);
/* The backend in whose memory a buffer lies; NULL in host memory. Valid as long as the buffer. */
FERRY_API const char *ferry_tensor_buffer_backend(const ferry_tensor_buffer *buffer);

/* ---- Runs that return at once ----
 *
 * A fence is a descriptor that becomes readable when some work is done: a sync file, or anything
 * else that poll() takes. */

#define FERRY_MAX_FENCES 16 /* that one run waits for */

typedef struct ferry_start {
    size_t size;
    /* The run touches no input or output until all these are signalled. The app keeps them, and may
     * close them at once. A negative one is passed over, as Android's -1 means "signalled". */
    int32_t fence_count;
    const int *fences;
    bool only_prepares; /* does ferry_session_prepare() instead of a run */
    /* Optional. Called once for each start that succeeded, on the session's own thread. `error` is
     * NULL after success, and lasts for the call. It may use, start or destroy the session. */
    void (*done)(void *user, ferry_status status, const ferry_error *error);
    void *user;
} ferry_start;

#define FERRY_START(...) ((ferry_start){.size = sizeof(ferry_start), __VA_ARGS__})

/* Begins a run on a thread of the session's own, and returns. `start` may be NULL. Until `done` is
 * called or ferry_session_wait() returns, the inputs and outputs belong to the run, and the session
 * takes only the two calls below, ferry_session_cancel() and ferry_session_destroy(), which cancels
 * and waits. */
FERRY_API ferry_status ferry_session_start(ferry_session *session, const ferry_start *start,
                                           ferry_error *error);
/* Gives a new fence, for the app to close, that is signalled when the last started run has written
 * its outputs or has failed. Where one device computes all and has fences, it is that device's sync
 * file, and the call waits until the work is enqueued. Otherwise it is a pipe. Either way, only
 * `done` and ferry_session_wait() say how the run went. */
FERRY_API ferry_status ferry_session_fence(ferry_session *session, int *fence, ferry_error *error);
/* Waits for the started run and its `done`, and gives its result, as often as it is asked. FERRY_OK
 * if none was started. */
FERRY_API ferry_status ferry_session_wait(ferry_session *session, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
