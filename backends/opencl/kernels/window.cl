/* A depthwise convolution or a pool: each work item slides a window along part of one row.
 * The host defines one of DEPTHWISE, MAX_POOL and AVERAGE_POOL, and for a common square window
 * TAPS, so that its loads are unrolled and overlap. */

#ifdef TAPS
#define FILTER_HEIGHT TAPS
#define FILTER_WIDTH TAPS
#define UNROLL_TAPS UNROLL
#else
#define FILTER_HEIGHT p.filter_height
#define FILTER_WIDTH p.filter_width
#define UNROLL_TAPS
#endif

#ifdef MAX_POOL
#define NEUTRAL (-INFINITY)
#else
#define NEUTRAL 0.0f
#endif

INLINE floats load_taps(const global element *input, int elements, int at, int stride,
                        ints inside) {
#if VECTOR == 1
    return inside ? LOAD(input, at) : NEUTRAL;
#else
    float_lanes values;
    if (stride == 1 && at >= 0 && at + VECTOR <= elements) {
        values.all = LOAD_VECTOR(input, at);
    } else if (stride == 2 && at >= 0 && at + 2 * VECTOR <= elements) {
        values.all = (floats)(LOAD_VECTOR(input, at).even, LOAD_VECTOR(input, at + VECTOR).even);
    } else {
        const int_lanes lanes = {(at + LANE_INDICES * stride) & inside};
        _Pragma("nounroll") for (int lane = 0; lane < VECTOR; lane++)
            values.at[lane] = LOAD(input, lanes.at[lane]);
    }
    return inside ? values.all : NEUTRAL;
#endif
}

kernel void window(BUFFER(input), BUFFER(filter), BUFFER(bias), BUFFER(residual), BUFFER(output),
                   CHAIN_ARGUMENTS const window_params p) {
    OPEN(const element, input);
    OPEN(const element, filter);
    OPEN(const element, bias);
    OPEN(const element, residual);
    OPEN(element, output);
    if (get_global_id(0) >= p.items)
        return;
    const digits item = split_index(get_global_id(0), p.item_radix);
    const int channel = item.outer - divide(item.outer, p.channels) * p.channels.value;
    const int plane = divide(item.outer, p.multiplier) * p.height * p.width;
    const int first = item.inner * VECTOR;
    const int top = item.middle * p.stride_y - p.top, left = first * p.stride_x - p.left;
    const ints lefts = left + LANE_INDICES * p.stride_x;

    floats result = p.after.has_bias ? LOAD(bias, channel) : NEUTRAL, taps = 0.0f;
    UNROLL_TAPS for (int tap_y = 0; tap_y < FILTER_HEIGHT; tap_y++) {
        const int y = top + tap_y * p.dilation_y;
        const bool row_inside = (uint)y < (uint)p.height;
        if (VECTOR > 1 && !row_inside)
            continue;
        UNROLL_TAPS for (int tap_x = 0; tap_x < FILTER_WIDTH; tap_x++) {
            const int shift = tap_x * p.dilation_x;
            ints inside = (lefts + shift >= 0) & (lefts + shift < p.width);
            inside = row_inside ? inside : 0;
            const floats value = load_taps(input, p.input_elements,
                                           plane + y * p.width + left + shift, p.stride_x, inside);
#if defined(DEPTHWISE)
            const int tap = tap_y * FILTER_WIDTH + tap_x;
            result += value * LOAD(filter, tap * p.channels.value + channel);
#elif defined(MAX_POOL)
            result = MAXIMUM(value, result);
#else
            result += value;
            taps += inside ? (floats)1.0f : 0.0f;
#endif
        }
    }
#ifdef AVERAGE_POOL
    result /= taps;
#endif

    const int at = (item.outer * p.output_height + item.middle) * p.output_width + first;
    const int count = min(VECTOR, p.output_width - first);
    if (p.after.has_residual)
        result += load_lanes(residual, at, 1, count);
    store_lanes(output, at, 1, count, CHAINED(ACTIVATE(result, p.after), at, 1, count));
}
