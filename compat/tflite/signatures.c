/* TfLiteSignatureRunner. The interpreter owns its runners. */
#include "runner.h"

#include <string.h>

int32_t TfLiteInterpreterGetSignatureCount(const tflite_interpreter *self) {
    return ferry_model_signature_count(self->model);
}

const char *TfLiteInterpreterGetSignatureKey(const tflite_interpreter *self, int32_t index) {
    const ferry_signature *signature = ferry_model_signature(self->model, index);
    return signature ? signature->key : NULL;
}

tflite_runner *TfLiteInterpreterGetSignatureRunner(tflite_interpreter *self, const char *key) {
    int32_t count = ferry_model_signature_count(self->model);
    if (!key)
        return self->first->signature || !count ? self->first : NULL;
    for (int32_t i = 0; i < count; i++)
        if (strcmp(ferry_model_signature(self->model, i)->key, key) == 0)
            return interpreter_runner(self, i);
    return NULL;
}

void TfLiteSignatureRunnerDelete(tflite_runner *self) {
    (void)self;
}

size_t TfLiteSignatureRunnerGetInputCount(const tflite_runner *self) {
    return self->named_input_count;
}

size_t TfLiteSignatureRunnerGetOutputCount(const tflite_runner *self) {
    return self->named_output_count;
}

const char *TfLiteSignatureRunnerGetInputName(const tflite_runner *self, int32_t index) {
    return (size_t)index < self->named_input_count ? self->named_inputs[index]->name : NULL;
}

const char *TfLiteSignatureRunnerGetOutputName(const tflite_runner *self, int32_t index) {
    return (size_t)index < self->named_output_count ? self->named_outputs[index]->name : NULL;
}

static const port *find_port(const tflite_runner *self, bool is_input, const char *name) {
    port *const *ports = is_input ? self->named_inputs : self->named_outputs;
    size_t count = is_input ? self->named_input_count : self->named_output_count;
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(ports[i]->name, name) == 0)
            return ports[i];
    report_error(&self->interpreter->options.reporter, "the signature has no %s \"%s\"",
                 is_input ? "input" : "output", name ? name : "");
    return NULL;
}

tflite_tensor *TfLiteSignatureRunnerGetInputTensor(tflite_runner *self, const char *name) {
    const port *input = find_port(self, true, name);
    return input ? &self->tensors[input->id] : NULL;
}

const tflite_tensor *TfLiteSignatureRunnerGetOutputTensor(const tflite_runner *self,
                                                          const char *name) {
    const port *output = find_port(self, false, name);
    return output ? &self->tensors[output->id] : NULL;
}

tflite_status TfLiteSignatureRunnerResizeInputTensor(tflite_runner *self, const char *name,
                                                     const int *dims, int32_t rank) {
    const port *input = find_port(self, true, name);
    if (!input)
        return TFLITE_ERROR;
    const tflite_ints *open = self->tensors[input->id].open_shape;
    bool is_allowed = rank == open->count && (dims || !rank);
    for (int32_t axis = 0; is_allowed && axis < rank; axis++)
        is_allowed = open->items[axis] == -1 || open->items[axis] == dims[axis];
    if (!is_allowed)
        return report_error(&self->interpreter->options.reporter,
                            "a signature runner resizes only the open axes of \"%s\"", name);
    return runner_resize(self, input, dims, rank);
}

tflite_status TfLiteSignatureRunnerAllocateTensors(tflite_runner *self) {
    return runner_allocate(self);
}

tflite_status TfLiteSignatureRunnerInvoke(tflite_runner *self) {
    return interpreter_invoke(self);
}

tflite_status TfLiteSignatureRunnerCancel(tflite_runner *self) {
    return TfLiteInterpreterCancel(self->interpreter);
}
