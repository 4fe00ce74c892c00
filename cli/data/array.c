#include "data/array.h"

#include <string.h>

ferry_status array_measure(array *parsed, ferry_error *error) {
    /* Empty axes are left out of the check, so that no product of any axes overflows later. */
    size_t width = parsed->string_bytes ? parsed->string_bytes : ferry_type_bits(parsed->type) / 8;
    size_t bound = width;
    for (int32_t axis = 0; axis < parsed->shape.rank; axis++) {
        size_t length = (size_t)parsed->shape.dims[axis];
        if (__builtin_mul_overflow(bound, length ? length : 1, &bound) || bound > SIZE_MAX / 16)
            return FAIL(error, FERRY_BAD_DATA, "its shape is too large to be real");
    }
    parsed->data_bytes = ferry_shape_elements(&parsed->shape) * width;
    return FERRY_OK;
}

ferry_status array_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                                ferry_error *error) {
    if (looks_like_npy(bytes, count))
        return npy_parse_header(bytes, count, parsed, error);
    if (looks_like_idx(bytes, count))
        return idx_parse_header(bytes, count, parsed, error);
    if (count >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return FAIL(error, FERRY_BAD_DATA,
                    "it is a zip or .npz archive; unzip it, and give the files inside");
    return FAIL(error, FERRY_BAD_DATA, count ? "it is not a .npy or IDX file" : "it is empty");
}

ferry_status array_parse(const uint8_t *bytes, size_t count, array *parsed, ferry_error *error) {
    FERRY_TRY(array_parse_header(bytes, count, parsed, error));
    return array_take_data(bytes, count, parsed, error);
}

ferry_status array_take_data(const uint8_t *bytes, size_t count, array *parsed,
                             ferry_error *error) {
    size_t present = count - parsed->header_bytes;
    if (present != parsed->data_bytes)
        return FAIL(error, FERRY_BAD_DATA,
                    "it is %s: its header promises %zu bytes, and %zu follow",
                    present < parsed->data_bytes ? "truncated" : "longer than one array",
                    parsed->data_bytes, present);
    parsed->data = bytes + parsed->header_bytes;
    return FERRY_OK;
}

static size_t fortran_position(const ferry_shape *shape, size_t row_major) {
    size_t position = 0;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)shape->dims[axis];
        position = position * length + row_major % length;
        row_major /= length;
    }
    return position;
}

size_t array_position(const array *source, size_t index) {
    return source->is_fortran_order ? fortran_position(&source->shape, index) : index;
}

void array_copy(const array *source, size_t first, size_t count, void *out) {
    size_t width = ferry_type_bits(source->type) / 8;
    bool swaps = width > 1 && source->is_big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    if (count && !swaps && !source->is_fortran_order) {
        memcpy(out, source->data + first * width, count * width);
        return;
    }
    /* The parts of a complex value keep their order. */
    size_t flip = !swaps ? 0
                  : source->type == FERRY_COMPLEX64 || source->type == FERRY_COMPLEX128
                      ? width / 2 - 1
                      : width - 1;
    uint8_t *to = out;
    for (size_t i = first; i < first + count; i++) {
        const uint8_t *from = source->data + array_position(source, i) * width;
        for (size_t byte = 0; byte < width; byte++)
            *to++ = from[byte ^ flip];
    }
}
