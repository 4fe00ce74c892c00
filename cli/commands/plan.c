/* ferry plan: what runs where and why. */
#include "commands/plan.h"

#include "commands/commands.h"
#include "text/format.h"
#include "train/trainer.h"

#include <string.h>

const char *layout_name(ferry_layout layout) {
    return layout == FERRY_NCHW ? "NCHW" : "NHWC";
}

const char *permuted_tensor_name(const ferry_plan_report *plan,
                                 const ferry_permute_report *permute) {
    const ferry_graph *graph = ferry_model_graph(plan->model, permute->subgraph);
    bool exists = graph && permute->tensor >= 0 && permute->tensor < graph->tensor_count;
    return exists ? graph->tensors[permute->tensor]->name : "";
}

size_t total_arena_bytes(const ferry_plan_report *plan) {
    size_t bytes = 0;
    for (int32_t i = 0; i < plan->memory_count; i++)
        bytes += plan->memory[i]->arena_bytes;
    return bytes;
}

static void print_operator(const ferry_plan_report *plan, const ferry_operator_report *row) {
    const ferry_operator *op = row->op;
    bool has_shape = row->subgraph == plan->subgraph && op->output_count && op->outputs[0] >= 0;
    printf("%5d  %-20s %-20s %-8s %-28s ", op->index, printable(operator_type_text(op)).text,
           has_shape ? dims_text(&plan->shapes[op->outputs[0]]).text : "",
           printable(row->backend ? row->backend : "-").text, printable(row->kernel).text);
    if (*row->fused)
        printf("in %s; ", row->fused);
    print_escaped(stdout, row->reason);
    if (row->backward_kernel && *row->backward_kernel)
        printf("; backward by %s", printable(row->backward_kernel).text);
    putchar('\n');
}

static void print_permute(const ferry_plan_report *plan, const ferry_permute_report *permute) {
    printf("  %s %d \"%s\": %s %s %s -> %s %s %s, %s\n",
           permute->backward ? "derivative of tensor" : "tensor", permute->tensor,
           printable(permuted_tensor_name(plan, permute)).text, printable(permute->from).text,
           layout_name(permute->from_layout), ferry_type_name(permute->from_type),
           printable(permute->to).text, layout_name(permute->to_layout),
           ferry_type_name(permute->to_type),
           permute->bytes ? bytes_text(permute->bytes).text : "shared");
}

static void print_recomputed_steps(const ferry_plan_report *plan) {
    const char *heading = "\nsteps that run again in the backward pass, to fit the memory limit\n";
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (strcmp(step->phase, "recompute") != 0)
            continue;
        printf("%s  step %-5d %-8s %-28s operator%s", heading, i, printable(step->backend).text,
               printable(step->kernel).text, plural((size_t)step->operator_count));
        for (int32_t j = 0; j < step->operator_count; j++)
            printf(" %d", step->operators[j]);
        putchar('\n');
        heading = "";
    }
}

void print_plan_text(const ferry_plan_report *plan) {
    printf("%5s  %-20s %-20s %-8s %-28s %s\n", "index", "operator", "output", "backend", "kernel",
           "reason");
    int32_t subgraph = plan->subgraph;
    for (int32_t i = 0; i < plan->operator_count; i++) {
        if (plan->operators[i]->subgraph != subgraph) {
            subgraph = plan->operators[i]->subgraph;
            printf("\nsubgraph %d\n", subgraph);
        }
        print_operator(plan, plan->operators[i]);
    }
    puts(plan->permute_count ? "\npermutes" : "\nno permutes");
    for (int32_t i = 0; i < plan->permute_count; i++)
        print_permute(plan, plan->permutes[i]);
    print_recomputed_steps(plan);
    printf("\n%-10s %12s %14s %12s %12s\n", "memory", "arena", "alive at once", "constants",
           "state");
    for (int32_t i = 0; i < plan->memory_count; i++) {
        const ferry_memory_report *memory = plan->memory[i];
        printf("  %-8s %12s %14s %12s %12s\n", printable(memory->backend).text,
               bytes_text(memory->arena_bytes).text, bytes_text(memory->peak_live_bytes).text,
               bytes_text(memory->constant_bytes).text, bytes_text(memory->state_bytes).text);
    }
    printf("\n%d step%s on %d thread%s\n", plan->step_count, plural((size_t)plan->step_count),
           plan->threads, plural((size_t)plan->threads));
    if (plan->turn_reason) {
        fputs("the samples of a batch run in turn: ", stdout);
        print_escaped(stdout, plan->turn_reason);
        putchar('\n');
    }
}

ferry_status command_plan(const settings *given, ferry_error *error) {
    trainer subject;
    const ferry_plan_report *plan = NULL;
    ferry_status status = trainer_open_for_trial(given, &subject, error);
    if (status == FERRY_OK)
        status = ferry_session_report(subject.work.session, &plan, error);
    if (status == FERRY_OK)
        (given->json ? print_plan_json : given->dot ? print_plan_dot : print_plan_text)(plan);
    trainer_close(&subject);
    return status;
}
