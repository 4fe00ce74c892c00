/* What the files behind ferry/table.h share. */
#ifndef FERRY_TABLE_TABLE_H
#define FERRY_TABLE_TABLE_H

#include "base/error.h"
#include "base/memory.h"
#include "ferry/table.h"

typedef struct table_row {
    uint32_t first; /* among the cells */
    int32_t count;  /* up to the last that is not empty; at least 1 */
    int32_t number; /* as a spreadsheet shows it */
} table_row;

struct ferry_table {
    pool memory; /* holds the table itself */
    char *text;
    uint32_t *cells; /* where each begins in `text` */
    table_row *rows;
    const table_row *header; /* or NULL */
    int32_t row_count, column_count;
    int32_t first_column; /* those before it are empty, or an index without a name */
    char separator;
    bool has_decimal_comma;
};

/* "" past the row's end. `column` counts from the file's first. */
static inline const char *table_cell(const ferry_table *self, const table_row *row,
                                     int32_t column) {
    return column < row->count ? self->text + self->cells[row->first + (uint32_t)column] : "";
}

/* Fills all that is not empty into `rows`, and chooses the separator. */
ferry_status table_split(ferry_table *self, const char *data, size_t bytes, ferry_error *error);
/* Takes titles and the header out of `rows`, and finds the columns. */
ferry_status table_find_layout(ferry_table *self, ferry_error *error);
/* With a decimal point or comma. */
bool table_is_number(const char *text);
void table_choose_decimal_mark(ferry_table *self);
/* Fails, and names a sample's cell in front of `fault`. */
ferry_status table_blame_cell(const ferry_table *self, int32_t row, int32_t column,
                              const char *fault, ferry_error *error);

#endif
