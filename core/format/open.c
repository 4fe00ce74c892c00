/* The ways to open a model. */
#include "format/bundle.h"
#include "format/metadata.h"
#include "format/package.h"
#include "format/reader.h"
#include "format/sources.h"
#include "platform/files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct model_request {
    const char *path;
    const void *data;
    int descriptor;
    uint64_t offset;
    size_t bytes;
} model_request;

/* MediaPipe aligns the first file of a zip by putting zeros in front. */
static bool starts_zip(const uint8_t *data, size_t bytes) {
    enum { MOST_PADDING = 64 };
    size_t at = 0;
    while (at < bytes && at < MOST_PADDING && !data[at])
        at++;
    return bytes - at >= 4 && memcmp(data + at, "PK", 2) == 0 && data[at + 2] < ' ';
}

static ferry_status read_bytes(ferry_model **model, const uint8_t *data, size_t bytes,
                               ferry_error *error) {
    if (is_litertlm(data, bytes))
        return litertlm_read(*model, data, bytes, error);
    if (model_check_identifier(data, bytes, NULL) != FERRY_OK && starts_zip(data, bytes))
        return package_read_zip(model, data, bytes, error);
    FERRY_TRY(model_read(*model, data, bytes, error));
    return metadata_read(*model, error);
}

static ferry_status read_mapping(ferry_model **model, file_mapping mapping, const char *name,
                                 ferry_error *error) {
    ferry_model *owner = *model;
    FERRY_TRY(model_keep_mapping(owner, mapping, name, error));
    FERRY_TRY(read_bytes(model, mapping.data, mapping.bytes, error));
    if (owner->file == mapping.data || owner->bundle)
        return FERRY_OK;
    /* A zip has been unpacked, and is needed no longer. */
    FERRY_TRY(model_check_files(owner, error));
    file_unmap(&owner->mappings.items[0].file);
    return FERRY_OK;
}

static ferry_status read_descriptor(ferry_model **model, const model_request *request,
                                    ferry_error *error) {
    file_mapping mapping;
    ferry_status status =
        file_map_descriptor(request->descriptor, request->offset, request->bytes, &mapping, error);
    if (status != FERRY_OK) {
        error_prefix(error, "cannot read descriptor %d: ", request->descriptor);
        return status;
    }
    char name[PATH_MAX];
    if (!platform_descriptor_path(request->descriptor, name))
        snprintf(name, sizeof name, "the file of descriptor %d", request->descriptor);
    return read_mapping(model, mapping, name, error);
}

static ferry_status read_path(ferry_model **model, const char *path, ferry_error *error) {
    struct stat file;
    file_mapping mapping = {0};
    bool is_folder = stat(path, &file) == 0 && S_ISDIR(file.st_mode);
    if (!is_folder)
        FERRY_TRY(file_map(path, &mapping, error));
    ferry_status status = is_folder ? package_read_folder(model, path, error)
                                    : read_mapping(model, mapping, path, error);
    if (status != FERRY_OK)
        error_prefix(error, "%s: ", path);
    return status;
}

static ferry_status read_request(ferry_model **model, const model_request *request,
                                 ferry_error *error) {
    if (request->data)
        return read_bytes(model, request->data, request->bytes, error);
    return request->path ? read_path(model, request->path, error)
                         : read_descriptor(model, request, error);
}

static ferry_status remember_file(ferry_model *model, const model_request *request,
                                  ferry_error *error) {
    struct stat file;
    if (request->data ||
        (request->path ? stat(request->path, &file) : fstat(request->descriptor, &file)) != 0)
        return FERRY_OK;
    bool is_whole = !request->offset && (!request->bytes || (off_t)request->bytes == file.st_size);
    return sources_add(model, &file, is_whole, error);
}

static ferry_status open_model(const model_request *request, const ferry_options *given,
                               ferry_model **result, ferry_error *error) {
    if (!result)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no place for the model");
    *result = NULL;
    if (!request->path && !request->data && request->descriptor < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "no path, memory or descriptor was given");
    ferry_options options;
    copy_sized(&options, sizeof options, given);
    ferry_model *model = model_create(options.allocator);
    if (!model)
        return FAIL_NO_MEMORY(error);
    ferry_status status = read_request(&model, request, error);
    if (model_check_files(model, error) != FERRY_OK)
        status = FERRY_IO_ERROR;
    if (status == FERRY_OK)
        status = remember_file(model, request, error);
    if (status == FERRY_OK)
        *result = model;
    else
        ferry_model_destroy(model);
    return status;
}

ferry_status ferry_model_open(const char *path, const ferry_options *options, ferry_model **model,
                              ferry_error *error) {
    return open_model(&(model_request){.path = path, .descriptor = -1}, options, model, error);
}

ferry_status ferry_model_from_memory(const void *data, size_t bytes, const ferry_options *options,
                                     ferry_model **model, ferry_error *error) {
    return open_model(&(model_request){.data = data, .bytes = bytes, .descriptor = -1}, options,
                      model, error);
}

ferry_status ferry_model_from_descriptor(int descriptor, uint64_t offset, size_t bytes,
                                         const ferry_options *options, ferry_model **model,
                                         ferry_error *error) {
    return open_model(&(model_request){.descriptor = descriptor, .offset = offset, .bytes = bytes},
                      options, model, error);
}
