/* AudioSpectrogram turns [samples, channels] into [channels, frames, bins]. Each frame gets a
 * periodic Hann window, and zeros up to a power of two. */
#include "builtin/custom/custom.h"
#include "ferry/graph.h"
#include "reference/fourier.h"

typedef struct framing {
    size_t window, stride, length;
} framing;

static framing framing_of(const ferry_operator *op) {
    framing f = {(size_t)attribute_number(op, "window_size", 0),
                 (size_t)attribute_number(op, "stride", 0), 2};
    while (f.length < f.window)
        f.length *= 2;
    return f;
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user;
    FERRY_TRY(expect_arity(operands, 1, 1, 1, error));
    FERRY_TRY(expect_floats(operands, error));
    FERRY_TRY(expect_option(operands->op, "window_size", 2, LONGEST_TRANSFORM, error));
    FERRY_TRY(expect_option(operands->op, "stride", 1, INT32_MAX, error));
    const ferry_tensor *x = operands->inputs[0];
    EXPECT(x->shape.rank == 2, "\"%s\" must have the shape [samples, channels]", x->name);
    framing f = framing_of(operands->op);
    size_t samples = (size_t)x->shape.dims[0];
    size_t frames = samples < f.window ? 0 : (samples - f.window) / f.stride + 1;
    operands->outputs[0]->shape =
        FERRY_SHAPE(x->shape.dims[1], (int32_t)frames, (int32_t)(f.length / 2 + 1));
    *scratch_bytes = f.length / 2 * 3 * sizeof(complex_number) + f.window * sizeof(double);
    return FERRY_OK;
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const operand x = operand_input(operands, 0), y = operand_output(operands, 0);
    const framing f = framing_of(operands->op);
    const bool squared = attribute_number(operands->op, "magnitude_squared", 0) != 0;
    const size_t channels = length_of(&y, 0), frames = length_of(&y, 1), bins = length_of(&y, 2);
    complex_number *line = operands->scratch, *roots = line + f.length;
    double *window = (double *)(roots + f.length / 2);
    fourier_roots(roots, f.length);
    for (size_t i = 0; i < f.window; i++)
        window[i] = 0.5 - 0.5 * cos(2 * M_PI * (double)i / (double)f.window);
    for (size_t row = 0; row < channels * frames && !ferry_operands_cancelled(operands); row++) {
        const float *from =
            (const float *)x.data + row % frames * f.stride * channels + row / frames;
        for (size_t i = 0; i < f.length; i++)
            line[i] = (complex_number){i < f.window ? from[i * channels] * window[i] : 0, 0};
        fourier_transform(line, roots, f.length);
        for (size_t i = 0; i < bins; i++) {
            double power = line[i].real * line[i].real + line[i].imaginary * line[i].imaginary;
            set_real(&y, row * bins + i, squared ? power : sqrt(power));
        }
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_spectrogram = {sizeof custom_spectrogram, "AudioSpectrogram",
                                                  .infer = infer, .run = run};
