#ifndef FERRY_BENCH_CLOCK_H
#define FERRY_BENCH_CLOCK_H

#include <time.h>

static inline double now_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#endif
