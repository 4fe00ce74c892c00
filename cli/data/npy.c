/* NumPy's .npy, versions 1 to 3: a Python dictionary as text, and then the values. */
#include "data/array.h"
#include "ferry/inspect.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6 };

static const struct {
    const char *code;
    ferry_type type;
} types[] = {{"f4", FERRY_FLOAT32}, {"f8", FERRY_FLOAT64}, {"f2", FERRY_FLOAT16},
             {"i1", FERRY_INT8},    {"i2", FERRY_INT16},   {"i4", FERRY_INT32},
             {"i8", FERRY_INT64},   {"u1", FERRY_UINT8},   {"u2", FERRY_UINT16},
             {"u4", FERRY_UINT32},  {"b1", FERRY_BOOL},    {"c8", FERRY_COMPLEX64}};

bool looks_like_npy(const uint8_t *bytes, size_t count) {
    return count >= MAGIC_BYTES && memcmp(bytes, MAGIC, MAGIC_BYTES) == 0;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The text after `'key':`, or "" if there is none. */
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    if (*at != '\'' && *at != '"')
        return "";
    at = skip_spaces(at + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static ferry_status damaged(const char *key, ferry_error *error) {
    return FAIL(error, FERRY_BAD_DATA, "its .npy header is damaged: it has no valid '%s'", key);
}

static ferry_status parse_type(const char *text, array *parsed, ferry_error *error) {
    if (*text == '[')
        return FAIL(error, FERRY_BAD_DATA, "it holds records; save a plain array of numbers");
    if (*text != '\'' && *text != '"')
        return damaged("descr", error);
    text++;
    parsed->is_big_endian = *text == '>';
    const char *code = text + (*text && strchr("<>|=", *text));
    size_t length = strcspn(code, "'\"");
    for (size_t i = 0; length == 2 && i < COUNT_OF(types); i++)
        if (memcmp(code, types[i].code, 2) == 0) {
            parsed->type = types[i].type;
            return FERRY_OK;
        }
    const char *what = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                       : *code == 'c'                 ? "complex numbers wider than complex64"
                                                      : "values of an unsupported type";
    return FAIL(error, FERRY_BAD_DATA,
                "it holds %s ('%.*s'); convert it with astype(), as to float32 or int32", what,
                (int)(length < 16 ? length : 16), code);
}

static ferry_status parse_shape(const char *text, ferry_shape *shape, ferry_error *error) {
    if (*text != '(')
        return damaged("shape", error);
    for (text = skip_spaces(text + 1); *text != ')';) {
        if (!isdigit((unsigned char)*text))
            return damaged("shape", error);
        if (shape->rank == FERRY_MAX_RANK)
            return FAIL(error, FERRY_BAD_DATA, "it has more than %d axes", FERRY_MAX_RANK);
        char *end;
        unsigned long long length = strtoull(text, &end, 10);
        if (length > INT32_MAX)
            return FAIL(error, FERRY_BAD_DATA, "axis %d is longer than %d", shape->rank, INT32_MAX);
        shape->dims[shape->rank++] = (int32_t)length;
        text = skip_spaces(end + (*end == 'L')); /* Python 2's long integers */
        if (*text == ',')
            text = skip_spaces(text + 1);
        else if (*text != ')')
            return damaged("shape", error);
    }
    return FERRY_OK;
}

static ferry_status parse_dictionary(const char *header, array *parsed, ferry_error *error) {
    FERRY_TRY(parse_type(find_value(header, "descr"), parsed, error));
    FERRY_TRY(parse_shape(find_value(header, "shape"), &parsed->shape, error));
    const char *order = find_value(header, "fortran_order");
    parsed->is_fortran_order = strncmp(order, "True", 4) == 0;
    if (!parsed->is_fortran_order && strncmp(order, "False", 5) != 0)
        return damaged("fortran_order", error);
    return array_measure(parsed, error);
}

ferry_status npy_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                              ferry_error *error) {
    if (!looks_like_npy(bytes, count))
        return FAIL(error, FERRY_BAD_DATA, "it is not a .npy file");
    if (count < MAGIC_BYTES + 6)
        return FAIL(error, FERRY_BAD_DATA, "it is truncated inside its .npy header");
    uint8_t version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return FAIL(error, FERRY_BAD_DATA, "its .npy version is %d, not 1 to 3", version);
    const uint8_t *field = bytes + MAGIC_BYTES + 2;
    size_t field_bytes = version == 1 ? 2 : 4, length = 0;
    for (size_t i = field_bytes; i-- > 0;)
        length = length << 8U | field[i];
    size_t start = MAGIC_BYTES + 2 + field_bytes;
    if (length > count - start)
        return FAIL(error, FERRY_BAD_DATA, "it is truncated inside its .npy header");
    if (start + length > MAX_HEADER_BYTES)
        return FAIL(error, FERRY_BAD_DATA, "its .npy header is over %d bytes", MAX_HEADER_BYTES);

    *parsed = (array){.header_bytes = start + length};
    char *header = memcpy(allocate(length + 1, 1), bytes + start, length);
    ferry_status status = parse_dictionary(header, parsed, error);
    free(header);
    return status;
}

ferry_status npy_write(const char *path, const ferry_tensor *tensor, const void *data,
                       ferry_error *error) {
    enum { PREFIX_BYTES = MAGIC_BYTES + 4, ALIGNMENT = 64 };
    const char *code = NULL;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].type == tensor->type)
            code = types[i].code;
    if (!code)
        return FAIL(error, FERRY_UNSUPPORTED, "%s: .npy has no type for this tensor", path);

    char header[256] = MAGIC "\1";
    char order = code[1] == '1' ? '|' : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
    char *end = header + PREFIX_BYTES;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", order, code);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        end += sprintf(end, "%s%d", axis ? ", " : "", tensor->shape.dims[axis]);
    end = stpcpy(end, tensor->shape.rank == 1 ? ",), }" : "), }");
    while ((end - header + 1) % ALIGNMENT)
        *end++ = ' ';
    *end++ = '\n';
    header[MAGIC_BYTES + 2] = (char)(end - header - PREFIX_BYTES);
    return ferry_file_write(path, header, (size_t)(end - header), data, ferry_tensor_bytes(tensor),
                            error);
}
