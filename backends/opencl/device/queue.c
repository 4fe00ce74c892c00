#include "opencl/device/queue.h"

#include "opencl/device/device.h"

/* Room for a decoder's tokens, positions and masks. Copying more would cost as much as waiting. */
enum { UPLOAD_ROOM = 256 << 10, UPLOAD_ALIGNMENT = 64 };

ferry_status queue_has_waited(device *self) {
    queue_state *state = &self->queued;
    const index_report *bad = NULL;
    state->tally.waits++;
    state->is_busy = false;
    state->upload_bytes = 0;
    for (; state->reports; state->reports = state->reports->next) {
        state->reports->is_awaited = false;
        bad = state->reports->found.is_bad ? state->reports : bad;
    }
    if (!bad)
        return FERRY_OK;
    return self->host->fail(self->host, FERRY_BAD_DATA,
                            "index %lld is out of range for axis %d, of length %d",
                            (long long)((uint64_t)bad->found.high << 32 | bad->found.low),
                            bad->found.axis, bad->found.length);
}

ferry_status queue_wait(device *self) {
    cl_int code = driver.clFinish(self->queue);
    ferry_status reported = queue_has_waited(self);
    return code == CL_SUCCESS ? reported : device_check(self, code, "clFinish");
}

ferry_status queue_read(device *self, ferry_buffer from, size_t bytes, void *data) {
    self->queued.tally.host_bytes += bytes;
    FERRY_TRY(DEVICE_CALL(self, clEnqueueReadBuffer, self->queue, from.memory, CL_TRUE, from.offset,
                          bytes, data, 0, NULL, NULL));
    return queue_has_waited(self);
}

ferry_status queue_write(device *self, ferry_buffer to, size_t bytes, const void *data) {
    queue_state *state = &self->queued;
    if (!state->uploads && !(state->uploads = device_host_memory(self, UPLOAD_ROOM)))
        return FERRY_NO_MEMORY;
    bool waits = bytes > UPLOAD_ROOM - state->upload_bytes;
    if (!waits) {
        data = memcpy(state->uploads + state->upload_bytes, data, bytes);
        state->upload_bytes += (bytes + UPLOAD_ALIGNMENT - 1) / UPLOAD_ALIGNMENT * UPLOAD_ALIGNMENT;
    }
    state->tally.host_bytes += bytes;
    state->is_busy = true;
    FERRY_TRY(DEVICE_CALL(self, clEnqueueWriteBuffer, self->queue, to.memory, waits, to.offset,
                          bytes, data, 0, NULL, NULL));
    /* A write that has returned may have been copied, with the work before it still to come. */
    state->tally.waits += waits;
    return FERRY_OK;
}

ferry_status queue_await_report(device *self, ferry_buffer from, index_report *report) {
    if (report->is_awaited)
        FERRY_TRY(queue_wait(self));
    FERRY_TRY(DEVICE_CALL(self, clEnqueueReadBuffer, self->queue, from.memory, CL_FALSE,
                          from.offset, sizeof report->found, &report->found, 0, NULL, NULL));
    report->is_awaited = self->queued.is_busy = true;
    report->next = self->queued.reports;
    self->queued.reports = report;
    return FERRY_OK;
}

ferry_status queue_end_run(device *self) {
    ferry_status status = self->queued.is_busy ? queue_wait(self) : FERRY_OK;
    tally *run = &self->queued.tally;
    if (run->launches)
        self->host->log(self->host, FERRY_LOG_DEBUG,
                        "ran %zu launches with %zu waits, moving %llu bytes on the device and %llu "
                        "to or from it",
                        run->launches, run->waits, (unsigned long long)run->device_bytes,
                        (unsigned long long)run->host_bytes);
    *run = (tally){0};
    return status;
}
