/* 3x3 filters on 64-bit Arm. As in depthwise_simd.c, a column of all the strip's lines slides from
 * left to right. Here no sum changes its register, each row is loaded a column ahead, and the
 * columns at the edges are outside the loop. */
#ifndef FERRY_CPU_CONV_DEPTHWISE_NEON_H
#define FERRY_CPU_CONV_DEPTHWISE_NEON_H

#include "common/simd/in_order.h"
#include "cpu/conv/depthwise.h"

#ifdef FERRY_COMMON_SIMD_NEON_64_H
#define DEPTHWISE_GLIDES

enum { GLIDE_ROWS = 2 * CPU_DEPTHWISE_LINES + 1 };

typedef vec glide_sums[CPU_DEPTHWISE_LINES];

/* One vector of channels on its way along a strip. Distances are in bytes. */
typedef struct glide {
    const char *rows[GLIDE_ROWS];
    /* Of the column that is loaded next: in the first row, the inner ones and the last. A row in
     * the padding is one vector of zeros, with a step of 0. */
    size_t at[3], steps[3];
    const float *bias;
    char *outputs[CPU_DEPTHWISE_LINES];
    size_t to, output_step;
    vec weights[3][3], column[GLIDE_ROWS], low, high;
} glide;

SIMD_INLINE int glide_rows(int stride, int lines) {
    return (lines - 1) * stride + 3;
}

SIMD_INLINE int glide_kind_of_row(int stride, int lines, int row) {
    return (row > 0) + (row == glide_rows(stride, lines) - 1);
}

SIMD_INLINE void glide_load_row(int stride, int lines, glide *g, int row) {
    g->column[row] = vec_load_in_order(g->rows[row] + g->at[glide_kind_of_row(stride, lines, row)]);
}

SIMD_INLINE void glide_advance(glide *g) {
    SIMD_UNROLL
    for (int i = 0; i < 3; i++)
        g->at[i] = add_in_order(g->at[i], g->steps[i]);
}

SIMD_INLINE void glide_load(int stride, int lines, glide *g) {
    SIMD_UNROLL
    for (int row = 0; row < GLIDE_ROWS; row++)
        if (row < glide_rows(stride, lines))
            glide_load_row(stride, lines, g, row);
    glide_advance(g);
}

#define EACH_LINE                                                                                  \
    SIMD_UNROLL for (int line = 0; line < CPU_DEPTHWISE_LINES; line++) if (line < lines)

/* Loads leave the vector units to the products, which moves would not. */
SIMD_INLINE void glide_begin(int lines, const glide *g, glide_sums sums) {
    EACH_LINE sums[line] = vec_load_in_order(g->bias);
}

/* Adds the column times one weight. Meanwhile it may replace each row by the next column's after
 * its last use, and begin the sums `fresh`. */
SIMD_INLINE void glide_add_tap(int stride, int lines, glide *g, int y, int x, glide_sums sums,
                               bool loads, glide_sums fresh) {
    EACH_LINE {
        const int row = line * stride + y;
        sums[line] = vec_fma_in_order(g->column[row], g->weights[y][x], sums[line]);
        if (loads && (line == 0 || y + stride > 2))
            glide_load_row(stride, lines, g, row);
        if (fresh)
            fresh[line] = vec_reload_in_order(fresh[line], g->bias);
    }
}

SIMD_INLINE void glide_add(int stride, int lines, glide *g, int x, glide_sums sums, bool loads) {
    SIMD_UNROLL
    for (int y = 0; y < 3; y++)
        glide_add_tap(stride, lines, g, y, x, sums, loads, NULL);
    if (loads)
        glide_advance(g);
}

/* The two halves of the clamp have other work between them. */
SIMD_INLINE void glide_raise(int lines, const glide *g, glide_sums sums) {
    EACH_LINE sums[line] = vec_max_in_order(sums[line], g->low);
}

/* Also begins the sums again. */
SIMD_INLINE void glide_raise_into(int lines, const glide *g, glide_sums to, glide_sums sums) {
    EACH_LINE {
        __asm__ volatile("fmax %0.4s, %1.4s, %2.4s"
                         : "=w"(to[line])
                         : "w"(sums[line]), "w"(g->low));
        sums[line] = vec_load_in_order(g->bias);
    }
}

SIMD_INLINE void glide_lower(int lines, const glide *g, glide_sums sums) {
    EACH_LINE sums[line] = vec_min_in_order(sums[line], g->high);
}

SIMD_INLINE void glide_store(int lines, glide *g, const glide_sums results) {
    EACH_LINE vec_store((float *)(g->outputs[line] + g->to), results[line]);
    g->to = add_in_order(g->to, g->output_step);
}

SIMD_INLINE void glide_end(int lines, glide *g, glide_sums sums) {
    glide_raise(lines, g, sums);
    glide_lower(lines, g, sums);
    glide_store(lines, g, sums);
}

/* Left to itself, a compiler would make these copies inside the loop. */
SIMD_INLINE void glide_copy(int lines, glide_sums to, const glide_sums from) {
    EACH_LINE to[line] = vec_copy_in_order(from[line]);
}

#undef EACH_LINE

/* A column ends one output, goes on with the next and begins a third. The three take turns, so that
 * even a single line's products need not wait for each other. */
SIMD_INLINE void glide_turn(int lines, glide *g, glide_sums first, glide_sums second,
                            glide_sums third) {
    SIMD_UNROLL
    for (int y = 0; y < 3; y++) {
        glide_add_tap(1, lines, g, y, 2, first, false, y == 0 ? third : NULL);
        glide_add_tap(1, lines, g, y, 1, second, false, NULL);
        if (y == 2)
            glide_raise(lines, g, first);
        glide_add_tap(1, lines, g, y, 0, third, true, NULL);
    }
    glide_lower(lines, g, first);
    glide_advance(g);
    glide_store(lines, g, first);
}

/* Makes so many turns, after which `begun` has the two outputs that are not yet ended. */
SIMD_INLINE void glide_turns(int lines, glide *g, size_t turns, glide_sums begun[2]) {
    glide_sums a, b, c = {0};
    glide_copy(lines, a, begun[0]);
    glide_copy(lines, b, begun[1]);
    for (;;) {
        glide_turn(lines, g, a, b, c);
        if (--turns == 0) {
            glide_copy(lines, begun[0], b);
            glide_copy(lines, begun[1], c);
            return;
        }
        glide_turn(lines, g, b, c, a);
        if (--turns == 0) {
            glide_copy(lines, begun[0], c);
            glide_copy(lines, begun[1], a);
            return;
        }
        glide_turn(lines, g, c, a, b);
        if (--turns == 0) {
            glide_copy(lines, begun[0], a);
            glide_copy(lines, begun[1], b);
            return;
        }
    }
}

SIMD_INLINE void glide_by_1(int lines, glide *g, const cpu_axis *across) {
    const size_t ended = cpu_min(across->before + across->input - 2, across->output);
    glide_sums begun[2];
    glide_load(1, lines, g);
    glide_begin(lines, g, begun[0]);
    glide_begin(lines, g, begun[1]);
    if (across->before == 0)
        glide_add(1, lines, g, 0, begun[0], true);
    if (across->before <= 1) {
        glide_add(1, lines, g, 1, begun[0], false);
        glide_add(1, lines, g, 0, begun[1], true);
    }
    if (ended > 1)
        glide_turns(lines, g, ended - 1, begun);
    glide_add(1, lines, g, 2, begun[0], false);
    glide_end(lines, g, begun[0]);
    if (across->output > ended) {
        glide_add(1, lines, g, 1, begun[1], false);
        glide_end(lines, g, begun[1]);
    }
}

SIMD_INLINE void glide_by_2(int lines, glide *g, const cpu_axis *across) {
    glide_sums sums, results;
    glide_load(2, lines, g);
    glide_begin(lines, g, sums);
    if (across->before == 0)
        glide_add(2, lines, g, 0, sums, true);
    for (size_t turns = across->output - 1; turns > 0; turns--) {
        glide_add(2, lines, g, 1, sums, true);
        glide_add(2, lines, g, 2, sums, false);
        glide_raise_into(lines, g, results, sums);
        glide_lower(lines, g, results);
        glide_add(2, lines, g, 0, sums, true);
        glide_store(lines, g, results);
    }
    glide_add(2, lines, g, 1, sums, false);
    if (2 * across->output < across->before + across->input) {
        glide_load(2, lines, g);
        glide_add(2, lines, g, 2, sums, false);
    }
    glide_end(lines, g, sums);
}

/* False if there are several lines and an inner row lies in the padding. */
SIMD_INLINE bool glide_lines(int stride, int lines, const cpu_depthwise_strip *given) {
    static const float zeros[VEC_LANES];
    const cpu_depthwise_strip s = *given;
    glide g = {.output_step = s.output_step * sizeof(float),
               .low = vec_splat(s.low),
               .high = vec_splat(s.high)};
    SIMD_UNROLL
    for (int r = 0; r < glide_rows(stride, lines); r++) {
        const int line = r / stride < lines ? r / stride : lines - 1;
        const int kind = glide_kind_of_row(stride, lines, r);
        const float *row = s.rows[line * 3 + r - line * stride];
        if (!row && kind == 1 && lines > 1)
            return false;
        g.rows[r] = (const char *)(row ? row : zeros);
        g.steps[kind] = row ? s.input_step * sizeof(float) : 0;
        g.outputs[line] = (char *)(s.output + (size_t)line * s.output_line_step);
        SIMD_KEEP_SCALAR(g.outputs[line]);
    }
    for (size_t next = 0; next < s.channels; next += VEC_LANES) {
        /* The last vector overlaps the one before it. */
        const size_t channel = cpu_min(next, s.channels - VEC_LANES);
        const float *tap = s.filter + channel;
        SIMD_UNROLL
        for (int i = 0; i < 9; i++, tap += s.filter_step) {
            SIMD_KEEP_SCALAR(tap);
            g.weights[i / 3][i % 3] = vec_load(tap);
        }
        g.bias = s.bias ? s.bias + channel : zeros;
        g.to = channel * sizeof(float);
        SIMD_UNROLL
        for (int i = 0; i < 3; i++)
            g.at[i] = g.steps[i] ? g.to : 0;
        stride == 1 ? glide_by_1(lines, &g, &s.across) : glide_by_2(lines, &g, &s.across);
    }
    return true;
}

/* Whether the padding on the left and right is of the usual kinds. */
SIMD_INLINE bool can_glide(int stride, const cpu_depthwise_strip *strip) {
    const cpu_axis *across = &strip->across;
    const size_t end = across->before + across->input;
    return strip->channels >= VEC_LANES && across->before + (size_t)stride <= 3 &&
           (across->output - 1) * (size_t)stride + 2 <= end && (stride == 2 || end >= 3);
}

SIMD_INLINE void glide_strip(int stride, const cpu_depthwise_strip *strip) {
    if ((strip->lines == 4 && glide_lines(stride, 4, strip)) ||
        (strip->lines == 3 && glide_lines(stride, 3, strip)) ||
        (strip->lines == 2 && glide_lines(stride, 2, strip)))
        return;
    cpu_depthwise_strip line = *strip;
    for (size_t i = 0; i < strip->lines; i++) {
        line.rows = strip->rows + 3 * i;
        line.output = strip->output + i * strip->output_line_step;
        glide_lines(stride, 1, &line);
    }
}

#endif

#endif
