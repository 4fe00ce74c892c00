#include "format/metadata.h"

#include "base/error.h"
#include "format/archive.h"
#include "format/flat_reader.h"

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
    TRAINING_OPERATORS = 10,
};
enum { OPTIMIZER_RATE, ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON };
enum { STORED_SGD, STORED_ADAM };
enum { STORED_SPARSE_CCE, STORED_CCE, STORED_MSE };

/* metadata_schema.fbs */
enum { NOTES_SUBGRAPHS = 3 };
enum { NOTES_INPUTS = 2, NOTES_OUTPUTS };
enum { NOTES_PROCESS_UNITS = 4, NOTES_FILES = 6 };
enum { UNIT_TYPE, UNIT_OPTIONS };
enum { NORMALIZATION_MEAN, NORMALIZATION_STD };
enum { ATTACHMENT_NAME, ATTACHMENT_TYPE = 2 };
enum { UNIT_IS_NORMALIZATION = 1, AXIS_LABELS = 2, VALUE_LABELS = 3 };

enum { MOST_LABEL_BYTES = 16 << 20, MOST_SEARCHED = 256 };

/* An absent or foreign entry gives an empty buffer. */
static flat_buffer find_entry(const ferry_model *model, const char *name, const char *identifier) {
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
    FERRY_TRY(read_trainable(&model->memory, flat_list(root, TRAINING_OPERATORS, sizeof(int32_t)),
                             &training.trainable, error));
    if (entry->corrupt || training.batch < 0 || training.epochs < 0)
        return FERRY_OK;
    model->training = pool_copy(&model->memory, &training, sizeof training);
    return model->training ? FERRY_OK : FAIL_NO_MEMORY(error);
}

static flat_table first_table(flat_table parent, int32_t slot) {
    flat_vector tables = flat_tables(parent, slot);
    return tables.count ? flat_element_table(tables, 0) : (flat_table){parent.buffer};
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

static ferry_status read_normalization(ferry_model *model, flat_table input, ferry_error *error) {
    flat_table unit = find_typed(flat_tables(input, NOTES_PROCESS_UNITS), UNIT_TYPE,
                                 UNIT_IS_NORMALIZATION, UNIT_IS_NORMALIZATION);
    flat_vector mean = flat_list(flat_child(unit, UNIT_OPTIONS), NORMALIZATION_MEAN, sizeof(float));
    flat_vector std = flat_list(flat_child(unit, UNIT_OPTIONS), NORMALIZATION_STD, sizeof(float));
    int32_t count = mean.count > std.count ? mean.count : std.count;
    if (count == 0 || (mean.count != 1 && mean.count != count) ||
        (std.count != 1 && std.count != count))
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
    model->info.normalization_count = count;
    model->info.mean = values;
    model->info.std = values + count;
    return FERRY_OK;
}

/* Attached files lie in a zip at the end of the model's file. */
static ferry_status read_labels(ferry_model *model, flat_vector outputs, ferry_error *error) {
    const char *name = "";
    for (int32_t i = 0; !*name && i < outputs.count && i < MOST_SEARCHED; i++)
        name = flat_text(find_typed(flat_tables(flat_element_table(outputs, i), NOTES_FILES),
                                    ATTACHMENT_TYPE, AXIS_LABELS, VALUE_LABELS),
                         ATTACHMENT_NAME);
    if (!*name || find_entry(model, NEW_HEAD_METADATA, NULL).data)
        return FERRY_OK;
    archive attachments;
    file_piece labels = {0};
    ferry_status status = archive_open(&attachments, model->file, model->file_bytes, NULL);
    if (status == FERRY_OK)
        status = archive_read(&attachments, name, MOST_LABEL_BYTES, &model->memory, &labels, NULL);
    archive_close(&attachments);
    if (status == FERRY_OK)
        model->info.labels = labels.data;
    return status == FERRY_NO_MEMORY ? FAIL_NO_MEMORY(error) : FERRY_OK;
}

ferry_status metadata_read(ferry_model *model, ferry_error *error) {
    flat_buffer training = find_entry(model, "CIRCLE_TRAINING", "CTR0");
    flat_buffer notes = find_entry(model, "TFLITE_METADATA", "M001");
    if (training.data)
        FERRY_TRY(read_training(model, &training, error));
    if (!notes.data)
        return FERRY_OK;
    flat_table graph = first_table(flat_root(&notes), NOTES_SUBGRAPHS);
    FERRY_TRY(read_normalization(model, first_table(graph, NOTES_INPUTS), error));
    return read_labels(model, flat_tables(graph, NOTES_OUTPUTS), error);
}
