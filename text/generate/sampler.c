#include "generate/sampler.h"

#include "basics/fail.h"

#include <math.h>
#include <string.h>

typedef float floats __attribute__((vector_size(16)));
typedef int32_t flags __attribute__((vector_size(16)));

enum { LANES = 4, STRIDE = 32 };

ferry_status sampling_check(const ferry_sampling *how, ferry_error *error) {
    if (!(how->temperature >= 0) || isinf(how->temperature))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the temperature is %g, not a number from 0",
                         how->temperature);
    if (how->top_k < 0)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "top-k is %d, not a number from 0", how->top_k);
    if (!(how->top_p >= 0 && how->top_p <= 1))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "top-p is %g, not a number from 0 to 1",
                         how->top_p);
    return FERRY_OK;
}

/* The first from `at` that is NaN or above `floor`; or `count`. Few are, so it looks at many. */
static int32_t next_above(const float *logits, int32_t at, int32_t count, float floor) {
    for (; count - at >= STRIDE && logits[at] <= floor; at += STRIDE) {
        flags below = {-1, -1, -1, -1};
        for (int i = 0; i < STRIDE; i += LANES) {
            floats some;
            memcpy(&some, logits + at + i, sizeof some);
            below &= some <= floor;
        }
        if (!(below[0] & below[1] & below[2] & below[3]))
            break;
    }
    while (at < count && logits[at] <= floor)
        at++;
    return at;
}

static int32_t likeliest(const float *logits, int32_t count) {
    int32_t best = -1;
    for (int32_t at = next_above(logits, 0, count, -INFINITY); at < count;
         at = next_above(logits, at + 1, count, logits[at])) {
        if (!isfinite(logits[at]))
            return -1;
        best = at;
    }
    return best;
}

/* The heap has the smallest first. */
static void sift_down(candidate *heap, int32_t count, int32_t at) {
    const candidate moved = heap[at];
    while (at < count / 2) {
        int32_t child = 2 * at + 1;
        child += child + 1 < count && heap[child + 1].value < heap[child].value;
        if (heap[child].value >= moved.value)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moved;
}

/* Up to `most` of the largest logits above `floor`. */
static int32_t gather(const float *logits, int32_t count, float floor, int32_t most,
                      candidate *kept) {
    int32_t used = 0;
    if (most == count) {
        for (int32_t at = 0; at < count; at++) {
            kept[used] = (candidate){logits[at], at};
            used += logits[at] > floor;
        }
        return used;
    }
    for (int32_t at = next_above(logits, 0, count, floor); at < count;
         at = next_above(logits, at + 1, count, floor)) {
        if (used < most) {
            kept[used++] = (candidate){logits[at], at};
            if (used < most)
                continue;
            for (int32_t parent = used / 2 - 1; parent >= 0; parent--)
                sift_down(kept, used, parent);
        } else {
            kept[0] = (candidate){logits[at], at};
            sift_down(kept, used, 0);
        }
        floor = kept[0].value;
    }
    return used;
}

/* Keeps the candidates that weigh more than `weight`, and returns their sum. */
static double keep_heavier(candidate *kept, int32_t *count, float weight) {
    int32_t left = 0;
    for (int32_t i = 0; i < *count; i++) {
        const candidate next = kept[i];
        kept[left] = next;
        left += next.value > weight;
    }
    *count = left;
    double total = 0;
    for (int32_t i = 0; i < left; i++)
        total += kept[i].value;
    return total;
}

/* SplitMix64's mixing. */
static uint64_t mix(uint64_t bits) {
    bits += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
}

int32_t sample(const float *logits, int32_t count, const ferry_sampling *how, int32_t position,
               candidate *scratch) {
    int32_t best = likeliest(logits, count);
    if (best < 0 || how->temperature == 0 || how->top_k == 1)
        return best;
    /* What lies this far below the likeliest weighs, all together, less than its rounding. */
    const float top = logits[best], depth = logf((float)count) + 17;
    int32_t most = how->top_k && how->top_k < count ? how->top_k : count;
    int32_t kept = gather(logits, count, top - depth * how->temperature, most, scratch);
    double total = 0;
    for (int32_t i = 0; i < kept; i++) {
        scratch[i].value = expf((scratch[i].value - top) / how->temperature);
        total += scratch[i].value;
    }
    /* A draw is within top-p if those likelier than it fall short of that. If not, all that is
     * within lies among them, so the next draw is of those alone, and nothing is ever sorted. */
    const double nucleus = total * how->top_p;
    for (uint64_t bits = mix(mix(how->seed) + (uint64_t)position); kept > 0; bits = mix(bits)) {
        double draw = (double)(bits >> 11U) * 0x1p-53 * total;
        int32_t at = 0;
        while (at < kept - 1 && (draw -= scratch[at].value) >= 0)
            at++;
        const candidate drawn = scratch[at];
        if (how->top_p == 0 || how->top_p == 1)
            return drawn.token;
        total = keep_heavier(scratch, &kept, drawn.value);
        if (total < nucleus)
            return drawn.token;
    }
    return best;
}
