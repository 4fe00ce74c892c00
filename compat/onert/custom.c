/* The app's custom operators. */
#include "session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)error;
    *scratch_bytes =
        (size_t)(operands->op->input_count + operands->op->output_count) * sizeof(nnfw_operand);
    return FERRY_OK;
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    const custom_operator *self = user;
    const ferry_operator *op = operands->op;
    nnfw_operand *inputs = operands->scratch, *outputs = inputs + op->input_count;
    bool can_describe = true;
    for (int32_t i = 0; i < op->input_count; i++) {
        inputs[i] = (nnfw_operand){.data = operands->input_data[i]};
        can_describe &= !operands->inputs[i] || describe(operands->inputs[i], &inputs[i].info);
    }
    for (int32_t i = 0; i < op->output_count; i++) {
        outputs[i].data = operands->output_data[i];
        can_describe &= describe(operands->outputs[i], &outputs[i].info);
    }
    if (!can_describe) {
        snprintf(error->message, sizeof error->message, "onert's API cannot describe its operands");
        return FERRY_UNSUPPORTED;
    }
    self->kernel.run(
        &(nnfw_operands){(size_t)op->input_count, inputs, (size_t)op->output_count, outputs},
        (char *)op->custom_options, op->custom_option_bytes);
    return FERRY_OK;
}

nnfw_status nnfw_register_custom_op_info(nnfw_session *self, const char *name,
                                         nnfw_custom_kernel *kernel) {
    REQUIRE(self, EMPTY | LOADED, name && kernel && kernel->run);
    const ferry_custom_operator **list =
        realloc(self->custom_operators, (self->custom_count + 2) * sizeof *list);
    if (!list)
        return FAIL_NO_MEMORY();
    self->custom_operators = list;
    list[self->custom_count] = list[self->custom_count + 1] = NULL;
    size_t name_bytes = strlen(name) + 1;
    custom_operator *added = malloc(sizeof *added + name_bytes);
    if (!added)
        return FAIL_NO_MEMORY();
    added->entry = (ferry_custom_operator){sizeof added->entry, added->name, added, .infer = infer,
                                           .run = run};
    added->kernel = *kernel;
    memcpy(added->name, name, name_bytes);
    list[self->custom_count++] = &added->entry;
    return NNFW_OK;
}
