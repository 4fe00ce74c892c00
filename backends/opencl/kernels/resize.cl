/* Bilinear and nearest-neighbour resizing, in either layout. */

/* Which pixel is nearest depends on how each operation rounds. */
#pragma OPENCL FP_CONTRACT OFF

INLINE int nearest(const resize_params *p, int index, float scale, int length) {
    const float place = (index + (p->half_pixel ? 0.5f : 0.0f)) * scale;
    return min((int)(p->align_corners ? round(place) : floor(place)), length - 1);
}

/* Gives the two pixels to blend, and returns the weight of the second. */
INLINE float straddle(const resize_params *p, int index, float scale, int length, int *pair) {
    const float place = p->half_pixel ? (index + 0.5f) * scale - 0.5f : index * scale;
    pair[0] = clamp((int)floor(place), 0, length - 1);
    pair[1] = clamp((int)ceil(place), 0, length - 1);
    return place - floor(place);
}

#define PIXEL(y, x) LOAD(input, ((y) * p.width + (x)) * p.channels.value)

kernel void resize(BUFFER(input), BUFFER(output), const resize_params p) {
    OPEN(const element, input);
    OPEN(element, output);
    const int at = get_global_id(0);
    if (at >= p.items)
        return;
    int pixel = at;
    const int channel = take_digit(&pixel, p.channels);
    const digits item = split_index(pixel, p.item_radix);
    input += item.outer * p.height * p.width * p.channels.value + channel;
    if (!p.bilinear) {
        const int y = nearest(&p, item.middle, p.scale_y, p.height);
        STORE(output, at, PIXEL(y, nearest(&p, item.inner, p.scale_x, p.width)));
        return;
    }
    int ys[2], xs[2];
    const float down = straddle(&p, item.middle, p.scale_y, p.height, ys);
    const float across = straddle(&p, item.inner, p.scale_x, p.width, xs);
    float rows[2];
    UNROLL for (int i = 0; i < 2; i++)
        rows[i] = PIXEL(ys[i], xs[0]) * (1.0f - across) + PIXEL(ys[i], xs[1]) * across;
    STORE(output, at, rows[0] * (1.0f - down) + rows[1] * down);
}
