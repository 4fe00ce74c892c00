#include "compile/variable_store.h"
#include "reference/hash_table.h"

#include <string.h>

static variable_store *create(const ferry_allocator *allocator, const ferry_model *model) {
    pool memory = {.allocator = *allocator};
    variable_store *self = POOL_NEW(&memory, variable_store, 1);
    bool *flags = POOL_NEW(&memory, bool, 2 * (size_t)model->graph_count);
    if (!self || !flags) {
        pool_release(&memory);
        return NULL;
    }
    *self = (variable_store){.memory = memory,
                             .model = model,
                             .has_session = flags,
                             .has_run = flags + model->graph_count};
    return self;
}

variable_store *variable_store_join(variable_store **list, const ferry_allocator *allocator,
                                    const ferry_model *model, int32_t subgraph) {
    variable_store *own = NULL;
    variable_store **place = list ? list : &own;
    while (*place && ((*place)->model != model || (*place)->has_session[subgraph]))
        place = &(*place)->next;
    if (!*place && !(*place = create(allocator, model)))
        return NULL;
    variable_store *self = *place;
    self->list = list;
    self->has_session[subgraph] = true;
    self->session_count++;
    return self;
}

static void forget_values(variable_store *self) {
    for (int32_t i = 0; i < self->variables.count; i++) {
        self->variables.items[i]->is_set = false;
        if (self->variables.items[i]->table)
            hash_table_clear(self->variables.items[i]->table);
    }
}

void variable_store_leave(variable_store *self, int32_t subgraph) {
    if (!self)
        return;
    self->has_session[subgraph] = false;
    if (--self->session_count > 0)
        return;
    variable_store **place = self->list;
    while (place && *place != self)
        place = &(*place)->next;
    if (place)
        *place = self->next;
    forget_values(self);
    pool_release(&self->memory);
}

static resource_variable *find_table(variable_store *self, const ferry_params *params) {
    for (int32_t i = 0; i < self->variables.count; i++) {
        resource_variable *known = self->variables.items[i];
        if (known->table && known->table->number == params->count)
            return known;
    }
    resource_variable *made = POOL_NEW(&self->memory, resource_variable, 1);
    hash_table *table = POOL_NEW(&self->memory, hash_table, 1);
    if (!made || !table || !LIST_PUSH(&self->memory, self->variables, made))
        return NULL;
    *table = (hash_table){
        {.allocator = self->memory.allocator}, params->count, params->key_type == FERRY_STRING};
    *made = (resource_variable){.tensor.name = "table", .table = table};
    return made;
}

resource_variable *variable_store_find(variable_store *self, const ferry_operator *handle) {
    if (handle->type == FERRY_OP_HASHTABLE)
        return find_table(self, &handle->params);
    const char *name = handle->custom_name ? handle->custom_name : "";
    size_t bytes = handle->custom_option_bytes;
    for (int32_t i = 0; i < self->variables.count; i++) {
        resource_variable *known = self->variables.items[i];
        if (!known->table && known->container_bytes == bytes &&
            strcmp(known->tensor.name, name) == 0 &&
            (!bytes || memcmp(known->container, handle->custom_options, bytes) == 0))
            return known;
    }
    resource_variable *made = POOL_NEW(&self->memory, resource_variable, 1);
    if (!made || !LIST_PUSH(&self->memory, self->variables, made))
        return NULL;
    made->tensor = (ferry_tensor){.size = sizeof made->tensor, .name = name, .is_variable = true};
    made->container = handle->custom_options;
    made->container_bytes = bytes;
    return made;
}

void variable_store_reset(variable_store *self) {
    memset(self->has_run, 0, (size_t)self->model->graph_count * sizeof *self->has_run);
    forget_values(self);
}
