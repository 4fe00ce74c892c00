/* The core's only way to memory: an allocator, and pools that are freed all at once. */
#ifndef FERRY_BASE_MEMORY_H
#define FERRY_BASE_MEMORY_H

#include "ferry/types.h"

#define MEMORY_ALIGNMENT 64
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t align_up(size_t value, size_t alignment) {
    return (value + alignment - 1) / alignment * alignment;
}

/* The app's allocator, or the C library's for NULL. */
ferry_allocator allocator_or_default(const ferry_allocator *allocator);
/* Uninitialised and aligned to MEMORY_ALIGNMENT; NULL only on failure, even for 0 bytes. */
void *memory_allocate(const ferry_allocator *allocator, size_t bytes);
void memory_release(const ferry_allocator *allocator, void *memory);

/* Copies a struct that starts with its size, from a caller built against any version of it. */
void copy_sized(void *to, size_t to_size, const void *from);

/* Starts as (pool){.allocator = allocator}. What it hands out is zeroed and never moves. */
typedef struct pool {
    ferry_allocator allocator;
    struct pool_block *blocks;
    char *next;
    size_t room, block_bytes;
    size_t bytes; /* of all its blocks */
} pool;

/* Aligned to 16 bytes; NULL on failure or overflow, never for a count of 0. */
void *pool_array(pool *memory, size_t count, size_t element_bytes);
void *pool_aligned(pool *memory, size_t bytes);       /* to MEMORY_ALIGNMENT */
void *pool_uninitialized(pool *memory, size_t bytes); /* the same, but not zeroed */
void *pool_copy(pool *memory, const void *data, size_t bytes);
char *pool_text(pool *memory, const char *text, size_t length); /* adds the terminator */
char *pool_format(pool *memory, const char *format, ...) FERRY_PRINTF(2, 3);
/* Leaves the pool empty and usable. Safe on a pool that lies in its own memory. */
void pool_release(pool *memory);

#define POOL_NEW(memory, type, count) ((type *)pool_array(memory, (size_t)(count), sizeof(type)))

/* A list that grows in a pool. Starts zeroed. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        int32_t count, capacity;                                                                   \
    }

/* False without memory. The items may move. */
#define LIST_PUSH(memory, list, ...)                                                               \
    (pool_grow(memory, &(list).items, (list).count, &(list).capacity,                              \
               sizeof(__typeof__(*(list).items))) &&                                               \
     ((list).items[(list).count] = (__VA_ARGS__), ++(list).count))

/* Makes room for `total` items, where that many are expected. False without memory. */
#define LIST_RESERVE(memory, list, total)                                                          \
    pool_reserve(memory, &(list).items, (list).count, &(list).capacity, total,                     \
                 sizeof(__typeof__(*(list).items)))

bool pool_reserve(pool *memory, void *items_pointer, int32_t count, int32_t *capacity,
                  int32_t larger, size_t element_bytes);
bool pool_grow(pool *memory, void *items_pointer, int32_t count, int32_t *capacity,
               size_t element_bytes);

#endif
