#include "basics/fail.h"
#include "basics/utf8.h"
#include "template/value.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 16384, BYTES_A_STEP = 16 };

typedef struct block {
    struct block *next;
    size_t used, size;
    alignas(8) char bytes[];
} block;

value work_fail(context *work, ferry_status status, const char *format, ...) {
    if (work->status != FERRY_OK)
        return UNDEFINED;
    char cause[1024] = "";
    va_list list;
    va_start(list, format);
    vsnprintf(cause, sizeof cause, format, list);
    va_end(list);
    if (status == FERRY_NO_MEMORY || status == FERRY_BAD_ARGUMENT)
        work->status = TEXT_FAIL(work->error, status, "%s", cause);
    else
        work->status =
            TEXT_FAIL(work->error, status, "the chat template, line %d: %s", work->line, cause);
    return UNDEFINED;
}

bool work_spend(context *work, uint64_t steps) {
    if (steps > work->steps_left)
        work_fail(work, FERRY_OVER_LIMIT, "it takes too many steps");
    else
        work->steps_left -= steps;
    return work->status == FERRY_OK;
}

bool work_enter(context *work) {
    if (work->depth >= TEMPLATE_MAX_DEPTH)
        work_fail(work, FERRY_OVER_LIMIT, "it is nested over %d deep", TEMPLATE_MAX_DEPTH);
    const bool entered = work_spend(work, 1);
    work->depth += entered;
    return entered;
}

static bool has_room(context *work, size_t count, size_t item_bytes) {
    if (count > work->bytes_left / item_bytes)
        work_fail(work, FERRY_OVER_LIMIT, "it needs too much memory");
    return work->status == FERRY_OK;
}

void *work_allocate(context *work, size_t count, size_t item_bytes) {
    if (!has_room(work, count, item_bytes))
        return NULL;
    work->bytes_left -= count * item_bytes;
    const size_t bytes = (count * item_bytes + 7) / 8 * 8;
    block *last = work->blocks;
    if (!last || last->size - last->used < bytes) {
        const size_t size = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        if (!(last = calloc(1, sizeof *last + size))) {
            work_fail(work, FERRY_NO_MEMORY, "out of memory");
            return NULL;
        }
        last->next = work->blocks;
        last->size = size;
        work->blocks = last;
    }
    last->used += bytes;
    return last->bytes + last->used - bytes;
}

void work_release(context *work) {
    for (block *next; work->blocks; work->blocks = next) {
        next = work->blocks->next;
        free(work->blocks);
    }
    marked_release(&work->out);
}

static bool may_emit(context *work, size_t bytes) {
    return work_spend(work, 1 + bytes / BYTES_A_STEP) && has_room(work, out_place(work) + bytes, 2);
}

void emit(context *work, marked_view text) {
    if (may_emit(work, text.count) && !marked_append_view(&work->out, text))
        work_fail(work, FERRY_NO_MEMORY, "out of memory");
}

void emit_bytes(context *work, const char *data, size_t bytes, int marks) {
    if (may_emit(work, bytes) && !marked_append(&work->out, data, bytes, marks))
        work_fail(work, FERRY_NO_MEMORY, "out of memory");
}

void emit_foreign(context *work, const char *data, size_t bytes, int marks) {
    for (size_t at = 0; at < bytes && work->status == FERRY_OK;) {
        const size_t valid = utf8_valid_bytes(data + at, bytes - at);
        int32_t code;
        emit_bytes(work, valid ? data + at : UTF8_REPLACEMENT, valid ? valid : 3, marks);
        at += valid ? valid : utf8_read(data + at, bytes - at, &code);
    }
}

void emit_word(context *work, const char *word) {
    emit_bytes(work, word, strlen(word), 0);
}

void emit_code(context *work, int32_t code, int marks) {
    if (may_emit(work, 4) && !marked_append_code(&work->out, code, marks))
        work_fail(work, FERRY_NO_MEMORY, "out of memory");
}

value out_take(context *work, size_t place) {
    const marked_view built = marked_part(marked_all(&work->out), place, out_place(work));
    work->out.bytes.count = work->out.marks.count = place;
    char *copy = work_allocate(work, built.count + 1, 2);
    if (!copy)
        return UNDEFINED;
    memcpy(copy, built.data, built.count);
    memcpy(copy + built.count + 1, built.marks, built.count);
    return STRING(((marked_view){copy, copy + built.count + 1, built.count}));
}
