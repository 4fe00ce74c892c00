/* StatelessRandomUniform, with TensorFlow's numbers: Philox 4x32-10 under a scrambled seed. */
#include "builtin/custom/custom.h"
#include "reference/random.h"

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_arity(operands, 2, 1, 1, error));
    operand dims = operand_input(operands, 0);
    FERRY_TRY(expect_integers(dims.tensor, dims.count, error));
    FERRY_TRY(expect_integers(operands->inputs[1], 2, error));
    EXPECT(dims.count <= FERRY_MAX_RANK, "the shape has %zu axes, and the limit is %d", dims.count,
           FERRY_MAX_RANK);
    ferry_shape *shape = &operands->outputs[0]->shape;
    shape->rank = (int32_t)dims.count;
    for (size_t axis = 0; axis < dims.count; axis++)
        shape->dims[axis] = (int32_t)clamp_integer(get_integer(&dims, axis), -1, INT32_MAX);
    return expect_type(operands->outputs[0], FERRY_FLOAT32, error);
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    operand seeds = operand_input(operands, 1);
    operand y = operand_output(operands, 0);
    philox_block start;
    for (size_t i = 0; i < 4; i++)
        start.words[i] = (uint32_t)((uint64_t)get_integer(&seeds, i / 2) >> (i % 2 * 32));
    start = philox(start, 0x3EC8F720U, 0x02461E29U);
    for (size_t first = 0; first < y.count && !ferry_operands_cancelled(operands); first += 4) {
        philox_block counter = {{(uint32_t)(first / 4), 0, start.words[2], start.words[3]}};
        philox_block bits = philox(counter, start.words[0], start.words[1]);
        for (size_t i = 0; i < 4 && first + i < y.count; i++)
            set_real(&y, first + i, (bits.words[i] & 0x7FFFFFU) * 0x1p-23);
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_random_uniform = {sizeof custom_random_uniform,
                                                     "StatelessRandomUniform", .value_inputs = 1,
                                                     .infer = infer, .run = run};
