/* Buffers at a session's ports, and state that is updated in place. */
#include "ferry/backend.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static ferry_context *open_context(const ferry_options *options) {
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(options, &context, &test_error));
    return context;
}

static ferry_tensor_buffer *make_buffer(ferry_context *context, const char *backend,
                                        ferry_shape shape) {
    ferry_tensor_buffer *buffer = NULL;
    ASSERT_OK(
        ferry_tensor_buffer_create(context, backend, FERRY_FLOAT32, shape, &buffer, &test_error));
    return buffer;
}

static float *read_buffer(const ferry_tensor_buffer *buffer) {
    size_t bytes = ferry_tensor_bytes(ferry_tensor_buffer_describe(buffer));
    float *values = test_allocate(bytes);
    ASSERT_OK(ferry_tensor_buffer_read(buffer, values, bytes, &test_error));
    return values;
}

static void bind_state(ferry_session *session, int32_t index, ferry_tensor_buffer *buffer) {
    ASSERT_OK(ferry_session_bind_input(session, index, buffer, &test_error));
    ASSERT_OK(ferry_session_bind_output(session, index, buffer, &test_error));
}

static int32_t add_update(ferry_builder *b, int32_t cache, int32_t update, int32_t start) {
    return ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_LIST(cache, update, start),
                               NULL);
}

/* The same as a scatter of one window, which is cut off where it does not fit. */
static int32_t add_scatter(ferry_builder *b, int32_t cache, int32_t update, int32_t start) {
    int32_t body = ferry_builder_add_subgraph(b, "combiner");
    ferry_builder_input(b, "old", FERRY_FLOAT32, FERRY_SCALAR);
    ferry_builder_output(b, ferry_builder_input(b, "update", FERRY_FLOAT32, FERRY_SCALAR));
    ferry_builder_select_subgraph(b, 0);
    ferry_shape axes = FERRY_SHAPE(0, 1, 2, 3);
    return ferry_builder_apply(
        b, FERRY_OP_STABLEHLO_SCATTER, FERRY_LIST(cache, start, update),
        FERRY_PARAMS(.subgraphs = {body}, .window_axes = axes, .indexed_axes = axes));
}

/* Gives state + x, in which a batch has to take turns if `mixes`. */
static ferry_model *accumulator(ferry_shape shape, bool mixes) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t state = ferry_builder_input(b, "state", FERRY_FLOAT32, shape);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    if (mixes)
        x = add_update(b, x, x, ferry_builder_integers(b, FERRY_LIST(0, 0)));
    return finish_model(b, add_binary(b, FERRY_OP_ADD, state, x));
}

/* ---- Any graph gives what it would with separate memory ---- */

enum { STATES = 3, VALUES = 2 * 3 * 3 * 2, MOST_TENSORS = 16 };
#define STATE_SHAPE FERRY_SHAPE(2, 3, 3, 2)

static int32_t add_random_step(ferry_builder *b, test_random *random, int32_t x, int32_t y,
                               int32_t start) {
    switch (random_between(random, 0, 8)) {
    case 0:
        return add_binary(b, FERRY_OP_ADD, x, y);
    case 1:
        return add_unary(b, FERRY_OP_TANH, x);
    case 2:
        return add_reshape(b, add_reshape(b, x, FERRY_SHAPE(6, 6)), STATE_SHAPE);
    case 3:
        return add_binary(b, FERRY_OP_TRANSPOSE, x,
                          ferry_builder_integers(b, FERRY_LIST(3, 2, 1, 0)));
    case 4:
        return add_unary(b, FERRY_OP_RELU, add_conv(b, random, x, 2, 1));
    case 5:
        return add_update(b, x, y, start);
    case 6:
        return add_scatter(b, x, y, start);
    default:
        y = ferry_builder_apply(b, FERRY_OP_SLICE,
                                FERRY_LIST(y, ferry_builder_integers(b, FERRY_LIST(0, 1, 0, 0)),
                                           ferry_builder_integers(b, FERRY_LIST(2, 1, 2, 2))),
                                NULL);
        return add_update(b, x, y, start);
    }
}

/* An output may be any tensor, also an input or another output. Some graphs end in a later stage.
 */
static ferry_model *random_state_graph(test_random *random) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t tensors[MOST_TENSORS], latest[STATES], count = 0;
    for (; count < STATES; count++)
        latest[count] = tensors[count] = ferry_builder_input(b, "", FERRY_FLOAT32, STATE_SHAPE);
    int32_t start = ferry_builder_input(b, "start", FERRY_INT32, FERRY_SHAPE(4));
    int32_t shape = ferry_builder_input(b, "shape", FERRY_INT32, FERRY_SHAPE(4));
    for (int32_t end = random_between(random, STATES + 1, MOST_TENSORS); count < end; count++) {
        int32_t *state = &latest[random_between(random, 0, STATES - 1)];
        int32_t other = tensors[random_between(random, 0, count - 1)];
        if (random_between(random, 0, 40) == 0) {
            int32_t ids[] = {*state, shape, ferry_builder_tensor(b, ferry_builder_get(b, *state))};
            ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                        .type = FERRY_OP_RESHAPE,
                                                        .params.size = sizeof(ferry_params),
                                                        .inputs = ids,
                                                        .input_count = 2,
                                                        .outputs = ids + 2,
                                                        .output_count = 1});
            *state = tensors[count] = ids[2];
        } else {
            *state = tensors[count] = add_random_step(b, random, *state, other, start);
        }
    }
    for (int32_t i = 0; i < STATES; i++)
        ferry_builder_output(b, random_between(random, 0, 4)
                                    ? latest[i]
                                    : tensors[random_between(random, 0, count - 1)]);
    return finish_model(b, FERRY_NO_TENSOR);
}

static const char *random_home(test_random *random, const char *backends) {
    int32_t choice = random_between(random, 0, 3);
    return choice == 0 ? "example" : choice == 1 && strstr(backends, "opencl") ? "opencl" : NULL;
}

TEST_LOOP(a_state_gets_the_values_that_separate_memory_would, 12) {
    const char *const lists[] = {"cpu", "builtin", all_backends(), all_backends()};
    ferry_options options = test_options(lists[iteration % 4]);
    options.check_backends = iteration >= 8;
    ferry_context *context = options.context = open_context(&options);
    ferry_options plain = test_options("builtin");
    for (uint64_t seed = 0; seed < 25; seed++) {
        test_random random = {100 * (uint64_t)iteration + seed};
        ferry_model *model = random_state_graph(&random);
        options.op_backend = NULL;
        if (iteration % 4 == 3)
            options.op_backend = random_pins(model, &options, NULL, seed);
        ferry_session *sessions[] = {open_session(model, &options), open_session(model, &plain)};
        ferry_tensor_buffer *buffers[STATES];
        float expected[STATES][VALUES];
        int32_t start[4], sources[STATES];
        const char *common_home = random_home(&random, options.backends);
        for (int32_t i = 0; i < STATES; i++) {
            buffers[i] = make_buffer(
                context, seed % 2 ? common_home : random_home(&random, options.backends),
                STATE_SHAPE);
            random_floats(&random, expected[i], VALUES, -1, 1);
            ASSERT_OK(ferry_tensor_buffer_write(buffers[i], expected[i], sizeof expected[i],
                                                &test_error));
        }
        for (int32_t i = 0; i < STATES; i++) {
            sources[i] = random_between(&random, 0, 4) ? i : random_between(&random, 0, STATES - 1);
            ASSERT_OK(ferry_session_bind_input(sessions[0], i, buffers[sources[i]], &test_error));
            ASSERT_OK(ferry_session_bind_output(sessions[0], i, buffers[i], &test_error));
            ASSERT_OK(ferry_session_set_input(sessions[1], i, expected[sources[i]],
                                              sizeof expected[i], &test_error));
        }
        for (int run = 0; run < 3; run++) {
            for (int axis = 0; axis < 4; axis++)
                start[axis] = random_between(&random, -1, 3);
            for (int i = 0; i < 2; i++) {
                ASSERT_OK(
                    ferry_session_set_input(sessions[i], STATES, start, sizeof start, &test_error));
                ASSERT_OK(ferry_session_set_input(sessions[i], STATES + 1, STATE_SHAPE.dims,
                                                  sizeof start, &test_error));
                ASSERT_OK(ferry_session_run(sessions[i], &test_error));
            }
            for (int32_t i = 0; i < STATES; i++) {
                memcpy(expected[i], ferry_session_output_data(sessions[1], i), sizeof expected[i]);
                ASSERT_CLOSE(read_buffer(buffers[i]), expected[i], VALUES, 1e-4);
            }
        }
        for (int32_t i = 0; i < STATES; i++)
            ferry_tensor_buffer_destroy(buffers[i]);
        ferry_session_destroy(sessions[0]);
        ferry_session_destroy(sessions[1]);
        ferry_model_destroy(model);
    }
    ferry_context_destroy(context);
}

/* ---- What a token costs ---- */

enum { LENGTH = 64 };

/* Writes a token twice, with reshapes before, between and after. */
static ferry_model *cache_writer(int32_t width, bool scatters) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t cache = ferry_builder_input(b, "cache", FERRY_FLOAT32, FERRY_SHAPE(LENGTH, width));
    int32_t token = ferry_builder_input(b, "token", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, width));
    int32_t start = ferry_builder_input(b, "start", FERRY_INT32, FERRY_SHAPE(4));
    for (int i = 0; i < 2; i++) {
        cache = add_reshape(b, cache, FERRY_SHAPE(1, 1, LENGTH, width));
        cache = (scatters ? add_scatter : add_update)(b, cache, token, start);
        cache = add_reshape(b, cache, FERRY_SHAPE(LENGTH, width));
    }
    return finish_model(b, cache);
}

/* Each position is a page, and touching any other than the token's would end the test. */
TEST_LOOP(writing_a_token_touches_nothing_else_of_the_cache, 6) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    int32_t width = (int32_t)(page / sizeof(float));
    char *memory = mmap(NULL, LENGTH * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(memory, MAP_FAILED);
    ferry_model *model = cache_writer(width, iteration >= 3);
    ferry_options options =
        test_options((const char *[]){"cpu", "builtin", all_backends()}[iteration % 3]);
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *cache = NULL;
    ASSERT_OK(ferry_tensor_buffer_wrap(NULL, FERRY_FLOAT32, FERRY_SHAPE(LENGTH, width), memory,
                                       LENGTH * page, &cache, &test_error));
    bind_state(session, 0, cache);
    float *token = test_allocate(page);
    for (int32_t position = 5; position < LENGTH; position += 29) {
        const int32_t start[] = {0, 0, position, 0};
        char *row = memory + (size_t)position * page;
        random_floats(&(test_random){(uint64_t)position}, token, (size_t)width, -1, 1);
        ASSERT_OK(ferry_session_set_input(session, 1, token, page, &test_error));
        ASSERT_OK(ferry_session_set_input(session, 2, start, sizeof start, &test_error));
        ck_assert_int_eq(mprotect(row, page, PROT_READ | PROT_WRITE), 0);
        ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert_mem_eq(row, token, page);
        ck_assert_int_eq(mprotect(row, page, PROT_NONE), 0);
    }
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_eq(report->permute_count, 0);
    ck_assert_uint_eq(report->memory[0]->arena_bytes, 0);
    ferry_tensor_buffer_destroy(cache);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    munmap(memory, LENGTH * page);
}

TEST(a_plan_shows_the_copy_of_a_state_whose_old_value_is_read_after_the_update) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t old = ferry_builder_input(b, "state", FERRY_FLOAT32, FERRY_SHAPE(4));
    int32_t token = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1), (float[]){5});
    int32_t new = add_update(b, old, token, ferry_builder_integers(b, FERRY_LIST(2)));
    ferry_builder_output(b, new);
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_SUB, new, old));
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    float state[] = {1, 2, 3, 4};
    ASSERT_OK(ferry_session_set_input(session, 0, state, sizeof state, &test_error));
    ASSERT_OK(ferry_session_set_output(session, 0, state, sizeof state, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(state, ((float[]){1, 2, 5, 4}), 4, 0);
    ASSERT_CLOSE(ferry_session_output_data(session, 1), ((float[]){0, 0, 2, 0}), 4, 0);
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_eq(report->permute_count, 1);
    ck_assert_uint_eq(report->permutes[0]->bytes, sizeof state);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* ---- Sessions and buffers together ---- */

#define PIXEL FERRY_SHAPE(1, 1, 1, 2)
static const float ones[] = {1, 1};

TEST_LOOP(swapping_buffers_of_one_kind_allocates_nothing, 2) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = test_options("example;cpu");
    options.allocator = &allocator;
    options.context = open_context(&options);
    ferry_model *model = accumulator(PIXEL, false);
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_input(session, 1, ones, sizeof ones, &test_error));
    ferry_tensor_buffer *buffers[2];
    for (int i = 0; i < 2; i++)
        buffers[i] = make_buffer(options.context, iteration ? "example" : "cpu", PIXEL);
    ck_assert_int_eq(ferry_tensor_buffer_data(buffers[0]) == NULL, iteration);
    long calls = 0;
    /* Two rounds of: in place in one buffer, from it to the other, in place there, and back. */
    for (int run = 0; run < 8; run++) {
        calls = run == 2 ? account.calls : calls;
        ASSERT_OK(ferry_session_bind_input(session, 0, buffers[run / 2 % 2], &test_error));
        ASSERT_OK(ferry_session_bind_output(session, 0, buffers[(run + 1) / 2 % 2], &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    ck_assert_int_eq(account.calls, calls);
    ck_assert_ptr_eq(ferry_session_output_data(session, 0), ferry_tensor_buffer_data(buffers[0]));
    ASSERT_CLOSE(read_buffer(buffers[0]), ((float[]){8, 8}), 2, 0);
    ferry_context_destroy(options.context);
    ferry_tensor_buffer_destroy(buffers[0]);
    ferry_tensor_buffer_destroy(buffers[1]);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    ck_assert_int_eq(account.blocks, 0);
}

TEST_LOOP(a_batch_updates_a_state_whether_or_not_it_takes_turns, 4) {
    bool takes_turns = iteration % 2;
    ferry_options options = test_options("example;cpu");
    options.context = open_context(&options);
    ferry_model *model = accumulator(FERRY_SHAPE(1, 2), takes_turns);
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_batch(session, 3, &test_error));
    ferry_tensor_buffer *state =
        make_buffer(options.context, iteration / 2 ? "example" : NULL, FERRY_SHAPE(3, 2));
    bind_state(session, 0, state);
    const float x[] = {1, 2, 3, 4, 5, 6};
    ASSERT_OK(ferry_session_set_input(session, 1, x, sizeof x, &test_error));
    for (int run = 0; run < 2; run++)
        ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_int_eq(session_report(session)->turn_reason != NULL, takes_turns);
    ASSERT_CLOSE(read_buffer(state), ((float[]){2, 4, 6, 8, 10, 12}), 6, 0);
    ferry_tensor_buffer_destroy(state);
    ferry_session_destroy(session);
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

TEST(a_buffer_that_does_not_fit_is_refused) {
    ferry_options options = test_options("example;cpu");
    ferry_context *context = open_context(&options);
    ferry_model *model = accumulator(FERRY_SHAPE(-1, 2), false);
    ferry_session *outsider = open_session(model, &options);
    options.context = context;
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *buffer = NULL;
    ferry_error *e = &test_error;
    const ferry_shape row = FERRY_SHAPE(1, 2);
    float room[3];
    ASSERT_FAILS(ferry_tensor_buffer_create(NULL, "example", FERRY_FLOAT32, row, &buffer, e),
                 FERRY_BAD_ARGUMENT, "needs a context");
    ASSERT_FAILS(ferry_tensor_buffer_create(context, "npu", FERRY_FLOAT32, row, &buffer, e),
                 FERRY_BAD_ARGUMENT, "no backend \"npu\"");
    ASSERT_FAILS(ferry_tensor_buffer_create(NULL, NULL, (ferry_type)99, row, &buffer, e),
                 FERRY_BAD_ARGUMENT, "element type 99");
    ASSERT_FAILS(ferry_tensor_buffer_wrap(NULL, FERRY_FLOAT32, row, room, 12, &buffer, e),
                 FERRY_BAD_DATA, "8 bytes, not 12");
    ASSERT_FAILS(
        ferry_tensor_buffer_wrap(NULL, FERRY_FLOAT32, row, (char *)room + 1, 8, &buffer, e),
        FERRY_BAD_ARGUMENT, "not aligned");
    ck_assert_ptr_null(buffer);

    ASSERT_OK(ferry_tensor_buffer_wrap(NULL, FERRY_INT32, row, room, 8, &buffer, e));
    ASSERT_FAILS(ferry_session_bind_output(session, 0, buffer, e), FERRY_BAD_DATA,
                 "float32, but the buffer is int32");
    ferry_tensor_buffer_destroy(buffer);
    buffer = make_buffer(context, "example", FERRY_SHAPE(2, 3));
    ASSERT_FAILS(ferry_tensor_buffer_read(buffer, room, sizeof room, e), FERRY_BAD_DATA, "not 12");
    ferry_tensor_buffer *flat = make_buffer(context, "example", FERRY_SHAPE(6));
    ASSERT_FAILS(ferry_session_bind_input(session, 0, flat, e), FERRY_BAD_DATA, "be [6]");
    ferry_tensor_buffer_destroy(flat);
    ASSERT_FAILS(ferry_session_bind_output(outsider, 0, buffer, e), FERRY_BAD_ARGUMENT,
                 "made in its context");
    ASSERT_OK(ferry_session_bind_output(session, 0, buffer, e));
    ferry_tensor_buffer_destroy(buffer);
    set_random_inputs(session, 1);
    ASSERT_FAILS(ferry_session_run(session, e), FERRY_BAD_DATA, "its buffer on example is [2, 3]");

    buffer = make_buffer(context, "example", FERRY_SHAPE(3, 2));
    bind_state(session, 0, buffer);
    ASSERT_OK(ferry_session_run(session, e));
    ASSERT_OK(ferry_session_resize_input(session, 0, row, e));
    ASSERT_FAILS(ferry_session_run(session, e), FERRY_BAD_ARGUMENT, "has not been set");
    ferry_tensor_buffer_destroy(buffer);
    ferry_session_destroy(session);
    ferry_session_destroy(outsider);
    ferry_context_destroy(context);
    ferry_model_destroy(model);
}

TEST_LOOP(two_outputs_cannot_share_a_buffer, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    ferry_builder_output(b, add_unary(b, FERRY_OP_NEG, x));
    ferry_model *model = finish_model(b, add_unary(b, FERRY_OP_ABS, x));
    ferry_options options = test_options("cpu");
    options.context = open_context(&options);
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *buffer =
        make_buffer(options.context, iteration ? "example" : NULL, FERRY_SHAPE(2));
    set_random_inputs(session, 1);
    for (int32_t i = 0; i < 2; i++)
        ASSERT_OK(ferry_session_bind_output(session, i, buffer, &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_ARGUMENT, "outputs 0 and 1");
    ASSERT_OK(ferry_session_bind_output(session, 1, NULL, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_tensor_buffer_destroy(buffer);
    ferry_session_destroy(session);
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

/* A plugin of ABI 1.0 with memory of its own. It doubles, at the addresses that `bind` gave it. */
typedef struct doubler {
    int32_t input, output;
    float *from, *to;
} doubler;

static ferry_status old_allocate(void *context, size_t bytes, void **memory) {
    (void)context;
    *memory = malloc(bytes);
    return *memory ? FERRY_OK : FERRY_NO_MEMORY;
}

static void old_release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static ferry_status old_map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                            ferry_access access, void **data) {
    (void)context, (void)tensor, (void)access;
    *data = (char *)buffer.memory + buffer.offset;
    return FERRY_OK;
}

static ferry_status old_unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                              ferry_access access, void *data) {
    (void)context, (void)tensor, (void)buffer, (void)access, (void)data;
    return FERRY_OK;
}

static bool old_claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                      ferry_claim *claim) {
    (void)context, (void)claim;
    for (int32_t i = 0; i < node->read_count; i++)
        ck_assert(!tensors[node->reads[i]]->is_variable);
    return node->op->inputs[0] == node->op->inputs[1];
}

static ferry_status old_bind(void *state, const ferry_call *call) {
    doubler *self = state;
    ck_assert(call->buffers[self->input].memory && call->buffers[self->output].memory);
    self->from = ferry_call_data(call, self->input);
    self->to = ferry_call_data(call, self->output);
    return FERRY_OK;
}

static ferry_status old_run(void *state, const ferry_call *call) {
    (void)call;
    const doubler *self = state;
    *self->to = 0; /* so it must not be run in place */
    *self->to += 2 * *self->from;
    return FERRY_OK;
}

static ferry_status old_generate(void *context, ferry_partition *partition) {
    (void)context;
    const ferry_node *node = partition->nodes[0];
    doubler *self = partition->allocate(partition, sizeof *self);
    *self = (doubler){node->op->inputs[0], node->op->outputs[0]};
    return partition->add_step(partition, &(ferry_step){.size = sizeof(ferry_step),
                                                        .node_count = 1,
                                                        .nodes = (int32_t[]){0},
                                                        .read_count = 1,
                                                        .reads = &self->input,
                                                        .write_count = 1,
                                                        .writes = &self->output,
                                                        .state = self,
                                                        .bind = old_bind,
                                                        .run = old_run});
}

TEST(an_old_plugin_is_told_of_each_buffer_in_its_memory_and_of_no_variable) {
    static const ferry_kernel_generator generator = {sizeof generator, old_claim, old_generate};
    static const ferry_tensor_builder builder = {sizeof builder, 0, old_allocate, old_release};
    static const ferry_tensor_registry registry = {sizeof registry, old_map, old_unmap};
    static const ferry_backend old = {.size = offsetof(ferry_backend, options),
                                      .abi_major = 1,
                                      .name = "old",
                                      .version = "1",
                                      .generator = &generator,
                                      .builder = &builder,
                                      .registry = &registry};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
    ferry_builder_output(b, add_binary(b, FERRY_OP_ADD, x, x));
    ferry_tensor like = *ferry_builder_get(b, x);
    like.is_variable = true;
    int32_t variable = ferry_builder_tensor(b, &like);
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_ADD, variable, variable));
    ferry_options options = test_options("old;cpu");
    options.check_backends = false;
    options.linked_backends = (const ferry_backend *[]){&old, NULL};
    options.context = open_context(&options);
    ferry_session *session = open_session(model, &options);
    for (int i = 1; i < 4; i++) {
        ferry_tensor_buffer *state = make_buffer(options.context, "old", FERRY_SHAPE(1));
        ASSERT_OK(ferry_tensor_buffer_write(state, &(float){(float)i}, sizeof(float), &test_error));
        bind_state(session, 0, state);
        for (int run = 0; run < 2; run++)
            ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert_float_eq(*read_buffer(state), 4.0F * (float)i);
        ferry_tensor_buffer_destroy(state);
    }
    ck_assert_str_eq(placement_of(session), "old cpu");
    ferry_session_destroy(session);
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

typedef struct life {
    ferry_context *context;
    ferry_session *sessions[2];
    ferry_tensor_buffer *state;
} life;

static ferry_status run_in_turn(life *self, const ferry_model *model, ferry_options options,
                                const char *home, float sums[2]) {
    FERRY_TRY(ferry_context_create(&options, &self->context, &test_error));
    options.context = self->context;
    FERRY_TRY(ferry_tensor_buffer_create(self->context, home, FERRY_FLOAT32, PIXEL, &self->state,
                                         &test_error));
    for (int i = 0; i < 2; i++) {
        options.backends = i && !home ? "cpu" : "example";
        FERRY_TRY(ferry_session_create(model, &options, &self->sessions[i], &test_error));
        FERRY_TRY(ferry_session_bind_input(self->sessions[i], 0, self->state, &test_error));
        FERRY_TRY(ferry_session_bind_output(self->sessions[i], 0, self->state, &test_error));
        FERRY_TRY(ferry_session_set_input(self->sessions[i], 1, ones, sizeof ones, &test_error));
    }
    for (int run = 0; run < 4; run++)
        FERRY_TRY(ferry_session_run(self->sessions[run % 2], &test_error));
    return ferry_tensor_buffer_read(self->state, sums, 2 * sizeof(float), &test_error);
}

TEST_LOOP(sessions_that_share_a_state_survive_any_failed_allocation, 2) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = test_options(NULL);
    options.allocator = &allocator;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t state = ferry_builder_input(b, "state", FERRY_FLOAT32, PIXEL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, PIXEL);
    int32_t one = ferry_builder_constant(b, "one", FERRY_FLOAT32, PIXEL, ones);
    ferry_model *model =
        finish_model(b, add_binary(b, FERRY_OP_ADD, add_binary(b, FERRY_OP_ADD, state, x), one));
    long failures = 0;
    for (long call = 0, calls = 0; call <= calls; call++) {
        account.calls = 0;
        account.failing_call = call;
        life self = {0};
        float sums[2];
        ferry_status status =
            run_in_turn(&self, model, options, iteration ? "example" : NULL, sums);
        ck_assert_msg(status == FERRY_OK || (call && status == FERRY_NO_MEMORY), "call %ld: %s",
                      call, test_error.message);
        if (status == FERRY_OK)
            ASSERT_CLOSE(sums, ((float[]){8, 8}), 2, 0);
        ferry_context_destroy(self.context);
        ferry_session_destroy(self.sessions[0]);
        ferry_tensor_buffer_destroy(self.state);
        ferry_session_destroy(self.sessions[1]);
        ck_assert_int_eq(account.blocks, 0);
        calls = call ? calls : account.calls;
        failures += status != FERRY_OK;
    }
    ck_assert_int_gt(failures, 10);
    ferry_model_destroy(model);
}
