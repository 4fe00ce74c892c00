/* What a tensor's elements mean, and reading them whatever their type. */
#ifndef FERRY_GRAPH_ELEMENTS_H
#define FERRY_GRAPH_ELEMENTS_H

#include "ferry/types.h"

typedef enum element_kind {
    KIND_FLOAT = 1,       /* float32 */
    KIND_QUANTIZED = 2,   /* int8, uint8 or int16 with a scale */
    KIND_INTEGER = 4,     /* any other whole bytes; a scale on a wider integer is ignored */
    KIND_BOOL = 8,        /* any byte but 0 is true */
    KIND_RARE_FLOAT = 16, /* float16, bfloat16 and float64 */
    KIND_INT4 = 32,       /* also uint4 and int2: several share a byte */
    KIND_BLOCKWISE = 64,  /* int2, int4 or int8 with a scale for each block */
    KIND_UINT64 = 128,    /* read and written as the int64 of the same bits */
    KIND_COMPLEX = 1024,  /* complex64 and complex128 */
    KIND_STRING = 2048,
} element_kind;

/* Whether Ferry has kernels for it. The ABI names more types than that. */
bool type_is_supported(ferry_type type);
element_kind tensor_kind(const ferry_tensor *tensor);

/* Arithmetic on these is done in float32, between conversions. */
static inline bool type_is_half(ferry_type type) {
    return type == FERRY_FLOAT16 || type == FERRY_BFLOAT16;
}

typedef struct integer_range {
    int64_t low, high;
} integer_range;

/* For integer types and bool. */
integer_range type_range(ferry_type type);
int64_t element_integer(ferry_type type, const void *data, size_t index);

/* For every type: the stored value, with no scale applied; of a complex one, the real part. */
double element_number(ferry_type type, const void *data, size_t index);

/* Of a complex type. */
static inline ferry_type type_of_parts(ferry_type type) {
    return type == FERRY_COMPLEX128 ? FERRY_FLOAT64 : FERRY_FLOAT32;
}

/* Smaller weights are widened to float32 where the arithmetic is in float, which is faster. */
enum { FEWEST_NARROW_WEIGHTS = 1 << 16 };

/* One line of a Fourier transform cannot be cancelled, and its scratch must fit any size_t. */
enum { LONGEST_TRANSFORM = 1 << 22 };

/* Whether it is quantised in any way. */
bool tensor_has_scales(const ferry_tensor *tensor);
/* The same as element_number(), but with the tensor's scale and zero point applied. */
double element_real(const ferry_tensor *tensor, const void *data, size_t index);
/* Fills the same places of `reals` with those values. */
void elements_to_reals(const ferry_tensor *tensor, const void *data, size_t begin, size_t end,
                       float *reals);

/* The shape of the scales of a tensor that has blocks. */
ferry_shape blocks_grid(const ferry_tensor *tensor);
/* Its scales or its zero points, as a tensor of their own. */
ferry_tensor blocks_scales(const ferry_tensor *tensor);
ferry_tensor blocks_zero_points(const ferry_tensor *tensor);

/* The product of the dimensions from axis `first` up to, but without, `end`. */
size_t shape_span(const ferry_shape *shape, int32_t first, int32_t end);

#endif
