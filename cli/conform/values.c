#include "conform/values.h"

#include "support.h"

#include <string.h>

int32_t random_integer(uint64_t *state, int32_t low, int32_t high) {
    return low + (int32_t)(next_random(state) % (uint64_t)((int64_t)high - low + 1));
}

double random_real(uint64_t *state, double low, double high) {
    return low + (high - low) * (double)(next_random(state) >> 11U) * 0x1p-53;
}

void draw_values(uint64_t *state, const ferry_tensor *tensor, value_range range, void *data) {
    size_t width = ferry_type_bits(tensor->type) / 8;
    uint8_t *bytes = data;
    for (size_t i = 0; i < ferry_tensor_elements(tensor); i++) {
        if (tensor->type == FERRY_FLOAT32) {
            ((float *)data)[i] = (float)random_real(state, range.low, range.high);
            continue;
        }
        if (tensor->type == FERRY_COMPLEX64) {
            for (size_t part = 0; part < 2; part++)
                ((float *)data)[2 * i + part] = (float)random_real(state, range.low, range.high);
            continue;
        }
        int64_t value = random_integer(state, (int32_t)range.low, (int32_t)range.high);
        if (tensor->type == FERRY_INT4)
            bytes[i / 2] = (uint8_t)(i % 2 ? bytes[i / 2] | (value & 15) << 4 : value & 15);
        else
            memcpy(bytes + i * width, &value, width);
    }
}
