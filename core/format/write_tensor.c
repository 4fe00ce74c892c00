#include "format/string_buffer.h"
#include "format/writer.h"

#include <stdlib.h>
#include <string.h>

/* Where a buffer's bytes lie in the kept file. The reader has checked those that are in use. */
typedef struct stored_range {
    size_t position, bytes;
} stored_range;

static stored_range find_in(flat_vector buffers, uint32_t index) {
    if (index == 0 || index >= (uint32_t)buffers.count)
        return (stored_range){0};
    flat_table buffer = flat_element_table(buffers, index);
    uint64_t offset = flat_unsigned(buffer, BUFFER_OFFSET, sizeof offset);
    if (offset > 1)
        return (stored_range){(size_t)offset,
                              (size_t)flat_unsigned(buffer, BUFFER_SIZE, sizeof offset)};
    flat_vector data = flat_list(buffer, BUFFER_DATA, 1);
    return (stored_range){data.position, (size_t)data.count};
}

static stored_range find_stored(writer *w, uint32_t index) {
    return find_in(flat_tables(w->root, MODEL_BUFFERS), index);
}

size_t buffers_stored_end(flat_buffer *file) {
    flat_vector buffers = flat_tables(flat_root(file), MODEL_BUFFERS);
    size_t end = 0;
    for (int32_t i = 0; i < buffers.count; i++) {
        stored_range stored = find_in(buffers, (uint32_t)i);
        if (stored.position <= file->bytes && stored.bytes <= file->bytes - stored.position &&
            stored.position + stored.bytes > end)
            end = stored.position + stored.bytes;
    }
    return end;
}

static void note_use(writer *w, flat_table table, int32_t slot) {
    stored_range stored = find_stored(w, (uint32_t)flat_int32(table, slot));
    if (stored.bytes)
        WRITER_PUSH(w, w->uses, stored.position);
}

static int compare_positions(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

void buffers_begin(writer *w, const ferry_model *model) {
    flat_vector buffers = flat_tables(w->root, MODEL_BUFFERS);
    flat_vector metadata = flat_tables(w->root, MODEL_METADATA);
    for (int32_t i = 0; i < buffers.count; i++) {
        flat_ref kept = writer_kept(w, flat_element_table(buffers, i).position);
        WRITER_PUSH(w, w->buffers, kept ? kept : flat_write_table(w->out, &(flat_fields){0}));
    }
    if (buffers.count == 0)
        WRITER_PUSH(w, w->buffers, flat_write_table(w->out, &(flat_fields){0}));
    for (int32_t i = 0; i < metadata.count; i++)
        note_use(w, flat_element_table(metadata, i), METADATA_BUFFER);
    for (int32_t g = 0; g < model->graph_count; g++) {
        for (int32_t id = 0; id < model->graphs[g]->tensor_count; id++) {
            const model_tensor *tensor = (const model_tensor *)model->graphs[g]->tensors[id];
            note_use(w, writer_original(w, tensor->origin), TENSOR_BUFFER);
        }
    }
    if (w->kept && writer_had_memory(w, external_list(&w->external, &w->file, &w->memory))) {
        w->embedded = POOL_NEW(&w->memory, placed_bytes, w->external.tables.count);
        writer_had_memory(w, w->embedded);
    }
    if (w->uses.count)
        qsort(w->uses.items, (size_t)w->uses.count, sizeof(size_t), compare_positions);
}

uint32_t buffers_add(writer *w, const void *data, size_t bytes) {
    flat_fields fields = {0};
    flat_set_ref(&fields, BUFFER_DATA, writer_bytes(w, data, bytes));
    WRITER_PUSH(w, w->buffers, flat_write_table(w->out, &fields));
    return (uint32_t)w->buffers.count - 1;
}

static bool has_one_use(const writer *w, size_t position) {
    const size_t *first = w->uses.items;
    const size_t *use =
        first ? bsearch(&position, first, (size_t)w->uses.count, sizeof position, compare_positions)
              : NULL;
    return use && (use == first || use[-1] != position) &&
           (use == first + w->uses.count - 1 || use[1] != position);
}

/* NULL unless Ferry has read its values from another file. */
static placed_bytes *find_embedded(writer *w, const model_tensor *tensor) {
    if (!w->embedded || w->as_circle || tensor->refusal)
        return NULL;
    uint32_t id = (uint32_t)flat_int32(writer_original(w, tensor->origin), TENSOR_EXTERNAL_BUFFER);
    int32_t place = id ? external_find(&w->external, id) : -1;
    return place < 0 ? NULL : &w->embedded[place];
}

uint32_t buffers_store_values(writer *w, const model_tensor *tensor) {
    size_t bytes = ferry_tensor_bytes(&tensor->tensor);
    if (!tensor->tensor.data || bytes == 0)
        return 0;
    placed_bytes *shared = find_embedded(w, tensor);
    if (shared && (shared->data != tensor->tensor.data || shared->bytes != bytes))
        *shared =
            (placed_bytes){buffers_add(w, tensor->tensor.data, bytes), tensor->tensor.data, bytes};
    if (shared)
        return (uint32_t)shared->position;
    if (tensor->tensor.type == FERRY_STRING) {
        const void *packed = string_buffer_make(&w->memory, &tensor->tensor, &bytes);
        return writer_had_memory(w, packed) ? buffers_add(w, packed, bytes) : 0;
    }
    uint32_t index = (uint32_t)flat_int32(writer_original(w, tensor->origin), TENSOR_BUFFER);
    stored_range old = find_stored(w, index);
    if (w->out->status != FERRY_OK || old.bytes != bytes || !has_one_use(w, old.position))
        return buffers_add(w, tensor->tensor.data, bytes);
    WRITER_PUSH(w, w->patches, (placed_bytes){old.position, tensor->tensor.data, bytes});
    return index;
}

static void shift_offset(writer *w, flat_table table, int32_t slot) {
    uint64_t offset = flat_unsigned(table, slot, sizeof offset);
    if (offset <= 1)
        return;
    offset += w->out->used - w->kept;
    const void *shifted = pool_copy(&w->memory, &offset, sizeof offset);
    if (writer_had_memory(w, shifted))
        WRITER_PUSH(w, w->patches,
                    (placed_bytes){flat_field(table, slot, sizeof offset), shifted, sizeof offset});
}

void buffers_end(writer *w) {
    flat_vector buffers = flat_tables(w->root, MODEL_BUFFERS);
    flat_vector graphs = flat_tables(w->root, MODEL_SUBGRAPHS);
    for (int32_t i = 0; i < buffers.count; i++)
        shift_offset(w, flat_element_table(buffers, i), BUFFER_OFFSET);
    for (int32_t g = 0; g < graphs.count; g++) {
        flat_vector operators = flat_tables(flat_element_table(graphs, g), SUBGRAPH_OPERATORS);
        for (int32_t i = 0; i < operators.count; i++)
            shift_offset(w, flat_element_table(operators, i), OPERATOR_LARGE_OPTIONS_OFFSET);
    }
}

/* At eight bytes a channel they can outweigh a small filter, so tensors share their zeros. */
static flat_ref write_zero_points(writer *w, const ferry_quantization *q) {
    written_zeros *known = &w->zero_points[(size_t)q->count % COUNT_OF(w->zero_points)];
    bool are_zeros = true;
    for (int32_t i = 0; i < q->count; i++)
        are_zeros &= q->zero_points[i] == 0;
    if (are_zeros && known->count == q->count)
        return known->vector;
    int64_t *zero_points = POOL_NEW(&w->memory, int64_t, q->count);
    if (!writer_had_memory(w, zero_points) || !zero_points)
        return 0;
    for (int32_t i = 0; i < q->count; i++)
        zero_points[i] = q->zero_points[i];
    flat_ref vector = flat_write_vector(w->out, zero_points, (size_t)q->count, sizeof(int64_t));
    if (are_zeros)
        *known = (written_zeros){q->count, vector};
    return vector;
}

static flat_ref write_quantization(writer *w, const ferry_quantization *q) {
    if (!q->count)
        return 0;
    flat_fields fields = {0};
    flat_set_ref(&fields, QUANTIZATION_SCALES,
                 flat_write_vector(w->out, q->scales, (size_t)q->count, sizeof(float)));
    flat_set_ref(&fields, QUANTIZATION_ZERO_POINTS, write_zero_points(w, q));
    if (q->count > 1)
        flat_set(&fields, QUANTIZATION_AXIS, sizeof(int32_t), (uint32_t)q->axis);
    return flat_write_table(w->out, &fields);
}

static flat_ref write_blocks(writer *w, const model_tensor *source) {
    const ferry_blocks *blocks = source->tensor.blocks;
    const ferry_shape *shape = &blocks->shape;
    int32_t width = shape->dims[shape->rank - 1];
    int32_t zero_points = blocks->zero_points ? source->block_scales + 1 : FERRY_NO_TENSOR;
    flat_fields details = {0}, fields = {0};
    flat_set(&details, BLOCKWISE_SCALES, sizeof(int32_t), (uint32_t)source->block_scales);
    flat_set(&details, BLOCKWISE_ZERO_POINTS, sizeof(int32_t), (uint32_t)zero_points);
    flat_set(&details, BLOCKWISE_SIZE, sizeof(int32_t), (uint32_t)width);
    if (ferry_shape_elements(shape) != (size_t)width)
        flat_set_ref(&details, BLOCKWISE_SHAPE,
                     flat_write_vector(w->out, shape->dims, (size_t)shape->rank, sizeof(int32_t)));
    flat_set(&fields, QUANTIZATION_DETAILS_TYPE, 1, DETAILS_BLOCKWISE);
    flat_set_ref(&fields, QUANTIZATION_DETAILS, flat_write_table(w->out, &details));
    return flat_write_table(w->out, &fields);
}

static flat_ref write_shape(writer *w, ferry_shape shape, uint32_t open_axes) {
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = open_axes >> axis & 1U ? -1 : shape.dims[axis];
    return flat_write_vector(w->out, shape.dims, (size_t)shape.rank, sizeof(int32_t));
}

flat_ref tensor_write(writer *w, const model_tensor *source) {
    const ferry_tensor *tensor = &source->tensor;
    flat_table original = writer_original(w, source->origin);
    bool is_external = find_embedded(w, source);
    bool may_be_kept = original.position && !source->origin.edited && !is_external;
    if (may_be_kept && !source->origin.new_values)
        return writer_kept(w, original.position);
    uint32_t buffer = buffers_store_values(w, source);
    if (may_be_kept && !flat_target(original, TENSOR_SPARSITY) &&
        buffer == (uint32_t)flat_int32(original, TENSOR_BUFFER))
        return writer_kept(w, original.position);

    flat_fields fields =
        writer_kept_fields(w, original, w->as_circle ? "o14oo1oo1o1" : "o14oo1oo1o4");
    flat_set(&fields, TENSOR_BUFFER, sizeof buffer, buffer);
    flat_set_ref(&fields, TENSOR_SPARSITY, 0);
    if (is_external)
        flat_set_ref(&fields, TENSOR_EXTERNAL_BUFFER, 0);
    if (!original.position || source->origin.edited) {
        flat_set_ref(&fields, TENSOR_SHAPE, write_shape(w, tensor->shape, 0));
        flat_set_ref(&fields, TENSOR_SHAPE_SIGNATURE,
                     tensor->open_axes ? write_shape(w, tensor->shape, tensor->open_axes) : 0);
        flat_set_ref(&fields, TENSOR_NAME, flat_write_text(w->out, tensor->name));
        flat_set_ref(&fields, TENSOR_QUANTIZATION,
                     tensor->blocks ? write_blocks(w, source)
                                    : write_quantization(w, &tensor->quantization));
        flat_set(&fields, TENSOR_TYPE, 1,
                 w->as_circle && tensor->type == FERRY_UINT4 ? (uint8_t)CIRCLE_UINT4
                                                             : tensor->type);
        flat_set(&fields, TENSOR_IS_VARIABLE, 1, tensor->is_variable);
        flat_set(&fields, TENSOR_HAS_RANK, 1, !source->is_unranked || tensor->shape.rank);
    }
    return flat_write_table(w->out, &fields);
}
