/* Ferry's own custom operators, and the checks that they share. */
#ifndef FERRY_BUILTIN_CUSTOM_CUSTOM_H
#define FERRY_BUILTIN_CUSTOM_CUSTOM_H

#include "base/error.h"
#include "builtin/custom/attributes.h"
#include "reference/operand.h"

#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(error, FERRY_BAD_MODEL, __VA_ARGS__);                                      \
    } while (0)

/* Also checks that no tensor is absent. */
ferry_status expect_tensors(const ferry_operands *operands, int32_t inputs, int32_t min_outputs,
                            int32_t max_outputs, ferry_error *error);
/* The same, and that the options can be read as a map. */
ferry_status expect_arity(const ferry_operands *operands, int32_t inputs, int32_t min_outputs,
                          int32_t max_outputs, ferry_error *error);
ferry_status expect_type(const ferry_tensor *tensor, ferry_type type, ferry_error *error);
ferry_status expect_rank(const ferry_tensor *tensor, int32_t rank, ferry_error *error);
ferry_status expect_shape(const ferry_tensor *tensor, ferry_shape shape, ferry_error *error);
/* All inputs and outputs are float32. */
ferry_status expect_floats(const ferry_operands *operands, ferry_error *error);
/* Is int32 or int64, with `count` elements. */
ferry_status expect_integers(const ferry_tensor *tensor, size_t count, ferry_error *error);
/* The option is there, and is a number from `low` to `high`. */
ferry_status expect_option(const ferry_operator *op, const char *key, int32_t low, int32_t high,
                           ferry_error *error);

extern const ferry_custom_operator custom_add, custom_all, custom_batch_matmul, custom_broadcast_to;
extern const ferry_custom_operator custom_erf, custom_band_part, custom_batch_norm;
extern const ferry_custom_operator custom_einsum, custom_random_uniform, custom_detection;
extern const ferry_custom_operator custom_spectrogram, custom_mfcc;
extern const ferry_custom_operator custom_argmax_pool, custom_unpool, custom_resampler;
extern const ferry_custom_operator custom_landmarks_matrix, custom_transform_landmarks;
extern const ferry_custom_operator custom_transform_tensor;

#endif
