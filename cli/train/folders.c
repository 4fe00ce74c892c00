#include "train/folders.h"

#include "data/file.h"
#include "data/path.h"
#include "pictures/picture.h"
#include "text/format.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 8 };

typedef struct scan {
    picture_folders *found;
    size_t skipped;
    char *first_skipped;
} scan;

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Leaves out hidden entries, and what macOS and Windows leave behind. */
static ferry_status list_folder(const char *path, labels *entries, ferry_error *error) {
    DIR *folder = opendir(path);
    if (!folder)
        return FAIL(error, FERRY_IO_ERROR, "%s: cannot list it: %s", path, strerror(errno));
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0 &&
            strcmp(entry->d_name, "Thumbs.db") != 0 && strcmp(entry->d_name, "desktop.ini") != 0)
            labels_append(entries, format_string("%s", entry->d_name));
    closedir(folder);
    if (entries->count)
        qsort(entries->names, entries->count, sizeof *entries->names, by_bytes);
    return FERRY_OK;
}

/* Downloads often have no suffix, or a wrong one. */
static bool is_picture(const char *path) {
    if (has_picture_name(path))
        return true;
    struct stat about;
    mapped_file file;
    ferry_error ignored;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) ||
        peek_at_file(path, &file, &ignored) != FERRY_OK)
        return false;
    bool is_one = looks_like_picture(file.bytes, file.count);
    unmap_file(&file);
    return is_one;
}

static void skip(scan *s, const char *path) {
    if (!s->skipped++)
        s->first_skipped = format_string("%s", path);
}

static ferry_status add_picture(scan *s, const char *path, int32_t label, ferry_error *error) {
    mapped_file file;
    ferry_status status = peek_at_file(path, &file, error);
    if (status == FERRY_OK)
        status = picture_check(file.bytes, file.count, &(picture){0}, error);
    status = after_reading(&file, status, error);
    file_stamp stamp = file.stamp;
    unmap_file(&file);
    FERRY_TRY(within(status, error, path));
    picture_folders *found = s->found;
    found->paths = grow(found->paths, found->count, sizeof *found->paths);
    found->classes = grow(found->classes, found->count, sizeof *found->classes);
    found->stamps = grow(found->stamps, found->count, sizeof *found->stamps);
    found->stamps[found->count] = stamp;
    found->paths[found->count] = format_string("%s", path);
    found->classes[found->count++] = label;
    return FERRY_OK;
}

static ferry_status add_folder(scan *s, const char *folder, int32_t label, int depth,
                               ferry_error *error) {
    if (depth > MAX_FOLDER_DEPTH)
        return FAIL(error, FERRY_OVER_LIMIT, "%s: folders nest more than %d deep", folder,
                    MAX_FOLDER_DEPTH);
    labels entries = {0};
    ferry_status status = list_folder(folder, &entries, error);
    for (size_t i = 0; status == FERRY_OK && i < entries.count; i++) {
        char *path = format_string("%s/%s", folder, entries.names[i]);
        if (is_folder(path))
            status = add_folder(s, path, label, depth + 1, error);
        else if (is_picture(path))
            status = add_picture(s, path, label, error);
        else
            skip(s, path);
        free(path);
    }
    labels_release(&entries);
    return status;
}

static ferry_status add_class(scan *s, const char *path, const char *name, ferry_error *error) {
    size_t label = s->found->names.count;
    labels_append(&s->found->names, format_string("%s", name));
    size_t before = s->found->count;
    FERRY_TRY(add_folder(s, path, (int32_t)label, 1, error));
    if (s->found->count == before)
        warning("%s holds no picture", printable(path).text);
    return FERRY_OK;
}

ferry_status picture_folders_scan(const char *root, picture_folders *found, ferry_error *error) {
    *found = (picture_folders){0};
    scan s = {.found = found};
    labels entries = {0};
    ferry_status status = list_folder(root, &entries, error);
    for (size_t i = 0; status == FERRY_OK && i < entries.count; i++) {
        char *path =
            format_string("%s%s%s", root, has_suffix(root, "/") ? "" : "/", entries.names[i]);
        if (is_folder(path))
            status = add_class(&s, path, entries.names[i], error);
        else
            skip(&s, path);
        free(path);
    }
    if (status == FERRY_OK && !found->count)
        status =
            FAIL(error, FERRY_BAD_DATA, "%s: it needs a folder of pictures for each class", root);
    if (status == FERRY_OK && s.skipped)
        warning("left out %zu file%s, such as %s: only pictures in a class's folder count",
                s.skipped, plural(s.skipped), printable(s.first_skipped).text);
    free(s.first_skipped);
    labels_release(&entries);
    return status;
}

void picture_folders_release(picture_folders *found) {
    for (size_t i = 0; i < found->count; i++)
        free(found->paths[i]);
    free(found->paths);
    free(found->classes);
    labels_release(&found->names);
    free(found->stamps);
    *found = (picture_folders){0};
}
