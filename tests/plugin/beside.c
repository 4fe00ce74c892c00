#include "plugin/beside.h"
#include "plugin/library.h"
#include "plugin/manifest.h"
#include "support/test.h"

static const char *const files[] = {"libferry_backend_npu.so", "libferry_backend_npu.so.1",
                                    "libferry_backend_.so", "libferry_text.so"};

static void expect_only_the_npu(const char *folder) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    backend_names names;
    ck_assert(beside_list(&memory, folder, &names));
    ck_assert_int_eq(names.count, 1);
    ck_assert_str_eq(names.items[0], "npu");
    pool_release(&memory);
}

TEST(backends_in_a_flat_folder_are_known_by_their_names) {
    for (size_t i = 0; i < COUNT_OF(files); i++)
        test_write_file(files[i], "", 0);
    expect_only_the_npu(test_path("."));
}

#if FERRY_HAS_LIBZIP
#include <stdio.h>
#include <zip.h>

static void add_file(zip_t *archive, const char *folder, const char *file) {
    char name[100];
    snprintf(name, sizeof name, "%s/%s", folder, file);
    ck_assert_int_ge(zip_file_add(archive, name, zip_source_buffer(archive, "", 0, 0), 0), 0);
}

TEST(backends_in_an_apk_are_those_of_ferrys_own_folder) {
    zip_t *archive = zip_open(test_path("base.apk"), ZIP_CREATE, NULL);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        add_file(archive, "lib/x86", files[i]);
    add_file(archive, "lib/x86_64", "libferry_backend_other.so");
    add_file(archive, "lib/x86/deeper", "libferry_backend_other.so");
    ck_assert_int_eq(zip_close(archive), 0);
    expect_only_the_npu(test_path("base.apk!/lib/x86"));
}
#endif

TEST_LOOP(a_backend_describes_itself_as_its_manifest_does, 3) {
    static const char *const manifests[] = {"cpu.ini", "train.ini", "opencl.ini"};
    pool memory = {.allocator = allocator_or_default(NULL)};
    manifest entry;
    const ferry_backend *tables = NULL;
    ASSERT_OK(manifest_read(&memory, FERRY_BUILD_FOLDER "/lib/ferry/plugins.d",
                            manifests[iteration], &entry, &test_error));
    const bool is_built = !entry.problem;
    if (is_built) {
        ASSERT_OK(library_open(entry.library, &tables, &test_error));
        ck_assert_int_eq(tables->priority, entry.priority);
        ck_assert_str_eq(tables->aliases ? tables->aliases : "", entry.aliases);
    }
    pool_release(&memory);
    SKIP_UNLESS(is_built, "that backend is not built");
}
