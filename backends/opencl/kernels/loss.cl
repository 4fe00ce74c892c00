/* Each row's share of a loss, and the derivative of the prediction, with a work-group for a row.
 * A class out of range gives a share of minus infinity, which the host reports. */
kernel void loss(BUFFER(prediction), BUFFER(target), BUFFER(weights), BUFFER(shares),
                 BUFFER(derivative), const loss_params p) {
    OPEN(const float, prediction);
    OPEN(const float, target);
    OPEN(const float, weights);
    OPEN(float, shares);
    OPEN(float, derivative);
    GROUP_MEMORY;
    const int row = get_group_id(0), length = p.layout.length, stride = p.layout.stride.value;
    const int start = row_start(p.layout, row);
    const int label = p.class_targets ? ((const global int *)target)[row] : 0;

    float largest = -INFINITY;
    for (int i = MEMBER; p.cross_entropy && i < length; i += MEMBERS)
        largest = fmax(largest, prediction[start + i * stride] * p.logit_scale);
    largest = ACROSS_GROUP(REDUCE_MAX, largest);
    float sum = 0.0f, mass = 0.0f;
    for (int i = MEMBER; p.cross_entropy && i < length; i += MEMBERS) {
        sum += exp(prediction[start + i * stride] * p.logit_scale - largest);
        mass += p.class_targets ? (float)(i == label) : target[start + i * stride];
    }
    const float log_sum = log(ACROSS_GROUP(REDUCE_SUM, sum));
    mass = ACROSS_GROUP(REDUCE_SUM, mass) * p.kept + (1.0f - p.kept);

    float share = 0.0f;
    for (int i = MEMBER; i < length; i += MEMBERS) {
        const int at = start + i * stride;
        const float given = p.class_targets ? (float)(i == label) : target[at];
        const float wanted = given * p.kept + p.spread, error = prediction[at] - wanted;
        const float weight = p.weight * (p.has_weights ? weights[p.cross_entropy ? row : at] : 1.0f);
        float term, slope;
        if (weight == 0.0f) {
            term = slope = 0.0f;
        } else if (p.cross_entropy) {
            const float log_probability = prediction[at] * p.logit_scale - largest - log_sum;
            term = wanted == 0.0f ? 0.0f : -wanted * log_probability;
            slope = (exp(log_probability) * mass - wanted) * p.logit_scale;
        } else if (p.binary) {
            /* From the side of the likelier answer, where nothing overflows or cancels. */
            const float logit = prediction[at] * p.logit_scale, odds = exp(-fabs(logit));
            const float miss = logit < 0.0f ? wanted : 1.0f - wanted;
            term = (miss == 0.0f ? 0.0f : miss * fabs(logit)) + log1p(odds);
            slope = (odds / (odds + 1.0f) - miss) * p.logit_scale;
            slope = logit < 0.0f ? slope : -slope;
        } else if (p.absolute) {
            term = fabs(error);
            slope = sign(error);
        } else if (p.huber) {
            slope = clamp(error, -p.delta, p.delta);
            term = slope * (error - 0.5f * slope);
        } else if (p.product) {
            term = wanted == 0.0f ? 0.0f : prediction[at] * wanted;
            slope = wanted;
        } else {
            term = error * error;
            slope = 2.0f * error;
        }
        share += term * weight;
        slope *= weight;
        if (p.has_derivative)
            derivative[at] = p.accumulate ? derivative[at] + slope : slope;
    }
    share = ACROSS_GROUP(REDUCE_SUM, share);
    const bool counts = !p.class_targets || !p.has_weights || weights[row] != 0.0f;
    if (MEMBER == 0)
        shares[row] = counts && (label < 0 || label >= length) ? -INFINITY : share;
}
