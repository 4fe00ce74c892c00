#include "builtin/custom/list.h"

#include "builtin/custom/custom.h"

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
                                                                 NULL};
