/* The operators of text models: tables, hashes, grams and bags of words. */
#include "graph/grams.h"
#include "graph/shapes/rules.h"

/* The types were held against the table's when the session opened. */
ferry_status infer_table_import(inference *in) {
    return require_count(in, rule_input(in, 2), "the list of values",
                         ferry_tensor_elements(in->data));
}

ferry_status infer_table_find(inference *in) {
    REQUIRE(in, ferry_tensor_elements(in->data) > 0, "its default value is empty");
    output_shape(in, &rule_input(in, 1)->shape);
    return FERRY_OK;
}

ferry_status infer_table_size(inference *in) {
    output_shape(in, &FERRY_SHAPE(1));
    return FERRY_OK;
}

/* The first output is as long as it can be, and the kernel shortens it. */
ferry_status infer_unique(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 1, 1));
    return require_indices(in, in->operands->outputs[1], "the second output");
}

ferry_status infer_skip_gram(inference *in) {
    const ferry_params *params = in->params;
    FERRY_TRY(require_count(in, in->data, "the input", 1));
    REQUIRE(in, params->count > 0 && params->radius >= 0, "a gram cannot have %d words and skip %d",
            params->count, params->radius);
    grams found = {0};
    REFUSE_UNLESS(
        in,
        params->count <= MOST_GRAM_WORDS &&
            grams_find(&found, *(const ferry_string *)in->operands->input_data[0], params),
        FERRY_OVER_LIMIT, "its grams pass the limit of %d words each, or %d bytes in all",
        MOST_GRAM_WORDS, MOST_GRAM_BYTES);
    output_shape(in, &FERRY_SHAPE((int32_t)found.count));
    return FERRY_OK;
}

ferry_status infer_lsh_projection(inference *in) {
    const ferry_tensor *items = rule_input(in, 1), *weights = rule_input(in, 2);
    FERRY_TRY(require_type(in, in->operands->outputs[0], "the output", FERRY_INT32));
    FERRY_TRY(require_rank(in, in->data, "the matrix of seeds", 2, 2));
    FERRY_TRY(require_rank(in, items, "the input", 1, FERRY_MAX_RANK));
    REQUIRE(in, in->params->mode == 1 || in->params->mode == 2, "it is neither sparse nor dense");
    REQUIRE(in, in->dims[1] <= 32, "a hash has %d bits, and at most 32 fit", (int)in->dims[1]);
    REQUIRE(in, items->shape.dims[0] > 0 && ferry_type_bits(items->type) >= 8,
            "its input must have items of whole bytes");
    if (weights) {
        FERRY_TRY(require_type(in, weights, "the list of weights", FERRY_FLOAT32));
        FERRY_TRY(require_count(in, weights, "the list of weights", (size_t)items->shape.dims[0]));
    }
    in->rank = 1;
    in->dims[0] *= in->params->mode == 2 ? in->dims[1] : 1;
    return FERRY_OK;
}

/* The inputs: ids, their places in a sparse tensor, its shape, their weights, and the table. */
ferry_status infer_sparse_lookup(inference *in) {
    const ferry_tensor *ids = rule_input(in, 0), *places = rule_input(in, 1);
    int32_t count = (int32_t)ferry_tensor_elements(ids);
    REQUIRE(in, (uint32_t)in->params->mode <= 2, "combiner %d is unknown", in->params->mode);
    FERRY_TRY(require_rank(in, in->data, "the table", 2, FERRY_MAX_RANK));
    FERRY_TRY(require_indices(in, ids, "the list of ids"));
    FERRY_TRY(require_indices(in, places, "the index tensor"));
    FERRY_TRY(require_type(in, rule_input(in, 3), "the list of weights", FERRY_FLOAT32));
    FERRY_TRY(require_count(in, rule_input(in, 3), "the list of weights", (size_t)count));
    FERRY_TRY(read_output_shape(in, 2));
    REQUIRE(in, in->rank > 0, "the sparse tensor has no axes");
    FERRY_TRY(require_shape(in, places, "the index tensor", FERRY_SHAPE(count, in->rank)));
    in->rank--;
    return output_append(in, &in->data->shape, 1, in->data->shape.rank);
}
