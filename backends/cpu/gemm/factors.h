/* The factors of a product, in the type that this target multiplies. Each type's header has:
 *
 *   FACTOR_TYPE, and `factors`: a vector of VEC_LANES cpu_factors
 *   factors_load(p), factors_splat(p)
 *   factors_splat_pair(p)            two neighbours throughout; where vectors have 16 lanes
 *   factors_add_products(a, b, sum)  adds the products of a lane's values to its float32 sum
 *   factors_narrow(first, second)    two vectors of floats, rounded; if FACTORS_ARE_NARROW
 *   factors_zip(first, second)       the same, with a value of each in every factor */
#ifndef FERRY_CPU_GEMM_FACTORS_H
#define FERRY_CPU_GEMM_FACTORS_H

#include "common/simd/simd.h"
#include "cpu/gemm/gemm.h"

#if defined(CPU_FACTORS_BF16)
#include "cpu/gemm/factors_bf16.h"
#else
#include "cpu/gemm/factors_f32.h"
#endif

#endif
