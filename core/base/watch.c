#include "base/watch.h"

#include "base/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_WATCHES = 1024, TICK_NAPS = 20, NAP_MICROSECONDS = 1000 };
#define MARK 0x46657272F00DFACEULL

struct file_watch {
    atomic_bool taken, changed;
    _Atomic(void *) pages; /* NULL until the rest is set */
    _Atomic(size_t) bytes;
    /* A private copy of a page of the file, holding MARK. Truncating the file takes even that
     * away, which tells `cp -p` from `chmod`: both leave the time of modification alone. */
    _Atomic(uint64_t *) marked;
    int descriptor;
    struct stat status;
    uint64_t offset;
};

/* Not allocated, so that the handler can read them at any moment. */
static file_watch watches[MOST_WATCHES];
static struct sigaction earlier_action;
static size_t page_bytes;

static bool mend(file_watch *self, const void *touched) {
    void *pages = self->pages;
    size_t bytes = self->bytes;
    void *marked = self->marked;
    /* Another thread may be giving this entry to another file. */
    if (!pages || pages != self->pages)
        return false;
    if (touched == marked)
        pages = marked, bytes = page_bytes;
    if ((uintptr_t)touched - (uintptr_t)pages >= bytes)
        return false;
    self->changed = true; /* first, for threads that will read the zeros without a fault */
    int access = pages == marked ? PROT_READ | PROT_WRITE : PROT_READ;
    return mmap(pages, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages;
}

static void pass_on(int number, siginfo_t *cause, void *context) {
    struct sigaction action = earlier_action;
    bool is_fault = cause->si_code > 0;
    if (action.sa_handler == SIG_IGN && !is_fault)
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number); /* it arrives when this handler returns */
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        earlier_action = (struct sigaction){.sa_handler = SIG_DFL};
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, cause, context);
    else
        action.sa_handler(number);
}

static void on_bus_error(int number, siginfo_t *cause, void *context) {
    int earlier_errno = errno;
    bool mended = false;
    for (size_t i = 0; cause->si_code == BUS_ADRERR && !mended && i < MOST_WATCHES; i++)
        mended = mend(&watches[i], cause->si_addr);
    errno = earlier_errno;
    if (!mended)
        pass_on(number, cause, context);
}

static void install_handler(void) {
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, NULL, &earlier_action);
    struct sigaction action = {.sa_sigaction = on_bus_error,
                               .sa_mask = earlier_action.sa_mask,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                           (earlier_action.sa_flags & SA_NODEFER)};
    sigaction(SIGBUS, &action, NULL);
}

/* An app may unload the library, and the handler with it. */
__attribute__((destructor)) static void remove_handler(void) {
    struct sigaction action;
    if (page_bytes && sigaction(SIGBUS, NULL, &action) == 0 && action.sa_sigaction == on_bus_error)
        sigaction(SIGBUS, &earlier_action, NULL);
}

static bool is_same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool file_status_agrees(const struct stat *before, const struct stat *after) {
    return before->st_size == after->st_size && is_same_time(before->st_mtim, after->st_mtim);
}

/* Files' times move in ticks, and a write in the same tick as the last would leave no trace. */
static void await_next_tick(struct timespec written) {
    struct timespec now;
    for (int i = 0; i < TICK_NAPS && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
                    is_same_time(now, written);
         i++)
        usleep(NAP_MICROSECONDS);
}

static uint64_t *map_last_page(int descriptor, off_t file_bytes) {
    off_t last_page = (file_bytes - 1) / (off_t)page_bytes * (off_t)page_bytes;
    void *page = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, last_page);
    return page == MAP_FAILED ? NULL : page;
}

file_watch *watch_begin(int descriptor, const struct stat *status, void *pages, size_t bytes,
                        uint64_t offset) {
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    forks_hold();
    pthread_once(&installed, install_handler);
    forks_allow();
    file_watch *self = watches;
    while (atomic_exchange(&self->taken, true))
        if (++self == watches + MOST_WATCHES)
            return NULL;
    self->changed = false;
    self->status = *status;
    self->offset = offset;
    self->bytes = bytes;
    self->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    self->marked = map_last_page(descriptor, status->st_size);
    if (self->descriptor < 0 || !self->marked) {
        watch_end(self);
        return NULL;
    }
    self->pages = pages;
    await_next_tick(status->st_mtim);
    *(volatile uint64_t *)self->marked = MARK;
    return self;
}

/* An app that closes all its descriptors, as a daemon does, may have given the number away. */
static bool read_status(const file_watch *self, struct stat *now) {
    return fstat(self->descriptor, now) == 0 && now->st_ino == self->status.st_ino &&
           now->st_dev == self->status.st_dev;
}

void watch_end(file_watch *self) {
    if (!self)
        return;
    struct stat now;
    self->pages = NULL;
    if (self->marked)
        munmap(self->marked, page_bytes);
    if (read_status(self, &now))
        close(self->descriptor);
    self->taken = false;
}

bool watch_sees_change(file_watch *self) {
    struct stat now;
    if (!self->changed && ((read_status(self, &now) && !file_status_agrees(&self->status, &now)) ||
                           *(volatile uint64_t *)self->marked != MARK))
        self->changed = true;
    return self->changed;
}

uint64_t watch_offset(const file_watch *self, const void *data) {
    return self->offset + ((uintptr_t)data - (uintptr_t)self->pages);
}

/* A write through a shared mapping moves the times only if its page is clean. */
bool watch_version(file_watch *self, bool settles, file_version *version) {
    struct stat now;
    if (!read_status(self, &now) || !platform_file_version(self->descriptor, version))
        return false;
    if (!settles)
        return true;
    await_next_tick((struct timespec){(time_t)version->seconds, (long)version->nanoseconds});
    return fsync(self->descriptor) == 0 && platform_file_version(self->descriptor, version);
}
