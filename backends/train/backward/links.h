/* Operators whose every result is one input element, or the sum, product or extreme of some. Each
 * only says which elements are linked, and one kernel takes the derivatives back along the links.
 */
#ifndef FERRY_TRAIN_BACKWARD_LINKS_H
#define FERRY_TRAIN_BACKWARD_LINKS_H

#include "train/backward/plain.h"

typedef struct train_links train_links;

/* `count` neighbours of an input go into as many of the output. A later link replaces an earlier.
 */
void train_link(train_links *links, int32_t input, size_t from, size_t to, size_t count);

/* Lists the links, in the same order each time. An index out of range has failed the forward run.
 */
typedef void train_route(const train_plain *at, train_links *links);

train_route *train_route_of(ferry_operator_type type);
ferry_combiner train_combiner_of(const ferry_operator *op);

#endif
