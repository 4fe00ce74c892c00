#include "train/tables.h"

#include "ferry/table.h"
#include "matching.h"
#include "train/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Every whole number up to this is a float. */
enum { EXACT_LIMIT = 1 << 24 };

typedef struct column_list {
    int32_t count;
    int32_t *items;
} column_list;

typedef struct table_use {
    ferry_table *table;
    bool *is_taken;       /* by column: it is a target, or dropped */
    column_list *targets; /* by output */
    column_list rest;
} table_use;

bool is_table(const char *path) {
    return has_suffix(path, ".csv") || has_suffix(path, ".tsv");
}

static void append_column(column_list *list, int32_t column) {
    list->items = grow(list->items, (size_t)list->count, sizeof *list->items);
    list->items[list->count++] = column;
}

/* A name may itself hold a comma, so the whole is tried first. `list` may be NULL. */
static ferry_status take_columns(table_use *use, const char *names, column_list *list,
                                 ferry_error *error) {
    int32_t column = 0;
    bool is_one = ferry_table_find(use->table, names, &column, error) == FERRY_OK;
    while (*names) {
        size_t length = is_one ? strlen(names) : strcspn(names, ",");
        char *name = format_string("%.*s", (int)length, names);
        ferry_status status = ferry_table_find(use->table, name, &column, error);
        free(name);
        FERRY_TRY(status);
        use->is_taken[column] = true;
        if (list)
            append_column(list, column);
        names += length + strspn(names + length, ", ");
    }
    return FERRY_OK;
}

static ferry_status take_targets(const trainer *t, table_use *use, ferry_error *error) {
    const char **names = allocate((size_t)t->output_count, sizeof *names);
    ferry_status status =
        match_arguments(t->work.session, OUTPUTS, &t->given->target_columns, names, error);
    for (int32_t i = 0; status == FERRY_OK && i < t->output_count; i++)
        if (names[i])
            status = take_columns(use, names[i], &use->targets[i], error);
    free(names);
    return status;
}

static void list_rest(table_use *use) {
    for (int32_t column = 0; column < ferry_table_column_count(use->table); column++)
        if (!use->is_taken[column])
            append_column(&use->rest, column);
}

/* A validation file may have its columns in another order. */
static ferry_status follow_training_columns(trainer *t, bool is_training, table_use *use,
                                            ferry_error *error) {
    labels *known = &t->input_columns;
    if (t->work.input_count > 1 || !ferry_table_name(use->table, 0))
        return FERRY_OK;
    for (int32_t i = 0; i < use->rest.count; i++) {
        const char *name = ferry_table_name(use->table, use->rest.items[i]);
        if (is_training)
            labels_append(known, format_string("%s", name));
        else if (known->count == (size_t)use->rest.count && strcmp(name, known->names[i]) != 0)
            FERRY_TRY(ferry_table_find(use->table, known->names[i], &use->rest.items[i], error));
    }
    return FERRY_OK;
}

static bool are_whole(const float *values, size_t count, float least, float most) {
    for (size_t i = 0; i < count; i++)
        if (values[i] != floorf(values[i]) || values[i] < least || values[i] > most)
            return false;
    return true;
}

/* The cells become `type` if they all fit it, and take a tensor's shape if they fill a sample. */
static ferry_status read_cells(const ferry_table *table, column_list columns, ferry_type type,
                               ferry_shape shape, source *made, ferry_error *error) {
    const int32_t rows = ferry_table_row_count(table);
    shape.dims[0] = 1;
    if (!shape.rank || ferry_shape_elements(&shape) != (size_t)columns.count)
        shape = (ferry_shape){2, {1, columns.count}};
    shape.dims[0] = rows;
    made->stored = (array){.type = FERRY_FLOAT32, .shape = shape};
    FERRY_TRY(array_measure(&made->stored, error));
    const size_t count = (size_t)rows * (size_t)columns.count;
    float *values = made->cells = allocate(count, sizeof *values);
    FERRY_TRY(ferry_table_read_numbers(table, columns.items, columns.count, values, error));
    if (type != FERRY_FLOAT32 &&
        (type == FERRY_UINT8 ? are_whole(values, count, 0, UINT8_MAX)
                             : are_whole(values, count, 1 - EXACT_LIMIT, EXACT_LIMIT - 1))) {
        made->cells = allocate(count, ferry_type_bits(type) / 8);
        for (size_t i = 0; i < count; i++)
            store_element(type, made->cells, i, values[i]);
        free(values);
        made->stored.type = type;
    }
    made->stored.data = made->cells;
    return array_measure(&made->stored, error);
}

static ferry_status name_classes(const ferry_table *table, int32_t column, const int32_t *classes,
                                 labels *names, ferry_error *error) {
    const int32_t rows = ferry_table_row_count(table);
    const char **texts = allocate((size_t)rows + 1, sizeof *texts);
    bool is_text = true;
    for (int32_t row = 0; row < rows; row++)
        texts[classes[row]] = ferry_table_text(table, row, column);
    for (const char **text = texts; *text; text++) {
        labels_append(names, format_string("%s", *text));
        for (const char *at = *text; is_text && *at; at += utf8_length(at))
            is_text = utf8_length(at);
    }
    free(texts);
    return is_text ? FERRY_OK
                   : FAIL(error, FERRY_BAD_DATA, "its classes are not UTF-8; save it as CSV UTF-8");
}

static ferry_status read_named(trainer *t, const ferry_table *table, int32_t column, source *made,
                               int32_t index, ferry_error *error) {
    if (t->has_named_targets && t->named_output != index)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "only one output's classes can be names; give the others as numbers from 0");
    t->has_named_targets = true;
    t->named_output = index;
    if (index && t->follows_model) { /* those are the first output's */
        labels_release(&t->class_names);
        t->follows_model = false;
    }
    labels names = {0};
    made->count = (size_t)ferry_table_row_count(table);
    made->cells = allocate(made->count, sizeof(int32_t));
    FERRY_TRY(ferry_table_read_classes(table, column, made->cells, error));
    ferry_status status = name_classes(table, column, made->cells, &names, error);
    if (status == FERRY_OK)
        status = classes_number(t, &names, made->cells, made->count, error);
    labels_release(&names);
    return status;
}

static ferry_status read_target(trainer *t, const ferry_table *table, column_list columns,
                                source *made, int32_t index, ferry_error *error) {
    const ferry_session *session = t->work.session;
    const ferry_loss_kind kind =
        ferry_loss_describe(ferry_session_loss(session, index)->loss)->kind;
    ferry_shape shape = ferry_session_output(session, index)->shape;
    if (kind != FERRY_FOR_VALUES && columns.count == 1 &&
        !ferry_table_holds_numbers(table, columns.items[0]))
        return read_named(t, table, columns.items[0], made, index, error);
    shape.dims[0] = 1;
    bool has_indices = ferry_shape_elements(&shape) != (size_t)columns.count;
    shape.rank -= has_indices && shape.rank;
    return read_cells(table, columns, has_indices ? FERRY_INT32 : FERRY_FLOAT32, shape, made,
                      error);
}

static ferry_status read_input(trainer *t, dataset *data, int32_t index, table_use *use,
                               ferry_error *error) {
    const settings *given = t->given;
    const ferry_tensor *input = ferry_session_input(t->work.session, index);
    source *made = &data->inputs[index];
    bool holds_targets = !(data == &t->data ? given->targets : given->validation_targets).count;
    for (int32_t i = 0; i < index; i++)
        holds_targets &= !is_table(data->inputs[i].path);
    if (holds_targets)
        FERRY_TRY(take_targets(t, use, error));
    for (size_t i = 0; i < given->dropped_columns.count; i++)
        FERRY_TRY(take_columns(use, given->dropped_columns.items[i], NULL, error));
    list_rest(use);
    ferry_shape sample = input->shape;
    sample.dims[0] = 1;
    if (!use->rest.count ||
        (input->open_axes <= 1 && ferry_shape_elements(&sample) != (size_t)use->rest.count))
        return FAIL(
            error, FERRY_BAD_DATA,
            "%d columns are left for %s, which takes %zu; see --target-column and --drop-column",
            use->rest.count, port_text(t->work.session, INPUTS, index).text,
            ferry_shape_elements(&sample));
    FERRY_TRY(follow_training_columns(t, data == &t->data, use, error));
    ferry_type type = given->mean.count || given->std.count                ? FERRY_UINT8
                      : is_float(input->type) || input->quantization.count ? FERRY_FLOAT32
                                                                           : FERRY_INT32;
    FERRY_TRY(read_cells(use->table, use->rest, type, sample, made, error));
    for (int32_t i = 0; i < t->output_count; i++) {
        if (!use->targets[i].count)
            continue;
        data->targets[i].path = made->path;
        FERRY_TRY(read_target(t, use->table, use->targets[i], &data->targets[i], i, error));
    }
    return FERRY_OK;
}

static ferry_status read_own_target(trainer *t, dataset *data, int32_t index, table_use *use,
                                    ferry_error *error) {
    FERRY_TRY(take_targets(t, use, error));
    list_rest(use);
    column_list columns = use->targets[index].count ? use->targets[index] : use->rest;
    return read_target(t, use->table, columns, &data->targets[index], index, error);
}

typedef ferry_status table_reader(trainer *t, dataset *data, int32_t index, table_use *use,
                                  ferry_error *error);

static ferry_status with_table(trainer *t, dataset *data, int32_t index, const char *path,
                               table_reader *read, ferry_error *error) {
    table_use use = {0};
    mapped_file file;
    ferry_status status = map_file(path, &file, error);
    if (status == FERRY_OK)
        status = after_reading(
            &file, ferry_table_create(file.bytes, file.count, NULL, &use.table, error), error);
    unmap_file(&file);
    use.is_taken = allocate((size_t)ferry_table_column_count(use.table), sizeof *use.is_taken);
    use.targets = allocate((size_t)t->output_count, sizeof *use.targets);
    if (status == FERRY_OK)
        status = read(t, data, index, &use, error);
    for (int32_t i = 0; i < t->output_count; i++)
        free(use.targets[i].items);
    free(use.targets);
    free(use.is_taken);
    free(use.rest.items);
    ferry_table_destroy(use.table);
    return within(status, error, path);
}

ferry_status table_read_input(trainer *t, dataset *data, int32_t index, ferry_error *error) {
    return with_table(t, data, index, data->inputs[index].path, read_input, error);
}

ferry_status table_read_target(trainer *t, dataset *data, int32_t index, ferry_error *error) {
    return with_table(t, data, index, data->targets[index].path, read_own_target, error);
}
