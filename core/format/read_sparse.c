/* Sparse constants, which become dense as they are read. The stored values are the leaves of a
 * tree with a level for each axis, and then one for each axis of a block. A level is dense, or
 * lists for each node above it the indices that are present. */
#include "format/reader.h"

#include <string.h>

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS };
enum { LEVEL_FORMAT, LEVEL_LENGTH, LEVEL_SEGMENTS_TYPE, LEVEL_INDICES_TYPE = 4 };
enum { MOST_LEVELS = 2 * FERRY_MAX_RANK };

typedef struct level {
    bool is_dense;
    int32_t length;
    size_t stride; /* in elements of the dense tensor */
    flat_vector segments, indices;
} level;

typedef struct expansion {
    reader *in;
    level levels[MOST_LEVELS];
    int32_t level_count;
    file_piece stored;
    size_t used_bytes, element_bytes;
    uint8_t *dense;
} expansion;

static ferry_status refuse(reader *in, const char *fault) {
    return FAIL(in->error, FERRY_BAD_MODEL, "it is sparse, and %s", fault);
}

/* A union of vectors of int32, uint16 and uint8. */
static flat_vector read_indices(flat_table table, int32_t type_slot) {
    uint64_t type = flat_unsigned(table, type_slot, 1);
    if (type < 1 || type > 3)
        return (flat_vector){table.buffer};
    return flat_list(flat_child(table, type_slot + 1), 0, (size_t)8 >> type);
}

static ferry_status read_levels(expansion *e, flat_table sparsity, const ferry_tensor *tensor) {
    flat_vector order = flat_list(sparsity, SPARSITY_ORDER, sizeof(int32_t));
    flat_vector block_axes = flat_list(sparsity, SPARSITY_BLOCK_AXES, sizeof(int32_t));
    flat_vector tables = flat_tables(sparsity, SPARSITY_LEVELS);
    int32_t rank = tensor->shape.rank;
    e->level_count = order.count;
    if (block_axes.count > rank || order.count != rank + block_axes.count ||
        tables.count != order.count)
        return refuse(e->in, "its levels do not match its rank");

    size_t strides[FERRY_MAX_RANK];
    ferry_shape blocks = tensor->shape;
    ferry_tensor_strides(tensor, strides);
    uint32_t seen = 0;
    /* From the innermost level, since a block's size decides how many blocks there are. */
    for (int32_t i = order.count - 1; i >= 0; i--) {
        flat_table table = flat_element_table(tables, i);
        uint64_t axis = flat_element(order, i);
        if (axis >= (uint64_t)order.count || (seen >> axis & 1U) ||
            (i < rank) != (axis < (uint64_t)rank))
            return refuse(e->in, "its traversal order is not an order of its axes");
        seen |= 1U << axis;
        level *at = &e->levels[i];
        at->is_dense = flat_int8(table, LEVEL_FORMAT) == 0;
        at->segments = read_indices(table, LEVEL_SEGMENTS_TYPE);
        at->indices = read_indices(table, LEVEL_INDICES_TYPE);
        at->length = flat_int32(table, LEVEL_LENGTH);
        if (i >= rank)
            axis = flat_element(block_axes, (int64_t)axis - rank);
        if (i < rank && !at->is_dense)
            at->length = blocks.dims[axis];
        if (axis >= (uint64_t)rank || at->length <= 0 || blocks.dims[axis] % at->length != 0 ||
            (i < rank && at->length != blocks.dims[axis]))
            return refuse(e->in, "its levels do not fit its shape");
        at->stride = strides[axis];
        strides[axis] *= (size_t)at->length;
        blocks.dims[axis] /= at->length;
    }
    return FERRY_OK;
}

static ferry_status expand(expansion *e, int32_t depth, uint64_t node, size_t position) {
    FERRY_TRY(reader_charge(e->in, 1));
    if (depth == e->level_count) {
        if (e->element_bytes > e->stored.bytes - e->used_bytes)
            return refuse(e->in, "has more indices than values");
        memcpy(e->dense + position * e->element_bytes,
               (const uint8_t *)e->stored.data + e->used_bytes, e->element_bytes);
        e->used_bytes += e->element_bytes;
        return FERRY_OK;
    }
    const level *at = &e->levels[depth];
    uint64_t first = node * (uint64_t)at->length;
    uint64_t end = first + (uint64_t)at->length;
    if (!at->is_dense) {
        if (node + 1 >= (uint64_t)at->segments.count)
            return refuse(e->in, "has too few segments");
        first = flat_element(at->segments, (int64_t)node);
        end = flat_element(at->segments, (int64_t)node + 1);
        if (first > end || end > (uint64_t)at->indices.count)
            return refuse(e->in, "has a segment out of range");
    }
    for (uint64_t child = first; child < end; child++) {
        uint64_t index = at->is_dense ? child - first : flat_element(at->indices, (int64_t)child);
        if (index >= (uint64_t)at->length)
            return refuse(e->in, "has an index out of range");
        FERRY_TRY(expand(e, depth + 1, child, position + (size_t)index * at->stride));
    }
    return FERRY_OK;
}

ferry_status sparse_read(reader *in, flat_table sparsity, file_piece stored, ferry_tensor *tensor) {
    expansion e = {.in = in, .stored = stored, .element_bytes = ferry_type_bits(tensor->type) / 8};
    if (e.element_bytes == 0)
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support sparse %s constants",
                    ferry_type_name(tensor->type));
    FERRY_TRY(read_levels(&e, sparsity, tensor));
    size_t bytes = ferry_tensor_bytes(tensor);
    if (bytes > in->unpacked_left)
        return FAIL(
            in->error, FERRY_OVER_LIMIT,
            "made dense, the sparse constants pass the limit of %llu bytes for a file of this size",
            (unsigned long long)reader_unpacked_limit(in->file.bytes));
    in->unpacked_left -= bytes;
    tensor->data = e.dense = pool_aligned(&in->model->memory, bytes);
    return e.dense ? expand(&e, 0, 0, 0) : FAIL_NO_MEMORY(in->error);
}
