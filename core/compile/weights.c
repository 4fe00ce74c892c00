#include "compile/weights.h"

#include "builtin/permute.h"
#include "graph/losses.h"

int32_t optimizer_slot_count(const ferry_training *training) {
    const optimizer_rule *rule = optimizer_rule_of(training->optimizer);
    return rule ? rule->slot_count + (rule->info.has_momentum && training->momentum != 0) : 0;
}

located weight_part(const weight *self, int32_t part) {
    return (located){
        self->owner->home, &self->tensor, {part == WEIGHT_SUM ? self->sum : self->parts[part]}};
}

ferry_status weight_read(const weight *self, int32_t part, float *values, ferry_error *error) {
    backend *builtin = self->owner->set->builtin;
    return permute_move(&builtin->host, weight_part(self, part),
                        (located){builtin, self->declared, {values}}, false, error);
}

ferry_status weight_write(const weight *self, int32_t part, const float *values,
                          ferry_error *error) {
    backend *builtin = self->owner->set->builtin;
    return permute_move(&builtin->host, (located){builtin, self->declared, {(void *)values}},
                        weight_part(self, part), false, error);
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
        FERRY_TRY(part ? located_clear(weight_part(self, part), error)
                       : weight_write(self, 0, self->declared->data, error));
    }
    return FERRY_OK;
}

/* A stage after a loop is planned when the samples' turns have already begun. */
ferry_status weight_reserve_sum(weight *self, ferry_error *error) {
    if (self->sum)
        return FERRY_OK;
    FERRY_TRY(backend_allocate(self->owner->home, self->part_bytes, &self->sum, error));
    return located_clear(weight_part(self, WEIGHT_SUM), error);
}

static ferry_status scale(located part, float factor, ferry_error *error) {
    void *data = NULL;
    FERRY_TRY(located_map(part, FERRY_READ_WRITE, &data, error));
    for (size_t i = 0, count = ferry_tensor_elements(part.tensor); i < count; i++)
        ((float *)data)[i] *= factor;
    return located_unmap(part, FERRY_READ_WRITE, data, error);
}

ferry_status weights_scale_sums(const weight_set *set, float factor, ferry_error *error) {
    for (const weight *each = set->items; each < set->items + set->count; each++)
        if (each->sum && factor != 1)
            FERRY_TRY(factor == 0 ? located_clear(weight_part(each, WEIGHT_SUM), error)
                                  : scale(weight_part(each, WEIGHT_SUM), factor, error));
    return FERRY_OK;
}

static double sum_squares(const float *values, size_t count) {
    double sums[8] = {0}, total = 0;
    size_t i = 0;
    for (; i + COUNT_OF(sums) <= count; i += COUNT_OF(sums))
        for (size_t k = 0; k < COUNT_OF(sums); k++)
            sums[k] += (double)values[i + k] * values[i + k];
    for (; i < count; i++)
        total += (double)values[i] * values[i];
    for (size_t k = 0; k < COUNT_OF(sums); k++)
        total += sums[k];
    return total;
}

ferry_status weights_square_sums(const weight_set *set, double *squares, ferry_error *error) {
    *squares = 0;
    for (const weight *each = set->items; each < set->items + set->count; each++) {
        void *data = NULL;
        if (!each->sum)
            continue;
        FERRY_TRY(located_map(weight_part(each, WEIGHT_SUM), FERRY_READ, &data, error));
        *squares += sum_squares(data, ferry_tensor_elements(&each->tensor));
        FERRY_TRY(located_unmap(weight_part(each, WEIGHT_SUM), FERRY_READ, data, error));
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
        backend_release(self->owner->home, self->sum, self->part_bytes);
        *self = (weight){.id = self->id, .declared = self->declared};
    }
}

void weights_release(weight_set *set) {
    for (int32_t i = 0; i < set->count; i++)
        set->items[i].committed = false;
    weights_roll_back(set);
}
