/* Matches arguments to a session's inputs or outputs, and a file's shape to a tensor's. */
#ifndef FERRY_CLI_MATCHING_H
#define FERRY_CLI_MATCHING_H

#include "ferry/ferry.h"
#include "settings.h"
#include "text/format.h"

typedef enum side { INPUTS, OUTPUTS } side;

int32_t side_count(const ferry_session *session, side which);
/* As `input 0 ("image", float32 [1, 32, 32, 3])`. */
phrase port_text(const ferry_session *session, side which, int32_t index);

/* Puts the value of each [NAME=]VALUE at its tensor's index in `values`, which starts as NULLs.
 * Those without a name fill the remaining places in order. */
ferry_status match_arguments(const ferry_session *session, side which, const string_list *arguments,
                             const char **values, ferry_error *error);
ferry_status require_all_inputs(const ferry_session *session, const char *const *values,
                                const char *option, ferry_error *error);

/* Whether the two differ at most in axes of length 1. */
bool shapes_agree(const ferry_shape *a, const ferry_shape *b);
/* Makes the input hold an array of this shape, which may lack the batch axis or a last axis of 1.
 * With `keep_batch`, the first axis must be there, and must already be the input's. */
ferry_status fit_input(ferry_session *session, int32_t index, ferry_shape shape, bool keep_batch,
                       ferry_error *error);
/* Reads "1x28x28", "1,28,28" or "[1, 28, 28]". */
ferry_status parse_shape_text(const char *text, ferry_shape *shape, ferry_error *error);

#endif
