/* ferry info: what a model says of itself. It needs no backend. */
#include "commands/commands.h"
#include "ferry/bundle.h"
#include "ferry/losses.h"
#include "text/format.h"
#include "text/json.h"
#include "workload.h"

#include <stdlib.h>

/* Counts by type over all subgraphs, in order of first use. */
static json_t *count_operators(const ferry_model *model) {
    json_t *counts = json_object();
    for (int32_t g = 0; g < ferry_model_graph_count(model); g++) {
        const ferry_graph *graph = ferry_model_graph(model, g);
        for (int32_t i = 0; i < graph->operator_count; i++) {
            const phrase type = printable(operator_type_text(graph->operators[i]));
            json_int_t earlier = json_integer_value(json_object_get(counts, type.text));
            json_object_set_new(counts, type.text, json_integer(earlier + 1));
        }
    }
    return counts;
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const ferry_string *)a)->data;
    uintptr_t second = (uintptr_t)((const ferry_string *)b)->data;
    return (first > second) - (first < second);
}

/* Signatures share their weights, which count once. */
static size_t constant_bytes(const ferry_model *model) {
    ferry_string *all = NULL;
    size_t count = 0, bytes = 0;
    for (int32_t g = 0; g < ferry_model_graph_count(model); g++) {
        const ferry_graph *graph = ferry_model_graph(model, g);
        for (int32_t i = 0; i < graph->tensor_count; i++) {
            const ferry_tensor *tensor = graph->tensors[i];
            if (!tensor->data || !ferry_tensor_bytes(tensor))
                continue;
            all = grow(all, count, sizeof *all);
            all[count++] = (ferry_string){tensor->data, ferry_tensor_bytes(tensor)};
        }
    }
    if (count)
        qsort(all, count, sizeof *all, by_address);
    for (size_t i = 0; i < count; i++)
        bytes += i && all[i].data == all[i - 1].data ? 0 : all[i].bytes;
    free(all);
    return bytes;
}

/* With -1 for each axis that can be resized. */
static ferry_shape open_shape(const ferry_tensor *tensor) {
    ferry_shape shape = tensor->shape;
    for (int32_t axis = 0; axis < shape.rank; axis++)
        if (tensor->open_axes >> axis & 1U)
            shape.dims[axis] = -1;
    return shape;
}

static json_t *floats_json(const float *values, int32_t count) {
    json_t *list = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(list, json_of_number(values[i]));
    return list;
}

static json_t *quantization_json(const ferry_quantization *q) {
    if (!q->count)
        return json_null();
    return json_pack("{so so si}", "scales", floats_json(q->scales, q->count), "zero_points",
                     json_of_integers(q->zero_points, q->count), "axis", q->axis);
}

/* `names` are a signature's, or NULL. */
static json_t *tensors_json(const ferry_graph *graph, const int32_t *ids, int32_t count,
                            const char *const *names) {
    json_t *list = json_array();
    for (int32_t i = 0; i < count; i++) {
        const ferry_tensor *tensor = graph->tensors[ids[i]];
        ferry_shape signature = open_shape(tensor);
        json_array_append_new(list,
                              json_pack("{so si ss so so so}", "name",
                                        json_of_text(names && *names[i] ? names[i] : tensor->name),
                                        "tensor", ids[i], "type", ferry_type_name(tensor->type),
                                        "shape", json_of_shape(&tensor->shape), "shape_signature",
                                        json_of_shape(&signature), "quantization",
                                        quantization_json(&tensor->quantization)));
    }
    return list;
}

static void add_ports(json_t *object, const ferry_graph *graph, const ferry_signature *signature) {
    json_object_set_new(object, "inputs",
                        tensors_json(graph, graph->inputs, graph->input_count,
                                     signature ? signature->input_names : NULL));
    json_object_set_new(object, "outputs",
                        tensors_json(graph, graph->outputs, graph->output_count,
                                     signature ? signature->output_names : NULL));
}

static json_t *subgraphs_json(const ferry_model *model) {
    json_t *list = json_array();
    for (int32_t i = 0; i < ferry_model_graph_count(model); i++) {
        const ferry_graph *graph = ferry_model_graph(model, i);
        json_t *entry = json_pack("{so si si}", "name", json_of_text(graph->name), "operator_count",
                                  graph->operator_count, "tensor_count", graph->tensor_count);
        add_ports(entry, graph, NULL);
        json_array_append_new(list, entry);
    }
    return list;
}

static json_t *signatures_json(const ferry_model *model) {
    json_t *list = json_array();
    for (int32_t i = 0; i < ferry_model_signature_count(model); i++) {
        const ferry_signature *signature = ferry_model_signature(model, i);
        json_t *entry = json_pack("{so si}", "key", json_of_text(signature->key), "subgraph",
                                  signature->subgraph);
        add_ports(entry, ferry_model_graph(model, signature->subgraph), signature);
        json_array_append_new(list, entry);
    }
    return list;
}

static const char *loss_name(ferry_loss loss) {
    return loss ? ferry_loss_describe(loss)->name : "unset";
}

static const char *optimizer_name(ferry_optimizer optimizer) {
    return ferry_optimizer_describe(optimizer ? optimizer : FERRY_OPTIMIZER_SGD)->name;
}

static json_t *training_json(const ferry_training *stored) {
    if (!stored)
        return json_null();
    return json_pack("{ss ss so si}", "loss", loss_name(stored->loss), "optimizer",
                     optimizer_name(stored->optimizer), "lr", json_of_number(stored->learning_rate),
                     "batch", stored->batch);
}

static const char *section_kind_text(ferry_section_kind kind) {
    switch (kind) {
    case FERRY_SECTION_MODEL:
        return "model";
    case FERRY_SECTION_WEIGHTS:
        return "weights";
    case FERRY_SECTION_SENTENCEPIECE:
        return "SentencePiece";
    case FERRY_SECTION_TOKENIZER_JSON:
        return "tokenizer.json";
    case FERRY_SECTION_LLM_METADATA:
    case FERRY_SECTION_TASK_METADATA:
        return "metadata";
    case FERRY_SECTION_EXECUTOR_METADATA:
        return "caches";
    default:
        return "data";
    }
}

static json_t *sections_json(const ferry_model *model) {
    json_t *list = json_array();
    for (int32_t i = 0; i < ferry_model_section_count(model); i++) {
        const ferry_section *section = ferry_model_section(model, i);
        json_array_append_new(list,
                              json_pack("{ss so sI sb}", "kind", section_kind_text(section->kind),
                                        "name", json_of_text(section->name), "bytes",
                                        (json_int_t)section->bytes, "is_main", section->is_main));
    }
    return list;
}

static void print_sections(const ferry_model *model) {
    for (int32_t i = 0; i < ferry_model_section_count(model); i++) {
        const ferry_section *section = ferry_model_section(model, i);
        printf("%s  %-15s %10s  %s%s\n", i ? "" : "\nsections\n", section_kind_text(section->kind),
               bytes_text(section->bytes).text, printable(section->name).text,
               section->is_main ? " (shown above)" : "");
    }
}

static void print_json(const ferry_model *model) {
    const ferry_model_info *info = ferry_model_describe(model);
    json_t *metadata = json_array();
    for (int32_t i = 0; i < info->metadata_count; i++)
        json_array_append_new(metadata,
                              json_pack("{so sI}", "name", json_of_text(info->metadata[i]->name),
                                        "bytes", (json_int_t)info->metadata[i]->bytes));
    json_t *root =
        json_pack("{ss so sI sI}", "format", info->format, "description",
                  json_of_text(info->description), "file_bytes", (json_int_t)info->file_bytes,
                  "constant_bytes", (json_int_t)constant_bytes(model));
    add_ports(root, ferry_model_graph(model, 0), NULL);
    json_object_set_new(root, "operators", count_operators(model));
    json_object_set_new(root, "signatures", signatures_json(model));
    json_object_set_new(root, "subgraphs", subgraphs_json(model));
    json_object_set_new(root, "sections", sections_json(model));
    json_object_set_new(root, "metadata", metadata);
    json_object_set_new(root, "mean", floats_json(info->mean, info->normalization_count));
    json_object_set_new(root, "std", floats_json(info->std, info->normalization_count));
    json_object_set_new(root, "has_labels", json_boolean(info->labels));
    json_object_set_new(root, "training", training_json(ferry_model_training(model)));
    json_print(root);
}

static void print_tensors(const char *role, const ferry_graph *graph, const int32_t *ids,
                          int32_t count, const char *const *names) {
    for (int32_t i = 0; i < count; i++) {
        const ferry_tensor *tensor = graph->tensors[ids[i]];
        const ferry_quantization *q = &tensor->quantization;
        ferry_shape signature = open_shape(tensor);
        printf("  %-6s %d  \"%s\"  %s", role, i,
               printable(names && *names[i] ? names[i] : tensor->name).text,
               tensor_text(tensor).text);
        if (tensor->open_axes)
            printf(", resizable as %s", dims_text(&signature).text);
        if (q->count == 1)
            printf(", scale %g, zero point %d", q->scales[0], q->zero_points[0]);
        else if (q->count)
            printf(", quantised along axis %d", q->axis);
        putchar('\n');
    }
}

static void print_ports(const ferry_graph *graph, const ferry_signature *signature) {
    print_tensors("input", graph, graph->inputs, graph->input_count,
                  signature ? signature->input_names : NULL);
    print_tensors("output", graph, graph->outputs, graph->output_count,
                  signature ? signature->output_names : NULL);
}

static void print_extras(const ferry_model *model) {
    const ferry_model_info *info = ferry_model_describe(model);
    const ferry_training *stored = ferry_model_training(model);
    if (info->metadata_count || stored)
        puts("\nmetadata");
    for (int32_t i = 0; i < info->metadata_count; i++)
        printf("  %-28s %s\n", printable(info->metadata[i]->name).text,
               bytes_text(info->metadata[i]->bytes).text);
    for (int32_t i = 0; i < info->normalization_count; i++)
        printf("  pixels become (pixel - %g) / %g\n", info->mean[i], info->std[i]);
    if (info->labels)
        puts("  labels are included");
    if (stored)
        printf("  training: loss %s, optimizer %s, learning rate %g, batch %d\n",
               loss_name(stored->loss), optimizer_name(stored->optimizer), stored->learning_rate,
               stored->batch);
}

static void print_text(const ferry_model *model) {
    const ferry_model_info *info = ferry_model_describe(model);
    printf("%s, %s, with %s of constants\n", info->format, bytes_text(info->file_bytes).text,
           bytes_text(constant_bytes(model)).text);
    if (info->description && *info->description)
        printf("%s\n", printable(info->description).text);
    for (int32_t i = 0; i < ferry_model_graph_count(model); i++) {
        const ferry_graph *graph = ferry_model_graph(model, i);
        printf("\nsubgraph %d \"%s\": %d operator%s, %d tensor%s\n", i, printable(graph->name).text,
               graph->operator_count, plural((size_t)graph->operator_count), graph->tensor_count,
               plural((size_t)graph->tensor_count));
        print_ports(graph, NULL);
    }
    for (int32_t i = 0; i < ferry_model_signature_count(model); i++) {
        const ferry_signature *signature = ferry_model_signature(model, i);
        printf("\nsignature \"%s\" runs subgraph %d\n", printable(signature->key).text,
               signature->subgraph);
        print_ports(ferry_model_graph(model, signature->subgraph), signature);
    }
    puts("\noperators");
    json_t *counts = count_operators(model);
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        printf("  %-28s %" JSON_INTEGER_FORMAT "\n", json_object_iter_key(at),
               json_integer_value(json_object_iter_value(at)));
    json_decref(counts);
    print_extras(model);
    print_sections(model);
}

ferry_status command_info(const settings *given, ferry_error *error) {
    workload work;
    ferry_status status = workload_open_model(given, &work, error);
    if (status == FERRY_OK && given->json)
        print_json(work.model);
    else if (status == FERRY_OK)
        print_text(work.model);
    workload_close(&work);
    return status;
}
