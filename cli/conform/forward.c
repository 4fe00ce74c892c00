/* A backend's results against the reference kernels', and the ABI's rules on memory and time. */
#include "conform/checks.h"
#include "ferry/inspect.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

static bool is_candidate(const ferry_operator_report *op, const char *backend) {
    for (int32_t i = 0; i < op->candidate_count; i++)
        if (strcmp(op->candidates[i], backend) == 0)
            return true;
    return false;
}

static bool is_under_test(const examination *exam, const ferry_operator_report *op) {
    if (exam->made.fused)
        return strcmp(op->fused, exam->made.fused) == 0;
    return op->subgraph == 0 && op->op->index >= exam->made.first_operator &&
           op->op->index <= exam->made.last_operator;
}

/* A backend that lacks a backward kernel, where no other has one, has only declined. */
static bool nobody_trains(ferry_status status, const ferry_training *training) {
    return training && status == FERRY_UNSUPPORTED;
}

/* A shape that depends on data is planned in the first run. */
static ferry_status read_plan(trial *t, const ferry_plan_report **plan, ferry_error *error) {
    if (t->of->shapes_vary) {
        FERRY_TRY(trial_set_inputs(t, 0, error));
        FERRY_TRY(trial_run(t, error));
    }
    return ferry_session_report(t->session, plan, error);
}

ferry_status open_on_backend(examination *exam, trial *t, const ferry_training *training,
                             ferry_error *error) {
    ferry_status status = trial_open(t, &exam->made, exam->options, training, error);
    if (status != FERRY_OK)
        return nobody_trains(status, training) ? FERRY_OK : status;
    const ferry_plan_report *plan = NULL;
    FERRY_TRY(read_plan(t, &plan, error));
    for (int32_t i = 0; i < plan->operator_count; i++) {
        const ferry_operator_report *op = plan->operators[i];
        if (!is_under_test(exam, op) || !op->backend)
            continue;
        exam->claimed |= strcmp(op->backend, exam->backend) == 0;
    }
    for (int32_t i = 0; i < plan->permute_count; i++)
        exam->coarse |= plan->permutes[i]->to_type == FERRY_FLOAT16 ||
                        plan->permutes[i]->from_type == FERRY_FLOAT16;
    return FERRY_OK;
}

ferry_status open_on_reference(const test_case *made, trial *t, ferry_error *error) {
    ferry_options options =
        FERRY_OPTIONS(.backends = "builtin", .threads = 1, .ignore_environment = true);
    return within(trial_open(t, made, options, NULL, error), error, "the reference");
}

ferry_status check_claim(examination *exam, bool training, ferry_error *error) {
    ferry_options options = exam->options;
    const char *other = training ? "train" : "builtin";
    /* A backend before it would keep the parts of a fused operator. */
    bool is_fused = exam->made.fused;
    char *backends =
        format_string("%s;%s", is_fused ? exam->backend : other, is_fused ? other : exam->backend);
    options.backends = backends;
    const ferry_training *settings =
        training ? &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = exam->made.trainable)
                 : NULL;
    trial t = {0};
    const ferry_plan_report *plan = NULL;
    ferry_status status = trial_open(&t, &exam->made, options, settings, error);
    if (status == FERRY_OK)
        status = read_plan(&t, &plan, error);
    for (int32_t i = 0; status == FERRY_OK && i < plan->operator_count; i++)
        exam->claimed |= is_under_test(exam, plan->operators[i]) &&
                         (is_fused ? strcmp(plan->operators[i]->backend, exam->backend) == 0
                                   : is_candidate(plan->operators[i], exam->backend));
    free(backends);
    return trial_close(&t, nobody_trains(status, settings) ? FERRY_OK : status, error);
}

static ferry_status run_round(const examination *exam, trial *subject, trial *reference,
                              int32_t round, ferry_error *error) {
    FERRY_TRY(trial_set_inputs(reference, round, error));
    FERRY_TRY(within(trial_run(reference, error), error, "the reference"));
    FERRY_TRY(trial_copy_inputs(subject, reference, error));
    long before = subject->allocations;
    FERRY_TRY(trial_run(subject, error));
    if (round == 2 && subject->allocations != before && !exam->made.shapes_vary)
        return FAIL(error, FERRY_BACKEND_ERROR, "it allocated memory while it ran");
    return trial_compare(subject, reference, exam->coarse, error);
}

/* Sessions of one model share packed constants, which must outlive the session that made them. */
static ferry_status hand_over(examination *exam, trial *subject, ferry_error *error) {
    trial first = {0};
    ferry_status status = open_on_backend(exam, &first, NULL, error);
    if (status == FERRY_OK && exam->claimed)
        status = open_on_backend(exam, subject, NULL, error);
    return trial_close(&first, status, error);
}

/* Each round has other buffers, so a kernel that keeps an address from an earlier one fails. */
ferry_status check_forward(examination *exam, ferry_error *error) {
    trial subject = {0};
    trial reference = {0};
    ferry_status status = exam->number % 4 == 3 ? hand_over(exam, &subject, error)
                                                : open_on_backend(exam, &subject, NULL, error);
    if (status == FERRY_OK && exam->claimed)
        status = open_on_reference(&exam->made, &reference, error);
    for (int32_t round = 0; status == FERRY_OK && exam->claimed && round < exam->rounds; round++)
        status = run_round(exam, &subject, &reference, round, error);
    return trial_close(&subject, trial_close(&reference, status, error), error);
}

typedef struct contestant {
    examination exam;
    trial subject, reference;
} contestant;

static ferry_status take_turns(contestant *first, contestant *second, ferry_error *error) {
    contestant *const both[] = {first, second};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        FERRY_TRY(open_on_reference(&both[i]->exam.made, &both[i]->reference, error));
        FERRY_TRY(open_on_backend(&both[i]->exam, &both[i]->subject, NULL, error));
    }
    for (int32_t turn = 0; turn < 3; turn++) {
        contestant *next = both[turn % 2];
        FERRY_TRY(run_round(&next->exam, &next->subject, &next->reference, turn / 2, error));
    }
    ferry_session_destroy(first->subject.session);
    first->subject.session = NULL;
    return run_round(&second->exam, &second->subject, &second->reference, 1, error);
}

/* Without the host's guards, whose waits and copies could hide a fault. */
ferry_status check_beside(examination *exam, const test_case *first, ferry_error *error) {
    ferry_context *context = NULL;
    contestant both[] = {{*exam}, {*exam}};
    both[0].exam.made = *first;
    both[0].exam.options.check_backends = false;
    FERRY_TRY(ferry_context_create(&both[0].exam.options, &context, error));
    both[0].exam.options.context = context;
    both[1].exam.options = both[0].exam.options;
    ferry_status status = take_turns(&both[0], &both[1], error);
    for (size_t i = 0; i < COUNT_OF(both); i++)
        status =
            trial_close(&both[i].subject, trial_close(&both[i].reference, status, error), error);
    ferry_context_destroy(context);
    exam->claimed = both[1].exam.claimed;
    return status;
}
