#define STREAMED_QUADS 1
#include "cpu/quant/derivative_kernels.h"
