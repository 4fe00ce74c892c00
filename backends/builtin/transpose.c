#include "builtin/transpose.h"

#include "base/half.h"

#include <math.h>
#include <string.h>

/* Blocks are transposed into a buffer in the first-level cache and copied out row by row, so that
 * both sides stream whole cache lines, and strides that are powers of two evict nothing early. */
enum { BLOCK_ELEMENTS = 4096, SHORTEST_SIDE = 16, GRAIN_BYTES = 64 * 1024 };

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

/* `count` matrices of `rows` by `columns` become `columns` by `rows`. */
typedef struct job {
    const char *source;
    char *destination;
    ferry_type from_type, to_type;
    size_t from_bytes, to_bytes;
    size_t rows, columns, block_rows, block_columns, row_blocks, column_blocks;
    bool accumulate;
} job;

typedef struct block {
    const char *from;
    char *to;
    size_t rows, columns;
} block;

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* What is finite stays so: an infinity in place of a mask's -1e9 would turn into NaN. */
static float within_half_range(float value) {
    const float largest = 65504;
    return fabsf(value) > largest && isfinite(value) ? copysignf(largest, value) : value;
}

static void store_run(const job *self, void *to, const void *from, size_t count) {
    if (self->from_type == self->to_type && !self->accumulate) {
        memcpy(to, from, count * self->to_bytes);
    } else if (self->from_type == self->to_type) {
        for (size_t i = 0; i < count; i++)
            ((float *)to)[i] += ((const float *)from)[i];
    } else if (self->to_type == FERRY_FLOAT16) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)to)[i] = half_from_float(within_half_range(((const float *)from)[i]));
    } else {
        halves_to_floats(to, from, count);
    }
}

static void transpose_quads(const uint32_t *from, size_t from_stride, uint32_t *to,
                            size_t to_stride) {
    quad a = *(const quad *)from;
    quad b = *(const quad *)(from + from_stride);
    quad c = *(const quad *)(from + 2 * from_stride);
    quad d = *(const quad *)(from + 3 * from_stride);
    quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    *(quad *)to = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)(to + to_stride) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)(to + 2 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)(to + 3 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

/* Each four by four elements fetch one line of the next block's source and one of this block's
 * destination. The processor's own prefetcher does not follow so many short runs. */
static void transpose_words(const job *self, const block *at, const block *next, uint32_t *buffer) {
    size_t rows = at->rows & ~(size_t)3;
    size_t columns = at->columns & ~(size_t)3;
    size_t from_stride = self->columns;
    size_t to_stride = self->rows * self->to_bytes;
    size_t buffer_stride = at->rows;
    const uint32_t *from = (const uint32_t *)at->from;
    for (size_t row = 0; row < rows; row += 4) {
        const uint32_t *ahead = (const uint32_t *)next->from + row * from_stride;
        char *to = at->to + row / 4 % 4 * to_stride + row * self->to_bytes;
        for (size_t column = 0; column < columns; column += 4) {
            __builtin_prefetch(ahead + column / 4 % 4 * from_stride + column, 0, 2);
            __builtin_prefetch(to + column * to_stride, 1, 2);
            transpose_quads(from + row * from_stride + column, from_stride,
                            buffer + column * buffer_stride + row, buffer_stride);
        }
    }
}

static inline __attribute__((always_inline)) void transpose_rest(const job *self, block at,
                                                                 char *buffer, size_t bytes) {
    size_t done_rows = bytes == 4 ? at.rows & ~(size_t)3 : 0;
    size_t done_columns = at.columns & ~(size_t)3;
    size_t stride = self->columns;
    for (size_t column = 0; column < at.columns; column++)
        for (size_t row = column < done_columns ? done_rows : 0; row < at.rows; row++)
            memcpy(buffer + (column * at.rows + row) * bytes,
                   at.from + (row * stride + column) * bytes, bytes);
}

static void fill_buffer(const job *self, const block *at, const block *next, void *buffer) {
    switch (self->from_bytes) {
    case 1:
        transpose_rest(self, *at, buffer, 1);
        break;
    case 2:
        transpose_rest(self, *at, buffer, 2);
        break;
    case 4:
        transpose_words(self, at, next, buffer);
        transpose_rest(self, *at, buffer, 4);
        break;
    default:
        transpose_rest(self, *at, buffer, 8);
    }
}

static block find_block(const job *self, size_t index) {
    size_t per_matrix = self->row_blocks * self->column_blocks;
    size_t matrix = index / per_matrix * self->rows * self->columns;
    size_t row = index % per_matrix / self->column_blocks * self->block_rows;
    size_t column = index % self->column_blocks * self->block_columns;
    return (block){self->source + (matrix + row * self->columns + column) * self->from_bytes,
                   self->destination + (matrix + column * self->rows + row) * self->to_bytes,
                   smaller(self->block_rows, self->rows - row),
                   smaller(self->block_columns, self->columns - column)};
}

static void transpose_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const job *self = user;
    _Alignas(64) char buffer[BLOCK_ELEMENTS * sizeof(uint64_t)];
    for (size_t index = begin; index < end; index++) {
        block at = find_block(self, index);
        block next = find_block(self, smaller(index + 1, end - 1));
        fill_buffer(self, &at, &next, buffer);
        if (at.rows == self->rows)
            store_run(self, at.to, buffer, at.rows * at.columns);
        for (size_t i = 0; at.rows != self->rows && i < at.columns; i++)
            store_run(self, at.to + i * self->rows * self->to_bytes,
                      buffer + i * at.rows * self->from_bytes, at.rows);
    }
}

static void copy_range(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const job *self = user;
    store_run(self, self->destination + begin * self->to_bytes,
              self->source + begin * self->from_bytes, end - begin);
}

/* The channels are the short side as a rule: a block takes many of them and a run of pixels. Short
 * runs cost more to write than to read. */
static void choose_blocks(job *self, bool rows_are_channels) {
    size_t channels = rows_are_channels ? self->rows : self->columns;
    size_t pixels = rows_are_channels ? self->columns : self->rows;
    size_t block_channels = smaller(channels, rows_are_channels ? 64 : 32);
    size_t block_pixels =
        smaller(pixels, BLOCK_ELEMENTS / block_channels / SHORTEST_SIDE * SHORTEST_SIDE);
    self->block_rows = rows_are_channels ? block_channels : block_pixels;
    self->block_columns = rows_are_channels ? block_pixels : block_channels;
    self->row_blocks = (self->rows + self->block_rows - 1) / self->block_rows;
    self->column_blocks = (self->columns + self->block_columns - 1) / self->block_columns;
}

void transpose_tensor(const ferry_host *host, const ferry_tensor *from, const void *source,
                      const ferry_tensor *to, void *destination, bool accumulate) {
    job self = {.source = source,
                .destination = destination,
                .from_type = from->type,
                .to_type = to->type,
                .from_bytes = ferry_type_bits(from->type) / 8,
                .to_bytes = ferry_type_bits(to->type) / 8,
                .accumulate = accumulate};
    if (!self.to_bytes || ferry_tensor_elements(to) == 0) {
        memcpy(destination, source, ferry_tensor_bytes(to));
        return;
    }
    bool to_nhwc = ferry_tensor_is_row_major(to);
    if (ferry_tensor_is_row_major(from) == to_nhwc) {
        host->parallel_for(host, ferry_tensor_elements(to), GRAIN_BYTES / self.to_bytes, copy_range,
                           &self);
        return;
    }
    const int32_t *dims = to->shape.dims;
    size_t pixels = (size_t)dims[1] * (size_t)dims[2];
    self.rows = to_nhwc ? (size_t)dims[3] : pixels;
    self.columns = to_nhwc ? pixels : (size_t)dims[3];
    choose_blocks(&self, to_nhwc);
    size_t block_bytes = self.block_rows * self.block_columns * self.to_bytes;
    host->parallel_for(host, (size_t)dims[0] * self.row_blocks * self.column_blocks,
                       GRAIN_BYTES / block_bytes, transpose_blocks, &self);
}
