#include "train/source.h"

#include "data/npz.h"
#include "data/path.h"
#include "matching.h"

#include <stdlib.h>
#include <string.h>

static ferry_status read_array(source *made, ferry_error *error) {
    const char *key = NULL;
    char *path = npz_file_of(made->path, &key);
    ferry_status status = map_file(path, &made->file, error);
    free(path);
    FERRY_TRY(status);
    FERRY_TRY(npz_unpack(&made->file, key, error));
    if (looks_like_picture(made->file.bytes, made->file.count))
        return FAIL(error, FERRY_BAD_DATA,
                    "it is one picture; give a folder that has a folder for each class");
    FERRY_TRY(unpack_array_file(&made->file, error));
    return array_parse(made->file.bytes, made->file.count, &made->stored, error);
}

static ferry_status open_array(source *made, ferry_error *error) {
    if (!made->cells)
        FERRY_TRY(read_array(made, error));
    const ferry_shape *shape = &made->stored.shape;
    if (shape->rank == 0 || !made->stored.data_bytes)
        return FAIL(error, FERRY_BAD_DATA, "it holds no samples: its shape is %s",
                    dims_text(shape).text);
    made->count = (size_t)shape->dims[0];
    made->sample_elements = ferry_shape_elements(shape) / made->count;
    return FERRY_OK;
}

/* A change of the file explains whatever else went wrong. */
static ferry_status conclude(const source *from, ferry_status status, ferry_error *error) {
    return within(after_reading(&from->file, status, error), error, from->path);
}

static ferry_shape sample_shape(const ferry_shape *batch) {
    ferry_shape shape = {batch->rank ? batch->rank - 1 : 0, {0}};
    memcpy(shape.dims, batch->dims + 1, (size_t)shape.rank * sizeof(int32_t));
    return shape;
}

static void deliver(source *made, source_kind kind, ferry_type type, size_t elements) {
    made->kind = kind;
    made->type = type;
    made->sample_bytes = elements * (ferry_type_bits(type) / 8);
}

static ferry_status open_array_input(source *made, ferry_session *session, int32_t index,
                                     const scaling *pixels, ferry_error *error) {
    FERRY_TRY(open_array(made, error));
    ferry_shape shape = made->stored.shape;
    shape.dims[0] = ferry_session_input(session, index)->shape.dims[0];
    if (fit_input(session, index, shape, true, error) != FERRY_OK)
        return FAIL(error, FERRY_BAD_DATA,
                    "the shape %s, with the samples along its first axis, does not fit %s",
                    dims_text(&made->stored.shape).text, port_text(session, INPUTS, index).text);
    const ferry_tensor *input = ferry_session_input(session, index);
    deliver(made, SOURCE_VALUES, input->type, made->sample_elements);
    made->sample_shape = sample_shape(&input->shape);
    made->how = converter_for_numbers(made->stored.type, input);
    if (converts_as_numbers(made->stored.type, input))
        return FERRY_OK;
    if (made->stored.type == FERRY_UINT8)
        return converter_for_pixels(input, pixels, &made->how, error);
    return FAIL(error, FERRY_BAD_DATA, "the type %s does not fit %s",
                ferry_type_name(made->stored.type), port_text(session, INPUTS, index).text);
}

static ferry_status open_pictures(source *made, const ferry_session *session, int32_t index,
                                  const scaling *pixels, ferry_error *error) {
    const ferry_tensor *input = ferry_session_input(session, index);
    ferry_shape one = input->shape;
    one.dims[0] = 1;
    if (!find_picture_form(&one, &made->form) || made->form.height * made->form.width <= 1)
        return FAIL(error, FERRY_BAD_DATA, "%s: pictures do not fit %s", made->path,
                    port_text(session, INPUTS, index).text);
    ferry_tensor sample = *input;
    sample.shape = one;
    FERRY_TRY(converter_for_pixels(&sample, pixels, &made->how, error));
    FERRY_TRY(picture_folders_scan(made->path, &made->pictures, error));
    made->count = made->pictures.count;
    made->sample_shape = sample_shape(&one);
    deliver(made, SOURCE_PICTURES, input->type, ferry_shape_elements(&one));
    return FERRY_OK;
}

ferry_status source_open_input(source *made, ferry_session *session, int32_t index,
                               const scaling *pixels, ferry_error *error) {
    if (is_folder(made->path))
        return open_pictures(made, session, index, pixels, error);
    return conclude(made, open_array_input(made, session, index, pixels, error), error);
}

static double stored_element(const array *stored, size_t index) {
    uint64_t element;
    array_copy(stored, index, 1, &element);
    return element_as_stored(stored->type, &element, 0);
}

static ferry_status open_classes(source *made, const ferry_output_loss *loss, ferry_error *error) {
    for (size_t i = 0; i < made->count * made->sample_elements; i++) {
        double label = stored_element(&made->stored, i);
        bool is_ignored = loss->ignores_label && label == loss->ignored_label;
        if (!is_ignored && (label < 0 || label >= (double)made->classes))
            return FAIL(error, FERRY_BAD_DATA,
                        "the label %.0f of sample %zu is out of range: the model has %zu classes, "
                        "from 0 to %zu (--classes gives it a new head)",
                        label, i / made->sample_elements, made->classes, made->classes - 1);
    }
    made->how = (converter){.type = FERRY_INT32};
    if (ferry_loss_describe(loss->loss)->kind == FERRY_FOR_CLASSES)
        deliver(made, SOURCE_CLASSES, FERRY_INT32, made->sample_elements);
    else
        deliver(made, SOURCE_ONE_HOT, FERRY_FLOAT32, made->sample_elements * made->classes);
    return FERRY_OK;
}

/* Splits one sample of an output into its rows and the classes along its last axis. */
static ferry_shape rows_of(const ferry_tensor *output, size_t *classes) {
    ferry_shape rows = sample_shape(&output->shape);
    *classes = rows.rank ? (size_t)rows.dims[--rows.rank] : 1;
    return rows;
}

static ferry_status check_probabilities(const source *made, const char *loss, ferry_error *error) {
    for (size_t i = 0; i < made->count * made->sample_elements; i++) {
        double target = stored_element(&made->stored, i);
        if (!(target >= 0 && target <= 1))
            return FAIL(error, FERRY_BAD_DATA,
                        "the target %g of sample %zu is out of range: %s needs values from 0 to 1",
                        target, i / made->sample_elements, loss);
    }
    return FERRY_OK;
}

static void deliver_floats(source *made) {
    deliver(made, SOURCE_VALUES, FERRY_FLOAT32, made->sample_elements);
    made->how = (converter){.type = FERRY_FLOAT32};
}

static ferry_status open_target(source *made, const ferry_session *session, int32_t index,
                                const scaling *pixels, ferry_error *error) {
    const ferry_loss_info *loss = ferry_loss_describe(ferry_session_loss(session, index)->loss);
    FERRY_TRY(open_array(made, error));
    if (is_complex(made->stored.type))
        return FAIL(error, FERRY_BAD_DATA, "a target cannot hold complex numbers");
    const ferry_tensor *output = ferry_session_output(session, index);
    ferry_shape given = sample_shape(&made->stored.shape), whole = sample_shape(&output->shape);
    ferry_shape rows = rows_of(output, &made->classes);
    bool is_integer = !is_float(made->stored.type);
    bool fits_whole = shapes_agree(&given, &whole), fits_rows = shapes_agree(&given, &rows);

    if (is_integer && fits_rows && (loss->kind == FERRY_FOR_CLASSES || !fits_whole))
        return open_classes(made, ferry_session_loss(session, index), error);
    if (!fits_whole || (is_integer && loss->kind == FERRY_FOR_CLASSES))
        return FAIL(
            error, FERRY_BAD_DATA, "%s %s does not fit %s%s", ferry_type_name(made->stored.type),
            dims_text(&made->stored.shape).text, port_text(session, OUTPUTS, index).text,
            fits_whole || fits_rows ? ": class indices must be integers, and one-hot rows floats"
                                    : "");
    if (ferry_session_loss(session, index)->ignores_label)
        return FAIL(error, FERRY_BAD_DATA, "--ignore-label needs class indices, not one-hot rows");
    deliver_floats(made);
    const ferry_tensor target = {.type = FERRY_FLOAT32, .shape = output->shape};
    if (made->stored.type == FERRY_UINT8 && pixels)
        return converter_for_pixels(&target, pixels, &made->how, error);
    return loss->kind == FERRY_FOR_YES_OR_NO ? check_probabilities(made, loss->name, error)
                                             : FERRY_OK;
}

ferry_status source_open_target(source *made, const ferry_session *session, int32_t index,
                                const scaling *pixels, ferry_error *error) {
    return conclude(made, open_target(made, session, index, pixels, error), error);
}

ferry_status source_open_named_target(source *made, const int32_t *classes, size_t named,
                                      const ferry_session *session, int32_t index,
                                      ferry_error *error) {
    const ferry_output_loss *loss = ferry_session_loss(session, index);
    made->sample_elements = 1;
    made->stored = (array){.type = FERRY_INT32,
                           .is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                           .data = (const uint8_t *)classes};
    ferry_shape rows = rows_of(ferry_session_output(session, index), &made->classes);
    if (ferry_shape_elements(&rows) != 1)
        return FAIL(error, FERRY_BAD_DATA, "%s: one class for each sample does not fit %s",
                    made->path, port_text(session, OUTPUTS, index).text);
    /* One unit tells two classes apart: it answers whether a sample is of the second. */
    if (made->classes == 1 && named == 2) {
        deliver_floats(made);
        return FERRY_OK;
    }
    if (made->classes == 1 && ferry_loss_describe(loss->loss)->kind == FERRY_FOR_YES_OR_NO)
        return FAIL(error, FERRY_BAD_DATA,
                    "%s: the data has %zu class%s, but the model's one unit needs two; or give "
                    "--classes N for a new head",
                    made->path, named, named == 1 ? "" : "es");
    if (named != made->classes)
        return FAIL(error, FERRY_BAD_DATA,
                    "%s: the data has %zu classes, and the model %zu; give --classes %zu for a new "
                    "head, or the model's own classes with --labels",
                    made->path, named, made->classes, named);
    return open_classes(made, loss, error);
}

static ferry_status read_picture(source *from, size_t sample, void *out, ferry_error *error) {
    const char *path = from->pictures.paths[sample];
    mapped_file file;
    ferry_status status = map_file(path, &file, error);
    if (status == FERRY_OK && !stamps_agree(file.stamp, from->pictures.stamps[sample]))
        status = FAIL_FILE_CHANGED(error);
    if (status == FERRY_OK)
        status = picture_convert(file.bytes, file.count, &from->form, &from->how, out, error);
    status = after_reading(&file, status, error);
    unmap_file(&file);
    return within(status, error, path);
}

static ferry_status read_stored(source *from, size_t sample, void *out, ferry_error *error) {
    size_t first = sample * from->sample_elements;
    if (from->kind != SOURCE_ONE_HOT)
        return convert_array(&from->how, &from->stored, first, from->sample_elements, out, error);
    float *row = out;
    for (size_t i = 0; i < from->sample_elements; i++) {
        double label = stored_element(&from->stored, first + i);
        for (size_t k = 0; k < from->classes; k++)
            *row++ = (double)k == label ? 1.0F : 0.0F;
    }
    return FERRY_OK;
}

ferry_status source_read(source *from, const uint32_t *samples, size_t count, void *out,
                         ferry_error *error) {
    bool has_pictures = from->kind == SOURCE_PICTURES;
    ferry_status status = FERRY_OK;
    for (size_t i = 0; from->kind && status == FERRY_OK && i < count; i++)
        status = (has_pictures ? read_picture : read_stored)(
            from, samples[i], (char *)out + i * from->sample_bytes, error);
    return has_pictures ? status : conclude(from, status, error);
}

void source_close(source *from) {
    unmap_file(&from->file);
    free(from->cells);
    picture_folders_release(&from->pictures);
}
