#include "data/watch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MARK 0x46657272F00DFACEULL

struct watched_file {
    watched_file *next;
    void *pages;
    /* In a private copy of the last page. Truncation takes even that away, which shows a `cp -p`
     * that leaves the stamp as it was. */
    volatile uint64_t *mark;
    int descriptor;
    file_stamp stamp;
    volatile sig_atomic_t has_changed;
};

/* Only the main thread reads these files, and the workers rest while it opens or closes one. */
static watched_file *volatile watches;
static struct sigaction earlier_action;

file_stamp stamp_of(const struct stat *about) {
    return (file_stamp){about->st_size, about->st_mtim};
}

bool stamps_agree(file_stamp a, file_stamp b) {
    return a.bytes == b.bytes && a.written.tv_sec == b.written.tv_sec &&
           a.written.tv_nsec == b.written.tv_nsec;
}

bool descriptor_has_stamp(int descriptor, file_stamp stamp) {
    struct stat about;
    return fstat(descriptor, &about) == 0 && stamps_agree(stamp_of(&about), stamp);
}

static bool zero_if_touched(void *pages, size_t bytes, int protection, const void *touched) {
    return (uintptr_t)touched - (uintptr_t)pages < bytes &&
           mmap(pages, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages;
}

static void on_bus_error(int number, siginfo_t *cause, void *context) {
    for (watched_file *at = watches; at && cause->si_code == BUS_ADRERR; at = at->next)
        if (zero_if_touched(at->pages, (size_t)at->stamp.bytes, PROT_READ, cause->si_addr) ||
            zero_if_touched((void *)at->mark, sizeof *at->mark, PROT_READ | PROT_WRITE,
                            cause->si_addr)) {
            at->has_changed = true;
            return;
        }
    if (earlier_action.sa_flags & SA_SIGINFO) { /* the library's, for a model */
        earlier_action.sa_sigaction(number, cause, context);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void install_handler(void) {
    static bool is_installed;
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    if (!is_installed)
        is_installed = sigaction(SIGBUS, &action, &earlier_action) == 0;
}

watched_file *watch_file(int descriptor, file_stamp stamp, void *pages) {
    install_handler();
    off_t page = sysconf(_SC_PAGESIZE), last_page = (stamp.bytes - 1) / page * page;
    void *mark =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, last_page);
    if (mark == MAP_FAILED)
        return NULL;
    int kept = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (kept < 0) {
        munmap(mark, sizeof(uint64_t));
        return NULL;
    }
    watched_file *watch = allocate(1, sizeof *watch);
    *watch = (watched_file){watches, pages, mark, kept, stamp};
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    watches = watch;
    *watch->mark = MARK;
    return watch;
}

bool watched_file_has_changed(watched_file *watch) {
    if (!descriptor_has_stamp(watch->descriptor, watch->stamp) || *watch->mark != MARK)
        watch->has_changed = true;
    return watch->has_changed;
}

void unwatch_file(watched_file *watch) {
    watched_file *volatile *link = &watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    munmap((void *)watch->mark, sizeof *watch->mark);
    close(watch->descriptor);
    free(watch);
}
