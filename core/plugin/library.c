#include "plugin/library.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/memory.h"
#include "platform/loader.h"

static ferry_status load(const char *path, const ferry_backend **tables, ferry_error *error) {
    void *library = platform_open_library(path, RTLD_NOW);
    if (!library)
        return FAIL(error, FERRY_BACKEND_ERROR, "cannot load its library: %s", dlerror());
    ferry_backend_entry_point *entry = dlsym(library, "ferry_backend_entry");
    *tables = entry ? entry(FERRY_ABI_MAJOR) : NULL;
    dlclose(library);
    if (!entry)
        return FAIL(error, FERRY_BACKEND_ERROR,
                    "%s is not a Ferry backend: it has no symbol ferry_backend_entry", path);
    return FERRY_OK;
}

ferry_status library_open(const char *path, const ferry_backend **tables, ferry_error *error) {
    forks_hold(); /* a child would find the library half loaded */
    ferry_status status = load(path, tables, error);
    forks_allow();
    return status;
}

static const char *missing_entry(const ferry_backend *given) {
    ferry_backend tables;
    ferry_kernel_generator generator;
    ferry_tensor_builder builder;
    ferry_tensor_registry registry;
    copy_sized(&tables, sizeof tables, given);
    copy_sized(&generator, sizeof generator, tables.generator);
    copy_sized(&builder, sizeof builder, tables.builder);
    copy_sized(&registry, sizeof registry, tables.registry);
    bool stock = !tables.builder && !tables.registry;
    const struct {
        bool present;
        const char *name;
    } entries[] = {
        {tables.name, "name"},
        {tables.generator, "generator"},
        {generator.claim, "generator->claim"},
        {generator.generate, "generator->generate"},
        {stock || builder.allocate, "builder->allocate"},
        {stock || builder.release, "builder->release"},
        {stock || registry.map, "registry->map"},
        {stock || registry.unmap, "registry->unmap"},
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (!entries[i].present)
            return entries[i].name;
    return NULL;
}

ferry_status library_check_tables(const ferry_backend *tables, ferry_error *error) {
    if (!tables)
        return FAIL(error, FERRY_BACKEND_ERROR, "it has no tables for ABI version %d",
                    FERRY_ABI_MAJOR);
    if (tables->abi_major != FERRY_ABI_MAJOR)
        return FAIL(error, FERRY_BACKEND_ERROR,
                    "it was built for ABI version %d, but this Ferry has version %d",
                    tables->abi_major, FERRY_ABI_MAJOR);
    const char *missing = missing_entry(tables);
    if (missing)
        return FAIL(error, FERRY_BACKEND_ERROR,
                    "its table entry %s is null, or lies beyond the table's size", missing);
    return FERRY_OK;
}
