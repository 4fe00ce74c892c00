/* The entries are sorted and not hashed, so that no choice of keys makes a table slow. */
#include "reference/hash_table.h"

#include "base/strings.h"
#include "reference/kernels.h"

#include <stdlib.h>

typedef struct table_entry {
    ferry_string text;
    int64_t number;
    size_t position; /* in the import */
} table_entry;

void hash_table_clear(hash_table *self) {
    pool_release(&self->memory);
    self->entries = NULL;
    self->count = 0;
}

static int by_text(const void *a, const void *b) {
    return string_compare(((const table_entry *)a)->text, ((const table_entry *)b)->text);
}

static int by_number(const void *a, const void *b) {
    int64_t first = ((const table_entry *)a)->number, second = ((const table_entry *)b)->number;
    return (first > second) - (first < second);
}

/* Only the first import counts, and only the first value of a key. */
ferry_status reference_table_import(const kernel_call *call) {
    hash_table *self = call->state;
    if (self->entries)
        return FERRY_OK;
    operand texts = call_input(call, self->has_string_keys ? 1 : 2);
    operand numbers = call_input(call, self->has_string_keys ? 2 : 1);
    const ferry_string *kept = strings_copy(&self->memory, texts.data, texts.count);
    table_entry *entries = kept ? POOL_NEW(&self->memory, table_entry, texts.count) : NULL;
    if (!entries) {
        hash_table_clear(self);
        return FAIL_NO_MEMORY(call->error);
    }
    for (size_t i = 0; i < texts.count; i++)
        entries[i] = (table_entry){kept[i], get_integer(&numbers, i), i};
    int (*compare)(const void *, const void *) = self->has_string_keys ? by_text : by_number;
    qsort(entries, texts.count, sizeof *entries, compare);
    for (size_t i = 0; i < texts.count; i++)
        if (self->count == 0 || compare(&entries[self->count - 1], &entries[i]) != 0)
            entries[self->count++] = entries[i];
        else if (entries[i].position < entries[self->count - 1].position)
            entries[self->count - 1] = entries[i];
    self->entries = entries;
    return FERRY_OK;
}

ferry_status reference_table_find(const kernel_call *call) {
    const hash_table *self = call->state;
    operand keys = call_input(call, 1);
    if (!self->entries)
        return FAIL(call->error, FERRY_BAD_ARGUMENT,
                    "table %d has no entries yet; first run the signature that imports them, in "
                    "the same context",
                    self->number);
    for (size_t i = 0; i < keys.count && goes_on(call); i++) {
        table_entry key = self->has_string_keys ? (table_entry){.text = get_string(&keys, i)}
                                                : (table_entry){.number = get_integer(&keys, i)};
        const table_entry *found = bsearch(&key, self->entries, self->count, sizeof key,
                                           self->has_string_keys ? by_text : by_number);
        if (!found)
            copy_elements(&call->y, i, &call->x, 0, 1);
        else if (self->has_string_keys)
            set_integer(&call->y, i, found->number);
        else
            ((ferry_string *)call->y.data)[i] = found->text;
    }
    return FERRY_OK;
}

ferry_status reference_table_size(const kernel_call *call) {
    set_integer(&call->y, 0, (int64_t)((const hash_table *)call->state)->count);
    return FERRY_OK;
}
