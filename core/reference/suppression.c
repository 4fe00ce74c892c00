/* Non-max suppression of one class of boxes, hard or soft. It computes in single precision, which
 * decides on which side of a threshold an overlap falls. */
#include "base/size.h"
#include "reference/kernels.h"

typedef struct candidate {
    int32_t box;
    float score;
} candidate;

size_t suppression_scratch_bytes(const ferry_operands *operands) {
    return size_times(ferry_tensor_elements(operands->inputs[1]), sizeof(candidate));
}

/* A box is two opposite corners, in either order. */
static float shared_length(const float *a, const float *b, int axis) {
    float end = fminf(fmaxf(a[axis], a[axis + 2]), fmaxf(b[axis], b[axis + 2]));
    float begin = fmaxf(fminf(a[axis], a[axis + 2]), fminf(b[axis], b[axis + 2]));
    return end > begin ? end - begin : 0;
}

static float area_of(const float *box) {
    return fabsf((box[2] - box[0]) * (box[3] - box[1]));
}

static float intersection_over_union(const float *a, const float *b) {
    float shared = shared_length(a, b, 0) * shared_length(a, b, 1);
    return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

static float setting(const kernel_call *call, int32_t position) {
    operand value = call_input(call, position);
    return value.tensor ? (float)get_real(&value, 0) : 0;
}

/* Of equal scores, the first is taken. */
static size_t best_of(const candidate *candidates, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = candidates[i].score > candidates[best].score ? i : best;
    return best;
}

/* Removes the chosen one and those that it suppresses, and returns how many are left. */
static size_t suppress(const kernel_call *call, candidate *candidates, size_t count,
                       int32_t chosen) {
    const float *boxes = call->x.data;
    float most_overlap = setting(call, 3);
    float least_score = setting(call, 4);
    float sigma = setting(call, 5);
    size_t left = 0;
    for (size_t i = 0; i < count && goes_on(call); i++) {
        candidate next = candidates[i];
        float overlap =
            intersection_over_union(boxes + 4 * (size_t)next.box, boxes + 4 * (size_t)chosen);
        if (sigma > 0 && overlap > 0)
            next.score *= expf(-0.5F / sigma * overlap * overlap);
        if (next.box != chosen && !(overlap >= most_overlap) && next.score > least_score)
            candidates[left++] = next;
    }
    return left;
}

ferry_status reference_suppression(const kernel_call *call) {
    if (!(setting(call, 3) >= 0 && setting(call, 3) <= 1))
        return FAIL(call->error, FERRY_BAD_DATA,
                    "the threshold of overlap is %g, but must be from 0 to 1", setting(call, 3));
    if (!(setting(call, 5) >= 0))
        return FAIL(call->error, FERRY_BAD_DATA, "sigma is %g, but must not be negative",
                    setting(call, 5));
    operand scores = call_input(call, 1);
    float least_score = setting(call, 4);
    candidate *candidates = call->operands->scratch;
    size_t count = 0;
    for (size_t i = 0; i < scores.count && goes_on(call); i++)
        if (get_real(&scores, i) > least_score)
            candidates[count++] = (candidate){(int32_t)i, (float)get_real(&scores, i)};
    operand chosen_scores = operand_output(call->operands, 1);
    int64_t valid = 0;
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        candidate best = {0};
        if (count > 0) {
            best = candidates[best_of(candidates, count)];
            count = suppress(call, candidates, count, best.box);
            valid++;
        }
        set_integer(&call->y, i, best.box);
        if (call->type == FERRY_OP_NON_MAX_SUPPRESSION_V5)
            set_real(&chosen_scores, i, best.score);
    }
    operand total = operand_output(call->operands, call->operands->op->output_count - 1);
    set_integer(&total, 0, valid);
    return FERRY_OK;
}
