/* NumPy's zipped arrays, named as FILE.npz:KEY. */
#ifndef FERRY_CLI_DATA_NPZ_H
#define FERRY_CLI_DATA_NPZ_H

#include "data/file.h"

/* The argument without its key, to be freed. `key` points into the argument, or is NULL. */
char *npz_file_of(const char *argument, const char **key);
/* If `file` is a zip file, replaces it by the array of that key, or without one by its only array.
 */
ferry_status npz_unpack(mapped_file *file, const char *key, ferry_error *error);

#endif
