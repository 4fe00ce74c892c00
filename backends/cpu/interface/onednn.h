/* The functions of oneDNN 2 that the backends call. open_onednn() gives a cpu_onednn. */
#ifndef FERRY_CPU_INTERFACE_ONEDNN_H
#define FERRY_CPU_INTERFACE_ONEDNN_H

#include "cpu/interface/interface.h"

#include <oneapi/dnnl/dnnl.h>

#define ONEDNN_FUNCTIONS(X)                                                                        \
    X(sgemm)                                                                                       \
    X(engine_create)                                                                               \
    X(engine_destroy)                                                                              \
    X(stream_create)                                                                               \
    X(stream_destroy)                                                                              \
    X(memory_desc_init_by_tag)                                                                     \
    X(memory_desc_get_size)                                                                        \
    X(memory_create)                                                                               \
    X(memory_set_data_handle)                                                                      \
    X(memory_destroy)                                                                              \
    X(dilated_convolution_forward_desc_init)                                                       \
    X(dilated_convolution_backward_data_desc_init)                                                 \
    X(dilated_convolution_backward_weights_desc_init)                                              \
    X(primitive_attr_create)                                                                       \
    X(primitive_attr_set_scratchpad_mode)                                                          \
    X(primitive_attr_set_output_scales)                                                            \
    X(primitive_attr_set_post_ops)                                                                 \
    X(post_ops_create)                                                                             \
    X(post_ops_append_eltwise)                                                                     \
    X(post_ops_destroy)                                                                            \
    X(primitive_attr_destroy)                                                                      \
    X(primitive_desc_create)                                                                       \
    X(reorder_primitive_desc_create)                                                               \
    X(primitive_desc_query_md)                                                                     \
    X(primitive_desc_destroy)                                                                      \
    X(primitive_create)                                                                            \
    X(primitive_execute)                                                                           \
    X(primitive_destroy)

typedef struct cpu_onednn {
    cpu_library library;
#define ONEDNN_POINTER(name) __typeof__(dnnl_##name) *(name);
    ONEDNN_FUNCTIONS(ONEDNN_POINTER)
    int (*get_threads)(void);
    void (*set_threads)(int threads);
    dnnl_engine_t engine;
    dnnl_primitive_attr_t attributes; /* the caller supplies the scratchpad */
} cpu_onednn;

/* OpenMP's thread count belongs to the calling thread, which may be the app's. Every use of the
 * library comes between this and onednn_leave() with its result, which also keeps a fork from
 * catching its caches locked. */
static inline int onednn_enter(const cpu_onednn *dnn) {
    dnn->library.host->hold_forks(dnn->library.host);
    int threads = dnn->get_threads();
    dnn->set_threads(1);
    return threads;
}

static inline void onednn_leave(const cpu_onednn *dnn, int threads) {
    dnn->set_threads(threads);
    dnn->library.host->allow_forks(dnn->library.host);
}

#endif
