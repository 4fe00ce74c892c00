/* Writes an update into a tensor, at a start that is moved as far as it takes to fit. */
kernel void update(BUFFER(update), BUFFER(start), BUFFER(output), const update_params p) {
    OPEN(const uchar, update);
    OPEN(const int, start);
    OPEN(uchar, output);
    int index = get_global_id(0);
    if (index >= p.items)
        return;
    int from = 0, to = 0;
    for (int axis = p.rank - 1; axis >= 0; axis--) {
        const int digit = take_digit(&index, p.lengths[axis]);
        from += digit * p.update_strides[axis];
        to += (digit + clamp(start[axis], 0, p.last_starts[axis])) * p.output_strides[axis];
    }
    COPY_ELEMENT(output, to, update, from, p.bytes);
}
