/* Rounds the input of a dynamic-range layer to the 256 steps that span its values and zero, with a
 * work-group for each grid. A value that is not finite makes the grid's scale NaN. */
kernel void integer_round(BUFFER(x), BUFFER(steps), BUFFER(grids), const round_params p) {
    OPEN(const element, x);
    OPEN(char, steps);
    OPEN(float2, grids);
    GROUP_MEMORY;
    const int begin = get_group_id(0) * p.length + MEMBER, end = (get_group_id(0) + 1) * p.length;
    float low = 0.0f, high = 0.0f;
    for (int at = begin; at < end; at += MEMBERS) {
        const float value = LOAD(x, at);
        low = MINIMUM(low, value);
        high = MAXIMUM(high, value);
    }
    low = ACROSS_GROUP(REDUCE_MIN, low);
    high = ACROSS_GROUP(REDUCE_MAX, high);

    const float scale = (0.5f * high - 0.5f * low) / 127.5f;
    const bool has_steps = isfinite(scale) && isfinite(1.0f / scale);
    const float inverse = has_steps ? 1.0f / scale : 0.0f;
    const float zero = has_steps ? clamp(round(-128.0f - low / scale), -128.0f, 127.0f) : 0.0f;
    for (int at = begin; at < end; at += MEMBERS)
        steps[at] = convert_char_sat(zero + rint(LOAD(x, at) * inverse));
    if (MEMBER == 0)
        grids[get_group_id(0)] = (float2)(isfinite(scale) ? scale : NAN, zero);
}
