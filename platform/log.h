#ifndef FERRY_PLATFORM_LOG_H
#define FERRY_PLATFORM_LOG_H

#include "ferry/types.h"

/* Writes a line to logcat on Android, with the tag "ferry", and elsewhere to standard error. */
void platform_log(ferry_log_level level, const char *level_name, const char *message);

#endif
