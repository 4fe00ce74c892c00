/* Since 1.1. A .litertlm or .task file is a bundle of sections. It opens as its main model, which
 * for a language model is the decoder, and these calls give the rest. ferry/text.h uses them. */
#ifndef FERRY_BUNDLE_H
#define FERRY_BUNDLE_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Below 256, the values are those of the .litertlm schema, and one not listed here may occur. */
typedef enum ferry_section_kind {
    FERRY_SECTION_DATA = 1,
    FERRY_SECTION_MODEL = 3,
    FERRY_SECTION_SENTENCEPIECE = 4,
    FERRY_SECTION_LLM_METADATA = 5,      /* the protobuf message LlmMetadata */
    FERRY_SECTION_TOKENIZER_JSON = 6,    /* its length in eight bytes, then a zlib stream */
    FERRY_SECTION_WEIGHTS = 7,           /* of the model of the same name */
    FERRY_SECTION_EXECUTOR_METADATA = 9, /* ExecutorMetadata */
    FERRY_SECTION_TASK_METADATA = 256,   /* LlmParameters, or in newer files LlmMetadata */
} ferry_section_kind;

typedef struct ferry_section {
    size_t size;
    ferry_section_kind kind;
    /* Its name in a .task, or its model type, such as "tf_lite_embedder", in any case; or "". */
    const char *name;
    size_t bytes;
    bool is_main;
} ferry_section;

/* 0 for a model that is not from a bundle. An index out of range gives NULL. */
FERRY_API int32_t ferry_model_section_count(const ferry_model *model);
FERRY_API const ferry_section *ferry_model_section(const ferry_model *model, int32_t index);
/* Copies the whole section, so `bytes` is its size. */
FERRY_API ferry_status ferry_model_read_section(const ferry_model *model, int32_t index, void *data,
                                                size_t bytes, ferry_error *error);
/* Opens a section that is a model, where it lies. The caller destroys `*part`, at any time. */
FERRY_API ferry_status ferry_model_open_section(const ferry_model *model, int32_t index,
                                                ferry_model **part, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
