#include "train/losses.h"

#include "ferry/losses.h"
#include "matching.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_word(const char *text, const char *word) {
    text += strspn(text, " ");
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !text[length + strspn(text + length, " ")];
}

static ferry_status parse_loss(const char *text, ferry_loss *loss, ferry_error *error) {
    char known[128] = "";
    for (*loss = 1; ferry_loss_describe(*loss); ++*loss) {
        const ferry_loss_info *info = ferry_loss_describe(*loss);
        size_t used = strlen(known);
        if (info->kind == FERRY_FOR_DERIVATIVES)
            continue;
        if (is_word(text, info->name))
            return FERRY_OK;
        snprintf(known + used, sizeof known - used, "%s%s", used ? "|" : "", info->name);
    }
    return FAIL(error, USAGE_ERROR, "--loss takes %s, not \"%s\"", known, text);
}

/* A new head follows this loss, so among named ones a cross entropy wins. */
ferry_status losses_choose_main(const settings *given, ferry_loss *loss, ferry_error *error) {
    int best = -1;
    *loss = 0;
    for (size_t i = 0; i < given->losses.count; i++) {
        const char *text = given->losses.items[i], *sign = strrchr(text, '=');
        ferry_loss found = 0;
        FERRY_TRY(parse_loss(sign ? sign + 1 : text, &found, error));
        int rank = sign ? ferry_loss_describe(found)->kind != FERRY_FOR_VALUES : 2;
        bool replaces = rank > best || !sign;
        *loss = replaces ? found : *loss;
        best = replaces ? rank : best;
    }
    return FERRY_OK;
}

bool losses_are_balanced(const settings *given) {
    return given->class_weights.count == 1 && is_word(given->class_weights.items[0], "balanced");
}

/* One value without a name is `shared` by every output that has none of its own.
 * Several go to the outputs in order. */
static ferry_status spread(const ferry_session *session, const char *option,
                           const string_list *list, const char **values, const char **shared,
                           ferry_error *error) {
    const int32_t outputs = ferry_session_output_count(session);
    size_t unnamed = 0;
    int32_t next = 0;
    for (size_t i = 0; i < list->count; i++) {
        const char *text = list->items[i], *sign = strrchr(text, '=');
        *shared = sign ? *shared : text;
        unnamed += !sign;
        if (!sign)
            continue;
        char *name = format_string("%.*s", (int)(sign - text), text);
        int32_t index = ferry_session_find_output(session, name);
        free(name);
        if (index < 0)
            return FAIL(error, FERRY_BAD_DATA, "--%s %s: no output has that name; the first is %s",
                        option, text, port_text(session, OUTPUTS, 0).text);
        values[index] = sign + 1;
    }
    if (unnamed < 2 || outputs == 1) /* the last wins, as for any option */
        return FERRY_OK;
    *shared = NULL;
    for (size_t i = 0; i < list->count; i++) {
        while (next < outputs && values[next])
            next++;
        if (strchr(list->items[i], '='))
            continue;
        if (next == outputs)
            return FAIL(error, USAGE_ERROR, "--%s has more values than the model's %d outputs",
                        option, outputs);
        values[next] = list->items[i];
    }
    return FERRY_OK;
}

/* The library takes 0 for a default, so a 0 that is meant becomes `least`. */
static bool parse_number(const char *text, float least, float *value) {
    char *end;
    *value = strtof(text, &end);
    bool is_sound = end != text && !end[strspn(end, " ")] && isfinite(*value) && *value >= 0;
    *value = fmaxf(*value, least);
    return is_sound;
}

static bool read_loss(const char *text, ferry_output_loss *loss) {
    return parse_loss(text, &loss->loss, &(ferry_error){0}) == FERRY_OK;
}

static bool read_weight(const char *text, ferry_output_loss *loss) {
    return parse_number(text, FLT_MIN, &loss->weight);
}

static bool read_delta(const char *text, ferry_output_loss *loss) {
    return parse_number(text, 0, &loss->huber_delta) && loss->huber_delta > 0;
}

static bool read_smoothing(const char *text, ferry_output_loss *loss) {
    return parse_number(text, 0, &loss->label_smoothing) && loss->label_smoothing <= 1;
}

static bool read_ignored(const char *text, ferry_output_loss *loss) {
    char *end;
    long long label = strtoll(text, &end, 10);
    loss->ignores_label = true;
    loss->ignored_label = (int32_t)label;
    return end != text && !end[strspn(end, " ")] && label == loss->ignored_label;
}

static bool read_class_weights(const char *text, ferry_output_loss *loss) {
    float *weights = allocate(strlen(text) + 1, sizeof *weights);
    loss->class_weights = weights;
    for (char *end = NULL; *text; text = end + (*end == ',')) {
        weights[loss->class_count++] = strtof(text, &end);
        if (end == text)
            return false;
        end += strspn(end, " ");
    }
    return loss->class_count > 0;
}

#define OF(loss) (1U << (unsigned)FERRY_LOSS_##loss)

typedef struct loss_option {
    const char *name;
    size_t offset;
    bool (*read)(const char *text, ferry_output_loss *loss);
    const char *takes;
    unsigned losses; /* a bit for each that it means something to */
} loss_option;

static const loss_option options[] = {
    {"loss", offsetof(settings, losses), read_loss, "a loss", ~0U},
    {"loss-weight", offsetof(settings, loss_weights), read_weight, "a number from 0", ~0U},
    {"huber-delta", offsetof(settings, huber_deltas), read_delta, "a number above 0", OF(HUBER)},
    {"label-smoothing", offsetof(settings, label_smoothings), read_smoothing,
     "a number from 0 to 1, such as 0.1", OF(CCE) | OF(BCE)},
    {"ignore-label", offsetof(settings, ignored_labels), read_ignored, "a whole number", OF(CCE)},
    {"class-weight", offsetof(settings, class_weights), read_class_weights,
     "a number for each class, such as 1,2.5, or else only `balanced`", OF(CCE) | OF(BCE)},
};

static ferry_status read_option(const ferry_session *session, const loss_option *option,
                                const string_list *list, const char **values,
                                ferry_output_loss *losses, ferry_error *error) {
    const char *shared = NULL;
    bool is_used = false;
    FERRY_TRY(spread(session, option->name, list, values, &shared, error));
    for (int32_t i = 0; i < ferry_session_output_count(session); i++) {
        bool applies = option->losses >> (unsigned)losses[i].loss & 1U;
        const char *text = values[i] ? values[i] : applies ? shared : NULL;
        if (text && !applies)
            return FAIL(error, USAGE_ERROR, "--%s means nothing to %s, whose loss is %s",
                        option->name, port_text(session, OUTPUTS, i).text,
                        ferry_loss_describe(losses[i].loss)->name);
        if (text && !option->read(text, &losses[i]))
            return FAIL(error, USAGE_ERROR, "--%s takes %s, not \"%s\"", option->name,
                        option->takes, text);
        is_used |= text != NULL;
    }
    return is_used ? FERRY_OK
                   : FAIL(error, USAGE_ERROR, "--%s means nothing to the loss %s", option->name,
                          ferry_loss_describe(losses[0].loss)->name);
}

static bool is_plain(const ferry_output_loss *loss, const ferry_output_loss *before) {
    return loss->loss == before->loss && loss->weight == 1 && loss->huber_delta == 1 &&
           loss->label_smoothing == 0 && !loss->class_count && !loss->ignores_label;
}

ferry_status losses_apply(const settings *given, ferry_session *session, ferry_error *error) {
    const int32_t outputs = ferry_session_output_count(session);
    ferry_output_loss *losses = allocate((size_t)outputs, sizeof *losses);
    ferry_status status = FERRY_OK;
    for (int32_t i = 0; i < outputs; i++)
        losses[i] = *ferry_session_loss(session, i);
    for (size_t i = 0; status == FERRY_OK && i < COUNT_OF(options); i++) {
        const string_list *list = (const string_list *)((const char *)given + options[i].offset);
        if (!list->count || (list == &given->class_weights && losses_are_balanced(given)))
            continue;
        const char **values = allocate((size_t)outputs, sizeof *values);
        status = read_option(session, &options[i], list, values, losses, error);
        free(values);
    }
    for (int32_t i = 0; i < outputs; i++) {
        if (status == FERRY_OK && !is_plain(&losses[i], ferry_session_loss(session, i)))
            status = ferry_session_set_loss(session, i, &losses[i], error);
        free((void *)losses[i].class_weights);
    }
    free(losses);
    return status;
}
