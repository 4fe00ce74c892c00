/* Applies a function to strided, broadcast operands: all arithmetic, activations and moves. */

INLINE floats load_condition(const global uchar *from, int at, int stride, int count) {
    float_lanes values = {0.0f};
    for (int lane = 0; lane < count; lane++)
        values.at[lane] = from[at + lane * stride];
    return values.all;
}

kernel void map(BUFFER(x), BUFFER(y), BUFFER(z), BUFFER(output),
                CHAIN_ARGUMENTS const map_params p) {
    OPEN(const element, x);
    OPEN(const element, y);
    OPEN(const element, z);
    OPEN(element, output);
    int index = get_global_id(0);
    if (index >= p.items)
        return;
    const int first = take_digit(&index, p.lengths[0]) * VECTOR;
    const int count = VECTOR == 1 ? 1 : min(VECTOR, p.inner_length - first);
    int at[4];
    UNROLL for (int operand = 0; operand < 4; operand++)
        at[operand] = p.starts[operand] + first * p.strides[operand][0];
    UNROLL for (int axis = 1; axis < MAX_AXES; axis++) {
        if (axis >= p.rank)
            break;
        const int digit = take_digit(&index, p.lengths[axis]);
        UNROLL for (int operand = 0; operand < 4; operand++)
            at[operand] += digit * p.strides[operand][axis];
    }

    floats values[3] = {0.0f, 0.0f, 0.0f};
    if (p.inputs > 0)
        values[0] = load_lanes(x, at[0], p.strides[0][0], count);
    if (p.inputs > 1)
        values[1] = load_lanes(y, at[1], p.strides[1][0], count);
    if (p.function == MAP_SELECT)
        values[2] = load_condition((const global uchar *)z, at[2], p.strides[2][0], count);
    else if (p.inputs > 2)
        values[2] = load_lanes(z, at[2], p.strides[2][0], count);
    floats result = evaluate(p.function, values[0], values[1], values[2], p.alpha, p.beta);
    result = CLAMP(result, p.low, p.high);
    result = CHAINED(result, at[3], p.strides[3][0], count);
    if (p.accumulate)
        result += load_lanes(output, at[3], p.strides[3][0], count);
    store_lanes(output, at[3], p.strides[3][0], count, result);
}
