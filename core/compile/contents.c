/* Values are hashed once, and the result is noted in the cache folder under where they lie: in
 * which version of which file, and at which offsets. Values that no such place stands for, as in
 * the app's memory or an edited model, are hashed each time. */
#include "compile/contents.h"

#include "compile/cache_file.h"

#include <string.h>

/* Less than this is hashed in the time that it takes to find a note. */
enum { SMALLEST_NOTED_BYTES = 256 << 10 };

typedef struct survey {
    compilation *compilation;
    const file_piece *pieces;
    int32_t count;
    file_watch **files; /* by piece; NULL where no place stands for it */
    digest *values;     /* by piece, once it is read */
    size_t hashed_bytes;
} survey;

static void read_piece(survey *self, int32_t index) {
    const program *owner = self->compilation->program;
    const file_piece piece = self->pieces[index];
    self->values[index] =
        digest_after((digest){0}, piece.data, piece.bytes, owner->backends.threads);
    self->hashed_bytes += piece.bytes;
    model_trim_bytes(owner->model, piece.data, piece.bytes);
}

/* Reads the pieces that have no place, and gives the size of the others. */
static size_t find_files(survey *self) {
    const file_watch *latest = NULL;
    bool has_version = false;
    size_t placed_bytes = 0;
    for (int32_t i = 0; i < self->count; i++) {
        file_watch *file = model_watch_of(self->compilation->program->model, self->pieces[i].data);
        if (file != latest)
            has_version = file && watch_version(file, false, &(file_version){0});
        latest = file;
        self->files[i] = has_version ? file : NULL;
        placed_bytes += has_version ? self->pieces[i].bytes : 0;
        if (!has_version)
            read_piece(self, i);
    }
    return placed_bytes;
}

/* Stands for the values, but only on this machine. */
static bool digest_places(const survey *self, bool settles, digest *places) {
    const file_watch *latest = NULL;
    file_version version = {0};
    *places = (digest){0};
    for (int32_t i = 0; i < self->count; i++) {
        file_watch *file = self->files[i];
        if (!file) {
            *places = digest_after(*places, &self->values[i], sizeof(digest), NULL);
            continue;
        }
        if (file != latest && !watch_version(file, settles, &version))
            return false;
        latest = file;
        const uint64_t place[] = {watch_offset(file, self->pieces[i].data), self->pieces[i].bytes};
        *places = digest_after(*places, &version, sizeof version, NULL);
        *places = digest_after(*places, place, sizeof place, NULL);
    }
    return true;
}

ferry_status contents_digest(compilation *self, const file_piece *pieces, int32_t count,
                             digest *result) {
    survey all = {self, pieces, count, POOL_NEW(&self->scratch, file_watch *, count),
                  POOL_NEW(&self->scratch, digest, count)};
    if (!all.files || !all.values)
        return FAIL_NO_MEMORY(self->error);
    digest key = {0};
    file_piece note = {0};
    bool is_noted = find_files(&all) >= SMALLEST_NOTED_BYTES && cache_folder_of(self) &&
                    digest_places(&all, false, &key);
    if (is_noted)
        FERRY_TRY(cache_file_read(self, key, &note));
    const bool is_known = note.data && note.bytes == sizeof *result;
    if (is_known)
        memcpy(result, note.data, sizeof *result);
    memory_release(&self->scratch.allocator, (void *)note.data);
    if (!is_known) {
        /* The files settle before they are read, so that no write can fall between the two. */
        is_noted = is_noted && digest_places(&all, true, &key);
        for (int32_t i = 0; i < count; i++)
            if (all.files[i])
                read_piece(&all, i);
        *result = digest_after((digest){0}, all.values, (size_t)count * sizeof(digest), NULL);
    }
    if (is_noted && !is_known)
        cache_file_write(self, key, (file_piece){result, sizeof *result});
    if (all.hashed_bytes >= SMALLEST_NOTED_BYTES)
        log_write(&self->program->backends.settings, FERRY_LOG_INFO,
                  "hashed %zu bytes of weights for a fingerprint", all.hashed_bytes);
    return FERRY_OK;
}
