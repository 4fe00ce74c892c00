/* Writes a bundle again around its main model, which may have been edited. */
#include "base/error.h"
#include "format/bundle.h"
#include "format/writer.h"

#include <string.h>
#include <strings.h>

enum { LITERTLM_ALIGNMENT = 16384, TASK_ALIGNMENT = 16 };

typedef struct bundle_output {
    const ferry_model *model;
    const model_bundle *bundle;
    draft *to;
} bundle_output;

const char *bundle_format_of(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".litertlm") == 0 ? "litertlm"
           : extension && strcasecmp(extension, ".task") == 0   ? "task"
                                                                : NULL;
}

static file_piece contents(const bundle_section *from, file_piece main_model) {
    return from->section.is_main ? main_model : (file_piece){from->data, from->section.bytes};
}

static ferry_status write_litertlm(const void *context, file_piece main_model, ferry_error *error) {
    static const uint8_t zeros[LITERTLM_ALIGNMENT];
    const bundle_output *out = context;
    draft *to = out->to;
    model_copier copier = {{out->model}, to, main_model};
    uint64_t total = out->bundle->file.bytes;
    copier_append(&copier, out->bundle->file.data, out->bundle->header_bytes);
    for (int32_t i = 0; i < out->bundle->count; i++) {
        const bundle_section *section = &out->bundle->sections[i];
        if (section->section.bytes > total)
            return FAIL(error, FERRY_BAD_MODEL, "the original bundle's sections overlap");
        total -= section->section.bytes;
        file_piece piece = contents(section, main_model);
        draft_append(to, zeros, (size_t)(-to->bytes % LITERTLM_ALIGNMENT));
        const uint64_t begin = to->bytes, end = begin + piece.bytes;
        copier_append(&copier, piece.data, piece.bytes);
        draft_write_at(to, section->begin_field, &begin, sizeof begin);
        draft_write_at(to, section->end_field, &end, sizeof end);
    }
    return FERRY_OK;
}

static ferry_status write_task(const void *context, file_piece main_model, ferry_error *error) {
    const bundle_output *out = context;
    pool memory = {.allocator = out->model->memory.allocator};
    attachments files = {.alignment = TASK_ALIGNMENT};
    bool had_memory = true;
    for (int32_t i = 0; had_memory && i < out->bundle->count; i++) {
        const bundle_section *section = &out->bundle->sections[i];
        had_memory = LIST_PUSH(&memory, files.added,
                               (attachment){section->section.name, contents(section, main_model)});
    }
    ferry_status status =
        had_memory
            ? attachments_write(&files, &(model_copier){{out->model}, out->to, main_model}, error)
            : FAIL_NO_MEMORY(error);
    pool_release(&memory);
    return status;
}

ferry_status bundle_write(const ferry_model *model, const char *format, draft *to,
                          ferry_error *error) {
    const model_bundle *bundle = bundle_of(model);
    if (!bundle || strcmp(format, model->info.format) != 0)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "only a model that was opened from a .%s can be saved as one", format);
    /* A model's offsets count from its own start, so it goes to a file of its own first. */
    draft alone;
    FERRY_TRY(draft_open(&alone, to->path, error));
    ferry_status status = model_write(model, false, &alone, error);
    if (status == FERRY_OK)
        status = draft_check(&alone, bundle->header_bytes ? write_litertlm : write_task,
                             &(bundle_output){model, bundle, to}, error);
    if (!to->failure)
        to->failure = alone.failure;
    draft_finish(&alone, FERRY_CANCELLED, NULL);
    return status;
}
