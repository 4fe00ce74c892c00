#include "compile/offsets.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

/* Past this many overlaps for each interval, placing them one against another would take time
 * quadratic in the model. The budget bounds the retries likewise. */
enum {
    MOST_OVERLAPS_EACH = 64,
    OVERLAPS_ALWAYS_TAKEN = 1 << 20,
    MOST_TRIES = 200,
    WORK_BUDGET = 1 << 21
};

typedef struct ranked {
    uint64_t key;
    int32_t index;
} ranked;

typedef struct planner {
    interval *intervals;
    int32_t count;
    size_t *starts; /* of each interval's neighbours, with one more for the end */
    int32_t *neighbours;
    ranked *order, *taken;
    uint64_t *offsets;
    uint64_t block;
} planner;

#define UNPLACED UINT64_MAX

static int by_rising_key(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->index - b->index;
}

static void sort(ranked *items, size_t count) {
    if (count > 16) {
        qsort(items, count, sizeof *items, by_rising_key);
        return;
    }
    for (size_t i = 1; i < count; i++)
        for (size_t j = i; j > 0 && by_rising_key(&items[j], &items[j - 1]) < 0; j--) {
            ranked swapped = items[j];
            items[j] = items[j - 1];
            items[j - 1] = swapped;
        }
}

/* Leaves `order` sorted by last step, and counts each interval's earlier neighbours. */
static uint64_t sweep(const planner *self, uint64_t *overlaps) {
    for (int32_t i = 0; i < self->count; i++)
        self->order[i] = (ranked){(size_t)self->intervals[i].last, i};
    sort(self->order, (size_t)self->count);
    uint64_t live = 0;
    uint64_t peak = 0;
    for (int32_t i = 0, ended = 0; i < self->count; i++) {
        for (; self->order[ended].key < (size_t)self->intervals[i].first; ended++)
            live -= self->intervals[self->order[ended].index].bytes;
        live += self->intervals[i].bytes;
        peak = live > peak ? live : peak;
        *overlaps += (size_t)(i - ended);
    }
    return peak;
}

static void list_neighbours(const planner *self) {
    for (int pass = 0; pass < 2; pass++) {
        for (int32_t i = 0; i < self->count; i++)
            for (int32_t j = i + 1;
                 j < self->count && self->intervals[j].first <= self->intervals[i].last; j++) {
                if (pass == 0) {
                    self->starts[i]++;
                    self->starts[j]++;
                } else {
                    self->neighbours[--self->starts[i]] = j;
                    self->neighbours[--self->starts[j]] = i;
                }
            }
        for (int32_t i = 1; pass == 0 && i <= self->count; i++)
            self->starts[i] += self->starts[i - 1];
    }
}

static uint64_t within_block(const planner *self, uint64_t offset, uint64_t bytes) {
    uint64_t room = self->block - offset % self->block;
    return bytes <= room || bytes > self->block ? offset : offset + room;
}

static uint64_t lowest_free_offset(const planner *self, int32_t index) {
    size_t count = 0;
    for (size_t i = self->starts[index]; i < self->starts[index + 1]; i++) {
        int32_t neighbour = self->neighbours[i];
        if (self->offsets[neighbour] != UNPLACED)
            self->taken[count++] = (ranked){self->offsets[neighbour], neighbour};
    }
    sort(self->taken, count);
    uint64_t offset = 0;
    for (size_t i = 0; i < count && self->taken[i].key < offset + self->intervals[index].bytes;
         i++) {
        uint64_t end = self->taken[i].key + self->intervals[self->taken[i].index].bytes;
        offset = end > offset ? within_block(self, end, self->intervals[index].bytes) : offset;
    }
    return offset;
}

typedef struct outcome {
    uint64_t top;
    int32_t offender; /* the place in the order of the first interval to pass the goal */
} outcome;

static outcome place_in_order(const planner *self, uint64_t goal) {
    outcome result = {0};
    memset(self->offsets, 0xFF, (size_t)self->count * sizeof *self->offsets);
    for (int32_t i = 0; i < self->count; i++) {
        int32_t index = self->order[i].index;
        self->offsets[index] = lowest_free_offset(self, index);
        uint64_t end = self->offsets[index] + self->intervals[index].bytes;
        if (result.top <= goal)
            result.offender = i;
        result.top = end > result.top ? end : result.top;
    }
    return result;
}

static void move_earlier(ranked *order, int32_t from, int32_t to) {
    ranked moved = order[from];
    memmove(order + to + 1, order + to, (size_t)(from - to) * sizeof moved);
    order[to] = moved;
}

/* Largest first is right as a rule. Where it leaves holes, the interval that did not fit is tried
 * at some earlier place in the order, again and again. The choices are the same every time. */
static uint64_t place_against_neighbours(const planner *self, uint64_t peak, uint64_t overlaps) {
    for (int32_t i = 0; i < self->count; i++)
        self->order[i] = (ranked){UINT64_MAX - self->intervals[i].bytes, i};
    sort(self->order, (size_t)self->count);
    uint64_t goal = peak + peak / 20;
    uint64_t best = UINT64_MAX;
    uint64_t work = overlaps + (size_t)self->count;
    for (size_t tries = 0; best > goal && tries < MOST_TRIES && tries * work <= WORK_BUDGET;
         tries++) {
        outcome result = place_in_order(self, goal);
        for (int32_t i = 0; result.top < best && i < self->count; i++)
            self->intervals[i].offset = self->offsets[i];
        best = result.top < best ? result.top : best;
        uint64_t chance = hash_word(tries, 0x5EED) >> 32U;
        if (result.offender > 0)
            move_earlier(self->order, result.offender,
                         (int32_t)(chance % (uint64_t)result.offender));
    }
    return best;
}

/* Sizes are rounded up to one of four classes for each doubling. */
static int size_class(uint64_t *bytes) {
    int shift = 61 - __builtin_clzll(*bytes | 256U);
    uint64_t units = (*bytes + ((uint64_t)1 << shift) - 1) >> shift;
    *bytes = units << shift;
    return 4 * shift + (int)units;
}

/* In time order, taking the latest freed block of the same class, or else new room. */
static uint64_t place_by_size_class(const planner *self) {
    int32_t freed[4 * 64 + 8];
    ranked *blocks = self->taken; /* for each interval: its class, and the next freed one in it */
    memset(freed, 0xFF, sizeof freed);
    uint64_t top = 0;
    for (int32_t i = 0, ended = 0; i < self->count; i++) {
        interval *current = &self->intervals[i];
        for (; self->order[ended].key < (size_t)current->first; ended++) {
            int32_t done = self->order[ended].index;
            blocks[done].index = freed[blocks[done].key];
            freed[blocks[done].key] = done;
        }
        uint64_t bytes = current->bytes;
        blocks[i].key = (size_t)size_class(&bytes);
        int32_t *head = &freed[blocks[i].key];
        bytes = bytes > self->block && current->bytes <= self->block ? self->block : bytes;
        top = *head < 0 ? within_block(self, top, bytes) : top;
        current->offset = *head < 0 ? top : self->intervals[*head].offset;
        if (*head < 0)
            top += bytes;
        else
            *head = blocks[*head].index;
    }
    return top;
}

bool offsets_plan(pool *scratch, interval *intervals, int32_t count, uint64_t block,
                  arena_size *size) {
    planner self = {.intervals = intervals,
                    .count = count,
                    .starts = POOL_NEW(scratch, size_t, (size_t)count + 1),
                    .order = POOL_NEW(scratch, ranked, count),
                    .taken = POOL_NEW(scratch, ranked, count),
                    .offsets = POOL_NEW(scratch, uint64_t, count),
                    .block = block};
    if (!self.starts || !self.order || !self.taken || !self.offsets)
        return false;
    uint64_t overlaps = 0;
    size->peak_live_bytes = sweep(&self, &overlaps);
    if (overlaps > OVERLAPS_ALWAYS_TAKEN && overlaps / MOST_OVERLAPS_EACH > (size_t)count) {
        size->bytes = place_by_size_class(&self);
        return true;
    }
    self.neighbours = POOL_NEW(scratch, int32_t, 2 * overlaps);
    if (!self.neighbours)
        return false;
    list_neighbours(&self);
    size->bytes = place_against_neighbours(&self, size->peak_live_bytes, overlaps);
    return true;
}
