#include "data/path.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool holds_bytes(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && about.st_size > 0;
}

static bool is_same_node(const char *a, const char *b, mode_t kind) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && (first.st_mode & S_IFMT) == kind &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool is_same_file(const char *a, const char *b) {
    if (access(a, F_OK) == 0)
        return is_same_node(a, b, S_IFREG);
    const char *a_name = last_component(a), *b_name = last_component(b);
    char *a_folder = format_string("%.*s.", (int)(a_name - a), a);
    char *b_folder = format_string("%.*s.", (int)(b_name - b), b);
    bool same = strcmp(a_name, b_name) == 0 && is_same_node(a_folder, b_folder, S_IFDIR);
    free(a_folder);
    free(b_folder);
    return same;
}
