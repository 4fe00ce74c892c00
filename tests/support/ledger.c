#include "support/ledger.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 64 };

static void *allocate(void *user, size_t bytes, size_t alignment) {
    ledger *account = user;
    void *block = NULL;
    if (++account->calls == account->failing_call || alignment > HEADER_BYTES ||
        posix_memalign(&block, HEADER_BYTES, HEADER_BYTES + bytes) != 0)
        return NULL;
    memcpy(block, &bytes, sizeof bytes);
    account->blocks++;
    long held = atomic_fetch_add(&account->bytes, (long)bytes) + (long)bytes;
    if (held > account->peak)
        account->peak = held;
    return (char *)block + HEADER_BYTES;
}

static void release(void *user, void *memory) {
    ledger *account = user;
    char *block = (char *)memory - HEADER_BYTES;
    size_t bytes = 0;
    memcpy(&bytes, block, sizeof bytes);
    account->blocks--;
    account->bytes -= (long)bytes;
    free(block);
}

ferry_allocator ledger_allocator(ledger *account) {
    return (ferry_allocator){allocate, release, account};
}
