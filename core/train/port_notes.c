#include "train/port_notes.h"

#include "base/text.h"
#include "train/training.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* The length of the last axis longer than 1, so that [1, 1000, 1, 1] has 1000 classes. */
static int32_t class_count(const ferry_session *self, int32_t output) {
    const ferry_shape *shape = &self->outputs[output].tensor.shape;
    int32_t axis = shape->rank - 1;
    while (axis > 1 && shape->dims[axis] == 1)
        axis--;
    return axis > 0 ? shape->dims[axis] : 1;
}

/* Takes a line off the front, and trims it. */
static span next_line(const char **text) {
    span line = {*text, strcspn(*text, "\r\n")};
    *text += line.length;
    *text += strncmp(*text, "\r\n", 2) == 0 ? 2 : **text != '\0';
    while (line.length && isspace((unsigned char)*line.start))
        line.start++, line.length--;
    while (line.length && isspace((unsigned char)line.start[line.length - 1]))
        line.length--;
    return line;
}

/* Reads labels as people save them. An empty line holds the place of a class, unless the other
 * lines name them all. */
typedef struct label_reader {
    const char *rest;
    bool skips_empty;
} label_reader;

static label_reader read_labels(const char *text, int32_t classes) {
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    int32_t named = 0;
    for (const char *rest = text; *rest;)
        named += next_line(&rest).length > 0;
    return (label_reader){text, named == classes};
}

static span next_label(label_reader *from) {
    span name = next_line(&from->rest);
    while (from->skips_empty && !name.length && *from->rest)
        name = next_line(&from->rest);
    return name;
}

static ferry_status compare_labels(const port_note *stored, const port_note *given, int32_t classes,
                                   ferry_error *error) {
    label_reader first = read_labels(stored->labels, classes);
    label_reader second = read_labels(given->labels, classes);
    for (int32_t i = 0; *first.rest || *second.rest; i++) {
        span was = next_label(&first), is = next_label(&second);
        if (was.length != is.length || memcmp(was.start, is.start, is.length) != 0)
            return FAIL(error, FERRY_BAD_DATA,
                        "the checkpoint has other classes: its class %d is \"%.*s\", not \"%.*s\"",
                        i, SPAN_ARGUMENTS(was), SPAN_ARGUMENTS(is));
    }
    return FERRY_OK;
}

static void append_scaling(ferry_error *error, const port_note *note) {
    for (int32_t i = 0; i < note->count; i++)
        error_append(error, "%s%.8g", i ? "," : "mean ", note->mean[i]);
    for (int32_t i = 0; i < note->count; i++)
        error_append(error, "%s%.8g", i ? "," : " and std ", note->std[i]);
}

static ferry_status compare_scaling(const port_note *stored, const port_note *given,
                                    ferry_error *error) {
    bool same = stored->count == given->count || stored->count == 1 || given->count == 1;
    for (int32_t i = 0; same && (i < stored->count || i < given->count); i++)
        same = stored->mean[i % stored->count] == given->mean[i % given->count] &&
               stored->std[i % stored->count] == given->std[i % given->count];
    if (same)
        return FERRY_OK;
    error_write(error, FERRY_BAD_DATA, "the checkpoint has another scaling: ");
    append_scaling(error, stored);
    error_append(error, ", not ");
    append_scaling(error, given);
    return FERRY_BAD_DATA;
}

static ferry_status compare(const ferry_session *self, const port_note *stored,
                            const port_note *given, ferry_error *error) {
    if (stored->labels && given->labels)
        return compare_labels(stored, given, class_count(self, given->index), error);
    if (stored->count > 0 && given->count > 0)
        return compare_scaling(stored, given, error);
    return FAIL(error, FERRY_BAD_DATA, "only one of the two describes this input or output");
}

static ferry_status check_note(const ferry_session *self, const port_note *note,
                               ferry_error *error) {
    if (note->side == SIDE_OUTPUT)
        return port_check_index("output", note->index, self->graph->output_count, error);
    FERRY_TRY(port_check_index("input", note->index, self->graph->input_count, error));
    if (note->count < 1 || note->count > MOST_NORMALIZED_CHANNELS || !note->mean || !note->std)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "a scaling has a mean and a std, once or for each of up to %d channels",
                    MOST_NORMALIZED_CHANNELS);
    for (int32_t i = 0; i < note->count; i++)
        if (!isfinite(note->mean[i]) || !isnormal(note->std[i]))
            return FAIL(error, FERRY_BAD_ARGUMENT, "mean %g and std %g cannot scale pixels",
                        note->mean[i], note->std[i]);
    return FERRY_OK;
}

static bool copy_values(pool *memory, port_note *note) {
    if (note->side == SIDE_OUTPUT) {
        note->labels = pool_text(memory, note->labels, strlen(note->labels));
        return note->labels;
    }
    note->mean = pool_copy(memory, note->mean, (size_t)note->count * sizeof(float));
    note->std = pool_copy(memory, note->std, (size_t)note->count * sizeof(float));
    return note->mean && note->std;
}

ferry_status session_add_note(ferry_session *self, const port_note **list, port_note note,
                              ferry_error *error) {
    FERRY_TRY(check_note(self, &note, error));
    note.subgraph = self->trainable.subgraph;
    port_note hidden = notes_find(*list, note.subgraph, note.side, note.index);
    if (hidden.source == NOTE_RESUMED && note.source == NOTE_GIVEN)
        return compare(self, &hidden, &note, error);
    if (hidden.source != NOTE_IN_FILE && note.source == NOTE_RESUMED)
        FERRY_TRY(compare(self, &note, &hidden, error));
    /* Where the file says the same, it keeps its translations and its calibration. */
    port_note in_file =
        notes_find(self->trainable.model->notes, note.subgraph, note.side, note.index);
    note.edited = compare(self, &in_file, &note, NULL) != FERRY_OK;
    return copy_values(&self->note_memory, &note) && notes_add(list, &self->note_memory, note)
               ? FERRY_OK
               : FAIL_NO_MEMORY(error);
}

static ferry_status measure_names(const char *const *names, int32_t count, size_t *bytes,
                                  ferry_error *error) {
    for (int32_t i = 0; i < count; i++) {
        if (!names || !names[i] || strpbrk(names[i], "\r\n"))
            return FAIL(error, FERRY_BAD_ARGUMENT, "the name of class %d is not one line of text",
                        i);
        *bytes += strlen(names[i]) + 1;
    }
    return FERRY_OK;
}

ferry_status ferry_session_set_labels(ferry_session *session, int32_t index,
                                      const char *const *names, int32_t count, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("output", index, session->graph->output_count, error));
    if (count != class_count(session, index))
        return FAIL(error, FERRY_BAD_DATA, "there are %d labels, but output %d has %d classes",
                    count, index, class_count(session, index));
    size_t bytes = 1;
    FERRY_TRY(measure_names(names, count, &bytes, error));
    char *text = memory_allocate(&session->allocator, bytes), *end = text;
    if (!text)
        return FAIL_NO_MEMORY(error);
    *text = '\0';
    for (int32_t i = 0; i < count; i++)
        end = stpcpy(stpcpy(end, names[i]), "\n");
    port_note note = {.side = SIDE_OUTPUT, .index = index, .source = NOTE_GIVEN, .labels = text};
    ferry_status status = session_add_note(session, &session->notes, note, error);
    memory_release(&session->allocator, text);
    return status;
}

ferry_status ferry_session_set_normalization(ferry_session *session, int32_t index,
                                             const float *mean, const float *std, int32_t count,
                                             ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("input", index, session->graph->input_count, error));
    const ferry_shape *shape = &session->inputs[index].tensor.shape;
    bool fits = count == 1;
    for (int32_t axis = 1; axis < shape->rank; axis++)
        fits |= shape->dims[axis] == count;
    if (!fits)
        return FAIL(error, FERRY_BAD_DATA, "input %d, of the shape %s, does not have %d channels",
                    index, shape_text(shape).text, count);
    port_note note = {
        .index = index, .source = NOTE_GIVEN, .count = count, .mean = mean, .std = std};
    return session_add_note(session, &session->notes, note, error);
}

ferry_status check_same_split(float stored, float given, ferry_error *error) {
    if (stored >= 0 && given >= 0 && stored != given)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint's validation split is %g, not %g",
                    stored, given);
    return FERRY_OK;
}

ferry_status ferry_session_set_validation_split(ferry_session *session, float share,
                                                ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    if (!(share >= 0 && share < 1))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the validation split is %g, but must be from 0 to below 1", share);
    if (session->split_is_resumed)
        FERRY_TRY(check_same_split(session->split, share, error));
    session->split = share;
    return FERRY_OK;
}
