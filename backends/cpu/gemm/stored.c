#include "cpu/gemm/stored.h"

static bool read_blocks(const ferry_tensor *tensor, cpu_stored_matrix *matrix) {
    const ferry_blocks *blocks = tensor->blocks;
    matrix->run = (size_t)blocks->shape.dims[blocks->shape.rank - 1];
    matrix->row_step = matrix->columns / matrix->run;
    matrix->scales = blocks->scales;
    matrix->half_scales = blocks->scale_type == FERRY_FLOAT16;
    return !blocks->zero_points && blocks->scale_type != FERRY_BFLOAT16 &&
           ferry_shape_elements(&blocks->shape) == matrix->run && matrix->run % 2 == 0 &&
           matrix->columns % matrix->run == 0;
}

static bool read_scales(const ferry_tensor *tensor, cpu_stored_matrix *matrix) {
    const ferry_quantization *q = &tensor->quantization;
    matrix->scales = q->scales;
    matrix->zero_points = q->zero_points;
    if (q->count <= 1)
        return q->count == 1;
    size_t inner = cpu_axes_elements(&tensor->shape, q->axis + 1, tensor->shape.rank);
    if (inner == 1 && (size_t)q->count == matrix->columns) {
        matrix->run = 1;
        return true;
    }
    matrix->row_step = 1;
    return inner == matrix->columns && inner * (size_t)q->count == ferry_tensor_elements(tensor);
}

bool cpu_stored_matrix_of(const ferry_tensor *tensor, size_t columns, cpu_stored_matrix *matrix) {
    ferry_type type = tensor->type;
    *matrix = (cpu_stored_matrix){.type = type, .columns = columns, .run = columns};
    if (type == FERRY_FLOAT16)
        return true;
    /* Rows of int4 must start on a byte. */
    if (type != FERRY_INT8 && type != FERRY_UINT8 && (type != FERRY_INT4 || columns % 2))
        return false;
    return tensor->blocks ? read_blocks(tensor, matrix) : read_scales(tensor, matrix);
}
