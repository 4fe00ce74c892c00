/* NumPy's .npy, versions 1 to 3: a Python dictionary as text, and then the values. */
#include "data/array.h"
#include "data/convert.h"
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
} types[] = {{"f4", FERRY_FLOAT32}, {"f8", FERRY_FLOAT64},    {"f2", FERRY_FLOAT16},
             {"i1", FERRY_INT8},    {"i2", FERRY_INT16},      {"i4", FERRY_INT32},
             {"i8", FERRY_INT64},   {"u1", FERRY_UINT8},      {"u2", FERRY_UINT16},
             {"u4", FERRY_UINT32},  {"b1", FERRY_BOOL},       {"c8", FERRY_COMPLEX64},
             {"u8", FERRY_UINT64},  {"c16", FERRY_COMPLEX128}};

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

static ferry_status parse_string_type(const char *code, array *parsed, ferry_error *error) {
    if (*code != 'U' && *code != 'S')
        return FAIL(
            error, FERRY_BAD_DATA,
            *code == 'O'
                ? "it holds pickled Python objects; convert it with astype(str) or astype(bytes)"
                : "it holds no strings, which the input takes");
    unsigned long long length = isdigit((unsigned char)code[1]) ? strtoull(code + 1, NULL, 10) : 0;
    if (length == 0 || length > INT32_MAX / 4)
        return damaged("descr", error);
    parsed->is_unicode = *code == 'U';
    parsed->string_bytes = (size_t)length * (parsed->is_unicode ? 4 : 1);
    return FERRY_OK;
}

static ferry_status parse_type(const char *text, array *parsed, ferry_error *error) {
    if (*text == '[')
        return FAIL(error, FERRY_BAD_DATA, "it holds records; save a plain array of numbers");
    if (*text != '\'' && *text != '"')
        return damaged("descr", error);
    text++;
    parsed->is_big_endian = *text == '>';
    const char *code = text + (*text && strchr("<>|=", *text));
    if (parsed->type == FERRY_STRING)
        return parse_string_type(code, parsed, error);
    size_t length = strcspn(code, "'\"");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (length == strlen(types[i].code) && memcmp(code, types[i].code, length) == 0) {
            parsed->type = types[i].type;
            return FERRY_OK;
        }
    const char *what = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                       : *code == 'c'                 ? "complex numbers wider than complex128"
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

static ferry_status parse_header(const uint8_t *bytes, size_t count, bool takes_strings,
                                 array *parsed, ferry_error *error) {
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

    *parsed = (array){.type = takes_strings ? FERRY_STRING : FERRY_FLOAT32,
                      .header_bytes = start + length};
    char *header = memcpy(allocate(length + 1, 1), bytes + start, length);
    ferry_status status = parse_dictionary(header, parsed, error);
    free(header);
    return status;
}

/* For the types that NumPy lacks. */
static ferry_status write_wider(const char *path, const ferry_tensor *tensor, const void *data,
                                ferry_error *error) {
    ferry_tensor wide = *tensor;
    wide.type = tensor->type == FERRY_BFLOAT16 ? FERRY_FLOAT32 : FERRY_INT8;
    void *values = allocate(ferry_tensor_bytes(&wide) + 1, 1);
    for (size_t i = 0, count = ferry_tensor_elements(tensor); i < count; i++)
        store_element(wide.type, values, i, element_as_stored(tensor->type, data, i));
    ferry_status status = npy_write(path, &wide, values, error);
    free(values);
    return status;
}

ferry_status npy_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                              ferry_error *error) {
    return parse_header(bytes, count, false, parsed, error);
}

ferry_status npy_parse_string_header(const uint8_t *bytes, size_t count, array *parsed,
                                     ferry_error *error) {
    return parse_header(bytes, count, true, parsed, error);
}

static ferry_status write_file(const char *path, const char *code, const ferry_tensor *tensor,
                               const void *data, size_t bytes, ferry_error *error) {
    enum { PREFIX_BYTES = MAGIC_BYTES + 4, ALIGNMENT = 64 };
    char header[256] = MAGIC "\1";
    char order = *code == 'S' || ferry_type_bits(tensor->type) == 8 ? '|'
                 : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__           ? '>'
                                                                    : '<';
    char *end = header + PREFIX_BYTES;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", order, code);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        end += sprintf(end, "%s%d", axis ? ", " : "", tensor->shape.dims[axis]);
    end = stpcpy(end, tensor->shape.rank == 1 ? ",), }" : "), }");
    while ((end - header + 1) % ALIGNMENT)
        *end++ = ' ';
    *end++ = '\n';
    header[MAGIC_BYTES + 2] = (char)(end - header - PREFIX_BYTES);
    return ferry_file_write(path, header, (size_t)(end - header), data, bytes, error);
}

/* As bytes, padded with zeros to the longest. */
static ferry_status write_strings(const char *path, const ferry_tensor *tensor,
                                  const ferry_string *strings, ferry_error *error) {
    size_t count = ferry_tensor_elements(tensor), width = 1;
    for (size_t i = 0; i < count; i++)
        width = strings[i].bytes > width ? strings[i].bytes : width;
    char *padded = allocate(count, width), *code = format_string("S%zu", width);
    for (size_t i = 0; i < count; i++)
        memcpy(padded + i * width, strings[i].data, strings[i].bytes);
    ferry_status status = write_file(path, code, tensor, padded, count * width, error);
    free(code);
    free(padded);
    return status;
}

ferry_status npy_write(const char *path, const ferry_tensor *tensor, const void *data,
                       ferry_error *error) {
    if (tensor->type == FERRY_STRING)
        return write_strings(path, tensor, data, error);
    if (tensor->type == FERRY_BFLOAT16 || ferry_type_bits(tensor->type) < 8)
        return write_wider(path, tensor, data, error);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].type == tensor->type)
            return write_file(path, types[i].code, tensor, data, ferry_tensor_bytes(tensor), error);
    return FAIL(error, FERRY_UNSUPPORTED, "%s: .npy has no type for this tensor", path);
}
