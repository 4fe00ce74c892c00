/* A plugin that computes with the reference kernels. Its option `slow` names an operator type at
 * which it dawdles; `fault`, and for its tables the variable MOCK_TABLES, make it misbehave. */
#include <ferry/backend.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is(const char *value, const char *word) {
    return value && strcmp(value, word) == 0;
}

static ferry_status create(const ferry_host *host, void **context) {
    *context = (void *)host;
    return is(host->option(host, "fault"), "device")
               ? host->fail(host, FERRY_BACKEND_ERROR, "the device is unplugged")
               : FERRY_OK;
}

static const char *describe(void *context) {
    const ferry_host *host = context;
    return host->option(host, "device");
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context, (void)tensors, (void)wishes;
    return node->kind == FERRY_NODE_FORWARD && !node->differentiated;
}

static ferry_status dawdle(void *state, const ferry_call *call) {
    (void)state, (void)call;
    usleep(20000);
    return FERRY_OK;
}

static ferry_status check_scratch(void *state, const ferry_call *call) {
    (void)state;
    return call->scratch.memory && (uintptr_t)ferry_call_scratch(call) % 64 == 0
               ? FERRY_OK
               : call->host->fail(call->host, FERRY_BACKEND_ERROR, "no scratch memory");
}

static ferry_status fail_to_bind(void *state, const ferry_call *call) {
    (void)state;
    return call->host->fail(call->host, FERRY_BACKEND_ERROR, "the driver said no");
}

static ferry_status generate(void *context, ferry_partition *partition) {
    const ferry_host *host = context;
    const char *fault = host->option(host, "fault");
    if (is(fault, "generate"))
        return host->fail(host, FERRY_BACKEND_ERROR, "a kernel does not build");
    for (int32_t i = 0; i < partition->node_count && !is(fault, "lazy"); i++) {
        const ferry_node *node = partition->nodes[i];
        const int32_t nowhere = 1 << 30;
        ferry_step step = {
            sizeof step, "dawdle",      .node_count = 1,
            .nodes = &i, .run = dawdle, .bind = is(fault, "bind") ? fail_to_bind : check_scratch};
        step.read_count = is(fault, "stray") || is(fault, "early");
        step.reads = is(fault, "stray") ? &nowhere : node->writes;
        if (fault || is(host->option(host, "slow"), host->operator_name(node->op->type)))
            FERRY_TRY(partition->add_step(partition, &step));
        FERRY_TRY(partition->add_reference(partition, i));
    }
    return FERRY_OK;
}

#define TABLES(generator_table)                                                                    \
    .name = "mock", .create = create, .describe = describe, .generator = &(generator_table)

static const ferry_kernel_generator whole = {sizeof whole, claim, generate};
static const ferry_kernel_generator holed = {sizeof holed, claim, NULL};
static const ferry_backend sound = {FERRY_BACKEND_HEADER, TABLES(whole)};
static const ferry_backend with_hole = {FERRY_BACKEND_HEADER, TABLES(holed)};
static const ferry_backend future = {sizeof future, FERRY_ABI_MAJOR + 1, 0, TABLES(whole)};

static ferry_status do_nothing(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)operands, (void)error;
    return FERRY_OK;
}

static const ferry_custom_operator idle = {sizeof idle, "Idle", .run = do_nothing};
static const ferry_custom_operator *const customs[] = {&idle, NULL};
static const ferry_backend old = {sizeof old, FERRY_ABI_MAJOR, 0, TABLES(whole),
                                  .custom_operators = customs};

FERRY_BACKEND(mock, *(is(getenv("MOCK_TABLES"), "hole")     ? &with_hole
                      : is(getenv("MOCK_TABLES"), "future") ? &future
                      : is(getenv("MOCK_TABLES"), "old")    ? &old
                                                            : &sound))
