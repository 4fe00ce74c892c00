#include "compiler.h"

#include <math.h>
#include <string.h>

enum { NO_OPCODE = -1, LARGEST_PROGRAM_FLOATS = 1 << 28 };

static int32_t opcode_of(ferry_operator_type type) {
    switch (type) {
    case FERRY_OP_CONV_2D:
        return CONVOLVE;
    case FERRY_OP_DEPTHWISE_CONV_2D:
        return CONVOLVE_DEPTHWISE;
    case FERRY_OP_MAX_POOL_2D:
        return POOL_MAX;
    case FERRY_OP_ADD:
        return ADD;
    case FERRY_OP_MUL:
        return MULTIPLY;
    case FERRY_OP_RELU:
    case FERRY_OP_RELU6:
        return CLAMP;
    default:
        return NO_OPCODE;
    }
}

static ferry_activation activation_of(const ferry_operator *op) {
    return op->type == FERRY_OP_RELU    ? FERRY_ACTIVATION_RELU
           : op->type == FERRY_OP_RELU6 ? FERRY_ACTIVATION_RELU6
                                        : op->params.activation;
}

static const ferry_shape *second_shape(const ferry_operator *op,
                                       const ferry_tensor *const *tensors) {
    return &tensors[op->inputs[op->input_count > 1]]->shape;
}

static int32_t window_of(const ferry_operator *op, const ferry_tensor *const *tensors, int axis) {
    const int32_t pool[] = {op->params.filter_h, op->params.filter_w};
    return opcode_of(op->type) < POOL_MAX ? second_shape(op, tensors)->dims[1 + axis] : pool[axis];
}

const char *compiler_refusal(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const int32_t code = node->kind == FERRY_NODE_FORWARD ? opcode_of(op->type) : NO_OPCODE;
    if (code == NO_OPCODE)
        return "has no instruction for it";
    if (node->differentiated)
        return "does not train";
    for (int32_t i = 0; i < node->read_count; i++)
        if (tensors[node->reads[i]]->type != FERRY_FLOAT32)
            return "takes only float32";
    const ferry_shape *first = &tensors[op->inputs[0]]->shape, *second = second_shape(op, tensors);
    if (first->rank != 4)
        return "takes only images";
    const ferry_activation activation = activation_of(op);
    if (activation != FERRY_ACTIVATION_NONE && activation != FERRY_ACTIVATION_RELU &&
        activation != FERRY_ACTIVATION_RELU6)
        return "fuses no activation but RELU and RELU6";
    if (code > POOL_MAX)
        return ferry_shape_equal(first, second) ? NULL : "does not broadcast";
    if (window_of(op, tensors, 0) > LARGEST_WINDOW || window_of(op, tensors, 1) > LARGEST_WINDOW)
        return "has no window so large";
    return second->dims[3] == first->dims[3] ? NULL : "has no groups or depth multiplier";
}

uint64_t compiler_work(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    uint64_t work = ferry_tensor_elements(tensors[op->outputs[0]]);
    if (opcode_of(op->type) <= POOL_MAX)
        work *= (uint64_t)window_of(op, tensors, 0) * (uint64_t)window_of(op, tensors, 1);
    return op->type == FERRY_OP_CONV_2D ? work * (uint64_t)second_shape(op, tensors)->dims[3]
                                        : work;
}

static operand locate(const ferry_tensor *tensor, space in, uint64_t place) {
    operand made = {(int32_t)in, (uint32_t)place, {1, 1, 1, 1}};
    memcpy(made.dims + 4 - tensor->shape.rank, tensor->shape.dims,
           (size_t)tensor->shape.rank * sizeof *made.dims);
    return made;
}

/* A program outlives this plan and its tensor ids, so it knows a port by its position. */
static bool locate_tensors(const ferry_partition *partition, operand *by_id, program *sizes) {
    const ferry_tensor *const *tensors = partition->tensors;
    for (int32_t i = 0; i < partition->input_count + partition->output_count; i++) {
        const int32_t id = i < partition->input_count
                               ? partition->inputs[i]
                               : partition->outputs[i - partition->input_count];
        by_id[id] = locate(tensors[id], IN_PORT, (uint64_t)i);
    }
    uint64_t weights = 0, scratch = 0;
    for (int32_t i = 0; i < partition->constant_count; i++) {
        const int32_t id = partition->constants[i];
        by_id[id] = locate(tensors[id], IN_WEIGHTS, weights);
        weights += ferry_tensor_elements(tensors[id]);
    }
    for (int32_t i = 0; i < partition->node_count; i++) {
        const int32_t id = partition->nodes[i]->op->outputs[0];
        if (by_id[id].space != NOWHERE)
            continue;
        by_id[id] = locate(tensors[id], IN_SCRATCH, scratch);
        scratch += ferry_tensor_elements(tensors[id]);
    }
    *sizes = (program){(uint32_t)partition->node_count, (uint32_t)weights, (uint32_t)scratch};
    return weights <= LARGEST_PROGRAM_FLOATS && scratch <= LARGEST_PROGRAM_FLOATS;
}

static instruction translate(const ferry_operator *op, const ferry_tensor *const *tensors,
                             const operand *by_id) {
    const ferry_params *params = &op->params;
    const int32_t other = ferry_operator_input(op, 1), bias = ferry_operator_input(op, 2);
    const bool pools = op->type == FERRY_OP_MAX_POOL_2D;
    return (instruction){
        .opcode = opcode_of(op->type),
        .input = by_id[op->inputs[0]],
        .other = other == FERRY_NO_TENSOR ? (operand){NOWHERE} : by_id[other],
        .bias = bias == FERRY_NO_TENSOR ? (operand){NOWHERE} : by_id[bias],
        .output = by_id[op->outputs[0]],
        .window = {window_of(op, tensors, 0), window_of(op, tensors, 1)},
        .stride = {params->stride_h, params->stride_w},
        .dilation = {pools ? 1 : params->dilation_h, pools ? 1 : params->dilation_w},
        .padding = {op->geometry.before[1], op->geometry.before[2]},
        .low = activation_of(op) == FERRY_ACTIVATION_NONE ? -INFINITY : 0,
        .high = activation_of(op) == FERRY_ACTIVATION_RELU6 ? 6 : INFINITY,
    };
}

/* This stands for the limits that a real compiler meets only while it lays a program out. */
static ferry_status check_sram(ferry_partition *partition, size_t sram_bytes) {
    const ferry_host *host = partition->host;
    ferry_status status = FERRY_OK;
    for (int32_t i = 0; i < partition->node_count; i++) {
        const ferry_operator *op = partition->nodes[i]->op;
        if (op->type != FERRY_OP_CONV_2D ||
            ferry_tensor_bytes(partition->tensors[op->inputs[1]]) <= sram_bytes)
            continue;
        partition->blame(partition, i);
        status = host->fail(host, FERRY_BACKEND_ERROR, "a filter does not fit in %zu KiB of SRAM",
                            sram_bytes >> 10U);
    }
    return status;
}

static ferry_status assemble(ferry_partition *partition, operand *by_id, program **code,
                             size_t *bytes) {
    const ferry_host *host = partition->host;
    program sizes;
    if (!locate_tensors(partition, by_id, &sizes))
        return host->fail(host, FERRY_BACKEND_ERROR, "the program is too large for the chip");
    *bytes = sizeof sizes + sizes.instruction_count * sizeof(instruction) +
             sizes.weight_floats * sizeof(float);
    if (!(*code = host->allocate(host, *bytes)))
        return host->fail(host, FERRY_NO_MEMORY, "no memory for a program");
    **code = sizes;
    for (int32_t i = 0; i < partition->node_count; i++)
        program_instructions(*code)[i] =
            translate(partition->nodes[i]->op, partition->tensors, by_id);
    for (int32_t i = 0; i < partition->constant_count; i++) {
        const int32_t id = partition->constants[i];
        memcpy(program_weights(*code) + by_id[id].place, partition->tensors[id]->data,
               ferry_tensor_bytes(partition->tensors[id]));
    }
    return FERRY_OK;
}

ferry_status compile(ferry_partition *partition, size_t sram_bytes, program **code, size_t *bytes) {
    const ferry_host *host = partition->host;
    FERRY_TRY(check_sram(partition, sram_bytes));
    const size_t table_bytes = (size_t)partition->tensor_count * sizeof(operand);
    operand *by_id = host->allocate(host, table_bytes);
    if (!by_id)
        return host->fail(host, FERRY_NO_MEMORY, "no memory to compile");
    ferry_status status = assemble(partition, memset(by_id, 0, table_bytes), code, bytes);
    host->release(host, by_id);
    return status;
}
