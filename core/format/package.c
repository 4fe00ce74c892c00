#include "format/package.h"

#include "format/bundle.h"
#include "format/metadata.h"
#include "format/reader.h"
#include "format/sources.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MANIFEST_PATH "metadata/MANIFEST"

enum { MOST_TEXT_BYTES = 1 << 20 };

typedef struct package {
    ferry_model *model;
    const char *root; /* the real folder or the one in the zip, with its slash; or "" */
    archive files;    /* not open for a folder */
    bool is_one_model;
    ferry_error *error;
} package;

/* Joins the root, the folder and a name from the manifest, which must not lead out. */
static ferry_status locate(package *from, const char *folder, const char *name, const char **path) {
    bool leaves = name_leaves_folder(name);
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    *path = pool_format(&from->model->memory, "%s%s%s", from->root, folder, name);
    if (!*path)
        return FAIL_NO_MEMORY(from->error);
    char real[PATH_MAX];
    if (!leaves && !from->files.zip) {
        if (!realpath(*path, real))
            return FAIL(from->error, FERRY_IO_ERROR, "cannot read %s%.200s: %s", folder, name,
                        strerror(errno));
        leaves = strncmp(real, from->root, strlen(from->root)) != 0;
    }
    return leaves
               ? FAIL(from->error, FERRY_BAD_MODEL, "the path \"%.200s\" leaves the package", name)
               : FERRY_OK;
}

static ferry_status remember_file(package *from, const char *path, bool is_whole) {
    struct stat file;
    return stat(path, &file) == 0 ? sources_add(from->model, &file, is_whole, from->error)
                                  : FERRY_OK;
}

static ferry_status read_text(package *from, const char *name, file_piece *text) {
    const char *path = NULL;
    FERRY_TRY(locate(from, "metadata/", name, &path));
    if (from->files.zip)
        return archive_read(&from->files, path, MOST_TEXT_BYTES, &from->model->memory, text,
                            from->error);
    char *data = NULL;
    FERRY_TRY(
        file_read(&from->model->memory, path, MOST_TEXT_BYTES, &data, &text->bytes, from->error));
    text->data = data;
    return remember_file(from, path, false);
}

static ferry_status in_file(package *from, const char *name, ferry_status status) {
    if (status != FERRY_OK)
        error_prefix(from->error, "%.200s: ", name);
    return status;
}

static ferry_status load_model_file(package *from, const char *name, file_piece *file) {
    const char *path = NULL;
    FERRY_TRY(locate(from, "", name, &path));
    if (!from->files.zip) {
        file_mapping mapping;
        FERRY_TRY(remember_file(from, path, from->is_one_model));
        FERRY_TRY(file_map(path, &mapping, from->error));
        *file = (file_piece){mapping.data, mapping.bytes};
        return model_keep_mapping(from->model, mapping, path, from->error);
    }
    /* What is not a model is refused before it is unpacked. */
    uint8_t start[32];
    if (archive_peek(&from->files, path, start, sizeof start))
        FERRY_TRY(in_file(from, name, model_check_identifier(start, sizeof start, from->error)));
    return archive_read(&from->files, path, FERRY_MAX_UNPACKED_BYTES, &from->model->memory, file,
                        from->error);
}

static ferry_status read_model(package *from, const char *name, file_piece file) {
    return in_file(from, name, model_read(from->model, file.data, file.bytes, from->error));
}

static ferry_status check_unpacked_size(package *from, const package_manifest *manifest) {
    uint64_t room = FERRY_MAX_UNPACKED_BYTES;
    for (int32_t i = 0; from->files.zip && i < manifest->models.count; i++) {
        const char *path = NULL;
        FERRY_TRY(locate(from, "", manifest->models.items[i], &path));
        uint64_t bytes = archive_size(&from->files, path);
        if (bytes > room)
            return FAIL(from->error, FERRY_OVER_LIMIT,
                        "its models unpack past the limit of %llu bytes", FERRY_MAX_UNPACKED_BYTES);
        room -= bytes;
    }
    return FERRY_OK;
}

/* The limits hold for the models together, and are checked before any of them is read. */
static ferry_status load_model_files(package *from, const package_manifest *manifest,
                                     file_piece *files) {
    FERRY_TRY(check_unpacked_size(from, manifest));
    model_counts total = {0};
    for (int32_t i = 0; i < manifest->models.count; i++) {
        const char *name = manifest->models.items[i];
        FERRY_TRY(load_model_file(from, name, &files[i]));
        FERRY_TRY(in_file(from, name,
                          model_check_identifier(files[i].data, files[i].bytes, from->error)));
        FERRY_TRY(model_count(&(flat_buffer){files[i].data, files[i].bytes}, &total, from->error));
    }
    return FERRY_OK;
}

static ferry_status read_connected(package *from, const package_manifest *manifest,
                                   ferry_model **model) {
    package_member *members =
        POOL_NEW(&from->model->memory, package_member, manifest->models.count);
    file_piece *files = POOL_NEW(&from->model->memory, file_piece, manifest->models.count);
    if (!members || !files)
        return FAIL_NO_MEMORY(from->error);
    FERRY_TRY(load_model_files(from, manifest, files));
    size_t file_bytes = 0;
    for (int32_t i = 0; i < manifest->models.count; i++) {
        FERRY_TRY(read_model(from, manifest->models.items[i], files[i]));
        members[i] = (package_member){from->model->graphs, from->model->graph_count};
        file_bytes += files[i].bytes;
    }
    from->model->info = (ferry_model_info){
        .size = sizeof(ferry_model_info), .description = "", .file_bytes = file_bytes};
    ferry_model *joined = NULL;
    FERRY_TRY(in_file(from, "MANIFEST",
                      package_join(from->model, manifest, members, &joined, from->error)));
    ferry_model_destroy(*model);
    *model = joined;
    return FERRY_OK;
}

static bool lacks_config(package *from, const char *name) {
    const char *path = pool_format(&from->model->memory, "%smetadata/%s", from->root, name);
    struct stat file;
    if (!path || name_leaves_folder(name))
        return false;
    if (!from->files.zip)
        return lstat(path, &file) != 0 && errno == ENOENT;
    return locate(from, "metadata/", name, &path) == FERRY_OK && !archive_has(&from->files, path);
}

static ferry_status read_config(package *from, const char *name) {
    file_piece text;
    if (lacks_config(from, name))
        return config_note_missing(from->model, name, from->error);
    FERRY_TRY(read_text(from, name, &text));
    return in_file(from, name, config_parse(from->model, text, from->error));
}

static ferry_status read_package(package *from, ferry_model **model) {
    file_piece text;
    package_manifest manifest;
    FERRY_TRY(read_text(from, "MANIFEST", &text));
    FERRY_TRY(in_file(from, "MANIFEST",
                      manifest_parse(&from->model->memory, text, &manifest, from->error)));
    for (int32_t i = 0; i < manifest.configs.count; i++)
        if (*manifest.configs.items[i])
            FERRY_TRY(read_config(from, manifest.configs.items[i]));
    if (manifest.links.count > 0) {
        FERRY_TRY(read_connected(from, &manifest, model));
    } else {
        file_piece file;
        from->is_one_model = true;
        FERRY_TRY(load_model_file(from, manifest.models.items[0], &file));
        FERRY_TRY(read_model(from, manifest.models.items[0], file));
        FERRY_TRY(metadata_read(from->model, from->error));
    }
    (*model)->info.format = "nnpackage";
    return FERRY_OK;
}

ferry_status package_read_folder(ferry_model **model, const char *path, ferry_error *error) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        return FAIL(error, FERRY_IO_ERROR, "%s", strerror(errno));
    package from = {.model = *model, .error = error};
    from.root = pool_format(&from.model->memory, "%s%s", real, real[1] ? "/" : "");
    const char *manifest =
        from.root ? pool_format(&from.model->memory, "%s" MANIFEST_PATH, from.root) : NULL;
    if (!manifest)
        return FAIL_NO_MEMORY(error);
    if (!realpath(manifest, real) && (errno == ENOENT || errno == ENOTDIR))
        return FAIL(error, FERRY_BAD_MODEL,
                    "it is a folder without " MANIFEST_PATH ", so not an nnpackage");
    return read_package(&from, model);
}

ferry_status package_read_zip(ferry_model **model, const uint8_t *data, size_t bytes,
                              ferry_error *error) {
    package from = {.model = *model, .error = error};
    FERRY_TRY(archive_open(&from.files, data, bytes, error));
    const char *manifest = archive_find(&from.files, MANIFEST_PATH);
    from.root = manifest ? pool_text(&from.model->memory, manifest,
                                     strlen(manifest) - strlen(MANIFEST_PATH))
                         : NULL;
    ferry_status status = FERRY_OK;
    if (!manifest && is_task(&from.files))
        status = task_read(*model, &from.files, (file_piece){data, bytes}, error);
    else if (!manifest)
        status = FAIL(error, FERRY_BAD_MODEL,
                      "it is a zip without " MANIFEST_PATH
                      ", so not an nnpackage; convert a Keras or PyTorch model to .tflite first");
    else
        status = from.root ? read_package(&from, model) : FAIL_NO_MEMORY(error);
    archive_close(&from.files);
    return status;
}
