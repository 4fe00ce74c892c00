/* A dma-buf is mapped once. Other memory with a descriptor, such as a memfd, is always coherent. */
#include "platform/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#endif

/* Before Linux 5.3, a dma-buf tells its size only to lseek(). */
static off_t size_of(int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return -1;
    return facts.st_size > 0 ? facts.st_size : lseek(descriptor, 0, SEEK_END);
}

static const char *map(shared_memory *self, const ferry_handle *handle, size_t bytes) {
    off_t room = size_of(handle->descriptor);
    if (room < 0)
        return strerror(errno);
    const char *problem = shared_memory_check_room((uint64_t)room, handle->offset, bytes);
    if (problem)
        return problem;
    /* Not every exporter maps from an offset. */
    *self = (shared_memory){.is_readable = true,
                            .is_writable = true,
                            .mapped_bytes = handle->offset + (bytes ? bytes : 1),
                            .offset = handle->offset};
    if (self->mapped_bytes < handle->offset)
        return strerror(EOVERFLOW);
    self->object =
        mmap(NULL, self->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, handle->descriptor, 0);
    if (self->object == MAP_FAILED && (errno == EACCES || errno == EPERM)) {
        self->is_writable = false;
        self->object = mmap(NULL, self->mapped_bytes, PROT_READ, MAP_SHARED, handle->descriptor, 0);
    }
    if (self->object == MAP_FAILED)
        return strerror(errno);
    self->descriptor = fcntl(handle->descriptor, F_DUPFD_CLOEXEC, 0);
    if (self->descriptor >= 0)
        return NULL;
    problem = strerror(errno);
    munmap(self->object, self->mapped_bytes);
    return problem;
}

static void unmap(shared_memory *self) {
    munmap(self->object, self->mapped_bytes);
    close(self->descriptor);
}

/* Memory that is no dma-buf does not know the request, which qemu reports as ENOSYS. */
static const char *synchronize(const shared_memory *self, bool ends, bool writes) {
#ifdef __linux__
    struct dma_buf_sync sync = {.flags = (ends ? DMA_BUF_SYNC_END : DMA_BUF_SYNC_START) |
                                         (writes ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
    while (ioctl(self->descriptor, DMA_BUF_IOCTL_SYNC, &sync) != 0)
        if (errno != EINTR && errno != EAGAIN)
            return errno == ENOTTY || errno == ENOSYS ? NULL : strerror(errno);
#else
    (void)self, (void)ends, (void)writes;
#endif
    return NULL;
}

static const char *begin(const shared_memory *self, bool writes, void **start) {
    *start = self->object;
    return synchronize(self, false, writes);
}

static const char *end(const shared_memory *self, bool writes) {
    return synchronize(self, true, writes);
}

const shared_memory_calls dma_buf_calls = {map, unmap, begin, end};
