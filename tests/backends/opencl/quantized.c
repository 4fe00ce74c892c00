#include "backends/opencl/quantized.h"

int32_t scaled(sketch *g, int32_t tensor, float range) {
    shape_of(g, tensor);
    ferry_type type = ferry_builder_get(g->builder, tensor)->type;
    float scale = range / (type == FERRY_INT16 ? 32768.0F : 128.0F);
    int32_t zero = type == FERRY_INT16 ? 0 : pick(g, -30, 30) + (type == FERRY_UINT8 ? 128 : 0);
    if (type != FERRY_FLOAT32)
        ferry_builder_quantize(g->builder, tensor, (ferry_quantization){1, 0, &scale, &zero});
    return tensor;
}

int32_t typed_input(sketch *g, ferry_type type, ferry_shape shape) {
    int32_t made = ferry_builder_input(g->builder, "x", type, shape);
    return type == FERRY_INT32 || type == FERRY_BOOL ? made : scaled(g, made, 1);
}

static void *random_bytes(sketch *g, size_t count) {
    uint8_t *made = test_allocate(count);
    for (size_t i = 0; i < count; i++)
        made[i] = (uint8_t)random_bits(&g->random);
    return made;
}

static float *random_scales(sketch *g, ferry_type type, size_t count) {
    float *made = test_allocate(count * sizeof *made), most = type == FERRY_INT4 ? 0.06F : 0.004F;
    random_floats(&g->random, made, count, most / 2, most);
    return made;
}

int32_t integer_weights(sketch *g, ferry_type type, ferry_shape shape, int32_t axis) {
    int32_t count = type == FERRY_UINT8 ? 1 : shape.dims[axis];
    int32_t *zeros = test_allocate(count * sizeof *zeros);
    zeros[0] = type == FERRY_UINT8 ? pick(g, 100, 150) : 0;
    ferry_tensor made = {.size = sizeof made,
                         .name = "weights",
                         .type = type,
                         .shape = shape,
                         .quantization = {count, axis, random_scales(g, type, count), zeros}};
    made.data = random_bytes(g, ferry_tensor_bytes(&made));
    return ferry_builder_tensor(g->builder, &made);
}

int32_t block_weights(sketch *g, ferry_type type, int32_t units, int32_t depth, int32_t block) {
    size_t count = (size_t)units * depth / block;
    uint16_t *halves = test_allocate(count * sizeof *halves);
    for (size_t i = 0; i < count; i++)
        halves[i] = (uint16_t)pick(g, 0x2800, 0x2BFF); /* from 1/32 to 1/16 */
    bool is_int4 = type == FERRY_INT4;
    ferry_blocks blocks = {.size = sizeof blocks,
                           .shape = FERRY_SHAPE(1, block),
                           .scale_type = is_int4 ? FERRY_FLOAT16 : FERRY_FLOAT32,
                           .zero_point_type = FERRY_INT8,
                           .scales = is_int4 ? (void *)halves : random_scales(g, type, count),
                           .zero_points = is_int4 ? NULL : random_bytes(g, count)};
    ferry_tensor made = {.size = sizeof made,
                         .name = "weights",
                         .type = type,
                         .shape = FERRY_SHAPE(units, depth),
                         .blocks = &blocks};
    made.data = random_bytes(g, ferry_tensor_bytes(&made));
    return ferry_builder_tensor(g->builder, &made);
}
