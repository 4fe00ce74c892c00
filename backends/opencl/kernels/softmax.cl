/* Softmax or its logarithm, with a work-group for each row. */

/* A fused multiply and subtract would not give zero for the largest logit. */
#pragma OPENCL FP_CONTRACT OFF

#define EACH_VECTOR(first, count)                                                                  \
    for (int first = MEMBER * VECTOR, count; (count = min(VECTOR, p.layout.length - first)) > 0;   \
         first += MEMBERS * VECTOR)

kernel void softmax(BUFFER(input), BUFFER(output), const softmax_params p) {
    OPEN(const element, input);
    OPEN(element, output);
    GROUP_MEMORY;
    const int start = row_start(p.layout, get_group_id(0)), stride = p.layout.stride.value;

    float_lanes lanes = {-INFINITY};
    EACH_VECTOR(first, count) {
        floats logits = load_lanes(input, start + first * stride, stride, count) * p.beta;
        lanes.all = LANE_INDICES < count && logits > lanes.all ? logits : lanes.all;
    }
    float largest = -INFINITY;
    for (int lane = 0; lane < VECTOR; lane++)
        largest = fmax(largest, lanes.at[lane]);
    largest = ACROSS_GROUP(REDUCE_MAX, largest);

    lanes.all = 0.0f;
    EACH_VECTOR(first, count) {
        floats logits = load_lanes(input, start + first * stride, stride, count) * p.beta;
        lanes.all += LANE_INDICES < count ? exp(logits - largest) : 0.0f;
    }
    float sum = 0.0f;
    for (int lane = 0; lane < VECTOR; lane++)
        sum += lanes.at[lane];
    sum = ACROSS_GROUP(REDUCE_SUM, sum);

    EACH_VECTOR(first, count) {
        floats logits = load_lanes(input, start + first * stride, stride, count) * p.beta;
        logits -= largest;
        store_lanes(output, start + first * stride, stride, count,
                    p.logarithm ? logits - log(sum) : exp(logits) / sum);
    }
}
