/* Ferry's INI files: manifests and placements. */
#ifndef FERRY_BASE_INI_FILE_H
#define FERRY_BASE_INI_FILE_H

#include "base/text.h"

/* The section, key and value arrive trimmed, and last only for the call. */
typedef ferry_status ini_visitor(void *user, span section, span key, span value,
                                 ferry_error *error);

/* A failure's message names the file and the line. */
ferry_status ini_file_read(const char *path, ini_visitor *visit, void *user, ferry_error *error);

#endif
