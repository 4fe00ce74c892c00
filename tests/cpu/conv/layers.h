/* Building float layers, and checking them in every way that the cpu backend can compute them. */
#ifndef FERRY_TESTS_CPU_CONV_LAYERS_H
#define FERRY_TESTS_CPU_CONV_LAYERS_H

#include "support/run.h"

typedef struct net {
    ferry_builder *builder;
    test_random random;
    bool changing; /* filters are inputs rather than constants */
} net;

net net_begin(int seed);
int32_t net_pick(net *n, int32_t low, int32_t high);
int32_t net_input(net *n, ferry_shape shape);
int32_t net_weights(net *n, ferry_shape shape, float magnitude);
ferry_shape net_shape(const net *n, int32_t tensor);
int32_t net_channels(const net *n, int32_t tensor);
int32_t net_apply(net *n, ferry_operator_type type, const int32_t *inputs, int32_t count);
/* With a square filter and SAME padding. */
int32_t net_conv(net *n, int32_t x, int32_t channels, int32_t side, int32_t stride,
                 ferry_activation activation);
int32_t net_depthwise(net *n, int32_t x, int32_t side, int32_t stride, ferry_activation activation);

/* Finishes the model and compares it with the reference kernels, on each instruction set and
 * provider, at several thread counts. Unless `kernel` is NULL, Ferry's own single-threaded plan
 * must be one step, whose name starts so. */
void net_expect(net *n, int32_t output, const char *kernel);

#endif
