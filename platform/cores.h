/* The cores that this process may use, and threads on them. */
#ifndef FERRY_PLATFORM_CORES_H
#define FERRY_PLATFORM_CORES_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct platform_cores {
    int32_t fast, little; /* where all are little, they count as fast */
    size_t cache_bytes;   /* a fast core's part of its second level; 0 if it is not known */
} platform_cores;

/* Those that the calling thread may run on. There is at least one fast core. */
platform_cores platform_count_cores(void);

/* How many cores' time a container's quota allows; INT32_MAX if there is none. `root` goes in front
 * of the system's paths, and is "" but in a test. */
int32_t platform_core_quota(const char *root);

/* Whether Arm's main id register names a core that runs in order, at a fraction of a big one's
 * speed. */
bool platform_is_little_core(uint32_t midr);

/* Keeps the calling thread off the little cores, where the system lets it. */
void platform_keep_to_fast_cores(void);

/* As pthread_create(). The thread has a stack fit for kernels, and leaves the app's signals to the
 * app's own threads. */
int platform_start_thread(pthread_t *thread, void *(*work)(void *), void *argument);

#endif
