#include "plugin/beside.h"

#include <dirent.h>
#include <string.h>

#define PREFIX "libferry_backend_"
#define SUFFIX FERRY_LIBRARY_SUFFIX

const char *beside_path(pool *memory, const char *folder, const char *name) {
    return pool_format(memory, "%s/" PREFIX "%s" SUFFIX, folder, name);
}

static bool consider(pool *memory, const char *file, backend_names *names) {
    if (strncmp(file, PREFIX, strlen(PREFIX)) != 0)
        return true;
    const char *start = file + strlen(PREFIX);
    const size_t length = strcspn(start, "./");
    if (!length || strcmp(start + length, SUFFIX) != 0)
        return true;
    const char *name = pool_text(memory, start, length);
    return name && LIST_PUSH(memory, *names, name);
}

#if FERRY_HAS_LIBZIP

#include <zip.h>

static bool list_archive(pool *memory, const char *path, const char *folder, backend_names *names) {
    int failure = ZIP_ER_OK;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &failure);
    if (!archive)
        return failure != ZIP_ER_MEMORY;
    const size_t length = strlen(folder);
    bool listed = true;
    for (zip_int64_t i = 0, count = zip_get_num_entries(archive, 0); listed && i < count; i++) {
        const char *file = zip_get_name(archive, (zip_uint64_t)i, ZIP_FL_ENC_RAW);
        if (file && strncmp(file, folder, length) == 0 && file[length] == '/')
            listed = consider(memory, file + length + 1, names);
    }
    zip_discard(archive);
    return listed;
}

#else

/* Only the loader can look inside, so it is asked for Ferry's own. */
static bool list_archive(pool *memory, const char *path, const char *folder, backend_names *names) {
    (void)path, (void)folder;
    static const char *const own[] = {FERRY_BUILT_BACKENDS NULL};
    for (const char *const *name = own; *name; name++)
        if (!LIST_PUSH(memory, *names, *name))
            return false;
    return true;
}

#endif

bool beside_list(pool *memory, const char *folder, backend_names *names) {
    *names = (backend_names){0};
    DIR *listing = opendir(folder);
    if (!listing) {
        const char *inside = strstr(folder, "!/");
        if (!inside)
            return true;
        const char *path = pool_text(memory, folder, (size_t)(inside - folder));
        return path && list_archive(memory, path, inside + strlen("!/"), names);
    }
    bool listed = true;
    for (const struct dirent *file; listed && (file = readdir(listing));)
        listed = consider(memory, file->d_name, names);
    closedir(listing);
    return listed;
}
