/* Any text as an nnpackage's config file and as its MANIFEST, which then connects three models. */
#include "format/package.h"
#include "seeds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static ferry_model *models[3];
    if (!models[0]) {
        models[0] = seed_model(37);
        models[1] = seed_model(seed_count() - 1);
        models[2] = seed_model(36);
    }
    ferry_model *owner = model_create(NULL);
    ferry_error error;
    package_manifest manifest;
    config_parse(owner, (file_piece){data, bytes}, &error);
    if (manifest_parse(&owner->memory, (file_piece){data, bytes}, &manifest, &error) == FERRY_OK &&
        manifest.models.count <= (int32_t)COUNT_OF(models)) {
        package_member members[COUNT_OF(models)];
        for (size_t i = 0; i < COUNT_OF(models); i++)
            members[i] = (package_member){models[i]->graphs, models[i]->graph_count};
        ferry_model *joined = NULL;
        package_join(owner, &manifest, members, &joined, &error);
        ferry_model_destroy(joined);
    }
    ferry_model_destroy(owner);
    return 0;
}
