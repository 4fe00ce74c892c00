/* Layer, RMS and group norm. Converters arrange the arithmetic in many ways, so no one arrangement
 * is matched. The root is multiplied out, and must come to
 *
 *     x * r * gamma - mean * r * gamma + beta,    where r = 1 / sqrt(variance + epsilon)
 *
 * with or without the mean, gamma and beta. Which norm that is follows from how the statistics and
 * the parameters are spread over the elements of x. */
#include "compile/rewrite/index_map.h"
#include "compile/rewrite/rule.h"

#include <math.h>

enum { MOST_VISITS = 32, MOST_TERMS = 3 };

/* A tensor, and how it meets the elements of the result. */
typedef struct spread {
    int32_t id;
    index_map map;
} spread;

typedef struct norm {
    rewriting *rewriting;
    const ferry_operator *root;
    size_t elements;
    const ferry_operator *deviation; /* the SQRT or RSQRT */
    int32_t x;
    index_map groups; /* the statistics' */
    bool is_centered;
    float epsilon;
    int32_t visits;
} norm;

static const ferry_operator *made_by(const norm *n, int32_t id, ferry_operator_type type) {
    return rewrite_made_by(n->rewriting, rewrite_base(n->rewriting, id), type);
}

static bool is_arithmetic(ferry_operator_type type) {
    return type == FERRY_OP_ADD || type == FERRY_OP_SUB || type == FERRY_OP_MUL ||
           type == FERRY_OP_DIV || type == FERRY_OP_NEG;
}

/* The latest square root that reaches the root through arithmetic alone. */
static const ferry_operator *find_deviation(const rewriting *self, const ferry_operator *root) {
    int32_t waiting[MOST_VISITS + 1] = {self->flows[root->outputs[0]].producer};
    int32_t count = 1;
    for (int32_t visit = 0; count > 0 && visit < MOST_VISITS; visit++) {
        int32_t latest = 0;
        for (int32_t i = 1; i < count; i++)
            latest = waiting[i] > waiting[latest] ? i : latest;
        const ferry_operator *op = self->nodes[waiting[latest]]->op;
        waiting[latest] = waiting[--count];
        if (op->type == FERRY_OP_RSQRT || op->type == FERRY_OP_SQRT)
            return op;
        int32_t followed =
            is_arithmetic(op->type) ? op->input_count : op->type == FERRY_OP_BROADCAST_TO;
        for (int32_t i = 0; i < followed; i++) {
            waiting[count] = self->flows[rewrite_base(self, op->inputs[i])].producer;
            count += waiting[count] >= 0;
        }
    }
    return NULL;
}

/* An input of an elementwise operator, whose output meets the result as `map` says. */
static bool find_operand(const norm *n, const ferry_operator *op, int32_t position, index_map map,
                         spread *found) {
    const rewriting *self = n->rewriting;
    for (int32_t step = 0; op && step < FERRY_MAX_RANK; step++, position = 0) {
        found->id = op->inputs[position];
        if (!index_map_unbroadcast(&map, rewrite_shape(self, op->outputs[0]),
                                   rewrite_shape(self, found->id)))
            return false;
        bool is_x = n->x >= 0 && rewrite_base(self, found->id) == rewrite_base(self, n->x);
        op = is_x ? NULL : made_by(n, found->id, FERRY_OP_BROADCAST_TO);
    }
    found->map = map;
    return true;
}

static bool is_x(const norm *n, int32_t id) {
    return rewrite_base(n->rewriting, id) == rewrite_base(n->rewriting, n->x);
}

/* The tensor that this one is the mean of, and over which groups; or FERRY_NO_TENSOR. */
static int32_t averaged(const norm *n, int32_t id, index_map *groups) {
    const rewriting *self = n->rewriting;
    float factor = 1;
    const ferry_operator *mean = made_by(n, id, FERRY_OP_MEAN);
    const ferry_operator *op =
        mean ? mean
             : made_by(n, rewrite_unscaled(self, rewrite_base(self, id), &factor), FERRY_OP_SUM);
    if (!op || rewrite_elements(self, op->inputs[0]) != n->elements)
        return FERRY_NO_TENSOR;
    double share = (double)rewrite_elements(self, id) / (double)n->elements;
    *groups = index_map_identity(n->elements);
    bool fits = (mean || fabs(factor / share - 1) < 1e-6) &&
                index_map_select(groups, rewrite_shape(self, op->inputs[0]), ~op->geometry.axes);
    return fits ? op->inputs[0] : FERRY_NO_TENSOR;
}

static int32_t averaged_in_groups(const norm *n, int32_t id) {
    index_map groups;
    int32_t values = averaged(n, id, &groups);
    return values >= 0 && index_map_equal(&groups, &n->groups) ? values : FERRY_NO_TENSOR;
}

static bool is_mean(const norm *n, const spread *candidate) {
    int32_t values = averaged_in_groups(n, candidate->id);
    return values >= 0 && is_x(n, values) && index_map_equal(&candidate->map, &n->groups);
}

/* The tensor from which a difference, squared or not, takes its own mean; or FERRY_NO_TENSOR. */
static int32_t centered(const norm *n, const ferry_operator *difference) {
    for (int32_t side = 0; difference && side < 2; side++) {
        norm guess = *n;
        spread mean;
        guess.x = difference->inputs[side];
        if ((side == 0 || difference->type == FERRY_OP_SQUARED_DIFFERENCE) &&
            find_operand(&guess, difference, !side, index_map_identity(n->elements), &mean) &&
            is_mean(&guess, &mean))
            return guess.x;
    }
    return FERRY_NO_TENSOR;
}

/* litert-torch may multiply a tensor by a reshape of itself. */
static bool is_square(const rewriting *self, const ferry_operator *product) {
    return rewrite_base(self, product->inputs[0]) == rewrite_base(self, product->inputs[1]) &&
           rewrite_elements(self, product->inputs[0]) ==
               rewrite_elements(self, product->outputs[0]);
}

/* The tensor whose square this is; or FERRY_NO_TENSOR. */
static int32_t squared(const norm *n, int32_t id) {
    const ferry_operator *op = made_by(n, id, FERRY_OP_SQUARE);
    float exponent = 0;
    if (op || ((op = made_by(n, id, FERRY_OP_MUL)) && is_square(n->rewriting, op)) ||
        ((op = made_by(n, id, FERRY_OP_POW)) &&
         rewrite_scalar(n->rewriting, op->inputs[1], &exponent) && exponent == 2))
        return op->inputs[0];
    return FERRY_NO_TENSOR;
}

/* Finds x and the groups from the mean of the squares of x, or of its distances from its mean. */
static bool read_mean_square(norm *n, int32_t id) {
    int32_t squares = averaged(n, id, &n->groups);
    if (squares < 0)
        return false;
    int32_t root = squared(n, squares);
    int32_t x = centered(n, root < 0 ? made_by(n, squares, FERRY_OP_SQUARED_DIFFERENCE)
                                     : made_by(n, root, FERRY_OP_SUB));
    n->is_centered = x >= 0;
    n->x = n->is_centered ? x : root;
    return n->x >= 0;
}

/* The variance is also the mean square less the squared mean, of x or of its centered values. */
static bool read_variance(norm *n, int32_t id) {
    const rewriting *self = n->rewriting;
    const ferry_operator *op = rewrite_source(self, rewrite_base(self, id));
    if (!op || op->type != FERRY_OP_SUB)
        return read_mean_square(n, id);
    int32_t mean = squared(n, op->inputs[1]);
    if (op->params.activation > FERRY_ACTIVATION_RELU || mean < 0 ||
        rewrite_elements(self, op->inputs[0]) != rewrite_elements(self, id) ||
        !read_mean_square(n, op->inputs[0]))
        return false;
    int32_t values = averaged_in_groups(n, mean);
    if (values >= 0 && n->is_centered)
        values = centered(n, made_by(n, values, FERRY_OP_SUB));
    n->is_centered = true;
    return values >= 0 && is_x(n, values);
}

static bool read_statistics(norm *n) {
    const ferry_operator *sum = made_by(n, n->deviation->inputs[0], FERRY_OP_ADD);
    for (int32_t side = 0; sum && side < 2; side++)
        if (rewrite_scalar(n->rewriting, sum->inputs[side], &n->epsilon))
            return n->epsilon > 0 && read_variance(n, sum->inputs[!side]) &&
                   rewrite_elements(n->rewriting, sum->outputs[0]) < n->elements;
    return false;
}

/* ---- Multiplying out ---- */

enum { FACTOR_X = 1, FACTOR_MEAN = 2, FACTOR_R = 4, FACTOR_PARAMETER = 8 };

typedef struct term {
    bool is_negative;
    uint32_t factors;
    spread parameter;
} term;

typedef struct terms {
    int32_t count;
    term items[MOST_TERMS];
} terms;

static bool expand(norm *n, const spread *part, terms *result);

static bool append(terms *sum, term addend) {
    if (sum->count == MOST_TERMS)
        return false;
    sum->items[sum->count++] = addend;
    return true;
}

static bool multiply(const terms *left, const terms *right, terms *result) {
    for (int32_t i = 0; i < left->count * right->count; i++) {
        const term *a = &left->items[i / right->count];
        const term *b = &right->items[i % right->count];
        term product = {a->is_negative != b->is_negative, a->factors | b->factors,
                        a->factors & FACTOR_PARAMETER ? a->parameter : b->parameter};
        if (a->factors & b->factors || !append(result, product))
            return false;
    }
    return result->count > 0;
}

static bool is_deviation(const norm *n, const spread *part, ferry_operator_type type) {
    return made_by(n, part->id, type) == n->deviation && index_map_equal(&part->map, &n->groups);
}

static bool expand_operator(norm *n, const ferry_operator *op, index_map map, terms *result) {
    terms sides[2] = {0};
    for (int32_t i = 0; i < op->input_count; i++) {
        spread operand;
        if (!find_operand(n, op, i, map, &operand))
            return false;
        if (op->type == FERRY_OP_DIV && i == 1 ? !is_deviation(n, &operand, FERRY_OP_SQRT) ||
                                                     !append(&sides[i], (term){false, FACTOR_R})
                                               : !expand(n, &operand, &sides[i]))
            return false;
    }
    if (op->type == FERRY_OP_MUL || op->type == FERRY_OP_DIV)
        return multiply(&sides[0], &sides[1], result);
    for (int32_t side = 0; side < 2; side++)
        for (int32_t i = 0; i < sides[side].count; i++) {
            term addend = sides[side].items[i];
            addend.is_negative ^= op->type == (side ? FERRY_OP_SUB : FERRY_OP_NEG);
            if (!append(result, addend))
                return false;
        }
    return true;
}

static bool expand(norm *n, const spread *part, terms *result) {
    const rewriting *self = n->rewriting;
    int32_t base = rewrite_base(self, part->id);
    const ferry_operator *op = rewrite_source(self, base);
    float number = 0;
    if (is_x(n, part->id)) {
        /* Where x is at hand under the result's shape, no reshape is needed. */
        if (ferry_shape_equal(rewrite_shape(self, part->id),
                              rewrite_shape(self, n->root->outputs[0])))
            n->x = part->id;
        return append(result, (term){false, FACTOR_X});
    }
    if (is_mean(n, part))
        return append(result, (term){false, FACTOR_MEAN});
    if (is_deviation(n, part, FERRY_OP_RSQRT))
        return append(result, (term){false, FACTOR_R});
    if (rewrite_scalar(self, base, &number) && (number == 0 || fabsf(number) == 1))
        return number == 0 || append(result, (term){number < 0});
    if (!op)
        return append(result, (term){false, FACTOR_PARAMETER, {base, part->map}});
    return is_arithmetic(op->type) && op->params.activation == FERRY_ACTIVATION_NONE &&
           n->visits++ < MOST_VISITS && expand_operator(n, op, part->map, result);
}

static spread parameter_of(const term *found) {
    return found && found->factors & FACTOR_PARAMETER ? found->parameter
                                                      : (spread){FERRY_NO_TENSOR};
}

static bool read_parameters(norm *n, spread *gamma, spread *beta) {
    terms sum = {0};
    if (!expand_operator(n, n->root, index_map_identity(n->elements), &sum))
        return false;
    const term *scaled = NULL;
    const term *mean = NULL;
    const term *shift = NULL;
    for (const term *each = sum.items; each < sum.items + sum.count; each++) {
        uint32_t factors = each->factors & ~(uint32_t)FACTOR_PARAMETER;
        if (factors == (FACTOR_X | FACTOR_R) && !each->is_negative && !scaled)
            scaled = each;
        else if (factors == (FACTOR_MEAN | FACTOR_R) && each->is_negative && !mean)
            mean = each;
        else if (each->factors == FACTOR_PARAMETER && !each->is_negative && !shift)
            shift = each;
        else
            return false;
    }
    *gamma = parameter_of(scaled);
    *beta = parameter_of(shift);
    spread again = parameter_of(mean);
    return scaled && n->is_centered == (mean != NULL) &&
           (!mean || (again.id == gamma->id && index_map_equal(&again.map, &gamma->map)));
}

/* ---- Telling the norms apart ---- */

/* x as [samples, before, groups, size, after], with the channels along the middle two. */
typedef struct grouping {
    uint32_t before, groups, size, after;
} grouping;

static bool fits_grouping(const norm *n, grouping g, const index_map *channels) {
    size_t sample = (size_t)g.before * g.groups * g.size * g.after;
    if (sample == 0 || n->elements % sample != 0)
        return false;
    ferry_shape shape = FERRY_SHAPE((int32_t)(n->elements / sample), (int32_t)g.before,
                                    (int32_t)g.groups, (int32_t)g.size, (int32_t)g.after);
    index_map statistics = index_map_identity(n->elements);
    index_map parameters = statistics;
    index_map_select(&statistics, &shape, 1U << 0U | 1U << 2U);
    index_map_select(&parameters, &shape, 1U << 2U | 1U << 3U);
    return index_map_equal(&statistics, &n->groups) &&
           (channels->count == 0 || index_map_equal(&parameters, channels));
}

static bool find_grouping(const norm *n, const index_map *channels, grouping *found) {
    uint32_t all = (uint32_t)n->elements;
    index_digit low = n->groups.count ? n->groups.digits[0] : (index_digit){all, 1};
    index_digit each = channels->count ? channels->digits[0] : (index_digit){1, low.stride};
    uint32_t sample = n->groups.count > 1 ? n->groups.digits[1].stride : all;
    uint32_t size = low.stride > each.stride ? low.stride / each.stride : 1;
    const grouping guesses[] = {
        {1, each.length / size, size, each.stride},                      /* rows, channels first */
        {low.stride / each.length, 1, each.length, 1},                   /* last, in one group */
        {sample / (low.stride * low.length), low.length, low.stride, 1}, /* last */
    };
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (fits_grouping(n, guesses[i], channels)) {
            *found = guesses[i];
            return true;
        }
    return false;
}

static int32_t add_norm(const norm *n, grouping g, int32_t gamma, int32_t beta) {
    rewriting *self = n->rewriting;
    ferry_shape shape = *rewrite_shape(self, self->root->outputs[0]);
    ferry_params params = {.epsilon = n->epsilon};
    ferry_operator_type type = n->is_centered ? FERRY_OP_LAYER_NORM : FERRY_OP_RMS_NORM;
    int32_t channels = (int32_t)(g.groups * g.size);
    int32_t places = (int32_t)(g.before * g.after);
    int32_t samples = (int32_t)n->elements / channels / places;
    if (g.groups > 1 || places > 1) {
        if (!n->is_centered)
            return FERRY_NO_TENSOR;
        type = FERRY_OP_GROUP_NORM;
        params.count = (int32_t)g.groups;
        params.axis = g.after > 1 ? 1 : -1;
        if (shape.rank < 2 || shape.dims[0] != samples ||
            shape.dims[g.after > 1 ? 1 : shape.rank - 1] != channels)
            shape = g.after > 1 ? FERRY_SHAPE(samples, channels, places)
                                : FERRY_SHAPE(samples, places, channels);
    } else if (shape.dims[shape.rank - 1] != channels) {
        shape = FERRY_SHAPE(samples, channels);
    }
    if (type == FERRY_OP_RMS_NORM && gamma < 0)
        gamma = rewrite_constant(self, FERRY_FLOAT32, FERRY_SHAPE(1), &(float){1});
    return rewrite_add(self, type, FERRY_LIST(rewrite_reshape(self, n->x, shape), gamma, beta),
                       &params);
}

/* Whether the root comes to a norm, with gamma and beta spread alike: as `channels` says. */
static bool read_norm(norm *n, spread *gamma, spread *beta, index_map *channels) {
    const rewriting *self = n->rewriting;
    n->elements = rewrite_elements(self, n->root->outputs[0]);
    n->x = FERRY_NO_TENSOR;
    if (!rewrite_is_float(self, n->root->outputs[0]) ||
        !(n->deviation = find_deviation(self, n->root)) || !read_statistics(n) ||
        !read_parameters(n, gamma, beta))
        return false;
    *channels = gamma->map.count ? gamma->map : beta->map;
    return !beta->map.count || index_map_equal(channels, &beta->map);
}

static int32_t add_activation(const norm *n, int32_t result) {
    static const ferry_operator_type activations[] = {[FERRY_ACTIVATION_RELU] = FERRY_OP_RELU,
                                                      [FERRY_ACTIVATION_RELU_N1_TO_1] =
                                                          FERRY_OP_RELU_N1_TO_1,
                                                      [FERRY_ACTIVATION_RELU6] = FERRY_OP_RELU6,
                                                      [FERRY_ACTIVATION_TANH] = FERRY_OP_TANH};
    ferry_activation activation = n->root->params.activation;
    if (result < 0 || activation == FERRY_ACTIVATION_NONE)
        return result;
    return rewrite_add_helper(n->rewriting, activations[activation], &result, 1, NULL);
}

bool rewrite_norm(rewriting *self) {
    norm n = {self, self->root};
    spread gamma;
    spread beta;
    index_map channels;
    grouping found;
    return read_norm(&n, &gamma, &beta, &channels) && find_grouping(&n, &channels, &found) &&
           add_activation(&n, add_norm(&n, found, gamma.id, beta.id)) >= 0;
}

/* Whether a transpose moves one axis to another place, and keeps the others in order. */
static bool moves_axis(const rewriting *self, const ferry_operator *transpose, int32_t from,
                       int32_t to) {
    for (int32_t axis = 0; axis < rewrite_shape(self, transpose->outputs[0])->rank; axis++) {
        int32_t other = axis - (axis > to);
        if (transpose->geometry.permutation[axis] != (axis == to ? from : other + (other >= from)))
            return false;
    }
    return true;
}

static bool is_activation(const ferry_operator *op) {
    static const ferry_operator_type types[] = {FERRY_OP_GELU, FERRY_OP_RELU, FERRY_OP_LEAKY_RELU,
                                                FERRY_OP_ELU,  FERRY_OP_TANH, FERRY_OP_HARD_SWISH};
    for (size_t i = 0; op && i < COUNT_OF(types); i++)
        if (op->type == types[i])
            return true;
    return false;
}

/* litert-torch brings an image's channels to the front for a group norm, and then takes them back,
 * perhaps only after an activation. */
bool rewrite_transposed_norm(rewriting *self) {
    const ferry_shape *planes = rewrite_shape(self, self->root->inputs[0]);
    const ferry_operator *last = rewrite_source(self, rewrite_base(self, self->root->inputs[0]));
    norm n = {self, is_activation(last) ? rewrite_source(self, rewrite_base(self, last->inputs[0]))
                                        : last};
    spread gamma;
    spread beta;
    index_map channels;
    if (planes->rank < 3 || !moves_axis(self, self->root, 1, planes->rank - 1) || !n.root ||
        !is_arithmetic(n.root->type) || !read_norm(&n, &gamma, &beta, &channels) || !n.is_centered)
        return false;
    const ferry_operator *first = made_by(&n, n.x, FERRY_OP_TRANSPOSE);
    size_t statistics = rewrite_elements(self, n.deviation->outputs[0]);
    if (!first || !ferry_shape_equal(rewrite_shape(self, first->outputs[0]), planes) ||
        !moves_axis(self, first, planes->rank - 1, 1) || statistics < (size_t)planes->dims[0])
        return false;
    uint32_t count = (uint32_t)planes->dims[1];
    uint32_t groups = (uint32_t)statistics / (uint32_t)planes->dims[0];
    uint32_t places = (uint32_t)n.elements / (uint32_t)planes->dims[0] / count;
    if (count % groups != 0 ||
        !fits_grouping(&n, (grouping){1, groups, count / groups, places}, &channels))
        return false;
    self->named = n.root;
    self->bypassed[self->bypassed_count++] = first->outputs[0];
    ferry_params params = {.epsilon = n.epsilon, .count = (int32_t)groups, .axis = -1};
    int32_t result =
        add_activation(&n, rewrite_add(self, FERRY_OP_GROUP_NORM,
                                       FERRY_LIST(first->inputs[0], gamma.id, beta.id), &params));
    if (result >= 0 && last != n.root)
        result = rewrite_add_helper(self, last->type, &result, 1, &last->params);
    return result >= 0;
}
