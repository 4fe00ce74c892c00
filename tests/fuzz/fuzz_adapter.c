/* Any bytes as an adapter file, as the header and values of one, and as the name of a layer. */
#include "adapter/sites.h"
#include "ferry/adapter.h"
#include "fixtures.h"

#include <string.h>

static void load(const void *data, size_t bytes) {
    static ferry_model *base;
    base = base ? base : seed_dense_model();
    ferry_model *adapted = NULL;
    ferry_model_adapt(base, memory_file(data, bytes), &adapted, NULL);
    ferry_model_destroy(adapted);
}

/* The header ends at the first line's end, and may have either kind of quote. */
static void load_with_length(const uint8_t *data, size_t bytes, pool *memory) {
    const uint8_t *end = memchr(data, '\n', bytes);
    uint64_t length = end ? (size_t)(end + 1 - data) : bytes;
    uint8_t *file = pool_array(memory, sizeof length + bytes, 1);
    memcpy(mempcpy(file, &length, sizeof length), data, bytes);
    for (uint8_t *at = file + sizeof length; at < file + sizeof length + length; at++)
        *at = *at == '\'' ? '"' : *at;
    load(file, sizeof length + bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    load(data, bytes);
    load_with_length(data, bytes, &memory);

    const char *name = pool_text(&memory, (const char *)data, bytes);
    const ferry_tensor filter = {.name = name};
    adapter_site items[] = {{&filter, name}, {&filter, name + bytes / 2}};
    site_list sites = {items, 2, 2};
    if (sites_name(&sites, &memory))
        site_of_module(&sites, name, &(int32_t){0}, NULL);
    pool_release(&memory);
    return 0;
}
