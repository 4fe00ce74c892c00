/* A rotary embedding, or its derivative, with a work item for each pair. */
kernel void rope(BUFFER(x), BUFFER(sines), BUFFER(cosines), BUFFER(y), const rope_params p) {
    OPEN(const element, x);
    OPEN(const element, sines);
    OPEN(const element, cosines);
    OPEN(element, y);
    int index = get_global_id(0);
    if (index >= p.walk.items)
        return;
    int4 at = WALK_STARTS(p.walk);
    for (int axis = 0; axis < p.walk.rank; axis++)
        at += take_digit(&index, p.walk.lengths[axis]) * WALK_STRIDES(p.walk, axis);
    const int4 partner = at + (int4)(p.partners[0], p.partners[1], p.partners[2], p.partners[3]);

    const float2 pair = (float2)(LOAD(x, at.x), LOAD(x, partner.x));
    const float2 sine = (float2)(-LOAD(sines, at.y), LOAD(sines, partner.y));
    const float2 cosine = (float2)(LOAD(cosines, at.z), LOAD(cosines, partner.z));
    float2 turned = pair * cosine + pair.yx * (p.is_backward ? sine.yx : sine);
    if (p.walk.accumulate)
        turned += (float2)(LOAD(y, at.w), LOAD(y, partner.w));
    STORE(y, at.w, turned.x);
    STORE(y, partner.w, turned.y);
}
