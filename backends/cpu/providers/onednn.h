/* Running oneDNN primitives. */
#ifndef FERRY_CPU_PROVIDERS_ONEDNN_H
#define FERRY_CPU_PROVIDERS_ONEDNN_H

#include "cpu/interface/onednn.h"
#include "cpu/providers/providers.h"

enum { SOURCE, TARGET, SCRATCHPAD, WEIGHTS, BIAS, ROLES };

/* A primitive with its arguments, for one thread at a time. */
typedef struct onednn_task {
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[ROLES];
    int argument_count;
} onednn_task;

/* Makes a task with the first `roles` arguments, and ends the descriptor. */
bool onednn_begin_task(const cpu_onednn *dnn, dnnl_primitive_desc_t descriptor, int roles,
                       onednn_task *t);
bool onednn_execute(const cpu_onednn *dnn, const onednn_task *t, const void *const data[ROLES]);
void onednn_end_task(const cpu_onednn *dnn, onednn_task *t);

/* Spells out a layout, for the tag of packed weights. */
enum { ONEDNN_TAG_BYTES = 512 };
void onednn_name_form(const dnnl_memory_desc_t *form, char tag[ONEDNN_TAG_BYTES]);

#endif
