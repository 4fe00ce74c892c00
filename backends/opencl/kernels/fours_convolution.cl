/* A convolution for GPUs that have caches in place of fast local memory, as phones' do. A work
 * item computes SLICES fours of channels for each of PIXELS pixels. Its neighbours have the next
 * channels, so they read the same input and neighbouring weights. The filter is [rows, columns,
 * input channels, output channels], with zeros up to whole fours and to p.filter_stride. */

#define EACH_PIXEL UNROLL for (int i = 0; i < PIXELS; i++)
#define EACH_SUM EACH_PIXEL UNROLL for (int j = 0; j < SLICES; j++)

/* The fours of input channels whose products are summed in float16, before float32 takes over. */
#define HALF_RUN 8

/* Adds four input channels' products to every sum. `load` gives four weights from an index. */
#define MULTIPLY(type, totals, values, load)                                                       \
    UNROLL for (int j = 0; j < SLICES; j++) {                                                      \
        const int first = weight + 4 * j;                                                          \
        const type w0 = load(first), w1 = load(first + p.filter_stride);                           \
        const type w2 = load(first + 2 * p.filter_stride), w3 = load(first + 3 * p.filter_stride); \
        EACH_PIXEL totals[i][j] = totals[i][j] + values[i].x * w0 + values[i].y * w1 +             \
                                  values[i].z * w2 + values[i].w * w3;                             \
    }                                                                                              \
    weight += 4 * p.filter_stride

#define FLOAT_WEIGHTS(at) LOAD_VECTOR(filter, at)
#define HALF_WEIGHTS(at) vload4(0, filter + (at))

kernel void fours_convolution(SOURCE(input), BUFFER(filter), BUFFER(bias), BUFFER(residual),
                              BUFFER(output), CHAIN_ARGUMENTS const fours_params p) {
    OPEN(const element, filter);
    OPEN(const element, bias);
    OPEN(const element, residual);
    OPEN(element, output);
    int block = get_global_id(0);
    if (block >= p.items)
        return;
    const int channel = take_digit(&block, p.slices) * (4 * SLICES);

    /* Past the last pixel an item repeats it, and does not store it. */
    int images[PIXELS], tops[PIXELS], lefts[PIXELS];
    EACH_PIXEL {
        const digits pixel = split_index(min(block * PIXELS + i, p.pixels - 1), p.pixel_radix);
        images[i] = pixel.outer * p.height;
        tops[i] = pixel.middle * p.stride_y - p.top;
        lefts[i] = pixel.inner * p.stride_x - p.left;
    }

    float4 sums[PIXELS][SLICES];
    const int whole = p.depth & ~3;
#ifdef HALF_ARITHMETIC
    int in_halves = whole;
#endif
    for (bool is_done = false; !is_done;) {
        EACH_SUM sums[i][j] = 0.0f;
        int weight = channel;
        for (int tap_y = 0; tap_y < p.filter_height; tap_y++)
            for (int tap_x = 0; tap_x < p.filter_width; tap_x++) {
                int at[PIXELS], k = 0;
                bool inside[PIXELS];
                EACH_PIXEL {
                    const int y = tops[i] + tap_y * p.dilation_y;
                    const int x = lefts[i] + tap_x * p.dilation_x;
                    inside[i] = ((uint)y < (uint)p.height) & ((uint)x < (uint)p.width);
                    at[i] = inside[i] ? ((images[i] + y) * p.width + x) * p.depth : 0;
                }
#ifdef HALF_ARITHMETIC
                while (k < in_halves) {
                    half4 halves[PIXELS], run[PIXELS][SLICES];
                    EACH_SUM run[i][j] = 0;
                    for (const int end = min(k + 4 * HALF_RUN, whole); k < end; k += 4) {
                        EACH_PIXEL halves[i] = inside[i] ? READ_HALVES(input, at[i] + k) : (half4)0;
                        MULTIPLY(half4, run, halves, HALF_WEIGHTS);
                    }
                    EACH_SUM sums[i][j] += convert_float4(run[i][j]);
                }
#endif
                float4 values[PIXELS];
                for (; k < whole; k += 4) {
                    EACH_PIXEL values[i] = inside[i] ? READ_FOUR(input, at[i] + k) : (float4)0.0f;
                    MULTIPLY(float4, sums, values, FLOAT_WEIGHTS);
                }
                if (!IMAGES && k < p.depth) {
                    EACH_PIXEL values[i] =
                        inside[i] ? READ_SOME(input, at[i] + k, p.depth - k) : (float4)0.0f;
                    MULTIPLY(float4, sums, values, FLOAT_WEIGHTS);
                }
            }
        is_done = true;
#ifdef HALF_ARITHMETIC
        /* What overflowed in float16 is done again in float32. */
        EACH_SUM is_done &= !in_halves || all(isfinite(sums[i][j]));
        in_halves = 0;
#endif
    }

    /* A chain is long, so its code is not repeated for each sum. */
    float4 results[PIXELS * SLICES];
    EACH_SUM results[i * SLICES + j] = sums[i][j];
    UNROLL_UNLESS_CHAINED for (int i = 0; i < PIXELS * SLICES; i++) {
        const int pixel = block * PIXELS + i / SLICES, own = channel + i % SLICES * 4;
        const int at = pixel * p.channels + own, count = min(4, p.channels - own);
        if (pixel < p.pixels && count > 0)
            FINISH_FOUR(results[i], at, own, count);
    }
}
