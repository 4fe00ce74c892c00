/* Fills a session's inputs from the files of -i. All are sized and the session is planned first, so
 * that a shape past a limit is refused before any memory is filled. */
#include "data/file.h"
#include "data/path.h"
#include "data/picture.h"
#include "data/strings.h"
#include "matching.h"
#include "sound_input.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

typedef enum input_kind {
    INPUT_RANDOM,
    INPUT_ARRAY,
    INPUT_PICTURE,
    INPUT_RAW,
    INPUT_STRINGS
} input_kind;

typedef struct input_loader {
    workload *work;
    int32_t index;
    scaling pixels;
    bool has_scaling; /* from the command line, or from the model for this input */
    const char *path;
    bool is_stream;
    bool has_own_shape; /* from --shape */
    mapped_file file;
    input_kind kind;
    array source;
    picture_form form;
    converter how;
    sound_input sound;
    string_array strings;
} input_loader;

static const ferry_tensor *current_input(const input_loader *loader) {
    return ferry_session_input(loader->work->session, loader->index);
}

static phrase current_text(const input_loader *loader) {
    return port_text(loader->work->session, INPUTS, loader->index);
}

static ferry_status use_pixels(input_loader *loader, ferry_error *error) {
    return converter_for_pixels(current_input(loader), &loader->pixels, &loader->how, error);
}

static ferry_status count_frames(input_loader *loader, size_t count, ferry_error *error) {
    int32_t known = loader->work->frame_count;
    if (count == 0 || count > INT32_MAX)
        return FAIL(error, FERRY_BAD_DATA, "it has %zu frames", count);
    if (known && (size_t)known != count)
        return FAIL(error, FERRY_BAD_DATA, "it has %zu frame%s, but an earlier input has %d", count,
                    plural(count), known);
    loader->work->frame_count = (int32_t)count;
    return FERRY_OK;
}

static ferry_status fit_frames(input_loader *loader, ferry_shape shape, ferry_error *error) {
    if (shape.rank == 0)
        return FAIL(error, FERRY_BAD_DATA, "it is a scalar, but --stream needs an axis of frames");
    FERRY_TRY(count_frames(loader, (size_t)shape.dims[0], error));
    ferry_shape frame = {.rank = shape.rank - 1};
    memcpy(frame.dims, shape.dims + 1, (size_t)frame.rank * sizeof(int32_t));
    return within(fit_input(loader->work->session, loader->index, frame, false, error), error,
                  "with its first axis taken for the frames");
}

static ferry_status fit_array(input_loader *loader, ferry_error *error) {
    const mapped_file *file = &loader->file;
    array *source = &loader->source;
    loader->kind = INPUT_ARRAY;
    FERRY_TRY(array_parse(file->bytes, file->count, source, error));
    FERRY_TRY(loader->is_stream
                  ? fit_frames(loader, source->shape, error)
                  : fit_input(loader->work->session, loader->index, source->shape, false, error));
    const ferry_tensor *input = current_input(loader);
    bool is_bytes = source->type == FERRY_UINT8;
    loader->how = converter_for_numbers(source->type, input);
    if (converts_as_numbers(source->type, input))
        return FERRY_OK;
    if (is_bytes && (loader->has_scaling || looks_like_idx(file->bytes, file->count)))
        return use_pixels(loader, error);
    return FAIL(error, FERRY_BAD_DATA, "the type %s does not fit %s%s",
                ferry_type_name(source->type), current_text(loader).text,
                is_bytes ? "; if these are pixels, give --mean or --std" : "");
}

static ferry_status fit_picture(input_loader *loader, ferry_error *error) {
    const mapped_file *file = &loader->file;
    const ferry_tensor *input = current_input(loader);
    picture_form *form = &loader->form;
    loader->kind = INPUT_PICTURE;
    if (!find_picture_form(&input->shape, form))
        return FAIL(error, FERRY_BAD_DATA, "a picture does not fit %s", current_text(loader).text);
    /* A model that leaves the size open, and suggests none, gets the picture at its own. */
    bool size_is_open = (input->open_axes >> form->height_axis & 3U) == 3;
    if (size_is_open && form->height == 1 && form->width == 1 && !loader->has_own_shape) {
        FERRY_TRY(picture_measure(file->bytes, file->count, form, error));
        ferry_shape shape = input->shape;
        shape.dims[form->height_axis] = form->height;
        shape.dims[form->height_axis + 1] = form->width;
        FERRY_TRY(ferry_session_resize_input(loader->work->session, loader->index, shape, error));
        input = current_input(loader);
    }
    if (form->height_axis > 0 && input->shape.dims[0] != 1)
        return FAIL(error, FERRY_BAD_DATA, "one picture does not fill the batch of %s",
                    current_text(loader).text);
    return use_pixels(loader, error);
}

static ferry_status fit_sound(input_loader *loader, ferry_error *error) {
    loader->kind = INPUT_ARRAY;
    loader->sound.keeps_length =
        loader->has_own_shape ||
        (loader->is_stream && ferry_tensor_elements(current_input(loader)) > 1);
    FERRY_TRY(sound_input_fit(&loader->sound, &loader->file, error));
    loader->source = loader->sound.samples;
    loader->how = loader->sound.how;
    loader->is_stream = loader->sound.is_stream;
    return loader->is_stream ? count_frames(loader, loader->sound.windows, error) : FERRY_OK;
}

/* Lines fill an input of any shape that has as many strings. */
static ferry_status fit_strings(input_loader *loader, ferry_error *error) {
    const string_array *strings = &loader->strings;
    loader->kind = INPUT_STRINGS;
    FERRY_TRY(strings_parse(loader->file.bytes, loader->file.count, &loader->strings, error));
    if (loader->is_stream)
        return fit_frames(loader, strings->shape, error);
    const ferry_tensor *input = current_input(loader);
    if (strings->is_text && ferry_shape_elements(&strings->shape) == ferry_tensor_elements(input))
        return FERRY_OK;
    return fit_input(loader->work->session, loader->index, strings->shape, false, error);
}

static ferry_status fill_strings(input_loader *loader, ferry_error *error) {
    workload *work = loader->work;
    void **place = loader->is_stream ? &work->frames[loader->index] : &work->inputs[loader->index];
    free(*place);
    *place = loader->strings.items;
    loader->strings.items = NULL;
    return ferry_session_set_input(work->session, loader->index, work->inputs[loader->index],
                                   ferry_tensor_bytes(current_input(loader)), error);
}

static ferry_status fit_raw(input_loader *loader, ferry_error *error) {
    size_t bytes = ferry_tensor_bytes(current_input(loader));
    loader->kind = INPUT_RAW;
    if (loader->is_stream && (!bytes || loader->file.count % bytes))
        return FAIL(error, FERRY_BAD_DATA,
                    "it is not a .npy or IDX file, and as raw data its %zu bytes are not whole "
                    "frames of %s",
                    loader->file.count, current_text(loader).text);
    if (loader->is_stream)
        return count_frames(loader, loader->file.count / bytes, error);
    if (loader->file.count != bytes)
        return FAIL(error, FERRY_BAD_DATA,
                    "it is not a .npy, IDX, WAV, FLAC, " PICTURE_FORMATS
                    " file, and as raw data it has %zu bytes where %s needs %zu",
                    loader->file.count, current_text(loader).text, bytes);
    return FERRY_OK;
}

/* Raw data may begin with any bytes. So a file of just the input's size is raw, unless its name or
 * the long signature of .npy or PNG says otherwise. */
static bool is_raw(const char *path, const mapped_file *file, size_t input_bytes) {
    static const char *const suffixes[] = {".npy", ".npz", ".gz"};
    if (file->count != input_bytes || looks_like_npy(file->bytes, file->count) ||
        (file->count >= 8 && memcmp(file->bytes, "\x89PNG\r\n\x1a\n", 8) == 0))
        return false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (has_suffix(path, suffixes[i]))
            return false;
    return !has_picture_name(path);
}

static ferry_status fit_file(input_loader *loader, ferry_error *error) {
    const char *path = loader->path;
    mapped_file *file = &loader->file;
    FERRY_TRY(map_file(path, file, error));
    if (current_input(loader)->type == FERRY_STRING)
        return fit_strings(loader, error);
    size_t raw_bytes = ferry_tensor_bytes(current_input(loader));
    if (looks_like_sound(file->bytes, file->count) ||
        (has_sound_name(path) && file->count != raw_bytes))
        return fit_sound(loader, error);
    if (loader->is_stream && raw_bytes && file->count % raw_bytes == 0 &&
        !looks_like_idx(file->bytes, file->count))
        raw_bytes = file->count;
    if (is_raw(path, file, raw_bytes))
        return fit_raw(loader, error);
    if (looks_like_picture(file->bytes, file->count))
        return fit_picture(loader, error);
    FERRY_TRY(unpack_array_file(file, error));
    if (looks_like_npy(file->bytes, file->count) || looks_like_idx(file->bytes, file->count) ||
        has_suffix(path, ".npy") || has_suffix(path, ".npz"))
        return fit_array(loader, error);
    if (file->count == ferry_tensor_bytes(current_input(loader)))
        return fit_picture(loader, error); /* named as one: its decoder will say that it is not */
    return fit_raw(loader, error);
}

static ferry_status size_input(input_loader *loader, const char *shape_words, ferry_error *error) {
    loader->has_own_shape = shape_words != NULL;
    if (shape_words) {
        ferry_shape shape;
        FERRY_TRY(parse_shape_text(shape_words, &shape, error));
        FERRY_TRY(fit_input(loader->work->session, loader->index, shape, false, error));
    }
    if (!loader->path)
        return FERRY_OK;
    ferry_status status = fit_file(loader, error);
    if (status == FERRY_OK && loader->is_stream && loader->kind != INPUT_ARRAY &&
        loader->kind != INPUT_RAW && loader->kind != INPUT_STRINGS)
        status = FAIL(error, FERRY_BAD_DATA, "--stream takes only .npy, IDX, sound and raw files");
    return within(after_reading(&loader->file, status, error), error, loader->path);
}

static ferry_status fill_input(input_loader *loader, ferry_error *error) {
    FERRY_TRY(workload_attach_input(loader->work, loader->index, error));
    if (loader->kind == INPUT_STRINGS)
        return fill_strings(loader, error);
    const ferry_tensor *input = current_input(loader);
    const mapped_file *file = &loader->file;
    void *out = loader->work->inputs[loader->index];
    size_t frames = loader->is_stream ? (size_t)loader->work->frame_count : 1;
    if (loader->is_stream)
        out = loader->work->frames[loader->index] = allocate(frames, ferry_tensor_bytes(input));
    ferry_status status = FERRY_OK;
    if (loader->kind == INPUT_RANDOM)
        fill_randomly(input, out, (uint64_t)loader->index);
    else if (loader->kind == INPUT_ARRAY)
        status = convert_array(&loader->how, &loader->source, 0,
                               frames * ferry_tensor_elements(input), out, error);
    else if (loader->kind == INPUT_PICTURE)
        status = picture_convert(file->bytes, file->count, &loader->form, &loader->how, out, error);
    else if (file->count)
        memcpy(out, file->bytes, file->count);
    status = after_reading(file, status, error);
    if (status == FERRY_OK)
        warn_of_clipping(&loader->how, loader->path);
    return within(status, error, loader->path);
}

static ferry_status load_inputs(const settings *given, workload *work, input_loader *loaders,
                                const char **paths, const char **shapes, ferry_error *error) {
    bool scaling_given = given->mean.count || given->std.count, scaling_used = false;
    for (int32_t i = 0; i < work->input_count; i++) {
        bool is_stored = ferry_session_normalization(work->session, i, NULL, NULL) > 0;
        loaders[i] = (input_loader){work,
                                    i,
                                    choose_scaling(given, work->session, i),
                                    scaling_given || is_stored,
                                    paths[i],
                                    given->stream};
        loaders[i].sound =
            (sound_input){.session = work->session,
                          .index = i,
                          .path = paths[i],
                          .rate = given->sample_rate,
                          .may_stream = (given->groups & FOR_RUN) && work->input_count == 1,
                          .is_stream = given->stream};
        FERRY_TRY(size_input(&loaders[i], shapes[i], error));
        scaling_used |= loaders[i].how.channels > 0;
    }
    FERRY_TRY(workload_prepare(work, error));
    for (int32_t i = 0; i < work->input_count; i++)
        FERRY_TRY(fill_input(&loaders[i], error));
    if (scaling_given && !scaling_used && given->inputs.count)
        return FAIL(error, FERRY_BAD_DATA,
                    "--mean and --std apply to pictures and uint8 pixels, but no input gets any");
    return FERRY_OK;
}

ferry_status workload_load_inputs(const settings *given, workload *work, bool random_by_default,
                                  ferry_error *error) {
    input_loader *loaders = allocate((size_t)work->input_count, sizeof *loaders);
    const char **paths = allocate(2 * (size_t)work->input_count, sizeof *paths);
    const char **shapes = paths + work->input_count;
    ferry_status status = match_arguments(work->session, INPUTS, &given->inputs, paths, error);
    if (status == FERRY_OK)
        status = match_arguments(work->session, INPUTS, &given->shapes, shapes, error);
    if (status == FERRY_OK && !random_by_default)
        status = require_all_inputs(work->session, paths, "-i", error);
    if (status == FERRY_OK)
        status = load_inputs(given, work, loaders, paths, shapes, error);
    for (int32_t i = 0; i < work->input_count; i++) {
        unmap_file(&loaders[i].file);
        free(loaders[i].strings.items);
        free((void *)loaders[i].sound.samples.data);
    }
    free(loaders);
    free(paths);
    return status;
}
