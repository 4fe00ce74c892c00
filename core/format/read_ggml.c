/* ggml keeps each 32 values of a row together, behind their float16 scale. Ferry's blockwise
 * constants keep the scales apart, so they are copied. */
#include "base/half.h"
#include "format/reader.h"

#include <string.h>

enum { BLOCK = 32, HALF_BLOCK = BLOCK / 2 };

/* The low halves of the 16 bytes come first, and then the high ones. */
static uint32_t nibble(const uint8_t *codes, size_t index) {
    return codes[index % HALF_BLOCK] >> (index / HALF_BLOCK * 4) & 15U;
}

/* Q4_1 adds a float to each block, which no integer zero point can stand for. */
static void expand_block(const uint8_t *block, float *values) {
    uint16_t head[2];
    memcpy(head, block, sizeof head);
    for (size_t i = 0; i < BLOCK; i++)
        values[i] =
            half_to_float(head[0]) * (float)nibble(block + sizeof head, i) + half_to_float(head[1]);
}

/* Q4_0 stores each value plus 8. */
static void reorder_nibbles(const uint8_t *codes, uint8_t *values) {
    for (size_t i = 0; i < HALF_BLOCK; i++)
        values[i] = (uint8_t)((nibble(codes, 2 * i) | nibble(codes, 2 * i + 1) << 4U) ^ 0x88U);
}

ferry_status ggml_read(reader *in, int32_t code, file_piece stored, model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    /* After its scale, Q4_1 has the minimum and Q8_1 the sum of the block. */
    size_t head = code == CIRCLE_Q4_1 || code == CIRCLE_Q8_1 ? 4 : 2;
    size_t body = code == CIRCLE_Q4_0 || code == CIRCLE_Q4_1 ? HALF_BLOCK : BLOCK;
    size_t count = ferry_tensor_elements(tensor) / BLOCK;
    int32_t rank = tensor->shape.rank;
    if (rank == 0 || tensor->shape.dims[rank - 1] % BLOCK || stored.bytes / (head + body) < count)
        return FAIL(in->error, FERRY_BAD_MODEL,
                    "the shape %s and %zu bytes do not make rows of whole ggml blocks",
                    shape_text(&tensor->shape).text, stored.bytes);
    tensor->type = code == CIRCLE_Q4_1 ? FERRY_FLOAT32 : body == BLOCK ? FERRY_INT8 : FERRY_INT4;
    FERRY_TRY(reader_charge(in, ferry_tensor_bytes(tensor)));
    void *values = pool_aligned(&in->model->memory, ferry_tensor_bytes(tensor));
    uint16_t *scales = NULL;
    ferry_blocks *blocks = NULL;
    FERRY_TRY(READER_NEW(in, scales, count));
    FERRY_TRY(READER_NEW(in, blocks, 1));
    if (!values)
        return FAIL_NO_MEMORY(in->error);
    const uint8_t *block = stored.data;
    for (size_t i = 0; i < count; i++, block += head + body) {
        memcpy(&scales[i], block, sizeof *scales);
        if (code == CIRCLE_Q4_1)
            expand_block(block, (float *)values + i * BLOCK);
        else if (code == CIRCLE_Q4_0)
            reorder_nibbles(block + head, (uint8_t *)values + i * body);
        else
            memcpy((uint8_t *)values + i * body, block + head, body);
    }
    model_trim_bytes(in->model, stored.data, stored.bytes);
    tensor->data = values;
    if (code == CIRCLE_Q4_1) {
        result->origin.table = 0;
        return FERRY_OK;
    }
    *blocks = (ferry_blocks){sizeof *blocks, {rank}, FERRY_FLOAT16, FERRY_INT8, scales};
    for (int32_t axis = 0; axis < rank; axis++)
        blocks->shape.dims[axis] = axis + 1 == rank ? BLOCK : 1;
    tensor->blocks = blocks;
    return FERRY_OK;
}
