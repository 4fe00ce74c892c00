/* The numbers in a table's cells, under either decimal mark and in any locale. */
#include "table/table.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
enum { LONGEST_NUMBER = 127 };

static const char *skip_sign(const char *text) {
    return text + (*text == '-' || *text == '+');
}

bool table_is_number(const char *text) {
    const char *at = skip_sign(text);
    size_t digits = strspn(at, DIGITS);
    at += digits;
    if (*at == '.' || *at == ',') {
        digits += strspn(at + 1, DIGITS);
        at += 1 + strspn(at + 1, DIGITS);
    }
    if ((*at == 'e' || *at == 'E') && strspn(skip_sign(at + 1), DIGITS))
        at = skip_sign(at + 1) + strspn(skip_sign(at + 1), DIGITS);
    return digits && !*at && at - text <= LONGEST_NUMBER;
}

/* As 1,234, which may be a thousand times 1.234. */
static bool may_be_grouped(const char *number) {
    const char *start = skip_sign(number);
    size_t whole = strspn(start, DIGITS);
    return whole >= 1 && whole <= 3 && *start != '0' && strspn(start + whole + 1, DIGITS) == 3 &&
           !start[whole + 4];
}

void table_choose_decimal_mark(ferry_table *self) {
    for (const table_row *row = self->rows; row < self->rows + self->row_count; row++)
        for (int32_t column = self->first_column; column < row->count; column++) {
            const char *text = table_cell(self, row, column);
            self->has_decimal_comma |= strchr(text, ',') && table_is_number(text) &&
                                       (self->separator == ';' || !may_be_grouped(text));
        }
}

/* Why a cell gives no number; or NULL. */
static const char *read_number(const ferry_table *self, const char *text, float *value) {
    char copy[LONGEST_NUMBER + 1];
    if (!table_is_number(text))
        return *text ? "is not a plain number" : "is empty";
    if (strchr(text, self->has_decimal_comma ? '.' : ','))
        return self->has_decimal_comma ? "has a point, where others have a decimal comma; save it "
                                         "without thousands separators"
                                       : "may have a decimal comma or a thousands separator; save "
                                         "it with a decimal point";
    char *comma = strchr(memcpy(copy, text, strlen(text) + 1), ',');
    if (comma)
        *comma = '.';
    *value = (float)strtod(copy, NULL);
    return isfinite(*value) ? NULL : "is too large for float32";
}

static ferry_status read_rows(const ferry_table *self, const int32_t *columns, int32_t count,
                              float *values, ferry_error *error) {
    for (int32_t row = 0; row < self->row_count; row++)
        for (int32_t i = 0; i < count; i++) {
            const char *text = ferry_table_text(self, row, columns[i]);
            if (!text)
                return FAIL(error, FERRY_BAD_ARGUMENT, "there is no column %d", columns[i]);
            const char *fault = read_number(self, text, values++);
            if (fault)
                return table_blame_cell(self, row, columns[i], fault, error);
        }
    return FERRY_OK;
}

ferry_status ferry_table_read_numbers(const ferry_table *table, const int32_t *columns,
                                      int32_t count, float *values, ferry_error *error) {
    if (!table || !columns || !values)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the table, the columns or the buffer is NULL");
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return FAIL_NO_MEMORY(error);
    locale_t before = uselocale(plain);
    ferry_status status = read_rows(table, columns, count, values, error);
    uselocale(before);
    freelocale(plain);
    return status;
}

bool ferry_table_holds_numbers(const ferry_table *table, int32_t column) {
    int32_t numbers = 0;
    for (int32_t row = 0; ferry_table_text(table, row, column); row++)
        numbers += table_is_number(ferry_table_text(table, row, column));
    return numbers > ferry_table_row_count(table) / 2;
}
