/* A .task: a zip, whose files are as a rule not compressed, so that they can be used in place. */
#include "base/error.h"
#include "format/bundle.h"

#include <string.h>
#include <strings.h>

static bool ends_with(const char *name, const char *suffix) {
    return strlen(name) >= strlen(suffix) &&
           strcasecmp(name + strlen(name) - strlen(suffix), suffix) == 0;
}

static ferry_section_kind kind_of(const char *name) {
    if (strcmp(name, "METADATA") == 0)
        return FERRY_SECTION_TASK_METADATA;
    if (strcmp(name, "TOKENIZER_MODEL") == 0)
        return FERRY_SECTION_SENTENCEPIECE;
    if (strncmp(name, "__MACOSX/", strlen("__MACOSX/")) == 0)
        return FERRY_SECTION_DATA;
    return strncmp(name, "TF_LITE_", strlen("TF_LITE_")) == 0 || ends_with(name, ".tflite") ||
                   ends_with(name, ".task")
               ? FERRY_SECTION_MODEL
               : FERRY_SECTION_DATA;
}

bool is_task(const archive *files) {
    for (int64_t i = 0, count = archive_count(files); i < count; i++)
        if (kind_of(archive_name(files, i)) == FERRY_SECTION_MODEL)
            return true;
    return false;
}

ferry_status task_read(ferry_model *model, archive *files, file_piece file, ferry_error *error) {
    model_bundle *bundle = NULL;
    FERRY_TRY(bundle_begin(model, file, archive_count(files), &bundle, error));
    uint64_t room = FERRY_MAX_UNPACKED_BYTES;
    for (int32_t i = 0; i < bundle->count; i++) {
        const char *name = pool_format(&model->memory, "%s", archive_name(files, i));
        if (!name)
            return FAIL_NO_MEMORY(error);
        file_piece piece;
        if (!archive_borrow(files, name, &piece)) {
            FERRY_TRY(archive_read(files, name, room, &model->memory, &piece, error));
            room -= piece.bytes;
        }
        bundle->sections[i] =
            (bundle_section){{sizeof(ferry_section), kind_of(name), name, piece.bytes}, piece.data};
    }
    return bundle_finish(model, bundle, "task", error);
}
