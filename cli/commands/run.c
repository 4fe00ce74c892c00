/* ferry run: one run or a stream of them, whose outputs are saved, summarised or shown as classes.
 */
#include "clashes.h"
#include "commands/commands.h"
#include "data/convert.h"
#include "data/labels.h"
#include "data/write.h"
#include "matching.h"
#include "stream.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TOP = 5, SHOWN_VALUES = 12, SHOWN_ROWS = 100 };

static void print_value(const ferry_tensor *tensor, const void *data, size_t index) {
    if (tensor->type == FERRY_INT64 && !tensor->quantization.count)
        printf(" %" PRId64, ((const int64_t *)data)[index]);
    else if (tensor->type == FERRY_COMPLEX64)
        printf(" %.6g%+.6gi", ((const float *)data)[2 * index],
               ((const float *)data)[2 * index + 1]);
    else if (tensor->type == FERRY_COMPLEX128)
        printf(" %.6g%+.6gi", ((const double *)data)[2 * index],
               ((const double *)data)[2 * index + 1]);
    else if (tensor->type == FERRY_UINT64)
        printf(" %" PRIu64, ((const uint64_t *)data)[index]);
    else if (tensor->type == FERRY_BOOL)
        fputs(((const uint8_t *)data)[index] ? " true" : " false", stdout);
    else
        printf(" %.*g", is_float(tensor->type) || tensor->quantization.count ? 6 : 10,
               element_as_real(tensor, data, index));
}

static void print_summary(const ferry_tensor *tensor, const void *data) {
    size_t count = ferry_tensor_elements(tensor), largest = 0, not_numbers = 0;
    double low = INFINITY, high = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = element_as_real(tensor, data, i);
        largest = value > high ? i : largest;
        low = fmin(low, value);
        high = fmax(high, value);
        sum += value;
        not_numbers += isnan(value) != 0;
    }
    fputs(count ? "  values" : "  empty", stdout);
    for (size_t i = 0; i < count && i < SHOWN_VALUES; i++)
        print_value(tensor, data, i);
    puts(count > SHOWN_VALUES ? " ..." : "");
    if (count > 1)
        printf("  %smin %.6g, mean %.6g, max %.6g at index %zu\n",
               is_complex(tensor->type) ? "magnitudes: " : "", low, sum / (double)count, high,
               largest);
    if (not_numbers)
        printf("  %zu NaN\n", not_numbers);
}

static void print_strings(const ferry_string *strings, size_t count) {
    for (size_t i = 0; i < count && i < SHOWN_ROWS; i++) {
        char *text = memcpy(allocate(strings[i].bytes + 1, 1), strings[i].data, strings[i].bytes);
        fputs("  \"", stdout);
        for (const char *part = text; part <= text + strings[i].bytes; part += strlen(part) + 1) {
            fputs(part > text ? "\\x00" : "", stdout);
            print_escaped(stdout, part);
        }
        puts("\"");
        free(text);
    }
    if (count == 0)
        puts("  empty");
    if (count > SHOWN_ROWS)
        printf("  and %zu more, which -o saves\n", count - SHOWN_ROWS);
}

typedef struct score {
    double value;
    size_t label;
} score;

static int best_first(const void *left, const void *right) {
    const score *a = left, *b = right;
    double first = isnan(a->value) ? -INFINITY : a->value;
    double second = isnan(b->value) ? -INFINITY : b->value;
    if (first != second)
        return first > second ? -1 : 1;
    return a->label < b->label ? -1 : 1;
}

/* The length of the last axis longer than 1, so that [1, 1000, 1, 1] has 1000 classes. */
static size_t class_count(const ferry_shape *shape) {
    int32_t axis = shape->rank - 1;
    while (axis > 0 && shape->dims[axis] == 1)
        axis--;
    return axis >= 0 ? (size_t)shape->dims[axis] : 1;
}

static void print_classes(const ferry_tensor *tensor, const void *data, size_t classes,
                          const labels *names, size_t top) {
    size_t rows = classes ? ferry_tensor_elements(tensor) / classes : 0;
    score *scores = allocate(classes, sizeof *scores);
    for (size_t row = 0; row < rows && row < SHOWN_ROWS; row++) {
        for (size_t i = 0; i < classes; i++)
            scores[i] = (score){element_as_real(tensor, data, row * classes + i), i};
        qsort(scores, classes, sizeof *scores, best_first);
        if (rows > 1)
            printf("row %zu\n", row);
        for (size_t i = 0; i < top && i < classes; i++) {
            size_t label = scores[i].label;
            if (names->count == classes && *names->names[label])
                printf("%-20s", printable(names->names[label]).text);
            else
                printf("class %-14zu", label);
            printf(" %.4f\n", scores[i].value);
        }
    }
    if (rows > SHOWN_ROWS)
        printf("and %zu more rows, which -o saves\n", rows - SHOWN_ROWS);
    free(scores);
}

static ferry_status fit_labels(const ferry_session *session, labels *names, ferry_error *error) {
    int32_t count = ferry_session_output_count(session);
    for (int32_t i = 0; i < count; i++)
        if (labels_fit(names, class_count(&ferry_session_output(session, i)->shape)))
            return FERRY_OK;
    return FAIL(error, FERRY_BAD_DATA,
                "it has %zu label%s, one to a line, but no output has that many classes%s%s",
                labels_named(names), plural(labels_named(names)), count ? ": the first is " : "",
                count ? port_text(session, OUTPUTS, 0).text : "");
}

/* The model's own labels are a courtesy: if they do not fit, the output is shown without. */
static labels stored_labels(const ferry_session *session, int32_t index) {
    const char *text = ferry_session_labels(session, index);
    labels names = {0};
    ferry_error ignored;
    if (text && (labels_parse(text, strlen(text), &names, &ignored) != FERRY_OK ||
                 !labels_fit(&names, class_count(&ferry_session_output(session, index)->shape))))
        labels_release(&names);
    return names;
}

static void print_outputs(const settings *given, const workload *work, const run_result *results,
                          const labels *listed) {
    const ferry_session *session = work->session;
    int32_t count = ferry_session_output_count(session);
    for (int32_t i = 0; i < count; i++) {
        const ferry_tensor *tensor = &results[i].tensor;
        const void *data = results[i].data;
        size_t classes = class_count(&ferry_session_output(session, i)->shape);
        labels stored = given->labels ? (labels){0} : stored_labels(session, i);
        const labels *names = given->labels ? listed : &stored;
        bool as_classes = tensor->type != FERRY_STRING &&
                          (names->count ? classes == names->count : given->top > 0);
        if (!as_classes || count > 1)
            printf("%s%s%s\n", port_text(session, OUTPUTS, i).text,
                   work->frame_count ? ", frame after frame" : "",
                   tensor->quantization.count ? ", dequantised" : "");
        if (as_classes)
            print_classes(tensor, data, classes, names,
                          given->top ? (size_t)given->top : DEFAULT_TOP);
        else if (tensor->type == FERRY_STRING)
            print_strings(data, ferry_tensor_elements(tensor));
        else
            print_summary(tensor, data);
        labels_release(&stored);
    }
}

static ferry_status save_outputs(const settings *given, const ferry_session *session,
                                 const run_result *results, ferry_error *error) {
    ferry_status status = make_folders(given->output, error);
    for (int32_t i = 0; status == FERRY_OK && i < ferry_session_output_count(session); i++) {
        char *path = output_path(given, i);
        status = npy_write(path, &results[i].tensor, results[i].data, error);
        free(path);
    }
    return status;
}

static ferry_status run_once(const workload *work, run_result *results, ferry_error *error) {
    FERRY_TRY(ferry_session_run(work->session, error));
    for (int32_t i = 0; i < ferry_session_output_count(work->session); i++)
        results[i] = (run_result){*ferry_session_output(work->session, i),
                                  ferry_session_output_data(work->session, i)};
    return FERRY_OK;
}

static ferry_status run_and_show(const settings *given, const workload *work, labels *names,
                                 run_result *results, ferry_error *error) {
    FERRY_TRY(work->frame_count ? stream_run(work, results, error)
                                : run_once(work, results, error));
    if (given->output)
        FERRY_TRY(save_outputs(given, work->session, results, error));
    if (given->labels)
        FERRY_TRY(within(fit_labels(work->session, names, error), error, given->labels));
    if (!given->output || given->labels || given->top)
        print_outputs(given, work, results, names);
    return FERRY_OK;
}

static ferry_status run(const settings *given, workload *work, labels *names, ferry_error *error) {
    FERRY_TRY(workload_open_model(given, work, error));
    if (given->labels)
        FERRY_TRY(labels_read(given->labels, names, error));
    FERRY_TRY(workload_start_session(work, NULL, error));
    FERRY_TRY(workload_load_inputs(given, work, false, error));
    int32_t count = ferry_session_output_count(work->session);
    run_result *results = allocate((size_t)count, sizeof *results);
    ferry_status status = run_and_show(given, work, names, results, error);
    for (int32_t i = 0; i < count; i++)
        run_result_release(&results[i]);
    free(results);
    return status;
}

ferry_status command_run(const settings *given, ferry_error *error) {
    workload work;
    labels names = {0};
    ferry_status status = run(given, &work, &names, error);
    labels_release(&names);
    workload_close(&work);
    return status;
}
