#include "compile/cache_file.h"

#include "base/draft.h"
#include "compile/weight_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NAME_PATTERN "compiled-????????????????????????????????.bin"

/* Counting each file as this large keeps the folder quick to list. */
enum { USUAL_ROOM = 1 << 30, LEAST_FILE_BYTES = 256 << 10 };

static bool find_path(const char *folder, digest key, char path[PATH_MAX]) {
    return folder && snprintf(path, PATH_MAX, "%s/compiled-%016" PRIx64 "%016" PRIx64 ".bin",
                              folder, key.words[0], key.words[1]) < PATH_MAX;
}

ferry_status sealed_open(compilation *self, digest key, file_piece sealed, file_piece *found) {
    digest seal;
    if (sealed.bytes < sizeof seal)
        return FERRY_OK;
    const size_t bytes = sealed.bytes - sizeof seal;
    void *copy = memory_allocate(&self->scratch.allocator, bytes);
    if (!copy)
        return FAIL_NO_MEMORY(self->error);
    memcpy(&seal, sealed.data, sizeof seal);
    memcpy(copy, (const char *)sealed.data + sizeof seal, bytes);
    if (digests_equal(seal, digest_after(key, copy, bytes, self->program->backends.threads)))
        *found = (file_piece){copy, bytes};
    else
        memory_release(&self->scratch.allocator, copy);
    return FERRY_OK;
}

ferry_status cache_file_read(compilation *self, digest key, file_piece *found) {
    char path[PATH_MAX];
    file_mapping file;
    if (!find_path(cache_folder_of(self), key, path) || !weight_file_map(path, &file))
        return FERRY_OK;
    ferry_status status = sealed_open(self, key, (file_piece){file.data, file.bytes}, found);
    file_unmap(&file);
    return status;
}

static ferry_status write_sealed(const char *path, digest seal, file_piece contents,
                                 ferry_error *error) {
    draft file;
    FERRY_TRY(draft_open_private(&file, path, error));
    file.skips_sync = true; /* the seal finds what a power cut loses */
    draft_append(&file, &seal, sizeof seal);
    draft_append(&file, contents.data, contents.bytes);
    return draft_finish(&file, FERRY_OK, error);
}

bool cache_file_write(compilation *self, digest key, file_piece contents) {
    const backend_set *set = &self->program->backends;
    const size_t asked = set->settings.options.weight_cache_bytes;
    const cache_shelf shelf = {cache_folder_of(self), NAME_PATTERN,
                               asked > USUAL_ROOM ? asked : USUAL_ROOM, LEAST_FILE_BYTES};
    char path[PATH_MAX];
    ferry_error cause;
    /* If the model's file has changed, the contents may not be made of what the key stands for. */
    if (!find_path(shelf.folder, key, path) ||
        model_check_files(self->program->model, NULL) != FERRY_OK)
        return false;
    if (cache_shelf_make_room(shelf, sizeof key + contents.bytes, &cause) == FERRY_OK &&
        write_sealed(path, digest_after(key, contents.data, contents.bytes, set->threads), contents,
                     &cause) == FERRY_OK)
        return true;
    log_write(&set->settings, FERRY_LOG_INFO, "%s, so it will be made again", cause.message);
    return false;
}
