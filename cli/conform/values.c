#include "conform/values.h"

#include "data/convert.h"
#include "support.h"

int32_t random_integer(uint64_t *state, int32_t low, int32_t high) {
    return (int32_t)(low + (int64_t)(next_random(state) % (uint64_t)((int64_t)high - low + 1)));
}

double random_real(uint64_t *state, double low, double high) {
    return low + (high - low) * (double)(next_random(state) >> 11U) * 0x1p-53;
}

void draw_values(uint64_t *state, const ferry_tensor *tensor, value_range range, void *data) {
    bool is_paired = tensor->type == FERRY_COMPLEX64;
    ferry_type type = is_paired ? FERRY_FLOAT32 : tensor->type;
    const size_t count = ferry_tensor_elements(tensor) * (is_paired ? 2 : 1);
    for (size_t i = 0; i < count; i++)
        store_element(type, data, i,
                      is_float(type)
                          ? random_real(state, range.low, range.high)
                          : random_integer(state, (int32_t)range.low, (int32_t)range.high));
}
