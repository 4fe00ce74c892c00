#include "format/metadata.h"

#include "base/error.h"
#include "format/archive.h"
#include "format/metadata_schema.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* circle_traininfo.fbs */
enum {
    TRAINING_OPTIMIZER = 1,
    TRAINING_OPTIMIZER_OPTIONS = 3,
    TRAINING_LOSS,
    TRAINING_EPOCHS = 7,
    TRAINING_BATCH,
    TRAINING_REDUCTION,
    TRAINING_OPERATORS,
};
enum { OPTIMIZER_RATE, ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON };
enum { STORED_SGD, STORED_ADAM };
enum { STORED_SPARSE_CCE, STORED_CCE, STORED_MSE };
enum { STORED_MEAN, STORED_SUM };

enum { MOST_LABEL_BYTES = 16 << 20, MOST_SEARCHED = 256, MOST_PORTS = 1024 };

flat_buffer metadata_find(const ferry_model *model, const char *name, const char *identifier) {
    for (int32_t i = 0; i < model->info.metadata_count; i++) {
        const ferry_metadata *entry = model->info.metadata[i];
        flat_buffer buffer = {entry->data, entry->bytes};
        if (strcmp(entry->name, name) == 0 &&
            (!identifier || flat_has_identifier(&buffer, identifier)))
            return buffer;
    }
    return (flat_buffer){0};
}

/* In the words of ferry_training's `trainable`. A negative index stands for all. */
static ferry_status read_trainable(pool *memory, flat_vector operators, const char **trainable,
                                   ferry_error *error) {
    if (operators.count == 0 || (int32_t)flat_element(operators, 0) < 0)
        return FERRY_OK;
    size_t room = sizeof "operators:" + (size_t)operators.count * sizeof "-2147483648";
    char *text = POOL_NEW(memory, char, room);
    if (!text)
        return FAIL_NO_MEMORY(error);
    size_t used = 0;
    for (int32_t i = 0; i < operators.count; i++)
        used += (size_t)snprintf(text + used, room - used, "%s%d",
                                 i ? "," : "operators:", (int32_t)flat_element(operators, i));
    *trainable = text;
    return FERRY_OK;
}

/* Ferry's losses are means, and the gradient of a sum is `batch` times theirs. SGD multiplies by
 * that factor, while under Adam it cancels but for epsilon. */
static void restate_sum_as_mean(ferry_training *training) {
    training->was_sum = true;
    training->batch = training->batch ? training->batch : 1;
    float batch = (float)training->batch;
    if (training->optimizer == FERRY_OPTIMIZER_ADAM)
        training->epsilon = (training->epsilon != 0 ? training->epsilon : 1e-7F) / batch;
    else
        training->learning_rate =
            (training->learning_rate != 0 ? training->learning_rate : 0.01F) * batch;
}

static ferry_status read_training(ferry_model *model, flat_buffer *entry, ferry_error *error) {
    flat_table root = flat_root(entry);
    flat_table options = flat_child(root, TRAINING_OPTIMIZER_OPTIONS);
    int32_t optimizer = flat_int8(root, TRAINING_OPTIMIZER);
    int32_t loss = flat_int8(root, TRAINING_LOSS);
    ferry_training training = FERRY_TRAINING(.learning_rate = flat_float(options, OPTIMIZER_RATE),
                                             .batch = flat_int32(root, TRAINING_BATCH),
                                             .epochs = flat_int32(root, TRAINING_EPOCHS));
    if (loss >= STORED_SPARSE_CCE && loss <= STORED_MSE)
        training.loss = loss == STORED_MSE ? FERRY_LOSS_MSE : FERRY_LOSS_CCE;
    if (optimizer == STORED_SGD)
        training.optimizer = FERRY_OPTIMIZER_SGD;
    if (optimizer == STORED_ADAM) {
        training.optimizer = FERRY_OPTIMIZER_ADAM;
        training.beta1 = flat_float(options, ADAM_BETA1);
        training.beta2 = flat_float(options, ADAM_BETA2);
        training.epsilon = flat_float(options, ADAM_EPSILON);
    }
    if (flat_int8(root, TRAINING_REDUCTION) == STORED_SUM)
        restate_sum_as_mean(&training);
    FERRY_TRY(read_trainable(&model->memory, flat_list(root, TRAINING_OPERATORS, sizeof(int32_t)),
                             &training.trainable, error));
    if (entry->corrupt || training.batch < 0 || training.epochs < 0)
        return FERRY_OK;
    model->training = pool_copy(&model->memory, &training, sizeof training);
    return model->training ? FERRY_OK : FAIL_NO_MEMORY(error);
}

/* The first listed table whose byte at `type_slot` is from `low` to `high`; or an absent one. */
static flat_table find_typed(flat_vector tables, int32_t type_slot, int32_t low, int32_t high) {
    for (int32_t i = 0; i < tables.count && i < MOST_SEARCHED; i++) {
        flat_table table = flat_element_table(tables, i);
        if (flat_int8(table, type_slot) >= low && flat_int8(table, type_slot) <= high)
            return table;
    }
    return (flat_table){tables.buffer};
}

static ferry_status read_normalization(ferry_model *model, flat_table input, port_note note,
                                       ferry_error *error) {
    flat_table unit = find_typed(flat_tables(input, PORT_UNITS), UNIT_TYPE, UNIT_IS_NORMALIZATION,
                                 UNIT_IS_NORMALIZATION);
    flat_vector mean = flat_list(flat_child(unit, UNIT_OPTIONS), NORMALIZATION_MEAN, sizeof(float));
    flat_vector std = flat_list(flat_child(unit, UNIT_OPTIONS), NORMALIZATION_STD, sizeof(float));
    int32_t count = mean.count > std.count ? mean.count : std.count;
    if (count == 0 || count > MOST_NORMALIZED_CHANNELS ||
        (mean.count != 1 && mean.count != count) || (std.count != 1 && std.count != count))
        return FERRY_OK;
    float *values = POOL_NEW(&model->memory, float, 2 * (size_t)count);
    if (!values)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < count; i++) {
        memcpy(&values[i], &(uint32_t){(uint32_t)flat_element(mean, i % mean.count)},
               sizeof(float));
        memcpy(&values[count + i], &(uint32_t){(uint32_t)flat_element(std, i % std.count)},
               sizeof(float));
        if (!isfinite(values[i]) || !isnormal(values[count + i]))
            return FERRY_OK;
    }
    note.count = count;
    note.mean = values;
    note.std = values + count;
    if (note.subgraph == 0 && note.index == 0) {
        model->info.normalization_count = count;
        model->info.mean = note.mean;
        model->info.std = note.std;
    }
    return notes_add(&model->notes, &model->memory, note) ? FERRY_OK : FAIL_NO_MEMORY(error);
}

typedef struct notes_reader {
    ferry_model *model;
    ferry_error *error;
    bool labels_are_stale, has_tried_zip;
    archive zip; /* at the end of the model's file */
    size_t label_bytes;
    int32_t ports;
} notes_reader;

static ferry_status read_attached(notes_reader *in, const char *name, file_piece *text) {
    ferry_model *model = in->model;
    ferry_status status = FERRY_OK;
    if (!in->has_tried_zip)
        status = archive_open(&in->zip, model->file, model->file_bytes, NULL);
    in->has_tried_zip = true;
    if (!in->zip.zip)
        return status == FERRY_OK ? FERRY_BAD_MODEL : status;
    status = archive_read(&in->zip, name, MOST_LABEL_BYTES - in->label_bytes, &model->memory, text,
                          NULL);
    in->label_bytes += text->bytes;
    return status;
}

static ferry_status read_labels(notes_reader *in, flat_table output, port_note note) {
    ferry_model *model = in->model;
    flat_table file =
        find_typed(flat_tables(output, PORT_FILES), ATTACHMENT_TYPE, AXIS_LABELS, VALUE_LABELS);
    if (!*flat_text(file, ATTACHMENT_NAME))
        return FERRY_OK;
    file_piece text = {0};
    note.edited = in->labels_are_stale;
    ferry_status status =
        note.edited ? FERRY_OK : read_attached(in, flat_text(file, ATTACHMENT_NAME), &text);
    if (status != FERRY_OK)
        return status == FERRY_NO_MEMORY ? FAIL_NO_MEMORY(in->error) : FERRY_OK;
    note.labels = text.data;
    if (note.subgraph == 0 && !model->info.labels)
        model->info.labels = note.labels;
    return notes_add(&model->notes, &model->memory, note) ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

static ferry_status read_graph_notes(notes_reader *in, flat_table table, int32_t subgraph) {
    const ferry_graph *graph = in->model->graphs[subgraph];
    flat_vector inputs = flat_tables(table, GRAPH_NOTES_INPUTS);
    flat_vector outputs = flat_tables(table, GRAPH_NOTES_OUTPUTS);
    for (int32_t i = 0; i < inputs.count && i < graph->input_count && in->ports++ < MOST_PORTS; i++)
        FERRY_TRY(read_normalization(in->model, flat_element_table(inputs, i),
                                     (port_note){NULL, subgraph, SIDE_INPUT, i}, in->error));
    for (int32_t i = 0; i < outputs.count && i < graph->output_count && in->ports++ < MOST_PORTS;
         i++)
        FERRY_TRY(read_labels(in, flat_element_table(outputs, i),
                              (port_note){NULL, subgraph, SIDE_OUTPUT, i}));
    return FERRY_OK;
}

int32_t metadata_sample_rate(const ferry_model *model, int32_t subgraph, int32_t input) {
    flat_buffer notes = metadata_find(model, NOTES_ENTRY, NOTES_IDENTIFIER);
    if (!notes.data)
        return 0;
    flat_vector graphs = flat_tables(flat_root(&notes), NOTES_SUBGRAPHS);
    if (subgraph >= graphs.count)
        return 0;
    flat_vector inputs = flat_tables(flat_element_table(graphs, subgraph), GRAPH_NOTES_INPUTS);
    if (input >= inputs.count)
        return 0;
    flat_table content = flat_child(flat_element_table(inputs, input), PORT_CONTENT);
    if (flat_int8(content, CONTENT_TYPE) != CONTENT_IS_AUDIO)
        return 0;
    int32_t rate = flat_int32(flat_child(content, CONTENT_PROPERTIES), AUDIO_SAMPLE_RATE);
    return notes.corrupt || rate < 0 ? 0 : rate;
}

ferry_status metadata_read(ferry_model *model, ferry_error *error) {
    flat_buffer training = metadata_find(model, "CIRCLE_TRAINING", "CTR0");
    flat_buffer notes = metadata_find(model, NOTES_ENTRY, NOTES_IDENTIFIER);
    if (training.data)
        FERRY_TRY(read_training(model, &training, error));
    if (!notes.data)
        return FERRY_OK;
    notes_reader in = {model, error, metadata_find(model, STALE_LABELS_ENTRY, NULL).data};
    flat_vector graphs = flat_tables(flat_root(&notes), NOTES_SUBGRAPHS);
    ferry_status status = FERRY_OK;
    for (int32_t g = 0; status == FERRY_OK && g < graphs.count && g < model->graph_count; g++)
        status = read_graph_notes(&in, flat_element_table(graphs, g), g);
    archive_close(&in.zip);
    return status;
}
