#include "format/flat_writer.h"

#include <string.h>

enum { WORD = sizeof(uint32_t), FIRST_CAPACITY = 4096 };

static bool reserve(flat_writer *out, size_t bytes) {
    if (out->status != FERRY_OK || (out->data && bytes <= out->capacity - out->held))
        return out->status == FERRY_OK;
    size_t needed = out->held + bytes;
    size_t capacity = needed + needed / 4 + FIRST_CAPACITY;
    uint8_t *data = bytes < SIZE_MAX / 4 ? memory_allocate(&out->allocator, capacity) : NULL;
    if (!data) {
        out->status = FERRY_NO_MEMORY;
        return false;
    }
    if (out->data)
        memcpy(data + capacity - out->held, flat_held(out, out->held), out->held);
    memory_release(&out->allocator, out->data);
    out->data = data;
    out->capacity = capacity;
    return true;
}

/* Zeros for NULL. */
static flat_ref push(flat_writer *out, const void *data, size_t bytes) {
    if (!reserve(out, bytes))
        return 0;
    out->used += bytes;
    out->held += bytes;
    if (data)
        memcpy(flat_held(out, out->held), data, bytes);
    else
        memset(flat_held(out, out->held), 0, bytes);
    return out->used;
}

static void align_for(flat_writer *out, size_t bytes, size_t alignment) {
    push(out, NULL, align_up(out->used + bytes, alignment) - (out->used + bytes));
}

static flat_ref push_word(flat_writer *out, size_t value) {
    if (value > INT32_MAX && out->status == FERRY_OK)
        out->status = FERRY_OVER_LIMIT;
    return push(out, &(uint32_t){(uint32_t)value}, WORD);
}

static flat_ref push_ref(flat_writer *out, flat_ref ref) {
    return push_word(out, out->used + WORD - ref);
}

flat_ref flat_write_tail(flat_writer *out, const void *data, size_t bytes) {
    align_for(out, bytes, MEMORY_ALIGNMENT);
    out->tail_padding = out->used;
    return push(out, data, bytes);
}

flat_ref flat_skip_tail(flat_writer *out, size_t bytes) {
    out->used = align_up(bytes, MEMORY_ALIGNMENT);
    return out->used;
}

flat_ref flat_skip_vector(flat_writer *out, size_t bytes, size_t *held_behind) {
    align_for(out, bytes, FLAT_DATA_ALIGNMENT);
    *held_behind = out->held;
    if (bytes > SIZE_MAX - FLAT_DATA_ALIGNMENT - out->used && out->status == FERRY_OK)
        out->status = FERRY_OVER_LIMIT;
    out->used += bytes;
    return push_word(out, bytes);
}

flat_ref flat_write_table(flat_writer *out, const flat_fields *fields) {
    flat_ref placed[FLAT_MOST_SLOTS] = {0};
    flat_ref end = out->used;
    int32_t slot_count = 0;
    for (size_t bytes = sizeof(uint64_t); bytes > 0; bytes /= 2) {
        for (int32_t slot = 0; slot < FLAT_MOST_SLOTS; slot++) {
            const struct flat_slot *field = &fields->slots[slot];
            if (field->bytes != bytes)
                continue;
            align_for(out, bytes, bytes);
            placed[slot] = field->is_ref ? push_ref(out, (flat_ref)field->value)
                                         : push(out, &field->value, bytes);
            slot_count = slot >= slot_count ? slot + 1 : slot_count;
        }
    }
    uint16_t vtable[2 + FLAT_MOST_SLOTS] = {(uint16_t)((2 + slot_count) * sizeof(uint16_t))};
    align_for(out, WORD, WORD);
    flat_ref table = push_word(out, vtable[0]);
    vtable[1] = (uint16_t)(table - end);
    for (int32_t slot = 0; slot < slot_count; slot++)
        vtable[2 + slot] = placed[slot] ? (uint16_t)(table - placed[slot]) : 0;
    push(out, vtable, vtable[0]);
    return table;
}

flat_ref flat_write_vector(flat_writer *out, const void *elements, size_t count,
                           size_t element_bytes) {
    size_t bytes = count * element_bytes;
    align_for(out, bytes,
              element_bytes == 1     ? FLAT_DATA_ALIGNMENT
              : element_bytes < WORD ? WORD
                                     : element_bytes);
    push(out, elements, bytes);
    return push_word(out, count);
}

flat_ref flat_write_refs(flat_writer *out, const flat_ref *refs, size_t count) {
    align_for(out, 0, WORD);
    for (size_t i = count; i > 0; i--)
        push_ref(out, refs[i - 1]);
    return push_word(out, count);
}

flat_ref flat_write_text(flat_writer *out, const char *text) {
    size_t length = strlen(text);
    align_for(out, length + 1, WORD);
    push(out, text, length + 1);
    return push_word(out, length);
}

file_piece flat_finish(flat_writer *out, flat_ref root, const char identifier[4]) {
    align_for(out, 2 * WORD, MEMORY_ALIGNMENT);
    push(out, identifier, WORD);
    push_ref(out, root);
    if (out->status != FERRY_OK)
        return (file_piece){0};
    return (file_piece){flat_held(out, out->held), out->held - out->tail_padding};
}

void flat_writer_release(flat_writer *out) {
    memory_release(&out->allocator, out->data);
    *out = (flat_writer){.allocator = out->allocator};
}
