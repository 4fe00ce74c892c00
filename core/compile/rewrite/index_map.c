#include "compile/rewrite/index_map.h"

#include <string.h>

bool index_map_equal(const index_map *a, const index_map *b) {
    return a->count == b->count &&
           memcmp(a->digits, b->digits, (size_t)a->count * sizeof *a->digits) == 0;
}

static bool append(index_map *map, index_digit digit) {
    index_digit *last = map->count ? &map->digits[map->count - 1] : NULL;
    if (last && last->stride * last->length == digit.stride)
        last->length *= digit.length;
    else if (map->count < FERRY_MAX_RANK)
        map->digits[map->count++] = digit;
    else
        return false;
    return true;
}

bool index_map_select(index_map *map, const ferry_shape *shape, uint32_t kept) {
    index_map rest = *map;
    int32_t next = 0;
    map->count = 0;
    for (int32_t axis = FERRY_MAX_RANK - 1; axis >= 0; axis--)
        for (uint32_t length = axis < shape->rank ? (uint32_t)shape->dims[axis] : 1; length > 1;) {
            if (next == rest.count)
                return false;
            index_digit *digit = &rest.digits[next];
            uint32_t taken = length < digit->length ? length : digit->length;
            if (length % taken != 0 || digit->length % taken != 0 ||
                (kept >> (uint32_t)axis & 1U && !append(map, (index_digit){digit->stride, taken})))
                return false;
            length /= taken;
            *digit = (index_digit){digit->stride * taken, digit->length / taken};
            next += digit->length == 1;
        }
    return true;
}

bool index_map_unbroadcast(index_map *map, const ferry_shape *shape, const ferry_shape *from) {
    if (ferry_shape_elements(from) == ferry_shape_elements(shape))
        return true;
    uint32_t kept = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        int32_t own = axis + from->rank - shape->rank;
        kept |= (uint32_t)(own >= 0 && from->dims[own] != 1) << (uint32_t)axis;
    }
    return index_map_select(map, shape, kept);
}
