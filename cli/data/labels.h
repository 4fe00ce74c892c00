/* The names of classes: UTF-8 text with one on each line. */
#ifndef FERRY_CLI_DATA_LABELS_H
#define FERRY_CLI_DATA_LABELS_H

#include "support.h"

typedef struct labels {
    size_t count;
    char **names;
} labels;

ferry_status labels_read(const char *path, labels *parsed, ferry_error *error);
/* Trims each line. Call labels_release() whatever the result. */
ferry_status labels_parse(const char *text, size_t bytes, labels *parsed, ferry_error *error);
/* An empty line is usually stray, but in some lists it holds the place of an unused class. This
 * keeps the reading that gives `classes` labels, and changes nothing if neither does. */
bool labels_fit(labels *list, size_t classes);
size_t labels_named(const labels *list);
/* Takes over `name`. */
void labels_append(labels *list, char *name);
void labels_release(labels *list);

#endif
