/* Operators that move elements to or from places that the data decides. */
#include "base/size.h"
#include "reference/product.h"

#include <string.h>

static ferry_status read_index(const kernel_call *call, const operand *indices, size_t position,
                               const ferry_shape *shape, int32_t axis, size_t *index) {
    long long value = get_integer(indices, position);
    if (value < 0 || value >= shape->dims[axis])
        return FAIL(call->error, FERRY_BAD_DATA,
                    "index %lld is out of range for axis %d, of length %d", value, axis,
                    shape->dims[axis]);
    *index = (size_t)value;
    return FERRY_OK;
}

ferry_status reference_gather(const kernel_call *call) {
    const ferry_shape *table = &call->x.shape;
    operand indices = call_input(call, 1);
    int32_t axis = call->geometry->axis;
    int32_t batch_dims = call->params->batch_dims;
    batch_dims += batch_dims < 0 ? indices.shape.rank : 0;
    size_t rows_per_batch = shape_span(table, batch_dims, axis);
    size_t picks = shape_span(&indices.shape, batch_dims, indices.shape.rank);
    size_t inner = shape_span(table, axis + 1, table->rank);
    for (size_t i = 0; i < call->y.count / inner && goes_on(call); i++) {
        size_t row = i / picks;
        size_t index = 0;
        FERRY_TRY(read_index(call, &indices, row / rows_per_batch * picks + i % picks, table, axis,
                             &index));
        copy_elements(&call->y, i * inner, &call->x,
                      (row * length_of(&call->x, axis) + index) * inner, inner);
    }
    return FERRY_OK;
}

/* The number of the slice of `shape` that a row of `depth` indices names. */
static ferry_status read_slice(const kernel_call *call, const operand *indices, size_t row,
                               int32_t depth, const ferry_shape *shape, size_t *slice) {
    *slice = 0;
    for (int32_t axis = 0; axis < depth; axis++) {
        size_t index = 0;
        FERRY_TRY(
            read_index(call, indices, row * (size_t)depth + (size_t)axis, shape, axis, &index));
        *slice = *slice * (size_t)shape->dims[axis] + index;
    }
    return FERRY_OK;
}

ferry_status reference_gather_nd(const kernel_call *call) {
    operand indices = call_input(call, 1);
    int32_t depth = (int32_t)length_of(&indices, -1);
    size_t inner = shape_span(&call->x.shape, depth, call->x.shape.rank);
    for (size_t row = 0; row < call->y.count / inner && goes_on(call); row++) {
        size_t slice = 0;
        FERRY_TRY(read_slice(call, &indices, row, depth, &call->x.shape, &slice));
        copy_elements(&call->y, row * inner, &call->x, slice * inner, inner);
    }
    return FERRY_OK;
}

size_t scatter_scratch_bytes(const ferry_operands *operands) {
    const ferry_tensor *y = operands->outputs[0];
    return tensor_kind(y) == KIND_QUANTIZED ? size_times(ferry_tensor_elements(y), sizeof(double))
                                            : 0;
}

/* Updates of the same place add up. Quantised ones do so as real numbers, from a real zero. */
ferry_status reference_scatter_nd(const kernel_call *call) {
    const operand *y = &call->y;
    operand sums = *y;
    if (is_quantized(y))
        sums = (operand){.type = FERRY_FLOAT64, .data = call->operands->scratch, .scale = 1};
    operand indices = call_input(call, 0);
    int32_t depth = (int32_t)length_of(&indices, -1);
    size_t inner = shape_span(&y->shape, depth, y->shape.rank);
    memset(sums.data, 0, y->count * (ferry_type_bits(sums.type) / 8));
    for (size_t i = 0, to = 0; i < call->x.count && goes_on(call); i++, to++) {
        if (i % inner == 0) {
            FERRY_TRY(read_slice(call, &indices, i / inner, depth, &y->shape, &to));
            to *= inner;
        }
        if (is_integral(y))
            set_integer(
                y, to,
                (int64_t)((uint64_t)get_integer(y, to) + (uint64_t)get_integer(&call->x, i)));
        else
            set_real(&sums, to, get_real(&sums, to) + get_real(&call->x, i));
    }
    for (size_t i = 0; is_quantized(y) && i < y->count && goes_on(call); i++)
        set_real(y, i, get_real(&sums, i));
    return FERRY_OK;
}

ferry_status reference_sparse_to_dense(const kernel_call *call) {
    const operand *y = &call->y;
    operand indices = call_input(call, 0);
    operand background = call_input(call, 3);
    for (size_t i = 0; i < y->count && goes_on(call); i++)
        copy_elements(y, i, &background, 0, 1);
    for (size_t row = 0; row < (indices.shape.rank ? length_of(&indices, 0) : 1) && goes_on(call);
         row++) {
        size_t to = 0;
        FERRY_TRY(read_slice(call, &indices, row, y->shape.rank, &y->shape, &to));
        copy_elements(y, to, &call->x, call->x.shape.rank ? row : 0, 1);
    }
    return FERRY_OK;
}

ferry_status reference_embedding_lookup(const kernel_call *call) {
    bool dequantizes = call->x.type != call->y.type;
    operand lookups = call_input(call, 0);
    operand table = weights_input(call, 1, dequantizes);
    size_t width = call->y.count / lookups.count;
    for (size_t i = 0; i < lookups.count && goes_on(call); i++) {
        size_t index = 0;
        FERRY_TRY(read_index(call, &lookups, i, &table.shape, 0, &index));
        operand row = operand_channel(&table, index);
        if (!dequantizes)
            copy_elements(&call->y, i * width, &table, index * width, width);
        for (size_t column = 0; dequantizes && column < width; column++)
            set_real(&call->y, i * width + column, get_real(&row, index * width + column));
    }
    return FERRY_OK;
}

/* The keys are sorted. Returns their count if the key is not among them. */
static size_t find_key(const operand *keys, int64_t key) {
    size_t low = 0;
    for (size_t high = keys->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (get_integer(keys, middle) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low < keys->count && get_integer(keys, low) == key ? low : keys->count;
}

ferry_status reference_hashtable_lookup(const kernel_call *call) {
    operand lookups = call_input(call, 0);
    operand keys = call_input(call, 1);
    operand hits = operand_output(call->operands, 1);
    size_t width = call->y.count / lookups.count;
    for (size_t i = 0; i < lookups.count && goes_on(call); i++) {
        size_t row = find_key(&keys, get_integer(&lookups, i));
        set_integer(&hits, i, row < keys.count);
        if (row < keys.count)
            copy_elements(&call->y, i * width, &call->x, row * width, width);
        for (size_t column = 0; row == keys.count && column < width && goes_on(call); column++)
            if (call->y.type == FERRY_STRING)
                ((ferry_string *)call->y.data)[i * width + column] = (ferry_string){"", 0};
            else
                set_real(&call->y, i * width + column, 0);
    }
    return FERRY_OK;
}
