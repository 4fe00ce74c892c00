/* Moves one plane of a strided copy, by the fastest means that its strides allow. */
#include "common/simd/simd.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/halves_simd.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint16_t halves8 __attribute__((vector_size(16)));

/* Copies `unit` >= `piece` bytes in pieces of a constant size; the last may overlap. */
SIMD_INLINE void move_pieces(cpu_plane p, char *to, const char *from, size_t piece, bool exact) {
    for (size_t row = 0; row < p.rows; row++) {
        char *target = to + (ptrdiff_t)row * p.to_row;
        const char *source = from + (ptrdiff_t)row * p.from_row;
        for (size_t column = 0; column < p.columns; column++) {
            size_t last = exact ? 0 : p.unit - piece;
            for (size_t at = 0; at < last; at += piece)
                memcpy(target + at, source + at, piece);
            memcpy(target + last, source + last, piece);
            target += p.to_column, source += p.from_column;
        }
    }
}

static void move_units(cpu_plane p, char *to, const char *from) {
    enum { LIBRARY_UNIT = 512, FEW_COLUMNS = 4 };
    if (p.columns <= FEW_COLUMNS && p.rows > p.columns && p.unit <= sizeof(float))
        p = (cpu_plane){p.columns, p.rows,        p.unit,    p.to_column,
                        p.to_row,  p.from_column, p.from_row};
    if (p.unit >= LIBRARY_UNIT)
        move_pieces(p, to, from, p.unit, true);
    else if (p.unit >= 32)
        move_pieces(p, to, from, 32, false);
    else if (p.unit >= 16)
        move_pieces(p, to, from, 16, false);
    else if (p.unit >= 8)
        move_pieces(p, to, from, 8, false);
    else if (p.unit == 4)
        move_pieces(p, to, from, 4, true);
    else if (p.unit >= 2)
        move_pieces(p, to, from, 2, false);
    else
        move_pieces(p, to, from, 1, true);
}

/* Repeats one unit, whose size divides 8, along each row. */
static void fill_rows(cpu_plane p, char *to, const char *from) {
    size_t bytes = p.columns * p.unit;
    uint64_t pattern[4];
    for (size_t row = 0; row < p.rows; row++, to += p.to_row, from += p.from_row) {
        if (row == 0 || p.from_row != 0) {
            uint8_t eight[8];
            for (size_t i = 0; i < sizeof eight; i++)
                eight[i] = (uint8_t)from[i & (p.unit - 1)];
            memcpy(pattern, eight, sizeof eight);
            pattern[1] = pattern[2] = pattern[3] = pattern[0];
        }
        if (bytes < sizeof pattern) {
            for (size_t at = 0; at + 8 < bytes; at += 8)
                memcpy(to + at, pattern, 8);
            memcpy(to + bytes - 8, pattern, 8);
            continue;
        }
        for (size_t at = 0; at + sizeof pattern < bytes; at += sizeof pattern)
            memcpy(to + at, pattern, sizeof pattern);
        memcpy(to + bytes - sizeof pattern, pattern, sizeof pattern);
    }
}

SIMD_INLINE void transpose_words(const cpu_plane *p, char *to, const char *from) {
    vec lines[VEC_LANES];
    SIMD_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        memcpy(&lines[i], from + i * p->from_column, sizeof(vec));
    vec_transpose(lines);
    SIMD_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        memcpy(to + i * p->to_row, &lines[i], sizeof(vec));
}

/* Four perfect shuffles transpose sixteen lines of sixteen. */
SIMD_INLINE void transpose_bytes(const cpu_plane *p, char *to, const char *from) {
    bytes16 lines[16], mixed[16];
    SIMD_UNROLL
    for (int i = 0; i < 16; i++)
        memcpy(&lines[i], from + i * p->from_column, sizeof *lines);
    SIMD_UNROLL
    for (int round = 0; round < 4; round++) {
        SIMD_UNROLL
        for (int i = 0; i < 8; i++) {
            mixed[2 * i] = __builtin_shufflevector(lines[i], lines[i + 8], 0, 16, 1, 17, 2, 18, 3,
                                                   19, 4, 20, 5, 21, 6, 22, 7, 23);
            mixed[2 * i + 1] = __builtin_shufflevector(lines[i], lines[i + 8], 8, 24, 9, 25, 10, 26,
                                                       11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
        SIMD_UNROLL
        for (int i = 0; i < 16; i++)
            lines[i] = mixed[i];
    }
    SIMD_UNROLL
    for (int i = 0; i < 16; i++)
        memcpy(to + i * p->to_row, &lines[i], sizeof *lines);
}

/* And three do so for eight lines of eight. */
SIMD_INLINE void transpose_halves(const cpu_plane *p, char *to, const char *from) {
    halves8 lines[8], mixed[8];
    SIMD_UNROLL
    for (int i = 0; i < 8; i++)
        memcpy(&lines[i], from + i * p->from_column, sizeof *lines);
    SIMD_UNROLL
    for (int round = 0; round < 3; round++) {
        SIMD_UNROLL
        for (int i = 0; i < 4; i++) {
            mixed[2 * i] =
                __builtin_shufflevector(lines[i], lines[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
            mixed[2 * i + 1] =
                __builtin_shufflevector(lines[i], lines[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
        }
        SIMD_UNROLL
        for (int i = 0; i < 8; i++)
            lines[i] = mixed[i];
    }
    SIMD_UNROLL
    for (int i = 0; i < 8; i++)
        memcpy(to + i * p->to_row, &lines[i], sizeof *lines);
}

/* Goes through the plane in bands of columns, so that the lines of both sides stay in the cache.
 * The last squares overlap their neighbours. */
SIMD_INLINE void transpose_squares(cpu_plane p, char *to, const char *from, size_t side,
                                   size_t unit) {
    enum { BAND = 64 };
    for (size_t band = 0; band < p.columns; band += BAND) {
        for (size_t r = 0; r < p.rows; r += side) {
            for (size_t c = band; c < cpu_min(band + BAND, p.columns); c += side) {
                size_t row = cpu_min(r, p.rows - side), column = cpu_min(c, p.columns - side);
                char *target = to + (ptrdiff_t)row * p.to_row + column * unit;
                const char *source = from + (ptrdiff_t)column * p.from_column + row * unit;
                if (unit == 1)
                    transpose_bytes(&p, target, source);
                else if (unit == 2)
                    transpose_halves(&p, target, source);
                else
                    transpose_words(&p, target, source);
            }
        }
    }
}

/* Between two or three planes and pixels of as many channels. The compiler vectorises the fixed
 * count. */
enum { PIXELS = 32 };
#define DEFINE_PIXEL_MOVES(type, count)                                                            \
    static void interleave_##count##_##type(type to[restrict], const type *restrict a,             \
                                            const type *restrict b, const type *restrict c) {      \
        for (size_t i = 0; i < PIXELS; i++) {                                                      \
            to[(count)*i] = a[i], to[(count)*i + 1] = b[i];                                        \
            if ((count) == 3)                                                                      \
                to[3 * i + 2] = c[i];                                                              \
        }                                                                                          \
    }                                                                                              \
    static void separate_##count##_##type(type a[restrict], type b[restrict], type c[restrict],    \
                                          const type *restrict from) {                             \
        for (size_t i = 0; i < PIXELS; i++) {                                                      \
            a[i] = from[(count)*i], b[i] = from[(count)*i + 1];                                    \
            if ((count) == 3)                                                                      \
                c[i] = from[3 * i + 2];                                                            \
        }                                                                                          \
    }
typedef uint32_t loose_word __attribute__((may_alias, aligned(1)));
DEFINE_PIXEL_MOVES(uint8_t, 2)
DEFINE_PIXEL_MOVES(uint8_t, 3)
DEFINE_PIXEL_MOVES(loose_word, 2)
DEFINE_PIXEL_MOVES(loose_word, 3)

static void interleave_pixels(cpu_plane p, char *to, const char *from) {
    for (size_t next = 0; next < p.rows; next += PIXELS) {
        size_t at = cpu_min(next, p.rows - PIXELS) * p.unit;
        void *pixels = to + p.columns * at;
        const void *a = from + at, *b = from + at + p.from_column;
        const void *c = p.columns == 3 ? from + at + 2 * p.from_column : NULL;
        if (p.columns == 3)
            p.unit == 1 ? interleave_3_uint8_t(pixels, a, b, c)
                        : interleave_3_loose_word(pixels, a, b, c);
        else
            p.unit == 1 ? interleave_2_uint8_t(pixels, a, b, c)
                        : interleave_2_loose_word(pixels, a, b, c);
    }
}

static void separate_pixels(cpu_plane p, char *to, const char *from) {
    for (size_t next = 0; next < p.columns; next += PIXELS) {
        size_t at = cpu_min(next, p.columns - PIXELS) * p.unit;
        const void *pixels = from + p.rows * at;
        void *a = to + at, *b = to + at + p.to_row;
        void *c = p.rows == 3 ? to + at + 2 * p.to_row : NULL;
        if (p.rows == 3)
            p.unit == 1 ? separate_3_uint8_t(a, b, c, pixels)
                        : separate_3_loose_word(a, b, c, pixels);
        else
            p.unit == 1 ? separate_2_uint8_t(a, b, c, pixels)
                        : separate_2_loose_word(a, b, c, pixels);
    }
}

static bool are_pixels(size_t channels, ptrdiff_t step, size_t count, size_t unit) {
    return (channels == 2 || channels == 3) && step == (ptrdiff_t)(channels * unit) &&
           count >= PIXELS;
}

static void move(const cpu_plane *plane, char *to, const char *from) {
    cpu_plane p = *plane;
    ptrdiff_t unit = (ptrdiff_t)p.unit;
    size_t side = cpu_min(p.rows, p.columns);
    bool dense = p.to_column == unit;
    bool transposes = dense && p.from_row == unit && (unit == 1 || unit == 4);
    if (dense && p.from_column == 0 && 8 % p.unit == 0 && p.columns * p.unit >= 8)
        fill_rows(p, to, from);
    else if (transposes && unit == 4 && side >= VEC_LANES)
        transpose_squares(p, to, from, VEC_LANES, 4);
    else if (transposes && unit == 1 && side >= 16)
        transpose_squares(p, to, from, 16, 1);
    else if (dense && p.from_row == unit && unit == 2 && side >= 8)
        transpose_squares(p, to, from, 8, 2);
    else if (transposes && are_pixels(p.columns, p.to_row, p.rows, p.unit))
        interleave_pixels(p, to, from);
    else if (transposes && are_pixels(p.rows, p.from_column, p.columns, p.unit))
        separate_pixels(p, to, from);
    else
        move_units(p, to, from);
}

CPU_TABLE(cpu_copy_kernels) = {.move = move, .widen = widen, .narrow = narrow};
