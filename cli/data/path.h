/* Questions about paths. */
#ifndef FERRY_CLI_DATA_PATH_H
#define FERRY_CLI_DATA_PATH_H

#include <stdbool.h>

bool is_folder(const char *path);
/* Whether it is a regular file, and not empty. */
bool holds_bytes(const char *path);
/* Whether both paths lead to one regular file, or would once it is made. */
bool is_same_file(const char *a, const char *b);

#endif
