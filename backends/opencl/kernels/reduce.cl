/* Reduces any set of axes, with a work-group for each result. */
kernel void reduce(BUFFER(input), BUFFER(output), const reduce_params p) {
    OPEN(const element, input);
    OPEN(element, output);
    GROUP_MEMORY;
    int index = get_group_id(0), start = 0, output_at = 0;
    UNROLL for (int axis = 0; axis < MAX_AXES; axis++) {
        if (axis >= p.kept_rank)
            break;
        const int digit = take_digit(&index, p.kept_lengths[axis]);
        start += digit * p.kept_strides[axis];
        output_at += digit * p.output_strides[axis];
    }

    const float neutral = p.function == REDUCE_SUM       ? 0.0f
                          : p.function == REDUCE_PRODUCT ? 1.0f
                          : p.function == REDUCE_MAX     ? -INFINITY
                                                         : INFINITY;
    float_lanes totals = {neutral};
    for (int term = MEMBER; term < p.terms;) {
        int rest = term;
        const int first = take_digit(&rest, p.reduced_lengths[0]);
        const int count = SERIAL ? min(VECTOR, p.reduced_lengths[0].value - first) : 1;
        int at = start + first * p.reduced_strides[0];
        UNROLL for (int axis = 1; axis < MAX_AXES; axis++) {
            if (axis >= p.reduced_rank)
                break;
            at += take_digit(&rest, p.reduced_lengths[axis]) * p.reduced_strides[axis];
        }
        floats values = load_lanes(input, at, p.reduced_strides[0], count);
        values = LANE_INDICES < count ? values : neutral;
        totals.all = COMBINE(p.function, totals.all, values);
        term += SERIAL ? count : MEMBERS;
    }
    float total = totals.at[0];
    for (int lane = 1; lane < VECTOR; lane++)
        total = COMBINE(p.function, total, totals.at[lane]);
    total = ACROSS_GROUP(p.function, total) * p.scale;
    if (MEMBER == 0)
        STORE(output, output_at, p.accumulate ? LOAD(output, output_at) + total : total);
}
