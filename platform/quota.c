/* The processor time that Linux's control groups allow this process. */
#include "platform/cores.h"

#if defined(__linux__) && !defined(__ANDROID__)

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t room) {
    char path[PATH_MAX];
    const bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX;
    const int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, room - 1);
    if (descriptor >= 0)
        close(descriptor);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

/* To the nearest core. No quota is written "max" in version 2, and -1 in version 1. */
static int32_t quota_of_group(const char *folder, bool unified) {
    char text[64], *rest = NULL;
    const char *file = unified ? "cpu.max" : "cpu.cfs_quota_us";
    const long long time = strtoll(read_text(folder, file, text, sizeof text), &rest, 10);
    if (time <= 0)
        return INT32_MAX;
    const long long period =
        strtoll(unified ? rest : read_text(folder, "cpu.cfs_period_us", text, sizeof text), 0, 10);
    if (period <= 0 || time / period >= INT32_MAX)
        return INT32_MAX;
    return time < period ? 1 : (int32_t)(time / period + (time % period > (period - 1) / 2));
}

/* Every group above counts too. A container may see only its own, as the top one. */
static int32_t least_quota(const char *root, const char *group, bool unified) {
    char folder[PATH_MAX];
    const int top =
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, unified ? "" : "/cpu");
    if (top >= PATH_MAX)
        return INT32_MAX;
    snprintf(folder + top, sizeof folder - (size_t)top, "%s", strcmp(group, "/") ? group : "");
    for (int32_t least = INT32_MAX;;) {
        const int32_t quota = quota_of_group(folder, unified);
        least = quota < least ? quota : least;
        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* Each line is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. */
int32_t platform_core_quota(const char *root) {
    char text[8192];
    char *lines = read_text(root, "proc/self/cgroup", text, sizeof text);
    int32_t least = INT32_MAX;
    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        const bool unified = line && !*controllers;
        const int32_t quota = unified || (line && lists_cpu(controllers))
                                  ? least_quota(root, line, unified)
                                  : INT32_MAX;
        least = quota < least ? quota : least;
    }
    return least;
}

#else

int32_t platform_core_quota(const char *root) {
    (void)root;
    return INT32_MAX;
}

#endif
