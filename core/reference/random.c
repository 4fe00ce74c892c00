#include "reference/random.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/size.h"
#include "reference/kernels.h"

#include <float.h>
#include <string.h>
#include <unistd.h>

philox_block philox(philox_block block, uint32_t key_low, uint32_t key_high) {
    for (int round = 0; round < 10; round++, key_low += 0x9E3779B9U, key_high += 0xBB67AE85U) {
        uint64_t first = (uint64_t)block.words[0] * 0xD2511F53U;
        uint64_t second = (uint64_t)block.words[2] * 0xCD9E8D57U;
        block =
            (philox_block){{(uint32_t)(second >> 32U) ^ block.words[1] ^ key_low, (uint32_t)second,
                            (uint32_t)(first >> 32U) ^ block.words[3] ^ key_high, (uint32_t)first}};
    }
    return block;
}

static philox_block philox_at(uint64_t key, uint64_t low, uint64_t high) {
    return philox((philox_block){{(uint32_t)low, (uint32_t)(low >> 32U), (uint32_t)high,
                                  (uint32_t)(high >> 32U)}},
                  (uint32_t)key, (uint32_t)(key >> 32U));
}

/* Threefry 2x32-20, which fills two words. */
static philox_block threefry_at(uint64_t key, uint64_t counter) {
    static const uint8_t turns[] = {13, 15, 26, 6, 17, 29, 16, 24};
    uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32U),
                       (uint32_t)(key ^ key >> 32U) ^ 0x1BD11BDAU};
    uint32_t a = (uint32_t)counter + keys[0], b = (uint32_t)(counter >> 32U) + keys[1];
    for (uint32_t round = 1; round <= 20; round++) {
        uint32_t turn = turns[(round - 1) % 8];
        a += b;
        b = (b << turn | b >> (32 - turn)) ^ a;
        if (round % 4 == 0) {
            a += keys[round / 4 % 3];
            b += keys[(round / 4 + 1) % 3] + round / 4;
        }
    }
    return (philox_block){{a, b}};
}

/* LiteRT keeps only the low word of a seed. Unseeded streams need to differ from each other, not to
 * be secret. */
void random_stream_begin(random_stream *self, const ferry_params *params) {
    *self = (random_stream){0};
    for (size_t i = 0; i < 2; i++)
        self->seeds[i] = (uint64_t)(int64_t)(int32_t)params->seeds[i][0];
    self->is_seeded = self->seeds[0] || self->seeds[1];
    if (self->is_seeded)
        return;
    self->seeds[0] = hash_word(clock_nanoseconds(), (uintptr_t)self);
    self->seeds[1] = hash_word((uint64_t)time(NULL), (uint64_t)getpid());
}

static philox_block next_block(random_stream *stream) {
    return philox_at(stream->seeds[0], stream->position++, stream->seeds[1]);
}

static float to_uniform(uint32_t bits) {
    return (float)(bits & 0x7FFFFFU) * 0x1p-23F;
}

/* Box and Muller's transform, of a pair of words. */
static double to_normal(const uint32_t *pair, bool is_second) {
    double radius = sqrt(-2 * log(fmax(to_uniform(pair[0]), 1e-7)));
    double angle = 2 * M_PI * to_uniform(pair[1]);
    return radius * (is_second ? cos(angle) : sin(angle));
}

ferry_status reference_random(const kernel_call *call) {
    for (size_t first = 0; first < call->y.count && goes_on(call); first += 4) {
        philox_block bits = next_block(call->state);
        for (size_t i = 0; i < 4 && first + i < call->y.count; i++)
            set_real(&call->y, first + i,
                     call->type == FERRY_OP_RANDOM_UNIFORM
                         ? to_uniform(bits.words[i])
                         : to_normal(bits.words + i / 2 * 2, i % 2));
    }
    return FERRY_OK;
}

size_t multinomial_scratch_bytes(const ferry_operands *operands) {
    return size_times((size_t)operands->inputs[0]->shape.dims[1], sizeof(double));
}

/* A class whose logit is not finite is never drawn. */
static double accumulate(const float *logits, size_t classes, double *sums) {
    double largest = -FLT_MAX, total = 0;
    for (size_t i = 0; i < classes; i++)
        largest = isfinite(logits[i]) && logits[i] > largest ? logits[i] : largest;
    for (size_t i = 0; i < classes; i++)
        sums[i] = total += isfinite(logits[i]) ? exp(logits[i] - largest) : 0;
    return total;
}

ferry_status reference_multinomial(const kernel_call *call) {
    size_t classes = length_of(&call->x, 1), samples = length_of(&call->y, 1);
    double *sums = call->operands->scratch, total = 0;
    random_stream *lasting = call->state, stream = *lasting;
    /* TensorFlow sets far more blocks aside for a run than it uses. */
    lasting->position += (uint64_t)length_of(&call->y, 0) * ((samples + 3) / 4 * 4) * 512;
    philox_block bits = {0};
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        if (i % samples == 0)
            total = accumulate((const float *)call->x.data + i / samples * classes, classes, sums);
        if (total == 0)
            return FAIL(call->error, FERRY_BAD_DATA, "row %zu has no finite logit", i / samples);
        if (i % 2 == 0)
            bits = next_block(&stream);
        const uint32_t *pair = bits.words + i % 2 * 2;
        double drawn = (double)((uint64_t)(pair[0] & 0xFFFFFU) << 32U | pair[1]) * 0x1p-52 * total;
        size_t low = 0;
        for (size_t high = classes - 1; low < high;) {
            size_t middle = low + (high - low) / 2;
            if (sums[middle] > drawn)
                high = middle;
            else
                low = middle + 1;
        }
        set_integer(&call->y, i, (int64_t)low);
    }
    return FERRY_OK;
}

/* The state is a key and a counter. Philox's counter has a third word, or else the key, on top. */
ferry_status reference_random_bits(const kernel_call *call) {
    operand bits = operand_output(call->operands, 1);
    uint64_t state[3];
    memcpy(state, call->x.data, call->x.count * sizeof *state);
    bool is_threefry = call->params->mode == 2;
    size_t bytes = ferry_tensor_bytes(bits.tensor), step = is_threefry ? 8 : 16;
    for (size_t at = 0; at < bytes && goes_on(call); at += step, state[1]++) {
        philox_block block = is_threefry
                                 ? threefry_at(state[0], state[1])
                                 : philox_at(state[0], state[1], state[call->x.count == 3 ? 2 : 0]);
        memcpy((char *)bits.data + at, block.words, bytes - at < step ? bytes - at : step);
    }
    memcpy(call->y.data, state, call->x.count * sizeof *state);
    return FERRY_OK;
}
