#include "reference/product.h"
#include "reference/walk.h"

ferry_status reference_fully_connected(const kernel_call *call) {
    product p = product_begin(call, 2);
    size_t units = length_of(&p.weights, 0);
    size_t depth = length_of(&p.weights, 1);
    product_round_input(&p, depth, 1);
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        size_t unit = i % units;
        operand weights = operand_channel(&p.weights, unit);
        double sum =
            dot((line){&p.x, i / units * depth, 1}, (line){&weights, unit * depth, 1}, depth);
        product_store(&p, &weights, unit, i, sum);
    }
    return FERRY_OK;
}

static ferry_shape batch_shape(const operand *matrices) {
    ferry_shape shape = matrices->shape;
    shape.rank -= 2;
    return shape;
}

ferry_status reference_batch_matmul(const kernel_call *call) {
    product p = product_begin(call, 2);
    bool adjoint_x = call->params->adjoint_x;
    bool adjoint_y = call->params->adjoint_y;
    size_t rows = length_of(&call->y, -2);
    size_t columns = length_of(&call->y, -1);
    size_t depth = length_of(&p.x, adjoint_x ? -2 : -1);
    product_round_input(&p, depth, adjoint_x ? rows : 1);
    ferry_shape batches = batch_shape(&call->y);
    ferry_shape left_batches = batch_shape(&p.x);
    ferry_shape right_batches = batch_shape(&p.weights);
    WALK_UNLESS (w, &batches, call->cancel) {
        size_t left = index_broadcast(&left_batches, &w) * rows * depth;
        size_t right = index_broadcast(&right_batches, &w) * depth * columns;
        for (size_t i = 0; i < rows * columns && goes_on(call); i++) {
            size_t row = i / columns;
            size_t column = i % columns;
            operand weights = operand_channel(&p.weights, column);
            line a =
                adjoint_x ? (line){&p.x, left + row, rows} : (line){&p.x, left + row * depth, 1};
            line b = adjoint_y ? (line){&weights, right + column * depth, 1}
                               : (line){&weights, right + column, columns};
            product_store(&p, &weights, column, w.index * rows * columns + i, dot(a, b, depth));
        }
    }
    return FERRY_OK;
}
