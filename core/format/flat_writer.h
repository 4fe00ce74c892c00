/* Writing a FlatBuffer from its end to its start, since offsets only point forward. After a failure
 * the calls do nothing, so callers write on and check `status` once. */
#ifndef FERRY_FORMAT_FLAT_WRITER_H
#define FERRY_FORMAT_FLAT_WRITER_H

#include "base/file.h"

/* Where something written starts, counted back from the end; 0 for nothing. */
typedef size_t flat_ref;

/* Starts as (flat_writer){.allocator = allocator}. */
typedef struct flat_writer {
    ferry_allocator allocator;
    uint8_t *data;
    size_t capacity;
    size_t used, held; /* of the file, and of `data`, which lacks what was skipped */
    size_t tail_padding;
    ferry_status status; /* FERRY_NO_MEMORY, or FERRY_OVER_LIMIT for an offset past 2 GB */
} flat_writer;

enum { FLAT_MOST_SLOTS = 32, FLAT_DATA_ALIGNMENT = 16 };

/* A table's fields by slot. Starts zeroed, with all of them absent. */
typedef struct flat_fields {
    struct flat_slot {
        uint64_t value;
        uint8_t bytes;
        bool is_ref;
    } slots[FLAT_MOST_SLOTS];
} flat_fields;

static inline void flat_set(flat_fields *fields, int32_t slot, size_t bytes, uint64_t value) {
    fields->slots[slot] = (struct flat_slot){value, (uint8_t)bytes, false};
}

static inline void flat_set_ref(flat_fields *fields, int32_t slot, flat_ref ref) {
    fields->slots[slot] = (struct flat_slot){ref, ref ? sizeof(uint32_t) : 0, true};
}

/* Only as the first call: makes the bytes the end of the file, keeping their alignment. What lies
 * at position P of them then has the result minus P as its reference. */
flat_ref flat_write_tail(flat_writer *out, const void *data, size_t bytes);
/* These two leave out bytes that the caller will put into the file itself: at its end, or in front
 * of the last `held_behind` bytes that are held. */
flat_ref flat_skip_tail(flat_writer *out, size_t bytes);
flat_ref flat_skip_vector(flat_writer *out, size_t bytes, size_t *held_behind);
flat_ref flat_write_table(flat_writer *out, const flat_fields *fields);
/* Bytes are aligned to FLAT_DATA_ALIGNMENT. */
flat_ref flat_write_vector(flat_writer *out, const void *elements, size_t count,
                           size_t element_bytes);
flat_ref flat_write_refs(flat_writer *out, const flat_ref *refs, size_t count);
flat_ref flat_write_text(flat_writer *out, const char *text);
/* Ends the file, and gives what is held of it. That lives until flat_writer_release(). */
file_piece flat_finish(flat_writer *out, flat_ref root, const char identifier[4]);
void flat_writer_release(flat_writer *out);

/* The last bytes that are held. Valid until the next write. */
static inline uint8_t *flat_held(const flat_writer *out, size_t bytes) {
    return out->data + out->capacity - bytes;
}

#endif
