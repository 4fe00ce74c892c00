#include "data/labels.h"

#include "data/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LABEL_FILE_BYTES = 64 << 20 };

void labels_append(labels *list, char *name) {
    list->names = grow(list->names, list->count, sizeof *list->names);
    list->names[list->count++] = name;
}

static void append_line(labels *list, const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    size_t length = (size_t)(end - start);
    labels_append(list, memcpy(allocate(length + 1, 1), start, length));
}

ferry_status labels_parse(const char *text, size_t bytes, labels *parsed, ferry_error *error) {
    *parsed = (labels){0};
    if (bytes > MAX_LABEL_FILE_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT, "a list of labels may have at most 64 MiB");
    if (bytes && memchr(text, '\0', bytes))
        return FAIL(error, FERRY_BAD_DATA, "it is UTF-16 or not text; save the labels as UTF-8");
    size_t start = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (size_t at = start; bytes && at <= bytes; at++)
        if (at == bytes || text[at] == '\n' || text[at] == '\r') {
            append_line(parsed, text + start, text + at);
            at += at + 1 < bytes && text[at] == '\r' && text[at + 1] == '\n';
            start = at + 1;
        }
    while (parsed->count && !*parsed->names[parsed->count - 1])
        free(parsed->names[--parsed->count]);
    return parsed->count ? FERRY_OK : FAIL(error, FERRY_BAD_DATA, "it holds no labels");
}

size_t labels_named(const labels *list) {
    size_t named = 0;
    for (size_t i = 0; i < list->count; i++)
        named += *list->names[i] != '\0';
    return named;
}

bool labels_fit(labels *list, size_t classes) {
    if (labels_named(list) != classes)
        return list->count == classes;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (*list->names[i])
            list->names[kept++] = list->names[i];
        else
            free(list->names[i]);
    list->count = kept;
    return true;
}

ferry_status labels_read(const char *path, labels *parsed, ferry_error *error) {
    *parsed = (labels){0};
    mapped_file file;
    ferry_status status = map_file(path, &file, error);
    if (status == FERRY_OK)
        status = labels_parse((const char *)file.bytes, file.count, parsed, error);
    unmap_file(&file);
    return within(status, error, path);
}

void labels_release(labels *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (labels){0};
}
