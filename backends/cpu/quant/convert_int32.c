/* QUANTIZE to int32. No float holds such a result, so the reference kernel fills a table of them.
 */
#include "cpu/quant/quant.h"

#include <stdio.h>

enum { CHUNK = 256 };

typedef struct widening {
    int32_t input, table, output;
    size_t element_bytes, count; /* of the input */
} widening;

static void look_up_chunks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const widening *w = job->state;
    const void *from = ferry_call_data(job->call, w->input);
    const int32_t *table = ferry_call_data(job->call, w->table);
    int32_t *to = ferry_call_data(job->call, w->output);
    end = cpu_min(end * CHUNK, w->count);
    if (w->element_bytes == 1)
        for (size_t i = begin * CHUNK; i < end; i++)
            to[i] = table[((const uint8_t *)from)[i]];
    else
        for (size_t i = begin * CHUNK; i < end; i++)
            to[i] = table[((const uint16_t *)from)[i]];
}

static ferry_status run(void *state, const ferry_call *call) {
    const widening *w = state;
    return quant_run(w, call, cpu_divide_up(w->count, CHUNK), CHUNK, look_up_chunks);
}

static ferry_status fill_table(void *user, void *table) {
    const cpu_lowering *lowering = user;
    const ferry_host *host = lowering->context->host;
    ferry_tensor input = *cpu_input(lowering, 0), output = *cpu_output(lowering, 0);
    const int32_t count = input.type == FERRY_INT16 ? 1 << 16 : 1 << 8;
    input.shape = output.shape = (ferry_shape){1, {count}};
    void *values = host->allocate(host, ferry_tensor_bytes(&input));
    if (!values)
        return cpu_no_memory(lowering);
    for (int32_t i = 0; i < count; i++)
        if (input.type == FERRY_INT16)
            ((uint16_t *)values)[i] = (uint16_t)i;
        else
            ((uint8_t *)values)[i] = (uint8_t)i;
    const ferry_operands operands = {.size = sizeof operands,
                                     .op = lowering->op,
                                     .inputs = (const ferry_tensor *[]){&input},
                                     .outputs = (ferry_tensor *[]){&output},
                                     .input_data = &values,
                                     .output_data = &table};
    const ferry_status status = host->run_reference(host, &operands);
    host->release(host, values);
    return status;
}

ferry_status quant_lower_convert_int32(cpu_lowering *lowering) {
    /* Below this many values, a table of all 16-bit results takes longer to make than it saves. */
    enum { FEWEST_FOR_WORD_TABLE = 512 };
    const ferry_tensor *input = cpu_input(lowering, 0), *output = cpu_output(lowering, 0);
    const size_t count = ferry_tensor_elements(input);
    quant_format from;
    if (output->type != FERRY_INT32 || output->quantization.count != 1 ||
        !quant_format_of(input, &from) || (from.bytes == 2 && count < FEWEST_FOR_WORD_TABLE))
        return FERRY_OK;
    widening *w = cpu_allocate(lowering, sizeof *w);
    if (!w)
        return cpu_no_memory(lowering);
    *w = (widening){lowering->op->inputs[0], FERRY_NO_TENSOR, lowering->op->outputs[0], from.bytes,
                    count};
    char tag[128];
    snprintf(tag, sizeof tag, "quant_int32 %d %a %d %a %d", (int)input->type, (double)from.scale,
             from.zero, (double)output->quantization.scales[0],
             output->quantization.zero_points[0]);
    const ferry_pack pack = {sizeof pack, tag,     0, NULL, sizeof(int32_t) << 8 * from.bytes,
                             fill_table,  lowering};
    FERRY_TRY(lowering->partition->add_packed(lowering->partition, &pack, &w->table));
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_to_int32",
                                               .reads = (int32_t[]){w->input, w->table},
                                               .read_count = 2,
                                               .state = w,
                                               .run = run});
}
