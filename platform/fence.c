#include "platform/fence.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/sync_file.h>
#include <sys/ioctl.h>
#endif

int fence_duplicate(int fence, int *copy) {
    *copy = fcntl(fence, F_DUPFD_CLOEXEC, 0);
    return *copy < 0 ? errno : 0;
}

void fence_close(int *fence) {
    if (*fence >= 0)
        close(*fence);
    *fence = -1;
}

/* A sync file is readable after its work has failed too. */
static bool reports_failure(int fence) {
#ifdef __linux__
    struct sync_file_info info = {0};
    return ioctl(fence, SYNC_IOC_FILE_INFO, &info) == 0 && info.status < 0;
#else
    (void)fence;
    return false;
#endif
}

fence_state fence_poll(int fence, int milliseconds) {
    struct pollfd watched = {.fd = fence, .events = POLLIN};
    int ready = poll(&watched, 1, milliseconds);
    if (ready == 0 || (ready < 0 && (errno == EINTR || errno == EAGAIN)))
        return FENCE_PENDING;
    return ready > 0 && (watched.revents & POLLIN) && !reports_failure(fence) ? FENCE_SIGNALLED
                                                                              : FENCE_FAILED;
}

bool fence_is_pipe(int fence) {
    struct stat facts;
    return fstat(fence, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

int fence_make_pipe(int ends[2]) {
#ifdef __linux__
    return pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 ? 0 : errno;
#else
    if (pipe(ends) != 0)
        return errno;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
        fcntl(ends[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
#endif
}

void fence_signal(int writing_end) {
    int saved = errno;
    /* A pipe that is too full for another byte is readable already. */
    ssize_t written = write(writing_end, "", 1);
    (void)written;
    errno = saved;
}

void fence_clear(int reading_end) {
    char bytes[64];
    while (read(reading_end, bytes, sizeof bytes) > 0) {
    }
}
