#include "graph/notes.h"

port_note notes_find(const port_note *list, int32_t subgraph, port_side side, int32_t index) {
    for (; list; list = list->next)
        if (list->subgraph == subgraph && list->side == side && list->index == index)
            return *list;
    return (port_note){.subgraph = subgraph, .side = side, .index = index};
}

bool notes_add(const port_note **list, pool *memory, port_note note) {
    note.next = *list;
    const port_note *added = pool_copy(memory, &note, sizeof note);
    if (added)
        *list = added;
    return added;
}

bool notes_are_edited(const port_note *list) {
    while (list && !list->edited)
        list = list->next;
    return list;
}
