/* A CSV file's bytes as rows of cells, through libcsv. */
#include "table/table.h"

#if FERRY_HAS_CSV

#include "platform/utf16.h"

#include <csv.h>
#include <string.h>

enum { SAMPLED_BYTES = 1 << 20 };

/* Without a table, it only counts. */
typedef struct splitter {
    ferry_table *table;
    uint32_t cells, text_bytes;
    int32_t rows, split_rows; /* that are not empty, and that have a separator */
    int32_t number;
    int32_t fields, filled; /* in this row: all, and up to the last that is not empty */
    int last_end;
} splitter;

static bool is_blank(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

static void take_field(void *field, size_t length, void *user) {
    splitter *self = user;
    const char *text = field;
    while (length && is_blank(*text))
        text++, length--;
    while (length && is_blank(text[length - 1]))
        length--;
    /* The text begins with a zero, which all the empty cells share. */
    if (self->table)
        self->table->cells[self->cells] = length ? self->text_bytes + 1 : 0;
    if (self->table && length)
        memcpy(self->table->text + self->text_bytes + 1, text, length);
    self->text_bytes += length ? (uint32_t)length + 1 : 0;
    self->cells++;
    self->fields++;
    self->filled = length ? self->fields : self->filled;
}

static void end_row(int end, void *user) {
    splitter *self = user;
    self->number += self->fields || end != '\n' || self->last_end != '\r';
    if (self->filled && self->table)
        self->table->rows[self->rows] =
            (table_row){self->cells - (uint32_t)self->fields, self->filled, self->number};
    self->rows += self->filled > 0;
    self->split_rows += self->filled && self->fields > 1;
    self->fields = self->filled = 0;
    self->last_end = end;
}

static int is_space(unsigned char letter) {
    return letter == ' ';
}

static ferry_status split(const char *data, size_t bytes, char separator, bool is_strict,
                          splitter *self, ferry_error *error) {
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL | (is_strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_space_func(&parser, is_space);
    csv_set_blk_size(&parser, bytes / 16 + 128); /* a long field then grows in few steps */
    bool is_whole = csv_parse(&parser, data, bytes, take_field, end_row, self) == bytes &&
                    csv_fini(&parser, take_field, end_row, self) == 0;
    bool is_malformed = csv_error(&parser) == CSV_EPARSE;
    csv_free(&parser);
    if (is_malformed)
        return FAIL(error, FERRY_BAD_DATA,
                    "row %d has a stray or unclosed quote; within a field, quote the field and "
                    "double it",
                    self->number + 1);
    return is_whole ? FERRY_OK : FAIL_NO_MEMORY(error);
}

/* The comma comes last, since it may be the others' decimal mark. */
static ferry_status choose_separator(ferry_table *self, const char *data, size_t bytes,
                                     ferry_error *error) {
    for (const char *each = "\t;|,"; *each; each++) {
        splitter counts = {0};
        self->separator = *each;
        FERRY_TRY(split(data, bytes < SAMPLED_BYTES ? bytes : SAMPLED_BYTES, *each, false, &counts,
                        error));
        if (counts.split_rows * 2 > counts.rows)
            break;
    }
    return FERRY_OK;
}

/* A spreadsheet's "Unicode text". */
static ferry_status convert_utf16(pool *memory, const char **data, size_t *bytes,
                                  ferry_error *error) {
    char *converted = pool_uninitialized(memory, *bytes / 2 * 3);
    if (!converted)
        return FAIL_NO_MEMORY(error);
    const int failure = platform_read_utf16(*data, *bytes, converted, bytes);
    *data = converted;
    if (failure == ENOTSUP)
        return FAIL(error, FERRY_UNSUPPORTED, "this system cannot read UTF-16; save it as UTF-8");
    return failure ? FAIL(error, FERRY_BAD_DATA, "its UTF-16 text is damaged") : FERRY_OK;
}

ferry_status table_split(ferry_table *self, const char *data, size_t bytes, ferry_error *error) {
    if (bytes >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
        FERRY_TRY(convert_utf16(&self->memory, &data, &bytes, error));
    while (bytes >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0)
        data += 3, bytes -= 3;
    if (memchr(data, 0, bytes))
        return FAIL(error, FERRY_BAD_DATA, "it is not text; save it as CSV in UTF-8");
    splitter counts = {0}, filler = {self};
    FERRY_TRY(choose_separator(self, data, bytes, error));
    FERRY_TRY(split(data, bytes, self->separator, true, &counts, error));
    self->text = POOL_NEW(&self->memory, char, counts.text_bytes + 1);
    self->cells = POOL_NEW(&self->memory, uint32_t, counts.cells);
    self->rows = POOL_NEW(&self->memory, table_row, counts.rows);
    self->row_count = counts.rows;
    if (!self->text || !self->cells || !self->rows)
        return FAIL_NO_MEMORY(error);
    return split(data, bytes, self->separator, true, &filler, error);
}

#else

ferry_status table_split(ferry_table *self, const char *data, size_t bytes, ferry_error *error) {
    (void)self, (void)data, (void)bytes;
    return FAIL(error, FERRY_UNSUPPORTED, "this build reads no CSV files, since it lacks libcsv");
}

#endif
