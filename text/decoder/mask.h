/* Attention masks, with a row for each token of a run. */
#ifndef FERRY_TEXT_DECODER_MASK_H
#define FERRY_TEXT_DECODER_MASK_H

#include "ferry/types.h"

typedef struct mask {
    void *data;
    ferry_type type;
    int32_t rows, columns;
    int32_t window; /* a token sees this many positions, its own among them; 0 for all */
    /* With a window, position p lies in column p % ring. If there are more columns, those are the
     * run's own tokens, which are not in the ring yet. */
    int32_t ring;
    int32_t position; /* of the first row, as it is filled now; -1 before that */
} mask;

bool mask_type_is_known(ferry_type type);
/* Without a window, this writes only the entries that change. */
void mask_move(mask *self, int32_t position);

#endif
