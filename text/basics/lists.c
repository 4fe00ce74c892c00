#include "basics/lists.h"

#include <stdlib.h>
#include <string.h>

bool list_grow(void *data, size_t *capacity, size_t count, size_t more, size_t item_bytes) {
    const size_t most = PTRDIFF_MAX / 2 / item_bytes;
    if (more > most || count > most - more)
        return false;
    const size_t wanted = count + (more > count ? more : count) + 16;
    void *items;
    memcpy(&items, data, sizeof items);
    void *larger = realloc(items, wanted * item_bytes);
    if (!larger)
        return false;
    memcpy(data, &larger, sizeof larger);
    *capacity = wanted;
    return true;
}

bool byte_list_append(byte_list *list, const void *data, size_t bytes) {
    if (bytes == SIZE_MAX || !LIST_RESERVE(list, bytes + 1))
        return false;
    if (bytes)
        memcpy(list->data + list->count, data, bytes);
    list->count += bytes;
    list->data[list->count] = '\0';
    return true;
}
