/* What writing files needs, beside ferry_file_write(). */
#ifndef FERRY_CLI_DATA_WRITE_H
#define FERRY_CLI_DATA_WRITE_H

#include "support.h"

/* False, with errno set, if not all could be written. */
bool write_all(int descriptor, const void *data, size_t bytes);
/* Finds out, without touching `path`, whether it could be replaced. */
ferry_status check_writable(const char *path, ferry_error *error);
ferry_status make_folders(const char *path, ferry_error *error);

#endif
