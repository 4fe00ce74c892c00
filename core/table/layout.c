/* Tells a table's titles, header and samples apart. Only rows above the first sample are ever left
 * out, and none that could be one. */
#include "table/table.h"

#include <stdlib.h>
#include <string.h>

typedef struct row_contents {
    int32_t first, filled, numbers;
} row_contents;

static row_contents contents_of(const ferry_table *self, const table_row *row) {
    row_contents found = {0};
    for (int32_t column = row->count; column-- > 0;) {
        const char *text = table_cell(self, row, column);
        found.first = *text ? column : found.first;
        found.filled += *text != '\0';
        found.numbers += table_is_number(text);
    }
    return found;
}

/* The last rows are samples, so the widest of them stands for all. */
static row_contents typical_contents(const ferry_table *self) {
    row_contents typical = {0};
    for (int32_t i = self->row_count - 1; i >= self->row_count / 2; i--) {
        row_contents found = contents_of(self, &self->rows[i]);
        if (found.filled > typical.filled ||
            (found.filled == typical.filled && found.numbers > typical.numbers))
            typical = found;
    }
    return typical;
}

/* As pandas names the columns of a bare array. The row below must not look alike. */
static bool counts_columns(const ferry_table *self, const table_row *row) {
    int32_t next = 0;
    bool has_fraction = false;
    for (int32_t column = 0; column < row->count; column++) {
        const char *text = table_cell(self, row, column),
                   *below = table_cell(self, row + 1, column);
        char *end = NULL;
        if (table_is_number(text) && (strtol(text, &end, 10) != next++ || *end))
            return false;
        has_fraction |= table_is_number(below) && strpbrk(below, ".,");
    }
    return next > 2 && has_fraction;
}

/* Without any number, a header is known only by naming what no other row holds. */
static bool is_unique(const ferry_table *self, const table_row *row) {
    for (const table_row *other = row + 1; other < self->rows + self->row_count; other++)
        for (int32_t column = 0; column < other->count; column++)
            if (*table_cell(self, row, column) &&
                strcmp(table_cell(self, row, column), table_cell(self, other, column)) == 0)
                return false;
    return true;
}

static void skip_preamble(ferry_table *self) {
    const row_contents typical = typical_contents(self);
    for (; self->row_count > 1; self->rows++, self->row_count--) {
        const table_row *row = self->rows;
        const row_contents found = contents_of(self, row);
        const char *start = table_cell(self, row, found.first);
        const bool is_wide = found.filled + (found.first > typical.first) >= typical.filled;
        const bool is_text =
            typical.numbers ? !found.numbers : !self->header && is_wide && is_unique(self, row);
        /* Above one or two columns, a title is as wide as the header. */
        if (*start == '#' && !self->header && contents_of(self, row + 1).numbers < typical.numbers)
            continue;
        if (is_wide &&
            (self->header ? is_text && typical.filled <= 2 : is_text || counts_columns(self, row)))
            self->header = row;
        else if (is_wide || self->header || table_is_number(start) ||
                 (found.numbers && contents_of(self, row + 1).numbers >= typical.numbers))
            return;
    }
}

ferry_status table_find_layout(ferry_table *self, ferry_error *error) {
    if (!self->row_count)
        return FAIL(error, FERRY_BAD_DATA, "it holds no rows");
    skip_preamble(self);
    int32_t end = self->header ? self->header->count : 0, first = INT32_MAX;
    for (const table_row *row = self->rows; row < self->rows + self->row_count; row++) {
        if (self->header && row->count > end)
            return FAIL(
                error, FERRY_BAD_DATA, "row %d has %d fields, but the header in row %d has %d%s",
                row->number, row->count, self->header->number, end,
                self->separator == ',' ? "; a decimal comma needs quotes, or ; between fields"
                                       : "");
        int32_t start = 0;
        while (!*table_cell(self, row, start))
            start++;
        first = start < first ? start : first;
        end = row->count > end ? row->count : end;
    }
    self->first_column = self->header ? contents_of(self, self->header).first : first;
    self->column_count = end - self->first_column;
    return FERRY_OK;
}
