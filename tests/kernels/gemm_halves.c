/* Products in float16. The values are small whole numbers times powers of two, far outside the
 * range of float16, so kernels that scale them well are exact. Plain sums are the reference. */
#include "cpu/gemm/gemm.h"
#include "kernels/trial.h"

#include <math.h>

typedef struct layer {
    size_t rows, columns, taps, channels;
    float *input, *filter; /* a row's taps are the next rows, as in a convolution */
} layer;

static float random_power(trial *t, int most) {
    return flip_coin(t) ? 1 : ldexpf(1, (int)pick(t, 0, 2 * (size_t)most) - most);
}

/* Where they are all the largest, a sum is as near to overflow as it can be. */
static float random_whole(trial *t, bool is_largest) {
    return is_largest ? 3 : (float)pick(t, 1, 3) * (flip_coin(t) ? 1.0F : -1.0F);
}

static layer random_layer(trial *t, size_t taps) {
    layer l = {.taps = taps};
    l.rows = pick_size(t, 1, 20), l.columns = pick_size(t, 1, 70),
    l.channels = pick_size(t, 1, 150);
    const size_t pixels = l.rows + taps - 1;
    const bool is_largest = pick(t, 0, 3) == 0, is_plain = pick(t, 0, 3) == 0;
    float by_channel[150], by_pixel = 1, by_column = 1;
    for (size_t k = 0; k < l.channels; k++)
        by_channel[k] = is_plain ? 1 : random_power(t, 30);
    l.input = zeroed_input(pixels * l.channels * sizeof(float));
    for (size_t i = 0; i < pixels * l.channels; i++) {
        if (i == 0 || (taps == 1 && i % l.channels == 0))
            by_pixel = pick(t, 0, 7) ? random_power(t, 30) : 0;
        l.input[i] = random_whole(t, is_largest) * by_pixel * by_channel[i % l.channels];
    }
    l.filter = zeroed_input(l.columns * taps * l.channels * sizeof(float));
    for (size_t i = 0; i < l.columns * taps * l.channels; i++) {
        by_column = i % (taps * l.channels) ? by_column : random_power(t, 30);
        l.filter[i] = random_whole(t, is_largest) * by_column / by_channel[i % l.channels];
    }
    if (pick(t, 0, 3) == 0)
        l.input[pick(t, 0, pixels * l.channels - 1)] = flip_coin(t) ? INFINITY : NAN;
    return l;
}

static void multiply_plainly(const layer *l, const cpu_sink *sink) {
    const size_t depth = l->taps * l->channels;
    for (size_t r = 0; r < l->rows; r++) {
        for (size_t n = 0; n < l->columns; n++) {
            float sum = 0;
            for (size_t k = 0; k < depth; k++)
                sum += l->input[r * l->channels + k] * l->filter[n * depth + k];
            sum += sink->bias ? sink->bias[n] : 0;
            if (sink->addend && n < sink->addend_columns)
                sum += sink->addend[r * sink->addend_step + n];
            sink->data[r * sink->row_step + n] = sum < sink->low    ? sink->low
                                                 : sum > sink->high ? sink->high
                                                                    : sum;
        }
    }
}

static void multiply_in_halves(const cpu_gemm_kernels *kernels, const layer *l,
                               const cpu_sink *sink) {
    const size_t pixel = cpu_factor_count(CPU_F16, l->channels), pixels = l->rows + l->taps - 1;
    const size_t lanes = kernels->lanes, width = kernels->widest * lanes;
    const cpu_packing packing = {
        .kernels = kernels, .depth = l->taps * pixel, .columns = l->columns, .width = width};
    float *packed = zeroed_output(
        (cpu_channel_scales_at(&packing) + cpu_round_up(l->channels, lanes)) * sizeof(float));
    const bool shares = l->taps > 1;
    const cpu_scaled_lines lines = {.from = l->input,
                                    .to = zeroed_output(pixels * pixel * sizeof(cpu_factor)),
                                    .lines = shares ? 1 : pixels,
                                    .from_step = l->channels,
                                    .to_step = pixel,
                                    .pixels = shares ? pixels : 1,
                                    .channels = l->channels,
                                    .channel_scales = packed + cpu_channel_scales_at(&packing),
                                    .scales = zeroed_output((shares ? 1 : pixels) * sizeof(float)),
                                    .share_a_scale = shares};
    RUN(kernels->pack_scaled(&packing, l->filter, l->channels, packed));
    RUN(kernels->narrow_scaled(&lines));
    cpu_walk left = cpu_walk_rows(lines.to, l->rows, pixel, pixel);
    left.runs_across = l->taps, left.across_step = pixel;
    left.line_rows = shares ? l->rows : 0;
    left.scales = lines.scales;
    for (size_t column = 0; column < l->columns; column += width) {
        const size_t count = cpu_min(width, l->columns - column), step = cpu_round_up(count, lanes);
        const cpu_panel panel = {cpu_f32_factors(packed + column * packing.depth), step,
                                 step * packing.depth,
                                 packed + cpu_packed_floats(&packing) + column};
        const cpu_sink part = cpu_sink_part(sink, 0, column, count);
        RUN(kernels->multiply[step / lanes - 1](&left, panel, &part));
    }
}

KERNEL_CHECK(gemm_scaled_halves, 2) {
    const cpu_gemm_kernels *kernels = t->cpu.products[CPU_F16].gemm;
    t->label = t->variant ? "windows" : "rows";
    if (!kernels && !t->is_reference)
        return;
    const layer l = random_layer(t, t->variant ? 3 : 1);
    cpu_sink sink = random_sink(t, l.rows, l.columns);
    if (sink.addend && flip_coin(t))
        sink.addend_columns = pick(t, 1, l.columns);
    if (kernels)
        multiply_in_halves(kernels, &l, &sink);
    else
        multiply_plainly(&l, &sink);
    record_floats(sink.data, (l.rows - 1) * sink.row_step + l.columns, 0);
}
