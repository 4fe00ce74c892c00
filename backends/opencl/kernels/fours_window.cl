/* A depthwise convolution or a pool, with a work item for four channels of a pixel. The host
 * defines one of DEPTHWISE, MAX_POOL and AVERAGE_POOL. */
kernel void fours_window(SOURCE(input), BUFFER(filter), BUFFER(bias), BUFFER(residual),
                         BUFFER(output), CHAIN_ARGUMENTS const fours_params p) {
    OPEN(const element, filter);
    OPEN(const element, bias);
    OPEN(const element, residual);
    OPEN(element, output);
    int index = get_global_id(0);
    if (index >= p.items)
        return;
    const int channel = take_digit(&index, p.slices) * 4, count = min(4, p.channels - channel);
    const digits pixel = split_index(index, p.pixel_radix);
    const int top = pixel.middle * p.stride_y - p.top, left = pixel.inner * p.stride_x - p.left;

#ifdef MAX_POOL
    float4 result = -INFINITY;
#else
    float4 result = 0.0f;
#endif
    int taps = 0;
    for (int tap_y = 0; tap_y < p.filter_height; tap_y++) {
        const int y = top + tap_y * p.dilation_y;
        for (int tap_x = 0; (uint)y < (uint)p.height && tap_x < p.filter_width; tap_x++) {
            const int x = left + tap_x * p.dilation_x;
            if ((uint)x >= (uint)p.width)
                continue;
            const int at = ((pixel.outer * p.height + y) * p.width + x) * p.depth;
            float4 value;
#if defined(DEPTHWISE) && !IMAGES
#define SHARED(lane) LOAD(ELEMENTS(input), at + divide(channel + min(lane, count - 1), p.multiplier))
            if (p.multiplier.value > 1)
                value = (float4)(SHARED(0), SHARED(1), SHARED(2), SHARED(3));
            else
#endif
                value = READ_SOME(input, at + channel, count);
#if defined(DEPTHWISE)
            const int tap = tap_y * p.filter_width + tap_x;
            result += value * load_lanes(filter, tap * p.channels + channel, 1, count);
#elif defined(MAX_POOL)
            result = MAXIMUM(value, result);
#else
            result += value;
#endif
            taps++;
        }
    }
#ifdef AVERAGE_POOL
    result /= (float)taps;
#endif
    const int at = index * p.channels + channel;
    FINISH_FOUR(result, at, channel, count);
}
