#include "format/flat_reader.h"

#include <string.h>

static bool holds(flat_buffer *buffer, uint64_t position, uint64_t bytes) {
    if (position <= buffer->bytes && bytes <= buffer->bytes - position)
        return true;
    buffer->corrupt = true;
    return false;
}

static uint64_t load(flat_buffer *buffer, uint64_t position, size_t bytes) {
    uint64_t value = 0;
    if (holds(buffer, position, bytes))
        memcpy(&value, buffer->data + position, bytes);
    return value;
}

static size_t follow(flat_buffer *buffer, size_t position) {
    uint64_t target = position + load(buffer, position, FLAT_OFFSET_BYTES);
    if (target > position && target <= INT32_MAX && holds(buffer, target, sizeof(uint32_t)))
        return (size_t)target;
    buffer->corrupt = true;
    return 0;
}

bool flat_has_identifier(const flat_buffer *buffer, const char identifier[4]) {
    return buffer->bytes >= 8 && memcmp(buffer->data + FLAT_OFFSET_BYTES, identifier, 4) == 0;
}

flat_table flat_root(flat_buffer *buffer) {
    return flat_table_at(buffer, follow(buffer, 0));
}

flat_table flat_table_at(flat_buffer *buffer, size_t position) {
    if (position == 0)
        return (flat_table){buffer};
    uint64_t vtable = (uint64_t)((int64_t)position - (int32_t)load(buffer, position, 4));
    size_t vtable_bytes = load(buffer, vtable, 2);
    if (vtable_bytes < 4 || !holds(buffer, vtable, vtable_bytes)) {
        buffer->corrupt = true;
        return (flat_table){buffer};
    }
    return (flat_table){buffer, position, load(buffer, vtable + 2, 2), (size_t)vtable + 4,
                        (int32_t)(vtable_bytes - 4) / 2};
}

size_t flat_field(flat_table table, int32_t slot, size_t bytes) {
    size_t offset =
        slot < table.slot_count ? load(table.buffer, table.slots + 2 * (size_t)slot, 2) : 0;
    return offset && holds(table.buffer, table.position + offset, bytes) ? table.position + offset
                                                                         : 0;
}

size_t flat_target(flat_table table, int32_t slot) {
    size_t field = flat_field(table, slot, FLAT_OFFSET_BYTES);
    return field ? follow(table.buffer, field) : 0;
}

uint64_t flat_unsigned(flat_table table, int32_t slot, size_t bytes) {
    size_t field = flat_field(table, slot, bytes);
    return field ? load(table.buffer, field, bytes) : 0;
}

int32_t flat_int8(flat_table table, int32_t slot) {
    return ((int32_t)flat_unsigned(table, slot, 1) ^ 128) - 128;
}

int32_t flat_int32(flat_table table, int32_t slot) {
    return (int32_t)flat_unsigned(table, slot, sizeof(int32_t));
}

float flat_float(flat_table table, int32_t slot) {
    int32_t bits = flat_int32(table, slot);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

flat_table flat_child(flat_table table, int32_t slot) {
    return flat_table_at(table.buffer, flat_target(table, slot));
}

flat_vector flat_list(flat_table table, int32_t slot, size_t element_bytes) {
    flat_vector vector = {.buffer = table.buffer, .element_bytes = element_bytes};
    size_t start = flat_target(table, slot);
    uint64_t count = start ? load(table.buffer, start, sizeof(uint32_t)) : 0;
    table.buffer->corrupt |= count > INT32_MAX;
    if (start && count <= INT32_MAX &&
        holds(table.buffer, start + sizeof(uint32_t), count * element_bytes)) {
        vector.position = start + sizeof(uint32_t);
        vector.count = (int32_t)count;
    }
    return vector;
}

const char *flat_text(flat_table table, int32_t slot) {
    flat_vector text = flat_list(table, slot, 1);
    size_t end = text.position + (size_t)text.count;
    if (text.position && holds(table.buffer, end, 1) && table.buffer->data[end] == '\0')
        return flat_elements(text);
    table.buffer->corrupt |= text.position != 0;
    return "";
}

static size_t element_position(flat_vector vector, int64_t index) {
    if (index >= 0 && index < vector.count)
        return vector.position + (size_t)index * vector.element_bytes;
    vector.buffer->corrupt = true;
    return 0;
}

uint64_t flat_element(flat_vector vector, int64_t index) {
    size_t position = element_position(vector, index);
    return position ? load(vector.buffer, position, vector.element_bytes) : 0;
}

flat_table flat_element_table(flat_vector vector, int64_t index) {
    size_t position = element_position(vector, index);
    return flat_table_at(vector.buffer, position ? follow(vector.buffer, position) : 0);
}
