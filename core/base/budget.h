/* A session's memory limit. */
#ifndef FERRY_BASE_BUDGET_H
#define FERRY_BASE_BUDGET_H

#include "base/memory.h"

typedef struct budget {
    ferry_allocator source;
    size_t limit; /* 0 for none */
    size_t used;
    size_t prepaid;   /* charged already, for blocks that a backend may be about to allocate */
    size_t refused;   /* the size of a request that the limit turned down, until it is explained */
    bool was_reached; /* a request has been turned down since this was cleared */
} budget;

/* An allocator that counts against the budget, which must outlive it. */
ferry_allocator budget_allocator(budget *account);
/* For memory that comes from elsewhere: a device, or the model's packed weights. */
bool budget_charge(budget *account, size_t bytes);
void budget_refund(budget *account, size_t bytes);
/* Passes `status` on, and adds to the message if the limit was the cause. */
ferry_status budget_explain(budget *account, ferry_status status, ferry_error *error);

#endif
