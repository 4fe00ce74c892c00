/* Planning many samples at once, for a file that was converted at another batch size.
 *
 * Each operator is first inferred at the file's own batch size, which settles what it means: its
 * axes, its slices, and all that follows from SHAPE. A rule then restates it for the whole batch.
 * A tensor that depends on the samples holds their values one after another, under whatever shape
 * its producer gives it, and a reader that needs another shape gets a view.
 *
 * Where no rule proves that the samples stay apart, the result is FERRY_UNSUPPORTED, and the
 * session runs them in turn. */
#ifndef FERRY_COMPILE_BATCH_H
#define FERRY_COMPILE_BATCH_H

#include "compile/passes.h"

/* The two shapes under which an operator can see a batch of N, for a file's shape [a, b, ...]. */
typedef enum batch_form {
    FORM_MERGED,  /* [N * a, b, ...], for an operator that treats the entries of axis 0 apart */
    FORM_STACKED, /* [N, a, b, ...], in which every axis moves up by one; for files of batch 1 */
} batch_form;

typedef struct batch_operand {
    const ferry_tensor *tensor;    /* NULL for an absent input */
    const ferry_shape *file_shape; /* at the file's batch size; NULL unless it varies */
    /* What a rule leaves: the shape to read an input under, if that has a rank. With `values`, the
     * input is replaced by a constant of int32 of that shape. */
    ferry_shape view;
    const int32_t *values;
} batch_operand;

/* One operator being restated. It arrives with its geometry at the file's batch size. */
typedef struct batching {
    ferry_operator *op;
    batch_operand *inputs;
    const batch_operand *outputs;
    int32_t samples, file_batch;
    pool *scratch;
    ferry_error *error;
    /* batch_apply_rule() sets these. */
    int32_t data;              /* the position of the main input */
    const ferry_shape *result; /* of the first output, at the file's batch size */
} batching;

/* May change the operator's type, parameters and number of inputs. */
ferry_status batch_apply_rule(batching *self);
/* The rules' last line of defence, once the outputs' tensors have been inferred anew. */
ferry_status batch_check_results(const batching *self);

/* Marks the first stage's inputs and state. */
ferry_status batch_begin(compilation *self);
/* Whether an operator has an input that depends on the samples. */
bool batch_reaches(const compilation *self, const node *at);
/* Infers such an operator. `in_file` is it at the file's batch size, where SHAPE is to be folded.
 */
ferry_status batch_infer(compilation *self, node *at, plain_operator **in_file);
/* Declines an operator that no rule can see into: a tail, or a custom operator. */
ferry_status batch_decline(compilation *self, const char *why);
ferry_status batch_end(compilation *self);

static inline bool has_view(const node *reader, int32_t position) {
    return reader->views && reader->views[position].rank > 0;
}

ferry_status add_integer_constant(compilation *self, ferry_shape shape, const int32_t *values,
                                  int32_t *id);

/* ---- For the rules ---- */

bool batch_varies(const batching *self, int32_t position);
/* An input's shape at the file's batch size. */
const ferry_shape *batch_file_shape(const batching *self, int32_t position);
/* The form for an operator, which `can_merge` if it treats the entries of axis 0 apart. */
ferry_status batch_choose_form(const batching *self, bool can_merge, batch_form *form);
/* What a shape at the file's batch size becomes. */
ferry_status batch_shape(const batching *self, ferry_shape shape, batch_form form,
                         ferry_shape *result);
/* Has the operator read an input under another shape: reshaped if it varies, or else broadcast. */
ferry_status batch_view(batching *self, int32_t position, ferry_shape shape);
/* Replaces an input by a constant of int32. */
ferry_status batch_set_constant(batching *self, int32_t position, ferry_shape shape,
                                const int32_t *values);
/* The two ways for a rule to fail. */
ferry_status batch_unproven(const batching *self);
ferry_status batch_mixed(const batching *self);

#endif
