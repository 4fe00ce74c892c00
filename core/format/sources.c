#include "format/sources.h"

#include "base/error.h"
#include "format/bundle.h"
#include "format/schema.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The number of a deleted file is soon given to another, so its size and its time count too. */
struct model_source {
    const struct model_source *next;
    struct stat file;
    bool is_whole;
};

ferry_status sources_add(ferry_model *model, const struct stat *file, bool is_whole,
                         ferry_error *error) {
    struct model_source *added = POOL_NEW(&model->memory, struct model_source, 1);
    if (!added)
        return FAIL_NO_MEMORY(error);
    *added = (struct model_source){model->sources, *file, is_whole};
    model->sources = added;
    return FERRY_OK;
}

static bool is_same(const struct stat *a, const struct stat *b) {
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static ferry_status refuse(const char *path, const char *role, ferry_error *error) {
    return FAIL(error, FERRY_BAD_ARGUMENT, "cannot write %s: that would overwrite %s", path, role);
}

/* An app's data never reaches the library by its path, so only a file's first bytes can tell. */
static const char *foreign_contents(const char *path, output_kind kind) {
    char start[1024] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    ssize_t count = read(descriptor, start, sizeof start);
    close(descriptor);
    if (memcmp(start + 4, TFLITE_IDENTIFIER, 4) == 0 ||
        memcmp(start + 4, CIRCLE_IDENTIFIER, 4) == 0)
        return kind == OUTPUT_MODEL ? NULL : "a model";
    if (is_litertlm((const uint8_t *)start, sizeof start))
        return kind == OUTPUT_MODEL && bundle_format_of(path) ? NULL : "a language model";
    if (memcmp(start, CHECKPOINT_MAGIC, strlen(CHECKPOINT_MAGIC)) == 0)
        return kind == OUTPUT_CHECKPOINT ? NULL : "a checkpoint";
    if (memcmp(start, "\x93NUMPY", 6) == 0)
        return "an array";
    if (memcmp(start, "\x89PNG", 4) == 0 || memcmp(start, "\xff\xd8\xff", 3) == 0)
        return "a picture";
    if (memcmp(start, "fLaC", 4) == 0 || (start[0] == 'R' && memcmp(start + 8, "WAVE", 4) == 0))
        return "a sound";
    if (memcmp(start + 4, "\0\0\0\0{\"", 6) == 0) { /* safetensors */
        bool is_adapter = memmem(start, sizeof start, "lora_", strlen("lora_"));
        return !is_adapter ? "a file of weights" : kind == OUTPUT_ADAPTER ? NULL : "an adapter";
    }
    bool is_binary = count > 0 && memchr(start, '\0', (size_t)count);
    return kind == OUTPUT_TRACE && is_binary ? "a file that is not a trace" : NULL;
}

static const struct model_source *find_source(const ferry_model *model, const struct stat *file) {
    for (; model; model = model->parent)
        for (const struct model_source *source = model->sources; source; source = source->next)
            if (is_same(&source->file, file))
                return source;
    return NULL;
}

bool ferry_model_uses_file(const ferry_model *model, const char *path) {
    struct stat file;
    return path && stat(path, &file) == 0 && find_source(model, &file);
}

ferry_status sources_check(const ferry_model *model, const char *path, output_kind kind,
                           ferry_error *error) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return FERRY_OK;
    const struct model_source *source = find_source(model, &file);
    bool drops_sections = bundle_of(model) && !bundle_format_of(path);
    if (source && !(kind == OUTPUT_MODEL && source->is_whole && !drops_sections))
        return refuse(path, source->is_whole ? "the model" : "a file of the model's package",
                      error);
    const char *contents = foreign_contents(path, kind);
    return contents ? refuse(path, contents, error) : FERRY_OK;
}

ferry_status check_other_file(const char *path, const char *other, const char *role,
                              ferry_error *error) {
    struct stat first, second;
    if (other && stat(path, &first) == 0 && stat(other, &second) == 0 && is_same(&first, &second))
        return refuse(path, role, error);
    return FERRY_OK;
}
