#include "compile/edges.h"

usage *count_usages(compilation *self) {
    const plan *made = self->plan;
    usage *usages = POOL_NEW(&self->scratch, usage, made->tensors.count);
    for (int32_t id = 0; usages && id < made->tensors.count; id++)
        usages[id] = (usage){-1, -1, 0, tensor_at(self, id)->storage == STORAGE_RESULT};
    for (int32_t index = 0; usages && index < made->nodes.count; index++) {
        const ferry_node *at = &made->nodes.items[index]->abi;
        for (int32_t i = 0; i < at->read_count; i++) {
            usage *used = &usages[at->reads[i]];
            used->reader_count += used->reader != index;
            used->reader = index;
        }
        for (int32_t i = 0; i < at->write_count; i++) {
            const plan_tensor *written = tensor_at(self, at->writes[i]);
            usages[at->writes[i]].writer_count++;
            if (!written->weight && !written->tensor.is_variable)
                usages[at->writes[i]].writer = index;
        }
    }
    return usages;
}

static bool note_read(compilation *self, usage *used, int32_t id, int32_t end, edges *found) {
    if (used->read_in == end || used->written_in == end)
        return true;
    used->read_in = end;
    return tensor_at(self, id)->storage == STORAGE_CONSTANT
               ? LIST_PUSH(&self->scratch, found->constants, id)
               : LIST_PUSH(&self->scratch, found->inputs, id);
}

static bool note_write(compilation *self, usage *used, int32_t id, int32_t end, edges *found) {
    const plan_tensor *held = tensor_at(self, id);
    bool is_needed = used->reader >= end || held->escapes || held->storage != STORAGE_ARENA;
    bool is_new = used->written_in != end;
    used->written_in = end;
    return !is_new || !is_needed || LIST_PUSH(&self->scratch, found->outputs, id);
}

ferry_status find_edges(compilation *self, usage *usages, int32_t first, int32_t end,
                        edges *found) {
    *found = (edges){0};
    bool had_memory = true;
    for (int32_t index = first; index < end; index++) {
        const ferry_node *at = &self->plan->nodes.items[index]->abi;
        for (int32_t i = 0; had_memory && i < at->read_count; i++)
            had_memory = note_read(self, &usages[at->reads[i]], at->reads[i], end, found);
        for (int32_t i = 0; had_memory && i < at->write_count; i++)
            had_memory = note_write(self, &usages[at->writes[i]], at->writes[i], end, found);
    }
    return had_memory ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}
