#include "format/writer.h"

#include "format/bundle.h"
#include "format/metadata_schema.h"
#include "format/sources.h"
#include "graph/operator_table.h"

#include <string.h>
#include <strings.h>

bool writer_had_memory(writer *w, bool succeeded) {
    if (!succeeded && w->out->status == FERRY_OK)
        w->out->status = FERRY_NO_MEMORY;
    return succeeded;
}

flat_table writer_original(writer *w, model_origin origin) {
    return flat_table_at(&w->file, w->kept ? origin.table : 0);
}

flat_ref writer_kept(const writer *w, size_t position) {
    return position ? w->kept - position : 0;
}

/* A file does not say what a field is. It ends where the next one starts, and is taken for an
 * offset if it would be a sound one. */
static char guess_layout(flat_table table, int32_t slot) {
    size_t start = flat_field(table, slot, 1);
    size_t end = table.position + table.bytes;
    for (int32_t other = 0; other < table.slot_count; other++) {
        size_t next = flat_field(table, other, 1);
        end = next > start && next < end ? next : end;
    }
    size_t bytes = sizeof(uint64_t);
    while (bytes > 1 && (start + bytes > end || start % bytes != 0))
        bytes /= 2;
    uint64_t offset =
        bytes >= FLAT_OFFSET_BYTES ? flat_unsigned(table, slot, FLAT_OFFSET_BYTES) : 0;
    bool leaves_table = start + offset >= table.position + table.bytes;
    if (offset && offset % FLAT_OFFSET_BYTES == 0 && leaves_table &&
        start + offset < table.buffer->bytes)
        return 'o';
    return (char)('0' + bytes);
}

flat_fields writer_kept_fields(const writer *w, flat_table table, const char *layout) {
    flat_fields fields = {0};
    int32_t known = (int32_t)strlen(layout);
    for (int32_t slot = 0; slot < table.slot_count && slot < FLAT_MOST_SLOTS; slot++) {
        if (!flat_field(table, slot, 1))
            continue;
        char kind = slot < known ? layout[slot] : guess_layout(table, slot);
        if (kind == 'o')
            flat_set_ref(&fields, slot, writer_kept(w, flat_target(table, slot)));
        else
            flat_set(&fields, slot, (size_t)(kind - '0'),
                     flat_unsigned(table, slot, (size_t)(kind - '0')));
    }
    return fields;
}

flat_ref writer_list(writer *w, ref_list list) {
    return flat_write_refs(w->out, list.items, (size_t)list.count);
}

static flat_ref write_graph(writer *w, const ferry_graph *graph, int32_t index) {
    ref_list tensors = {0};
    ref_list operators = {0};
    for (int32_t id = 0; id < graph->tensor_count; id++)
        WRITER_PUSH(w, tensors, tensor_write(w, (const model_tensor *)graph->tensors[id]));
    for (int32_t i = 0; i < graph->operator_count; i++)
        WRITER_PUSH(w, operators, operator_write(w, (const model_operator *)graph->operators[i]));
    flat_vector originals = flat_tables(w->root, MODEL_SUBGRAPHS);
    flat_fields fields = {0};
    if (index < originals.count)
        fields = writer_kept_fields(w, flat_element_table(originals, index),
                                    w->as_circle ? "ooooo14" : "ooooo4");
    flat_set_ref(&fields, SUBGRAPH_TENSORS, writer_list(w, tensors));
    flat_set_ref(&fields, SUBGRAPH_OPERATORS, writer_list(w, operators));
    flat_set_ref(
        &fields, SUBGRAPH_INPUTS,
        flat_write_vector(w->out, graph->inputs, (size_t)graph->input_count, sizeof(int32_t)));
    flat_set_ref(
        &fields, SUBGRAPH_OUTPUTS,
        flat_write_vector(w->out, graph->outputs, (size_t)graph->output_count, sizeof(int32_t)));
    flat_set_ref(&fields, SUBGRAPH_NAME, flat_write_text(w->out, graph->name));
    return flat_write_table(w->out, &fields);
}

/* Metadata and a signature's entries are both a name and a number. */
static flat_ref write_named_number(writer *w, const char *name, uint32_t number) {
    flat_fields fields = {0};
    flat_set_ref(&fields, TENSOR_MAP_NAME, flat_write_text(w->out, name));
    flat_set(&fields, TENSOR_MAP_TENSOR, sizeof number, number);
    return flat_write_table(w->out, &fields);
}

static flat_ref write_tensor_map(writer *w, const char *const *names, const int32_t *ids,
                                 int32_t count) {
    ref_list entries = {0};
    for (int32_t i = 0; i < count; i++)
        if (*names[i])
            WRITER_PUSH(w, entries, write_named_number(w, names[i], (uint32_t)ids[i]));
    return writer_list(w, entries);
}

static flat_ref write_signatures(writer *w, const ferry_model *model) {
    ref_list signatures = {0};
    for (int32_t i = 0; i < model->signature_count; i++) {
        const ferry_signature *signature = model->signatures[i];
        const ferry_graph *graph = model->graphs[signature->subgraph];
        flat_fields fields = {0};
        flat_set_ref(
            &fields, SIGNATURE_INPUTS,
            write_tensor_map(w, signature->input_names, graph->inputs, graph->input_count));
        flat_set_ref(
            &fields, SIGNATURE_OUTPUTS,
            write_tensor_map(w, signature->output_names, graph->outputs, graph->output_count));
        flat_set_ref(&fields, SIGNATURE_KEY, flat_write_text(w->out, signature->key));
        flat_set(&fields, SIGNATURE_SUBGRAPH, sizeof(uint32_t), (uint32_t)signature->subgraph);
        WRITER_PUSH(w, signatures, flat_write_table(w->out, &fields));
    }
    return signatures.count ? writer_list(w, signatures) : 0;
}

/* If so, the kept file's signatures still name the right tensors. */
static bool keeps_outputs(const writer *w, const ferry_model *model) {
    flat_vector originals = flat_tables(w->root, MODEL_SUBGRAPHS);
    bool same = originals.count == model->graph_count;
    for (int32_t i = 0; same && i < model->graph_count; i++) {
        flat_vector old =
            flat_list(flat_element_table(originals, i), SUBGRAPH_OUTPUTS, sizeof(int32_t));
        same = old.count == model->graphs[i]->output_count &&
               memcmp(flat_elements(old), model->graphs[i]->outputs,
                      (size_t)old.count * sizeof(int32_t)) == 0;
    }
    return same;
}

/* Edits only ever add entries, or change the notes. */
static flat_ref write_metadata(writer *w, const ferry_model *model) {
    flat_vector originals = flat_tables(w->root, MODEL_METADATA);
    bool has_new_notes = notes_are_edited(model->notes);
    ref_list entries = {0};
    for (int32_t i = 0; i < model->info.metadata_count; i++) {
        const ferry_metadata *entry = model->info.metadata[i];
        if (has_new_notes &&
            (strcmp(entry->name, NOTES_ENTRY) == 0 || strcmp(entry->name, STALE_LABELS_ENTRY) == 0))
            continue;
        WRITER_PUSH(
            w, entries,
            i < originals.count
                ? writer_kept(w, flat_element_table(originals, i).position)
                : write_named_number(w, entry->name, buffers_add(w, entry->data, entry->bytes)));
    }
    if (has_new_notes) {
        file_piece notes = notes_write(w, model);
        WRITER_PUSH(w, entries,
                    write_named_number(w, NOTES_ENTRY, buffers_add(w, notes.data, notes.bytes)));
    }
    return entries.count ? writer_list(w, entries) : 0;
}

static void write_root(writer *w, const ferry_model *model) {
    buffers_begin(w, model);
    codes_begin(w);
    ref_list graphs = {0};
    for (int32_t i = 0; i < model->graph_count; i++)
        WRITER_PUSH(w, graphs, write_graph(w, model->graphs[i], i));
    flat_fields fields = writer_kept_fields(w, w->root, "4ooooooooo");
    if (!w->kept) {
        const char *description = model->info.description;
        flat_set(&fields, MODEL_VERSION, sizeof(uint32_t),
                 w->as_circle ? CIRCLE_VERSION : TFLITE_VERSION);
        flat_set_ref(&fields, MODEL_DESCRIPTION,
                     flat_write_text(w->out, *description ? description : "Written by Ferry"));
    }
    if (!keeps_outputs(w, model))
        flat_set_ref(&fields, MODEL_SIGNATURES, write_signatures(w, model));
    flat_set_ref(&fields, MODEL_METADATA, write_metadata(w, model));
    flat_set_ref(&fields, MODEL_SUBGRAPHS, writer_list(w, graphs));
    flat_set_ref(&fields, MODEL_CODES, writer_list(w, w->codes));
    flat_set_ref(&fields, MODEL_BUFFERS, writer_list(w, w->buffers));
    flat_finish(w->out, flat_write_table(w->out, &fields),
                w->as_circle ? CIRCLE_IDENTIFIER : TFLITE_IDENTIFIER);
    if (w->out->status == FERRY_OK)
        buffers_end(w);
}

/* What Ferry could not read can only be kept, in its own file's format. */
static ferry_status check_kept(const char *refusal, model_origin origin, bool keeps_file,
                               ferry_error *error) {
    if (refusal && (!keeps_file || !origin.table || origin.edited || origin.new_values))
        return FAIL(error, FERRY_UNSUPPORTED, "%s, so it can be saved only as its file has it",
                    refusal);
    return FERRY_OK;
}

static ferry_status check_operator(const ferry_graph *graph, const model_operator *source,
                                   bool as_circle, bool keeps_file, ferry_error *error) {
    const ferry_operator *op = &source->op;
    FERRY_TRY(check_kept(source->refusal, (model_origin){source->origin.table}, keeps_file, error));
    if (operator_is_fused(op->type) || op->params.padding == FERRY_PADDING_EXPLICIT ||
        op->params.weight_only)
        return FAIL(error, FERRY_UNSUPPORTED, "no file can hold it: build it from its parts");
    bool gathers_blocks = op->type == FERRY_OP_GATHER && ferry_operator_input(op, 0) >= 0 &&
                          graph->tensors[op->inputs[0]]->blocks;
    if (!as_circle &&
        (op->type < 0 || (!keeps_file && (op->type == FERRY_OP_CALL || gathers_blocks))))
        return FAIL(error, FERRY_UNSUPPORTED, "only circle has it: save the model as .circle");
    if (!keeps_file && source->origin.table && !operator_find(op->type))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "Ferry does not know its options, and cannot change the model's format");
    if (op->type == FERRY_OP_TRANSPOSE_CONV && ferry_operator_input(op, 0) == FERRY_NO_TENSOR &&
        op->params.activation != FERRY_ACTIVATION_NONE)
        return FAIL(error, FERRY_UNSUPPORTED, "with an activation, a file needs its output shape");
    return FERRY_OK;
}

static ferry_status check_operators(const ferry_model *model, bool as_circle, bool keeps_file,
                                    ferry_error *error) {
    for (int32_t g = 0; g < model->graph_count; g++) {
        const ferry_graph *graph = model->graphs[g];
        for (int32_t i = 0; i < graph->operator_count; i++) {
            ferry_status status = check_operator(graph, (const model_operator *)graph->operators[i],
                                                 as_circle, keeps_file, error);
            if (status != FERRY_OK) {
                error_name_operator(error, graph->operators[i], graph->tensors);
                return status;
            }
        }
    }
    return FERRY_OK;
}

static ferry_status check_refused_tensors(const ferry_model *model, bool keeps_file,
                                          ferry_error *error) {
    for (int32_t g = 0; g < model->graph_count; g++)
        for (int32_t id = 0; id < model->graphs[g]->tensor_count; id++) {
            const model_tensor *source = (const model_tensor *)model->graphs[g]->tensors[id];
            ferry_status status = check_kept(source->refusal, source->origin, keeps_file, error);
            if (status != FERRY_OK) {
                error_prefix(error, "tensor \"%.200s\": ", source->tensor.name);
                return status;
            }
        }
    return FERRY_OK;
}

static ferry_status check_circle_tensors(const ferry_model *model, bool keeps_file,
                                         ferry_error *error) {
    for (int32_t g = 0; g < model->graph_count; g++)
        for (int32_t id = 0; id < model->graphs[g]->tensor_count; id++) {
            const model_tensor *source = (const model_tensor *)model->graphs[g]->tensors[id];
            const model_origin *origin = &source->origin;
            bool is_kept = keeps_file && origin->table && !origin->edited && !origin->new_values;
            if (source->tensor.blocks && !is_kept)
                return FAIL(error, FERRY_UNSUPPORTED,
                            "\"%.200s\" is blockwise, which Ferry writes only to tflite: save the "
                            "model as .tflite",
                            source->tensor.name);
        }
    return FERRY_OK;
}

static ferry_status write_anew(writer *w, const ferry_model *model, bool keeps_file, draft *to,
                               ferry_error *error) {
    ferry_model *portable = NULL;
    FERRY_TRY(check_operators(model, w->as_circle, keeps_file, error));
    FERRY_TRY(check_refused_tensors(model, keeps_file, error));
    if (w->as_circle)
        FERRY_TRY(check_circle_tensors(model, keeps_file, error));
    FERRY_TRY(model_make_portable(model, keeps_file, &portable, error));
    w->kept = keeps_file ? flat_skip_tail(w->out, w->files.model_bytes) : 0;
    w->root = w->kept ? flat_root(&w->file) : (flat_table){&w->file};
    write_root(w, portable);
    ferry_status status = w->out->status;
    if (status == FERRY_OK)
        status = writer_send(w, model, keeps_file, to, error);
    else
        error_write(error, status,
                    status == FERRY_OVER_LIMIT ? "the model passes a FlatBuffer's limit of 2 GB"
                                               : "out of memory");
    ferry_model_destroy(portable);
    return status;
}

ferry_status model_write(const ferry_model *model, bool as_circle, draft *to, ferry_error *error) {
    flat_writer out = {.allocator = model->memory.allocator};
    writer w = {.out = &out,
                .memory = {.allocator = out.allocator},
                .as_circle = as_circle,
                .file = {model->file, model->file_bytes}};
    FERRY_TRY(attachments_find(model, buffers_stored_end(&w.file), &w.files, error));
    bool keeps_file =
        flat_has_identifier(&w.file, as_circle ? CIRCLE_IDENTIFIER : TFLITE_IDENTIFIER);
    bool is_edited = !keeps_file || model->parent || notes_are_edited(model->notes) ||
                     (!as_circle && flat_tables(flat_root(&w.file), MODEL_EXTERNAL_BUFFERS).count);
    if (!is_edited && (!w.files.zip.bytes || w.files.zip.data == model->file)) {
        copier_append(&(model_copier){{model}, to}, model->file, model->file_bytes);
        return FERRY_OK;
    }
    ferry_status status = is_edited ? write_anew(&w, model, keeps_file, to, error)
                                    : writer_send(&w, model, true, to, error);
    pool_release(&w.memory);
    flat_writer_release(&out);
    return status;
}

ferry_status ferry_model_save(const ferry_model *model, const char *path, ferry_error *error) {
    if (!model || !path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "saving needs a model and a path");
    const char *extension = strrchr(path, '.');
    draft file;
    FERRY_TRY(sources_check(model, path, OUTPUT_MODEL, error));
    FERRY_TRY(draft_open(&file, path, error));
    const char *bundle = bundle_format_of(path);
    bool as_circle = extension && strcasecmp(extension, ".circle") == 0;
    ferry_status status = bundle ? bundle_write(model, bundle, &file, error)
                                 : model_write(model, as_circle, &file, error);
    if (model_check_files(model, error) != FERRY_OK)
        status = FERRY_IO_ERROR;
    return draft_finish(&file, status, error);
}
