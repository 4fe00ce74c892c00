#include "graph/validate.h"

#include "base/error.h"
#include "graph/combiner.h"
#include "graph/elements.h"
#include "graph/operator_table.h"

#include <string.h>

/* Whether a refused tensor has values in the file is unknown. */
typedef enum tensor_state { UNDEFINED, IS_REFUSED, IS_INPUT, IS_STORED, IS_PRODUCED } tensor_state;

ferry_status model_check_counts(int64_t operators, int64_t tensors, ferry_error *error) {
    if (operators > FERRY_MAX_OPERATORS)
        return FAIL(error, FERRY_OVER_LIMIT, "the model passes the limit of %d operators",
                    FERRY_MAX_OPERATORS);
    if (tensors > FERRY_MAX_TENSORS)
        return FAIL(error, FERRY_OVER_LIMIT, "the model passes the limit of %d tensors",
                    FERRY_MAX_TENSORS);
    return FERRY_OK;
}

ferry_status type_validate(ferry_type type, ferry_error *error) {
    if (!ferry_type_bits(type))
        return FAIL(error, FERRY_UNSUPPORTED, "element type %d is unknown", (int)type);
    if (!type_is_supported(type))
        return FAIL(error, FERRY_UNSUPPORTED, "Ferry does not support the element type %s",
                    ferry_type_name(type));
    return FERRY_OK;
}

static ferry_status check_blocks(const ferry_tensor *tensor, ferry_error *error) {
    const ferry_blocks *blocks = tensor->blocks;
    if (!tensor->data ||
        (tensor->type != FERRY_INT2 && tensor->type != FERRY_INT4 && tensor->type != FERRY_INT8))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "only int2, int4 and int8 constants may be blockwise");
    if (tensor->quantization.count || !blocks->scales)
        return FAIL(error, FERRY_BAD_MODEL, "it must have scales for its blocks, and no others");
    FERRY_TRY(shape_check(&blocks->shape, error));
    bool fits = tensor->shape.rank > 0 && blocks->shape.rank == tensor->shape.rank;
    for (int32_t axis = 0; fits && axis < tensor->shape.rank; axis++)
        fits = blocks->shape.dims[axis] > 0 &&
               tensor->shape.dims[axis] % blocks->shape.dims[axis] == 0;
    if (!fits)
        return FAIL(error, FERRY_UNSUPPORTED, "blocks of %s do not divide its shape %s",
                    shape_text(&blocks->shape).text, shape_text(&tensor->shape).text);
    if (!type_is_half(blocks->scale_type) && blocks->scale_type != FERRY_FLOAT32)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the scales of its blocks are %s, not float16, bfloat16 or float32",
                    ferry_type_name(blocks->scale_type));
    ferry_type zeros = blocks->zero_points ? blocks->zero_point_type : FERRY_INT8;
    if (zeros != FERRY_INT4 && zeros != FERRY_INT8 && zeros != FERRY_INT32)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the zero points of its blocks are %s, not int4, int8 or int32",
                    ferry_type_name(zeros));
    return FERRY_OK;
}

ferry_status tensor_validate(const ferry_tensor *tensor, ferry_error *error) {
    const ferry_quantization *q = &tensor->quantization;
    FERRY_TRY(type_validate(tensor->type, error));
    FERRY_TRY(tensor_check_size(tensor, error));
    if (tensor->layout != FERRY_NHWC)
        return FAIL(error, FERRY_BAD_MODEL, "a model's tensors are always row-major");
    if (tensor->is_variable && tensor->data)
        return FAIL(error, FERRY_BAD_MODEL, "it is both a variable and a constant");
    if (tensor->is_variable && tensor->type == FERRY_STRING)
        return FAIL(error, FERRY_UNSUPPORTED, "a variable cannot hold strings");
    if (q->count < 0 || (q->count > 0 && (!q->scales || !q->zero_points)))
        return FAIL(error, FERRY_BAD_MODEL, "its scales or zero points are missing");
    if (q->count > 1 &&
        (q->axis < 0 || q->axis >= tensor->shape.rank || tensor->shape.dims[q->axis] != q->count))
        return FAIL(error, FERRY_BAD_MODEL, "it has %d scales for axis %d of the shape %s",
                    q->count, q->axis, shape_text(&tensor->shape).text);
    return tensor->blocks ? check_blocks(tensor, error) : FERRY_OK;
}

static ferry_status check_ids(const ferry_graph *graph, const char *what, const int32_t *ids,
                              int32_t count, int32_t lowest, ferry_error *error) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] < lowest || ids[i] >= graph->tensor_count)
            return FAIL(error, FERRY_BAD_MODEL, "%s %d is tensor %d, but there are %d tensors",
                        what, i, ids[i], graph->tensor_count);
    return FERRY_OK;
}

static ferry_status refuse_tensor(const ferry_graph *graph, int32_t id, const char *fault,
                                  ferry_error *error) {
    return FAIL(error, FERRY_BAD_MODEL, "tensor %d (\"%.200s\") %s", id, graph->tensors[id]->name,
                fault);
}

static ferry_status check_operator_ids(const ferry_graph *graph, const ferry_operator *op,
                                       ferry_error *error) {
    FERRY_TRY(check_ids(graph, "input", op->inputs, op->input_count, FERRY_NO_TENSOR, error));
    FERRY_TRY(check_ids(graph, "output", op->outputs, op->output_count, 0, error));
    return check_ids(graph, "intermediate", op->intermediates, op->intermediate_count, 0, error);
}

/* No other code, an app's or a custom operator's included, would look for the scales. */
ferry_status operator_check_blockwise(const ferry_graph *graph, const ferry_operator *op,
                                      ferry_error *error) {
    bool has_weights =
        op->type == FERRY_OP_FULLY_CONNECTED || op->type == FERRY_OP_EMBEDDING_LOOKUP;
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] >= 0 && op->inputs[i] < graph->tensor_count &&
            graph->tensors[op->inputs[i]]->blocks && op->type != FERRY_OP_DEQUANTIZE &&
            !(has_weights && i == 1) && !(op->type == FERRY_OP_GATHER && i == 0))
            return FAIL(error, FERRY_UNSUPPORTED,
                        "input %d is blockwise, which Ferry supports only for DEQUANTIZE and the "
                        "weights of FULLY_CONNECTED, EMBEDDING_LOOKUP and GATHER",
                        i);
    return FERRY_OK;
}

static ferry_status check_flow(const ferry_graph *graph, const ferry_operator *op, uint8_t *states,
                               ferry_error *error) {
    static const char *const clashes[] = {
        [IS_INPUT] = "is written, but is an input of the subgraph",
        [IS_STORED] = "is written, but is a constant or a variable",
        [IS_PRODUCED] = "is written twice",
    };
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && states[op->inputs[i]] == UNDEFINED)
            return refuse_tensor(graph, op->inputs[i], "is read before it has a value", error);
    for (int32_t i = 0; i < op->output_count; i++) {
        if (states[op->outputs[i]] > IS_REFUSED)
            return refuse_tensor(graph, op->outputs[i], clashes[states[op->outputs[i]]], error);
        states[op->outputs[i]] = IS_PRODUCED;
    }
    if (op->type == FERRY_OP_CUSTOM && !op->custom_name)
        return FAIL(error, FERRY_BAD_MODEL, "it has no name");
    return operator_refusal(op) ? FERRY_OK : operator_check_blockwise(graph, op, error);
}

static ferry_status check_tensors(const ferry_graph *graph, uint8_t *states, ferry_error *error) {
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        const ferry_tensor *tensor = graph->tensors[id];
        states[id] = IS_REFUSED;
        if (tensor_refusal(tensor))
            continue;
        ferry_status status = tensor_validate(tensor, error);
        if (status != FERRY_OK) {
            error_prefix(error, "tensor %d (\"%.200s\"): ", id, tensor->name);
            return status;
        }
        states[id] = tensor->data || tensor->is_variable ? IS_STORED : UNDEFINED;
    }
    FERRY_TRY(check_ids(graph, "input", graph->inputs, graph->input_count, 0, error));
    FERRY_TRY(check_ids(graph, "output", graph->outputs, graph->output_count, 0, error));
    for (int32_t i = 0; i < graph->input_count; i++) {
        int32_t id = graph->inputs[i];
        if (states[id] > IS_REFUSED)
            return refuse_tensor(graph, id,
                                 states[id] == IS_INPUT
                                     ? "is listed twice among the inputs"
                                     : "is an input, but also a constant or a variable",
                                 error);
        states[id] = IS_INPUT;
    }
    return FERRY_OK;
}

static ferry_status check_graph(const ferry_graph *graph, uint8_t *states, ferry_error *error) {
    FERRY_TRY(check_tensors(graph, states, error));
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        ferry_status status = check_operator_ids(graph, op, error);
        const ferry_tensor *const *named = status == FERRY_OK ? graph->tensors : NULL;
        if (status == FERRY_OK)
            status = check_flow(graph, op, states, error);
        if (status != FERRY_OK) {
            error_name_operator(error, op, named);
            return status;
        }
    }
    for (int32_t i = 0; i < graph->output_count; i++) {
        if (states[graph->outputs[i]] == UNDEFINED)
            return refuse_tensor(graph, graph->outputs[i], "is an output, but never gets a value",
                                 error);
        if (graph->tensors[graph->outputs[i]]->blocks)
            return refuse_tensor(graph, graph->outputs[i], "is an output, but is blockwise", error);
    }
    return FERRY_OK;
}

typedef struct tensor_list {
    const ferry_graph *graph;
    const int32_t *ids;
    int32_t count;
} tensor_list;

static ferry_status check_passed(tensor_list outer, tensor_list inner, const char *what,
                                 ferry_error *error) {
    if (outer.count != inner.count)
        return FAIL(error, FERRY_BAD_MODEL, "%d values meet %d %s", outer.count, inner.count, what);
    for (int32_t i = 0; i < outer.count; i++) {
        if (outer.ids[i] == FERRY_NO_TENSOR)
            return FAIL(error, FERRY_BAD_MODEL, "value %d for the %s is missing", i, what);
        ferry_type outside = outer.graph->tensors[outer.ids[i]]->type;
        ferry_type inside = inner.graph->tensors[inner.ids[i]]->type;
        if (outside != inside)
            return FAIL(error, FERRY_BAD_MODEL, "value %d is %s, but among the %s it is %s", i,
                        ferry_type_name(outside), what, ferry_type_name(inside));
    }
    return FERRY_OK;
}

static ferry_status check_condition(tensor_list condition, ferry_error *error) {
    if (condition.count != 1 || condition.ids[0] == FERRY_NO_TENSOR ||
        condition.graph->tensors[condition.ids[0]]->type != FERRY_BOOL)
        return FAIL(error, FERRY_BAD_MODEL, "its condition must be one bool tensor");
    return FERRY_OK;
}

static ferry_status check_bodies(const ferry_model *model, const ferry_graph *graph,
                                 const ferry_operator *op, ferry_error *error) {
    tensor_list inputs = {graph, op->inputs, op->input_count};
    tensor_list outputs = {graph, op->outputs, op->output_count};
    if (op->type == FERRY_OP_IF) {
        FERRY_TRY(check_condition((tensor_list){graph, op->inputs, op->input_count > 0}, error));
        inputs = (tensor_list){graph, op->inputs + 1, op->input_count - 1};
    } else if (op->type == FERRY_OP_STABLEHLO_CASE) {
        if (operator_body_count(op) == 0 || op->input_count == 0 || op->inputs[0] < 0 ||
            graph->tensors[op->inputs[0]]->type != FERRY_INT32)
            return FAIL(error, FERRY_BAD_MODEL, "it needs an int32 index, and at least one branch");
        inputs = (tensor_list){graph, op->inputs + 1, op->input_count - 1};
    } else if (op->type == FERRY_OP_WHILE) {
        FERRY_TRY(check_passed(inputs, outputs, "outputs", error));
    } else if (op->output_count == 0 && op->type != FERRY_OP_CALL_ONCE) {
        return FAIL(error, FERRY_BAD_MODEL, "it has no output");
    }
    for (int32_t i = 0; i < operator_body_count(op); i++) {
        const ferry_graph *body = ferry_model_graph(model, operator_body(op, i));
        if (!body)
            return FAIL(error, FERRY_BAD_MODEL, "it runs subgraph %d, but there are %d",
                        operator_body(op, i), model->graph_count);
        tensor_list results = {body, body->outputs, body->output_count};
        FERRY_TRY(check_passed(inputs, (tensor_list){body, body->inputs, body->input_count},
                               "inputs of its subgraph", error));
        FERRY_TRY(op->type == FERRY_OP_WHILE && i == 0
                      ? check_condition(results, error)
                      : check_passed(outputs, results, "outputs of its subgraph", error));
    }
    return FERRY_OK;
}

/* heights[i] is 0 until subgraph i is visited, then ON_PATH, then 1 more than its bodies' height.
 */
enum { ON_PATH = UINT8_MAX };

static ferry_status check_control(const ferry_model *model, int32_t index, int32_t depth,
                                  uint8_t *heights, ferry_error *error) {
    if (heights[index] == ON_PATH)
        return FAIL(error, FERRY_BAD_MODEL, "subgraph %d runs itself", index);
    if (depth + (heights[index] ? heights[index] - 1 : 0) > FERRY_MAX_NESTING)
        return FAIL(error, FERRY_OVER_LIMIT,
                    "IF, WHILE or composites are nested past the limit of %d", FERRY_MAX_NESTING);
    if (heights[index])
        return FERRY_OK;
    const ferry_graph *graph = model->graphs[index];
    uint8_t below = 0;
    heights[index] = ON_PATH;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (operator_body_count(op) == 0 && op->type != FERRY_OP_STABLEHLO_CASE)
            continue;
        ferry_status status = check_bodies(model, graph, op, error);
        if (status != FERRY_OK) {
            error_name_operator(error, op, graph->tensors);
            error_prefix(error, "subgraph %d: ", index);
            return status;
        }
        for (int32_t side = 0; side < operator_body_count(op); side++) {
            int32_t body = operator_body(op, side);
            FERRY_TRY(check_control(model, body, depth + 1, heights, error));
            below = heights[body] > below ? heights[body] : below;
        }
    }
    heights[index] = below + 1;
    return FERRY_OK;
}

static ferry_status check_combiners(const ferry_model *model, const ferry_graph *graph,
                                    ferry_error *error) {
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (!operator_has_combiner(op->type))
            continue;
        const ferry_graph *body = ferry_model_graph(model, op->params.subgraphs[0]);
        if (body && (int32_t)combiner_of(body) == op->params.mode)
            continue;
        error_write(error, FERRY_BAD_MODEL, "it combines values with subgraph %d, which %s",
                    op->params.subgraphs[0], body ? "differs from its mode" : "does not exist");
        error_name_operator(error, op, graph->tensors);
        return FERRY_BAD_MODEL;
    }
    return FERRY_OK;
}

static ferry_status check_graphs(const ferry_model *model, uint8_t *marks, ferry_error *error) {
    for (int32_t i = 0; i < model->graph_count; i++) {
        ferry_status status = check_graph(model->graphs[i], marks, error);
        if (status == FERRY_OK)
            status = check_combiners(model, model->graphs[i], error);
        if (status != FERRY_OK && model->graph_count > 1)
            error_prefix(error, "subgraph %d: ", i);
        FERRY_TRY(status);
    }
    memset(marks, 0, (size_t)model->graph_count);
    for (int32_t i = 0; i < model->graph_count; i++)
        FERRY_TRY(check_control(model, i, 0, marks, error));
    return FERRY_OK;
}

ferry_status model_validate(const ferry_model *model, ferry_error *error) {
    if (model->graph_count == 0)
        return FAIL(error, FERRY_BAD_MODEL, "the model has no subgraph");
    int64_t operators = 0;
    int64_t tensors = 0;
    for (int32_t i = 0; i < model->graph_count; i++) {
        operators += model->graphs[i]->operator_count;
        tensors += model->graphs[i]->tensor_count;
    }
    FERRY_TRY(model_check_counts(operators, tensors, error));
    uint8_t *marks =
        memory_allocate(&model->memory.allocator, (size_t)(tensors + model->graph_count));
    if (!marks)
        return FAIL_NO_MEMORY(error);
    ferry_status status = check_graphs(model, marks, error);
    memory_release(&model->memory.allocator, marks);
    return status;
}
