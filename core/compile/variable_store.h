/* The values of a model's resource variables, which outlast plans and may outlast a session. */
#ifndef FERRY_COMPILE_VARIABLE_STORE_H
#define FERRY_COMPILE_VARIABLE_STORE_H

#include "builtin/variable.h"
#include "graph/model.h"

/* It serves at most one session of each subgraph, so that two streams never mix. */
typedef struct variable_store {
    pool memory; /* holds the store itself, and the values */
    struct variable_store *next, **list;
    const ferry_model *model; /* which its sessions keep alive */
    int32_t session_count;
    bool *has_session, *has_run; /* by subgraph; the second is for CALL_ONCE */
    LIST(resource_variable *) variables;
} variable_store;

/* Joins the oldest store in `list` that has room for this subgraph, or else a new one. `list` is
 * NULL for a store that is not shared. NULL without memory. */
variable_store *variable_store_join(variable_store **list, const ferry_allocator *allocator,
                                    const ferry_model *model, int32_t subgraph);
void variable_store_leave(variable_store *self, int32_t subgraph);
/* The variable that a VAR_HANDLE or a HASHTABLE names, which has no `data` if it is new. NULL
 * without memory. */
resource_variable *variable_store_find(variable_store *self, const ferry_operator *handle);
/* Forgets every value, so that the next run starts with CALL_ONCE. */
void variable_store_reset(variable_store *self);

#endif
