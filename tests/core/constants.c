/* Weights are held once, at their own size, and are folded once. */
#include "builder/builder.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 1024, WEIGHTS = SIDE * SIDE, FLOAT_BYTES = WEIGHTS * 4 };

typedef struct counted {
    ledger account;
    ferry_allocator allocator;
    ferry_builder *builder;
    test_random random;
    long before;
} counted;

static counted *begin(void) {
    counted *c = test_allocate(sizeof *c);
    c->allocator = ledger_allocator(&c->account);
    c->builder = ferry_builder_create(&c->allocator);
    return c;
}

static ferry_options options_of(const counted *c, const char *backends) {
    ferry_options options = test_options(backends);
    options.allocator = &c->allocator;
    options.threads = 1;
    return options;
}

static void start_counting(counted *c) {
    c->account.peak = c->before = c->account.bytes;
}

#define ASSERT_HELD_UNDER(c, most) ck_assert_int_lt((c)->account.bytes - (c)->before, most)
#define ASSERT_PEAK_UNDER(c, most) ck_assert_int_lt((c)->account.peak - (c)->before, most)

static int32_t add_rows(counted *c, int32_t rows) {
    return ferry_builder_input(c->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(rows, SIDE));
}

static int32_t add_product(counted *c, int32_t x, int32_t weights) {
    return ferry_builder_apply(c->builder, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights), NULL);
}

static int32_t add_quantized(counted *c, ferry_type type, float scale) {
    uint8_t *values = test_allocate(WEIGHTS);
    for (size_t i = 0; i < WEIGHTS; i++)
        values[i] = (uint8_t)random_bits(&c->random);
    int32_t id = ferry_builder_constant(c->builder, "w", type, FERRY_SHAPE(SIDE, SIDE), values);
    ferry_builder_quantize(c->builder, id, (ferry_quantization){1, 0, &scale});
    return id;
}

static int32_t add_transposed(counted *c, int32_t matrix) {
    int32_t order = ferry_builder_integers(c->builder, FERRY_LIST(1, 0));
    return ferry_builder_apply(c->builder, FERRY_OP_TRANSPOSE, FERRY_LIST(matrix, order), NULL);
}

/* Starts another signature, with a tensor of its own on the same bytes, as a file has it. */
static int32_t next_signature(counted *c, const char *key, int32_t weights) {
    ferry_tensor same = *ferry_builder_get(c->builder, weights);
    ferry_builder_add_subgraph(c->builder, key);
    ferry_builder_signature(c->builder, key);
    return builder_adopt_tensor(c->builder, &same);
}

TEST_LOOP(signatures_share_packed_weights, 2) {
    enum { COUNT = 6 };
    counted *c = begin();
    int32_t w = random_constant(c->builder, &c->random, "w", FERRY_SHAPE(SIDE, SIDE), 1);
    char keys[COUNT][2] = {0};
    for (int i = 0; i < COUNT; i++) {
        keys[i][0] = (char)('a' + i);
        w = next_signature(c, keys[i], w);
        int32_t x = add_rows(c, i % 2 ? 5 : 1);
        ferry_builder_output(c->builder, add_product(c, x, iteration ? add_transposed(c, w) : w));
    }
    ferry_model *model = finish_model(c->builder, FERRY_NO_TENSOR);
    ferry_options options = options_of(c, "cpu");
    ferry_session *sessions[COUNT];
    start_counting(c);
    for (int i = 0; i < COUNT; i++) {
        options.signature = keys[i];
        sessions[i] = open_session(model, &options);
    }
    ASSERT_HELD_UNDER(c, FLOAT_BYTES * 3 / 2);
    for (int i = 0; i < COUNT; i++)
        ferry_session_destroy(sessions[i]);
    ferry_model_destroy(model);
    ck_assert_int_eq(c->account.blocks, 0);
}

TEST_LOOP(one_buffer_under_two_meanings_is_two_constants, 3) {
    counted *c = begin();
    int32_t w = add_quantized(c, FERRY_INT8, 0.01F);
    const char *keys[] = {"first", "second"};
    for (int i = 0; i < 2; i++) {
        w = next_signature(c, keys[i], w);
        if (i == 1 && iteration == 0)
            ferry_builder_quantize(c->builder, w, (ferry_quantization){1, 0, &(float){0.02F}});
        if (i == 1 && iteration == 1)
            builder_change_tensor(c->builder, w)->type = FERRY_UINT8;
        int32_t reals = add_unary(c->builder, FERRY_OP_DEQUANTIZE, w);
        reals =
            add_unary(c->builder, i == 1 && iteration == 2 ? FERRY_OP_ABS : FERRY_OP_NEG, reals);
        ferry_builder_output(c->builder, add_product(c, add_rows(c, 1), reals));
    }
    ferry_model *model = finish_model(c->builder, FERRY_NO_TENSOR);
    ferry_options options = options_of(c, "cpu");
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        options.signature = keys[i];
        sessions[i] = open_session(model, &options);
        set_random_inputs(sessions[i], 1);
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    const void *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = ferry_session_output_data(sessions[i], 0);
    ck_assert_mem_ne(results[0], results[1], SIDE * sizeof(float));
    for (int i = 0; i < 2; i++)
        ferry_session_destroy(sessions[i]);
    ferry_model_destroy(model);
}

/* The folded matrix is a filter, which is packed; an addend, which is read as it is; or is itself
 * folded into a row. */
TEST_LOOP(a_constant_is_folded_once_for_all_shapes, 3) {
    counted *c = begin();
    int32_t w = add_transposed(
        c, add_unary(c->builder, FERRY_OP_DEQUANTIZE, add_quantized(c, FERRY_INT8, 0.01F)));
    int32_t x = add_rows(c, -1), axis = ferry_builder_integers(c->builder, FERRY_LIST(0));
    if (iteration == 2)
        w = ferry_builder_apply(c->builder, FERRY_OP_SUM, FERRY_LIST(w, axis), NULL);
    if (iteration == 1) {
        int32_t rows = ferry_builder_apply(
            c->builder, FERRY_OP_ARG_MAX,
            FERRY_LIST(x, ferry_builder_integers(c->builder, FERRY_LIST(1))), NULL);
        w = ferry_builder_apply(c->builder, FERRY_OP_GATHER, FERRY_LIST(w, rows), NULL);
    }
    ferry_model *model = finish_model(
        c->builder, iteration ? add_binary(c->builder, FERRY_OP_ADD, x, w) : add_product(c, x, w));
    ferry_options options = options_of(c, "cpu");
    start_counting(c);
    ferry_session *session = open_session(model, &options);
    ASSERT_HELD_UNDER(c, iteration == 2 ? FLOAT_BYTES / 8 : FLOAT_BYTES * 9 / 8);
    start_counting(c);
    for (int32_t rows = 2; rows < 5; rows++) {
        ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(rows, SIDE), &test_error));
        set_random_inputs(session, 1);
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    ASSERT_PEAK_UNDER(c, FLOAT_BYTES / 8);
    ferry_session_destroy(session);
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_model_destroy(model);
}

TEST(folded_filters_are_dropped_as_they_are_packed) {
    enum { LAYERS = 4 };
    counted *c = begin();
    int32_t x = add_rows(c, 1);
    for (int i = 0; i < LAYERS; i++)
        x = add_product(c, x,
                        add_transposed(c, random_constant(c->builder, &c->random, "w",
                                                          FERRY_SHAPE(SIDE, SIDE), 1)));
    ferry_model *model = finish_model(c->builder, x);
    ferry_options options = options_of(c, "cpu");
    start_counting(c);
    ferry_session_destroy(open_session(model, &options));
    ASSERT_PEAK_UNDER(c, (LAYERS + 1) * FLOAT_BYTES + FLOAT_BYTES / 2);
    ferry_model_destroy(model);
}

TEST(a_long_chain_of_folds_gives_its_value_under_any_backend) {
    enum { LENGTH = 2 * SIDE, LINKS = 301 };
    counted *c = begin();
    int32_t first = random_constant(c->builder, &c->random, "w", FERRY_SHAPE(LENGTH), 1), w = first;
    for (int i = 0; i < LINKS; i++)
        w = add_binary(c->builder, FERRY_OP_MAXIMUM, add_unary(c->builder, FERRY_OP_NEG, w),
                       add_unary(c->builder, FERRY_OP_NEG, w));
    int32_t x = ferry_builder_input(c->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(LENGTH));
    const float *values = ferry_builder_get(c->builder, first)->data;
    ferry_model *model = finish_model(c->builder, add_binary(c->builder, FERRY_OP_ADD, x, w));
    const char *lists[] = {"cpu", all_backends()};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        ferry_options options = options_of(c, lists[i]);
        ferry_session *session = open_session(model, &options);
        ASSERT_OK(ferry_session_set_input(session, 0, values, LENGTH * sizeof(float), &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert_mem_eq(ferry_session_output_data(session, 0),
                         test_allocate(LENGTH * sizeof(float)), LENGTH * sizeof(float));
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

TEST(any_allocation_may_fail_while_folds_are_deferred) {
    for (long call = 1;; call++) {
        counted *c = begin();
        int32_t w = random_constant(c->builder, &c->random, "w", FERRY_SHAPE(SIDE, 4), 1);
        w = add_transposed(c, add_unary(c->builder, FERRY_OP_NEG, w));
        ferry_model *model =
            finish_model(c->builder, add_binary(c->builder, FERRY_OP_ADD, add_rows(c, 4), w));
        ferry_options options = options_of(c, "cpu");
        ferry_session *session = NULL;
        c->account.failing_call = c->account.calls + call;
        ferry_status status = ferry_session_create(model, &options, &session, &test_error);
        bool has_failed = c->account.calls >= c->account.failing_call;
        ck_assert(status == FERRY_OK || (has_failed && status == FERRY_NO_MEMORY));
        ferry_session_destroy(session);
        ferry_model_destroy(model);
        ck_assert_int_eq(c->account.blocks, 0);
        if (!has_failed)
            break;
    }
}

TEST(packed_int4_weights_stay_at_four_bits) {
    enum { LAYERS = 9 };
    counted *c = begin();
    int32_t x = add_rows(c, 1);
    for (int i = 0; i < LAYERS; i++)
        x = add_product(c, x, add_quantized(c, FERRY_INT4, 0.1F));
    ferry_model *model = finish_model(c->builder, x);
    ferry_options options = options_of(c, "cpu");
    start_counting(c);
    ferry_session_destroy(open_session(model, &options));
    ASSERT_PEAK_UNDER(c, LAYERS * WEIGHTS * 5 / 8);
    ferry_model_destroy(model);
}

/* A filter of one panel takes as many bytes at four bits as at eight. */
TEST(signatures_may_pack_one_int4_filter_at_two_widths) {
    enum { LAYERS = 9, CHANNELS = 8, DEPTH = 8 * SIDE };
    counted *c = begin();
    uint8_t *values = test_allocate(CHANNELS * DEPTH / 2);
    for (size_t i = 0; i < CHANNELS * DEPTH / 2; i++)
        values[i] = (uint8_t)random_bits(&c->random);
    int32_t w =
        ferry_builder_constant(c->builder, "w", FERRY_INT4, FERRY_SHAPE(CHANNELS, DEPTH), values);
    ferry_builder_quantize(c->builder, w, (ferry_quantization){1, 0, &(float){0.1F}});
    const char *keys[] = {"few", "many"};
    for (int i = 0; i < 2; i++) {
        w = next_signature(c, keys[i], w);
        int32_t x = ferry_builder_input(c->builder, "long", FERRY_FLOAT32, FERRY_SHAPE(2, DEPTH));
        ferry_builder_output(c->builder, add_product(c, x, w));
    }
    int32_t x = add_rows(c, 1);
    for (int i = 0; i < LAYERS; i++)
        x = add_product(c, x, add_quantized(c, FERRY_INT4, 0.1F));
    ferry_model *model = finish_model(c->builder, x);
    ferry_options options = options_of(c, "cpu");
    options.signature = "many";
    ferry_session *many = open_session(model, &options);
    options.signature = "few";
    expect_reference_results(model, &options, 1, 1e-3);
    ferry_session_destroy(many);
    ferry_model_destroy(model);
}

/* How much of a file this process has in memory; -1 if the system does not say. */
static long resident_bytes(const char *path) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    long bytes = -1;
    bool is_inside = false;
    for (char line[1024]; maps && fgets(line, sizeof line, maps);) {
        is_inside |= strstr(line, path) != NULL;
        if (is_inside && strncmp(line, "Rss:", 4) == 0) {
            bytes = (bytes < 0 ? 0 : bytes) + 1024 * strtol(line + 4, NULL, 10);
            is_inside = false;
        }
    }
    if (maps)
        fclose(maps);
    return bytes;
}

typedef struct watcher {
    const char *path;
    long most_resident;
} watcher;

static void *allocate_and_watch(void *user, size_t bytes, size_t alignment) {
    watcher *self = user;
    long resident = bytes >= FLOAT_BYTES ? resident_bytes(self->path) : 0;
    self->most_resident = resident > self->most_resident ? resident : self->most_resident;
    void *memory = NULL;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void release_watched(void *user, void *memory) {
    (void)user;
    free(memory);
}

TEST(the_files_pages_are_given_back_as_each_filter_is_packed) {
    counted *c = begin();
    int32_t x = add_rows(c, 1);
    for (int i = 0; i < 6; i++)
        x = add_dense(c->builder, &c->random, x, SIDE);
    ferry_model *model = finish_model(c->builder, x);
    watcher watching = {test_path("model.tflite")};
    ASSERT_OK(ferry_model_save(model, watching.path, &test_error));
    ferry_model_destroy(model);
    ferry_allocator allocator = {allocate_and_watch, release_watched, &watching};
    ASSERT_OK(ferry_model_open(watching.path, &FERRY_OPTIONS(.allocator = &allocator), &model,
                               &test_error));
    SKIP_UNLESS(resident_bytes(watching.path) >= 0, "the system lists no resident pages");
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ck_assert_int_lt(watching.most_resident, 4 * FLOAT_BYTES);
    ck_assert_int_lt(resident_bytes(watching.path), FLOAT_BYTES);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
