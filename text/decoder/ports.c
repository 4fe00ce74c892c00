#include "decoder/ports.h"

#include <string.h>

input_role role_of(const char *name) {
    static const struct {
        const char *name;
        input_role role;
    } known[] = {
        {"tokens", INPUT_TOKENS},
        {"token_ids", INPUT_TOKENS},
        {"input_pos", INPUT_POSITIONS},
        {"positions", INPUT_POSITIONS},
        {"mask", INPUT_MASK},
        {"attn_mask", INPUT_MASK},
        {"local_mask", INPUT_LOCAL_MASK},
        {"attn_mask_local", INPUT_LOCAL_MASK},
        {"local_attn_mask", INPUT_LOCAL_MASK},
        {"embeddings", INPUT_EMBEDDINGS},
        {"per_layer_embeddings", INPUT_LAYER_EMBEDDINGS},
        {"param_tensor", INPUT_PARAMETERS},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].role;
    return INPUT_ROLE_COUNT;
}

ports ports_read(const ferry_model *model, const ferry_signature *signature) {
    ports self = {model, signature, ferry_model_graph(model, signature->subgraph)};
    for (int role = 0; role < INPUT_ROLE_COUNT; role++)
        self.inputs[role] = -1;
    for (int32_t i = 0; i < self.graph->input_count; i++) {
        input_role role = role_of(signature->input_names[i]);
        if (role != INPUT_ROLE_COUNT)
            self.inputs[role] = i;
    }
    self.logits = ports_find_output(&self, "logits");
    return self;
}

static int32_t find_name(const char *const *names, int32_t count, const char *name) {
    for (int32_t i = 0; name && *name && i < count; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

int32_t ports_find_input(const ports *self, const char *name) {
    return find_name(self->signature->input_names, self->graph->input_count, name);
}

int32_t ports_find_output(const ports *self, const char *name) {
    return find_name(self->signature->output_names, self->graph->output_count, name);
}

const ferry_tensor *ports_input(const ports *self, int32_t index) {
    return index < 0 ? NULL : self->graph->tensors[self->graph->inputs[index]];
}

const ferry_tensor *ports_output(const ports *self, int32_t index) {
    return index < 0 ? NULL : self->graph->tensors[self->graph->outputs[index]];
}
