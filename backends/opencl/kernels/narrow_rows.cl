/* Turns rows of narrow weights into floats: those that indices name, or a range of them. */
kernel void narrow_rows(BUFFER(packed), BUFFER(indices), BUFFER(y), const narrow_rows_params p) {
    OPEN(const uint4, packed);
    OPEN(const int, indices);
    OPEN(element, y);
    int row = get_global_id(0);
    if (row >= p.items)
        return;
    const int step = take_digit(&row, p.steps), at = step * NARROW_STEP;
    const int unit = p.has_indices ? clamp(indices[row], 0, p.matrix.units - 1) : p.first + row;
    narrow_step weights;
    load_step(&weights, packed, &p.matrix, p.steps.value, step, unit / 4);
    UNROLL for (int k = 0; k < NARROW_STEP; k++) {
        const float4 four = step_weights(&weights, k);
        const float2 two = unit & 2 ? four.hi : four.lo;
        if (at + k < p.depth)
            STORE(y, row * p.depth + at + k, unit & 1 ? two.y : two.x);
    }
}
