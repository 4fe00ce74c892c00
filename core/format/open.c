/* The ways to open a model. */
#include "format/reader.h"

typedef struct model_request {
    const char *path;
    const void *data;
    int descriptor;
    uint64_t offset;
    size_t bytes;
} model_request;

static ferry_status read_mapping(ferry_model *model, file_mapping mapping, ferry_error *error) {
    if (!LIST_PUSH(&model->memory, model->mappings, mapping)) {
        file_unmap(&mapping);
        return FAIL_NO_MEMORY(error);
    }
    return model_read(model, mapping.data, mapping.bytes, error);
}

static ferry_status read_request(ferry_model **model, const model_request *request,
                                 ferry_error *error) {
    file_mapping mapping;
    if (request->data)
        return model_read(*model, request->data, request->bytes, error);
    if (request->path) {
        FERRY_TRY(file_map(request->path, &mapping, error));
        ferry_status status = read_mapping(*model, mapping, error);
        if (status != FERRY_OK)
            error_prefix(error, "%s: ", request->path);
        return status;
    }
    ferry_status status =
        file_map_descriptor(request->descriptor, request->offset, request->bytes, &mapping, error);
    if (status != FERRY_OK) {
        error_prefix(error, "cannot read descriptor %d: ", request->descriptor);
        return status;
    }
    return read_mapping(*model, mapping, error);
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
