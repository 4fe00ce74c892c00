/* The ways to compute a layer. Each adds its steps, or declines by adding none. */
#ifndef FERRY_CPU_CONV_METHODS_H
#define FERRY_CPU_CONV_METHODS_H

#include "cpu/conv/layer.h"

typedef ferry_status cpu_method(cpu_lowering *lowering, const cpu_layer *layer);

/* For CONV_2D and FULLY_CONNECTED; the first also for a DEPTHWISE_CONV_2D that spreads. */
cpu_method cpu_lower_direct, cpu_lower_one_row, cpu_lower_swapped;
/* For CONV_2D, where it saves time. */
cpu_method cpu_lower_winograd;
/* For DEPTHWISE_CONV_2D, and for a CONV_2D that one follows. */
cpu_method cpu_lower_block;
/* For TRANSPOSE_CONV and CONV_3D_TRANSPOSE. */
cpu_method cpu_lower_transposed;
/* For CONV_3D. */
cpu_method cpu_lower_volume;
cpu_method cpu_lower_matmul;

/* For CONV_2D and DEPTHWISE_CONV_2D. */
cpu_method cpu_lower_onednn_conv;
/* For CONV_2D, FULLY_CONNECTED and BATCH_MATMUL. */
cpu_method cpu_lower_onednn_product, cpu_lower_openblas_product;

#endif
