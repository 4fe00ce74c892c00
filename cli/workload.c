#include "workload.h"

#include "clashes.h"
#include "data/convert.h"
#include "ferry/adapter.h"
#include "text/format.h"

#include <stdlib.h>

static void log_to_standard_error(void *user, ferry_log_level level, const char *message) {
    (void)user;
    print_message(level == FERRY_LOG_ERROR  ? "ferry: error: "
                  : level == FERRY_LOG_WARN ? "ferry: warning: "
                                            : "ferry: ",
                  message);
}

void workload_begin(const settings *given, workload *work) {
    *work = (workload){0};
    for (size_t i = 0; i < given->backend_options.count; i++) {
        char *earlier = work->backend_options;
        work->backend_options = format_string("%s%s%s", earlier ? earlier : "", earlier ? ";" : "",
                                              given->backend_options.items[i]);
        free(earlier);
    }
    work->options = FERRY_OPTIONS(.backends = given->backends, .op_backend = given->op_backend,
                                  .backend_options = work->backend_options,
                                  .placement_file = given->placement, .signature = given->signature,
                                  .threads = given->threads, .memory_limit = given->memory_limit,
                                  .trace_file = given->trace, .log = log_to_standard_error);
    work->options.weight_cache_bytes = given->no_weight_cache ? 0 : (size_t)4000 << 20U;
}

ferry_status workload_open_model(const settings *given, workload *work, ferry_error *error) {
    workload_begin(given, work);
    double start = now_ms();
    FERRY_TRY(ferry_model_open(given->operand, &work->options, &work->model, error));
    if (given->adapter) {
        ferry_model *base = work->model;
        ferry_status status = ferry_model_adapt(base, given->adapter, &work->model, error);
        ferry_model_destroy(base);
        FERRY_TRY(status);
    }
    work->load_ms += now_ms() - start;
    return check_clashes(given, work->model, error);
}

ferry_status workload_start_session(workload *work, const ferry_training *training,
                                    ferry_error *error) {
    double start = now_ms();
    FERRY_TRY(training ? ferry_session_create_for_training(work->model, &work->options, training,
                                                           &work->session, error)
                       : ferry_session_create(work->model, &work->options, &work->session, error));
    work->load_ms += now_ms() - start;
    workload_take_session(work);
    for (int32_t i = 0; training && i < work->input_count; i++)
        if (ferry_session_input(work->session, i)->type == FERRY_STRING)
            return FAIL(error, FERRY_UNSUPPORTED,
                        "input %d takes strings, which this command cannot train on", i);
    return FERRY_OK;
}

void workload_take_session(workload *work) {
    work->input_count = ferry_session_input_count(work->session);
    work->inputs = allocate((size_t)work->input_count, sizeof *work->inputs);
    work->frames = allocate((size_t)work->input_count, sizeof *work->frames);
}

ferry_status workload_prepare(workload *work, ferry_error *error) {
    double start = now_ms();
    FERRY_TRY(ferry_session_prepare(work->session, error));
    work->load_ms += now_ms() - start;
    return FERRY_OK;
}

void workload_close(workload *work) {
    ferry_session_destroy(work->session);
    ferry_model_destroy(work->model);
    for (int32_t i = 0; i < work->input_count; i++) {
        free(work->inputs[i]);
        free(work->frames[i]);
    }
    free(work->frames);
    free(work->inputs);
    free(work->backend_options);
}

ferry_status workload_attach_input(workload *work, int32_t index, ferry_error *error) {
    size_t bytes = ferry_tensor_bytes(ferry_session_input(work->session, index));
    free(work->inputs[index]);
    work->inputs[index] = allocate(bytes, 1);
    return ferry_session_set_input(work->session, index, work->inputs[index], bytes, error);
}

void fill_randomly(const ferry_tensor *tensor, void *data, uint64_t seed) {
    if (tensor->type == FERRY_STRING) {
        for (size_t i = 0; i < ferry_tensor_elements(tensor); i++)
            ((ferry_string *)data)[i] = (ferry_string){"a b c", 5};
        return;
    }
    size_t width = ferry_type_bits(tensor->type) / 8;
    bool is_quantised = tensor->quantization.count > 0;
    for (size_t i = 0, count = ferry_tensor_elements(tensor); i < count; i++) {
        uint64_t bits = next_random(&seed);
        double real = (double)(bits >> 11U) * 0x1p-52 - 1;
        if (is_float(tensor->type) || width == 0)
            store_element(tensor->type, data, i, width ? real : 1);
        else if (tensor->type == FERRY_COMPLEX128)
            ((double *)data)[2 * i] = ((double *)data)[2 * i + 1] = real;
        else if (tensor->type == FERRY_COMPLEX64)
            ((float *)data)[2 * i] = ((float *)data)[2 * i + 1] = (float)real;
        else if (width == 1)
            ((uint8_t *)data)[i] = tensor->type == FERRY_BOOL ? 1 : (uint8_t)bits;
        else if (width == 2)
            ((uint16_t *)data)[i] = is_quantised ? (uint16_t)bits : 1;
        else if (width == 4)
            ((uint32_t *)data)[i] = 1;
        else if (width == 8)
            ((uint64_t *)data)[i] = 1;
    }
}
