/* The derivative of a depthwise convolution's or a pool's input. Each work item gathers from the
 * windows that cover one element, so that no two write the same place. `other` is the filter, or
 * a max pool's input. */

/* Whether the element at (y, x) is the first of the largest in its window. */
INLINE bool wins(const window_params *p, const global float *plane, int top, int left, int y,
                 int x) {
    const float own = plane[y * p->width + x];
    for (int row = max(top, 0); row < min(top + p->filter_height, p->height); row++)
        for (int column = max(left, 0); column < min(left + p->filter_width, p->width); column++) {
            const float rival = plane[row * p->width + column];
            if (rival > own || (rival == own && (row < y || (row == y && column < x))))
                return false;
        }
    return true;
}

kernel void window_backward(BUFFER(from), BUFFER(other), BUFFER(to), const window_params p) {
    OPEN(const float, from);
    OPEN(const float, other);
    OPEN(float, to);
    const int at = get_global_id(0);
    if (at >= p.items)
        return;
    const digits item = split_index(at, p.item_radix);
    const int y = item.middle + p.top, x = item.inner + p.left;
    const int span_y = (p.filter_height - 1) * p.dilation_y;
    const int span_x = (p.filter_width - 1) * p.dilation_x;
    const int first_row = (max(y - span_y, 0) + p.stride_y - 1) / p.stride_y;
    const int first_column = (max(x - span_x, 0) + p.stride_x - 1) / p.stride_x;
    const int last_row = min(y / p.stride_y, p.output_height - 1);
    const int last_column = min(x / p.stride_x, p.output_width - 1);

    float sum = 0.0f;
    for (int copy = 0; copy < p.multiplier.value; copy++) {
        const int plane = item.outer * p.multiplier.value + copy;
        for (int row = first_row; row <= last_row; row++)
            for (int column = first_column; column <= last_column; column++) {
                const float slope = from[(plane * p.output_height + row) * p.output_width + column];
                const int top = row * p.stride_y - p.top, left = column * p.stride_x - p.left;
#if defined(DEPTHWISE)
                int tap_y = item.middle - top, tap_x = item.inner - left;
                if (p.dilation_y > 1 || p.dilation_x > 1) {
                    if (tap_y % p.dilation_y || tap_x % p.dilation_x)
                        continue;
                    tap_y /= p.dilation_y;
                    tap_x /= p.dilation_x;
                }
                const int tap = tap_y * p.filter_width + tap_x - divide(plane, p.channels);
                sum += slope * other[tap * p.channels.value + plane];
#elif defined(MAX_POOL)
                if (wins(&p, other + plane * p.height * p.width, top, left, item.middle,
                         item.inner))
                    sum += slope;
#else
                sum += slope / ((min(top + p.filter_height, p.height) - max(top, 0)) *
                                (min(left + p.filter_width, p.width) - max(left, 0)));
#endif
            }
    }
    to[at] = p.accumulate ? to[at] + sum : sum;
}
