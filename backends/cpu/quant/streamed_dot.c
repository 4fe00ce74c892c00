#define STREAMED_QUADS 1
#include "cpu/quant/streamed_kernels.h"
