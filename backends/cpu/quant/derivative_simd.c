#include "cpu/quant/derivative_kernels.h"
