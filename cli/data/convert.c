#include "data/convert.h"

#include "data/picture.h"
#include "text/format.h"

#include <math.h>
#include <string.h>

static channel_values choose_values(const channel_values *given, const float *stored,
                                    int32_t stored_count, float fallback) {
    if (given->count)
        return *given;
    channel_values chosen = {1, {fallback}};
    if (stored_count > 0 && stored_count <= MAX_CHANNELS) {
        chosen.count = stored_count;
        memcpy(chosen.values, stored, (size_t)stored_count * sizeof *stored);
    }
    return chosen;
}

scaling choose_scaling(const settings *given, const ferry_session *session, int32_t index) {
    const float *mean, *std;
    int32_t count = ferry_session_normalization(session, index, &mean, &std);
    if (!count)
        count = ferry_session_normalization(session, 0, &mean, &std);
    return (scaling){choose_values(&given->mean, mean, count, 0),
                     choose_values(&given->std, std, count, 1),
                     !given->mean.count && !given->std.count && !count};
}

bool is_float(ferry_type type) {
    return type == FERRY_FLOAT32 || type == FERRY_FLOAT64 || type == FERRY_FLOAT16 ||
           type == FERRY_BFLOAT16;
}

bool is_complex(ferry_type type) {
    return type == FERRY_COMPLEX64 || type == FERRY_COMPLEX128;
}

static double half_to_double(uint16_t bits) {
    int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    double magnitude = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                       : exponent       ? ldexp(fraction + 0x400, exponent - 25)
                                        : ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t double_to_half(double value) {
    int sign = signbit(value) ? 0x8000 : 0;
    if (!(fabs(value) < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    /* The leading one, and a carry out of the fraction, add themselves to the exponent field. */
    return (uint16_t)(sign | (((exponent + 14) << 10) + lrint(ldexp(fabs(value), 10 - exponent))));
}

static uint16_t float_to_bfloat(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U);
}

static double bfloat_to_double(uint16_t bits) {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits << 16U}, sizeof value);
    return value;
}

static double packed_element(ferry_type type, const uint8_t *bytes, size_t index) {
    int bits = type == FERRY_INT2 ? 2 : 4, sign = type == FERRY_UINT4 ? 0 : 1 << (bits - 1);
    size_t share = (size_t)(8 / bits);
    return (((bytes[index / share] >> (index % share * (size_t)bits)) & ((1 << bits) - 1)) ^ sign) -
           sign;
}

double element_as_stored(ferry_type type, const void *data, size_t index) {
    switch (type) {
    case FERRY_FLOAT32:
        return ((const float *)data)[index];
    case FERRY_FLOAT64:
        return ((const double *)data)[index];
    case FERRY_COMPLEX64:
        return hypotf(((const float *)data)[2 * index], ((const float *)data)[2 * index + 1]);
    case FERRY_FLOAT16:
        return half_to_double(((const uint16_t *)data)[index]);
    case FERRY_BFLOAT16:
        return bfloat_to_double(((const uint16_t *)data)[index]);
    case FERRY_COMPLEX128:
        return hypot(((const double *)data)[2 * index], ((const double *)data)[2 * index + 1]);
    case FERRY_INT2:
    case FERRY_INT4:
    case FERRY_UINT4:
        return packed_element(type, data, index);
    case FERRY_UINT64:
        return (double)((const uint64_t *)data)[index];
    case FERRY_INT8:
        return ((const int8_t *)data)[index];
    case FERRY_INT16:
        return ((const int16_t *)data)[index];
    case FERRY_INT32:
        return ((const int32_t *)data)[index];
    case FERRY_INT64:
        return (double)((const int64_t *)data)[index];
    case FERRY_UINT8:
        return ((const uint8_t *)data)[index];
    case FERRY_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    case FERRY_UINT16:
        return ((const uint16_t *)data)[index];
    case FERRY_UINT32:
        return ((const uint32_t *)data)[index];
    default:
        return NAN;
    }
}

static bool is_quantised(const ferry_tensor *tensor) {
    return tensor->quantization.count > 0 && !is_float(tensor->type);
}

double element_as_real(const ferry_tensor *tensor, const void *data, size_t index) {
    double stored = element_as_stored(tensor->type, data, index);
    if (!is_quantised(tensor))
        return stored;
    const ferry_quantization *q = &tensor->quantization;
    size_t channel = 0;
    if (q->count > 1) {
        size_t strides[FERRY_MAX_RANK];
        ferry_tensor_strides(tensor, strides);
        channel = index / strides[q->axis] % (size_t)q->count;
    }
    return q->scales[channel] * (stored - q->zero_points[channel]);
}

/* The elements of a byte come in order. */
static void store_packed(size_t bits, uint8_t *bytes, size_t index, uint32_t value) {
    size_t share = 8 / bits, shift = index % share * bits;
    uint8_t *byte = &bytes[index / share];
    *byte = (uint8_t)((shift ? *byte : 0) | (value & ((1U << bits) - 1)) << shift);
}

void store_element(ferry_type type, void *data, size_t index, double value) {
    if (type == FERRY_FLOAT32)
        ((float *)data)[index] = (float)value;
    else if (type == FERRY_FLOAT64)
        ((double *)data)[index] = value;
    else if (type == FERRY_FLOAT16)
        ((uint16_t *)data)[index] = double_to_half(value);
    else if (type == FERRY_BFLOAT16)
        ((uint16_t *)data)[index] = float_to_bfloat((float)value);
    else if (type == FERRY_UINT64)
        ((uint64_t *)data)[index] = (uint64_t)value;
    else if (type == FERRY_INT2 || type == FERRY_INT4 || type == FERRY_UINT4)
        store_packed(type == FERRY_INT2 ? 2 : 4, data, index, (uint32_t)(int32_t)value);
    else if (ferry_type_bits(type) == 64)
        ((int64_t *)data)[index] = (int64_t)value;
    else if (ferry_type_bits(type) == 32)
        ((uint32_t *)data)[index] = (uint32_t)(int64_t)value;
    else if (ferry_type_bits(type) == 16)
        ((uint16_t *)data)[index] = (uint16_t)(int64_t)value;
    else
        ((uint8_t *)data)[index] = (uint8_t)(int64_t)value;
}

static void integer_range(ferry_type type, double *low, double *high) {
    bool is_signed = type == FERRY_INT2 || type == FERRY_INT4 || type == FERRY_INT8 ||
                     type == FERRY_INT16 || type == FERRY_INT32 || type == FERRY_INT64;
    double span = ldexp(1, type == FERRY_BOOL ? 1 : (int)ferry_type_bits(type) - is_signed);
    *low = is_signed ? -span : 0;
    *high = floor(nextafter(span, 0));
}

bool converts_as_numbers(ferry_type from, const ferry_tensor *to) {
    if (from == to->type)
        return true;
    if (is_complex(from) || is_complex(to->type))
        return false;
    if (is_quantised(to))
        return is_float(from) && to->quantization.count == 1;
    return is_float(from) == is_float(to->type);
}

converter converter_for_numbers(ferry_type from, const ferry_tensor *to) {
    converter made = {.type = to->type};
    if (is_float(from) && is_quantised(to)) {
        made.scale = to->quantization.scales[0];
        made.zero_point = to->quantization.zero_points[0];
    }
    return made;
}

/* A calibrated range may miss the darkest and the brightest pixels, but not a third of them. */
static ferry_status check_room_for_pixels(const converter *how, ferry_error *error) {
    double low, high;
    integer_range(how->type, &low, &high);
    low = (low - how->zero_point) * how->scale;
    high = (high - how->zero_point) * how->scale;
    if (fmin(high, 255) - fmax(low, 0) >= 170)
        return FERRY_OK;
    double std = 255 / (high - low);
    return FAIL(error, FERRY_BAD_DATA,
                "the input holds only %.4g to %.4g, so pixels need the model's --mean and --std; "
                "--mean %.4g --std %.4g would fill that range",
                low, high, 0 - low * std, std);
}

ferry_status converter_for_pixels(const ferry_tensor *to, const scaling *pixels, converter *made,
                                  ferry_error *error) {
    if (is_complex(to->type))
        return FAIL(error, FERRY_BAD_DATA, "pixels do not fit a complex input");
    *made = converter_for_numbers(FERRY_FLOAT32, to);
    if (!is_float(to->type) && !is_quantised(to))
        made->scale = 1;
    if (pixels->is_assumed && made->scale != 0)
        FERRY_TRY(check_room_for_pixels(made, error));
    picture_form form = {.channels = 1};
    find_picture_form(&to->shape, &form);
    made->channels = (size_t)form.channels;
    made->channel_stride = form.is_planar ? (size_t)form.height * (size_t)form.width : 1;
    const channel_values *lists[] = {&pixels->mean, &pixels->std};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i]->count != 1 && lists[i]->count != form.channels)
            return FAIL(error, FERRY_BAD_DATA, "--%s has %d values, but the input has %d channel%s",
                        i ? "std" : "mean", lists[i]->count, form.channels,
                        form.channels == 1 ? "" : "s");
    for (int32_t channel = 0; channel < form.channels; channel++) {
        made->pixels.mean.values[channel] = pixels->mean.values[channel % pixels->mean.count];
        made->pixels.std.values[channel] = pixels->std.values[channel % pixels->std.count];
    }
    if (pixels->mean.count == 1 && pixels->std.count == 1)
        made->channels = 1;
    return FERRY_OK;
}

static ferry_status convert_chunk(converter *how, ferry_type from, const void *chunk, size_t first,
                                  size_t count, void *out, ferry_error *error) {
    double low, high;
    integer_range(how->type, &low, &high);
    for (size_t i = 0; i < count; i++) {
        double value = element_as_stored(from, chunk, i);
        if (how->channels) {
            size_t channel =
                how->channels > 1 ? (first + i) / how->channel_stride % how->channels : 0;
            value =
                ((float)value - how->pixels.mean.values[channel]) / how->pixels.std.values[channel];
        }
        if (how->scale != 0) {
            if (isnan(value))
                return FAIL(error, FERRY_BAD_DATA, "it holds a NaN, which cannot be quantised");
            value = round(value / how->scale) + how->zero_point;
            how->clipped += value < low - 1 || value > high + 1;
            value = fmin(fmax(value, low), high);
        } else if (!is_float(how->type) && (value < low || value > high)) {
            return FAIL(error, FERRY_BAD_DATA, "it holds %.0f, which does not fit %s", value,
                        ferry_type_name(how->type));
        }
        store_element(how->type, out, first + i, value);
    }
    return FERRY_OK;
}

/* The usual training data, which is worth a loop that the compiler can vectorise. */
static void scale_bytes(const uint8_t *restrict pixels, size_t count, float mean, float std,
                        float *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = ((float)pixels[i] - mean) / std;
}

ferry_status convert_array(converter *how, const array *source, size_t first, size_t count,
                           void *out, ferry_error *error) {
    enum { CHUNK = 512 };
    how->converted += count;
    if (source->type == how->type && !how->channels) {
        array_copy(source, first, count, out);
        return FERRY_OK;
    }
    if (source->type == FERRY_UINT8 && how->type == FERRY_FLOAT32 && how->channels == 1 &&
        !source->is_fortran_order) {
        scale_bytes(source->data + first, count, how->pixels.mean.values[0],
                    how->pixels.std.values[0], out);
        return FERRY_OK;
    }
    for (size_t done = 0; done < count; done += CHUNK) {
        uint64_t chunk[CHUNK];
        size_t length = count - done < CHUNK ? count - done : CHUNK;
        array_copy(source, first + done, length, chunk);
        FERRY_TRY(convert_chunk(how, source->type, chunk, done, length, out, error));
    }
    return FERRY_OK;
}

void warn_of_clipping(const converter *how, const char *path) {
    if (how->clipped <= how->converted / 10)
        return;
    double low, high;
    integer_range(how->type, &low, &high);
    warning("%s: %.0f%% of the values lie outside the input's range, %.4g to %.4g%s", path,
            100.0 * (double)how->clipped / (double)how->converted,
            (low - how->zero_point) * how->scale, (high - how->zero_point) * how->scale,
            how->channels ? "; check --mean and --std" : "");
}
