#include "format/bundle.h"

#include "format/metadata.h"
#include "format/reader.h"

#include <string.h>
#include <strings.h>

ferry_status bundle_begin(ferry_model *model, file_piece file, int64_t count, model_bundle **result,
                          ferry_error *error) {
    if (count > MOST_SECTIONS)
        return FAIL(error, FERRY_OVER_LIMIT, "it has %lld sections, past the limit of %d",
                    (long long)count, MOST_SECTIONS);
    model_bundle *bundle = POOL_NEW(&model->memory, model_bundle, 1);
    bundle_section *sections = POOL_NEW(&model->memory, bundle_section, count);
    if (!bundle || !sections)
        return FAIL_NO_MEMORY(error);
    *bundle = (model_bundle){.file = file, .count = (int32_t)count, .sections = sections};
    model->bundle = *result = bundle;
    return FERRY_OK;
}

static ferry_status read_model(ferry_model *model, const model_bundle *bundle, int32_t index,
                               ferry_error *error) {
    const bundle_section *from = &bundle->sections[index];
    file_piece weights = {0};
    for (const bundle_section *other = bundle->sections; other < bundle->sections + bundle->count;
         other++)
        if (other->section.kind == FERRY_SECTION_WEIGHTS &&
            strcmp(other->section.name, from->section.name) == 0)
            weights = (file_piece){other->data, other->section.bytes};
    ferry_status status =
        model_read_bundled(model, from->data, from->section.bytes, weights, error);
    if (status == FERRY_OK)
        status = metadata_read(model, error);
    if (status != FERRY_OK)
        error_prefix(error, "section %d (\"%.200s\"): ", index, from->section.name);
    return status;
}

static ferry_status refuse_several(const model_bundle *bundle, ferry_error *error) {
    error_write(error, FERRY_UNSUPPORTED,
                "it is a bundle of several models without a decoder; %s and open one of them:",
                bundle->header_bytes ? "unpack it" : "unzip it");
    for (int32_t i = 0; i < bundle->count; i++)
        if (bundle->sections[i].section.kind == FERRY_SECTION_MODEL)
            error_append(error, " \"%.100s\"", bundle->sections[i].section.name);
    return FERRY_UNSUPPORTED;
}

ferry_status bundle_finish(ferry_model *model, model_bundle *bundle, const char *format,
                           ferry_error *error) {
    int32_t models = 0, last = -1, decoder = -1;
    for (int32_t i = 0; i < bundle->count; i++) {
        const ferry_section *section = &bundle->sections[i].section;
        if (section->kind != FERRY_SECTION_MODEL)
            continue;
        models++;
        last = i;
        /* The first files gave their decoder no type. */
        if (decoder < 0 && (!*section->name || strcasecmp(section->name, DECODER_SECTION) == 0))
            decoder = i;
    }
    if (!models)
        return FAIL(error, FERRY_BAD_MODEL, "the bundle holds no model");
    if (decoder < 0 && models > 1)
        return refuse_several(bundle, error);
    int32_t chosen = decoder < 0 ? last : decoder;
    bundle->sections[chosen].section.is_main = true;
    FERRY_TRY(read_model(model, bundle, chosen, error));
    model->info.format = format;
    model->info.file_bytes = bundle->file.bytes;
    return FERRY_OK;
}

const model_bundle *bundle_of(const ferry_model *model) {
    while (model && !model->bundle)
        model = model->parent;
    return model && model->bundle->count ? model->bundle : NULL;
}

int32_t ferry_model_section_count(const ferry_model *model) {
    const model_bundle *bundle = bundle_of(model);
    return bundle ? bundle->count : 0;
}

const ferry_section *ferry_model_section(const ferry_model *model, int32_t index) {
    const model_bundle *bundle = bundle_of(model);
    return bundle && index >= 0 && index < bundle->count ? &bundle->sections[index].section : NULL;
}

ferry_status ferry_model_read_section(const ferry_model *model, int32_t index, void *data,
                                      size_t bytes, ferry_error *error) {
    const ferry_section *section = ferry_model_section(model, index);
    if (!section)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the model has no section %d", index);
    if (bytes != section->bytes || !data)
        return FAIL(error, FERRY_BAD_ARGUMENT, "section %d needs a buffer of %zu bytes", index,
                    section->bytes);
    const uint8_t *stored = bundle_of(model)->sections[index].data;
    memcpy(data, stored, bytes);
    model_trim_bytes(model, stored, bytes);
    return model_check_files(model, error);
}

ferry_status ferry_model_open_section(const ferry_model *model, int32_t index, ferry_model **part,
                                      ferry_error *error) {
    static const model_bundle no_sections = {0};
    if (!part)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no place for the model");
    *part = NULL;
    const ferry_section *section = ferry_model_section(model, index);
    if (!section || section->kind != FERRY_SECTION_MODEL)
        return FAIL(error, FERRY_BAD_ARGUMENT, "section %d is not a model", index);
    ferry_model *opened = model_create(&model->memory.allocator);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    opened->parent = model_retain(model);
    opened->bundle = &no_sections;
    ferry_status status = read_model(opened, bundle_of(model), index, error);
    if (model_check_files(opened, error) != FERRY_OK)
        status = FERRY_IO_ERROR;
    if (status == FERRY_OK)
        *part = opened;
    else
        ferry_model_destroy(opened);
    return status;
}
