#include "train/classes.h"

#include "train/tables.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The length of the last axis longer than 1, after the samples'. */
static size_t units_of(const trainer *t, int32_t index) {
    const ferry_tensor *output = ferry_session_output(t->work.session, index);
    for (int32_t axis = output ? output->shape.rank - 1 : 0; axis > 0; axis--)
        if (output->shape.dims[axis] != 1)
            return (size_t)output->shape.dims[axis];
    return 1;
}

static bool names_a_table(const string_list *arguments) {
    for (size_t i = 0; i < arguments->count; i++)
        if (is_table(arguments->items[i]))
            return true;
    return false;
}

ferry_status classes_choose(trainer *t, const char *attached, ferry_error *error) {
    labels *names = &t->class_names;
    size_t units = units_of(t, 0);
    if (t->given->labels) {
        FERRY_TRY(labels_read(t->given->labels, names, error));
        bool fits = false;
        for (int32_t i = 0; !fits && i < t->output_count; i++)
            fits = labels_fit(names, units_of(t, i));
        if (!fits)
            labels_fit(names, labels_named(names));
    } else if (attached && (!t->given->targets.count || names_a_table(&t->given->targets))) {
        ferry_error ignored;
        t->follows_model = labels_parse(attached, strlen(attached), names, &ignored) == FERRY_OK &&
                           (labels_fit(names, units) || (units == 1 && labels_fit(names, 2)));
        if (!t->follows_model)
            labels_release(names);
    }
    return FERRY_OK;
}

static int folded(char letter) {
    return strchr("_-/", letter) ? ' ' : tolower((unsigned char)letter);
}

/* As a label is often written when it names a folder. */
static bool is_alike(const char *a, const char *b) {
    while (*a && *b && folded(*a) == folded(*b))
        a++, b++;
    return !*a && !*b;
}

static bool is_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static size_t count_matches(const labels *names, const char *name,
                            bool (*matches)(const char *, const char *), int32_t *last) {
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++)
        if (matches(names->names[i], name)) {
            *last = (int32_t)i;
            count++;
        }
    return count;
}

static ferry_status find_class(trainer *t, const labels *folders, size_t index, int32_t *number,
                               ferry_error *error) {
    labels *names = &t->class_names;
    const char *name = folders->names[index];
    size_t count = count_matches(names, name, is_equal, number);
    if (!count)
        count = count_matches(names, name, is_alike, number);
    if (count > 1)
        return FAIL(error, FERRY_BAD_DATA,
                    "\"%s\" fits %zu of the classes; tell them apart in a file for --labels", name,
                    count);
    if (count)
        return FERRY_OK;
    if (units_of(t, t->named_output) == 1 && !*names->names[0]) {
        free(names->names[0]);
        names->names[ *number = 0] = format_string("%s", name);
        return FERRY_OK;
    }
    if (!t->follows_model)
        return FAIL(error, FERRY_BAD_DATA, "\"%s\" is not one of the classes being trained", name);
    return FAIL(error, FERRY_BAD_DATA,
                "\"%s\" is not one of the model's classes, such as \"%s\"; give --classes %zu for "
                "a new head, or other names with --labels",
                name, names->names[names->count - 1], folders->count);
}

ferry_status classes_number(trainer *t, const labels *found, int32_t *classes, size_t count,
                            ferry_error *error) {
    labels *names = &t->class_names;
    if (!names->count) {
        for (size_t i = 0; i < found->count; i++)
            labels_append(names, format_string("%s", found->names[i]));
        return FERRY_OK;
    }
    /* One unit's label names what it says yes to. The other class may have any name. */
    if (names->count == 1 && units_of(t, t->named_output) == 1) {
        labels_append(names, names->names[0]);
        names->names[0] = allocate(1, 1);
    }
    int32_t *numbers = allocate(found->count, sizeof *numbers);
    ferry_status status = FERRY_OK;
    for (size_t i = 0; status == FERRY_OK && i < found->count; i++)
        status = find_class(t, found, i, &numbers[i], error);
    for (size_t i = 0; i < count; i++)
        classes[i] = numbers[classes[i]];
    free(numbers);
    return status;
}

ferry_status classes_record(const trainer *t, ferry_error *error) {
    const labels *names = &t->class_names;
    const char *const *texts = (const char *const *)names->names;
    /* Beside --target, folders are only where the pictures lie. */
    if (t->follows_model || !names->count ||
        (t->given->targets.count && !t->given->labels && !t->has_named_targets))
        return FERRY_OK;
    for (int32_t i = t->named_output; i < t->output_count; i++) {
        size_t units = units_of(t, i);
        if (t->data.targets[i].kind && (units == names->count || (units == 1 && names->count == 2)))
            return ferry_session_set_labels(t->work.session, i, texts + names->count - units,
                                            (int32_t)units, error);
    }
    return FAIL(error, FERRY_BAD_DATA,
                "there are %zu labels, but no output with a target has that many classes",
                names->count);
}
