#include "cpu/quant/streamed_kernels.h"
