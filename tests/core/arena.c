#include "compile/offsets.h"
#include "support/graphs.h"

static arena_size plan_in_blocks(interval *intervals, int32_t count, uint64_t block) {
    pool scratch = {.allocator = allocator_or_default(NULL)};
    arena_size size = {0};
    ck_assert(offsets_plan(&scratch, intervals, count, block, &size));
    pool_release(&scratch);
    int faults = 0;
    for (const interval *a = intervals; a < intervals + count; a++) {
        faults += a->offset + a->bytes > size.bytes || a->offset % block + a->bytes > block;
        for (const interval *b = a + 1; b < intervals + count && b->first <= a->last; b++)
            faults += a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
    }
    ck_assert_int_eq(faults, 0);
    return size;
}

static arena_size plan_and_check(interval *intervals, int32_t count) {
    return plan_in_blocks(intervals, count, UINT64_MAX);
}

static interval *random_intervals(uint64_t seed, int32_t count, int32_t longest) {
    test_random random = {seed};
    interval *intervals = test_allocate((size_t)count * sizeof *intervals);
    for (int32_t i = 0; i < count; i++) {
        int32_t length = random_between(&random, 0, 3) ? 1 : random_between(&random, 1, longest);
        intervals[i] = (interval){i, i + length, 64 * (size_t)random_between(&random, 1, 500)};
    }
    return intervals;
}

TEST_LOOP(no_tensor_lies_across_two_blocks, 2) {
    /* The second has so many overlaps that it is planned by size classes. */
    const int32_t count = iteration ? 4000 : 300;
    const uint64_t block = 64 * 510ULL;
    arena_size size =
        plan_in_blocks(random_intervals(1, count, iteration ? 9000 : 40), count, block);
    ck_assert_uint_gt(size.bytes, 2 * block);
    ck_assert_uint_lt(size.bytes, 3 * size.peak_live_bytes);
}

TEST(a_small_file_cannot_fold_itself_into_much_memory) {
    enum { ELEMENTS = 1 << 20, LINKS = 64 };
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t one = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SCALAR, &(float){1});
    int32_t x = add_binary(b, FERRY_OP_FILL, ferry_builder_integers(b, FERRY_LIST(ELEMENTS)), one);
    for (int i = 1; i < LINKS; i++)
        x = add_unary(b, FERRY_OP_NEG, x);
    ferry_model *model = finish_model(b, x);
    ferry_options options =
        FERRY_OPTIONS(.backends = "cpu", .memory_limit = 64 << 20, .ignore_environment = true);
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_float_eq(((const float *)ferry_session_output_data(session, 0))[ELEMENTS - 1], -1);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(tensors_that_are_alive_together_never_overlap_and_waste_little, 30) {
    arena_size size = plan_and_check(random_intervals((uint64_t)iteration, 120, 8), 120);
    ck_assert_uint_le(size.bytes, size.peak_live_bytes * 11 / 10);
}

TEST(very_many_overlaps_are_still_planned_and_reused) {
    arena_size size = plan_and_check(random_intervals(1, 20000, 1500), 20000);
    ck_assert_uint_le(size.bytes, size.peak_live_bytes * 2);
}

TEST_LOOP(a_model_s_arena_is_within_a_tenth_of_what_is_alive, 20) {
    ferry_model *model = random_graph((uint64_t)iteration);
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE);
    ferry_session *session =
        iteration % 2 ? open_training(model, &options, &training) : open_session(model, &options);
    const ferry_memory_report *memory = session_report(session)->memory[0];
    ck_assert_uint_le(memory->arena_bytes, memory->peak_live_bytes * 11 / 10);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_long_chain_needs_room_for_two_tensors) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(256));
    for (int i = 0; i < 500; i++)
        x = add_unary(b, FERRY_OP_NEG, x);
    ferry_model *model = finish_model(b, x);
    ferry_options options = test_options("builtin");
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    ck_assert_uint_eq(session_report(session)->memory[0]->arena_bytes, 2048);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(an_arena_past_the_limit_is_refused_before_it_is_allocated) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t rows = FERRY_MAX_ARENA_BYTES >> 23U; /* so that a tensor takes almost half */
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(rows, 1000, 1000));
    int32_t first = add_unary(b, FERRY_OP_NEG, x);
    int32_t second = add_unary(b, FERRY_OP_NEG, first);
    int32_t third = add_binary(b, FERRY_OP_ADD, first, second);
    ferry_model *model = finish_model(b, add_unary(b, FERRY_OP_NEG, third));
    ferry_options options = test_options("builtin");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_OVER_LIMIT,
                 "arena");
    ferry_model_destroy(model);
}
