#include "commands/plan.h"

/* Only the subgraph that runs has planned shapes. An absent tensor is null. */
static json_t *operands_json(const ferry_plan_report *plan, const int32_t *ids, int32_t count) {
    const ferry_graph *graph = ferry_model_graph(plan->model, plan->subgraph);
    json_t *list = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(list, ids[i] < 0
                                        ? json_null()
                                        : json_pack("{si ss so}", "tensor", ids[i], "type",
                                                    ferry_type_name(graph->tensors[ids[i]]->type),
                                                    "shape", json_of_shape(&plan->shapes[ids[i]])));
    return list;
}

static json_t *operator_json(const ferry_plan_report *plan, const ferry_operator_report *row) {
    const ferry_operator *op = row->op;
    json_t *candidates = json_array();
    for (int32_t i = 0; i < row->candidate_count; i++)
        json_array_append_new(candidates, json_of_text(row->candidates[i]));
    json_t *entry = json_pack("{si ss so so so so si}", "index", op->index, "type",
                              ferry_operator_name(op->type), "backend", json_of_text(row->backend),
                              "candidates", candidates, "kernel", json_of_text(row->kernel),
                              "reason", json_of_text(row->reason), "partition", row->partition);
    if (*row->fused)
        json_object_set_new(entry, "fused", json_of_text(row->fused));
    if (op->custom_name)
        json_object_set_new(entry, "custom_name", json_of_text(op->custom_name));
    if (row->backward_kernel && *row->backward_kernel)
        json_object_set_new(entry, "backward_kernel", json_of_text(row->backward_kernel));
    if (row->subgraph == plan->subgraph) {
        json_object_set_new(entry, "inputs", operands_json(plan, op->inputs, op->input_count));
        json_object_set_new(entry, "outputs", operands_json(plan, op->outputs, op->output_count));
    } else {
        json_object_set_new(entry, "subgraph", json_integer(row->subgraph));
    }
    return entry;
}

static json_t *permute_json(const ferry_plan_report *plan, const ferry_permute_report *permute) {
    return json_pack("{si so si so so ss ss ss ss sI sb}", "tensor", permute->tensor, "name",
                     json_of_text(permuted_tensor_name(plan, permute)), "subgraph",
                     permute->subgraph, "from", json_of_text(permute->from), "to",
                     json_of_text(permute->to), "from_layout", layout_name(permute->from_layout),
                     "to_layout", layout_name(permute->to_layout), "from_type",
                     ferry_type_name(permute->from_type), "to_type",
                     ferry_type_name(permute->to_type), "bytes", (json_int_t)permute->bytes,
                     "backward", permute->backward);
}

static json_t *memory_json(const ferry_memory_report *memory) {
    return json_pack("{so sI sI sI sI}", "backend", json_of_text(memory->backend), "arena_bytes",
                     (json_int_t)memory->arena_bytes, "peak_live_bytes",
                     (json_int_t)memory->peak_live_bytes, "constant_bytes",
                     (json_int_t)memory->constant_bytes, "state_bytes",
                     (json_int_t)memory->state_bytes);
}

json_t *step_json(const ferry_step_report *step) {
    return json_pack("{si so so so so}", "subgraph", step->subgraph, "phase",
                     json_of_text(step->phase), "backend", json_of_text(step->backend), "kernel",
                     json_of_text(step->kernel), "operators",
                     json_of_integers(step->operators, step->operator_count));
}

void print_plan_json(const ferry_plan_report *plan) {
    json_t *operators = json_array(), *bodies = json_array(), *permutes = json_array();
    json_t *memory = json_array(), *steps = json_array();
    for (int32_t i = 0; i < plan->operator_count; i++)
        json_array_append_new(plan->operators[i]->subgraph == plan->subgraph ? operators : bodies,
                              operator_json(plan, plan->operators[i]));
    for (int32_t i = 0; i < plan->permute_count; i++)
        json_array_append_new(permutes, permute_json(plan, plan->permutes[i]));
    for (int32_t i = 0; i < plan->memory_count; i++)
        json_array_append_new(memory, memory_json(plan->memory[i]));
    for (int32_t i = 0; i < plan->step_count; i++)
        json_array_append_new(steps, step_json(plan->steps[i]));
    json_print(json_pack("{si si sI so so so so so so}", "subgraph", plan->subgraph, "threads",
                         plan->threads, "arena_bytes", (json_int_t)total_arena_bytes(plan),
                         "operators", operators, "body_operators", bodies, "permutes", permutes,
                         "memory", memory, "steps", steps, "turn_reason",
                         json_of_text(plan->turn_reason)));
}
