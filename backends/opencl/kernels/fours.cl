/* What the kernels share that take an image in NHWC, four channels at a time. With IMAGES, the
 * input comes through the texture cache, as a texel for each four. */

#ifdef HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#if IMAGES
#define SOURCE(name) read_only image1d_buffer_t name##_buffer, uint name##_offset
#define READ_FOUR(name, at) read_imagef(name##_buffer, (at) >> 2)
#define READ_HALVES(name, at) read_imageh(name##_buffer, (at) >> 2)
#define READ_SOME(name, at, count) READ_FOUR(name, at)
#else
#define SOURCE BUFFER
#define ELEMENTS(name) ((const global element *)(name##_buffer + name##_offset))
#define READ_FOUR(name, at) LOAD_VECTOR(ELEMENTS(name), at)
#define READ_HALVES(name, at) vload4(0, ELEMENTS(name) + (at))
#define READ_SOME(name, at, count) load_lanes(ELEMENTS(name), at, 1, count)
#endif

/* Ends a kernel whose parameters are `p`. */
#define FINISH_FOUR(value, at, channel, count)                                                     \
    do {                                                                                           \
        float4 finished = (value);                                                                 \
        if (p.after.has_bias)                                                                      \
            finished += load_lanes(bias, channel, 1, count);                                       \
        if (p.after.has_residual)                                                                  \
            finished += load_lanes(residual, at, 1, count);                                        \
        finished = ACTIVATE(finished, p.after);                                                    \
        store_lanes(output, at, 1, count, CHAINED(finished, at, 1, count));                        \
    } while (0)
