/* Looks for an index that is out of range, with one work-group, and fills an index_report. */
kernel void typed_indices(BUFFER(indices), BUFFER(report), const gather_params p) {
    OPEN(const uint, indices);
    OPEN(uint, report);
    GROUP_MEMORY;
    int bad = -1;
    for (int i = MEMBER; bad < 0 && i < p.items; i += MEMBERS)
        if (indices[i * p.words] >= (uint)p.lengths[i % p.count] ||
            (p.words > 1 && indices[2 * i + 1]))
            bad = i;
    const int reporter = (int)ACROSS_GROUP(REDUCE_MIN, (float)(bad < 0 ? MEMBERS : MEMBER));
    if (MEMBER == 0)
        report[0] = reporter < MEMBERS;
    if (MEMBER != reporter)
        return;
    report[1] = indices[bad * p.words];
    report[2] = p.words > 1 ? indices[2 * bad + 1] : (uint)((int)indices[bad] >> 31);
    report[3] = p.axis + bad % p.count;
    report[4] = p.lengths[bad % p.count];
}
