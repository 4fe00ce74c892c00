#include "format/reader.h"

#include <string.h>

static ferry_status refuse_foreign(const flat_buffer *file, ferry_error *error) {
    static const struct {
        const char *start, *kind;
    } kinds[] = {
        {"PK\3\4", "a zip"},
        {"\x89HDF", "an HDF5 file, such as a Keras model"},
        {"version https://git-lfs", "a Git LFS pointer: fetch the real file with git lfs pull"},
        {"\x1f\x8b", "compressed with gzip"},
        {"GGUF", "a GGUF model"},
        {"\x93NUMPY", "a NumPy array"},
        {"\x89PNG", "a picture"},
        {"\xff\xd8\xff", "a picture"},
        {"<", "a web page or other markup"},
        {"\x08", "perhaps an ONNX or TensorFlow model"},
    };
    if (file->bytes == 0)
        return FAIL(error, FERRY_BAD_MODEL, "the file is empty");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (file->bytes >= strlen(kinds[i].start) &&
            memcmp(file->data, kinds[i].start, strlen(kinds[i].start)) == 0)
            return FAIL(error, FERRY_BAD_MODEL, "not a tflite or circle model: it is %s",
                        kinds[i].kind);
    return FAIL(error, FERRY_BAD_MODEL, "not a tflite or circle model: %s",
                file->bytes < 8 ? "it is too short, and may be truncated"
                                : "it lacks their identifier");
}

ferry_status model_check_identifier(const void *data, size_t bytes, ferry_error *error) {
    flat_buffer file = {data, bytes};
    if (flat_has_identifier(&file, TFLITE_IDENTIFIER) ||
        flat_has_identifier(&file, CIRCLE_IDENTIFIER))
        return FERRY_OK;
    return refuse_foreign(&file, error);
}
