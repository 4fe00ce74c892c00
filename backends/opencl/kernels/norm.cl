/* An RMS or layer norm, or its derivative, with a work-group for each row. Forward, `other` is
 * beta. Backward it is the output's derivative, and `terms` gets those of gamma's gradient. */

#define EACH_ELEMENT                                                                               \
    for (int i = MEMBER, at = start + i * stride; i < length; i += MEMBERS, at += MEMBERS * stride)
#define GAMMA (p.gamma_step < 0 ? 1.0f : LOAD(gamma, i * p.gamma_step))
#define NORMALIZED ((LOAD(x, at) - mean) * factor)

kernel void norm(BUFFER(x), BUFFER(gamma), BUFFER(other), BUFFER(y), BUFFER(terms),
                 const norm_params p) {
    OPEN(const element, x);
    OPEN(const element, gamma);
    OPEN(const element, other);
    OPEN(element, y);
    OPEN(element, terms);
    GROUP_MEMORY;
    const int length = p.layout.length, stride = p.layout.stride.value;
    const int start = row_start(p.layout, get_group_id(0));

    float mean = 0.0f, squares = 0.0f;
#if CENTERS
    EACH_ELEMENT mean += LOAD(x, at);
    mean = ACROSS_GROUP(REDUCE_SUM, mean) / length;
#endif
    EACH_ELEMENT squares += (LOAD(x, at) - mean) * (LOAD(x, at) - mean);
    const float factor = 1.0f / sqrt(ACROSS_GROUP(REDUCE_SUM, squares) / length + p.epsilon);

#if !BACKWARD
    EACH_ELEMENT
        STORE(y, at, NORMALIZED * GAMMA + (p.beta_step < 0 ? 0.0f : LOAD(other, i * p.beta_step)));
#else
    float shift = 0.0f, along = 0.0f;
    EACH_ELEMENT {
        shift += other[at] * GAMMA;
        along += other[at] * GAMMA * NORMALIZED;
    }
    shift = CENTERS ? ACROSS_GROUP(REDUCE_SUM, shift) / length : 0.0f;
    along = ACROSS_GROUP(REDUCE_SUM, along) / length;
    EACH_ELEMENT {
        const float slope = (other[at] * GAMMA - shift - NORMALIZED * along) * factor;
        if (p.has_terms)
            terms[at] = other[at] * NORMALIZED;
        if (p.has_derivative)
            y[at] = p.accumulate ? y[at] + slope : slope;
    }
#endif
}
