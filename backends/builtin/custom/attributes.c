#include "builtin/custom/attributes.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

enum { FLEX_INT = 1, FLEX_UINT, FLEX_FLOAT, FLEX_KEY, FLEX_STRING, FLEX_MAP = 9, FLEX_BOOL = 26 };
enum { FLEX_INDIRECT = 5 }; /* added to the type of a number that is stored elsewhere */
enum { FLEX_VECTOR = 10 };  /* and added to a number's type, a vector of only that type */

/* Positions are from the start of the options. One that is out of bounds reads as zero. */
typedef struct flex_value {
    uint64_t at;
    unsigned width;       /* of the slot at `at` */
    unsigned type;        /* 0 if there is no such value */
    unsigned inner_width; /* of what the slot points to */
} flex_value;

static bool fits(const ferry_operator *op, uint64_t at, uint64_t bytes) {
    return at <= op->custom_option_bytes && bytes <= op->custom_option_bytes - at;
}

static uint64_t read_bits(const ferry_operator *op, uint64_t at, uint64_t width) {
    uint64_t bits = 0;
    if (width <= sizeof bits && width > 0 && fits(op, at, width))
        memcpy(&bits, op->custom_options + at, width);
    return bits;
}

static uint64_t follow(const ferry_operator *op, uint64_t at, uint64_t width) {
    return at - read_bits(op, at, width);
}

static flex_value value_at(const ferry_operator *op, uint64_t at, unsigned width,
                           uint64_t type_at) {
    unsigned packed = (unsigned)read_bits(op, type_at, 1);
    bool valid = (width == 1 || width == 2 || width == 4 || width == 8) && fits(op, at, width);
    return (flex_value){at, width, valid ? packed >> 2U : 0, 1U << (packed & 3U)};
}

static const char *text_at(const ferry_operator *op, uint64_t at) {
    if (!fits(op, at, 1) || !memchr(op->custom_options + at, 0, op->custom_option_bytes - at))
        return NULL;
    return (const char *)op->custom_options + at;
}

typedef struct flex_map {
    uint64_t values, count, keys, key_width;
    unsigned width;
} flex_map;

/* A map's values are preceded by its keys' offset and width and its length, and followed by a type
 * for each. */
static bool read_map(const ferry_operator *op, flex_map *map) {
    uint64_t end = op->custom_option_bytes;
    unsigned root_width = (unsigned)read_bits(op, end - 1, 1);
    flex_value root = value_at(op, end - 2 - root_width, root_width, end - 2);
    uint64_t width = root.inner_width;
    uint64_t values = follow(op, root.at, root.width);
    *map = (flex_map){.values = values,
                      .count = read_bits(op, values - width, width),
                      .keys = follow(op, values - 3 * width, width),
                      .key_width = read_bits(op, values - 2 * width, width),
                      .width = root.inner_width};
    return root.type == FLEX_MAP && values >= 3 * width && map->count <= end &&
           map->key_width <= 8 && fits(op, values, map->count * (width + 1)) &&
           fits(op, map->keys, map->count * map->key_width);
}

ferry_status attributes_check(const ferry_operator *op, ferry_error *error) {
    flex_map map;
    if (op->custom_option_bytes > 0 && !read_map(op, &map))
        return FAIL(error, FERRY_BAD_MODEL, "its options are not a FlexBuffer map");
    return FERRY_OK;
}

static flex_value find(const ferry_operator *op, const char *key) {
    flex_map map;
    size_t key_bytes = strlen(key) + 1;
    bool valid = read_map(op, &map);
    for (uint64_t i = 0; valid && i < map.count; i++) {
        uint64_t name = follow(op, map.keys + i * map.key_width, map.key_width);
        if (fits(op, name, key_bytes) && memcmp(op->custom_options + name, key, key_bytes) == 0)
            return value_at(op, map.values + i * map.width, map.width,
                            map.values + map.count * map.width + i);
    }
    return (flex_value){0};
}

static double number_of(const ferry_operator *op, flex_value value, double if_absent) {
    if (value.type >= FLEX_INT + FLEX_INDIRECT && value.type <= FLEX_FLOAT + FLEX_INDIRECT)
        value = (flex_value){follow(op, value.at, value.width), value.inner_width,
                             value.type - FLEX_INDIRECT, 0};
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {read_bits(op, value.at, value.width)};
    if (value.type == FLEX_UINT || value.type == FLEX_BOOL)
        return (double)number.bits;
    if (value.type == FLEX_INT && value.width) {
        uint64_t sign = UINT64_C(1) << (8 * value.width - 1);
        return (double)(int64_t)((number.bits ^ sign) - sign);
    }
    if (value.type == FLEX_FLOAT && value.width >= 4)
        return value.width == 4 ? number.narrow : number.wide;
    return if_absent;
}

double attribute_number(const ferry_operator *op, const char *key, double if_absent) {
    return number_of(op, find(op, key), if_absent);
}

/* A vector is preceded by its length, and unless it has one type, followed by a type for each. */
number_list attribute_list(const ferry_operator *op, const char *key) {
    flex_value value = find(op, key);
    uint64_t at = follow(op, value.at, value.width), width = value.inner_width;
    uint64_t count = read_bits(op, at - width, width);
    if (value.type < FLEX_VECTOR || value.type > FLEX_VECTOR + FLEX_FLOAT ||
        count > op->custom_option_bytes || !fits(op, at, count * width))
        return (number_list){0};
    return (number_list){op, (size_t)count, (size_t)at, value.inner_width,
                         value.type - FLEX_VECTOR};
}

double list_number(const number_list *list, size_t index) {
    uint64_t at = list->at + index * list->width, types = list->at + list->count * list->width;
    flex_value value = {at, list->width, list->type, 0};
    return number_of(list->op,
                     list->type ? value : value_at(list->op, at, list->width, types + index), NAN);
}

const char *attribute_text(const ferry_operator *op, const char *key, const char *if_absent) {
    flex_value value = find(op, key);
    bool is_text = value.type == FLEX_STRING || value.type == FLEX_KEY;
    const char *text = is_text ? text_at(op, follow(op, value.at, value.width)) : NULL;
    return text ? text : if_absent;
}
