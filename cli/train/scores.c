#include "train/scores.h"

#include "matching.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PRINTED_CLASSES = 20 };

static double accuracy_of(const ferry_class_score *score) {
    return (double)score->right / (double)score->count;
}

static int worst_first(const void *a, const void *b) {
    const ferry_class_score *x = *(const ferry_class_score *const *)a;
    const ferry_class_score *y = *(const ferry_class_score *const *)b;
    return (accuracy_of(x) != accuracy_of(y) ? accuracy_of(x) < accuracy_of(y) : x < y) ? -1 : 1;
}

static void print_output(const trainer *t, int32_t index, const ferry_class_score *scores,
                         int32_t classes) {
    const ferry_class_score **shown = allocate((size_t)classes, sizeof(void *));
    const char *attached = ferry_session_labels(t->work.session, index);
    size_t count = 0;
    labels own = {0};
    if (attached)
        labels_parse(attached, strlen(attached), &own, &(ferry_error){0});
    const labels *names =
        labels_fit(&own, (size_t)classes) || index != t->named_output ? &own : &t->class_names;
    for (int32_t i = 0; i < classes; i++)
        if (scores[i].count)
            shown[count++] = &scores[i];
    if (count > PRINTED_CLASSES)
        qsort(shown, count, sizeof(void *), worst_first);
    printf("accuracy for %s%s%s:\n", count > PRINTED_CLASSES ? "the worst classes" : "each class",
           t->output_count > 1 ? " of " : "",
           t->output_count > 1 ? port_text(t->work.session, OUTPUTS, index).text : "");
    for (size_t i = 0; i < count && i < PRINTED_CLASSES; i++) {
        size_t label = (size_t)(shown[i] - scores);
        bool is_named = names->count == (size_t)classes;
        printf("%8.2f%% of %-6" PRIu64 " %zu%s%s\n", 100 * accuracy_of(shown[i]), shown[i]->count,
               label, is_named ? " " : "", is_named ? printable(names->names[label]).text : "");
    }
    labels_release(&own);
    free(shown);
}

void print_class_scores(const trainer *t) {
    for (int32_t i = 0, classes = 0; i < t->output_count; i++) {
        const ferry_class_score *scores = ferry_session_class_scores(t->work.session, i, &classes);
        if (scores)
            print_output(t, i, scores, classes);
    }
}

json_t *class_scores_as_json(const trainer *t) {
    json_t *all = json_array();
    bool has_classes = false;
    for (int32_t i = 0, classes = 0; i < t->output_count; i++) {
        const ferry_class_score *scores = ferry_session_class_scores(t->work.session, i, &classes);
        json_t *list = json_array();
        for (int32_t k = 0; k < classes; k++)
            json_array_append_new(list, scores[k].count ? json_of_number(accuracy_of(&scores[k]))
                                                        : json_null());
        json_array_append_new(all, list);
        has_classes |= classes > 0;
    }
    if (!has_classes)
        json_decref(all);
    return has_classes ? all : NULL;
}
