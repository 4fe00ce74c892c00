/* What a backend is told of its partitions, and what it loses by failing at one or giving one up.
 */
#include "ferry/backend.h"
#include "support/graphs.h"

#include <stdio.h>

/* A backend with the reference kernels, which takes all but TANH. */
static struct {
    ferry_operator_type fails_at, fails_to_bind, forgets, refuses;
    bool blames, declines_one_at_a_time;
    int32_t fewest_nodes;
    int32_t generated, chosen;
    char seen[512];
} picky;

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context, (void)tensors;
    wishes->refusal = "has no such kernel";
    return node->kind == FERRY_NODE_FORWARD && node->op->type != FERRY_OP_TANH;
}

static void note_tensors(const char *title, const ferry_tensor *const *tensors, const int32_t *ids,
                         int32_t count) {
    for (int32_t i = -1; i < count; i++) {
        size_t used = strlen(picky.seen);
        snprintf(picky.seen + used, sizeof picky.seen - used, "%s ",
                 i < 0 ? title : tensors[ids[i]]->name);
    }
}

static ferry_status idle(void *state, const ferry_call *call) {
    (void)state, (void)call;
    return FERRY_OK;
}

static ferry_status fail_to_bind(void *state, const ferry_call *call) {
    (void)state;
    return (call->host->fail)(call->host, FERRY_BACKEND_ERROR, "the driver said no");
}

static ferry_status generate(void *context, ferry_partition *partition) {
    (void)context;
    picky.generated++;
    note_tensors("in", partition->tensors, partition->inputs, partition->input_count);
    note_tensors("out", partition->tensors, partition->outputs, partition->output_count);
    note_tensors("with", partition->tensors, partition->constants, partition->constant_count);
    for (int32_t i = 0; i < partition->node_count; i++) {
        const ferry_operator_type type = partition->nodes[i]->op->type;
        ferry_step step = {sizeof step, "idle", .node_count = 1, .nodes = &i, .run = idle};
        if (type == picky.fails_at && picky.blames)
            partition->blame(partition, i);
        if (type == picky.fails_at)
            return (partition->host->fail)(partition->host, FERRY_BACKEND_ERROR, "no registers");
        step.bind = type == picky.fails_to_bind ? fail_to_bind : NULL;
        if (step.bind || type == picky.forgets)
            FERRY_TRY(partition->add_step(partition, &step));
        if (type != picky.forgets)
            FERRY_TRY(partition->add_reference(partition, i));
    }
    return FERRY_OK;
}

static ferry_status choose(void *context, ferry_choice *choice) {
    (void)context;
    picky.chosen++;
    picky.seen[0] = '\0';
    note_tensors("from", choice->tensors, choice->inputs, choice->input_count);
    note_tensors("to", choice->tensors, choice->outputs, choice->output_count);
    for (int32_t i = 0; i < choice->piece_count; i++) {
        const ferry_piece *piece = choice->pieces[i];
        note_tensors("takes", choice->tensors, piece->inputs, piece->input_count);
        note_tensors("gives", choice->tensors, piece->outputs, piece->output_count);
        for (int32_t k = 0; k < piece->node_count; k++) {
            ck_assert_int_eq(choice->node_pieces[piece->nodes[k]], i);
            if (piece->node_count < picky.fewest_nodes)
                choice->decline(choice, piece->nodes[k], "finds it too small");
        }
    }
    for (int32_t i = 0; i < choice->node_count; i++)
        if (choice->nodes[i]->op && choice->nodes[i]->op->type == picky.refuses)
            choice->refuse(choice, i, "cannot after all");
    if (picky.declines_one_at_a_time)
        choice->decline(choice, choice->pieces[0]->nodes[0], NULL);
    return FERRY_OK;
}

static const ferry_kernel_generator generator = {sizeof generator, claim, generate,
                                                 .choose = choose};
static const ferry_backend tables = {FERRY_BACKEND_HEADER, .name = "picky",
                                     .generator = &generator};

static ferry_options begin(const char *backends) {
    static const ferry_backend *const linked[] = {&tables, NULL};
    memset(&picky, 0, sizeof picky);
    picky.fails_at = picky.fails_to_bind = picky.forgets = picky.refuses = FERRY_OP_CUSTOM;
    ferry_options options = test_options(backends);
    options.linked_backends = linked;
    return options;
}

static ferry_model *chain(const ferry_operator_type *types, size_t count) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2, 3));
    for (size_t i = 0; i < count; i++)
        x = add_unary(b, types[i], x);
    return finish_model(b, x);
}

/* Pieces of two, three and one. */
static ferry_model *three_pieces(void) {
    static const ferry_operator_type types[] = {FERRY_OP_NEG,  FERRY_OP_ABS,   FERRY_OP_TANH,
                                                FERRY_OP_COS,  FERRY_OP_SIN,   FERRY_OP_EXP,
                                                FERRY_OP_TANH, FERRY_OP_SQUARE};
    return chain(types, sizeof types / sizeof *types);
}

static void expect_plan(const ferry_options *options, const char *placement, int32_t index,
                        const char *reason) {
    ferry_model *model = three_pieces();
    ferry_session *session = open_session(model, options);
    ck_assert_str_eq(placement_of(session), placement);
    const ferry_plan_report *report = session_report(session);
    ck_assert_str_eq(report->operators[index]->reason, reason);
    ck_assert_str_eq(report->operators[2]->reason, "picky has no such kernel");
    ferry_session_destroy(session);
    expect_reference_results(model, options, 1, 1e-5);
    ferry_model_destroy(model);
}

TEST_LOOP(a_failure_costs_only_its_partition, 3) {
    ferry_options options = begin("picky;cpu");
    const char *causes[] = {"no registers",
                            "operator 4 (SIN \"SIN_5\"): on picky, the driver said no",
                            "\"SIN_5\" is read before any step writes it"};
    *(ferry_operator_type *[]){&picky.fails_at, &picky.fails_to_bind, &picky.forgets}[iteration] =
        FERRY_OP_SIN;
    char reason[200];
    snprintf(reason, sizeof reason, "picky failed to prepare its partition (%s)",
             causes[iteration]);
    expect_plan(&options, "picky picky cpu cpu cpu cpu cpu picky", 3, reason);
}

TEST(a_failure_costs_only_the_node_that_is_blamed) {
    ferry_options options = begin("picky;cpu");
    picky.fails_at = FERRY_OP_SIN;
    picky.blames = true;
    expect_plan(&options, "picky picky cpu picky cpu picky cpu picky", 4,
                "picky failed at it (no registers)");
}

/* It has no backward kernels, though it claims the nodes that need them. */
TEST_LOOP(training_is_the_same_whatever_a_backend_fails_at_or_declines, 4) {
    ferry_options options[] = {begin("picky;cpu"), test_options("cpu")};
    picky.fails_at = iteration == 1 ? FERRY_OP_CONV_2D : picky.fails_at;
    picky.fails_to_bind = iteration == 2 ? FERRY_OP_CONV_2D : picky.fails_to_bind;
    picky.fewest_nodes = iteration == 3 ? 99 : 0;
    picky.blames = true;
    ferry_model *model = small_classifier(1);
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_training(model, &options[i],
                                    &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.1F,
                                                    .optimizer = FERRY_OPTIMIZER_SGD, .batch = 2,
                                                    .trainable = iteration % 2 ? "last:1" : "all"));
        for (uint64_t step = 0; step < 2; step++) {
            set_random_inputs(sessions[i], step);
            set_random_targets(sessions[i], step);
            ASSERT_OK(ferry_session_train_step(sessions[i], NULL, &test_error));
        }
    }
    ck_assert_int_gt(picky.chosen, 0);
    expect_same_weights(sessions[0], sessions[1], 1e-5);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

TEST(a_backend_declines_the_pieces_that_are_too_small) {
    ferry_options options = begin("picky;cpu");
    picky.fewest_nodes = 3;
    expect_plan(&options, "cpu cpu cpu picky picky picky cpu cpu", 7, "picky finds it too small");
    options.op_backend = "7=picky";
    expect_plan(&options, "cpu cpu cpu picky picky picky cpu picky", 7, "pinned by index");
}

TEST(a_declined_node_stays_if_it_has_nowhere_to_go_and_a_refused_one_does_not) {
    ferry_options options = begin("picky");
    picky.fewest_nodes = 3;
    ferry_model *model = chain((ferry_operator_type[]){FERRY_OP_NEG}, 1);
    expect_reference_results(model, &options, 1, 0);
    picky.refuses = FERRY_OP_NEG;
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_UNSUPPORTED,
                 "picky cannot after all");
    ferry_model_destroy(model);
}

TEST_LOOP(planning_ends_soon_however_a_backend_dithers, 3) {
    ferry_options options = begin("picky;cpu");
    ferry_operator_type types[400];
    for (size_t i = 0; i < 400; i++)
        types[i] = iteration == 2 && i % 2 ? FERRY_OP_TANH : FERRY_OP_SIN;
    picky.declines_one_at_a_time = iteration == 0;
    picky.fails_at = iteration ? FERRY_OP_SIN : FERRY_OP_CUSTOM;
    picky.blames = iteration == 1;
    ferry_model *model = chain(types, 400);
    expect_reference_results(model, &options, 1, 1e-5);
    ck_assert_int_le(picky.chosen, iteration == 2 ? 1 : 20);
    ck_assert_int_le(picky.generated, 200);
    ferry_model_destroy(model);
}

static int32_t named(ferry_builder *b, const char *name, ferry_operator_type type, int32_t left,
                     int32_t right) {
    const int32_t inputs[] = {left, right};
    int32_t output = ferry_builder_tensor(
        b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = name, .shape = FERRY_SHAPE(4)});
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = type,
                                                .inputs = inputs,
                                                .input_count = right < 0 ? 1 : 2,
                                                .outputs = &output,
                                                .output_count = 1});
    return output;
}

TEST(a_backend_is_told_what_enters_and_leaves_each_piece_and_partition) {
    ferry_options options = begin("picky;cpu");
    options.op_backend = "0-2=picky;4=picky";
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4));
    int32_t w = random_constant(b, &random, "w", FERRY_SHAPE(4), 1);
    int32_t a = named(b, "a", FERRY_OP_MUL, x, x);
    int32_t c = named(b, "c", FERRY_OP_ADD, named(b, "b", FERRY_OP_SUB, a, w), w);
    int32_t d = named(b, "d", FERRY_OP_TANH, c, -1);
    ferry_model *model = finish_model(b, named(b, "e", FERRY_OP_ADD, d, a));
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(placement_of(session), "picky picky picky cpu picky");
    ferry_session_destroy(session);
    ck_assert_str_eq(picky.seen, "from x to e takes x gives a c takes d a gives e "
                                 "in x out a c with w in d a out e with ");
    ferry_model_destroy(model);
}
