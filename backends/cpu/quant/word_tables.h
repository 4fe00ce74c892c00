/* LiteRT's 16-bit logistic function, tanh and softmax interpolate in small tables, which leaves
 * them several steps from the real functions. To stay within a step of it, these do likewise. */
#ifndef FERRY_CPU_QUANT_WORD_TABLES_H
#define FERRY_CPU_QUANT_WORD_TABLES_H

#include "cpu/quant/quant.h"

/* Whether LiteRT defines them for these formats. */
static inline bool quant_has_word_tables(const quant_format *from, const quant_format *to) {
    return from->bytes == 2 && to->bytes == 2 && from->zero == 0 && to->zero == 0 &&
           from->scale < 1 && to->scale > 0.999F * 0x1p-15F && to->scale < 1.001F * 0x1p-15F;
}

int32_t quant_word_sigmoid(int32_t value, float scale, bool is_tanh);

enum { QUANT_KNOTS = 513 };

typedef struct quant_word_softmax {
    int16_t exponentials[QUANT_KNOTS], reciprocals[QUANT_KNOTS];
    int64_t fraction; /* of 2^31, and then shifted right: from a step of the input to the table's */
    int shift;
} quant_word_softmax;

void quant_word_softmax_begin(quant_word_softmax *s, double scale);
void quant_word_softmax_row(const quant_word_softmax *s, const int16_t *from, int16_t *to,
                            size_t count);

#endif
