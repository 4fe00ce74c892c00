/* IDX, the format of MNIST: two zeros, a type, a rank, and big-endian lengths and values. */
#include "data/array.h"

static bool idx_type(uint8_t code, ferry_type *type) {
    static const struct {
        uint8_t code;
        ferry_type type;
    } types[] = {{0x08, FERRY_UINT8}, {0x09, FERRY_INT8},    {0x0b, FERRY_INT16},
                 {0x0c, FERRY_INT32}, {0x0d, FERRY_FLOAT32}, {0x0e, FERRY_FLOAT64}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code) {
            *type = types[i].type;
            return true;
        }
    return false;
}

bool looks_like_idx(const uint8_t *bytes, size_t count) {
    ferry_type type;
    return count >= 4 && !bytes[0] && !bytes[1] && idx_type(bytes[2], &type) && bytes[3] >= 1 &&
           bytes[3] <= FERRY_MAX_RANK;
}

ferry_status idx_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                              ferry_error *error) {
    if (!looks_like_idx(bytes, count))
        return FAIL(error, FERRY_BAD_DATA, "it is not an IDX file");
    *parsed = (array){.shape.rank = bytes[3], .is_big_endian = true};
    idx_type(bytes[2], &parsed->type);
    parsed->header_bytes = 4 + 4 * (size_t)bytes[3];
    if (count < parsed->header_bytes)
        return FAIL(error, FERRY_BAD_DATA, "it is truncated inside its IDX header");
    for (int32_t axis = 0; axis < parsed->shape.rank; axis++) {
        const uint8_t *field = bytes + 4 + 4 * axis;
        if (field[0] >= 0x80)
            return FAIL(error, FERRY_BAD_DATA, "axis %d is longer than %d", axis, INT32_MAX);
        parsed->shape.dims[axis] = field[0] << 24 | field[1] << 16 | field[2] << 8 | field[3];
    }
    return array_measure(parsed, error);
}
