/* The Fourier transform. */
#include "graph/shapes/rules.h"

/* The last two axes are cut, or padded with zeros, to the transform's lengths. */
ferry_status infer_rfft(inference *in) {
    int64_t lengths[2] = {0};
    FERRY_TRY(require_rank(in, in->data, "the input", 2, FERRY_MAX_RANK));
    FERRY_TRY(require_type(in, in->operands->outputs[0], "the output", FERRY_COMPLEX64));
    FERRY_TRY(read_integers(in, 1, "the list of lengths", 2, lengths));
    for (int32_t i = 0; i < 2; i++)
        REFUSE_UNLESS(in, lengths[i] > 0 && (lengths[i] & (lengths[i] - 1)) == 0, FERRY_UNSUPPORTED,
                      "the transform's length is %lld, but must be a power of two",
                      (long long)lengths[i]);
    REFUSE_UNLESS(in, lengths[0] <= LONGEST_TRANSFORM && lengths[1] <= LONGEST_TRANSFORM,
                  FERRY_OVER_LIMIT, "the transform passes the limit of %d points along an axis",
                  LONGEST_TRANSFORM);
    in->dims[in->rank - 2] = lengths[0];
    in->dims[in->rank - 1] = lengths[1] / 2 + 1;
    return FERRY_OK;
}

ferry_status infer_complex_part(inference *in) {
    return require_type(in, in->operands->outputs[0], "the output", type_of_parts(in->data->type));
}
