/* Values from files as a tensor wants them, and a tensor's values as real numbers. */
#ifndef FERRY_CLI_DATA_CONVERT_H
#define FERRY_CLI_DATA_CONVERT_H

#include "data/array.h"
#include "ferry/inspect.h"
#include "settings.h"

/* A pixel becomes (pixel - mean) / std. */
typedef struct scaling {
    channel_values mean, std;
    bool is_assumed; /* neither the command line nor the model gives one */
} scaling;

/* The command line wins over the model's metadata for this input, then that for the first, then 0
 * and 1. */
scaling choose_scaling(const settings *given, const ferry_session *session, int32_t index);

bool is_float(ferry_type type);
bool is_complex(ferry_type type);
/* An integer must already be in its type's range. Not for complex types. */
void store_element(ferry_type type, void *data, size_t index, double value);
/* Of a complex value, the magnitude. */
double element_as_stored(ferry_type type, const void *data, size_t index);
/* Dequantised, if the tensor is quantised. */
double element_as_real(const ferry_tensor *tensor, const void *data, size_t index);

/* Turns the values of one source into those of one tensor, some whole samples at a time. */
typedef struct converter {
    ferry_type type;
    double scale, zero_point; /* scale is 0 unless real values are to be quantised */
    scaling pixels;
    size_t channels, channel_stride;
    size_t converted, clipped; /* counts of values so far */
} converter;

/* Whether an array of this type can feed the tensor as numbers, without being taken for pixels. */
bool converts_as_numbers(ferry_type from, const ferry_tensor *to);
converter converter_for_numbers(ferry_type from, const ferry_tensor *to);
/* Fails if the scaling is only assumed, and the tensor cannot hold pixels so scaled. */
ferry_status converter_for_pixels(const ferry_tensor *to, const scaling *pixels, converter *made,
                                  ferry_error *error);
/* Fails for an integer that the tensor's type cannot hold, and for a NaN to be quantised. */
ferry_status convert_array(converter *how, const array *source, size_t first, size_t count,
                           void *out, ferry_error *error);
/* Warns if many values lay outside a quantised tensor's range. */
void warn_of_clipping(const converter *how, const char *path);

#endif
