/* RFFT2D of single rows, which is how converters write a spectrogram, and the real values that are
 * taken from complex ones. */
#include "cpu/layers/fourier.h"

#include "cpu/layers/layers.h"

typedef struct spectra {
    const cpu_fourier_kernels *kernels;
    const ferry_operator *op;
    cpu_fourier f;
    size_t rows, worker_floats;
} spectra;

static void transform_groups(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const spectra *s = job->state;
    const float *from = ferry_call_data(job->call, s->op->inputs[0]);
    float *to = ferry_call_data(job->call, s->op->outputs[0]);
    const size_t lanes = s->kernels->lanes;
    for (size_t row = begin * lanes; row < end * lanes; row += lanes)
        s->kernels->transform(&s->f, to + row * (s->f.length + 2), from + row * s->f.row_step,
                              cpu_min(lanes, s->rows - row),
                              cpu_worker_scratch(job->call, s->worker_floats, worker));
}

static ferry_status run_spectra(void *state, const ferry_call *call) {
    const spectra *s = state;
    return cpu_run_job(s, call, cpu_divide_up(s->rows, s->kernels->lanes), 8 * s->worker_floats,
                       transform_groups);
}

static void fill_tables(double *roots, uint32_t *mirrors, size_t length) {
    for (size_t k = 0; k < length / 2; k++) {
        double angle = -2 * M_PI * (double)k / (double)length;
        roots[2 * k] = cos(angle);
        roots[2 * k + 1] = sin(angle);
        mirrors[k] = k ? mirrors[k / 2] / 2 + (uint32_t)(k % 2 * length / 4) : 0;
    }
}

ferry_status cpu_lower_fourier(cpu_lowering *lowering) {
    enum { LONGEST = 1 << 16 };
    const ferry_shape *in = &cpu_input(lowering, 0)->shape, *out = &cpu_output(lowering, 0)->shape;
    const int32_t last = in->rank - 1;
    const size_t length = 2 * ((size_t)out->dims[last] - 1);
    if (out->dims[last - 1] != 1 || length < 2 || length > LONGEST)
        return FERRY_OK;
    spectra *s = cpu_allocate(lowering, sizeof *s);
    double *roots = cpu_allocate(lowering, length * sizeof *roots);
    uint32_t *mirrors = cpu_allocate(lowering, length / 2 * sizeof *mirrors);
    if (!s || !roots || !mirrors)
        return cpu_no_memory(lowering);
    fill_tables(roots, mirrors, length);
    const cpu_fourier_kernels *kernels = lowering->context->kernels->f32.fourier;
    *s = (spectra){.kernels = kernels,
                   .op = lowering->op,
                   .f = {length, cpu_min(length, (size_t)in->dims[last]),
                         cpu_axes_elements(in, last - 1, in->rank), roots, mirrors},
                   .rows = cpu_axes_elements(in, 0, last - 1),
                   .worker_floats = 2 * (length + 2) * kernels->lanes};
    return cpu_add_step(
        lowering, (ferry_step){.kernel = "fft",
                               .state = s,
                               .run = run_spectra,
                               .scratch_bytes = cpu_scratch_bytes(lowering, s->worker_floats)});
}

typedef struct parts {
    const ferry_operator *op;
    size_t count;
} parts;

/* In double precision no square overflows. As in hypot(), an infinity wins over a NaN. */
static float magnitude(double real, double imaginary) {
    double squares = real * real + imaginary * imaginary;
    return (float)(isnan(squares) ? hypot(real, imaginary) : sqrt(squares));
}

static void take_parts(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const ferry_operator *op = ((const parts *)job->state)->op;
    const float *restrict from = ferry_call_data(job->call, op->inputs[0]);
    float *restrict to = ferry_call_data(job->call, op->outputs[0]);
    if (op->type == FERRY_OP_COMPLEX_ABS) {
        for (size_t i = begin; i < end; i++)
            to[i] = magnitude(from[2 * i], from[2 * i + 1]);
        return;
    }
    const size_t part = op->type == FERRY_OP_IMAG;
    for (size_t i = begin; i < end; i++)
        to[i] = from[2 * i + part];
}

static ferry_status run_parts(void *state, const ferry_call *call) {
    const parts *p = state;
    return cpu_run_job(p, call, p->count, 2, take_parts);
}

ferry_status cpu_lower_complex_part(cpu_lowering *lowering) {
    const ferry_tensor *output = cpu_output(lowering, 0);
    if (cpu_input(lowering, 0)->type != FERRY_COMPLEX64 || output->type != FERRY_FLOAT32)
        return FERRY_OK;
    parts *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = (parts){lowering->op, ferry_tensor_elements(output)};
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "complex_part", .state = p, .run = run_parts});
}
