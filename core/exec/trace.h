/* A trace of every step, in the JSON format that Perfetto and Chrome read. */
#ifndef FERRY_EXEC_TRACE_H
#define FERRY_EXEC_TRACE_H

#include "compile/plan.h"

#include <stdio.h>

/* Starts zeroed; without a file, every call does nothing. */
typedef struct trace {
    FILE *file;
    uint64_t origin;
    int32_t named_tracks;
    uint32_t generation; /* of the process that opened it */
} trace;

ferry_status trace_open(trace *self, const char *path, ferry_error *error);
/* A NULL step stands for the stage's tail. Times are from clock_nanoseconds(). */
void trace_step(trace *self, const plan *stage, const plan_step *step, uint64_t start,
                uint64_t end);
/* Leaves the file whole, in case the process never closes it. */
void trace_flush(trace *self);
/* In a child of fork(), leaves the file to the parent. */
void trace_disown(trace *self);
void trace_close(trace *self);

#endif
