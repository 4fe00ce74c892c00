/* TFLite_Detection_PostProcess: decodes an SSD's boxes against its anchors, and suppresses those
 * that overlap a better one. Of equal scores, the earlier class and then the earlier box wins. */
#include "builtin/custom/custom.h"

#include <string.h>

enum { IN_ENCODINGS, IN_SCORES, IN_ANCHORS, INPUT_COUNT };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, OUTPUT_COUNT };
enum { MAX_RESULTS = 1 << 20 };

typedef struct box {
    float top, left, bottom, right;
} box;

typedef struct candidate {
    float score;
    int32_t anchor, label;
} candidate;

typedef struct detector {
    int64_t max_detections, classes_per_detection, detections_per_class, classes;
    bool per_class; /* the "regular" suppression; the "fast" one sees each box's best class only */
    float min_score, max_overlap;
    float scales[4]; /* y, x, height, width */
    size_t anchors;
    operand encodings, scores, priors;
    const ferry_cancel_flag *cancel;
    /* In the scratch memory. */
    box *boxes;
    candidate *heap, *found;
} detector;

static int64_t count_option(const ferry_operator *op, const char *key, double if_absent) {
    return clamp_integer(to_integer(attribute_number(op, key, if_absent)), -1, INT32_MAX);
}

static detector read_detector(const ferry_operands *operands) {
    static const char *const scale_keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    const ferry_operator *op = operands->op;
    detector d = {.max_detections = count_option(op, "max_detections", -1),
                  .classes_per_detection = count_option(op, "max_classes_per_detection", 1),
                  .detections_per_class = count_option(op, "detections_per_class", 100),
                  .classes = count_option(op, "num_classes", 0),
                  .per_class = attribute_number(op, "use_regular_nms", 0) != 0,
                  .min_score = (float)attribute_number(op, "nms_score_threshold", 0),
                  .max_overlap = (float)attribute_number(op, "nms_iou_threshold", 0),
                  .encodings = operand_input(operands, IN_ENCODINGS),
                  .scores = operand_input(operands, IN_SCORES),
                  .priors = operand_input(operands, IN_ANCHORS),
                  .cancel = operands->cancel};
    for (int i = 0; i < 4; i++)
        d.scales[i] = (float)attribute_number(op, scale_keys[i], 0);
    d.anchors = length_of(&d.priors, 0);
    return d;
}

static ferry_status check_options(const detector *d, ferry_error *error) {
    EXPECT(d->max_detections >= 0, "max_detections is missing or negative");
    EXPECT(d->classes > 0 && d->classes_per_detection > 0 && d->detections_per_class > 0,
           "num_classes, max_classes_per_detection and detections_per_class must be positive");
    EXPECT(d->max_overlap > 0 && d->max_overlap <= 1,
           "nms_iou_threshold is %g, but must be above 0 and at most 1", d->max_overlap);
    for (int i = 0; i < 4; i++)
        EXPECT(d->scales[i] > 0, "y_scale, x_scale, h_scale and w_scale must be positive");
    if (d->max_detections * d->classes_per_detection > MAX_RESULTS)
        return FAIL(error, FERRY_OVER_LIMIT, "it asks for more than %d results", MAX_RESULTS);
    return FERRY_OK;
}

static ferry_status check_inputs(const detector *d, ferry_error *error) {
    const ferry_shape *encodings = &d->encodings.shape;
    const ferry_shape *scores = &d->scores.shape;
    const ferry_shape *priors = &d->priors.shape;
    EXPECT(priors->rank == 2 && priors->dims[1] == 4,
           "the anchors have the shape %s, but must be [boxes, 4]", shape_text(priors).text);
    EXPECT(encodings->rank == 3 && encodings->dims[0] == 1 &&
               encodings->dims[1] == priors->dims[0] && encodings->dims[2] >= 4,
           "the boxes have the shape %s, but must be [1, %zu, 4 or more]",
           shape_text(encodings).text, d->anchors);
    EXPECT(
        scores->rank == 3 && scores->dims[0] == 1 && scores->dims[1] == priors->dims[0] &&
            (scores->dims[2] == d->classes || scores->dims[2] == d->classes + 1),
        "the scores have the shape %s, but must be [1, %zu, %lld], or have a background class too",
        shape_text(scores).text, d->anchors, (long long)d->classes);
    return FERRY_OK;
}

static size_t heap_room(const detector *d) {
    return d->anchors > (size_t)d->classes ? d->anchors : (size_t)d->classes;
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user;
    FERRY_TRY(expect_arity(operands, INPUT_COUNT, OUTPUT_COUNT, OUTPUT_COUNT, error));
    for (int32_t i = 0; i < INPUT_COUNT; i++)
        if (tensor_kind(operands->inputs[i]) != KIND_QUANTIZED)
            FERRY_TRY(expect_type(operands->inputs[i], FERRY_FLOAT32, error));
    detector d = read_detector(operands);
    FERRY_TRY(check_options(&d, error));
    FERRY_TRY(check_inputs(&d, error));
    int32_t results = (int32_t)(d.max_detections * d.classes_per_detection);
    for (int32_t i = 0; i < OUTPUT_COUNT; i++) {
        FERRY_TRY(expect_type(operands->outputs[i], FERRY_FLOAT32, error));
        operands->outputs[i]->shape = i == OUT_BOXES   ? (ferry_shape){3, {1, results, 4}}
                                      : i == OUT_COUNT ? (ferry_shape){1, {1}}
                                                       : (ferry_shape){2, {1, results}};
    }
    uint64_t bytes = (uint64_t)d.anchors * sizeof(box) +
                     ((uint64_t)heap_room(&d) + 2 * (uint64_t)d.max_detections) * sizeof(candidate);
    if (bytes != (size_t)bytes)
        return FAIL_NO_MEMORY(error);
    *scratch_bytes = (size_t)bytes;
    return FERRY_OK;
}

static box decode_box(const detector *d, size_t anchor) {
    float low[2];
    float high[2];
    for (size_t axis = 0; axis < 2; axis++) {
        size_t encoding = anchor * length_of(&d->encodings, 2) + axis;
        double side = get_real(&d->priors, anchor * 4 + 2 + axis);
        float center = (float)(get_real(&d->encodings, encoding) / d->scales[axis] * side +
                               get_real(&d->priors, anchor * 4 + axis));
        float half =
            (float)(exp(get_real(&d->encodings, encoding + 2) / d->scales[2 + axis]) * side / 2);
        low[axis] = center - half;
        high[axis] = center + half;
    }
    return (box){low[0], low[1], high[0], high[1]};
}

static float area(box b) {
    return fmaxf(b.bottom - b.top, 0) * fmaxf(b.right - b.left, 0);
}

static float overlap(box a, box b) {
    float shared = area((box){fmaxf(a.top, b.top), fmaxf(a.left, b.left), fminf(a.bottom, b.bottom),
                              fminf(a.right, b.right)});
    return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

static candidate candidate_of(const detector *d, size_t anchor, int64_t label) {
    size_t row_end = (anchor + 1) * length_of(&d->scores, 2);
    return (candidate){(float)get_real(&d->scores, row_end - (size_t)(d->classes - label)),
                       (int32_t)anchor, (int32_t)label};
}

static bool beats(candidate a, candidate b) {
    if (a.score != b.score)
        return a.score > b.score;
    return a.label != b.label ? a.label < b.label : a.anchor < b.anchor;
}

static void heap_push(candidate *heap, size_t *count, candidate item) {
    size_t at = (*count)++;
    for (; at > 0 && beats(item, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

static candidate heap_pop(candidate *heap, size_t *count) {
    candidate best = heap[0];
    candidate last = heap[--*count];
    size_t at = 0;
    for (size_t child = 1; child < *count; at = child, child = 2 * child + 1) {
        child += child + 1 < *count && beats(heap[child + 1], heap[child]);
        if (!beats(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

/* Takes up to `limit` boxes from the heap, the best first, and returns how many. */
static size_t suppress(const detector *d, size_t waiting, candidate *kept, int64_t limit) {
    size_t count = 0;
    while (waiting > 0 && count < (size_t)limit && !ferry_cancel_flag_is_set(d->cancel)) {
        candidate next = heap_pop(d->heap, &waiting);
        box *decoded = &d->boxes[next.anchor];
        *decoded = decode_box(d, (size_t)next.anchor);
        size_t rival = 0;
        while (rival < count && overlap(d->boxes[kept[rival].anchor], *decoded) <= d->max_overlap)
            rival++;
        if (rival == count)
            kept[count++] = next;
    }
    return count;
}

static void write_result(const detector *d, const ferry_operands *operands, size_t at,
                         candidate c) {
    memcpy((float *)operands->output_data[OUT_BOXES] + 4 * at, &d->boxes[c.anchor], sizeof(box));
    ((float *)operands->output_data[OUT_CLASSES])[at] = (float)c.label;
    ((float *)operands->output_data[OUT_SCORES])[at] = c.score;
}

static size_t detect_by_best_class(const detector *d, const ferry_operands *operands) {
    size_t waiting = 0;
    for (size_t anchor = 0; anchor < d->anchors && !ferry_cancel_flag_is_set(d->cancel); anchor++) {
        float best = -INFINITY;
        for (int64_t label = 0; label < d->classes; label++) {
            float score = candidate_of(d, anchor, label).score;
            best = score > best ? score : best;
        }
        if (best >= d->min_score)
            heap_push(d->heap, &waiting, (candidate){best, (int32_t)anchor, 0});
    }
    size_t count = suppress(d, waiting, d->found, d->max_detections);
    size_t slots = (size_t)d->classes_per_detection;
    for (size_t i = 0; i < count && !ferry_cancel_flag_is_set(d->cancel); i++) {
        waiting = 0;
        for (int64_t label = 0; label < d->classes; label++)
            heap_push(d->heap, &waiting, candidate_of(d, (size_t)d->found[i].anchor, label));
        for (size_t slot = 0; slot < slots && waiting > 0; slot++)
            write_result(d, operands, i * slots + slot, heap_pop(d->heap, &waiting));
    }
    return count;
}

/* Merges `added`, also sorted, into the `count` found so far, and returns how many are kept. */
static size_t merge(const detector *d, size_t count, const candidate *added, size_t added_count) {
    size_t limit = (size_t)d->max_detections;
    size_t total = count + added_count;
    for (size_t at = total; added_count > 0; at--) {
        bool old_is_last = count > 0 && beats(added[added_count - 1], d->found[count - 1]);
        candidate last = old_is_last ? d->found[--count] : added[--added_count];
        if (at <= limit)
            d->found[at - 1] = last;
    }
    return total < limit ? total : limit;
}

static size_t detect_per_class(const detector *d, const ferry_operands *operands) {
    candidate *of_class = d->found + d->max_detections;
    int64_t limit = clamp_integer(d->detections_per_class, 0, d->max_detections);
    size_t count = 0;
    for (int64_t label = 0;
         d->anchors > 0 && label < d->classes && !ferry_cancel_flag_is_set(d->cancel); label++) {
        size_t waiting = 0;
        for (size_t anchor = 0; anchor < d->anchors; anchor++) {
            candidate next = candidate_of(d, anchor, label);
            if (next.score >= d->min_score)
                heap_push(d->heap, &waiting, next);
        }
        count = merge(d, count, of_class, suppress(d, waiting, of_class, limit));
    }
    for (size_t i = 0; i < count; i++)
        write_result(d, operands, i, d->found[i]);
    return count;
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    detector d = read_detector(operands);
    d.boxes = operands->scratch;
    d.heap = (candidate *)(d.boxes + d.anchors);
    d.found = d.heap + heap_room(&d);
    for (int32_t i = 0; d.max_detections > 0 && i < OUT_COUNT; i++)
        memset(operands->output_data[i], 0, ferry_tensor_bytes(operands->outputs[i]));
    size_t count = (d.per_class ? detect_per_class : detect_by_best_class)(&d, operands);
    *(float *)operands->output_data[OUT_COUNT] = (float)count;
    return FERRY_OK;
}

const ferry_custom_operator custom_detection = {
    sizeof custom_detection, "TFLite_Detection_PostProcess", .infer = infer, .run = run};
