/* The operators of text models: distinct values, grams, hashes and bags of words. */
#include "base/hash.h"
#include "base/size.h"
#include "base/strings.h"
#include "graph/grams.h"
#include "reference/farm_hash.h"
#include "reference/kernels.h"

#include <string.h>

/* Equal values have equal bytes, which may lie in `room`. */
static ferry_string bytes_of(const operand *x, size_t index, double *room) {
    if (x->type == FERRY_STRING)
        return get_string(x, index);
    if (x->type == FERRY_FLOAT32) {
        *room = get_real(x, index) == 0 ? 0 : get_real(x, index);
        return (ferry_string){(const char *)room, sizeof *room};
    }
    size_t width = ferry_type_bits(x->type) / 8;
    return (ferry_string){(const char *)x->data + index * width, width};
}

size_t unique_scratch_bytes(const ferry_operands *operands) {
    return size_times(ferry_tensor_elements(operands->inputs[0]), 2 * sizeof(uint32_t));
}

/* A slot holds 0, or 1 more than a value's place in the output. No NaN is like another. */
ferry_status reference_unique(const kernel_call *call) {
    operand indices = operand_output(call->operands, 1);
    uint32_t *slots = memset(call->operands->scratch, 0, unique_scratch_bytes(call->operands));
    size_t slot_count = 2 * call->x.count;
    uint32_t found = 0;
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        double rooms[2];
        ferry_string value = bytes_of(&call->x, i, &rooms[0]);
        size_t at = (size_t)(hash_bytes(0, value.data, value.bytes) % slot_count);
        uint32_t apart = 0;
        bool is_nan = call->x.type == FERRY_FLOAT32 && isnan(rooms[0]);
        while (!is_nan && slots[at] &&
               string_compare(value, bytes_of(&call->y, slots[at] - 1, &rooms[1])) != 0)
            at = (at + 1) % slot_count;
        uint32_t *slot = is_nan ? &apart : &slots[at];
        if (!*slot) {
            copy_elements(&call->y, found, &call->x, i, 1);
            *slot = ++found;
        }
        set_integer(&indices, i, *slot - 1);
    }
    call->operands->outputs[0]->shape.dims[0] = (int32_t)found;
    return FERRY_OK;
}

size_t skip_gram_scratch_bytes(const ferry_operands *operands) {
    grams found = {0};
    grams_find(&found, *(const ferry_string *)operands->input_data[0], &operands->op->params);
    return found.bytes;
}

ferry_status reference_skip_gram(const kernel_call *call) {
    grams_find(&(grams){call->y.data, call->operands->scratch}, get_string(&call->x, 0),
               call->params);
    return FERRY_OK;
}

static size_t item_bytes(const ferry_tensor *items) {
    return ferry_tensor_bytes(items) / (size_t)items->shape.dims[0];
}

size_t lsh_scratch_bytes(const ferry_operands *operands) {
    return sizeof(float) + item_bytes(operands->inputs[1]);
}

/* The sign of the weighted sum of the items' hashes under one seed. */
static bool projects_above_zero(const kernel_call *call, size_t seed) {
    operand items = call_input(call, 1), weights = call_input(call, 2);
    size_t bytes = item_bytes(items.tensor);
    uint8_t *key = call->operands->scratch;
    memcpy(key, (const float *)call->x.data + seed, sizeof(float));
    double score = 0;
    for (size_t i = 0; i < length_of(&items, 0) && goes_on(call); i++) {
        if (bytes)
            memcpy(key + sizeof(float), (const char *)items.data + i * bytes, bytes);
        score += (double)(int64_t)farm_fingerprint(key, sizeof(float) + bytes) *
                 (weights.tensor ? get_real(&weights, i) : 1);
    }
    return score > 0;
}

/* A sparse result has a hash's number above its bits. */
ferry_status reference_lsh_projection(const kernel_call *call) {
    bool is_sparse = call->params->mode == 1;
    size_t bits = is_sparse ? length_of(&call->x, 1) : 1;
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        uint64_t result = is_sparse ? i : 0;
        for (size_t bit = 0; bit < bits; bit++)
            result = result << 1U | projects_above_zero(call, i * bits + bit);
        set_integer(&call->y, i, (int64_t)result);
    }
    return FERRY_OK;
}

/* A sum for each result, and then a divisor for each bag, of which there are no more. */
size_t sparse_lookup_scratch_bytes(const ferry_operands *operands) {
    return size_times(ferry_tensor_elements(operands->outputs[0]), 2 * sizeof(double));
}

static ferry_status find_bag(const kernel_call *call, size_t entry, size_t *bag) {
    operand places = call_input(call, 1);
    size_t rank = length_of(&places, 1);
    for (size_t axis = 0; axis + 1 < rank; axis++) {
        long long place = get_integer(&places, entry * rank + axis);
        if (place < 0 || place >= call->y.shape.dims[axis])
            return FAIL(call->error, FERRY_BAD_DATA,
                        "index %lld is out of range for axis %zu, of length %d", place, axis,
                        call->y.shape.dims[axis]);
        *bag = *bag * (size_t)call->y.shape.dims[axis] + (size_t)place;
    }
    return FERRY_OK;
}

/* The entries may come in any order. A bag without weight gives zeros. */
ferry_status reference_sparse_lookup(const kernel_call *call) {
    operand ids = call_input(call, 0), weights = call_input(call, 3);
    size_t width = shape_span(&call->x.shape, 1, call->x.shape.rank);
    int32_t mode = call->params->mode;
    double *sums = memset(call->operands->scratch, 0, sparse_lookup_scratch_bytes(call->operands));
    double *divisors = sums + call->y.count;
    for (size_t i = 0; i < ids.count && goes_on(call); i++) {
        long long id = get_integer(&ids, i);
        double weight = get_real(&weights, i);
        size_t bag = 0;
        if (id < 0 || id >= call->x.shape.dims[0])
            return FAIL(call->error, FERRY_BAD_DATA, "id %lld is out of range for %d rows", id,
                        call->x.shape.dims[0]);
        FERRY_TRY(find_bag(call, i, &bag));
        divisors[bag] += mode == 2 ? weight * weight : weight;
        for (size_t k = 0; k < width; k++)
            sums[bag * width + k] += weight * get_real(&call->x, (size_t)id * width + k);
    }
    for (size_t bag = 0, i = 0; i < call->y.count && goes_on(call); bag++) {
        double divisor = mode == 0 ? 1 : mode == 1 ? divisors[bag] : sqrt(divisors[bag]);
        for (size_t end = i + width; i < end; i++)
            set_real(&call->y, i, divisor == 0 ? 0 : sums[i] / divisor);
    }
    return FERRY_OK;
}
