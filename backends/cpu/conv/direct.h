/* A convolution as a matrix product whose rows are read straight from the image. Only one that is
 * padded or rounds its factors copies anything: a band of lines at a time, with its margins. */
#ifndef FERRY_CPU_CONV_DIRECT_H
#define FERRY_CPU_CONV_DIRECT_H

#include "cpu/conv/layer.h"

typedef struct cpu_direct {
    cpu_layer layer;
    cpu_packing packing; /* of one group */
    cpu_factor_type type;
    bool pointwise;
    size_t pixel_factors;  /* the room of an input pixel, as the product reads it */
    size_t band_lines;     /* of output; if pointwise, each pixel is a line */
    size_t band_pixels;    /* in each of them; fewer than all only if the image is one line */
    size_t scratch_floats; /* for one worker's band, or 0 if nothing is copied */
    size_t scales_at;      /* in that scratch, for float16 */
    size_t packed_offset;  /* in floats, if the packed filter holds several matrices */
} cpu_direct;

/* Its time in `narrow_type` as a share of that in float32, or 1 if it is to stay float32. */
double cpu_direct_narrow_share(const cpu_layer *layer);
/* False if the padding is out of all proportion to the image. */
bool cpu_direct_plan(const cpu_context *context, const cpu_layer *layer, cpu_direct *direct);
/* `direct` must last as long as the plan. */
ferry_status cpu_direct_pack(cpu_lowering *lowering, cpu_direct *direct);

/* Computes some channels, cut between panels, of some pixels, counted through the batch. `input`
 * is the whole of it, with pixels `input_step` apart; the sink starts at the first of those pixels
 * and at channel 0. */
void cpu_direct_compute(const cpu_direct *direct, const ferry_call *call, const float *input,
                        size_t input_step, cpu_range pixels, cpu_range channels,
                        const cpu_sink *sink, float *scratch);

#endif
