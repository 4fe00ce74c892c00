/* Sends a written model to its file. Only the new tables are in memory: the old file and the large
 * constants go from where they lie. */
#include "format/reader.h"
#include "format/writer.h"

#include <stdlib.h>

enum { SMALLEST_INSERT = 4096 };

flat_ref writer_bytes(writer *w, const void *data, size_t bytes) {
    if (bytes < SMALLEST_INSERT)
        return flat_write_vector(w->out, data, bytes, 1);
    size_t held_behind = 0;
    flat_ref vector = flat_skip_vector(w->out, bytes, &held_behind);
    WRITER_PUSH(w, w->inserts, (placed_bytes){held_behind, data, bytes});
    return vector;
}

static void send_tables(const writer *w, model_copier *copier) {
    const flat_writer *out = w->out;
    size_t left = out->held;
    for (int32_t i = w->inserts.count - 1; i >= 0; i--) {
        const placed_bytes *insert = &w->inserts.items[i];
        copier_append(copier, flat_held(out, left), left - insert->position);
        copier_append(copier, insert->data, insert->bytes);
        left = insert->position;
    }
    if (left)
        copier_append(copier, flat_held(out, left), left);
}

static int by_position(const void *a, const void *b) {
    size_t first = ((const placed_bytes *)a)->position;
    size_t second = ((const placed_bytes *)b)->position;
    return (first > second) - (first < second);
}

static ferry_status send_old_file(writer *w, model_copier *copier, ferry_error *error) {
    size_t done = 0, end = w->files.model_bytes;
    if (w->patches.count)
        qsort(w->patches.items, (size_t)w->patches.count, sizeof(placed_bytes), by_position);
    for (int32_t i = 0; i < w->patches.count; i++) {
        const placed_bytes *patch = &w->patches.items[i];
        if (i > 0 && patch->position == patch[-1].position && patch->bytes == patch[-1].bytes)
            continue; /* a table that is listed twice */
        if (patch->position < done || patch->position > end || patch->bytes > end - patch->position)
            return FAIL(error, FERRY_BAD_MODEL, "the original file is damaged: its parts overlap");
        copier_append(copier, w->file.data + done, patch->position - done);
        copier_append(copier, patch->data, patch->bytes);
        done = patch->position + patch->bytes;
    }
    copier_append(copier, w->file.data + done, end - done);
    return FERRY_OK;
}

/* Parts of a damaged file may overlap, so that changing one spoils another. */
static ferry_status check_readable(const void *allocator, file_piece bytes, ferry_error *error) {
    ferry_model *model = model_create(allocator);
    if (!model)
        return FAIL_NO_MEMORY(error);
    ferry_status status = model_read(model, bytes.data, bytes.bytes, error);
    ferry_model_destroy(model);
    if (status != FERRY_OK && status != FERRY_NO_MEMORY)
        error_prefix(error, "the original file is damaged, and the edited one would not open: ");
    return status;
}

ferry_status writer_send(writer *w, const ferry_model *model, bool keeps_file, draft *to,
                         ferry_error *error) {
    model_copier copier = {{model}, to};
    send_tables(w, &copier);
    if (keeps_file) {
        FERRY_TRY(send_old_file(w, &copier, error));
        FERRY_TRY(draft_check(to, check_readable, &w->out->allocator, error));
    }
    return attachments_write(&w->files, &copier, error);
}
