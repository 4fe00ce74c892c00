/* Samples in a CSV file, since 1.1. docs/training-data.md says which forms are read. */
#ifndef FERRY_TABLE_H
#define FERRY_TABLE_H

#include "ferry/types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_MAX_TABLE_BYTES (1U << 30U)

typedef struct ferry_table ferry_table;

/* The table keeps no pointer to `data`. `allocator` may be NULL. No message names the file. */
FERRY_API ferry_status ferry_table_create(const void *data, size_t bytes,
                                          const ferry_allocator *allocator, ferry_table **table,
                                          ferry_error *error);
FERRY_API void ferry_table_destroy(ferry_table *table);

/* Both are at least 1. Titles, the header and empty rows do not count. */
FERRY_API int32_t ferry_table_row_count(const ferry_table *table);
FERRY_API int32_t ferry_table_column_count(const ferry_table *table);
/* These two last as long as the table, and are NULL out of range. Without a header, so is a name.
 */
FERRY_API const char *ferry_table_name(const ferry_table *table, int32_t column);
FERRY_API const char *ferry_table_text(const ferry_table *table, int32_t row, int32_t column);

/* Finds a column by its name, or else by that in another letter case, or by its number: from 1, or
 * from -1 at the end. */
FERRY_API ferry_status ferry_table_find(const ferry_table *table, const char *name, int32_t *column,
                                        ferry_error *error);
/* Whether most of its cells are numbers. */
FERRY_API bool ferry_table_holds_numbers(const ferry_table *table, int32_t column);
/* Writes `count` numbers for each row. A cell that holds none is an error. */
FERRY_API ferry_status ferry_table_read_numbers(const ferry_table *table, const int32_t *columns,
                                                int32_t count, float *values, ferry_error *error);
/* Numbers a column's different texts in byte order, and writes each row's number to `classes`. An
 * empty cell is an error, and so are texts that differ only in letter case. */
FERRY_API ferry_status ferry_table_read_classes(const ferry_table *table, int32_t column,
                                                int32_t *classes, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
