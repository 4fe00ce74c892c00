/* Parses the bytes as a .npy or IDX file, and converts its values for tensors of several types.
 * They are also read as strings, and as a .npz file. */
#include "data/convert.h"
#include "data/npz.h"
#include "data/strings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

static void convert_to(const array *source, ferry_type type, bool is_quantised) {
    static const float scale = 0.5F;
    static const int32_t zero_point = 3;
    static const scaling pixels = {{1, {1}}, {1, {2}}};
    const ferry_tensor tensor = {.type = type,
                                 .shape = source->shape,
                                 .quantization = {is_quantised, 0, &scale, &zero_point}};
    ferry_error error;
    converter how = converter_for_numbers(source->type, &tensor);
    if (!converts_as_numbers(source->type, &tensor) &&
        (source->type != FERRY_UINT8 ||
         converter_for_pixels(&tensor, &pixels, &how, &error) != FERRY_OK))
        return;
    void *values = allocate(ferry_tensor_bytes(&tensor), 1);
    convert_array(&how, source, 0, ferry_tensor_elements(&tensor), values, &error);
    free(values);
}

static void unzip(const uint8_t *bytes, size_t count) {
    void *pages = mmap(NULL, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return;
    mapped_file file = {memcpy(pages, bytes, count), count};
    ferry_error error;
    npz_unpack(&file, count % 2 ? "x" : NULL, &error);
    unmap_file(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_FLOAT16, FERRY_INT64, FERRY_INT8,
                                       FERRY_BOOL};
    array source;
    ferry_error error;
    string_array strings;
    unzip(bytes, count);
    strings_parse(bytes, count, &strings, &error);
    free(strings.items);
    if (array_parse(bytes, count, &source, &error) != FERRY_OK)
        return 0;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        convert_to(&source, types[i], false);
    convert_to(&source, FERRY_INT8, true);
    return 0;
}
