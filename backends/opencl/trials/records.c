#include "opencl/trials/records.h"

enum { MAX_RECORDS = 16384 };

typedef struct record {
    uint64_t key, value;
} record;

static uint64_t table_key(const device *self) {
    return hash_text(self, self->identity, "trials");
}

/* Where the key is or would go. The records are sorted. */
static size_t place_of(device *self, uint64_t key) {
    record_table *table = &self->trials;
    if (!table->loaded) {
        size_t bytes = 0;
        table->records = self->host->load_cached(self->host, table_key(self), &bytes);
        table->count = table->capacity = table->records ? bytes / sizeof(record) : 0;
        table->loaded = true;
    }
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->records[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool find_record(device *self, uint64_t key, uint64_t *value) {
    size_t place = place_of(self, key);
    bool found = place < self->trials.count && self->trials.records[place].key == key;
    if (found)
        *value = self->trials.records[place].value;
    return found;
}

static ferry_status make_room(device *self) {
    record_table *table = &self->trials;
    if (table->count >= MAX_RECORDS)
        table->count = 0;
    if (table->count < table->capacity)
        return FERRY_OK;
    size_t capacity = 2 * table->capacity + 64;
    record *grown = device_host_memory(self, capacity * sizeof *grown);
    if (!grown)
        return FERRY_NO_MEMORY;
    if (table->records) {
        memcpy(grown, table->records, table->count * sizeof *grown);
        self->host->release(self->host, table->records);
    }
    table->records = grown;
    table->capacity = capacity;
    return FERRY_OK;
}

ferry_status set_record(device *self, uint64_t key, uint64_t value) {
    record_table *table = &self->trials;
    uint64_t old = 0;
    bool is_new = !find_record(self, key, &old);
    if (is_new)
        FERRY_TRY(make_room(self));
    record *place = table->records + place_of(self, key);
    if (is_new)
        memmove(place + 1, place, (table->records + table->count++ - place) * sizeof *place);
    *place = (record){key, value};
    table->changed = true;
    return FERRY_OK;
}

void save_records(device *self) {
    record_table *table = &self->trials;
    if (table->changed)
        self->host->save_cached(self->host, table_key(self), table->records,
                                table->count * sizeof *table->records);
    table->changed = false;
}
