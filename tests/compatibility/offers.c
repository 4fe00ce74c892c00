/* A plugin built for ABI 1.0 is offered what that version's headers describe, and nothing else. */
#include "base/file.h"
#include "plugin/abi.h"
#include "support/graphs.h"

#include <stdlib.h>

enum { LOWEST_CODE = -256, CODES = 4096 };

/* By value less LOWEST_CODE: whether the released enum has it. */
static const bool *released_values(const char *header, const char *name) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    char *text = NULL;
    ASSERT_OK(file_read(&memory, pool_format(&memory, STORED_FOLDER "/include/ferry/%s", header),
                        SIZE_MAX, &text, NULL, &test_error));
    const char *at = strstr(text, pool_format(&memory, "typedef enum %s {", name));
    ck_assert(at);
    const char *end = strchr(at, '}');
    bool *values = test_allocate(CODES);
    while ((at = strstr(at + 1, " = ")) && at < end) {
        char *after = NULL;
        long value = strtol(at + 3, &after, 10);
        if (*after == ',')
            values[value - LOWEST_CODE] = true;
    }
    pool_release(&memory);
    return values;
}

/* Every part that a node can have, with each tensor in one place. */
typedef struct offer {
    ferry_node node;
    ferry_operator op;
    ferry_loss_node loss;
    ferry_apply_node apply;
    ferry_tensor tensors[5];
} offer;

static offer plain_offer(void) {
    return (offer){.loss = {.type = FERRY_LOSS_MSE, .row_weights = FERRY_NO_TENSOR, .weight = 1},
                   .apply.optimizer = FERRY_OPTIMIZER_SGD};
}

static bool is_offered(offer *o, int32_t abi_minor) {
    static const int32_t ids[] = {0, 1, 2, 3, 4};
    const ferry_tensor *tensors[COUNT_OF(ids)];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        tensors[i] = &o->tensors[i];
    o->node.op = &o->op, o->node.loss = &o->loss, o->node.apply = &o->apply;
    o->op.inputs = ids, o->op.outputs = ids + 1, o->op.intermediates = ids + 2;
    o->node.reads = ids + 3, o->node.writes = ids + 4;
    o->op.input_count = o->op.output_count = o->op.intermediate_count = 1;
    o->node.read_count = o->node.write_count = 1;
    return !abi_objection(abi_minor, &o->node, tensors);
}

static const struct {
    const char *header, *name;
    size_t offset;
} members[] = {
    {"backend.h", "ferry_node_kind", offsetof(offer, node.kind)},
    {"operators.h", "ferry_operator_type", offsetof(offer, op.type)},
    {"operators.h", "ferry_activation", offsetof(offer, op.params.activation)},
    {"operators.h", "ferry_padding", offsetof(offer, op.params.padding)},
    {"types.h", "ferry_type", offsetof(offer, op.params.out_type)},
    {"types.h", "ferry_loss", offsetof(offer, loss.type)},
    {"types.h", "ferry_optimizer", offsetof(offer, apply.optimizer)},
    {"types.h", "ferry_layout", offsetof(offer, tensors[0].layout)},
    {"types.h", "ferry_type", offsetof(offer, tensors[0].type)},
    {"types.h", "ferry_type", offsetof(offer, tensors[1].type)},
    {"types.h", "ferry_type", offsetof(offer, tensors[2].type)},
    {"types.h", "ferry_type", offsetof(offer, tensors[3].type)},
    {"types.h", "ferry_type", offsetof(offer, tensors[4].type)},
};

TEST_LOOP(exactly_the_released_enumerators_are_offered, COUNT_OF(members)) {
    const bool *released = released_values(members[iteration].header, members[iteration].name);
    for (int32_t code = LOWEST_CODE; code < LOWEST_CODE + CODES; code++) {
        offer o = plain_offer();
        memcpy((char *)&o + members[iteration].offset, &code, sizeof code);
        if (is_offered(&o, 0) != released[code - LOWEST_CODE] || !is_offered(&o, FERRY_ABI_MINOR))
            ck_abort_msg("%s %d", members[iteration].name, code);
    }
}

TEST(no_later_member_is_offered) {
    offer o = plain_offer();
    ck_assert(is_offered(&o, 0));
    o.loss.weight = 2;
    ck_assert(!is_offered(&o, 0));
    o = plain_offer();
    o.loss.label_smoothing = 0.1F;
    ck_assert(!is_offered(&o, 0));
    for (size_t i = 0; i < COUNT_OF(o.tensors); i++) {
        o = plain_offer();
        o.tensors[i].blocks = &(ferry_blocks){0};
        ck_assert(!is_offered(&o, 0));
    }
    for (size_t i = offsetof(ferry_params, asymmetric_inputs); i < sizeof(ferry_params); i++) {
        o = plain_offer();
        ((char *)&o.op.params)[i] = 1;
        ck_assert(is_offered(&o, 0) == (i == offsetof(ferry_params, asymmetric_inputs)));
    }
}

TEST(the_released_plugin_runs_its_part_of_a_blockwise_model) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4));
    ferry_blocks blocks = {sizeof blocks, FERRY_SHAPE(1, 2), .scales = (float[]){1, 2, 3, 4}};
    int32_t w =
        ferry_builder_tensor(b, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                .type = FERRY_INT8,
                                                .shape = FERRY_SHAPE(2, 4),
                                                .data = (int8_t[]){1, 2, 3, 4, 5, 6, -7, -8},
                                                .blocks = &blocks});
    x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL);
    ferry_model *model = finish_model(b, add_unary(b, FERRY_OP_RELU, x));
    ferry_options options = test_options("old;cpu");
    options.plugin_path = FERRY_BUILD_FOLDER "/tests/v1";
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(placement_of(session), "cpu old");
    ck_assert(
        strstr(session_report(session)->operators[0]->reason, "old was built for an earlier ABI"));
    const float ones[] = {1, 1, 1, 1};
    ASSERT_OK(ferry_session_set_input(session, 0, ones, sizeof ones, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), ((float[]){17, 0}), 2, 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
