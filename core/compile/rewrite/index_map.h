/* Which element of a smaller tensor meets each element of a larger one, through any reshapes and
 * broadcasts. The smaller one's index is made of some of the digits of the larger one's. */
#ifndef FERRY_COMPILE_REWRITE_INDEX_MAP_H
#define FERRY_COMPILE_REWRITE_INDEX_MAP_H

#include "ferry/types.h"

/* index / stride % length */
typedef struct index_digit {
    uint32_t stride, length;
} index_digit;

/* The lowest digit comes first. Equal maps have equal digits. */
typedef struct index_map {
    int32_t count;
    index_digit digits[FERRY_MAX_RANK];
} index_map;

static inline index_map index_map_identity(size_t elements) {
    return (index_map){elements > 1, {{1, (uint32_t)elements}}};
}

bool index_map_equal(const index_map *a, const index_map *b);
/* From the map to a tensor of `shape`, the map to one that has only the axes in `kept`, by bit.
 * False if that has no such form. */
bool index_map_select(index_map *map, const ferry_shape *shape, uint32_t kept);
/* The same for a tensor of the shape `from` that is broadcast to `shape`. */
bool index_map_unbroadcast(index_map *map, const ferry_shape *shape, const ferry_shape *from);

#endif
