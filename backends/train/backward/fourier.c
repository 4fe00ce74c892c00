/* RFFT2D and the parts of its results. A complex value's derivative is those of its two parts. */
#include "train/backward/plain.h"

#include <string.h>

typedef struct pair {
    double real, imaginary;
} pair;

/* The inverse transform without its factor, of every `step`th element. `roots` are for the longest.
 */
static void transform_back(const pair *from, size_t step, size_t length, const pair *roots,
                           pair *to) {
    const size_t half = length / 2;
    if (half == 0) {
        *to = *from;
        return;
    }
    transform_back(from, 2 * step, half, roots, to);
    transform_back(from + step, 2 * step, half, roots, to + half);
    for (size_t k = 0; k < half; k++) {
        const pair even = to[k], odd = to[half + k], root = roots[k * step];
        const pair turned = {odd.real * root.real - odd.imaginary * root.imaginary,
                             odd.real * root.imaginary + odd.imaginary * root.real};
        to[k] = (pair){even.real + turned.real, even.imaginary + turned.imaginary};
        to[half + k] = (pair){even.real - turned.real, even.imaginary - turned.imaginary};
    }
}

static pair *fill_roots(pair *roots, size_t length) {
    for (size_t k = 0; k < length; k++) {
        const double angle = 2 * M_PI * (double)k / (double)length;
        roots[k] = (pair){cos(angle), sin(angle)};
    }
    return roots + length;
}

typedef struct spectrum {
    size_t height, width, bins, longest;
} spectrum;

static spectrum spectrum_of(const ferry_shape *shape) {
    const size_t height = (size_t)shape->dims[shape->rank - 2],
                 bins = (size_t)shape->dims[shape->rank - 1];
    const size_t width = cpu_max(2 * (bins - 1), 1);
    return (spectrum){height, width, bins, cpu_max(height, width)};
}

/* The bins that the transform leaves out have a derivative of zero. */
static void transform_derivative(const train_plain *at) {
    const train_value *x = &at->inputs[0];
    const spectrum s = spectrum_of(&at->outputs[0].shape);
    const size_t rows = (size_t)x->shape.dims[x->shape.rank - 2];
    const size_t columns = (size_t)x->shape.dims[x->shape.rank - 1];
    pair *down = at->scratch, *across = fill_roots(down, s.height),
         *line = fill_roots(across, s.width);
    pair *result = line + s.longest, *plane = result + s.longest;
    for (size_t image = 0; image < x->count / (rows * columns); image++) {
        const float *derivative = at->derivative + 2 * image * s.height * s.bins;
        for (size_t bin = 0; bin < s.bins && train_goes_on(at); bin++) {
            for (size_t row = 0, k = 2 * bin; row < s.height; row++, k += 2 * s.bins)
                line[row] = (pair){derivative[k], derivative[k + 1]};
            transform_back(line, 1, s.height, down, plane + bin * s.height);
        }
        memset(line, 0, s.width * sizeof *line);
        for (size_t row = 0; row < cpu_min(rows, s.height) && train_goes_on(at); row++) {
            for (size_t bin = 0; bin < s.bins; bin++)
                line[bin] = plane[bin * s.height + row];
            transform_back(line, 1, s.width, across, result);
            for (size_t k = 0; k < cpu_min(columns, s.width); k++)
                x->target[(image * rows + row) * columns + k] += (float)result[k].real;
        }
    }
}

ferry_status train_rfft(train_node *node) {
    const spectrum s = spectrum_of(train_shape(node, node->op->outputs[0]));
    const size_t pairs = s.height * s.bins + 4 * s.longest;
    if (pairs > SIZE_MAX / 2 / sizeof(pair))
        return cpu_no_memory(node->lowering);
    return train_add_plain(node, "rfft_backward", transform_derivative, pairs * sizeof(pair));
}

static void spread_to_parts(const train_plain *at) {
    const float *parts = at->inputs[0].data;
    float *target = at->inputs[0].target;
    for (size_t i = 0; i < at->outputs[0].count; i++) {
        if (at->op->type != FERRY_OP_COMPLEX_ABS) {
            target[2 * i + (at->op->type == FERRY_OP_IMAG)] += at->derivative[i];
            continue;
        }
        const float length = hypotf(parts[2 * i], parts[2 * i + 1]);
        for (size_t k = 2 * i; k < 2 * i + 2 && length != 0; k++)
            target[k] += at->derivative[i] * (parts[k] / length);
    }
}

ferry_status train_complex_part(train_node *node) {
    return train_add_plain(node, "complex_part_backward", spread_to_parts, 0);
}
