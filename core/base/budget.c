#include "base/budget.h"

#include "base/error.h"

#include <string.h>

bool budget_charge(budget *account, size_t bytes) {
    if (account->limit && bytes > account->limit - account->used) {
        account->refused = bytes;
        account->was_reached = true;
        return false;
    }
    account->used += bytes;
    return true;
}

void budget_refund(budget *account, size_t bytes) {
    account->used -= bytes;
}

/* Each block remembers its charge in front of itself. */
static void *counted_allocate(void *user, size_t bytes, size_t alignment) {
    (void)alignment;
    budget *account = user;
    size_t charge = bytes > account->prepaid ? bytes - account->prepaid : 0;
    if (!budget_charge(account, charge))
        return NULL;
    char *block = memory_allocate(&account->source, MEMORY_ALIGNMENT + bytes);
    if (!block) {
        budget_refund(account, charge);
        return NULL;
    }
    account->prepaid -= bytes - charge;
    memcpy(block, &charge, sizeof charge);
    return block + MEMORY_ALIGNMENT;
}

static void counted_release(void *user, void *memory) {
    budget *account = user;
    char *block = (char *)memory - MEMORY_ALIGNMENT;
    size_t bytes = 0;
    memcpy(&bytes, block, sizeof bytes);
    budget_refund(account, bytes);
    memory_release(&account->source, block);
}

ferry_allocator budget_allocator(budget *account) {
    if (!account->limit)
        return account->source;
    return (ferry_allocator){counted_allocate, counted_release, account};
}

ferry_status budget_explain(budget *account, ferry_status status, ferry_error *error) {
    if (status == FERRY_NO_MEMORY && account->refused)
        error_append(error, ": %zu more bytes would pass the session's memory limit of %zu",
                     account->refused, account->limit);
    account->refused = 0;
    return status;
}
