#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_ALIGNMENT = 16, FIRST_BLOCK_BYTES = 4096, LARGEST_BLOCK_BYTES = 64 * 1024 };

struct pool_block {
    struct pool_block *previous;
};

static void *libc_allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    void *memory = NULL;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void libc_release(void *user, void *memory) {
    (void)user;
    free(memory);
}

ferry_allocator allocator_or_default(const ferry_allocator *allocator) {
    if (allocator && allocator->allocate && allocator->release)
        return *allocator;
    return (ferry_allocator){libc_allocate, libc_release, NULL};
}

void *memory_allocate(const ferry_allocator *allocator, size_t bytes) {
    if (bytes > SIZE_MAX / 2)
        return NULL;
    return allocator->allocate(allocator->user, bytes ? bytes : 1, MEMORY_ALIGNMENT);
}

void memory_release(const ferry_allocator *allocator, void *memory) {
    if (memory)
        allocator->release(allocator->user, memory);
}

void copy_sized(void *to, size_t to_size, const void *from) {
    size_t from_size = from ? *(const size_t *)from : 0;
    memset(to, 0, to_size);
    if (from)
        memcpy(to, from, from_size < to_size ? from_size : to_size);
    *(size_t *)to = to_size;
}

static char *add_block(pool *memory, size_t bytes) {
    struct pool_block *block = memory_allocate(&memory->allocator, MEMORY_ALIGNMENT + bytes);
    if (!block)
        return NULL;
    block->previous = memory->blocks;
    memory->blocks = block;
    memory->bytes += bytes;
    return (char *)block + MEMORY_ALIGNMENT;
}

static void *take(pool *memory, size_t bytes, size_t alignment) {
    if (bytes > SIZE_MAX / 2 - MEMORY_ALIGNMENT)
        return NULL;
    size_t gap = align_up((uintptr_t)memory->next, alignment) - (uintptr_t)memory->next;
    if (!memory->next || gap + bytes > memory->room) {
        size_t block_bytes = memory->block_bytes ? memory->block_bytes : FIRST_BLOCK_BYTES;
        if (bytes > block_bytes / 2)
            return add_block(memory, bytes);
        char *block = add_block(memory, block_bytes);
        if (!block)
            return NULL;
        memory->next = block;
        memory->room = block_bytes;
        memory->block_bytes = block_bytes < LARGEST_BLOCK_BYTES ? 2 * block_bytes : block_bytes;
        gap = 0;
    }
    char *result = memory->next + gap;
    memory->next = result + bytes;
    memory->room -= gap + bytes;
    return result;
}

static void *zeroed(void *memory, size_t bytes) {
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *pool_array(pool *memory, size_t count, size_t element_bytes) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, element_bytes, &bytes))
        return NULL;
    return zeroed(take(memory, bytes, POOL_ALIGNMENT), bytes);
}

void *pool_aligned(pool *memory, size_t bytes) {
    return zeroed(take(memory, bytes, MEMORY_ALIGNMENT), bytes);
}

void *pool_uninitialized(pool *memory, size_t bytes) {
    return take(memory, bytes, MEMORY_ALIGNMENT);
}

void *pool_copy(pool *memory, const void *data, size_t bytes) {
    void *copy = take(memory, bytes, POOL_ALIGNMENT);
    if (copy && bytes)
        memcpy(copy, data, bytes);
    return copy;
}

char *pool_text(pool *memory, const char *text, size_t length) {
    char *copy = length < SIZE_MAX ? take(memory, length + 1, 1) : NULL;
    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *pool_format(pool *memory, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = vsnprintf(NULL, 0, format, list);
    va_end(list);
    char *text = length < 0 ? NULL : take(memory, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(list, format);
    vsnprintf(text, (size_t)length + 1, format, list);
    va_end(list);
    return text;
}

void pool_release(pool *memory) {
    pool old = *memory;
    *memory = (pool){.allocator = old.allocator};
    while (old.blocks) {
        struct pool_block *block = old.blocks;
        old.blocks = block->previous;
        memory_release(&old.allocator, block);
    }
}

bool pool_reserve(pool *memory, void *items_pointer, int32_t count, int32_t *capacity,
                  int32_t larger, size_t element_bytes) {
    if (larger <= *capacity)
        return true;
    size_t bytes = 0;
    /* Not zeroed, so that the pages past the last item are never touched. */
    void *items = __builtin_mul_overflow((size_t)larger, element_bytes, &bytes)
                      ? NULL
                      : take(memory, bytes, POOL_ALIGNMENT);
    if (!items)
        return false;
    void *old_items = NULL;
    memcpy(&old_items, items_pointer, sizeof old_items);
    if (count)
        memcpy(items, old_items, (size_t)count * element_bytes);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = larger;
    return true;
}

bool pool_grow(pool *memory, void *items_pointer, int32_t count, int32_t *capacity,
               size_t element_bytes) {
    return count < *capacity ||
           (count <= INT32_MAX / 2 && pool_reserve(memory, items_pointer, count, capacity,
                                                   count < 4 ? 8 : 2 * count, element_bytes));
}
