/* The host's side of the command queue: when it waits, and a tally of what each run asks for. */
#ifndef FERRY_OPENCL_DEVICE_QUEUE_H
#define FERRY_OPENCL_DEVICE_QUEUE_H

#include "ferry/backend.h"

struct device;

typedef struct tally {
    size_t launches, waits;
    uint64_t device_bytes; /* that kernels and copies read or write, each once */
    uint64_t host_bytes;   /* between the host and the device */
} tally;

/* What a kernel found out about a list of indices. The host hears of it at its next wait. */
typedef struct index_report {
    struct index_report *next;
    struct {
        int32_t is_bad;
        uint32_t low, high; /* the halves of an index that is out of range */
        int32_t axis, length;
    } found;
    bool is_awaited;
} index_report;

typedef struct queue_state {
    tally tally;
    bool is_busy; /* something has been enqueued since the last wait */
    index_report *reports;
    char *uploads; /* copies of small inputs, which the driver has until the next wait */
    size_t upload_bytes;
} queue_state;

/* Each of these waits, and fails if a kernel has reported an index. */
ferry_status queue_wait(struct device *self);
ferry_status queue_read(struct device *self, ferry_buffer from, size_t bytes, void *data);
/* For after any other call that blocks. */
ferry_status queue_has_waited(struct device *self);

/* Is done with `data` when it returns, but waits only if that is large. */
ferry_status queue_write(struct device *self, ferry_buffer to, size_t bytes, const void *data);
/* `report` must last until the next wait. */
ferry_status queue_await_report(struct device *self, ferry_buffer from, index_report *report);

/* Waits if need be, and logs the tally. */
ferry_status queue_end_run(struct device *self);

#endif
