/* Reads an image and writes the buffer that it lies in, as a layer does in the arena. */

kernel void image_probe(read_only image1d_buffer_t from, BUFFER(to)) {
    OPEN(element, to);
    const int texel = get_global_id(0);
    const float4 values = read_imagef(from, texel) + 1.0f;
    STORE(to, 4 * texel, values.x);
    STORE(to, 4 * texel + 1, values.y);
    STORE(to, 4 * texel + 2, values.z);
    STORE(to, 4 * texel + 3, values.w);
}
