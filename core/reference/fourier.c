/* The Fourier transform, and the parts of its results. */
#include "reference/fourier.h"

#include "reference/kernels.h"

void fourier_roots(complex_number *roots, size_t length) {
    for (size_t i = 0; i < length / 2; i++) {
        double angle = -2 * M_PI * (double)i / (double)length;
        roots[i] = (complex_number){cos(angle), sin(angle)};
    }
}

static void reverse_bits(complex_number *line, size_t length) {
    for (size_t i = 1, mirror = 0; i < length; i++) {
        size_t bit = length / 2;
        for (; mirror & bit; bit /= 2)
            mirror ^= bit;
        mirror |= bit;
        if (i < mirror) {
            complex_number kept = line[i];
            line[i] = line[mirror];
            line[mirror] = kept;
        }
    }
}

void fourier_transform(complex_number *line, const complex_number *roots, size_t length) {
    reverse_bits(line, length);
    for (size_t half = 1, step = length / 2; half < length; half *= 2, step /= 2)
        for (complex_number *block = line; block < line + length; block += 2 * half)
            for (size_t i = 0; i < half; i++) {
                complex_number a = block[i], b = block[half + i], w = roots[i * step];
                double real = b.real * w.real - b.imaginary * w.imaginary;
                double imaginary = b.real * w.imaginary + b.imaginary * w.real;
                block[i] = (complex_number){a.real + real, a.imaginary + imaginary};
                block[half + i] = (complex_number){a.real - real, a.imaginary - imaginary};
            }
}

typedef struct plane {
    size_t height, width, bins;
} plane;

static plane plane_of(const ferry_tensor *result) {
    const int32_t *end = result->shape.dims + result->shape.rank;
    size_t bins = (size_t)end[-1];
    return (plane){(size_t)end[-2], bins > 1 ? 2 * (bins - 1) : 1, bins};
}

/* A line and its roots, along either axis. */
size_t rfft_scratch_bytes(const ferry_operands *operands) {
    plane p = plane_of(operands->outputs[0]);
    return 2 * (p.height > p.width ? p.height : p.width) * sizeof(complex_number);
}

static void store_complex(float *to, complex_number value) {
    to[0] = (float)value.real;
    to[1] = (float)value.imaginary;
}

static void transform_rows(const kernel_call *call, plane p) {
    complex_number *line = call->operands->scratch, *roots = line + p.width;
    size_t rows = length_of(&call->x, -2), columns = length_of(&call->x, -1);
    fourier_roots(roots, p.width);
    for (size_t i = 0; i < call->y.count / p.bins && goes_on(call); i++) {
        size_t row = i % p.height, first = (i / p.height * rows + row) * columns;
        for (size_t k = 0; k < p.width; k++)
            line[k] =
                (complex_number){row < rows && k < columns ? get_real(&call->x, first + k) : 0, 0};
        fourier_transform(line, roots, p.width);
        for (size_t k = 0; k < p.bins; k++)
            store_complex((float *)call->y.data + 2 * (i * p.bins + k), line[k]);
    }
}

static void transform_columns(const kernel_call *call, plane p) {
    complex_number *line = call->operands->scratch, *roots = line + p.height;
    size_t step = 2 * p.bins;
    fourier_roots(roots, p.height);
    for (size_t i = 0; i < call->y.count / p.height && goes_on(call); i++) {
        float *column = (float *)call->y.data + i / p.bins * p.height * step + i % p.bins * 2;
        for (size_t k = 0; k < p.height; k++)
            line[k] = (complex_number){column[k * step], column[k * step + 1]};
        fourier_transform(line, roots, p.height);
        for (size_t k = 0; k < p.height; k++)
            store_complex(column + k * step, line[k]);
    }
}

ferry_status reference_rfft(const kernel_call *call) {
    plane p = plane_of(call->y.tensor);
    transform_rows(call, p);
    if (p.height > 1)
        transform_columns(call, p);
    return FERRY_OK;
}

ferry_status reference_complex_part(const kernel_call *call) {
    operand parts = operand_parts(&call->x);
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        double real = get_real(&parts, 2 * i), imaginary = get_real(&parts, 2 * i + 1);
        set_real(&call->y, i,
                 call->type == FERRY_OP_REAL   ? real
                 : call->type == FERRY_OP_IMAG ? imaginary
                                               : hypot(real, imaginary));
    }
    return FERRY_OK;
}
