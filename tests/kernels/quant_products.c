/* Integer products. Targets differ in depth and in offset, so each case is laid out for its own. */
#include "cpu/quant/product.h"
#include "kernels/trial.h"

static const char *const type_names[] = {"int8", "int16"};

static const quant_gemm_kernels *gemm_of_variant(trial *t) {
    t->label = type_names[t->variant];
    return t->variant ? t->cpu.int16.gemm : t->cpu.int8.gemm;
}

static const quant_depthwise_kernels *depthwise_of_variant(trial *t) {
    t->label = type_names[t->variant];
    return t->variant ? t->cpu.int16.depthwise : t->cpu.int8.depthwise;
}

/* Staged values have one byte or two, and are little-endian like every target. */
static void stage_value(int8_t *staged, size_t index, size_t bytes, int32_t value) {
    memcpy(staged + index * bytes, &value, bytes);
}

static int32_t staged_value(const int8_t *staged, size_t index, size_t bytes, int32_t offset) {
    int16_t word = 0;
    memcpy(&word, staged + index * bytes, bytes);
    return bytes == 1 ? (int8_t)(word - offset) : word - offset;
}

/* Without scales, it takes sums. */
static quant_sink random_quant_sink(trial *t, size_t rows, size_t columns, const float *scales) {
    if (flip_coin(t)) {
        size_t stride = cpu_round_up(columns, 4 * (size_t)MOST_LANES);
        return (quant_sink){zeroed_output(rows * stride * sizeof(int32_t)), stride};
    }
    quant_format format = {.zero = (int32_t)pick(t, 0, 40) - 20, .low = -120, .high = 110};
    format.flip = flip_coin(t) ? INT8_MIN : 0;
    return (quant_sink){random_output_bytes(t, rows * columns), columns, scales,
                        quant_rounding_of(&format)};
}

static void record_quant_sink(const quant_sink *sink, size_t rows, size_t columns) {
    size_t bytes = sink->scales ? 1 : sizeof(int32_t);
    for (size_t row = 0; row < rows; row++)
        record_bytes((const char *)sink->data + row * sink->stride * bytes, columns * bytes);
}

KERNEL_CHECK(quant_stage, 2) {
    const quant_gemm_kernels *k = gemm_of_variant(t);
    quant_row row = {.count = pick_size(t, 0, 512)};
    row.before = pick(t, 0, 70), row.after = pick(t, 0, 70);
    row.padding = (int32_t)pick(t, 0, 255) - 128, row.flip = flip_coin(t) ? INT8_MIN : 0;
    const size_t count = row.before + row.count + row.after;
    const int8_t *from = random_bytes(t, row.count);
    int8_t *staged = zeroed_output(count * k->value_bytes + QUANT_SLACK);
    RUN(k->stage(staged, from, &row));
    int32_t *values = zeroed_output(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = staged_value(staged, i, k->value_bytes, k->offset);
    record_bytes(values, count * sizeof *values);
}

/* So many panels lie side by side in each step. The weights can still be written. */
static quant_gemm random_gemm(trial *t, const quant_gemm_kernels *k, size_t rows, size_t columns,
                              size_t bundle) {
    const size_t depth = 8 * pick_size(t, 1, 16), padded = cpu_round_up(columns, MOST_LANES);
    const int8_t *left = random_bytes(t, rows * depth), *right = random_bytes(t, depth * columns);
    quant_gemm g = {.rows = rows,
                    .steps = depth / k->depth,
                    .columns = columns,
                    .panel_bytes = depth * k->lanes};
    int8_t *staged = zeroed_input(rows * depth * k->value_bytes + QUANT_SLACK);
    for (size_t i = 0; i < rows * depth; i++)
        stage_value(staged, i, k->value_bytes, (left[i] < -64 ? INT8_MIN : left[i]) + k->offset);
    uint32_t *offsets = zeroed_input((rows + g.steps) * sizeof *offsets);
    for (size_t i = 0; i < rows + g.steps; i++)
        offsets[i] = (uint32_t)((i < rows ? i * depth : (i - rows) * k->depth) * k->value_bytes);
    int8_t *weights = zeroed_output(padded * depth + QUANT_SLACK);
    int32_t *starts = zeroed_input(padded * sizeof *starts);
    for (size_t n = 0, width = bundle * k->lanes; n < columns; n++) {
        starts[n] = (int32_t)pick(t, 0, 2000) - 1000;
        for (size_t i = 0; i < depth; i++) {
            weights[n / width * width * depth + (i / k->depth * width + n % width) * k->depth +
                    i % k->depth] = right[i * columns + n];
            starts[n] -= k->offset * right[i * columns + n];
        }
    }
    g.staged = staged, g.weights = weights, g.starts = starts;
    g.row_offsets = offsets, g.step_offsets = offsets + rows;
    g.sink = random_quant_sink(t, rows, columns, random_input(t, padded, 0x1p-11F, 0x1p-9F));
    return g;
}

KERNEL_CHECK(quant_gemm_multiply, 2) {
    const quant_gemm_kernels *k = gemm_of_variant(t);
    size_t rows = pick_size(t, 1, 24), columns = pick_size(t, 1, 128);
    quant_gemm g = random_gemm(t, k, rows, columns, 1);
    RUN(k->multiply(&g));
    record_quant_sink(&g.sink, rows, columns);
}

static quant_gemm random_bundles(trial *t, const quant_gemm_kernels *k) {
    return random_gemm(t, k, 1, pick_size(t, 1, 4) * QUANT_BUNDLE_PANELS * MOST_LANES,
                       QUANT_BUNDLE_PANELS);
}

KERNEL_CHECK(quant_gemm_bundles, 2) {
    const quant_gemm_kernels *k = gemm_of_variant(t);
    if (!k->multiply_bundles)
        return;
    quant_gemm g = random_bundles(t, k);
    RUN(k->multiply_bundles(&g));
    record_quant_sink(&g.sink, 1, g.columns);
}

/* Portable C has no such kernel, so its bundles are the reference. */
KERNEL_CHECK(quant_gemm_unzipped, 1) {
    const quant_gemm_kernels *k = t->cpu.int8.gemm;
    if (!k->multiply_unzipped && !t->is_reference)
        return;
    quant_gemm g = random_bundles(t, k);
    uint32_t *scratch = zeroed_output(cpu_round_up(5 * g.steps * k->depth, 4) + QUANT_SLACK);
    if (t->is_reference) {
        RUN(k->multiply_bundles(&g));
    } else {
        k->unzip_bundles((int8_t *)g.weights, g.columns * g.steps * k->depth);
        RUN(k->multiply_unzipped(&g, scratch));
    }
    record_quant_sink(&g.sink, 1, g.columns);
}

enum { ROWS = 4 }; /* a multiple of every depth */

static void check_interleaving(trial *t, const quant_depthwise_kernels *k, size_t value_bytes) {
    quant_interleave job = {.runs = pick_size(t, 1, 4)};
    job.count = pick_size(t, 1, 96), job.before = pick(t, 0, 20), job.after = pick(t, 0, 20);
    job.stride = job.count * pick(t, 1, 2) * value_bytes;
    if (value_bytes == 1)
        job.padding = (int32_t)pick(t, 0, 255) - 128, job.flip = flip_coin(t) ? INT8_MIN : 0;
    const size_t count = job.before + job.runs * job.count + job.after;
    int32_t *values = zeroed_output(ROWS * count * sizeof *values);
    job.lanes = zeroed_output(count * sizeof *job.lanes + QUANT_SLACK);
    for (size_t row = 0; row < ROWS; row += k->depth) {
        for (size_t i = 0; i < k->depth; i++)
            job.rows[i] = random_bytes(t, (job.runs - 1) * job.stride + job.count * value_bytes);
        RUN((value_bytes == 1 ? k->interleave : k->interleave_int16)(&job));
        for (size_t i = 0; i < count * k->depth; i++)
            values[(row + i % k->depth) * count + i / k->depth] = staged_value(
                (const int8_t *)job.lanes, i, 4 / k->depth, value_bytes == 1 ? k->offset : 0);
    }
    record_bytes(values, ROWS * count * sizeof *values);
}

KERNEL_CHECK(quant_interleave_bytes, 2) {
    check_interleaving(t, depthwise_of_variant(t), 1);
}

KERNEL_CHECK(quant_interleave_words, 1) {
    check_interleaving(t, t->cpu.int16.depthwise, 2);
}

KERNEL_CHECK(quant_depthwise_multiply, 2) {
    const quant_depthwise_kernels *k = depthwise_of_variant(t);
    const size_t channels = pick_size(t, 1, 64), pixels = pick_size(t, 1, 16);
    const size_t across = flip_coin(t) ? 3 : pick(t, 1, 5), line = (pixels + across - 1) * channels;
    const size_t groups = ROWS / k->depth, bytes = 4 / k->depth,
                 plane = line + QUANT_SLACK / sizeof(int32_t);
    const size_t entries = cpu_round_up(channels, k->lanes) + 4 * k->lanes;
    const int8_t *image = random_bytes(t, ROWS * line),
                 *filter = random_bytes(t, ROWS * across * channels);
    const float *channel_scales = random_input(t, channels, 0x1p-9F, 0x1p-7F);
    int8_t *lanes = zeroed_input(groups * plane * sizeof(int32_t));
    for (size_t i = 0; i < ROWS * line; i++)
        stage_value(lanes,
                    (i / line / k->depth * plane + i % line) * k->depth + i / line % k->depth,
                    bytes, image[i] + k->offset);
    int8_t *weights = zeroed_input(groups * across * entries * sizeof(int32_t));
    int32_t *starts = zeroed_input(entries * sizeof *starts);
    float *scales = zeroed_input(entries * sizeof *scales);
    uint32_t *offsets = zeroed_input(groups * across * sizeof *offsets);
    for (size_t i = 0; i < ROWS * across * entries; i++) {
        size_t entry = i % entries, x = i / entries % across, y = i / entries / across;
        size_t tap = y / k->depth * across + x;
        int32_t weight = (int32_t)filter[(y * across + x) * channels + entry % channels];
        stage_value(weights, (tap * entries + entry) * k->depth + y % k->depth, bytes, weight);
        starts[entry] -= k->offset * weight;
        scales[entry] = channel_scales[entry % channels];
        offsets[tap] = (uint32_t)(y / k->depth * plane + x * channels);
    }
    quant_depthwise job = {(const int32_t *)lanes,
                           (const int32_t *)weights,
                           starts,
                           offsets,
                           groups * across,
                           entries,
                           .lines = 1,
                           .length = pixels * channels,
                           .channels = channels,
                           .pixel_step = 1,
                           .period = channels};
    while (job.period % (4 * k->lanes))
        job.period *= 2;
    job.sink = random_quant_sink(t, 1, job.length, scales);
    RUN(k->multiply(&job));
    record_quant_sink(&job.sink, 1, job.length);
}
