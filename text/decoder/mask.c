#include "decoder/mask.h"

#include <float.h>
#include <string.h>

/* LiteRT-LM's values. They are finite, since graphs multiply masks by 0. */
#define HIDDEN_FLOAT (-0.7F * FLT_MAX)
enum { HIDDEN_HALF = 0xF998 };

bool mask_type_is_known(ferry_type type) {
    return type == FERRY_FLOAT32 || type == FERRY_FLOAT16 || type == FERRY_BOOL;
}

static void fill(const mask *self, int32_t row, int64_t from, int64_t to, bool is_seen) {
    to = to < self->columns ? to : self->columns;
    if (from >= to)
        return;
    size_t first = (size_t)row * (size_t)self->columns + (size_t)from, count = (size_t)(to - from);
    if (self->type == FERRY_BOOL)
        memset((uint8_t *)self->data + first, is_seen, count);
    else if (self->type == FERRY_FLOAT16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)self->data)[first + i] = is_seen ? 0 : HIDDEN_HALF;
    else
        for (size_t i = 0; i < count; i++)
            ((float *)self->data)[first + i] = is_seen ? 0 : HIDDEN_FLOAT;
}

static void fill_window(const mask *self, int32_t row, int64_t position) {
    int64_t end = position + row + 1, first = end > self->window ? end - self->window : 0;
    fill(self, row, 0, self->columns, false);
    if (self->columns > self->ring) {
        int64_t own = first > position ? first - position : 0;
        fill(self, row, self->ring + own, (int64_t)self->ring + row + 1, true);
        end = position;
    }
    int64_t from = first % self->ring, to = from + end - first;
    fill(self, row, from, to < self->ring ? to : self->ring, true);
    fill(self, row, 0, to - self->ring, true);
}

void mask_move(mask *self, int32_t position) {
    for (int32_t row = 0; self->data && row < self->rows; row++) {
        int64_t end = (int64_t)position + row + 1, old_end = (int64_t)self->position + row + 1;
        if (self->window) {
            fill_window(self, row, position);
            continue;
        }
        fill(self, row, self->position < 0 ? 0 : old_end, end, true);
        fill(self, row, end, self->position < 0 ? self->columns : old_end, false);
    }
    self->position = position;
}
