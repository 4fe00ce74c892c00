#include "driver.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#endif

enum { QUEUE_ROOM = 64 };

typedef struct command {
    enum { EXECUTE, AWAIT, SIGNAL } kind;
    const program *code;
    const ports *memory;
    int ends[2]; /* of a fence: the one to poll, and the one that signals */
} command;

struct queue {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    command commands[QUEUE_ROOM];
    size_t posted, done;
    int delay_ms;
    atomic_bool is_aborted;
    bool quits;
};

static void perform(queue *self, command next) {
    if (next.kind == EXECUTE) {
        for (int i = 0; i < self->delay_ms && !self->is_aborted; i++)
            usleep(1000);
        for (uint32_t i = 0; i < next.code->instruction_count && !self->is_aborted; i++)
            chip_execute(next.code, i, next.memory);
    } else if (next.kind == AWAIT) {
        while (poll(&(struct pollfd){next.ends[0], POLLIN, 0}, 1, 1) <= 0 && !self->is_aborted) {
        }
    } else {
        /* The reading end is still open here, so this raises no SIGPIPE. */
        while (write(next.ends[1], "", 1) < 0 && errno == EINTR) {
        }
        close(next.ends[0]);
        close(next.ends[1]);
    }
}

static void *serve(void *argument) {
    queue *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->quits) {
        if (self->done == self->posted) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        const command next = self->commands[self->done % QUEUE_ROOM];
        pthread_mutex_unlock(&self->lock);
        perform(self, next);
        pthread_mutex_lock(&self->lock);
        self->done++;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

queue *queue_create(int delay_ms) {
    queue *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER,
                    .delay_ms = delay_ms};
    if (pthread_create(&self->thread, NULL, serve, self) == 0)
        return self;
    free(self);
    return NULL;
}

void queue_destroy(queue *self) {
    pthread_mutex_lock(&self->lock);
    self->quits = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free(self);
}

static void post(queue *self, command added) {
    pthread_mutex_lock(&self->lock);
    while (self->posted - self->done == QUEUE_ROOM)
        pthread_cond_wait(&self->changed, &self->lock);
    self->commands[self->posted++ % QUEUE_ROOM] = added;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

void queue_execute(queue *self, const program *code, const ports *memory) {
    post(self, (command){.kind = EXECUTE, .code = code, .memory = memory});
}

void queue_await(queue *self, int fence) {
    post(self, (command){.kind = AWAIT, .ends = {fence}});
}

int queue_make_fence(queue *self) {
    command signal = {.kind = SIGNAL};
    if (pipe(signal.ends) != 0)
        return -1;
    const int fence = fcntl(signal.ends[0], F_DUPFD_CLOEXEC, 0);
    post(self, signal);
    return fence;
}

bool queue_finish(queue *self) {
    pthread_mutex_lock(&self->lock);
    while (self->done != self->posted)
        pthread_cond_wait(&self->changed, &self->lock);
    const bool is_whole = !atomic_exchange(&self->is_aborted, false);
    pthread_mutex_unlock(&self->lock);
    return is_whole;
}

void queue_abort(queue *self) {
    pthread_mutex_lock(&self->lock);
    if (self->done != self->posted)
        self->is_aborted = true;
    pthread_mutex_unlock(&self->lock);
}

/* A real driver would attach the dma-buf to its device. */
bool block_import(block *self, int descriptor, size_t offset, size_t bytes) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || offset > SIZE_MAX - bytes ||
        (uint64_t)facts.st_size < offset + bytes)
        return false;
    char *start = mmap(NULL, offset + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED)
        return false;
    *self = (block){start + offset, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), start, offset + bytes};
    if (self->descriptor < 0)
        munmap(start, offset + bytes);
    return self->descriptor >= 0;
}

void block_close(const block *self) {
    if (self->descriptor < 0)
        return;
    munmap(self->mapping, self->mapped_bytes);
    close(self->descriptor);
}

void block_synchronize(const block *self, bool ends) {
#ifdef __linux__
    struct dma_buf_sync sync = {DMA_BUF_SYNC_RW | (ends ? DMA_BUF_SYNC_END : DMA_BUF_SYNC_START)};
    while (self->descriptor >= 0 && ioctl(self->descriptor, DMA_BUF_IOCTL_SYNC, &sync) != 0 &&
           (errno == EINTR || errno == EAGAIN)) {
    }
#else
    (void)self, (void)ends;
#endif
}
