#include "cpu/providers/onednn.h"

#include <stdio.h>

void onednn_end_task(const cpu_onednn *dnn, onednn_task *t) {
    for (int i = 0; i < t->argument_count; i++)
        dnn->memory_destroy(t->arguments[i].memory);
    if (t->primitive)
        dnn->primitive_destroy(t->primitive);
    if (t->stream)
        dnn->stream_destroy(t->stream);
}

bool onednn_begin_task(const cpu_onednn *dnn, dnnl_primitive_desc_t descriptor, int roles,
                       onednn_task *t) {
    static const int names[ROLES] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD,
                                     DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
    static const dnnl_query_t queries[ROLES] = {dnnl_query_src_md, dnnl_query_dst_md,
                                                dnnl_query_scratchpad_md, dnnl_query_weights_md,
                                                dnnl_query_weights_md};
    bool good = !dnn->primitive_create(&t->primitive, descriptor) &&
                !dnn->stream_create(&t->stream, dnn->engine, dnnl_stream_default_flags);
    for (int role = 0; good && role < roles; role++) {
        const dnnl_memory_desc_t *form =
            dnn->primitive_desc_query_md(descriptor, queries[role], role == BIAS);
        t->arguments[role].arg = names[role];
        good = !dnn->memory_create(&t->arguments[role].memory, form, dnn->engine, DNNL_MEMORY_NONE);
        t->argument_count += good;
    }
    dnn->primitive_desc_destroy(descriptor);
    return good;
}

bool onednn_execute(const cpu_onednn *dnn, const onednn_task *t, const void *const data[ROLES]) {
    int threads = onednn_enter(dnn);
    for (int role = 0; role < t->argument_count; role++)
        dnn->memory_set_data_handle(t->arguments[role].memory, (void *)data[role]);
    bool good = !dnn->primitive_execute(t->primitive, t->stream, t->argument_count, t->arguments);
    onednn_leave(dnn, threads);
    return good;
}

void onednn_name_form(const dnnl_memory_desc_t *form, char tag[ONEDNN_TAG_BYTES]) {
    const dnnl_blocking_desc_t *blocks = &form->format_desc.blocking;
    size_t length = (size_t)snprintf(tag, ONEDNN_TAG_BYTES, "onednn");
    for (int i = 0; i < form->ndims; i++)
        length += (size_t)snprintf(tag + length, ONEDNN_TAG_BYTES - length, " %lld",
                                   (long long)blocks->strides[i]);
    for (int i = 0; i < blocks->inner_nblks; i++)
        length += (size_t)snprintf(tag + length, ONEDNN_TAG_BYTES - length, " %d:%d",
                                   (int)blocks->inner_idxs[i], (int)blocks->inner_blks[i]);
}
