/* Reads the bytes as a CSV file, and each of its columns as numbers and as classes. */
#include "ferry/table.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    ferry_table *table = NULL;
    ferry_error error;
    if (ferry_table_create(bytes, count, NULL, &table, &error) != FERRY_OK)
        return 0;
    int32_t rows = ferry_table_row_count(table), columns = ferry_table_column_count(table), found;
    if (rows < 1 || columns < 1)
        abort();
    void *values = malloc((size_t)rows * sizeof(float));
    for (int32_t column = 0; values && column < columns && column < 64; column++) {
        ferry_table_find(table, ferry_table_text(table, 0, column), &found, &error);
        if (ferry_table_read_numbers(table, &column, 1, values, &error) == FERRY_OK &&
            !ferry_table_holds_numbers(table, column))
            abort();
        ferry_table_read_classes(table, column, values, &error);
    }
    free(values);
    ferry_table_destroy(table);
    return 0;
}
