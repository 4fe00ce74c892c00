#include "commands/times.h"

#include "commands/plan.h"
#include "text/format.h"

#include <math.h>
#include <string.h>

double quantile(const double *sorted, size_t count, double fraction) {
    double position = fraction * (double)(count - 1);
    double low = sorted[(size_t)position], high = sorted[(size_t)ceil(position)];
    return low + (high - low) * (position - floor(position));
}

static phrase step_operators(const ferry_plan_report *plan, const ferry_step_report *step) {
    const ferry_graph *graph = ferry_model_graph(plan->model, step->subgraph);
    phrase result = {""};
    for (int32_t i = 0; graph && i < step->operator_count; i++) {
        size_t used = strlen(result.text);
        int32_t index = step->operators[i];
        if (index >= 0 && index < graph->operator_count)
            snprintf(result.text + used, sizeof result.text - used, "%s%d %.60s", used ? ", " : "",
                     index, printable(operator_type_text(graph->operators[index])).text);
    }
    return result;
}

void print_profile(const ferry_plan_report *plan, size_t runs) {
    double total_ms = 0;
    for (int32_t i = 0; i < plan->step_count; i++)
        total_ms += plan->steps[i]->total_ms;
    printf("\n%9s %9s %6s  %-9s %-8s %-30s %s\n", "mean ms", "min ms", "share", "phase", "backend",
           "kernel", "operators");
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (!step->timed_runs)
            continue;
        printf("%9.4f %9.4f %5.1f%%  %-9s %-8s %-30s %s", step->total_ms / (double)runs,
               step->min_ms, total_ms > 0 ? 100 * step->total_ms / total_ms : 0, step->phase,
               printable(step->backend).text, printable(step->kernel).text,
               step_operators(plan, step).text);
        if (step->subgraph != plan->subgraph)
            printf(" of subgraph %d", step->subgraph);
        putchar('\n');
    }
}

json_t *profile_json(const ferry_plan_report *plan, size_t runs) {
    json_t *steps = json_array();
    for (int32_t i = 0; i < plan->step_count; i++) {
        const ferry_step_report *step = plan->steps[i];
        if (!step->timed_runs)
            continue;
        json_t *entry = step_json(step);
        json_object_set_new(entry, "mean_ms", json_of_number(step->total_ms / (double)runs));
        json_object_set_new(entry, "min_ms", json_of_number(step->min_ms));
        json_array_append_new(steps, entry);
    }
    return steps;
}
