#include "compile/weights.h"

#include "builtin/permute.h"

#include <string.h>

int32_t optimizer_slot_count(const ferry_training *training) {
    return training->optimizer == FERRY_OPTIMIZER_ADAM ? 2 : training->momentum != 0;
}

static located held(const weight *self, int32_t part) {
    return (located){self->owner->home, &self->tensor, {self->parts[part]}};
}

ferry_status weight_read(const weight *self, int32_t part, float *values, ferry_error *error) {
    backend *builtin = self->owner->set->builtin;
    return permute_move(&builtin->host, held(self, part),
                        (located){builtin, self->declared, {values}}, false, error);
}

ferry_status weight_write(const weight *self, int32_t part, const float *values,
                          ferry_error *error) {
    backend *builtin = self->owner->set->builtin;
    return permute_move(&builtin->host, (located){builtin, self->declared, {(void *)values}},
                        held(self, part), false, error);
}

static ferry_status clear(located part, ferry_error *error) {
    void *data = NULL;
    FERRY_TRY(located_map(part, FERRY_WRITE, &data, error));
    memset(data, 0, ferry_tensor_bytes(part.tensor));
    return located_unmap(part, FERRY_WRITE, data, error);
}

ferry_status weight_place(const weight_set *set, weight *self, backend *owner, ferry_layout layout,
                          ferry_error *error) {
    self->owner = owner;
    self->tensor = *self->declared;
    self->tensor.data = NULL;
    self->tensor.layout = layout;
    self->part_bytes = backend_tensor_bytes(owner->home, &self->tensor);
    for (int32_t part = 0; part < set->part_count; part++) {
        FERRY_TRY(backend_allocate(owner->home, self->part_bytes, &self->parts[part], error));
        FERRY_TRY(part ? clear(held(self, part), error)
                       : weight_write(self, 0, self->declared->data, error));
    }
    return FERRY_OK;
}

void weights_commit(weight_set *set) {
    for (int32_t i = 0; i < set->count; i++)
        set->items[i].committed = set->items[i].owner;
}

void weights_roll_back(weight_set *set) {
    for (int32_t i = 0; i < set->count; i++) {
        weight *self = &set->items[i];
        if (self->committed || !self->owner)
            continue;
        for (int32_t part = 0; part < MOST_WEIGHT_PARTS; part++)
            backend_release(self->owner->home, self->parts[part], self->part_bytes);
        *self = (weight){.id = self->id, .declared = self->declared};
    }
}

void weights_release(weight_set *set) {
    for (int32_t i = 0; i < set->count; i++)
        set->items[i].committed = false;
    weights_roll_back(set);
}
