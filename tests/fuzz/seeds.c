/* A recipe is a list of operators split by '|', each a name and its inputs:
 *   x, b, n  an input of that shape: real, bool or int32
 *   t, u     the same, of strings or uint64
 *   w, c, v  weights, a bias or a variable of that shape
 *   i, p, s  an int32 vector, matrix of pairs or scalar with those values
 *   ^, <, -  the last result, the one before it, and an absent input */
#include "seeds.h"

#include "base/memory.h"
#include "graph/operator_table.h"

#include <string.h>

#define GATES(shape) " w" shape " w" shape " w" shape " w" shape
#define DIRECTION GATES("3,4") GATES("3,3") " - - - c3 c3 c3 c3 - -"
#define LSTM_INPUTS DIRECTION " v2,3 v2,3"

static const char *const recipes[] = {
    "PAD x1,6,7,4 p0,0,1,1,1,1,0,0|CONV_2D ^ w8,3,3,4 c8|CONV_2D ^ w8,1,1,8 c8|ADD ^ <|RELU6 ^",
    "CONV_2D x1,9,9,3 w16,1,1,3 c16|DEPTHWISE_CONV_2D ^ w1,3,3,16 c16|CONV_2D ^ w4,1,1,16 -",
    ("CONV_2D x2,8,8,16 w16,3,3,16 c16|MAX_POOL_2D ^|RESHAPE ^ i2,-1|FULLY_CONNECTED ^ w3,1024 "
     "c3|SOFTMAX ^"),
    "DEPTHWISE_CONV_2D x1,5,5,2 w1,5,5,6 c6|HARD_SWISH ^|MEAN ^ i1,2|LOGISTIC ^",
    "TRANSPOSE_CONV i1,4,4,2 w2,2,2,3 x1,4,4,3 c2|PRELU ^ w2|AVERAGE_POOL_2D ^",
    "TRANSPOSE_CONV - w2,2,2,3 x1,4,4,3 c2|L2_POOL_2D ^",
    "FULLY_CONNECTED x4,5 w5,5 -|TANH ^|MUL ^ <|SUB ^ w5|GELU ^",
    "BATCH_MATMUL x2,3,4 x2,4,3|SOFTMAX ^|BATCH_MATMUL ^ w3,5|TRANSPOSE ^ i2,0,1",
    "MEAN x2,1,4 i2|SQUARED_DIFFERENCE ^ x2,3|RSQRT ^|DIV ^ w3|LEAKY_RELU ^",
    "ABS x2,3|SHAPE ^|REVERSE_V2 ^ i0|RESHAPE x6 ^",
    "MAXIMUM x2,1,3 x4,1|MINIMUM ^ w3|NEG ^|EXP ^|LOG ^|SQRT ^",
    "FLOOR_DIV n3 n3|FLOOR_MOD ^ n1|POW ^ i2|ADD_N ^ < ^",
    "LESS x2,3 x3|LOGICAL_OR ^ b3|SELECT_V2 ^ x2,3 x1",
    "SELECT b2 x2,3 x2,3|CUMSUM ^ s1",
    "SUM x2,3,4 i-1|REDUCE_MAX ^ i0|REDUCE_PROD ^ i0",
    "REDUCE_ANY b2,3 i1|WHERE ^",
    "ARG_MAX x2,3 s1|ONE_HOT ^ s3 w w",
    "TOPK_V2 x2,5 s2|LOG_SOFTMAX ^|L2_NORMALIZATION ^",
    "LOCAL_RESPONSE_NORMALIZATION x1,2,2,4|INSTANCE_NORM ^ w4 w4|RMS_NORM ^ w4",
    "RFFT2D x3,1,6 i1,8|TRANSPOSE ^ i2,1,0|COMPLEX_ABS ^",
    "RFFT2D x3,5 i4,4|REAL ^|IMAG <|ADD ^ <",
    "ROPE x1,2,1,4 w1,1,1,4 w1,1,1,4",
    "EXPAND_DIMS x2,3 s1|TILE ^ i1,1,2|SQUEEZE ^|MIRROR_PAD ^ p1,1,2,0",
    "RANGE s0 n s1|BROADCAST_TO ^ i2,1",
    "FILL n2 w|BROADCAST_ARGS n2 n1",
    "RESIZE_BILINEAR x1,3,4,2 i5,7|RESIZE_NEAREST_NEIGHBOR ^ i4,4",
    "SPACE_TO_DEPTH x1,4,4,2|DEPTH_TO_SPACE ^",
    "SPACE_TO_BATCH_ND x1,3,4,2 i2,2 p1,0,0,0|BATCH_TO_SPACE_ND ^ i2,2 p0,1,0,0",
    "CONCATENATION x2,3 x2,3|SPLIT s0 ^|PACK ^ ^|UNPACK ^",
    "SPLIT_V x2,5 i2,-1 s1|SLICE ^ i0,1 i-1,1|PADV2 ^ p1,0,0,2 w",
    "STRIDED_SLICE x4,5,3 i0,4,0 i3,0,3 i2,-1,1|DYNAMIC_UPDATE_SLICE ^ x1,2,2 n3",
    "GATHER x5,3 n2|GATHER_ND ^ n1,2",
    "SCATTER_ND n2,1 x2,3 i4,3",
    "SPARSE_TO_DENSE n2,2 i3,3 x2 w",
    "SEGMENT_SUM x3,2 i0,0,2|UNSORTED_SEGMENT_SUM ^ n3 s4|UNSORTED_SEGMENT_MAX ^ n4,2 s3",
    "UNSORTED_SEGMENT_PROD x3,2 n3 s2|UNSORTED_SEGMENT_MIN ^ n2 s3",
    "MATRIX_DIAG x2,3|MATRIX_SET_DIAG ^ x2,3|REVERSE_SEQUENCE ^ n3|DILATE ^ i1,2,3 w",
    "FAKE_QUANT x2,3|BUCKETIZE ^|RIGHT_SHIFT ^ n3|BITCAST ^",
    "STABLEHLO_ADD x3 x3|STABLEHLO_MULTIPLY ^ w3|STABLEHLO_MAXIMUM ^ <|STABLEHLO_MINIMUM ^ <",
    "STABLEHLO_GATHER x5,3 n2,1|STABLEHLO_SCATTER x4,3 n2,1 ^",
    "NON_MAX_SUPPRESSION_V4 x5,4 x5 s3 c x",
    "NON_MAX_SUPPRESSION_V5 x5,4 x5 s3 c x c",
    "CONV_3D x1,3,4,4,2 w2,3,1,2,3 c3|CONV_3D_TRANSPOSE i1,3,4,4,2 w2,2,2,2,3 ^ c2",
    "EMBEDDING_LOOKUP n3 w5,4",
    "HASHTABLE_LOOKUP n2 i1,2,5 w3,2",
    "LSTM x2,4" LSTM_INPUTS,
    "UNIDIRECTIONAL_SEQUENCE_LSTM x2,5,4" LSTM_INPUTS,
    "RNN x2,4 w3,4 w3,3 c3 v2,3",
    "UNIDIRECTIONAL_SEQUENCE_RNN x2,5,4 w3,4 w3,3 c3 v2,3",
    ("BIDIRECTIONAL_SEQUENCE_LSTM x2,5,4" DIRECTION DIRECTION
     " v2,3 v2,3 v2,3 v2,3 x2,5,2" GATES("3,2") GATES("3,2")),
    "BIDIRECTIONAL_SEQUENCE_RNN x2,5,4 w3,4 w3,3 c3 v2,3 w2,1 w2,2 c2 v2,2 x2,5,1 - -",
    "STABLEHLO_PAD x3,4 w|STABLEHLO_REDUCE_WINDOW ^ c|REDUCE_WINDOW ^ c i2,1 i1,2 i1,1",
    "STABLEHLO_AND n3 n3|STABLEHLO_SHIFT_LEFT ^ n3|UNIQUE ^|LSH_PROJECTION x2,3 ^",
    "RANDOM_UNIFORM i2,3|RANDOM_STANDARD_NORMAL i3|ADD ^ <|MULTINOMIAL ^ s2",
    "STABLEHLO_RNG_BIT_GENERATOR u2",
    "EMBEDDING_LOOKUP_SPARSE n3 n3,2 i3,3 w3 w5,4",
    "GATHER t2,3 i1|SLICE ^ i0,1 i1,1|SKIP_GRAM ^|TILE ^ i2|UNIQUE ^|EQUAL ^ t1",
    "SVDF x2,4 w3,4 w3,5 c3 v2,15",
    "GRU x5,1,4 w9,3 c9 w9,4 c9 w1,3",
};

/* Each recipe is made with these activations and weights. */
static const struct {
    ferry_type real, weights, bias;
} forms[] = {
    {FERRY_FLOAT32, FERRY_FLOAT32, FERRY_FLOAT32}, {FERRY_INT8, FERRY_INT8, FERRY_INT32},
    {FERRY_UINT8, FERRY_UINT8, FERRY_INT32},       {FERRY_INT16, FERRY_INT8, FERRY_INT64},
    {FERRY_FLOAT32, FERRY_INT8, FERRY_FLOAT32},    {FERRY_FLOAT32, FERRY_INT4, FERRY_FLOAT32},
};

enum { FORMS = COUNT_OF(forms), MOST_VALUES = 4096, MOST_INPUTS = 48 };

static int32_t add_real(ferry_builder *b, char kind, ferry_type type, ferry_shape shape) {
    static float values[MOST_VALUES];
    for (int i = 0; i < MOST_VALUES; i++)
        values[i] = (float)(i % 7 - 3) / 4;
    static const int64_t zeros[MOST_VALUES];
    const void *data = kind == 'c' ? (const void *)zeros : values;
    int32_t id = kind == 'x'
                     ? ferry_builder_input(b, "x", type, shape)
                     : ferry_builder_tensor(b, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                               .name = "w",
                                                               .type = type,
                                                               .shape = shape,
                                                               .is_variable = kind == 'v',
                                                               .data = kind == 'v' ? NULL : data});
    if (type != FERRY_FLOAT32)
        ferry_builder_quantize(b, id, (ferry_quantization){1, 0, &(float){0.0625F}});
    return id;
}

static int32_t add_operand(ferry_builder *b, char *word, int32_t form, const int32_t results[2]) {
    char kind = *word++;
    ferry_shape list = {0};
    for (; *word; word += *word == ',')
        list.dims[list.rank++] = (int32_t)strtol(word, &word, 10);
    switch (kind) {
    case '-':
        return FERRY_NO_TENSOR;
    case '^':
    case '<':
        return results[kind == '<'];
    case 't':
    case 'u':
        return ferry_builder_input(b, "t", kind == 't' ? FERRY_STRING : FERRY_UINT64, list);
    case 'b':
    case 'n':
        return ferry_builder_input(b, "n", kind == 'b' ? FERRY_BOOL : FERRY_INT32, list);
    case 'i':
        return ferry_builder_integers(b, list.dims, list.rank);
    case 'p':
    case 's':
        return ferry_builder_constant(b, "", FERRY_INT32,
                                      kind == 's' ? FERRY_SCALAR : FERRY_SHAPE(list.rank / 2, 2),
                                      list.dims);
    default:
        return add_real(b, kind,
                        kind == 'w'   ? forms[form].weights
                        : kind == 'c' ? forms[form].bias
                                      : forms[form].real,
                        list);
    }
}

/* A gather or a scatter of whole rows of 3. A scatter's subgraph gives the update. */
static ferry_params row_params(ferry_builder *b, ferry_operator_type type) {
    ferry_params params = *FERRY_PARAMS(.axis = 1, .dims = {2, {1, 3}}, .window_axes = {1, {1}},
                                        .dropped_axes = {1, {0}}, .indexed_axes = {1, {0}});
    if (type == FERRY_OP_STABLEHLO_SCATTER) {
        params.subgraphs[0] = ferry_builder_add_subgraph(b, "combiner");
        ferry_builder_input(b, "old", FERRY_FLOAT32, FERRY_SCALAR);
        ferry_builder_output(b, ferry_builder_input(b, "update", FERRY_FLOAT32, FERRY_SCALAR));
        ferry_builder_select_subgraph(b, 0);
    }
    return params;
}

static ferry_params window_params(ferry_builder *b, ferry_operator_type type) {
    ferry_params params = *FERRY_PARAMS(.dims = {2, {2, 2}}, .low_padding = {2, {1, -1}},
                                        .spacing = {2, {1, 2}}, .mode = FERRY_COMBINE_ADD);
    if (type == FERRY_OP_STABLEHLO_REDUCE_WINDOW) {
        params.subgraphs[0] = ferry_builder_add_subgraph(b, "combiner");
        int32_t old = ferry_builder_input(b, "old", FERRY_FLOAT32, FERRY_SCALAR);
        int32_t next = ferry_builder_input(b, "next", FERRY_FLOAT32, FERRY_SCALAR);
        ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(old, next), NULL));
        ferry_builder_select_subgraph(b, 0);
    }
    return params;
}

static ferry_params params_for(ferry_builder *b, ferry_operator_type type) {
    switch (type) {
    case FERRY_OP_STABLEHLO_GATHER:
    case FERRY_OP_STABLEHLO_SCATTER:
        return row_params(b, type);
    case FERRY_OP_STABLEHLO_PAD:
    case FERRY_OP_STABLEHLO_REDUCE_WINDOW:
        return window_params(b, type);
    case FERRY_OP_REDUCE_WINDOW:
    case FERRY_OP_LSH_PROJECTION:
    case FERRY_OP_STABLEHLO_RNG_BIT_GENERATOR:
    case FERRY_OP_SKIP_GRAM:
        return *FERRY_PARAMS(.mode = 1, .count = 2, .dims = {1, {5}}, .out_type = FERRY_INT32,
                             .all_ngrams = true);
    case FERRY_OP_FAKE_QUANT:
        return *FERRY_PARAMS(.alpha = -1, .beta = 1, .count = 8);
    case FERRY_OP_REVERSE_SEQUENCE:
        return *FERRY_PARAMS(.batch_dims = 1);
    default:
        return *FERRY_PARAMS(.filter_h = 2, .filter_w = 2, .block_size = 2, .rank = 1, .radius = 1,
                             .bias = 1, .alpha = 0.5F, .count = type == FERRY_OP_SPLIT ? 2 : 0);
    }
}

static void follow_recipe(ferry_builder *b, const char *recipe, int32_t form) {
    char text[512];
    snprintf(text, sizeof text, "%s", recipe);
    int32_t results[2] = {0};
    for (char *steps = text; steps;) {
        char *words = strsep(&steps, "|");
        ferry_operator_type type = FERRY_OP_CUSTOM;
        operator_from_name(strsep(&words, " "), &type);
        int32_t inputs[MOST_INPUTS];
        int32_t count = 0;
        while (words)
            inputs[count++] = add_operand(b, strsep(&words, " "), form, results);
        results[1] = results[0];
        ferry_params params = params_for(b, type);
        results[0] = ferry_builder_apply(b, type, inputs, count, &params);
    }
    ferry_builder_output(b, results[0]);
}

static void add_control(ferry_builder *b, ferry_operator_type type, const int32_t *inputs,
                        int32_t count, int32_t first, int32_t second) {
    int32_t output = ferry_builder_tensor(b, ferry_builder_get(b, inputs[count - 1]));
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = type,
                                                .inputs = inputs,
                                                .input_count = count,
                                                .outputs = &output,
                                                .output_count = 1,
                                                .params.subgraphs = {first, second}});
    ferry_builder_output(b, output);
}

static void add_plain(ferry_builder *b, ferry_operator op) {
    op.size = sizeof op;
    ferry_builder_operator(b, &op);
}

/* Assigns `value` to the one resource variable, and returns what it held before, if that is asked.
 */
static int32_t exchange(ferry_builder *b, int32_t value, bool reads) {
    ferry_tensor like = {.size = sizeof like, .name = "", .type = FERRY_RESOURCE};
    int32_t ids[] = {ferry_builder_tensor(b, &like), value}, old = FERRY_NO_TENSOR;
    add_plain(b, (ferry_operator){.type = FERRY_OP_VAR_HANDLE,
                                  .output_count = 1,
                                  .outputs = ids,
                                  .custom_name = "last"});
    if (reads) {
        old = ferry_builder_tensor(b, ferry_builder_get(b, value));
        add_plain(b, (ferry_operator){.type = FERRY_OP_READ_VARIABLE,
                                      .input_count = 1,
                                      .output_count = 1,
                                      .inputs = ids,
                                      .outputs = &old});
    }
    add_plain(b,
              (ferry_operator){.type = FERRY_OP_ASSIGN_VARIABLE, .input_count = 2, .inputs = ids});
    return old;
}

/* Each run gives the input of the run before. */
static void make_delay(ferry_builder *b) {
    add_plain(b, (ferry_operator){.type = FERRY_OP_CALL_ONCE, .params.subgraphs = {1}});
    int32_t n = ferry_builder_input(b, "n", FERRY_INT32, FERRY_SHAPE(1));
    ferry_builder_output(b, exchange(b, n, true));
    ferry_builder_add_subgraph(b, "initial");
    exchange(b, ferry_builder_integers(b, FERRY_LIST(7)), false);
}

/* A table is filled and read, and its answer chooses a branch. */
static void make_table(ferry_builder *b) {
    ferry_tensor like = {.size = sizeof like, .name = "", .type = FERRY_RESOURCE};
    int32_t handle = ferry_builder_tensor(b, &like);
    add_plain(b, (ferry_operator){.type = FERRY_OP_HASHTABLE,
                                  .output_count = 1,
                                  .outputs = &handle,
                                  .params = {.key_type = FERRY_STRING, .out_type = FERRY_INT64}});
    int32_t entries[] = {
        handle,
        ferry_builder_constant(b, "", FERRY_STRING, FERRY_SHAPE(2),
                               (ferry_string[]){{"a", 1}, {"", 0}}),
        ferry_builder_constant(b, "", FERRY_INT64, FERRY_SHAPE(2), (int64_t[]){1, 0})};
    add_plain(b, (ferry_operator){
                     .type = FERRY_OP_HASHTABLE_IMPORT, .input_count = 3, .inputs = entries});
    int32_t size = ferry_builder_apply(b, FERRY_OP_HASHTABLE_SIZE, &handle, 1,
                                       FERRY_PARAMS(.out_type = FERRY_INT64));
    int32_t key = ferry_builder_input(b, "key", FERRY_STRING, FERRY_SHAPE(1));
    int32_t found =
        ferry_builder_apply(b, FERRY_OP_HASHTABLE_FIND, FERRY_LIST(handle, key, size), NULL);
    int32_t index =
        ferry_builder_apply(b, FERRY_OP_CAST, &found, 1, FERRY_PARAMS(.out_type = FERRY_INT32));
    int32_t output = ferry_builder_tensor(b, ferry_builder_get(b, index));
    add_plain(b, (ferry_operator){.type = FERRY_OP_STABLEHLO_CASE,
                                  .input_count = 2,
                                  .inputs = (int32_t[]){index, index},
                                  .output_count = 1,
                                  .outputs = &output,
                                  .custom_options = (const uint8_t *)(int32_t[]){1, 1},
                                  .custom_option_bytes = 2 * sizeof(int32_t)});
    ferry_builder_output(b, output);
    ferry_builder_add_subgraph(b, "branch");
    follow_recipe(b, "NEG n1", 0);
}

/* while (n < 9) n = true ? n + 2 : -n, with the negation in a composite */
static void make_loop(ferry_builder *b) {
    add_control(b, FERRY_OP_WHILE,
                FERRY_LIST(ferry_builder_input(b, "n", FERRY_INT32, FERRY_SHAPE(1))), 1, 2);
    ferry_builder_add_subgraph(b, "condition");
    follow_recipe(b, "LESS n1 i9", 0);
    ferry_builder_add_subgraph(b, "body");
    int32_t yes = ferry_builder_constant(b, "yes", FERRY_BOOL, FERRY_SCALAR, &(bool){true});
    add_control(b, FERRY_OP_IF,
                FERRY_LIST(yes, ferry_builder_input(b, "n", FERRY_INT32, FERRY_SHAPE(1))), 3, 4);
    ferry_builder_add_subgraph(b, "then");
    follow_recipe(b, "ADD n1 i2", 0);
    ferry_builder_add_subgraph(b, "else");
    add_control(b, FERRY_OP_STABLEHLO_COMPOSITE,
                FERRY_LIST(ferry_builder_input(b, "n", FERRY_INT32, FERRY_SHAPE(1))), 5, 0);
    ferry_builder_add_subgraph(b, "decomposition");
    follow_recipe(b, "NEG n1", 0);
}

int32_t seed_count(void) {
    return COUNT_OF(recipes) * FORMS + 3;
}

ferry_model *seed_model(int32_t index) {
    ferry_builder *b = ferry_builder_create(NULL);
    ferry_builder_signature(b, "serve");
    ferry_builder_metadata(
        b, index % 2 ? "TFLITE_METADATA" : "CIRCLE_TRAINING",
        index % 2 ? "\14\0\0\0M001\4\0\4\0\4\0\0" : "\14\0\0\0CTR0\4\0\4\0\4\0\0", 16);
    if (index < (int32_t)COUNT_OF(recipes) * FORMS)
        follow_recipe(b, recipes[index / FORMS], index % FORMS);
    else if (index < seed_count() - 2)
        make_table(b);
    else if (index < seed_count() - 1)
        make_delay(b);
    else
        make_loop(b);
    ferry_model *model = NULL;
    ferry_error error;
    ferry_status status = ferry_builder_finish(b, &model, &error);
    if (index % FORMS == 0)
        require_success(status, &error);
    return model;
}
