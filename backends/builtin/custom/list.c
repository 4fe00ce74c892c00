#include "builtin/custom/list.h"

#include "builtin/custom/custom.h"

#ifdef FERRY_KEPT_CUSTOM_OPERATORS /* in a build that is cut down */
const ferry_custom_operator *const builtin_custom_operators[] = {FERRY_KEPT_CUSTOM_OPERATORS NULL};
#else
const ferry_custom_operator *const builtin_custom_operators[] = {&custom_detection,
                                                                 &custom_add,
                                                                 &custom_all,
                                                                 &custom_batch_matmul,
                                                                 &custom_broadcast_to,
                                                                 &custom_erf,
                                                                 &custom_band_part,
                                                                 &custom_einsum,
                                                                 &custom_batch_norm,
                                                                 &custom_random_uniform,
                                                                 &custom_spectrogram,
                                                                 &custom_mfcc,
                                                                 &custom_argmax_pool,
                                                                 &custom_unpool,
                                                                 &custom_resampler,
                                                                 &custom_landmarks_matrix,
                                                                 &custom_transform_landmarks,
                                                                 &custom_transform_tensor,
                                                                 NULL};
#endif
