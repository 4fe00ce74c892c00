#include "trainable/values.h"

#include "graph/elements.h"

#include <math.h>

/* A table may be large, and is not read through for a guess. */
enum { MOST_SEARCHED = 4096 };

bool holds_reals(const ferry_tensor *tensor) {
    return tensor_has_scales(tensor) || (tensor_kind(tensor) & (KIND_FLOAT | KIND_RARE_FLOAT));
}

double real_element(const ferry_tensor *constant, size_t index) {
    return element_real(constant, constant->data, index);
}

/* Returns how many there are, up to 3, and gives the first two. */
static int32_t find_distinct(const ferry_tensor *constant, double found[2]) {
    int32_t count = 0;
    for (size_t i = 0, elements = ferry_tensor_elements(constant); i < elements; i++) {
        double value = real_element(constant, i);
        if ((count > 0 && value == found[0]) || (count > 1 && value == found[1]))
            continue;
        if (count == 2)
            return 3;
        found[count++] = value;
    }
    return count;
}

int32_t count_distinct(const ferry_tensor *constant) {
    double found[2];
    return find_distinct(constant, found);
}

bool is_filled_with(const ferry_tensor *constant, double value) {
    double found[2];
    return find_distinct(constant, found) == 1 && found[0] == value;
}

bool is_mask(const ferry_tensor *constant, bool is_added) {
    for (size_t i = 0; i < ferry_tensor_elements(constant) && i < MOST_SEARCHED; i++) {
        double value = real_element(constant, i);
        if (!isfinite(value) || value <= -1e4)
            return true;
    }
    double found[2];
    if (find_distinct(constant, found) != 2 || (found[0] != 0 && found[1] != 0))
        return false;
    return is_added ? found[0] + found[1] <= -10 : found[0] + found[1] == 1;
}

/* The first column of such a table turns by one radian from row to row, whatever its phase. */
bool is_sinusoid(const ferry_tensor *constant) {
    const double tolerance = 0.02, turn = 2 * cos(1);
    size_t elements = ferry_tensor_elements(constant);
    size_t width =
        constant->shape.rank ? (size_t)constant->shape.dims[constant->shape.rank - 1] : 1;
    if (elements == 0 || elements / width < 2)
        return false;
    for (size_t i = 0; i < elements && i < MOST_SEARCHED; i++)
        if (fabs(real_element(constant, i)) > 1 + tolerance)
            return false;
    for (size_t i = 2 * width; i < elements && i / width < MOST_SEARCHED; i += width)
        if (fabs(real_element(constant, i - 2 * width) + real_element(constant, i) -
                 turn * real_element(constant, i - width)) > 2 * tolerance)
            return false;
    double first = real_element(constant, 0), second = real_element(constant, width);
    double power = first * first + second * second - turn * first * second;
    return fabs(power - sin(1) * sin(1)) < tolerance;
}
