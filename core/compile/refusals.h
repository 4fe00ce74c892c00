/* The nodes that backends have given up or failed at, which later tries at a plan go without. */
#ifndef FERRY_COMPILE_REFUSALS_H
#define FERRY_COMPILE_REFUSALS_H

#include "compile/passes.h"

/* After this many tries a backend's choices and blame are no longer heard, and after twice as many
 * a failure costs it every node. So planning takes a bounded multiple of one try's time. */
enum { PATIENT_TRIES = 16 };

typedef struct refusal {
    struct refusal *next;
    const backend *by;
    /* With the file's operator, these tell a node from one try to the next. */
    const ferry_operator *source;
    int32_t type;
    bool is_rewritten;
    bool is_choice; /* the backend could run it, and does if it must */
    const char *why;
} refusal;

/* NULL if there is none. */
const refusal *refusal_find(const compilation *self, const backend *asked, const node *offered);
/* For a placed node. `why` is copied. */
ferry_status refusal_add(compilation *self, const node *placed, bool is_choice, const char *why);

/* These record the failure in the compilation's error: for one node, with the parts that it stands
 * for if `with_parts`; for the culprit's whole partition; and for all that a backend claims. */
ferry_status fail_node(compilation *self, const node *placed, bool with_parts);
ferry_status fail_partition(compilation *self, const node *member);
ferry_status fail_backend(compilation *self, const backend *culprit);

/* Whether the failure is one that another backend might not have. */
bool next_backend_may_help(const compilation *self, ferry_status status);

#endif
