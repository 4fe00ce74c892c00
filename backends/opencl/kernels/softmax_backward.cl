/* The derivative of softmax or of its logarithm, from the output, with a work-group for a row. */
kernel void softmax_backward(BUFFER(output), BUFFER(from), BUFFER(to), const softmax_params p) {
    OPEN(const float, output);
    OPEN(const float, from);
    OPEN(float, to);
    GROUP_MEMORY;
    const int start = row_start(p.layout, get_group_id(0)), stride = p.layout.stride.value;
    float sum = 0.0f;
    for (int i = MEMBER; i < p.layout.length; i += MEMBERS) {
        const int at = start + i * stride;
        sum += p.logarithm ? from[at] : from[at] * output[at];
    }
    sum = ACROSS_GROUP(REDUCE_SUM, sum);
    for (int i = MEMBER; i < p.layout.length; i += MEMBERS) {
        const int at = start + i * stride;
        const float slope = p.logarithm ? from[at] - exp(output[at]) * sum
                                        : p.beta * output[at] * (from[at] - sum);
        to[at] = p.accumulate ? to[at] + slope : slope;
    }
}
