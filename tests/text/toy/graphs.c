#include "format/writer.h"
#include "text/toy/toy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APPLY(type, ...) ferry_builder_apply(b, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), NULL)

static int32_t shaped(ferry_builder *b, int32_t x, ferry_shape shape) {
    return APPLY(RESHAPE, x, ferry_builder_integers(b, shape.dims, shape.rank));
}

static int32_t integer(ferry_builder *b, int32_t value) {
    return ferry_builder_integers(b, &value, 1);
}

static int32_t real(ferry_builder *b, float value) {
    return ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SCALAR, &value);
}

static int32_t as_float(ferry_builder *b, int32_t x) {
    return ferry_builder_apply(b, FERRY_OP_CAST, FERRY_LIST(x),
                               FERRY_PARAMS(.out_type = FERRY_FLOAT32));
}

static int32_t counting(ferry_builder *b, int32_t count) {
    int32_t values[TOY_VOCABULARY];
    for (int32_t i = 0; i < count; i++)
        values[i] = i;
    return ferry_builder_integers(b, values, count);
}

static int32_t element(ferry_builder *b, int32_t vector, int32_t index) {
    return APPLY(SLICE, vector, integer(b, index), integer(b, 1));
}

static void give(ferry_builder *b, const char *name, int32_t tensor) {
    ferry_builder_rename(b, tensor, name);
    ferry_builder_output(b, tensor);
}

/* 1 where a row may look, and otherwise 0. */
static int32_t mask_input(ferry_builder *b, const char *name, bool is_bool, int32_t rows,
                          int32_t columns) {
    int32_t mask = ferry_builder_input(b, name, is_bool ? FERRY_BOOL : FERRY_FLOAT32,
                                       FERRY_SHAPE(1, 1, rows, columns));
    return shaped(b, is_bool ? as_float(b, mask) : APPLY(EXP, mask), FERRY_SHAPE(rows, columns));
}

static int32_t attend(ferry_builder *b, int32_t seen, int32_t values) {
    return APPLY(SUM, APPLY(MUL, seen, values), integer(b, 1));
}

/* As litert-torch writes it: a row of the pad token leaves the ring alone. */
static int32_t ring_layer(ferry_builder *b, int32_t x, int32_t positions, int32_t rows) {
    int32_t ring = ferry_builder_input(b, "first", FERRY_FLOAT32, FERRY_SHAPE(TOY_RING));
    int32_t column = shaped(b, x, FERRY_SHAPE(rows, 1));
    int32_t places =
        shaped(b, APPLY(FLOOR_MOD, positions, integer(b, TOY_RING)), FERRY_SHAPE(rows, 1));
    int32_t routes = APPLY(MUL, as_float(b, APPLY(EQUAL, places, counting(b, TOY_RING))),
                           as_float(b, APPLY(NOT_EQUAL, column, real(b, TOY_PAD))));
    int32_t kept = APPLY(MUL, ring, APPLY(SUB, real(b, 1), APPLY(SUM, routes, integer(b, 0))));
    int32_t written = APPLY(ADD, kept, APPLY(SUM, APPLY(MUL, routes, column), integer(b, 0)));
    int32_t sums =
        attend(b, mask_input(b, "local_mask", false, rows, TOY_RING + (rows > 1 ? rows : 0)),
               rows > 1 ? APPLY(CONCATENATION, ring, x) : written);
    give(b, "first", written);
    return sums;
}

/* As litert-torch writes it: only a prefill skips the pad token. */
static int32_t recurrent_layer(ferry_builder *b, int32_t x, int32_t rows) {
    int32_t state = ferry_builder_input(b, "first", FERRY_FLOAT32, FERRY_SHAPE(TOY_WIDTH));
    if (rows > 1)
        x = APPLY(MUL, x, as_float(b, APPLY(NOT_EQUAL, x, real(b, TOY_END))));
    int32_t column = shaped(b, counting(b, rows), FERRY_SHAPE(rows, 1));
    int32_t sums = attend(b, as_float(b, APPLY(LESS_EQUAL, counting(b, rows), column)), x);
    give(b, "first", APPLY(ADD, state, element(b, sums, rows - 1)));
    return APPLY(ADD, sums, element(b, state, 0));
}

static int32_t layer(ferry_builder *b, const char *name, int32_t x, int32_t start, int32_t seen) {
    int32_t cache = ferry_builder_input(b, name, FERRY_FLOAT32, FERRY_SHAPE(TOY_WIDTH));
    int32_t written = APPLY(DYNAMIC_UPDATE_SLICE, cache, x, start);
    give(b, name, written);
    return attend(b, seen, written);
}

static int32_t token_values(ferry_builder *b, toy_form form, int32_t rows) {
    if (form != TOY_EMBEDDERS)
        return shaped(
            b, as_float(b, ferry_builder_input(b, "tokens", FERRY_INT32, FERRY_SHAPE(1, rows))),
            FERRY_SHAPE(rows));
    ferry_shape shape = FERRY_SHAPE(1, rows, 1);
    int32_t thrice = ferry_builder_input(b, "embeddings", FERRY_FLOAT32, shape);
    int32_t twice = ferry_builder_input(b, "per_layer_embeddings", FERRY_FLOAT32, shape);
    return shaped(b, APPLY(SUB, thrice, twice), FERRY_SHAPE(rows));
}

static void give_logits(ferry_builder *b, const toy *wanted, int32_t total, int32_t position) {
    const char *text = wanted->script ? wanted->script : "?";
    int32_t script[TOY_WIDTH];
    for (int32_t i = 0; i < TOY_WIDTH; i++) {
        int32_t since = i + 1 > wanted->script_at ? i + 1 - wanted->script_at : 0;
        unsigned char byte = (unsigned char)text[(size_t)since % strlen(text)];
        script[i] = byte < TOY_FIRST_BYTE ? byte : TOY_FIRST_BYTE + byte;
    }
    int32_t next = APPLY(GATHER, ferry_builder_integers(b, script, TOY_WIDTH), position);
    int32_t peak = as_float(b, APPLY(EQUAL, next, counting(b, TOY_VOCABULARY)));
    give(b, "logits",
         shaped(b, APPLY(ADD, APPLY(MUL, peak, real(b, TOY_PEAK)), total),
                FERRY_SHAPE(1, 1, TOY_VOCABULARY)));
}

static void add_signature(ferry_builder *b, const toy *wanted, const char *key, int32_t rows) {
    toy_form form = wanted->form;
    int32_t x = token_values(b, form, rows);
    int32_t positions = ferry_builder_input(b, "input_pos", FERRY_INT32, FERRY_SHAPE(rows));
    int32_t start = element(b, positions, 0), last = element(b, positions, rows - 1);
    if (form == TOY_PARAMETERS) {
        int32_t all = ferry_builder_input(b, "param_tensor", FERRY_INT32, FERRY_SHAPE(7));
        start = element(b, all, 0);
        last = APPLY(SUB, element(b, all, 1), integer(b, 1));
    }
    int32_t seen = form == TOY_NO_MASK
                       ? as_float(b, APPLY(LESS_EQUAL, counting(b, TOY_WIDTH),
                                           shaped(b, positions, FERRY_SHAPE(rows, 1))))
                       : mask_input(b, "mask", form == TOY_BOOL_MASK, rows, TOY_WIDTH);
    int32_t sums = form == TOY_RING_CACHE  ? ring_layer(b, x, positions, rows)
                   : form == TOY_RECURRENT ? recurrent_layer(b, x, rows)
                                           : layer(b, "first", x, start, seen);
    int32_t totals = layer(b, "second", sums, start, seen);
    if (rows == 1 || form == TOY_PARAMETERS)
        give_logits(b, wanted, element(b, totals, rows - 1), last);
    ferry_builder_signature(b, key);
}

static file_piece saved(ferry_builder *b) {
    ferry_model *model = NULL;
    ferry_error error;
    draft file = {.descriptor = memfd_create("toy", MFD_CLOEXEC)};
    if (ferry_builder_finish(b, &model, &error) != FERRY_OK ||
        model_write(model, false, &file, &error) != FERRY_OK) {
        fprintf(stderr, "%s\n", error.message);
        abort();
    }
    size_t bytes = (size_t)file.bytes;
    void *data = malloc(bytes);
    if (!data || pread(file.descriptor, data, bytes, 0) != (ssize_t)bytes)
        abort();
    close(file.descriptor);
    ferry_model_destroy(model);
    return (file_piece){data, bytes};
}

file_piece toy_decoder(const toy *wanted) {
    ferry_builder *b = ferry_builder_create(NULL);
    add_signature(b, wanted, "prefill_6", 6);
    ferry_builder_add_subgraph(b, "prefill_32");
    add_signature(b, wanted, "prefill_32", 32);
    ferry_builder_add_subgraph(b, "decode");
    add_signature(b, wanted, "decode", 1);
    return saved(b);
}

file_piece toy_embedder(float scale) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t token = ferry_builder_input(b, "token_ids", FERRY_INT32, FERRY_SHAPE(1, 1));
    give(b, "embeddings", APPLY(MUL, as_float(b, token), real(b, scale)));
    ferry_builder_signature(b, "embedder");
    return saved(b);
}

float toy_total(toy_form form, const int32_t *tokens, int32_t count) {
    int32_t total = 0, window = form == TOY_RING_CACHE ? TOY_WINDOW : count;
    for (int32_t row = 0; row < count; row++)
        for (int32_t i = row; i >= 0 && i > row - window; i--)
            total += tokens[i];
    return (float)total;
}
