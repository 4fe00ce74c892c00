/* The pretend chip's driver, which knows nothing of Ferry: a queue, served by a thread that stands
 * for the hardware, and memory that the chip can reach. Pipes stand for sync files, which only a
 * kernel can make. */
#ifndef PRETEND_NPU_DRIVER_H
#define PRETEND_NPU_DRIVER_H

#include "chip.h"

typedef struct queue queue;

/* Each program takes at least `delay_ms`. NULL on failure. */
queue *queue_create(int delay_ms);
void queue_destroy(queue *self);

/* These three return at once, and what they are given must last until the queue is finished. */
void queue_execute(queue *self, const program *code, const ports *memory);
void queue_await(queue *self, int fence);
/* -1 on failure. */
int queue_make_fence(queue *self);

/* Waits until the queue is empty. False if work was dropped since the last call. */
bool queue_finish(queue *self);
/* From any thread. Drops the work that is in the queue, but still signals its fences. */
void queue_abort(queue *self);

typedef struct block {
    char *data;
    int descriptor; /* of imported memory, or -1; the rest is about that */
    void *mapping;
    size_t mapped_bytes;
} block;

/* False unless the dma-buf can be read and written, and has those bytes. */
bool block_import(block *self, int descriptor, size_t offset, size_t bytes);
void block_close(const block *self);
/* Brackets the processor's use of a block. */
void block_synchronize(const block *self, bool ends);

#endif
