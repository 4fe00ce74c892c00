#include "ferry/decoder.h"
#include "builder/builder.h"
#include "support/decoders.h"
#include "support/ledger.h"

#include <float.h>
#include <math.h>

enum { CACHES = 4 };
static const char *const cache_names[CACHES] = {"k0", "v0", "k1", "v1"};

/* Sizes repeat often, so that a guess from equal sizes would be caught. */
static decoder_form random_form(test_random *random) {
    return (decoder_form){.vocabulary = 4 * random_between(random, 1, 3),
                          .hidden = 4 * random_between(random, 1, 2),
                          .key_heads = random_between(random, 1, 4),
                          .group = random_between(random, 1, 4),
                          .width = 4 * random_between(random, 1, 2),
                          .length = 4 * random_between(random, 1, 3),
                          .window = random_between(random, 0, 1) * random_between(random, 1, 6),
                          .selects = random_between(random, 0, 1),
                          .caps = random_between(random, 0, 3) == 0,
                          .positions_first = random_between(random, 0, 2) == 0};
}

static int32_t *random_tokens(test_random *random, const decoder_form *form, int32_t count) {
    int32_t *tokens = test_allocate((size_t)count * sizeof *tokens);
    for (int32_t i = 0; i < count; i++)
        tokens[i] = random_between(random, 0, form->vocabulary - 1);
    return tokens;
}

static size_t cache_floats(const decoder_form *form) {
    return (size_t)form->key_heads * (size_t)form->width * (size_t)form->length;
}

static void set_named(ferry_session *session, const char *name, const void *data, size_t count) {
    ASSERT_OK(ferry_session_set_input(session, ferry_session_find_input(session, name), data,
                                      count * 4, &test_error));
}

/* Runs `count` tokens from `first`, and updates the caches. `logits` may be NULL. */
static void continue_with(ferry_session *session, const decoder_form *form, const int32_t *tokens,
                          int32_t first, int32_t count, float *caches, float *logits) {
    size_t cells = (size_t)count * (size_t)form->length, floats = cache_floats(form);
    int32_t *positions = test_allocate((size_t)count * sizeof *positions);
    float *mask = test_allocate(cells * sizeof *mask);
    for (int32_t i = 0; i < count; i++) {
        positions[i] = first + i;
        for (int32_t key = first + i + 1; key < form->length; key++)
            mask[i * form->length + key] = -FLT_MAX / 2;
    }
    set_named(session, "tokens", tokens + first, (size_t)count);
    set_named(session, "input_pos", positions, (size_t)count);
    set_named(session, "mask", mask, cells);
    for (size_t i = 0; i < CACHES; i++)
        set_named(session, cache_names[i], caches + i * floats, floats);
    ASSERT_OK(ferry_session_run(session, &test_error));
    for (size_t i = 0; i < CACHES; i++)
        memcpy(
            caches + i * floats,
            ferry_session_output_data(session, ferry_session_find_output(session, cache_names[i])),
            floats * sizeof(float));
    if (logits)
        memcpy(logits + (size_t)first * (size_t)form->vocabulary,
               ferry_session_output_data(session, ferry_session_find_output(session, "logits")),
               (size_t)count * (size_t)form->vocabulary * sizeof(float));
}

static float *new_caches(const decoder_form *form) {
    return test_allocate(CACHES * cache_floats(form) * sizeof(float));
}

/* On the reference kernels. */
static float *decode_singly(const ferry_model *model, const decoder_form *form,
                            const int32_t *tokens, int32_t count, float *caches) {
    ferry_options options = test_options("builtin");
    ferry_session *session = open_session(model, &options);
    float *logits = test_allocate((size_t)count * (size_t)form->vocabulary * sizeof *logits);
    for (int32_t i = 0; i < count; i++)
        continue_with(session, form, tokens, i, 1, caches, logits);
    ferry_session_destroy(session);
    return logits;
}

static ferry_session *open_widened(const ferry_model *model, const ferry_widening *widening) {
    ferry_model *wide = NULL;
    ASSERT_OK(ferry_decoder_widen(model, widening, &wide, &test_error));
    ferry_options options = test_options("cpu");
    options.signature = "decode";
    ferry_session *session = open_session(wide, &options);
    ferry_model_destroy(wide);
    return session;
}

TEST_LOOP(tokens_at_once_equal_tokens_in_turn, 60) {
    test_random random = {(uint64_t)iteration};
    decoder_form form = random_form(&random);
    ferry_model *model = random_decoder(form, (uint64_t)iteration);
    int32_t count = random_between(&random, 1, form.length);
    int32_t first = random_between(&random, 0, form.length - count);
    const int32_t *tokens = random_tokens(&random, &form, first + count);
    float *expected_caches = new_caches(&form), *caches = new_caches(&form);
    const float *expected = decode_singly(model, &form, tokens, first + count, expected_caches);
    decode_singly(model, &form, tokens, first, caches);

    bool has_logits = iteration % 3;
    size_t row = (size_t)form.vocabulary;
    float *logits = test_allocate((size_t)(first + count) * row * sizeof *logits);
    ferry_session *session =
        open_widened(model, &FERRY_WIDENING(.tokens = count, .logits = has_logits));
    ck_assert_int_eq(ferry_session_output_count(session), CACHES + has_logits);
    continue_with(session, &form, tokens, first, count, caches, has_logits ? logits : NULL);
    ASSERT_CLOSE(caches, expected_caches, CACHES * cache_floats(&form), 1e-4);
    if (has_logits)
        ASSERT_CLOSE(logits + (size_t)first * row, expected + (size_t)first * row,
                     (size_t)count * row, 1e-4);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(whole_sequences_need_no_cache_and_may_outgrow_it, 40) {
    test_random random = {(uint64_t)iteration + 100};
    decoder_form form = random_form(&random), roomy = form;
    int32_t count = random_between(&random, 1, 16), sequences = random_between(&random, 1, 4);
    roomy.length = 16;
    ferry_model *model = random_decoder(form, 1), *reference = random_decoder(roomy, 1);
    const int32_t *tokens = random_tokens(&random, &form, sequences * count);
    ferry_session *session = open_widened(model, &FERRY_WIDENING(.tokens = count, .whole = true));
    ASSERT_OK(ferry_session_set_batch(session, sequences, &test_error));
    ck_assert_int_eq(ferry_session_input_count(session), 2);
    int32_t *positions = test_allocate((size_t)sequences * (size_t)count * sizeof *positions);
    for (int32_t i = 0; i < sequences * count; i++)
        positions[i] = i % count;
    set_named(session, "input_pos", positions, (size_t)sequences * (size_t)count);
    ck_assert(
        ferry_shape_equal(&ferry_session_input(session, 0)->shape, &FERRY_SHAPE(sequences, count)));
    set_named(session, "tokens", tokens, (size_t)sequences * (size_t)count);
    ASSERT_OK(ferry_session_run(session, &test_error));
    const float *logits = ferry_session_output_data(session, 0);
    size_t floats = (size_t)count * (size_t)form.vocabulary;
    for (int32_t i = 0; i < sequences; i++, tokens += count, logits += floats)
        ASSERT_CLOSE(logits, decode_singly(reference, &roomy, tokens, count, new_caches(&roomy)),
                     floats, 1e-4);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    ferry_model_destroy(reference);
}

static const decoder_form plain_form = {8, 8, 2, 2, 4, 8};

TEST(a_decoder_that_cannot_be_proved_is_not_widened) {
    static const char *const causes[] = {[DECODER_RING] =
                                             "does not write one row at the token's position",
                                         [DECODER_POOLS_CACHE] = "is no part of attention",
                                         [DECODER_READS_OLD] = "reads a cache before its update",
                                         [DECODER_MORE_STATE] = "it has a state",
                                         [DECODER_BIASED_MASK] = "adds a bias"};
    for (decoder_flaw flaw = DECODER_RING; flaw <= DECODER_BIASED_MASK; flaw++) {
        decoder_form form = plain_form;
        form.flaw = flaw;
        ferry_model *model = random_decoder(form, 1), *wide = NULL;
        ferry_widening widening = FERRY_WIDENING(.tokens = 4, .whole = flaw == DECODER_BIASED_MASK);
        ASSERT_FAILS(ferry_decoder_widen(model, &widening, &wide, &test_error), FERRY_UNSUPPORTED,
                     causes[flaw]);
        ck_assert_ptr_null(wide);
        ferry_model_destroy(model);
    }
}

TEST(a_second_mask_must_be_named_with_its_window) {
    enum { COUNT = 12 };
    decoder_form form = plain_form, roomy = plain_form;
    roomy.window = 3;
    roomy.length = COUNT;
    form.takes_local_mask = true;
    ferry_model *model = random_decoder(form, 1), *reference = random_decoder(roomy, 1),
                *wide = NULL;
    ferry_widening widening = FERRY_WIDENING(.tokens = COUNT, .whole = true);
    ASSERT_FAILS(ferry_decoder_widen(model, &widening, &wide, &test_error), FERRY_UNSUPPORTED,
                 "its mask depends on the input");
    widening.window_mask = "local_mask";
    widening.window = roomy.window;
    ferry_session *session = open_widened(model, &widening);
    const int32_t *tokens = random_tokens(&(test_random){1}, &form, COUNT);
    set_named(session, "tokens", tokens, COUNT);
    const int32_t positions[COUNT] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    set_named(session, "input_pos", positions, COUNT);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0),
                 decode_singly(reference, &roomy, tokens, COUNT, new_caches(&roomy)),
                 COUNT * (size_t)form.vocabulary, 1e-4);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    ferry_model_destroy(reference);
}

/* Makes one operator read another float tensor of the same shape. NULL if it finds none. */
static ferry_model *rewire(const ferry_model *model, test_random *random) {
    const ferry_graph *graph = ferry_model_graph(model, 0);
    int32_t index = random_between(random, 1, graph->operator_count - 1);
    const ferry_operator *op = graph->operators[index];
    int32_t position = random_between(random, 0, op->input_count - 1);
    const ferry_tensor *old = graph->tensors[op->inputs[position]];
    for (int32_t tries = 0; tries < 100 && old->type == FERRY_FLOAT32; tries++) {
        int32_t id = random_between(random, 0, op->outputs[0] - 1);
        const ferry_tensor *other = graph->tensors[id];
        if (other == old || other->type != old->type ||
            !ferry_shape_equal(&other->shape, &old->shape))
            continue;
        ferry_builder *builder = builder_edit(model);
        builder_set_input(builder, builder->graph->operators.items[index], position, id);
        return finish_model(builder, FERRY_NO_TENSOR);
    }
    return NULL;
}

/* The sizes differ, so that nothing takes the mask's place. */
TEST_LOOP(a_miswired_decoder_is_refused_or_widened_rightly, 300) {
    enum { COUNT = 5 };
    test_random random = {(uint64_t)iteration};
    decoder_form form = {8, 12, 2, 3, 4, 7, .positions_first = iteration % 2};
    ferry_model *sound = random_decoder(form, 1), *model = rewire(sound, &random), *wide = NULL;
    const ferry_widening widening = FERRY_WIDENING(.tokens = COUNT, .logits = true);
    if (model && ferry_decoder_widen(model, &widening, &wide, NULL) == FERRY_OK &&
        ferry_model_graph(wide, 0)->input_count == 3 + CACHES) {
        const int32_t *tokens = random_tokens(&random, &form, COUNT);
        const float *expected = decode_singly(model, &form, tokens, COUNT, new_caches(&form));
        float logits[COUNT * 8];
        ferry_session *session = open_widened(model, &widening);
        continue_with(session, &form, tokens, 0, COUNT, new_caches(&form), logits);
        if (isfinite(expected[0]) && isfinite(expected[COUNT_OF(logits) - 1]))
            ASSERT_CLOSE(logits, expected, COUNT_OF(logits), 1e-3);
        ferry_session_destroy(session);
    }
    ferry_model_destroy(wide);
    ferry_model_destroy(model);
    ferry_model_destroy(sound);
}

TEST_LOOP(widening_survives_each_failed_allocation, 2) {
    decoder_form form = plain_form;
    form.window = 3;
    ferry_model *made = random_decoder(form, 1), *model = NULL;
    ASSERT_OK(ferry_model_save(made, test_path("decoder.tflite"), &test_error));
    ledger account = {0};
    const ferry_allocator allocator = ledger_allocator(&account);
    ASSERT_OK(ferry_model_open(test_path("decoder.tflite"), &FERRY_OPTIONS(.allocator = &allocator),
                               &model, &test_error));
    const long held = account.blocks;
    ferry_status status = FERRY_NO_MEMORY;
    for (long call = 1; status != FERRY_OK; call++) {
        ferry_model *wide = NULL;
        account.failing_call = account.calls + call;
        status = ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = 4, .whole = iteration), &wide,
                                     &test_error);
        ck_assert_int_eq(status, account.calls < account.failing_call ? FERRY_OK : FERRY_NO_MEMORY);
        ferry_model_destroy(wide);
        ck_assert_int_eq(account.blocks, held);
    }
    ferry_model_destroy(model);
    ferry_model_destroy(made);
}

TEST(a_widening_is_checked) {
    ferry_model *model = random_decoder(plain_form, 1), *wide = NULL;
    ASSERT_FAILS(ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = 9), &wide, &test_error),
                 FERRY_BAD_ARGUMENT, "its cache holds only 8");
    ASSERT_FAILS(ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = 0), &wide, &test_error),
                 FERRY_BAD_ARGUMENT, "0 tokens");
    ASSERT_FAILS(ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = 1, .signature = "other"),
                                     &wide, &test_error),
                 FERRY_BAD_ARGUMENT, "no signature \"other\"");
    ASSERT_FAILS(ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = 1 << 20, .whole = true),
                                     &wide, &test_error),
                 FERRY_OVER_LIMIT, "limit");
    ferry_model_destroy(model);
}
