/* FarmHash's own library is C++, which the core does not link. */
#include "reference/farm_hash.h"

#include <string.h>

static const uint64_t k0 = 0xC3A5C85C97CB3127U, k1 = 0xB492B66FBE98F273U, k2 = 0x9AE16A3B2F90404FU;

static uint64_t load(const uint8_t *bytes, size_t count) {
    uint64_t value = 0;
    memcpy(&value, bytes, count);
    return value;
}

static uint64_t word(const uint8_t *bytes) {
    return load(bytes, 8);
}

static uint64_t turn(uint64_t value, unsigned bits) {
    return value >> bits | value << (64 - bits);
}

static uint64_t fold(uint64_t value) {
    return value ^ value >> 47U;
}

static uint64_t mix_two(uint64_t a, uint64_t b, uint64_t factor) {
    return fold((b ^ fold((a ^ b) * factor)) * factor) * factor;
}

typedef struct lanes {
    uint64_t first, second;
} lanes;

static lanes absorb_32(const uint8_t *bytes, uint64_t a, uint64_t b) {
    uint64_t start = a + word(bytes), sum = start + word(bytes + 8) + word(bytes + 16);
    uint64_t last = word(bytes + 24);
    return (lanes){sum + last, turn(b + start + last, 21) + turn(sum, 44) + start};
}

typedef struct state {
    uint64_t x, y, z;
    lanes v, w;
} state;

static void absorb_64(state *s, const uint8_t *bytes, uint64_t factor, uint64_t weight) {
    uint64_t x = turn(s->x + s->y + s->v.first + word(bytes + 8), 37) * factor;
    s->y = turn(s->y + s->v.second + word(bytes + 48), 42) * factor + s->v.first * weight +
           word(bytes + 40);
    s->x = turn(s->z + s->w.first, 33) * factor;
    s->z = x ^ s->w.second * weight;
    s->v = absorb_32(bytes, s->v.second * factor, s->z + s->w.first);
    s->w = absorb_32(bytes + 32, s->x + s->w.second, s->y + word(bytes + 16));
}

static uint64_t of_many(const uint8_t *bytes, size_t count) {
    enum { SEED = 81 };
    state s = {.x = SEED * k2 + word(bytes), .y = SEED * k1 + 113};
    s.z = fold(s.y * k2 + 113) * k2;
    for (size_t at = 0; at + 64 < count; at += 64)
        absorb_64(&s, bytes + at, k1, 1);
    uint64_t factor = k1 + (s.z & 0xFFU) * 2;
    s.w.first += (count - 1) % 64;
    s.v.first += s.w.first;
    s.w.first += s.v.first;
    absorb_64(&s, bytes + count - 64, factor, 9);
    return mix_two(mix_two(s.v.first, s.w.first, factor) + fold(s.y) * k0 + s.z,
                   mix_two(s.v.second, s.w.second, factor) + s.x, factor);
}

uint64_t farm_fingerprint(const uint8_t *bytes, size_t count) {
    const uint8_t *end = bytes + count;
    uint64_t factor = k2 + 2 * (uint64_t)count;
    if (count > 64)
        return of_many(bytes, count);
    if (count < 8)
        return mix_two(count + (load(bytes, 4) << 3U), load(end - 4, 4), factor);
    if (count <= 16) {
        uint64_t head = word(bytes) + k2, tail = word(end - 8);
        return mix_two(turn(tail, 37) * factor + head, (turn(head, 25) + tail) * factor, factor);
    }
    uint64_t head = word(bytes) * (count <= 32 ? k1 : k2), next = word(bytes + 8);
    uint64_t tail = word(end - 8) * factor;
    uint64_t left = turn(head + next, 43) + turn(tail, 30) + word(end - 16) * k2;
    uint64_t ends = mix_two(left, head + turn(next + k2, 18) + tail, factor);
    if (count <= 32)
        return ends;
    uint64_t third = word(bytes + 16) * factor, fourth = word(bytes + 24);
    uint64_t inner = (left + word(end - 32)) * factor;
    return mix_two(turn(third + fourth, 43) + turn(inner, 30) + (ends + word(end - 24)) * factor,
                   third + turn(fourth + head, 18) + inner, factor);
}
