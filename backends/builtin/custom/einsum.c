/* Einsum of one or two tensors, under an equation such as "...ij,...jk->...ik". */
#include "builtin/custom/custom.h"

#include "reference/walk.h"

#include <string.h>

/* A label is a letter's code, or for the axes under "..." their distance from the last of them. */
enum { LABEL_COUNT = 128, MAX_TERMS = 2 };

typedef struct term {
    int32_t rank;
    uint8_t labels[FERRY_MAX_RANK];
} term;

typedef struct equation {
    int32_t lengths[LABEL_COUNT];
    bool seen[LABEL_COUNT];
    int32_t unnamed; /* the most axes that a "..." stands for */
    size_t strides[MAX_TERMS][LABEL_COUNT];
    term kept, summed;
} equation;

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool push_label(term *t, int label) {
    if (t->rank == FERRY_MAX_RANK)
        return false;
    t->labels[t->rank++] = (uint8_t)label;
    return true;
}

/* Reads `length` characters, in which the first "..." stands for `unnamed` axes. */
static bool read_term(const char *text, size_t length, int32_t unnamed, term *t) {
    for (size_t i = 0; i < length; i++) {
        bool dots = length - i >= 3 && memcmp(text + i, "...", 3) == 0;
        if (!dots && text[i] != ' ' && !(is_letter(text[i]) && push_label(t, text[i])))
            return false;
        while (dots && unnamed > 0)
            if (!push_label(t, --unnamed))
                return false;
        i += dots ? 2 : 0;
    }
    return true;
}

static ferry_status read_input(equation *e, const char *text, size_t length, int32_t position,
                               const ferry_shape *shape, ferry_error *error) {
    int32_t unnamed = shape->rank;
    for (size_t i = 0; i < length && unnamed >= 0; i++)
        unnamed -= is_letter(text[i]);
    term t = {0};
    EXPECT(read_term(text, length, unnamed, &t) && t.rank == shape->rank,
           "the equation does not fit input %d, of the shape %s", position, shape_text(shape).text);
    e->unnamed = unnamed > e->unnamed ? unnamed : e->unnamed;
    for (int32_t axis = 0; axis < t.rank; axis++) {
        uint8_t label = t.labels[axis];
        int32_t own = shape->dims[axis];
        int32_t known = e->seen[label] ? e->lengths[label] : 1;
        EXPECT(own == known || own == 1 || known == 1,
               "axis %d of input %d has the length %d, but the equation needs %d", axis, position,
               own, known);
        e->seen[label] = true;
        e->lengths[label] = own == 1 ? known : own;
        e->strides[position][label] += own == 1 ? 0 : shape_span(shape, axis + 1, shape->rank);
    }
    return FERRY_OK;
}

static ferry_status read_output(equation *e, const char *text, ferry_error *error) {
    EXPECT(read_term(text, strlen(text), e->unnamed, &e->kept), "the equation's result is invalid");
    for (int32_t axis = 0; axis < e->kept.rank; axis++) {
        bool *seen = &e->seen[e->kept.labels[axis]];
        EXPECT(*seen, "axis %d of the equation's result is repeated, or is in no input", axis);
        *seen = false;
    }
    for (int label = 0; label < LABEL_COUNT; label++)
        EXPECT(!e->seen[label] || push_label(&e->summed, label),
               "the equation sums over more than %d axes", FERRY_MAX_RANK);
    return FERRY_OK;
}

static ferry_status read_equation(const ferry_operands *operands, equation *e, ferry_error *error) {
    const char *text = attribute_text(operands->op, "equation", "");
    int32_t count = strchr(text, ',') ? 2 : 1;
    FERRY_TRY(attributes_check(operands->op, error));
    EXPECT(strstr(text, "->"), "the equation \"%.60s\" has no ->", text);
    FERRY_TRY(expect_arity(operands, count, 1, 1, error));
    for (int32_t i = 0; i < count; i++) {
        const char *separator = i + 1 < count ? "," : "->";
        const char *end = strstr(text, separator);
        EXPECT(end, "the equation has no result");
        FERRY_TRY(read_input(e, text, (size_t)(end - text), i, &operands->inputs[i]->shape, error));
        text = end + strlen(separator);
    }
    return read_output(e, text, error);
}

static ferry_shape shape_of(const equation *e, const term *t) {
    ferry_shape shape = {.rank = t->rank};
    for (int32_t axis = 0; axis < t->rank; axis++)
        shape.dims[axis] = e->lengths[t->labels[axis]];
    return shape;
}

static size_t offset_of(const size_t *strides, const term *t, const walk *w) {
    size_t offset = 0;
    for (int32_t axis = 0; axis < t->rank; axis++)
        offset += (size_t)w->at[axis] * strides[t->labels[axis]];
    return offset;
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)scratch_bytes;
    equation e = {0};
    FERRY_TRY(read_equation(operands, &e, error));
    operands->outputs[0]->shape = shape_of(&e, &e.kept);
    return expect_floats(operands, error);
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user;
    equation e = {0};
    FERRY_TRY(read_equation(operands, &e, error));
    const float *a = operands->input_data[0];
    const float *b = operands->op->input_count > 1 ? operands->input_data[1] : &(const float){1};
    float *y = operands->output_data[0];
    ferry_shape summed = shape_of(&e, &e.summed);
    WALK_UNLESS (outer, &operands->outputs[0]->shape, operands->cancel) {
        size_t first_a = offset_of(e.strides[0], &e.kept, &outer);
        size_t first_b = offset_of(e.strides[1], &e.kept, &outer);
        double sum = 0;
        WALK_UNLESS (inner, &summed, operands->cancel) {
            sum += (double)a[first_a + offset_of(e.strides[0], &e.summed, &inner)] *
                   b[first_b + offset_of(e.strides[1], &e.summed, &inner)];
        }
        y[outer.index] = (float)sum;
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_einsum = {sizeof custom_einsum, "Einsum", .infer = infer,
                                             .run = run};
