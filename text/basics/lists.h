/* Lists that grow. Each starts as {0}, and ends with free(list.data). The functions return false
 * when memory runs out, and leave the list as it was. */
#ifndef FERRY_TEXT_BASICS_LISTS_H
#define FERRY_TEXT_BASICS_LISTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIST_OF(type)                                                                              \
    struct {                                                                                       \
        type *data; /* NOLINT(bugprone-macro-parentheses) */                                       \
        size_t count, capacity;                                                                    \
    }

typedef LIST_OF(char) byte_list;
typedef LIST_OF(int32_t) token_list;

/* `data` is the address of the list's pointer. */
bool list_grow(void *data, size_t *capacity, size_t count, size_t more, size_t item_bytes);

#define LIST_RESERVE(list, more)                                                                   \
    (((list)->data && (list)->capacity - (list)->count >= (more)) ||                               \
     (list_grow(&(list)->data, &(list)->capacity, (list)->count, more, sizeof *(list)->data) &&    \
      (list)->data))
#define LIST_ADD(list, ...)                                                                        \
    (LIST_RESERVE(list, 1) && ((list)->data[(list)->count++] = (__VA_ARGS__), true))

/* Keeps a NUL after the bytes, which `count` leaves out. */
bool byte_list_append(byte_list *list, const void *data, size_t bytes);

#endif
