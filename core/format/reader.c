#include "format/reader.h"

#include "graph/combiner.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "graph/validate.h"

#include <string.h>

/* Real files need a few times their size at most, and sparse ones expand a few dozen times. */
enum { WORK_PER_BYTE = 64, UNPACKED_PER_BYTE = 256, FREE_BYTES = 32 << 20 };
enum { LARGEST_SETTLED_CONSTANT = 1 << 10, LARGEST_SETTLED_METADATA = 1 << 20 };

uint64_t reader_unpacked_limit(size_t file_bytes) {
    uint64_t limit = FREE_BYTES + (uint64_t)file_bytes * UNPACKED_PER_BYTE;
    return limit < FERRY_MAX_UNPACKED_BYTES ? limit : FERRY_MAX_UNPACKED_BYTES;
}

ferry_status reader_charge(reader *in, uint64_t bytes) {
    if (bytes > in->work_left)
        return FAIL(in->error, FERRY_OVER_LIMIT,
                    "the file's shared parts expand past the limit of %d times its size",
                    WORK_PER_BYTE);
    in->work_left -= bytes;
    return FERRY_OK;
}

ferry_status reader_allocate(reader *in, size_t count, size_t element_bytes, void *pointer) {
    FERRY_TRY(reader_charge(in, (uint64_t)count * element_bytes));
    void *memory = pool_array(&in->model->memory, count, element_bytes);
    memcpy(pointer, &memory, sizeof memory);
    return memory ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

ferry_status reader_aligned(reader *in, flat_vector vector, void *pointer) {
    size_t bytes = (size_t)vector.count * vector.element_bytes;
    const void *elements = flat_elements(vector);
    FERRY_TRY(reader_charge(in, bytes));
    if (in->can_change || (uintptr_t)elements % vector.element_bytes != 0)
        elements = pool_copy(&in->model->memory, elements, bytes);
    memcpy(pointer, &elements, sizeof elements);
    return elements ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

ferry_status reader_text(reader *in, flat_table table, int32_t slot, const char **text) {
    *text = flat_text(table, slot);
    size_t length = strnlen(*text, (size_t)flat_list(table, slot, 1).count);
    const char *kept = in->can_change ? pool_text(&in->model->memory, *text, length) : *text;
    *text = kept ? kept : "";
    return kept ? reader_charge(in, length) : FAIL_NO_MEMORY(in->error);
}

ferry_status reader_settle(reader *in, const void **data, size_t bytes) {
    if (!in->can_change || !model_maps(in->model, *data))
        return FERRY_OK;
    FERRY_TRY(reader_charge(in, bytes));
    *data = pool_copy(&in->model->memory, *data, bytes);
    return *data ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

ferry_status reader_bytes(reader *in, flat_table table, int32_t vector_slot, int32_t offset_slot,
                          file_piece *bytes) {
    flat_vector vector = flat_list(table, vector_slot, 1);
    uint64_t offset = flat_unsigned(table, offset_slot, sizeof offset);
    uint64_t size = flat_unsigned(table, offset_slot + 1, sizeof size);
    *bytes = (file_piece){flat_elements(vector), (size_t)vector.count};
    if (offset <= 1)
        return FERRY_OK;
    if (offset > in->file.bytes || size > in->file.bytes - offset)
        return FAIL(in->error, FERRY_BAD_MODEL,
                    "its bytes lie past the end of the file, which may be truncated");
    *bytes = (file_piece){in->file.data + offset, (size_t)size};
    return FERRY_OK;
}

ferry_status reader_buffer(reader *in, uint32_t index, file_piece *bytes) {
    *bytes = (file_piece){0};
    /* Buffer 0 stands for none, whatever it holds. */
    if (index == 0)
        return FERRY_OK;
    if (index >= (uint32_t)in->buffers.count)
        return FAIL(in->error, FERRY_BAD_MODEL, "it uses buffer %u, but the file has %d", index,
                    in->buffers.count);
    return reader_bytes(in, flat_element_table(in->buffers, index), BUFFER_DATA, BUFFER_OFFSET,
                        bytes);
}

ferry_status reader_stored(reader *in, flat_table tensor, file_piece *bytes, buffer_user **user) {
    uint32_t buffer = (uint32_t)flat_int32(tensor, TENSOR_BUFFER);
    uint32_t id = in->is_circle ? 0 : (uint32_t)flat_int32(tensor, TENSOR_EXTERNAL_BUFFER);
    FERRY_TRY(reader_buffer(in, buffer, bytes));
    *user = buffer ? &in->users[buffer] : NULL;
    if (id == 0)
        return FERRY_OK;
    int32_t place = external_find(&in->external, id);
    if (place < 0 || bytes->bytes)
        return FAIL(in->error, FERRY_BAD_MODEL, "it uses external buffer %u, %s", id,
                    place < 0 ? "which the file does not list" : "but has values of its own too");
    size_t mapped_bytes = 0;
    FERRY_TRY(external_read(&in->external, in->model, place, bytes, &mapped_bytes, in->error));
    in->work_left += (uint64_t)mapped_bytes * WORK_PER_BYTE;
    *user = &in->users[(size_t)in->buffers.count + (size_t)place];
    return FERRY_OK;
}

/* Empty tensors all look like constants, and some converters leave values in what is written. */
static void forget_values(model_tensor *tensors, int32_t tensor_count, const int32_t *ids,
                          int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0 && ids[i] < tensor_count)
            tensors[ids[i]].tensor.data = NULL;
}

/* Old converters leave scales on floats, where they mean nothing. */
static void forget_float_scales(model_tensor *tensors, int32_t tensor_count, const int32_t *ids,
                                int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0 && ids[i] < tensor_count &&
            (tensor_kind(&tensors[ids[i]].tensor) & (KIND_FLOAT | KIND_RARE_FLOAT)))
            tensors[ids[i]].tensor.quantization = (ferry_quantization){0};
}

/* The caller gives an input its value in each run, so it holds no state. */
static void forget_state(model_tensor *tensors, int32_t tensor_count, const int32_t *ids,
                         int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0 && ids[i] < tensor_count)
            tensors[ids[i]].tensor.is_variable = false;
}

/* LiteRT gives these their operands' type whatever the file says, so some files have a float32 with
 * a scale between two quantised operators. */
static void inherit_type(model_tensor *tensors, int32_t tensor_count, const ferry_operator *op) {
    if ((op->type != FERRY_OP_ADD && op->type != FERRY_OP_SUB && op->type != FERRY_OP_DIV) ||
        op->input_count != 2 || op->output_count != 1 ||
        (uint32_t)op->inputs[1] >= (uint32_t)tensor_count ||
        (uint32_t)op->outputs[0] >= (uint32_t)tensor_count)
        return;
    const ferry_tensor *operand = &tensors[op->inputs[1]].tensor;
    ferry_tensor *result = &tensors[op->outputs[0]].tensor;
    if (result->type == FERRY_FLOAT32 && result->quantization.count &&
        tensor_kind(operand) == KIND_QUANTIZED)
        result->type = operand->type;
}

/* Kernels trust the shapes, indices and divisors that they have checked. A weight may hold any
 * values, and is left in the file. */
static ferry_status settle_inputs(reader *in, const ferry_operator *op, model_tensor *tensors,
                                  int32_t tensor_count) {
    const operator_info *info = operator_find(op->type);
    for (int32_t i = 0; in->can_change && info && i < op->input_count; i++) {
        if (op->inputs[i] < 0 || op->inputs[i] >= tensor_count)
            continue;
        ferry_tensor *tensor = &tensors[op->inputs[i]].tensor;
        size_t bytes = ferry_tensor_bytes(tensor);
        if (bytes <= LARGEST_SETTLED_CONSTANT ||
            (tensor_kind(tensor) == KIND_INTEGER && i != info->data_input))
            FERRY_TRY(reader_settle(in, &tensor->data, bytes));
    }
    return FERRY_OK;
}

/* What Ferry lacks is noted, and refuses only the sessions that would run it. */
static ferry_status defer_refusal(reader *in, ferry_status status, const char **refusal) {
    if (status != FERRY_UNSUPPORTED)
        return status;
    size_t length = strlen(in->error->message);
    *refusal = pool_text(&in->model->memory, in->error->message, length);
    return *refusal ? reader_charge(in, length) : FAIL_NO_MEMORY(in->error);
}

/* A refused tensor keeps only its name, its type and its shape. */
static ferry_status defer_tensor(reader *in, ferry_status status, model_tensor *read) {
    if (status == FERRY_UNSUPPORTED) {
        read->tensor.data = NULL;
        read->tensor.blocks = NULL;
        read->tensor.is_variable = false;
        read->tensor.quantization = (ferry_quantization){0};
    }
    return defer_refusal(in, status, &read->refusal);
}

static ferry_status blame_tensor(reader *in, const ferry_graph *graph, int32_t id,
                                 ferry_status status) {
    if (status != FERRY_OK)
        error_prefix(in->error, "tensor %d (\"%.200s\"): ", id, graph->tensors[id]->name);
    return status;
}

static ferry_status read_tensors(reader *in, flat_vector tables, model_tensor *tensors,
                                 ferry_graph *graph) {
    const ferry_tensor **list = NULL;
    FERRY_TRY(READER_NEW(in, list, tables.count));
    graph->tensors = list;
    graph->tensor_count = tables.count;
    for (int32_t id = 0; id < tables.count && !in->file.corrupt; id++) {
        list[id] = &tensors[id].tensor;
        ferry_status status = tensor_read(in, flat_element_table(tables, id), &tensors[id]);
        FERRY_TRY(blame_tensor(in, graph, id, defer_tensor(in, status, &tensors[id])));
    }
    for (int32_t id = 0; id < tables.count && !in->file.corrupt; id++) {
        flat_table table = flat_element_table(tables, id);
        if (tensors[id].refusal)
            continue;
        ferry_status status = tensor_read_blocks(in, table, graph, &tensors[id].tensor);
        FERRY_TRY(blame_tensor(in, graph, id, defer_tensor(in, status, &tensors[id])));
    }
    return in->file.corrupt ? FERRY_BAD_MODEL : FERRY_OK;
}

static ferry_status read_operators(reader *in, flat_vector tables, model_tensor *tensors,
                                   bool is_channels_first, ferry_graph *graph) {
    model_operator *operators = NULL;
    const ferry_operator **list = NULL;
    FERRY_TRY(READER_NEW(in, operators, tables.count));
    FERRY_TRY(READER_NEW(in, list, tables.count));
    graph->operators = list;
    graph->operator_count = tables.count;
    for (int32_t i = 0; i < tables.count; i++) {
        const ferry_operator *op = list[i] = &operators[i].op;
        operators[i].op.index = i;
        ferry_status status = operator_read(in, flat_element_table(tables, i), tensors,
                                            graph->tensor_count, &operators[i]);
        if (status == FERRY_OK)
            status = operator_check_blockwise(graph, op, in->error);
        if (status == FERRY_OK && is_channels_first)
            status = FAIL(in->error, FERRY_UNSUPPORTED,
                          "its data_format is channels first, which Ferry does not support");
        status = defer_refusal(in, status, &operators[i].refusal);
        if (status != FERRY_OK) {
            error_name_operator(in->error, op, NULL);
            return status;
        }
        FERRY_TRY(settle_inputs(in, op, tensors, graph->tensor_count));
        forget_values(tensors, graph->tensor_count, op->outputs, op->output_count);
        inherit_type(tensors, graph->tensor_count, op);
        forget_float_scales(tensors, graph->tensor_count, op->inputs, op->input_count);
        forget_float_scales(tensors, graph->tensor_count, op->outputs, op->output_count);
    }
    return FERRY_OK;
}

static ferry_status read_graph(reader *in, flat_table table, ferry_graph *graph) {
    bool is_channels_first = in->is_circle && flat_int8(table, SUBGRAPH_CIRCLE_DATA_FORMAT) != 0;
    flat_vector tensor_tables = flat_tables(table, SUBGRAPH_TENSORS);
    flat_vector inputs = flat_list(table, SUBGRAPH_INPUTS, sizeof(int32_t));
    flat_vector outputs = flat_list(table, SUBGRAPH_OUTPUTS, sizeof(int32_t));
    *graph = (ferry_graph){
        .size = sizeof *graph, .input_count = inputs.count, .output_count = outputs.count};
    model_tensor *tensors = NULL;
    FERRY_TRY(reader_text(in, table, SUBGRAPH_NAME, &graph->name));
    FERRY_TRY(READER_NEW(in, tensors, tensor_tables.count));
    FERRY_TRY(reader_aligned(in, inputs, &graph->inputs));
    FERRY_TRY(reader_aligned(in, outputs, &graph->outputs));
    FERRY_TRY(read_tensors(in, tensor_tables, tensors, graph));
    forget_values(tensors, graph->tensor_count, graph->inputs, graph->input_count);
    forget_state(tensors, graph->tensor_count, graph->inputs, graph->input_count);
    return read_operators(in, flat_tables(table, SUBGRAPH_OPERATORS), tensors, is_channels_first,
                          graph);
}

ferry_status model_count(flat_buffer *file, model_counts *total, ferry_error *error) {
    flat_vector graphs = flat_tables(flat_root(file), MODEL_SUBGRAPHS);
    for (int32_t i = 0; i < graphs.count && !file->corrupt; i++) {
        total->operators += flat_tables(flat_element_table(graphs, i), SUBGRAPH_OPERATORS).count;
        total->tensors += flat_tables(flat_element_table(graphs, i), SUBGRAPH_TENSORS).count;
        FERRY_TRY(model_check_counts(total->operators, total->tensors, error));
    }
    return FERRY_OK;
}

/* A file has only the subgraph of a scatter, which may come after it. */
static void find_combiners(const ferry_graph *graphs, int32_t count) {
    for (int32_t g = 0; g < count; g++)
        for (int32_t i = 0; i < graphs[g].operator_count; i++) {
            ferry_operator *op = (ferry_operator *)graphs[g].operators[i];
            int32_t body = op->params.subgraphs[0];
            if (operator_has_combiner(op->type) && body >= 0 && body < count)
                op->params.mode = (int32_t)combiner_of(&graphs[body]);
        }
}

static ferry_status read_graphs(reader *in, flat_vector tables) {
    FERRY_TRY(model_count(&in->file, &(model_counts){0}, in->error));
    FERRY_TRY(in->file.corrupt ? FERRY_BAD_MODEL : FERRY_OK);
    ferry_graph *graphs = NULL;
    const ferry_graph **list = NULL;
    FERRY_TRY(
        READER_NEW(in, in->users, (size_t)in->buffers.count + (size_t)in->external.tables.count));
    FERRY_TRY(READER_NEW(in, graphs, tables.count));
    FERRY_TRY(READER_NEW(in, list, tables.count));
    for (int32_t i = 0; i < tables.count; i++) {
        list[i] = &graphs[i];
        in->subgraph = i;
        ferry_status status = read_graph(in, flat_element_table(tables, i), &graphs[i]);
        if (status != FERRY_OK && tables.count > 1)
            error_prefix(in->error, "subgraph %d: ", i);
        FERRY_TRY(status);
    }
    find_combiners(graphs, tables.count);
    in->model->graphs = list;
    in->model->graph_count = tables.count;
    return FERRY_OK;
}

static ferry_status read_names(reader *in, flat_vector map, const int32_t *ids, int32_t count,
                               const char *const **result) {
    const char **names = NULL;
    FERRY_TRY(READER_NEW(in, names, count));
    FERRY_TRY(reader_charge(in, (uint64_t)map.count * ((uint64_t)count + 1)));
    for (int32_t i = 0; i < count; i++)
        names[i] = "";
    for (int32_t entry = 0; entry < map.count; entry++) {
        flat_table table = flat_element_table(map, entry);
        int32_t id = flat_int32(table, TENSOR_MAP_TENSOR);
        int32_t i = 0;
        while (i < count && (ids[i] != id || *names[i]))
            i++;
        if (i < count)
            FERRY_TRY(reader_text(in, table, TENSOR_MAP_NAME, &names[i]));
    }
    *result = names;
    return FERRY_OK;
}

static ferry_status read_signatures(reader *in, flat_vector tables) {
    ferry_signature *signatures = NULL;
    const ferry_signature **list = NULL;
    FERRY_TRY(READER_NEW(in, signatures, tables.count));
    FERRY_TRY(READER_NEW(in, list, tables.count));
    for (int32_t i = 0; i < tables.count; i++) {
        flat_table table = flat_element_table(tables, i);
        ferry_signature *signature = &signatures[i];
        list[i] = signature;
        *signature =
            (ferry_signature){sizeof *signature, "", flat_int32(table, SIGNATURE_SUBGRAPH)};
        FERRY_TRY(reader_text(in, table, SIGNATURE_KEY, &signature->key));
        const ferry_graph *graph = ferry_model_graph(in->model, signature->subgraph);
        if (!graph)
            return FAIL(in->error, FERRY_BAD_MODEL,
                        "signature \"%.200s\" runs subgraph %d, but there are %d", signature->key,
                        signature->subgraph, in->model->graph_count);
        FERRY_TRY(read_names(in, flat_tables(table, SIGNATURE_INPUTS), graph->inputs,
                             graph->input_count, &signature->input_names));
        FERRY_TRY(read_names(in, flat_tables(table, SIGNATURE_OUTPUTS), graph->outputs,
                             graph->output_count, &signature->output_names));
    }
    in->model->signatures = list;
    in->model->signature_count = tables.count;
    return FERRY_OK;
}

static ferry_status read_metadata(reader *in, flat_vector tables) {
    ferry_metadata *entries = NULL;
    const ferry_metadata **list = NULL;
    FERRY_TRY(READER_NEW(in, entries, tables.count));
    FERRY_TRY(READER_NEW(in, list, tables.count));
    for (int32_t i = 0; i < tables.count; i++) {
        flat_table table = flat_element_table(tables, i);
        const char *name = NULL;
        file_piece stored;
        FERRY_TRY(reader_text(in, table, METADATA_NAME, &name));
        ferry_status status =
            reader_buffer(in, (uint32_t)flat_int32(table, METADATA_BUFFER), &stored);
        if (status != FERRY_OK) {
            error_prefix(in->error, "metadata \"%.200s\": ", name);
            return status;
        }
        /* A compiled form is copied and checked when it is used. */
        if (stored.bytes <= LARGEST_SETTLED_METADATA &&
            strncmp(name, FERRY_COMPILED_PREFIX, strlen(FERRY_COMPILED_PREFIX)) != 0)
            FERRY_TRY(reader_settle(in, &stored.data, stored.bytes));
        entries[i] =
            (ferry_metadata){sizeof entries[i], name, stored.data ? stored.data : "", stored.bytes};
        list[i] = &entries[i];
    }
    in->model->info.metadata = list;
    in->model->info.metadata_count = tables.count;
    return FERRY_OK;
}

static ferry_status read_root(reader *in, file_piece weights) {
    flat_table root = flat_root(&in->file);
    uint32_t version = (uint32_t)flat_int32(root, MODEL_VERSION);
    if (version != TFLITE_VERSION && !(in->is_circle && version == CIRCLE_VERSION))
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not read version %u of the %s schema",
                    version, in->model->info.format);
    in->codes = flat_tables(root, MODEL_CODES);
    in->buffers = flat_tables(root, MODEL_BUFFERS);
    if (!external_list(&in->external, &in->file, &in->model->memory))
        return FAIL_NO_MEMORY(in->error);
    in->external.bundled = weights;
    if (in->external.tables.count)
        FERRY_TRY(external_find_folder(&in->external, in->model, in->file.data, in->error));
    in->can_change |= in->external.folder != NULL;
    FERRY_TRY(reader_text(in, root, MODEL_DESCRIPTION, &in->model->info.description));
    FERRY_TRY(read_graphs(in, flat_tables(root, MODEL_SUBGRAPHS)));
    FERRY_TRY(read_signatures(in, flat_tables(root, MODEL_SIGNATURES)));
    return read_metadata(in, flat_tables(root, MODEL_METADATA));
}

ferry_status model_read(ferry_model *model, const void *data, size_t bytes, ferry_error *error) {
    return model_read_bundled(model, data, bytes, (file_piece){0}, error);
}

ferry_status model_read_bundled(ferry_model *model, const void *data, size_t bytes,
                                file_piece weights, ferry_error *error) {
    ferry_error cause = {0};
    reader in = {.file = {data, bytes},
                 .can_change = model_maps(model, data),
                 .model = model,
                 .error = &cause,
                 .work_left = FREE_BYTES + (uint64_t)bytes * WORK_PER_BYTE,
                 .unpacked_left = reader_unpacked_limit(bytes)};
    in.is_circle = flat_has_identifier(&in.file, CIRCLE_IDENTIFIER);
    FERRY_TRY(model_check_identifier(data, bytes, error));
    model->file = data;
    model->file_bytes = model->info.file_bytes = bytes;
    model->info.format = in.is_circle ? "circle" : "tflite";
    ferry_status status = read_root(&in, weights);
    if (in.file.corrupt)
        return FAIL(error, FERRY_BAD_MODEL,
                    "the file is truncated or corrupt: it points outside its %zu bytes", bytes);
    FERRY_TRY(error_pass(status, &cause, error));
    return model_validate(model, error);
}
