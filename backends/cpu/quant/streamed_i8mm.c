#define STREAMED_QUADS 1
#define STREAMED_MATRICES
#include "cpu/quant/streamed_kernels.h"
