/* Picks slices of a tensor, with a work item for each element. typed_indices reports an index that
 * is out of range, so here it only has to do no harm. */
kernel void typed_gather(BUFFER(table), BUFFER(indices), BUFFER(y), const gather_params p) {
    OPEN(const uchar, table);
    OPEN(const int, indices);
    OPEN(uchar, y);
    const int to = get_global_id(0);
    if (to >= p.items)
        return;
    int from = to;
    const int inner = take_digit(&from, p.inner), pick = take_digit(&from, p.picks);
    indices += (divide(from, p.outer_per_batch) * p.picks.value + pick) * p.count * p.words;
    for (int axis = 0; axis < p.count; axis++)
        from = from * p.lengths[axis] + clamp(indices[axis * p.words], 0, p.lengths[axis] - 1);
    from = from * p.inner.value + inner;
    COPY_ELEMENT(y, to, table, from, p.bytes);
}
