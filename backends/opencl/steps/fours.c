#include "opencl/steps/fours.h"

#include "opencl/steps/half.h"
#include "opencl/steps/tuning.h"

#include <stdio.h>

enum { WIDEST_BLOCK = 8 }; /* output channels of one work item */

typedef struct block {
    int pixels, slices;
} block;

/* Those that load least for each product come first. */
static const block blocks[] = {{4, 2}, {4, 1}, {2, 1}, {1, 1}};

bool suits_fours(const draft *self, const view *input, const view *output) {
    return self->step.device->layout == FERRY_NHWC && !self->step.node->differentiated &&
           view_is_row_major(input) && view_is_row_major(output);
}

static fours_params describe(const fours_work *work) {
    const ferry_operator *op = work->op;
    const int32_t *from = work->input.shape.dims, *to = work->output.shape.dims;
    bool dilates = op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D;
    bool slides = op->type != FERRY_OP_FULLY_CONNECTED;
    fours_params made = {
        .pixels = to[0] * to[1] * to[2],
        .pixel_radix = make_radix(to[1], to[2]),
        .height = from[1],
        .width = from[2],
        .depth = from[3],
        .channels = to[3],
        .filter_height = work->filter_height,
        .filter_width = work->filter_width,
        .stride_y = slides ? op->params.stride_h : 1,
        .stride_x = slides ? op->params.stride_w : 1,
        .dilation_y = dilates ? op->params.dilation_h : 1,
        .dilation_x = dilates ? op->params.dilation_w : 1,
        .top = slides ? op->geometry.before[1] : 0,
        .left = slides ? op->geometry.before[2] : 0,
        .filter_stride = (int)divide_up(to[3], WIDEST_BLOCK) * WIDEST_BLOCK,
        .multiplier = make_divisor(to[3] / from[3]),
        .after = work->after,
    };
    made.after.has_bias = work->bias.tensor != FERRY_NO_TENSOR;
    made.after.has_residual = work->residual.tensor != FERRY_NO_TENSOR;
    return made;
}

/* An image is made when its memory is bound, so it is not for what the app may bind in each run. */
static bool chooses_images(draft *self, const view *input) {
    const device *owner = self->step.device;
    bool can = input->shape.dims[3] % 4 == 0 &&
               (size_t)view_elements(input) / 4 <= owner->max_texels && input->region.tensor >= 0 &&
               self->partition->producer(self->partition, input->region.tensor) >= 0;
    return can && choose_switch(self, owner->images);
}

static void launch_with(draft *self, const fours_work *work, const char *name, const char *defines,
                        const fours_params *p, region filter, bool images) {
    char all[128];
    snprintf(all, sizeof all, "-DLANES=4 -DIMAGES=%d %s", images, defines);
    launch_request request = {NULL,
                              p,
                              sizeof *p,
                              5,
                              {{work->input.region, FERRY_READ, images},
                               {filter, FERRY_READ},
                               {work->bias, FERRY_READ},
                               {work->residual, FERRY_READ},
                               {work->output.region, FERRY_WRITE}}};
    request_program(self, &request, name, all, work->then);
    launch_items(self, &request, p->items);
}

void launch_fours_window(draft *self, const fours_work *work, region filter, const char *mode) {
    fours_params p = describe(work);
    p.slices = make_divisor((int)divide_up(p.channels, 4));
    p.items = p.pixels * p.slices.value;
    bool images = p.multiplier.value == 1 && chooses_images(self, &work->input);
    launch_with(self, work, "fours_window", mode, &p, filter, images);
}

/* ---- Convolutions ---- */

typedef struct packing {
    const ferry_tensor *filter;
    const fours_params *params;
    bool half;
} packing;

static uint64_t packed_elements(const fours_params *p) {
    return (uint64_t)p->filter_height * p->filter_width * divide_up(p->depth, 4) * 4 *
           p->filter_stride;
}

static ferry_status fill_filter(void *user, void *packed) {
    const packing *self = user;
    const fours_params *p = self->params;
    const float *from = self->filter->data;
    size_t taps = (size_t)p->filter_height * p->filter_width, depth = divide_up(p->depth, 4) * 4;
    memset(packed, 0, (size_t)packed_elements(p) * (self->half ? 2 : 4));
    for (size_t channel = 0; channel < (size_t)p->channels; channel++)
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t k = 0; k < (size_t)p->depth; k++, from++) {
                size_t at = (tap * depth + k) * p->filter_stride + channel;
                if (self->half)
                    ((uint16_t *)packed)[at] = to_half(*from);
                else
                    ((float *)packed)[at] = *from;
            }
    return FERRY_OK;
}

bool chooses_fours_convolution(draft *self, const fours_work *work) {
    const ferry_tensor *filter = self->partition->tensors[work->op->inputs[1]];
    fours_params p = describe(work);
    uint64_t bytes = packed_elements(&p) * sizeof(float);
    /* A few pixels would leave most of the device idle, and the product splits the depth. */
    return suits_fours(self, &work->input, &work->output) && filter->data &&
           filter->type == FERRY_FLOAT32 && p.pixels > 4 &&
           filter->shape.dims[filter->shape.rank - 1] == p.depth && bytes <= INT32_MAX &&
           bytes <= self->step.device->max_block_bytes && draft_choose(self, 2) == 0;
}

/* The guess is the largest block that leaves each compute unit a few groups. */
static block choose_block(draft *self, const fours_params *p) {
    const size_t count = COUNT_OF(blocks), enough = (size_t)self->step.device->compute_units * 512;
    size_t guess = 0, fours = (size_t)p->pixels * divide_up(p->channels, 4);
    while (guess + 1 < count && fours / blocks[guess].pixels / blocks[guess].slices < enough)
        guess++;
    return blocks[(guess + draft_choose(self, (int)count)) % count];
}

void launch_fours_convolution(draft *self, const fours_work *work) {
    const device *owner = self->step.device;
    const int32_t *source = &work->op->inputs[1];
    fours_params p = describe(work);
    region filter = {.bytes = (size_t)packed_elements(&p) * (self->half ? 2 : 4)};
    packing how = {self->partition->tensors[*source], &p, self->half};
    ferry_pack pack = {sizeof pack,
                       self->half ? "fours of float16" : "fours",
                       1,
                       source,
                       filter.bytes,
                       fill_filter,
                       &how};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &filter.tensor);

    bool in_halves = self->half && choose_switch(self, owner->half_arithmetic);
    bool images = chooses_images(self, &work->input);
    block own = choose_block(self, &p);
    p.slices = make_divisor((int)divide_up(p.channels, 4 * (size_t)own.slices));
    p.items = (int)divide_up(p.pixels, own.pixels) * p.slices.value;
    char defines[64];
    snprintf(defines, sizeof defines, "-DPIXELS=%d -DSLICES=%d%s", own.pixels, own.slices,
             in_halves ? " -DHALF_ARITHMETIC" : "");
    launch_with(self, work, "fours_convolution", defines, &p, filter, images);
}
