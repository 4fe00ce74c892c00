#include "conform/isolate.h"

#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not 0, which a backend that calls exit() is likely to give. */
enum { EXIT_RETURNED = 75 };

void *shared_allocate(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void shared_release(void *memory, size_t bytes) {
    munmap(memory, bytes);
}

ferry_status run_isolated(void (*work)(void *user), void *user, ferry_error *error) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        work(user);
        fflush(stdout);
        _exit(EXIT_RETURNED);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return FAIL(error, FERRY_IO_ERROR, "cannot run a process: %s", strerror(errno));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return FAIL(error, FERRY_BACKEND_ERROR, "it did not finish in time");
    if (WIFSIGNALED(status))
        return FAIL(error, FERRY_BACKEND_ERROR, "it crashed: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != EXIT_RETURNED)
        return FAIL(error, FERRY_BACKEND_ERROR, "it ended the process, with status %d",
                    WEXITSTATUS(status));
    return FERRY_OK;
}
