#include "conform/trial.h"

#include "conform/values.h"
#include "data/convert.h"
#include "support.h"
#include "text/format.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As floats these bytes are NaN, so that whatever reads them by mistake shows in the results. */
enum { POISON = 0xFF, GUARD_BYTES = 256 };

/* It lies just before a block. */
typedef struct block_header {
    void *start;
    size_t bytes;
} block_header;

static void *counted_allocate(void *user, size_t bytes, size_t alignment) {
    trial *t = user;
    void *start = NULL;
    const size_t lead = alignment < sizeof(block_header) ? sizeof(block_header) : alignment;
    if (bytes > SIZE_MAX - lead || posix_memalign(&start, lead, lead + bytes))
        return NULL;
    t->allocations++;
    t->live_blocks++;
    void *memory = (char *)start + lead;
    ((block_header *)memory)[-1] = (block_header){start, bytes};
    return memset(memory, POISON, bytes);
}

/* What a backend still reads of it must show. The pointer keeps the compiler from dropping that. */
static void counted_release(void *user, void *memory) {
    static void *(*const volatile fill)(void *, int, size_t) = memset;
    if (!memory)
        return;
    const block_header header = ((block_header *)memory)[-1];
    ((trial *)user)->live_blocks--;
    fill(memory, POISON, header.bytes);
    free(header.start);
}

/* The host warns when it gives a backend's work to another, after which the results are right. */
static void hear(void *user, ferry_log_level level, const char *message) {
    trial *t = user;
    const bool is_complaint = level <= FERRY_LOG_WARN && strncmp(message, "backend ", 8) == 0;
    if (is_complaint && !t->complaint[0])
        snprintf(t->complaint, sizeof t->complaint, "%.*s", (int)strcspn(message, ";"), message);
    else if (!is_complaint && t->asked.log)
        t->asked.log(t->asked.log_user, level, message);
}

ferry_status trial_open(trial *t, const test_case *of, ferry_options options,
                        const ferry_training *training, ferry_error *error) {
    t->of = of;
    t->asked = options;
    t->allocator = (ferry_allocator){counted_allocate, counted_release, t};
    options.allocator = &t->allocator;
    options.log = hear;
    options.log_user = t;
    if (training)
        return ferry_session_create_for_training(of->model, &options, training, &t->session, error);
    return ferry_session_create(of->model, &options, &t->session, error);
}

static size_t block_bytes(const guarded_buffer *buffer) {
    return buffer->bytes + 2 * (size_t)GUARD_BYTES;
}

static void replace_buffer(guarded_buffer *buffer, const ferry_tensor *tensor, bool misaligned) {
    guarded_buffer old = *buffer;
    buffer->bytes = ferry_tensor_bytes(tensor);
    buffer->block = memset(allocate(block_bytes(buffer), 1), POISON, block_bytes(buffer));
    buffer->data =
        buffer->block + GUARD_BYTES + (misaligned ? ferry_type_bits(tensor->type) / 8 : 0);
    if (old.block)
        memset(old.block, POISON, block_bytes(&old));
    free(old.block);
}

static bool is_poison(const uint8_t *start, const uint8_t *end) {
    return *start == POISON && memcmp(start, start + 1, (size_t)(end - start) - 1) == 0;
}

static bool guards_hold(const guarded_buffer *buffer) {
    return !buffer->block ||
           (is_poison(buffer->block, buffer->data) &&
            is_poison(buffer->data + buffer->bytes, buffer->block + block_bytes(buffer)));
}

static ferry_status give_inputs(trial *t, int32_t round, const trial *like, ferry_error *error) {
    t->round = round;
    for (int32_t i = 0; i < ferry_session_input_count(t->session); i++) {
        guarded_buffer *buffer = &t->inputs[i];
        replace_buffer(buffer, ferry_session_input(t->session, i), round % 2);
        free(t->originals[i]);
        t->originals[i] = allocate(buffer->bytes + 1, 1);
        if (like)
            memcpy(t->originals[i], like->originals[i], buffer->bytes);
        else
            case_fill_input(t->of, i, round, t->originals[i]);
        memcpy(buffer->data, t->originals[i], buffer->bytes);
        FERRY_TRY(ferry_session_set_input(t->session, i, buffer->data, buffer->bytes, error));
    }
    if (round % 2 == 0 || t->of->shapes_vary)
        return FERRY_OK;
    for (int32_t i = 0; i < ferry_session_output_count(t->session); i++) {
        guarded_buffer *buffer = &t->outputs[i];
        replace_buffer(buffer, ferry_session_output(t->session, i), true);
        FERRY_TRY(ferry_session_set_output(t->session, i, buffer->data, buffer->bytes, error));
    }
    return FERRY_OK;
}

ferry_status trial_set_inputs(trial *t, int32_t round, ferry_error *error) {
    return give_inputs(t, round, NULL, error);
}

ferry_status trial_copy_inputs(trial *t, const trial *like, ferry_error *error) {
    return give_inputs(t, like->round, like, error);
}

static bool input_is_intact(const trial *t, int32_t index) {
    const guarded_buffer *buffer = &t->inputs[index];
    return memcmp(t->originals[index], buffer->data, buffer->bytes) == 0 && guards_hold(buffer);
}

ferry_status trial_run(trial *t, ferry_error *error) {
    FERRY_TRY(ferry_session_run(t->session, error));
    for (int32_t i = 0; i < ferry_session_input_count(t->session); i++)
        if (!input_is_intact(t, i))
            return FAIL(error, FERRY_BACKEND_ERROR, "it wrote into input %d, or next to it", i);
    for (int32_t i = 0; i < ferry_session_output_count(t->session); i++)
        if (!guards_hold(&t->outputs[i]))
            return FAIL(error, FERRY_BACKEND_ERROR, "it wrote outside output %d", i);
    return FERRY_OK;
}

ferry_status trial_close(trial *t, ferry_status status, ferry_error *error) {
    ferry_session_destroy(t->session);
    for (size_t i = 0; i < MAX_CASE_INPUTS; i++) {
        free(t->inputs[i].block);
        free(t->originals[i]);
    }
    for (size_t i = 0; i < MAX_CASE_OUTPUTS; i++)
        free(t->outputs[i].block);
    if (t->complaint[0])
        return FAIL(error, FERRY_BACKEND_ERROR, "it did not keep a claim: %s", t->complaint);
    long left = t->live_blocks;
    if (status != FERRY_OK || left == 0)
        return status;
    return FAIL(error, FERRY_BACKEND_ERROR, "it did not release %ld block%s from the host", left,
                plural((size_t)left));
}

/* Floats may be off by a share of the largest value, and rounded integers by a step. */
static double allowed_error(const test_case *of, const ferry_tensor *tensor, const void *expected,
                            bool coarse) {
    if (!is_float(tensor->type))
        return of->rounds && tensor->quantization.count > 0;
    double largest = 1;
    for (size_t i = ferry_tensor_elements(tensor); i-- > 0;)
        largest = fmax(largest, fabs(element_as_stored(tensor->type, expected, i)));
    double step = tensor->type == FERRY_BFLOAT16  ? 0x1p-7
                  : tensor->type == FERRY_FLOAT16 ? 0x1p-10
                                                  : 0;
    return largest * (coarse || of->quantizes_floats ? 3e-2 : 1e-4 + step);
}

static phrase position_text(ferry_shape shape, size_t index) {
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)shape.dims[axis];
        shape.dims[axis] = (int32_t)(index % length);
        index /= length;
    }
    return dims_text(&shape);
}

/* Complex values are compared as floats along one more axis. */
static ferry_tensor as_compared(const ferry_tensor *tensor) {
    ferry_tensor parts = *tensor;
    if (parts.type == FERRY_COMPLEX64) {
        parts.type = FERRY_FLOAT32;
        parts.shape.dims[parts.shape.rank++] = 2;
    }
    return parts;
}

ferry_status trial_compare(const trial *got, const trial *expected, bool coarse,
                           ferry_error *error) {
    bool is_exact = true;
    for (int32_t index = 0; index < ferry_session_output_count(expected->session); index++) {
        if (!is_exact && got->of->magnifies)
            break;
        const ferry_tensor *output = ferry_session_output(expected->session, index);
        const ferry_shape *shape = &ferry_session_output(got->session, index)->shape;
        if (!ferry_shape_equal(shape, &output->shape))
            return FAIL(error, FERRY_BACKEND_ERROR, "output %d has the shape %s, but should be %s",
                        index, dims_text(shape).text, dims_text(&output->shape).text);
        const void *values = ferry_session_output_data(got->session, index);
        const void *answers = ferry_session_output_data(expected->session, index);
        const ferry_tensor compared = as_compared(output);
        const size_t count = ferry_tensor_elements(&compared);
        double allowed = allowed_error(got->of, &compared, answers, coarse);
        for (size_t i = 0; i < count; i++) {
            double value = element_as_stored(compared.type, values, i);
            double answer = element_as_stored(compared.type, answers, i);
            is_exact &= value == answer;
            if (value != answer && !(fabs(value - answer) <= allowed))
                return FAIL(error, FERRY_BACKEND_ERROR,
                            "in run %d, output %d (%s) has %.7g at %s, but should have %.7g",
                            got->round + 1, index, tensor_text(output).text, value,
                            position_text(compared.shape, i).text, answer);
        }
    }
    return FERRY_OK;
}
