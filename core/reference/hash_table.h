/* The state behind HASHTABLE: a map from strings to int64, or the other way. */
#ifndef FERRY_REFERENCE_HASH_TABLE_H
#define FERRY_REFERENCE_HASH_TABLE_H

#include "base/memory.h"

typedef struct hash_table {
    pool memory;
    int32_t number;
    bool has_string_keys;
    struct table_entry *entries; /* in the order of their keys; NULL until the first import */
    size_t count;
} hash_table;

/* Frees the entries, so that the next import counts. */
void hash_table_clear(hash_table *self);

#endif
