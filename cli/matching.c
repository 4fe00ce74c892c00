#include "matching.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *side_word(side which) {
    return which == INPUTS ? "input" : "output";
}

int32_t side_count(const ferry_session *session, side which) {
    return which == INPUTS ? ferry_session_input_count(session)
                           : ferry_session_output_count(session);
}

phrase port_text(const ferry_session *session, side which, int32_t index) {
    const ferry_tensor *tensor = which == INPUTS ? ferry_session_input(session, index)
                                                 : ferry_session_output(session, index);
    phrase result;
    snprintf(result.text, sizeof result.text, "%s %d (\"%.100s\", %.120s)", side_word(which), index,
             printable(tensor->name).text, tensor_text(tensor).text);
    return result;
}

/* Ends the message with every input or output, as far as they fit. */
static ferry_status list_ports(const ferry_session *session, side which, ferry_error *error) {
    for (int32_t i = 0; i < side_count(session, which); i++) {
        size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used, "%s %s",
                 i ? "," : "; the model has", port_text(session, which, i).text);
    }
    return error->status;
}

/* Both a name and a path may hold '=', so each one is tried. Returns -1 for no name. */
static int32_t find_name(const ferry_session *session, side which, const char *argument,
                         const char **value) {
    *value = argument;
    for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '=')) {
        char *name = format_string("%.*s", (int)(sign - argument), argument);
        int32_t index = which == INPUTS ? ferry_session_find_input(session, name)
                                        : ferry_session_find_output(session, name);
        free(name);
        if (index >= 0 && sign > argument) {
            *value = sign + 1;
            return index;
        }
    }
    return -1;
}

static ferry_status match_named(const ferry_session *session, side which, const char *argument,
                                const char **values, ferry_error *error) {
    const char *value;
    int32_t index = find_name(session, which, argument, &value);
    if (index < 0 && strchr(argument, '=') && access(argument, F_OK) != 0) {
        set_error(error, FERRY_BAD_DATA, "no %s is named \"%.*s\"", side_word(which),
                  (int)strcspn(argument, "="), argument);
        return list_ports(session, which, error);
    }
    if (index >= 0 && values[index])
        return FAIL(error, FERRY_BAD_DATA, "%s is given twice",
                    port_text(session, which, index).text);
    if (index >= 0)
        values[index] = value;
    return FERRY_OK;
}

ferry_status match_arguments(const ferry_session *session, side which, const string_list *arguments,
                             const char **values, ferry_error *error) {
    for (size_t i = 0; i < arguments->count; i++)
        FERRY_TRY(match_named(session, which, arguments->items[i], values, error));
    int32_t next = 0, count = side_count(session, which);
    for (size_t i = 0; i < arguments->count; i++) {
        const char *value;
        if (find_name(session, which, arguments->items[i], &value) >= 0)
            continue;
        while (next < count && values[next])
            next++;
        if (next == count) {
            set_error(error, FERRY_BAD_DATA, "%s: no %s is left for it", value, side_word(which));
            return list_ports(session, which, error);
        }
        values[next] = value;
    }
    return FERRY_OK;
}

ferry_status require_all_inputs(const ferry_session *session, const char *const *values,
                                const char *option, ferry_error *error) {
    for (int32_t i = 0; i < ferry_session_input_count(session); i++)
        if (!values[i])
            return FAIL(error, FERRY_BAD_DATA, "%s is missing; give it a file with %s",
                        port_text(session, INPUTS, i).text, option);
    return FERRY_OK;
}

static ferry_shape without_ones(const ferry_shape *shape) {
    ferry_shape result = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            result.dims[result.rank++] = shape->dims[axis];
    return result;
}

bool shapes_agree(const ferry_shape *a, const ferry_shape *b) {
    ferry_shape first = without_ones(a), second = without_ones(b);
    return ferry_shape_equal(&first, &second);
}

static ferry_shape with_one_at(ferry_shape shape, int32_t axis) {
    if (shape.rank == FERRY_MAX_RANK)
        return shape;
    memmove(shape.dims + axis + 1, shape.dims + axis,
            (size_t)(shape.rank - axis) * sizeof(int32_t));
    shape.dims[axis] = 1;
    shape.rank++;
    return shape;
}

static bool differs_only_where_open(const ferry_tensor *input, const ferry_shape *shape) {
    bool fits = shape->rank == input->shape.rank;
    for (int32_t axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->dims[axis] == input->shape.dims[axis] || (input->open_axes >> axis & 1U);
    return fits;
}

ferry_status fit_input(ferry_session *session, int32_t index, ferry_shape shape, bool keep_batch,
                       ferry_error *error) {
    const ferry_tensor *input = ferry_session_input(session, index);
    if (ferry_shape_equal(&shape, &input->shape) ||
        (shape.rank != input->shape.rank && shapes_agree(&shape, &input->shape)))
        return FERRY_OK;
    /* The library has the last word on a shape of the right rank, and says what is wrong. */
    if (shape.rank == input->shape.rank)
        return ferry_session_resize_input(session, index, shape, error);
    /* An unranked input takes any. */
    if (ferry_session_resize_input(session, index, shape, NULL) == FERRY_OK)
        return FERRY_OK;
    ferry_shape batched = keep_batch ? shape : with_one_at(shape, 0);
    const ferry_shape readings[] = {batched, with_one_at(shape, shape.rank),
                                    with_one_at(batched, batched.rank)};
    for (size_t i = 0; i < COUNT_OF(readings); i++)
        if (differs_only_where_open(input, &readings[i]))
            return ferry_session_resize_input(session, index, readings[i], error);
    return FAIL(error, FERRY_BAD_DATA, "the shape %s does not fit %s", dims_text(&shape).text,
                port_text(session, INPUTS, index).text);
}

ferry_status parse_shape_text(const char *text, ferry_shape *shape, ferry_error *error) {
    static const char separators[] = "xX, \t[]()";
    *shape = (ferry_shape){0};
    for (const char *at = text + strspn(text, separators); *at; at += strspn(at, separators)) {
        char *end;
        long long length = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || length > INT32_MAX || shape->rank == FERRY_MAX_RANK)
            return FAIL(error, USAGE_ERROR,
                        "--shape takes up to %d lengths, as 1x28x28, not \"%s\"", FERRY_MAX_RANK,
                        text);
        shape->dims[shape->rank++] = (int32_t)length;
        at = end;
    }
    return FERRY_OK;
}
