/* Reading an untrusted FlatBuffer. Whatever lies out of bounds reads as absent and sets `corrupt`,
 * so callers read on and check that flag once. Nothing needs to be aligned. */
#ifndef FERRY_FORMAT_FLAT_READER_H
#define FERRY_FORMAT_FLAT_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "constants are used where they lie");

typedef struct flat_buffer {
    const uint8_t *data;
    size_t bytes;
    bool corrupt;
} flat_buffer;

/* An absent table has the position 0 and no fields. */
typedef struct flat_table {
    flat_buffer *buffer;
    size_t position, bytes, slots;
    int32_t slot_count;
} flat_table;

/* An absent vector has the position 0 and no elements. */
typedef struct flat_vector {
    flat_buffer *buffer;
    size_t position; /* of its first element */
    size_t element_bytes;
    int32_t count;
} flat_vector;

bool flat_has_identifier(const flat_buffer *buffer, const char identifier[4]);
flat_table flat_root(flat_buffer *buffer);
flat_table flat_table_at(flat_buffer *buffer, size_t position);

/* The position of a field, and of what an offset field points to; 0 if it is absent. */
size_t flat_field(flat_table table, int32_t slot, size_t bytes);
size_t flat_target(flat_table table, int32_t slot);

/* Zero-extended; 0 if absent. */
uint64_t flat_unsigned(flat_table table, int32_t slot, size_t bytes);
int32_t flat_int8(flat_table table, int32_t slot);
int32_t flat_int32(flat_table table, int32_t slot);
float flat_float(flat_table table, int32_t slot);
flat_table flat_child(flat_table table, int32_t slot);
flat_vector flat_list(flat_table table, int32_t slot, size_t element_bytes);
/* Points into the buffer; "" if absent. */
const char *flat_text(flat_table table, int32_t slot);

#define FLAT_OFFSET_BYTES sizeof(uint32_t)

static inline flat_vector flat_tables(flat_table table, int32_t slot) {
    return flat_list(table, slot, FLAT_OFFSET_BYTES);
}

static inline const void *flat_elements(flat_vector vector) {
    return vector.buffer->data + vector.position;
}

/* Elements are zero-extended. An index out of range is corruption. */
uint64_t flat_element(flat_vector vector, int64_t index);
flat_table flat_element_table(flat_vector vector, int64_t index);

#endif
