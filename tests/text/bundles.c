#include "builder/builder.h"
#include "format/bundle.h"
#include "text/harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { KINDS = 1 + FERRY_HAS_LIBZIP };

static void expect_works(const ferry_model *model) {
    const ferry_options options = test_options("cpu");
    ferry_text *text = NULL;
    ASSERT_OK(ferry_text_create(model, &options, NULL, &text, &test_error));
    ck_assert(ferry_text_describe(text)->has_template);
    expect_total(text, TOY_EMBEDDERS, (int32_t[]){9, 8, 7}, 3);
    ferry_text_destroy(text);
}

TEST_LOOP(a_bundle_is_used_where_it_lies_in_memory_or_behind_a_descriptor, KINDS) {
    file_piece file = toy_bundle(&(toy){TOY_EMBEDDERS, .is_task = iteration});
    ferry_model *model = NULL, *part = NULL;
    ASSERT_OK(ferry_model_from_memory(file.data, file.bytes, NULL, &model, &test_error));
    ck_assert_str_eq(ferry_model_describe(model)->format, iteration ? "task" : "litertlm");
    ck_assert_int_eq(ferry_model_section_count(model), 5);
    ck_assert(ferry_model_section(model, 0)->is_main && !ferry_model_section(model, 5));
    ASSERT_FAILS(ferry_model_open_section(model, 1, &part, &test_error), FERRY_BAD_ARGUMENT,
                 "not a model");
    ASSERT_OK(ferry_model_open_section(model, 3, &part, &test_error));
    ck_assert_int_eq(ferry_model_section_count(part), 0);
    ck_assert_uint_lt((uintptr_t)model->file - (uintptr_t)file.data, file.bytes);
    ck_assert_uint_lt((uintptr_t)part->file - (uintptr_t)file.data, file.bytes);
    ferry_model_destroy(model);
    ferry_model_destroy(part);

    int descriptor = open(test_write_file("app", "", 0), O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(pwrite(descriptor, file.data, file.bytes, 1000), file.bytes);
    ASSERT_OK(ferry_model_from_descriptor(descriptor, 1000, file.bytes, NULL, &model, &test_error));
    close(descriptor);
    expect_works(model);
    ferry_model_destroy(model);
    free((void *)file.data);
}

TEST_LOOP(a_truncated_bundle_is_refused, KINDS) {
    file_piece file = toy_bundle(&(toy){.is_task = iteration});
    for (size_t bytes = 8; bytes < file.bytes; bytes += 1 + bytes / 8) {
        ferry_model *model = NULL;
        ASSERT_FAILS(ferry_model_from_memory(file.data, bytes, NULL, &model, &test_error),
                     FERRY_BAD_MODEL, "truncated");
    }
    free((void *)file.data);
}

TEST_LOOP(an_edited_decoder_is_saved_with_the_rest_of_its_bundle, KINDS) {
    const char *path = toy_path(&(toy){TOY_EMBEDDERS, .is_task = iteration});
    ferry_model *model = NULL, *edited = NULL;
    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    ferry_builder *b = builder_edit(model);
    ferry_builder_metadata(b, "note", test_allocate(20001), 20001);
    ASSERT_OK(ferry_builder_finish(b, &edited, &test_error));
    ASSERT_FAILS(
        ferry_model_save(edited, test_path(iteration ? "a.litertlm" : "a.task"), &test_error),
        FERRY_BAD_ARGUMENT, "only a model that was opened from");
    ck_assert_int_eq(link(path, test_path("same.tflite")), 0);
    ASSERT_FAILS(ferry_model_save(edited, test_path("same.tflite"), &test_error),
                 FERRY_BAD_ARGUMENT, "would overwrite");
    ASSERT_OK(ferry_model_save(edited, path, &test_error));
    ck_assert_int_eq(count_entries(test_path("")), 4);
    ferry_model_destroy(edited);
    ferry_model_destroy(model);

    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    ck_assert_str_eq(model->info.metadata[model->info.metadata_count - 1]->name, "note");
    const model_bundle *bundle = bundle_of(model);
    for (int32_t i = 0; i < bundle->count; i++) {
        size_t offset = (size_t)(bundle->sections[i].data - (const uint8_t *)bundle->file.data);
        ck_assert_uint_eq(offset % (iteration ? 16 : 16384), 0);
    }
    expect_works(model);
    ferry_model_destroy(model);
}

#if FERRY_HAS_LIBZIP
#include <zip.h>

TEST_LOOP(a_task_without_a_decoder_opens_if_it_has_just_one_model, 2) {
    static const char *const names[] = {"detector.tflite", "landmarks.tflite"};
    file_piece part = toy_embedder(1);
    zip_t *zip = zip_open(test_path("hand.task"), ZIP_CREATE, NULL);
    for (int i = 0; i <= (iteration > 0); i++)
        zip_file_add(zip, names[i], zip_source_buffer(zip, part.data, part.bytes, 0), 0);
    ck_assert_int_eq(zip_close(zip), 0);
    ferry_model *model = NULL;
    ferry_status status = ferry_model_open(test_path("hand.task"), NULL, &model, &test_error);
    if (iteration)
        ASSERT_FAILS(status, FERRY_UNSUPPORTED,
                     "unzip it and open one of them: \"detector.tflite\" \"landmarks.tflite\"");
    else
        ck_assert_str_eq(ferry_model_signature(model, 0)->key, "embedder");
    ferry_model_destroy(model);
    free((void *)part.data);
}
#endif
