/* Conversions between float32 and the 16-bit floats, which surround all arithmetic on those. */
#include "cpu/layers/copy.h"
#include "cpu/layers/layers.h"

typedef struct conversion {
    const cpu_copy_kernels *kernels;
    const ferry_operator *op;
    ferry_type from, to;
    size_t count;
} conversion;

static void convert(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const conversion *c = job->state;
    const void *from = ferry_call_data(job->call, c->op->inputs[0]);
    void *to = ferry_call_data(job->call, c->op->outputs[0]);
    if (c->to == FERRY_FLOAT32)
        c->kernels->widen(c->from, (float *)to + begin, (const uint16_t *)from + begin,
                          end - begin);
    else
        c->kernels->narrow(c->to, (uint16_t *)to + begin, (const float *)from + begin, end - begin);
}

static ferry_status run_conversion(void *state, const ferry_call *call) {
    const conversion *c = state;
    return cpu_run_job(c, call, c->count, 1, convert);
}

ferry_status cpu_lower_halves(cpu_lowering *lowering) {
    ferry_type from = cpu_input(lowering, 0)->type, to = cpu_output(lowering, 0)->type;
    ferry_type other = from == FERRY_FLOAT32 ? to : to == FERRY_FLOAT32 ? from : FERRY_FLOAT32;
    if (other != FERRY_FLOAT16 && other != FERRY_BFLOAT16)
        return FERRY_OK;
    conversion *c = cpu_allocate(lowering, sizeof *c);
    if (!c)
        return cpu_no_memory(lowering);
    *c = (conversion){lowering->context->kernels->copy, lowering->op, from, to,
                      ferry_tensor_elements(cpu_output(lowering, 0))};
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "halves", .state = c, .run = run_conversion});
}
