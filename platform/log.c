#include "platform/log.h"

#ifdef __ANDROID__

#include <android/log.h>

void platform_log(ferry_log_level level, const char *level_name, const char *message) {
    (void)level_name;
    __android_log_write(ANDROID_LOG_ERROR - (int)(level - FERRY_LOG_ERROR), "ferry", message);
}

#else

#include <stdio.h>

void platform_log(ferry_log_level level, const char *level_name, const char *message) {
    (void)level;
    fprintf(stderr, "ferry: %s: %s\n", level_name, message);
}

#endif
