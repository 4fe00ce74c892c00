/* Edits a valid graph, then compiles it and runs or trains it. An input is a seed's index, a byte
 * of choices, and edits of four bytes: what to change, in which tensor or operator, where, and to
 * what. Two bytes left over add 256 to the index. FERRY_BACKENDS chooses other backends than cpu.
 */
#include "base/error.h"
#include "builder/builder.h"
#include "format/options.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "seeds.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MOST_SEEDS = 512,
    MOST_EDITS = 12,
    MOST_INPUTS = 32,
    MOST_BYTES = 1 << 20,
    MEMORY_LIMIT = 16 << 20
};
enum { MOST_PRODUCTS = 1 << 26 };
enum { TRAINS = 1, USES_TWO_THREADS = 2, RESIZES = 4, USES_CCE = 32, CHECKS_BACKENDS = 64 };

typedef struct edit {
    uint8_t kind, subject, place, value;
} edit;

static int32_t as_integer(uint8_t value) {
    static const int32_t edges[] = {INT32_MIN, INT32_MIN + 1, -65536,        -129,
                                    255,       256,           4096,          46341,
                                    65536,     1 << 30,       INT32_MAX - 1, INT32_MAX};
    return value < 192 ? value % 48 - 8 : edges[value % COUNT_OF(edges)];
}

static float as_float(uint8_t value) {
    static const float edges[] = {0, -1, NAN, INFINITY, 1e-45F, 1e-30F, 1e30F, 3e38F};
    return value < 224 ? ldexpf(1.3F, value % 32 - 20) : edges[value % COUNT_OF(edges)];
}

/* Strings are addresses, which only an app could get wrong. */
static void fill_strings(ferry_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++)
        strings[i] = (ferry_string){&" a bb  a c"[i % 3], 8 - i % 9};
}

/* A constant's old bytes are repeated to fill its new size. */
static void *refill(ferry_builder *b, ferry_tensor *tensor, size_t old_bytes) {
    if (!tensor->data || shape_check(&tensor->shape, &b->error) != FERRY_OK)
        return NULL;
    size_t bytes = ferry_tensor_bytes(tensor);
    if (bytes > MOST_BYTES) {
        error_write(&b->error, FERRY_OVER_LIMIT, "too slow to try");
        return NULL;
    }
    uint8_t *data = builder_allocate(b, bytes, 1);
    for (size_t i = 0; data && old_bytes && i < bytes; i++)
        data[i] = ((const uint8_t *)tensor->data)[i % old_bytes];
    tensor->data = data;
    if (data && tensor->type == FERRY_STRING)
        fill_strings((void *)data, ferry_tensor_elements(tensor));
    return tensor->type == FERRY_STRING ? NULL : data;
}

static void edit_values(ferry_builder *b, ferry_tensor *tensor, edit e) {
    size_t width = ferry_type_bits(tensor->type) / 8;
    char *data = width && ferry_tensor_elements(tensor)
                     ? refill(b, tensor, ferry_tensor_bytes(tensor))
                     : NULL;
    if (data)
        memcpy(data + e.place % ferry_tensor_elements(tensor) * width,
               tensor->type == FERRY_FLOAT32 ? (const void *)&(float){as_float(e.value)}
                                             : (int64_t[2]){as_integer(e.value)},
               width);
}

static void edit_quantization(ferry_builder *b, int32_t id, edit e) {
    const ferry_tensor *tensor = ferry_builder_get(b, id);
    int32_t axis = e.place % 8;
    int32_t count = axis < tensor->shape.rank ? tensor->shape.dims[axis] : axis > 4;
    float scales[256];
    int32_t zero_points[256];
    for (int32_t i = 0; i < count && i < 256; i++) {
        scales[i] = e.place & 8U ? 0.0625F : as_float(e.value);
        zero_points[i] = e.place & 8U ? e.value - (e.place & 16U ? 128 : 0) : 0;
    }
    ferry_builder_quantize(
        b, id, (ferry_quantization){count <= 256 ? count : 1, axis, scales, zero_points});
}

static void edit_tensor(ferry_builder *b, edit e) {
    int32_t id = e.subject % b->graph->tensors.count;
    ferry_tensor *tensor = builder_change_tensor(b, id);
    ferry_shape *shape = &tensor->shape;
    size_t old_bytes = ferry_tensor_bytes(tensor);
    if (e.kind == 0 && shape->rank > 0)
        shape->dims[e.place % shape->rank] = as_integer(e.value);
    if (e.kind == 1) {
        for (int32_t axis = shape->rank; axis < FERRY_MAX_RANK; axis++)
            shape->dims[axis] = 1;
        shape->rank = e.value % (FERRY_MAX_RANK + 1);
    }
    if (e.kind == 2 && ferry_type_bits(e.value % (FERRY_UINT4 + 1)))
        tensor->type = e.value % (FERRY_UINT4 + 1);
    if (e.kind <= 2 && shape_check(shape, &b->error) == FERRY_OK)
        refill(b, tensor, old_bytes);
    if (e.kind == 3)
        edit_values(b, tensor, e);
    if (e.kind == 4)
        edit_quantization(b, id, e);
    if (e.kind == 5 && tensor->data) {
        tensor->data = NULL;
        BUILDER_PUSH(b, b->graph->inputs, id);
    }
    if (e.kind == 6)
        ferry_builder_output(b, id);
}

/* Changes every axis of one length, so that the tensors still fit each other. */
static void edit_lengths(ferry_builder *b, edit e) {
    for (int32_t id = 0; builder_ok(b) && id < b->graph->tensors.count; id++) {
        ferry_tensor *tensor = builder_change_tensor(b, id);
        size_t old_bytes = ferry_tensor_bytes(tensor);
        for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
            if (tensor->shape.dims[axis] == e.place % 17)
                tensor->shape.dims[axis] = e.value % 70;
        if (shape_check(&tensor->shape, &b->error) == FERRY_OK)
            refill(b, tensor, old_bytes);
    }
}

static void edit_option(ferry_operator *op, edit e) {
    const option_table *layout = option_table_find(op->type);
    const option_field *field = layout ? &layout->fields[e.place % MOST_OPTIONS] : NULL;
    if (!field || field->kind == OPTION_SKIPPED || field->kind == OPTION_ZERO ||
        field->kind == OPTION_LIST)
        return;
    void *member = (char *)&op->params + field->offset;
    if (field->kind == OPTION_FLAG || field->kind == OPTION_TRUE)
        *(bool *)member = e.value & 1U;
    else if (field->kind == OPTION_DIMS)
        op->params.dims = (ferry_shape){e.place / 64, {as_integer(e.value), -1, 1}};
    else if (field->kind == OPTION_LONG_DIMS || field->kind == OPTION_PAIRS)
        *(ferry_shape *)member = (ferry_shape){e.place / 64, {as_integer(e.value), 1, 2}};
    else if (field->kind == OPTION_ENUM)
        *(int32_t *)member = e.value % (field->highest + 1);
    else if (e.place & 128U)
        *(float *)member = as_float(e.value);
    else
        *(int32_t *)member = as_integer(e.value);
}

static void edit_operator(ferry_builder *b, edit e) {
    model_operator *op = b->graph->operators.items[e.subject % b->graph->operators.count];
    if (e.kind == 8)
        op->op.type = e.value + FERRY_OP_ROPE;
    else if (e.kind == 9)
        builder_set_input(b, op, e.place % (op->op.input_count + 1),
                          e.value % (b->graph->tensors.count + 1) - 1);
    else if (e.kind == 10)
        op->op.input_count -= op->op.input_count > 0;
    else
        edit_option(&op->op, e);
}

static ferry_model *edited_seed(const ferry_model *seed, const uint8_t *data, size_t bytes) {
    ferry_builder *b = builder_edit(seed);
    for (size_t i = 0; builder_ok(b) && i < bytes / sizeof(edit) && i < MOST_EDITS; i++) {
        edit e;
        memcpy(&e, data + i * sizeof e, sizeof e);
        ferry_builder_select_subgraph(b, e.kind / 16 % seed->graph_count);
        e.kind %= 16;
        if (b->graph->tensors.count == 0 || b->graph->operators.count == 0)
            continue;
        if (e.kind < 7)
            edit_tensor(b, e);
        else if (e.kind == 7)
            edit_lengths(b, e);
        else
            edit_operator(b, e);
    }
    for (int32_t i = 0; builder_ok(b) && i < b->graphs.items[0]->inputs.count; i++)
        b->graphs.items[0]->tensors.items[b->graphs.items[0]->inputs.items[i]]->tensor.open_axes =
            bytes % 2;
    ferry_model *model = NULL;
    ferry_builder_finish(b, &model, NULL);
    return model;
}

/* An upper estimate of a convolution's products, which unoptimised kernels take long over. */
static bool is_slow(const ferry_graph *graph) {
    uint64_t activation = 0;
    uint64_t constant = 0;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        const ferry_tensor *tensor = graph->tensors[id];
        uint64_t *kept = tensor->data ? &constant : &activation;
        *kept = ferry_tensor_elements(tensor) > *kept ? ferry_tensor_elements(tensor) : *kept;
    }
    return activation * constant > MOST_PRODUCTS;
}

/* Exactly as large as the tensor, so that a sanitizer sees any read past it. */
static void *make_input(const ferry_tensor *tensor, uint8_t choice) {
    size_t bytes = ferry_tensor_bytes(tensor);
    uint8_t *data = bytes <= MOST_BYTES ? calloc(bytes ? bytes : 1, 1) : NULL;
    size_t width = ferry_type_bits(tensor->type) / 8;
    for (size_t i = 0; data && i < ferry_tensor_elements(tensor); i++)
        memcpy(data + i * width,
               tensor->type == FERRY_FLOAT32
                   ? (const void *)&(float){(float)(i % 5) - 2}
                   : (int64_t[2]){choice < 128 ? (int64_t)(i % 2 + 1)
                                               : as_integer((uint8_t)(choice + i))},
               width);
    if (data && tensor->type == FERRY_STRING)
        fill_strings((void *)data, ferry_tensor_elements(tensor));
    return data;
}

static void exercise(ferry_session *session, uint8_t choices) {
    void *buffers[MOST_INPUTS + 1] = {0};
    ferry_error error = {0};
    bool ready = ferry_session_input_count(session) <= MOST_INPUTS;
    for (int32_t i = 0; ready && i < ferry_session_input_count(session); i++) {
        ferry_shape shape = ferry_session_input(session, i)->shape;
        shape.dims[0] = choices / 8 % 4;
        if (choices & RESIZES)
            ferry_session_resize_input(session, i, shape, &error);
        const ferry_tensor *input = ferry_session_input(session, i);
        const void *data = buffers[i] = make_input(input, choices);
        ready = data && ferry_session_set_input(session, i, data, ferry_tensor_bytes(input),
                                                &error) == FERRY_OK;
    }
    ready = ready && ferry_session_run(session, &error) == FERRY_OK &&
            ferry_session_run(session, &error) == FERRY_OK;
    if (ready && (choices & TRAINS)) {
        const ferry_tensor *output = ferry_session_output(session, 0);
        const void *target = buffers[MOST_INPUTS] = make_input(output, choices);
        float loss = 0;
        if (target && ferry_session_set_target(session, 0, output->type, target,
                                               ferry_tensor_bytes(output), &error) == FERRY_OK)
            ferry_session_train_step(session, &loss, &error);
    }
    if (error.status == FERRY_BACKEND_ERROR)
        require_success(error.status, &error);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        free(buffers[i]);
}

static ferry_session *_Atomic running;

static void cancel_running(int signal_number) {
    (void)signal_number;
    if (running)
        ferry_session_cancel(running);
}

/* An edited loop may never end. */
static void start_watchdog(void) {
    timer_t timer;
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = cancel_running, .sa_flags = SA_RESTART},
              NULL);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM};
    struct timespec period = {.tv_nsec = 100000000};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static ferry_model *seeds[MOST_SEEDS];
    if (!seeds[0]) {
        if (seed_count() > MOST_SEEDS)
            abort();
        for (int32_t i = 0; i < seed_count(); i++)
            seeds[i] = seed_model(i);
        start_watchdog();
    }
    const ferry_model *seed = bytes >= 2 ? seeds[data[0] + (bytes - 2) / 2 % 2 * 256] : NULL;
    ferry_model *model = seed ? edited_seed(seed, data + 2, bytes - 2) : NULL;
    if (!model)
        return 0;
    uint8_t choices = data[1];
    ferry_options options =
        FERRY_OPTIONS(.backends = getenv("FERRY_BACKENDS") ? NULL : "cpu",
                      .threads = choices & USES_TWO_THREADS ? 2 : 1, .memory_limit = MEMORY_LIMIT,
                      .check_backends = choices & CHECKS_BACKENDS,
                      .plugin_path = FERRY_BUILD_FOLDER "/lib/ferry/plugins.d",
                      .cache_folder = FERRY_BUILD_FOLDER "/cache");
    ferry_training training =
        FERRY_TRAINING(.loss = choices & USES_CCE ? FERRY_LOSS_CCE : FERRY_LOSS_MSE);
    ferry_session *session = NULL;
    ferry_error error;
    ferry_status status =
        choices & TRAINS
            ? ferry_session_create_for_training(model, &options, &training, &session, &error)
            : ferry_session_create(model, &options, &session, &error);
    if ((bytes == 2 || bytes == 4) && choices == 0 && status != FERRY_UNSUPPORTED)
        require_success(status, &error);
    running = session;
    if (session && !is_slow(model->graphs[0]))
        exercise(session, choices);
    running = NULL;
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return 0;
}
