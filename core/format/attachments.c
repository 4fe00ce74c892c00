#include "format/attachments.h"

#include "base/error.h"
#include "format/archive.h"

#include <string.h>

void copier_append(model_copier *copier, const void *data, size_t bytes) {
    for (size_t done = 0, count = 0; done < bytes && !copier->to->failure; done += count) {
        count = bytes - done < MODEL_PASS_BYTES ? bytes - done : MODEL_PASS_BYTES;
        draft_append(copier->to, (const char *)data + done, count);
        model_pass_count(&copier->pass, count);
        if (copier->pass.resident_bytes == 0)
            draft_trim(copier->other_draft);
    }
}

ferry_status attachments_find(const ferry_model *model, size_t stored_end, attachments *found,
                              ferry_error *error) {
    *found = (attachments){.model_bytes = model->file_bytes};
    archive_place place;
    /* A zip that is one of the model's own buffers is not attached. */
    if (!archive_locate(model->file, model->file_bytes, &place) || !place.ends_the_file ||
        place.first_entry < stored_end)
        return FERRY_OK;
    archive zip;
    ferry_status status = archive_open(&zip, model->file, model->file_bytes, NULL);
    archive_close(&zip);
    if (status == FERRY_OK || status == FERRY_UNSUPPORTED) {
        found->model_bytes = place.first_entry;
        found->zip = (file_piece){model->file + place.origin, model->file_bytes - place.origin};
    }
    return status == FERRY_NO_MEMORY ? FAIL_NO_MEMORY(error) : FERRY_OK;
}

#if FERRY_HAS_LIBZIP
#include <zip.h>

/* What libzip takes for one file. It reads the old zip, and writes the new one behind what the
 * draft holds, so that the offsets that it records count from the draft's start. */
typedef struct zip_passage {
    file_piece old;
    model_copier *copier;
    zip_uint64_t read_at, write_at;
    zip_error_t cause;
} zip_passage;

static zip_int64_t seek(zip_passage *self, zip_uint64_t *at, zip_uint64_t end, void *request,
                        zip_uint64_t request_bytes) {
    zip_int64_t to = zip_source_seek_compute_offset(*at, end, request, request_bytes, &self->cause);
    if (to < 0)
        return -1;
    *at = (zip_uint64_t)to;
    return 0;
}

static zip_int64_t read_old(zip_passage *self, void *data, zip_uint64_t wanted) {
    zip_uint64_t left = self->old.bytes - self->read_at;
    size_t count = (size_t)(wanted < left ? wanted : left);
    if (count)
        memcpy(data, (const char *)self->old.data + self->read_at, count);
    self->read_at += count;
    model_pass_count(&self->copier->pass, count);
    return (zip_int64_t)count;
}

static zip_int64_t serve(void *user, void *data, zip_uint64_t bytes, zip_source_cmd_t command) {
    zip_passage *self = user;
    draft *to = self->copier->to;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = self->old.bytes;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        return read_old(self, data, bytes);
    case ZIP_SOURCE_SEEK:
        return seek(self, &self->read_at, self->old.bytes, data, bytes);
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)self->read_at;
    case ZIP_SOURCE_WRITE: /* the draft remembers a failure */
        draft_write_at(to, self->write_at, data, (size_t)bytes);
        self->write_at += bytes;
        return (zip_int64_t)bytes;
    case ZIP_SOURCE_SEEK_WRITE:
        return seek(self, &self->write_at, to->failure ? ZIP_INT64_MAX : to->bytes, data, bytes);
    case ZIP_SOURCE_TELL_WRITE:
        return (zip_int64_t)self->write_at;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&self->cause, data, bytes);
    default:
        return 0;
    }
}

/* Stored, since MediaPipe reads attached files in place. With one date, so that equal exports are
 * equal files. Returns its index, or -1. */
static zip_int64_t add_file(zip_t *zip, const attachment *file) {
    enum { FIRST_OF_1980 = 1 << 5 | 1 };
    zip_source_t *source = zip_source_buffer(zip, file->contents.data, file->contents.bytes, 0);
    zip_int64_t index = source ? zip_file_add(zip, file->name, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    else if (zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
             zip_file_set_dostime(zip, (zip_uint64_t)index, 0, FIRST_OF_1980, 0) != 0)
        return -1;
    return index;
}

/* Pads the file's header, which is to start at `*at`, and moves that past the file. */
static bool align_file(zip_t *zip, zip_int64_t index, const attachment *file, size_t alignment,
                       uint64_t *at) {
    enum { HEADER_BYTES = 30, FIELD_HEADER_BYTES = 4, PADDING_FIELD = 0xD935, MOST_PADDING = 64 };
    static const zip_uint8_t zeros[MOST_PADDING];
    *at += HEADER_BYTES + strlen(file->name) + FIELD_HEADER_BYTES;
    zip_uint16_t padding = (zip_uint16_t)(-*at % alignment);
    *at += padding + file->contents.bytes;
    return zip_file_extra_field_set(zip, (zip_uint64_t)index, PADDING_FIELD, ZIP_EXTRA_FIELD_NEW,
                                    zeros, padding, ZIP_FL_LOCAL) == 0;
}

static bool edit(zip_t *zip, const attachments *files) {
    /* libzip writes only a zip that has changed, and a file that came and went is a change. */
    zip_int64_t index = add_file(zip, &(attachment){".ferry-placeholder", {"", 0}});
    if (index < 0 || zip_delete(zip, (zip_uint64_t)index) != 0)
        return false;
    for (index--; index >= 0; index--) {
        const char *name = zip_get_name(zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW);
        bool goes = false;
        for (int32_t i = 0; name && i < files->removed.count; i++)
            goes |= strcmp(name, files->removed.items[i]) == 0;
        if (goes && zip_delete(zip, (zip_uint64_t)index) != 0)
            return false;
    }
    uint64_t at = 0;
    for (int32_t i = 0; i < files->added.count; i++) {
        const attachment *file = &files->added.items[i];
        index = add_file(zip, file);
        if (index < 0 || (files->alignment && !align_file(zip, index, file, files->alignment, &at)))
            return false;
    }
    return true;
}

static ferry_status refuse(zip_error_t *cause, ferry_error *error) {
    if (zip_error_code_zip(cause) == ZIP_ER_MEMORY)
        return FAIL_NO_MEMORY(error);
    return FAIL(error, FERRY_BAD_MODEL, "its attached files cannot be copied: %s",
                zip_error_strerror(cause));
}

static ferry_status write_zip(const attachments *files, model_copier *copier, ferry_error *error) {
    zip_passage passage = {files->zip, copier, .write_at = copier->to->bytes};
    zip_error_init(&passage.cause);
    zip_source_t *source = zip_source_function_create(serve, &passage, &passage.cause);
    zip_t *zip =
        source ? zip_open_from_source(source, files->zip.bytes ? 0 : ZIP_TRUNCATE, &passage.cause)
               : NULL;
    ferry_status status = FERRY_OK;
    if (!zip) {
        zip_source_free(source);
        status = refuse(&passage.cause, error);
    } else if (!edit(zip, files) || zip_close(zip) != 0) {
        status = refuse(zip_get_error(zip), error);
        zip_discard(zip);
    }
    zip_error_fini(&passage.cause);
    return status;
}
#else
static ferry_status write_zip(const attachments *files, model_copier *copier, ferry_error *error) {
    (void)files, (void)copier;
    return FAIL(error, FERRY_UNSUPPORTED,
                "Ferry was built without libzip, which labels and other attached files need");
}
#endif

ferry_status attachments_write(const attachments *files, model_copier *copier, ferry_error *error) {
    bool is_needed = (files->zip.bytes || files->added.count) && !copier->to->failure;
    return is_needed ? write_zip(files, copier, error) : FERRY_OK;
}
