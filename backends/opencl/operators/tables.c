/* Quantised operators that the device looks up in tables: functions of one value, and the softmax
 * of int16. */
#include "opencl/operators/tables.h"

#include "opencl/operators/weights.h"
#include "opencl/steps/typed.h"

#include <math.h>
#include <stdio.h>

/* ---- Functions of one value ---- */

static size_t value_count(format held) {
    return held.type == STORED_INT16 ? 1 << 16 : 1 << 8;
}

/* The reference kernel is run on every value, in the order of their bits. */
static ferry_status fill_function(void *user, void *packed) {
    const draft *self = user;
    const ferry_host *host = self->partition->host;
    const ferry_tensor *const *tensors = self->partition->tensors;
    const ferry_operator *op = self->step.node->op;
    ferry_tensor input = *tensors[op->inputs[0]], output = *tensors[op->outputs[0]];
    const ferry_tensor *gate = op->intermediate_count ? tensors[op->intermediates[0]] : NULL;
    size_t count = value_count(format_of(&input));
    input.shape = output.shape = (ferry_shape){1, {(int32_t)count}};
    void *values = device_host_memory(self->step.device, ferry_tensor_bytes(&input));
    if (!values)
        return FERRY_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        if (input.type == FERRY_INT16)
            ((uint16_t *)values)[i] = (uint16_t)i;
        else
            ((uint8_t *)values)[i] = (uint8_t)i;
    }
    ferry_operands operands = {.size = sizeof operands,
                               .op = op,
                               .inputs = (const ferry_tensor *[]){&input},
                               .outputs = (ferry_tensor *[]){&output},
                               .intermediates = &gate,
                               .input_data = &values,
                               .output_data = &packed};
    ferry_status status = host->run_reference(host, &operands);
    host->release(host, values);
    return status;
}

void launch_look_up(draft *self, const layer *work) {
    const ferry_operator *op = work->op;
    view input = input_view(self, 0), output = output_view(self, 0);
    format from = input.region.format, to = output.region.format, gate = {0};
    if (op->intermediate_count)
        gate = format_of(self->partition->tensors[op->intermediates[0]]);
    char tag[160];
    snprintf(tag, sizeof tag, "function %d %a %d, %d %a %d, %d %a %d, %a %d", op->type,
             op->params.alpha, op->params.approximate, from.type, from.scale, from.zero_point,
             to.type, to.scale, to.zero_point, gate.scale, gate.zero_point);
    view table = {{FERRY_NO_TENSOR, 0, value_count(from) * element_bytes(self, to), to}};
    ferry_pack pack = {sizeof pack, tag, 0, NULL, table.region.bytes, fill_function, self};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &table.region.tensor);
    mapping look_up = {(map_function)MAP_LOOK_UP, .input_count = 2, .inputs = {input, table}};
    launch_map(self, &look_up, (sink){output});
}

/* ---- Softmax ---- */

/* Each entry is lowered by half of what a straight line to the next one is too high midway. */
static void fill_curve(int16_t *table, double (*curve)(double), double begin, double end) {
    const double one = 32768, spacing = (end - begin) / (WORD_TABLE_ENTRIES - 1);
    for (int i = 0; i < WORD_TABLE_ENTRIES; i++) {
        double x = begin + i * spacing, entry = round(curve(x) * one);
        double chord = round((entry + curve(x + spacing) * one) / 2);
        if (i < WORD_TABLE_ENTRIES - 1)
            entry -= round((chord - round(curve(x + spacing / 2) * one)) / 2);
        table[i] = (int16_t)fmin(fmax(entry, 0), INT16_MAX);
    }
}

static double inverse(double x) {
    return 1 / x;
}

static ferry_status fill_softmax(void *user, void *packed) {
    (void)user;
    fill_curve(packed, exp, -10, 0);
    fill_curve((int16_t *)packed + WORD_TABLE_ENTRIES, inverse, 1, 2);
    return FERRY_OK;
}

const char *softmax_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_tensor *input = tensors[node->op->inputs[0]];
    if (format_of(input).scale == 0)
        return "takes only floats and quantised values";
    return input->type == FERRY_INT16 && input->shape.dims[input->shape.rank - 1] > 1 << 16
               ? "its sums could pass 32 bits"
               : NULL;
}

void launch_quantized_softmax(draft *self, const layer *work) {
    view input = input_view(self, 0), output = output_view(self, 0);
    format from = input.region.format, to = output.region.format;
    float beta = work->op->params.beta;
    if (from.type != STORED_INT16 || to.type != STORED_INT16 || from.zero_point || to.zero_point ||
        fabs(to.scale * 32768.0 - 1) >= 1e-3 || !(beta > 0)) {
        launch_through_floats(self, work);
        return;
    }
    word_softmax_params p = {.length = rows_of(&input).length};
    split_factor(from.scale * beta / (10.0 / 65535), &p.fraction, &p.exponent);
    region tables = {FERRY_NO_TENSOR, 0, sizeof(int16_t[2][WORD_TABLE_ENTRIES])};
    ferry_pack pack = {sizeof pack, "softmax", 0, NULL, tables.bytes, fill_softmax};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &tables.tensor);
    launch_request request = {
        draft_program(self, "integer_softmax", ""),
        &p,
        sizeof p,
        3,
        {{input.region, FERRY_READ}, {tables, FERRY_READ}, {output.region, FERRY_WRITE}}};
    launch_groups(self, &request, rows_of(&input).rows, 1, p.length);
}
