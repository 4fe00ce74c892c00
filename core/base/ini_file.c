#include "base/ini_file.h"

#include "base/error.h"

#if FERRY_HAS_INIH
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

typedef struct ini_reading {
    FILE *file;
    int line;
    ini_visitor *visit;
    void *user;
    ferry_status status;
    ferry_error *error;
} ini_reading;

/* inih knows only ";" after a value, and only plain spaces. */
static void tidy_line(char *line) {
    for (char *at = line; (at = strstr(at, "\xC2\xA0"));)
        if (at == line || strchr(" \t=:", at[-1]) || strchr(" \t=:\r\n", at[2]))
            memset(at, ' ', 2);
        else
            at += 2;
    for (char *at = line; (at = strchr(at, '#')); at++)
        if (at > line && strchr(" \t", at[-1]) && strchr(" \t\r\n", at[1]))
            *at = ';';
}

/* Drops the indent, with which inih would take a line as more of the value before it. */
static char *read_line(char *line, int room, void *user) {
    ini_reading *reading = user;
    if (reading->status != FERRY_OK || !fgets(line, room, reading->file))
        return NULL;
    reading->line++;
    tidy_line(line);
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && !strchr("\r\n", carriage_return[1])) {
        reading->status = FAIL(reading->error, FERRY_BAD_ARGUMENT,
                               "its lines end in CR alone; save the file with LF or CRLF");
        return NULL;
    }
    size_t length = strlen(line);
    size_t indent = strspn(line, " \t");
    if (!strchr(line, '\n') && !feof(reading->file)) {
        if (length + 1 < (size_t)room) {
            reading->status = FAIL(reading->error, FERRY_BAD_ARGUMENT,
                                   "this is not plain text; save the file as UTF-8");
            return NULL;
        }
        if (!strchr(";#", line[indent]) && !strstr(line, " ;")) {
            reading->status = FAIL(reading->error, FERRY_BAD_ARGUMENT,
                                   "a setting may be %d characters long at most", room - 2);
            return NULL;
        }
        for (int letter = 0; letter != '\n' && letter != EOF;)
            letter = getc(reading->file);
    }
    return memmove(line, line + indent, length - indent + 1);
}

static int visit_entry(void *user, const char *section, const char *key, const char *value) {
    ini_reading *reading = user;
    reading->status = reading->visit(reading->user, span_of(section), span_of(key), span_of(value),
                                     reading->error);
    return reading->status == FERRY_OK;
}

ferry_status ini_file_read(const char *path, ini_visitor *visit, void *user, ferry_error *error) {
    ini_reading reading = {.file = fopen(path, "re"), .visit = visit, .user = user, .error = error};
    if (!reading.file)
        return FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    int bad_line = ini_parse_stream(read_line, &reading, visit_entry, &reading);
    int failure = ferror(reading.file) ? errno : 0;
    fclose(reading.file);
    if (failure)
        return FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(failure));
    if (reading.status != FERRY_OK)
        error_prefix(error, "%s, line %d: ", path, reading.line);
    else if (bad_line)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%s, line %d: expected [section] or key = value",
                    path, bad_line);
    return reading.status;
}
#else
ferry_status ini_file_read(const char *path, ini_visitor *visit, void *user, ferry_error *error) {
    (void)visit, (void)user;
    return FAIL(error, FERRY_UNSUPPORTED, "cannot read %s: Ferry was built without inih", path);
}
#endif
