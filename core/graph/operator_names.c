/* Names of element types and of operators, with those in the schemas that Ferry cannot run. */
#include "base/memory.h"
#include "graph/operator_table.h"

#include <strings.h>

/* The operator table is asked first, so an operator that gains a row there may stay here. */
static const struct {
    int16_t code;
    char name[34];
} schema_names[] = {
    {-9, "ATTENTION"},
    {-8, "RUN_MODEL"},
    {-4, "BCQ_GATHER"},
    {-3, "BCQ_FULLY_CONNECTED"},
    {15, "LSH_PROJECTION"},
    {29, "CONCAT_EMBEDDINGS"},
    {30, "SKIP_GRAM"},
    {33, "EMBEDDING_LOOKUP_SPARSE"},
    {46, "BIDIRECTIONAL_SEQUENCE_RNN"},
    {51, "DELEGATE"},
    {52, "BIDIRECTIONAL_SEQUENCE_LSTM"},
    {80, "FAKE_QUANT"},
    {103, "UNIQUE"},
    {112, "REVERSE_SEQUENCE"},
    {113, "MATRIX_DIAG"},
    {115, "MATRIX_SET_DIAG"},
    {120, "NON_MAX_SUPPRESSION_V4"},
    {121, "NON_MAX_SUPPRESSION_V5"},
    {125, "SEGMENT_SUM"},
    {127, "PLACEHOLDER_FOR_GREATER_OP_CODES"},
    {132, "CONV_3D"},
    {136, "HASHTABLE"},
    {137, "HASHTABLE_FIND"},
    {138, "HASHTABLE_IMPORT"},
    {139, "HASHTABLE_SIZE"},
    {141, "CONV_3D_TRANSPOSE"},
    {146, "RANDOM_STANDARD_NORMAL"},
    {147, "BUCKETIZE"},
    {148, "RANDOM_UNIFORM"},
    {149, "MULTINOMIAL"},
    {153, "UNSORTED_SEGMENT_PROD"},
    {154, "UNSORTED_SEGMENT_MAX"},
    {155, "UNSORTED_SEGMENT_SUM"},
    {157, "UNSORTED_SEGMENT_MIN"},
    {159, "BITCAST"},
    {160, "BITWISE_XOR"},
    {161, "RIGHT_SHIFT"},
    {162, "STABLEHLO_LOGISTIC"},
    {163, "STABLEHLO_ADD"},
    {164, "STABLEHLO_DIVIDE"},
    {165, "STABLEHLO_MULTIPLY"},
    {166, "STABLEHLO_MAXIMUM"},
    {167, "STABLEHLO_RESHAPE"},
    {168, "STABLEHLO_CLAMP"},
    {169, "STABLEHLO_CONCATENATE"},
    {170, "STABLEHLO_BROADCAST_IN_DIM"},
    {171, "STABLEHLO_CONVOLUTION"},
    {172, "STABLEHLO_SLICE"},
    {173, "STABLEHLO_CUSTOM_CALL"},
    {174, "STABLEHLO_REDUCE"},
    {175, "STABLEHLO_ABS"},
    {176, "STABLEHLO_AND"},
    {177, "STABLEHLO_COSINE"},
    {178, "STABLEHLO_EXPONENTIAL"},
    {179, "STABLEHLO_FLOOR"},
    {180, "STABLEHLO_LOG"},
    {181, "STABLEHLO_MINIMUM"},
    {182, "STABLEHLO_NEGATE"},
    {183, "STABLEHLO_OR"},
    {184, "STABLEHLO_POWER"},
    {185, "STABLEHLO_REMAINDER"},
    {186, "STABLEHLO_RSQRT"},
    {187, "STABLEHLO_SELECT"},
    {188, "STABLEHLO_SUBTRACT"},
    {189, "STABLEHLO_TANH"},
    {190, "STABLEHLO_SCATTER"},
    {191, "STABLEHLO_COMPARE"},
    {192, "STABLEHLO_CONVERT"},
    {193, "STABLEHLO_DYNAMIC_SLICE"},
    {194, "STABLEHLO_DYNAMIC_UPDATE_SLICE"},
    {195, "STABLEHLO_PAD"},
    {196, "STABLEHLO_IOTA"},
    {197, "STABLEHLO_DOT_GENERAL"},
    {198, "STABLEHLO_REDUCE_WINDOW"},
    {199, "STABLEHLO_SORT"},
    {200, "STABLEHLO_WHILE"},
    {201, "STABLEHLO_GATHER"},
    {202, "STABLEHLO_TRANSPOSE"},
    {203, "DILATE"},
    {204, "STABLEHLO_RNG_BIT_GENERATOR"},
    {205, "REDUCE_WINDOW"},
    {207, "STABLEHLO_SHIFT_LEFT"},
    {208, "STABLEHLO_CBRT"},
    {209, "STABLEHLO_CASE"},
};

enum { FIRST_CODE = FIRST_OPERATOR_TYPE, LAST_CODE = 255 };

static const char *find_name(int32_t code) {
    const operator_info *info = operator_find((ferry_operator_type)code);
    if (info)
        return info->name;
    for (size_t i = 0; i < COUNT_OF(schema_names); i++)
        if (schema_names[i].code == code)
            return schema_names[i].name;
    return NULL;
}

const char *ferry_operator_name(ferry_operator_type type) {
    const char *name = find_name(type);
    return name ? name : "UNKNOWN";
}

bool operator_from_name(const char *name, ferry_operator_type *type) {
    for (int32_t code = FIRST_CODE; code <= LAST_CODE; code++) {
        const char *candidate = find_name(code);
        if (candidate && strcasecmp(candidate, name) == 0) {
            *type = (ferry_operator_type)code;
            return true;
        }
    }
    return false;
}

const char *ferry_type_name(ferry_type type) {
    static const char names[][14] = {
        [FERRY_FLOAT32] = "float32",
        [FERRY_FLOAT16] = "float16",
        [FERRY_FLOAT64] = "float64",
        [FERRY_BFLOAT16] = "bfloat16",
        [FERRY_FLOAT8_E4M3FN] = "float8_e4m3fn",
        [FERRY_FLOAT8_E5M2] = "float8_e5m2",
        [FERRY_INT2] = "int2",
        [FERRY_INT4] = "int4",
        [FERRY_INT8] = "int8",
        [FERRY_INT16] = "int16",
        [FERRY_INT32] = "int32",
        [FERRY_INT64] = "int64",
        [FERRY_UINT4] = "uint4",
        [FERRY_UINT8] = "uint8",
        [FERRY_UINT16] = "uint16",
        [FERRY_UINT32] = "uint32",
        [FERRY_UINT64] = "uint64",
        [FERRY_BOOL] = "bool",
        [FERRY_COMPLEX64] = "complex64",
        [FERRY_COMPLEX128] = "complex128",
        [FERRY_STRING] = "string",
        [FERRY_RESOURCE] = "resource",
        [FERRY_VARIANT] = "variant",
    };
    return ferry_type_bits(type) ? names[type] : "unknown";
}
