/* Depthwise convolutions and pools over integers, with a work item for four channels of a pixel. */
kernel void integer_window(BUFFER(x), BUFFER(grids), BUFFER(weights), BUFFER(terms), BUFFER(y),
                           const integer_params p) {
    OPEN(const uchar, x);
    OPEN(const float2, grids);
    OPEN(const short4, weights);
    OPEN(const int4, terms);
    OPEN(uchar, y);
    int row = get_global_id(0);
    if (row >= p.items)
        return;
    const int own_quad = take_digit(&row, p.quads), channels = min(4, p.channels - 4 * own_quad);
    const digits pixel = split_index(row, p.pixel_radix);
    const int top = pixel.middle * p.stride_y - p.top, left = pixel.inner * p.stride_x - p.left;
    const float2 grid = p.is_dynamic ? grids[pixel.outer] : (float2)(0.0f, (float)p.x.zero_point);
    const int4 own = LANES(4 * own_quad, 1, channels);
    const int4 sources = (int4)(divide(own.x, p.multiplier), divide(own.y, p.multiplier),
                                divide(own.z, p.multiplier), divide(own.w, p.multiplier));

    int4 sums = p.function == WINDOW_MAXIMUM ? INT_MIN : 0;
    int count = 0;
    for (int down = 0, tap = 0; down < p.filter_height; down++) {
        for (int across = 0; across < p.filter_width; across++, tap++) {
            const int line = top + down * p.dilation_y, column = left + across * p.dilation_x;
            if (((uint)line >= (uint)p.height) | ((uint)column >= (uint)p.width))
                continue;
            const int at = ((pixel.outer * p.height + line) * p.width + column) * p.x_pixel;
            const int4 values = p.multiplier.value == 1
                                    ? load_integers(p.x.type, x, at + 4 * own_quad, 1, channels)
                                    : gather_integers(p.x.type, x, at + sources);
            if (p.function == WINDOW_FILTER)
                sums += (values - (int)grid.y) *
                        convert_int4(weights[tap * p.quads.value + own_quad]);
            else
                sums = p.function == WINDOW_MAXIMUM ? max(sums, values) : sums + values;
            count++;
        }
    }

    const int at = row * p.y_row + 4 * own_quad;
    if (p.is_dynamic) {
        store_floats((global element *)y, at, 1, channels,
                     scale_back(sums, terms + own_quad * TERM_VECTORS, grid.x, p.low, p.high));
        return;
    }
    if (p.function == WINDOW_FILTER && p.y.type == STORED_INT16)
        sums = requantize_words(convert_float4(sums), terms + own_quad * TERM_VECTORS,
                                p.y.zero_point, p.low, p.high);
    else if (p.function == WINDOW_FILTER)
        sums = requantize(sums, terms + own_quad * TERM_VECTORS, p.y.zero_point, p.low, p.high);
    else if (p.function == WINDOW_AVERAGE)
        sums = (sums + (sums < 0 ? (int4)(-count / 2) : (int4)(count / 2))) / max(count, 1);
    store_integers(p.y.type, y, at, 1, channels, WITHIN(int4, sums, (int)p.low, (int)p.high));
}
