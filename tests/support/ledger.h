/* An allocator that keeps count, and can refuse one call. */
#ifndef FERRY_TESTS_SUPPORT_LEDGER_H
#define FERRY_TESTS_SUPPORT_LEDGER_H

#include "ferry/types.h"

#include <stdatomic.h>

typedef struct ledger {
    atomic_long calls, blocks, bytes; /* the last two are what is held now */
    atomic_long peak;                 /* of `bytes`, as long as one thread allocates */
    long failing_call;                /* from 1; 0 for none */
} ledger;

ferry_allocator ledger_allocator(ledger *account);

#endif
