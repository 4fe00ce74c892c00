/* Sizes that would wrap in 32 bits. None of this memory is touched. */
#include "support/graphs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define IS_32_BIT (SIZE_MAX == UINT32_MAX)

TEST(sizes_of_tensors_are_exact_or_the_largest_size) {
    ferry_tensor tensor = {.type = FERRY_FLOAT32, .shape = FERRY_SHAPE((1 << 27) + 1)};
    ck_assert_uint_eq(ferry_tensor_bytes(&tensor), (512U << 20U) + 4);
    tensor.shape = FERRY_SHAPE((1 << 30) + 1);
    ck_assert_uint_eq(ferry_tensor_bytes(&tensor), IS_32_BIT ? SIZE_MAX : (4ULL << 30U) + 4);
}

TEST(sizes_of_512_mib_run) {
    enum { COUNT = (1 << 27) + 1 };
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t last = ferry_builder_integers(b, FERRY_LIST(COUNT - 1));
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_GATHER, x, last));
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    float *values = calloc(COUNT, sizeof *values);
    ck_assert_ptr_nonnull(values);
    values[COUNT - 1] = 7;
    ASSERT_FAILS(ferry_session_set_input(session, 0, values, sizeof *values, &test_error),
                 FERRY_BAD_DATA, "536870916");
    ASSERT_OK(ferry_session_set_input(session, 0, values, COUNT * sizeof *values, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 0), 7);
    free(values);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* One tensor, or four that live at once. Wrapped, their bytes would fit the limit. */
TEST_LOOP(sizes_just_past_4_gib_are_refused, 2) {
    int32_t tensors = iteration ? 4 : 1, count = (1 << 30) / tensors + 16;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1));
    int32_t parts[4], axes = ferry_builder_integers(b, FERRY_LIST(0));
    for (int32_t i = 0; i < tensors; i++)
        parts[i] = add_binary(b, FERRY_OP_TILE, x, ferry_builder_integers(b, FERRY_LIST(16)));
    for (int32_t i = 0; i < tensors; i++)
        ferry_builder_output(b, add_binary(b, FERRY_OP_SUM, parts[i], axes));
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    ferry_options options = test_options("cpu");
    options.memory_limit = 1U << 30U;
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(count / 16), &test_error));
    ASSERT_FAILS(ferry_session_prepare(session, &test_error),
                 IS_32_BIT ? FERRY_OVER_LIMIT : FERRY_NO_MEMORY, "limit");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(sizes_of_files_pass_4_gib) {
    const off_t offset = (5LL << 30U) + 4;
    ferry_model *model = small_classifier(1), *found = NULL;
    ASSERT_OK(ferry_model_save(model, test_path("model"), &test_error));
    struct stat about;
    int from = open(test_path("model"), O_RDONLY);
    int to = open(test_write_file("archive", "", 0), O_RDWR);
    ck_assert(from >= 0 && to >= 0 && fstat(from, &about) == 0);
    size_t bytes = (size_t)about.st_size;
    void *contents = test_allocate(bytes);
    ck_assert(read(from, contents, bytes) == about.st_size &&
              pwrite(to, contents, bytes, offset) == about.st_size);
    ASSERT_OK(ferry_model_from_descriptor(to, (uint64_t)offset, 0, NULL, &found, &test_error));
    ck_assert_uint_eq(ferry_model_fingerprint(found), ferry_model_fingerprint(model));
    close(from);
    close(to);
    ferry_model_destroy(found);
    ferry_model_destroy(model);
}
