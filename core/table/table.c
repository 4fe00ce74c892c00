/* A table's life, its columns, and those that name classes. */
#include "table/table.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LISTED_COLUMNS = 20 };

ferry_status ferry_table_create(const void *data, size_t bytes, const ferry_allocator *allocator,
                                ferry_table **table, ferry_error *error) {
    if (!table || (!data && bytes))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the data or the place for the table is NULL");
    *table = NULL;
    if (bytes > FERRY_MAX_TABLE_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT, "a CSV file may have 1 GiB; save more as .npy");
    ferry_table made = {.memory.allocator = allocator_or_default(allocator)};
    ferry_table *kept = POOL_NEW(&made.memory, ferry_table, 1);
    ferry_status status =
        kept ? table_split(&made, bytes ? data : "", bytes, error) : FAIL_NO_MEMORY(error);
    if (status == FERRY_OK)
        status = table_find_layout(&made, error);
    if (status != FERRY_OK) {
        pool_release(&made.memory);
        return status;
    }
    table_choose_decimal_mark(&made);
    *kept = made;
    *table = kept;
    return FERRY_OK;
}

void ferry_table_destroy(ferry_table *table) {
    if (!table)
        return;
    pool memory = table->memory;
    pool_release(&memory);
}

int32_t ferry_table_row_count(const ferry_table *table) {
    return table ? table->row_count : 0;
}

int32_t ferry_table_column_count(const ferry_table *table) {
    return table ? table->column_count : 0;
}

static bool has_column(const ferry_table *table, int32_t column) {
    return table && column >= 0 && column < table->column_count;
}

const char *ferry_table_name(const ferry_table *table, int32_t column) {
    return has_column(table, column) && table->header
               ? table_cell(table, table->header, table->first_column + column)
               : NULL;
}

const char *ferry_table_text(const ferry_table *table, int32_t row, int32_t column) {
    return has_column(table, column) && row >= 0 && row < table->row_count
               ? table_cell(table, &table->rows[row], table->first_column + column)
               : NULL;
}

ferry_status table_blame_cell(const ferry_table *self, int32_t row, int32_t column,
                              const char *fault, ferry_error *error) {
    const char *text = ferry_table_text(self, row, column);
    error_write(error, FERRY_BAD_DATA, "row %d, column %d", self->rows[row].number, column + 1);
    if (self->header)
        error_append(error, " (\"%.100s\")", ferry_table_name(self, column));
    error_append(error, "%s%.100s%s %s", *text ? ": \"" : "", text, *text ? "\"" : "", fault);
    return FERRY_BAD_DATA;
}

static int32_t count_named(const ferry_table *table, const char *name,
                           int (*compare)(const char *, const char *), int32_t *last) {
    int32_t count = 0;
    for (int32_t i = 0; table->header && i < table->column_count; i++)
        if (compare(ferry_table_name(table, i), name) == 0) {
            *last = i;
            count++;
        }
    return count;
}

ferry_status ferry_table_find(const ferry_table *table, const char *name, int32_t *column,
                              ferry_error *error) {
    if (!table || !name || !column)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the table, the name or the result's place is NULL");
    int32_t count = count_named(table, name, strcmp, column), number = 0;
    count = count ? count : count_named(table, name, strcasecmp, column);
    if (count > 1)
        return FAIL(error, FERRY_BAD_DATA, "%d columns are named \"%.100s\"; give a number, from 1",
                    count, name);
    if (count)
        return FERRY_OK;
    bool counts_back = *name == '-';
    if (span_to_integer(span_of(name + counts_back), &number) && number >= 1 &&
        number <= table->column_count) {
        *column = counts_back ? table->column_count - number : number - 1;
        return FERRY_OK;
    }
    error_write(error, FERRY_BAD_DATA, "there is no column \"%.100s\"", name);
    if (!table->header)
        error_append(error, ": without a header, they go by the numbers from 1 to %d",
                     table->column_count);
    for (int32_t i = 0; table->header && i < table->column_count && i < LISTED_COLUMNS; i++)
        error_append(error, "%s\"%.60s\"", i ? ", " : " among ", ferry_table_name(table, i));
    return FERRY_BAD_DATA;
}

typedef struct labelled_row {
    const char *text;
    int32_t row;
} labelled_row;

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const labelled_row *)a)->text, ((const labelled_row *)b)->text);
}

static int by_letters(const void *a, const void *b) {
    int order = strcasecmp(((const labelled_row *)a)->text, ((const labelled_row *)b)->text);
    return order ? order : by_bytes(a, b);
}

static ferry_status number_classes(const ferry_table *table, int32_t column, labelled_row *sorted,
                                   int32_t *classes, ferry_error *error) {
    const int32_t count = table->row_count;
    for (int32_t row = 0; row < count; row++) {
        sorted[row] = (labelled_row){ferry_table_text(table, row, column), row};
        if (!*sorted[row].text)
            return table_blame_cell(table, row, column, "is empty", error);
    }
    qsort(sorted, (size_t)count, sizeof *sorted, by_letters);
    for (int32_t i = 1; i < count; i++)
        if (by_bytes(&sorted[i - 1], &sorted[i]) != 0 &&
            strcasecmp(sorted[i - 1].text, sorted[i].text) == 0)
            return table_blame_cell(table, sorted[i].row, column,
                                    "has another letter case elsewhere; spell each class one way",
                                    error);
    qsort(sorted, (size_t)count, sizeof *sorted, by_bytes);
    for (int32_t i = 0, number = 0; i < count; i++) {
        number += i && by_bytes(&sorted[i - 1], &sorted[i]) != 0;
        classes[sorted[i].row] = number;
    }
    return FERRY_OK;
}

ferry_status ferry_table_read_classes(const ferry_table *table, int32_t column, int32_t *classes,
                                      ferry_error *error) {
    if (!has_column(table, column) || !classes)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no column %d, or no buffer", column);
    pool scratch = {.allocator = table->memory.allocator};
    labelled_row *sorted = POOL_NEW(&scratch, labelled_row, table->row_count);
    ferry_status status =
        sorted ? number_classes(table, column, sorted, classes, error) : FAIL_NO_MEMORY(error);
    pool_release(&scratch);
    return status;
}
