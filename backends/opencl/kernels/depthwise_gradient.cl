/* The gradient of a depthwise filter, with a work-group for each weight. */
kernel void depthwise_gradient(BUFFER(from), BUFFER(input), BUFFER(to), const window_params p) {
    OPEN(const float, from);
    OPEN(const float, input);
    OPEN(float, to);
    GROUP_MEMORY;
    const int at = get_group_id(0);
    int tap = at;
    const int channel = take_digit(&tap, p.channels);
    const int down = tap / p.filter_width * p.dilation_y - p.top;
    const int across = tap % p.filter_width * p.dilation_x - p.left;

    float sum = 0.0f;
    for (int term = MEMBER; term < p.items; term += MEMBERS) {
        const digits pixel = split_index(term, p.item_radix);
        const int y = pixel.middle * p.stride_y + down, x = pixel.inner * p.stride_x + across;
        const int plane = pixel.outer * p.channels.value + channel;
        if ((uint)y < (uint)p.height && (uint)x < (uint)p.width)
            sum += from[(plane * p.output_height + pixel.middle) * p.output_width + pixel.inner] *
                   input[(divide(plane, p.multiplier) * p.height + y) * p.width + x];
    }
    sum = ACROSS_GROUP(REDUCE_SUM, sum);
    if (MEMBER == 0)
        to[at] = p.accumulate ? to[at] + sum : sum;
}
