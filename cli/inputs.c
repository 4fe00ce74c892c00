/* Fills a session's inputs from the files of -i. */
#include "data/file.h"
#include "data/picture.h"
#include "matching.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

typedef struct input_loader {
    workload *work;
    scaling pixels;
    bool scaling_given, scaling_used;
    int32_t index;
    bool has_own_shape; /* from --shape */
    converter how;
} input_loader;

static const ferry_tensor *current_input(const input_loader *loader) {
    return ferry_session_input(loader->work->session, loader->index);
}

static phrase current_text(const input_loader *loader) {
    return port_text(loader->work->session, INPUTS, loader->index);
}

static ferry_status use_pixels(input_loader *loader, ferry_error *error) {
    loader->scaling_used = true;
    return converter_for_pixels(current_input(loader), &loader->pixels, &loader->how, error);
}

static ferry_status load_array(input_loader *loader, const mapped_file *file, ferry_error *error) {
    array source;
    FERRY_TRY(array_parse(file->bytes, file->count, &source, error));
    FERRY_TRY(fit_input(loader->work->session, loader->index, source.shape, false, error));
    const ferry_tensor *input = current_input(loader);
    bool is_bytes = source.type == FERRY_UINT8;
    if (converts_as_numbers(source.type, input))
        loader->how = converter_for_numbers(source.type, input);
    else if (is_bytes && (loader->scaling_given || looks_like_idx(file->bytes, file->count)))
        FERRY_TRY(use_pixels(loader, error));
    else
        return FAIL(error, FERRY_BAD_DATA, "the type %s does not fit %s%s",
                    ferry_type_name(source.type), current_text(loader).text,
                    is_bytes ? "; if these are pixels, give --mean or --std" : "");
    FERRY_TRY(workload_attach_input(loader->work, loader->index, error));
    return convert_array(&loader->how, &source, 0, ferry_tensor_elements(input),
                         loader->work->inputs[loader->index], error);
}

static ferry_status load_picture(input_loader *loader, const mapped_file *file,
                                 ferry_error *error) {
    const ferry_tensor *input = current_input(loader);
    picture_form form;
    if (!find_picture_form(&input->shape, &form))
        return FAIL(error, FERRY_BAD_DATA, "a picture does not fit %s", current_text(loader).text);
    /* A model that leaves the size open, and suggests none, gets the picture at its own. */
    bool size_is_open = (input->open_axes >> form.height_axis & 3U) == 3;
    if (size_is_open && form.height == 1 && form.width == 1 && !loader->has_own_shape) {
        FERRY_TRY(picture_measure(file->bytes, file->count, &form.height, &form.width, error));
        ferry_shape shape = input->shape;
        shape.dims[form.height_axis] = form.height;
        shape.dims[form.height_axis + 1] = form.width;
        FERRY_TRY(ferry_session_resize_input(loader->work->session, loader->index, shape, error));
        input = current_input(loader);
    }
    if (form.height_axis > 0 && input->shape.dims[0] != 1)
        return FAIL(error, FERRY_BAD_DATA, "one picture does not fill the batch of %s",
                    current_text(loader).text);
    FERRY_TRY(use_pixels(loader, error));
    FERRY_TRY(workload_attach_input(loader->work, loader->index, error));
    return picture_convert(file->bytes, file->count, &form, &loader->how,
                           loader->work->inputs[loader->index], error);
}

static ferry_status load_raw(input_loader *loader, const mapped_file *file, ferry_error *error) {
    const ferry_tensor *input = current_input(loader);
    if (file->count != ferry_tensor_bytes(input))
        return FAIL(error, FERRY_BAD_DATA,
                    "it is not a .npy, IDX, PNG, JPEG or BMP file, and as raw data it has %zu "
                    "bytes where %s needs %zu",
                    file->count, current_text(loader).text, ferry_tensor_bytes(input));
    FERRY_TRY(workload_attach_input(loader->work, loader->index, error));
    if (file->count)
        memcpy(loader->work->inputs[loader->index], file->bytes, file->count);
    return FERRY_OK;
}

/* Raw data may begin with any bytes. So a file of just the input's size is raw, unless its name or
 * the long signature of .npy or PNG says otherwise. */
static bool is_raw(const char *path, const mapped_file *file, size_t input_bytes) {
    static const char *const suffixes[] = {".npy", ".npz", ".gz", ".png", ".jpg", ".jpeg", ".bmp"};
    if (file->count != input_bytes || looks_like_npy(file->bytes, file->count) ||
        (file->count >= 8 && memcmp(file->bytes, "\x89PNG\r\n\x1a\n", 8) == 0))
        return false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (has_suffix(path, suffixes[i]))
            return false;
    return true;
}

static ferry_status load_contents(input_loader *loader, const char *path, mapped_file *file,
                                  ferry_error *error) {
    if (is_raw(path, file, ferry_tensor_bytes(current_input(loader))))
        return load_raw(loader, file, error);
    if (looks_like_picture(file->bytes, file->count))
        return load_picture(loader, file, error);
    FERRY_TRY(unpack_array_file(file, error));
    if (looks_like_npy(file->bytes, file->count) || looks_like_idx(file->bytes, file->count) ||
        has_suffix(path, ".npy") || has_suffix(path, ".npz"))
        return load_array(loader, file, error);
    if (file->count == ferry_tensor_bytes(current_input(loader)))
        return load_picture(loader, file, error); /* named as one: say that it is not */
    return load_raw(loader, file, error);
}

static ferry_status load_file(input_loader *loader, const char *path, ferry_error *error) {
    mapped_file file;
    loader->how = (converter){0};
    ferry_status status = map_file(path, &file, error);
    if (status == FERRY_OK)
        status = load_contents(loader, path, &file, error);
    if (status == FERRY_OK)
        warn_of_clipping(&loader->how, path);
    unmap_file(&file);
    return within(status, error, path);
}

static ferry_status load_input(input_loader *loader, const char *path, const char *shape_words,
                               ferry_error *error) {
    loader->has_own_shape = shape_words != NULL;
    if (shape_words) {
        ferry_shape shape;
        FERRY_TRY(parse_shape_text(shape_words, &shape, error));
        FERRY_TRY(fit_input(loader->work->session, loader->index, shape, false, error));
    }
    return path ? load_file(loader, path, error) : FERRY_OK;
}

/* Planning comes first, so that a shape past a limit is refused before it is filled. */
static ferry_status invent_missing_inputs(workload *work, ferry_error *error) {
    FERRY_TRY(workload_prepare(work, error));
    for (int32_t i = 0; i < work->input_count; i++)
        if (!work->inputs[i]) {
            FERRY_TRY(workload_attach_input(work, i, error));
            fill_randomly(ferry_session_input(work->session, i), work->inputs[i], (uint64_t)i);
        }
    return FERRY_OK;
}

ferry_status workload_load_inputs(const settings *given, workload *work, bool random_by_default,
                                  ferry_error *error) {
    input_loader loader = {.work = work,
                           .pixels = choose_scaling(given, work->model),
                           .scaling_given = given->mean.count || given->std.count};
    const char **paths = allocate(2 * (size_t)work->input_count, sizeof *paths);
    const char **shapes = paths + work->input_count;
    ferry_status status = match_arguments(work->session, INPUTS, &given->inputs, paths, error);
    if (status == FERRY_OK)
        status = match_arguments(work->session, INPUTS, &given->shapes, shapes, error);
    if (status == FERRY_OK && !random_by_default)
        status = require_all_inputs(work->session, paths, "-i", error);
    for (; status == FERRY_OK && loader.index < work->input_count; loader.index++)
        status = load_input(&loader, paths[loader.index], shapes[loader.index], error);
    if (status == FERRY_OK && random_by_default)
        status = invent_missing_inputs(work, error);
    if (status == FERRY_OK && loader.scaling_given && !loader.scaling_used)
        warning("--mean and --std apply to pictures and uint8 pixels, so they changed nothing");
    free(paths);
    return status;
}
