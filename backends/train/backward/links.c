#include "train/backward/links.h"

#include <string.h>

/* What the first pass learns of one result. */
typedef struct tally {
    double product; /* of its factors but the zeros */
    size_t count;   /* of its links still to come, of its extremes, or of its zeros */
} tally;

struct train_links {
    const train_plain *at;
    ferry_combiner how;
    tally *tallies;
    bool is_tallied;
};

static void tally_link(const train_links *links, const train_value *input, size_t from, size_t to) {
    tally *result = &links->tallies[to];
    if (links->how == FERRY_COMBINE_REPLACE) {
        result->count++;
        return;
    }
    const float x = ((const float *)input->data)[from];
    if (links->how != FERRY_COMBINE_MULTIPLY)
        result->count += x == ((const float *)links->at->outputs[0].data)[to];
    else if (x == 0)
        result->count++;
    else
        result->product *= x;
}

/* Equal extremes share their derivative. */
static double slope(const train_links *links, const train_value *input, size_t from, size_t to) {
    tally *result = &links->tallies[to];
    if (links->how == FERRY_COMBINE_REPLACE)
        return --result->count == 0;
    const float x = ((const float *)input->data)[from];
    if (links->how != FERRY_COMBINE_MULTIPLY)
        return x == ((const float *)links->at->outputs[0].data)[to] ? 1 / (double)result->count : 0;
    return result->count > (size_t)(x == 0) ? 0 : x == 0 ? result->product : result->product / x;
}

void train_link(train_links *links, int32_t input, size_t from, size_t to, size_t count) {
    const train_value *value = &links->at->inputs[input];
    const float *derivative = links->at->derivative;
    if (links->how == FERRY_COMBINE_ADD) {
        for (size_t i = 0; value->target && i < count; i++)
            value->target[from + i] += derivative[to + i];
        return;
    }
    for (size_t i = 0; i < count && !links->is_tallied; i++)
        tally_link(links, value, from + i, to + i);
    for (size_t i = 0; i < count && links->is_tallied; i++) {
        const double factor = slope(links, value, from + i, to + i);
        if (value->target && factor != 0)
            value->target[from + i] += (float)(factor * derivative[to + i]);
    }
}

static void follow_links(const train_plain *at) {
    train_links links = {at, train_combiner_of(at->op), at->scratch};
    train_route *route = train_route_of(at->op->type);
    if (links.how != FERRY_COMBINE_ADD) {
        for (size_t i = 0; i < at->outputs[0].count; i++)
            links.tallies[i] = (tally){1};
        route(at, &links);
    }
    links.is_tallied = true;
    route(at, &links);
}

ferry_status train_linked(train_node *node) {
    const size_t count = train_combiner_of(node->op) == FERRY_COMBINE_ADD
                             ? 0
                             : train_elements(node, node->op->outputs[0]);
    if (count > SIZE_MAX / 2 / sizeof(tally))
        return cpu_no_memory(node->lowering);
    return train_add_plain(node, "links_backward", follow_links, count * sizeof(tally));
}
