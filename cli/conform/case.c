#include "conform/case.h"

#include "conform/recipes.h"
#include "conform/relatives.h"
#include "conform/values.h"
#include "support.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_ATTEMPTS = 500,
    VARIANT_ATTEMPTS = 8,
    MAX_GRAPH_ELEMENTS = 20000,
    MAX_LARGE_ELEMENTS = 200000
};

static const struct {
    const char *name;
    ferry_type type;
} flavours[FLAVOUR_COUNT] = {
    {"float32", FERRY_FLOAT32},  {"int8", FERRY_INT8},       {"uint8", FERRY_UINT8},
    {"int16", FERRY_INT16},      {"dynamic", FERRY_FLOAT32}, {"int4", FERRY_INT8},
    {"int32", FERRY_INT32},      {"int64", FERRY_INT64},     {"bool", FERRY_BOOL},
    {"backward", FERRY_FLOAT32}, {"float16", FERRY_FLOAT16}, {"bfloat16", FERRY_BFLOAT16},
    {"int2", FERRY_INT8}};

const char *flavour_name(flavour of) {
    return flavours[of].name;
}

static const struct {
    const char *name, *phrase;
} variants[VARIANT_COUNT] = {
    {"", ""},
    {"_pair", "with two such operators side by side"},
    {"_chain", "with two such operators in a row, and both results wanted"},
    {"_large", "on a large tensor"},
    {"_copy", "after the same model with other tensor ids"},
    {"_folded", "with weights that the host computes"},
    {"_weights", "beside a model that differs only in two weights"},
    {"_scale", "beside a model that differs only in a scale"},
    {"_activation", "beside a model that differs only in an activation"},
};

const char *variant_name(variant of) {
    return variants[of].name;
}

const char *variant_phrase(variant of) {
    return variants[of].phrase;
}

size_t subject_count(void) {
    return recipe_count + 1;
}

const char *subject_name(size_t subject) {
    return subject < recipe_count ? ferry_operator_name(recipes[subject].type) : "graphs";
}

bool subject_takes(size_t subject, flavour in) {
    return subject < recipe_count ? recipes[subject].flavours >> in & 1U : in == FLAVOUR_FLOAT32;
}

static void begin_recipe(maker *m, const recipe *chosen) {
    m->op = chosen->type;
    m->traits = chosen->traits;
}

static void add_outputs(maker *m, int32_t first) {
    for (int32_t i = 0; i < m->output_count; i++)
        ferry_builder_output(m->builder, first + i);
}

static bool build_operator(maker *m, const recipe *chosen) {
    begin_recipe(m, chosen);
    m->made->fused = chosen->traits & FUSED ? ferry_operator_name(chosen->type) : NULL;
    bool image = chosen->min_rank <= 4 && chosen->max_rank >= 4 && one_in(m, 2);
    int32_t rank = image ? 4 : pick(m, chosen->min_rank, chosen->max_rank);
    int32_t x = add_activation(m, pick_shape(m, rank));
    int32_t y = chosen->build(m, x);
    if (y == FERRY_NO_TENSOR)
        return false;
    add_outputs(m, y);
    /* A twin writes its share of each derivative first, so the operator must add to them. */
    if (m->flavour == FLAVOUR_BACKWARD && !(m->traits & (FUSED | SINGLE)) && one_in(m, 2))
        add_outputs(m, apply(m, m->inputs, m->arity, &m->params));
    return true;
}

/* Mostly the layers that backends fuse. */
static const ferry_operator_type usual[] = {FERRY_OP_CONV_2D,
                                            FERRY_OP_CONV_2D,
                                            FERRY_OP_DEPTHWISE_CONV_2D,
                                            FERRY_OP_FULLY_CONNECTED,
                                            FERRY_OP_ADD,
                                            FERRY_OP_MUL,
                                            FERRY_OP_RELU,
                                            FERRY_OP_RELU6,
                                            FERRY_OP_PAD,
                                            FERRY_OP_LOGISTIC,
                                            FERRY_OP_HARD_SWISH,
                                            FERRY_OP_MAX_POOL_2D,
                                            FERRY_OP_PRELU,
                                            FERRY_OP_RESHAPE,
                                            FERRY_OP_CONCATENATION,
                                            FERRY_OP_MEAN};

static bool build_large(maker *m, const recipe *chosen) {
    bool is_usual = chosen->build == make_unary && !(chosen->traits & STANDALONE);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        is_usual |= usual[i] == chosen->type;
    if (!is_usual || chosen->max_rank < 4 ||
        (m->flavour != FLAVOUR_FLOAT32 && m->flavour != FLAVOUR_INT8))
        return false;
    begin_recipe(m, chosen);
    int32_t y = chosen->build(m, add_activation(m, FERRY_SHAPE(1, 259, 65, 4)));
    add_outputs(m, y);
    return y != FERRY_NO_TENSOR && ferry_tensor_elements(tensor_of(m, y)) <= MAX_LARGE_ELEMENTS;
}

static bool build_pair(maker *m, const recipe *chosen) {
    return !(chosen->traits & (FUSED | SINGLE | STANDALONE)) && build_operator(m, chosen) &&
           build_operator(m, chosen);
}

static bool build_chain(maker *m, const recipe *chosen) {
    if (chosen->traits & (FUSED | SINGLE | STANDALONE | POSITIVE))
        return false;
    begin_recipe(m, chosen);
    const int32_t rank = chosen->min_rank <= 4 && chosen->max_rank >= 4 ? 4 : chosen->max_rank;
    const int32_t y = chosen->build(m, add_activation(m, pick_shape(m, rank)));
    const ferry_tensor *middle = tensor_of(m, y);
    if (y == FERRY_NO_TENSOR || m->output_count != 1 || middle->type != m->type ||
        m->made->shapes_vary || middle->shape.rank < chosen->min_rank ||
        middle->shape.rank > chosen->max_rank || ferry_tensor_elements(middle) > MAX_GRAPH_ELEMENTS)
        return false;
    add_outputs(m, y);
    const int32_t z = chosen->build(m, y);
    add_outputs(m, z);
    m->made->magnifies = m->flavour != FLAVOUR_FLOAT32 || chosen->traits & JUMPS;
    return z != FERRY_NO_TENSOR && ferry_tensor_elements(tensor_of(m, z)) <= MAX_LARGE_ELEMENTS;
}

static const recipe *pick_layer(maker *m, int32_t rank) {
    for (;;) {
        size_t subject = (size_t)pick(m, 0, (int32_t)recipe_count - 1);
        ferry_operator_type wanted = usual[pick(m, 0, (int32_t)COUNT_OF(usual) - 1)];
        for (bool search = !one_in(m, 3); search && recipes[subject].type != wanted;)
            subject = (subject + 1) % recipe_count;
        const recipe *layer = &recipes[subject];
        if (subject_takes(subject, FLAVOUR_FLOAT32) && rank >= layer->min_rank &&
            rank <= layer->max_rank && !(layer->traits & (POSITIVE | JUMPS | STANDALONE)))
            return layer;
    }
}

/* A chain in which some results are also outputs, and some are added to an earlier one. */
static bool build_graph(maker *m) {
    int32_t x = add_activation(m, pick_shape(m, 4));
    int32_t earlier = x;
    for (int32_t left = pick(m, 2, 7); left > 0; left--) {
        const recipe *layer = pick_layer(m, shape_of(m, x).rank);
        begin_recipe(m, layer);
        int32_t y = layer->build(m, x);
        const ferry_tensor *result = tensor_of(m, y);
        if (y == FERRY_NO_TENSOR || result->shape.rank > 5 ||
            ferry_tensor_elements(result) > MAX_GRAPH_ELEMENTS)
            return false;
        if (m->output_count > 1 || left == 1 || one_in(m, 8))
            add_outputs(m, y);
        bool skips = ferry_shape_equal(&result->shape, &tensor_of(m, earlier)->shape);
        if (skips && left > 1 && one_in(m, 2)) {
            m->op = FERRY_OP_ADD;
            y = apply(m, FERRY_LIST(y, earlier), FERRY_PARAMS(.activation = pick_activation(m)));
        }
        earlier = one_in(m, 2) ? earlier : y;
        x = y;
    }
    return true;
}

static uint64_t mix(uint64_t seed, uint64_t value) {
    seed += value;
    return next_random(&seed);
}

/* From the subject's name, so that a new recipe changes no other's cases. */
static uint64_t seed_of(const case_request *request) {
    uint64_t seed = request->seed;
    for (const char *letter = subject_name(request->subject); *letter; letter++)
        seed = mix(seed, (uint8_t)*letter);
    return mix(mix(seed, request->flavour), (uint64_t)request->number);
}

static void list_trained(test_case *made) {
    const ferry_graph *graph = ferry_model_graph(made->model, 0);
    for (int32_t index = 0; index < graph->operator_count; index++) {
        const ferry_operator *op = graph->operators[index];
        for (int32_t i = 0; i < op->input_count; i++) {
            const char *name = op->inputs[i] < 0 ? "" : graph->tensors[op->inputs[i]]->name;
            size_t used = strlen(made->trainable);
            if (strncmp(name, TRAINED_STEM, strlen(TRAINED_STEM)) == 0 &&
                graph->tensors[op->inputs[i]]->type == FERRY_FLOAT32)
                snprintf(made->trainable + used, sizeof made->trainable - used, "%s,", name);
        }
    }
}

static bool build(maker *m, size_t subject, variant kind) {
    static bool (*const builders[])(maker *, const recipe *) = {build_operator, build_pair,
                                                                build_chain, build_large};
    return subject < recipe_count ? builders[kind](m, &recipes[subject])
                                  : kind == VARIANT_NONE && build_graph(m);
}

ferry_status case_make_original(const case_request *request, test_case *made, ferry_error *error) {
    const variant kind = request->variant < VARIANT_COPY ? request->variant : VARIANT_NONE;
    for (uint64_t attempt = 0; attempt < (kind ? VARIANT_ATTEMPTS : MAX_ATTEMPTS); attempt++) {
        *made = (test_case){.first_operator = -1, .seed = mix(seed_of(request), attempt)};
        maker m = {.builder = ferry_builder_create(NULL),
                   .made = made,
                   .random = made->seed,
                   .flavour = request->flavour,
                   .prefers_constants =
                       request->variant == VARIANT_FOLDED || request->variant == VARIANT_WEIGHTS,
                   .type = flavours[request->flavour].type};
        if ((m.flavour == FLAVOUR_INT4 || m.flavour == FLAVOUR_INT2) && one_in(&m, 2))
            m.type = FERRY_FLOAT32;
        if (build(&m, request->subject, kind)) {
            FERRY_TRY(ferry_builder_finish(m.builder, &made->model, error));
            list_trained(made);
            return FERRY_OK;
        }
        ferry_builder_destroy(m.builder);
    }
    return FAIL(error, FERRY_UNSUPPORTED, "no valid case was found");
}

ferry_status case_make(const case_request *request, test_case *made, ferry_error *error) {
    FERRY_TRY(case_make_original(request, made, error));
    return request->variant < VARIANT_COPY || make_relative(made, request->variant)
               ? FERRY_OK
               : FAIL(error, FERRY_UNSUPPORTED, "the case has no such variant");
}

void case_fill_input(const test_case *made, int32_t input, int32_t round, void *data) {
    const ferry_graph *graph = ferry_model_graph(made->model, 0);
    uint64_t random = mix(mix(made->seed, (uint64_t)input), (uint64_t)round);
    draw_values(&random, graph->tensors[graph->inputs[input]], made->ranges[input], data);
}
